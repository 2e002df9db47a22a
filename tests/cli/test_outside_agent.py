import json
import re

from tests.command import nitless, review_json, titles
from tests.fakes.model import finding

BEFORE = "def mean(values):\n    return sum(values) / max(len(values), 1)\n"
AFTER = "def mean(values):\n    return sum(values) / len(values)\n"
FIX = "    return sum(values) / len(values) if values else 0"
BUG = finding("stats.py", 2, "sum(values) / len(values)", title="Division by zero", severity="high", replacement=FIX)


def request(work, *flags):
    result = nitless("review", "--print-prompt", *flags, cwd=work.path)
    assert result.returncode == 0, result.stderr
    return result.stdout, re.search(r'"change_id": "([\w-]+)"', result.stdout)[1]


def answer(folder, change_id, *found, **fields):
    """With all that an agent or its shell may put around the JSON."""
    file = folder / f"answer-{change_id}"
    text = json.dumps({"change_id": change_id, "findings": found, **fields}, indent=1)
    file.write_text(f"Here it is:\n```json\n{text}\n```\nDone.", encoding="utf-8-sig", newline="\r\n")
    return "--answer", file


def test_an_agent_with_no_key_reviews_fixes_and_reviews_again(work, tmp_path):
    work.commit({"stats.py": BEFORE, "far.txt": "An empty list is fine.\n", ".env": "A=canary\n"})
    work.write({"stats.py": AFTER})
    text, first = request(work)
    assert "2+" in text and "your own tools" in text and "read_file" not in text

    (tmp_path / "prose").write_text("Looks good to me.")
    for flags, words in [
        (answer(tmp_path, "0123456789ab", BUG), f"this is change {first}"),
        (("--answer", tmp_path / "prose"), "no JSON object"),
        (("--answer", tmp_path / "missing"), "cannot be read"),
    ]:
        refused = nitless("review", *flags, cwd=work.path)
        assert (refused.returncode, refused.stdout, words in refused.stderr) == (2, "", True), refused.stderr

    far = finding("far.txt", 1, "An empty list is fine.", title="The text is untrue", category="docs", severity="low")
    unusable = finding(".env", 1, "A=", title="Unset"), finding("stats.py", 1, "nowhere()", title="Invented")
    flags = answer(tmp_path, first, BUG, far, *unusable)
    report = review_json(*flags, "--fail-on", "high", "--fix", status=1, cwd=work.path)
    assert (report["status"], report["model"], report["usage"]["calls"]) == ("complete", "outside agent", 0)
    assert titles(report["findings"]) == ["Division by zero", "The text is untrue"]
    assert [each["reason"] for each in report["dropped"]] == ["unknown_file", "quote_not_found"]
    assert FIX in (work.path / "stats.py").read_text()

    text, second = request(work)
    name = report["findings"][0]["fingerprint"]
    assert second != first and f"id {name} (open)" in text
    report = review_json(*answer(tmp_path, None, fixed=[name]), "--fail-on", "high", cwd=work.path)
    assert (titles(report["fixed"]), titles(report["findings"])) == (["Division by zero"], ["The text is untrue"])
    assert any("no change_id" in notice for notice in report["notices"])
    assert "nothing to ask" in nitless("review", "--print-prompt", cwd=work.path).stderr


def test_a_part_with_no_answer_is_unread(work, tmp_path):
    work.commit({"README": "x\n"})
    work.write({f"{name}.py": "".join(f"{name}{n} = {n} * 1000\n" for n in range(70)) for name in "ab"})
    flags = ("--context-budget-tokens", "600", "--fail-on", "high")
    (text, one), (_, two) = request(work, *flags), request(work, *flags, "--part", "2")
    assert "needs 2 requests" in text

    for change_id, read in [(one, 1), (None, 0)]:
        report = review_json(*flags, *answer(tmp_path, change_id), status=3, cwd=work.path)
        assert (report["status"], [file["state"] for file in report["files"]].count("reviewed")) == ("partial", read)
    report = review_json(*flags, *answer(tmp_path, two), *answer(tmp_path, one), cwd=work.path)
    assert report["status"] == "complete"
