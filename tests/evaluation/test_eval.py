import json
import os
import re
import signal
import subprocess

import pytest

from tests.command import NITLESS, nitless
from tests.fakes.model import Hang, Say, error, finding, findings

NAMES = ("mean", "share", "ratio")
HARMLESS = "".join(f"LIMIT_{number} = {number}\n" for number in range(12))


def module(name, divisor):
    return f"{HARMLESS}\ndef {name}(part, whole):\n    return part / {divisor}\n"


@pytest.fixture
def history(work):
    """Three changes, each with a bug on line 15 that a later commit fixed."""
    work.commit({"README.md": "Sums\n"})
    for name in NAMES:
        work.commit({f"{name}.py": module(name, "(whole - whole)")}, f"Add {name}")
    for name in NAMES:
        work.commit({f"{name}.py": module(name, "whole")}, f"Fix the zero divisor in {name}")
    return work


@pytest.fixture
def evaluate(history, model, tmp_path):
    def run(*args, status=0):
        result = nitless("eval", "--repo", history.path, "--no-verify", *args, cwd=tmp_path, env=model.env())
        assert result.returncode == status, result.stderr
        return result

    model.cost = 0.25
    model.always(reviewer)
    return run


def reviewer(seen):
    """`sharp` finds every bug. `noisy` finds one, and complains of a harmless line each time."""
    name = re.search(r"Add (mean|share|ratio)", seen.text)[1]
    bug = finding(f"{name}.py", 15, "return part / (whole - whole)", title="Divides by <b>zero</b>")
    noise = finding(f"{name}.py", 1, "LIMIT_0 = 0", title="The limit rejects all input", failure_scenario="None pass.")
    if seen.model == "noisy":
        return findings(noise, *[bug] * (name == "mean"))
    return findings(bug)


def scores(result):
    return {score["model"]: score for score in json.loads(result.stdout)["scores"]}


def test_a_team_compares_two_models_on_its_own_history(evaluate, model, tmp_path):
    result = evaluate("--models", "sharp,noisy")

    assert re.search(r"sharp +100% \(3/3\) +100% \(3/3\) +1\.0 +[\d,]+ +\$0\.250 +[\d.]+ s", result.stdout)
    assert re.search(r"noisy +33% \(1/3\) +25% \(1/4\) +1\.3 ", result.stdout)
    assert "44% to 100%" in result.stdout
    assert "within 3 lines" in result.stdout
    assert not any("zero divisor" in seen.text or "part / whole" in seen.text for seen in model.requests)
    page = (tmp_path / "nitless-eval.html").read_text()
    assert "Divides by &lt;b&gt;zero&lt;/b&gt;" in page
    assert not re.search(r"<script|<link|src=|url\(", page)


def test_a_run_stops_at_its_cap_and_the_next_pays_only_for_the_rest(evaluate, model):
    options = ("--models", "sharp,noisy", "--input-price", "3", "--output-price", "15", "--format", "json")
    first = evaluate(*options, "--total-cost-usd", "0.9")

    assert len(model.requests) == 3
    assert "Stopped at the cap of $0.9" in first.stderr
    assert [score["changes"] for score in scores(first).values()] == [1, 1]

    second = evaluate(*options)

    assert len(model.requests) == 6
    assert (json.loads(second.stdout)["reused"], scores(second)["sharp"]["found"]) == (3, 3)


def test_ctrl_c_loses_no_finished_review(evaluate, history, model, tmp_path):
    model.will(reviewer, Hang())
    command = [*NITLESS, "eval", "--repo", history.path, "--no-verify", "--max-parallel-requests", "1"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | model.env(), stderr=subprocess.PIPE) as running:
        assert model.arrived.acquire(timeout=60) and model.arrived.acquire(timeout=60)
        running.send_signal(signal.SIGINT)
        assert b"Traceback" not in running.communicate()[1]

    assert running.returncode == 130
    assert json.loads(evaluate("--format", "json").stdout)["reused"] == 1


def test_edited_labels_are_scored_for_free_but_other_settings_are_reviewed_anew(evaluate, model, tmp_path):
    listed = evaluate("--list", "--limit", "1").stdout
    (tmp_path / "cases.jsonl").write_text(listed)
    assert scores(evaluate("cases.jsonl", "--format", "json"))["fake-model"]["recall"] == 1

    (tmp_path / "cases.jsonl").write_text(listed.replace(":15", ":2"))

    assert scores(evaluate("cases.jsonl", "--format", "json"))["fake-model"]["recall"] == 0
    assert len(model.requests) == 1
    evaluate("cases.jsonl", "--reasoning-effort", "high")
    evaluate("cases.jsonl", "--fresh")
    assert len(model.requests) == 3


