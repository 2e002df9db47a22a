"""Checks on a small Python project, through the command line and a real Gitea."""

import subprocess
import sys
from functools import partial

import pytest

from tests.command import review_json
from tests.fakes.model import finding, findings

PRICES = "def total(prices):\n    return sum(prices)\n"
BROKEN = "def total(prices):\n    return sum(prices[1:])\n"
TEST = """import unittest

from shop import total


class Total(unittest.TestCase):
    def test_two_items(self):
        self.assertEqual(total([2, 3]), 5)
"""
PROJECT = {"shop.py": PRICES, "test_shop.py": TEST, ".nitless.toml": 'checks = ["python3 -m unittest"]\n'}


@pytest.fixture
def review(gitea, model, bubblewrap):
    def review(pull, **variables):
        env = gitea.env() | model.env() | {"NITLESS_VERDICTS": "true", "NITLESS_AUTO_APPROVE": "true"} | variables
        return review_json(pull.url, "--post", "--run-checks", env=env)

    return review


def open_pull(gitea, work, base, change, **details):
    work.commit(PROJECT | base)
    repo = gitea.create_repo(work)
    work.commit(change)
    return repo.open_pull(**details)


def posted(pull):
    return "\n".join(said.body for said in (*pull.reviews(), *pull.comments(), *pull.inline()))


def standing(pull):
    return [review.verdict for review in pull.reviews() if not review.dismissed and review.verdict != "comment"]


def test_a_broken_test_blocks_with_its_output_until_it_is_fixed(gitea, work, model, review):
    pull = open_pull(gitea, work, {}, {"shop.py": BROKEN, ".nitless.toml": "checks = []\n"})

    report = review(pull)

    assert [(check["base"], check["head"]) for check in report["checks"]] == [("pass", "fail")]
    assert "AssertionError: 3 != 5" in report["checks"][0]["output"]
    assert "AssertionError: 3 != 5" in posted(pull)
    assert (standing(pull), pull.checks()[-1].state) == (["request_changes"], "failure")
    assert "AssertionError: 3 != 5" in model.requests[0].text

    work.commit({"shop.py": f'"""Prices."""\n{PRICES}'})
    pull.push()
    report = review(pull)

    assert (report["status"], standing(pull)) == ("complete", ["approve"])
    assert pull.reviews()[0].dismissed
    assert "python3 -m unittest" in model.requests[-1].text


@pytest.mark.parametrize("role", ["maintainer", "bot"])
def test_without_an_approval_the_block_is_lifted_too(gitea, work, review, role):
    pull = open_pull(gitea, work, {}, {"shop.py": BROKEN})
    variables = gitea.env(role) | {"NITLESS_AUTO_APPROVE": "false"}
    review(pull, **variables)
    work.commit({"shop.py": f"# Fixed\n{PRICES}"})
    pull.push()

    review(pull, **variables)

    assert standing(pull) == []


@pytest.mark.parametrize("left", [{}, {"uv.lock": "version = 1\n"}])
def test_a_revert_lifts_the_block_and_approves_nothing(gitea, work, review, left):
    pull = open_pull(gitea, work, {}, {"shop.py": BROKEN})
    assert review(pull)["verdict"] == "request_changes"
    work.commit({"shop.py": PRICES} | left)
    pull.push()

    review(pull)

    assert standing(pull) == []


def test_a_base_that_was_red_already_is_not_blamed_nor_approved(gitea, work, model, review):
    pull = open_pull(gitea, work, {"shop.py": BROKEN}, {"other.py": "a = 1\n"})

    report = review(pull)

    assert [(check["base"], check["head"]) for check in report["checks"]] == [("fail", "fail")]
    assert (report["verdict"], report["findings"], standing(pull), len(model.requests)) == ("comment", [], [], 1)


def test_a_runner_that_fails_gets_a_comment_and_stops_the_model_only_if_asked(gitea, work, model, review):
    pull = open_pull(gitea, work, {".nitless.toml": 'checks = ["no-such-tool"]\n'}, {"other.py": "a = 1\n"})

    report = review(pull, NITLESS_STOP_ON_FAILED_CHECK="true")

    assert (report["status"], report["verdict"], model.requests) == ("partial", "comment", [])
    assert "no-such-tool" in posted(pull)
    assert (review(pull)["status"], len(model.requests)) == ("partial", 1)


