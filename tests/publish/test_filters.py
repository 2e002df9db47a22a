"""A finding is dropped or dismissed only for the right reason."""

from tests.command import nitless
from tests.fakes.model import finding, findings
from tests.pull_stories import DIVISION, INDEX, counts, open_pull, ours, push, status, thread

CONFLICT = "<<<<<<< HEAD\none\n=======\ntwo\n>>>>>>> topic\n"
KEY = "AKIA" + "Z3MQ7TXW2LKVB5RN"


async def test_a_finding_with_no_suggestion_or_a_masked_quote_is_posted(gitea, work, model, post):
    pr = open_pull(gitea, work)
    push(pr, {"cloud.py": 'region = "north"\nconnect(region, "hunter-two", verify=False)\n'})
    unchecked = finding("cloud.py", 1, 'connect(region, "hun****", verify=False)', title="TLS is not checked")
    model.will(
        findings(
            DIVISION | {"severity": "critical", "suggestion": "N/A"},
            INDEX | {"title": "N/A no issue found"},
            unchecked | {"replacement": 'connect(region, "hun****", verify=True)'},
        )
    )

    report = await post(pr)

    assert sorted((comment.path, comment.line) for comment in ours(pr)) == [("cloud.py", 2), ("stats.py", 25)]
    assert [found.replacement for found in report.findings] == [None, None]
    assert ([entry.reason for entry in report.dropped], report.notices) == (["non_finding"], ())


async def test_a_quote_of_our_own_mask_lands_on_the_masked_line(gitea, work, model, post):
    pr = open_pull(gitea, work)
    push(pr, {"cloud.py": f'NAMES = [\n    "public",\n    "{KEY}",\n]\n'})
    model.will(findings(finding("cloud.py", 2, '"[secret]",', title="A name is shown to every visitor")))

    report = await post(pr)

    assert {(found.file, found.line) for found in report.findings} == {("cloud.py", 3)}
    assert not any(entry.serious for entry in report.dropped)


async def test_a_serious_finding_that_is_dropped_is_named_and_nothing_is_approved(gitea, work, model, post):
    pr = open_pull(gitea, work)
    invented = finding("stats.py", 25, "eval(text)", title="Input is run as code", severity="critical")
    unseen = finding("nowhere.py", 1, "x", title="Rows are lost")
    mild = invented | {"title": "Name is vague", "severity": "low"}
    model.will(findings(invented, unseen, mild), findings(invented), findings(mild))

    report = await post(pr, auto_approve=True, verdicts=True)

    assert (report.verdict, ours(pr), len(report.notices)) == ("comment", [], 2)
    assert "Input is run as code" in status(pr) and "Rows are lost" in status(pr) and "vague" not in status(pr)
    printed = nitless("review", pr.url, env=gitea.env() | model.env()).stdout
    assert "A serious finding was dropped" in printed
    assert (await post(pr, auto_approve=True, verdicts=True)).verdict == "approve"
    assert len(model.requests) == 3  # The same patch was read again each time.


async def test_a_dismissed_conflict_hides_no_other(gitea, work, post):
    pr = open_pull(gitea, work)
    push(pr, {"one.txt": CONFLICT})
    await post(pr)
    pr.reply(ours(pr)[0], "By design.")

    push(pr, {"one.txt": "resolved\n", "two.txt": CONFLICT})
    assert [found.file for found in (await post(pr)).findings] == ["two.txt"]
    pr.reply(next(comment for comment in ours(pr) if comment.path == "two.txt"), "By design.")
    assert (await post(pr)).open_findings == ()

    push(pr, {"two.txt": f"{CONFLICT}between\n{CONFLICT}"})
    assert [found.file for found in (await post(pr)).findings] == ["two.txt"]


async def test_only_a_plain_dismissal_dismisses(gitea, work, model, post):
    pr = open_pull(gitea, work)
    model.will(findings(DIVISION, INDEX))
    await post(pr)

    pr.reply(thread(pr, DIVISION), "reject() is now called on error, thanks")
    pr.reply(thread(pr, INDEX), "Not a bug: callers pad the list.")

    assert [found.title for found in (await post(pr)).open_findings] == [DIVISION["title"]]
    assert counts(pr) == (1, 0, 1)
