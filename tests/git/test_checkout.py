import os
import subprocess
import tarfile

import pytest

from nitless.config.settings import Settings
from nitless.core.errors import GitError
from nitless.git.checkout import conflicts, export
from tests.repos import GIT_ENV, WorkTree


def unpacked(archive, folder):
    folder.mkdir()
    with archive:
        subprocess.run(["tar", "-xof", "-"], stdin=archive, cwd=folder, check=True)
    return WorkTree(folder)


def tree_with(work, *rows):
    listing = "".join(f"{row}\n" for row in rows)
    return subprocess.run(
        ["git", "mktree", "--missing"],
        input=listing,
        cwd=work.path,
        text=True,
        capture_output=True,
        check=True,
        env=os.environ | GIT_ENV,
    ).stdout.strip()


def test_a_checkout_is_exact_and_holds_no_credential_or_hook(work, tmp_path):
    odd = os.fsdecode(b"caf\xe9 \n" + b"x" * 150)
    work.write({"run.sh": "#!/bin/sh\n", ".gitattributes": "* export-ignore export-subst\n", odd: b"$Format:%H$\r\n\0"})
    (work.path / "run.sh").chmod(0o755)
    (work.path / "link").symlink_to("../outside")
    work.commit()
    commit = work.commit({"deep/er/a.py": "a = 1\n"})
    work.git("remote", "add", "origin", "https://user:canary@example.invalid/a.git")
    work.write({".git/hooks/post-checkout": "canary"})

    clone = unpacked(export(work.repo, commit, Settings()), tmp_path / "clone")

    assert (clone.path / odd).read_bytes() == b"$Format:%H$\r\n\0"
    assert os.readlink(clone.path / "link") == "../outside"  # noqa: PTH115
    assert (clone.git("status", "--short"), clone.git("log", "--format=%H"), clone.git("fsck")) == ("", commit, "")
    assert not any(b"canary" in path.read_bytes() for path in clone.path.rglob("*") if path.is_file())


def test_history_branch_and_refs_can_be_asked_for(work, tmp_path):
    first, second, third = (work.commit({"a": str(number)}) for number in range(3))
    archive = export(work.repo, third, Settings(sandbox_clone_depth=2), branch="work/1", refs={"refs/tags/old": first})

    clone = unpacked(archive, tmp_path / "clone")

    assert clone.git("branch", "--show-current") == "work/1"
    assert clone.git("show", "old:a") == "0"
    assert clone.git("log", "--format=%H").split() == [third, second, first]


def test_hidden_files_take_the_history_with_them(work):
    commit = work.commit({"a.py": "", ".env": "canary"})

    with export(work.repo, commit, Settings(), hide=lambda path: path == ".env") as archive:
        assert tarfile.open(fileobj=archive).getnames() == ["a.py"]  # noqa: SIM115


def test_a_checkout_over_the_limit_is_refused(work):
    commit = work.commit({"big": bytes(2**21)})

    with pytest.raises(GitError, match=r"over 1 MB\. Raise sandbox_disk_mb"):
        export(work.repo, commit, Settings(sandbox_disk_mb=1))


def test_a_tree_that_multiplies_itself_is_refused_early(work):
    work.commit({"a": "x" * 1000})
    tree = work.git("rev-parse", "HEAD^{tree}")
    for _ in range(6):
        tree = tree_with(work, *(f"040000 tree {tree}\t{number}" for number in range(10)))

    with pytest.raises(GitError, match="over 1 MB"):
        export(work.repo, work.git("commit-tree", "-m", "Many", tree), Settings(max_repository_mb=1))


@pytest.mark.parametrize("name", [".git", ".GIT", ".."])
def test_a_path_that_git_forbids_is_refused(work, name):
    work.commit({"config": ""})
    tree = tree_with(work, f"040000 tree {work.git('rev-parse', 'HEAD^{tree}')}\t{name}")

    with pytest.raises(GitError, match="would not check out"):
        export(work.repo, work.git("commit-tree", "-m", "Odd", tree), Settings())


def test_a_submodule_is_an_empty_folder_and_a_missing_blob_is_an_error(work, tmp_path):
    work.commit()
    sound, partial = (tree_with(work, f"{kind} {'1' * 40}\tpart") for kind in ("160000 commit", "100644 blob"))

    clone = unpacked(export(work.repo, work.git("commit-tree", "-m", "Sub", sound), Settings()), tmp_path / "clone")

    assert list((clone.path / "part").iterdir()) == []
    with pytest.raises(GitError, match="without --filter"):
        export(work.repo, work.git("commit-tree", "-m", "Partial", partial), Settings())


def test_conflicts_are_named(work):
    start = work.commit({"a": "1\n", "b": "1\n"})
    target = work.commit({"a": "2\n"})
    work.git("switch", "--quiet", "--detach", start)
    clean, clashing = work.commit({"b": "3\n"}), work.commit({"a": "3\n"})

    assert conflicts(work.repo, target, clean) == ()
    assert conflicts(work.repo, target, clashing) == ("a",)
