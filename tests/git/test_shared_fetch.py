"""One fetch serves the reviews that wait for a repository, but never with old or missing refs."""

import shutil
from contextlib import ExitStack
from contextvars import Context

import pytest

from nitless.core.errors import GitError
from nitless.git import shared_fetch
from nitless.git.shared_fetch import fetch_shared, waiting_for


@pytest.fixture
def wait(tmp_path):
    """`wait(name)` starts a review that waits for that ref, and gives its context."""
    with ExitStack() as stack:

        def start(name, folder="cache"):
            context, waiting = Context(), waiting_for(tmp_path / folder, {name: name})
            context.run(waiting.__enter__)
            stack.callback(context.run, waiting.__exit__, None, None, None)
            return context

        yield start


@pytest.fixture
def reviews(wait):
    return {"x": wait("x", "other")} | {name: wait(name) for name in "abc"}


@pytest.fixture
def fetch(tmp_path, reviews):
    """With a, b and c waiting, `fetch(name)` gives the refs that git was asked for, call by call."""

    def run(name, gone=""):
        calls = []

        def git(refs):
            calls.append("".join(sorted(refs)))
            if gone in refs:
                raise GitError("no such branch")
            (tmp_path / "cache").mkdir(exist_ok=True)
            for ref in refs:
                (tmp_path / "cache" / ref).touch()

        reviews[name].run(fetch_shared, tmp_path / "cache", {name: name}, git)
        return calls

    return run


def test_a_fetch_serves_each_earlier_waiter_once(fetch, reviews, wait):
    assert fetch("a") == ["abc"]
    reviews["d"] = wait("d")
    assert [fetch(name) for name in "bbdc"] == [[], ["bd"], [], []]


def test_a_later_job_on_the_same_pull_request_fetches_for_itself(fetch, reviews):
    fetch("a")
    reviews["b"] = Context()
    assert fetch("b") == ["b"]


def test_a_deleted_branch_fails_only_its_own_review(fetch):
    assert [fetch(name, gone="b") for name in "ac"] == [["abc", "a"], ["c"]]
    with pytest.raises(GitError):
        fetch("b", gone="b")


def test_old_or_evicted_refs_are_fetched_again(fetch, tmp_path, monkeypatch):
    fetch("a")
    shutil.rmtree(tmp_path / "cache")
    assert fetch("b") == ["b"]
    (tmp_path / "cache/c").touch()
    monkeypatch.setattr(shared_fetch, "FRESH_SECONDS", 0)
    assert fetch("c") == ["c"]
