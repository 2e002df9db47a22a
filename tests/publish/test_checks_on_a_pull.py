"""Checks on a small Python project, through the command line and a real Gitea."""

import subprocess
import sys

import pytest

from tests.command import review_json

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
    assert (standing(pull), model.requests) == (["request_changes"], [])

    work.commit({"shop.py": f'"""Prices."""\n{PRICES}'})
    pull.push()
    report = review(pull)

    assert (report["status"], standing(pull)) == ("complete", ["approve"])
    assert pull.reviews()[0].dismissed
    assert "python3 -m unittest" in model.requests[0].text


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


def test_a_runner_that_fails_gets_a_comment_and_no_model(gitea, work, model, review):
    pull = open_pull(gitea, work, {".nitless.toml": 'checks = ["no-such-tool"]\n'}, {"other.py": "a = 1\n"})

    report = review(pull)

    assert (report["status"], report["verdict"], model.requests) == ("partial", "comment", [])
    assert "no-such-tool" in posted(pull)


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
    assert (report["reason"] or "").startswith("merge_conflict: shop.py") == has_checks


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

    assert "nitless.review.pipeline" in imports
    assert not any(f"nitless.{package}" in imports for package in ("sandbox", "broker", "checks"))