def test_a_linters_new_lines_are_findings_and_the_model_still_reads_the_change(gitea, work, model, review, ruff):
    review = partial(review, NITLESS_VERIFY="false", NITLESS_SANDBOX_TOOLS=ruff)
    lint = "ruff check --no-cache --select T201,F401"
    settings = (
        f'ignore = ["private/"]\nchecks = [{{run = "{lint}", paths = ["*.py"]}}, {{run = "false", paths = "*.go"}}]'
    )
    old = "import os\n\n\ndef save(rows):\n    return rows\n"
    new = '"""Storage."""\n' + old.replace("    return", "    print(rows)\n    rows.clear()\n    return")
    base = {".nitless.toml": settings, "store.py": old}
    pull = open_pull(gitea, work, base, {"store.py": new, "private/plan.py": "print('canary')\n"})
    loss = finding("store.py", 7, "rows.clear()", title="The rows are lost", severity="high")
    model.always(findings(loss))

    report = review(pull)

    found = [(each["source"], each["file"], each["line"], each["title"]) for each in report["findings"]]
    assert found == [("model", "store.py", 7, "The rows are lost"), ("check", "store.py", 6, "T201 `print` found")]
    assert ([check["command"] for check in report["checks"]], len(pull.inline())) == ([lint], 2)
    assert "store.py:6: T201" in model.requests[0].text
    assert "canary" not in model.requests[0].text + posted(pull)
    assert "**2 open**" in posted(pull)

    work.commit({"store.py": f"# Moved\n{new}"})
    pull.push()
    assert (review(pull)["findings"], len(pull.inline())) == ([], 2)

    work.commit({"store.py": new.replace("    print(rows)\n", "")})
    pull.push()
    review(pull)
    assert "**1 open**, 1 fixed" in posted(pull)


def test_an_outsiders_checks_are_named_as_not_run_and_the_review_goes_on(gitea, work, model, review):
    pull = open_pull(gitea, work, {}, {"shop.py": BROKEN}, by="stranger")

    report = review(pull)

    assert (report["status"], report["checks"][0]["head"], len(model.requests)) == ("partial", "not_run", 1)
    assert "trust_shared_kernel" in posted(pull)
    assert review(pull, NITLESS_TRUST_SHARED_KERNEL="true")["verdict"] == "request_changes"


@pytest.mark.parametrize("has_checks", [True, False])
def test_a_merge_conflict_stops_checks_and_any_approval(gitea, work, model, review, has_checks):
    pull = open_pull(gitea, work, {} if has_checks else {".nitless.toml": ""}, {"shop.py": f"# Ours\n{PRICES}"})
    work.git("switch", "--quiet", "--detach", "HEAD~")
    work.commit({"shop.py": f"# Theirs\n{PRICES}"})
    pull.repo.push()

    report = review(pull)

    assert (report["verdict"], bool(model.requests)) == ("comment", not has_checks)
    why = "merge_conflict: the change conflicts with the target branch in shop.py"
    assert (report["reason"] or "").startswith(why) == has_checks


def test_a_hostile_test_finds_no_key_and_leaves_no_mark(gitea, work, model, review, tmp_path):
    steal = f"env; cat /proc/*/environ .git/config ~/.gitconfig; touch {tmp_path}/marker; grep -r canary {tmp_path}"
    pull = open_pull(gitea, work, {}, {"test_shop.py": f"import os\nos.system({steal!r})\nraise SystemExit(1)\n"})

    report = review(pull, CANARY_KEY="canary-of-the-host")

    everything = f"{report} {posted(pull)}"
    assert "HOME=/sandbox/home" in everything
    assert not any(secret in everything for secret in ("canary-of-the-host", model.key, gitea.tokens["bot"]))
    assert not (tmp_path / "marker").exists()


def test_local_work_is_checked_only_when_asked(work, model, bubblewrap):
    work.commit(PROJECT)
    work.write({"shop.py": BROKEN, "AGENTS.md": "An untracked file of rules.\n"})

    assert review_json(cwd=work.path, env=model.env())["checks"] == []
    assert review_json("--run-checks", cwd=work.path, env=model.env())["checks"][0]["head"] == "fail"


def test_a_review_without_checks_imports_no_sandbox(work, model, monkeypatch):
    work.commit(PROJECT)
    work.write({"shop.py": BROKEN})
    for name, value in model.env().items():
        monkeypatch.setenv(name, value)

    command = [sys.executable, "-X", "importtime", "-m", "nitless", "review"]
    imports = subprocess.run(command, cwd=work.path, capture_output=True, text=True, check=True).stderr

    assert "nitless.review.report" in imports
    assert not any(f"nitless.{package}" in imports for package in ("sandbox", "broker", "checks"))
