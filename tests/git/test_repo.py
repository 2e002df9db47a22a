"""What a `Repo` keeps between calls never changes what it reads."""

import gc
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from nitless.core.errors import GitError
from nitless.core.processes import kill_with_children
from nitless.git.repo import Repo
from tests.repos import readers_in
from tests.sites import eventually


def written(repo, kind, data):
    return repo.run("hash-object", "-w", "--literally", "--stdin", "-t", kind, stdin=data).decode().strip()


def test_a_branch_is_listed_anew_and_a_commit_stays_as_it_was(work):
    first, second, repo = work.commit({"a.txt": "one\n"}), work.commit({"a.txt": "two\n"}), work.repo

    for commit, text in ((first, "one\n"), (second, "two\n"), (first, "one\n")):
        repo.run("update-ref", "refs/heads/main", commit)
        assert repo.read("main", ["a.txt"]) == repo.read(commit, ["a.txt"]) == {"a.txt": text}


def test_a_file_that_is_too_large_or_missing_from_the_clone_is_left_out(work):
    files = {"small": "one\n", "large": "x" * 100, "missing": "two\n"}
    commit, blob = work.commit(files), work.git("rev-parse", "HEAD:missing")
    (work.path / ".git/objects" / blob[:2] / blob[2:]).unlink()

    assert work.repo.read(commit, ["small", "large"], max_bytes=99) == {"small": "one\n"}
    assert work.repo.read(commit, files).keys() == {"small", "large"}


def test_named_paths_read_as_git_lists_them(work):
    files = {"a/b/c.txt": "1", "a/b.txt": "2", "ä *\n.txt": "3", "run": "4"}
    work.write(files)
    (work.path / "run").chmod(0o755)
    (work.path / "link").symlink_to("a")
    commit, repo = work.commit(), work.repo
    absent = ["link/b.txt", "a/b.txt/c", "a/none", "a/../run", "/run", ""]

    assert repo.entries(commit, [*files, "link", *absent]) == repo.entries(commit)
    assert [(path, entry.mode) for path, entry in repo.entries(commit, ["a/b"]).items()] == [("a/b", "040000")]
    assert [repo.commit(name) for name in ("none", f"{commit}\n{commit}", "@{upstream}", commit[:9])] == [
        *[None] * 3,
        commit,
    ]
    with pytest.raises(GitError, match="not a commit"):
        repo.entries("a" * 40, ["run"])


@pytest.mark.parametrize("names", [(b"a/b",), (b"a", b"a"), (b"",)])
def test_a_malformed_tree_is_refused(tmp_path, names):
    repo = Repo.create(tmp_path)
    blob = bytes.fromhex(written(repo, "blob", b"text"))
    tree = written(repo, "tree", b"".join(b"100644 %s\0%s" % (name, blob) for name in names))

    with pytest.raises(GitError, match="malformed"):
        repo.entries(tree, ["a"])


def test_threads_read_more_than_a_pipe_holds(work):
    files = {f"{number % 7}/{number}": f"{number}\n" * number for number in range(400)}
    commit, repo = work.commit(files), work.repo

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: repo.read(commit, files), range(8))) == [files] * 8


def test_reads_follow_new_objects_a_killed_git_and_a_folder_that_is_made_again(work):
    first, repo = work.commit({"a.txt": "one\n"}), work.repo
    assert repo.read(first, ["a.txt"]) == {"a.txt": "one\n"}

    second = work.commit({"a.txt": "two\n"})
    work.git("repack", "-adq")
    assert repo.read(second, ["a.txt"]) == {"a.txt": "two\n"}

    kill_with_children(readers_in(repo.folder))
    eventually(lambda: not readers_in(repo.folder))
    assert repo.commit(second) == second

    shutil.rmtree(repo.folder)
    Repo.create(repo.folder)
    assert repo.commit(second) is None


def test_few_processes_are_left_idle_and_none_once_their_repositories_go(tmp_path):
    repos = [Repo.create(tmp_path / str(number)) for number in range(20)]
    assert not any(repo.commit("main") for repo in repos)
    assert len(readers_in(tmp_path)) == 16

    del repos
    gc.collect()
    assert readers_in(tmp_path) == []
