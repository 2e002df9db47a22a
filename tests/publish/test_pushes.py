import json
import random

import pytest

from tests.fakes.model import error, finding, findings
from tests.pull_stories import (
    DIVISION,
    FILLER,
    INDEX,
    LAST,
    MEAN,
    SAFE_LAST,
    SAFE_MEAN,
    advance_main,
    counts,
    open_pull,
    ours,
    push,
    stats,
    status,
    thread,
)

PICTURE = "<svg>values[count]\n" + "<g/>\n" * 9
REWORDED = [DIVISION | {"title": "An empty list crashes"}, INDEX | {"title": "Off by one"}]


@pytest.fixture
async def reviewed(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(DIVISION, INDEX))
    await post(pr, verdicts=True)
    return pr


@pytest.mark.every_forge
async def test_ten_pushes_end_with_no_repeat_and_right_counts(site, work, model, post):
    async def expect(reply, totals, comments):
        asked = len(model.requests)
        model.always(reply or error(400))
        await post(pr)
        assert (counts(pr), len(ours(pr)), len(model.requests) - asked) == (totals, comments, int(bool(reply)))

    leak = finding("files.py", 2, "return open(path).read()", title="File is never closed")
    reader = "def read(path):\n    return open(path).read()\n"
    pr = open_pull(site, work)
    await expect(findings(DIVISION, INDEX), (2, 0, 0), 2)

    push(pr, {"stats.py": stats(MEAN, LAST, top="# Note\n" * 5)})
    await expect(findings(*REWORDED), (2, 0, 0), 2)

    advance_main(pr, {"far.py": "moved = 1\n", "stats.py": FILLER.replace("SETTING_10 = 10", "SETTING_10 = 11")})
    work.git("rebase", "--quiet", "main")
    pr.push(force=True)
    await expect(None, (2, 0, 0), 2)

    work.write({"files.py": reader})
    work.git("add", "--all"), work.git("commit", "--quiet", "--amend", "--no-edit")
    pr.push(force=True)
    await expect(findings(leak), (3, 0, 0), 3)

    pr.dislike(thread(pr, INDEX))
    push(pr, {"README.md": "Statistics.\n"})
    await expect(findings(), (2, 0, 1), 3)

    advance_main(pr, {"stats.py": FILLER.replace("SETTING_10 = 10", "SETTING_10 = 12")})
    work.git("merge", "--quiet", "--no-edit", "main")
    pr.push()
    await expect(None, (2, 0, 1), 3)

    push(pr, {"files.py": None, "reading.py": reader + "\n\nENCODING = 'utf-8'\n"})
    await expect(findings(leak | {"file": "reading.py", "title": "Handle leaks"}), (2, 0, 1), 3)

    current = (work.path / "stats.py").read_text()
    push(pr, {"stats.py": current.replace("return total / len(values)", "return float(total) / len(values)")})
    await expect(findings(DIVISION | {"quote": "return float(total) / len(values)"}, REWORDED[1]), (2, 0, 1), 3)

    push(pr, {"stats.py": current.replace(MEAN, SAFE_MEAN)})
    await expect(findings(REWORDED[1]), (1, 1, 1), 3)

    push(pr, {"reading.py": None})
    await expect(findings(), (0, 2, 1), 3)

    push(pr, {"README.md": "Statistics, fixed.\n"})
    await expect(findings(), (0, 2, 1), 3)
    assert "**Fixed**" in thread(pr, DIVISION).body
    assert (len(pr.reviews()), len(pr.comments()), "11 runs" in status(pr)) == (2, 1, True)


async def test_a_push_is_reviewed_for_what_it_changed(reviewed, model, post):
    push(reviewed, {"new.py": "from stats import mean\n\nmean([])\n"})
    model.will(
        findings(finding("stats.py", 24, "total = sum(values)", title="Untouched"), finding("new.py", 3, "mean([])"))
    )
    report = await post(reviewed)
    assert ([f.file for f in report.findings], [d.reason for d in report.dropped]) == (["new.py"], ["untouched_code"])
    assert "+ def last" not in model.requests[-1].text and DIVISION["title"] in model.requests[-1].text