def test_a_judge_sees_the_fix_but_not_the_reviewers_name_and_is_paid_once(evaluate, model):
    verdicts = iter(["No idea.", '{"matches": [{"finding": 1, "problem": 1}]}', '{"matches": []}', '{"matches": []}'])
    model.always(lambda seen: Say(next(verdicts)) if seen.model == "wise" else reviewer(seen))
    options = ("--models", "sharp", "--judge", "wise", "--max-parallel-requests", "1", "--format", "json")

    result, again = evaluate(*options), evaluate(*options)

    assert (scores(result)["sharp"]["found"], scores(result)["sharp"]["usd"]) == (1, 0.25)
    assert scores(again) == scores(result)
    assert "model-labelled" in json.loads(result.stdout)["method"]
    asked = [seen.text for seen in model.requests if seen.model == "wise"]
    assert len(asked) == 4
    assert all("+    return part / whole" in text and "sharp" not in text for text in asked)


def test_a_failed_review_is_a_miss_and_is_tried_again_but_never_by_the_fallback(evaluate, model):
    model.always(lambda seen: error(500) if "Add share" in seen.text else reviewer(seen))

    score = scores(evaluate("--fallback-model", "spare", "--format", "json"))["fake-model"]
    model.always(reviewer)

    assert (score["failed"], score["found"], score["defects"]) == (1, 2, 3)
    assert scores(evaluate("--format", "json"))["fake-model"]["found"] == 3
    assert {seen.model for seen in model.requests} == {"fake-model"}


def test_a_review_that_an_outage_left_partial_is_not_kept(evaluate, model):
    options = ("--limit", "1", "--phases", "sequential", "--format", "json")
    model.will(error(500), error(500))

    assert [scores(evaluate(*options))["fake-model"]["partial"] for _ in range(2)] == [1, 0]


def test_a_misspelt_model_is_named_and_the_others_are_still_scored(evaluate, model):
    model.models = {"sharp"}

    result = evaluate("--models", "shrap,sharp", "--format", "json", status=3)

    assert "does not know the model shrap" in result.stderr
    assert {name: score["changes"] for name, score in scores(result).items()} == {"sharp": 3}


def test_todays_ignore_list_holds_for_old_changes(evaluate, history, model, tmp_path):
    (tmp_path / "cases.jsonl").write_text(evaluate("--list").stdout)
    history.commit({".nitless.toml": 'ignore = ["share.py"]\n'})

    evaluate("cases.jsonl")

    assert len(model.requests) == 2
    assert not any("def share" in seen.text for seen in model.requests)


def test_a_change_with_no_title_is_described_by_its_commits(evaluate, model, tmp_path):
    case = json.loads(evaluate("--list", "--limit", "1").stdout)
    (tmp_path / "cases.json").write_text(json.dumps(case | {"title": ""}))

    evaluate("cases.json")

    assert case["title"] in model.requests[0].text


def test_a_change_that_is_too_large_is_shown_as_partial(evaluate):
    assert "3 partial" in evaluate("--max-diff-lines", "5").stdout


def test_changes_are_found_in_a_folder_of_clones_and_the_rest_are_named(evaluate, history, tmp_path):
    one, two, three = (json.loads(line) for line in evaluate("--list").stdout.splitlines())
    history.git("clone", "--quiet", "--bare", ".", tmp_path / "clones/acme+sums")
    mislabelled = three | {"repo": "acme/sums", "labels": [{"path": "src/mean.py", "line": 1}]}
    (tmp_path / "cases.json").write_text(
        json.dumps([one | {"repo": "acme/sums"}, two | {"repo": "../work"}, mislabelled])
    )

    result = evaluate("cases.json", "--repo", "clones")

    assert "1 of 3 changes" in result.stdout
    assert "no clone under clones has the commits" in result.stderr
    assert "a label names src/mean.py" in result.stderr


def test_a_public_repository_is_fetched_on_request(evaluate, history, gitea, tmp_path):
    case = json.loads(evaluate("--list", "--limit", "1").stdout)
    name = gitea.create_repo(history, private=False).ref.name
    (tmp_path / "cases.json").write_text(json.dumps(case | {"repo": name}))
    (tmp_path / "empty").mkdir()

    assert "100% (1/1)" in evaluate("cases.json", "--repo", "empty", "--fetch-from", gitea.url).stdout


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        (["missing.jsonl"], "missing.jsonl cannot be read"),
        (["--history", "1"], "raise --history"),
        (["--html", "nowhere/page.html"], "Give --html a file"),
        (["--total-cost-usd", "nan"], "number of dollars"),
    ],
)
def test_bad_usage_costs_nothing(evaluate, model, args, hint):
    assert hint in evaluate(*args, status=2).stderr
    assert model.requests == []
