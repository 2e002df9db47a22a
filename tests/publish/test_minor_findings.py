"""Findings below `inline_severity` live in the status comment."""

import re

from tests.fakes.model import findings
from tests.pull_stories import DIVISION, INDEX, LAST, SAFE_MEAN, counts, open_pull, ours, push, stats, status

MINOR = [INDEX | {"severity": "low"}, DIVISION | {"severity": "low"}]


async def test_minor_findings_are_folded_in_order_then_remembered_dismissed_and_fixed(github, work, model, post):
    pr = open_pull(github, work)
    model.always(findings(*MINOR))
    await post(pr)
    folded = status(pr).partition("<summary>2 minor findings</summary>")[2]
    assert (ours(pr), counts(pr)) == ([], (2, 0, 0))
    assert folded.index(INDEX["title"]) < folded.index(DIVISION["title"])
    index, division = re.findall(r"\(id `(\w+)`\)", folded)

    pr.comment(f"/nitless:dismiss `{index}` on purpose")
    pr.comment(f"/nitless:dismiss {division}", by="stranger")
    pr.comment(f"> /nitless:dismiss {division}\n\nShould we?")
    report = await post(pr, full=True)
    assert (report.findings, counts(pr), INDEX["title"] in status(pr)) == ((), (1, 0, 1), False)

    push(pr, {"stats.py": stats(SAFE_MEAN, LAST)})
    model.always(findings(MINOR[0]))
    await post(pr)
    assert (ours(pr), counts(pr)) == ([], (0, 1, 1))


async def test_a_finding_that_blocks_is_never_folded_or_hidden(github, work, model, post):
    pr = open_pull(github, work)
    model.always(findings(*MINOR))
    await post(pr, fail_on="low", max_findings=1)
    assert (len(ours(pr)), "minor finding" in status(pr)) == (1, False)
    [withheld] = re.findall(rf"{DIVISION['title']}.*\(id `(\w+)`\)", status(pr))

    pr.comment(f"/nitless:dismiss {withheld}")
    await post(pr, fail_on="low", max_findings=1, full=True)
    assert counts(pr) == (1, 0, 1)


async def test_the_setting_moves_the_line(github, work, model, post):
    pr = open_pull(github, work)
    model.always(findings(*MINOR))
    await post(pr, inline_severity="low")
    assert len(ours(pr)) == 2
