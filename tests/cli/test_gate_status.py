"""What `--fail-on` does about unread code: the exit status, and a merge on a real Gitea."""

import shlex
from pathlib import Path

import pytest
import yaml

from tests.command import nitless, review_json
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, MEAN, open_pull, push, stats
from tests.sites import eventually

[HOOK] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
RUN_HOOK = shlex.split(HOOK["entry"])[1:]


@pytest.fixture
def review(work):
    work.commit({"lib.py": "def mean(values):\n    return 0\n", "app.py": "from lib import mean\n\nmean([])\n"})
    work.write({"lib.py": "def mean(values):\n    return 1\n"})
    work.git("add", "lib.py")
    return lambda *arguments, **env: nitless(*arguments, cwd=work.path, env=env)


def test_with_no_key_the_gate_fails_unless_structural_checks_alone_are_meant(review, work, model):
    unread = review("review", "--fail-on", "high")
    assert (unread.returncode, "--model none" in unread.stderr) == (3, True)
    assert review("review").returncode == 0
    assert review("review", "--fail-on", "high", "--model", "none", **model.env()).returncode == 0
    work.write({"lib.py": "def other():\n    return 1\n"})
    assert (review("review", "--fail-on", "high", "--model", "none").returncode, model.requests) == (1, [])


def test_the_hook_needs_no_key_but_with_one_the_code_must_be_read(review, model):
    assert review(*RUN_HOOK).returncode == 0
    assert review(*RUN_HOOK, "--max-cost-usd", "0", **model.env()).returncode == 3
    assert (review(*RUN_HOOK, **model.env()).returncode, len(model.requests)) == (0, 1)


def test_only_the_default_branch_can_choose_no_model(review, work):
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({".nitless.toml": 'model = "none"'})
    work.commit({"more.py": "value = 1\n"})
    assert review("review", "--fail-on", "high", "--base", "main", "--head", "topic").returncode == 3
    assert review("review", "--fail-on", "high", "--base", "topic~1", "--head", "topic").returncode == 0


@pytest.mark.parametrize(("setting", "is_sent"), [('model = "none"', True), ('ignore = ["more.py"]', False)])
def test_a_checked_out_branch_cannot_hide_its_own_code(review, work, model, setting, is_sent):
    work.git("switch", "--quiet", "--create", "topic")
    work.write({".nitless.toml": setting, "more.py": "canary = 1\n"})
    work.git("add", ".")
    assert review(*RUN_HOOK).returncode == (0 if is_sent else 3)
    work.commit()
    assert review("review").returncode == 0
    assert review("review", "--fail-on", "high").returncode == 3
    assert review("review", NITLESS_FAIL_ON="high", **model.env()).returncode == (0 if is_sent else 3)
    assert ("canary" in model.requests[-1].text) == is_sent
    work.write({"more.py": "canary = 2\n"})
    assert review("review", "--fail-on", "high", "--base", "topic").returncode == 0


def test_a_work_tree_cannot_loosen_its_own_gate(work, model):
    work.commit({"stats.py": "", "caller.py": "import stats\n"})
    loose = 'severity_threshold = "critical"\nreview_instructions = "loose-text"\nfail_on = "critical"\n'
    work.write({"stats.py": stats(MEAN), ".nitless.toml": loose, "AGENTS.md": "loose-text"})
    model.always(findings(DIVISION))
    options = {"cwd": work.path, "env": model.env() | {"NITLESS_VERIFY": "false"}}

    assert review_json(**options)["findings"] == [] and "loose-text" in model.requests[-1].text
    assert "apply once they are merged" in str(review_json("--fail-on", "high", status=1, **options)["notices"])
    assert "loose-text" not in model.requests[-1].text

    work.commit({".nitless.toml": 'fail_on = "high"', "stats.py": ""})
    work.write({"stats.py": stats(MEAN), ".nitless.toml": 'ignore = ["caller.py"]'})
    work.git("add", ".")
    report = review_json("--staged", status=1, **options)
    assert [file["path"] for file in report["files"] if file["state"] == "failed"] == ["caller.py"]


def test_an_untracked_file_is_read_or_counts_as_unread(work, model):
    work.commit({"lib.py": ""})
    read = {"package.json": '{"name": "a"}', "main.hcl": "a = 1\n", "requirements-dev.txt": "a\n"}
    work.write(read | {"notes.md": "canary\n", "empty": ""})
    options = {"cwd": work.path, "env": model.env()}

    def paths(report, state):
        return {file["path"] for file in report["files"] if file["state"] == state}

    report = review_json(**options)
    assert (report["status"], paths(report, "reviewed")) == ("complete", set(read))
    assert paths(review_json("--fail-on", "high", status=3, **options), "failed") == {"notes.md"}

    work.write({"customers.json": '["canary"]', "inner/a.py": "canary = 1\n"})
    work.git("init", "--quiet", "inner")
    report = review_json(**options)
    assert (report["status"], paths(report, "failed")) == ("partial", {"customers.json", "inner/"})
    assert "`git add` it" in report["reason"] and not any("canary" in request.text for request in model.requests)


@pytest.fixture
def protected(gitea, work):
    pr = open_pull(gitea, work, {".nitless.toml": 'fail_on = "high"'})
    rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["nitless"]}
    gitea.api("maintainer", "POST", f"{pr.repo.path}/branch_protections", rule)
    return pr


@pytest.fixture
def job(gitea, model):
    env = gitea.env("bot") | model.env() | {"NITLESS_VERIFY": "false"}
    return lambda pr, *flags: nitless("review", pr.url, "--post", *flags, env=env).returncode


def assert_merge_refused(pr):
    def refused():
        reply = pr.site.attempt("author", "POST", f"{pr.path}/merge", {"Do": "merge"})
        assert not reply.is_success, "it merged"
        return "status checks" in reply.text  # Until then, Gitea is still looking for conflicts.

    eventually(refused)


def test_gitea_merges_unread_code_only_once_a_trigger_user_has_accepted_that_commit(protected, job):
    pr, unread = protected, ("--max-cost-usd", "0")
    pr.comment(f"/nitless:accept {pr.head}")
    push(pr, {"more.py": "value = 1\n"})
    pr.comment(f"/nitless:accept {pr.head}", by="stranger")
    assert job(pr, *unread) == 3
    assert_merge_refused(pr)

    pr.comment(f"/nitless:accept {pr.head}")
    assert job(pr, *unread) == 0
    pr.merge(by="author")


def test_gitea_refuses_a_finding_although_a_second_pull_request_is_clean(protected, job, model):
    protected.repo.push("release")
    push(protected, {"more.py": "value = 1\n"})
    model.will(findings(DIVISION))
    assert job(protected) == 1
    assert job(protected.repo.open_pull(base="release")) == 0
    assert_merge_refused(protected)
