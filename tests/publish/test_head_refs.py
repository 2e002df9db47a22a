"""A list of refs stands in for a read of the pull request only where it is certain."""

import pytest
from msgspec.structs import replace

from nitless.core.pulls import PullSource, Remote
from nitless.net.client import new_client
from nitless.publish.head_refs import HeadRefs
from tests.pull_stories import open_pull


@pytest.mark.parametrize(
    ("case", "is_confirmed", "may_be_shared"),
    [
        ("unchanged", True, False),
        ("pushed, and the pull request's ref lags", False, False),
        ("from a fork, with a branch of the same name here", False, False),
        ("another pull request has the head", True, True),
        ("the list is refused", False, True),
    ],
)
async def test_what_the_refs_say(github, work, start, case, is_confirmed, may_be_shared):
    pr = open_pull(github, work)
    forge = (await start(pr)).forge
    pull = replace(await forge.pull(pr.ref), from_fork="fork" in case)
    source, folder = await forge.source(pull), github.hub.repos[pr.repo.name].folder
    if "pushed" in case:
        work.git("--git-dir", folder, "update-ref", f"refs/heads/{pull.head_branch}", "refs/heads/main")
    if "another" in case:
        work.git("--git-dir", folder, "update-ref", "refs/pull/99/head", pull.head)
    if "refused" in case:
        source = PullSource(Remote(source.remote.url), source.head_ref)

    async with new_client() as http:
        refs = HeadRefs(http, pull, source)
        assert (await refs.confirm_head(), await refs.may_be_shared()) == (is_confirmed, may_be_shared)
