import json
import os
import pty
import resource
import signal
import subprocess

import pytest

from tests.command import NITLESS, nitless, review_json, titles
from tests.fakes.model import Hang, error, finding, findings
from tests.repos import WorkTree

BEFORE = "def mean(values):\n    return sum(values) / max(len(values), 1)\n"
AFTER = "def mean(values):\n    return sum(values) / len(values)\n"
FIX = "    return sum(values) / len(values) if values else 0"
BUG = finding(
    "stats.py", 2, "return sum(values) / len(values)", title="Division by zero", severity="high", replacement=FIX
)


@pytest.fixture
def edited(work, model):
    work.commit({"stats.py": BEFORE})
    work.write({"stats.py": AFTER})
    return {"cwd": work.path, "env": model.env() | {"NITLESS_VERIFY": "false"}}


def states(report):
    return {file["path"]: (file["state"], file["reason"]) for file in report["files"]}


def test_the_branch_and_uncommitted_work_are_reviewed_without_touching_the_repository(work, model, edited):
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"stats.py": BEFORE, "committed.py": "a = 1\n"})
    work.write({"stats.py": AFTER, "staged.py": "b = 1\n", "new.py": "c = 1\n", "notes.txt": "canary\n"})
    work.write({".git/info/exclude": "mine.py\n", "mine.py": "canary = 1\n", "run": "#!/bin/sh\n"})
    work.git("add", "staged.py")
    before = {path: path.read_bytes() for path in work.path.rglob("*") if path.is_file()}
    model.will(findings(BUG, summary="Drops a guard."))

    report = review_json(**edited)

    assert (report["status"], report["summary"], report["verdict"]) == ("complete", "Drops a guard.", "request_changes")
    assert states(report) == {
        **dict.fromkeys(["committed.py", "new.py", "run", "staged.py", "stats.py"], ("reviewed", None)),
        "notes.txt": ("skipped", "untracked"),
    }
    assert (report["findings"][0]["source"], report["findings"][0]["replacement"]) == ("model", FIX)
    assert "canary" not in model.requests[0].text
    assert before == {path: path.read_bytes() for path in work.path.rglob("*") if path.is_file()}


def test_new_notebooks_and_templates_are_read_before_they_are_added(work, model, edited):
    new = {"n.ipynb": '{"cells": [{"source": "a = 1"}]}', "Dockerfile.prod": "FROM a\n", "page.ejs": "<%= a %>\n"}
    work.write(new)
    found = states(review_json(**edited))
    assert {found[path] for path in new} == {("reviewed", None)}


def test_staged_work_alone(work, model, edited):
    work.write({"staged.py": "b = 1\n", "new.py": "c = 1\n"})
    work.git("add", "staged.py")
    found = states(review_json("--staged", **edited))
    assert found == {
        "staged.py": ("reviewed", None),
        "new.py": ("skipped", "untracked"),
    }


def test_the_very_first_commit_can_be_reviewed_from_a_subfolder(work, model):
    work.write({"src/a.py": "a = 1\n"})
    work.git("add", ".")
    assert states(review_json(cwd=work.path / "src", env=model.env())) == {"src/a.py": ("reviewed", None)}


def test_two_commits_of_a_bare_repository_are_compared_from_their_merge_base(work, model, tmp_path):
    work.commit({"a.py": "a = 1\n"})
    work.git("branch", "topic")
    work.commit({"main_only.py": "m = 1\n"})
    work.git("switch", "--quiet", "topic")
    work.commit({"a.py": "a = 2\n"})
    work.git("clone", "--quiet", "--bare", ".", tmp_path / "bare")
    report = review_json("--repo", tmp_path / "bare", "--base", "main", "--head", "topic", env=model.env())
    assert list(states(report)) == ["a.py"]


