"""Whole reviews on the forges where a review is many calls: GitLab and both Bitbuckets."""

import itertools

import pytest
from markdown_it import MarkdownIt

from nitless.core.errors import Forbidden, ForgeError
from nitless.core.pulls import CheckOutcome, DraftReview
from nitless.publish.markers import visible_text
from tests.command import nitless, review_json
from tests.fakes.bitbucket.datacenter import DataCenterSite
from tests.fakes.model import finding, findings
from tests.forges.conftest import on_threaded
from tests.forges.test_contract import on_line
from tests.pull_stories import (
    DIVISION,
    INDEX,
    LAST,
    MEAN,
    SAFE_MEAN,
    counts,
    open_pull,
    ours,
    push,
    stats,
    status,
    thread,
)

pytestmark = on_threaded

FIX = SAFE_MEAN.splitlines()[-1]
MORE = [(23, "def mean(values):"), (24, "total = sum(values)"), (29, "count = len(values)")]
FIVE = [
    DIVISION,
    INDEX,
    *(
        finding("stats.py", line, code, title=f"Fault {code}", category=kind)
        for (line, code), kind in zip(MORE, ("security", "performance", "concurrency"), strict=True)
    ),
]


def most_calls(site):
    """Sixteen for the review, and two to reserve its cost. On Data Center an edit takes two calls."""
    return 16 + 2 + isinstance(site, DataCenterSite)


def test_five_findings_and_a_verdict_take_few_calls(site, work, model):
    pr = open_pull(site, work)
    model.will(findings(*FIVE))

    review_json(pr.url, "--post", "--verdicts", "--no-verify", env=site.env() | model.env())

    assert len(site.calls) <= most_calls(site), site.calls
    assert (len(ours(pr)), len(pr.comments()), pr.verdicts()) == (5, 1, {"bot": "request_changes"})
    assert [(check.state, check.title) for check in pr.checks()] == [("success", "Review complete: 5 findings")]


def test_so_do_five_findings_alone_which_gitlab_publishes_together(site, work, model):
    pr = open_pull(site, work)
    model.will(findings(*FIVE))

    review_json(pr.url, "--post", "--no-verify", env=site.env() | model.env())

    assert len(site.calls) <= most_calls(site), site.calls
    assert (len(ours(pr)), sum(call.endswith("/bulk_publish") for call in site.calls)) == (5, site.kind == "gitlab")


def test_so_do_five_findings_and_an_approval(site, work, model):
    pr = open_pull(site, work)
    model.will(findings(*(each | {"severity": "medium"} for each in FIVE)))

    review_json(pr.url, "--post", "--verdicts", "--auto-approve", "--no-verify", env=site.env() | model.env())

    # Bitbucket Cloud takes one more, to look for other pull requests that the passing check would cover.
    assert len(site.calls) <= most_calls(site) + (site.kind == "bitbucket"), site.calls
    assert (len(ours(pr)), pr.verdicts()) == (5, {"bot": "approve"})


async def test_a_repositorys_own_token_blocks_lifts_the_block_and_approves(site, work, model, post):
    pr, site.bot = open_pull(site, work), site.login(site.TOKEN_USER)
    model.will(findings(DIVISION | {"replacement": FIX}))
    await post(pr, role="actions", verdicts=True)
    fence = "suggestion:-0+0" if site.kind == "gitlab" else "suggestion"
    assert f"```{fence}\n{FIX}\n```" in thread(pr, DIVISION).body
    assert pr.verdicts() == {site.TOKEN_USER: "request_changes"}

    push(pr, {"stats.py": stats(SAFE_MEAN, LAST)})
    await post(pr, role="actions", verdicts=True)
    assert (pr.verdicts(), thread(pr, DIVISION).resolved, counts(pr)) == ({}, True, (0, 1, 0))

    for number in range(2):
        push(pr, {"README.md": f"Text {number}\n"})
        await post(pr, role="actions", verdicts=True, auto_approve=True)
        assert pr.verdicts() == {site.TOKEN_USER: "approve"}

    push(pr, {"stats.py": stats(MEAN, LAST)})
    model.will(findings(DIVISION))
    await post(pr, role="actions", verdicts=True, auto_approve=True)
    assert (pr.verdicts(), len(ours(pr)), pr.drafts()) == ({site.TOKEN_USER: "request_changes"}, 1, [])


async def test_a_fix_of_several_lines_is_one_click_only_where_it_replaces_them_all(site, work, model, post):
    pr = open_pull(site, work)
    quote, fix = "total = sum(values)\n    return total / len(values)", "    return sum(values) / max(len(values), 1)"
    model.will(findings(DIVISION | {"line": 24, "end_line": 25, "quote": quote, "replacement": fix}))
    await post(pr)

    [comment] = ours(pr)
    expected = (25, "```suggestion:-1+0") if site.kind == "gitlab" else (24, "```py")
    assert (comment.line, f"{expected[1]}\n{fix}\n```" in comment.body) == (expected[0], True)