async def test_untouched_code_draws_a_comment_when_the_push_breaks_it(github, work, model, post):
    pr = open_pull(github, work)
    push(pr, {"use.py": "from stats import mean\n\nprint(mean([1]) + 1)\n"})
    await post(pr)
    push(pr, {"stats.py": stats(MEAN.replace("total / len(values)", "str(total)"), LAST)})
    model.will(findings(finding("use.py", 3, "print(mean([1]) + 1)")))
    assert len((await post(pr)).findings) == 1


async def test_moving_an_added_line_is_not_mistaken_for_a_rebase(github, work, model, post):
    pr = open_pull(github, work)
    push(pr, {"far.py": "lock()\n" + FILLER})
    await post(pr)
    push(pr, {"far.py": FILLER + "lock()\n"})
    assert (await post(pr)).usage.calls == 1


async def test_full_starts_over_and_repeats_nothing(reviewed, model, post):
    model.will(findings(*REWORDED, finding("stats.py", 24, "total = sum(values)", title="Missed at first")))
    report = await post(reviewed, full=True)
    assert ([finding.title for finding in report.findings], counts(reviewed)) == (["Missed at first"], (3, 0, 0))


async def test_without_the_old_head_everything_is_read(reviewed, work, model, post):
    work.write({"far.py": "bug = 1/0\n"})
    work.git("commit", "--quiet", "--all", "--amend", "--no-edit")
    reviewed.push(force=True)
    reviewed.site.hub.repos[reviewed.repo.name].git("gc", "--quiet", "--prune=now")
    model.will(findings(*REWORDED, finding("far.py", 1, "bug = 1/0")))
    report = await post(reviewed)
    assert ({file.reason for file in report.files}, counts(reviewed)) == ({None}, (3, 0, 0))


async def test_a_fix_resolves_the_thread_and_lifts_the_block_and_a_relapse_reopens_it(reviewed, model, post):
    push(reviewed, {"stats.py": stats(SAFE_MEAN, LAST)})
    await post(reviewed, verdicts=True)
    assert (thread(reviewed, DIVISION).resolved, thread(reviewed, INDEX).resolved) == (True, False)
    assert reviewed.reviews()[0].dismissed and counts(reviewed) == (1, 1, 0)
    push(reviewed, {"stats.py": stats(MEAN, LAST)})
    model.will(findings(REWORDED[0]))
    await post(reviewed, verdicts=True)
    assert (thread(reviewed, DIVISION).resolved, "Fixed" in thread(reviewed, DIVISION).body) == (False, False)
    assert (len(ours(reviewed)), counts(reviewed), reviewed.reviews()[-1].verdict) == (2, (2, 0, 0), "request_changes")


async def test_a_fix_elsewhere_counts_when_the_model_sees_it_and_says_so(reviewed, model, post):
    name = (await post(reviewed)).still_open[0].fingerprint
    push(reviewed, {"stats.py": stats(MEAN, LAST, top="len = lambda values: values.__len__() or 1\n")})
    model.will(json.dumps({"findings": [], "fixed": [name]}))
    await post(reviewed)
    assert counts(reviewed) == (1, 1, 0)


async def test_a_failed_run_fixes_nothing_and_leaves_the_block_standing(reviewed, model, post):
    push(reviewed, {"stats.py": stats(SAFE_MEAN, SAFE_LAST)})
    model.always(error(400))
    report = await post(reviewed, verdicts=True, auto_approve=True)
    assert (report.verdict, counts(reviewed)) == ("request_changes", (2, 0, 0))
    assert [(review.verdict, review.dismissed) for review in reviewed.reviews()] == [("request_changes", False)]