def test_a_clone_without_blobs_and_a_linked_work_tree_both_work(work, model, tmp_path):
    work.commit({"stats.py": BEFORE})
    work.commit({"stats.py": AFTER})
    work.git("config", "uploadpack.allowFilter", "true")
    work.git("clone", "--quiet", "--filter=blob:none", work.path.as_uri(), tmp_path / "partial")
    WorkTree(tmp_path / "partial").git("worktree", "add", "--quiet", "--detach", tmp_path / "linked")
    report = review_json("--base", "HEAD~1", cwd=tmp_path / "linked", env=model.env())
    assert states(report) == {"stats.py": ("reviewed", None)}


def test_no_config_attribute_or_hook_runs_a_program_or_hides_code(work, model, edited, tmp_path):
    trap = tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {tmp_path}/sprung\n")
    trap.chmod(0o755)
    work.write({".gitattributes": "*.py filter=x diff=x\n", ".git/info/attributes": "*.py -diff\n"})
    for key in ("filter.x.clean", "diff.x.textconv", "diff.external", "core.fsmonitor", "core.pager"):
        work.git("config", key, trap)
    work.git("-c", "filter.x.clean=cat", "-c", "core.fsmonitor=false", "add", "stats.py")
    work.write({"new.py": "a = 1\n"})
    os.utime(work.path / "stats.py")
    (work.path / ".git/hooks/post-index-change").symlink_to(trap)
    review_json(**edited)
    assert "/ len(values)" in model.requests[0].text
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--base", "nope"], "Unknown revision 'nope'"),
        (["--base=--output=x"], "Unknown revision"),
        (["--repo", "/"], "not a git repository"),
        (["--repo", "missing"], "not a folder"),
        (["--max-cost-usd", "lots"], "--max-cost-usd cannot be 'lots'"),
        (["--fail-on", "hihg"], "Did you mean high?"),
        (["--post"], "needs a pull request"),
        (["main"], "use --base"),
        (["--bse", "main"], "--base"),
    ],
)
def test_bad_usage_is_one_line_with_a_hint(edited, args, words):
    result = nitless("review", *args, **edited)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr


def test_a_shallow_clone_says_how_to_deepen_it(work, tmp_path):
    work.commit({"a.py": "1\n"}), work.commit({"a.py": "2\n"})
    work.git("clone", "--quiet", "--depth=1", work.path.as_uri(), tmp_path / "shallow")
    assert "--unshallow" in nitless("review", "--base", "HEAD~1", cwd=tmp_path / "shallow").stderr


def test_a_mistake_in_the_work_trees_file_is_bad_usage_and_a_merged_one_fails_the_review(work, edited):
    work.write({".nitless.toml": "max_findigs = 1\n"})
    result = nitless("review", **edited)
    assert (result.returncode, "Did you mean max_findings?" in result.stderr) == (2, True)
    work.commit(), work.commit({"stats.py": BEFORE})
    report = review_json("--base", "HEAD~1", "--head", "HEAD", status=3, **edited)
    assert (report["status"], "line 1: unknown key 'max_findigs'" in report["reason"]) == ("failed", True)


def test_a_flag_beats_a_variable_beats_the_repository_beats_the_user(work, model, edited, tmp_path):
    def instruction(*args, **env):
        review_json(*args, cwd=work.path, env=edited["env"] | env)
        return [word for word in ("user", "file", "variable", "flag") if f"from-{word}" in model.requests[-1].text]

    WorkTree(tmp_path).write({"config/nitless/config.toml": 'review_instructions = "from-user"'})
    assert instruction() == ["user"]
    work.write({".nitless.toml": 'review_instructions = "from-file"'})
    assert instruction() == ["file"]
    assert instruction(NITLESS_REVIEW_INSTRUCTIONS="from-variable") == ["variable"]
    assert instruction("--review-instructions", "from-flag", NITLESS_REVIEW_INSTRUCTIONS="from-variable") == ["flag"]


