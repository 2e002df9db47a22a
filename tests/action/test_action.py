import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from msgspec import Struct

from tests.command import nitless
from tests.fakes.model import error, findings
from tests.pull_stories import DIVISION, INDEX, open_pull, ours, push, status

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
UMM_ACTUALLY_INPUTS = """github_token openrouter_api_key model fallback_model request_timeout_seconds phases
max_findings severity_threshold conventions_file context_budget_tokens trace_related_files priority_docs
max_scan_files max_scan_bytes max_related_files max_related_docs exclude_paths cost_summary pr_number"""


class Run(Struct):
    status: int
    log: str
    outputs: dict
    summary: str


@pytest.fixture
def run(github, model, tmp_path):
    """Runs the Action's command with a runner's variables, and nothing checked out.

    With `whole=True` it runs the step's own script, which starts a new Python that has only the base packages.
    """

    def step(pr, event="pull_request", payload=None, role="bot", whole=False, **inputs):
        env, keys = github.env(role), model.env()
        given = {"github_token": env.pop("GITHUB_TOKEN"), "verify": "false"}
        given |= {name.removeprefix("NITLESS_").lower(): value for name, value in keys.items()} | inputs
        assert given.keys() <= ACTION["inputs"].keys()
        values = {
            f"inputs.{name}": given.get(name, about.get("default", "")) for name, about in ACTION["inputs"].items()
        }
        review = ACTION["runs"]["steps"][-1]
        env |= {name: values[text.strip("${} ")] for name, text in review["env"].items() if name.startswith("INPUT_")}
        env["NITLESS_PYTHON"] = sys.executable
        files = {name: tmp_path / name for name in ("GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.write_text("")
        payload = payload or next(e.payload for e in reversed(github.events) if e.name == event.removesuffix("_target"))
        files["GITHUB_EVENT_PATH"].write_text(json.dumps(payload))
        env |= {"GITHUB_ACTION_PATH": ROOT, "GITHUB_EVENT_NAME": event, "GITHUB_REPOSITORY": pr.repo.name, **files}
        if whole:
            script = ["bash", "-eo", "pipefail", "-c", review["run"]]
            result = subprocess.run(script, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)
        else:
            result = nitless("action", cwd=tmp_path, env=env)
        found = re.findall(r"(\w+)<<(\w+)\n(.*?)\n\2\n", files["GITHUB_OUTPUT"].read_text(), re.DOTALL)
        outputs = {name: value for name, _, value in found}
        assert outputs.keys() == ACTION["outputs"].keys(), result.stderr
        return Run(result.returncode, result.stdout, outputs, files["GITHUB_STEP_SUMMARY"].read_text())

    return step


def test_a_pull_request_is_reviewed_and_the_outputs_tell(github, work, model, run):
    pr = open_pull(github, work, {"README.md": "readme-text"})
    model.will(findings(DIVISION, INDEX | {"file": "unknown.py"}, cost=0.25))
    first = run(pr, whole=True)
    assert (first.status, len(ours(pr))) == (0, 1)
    assert first.outputs["review_url"].startswith(pr.url)
    assert first.outputs | {"review_url": ""} == {
        "findings_count": "1",
        "review_url": "",
        "model_used": "fake-model",
        "skipped_reason": "",
    }
    for part in (
        "`README.md`: shown as priority docs",
        "| Diff |",
        "unknown file: 1 finding",
        "| $0.25 |",
        "`stats.py`",
    ):
        assert part in first.summary
    again = run(pr, fail_on="high")
    assert (again.status, again.outputs["findings_count"], again.outputs["review_url"]) == (1, "0", "")


def test_an_input_beats_the_file_and_one_left_out_does_not(github, work, model, run):
    base = {".nitless.toml": 'max_findings = 1\npriority_docs = ["far.py"]\nphases = "parallel"'}
    pr = open_pull(github, work, base)
    model.always(findings(DIVISION, INDEX))
    result = run(pr, phases="combined", priority_docs="", severity_threshold="", cost_summary="false")
    assert (result.outputs["findings_count"], len(model.requests)) == ("1", 1)
    assert "far.py" not in model.requests[0].text and "#### Cost" not in result.summary


@pytest.mark.parametrize(
    ("asker", "reason"), [("stranger", "user_not_allowed"), ("bot", "user_not_allowed"), ("author", "")]
)
def test_only_a_writer_may_ask_by_comment(github, work, model, run, asker, reason):
    pr = open_pull(github, work)
    pr.comment("@umm review", by=asker)
    result = run(pr, "issue_comment")
    assert (result.status, result.outputs["skipped_reason"], len(model.requests)) == (0, reason, int(not reason))
    assert len(pr.comments()) == (1 if reason else 2)


def test_a_comment_on_an_issue_is_skipped(github, work, run):
    pr = open_pull(github, work)
    pr.repo.open_issue().comment("/nitless:review")
    assert run(pr, "issue_comment").outputs["skipped_reason"] == "not_a_pull_request"


def test_a_fork_is_reviewed_on_purpose_and_none_of_its_code_runs(github, work, model, run):
    pr = open_pull(github, work, {".nitless.toml": 'checks = ["true"]'}, by="stranger")
    assert run(pr, "pull_request_target", outside_authors="never").outputs["skipped_reason"] == "author_not_allowed"
    run(pr, "pull_request_target")
    assert "Review complete" in status(pr) and "checks were not run" in status(pr)


def test_under_fail_on_a_filtered_pull_request_fails_until_it_is_accepted(github, work, model, run):
    pr = open_pull(github, work, {".nitless.toml": 'fail_on = "high"'}, by="stranger")
    opened = next(event.payload for event in github.events if event.name == "pull_request")
    assert run(pr, "pull_request_target", opened, outside_authors="never").status == 3
    assert (pr.checks()[-1].state, "/nitless:review" in status(pr)) == ("failure", True)

    pr.comment(f"/nitless:accept {pr.head}", by="maintainer")
    run(pr, "issue_comment")

    assert run(pr, "pull_request_target", opened, outside_authors="never").status == 0
    assert (pr.checks()[-1].state, model.requests) == ("success", [])


def test_a_label_starts_a_forks_review_only_from_a_trigger_user_and_for_that_commit(github, work, model, run):
    pr = open_pull(github, work, {".nitless.toml": 'checks = ["true"]'}, by="stranger")

    def after_a_run_by(actor, commit=pr.head):
        ended = {"head_sha": commit, "actor": {"login": github.login(actor)}, "pull_requests": []}
        return run(pr, "workflow_run", {"workflow_run": ended}, trust_shared_kernel="true").outputs["skipped_reason"]

    assert after_a_run_by("maintainer") == "not_labelled"
    pr.label("nitless:review")
    refused = {after_a_run_by("stranger"), after_a_run_by("author"), after_a_run_by("maintainer", "f" * 40)}
    assert (refused, model.requests, pr.comments()) == ({"not_labelled"}, [], [])
    assert after_a_run_by("maintainer") == ""
    assert "Review complete" in status(pr) and "checks were not run" in status(pr)


def test_an_edit_is_paid_for_only_if_it_changed_the_target_branch(github, work, model, run):
    pr = open_pull(github, work)
    work.git("branch", "step")
    pr.repo.push("step", revision="step")
    push(pr, {"more.py": "total = 1\n"})
    pr.update(base="step")
    run(pr)

    pr.update(title="Another title")
    assert run(pr).status == 0
    pr.comment("/nitless:status")
    assert run(pr, "issue_comment").outputs["skipped_reason"] == "other_command"
    assert len(model.requests) == 1
    pr.update(base="main")
    run(pr)
    assert ["def mean" in request.text for request in model.requests] == [False, True]


def test_with_a_read_only_token_the_review_goes_to_the_summary(github, work, model, run):
    pr = open_pull(github, work, by="stranger")
    model.will(findings(DIVISION))
    result = run(pr, role="read-only")
    assert (result.status, result.outputs["findings_count"], pr.comments()) == (0, "0", [])
    assert "Division by zero" in result.summary and "read-only token" in result.summary
    assert sum(call.endswith("/reviews") and call.startswith("POST") for call in github.calls) == 1


def test_with_no_key_it_is_partial_and_says_why(github, work, run):
    result = run(open_pull(github, work), role="read-only", base_url="", api_key="", model="")
    assert (result.status, "Review partial" in result.summary, "no model is set" in result.summary) == (0, True, True)


def test_a_bad_input_is_named_as_the_workflow_spells_it(github, work, run):
    result = run(open_pull(github, work), max_cost_usd="lots")
    assert (result.status, "::error title=nitless::The input max_cost_usd " in result.log) == (2, True)


def test_another_event_needs_the_number(github, work, run):
    pr = open_pull(github, work)
    result = run(pr, "workflow_dispatch", {"inputs": {}})
    assert (result.status, "::error title=nitless::" in result.log, "pr_number" in result.log) == (2, True, True)
    assert run(pr, "workflow_dispatch", {"inputs": {}}, pr_number=str(pr.number)).outputs["model_used"] == "fake-model"


def test_a_merge_queue_commit_gets_its_check_and_no_review(github, work, model, run):
    pr = open_pull(github, work)
    run(pr, "merge_group", {"merge_group": {"head_sha": pr.head}})
    assert ([check.state for check in pr.checks()], model.requests) == (["success"], [])


def test_a_failure_fails_the_job_and_no_text_becomes_a_workflow_command(github, work, model, run):
    model.always(error(400, "\n::add-mask::x ##[set-output]"))
    result = run(open_pull(github, work))
    outside = re.sub(r"(?s)::stop-commands::(\w+)\n.*?\n::\1::\n", "", result.log)
    assert (result.status, outside.count("\n"), outside.startswith("::error"), "##[" in outside) == (3, 1, True, False)


def test_a_workflow_for_umm_actually_keeps_its_inputs():
    assert set(UMM_ACTUALLY_INPUTS.split()) <= ACTION["inputs"].keys()
    assert [name for name, about in ACTION["inputs"].items() if about.get("required")] == ["github_token"]


def test_the_generated_files_are_current():
    for name, make in runpy.run_path(str(ROOT / "scripts/generate.py"))["FILES"].items():
        assert (ROOT / name).read_text() == make(), f"{name} is out of date: run scripts/generate"


def test_a_token_that_may_show_no_check_does_not_stop_the_merge_queue(github, work, run):
    pr = open_pull(github, work)
    assert run(pr, "merge_group", {"merge_group": {"head_sha": pr.head}}, role="read-only").status == 0


def test_our_own_comment_under_a_persons_token_starts_no_review(github, work, model, run):
    pr = open_pull(github, work)
    pr.comment("<!-- nitless:1:reply:AAAA:00 -->\n\n`@umm review`", by="maintainer")
    assert (run(pr, "issue_comment").outputs["skipped_reason"], model.requests) == ("user_not_allowed", [])