async def test_approval_is_posted_for_each_clean_head_once(site, work, model, post):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    await post(pr, verdicts=True, auto_approve=True)
    assert "Required: Division by zero" in pr.reviews()[-1].body
    push(pr, {"stats.py": stats(SAFE_MEAN, LAST)})
    await post(pr, verdicts=True, auto_approve=True), await post(pr, verdicts=True, auto_approve=True)
    push(pr, {"stats.py": stats(SAFE_MEAN, SAFE_LAST)})
    await post(pr, verdicts=True, auto_approve=True)
    verdicts = [review for review in pr.reviews() if review.dismissed or review.verdict != "comment"]
    assert [review.dismissed for review in verdicts] == [True, True, False]
    assert (pr.reviews()[-1].verdict, pr.reviews()[-1].head) == ("approve", pr.head)


async def test_our_own_pull_request_is_never_approved(github, work, post):
    assert (await post(open_pull(github, work, by="bot"), verdicts=True, auto_approve=True)).verdict == "comment"


@pytest.mark.parametrize("act", ["resolve", "dislike", "reply"])
async def test_a_writer_closes_a_finding_for_good(site, work, model, post, act):
    pr = open_pull(site, work)
    model.always(findings(DIVISION))
    await post(pr)
    getattr(pr, act)(thread(pr, DIVISION), *(["Not a bug: callers check."] if act == "reply" else []))
    model.always(findings(REWORDED[0]))
    report = await post(pr, full=True)
    assert (report.verdict, counts(pr), len(ours(pr))) == ("comment", (0, 0, 1), 1)


async def test_a_stranger_closes_nothing(reviewed, post):
    reviewed.dislike(thread(reviewed, DIVISION), by="stranger")
    reviewed.reply(thread(reviewed, DIVISION), "False positive", by="stranger")
    assert (await post(reviewed)).verdict == "request_changes"


