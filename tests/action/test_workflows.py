"""The workflows that we ship or write, in a runner and under the linters."""

import re
import shutil
import subprocess

import pytest

from tests.act import ROOT, Act
from tests.command import nitless
from tests.fakes.model import findings
from tests.programs import conda_prefix
from tests.pull_stories import DIVISION, open_pull

SHOW_OUTPUT = """\
        id: nitless
      - run: echo "new findings ${{ steps.nitless.outputs.findings_count }}"
"""


def test_the_sample_workflow_reviews_a_pull_request_in_a_runner(github, work, model, tmp_path):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    act = Act(tmp_path / "runner", github, model)

    result = act.run((ROOT / "examples/review.yml").read_text() + SHOW_OUTPUT, pr.repo, "pull_request")

    assert (result.returncode, "| new findings 1" in result.stdout) == (0, True), result.stdout + result.stderr
    assert [(comment.author, comment.line) for comment in pr.inline()] == [("github-actions[bot]", 25)]
    assert [check.state for check in pr.checks()] == ["success"]
    assert github.tokens["actions"] not in result.stdout + result.stderr


@pytest.mark.opt_in
def test_the_workflows_for_forks_hold_a_fork_until_its_label_starts_a_review(github, work, model, tmp_path):
    pr = open_pull(github, work, {".nitless.toml": 'fail_on = "high"'}, by="stranger")
    act = Act(tmp_path / "runner", github, model)

    def run(name, event, payload=None):
        """Whether a job ran."""
        result = act.run((ROOT / "examples" / name).read_text(), pr.repo, event, payload=payload)
        assert result.returncode == 0, result.stdout + result.stderr
        return "Job succeeded" in result.stdout

    def after(event, source, **more):
        details = {"event": event, "head_sha": pr.head, "head_repository": {"full_name": source.name}} | more
        return {"workflow_run": details, "repository": {"full_name": pr.repo.name, "default_branch": "main"}}

    assert not run("review-forks.yml", "pull_request")
    for event in ("pull_request", "push", "workflow_run"):
        assert not run("review-check.yml", "workflow_run", after(event, pr.repo))
    assert run("review-check.yml", "workflow_run", after("pull_request", pr.source))
    assert ([check.state for check in pr.checks()], pr.target_checks()) == (["failure"], {"main": "failure"})

    pr.label("nitless:review")
    assert run("review-label.yml", "pull_request")
    labelled = after("pull_request", pr.source, conclusion="success", actor={"login": "maintainer"})
    assert run("review-forks.yml", "workflow_run", labelled)
    assert run("review-check.yml", "workflow_run", after("pull_request_review", pr.repo))
    assert ([check.state for check in pr.checks()], pr.target_checks()) == (["success"], {"main": "success"})
    assert len(model.requests) == 1


@pytest.fixture
def workflows(work):
    """A repository that holds the Action and every workflow, each using that copy of it."""
    shutil.copy(ROOT / "action.yml", work.path)
    for forge in ("github", "gitea"):
        assert nitless("init", "--forge", forge, "--private-copy", cwd=work.path).returncode == 0
    files = [*ROOT.glob("examples/*.yml"), *ROOT.glob(".github/workflows/*.yml"), *work.path.glob(".*/workflows/*")]
    for number, file in enumerate(files):
        text = re.sub(r"uses: \S+/nitless@\S+", "uses: ./", file.read_text())
        work.write({f".github/workflows/{number}-{file.name}": text})
    work.write({".github/workflows/nitless.yml": None})
    return work.path


@pytest.mark.parametrize(
    "command",
    [
        ["actionlint", "-shellcheck=", "-pyflakes="],
        ["zizmor", "--offline", "--min-severity=high", "."],
    ],
    ids=lambda command: command[0],
)
def test_the_linters_accept_every_workflow(workflows, command):
    program = conda_prefix(command[0]) / "bin" / command[0]
    result = subprocess.run([program, *command[1:]], cwd=workflows, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
