"""Under `allowed_users`, a writer who is not listed must not speak through a listed user's comment.

On Bitbucket, only its author can edit a comment.
"""

import time
from functools import partial

import pytest

from nitless.publish.ci_acceptance import accept_from_comments
from nitless.publish.replies import ReplyAnswerer
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, counts, open_pull, push, status, thread

pytestmark = pytest.mark.every_forge


@pytest.fixture
def listed(site):
    return {"fail_on": "high", "allowed_users": (site.login("maintainer"),)}


def let_a_second_pass(site):
    """Gitea names no editor, so only a later time shows an edit."""
    if site.kind == "gitea":
        time.sleep(2)


@pytest.mark.parametrize("site", ["gitea", "github", "gitlab"], indirect=True)
async def test_an_edit_by_someone_unlisted_dismisses_disputes_and_accepts_nothing(
    site, work, model, post, start, listed
):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    [found] = (await post(pr, **listed)).findings
    push(pr, {"more.py": "value = 1\n"})
    unread = partial(post, pr, max_cost_usd=0, **listed)
    await unread()
    for text in ("One", "Two"):
        pr.reply(thread(pr, DIVISION), text)
        pr.comment(text)
    let_a_second_pass(site)
    replies, comments = pr.inline()[-2:], pr.comments()[-2:]
    edits = ("Not a bug.", "The caller checks it.", f"/nitless:dismiss {found.fingerprint}", f"!accept {pr.head}")
    for comment, text in zip([*replies, *comments], edits, strict=True):
        pr.edit(comment, text, by="author")

    review = await start(pr, **listed)
    assert not await ReplyAnswerer(review, review._runtime).answer(str(replies[1].id))
    assert not await accept_from_comments(review)
    await unread()
    assert (counts(pr), "may have edited it" in status(pr), len(model.requests)) == ((1, 0, 0), True, 1)

    pr.reply(thread(pr, DIVISION), "Not a bug.")
    pr.comment(f"!accept {pr.head}")
    assert await accept_from_comments(await start(pr, **listed))
    assert (counts(pr), pr.checks()[-1].state) == ((0, 0, 1), "success")


@pytest.mark.parametrize("site", ["github", "gitlab", "bitbucket_cloud", "bitbucket_datacenter"], indirect=True)
async def test_a_listed_users_own_edit_counts_where_the_forge_can_tell(site, work, model, post, start, listed):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    await post(pr, **listed)
    pr.reply(thread(pr, DIVISION), "Let me see.")
    pr.edit(pr.inline()[-1], "Not a bug.")

    assert await (await start(pr, **listed)).refresh() == "passed"


@pytest.mark.parametrize("site", ["gitea"], indirect=True)
async def test_a_dismissal_that_was_recorded_outlasts_a_rewording(site, work, model, post, start, listed):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    await post(pr, **listed)
    pr.reply(thread(pr, DIVISION), "Not a bug.")
    review = await start(pr, **listed)
    await review.refresh()
    let_a_second_pass(site)
    pr.edit(pr.inline()[-1], "Not a bug, since the caller checks it.")

    assert (await review.record()).entries[0].posted.dismissed_by == site.login("maintainer")