async def test_a_finding_past_the_cap_still_blocks_after_a_push_elsewhere(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    await post(pr, max_findings=0)
    push(pr, {"README.md": "Text.\n"})
    assert ((await post(pr, max_findings=0)).verdict, ours(pr)) == ("request_changes", [])


async def test_a_marker_that_does_not_verify_skips_no_review_and_lifts_no_block(reviewed, model, post):
    reviewed.resolve(thread(reviewed, DIVISION))
    model.will(findings(*REWORDED))
    report = await post(reviewed, marker_key="rotated")
    assert (report.usage.calls, report.verdict, len(ours(reviewed))) == (1, "request_changes", 2)
    report = await post(reviewed, marker_key="rotated")
    assert (report.usage.calls, counts(reviewed)) == (0, (1, 0, 1))


async def test_a_withheld_finding_is_posted_once_there_is_room_for_it(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(DIVISION, INDEX))
    await post(pr, max_findings=1)
    await post(pr, max_findings=1)
    assert len(ours(pr)) == 1
    pr.resolve(thread(pr, DIVISION))
    await post(pr, max_findings=1)
    assert ("fake-model" in thread(pr, INDEX).body, counts(pr), len(model.requests)) == (True, (1, 0, 1), 1)


async def test_a_finding_that_comes_back_garbled_is_not_taken_for_fixed(reviewed, model, post):
    model.will(findings(DIVISION | {"severity": "dire"}, INDEX))
    assert ((await post(reviewed, full=True)).verdict, counts(reviewed)) == ("request_changes", (2, 0, 0))


async def test_running_again_does_not_approve_what_the_review_was_unsure_of(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(DIVISION | {"confidence": "low"}))
    verdicts = [(await post(pr, auto_approve=True, full=full)).verdict for full in (False, False, True)]
    assert verdicts == ["comment", "comment", "approve"]


async def test_with_no_model_a_fixed_structural_finding_closes(github, work, post):
    keyless = {"base_url": None, "api_key": None, "marker_key": "key"}
    pr = open_pull(github, work, {"report.py": "from stats import SETTING_1\n\nprint(SETTING_1)\n"})
    push(pr, {"stats.py": FILLER.replace("SETTING_1 = 1\n", "")})
    await post(pr, **keyless)
    push(pr, {"report.py": "print(1)\n"})
    assert ((await post(pr, **keyless)).verdict, counts(pr)) == ("comment", (0, 1, 0))


@pytest.mark.parametrize(
    ("skipped", "then"),
    [
        ({"yarn.lock": "values[count]\n"}, {"yarn.lock": None, "hidden.py": "values[count]\n"}),
        ({"a.svg": f"{PICTURE}</svg>"}, {"a.svg": f"{PICTURE}<script/></svg>"}),
    ],
)
async def test_a_skipped_file_that_a_push_turns_into_code_is_read(github, work, model, post, skipped, then):
    pr = open_pull(github, work)
    push(pr, {"stats.py": stats(MEAN), **skipped})
    await post(pr)
    push(pr, then)
    await post(pr)
    assert ["values[count]" in request.text for request in model.requests] == [False, True]


async def test_a_fetch_that_fails_still_calls_for_the_changes_that_are_open(reviewed, post):
    report = await post(reviewed, fetch_timeout_seconds=1e-6)
    assert (report.status, report.verdict) == ("failed", "request_changes")


async def test_blocking_findings_that_overflow_the_status_comment_are_looked_for_again(
    github, work, model, start, post
):
    pr = open_pull(github, work)
    rows = [f"v{number} = 1/0" for number in range(120)]
    push(pr, {"many.py": "\n".join(rows)})
    noise = random.Random(0)  # Text that does not compress.
    found = [finding("many.py", n, row, failure_scenario=noise.randbytes(200).hex()) for n, row in enumerate(rows, 1)]
    model.will(findings(*found))
    assert (await post(pr, max_findings=0)).status == "complete"
    assert (await (await start(pr)).record()).state.reviewed is None


@pytest.mark.parametrize(("kind", "role"), [("github", "actions"), ("gitea", "bot")])
async def test_a_relapse_on_a_thread_we_cannot_reopen_is_open_until_someone_objects(
    work, model, post, request, kind, role
):
    site = request.getfixturevalue(kind)
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    await post(pr, role=role)
    [comment] = pr.inline()
    push(pr, {"stats.py": stats(SAFE_MEAN, LAST)})
    await post(pr, role=role)
    pr.resolve(comment)
    push(pr, {"stats.py": stats(MEAN, LAST)})
    model.will(findings(REWORDED[0]))
    verdicts = [(await post(pr, role=role)).verdict for _ in range(2)]
    assert (verdicts, "**Open again**" in pr.inline()[0].body) == (["request_changes"] * 2, True)
    pr.reply(comment, "/nitless:dismiss")
    assert (await post(pr, role=role)).verdict == "comment"


async def test_a_thread_resolved_along_with_its_fix_hides_no_relapse(site, work, model, post):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    await post(pr)
    push(pr, {"stats.py": stats(SAFE_MEAN, LAST)})
    pr.resolve(thread(pr, DIVISION))
    await post(pr)
    assert counts(pr) == (0, 1, 0)
    push(pr, {"stats.py": stats(MEAN, LAST)})
    model.will(findings(REWORDED[0]))
    assert [(await post(pr)).verdict for _ in range(2)] == ["request_changes"] * 2


@pytest.mark.parametrize("left", [{}, {"uv.lock": "version = 1\n"}])
async def test_taking_the_faulty_code_out_lifts_the_block_though_nothing_is_left_to_read(reviewed, post, left):
    push(reviewed, {"stats.py": FILLER} | left)
    await post(reviewed, verdicts=True, auto_approve=True)
    assert counts(reviewed) == (0, 2, 0)
    assert {review.verdict for review in reviewed.reviews() if not review.dismissed} == {"comment"}
