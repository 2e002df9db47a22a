import time

import pytest

from nitless.core.reason import Reason
from nitless.publish.commands import accept_unread
from tests.command import nitless, review_json
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, open_pull, status

GOOD = 'ignore = ["private/"]\nfail_on = "high"\nreview_instructions = "See docs/style.md"\n'
BROKEN = GOOD.replace("docs/", "docs\\")
PROJECT = {".nitless.toml": BROKEN, "private/plan.py": "plan = 1\n", "app.py": "a = 1\n"}


def propose(site, work, files):
    work.commit(PROJECT)
    repo = site.create_repo(work)
    work.git("switch", "--quiet", "--create", "topic")
    work.commit(files)
    return repo.open_pull()


@pytest.mark.every_forge
async def test_a_typo_on_the_default_branch_sends_nothing_and_fails_the_check(site, work, model, post):
    pr = open_pull(site, work, PROJECT)

    report = await post(pr)

    assert (report.status, model.requests, pr.checks()[-1].state) == ("failed", [], "failure")
    assert "line 3" in status(pr)


@pytest.mark.every_forge
async def test_the_repair_alone_passes_with_no_model_and_no_approval(site, work, model, post):
    pr = propose(site, work, {".nitless.toml": GOOD.replace('fail_on = "high"\n', 'checks = ["false"]\n')})

    report = await post(pr, auto_approve=True, verdicts=True)

    assert (report.verdict, report.checks, model.requests, pr.checks()[-1].state) == ("comment", (), [], "success")
    assert "removes: fail_on, checks" in report.notices[0]


@pytest.mark.parametrize(
    "files",
    [
        {".nitless.toml": GOOD, "app.py": "a = 2\n"},
        {".nitless.toml": GOOD, "private/plan.py": "plan = 2\n"},
        {".nitless.toml": GOOD, "app.py": None},
        {".nitless.toml": GOOD + "typo = 1\n"},
    ],
)
def test_a_repair_with_anything_else_fails(work, model, files):
    base = work.commit(PROJECT)
    work.commit(files)

    report = review_json("--base", base, "--head", "HEAD", status=3, cwd=work.path, env=model.env())

    assert (report["status"], "line 3" in report["reason"], model.requests) == ("failed", True, [])


def test_a_link_to_nowhere_is_a_mistake_for_review_and_context(work, model):
    (work.path / ".nitless.toml").symlink_to("moved.toml")
    base = work.commit({"app.py": "a = 1\n"})
    work.commit({"app.py": "a = 2\n"})

    for command in ("review", "context"):
        result = nitless(command, "--base", base, "--head", "HEAD", cwd=work.path, env=model.env())
        assert (result.returncode, "cannot be read" in result.stderr, model.requests) == (3, True, [])


async def test_a_new_key_keeps_the_count_toward_the_cap(github, work, model, post, start):
    pr = open_pull(github, work)
    model.always(findings(DIVISION, cost=2))

    for key in ("the first key, long enough", "the second key, long enough"):
        await post(pr, marker_key=key)

    assert (await (await start(pr, marker_key="the second key, long enough")).record()).state.charged == 4


async def test_nobody_can_accept_code_while_the_settings_are_broken(github, work, post, start):
    pr = open_pull(github, work, PROJECT)

    for run in (lambda review: review.run(), lambda review: review.skip(Reason("skip_label", "It has the label."))):
        await run(await start(pr, fail_on="critical"))
        refusal = await accept_unread(await start(pr, fail_on="critical"), "maintainer", pr.head, time.time())

        assert ("could not be read" in refusal, "line 3" in status(pr)) == (True, True)
        assert pr.checks()[-1].state == "failure"


async def test_a_run_without_fail_on_keeps_the_failure_of_a_shared_head(github, work, model, post):
    first = open_pull(github, work)
    model.will(findings(DIVISION), findings())
    await post(first, fail_on="low")

    await post(first.repo.open_pull("twin"))

    assert first.checks()[-1].state == "failure"
