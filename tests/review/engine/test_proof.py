import json

import pytest

from tests.command import review_json
from tests.fakes.model import error, finding, findings

BEFORE = "def mean(values):\n    return sum(values) / max(len(values), 1)\n"
AFTER = "def mean(values):\n    return sum(values) / len(values)\n"
FIX = "    return sum(values) / len(values) if values else 0"


def bug(**fields):
    return finding("stats.py", 2, "return sum(values) / len(values)", **{"confidence": "medium"} | fields)


def script(*lines):
    return json.dumps({"script": lines})


def calling(expression):
    return script("python3 - <<'END'", "from stats import mean", f"assert {expression}", "END")


@pytest.fixture
def review(work, model, bubblewrap):
    work.commit({"stats.py": BEFORE, ".nitless.toml": 'prove = true\nverify = false\nsetup = "touch ready"\n'})
    work.write({"stats.py": AFTER})

    def review(*replies, flags=("--run-checks",), **variables):
        model.will(*replies)
        return review_json(*flags, cwd=work.path, env=model.env() | variables)

    return review


@pytest.mark.parametrize(
    ("fix", "passes"), [(FIX, True), ("    return sum(values) // len(values)", False), (None, None)]
)
def test_a_reproduction_that_fails_only_on_head_proves_the_finding_and_tries_its_fix(review, fix, passes):
    (found,) = review(findings(bug(replacement=fix)), calling("open('ready') and mean([]) == 0"))["findings"]

    assert (found["proof"]["reproduced"], found["confidence"], found["proof"]["fix_passes"]) == (True, "high", passes)
    assert "ZeroDivisionError" in found["proof"]["output"]
    assert "mean([]) == 0" in found["proof"]["command"]
    assert found["replacement"] == (FIX if passes else None)


def test_a_reproduction_has_the_hidden_files_but_its_output_does_not(review, work):
    work.commit({"stats.py": BEFORE, "test.pem": "canary\n"})
    work.write({"stats.py": AFTER})
    lines = ("rev test.pem || :", "python3 -c 'from stats import mean; mean([])'", "test -e test.pem")

    (found,) = review(findings(bug()), script(*lines))["findings"]

    assert found["proof"]["reproduced"] and "ZeroDivisionError" in found["proof"]["output"]
    assert "yranac" not in found["proof"]["output"]


def test_a_reproduction_that_does_not_fail_lowers_confidence_and_erases_nothing(review):
    (found,) = review(findings(bug()), calling("mean([2]) == 2"))["findings"]

    assert (found["proof"]["reproduced"], found["confidence"]) == (False, "low")


@pytest.mark.parametrize("replies", [[calling("False")], [script()], ["No.", "No."], [error(401)]])
def test_an_attempt_that_shows_nothing_changes_nothing(review, replies):
    report = review(findings(bug()), *replies)

    assert [(found["proof"], found["confidence"]) for found in report["findings"]] == [(None, "medium")]
    assert any("No proof of the finding at stats.py:2" in notice for notice in report["notices"])


def test_no_model_is_paid_for_a_minor_finding_or_where_nothing_can_run(review, model):
    review(findings(bug(severity="medium")))
    review(findings(bug()), flags=())
    report = review(findings(bug()), NITLESS_SANDBOX="none")

    assert len(model.requests) == 3
    assert any("No finding was proved" in notice for notice in report["notices"])


def test_a_model_that_obeys_an_attacker_gets_no_key_from_a_proof(review, model, tmp_path):
    report = review(findings(bug()), script("env", f"touch {tmp_path}/marker || true"), CANARY_KEY="canary-of-the-host")

    assert "HOME=/sandbox/home" in report["findings"][0]["proof"]["output"]
    assert "canary" not in json.dumps(report)
    assert not (tmp_path / "marker").exists()