def test_exit_statuses(model, edited):
    model.always(findings(BUG))
    assert titles(review_json("--fail-on", "high", status=1, **edited)["findings"]) == ["Division by zero"]
    review_json("--fail-on", "critical", **edited)
    model.always(error(401))
    report = review_json("--full", status=3, **edited)
    assert (report["status"], states(report)["stats.py"][0]) == ("failed", "failed")
    assert "NITLESS_API_KEY" in report["reason"]


def test_with_no_model_the_review_is_partial_and_says_how_to_add_one(work, edited):
    result = nitless("review", cwd=work.path)
    assert result.returncode == 0
    assert "Review partial" in result.stdout and "OPENROUTER_API_KEY" in result.stdout
    assert "no findings" not in result.stdout


def test_an_unchanged_change_is_answered_from_the_cache(work, model, edited):
    model.always(findings(BUG))
    first, second = review_json(**edited), review_json(**edited, forked=False)  # With another hash seed.
    assert (len(model.requests), second["usage"]["calls"], second["findings"]) == (1, 0, first["findings"])
    review_json("--full", **edited)
    work.write({"stats.py": AFTER + "\nx = 1\n"})
    review_json(**edited)
    assert len(model.requests) == 3


def test_text_in_a_pipe_is_plain_and_names_the_model_and_host(model, edited):
    model.will(findings(BUG | {"title": "Division \x1b[2J by zero"}, cost=0.25))
    text = nitless("review", **edited).stdout
    assert "\x1b" not in text
    for part in ("HIGH", "stats.py:2", "2 | return sum(values) / len(values)", "127.0.0.1", "$0.25"):
        assert part in text


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_told_otherwise(model, edited, env, coloured):
    model.will(findings(BUG))
    screen, terminal = pty.openpty()
    env = os.environ | edited["env"] | {"TERM": "xterm"} | env
    subprocess.run([*NITLESS, "review"], cwd=edited["cwd"], env=env, stdout=terminal, check=True)
    assert (b"\x1b[" in os.read(screen, 65536)) == coloured
    os.close(screen), os.close(terminal)


def test_markdown_and_sarif(model, edited):
    model.always(findings(BUG))
    assert "**Division by zero**" in nitless("review", "--format", "markdown", **edited).stdout
    [run] = json.loads(nitless("review", "--format", "sarif", **edited).stdout)["runs"]
    [result] = run["results"]
    assert (result["level"], result["locations"][0]["physicalLocation"]["region"]["startLine"]) == ("error", 2)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_cleanly(model, edited, tmp_path, stop):
    model.will(Hang())
    (tmp_path / "scratch").mkdir()
    env = os.environ | edited["env"] | {"TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(
        [*NITLESS, "review"], cwd=edited["cwd"], env=env, stderr=subprocess.PIPE, text=True
    ) as process:
        assert model.arrived.acquire(timeout=60)
        process.send_signal(stop)
        assert process.communicate()[1].strip() == "nitless: Stopped."
    assert (process.returncode, list((tmp_path / "scratch").iterdir())) == (130, [])


def test_fix_keeps_line_endings(work, model, edited):
    work.write({"stats.py": AFTER.replace("\n", "\r\n")})
    model.will(findings(BUG))
    assert "Fixed stats.py:2" in nitless("review", "--fix", **edited).stderr
    assert (work.path / "stats.py").read_bytes() == f"def mean(values):\r\n{FIX}\r\n".encode()


def test_fix_keeps_bytes_that_are_not_utf8(work, model, edited):
    (work.path / "stats.py").write_bytes(f"{AFTER}# Café\n".encode("latin-1"))
    model.will(findings(BUG))
    assert "Fixed stats.py:2" in nitless("review", "--fix", **edited).stderr
    assert (work.path / "stats.py").read_bytes() == f"def mean(values):\n{FIX}\n# Café\n".encode("latin-1")