async def test_markers_stay_hidden_and_html_is_used_only_where_it_renders(site, work, model, post):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    await post(pr, verdicts=True)

    takes_html = site.kind == "gitlab"
    for note in pr.stored.notes:
        page = MarkdownIt("commonmark", {"html": takes_html}).render(note.body)
        shown = page.partition("-->")[2] if takes_html else page
        assert ("nitless:" in shown, "nitless-review" in shown, "&lt;" in shown) == (False, False, False)
    assert ("<details>" in status(pr)) == takes_html


@pytest.mark.parametrize(("silently", "verdicts"), [(False, False), (True, False), (False, True)])
async def test_an_anchor_that_the_forge_refuses_loses_no_finding(site, work, model, post, silently, verdicts):
    pr, site.server.drops_drafts = open_pull(site, work), silently
    pr.repo.stored.refused_lines.add(("stats.py", INDEX["line"]))
    model.will(findings(*FIVE))

    await post(pr, verdicts=verdicts)

    assert sorted(comment.line for comment in ours(pr)) == [23, 24, 25, 29]
    assert [INDEX["title"] in visible_text(comment.body)[:40] for comment in pr.comments()] == [False, True]
    assert (counts(pr), pr.drafts()) == ((5, 0, 0), [])
    assert pr.verdicts() == ({"bot": "request_changes"} if verdicts else {})


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("verdict", ["comment", "request_changes"])
async def test_a_review_that_fails_at_any_call_is_finished_by_posting_it_again(site, forge_on, pr, after, verdict):
    review = DraftReview(pr.head, verdict, "nitless says no", (on_line(5, "nitless 5"), on_line(30, "nitless 30")))
    answer, cut = site.server.front._answer, None

    def hang_up_once(request):
        reply = answer(request) if after or len(site.calls) != cut else None
        return None if len(site.calls) == cut else reply

    site.server.front._answer = hang_up_once
    for passed in itertools.count():
        cut = None
        forge = forge_on(site)
        pull = await forge.pull(pr.ref)
        pr.stored.notes.clear(), site.calls.clear()
        cut = passed + 1
        try:
            await forge.post_review(pull, review)
        except ForgeError:
            if not any(found.body == review.body for found in await forge.reviews(pr.ref)):
                await forge.post_review(pull, review)

        assert sorted(comment.body for comment in pr.inline()) == ["nitless 30", "nitless 5"]
        assert ([each.body for each in pr.reviews()], pr.drafts()) == ([review.body], [])
        if len(site.calls) <= passed:
            break
    assert passed >= 3


@pytest.mark.parametrize(
    ("role", "fault", "cause"),
    [("read-only", None, "Check that the token has the"), ("bot", 429, "is limiting our requests. Try again in 900 s")],
)
def test_a_review_that_cannot_be_posted_is_printed_with_the_cause(site, work, model, role, fault, cause):
    pr = open_pull(site, work)

    def answer(_):
        if fault:
            site.fail("POST", "/(comments|draft_notes)$", fault, headers={"Retry-After": "900"})
        return findings(DIVISION)

    model.will(answer)

    result = nitless("review", pr.url, "--post", "--no-verify", env=site.env(role) | model.env())

    assert (result.returncode, DIVISION["title"] in result.stdout, ours(pr)) == (3, True, [])
    assert cause in result.stderr


async def test_a_merged_pull_request_whose_branch_is_gone_can_still_be_reviewed(site, work, model, post):
    pr = open_pull(site, work)
    pr.merge()
    model.will(findings(DIVISION))

    report = await post(pr, verdicts=True)

    assert (report.head, [file.path for file in report.files]) == (pr.head, ["stats.py"])
    assert (len(ours(pr)), pr.verdicts()) == (1, {})


async def test_a_change_that_needs_no_review_passes_a_required_check(forge, pr):
    check = await forge.open_check(pr.ref.repo, pr.head)

    await forge.close_check(pr.ref.repo, check, CheckOutcome("neutral", "Only lock files changed", waived=True))

    assert [each.state for each in pr.checks()] == ["success"]


async def test_an_account_that_may_only_read_is_told_what_it_lacks_before_any_push(site, forge, pr):
    pr.repo.stored.members["bot"] = "read"
    with pytest.raises(Forbidden, match=r"makes no fork there\. Give it write access"):
        await forge.push_target(pr.ref.repo)

    pr.repo.stored.members["bot"] = "write"
    assert (await forge.push_target(pr.ref.repo)).repo == pr.ref.repo
