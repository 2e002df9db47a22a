import json
import re

from tests.command import nitless, review_json, titles
from tests.fakes.model import error, finding, findings

DIVIDES = finding("api/a.py", 1, "a = 1 / 0", title="Division by zero", severity="high")
INDEXES = finding("web/b.py", 1, "b = [][0]", title="Index out of range", severity="high")
PARSES = finding("api/a.py", 1, 'a = int("x")', title="The text is no number", severity="medium")


def begin(work, model):
    work.commit({"api/a.py": "a = 1\n", "web/b.py": "b = 1\n"})
    work.git("switch", "--quiet", "--create", "topic")
    work.write({"api/a.py": "a = 1 / 0\n", "web/b.py": "b = [][0]\n"})
    options = {"cwd": work.path, "env": model.env() | {"NITLESS_VERIFY": "false"}}
    model.will(findings(DIVIDES, INDEXES))
    return options, review_json(**options)


def test_a_second_review_reads_only_the_edits_and_says_what_is_fixed_open_and_new(work, model):
    options, _ = begin(work, model)
    work.write({"api/a.py": 'a = int("x")\n'})
    model.will(findings(PARSES))
    result = nitless("review", "--fail-on", "high", **options)
    assert (result.returncode, "1 fixed, 1 still open, 1 new" in result.stdout) == (1, True)
    diff = model.requests[-1].text.partition("## The change")[2].partition("\n## ")[0]
    assert ("api/a.py" in diff, "web/b.py" in diff) == (True, False)

    work.commit()
    report = review_json(**options)
    assert titles(report["findings"])[0] == "Index out of range" and len(report["findings"]) == 2
    assert len(json.loads(nitless("review", "--format", "sarif", **options).stdout)["runs"][0]["results"]) == 2
    line = nitless("review", "--format", "lines", **options | {"cwd": work.path / "api"}).stdout.splitlines()[0]
    short_id = re.fullmatch(r"\.\./web/b\.py:1:1: error: Index out of range\. .* \[high (\w{7})\]", line)[1]
    assert len(model.requests) == 2

    assert short_id in nitless("dismiss", "nope", **options).stderr
    assert nitless("dismiss", short_id.upper(), "--reason", "Never runs", **options).returncode == 0
    model.will(findings(INDEXES))
    report = review_json("--full", "--fail-on", "high", **options)
    assert (report["findings"], report["dropped"][0]["reason"]) == ([], "dismissed")
    assert "Never runs" in model.requests[-1].text

    model.will(findings(INDEXES))
    assert titles(review_json("--base", "main", "--head", "topic", **options)["findings"]) == ["Index out of range"]


def test_paths_limit_a_review_and_close_nothing_elsewhere(work, model):
    options, _ = begin(work, model)
    work.write({"api/a.py": "a = 2\n", "web/b.py": "b = [][0]\ncanary = 1\n"})
    model.will(findings())
    report = review_json(".", **options | {"cwd": work.path / "api"})
    assert (titles(report["fixed"]), report["findings"]) == (["Division by zero"], [])
    assert report["files"][1] == {"path": "web/b.py", "state": "skipped", "reason": "outside the given paths"}
    assert "canary" not in model.requests[-1].text

    model.will(findings())
    assert titles(review_json(**options)["still_open"]) == ["Index out of range"]
    assert "canary" in model.requests[-1].text


def test_a_failure_keeps_the_findings_and_other_rules_or_merged_work_start_afresh(work, model):
    options, first = begin(work, model)
    model.will(error(401))
    review_json("--full", status=3, **options)
    review_json("--model", "none", **options)
    assert review_json(**options)["findings"] == first["findings"]

    work.write({"AGENTS.md": "Zero is fine.\n"})
    model.will(findings(INDEXES))
    report = review_json(**options)
    assert (titles(report["findings"]), report["still_open"], report["fixed"]) == (["Index out of range"], [], [])

    work.commit()
    report = review_json("--base", "HEAD", "--fail-on", "high", **options)
    assert (report["status"], report["fixed"]) == ("skipped", [])


def test_a_fresh_start_that_missed_code_is_not_built_on(work, model):
    options, _ = begin(work, model)
    model.will(findings(DIVIDES | {"quote": "not there"}))
    assert review_json("--full", **options)["findings"] == []
    work.write({"api/a.py": "a = 2\n"})
    model.will(findings(INDEXES))
    assert titles(review_json(**options)["findings"]) == ["Index out of range"]