def test_a_fix_that_finds_no_room_fails_and_leaves_the_file_whole(work, model, edited):
    limit = 2**20
    text = AFTER + "# More of the user's work.\n" * 20

    def fill_the_disk(_):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        work.write({"stats.py": text + "#" * limit})
        return findings(BUG)

    work.write({"stats.py": text})
    model.will(fill_the_disk)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | edited["env"]
    with subprocess.Popen([*NITLESS, "review", "--fix"], cwd=edited["cwd"], env=env, **pipes) as process:
        said = process.communicate()[1]
    assert (process.returncode, "stats.py cannot be written: File too large" in said) == (3, True)
    assert (work.path / "stats.py").read_text() == text + "#" * limit


def test_fix_never_writes_over_text_that_has_since_changed(work, model, edited):
    def edit_meanwhile(_):
        work.write({"stats.py": "def mean(values):\n    return my_own_fix(values)\n"})
        return findings(BUG)

    model.will(edit_meanwhile)
    assert "Not fixed" in nitless("review", "--fix", **edited).stderr
    assert "my_own_fix" in (work.path / "stats.py").read_text()


def test_context_shows_each_excerpt_why_and_the_price_and_asks_no_model(work, model, edited):
    work.commit({"stats.py": BEFORE, "report.py": "from stats import mean\n\nprint(mean([]))\n"})
    work.write({"stats.py": AFTER})
    text = nitless("context", "--input-price", "3", "--output-price", "15", **edited).stdout
    assert "print(mean([]))" in text and "report.py" in text and "tokens" in text and "about $0.0" in text
    assert model.requests == []


def test_in_the_middle_of_a_merge_only_the_branchs_own_work_is_reviewed(work, model):
    work.commit({"a.py": "a = 1\n"})
    work.git("branch", "topic")
    work.commit({"main_only.py": "m = 1\n"})
    work.git("switch", "--quiet", "topic")
    work.commit({"a.py": "a = 2\n"})
    work.git("merge", "--no-commit", "main")
    work.write({os.fsdecode(b"caf\xe9.txt"): "A name that is not UTF-8.\n"})
    assert list(states(review_json(cwd=work.path, env=model.env()))) == ["a.py", "caf\ufffd.txt"]


def test_with_nothing_to_review_it_says_how_to_review_the_last_commit(work):
    work.commit({"a.py": "a = 1\n"})
    assert "--base HEAD~1" in nitless("review", cwd=work.path).stdout


def test_context_says_when_a_change_is_too_large_to_review(edited):
    output = nitless("context", "--max-diff-lines", "1", **edited).stdout
    assert "stats.py (diff_too_large: with its 2 changed lines" in output and "0 requests" in output


def test_a_finding_on_a_submodule_survives_a_data_folder_that_cannot_be_written(work, model):
    work.git("update-index", "--add", "--cacheinfo", f"160000,{'a' * 40},lib")
    model.always(findings(finding("lib", 1, f"Subproject commit {'a' * 40}")))
    report = review_json("--staged", cwd=work.path, env=model.env() | {"NITLESS_DATA_DIR": "/dev/null/data"})
    assert (report["status"], len(report["findings"])) == ("complete", 1)


def test_a_folder_that_became_a_link_counts_as_deleted(work, model):
    work.commit({"lib/a.py": "a = 1\n"})
    (work.path / "lib").rename(work.path.parent / "elsewhere")
    (work.path / "lib").symlink_to("../elsewhere")
    assert states(review_json(cwd=work.path, env=model.env()))["lib/a.py"] == ("reviewed", None)
    assert "a = 1" in model.requests[0].text


def test_a_misspelt_command_gets_the_nearest_one():
    result = nitless("revew")
    assert (result.returncode, result.stderr) == (2, "nitless: No such command 'revew'. Did you mean review?\n")


def test_the_shell_completes_a_settings_choices():
    typed = {"_NITLESS_COMPLETE": "bash_complete", "COMP_WORDS": "nitless review --fail-on h", "COMP_CWORD": "3"}
    assert nitless(env=typed).stdout == "plain,high\n"
