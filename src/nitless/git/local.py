"""A user's clone. We ask it for names and borrow its objects, and never write to it."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from nitless.core.change import Description
from nitless.core.errors import GitError, UsageError
from nitless.core.text import decode
from nitless.git.commit_messages import commit_messages
from nitless.git.repo import Repo, git_error_text, run_git

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk", "develop")
_WORK_TREE_CONFIG = r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode)$"
_DEEPEN = "This clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` in CI."
_QUIET = ("--no-replace-objects", "--no-optional-locks", "-c", "core.fsmonitor=false")
# Fixed, so that the same files always make the same commit.
FIXED_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "nitless"), ("EMAIL", "nitless@localhost"), ("DATE", "@946684800 +0000"))
}


@contextmanager
def open_clone(folder: Path) -> Iterator["Clone"]:
    with tempfile.TemporaryDirectory(prefix="nitless-") as scratch:
        yield Clone(folder, Path(scratch))


class Clone:
    """A user's clone, read through `repo`: a temporary git directory that borrows its objects."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder. Pass a git repository to --repo.")
        self._folder = folder
        self.filtered: dict[str, str] = {}  # The changed files that snapshots left out, each with its git filter.
        facts = ["--show-object-format", "--is-inside-work-tree"]
        paths = [arg for name in ("objects", "index", "shallow", "MERGE_HEAD") for arg in ("--git-path", name)]
        result = run_git(["rev-parse", *facts, *paths], os.environ, cwd=folder)
        if b"dubious ownership" in result.stderr:
            raise UsageError(f"{git_error_text(result)}. Trust it with `git config --global --add safe.directory`.")
        if result.returncode:
            raise UsageError(f"{folder.absolute()} is not a git repository. Run this inside one, or pass --repo.")
        object_format, inside, *names = os.fsdecode(result.stdout).splitlines()
        self.has_work_tree = inside == "true"
        self._objects, self._index, self._shallow, self._merge_head = ((folder / name).resolve() for name in names)
        self.repo = Repo.create(scratch, object_format)
        (scratch / "objects/info/alternates").write_bytes(os.fsencode(self._objects) + b"\n")
        if self._shallow.exists():
            shutil.copyfile(self._shallow, scratch / "shallow")

    @cached_property
    def top(self) -> Path:
        return Path(self._git("rev-parse", "--show-toplevel"))

    def branch(self) -> str:
        """Empty if no branch is checked out."""
        return self._git("symbolic-ref", "--quiet", "--short", "HEAD")

    def path_from_top(self, name: str) -> str:
        """A path as the user typed it, from the folder that the clone was opened in. The top itself is "."."""
        if not self.has_work_tree:
            return Path(os.path.normpath(name)).as_posix()
        typed = Path(os.path.normpath(self._folder.resolve() / name))
        path = typed.resolve() if typed.is_dir() else typed.parent.resolve() / typed.name
        return Path(os.path.relpath(path, self.top.resolve())).as_posix()

    def find(self, revision: str) -> str | None:
        return self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}") or None

    def commit(self, revision: str) -> str:
        if commit := self.find(revision):
            return commit
        hint = _DEEPEN if self._shallow.exists() else "Check the spelling, or fetch it first."
        if self.find(f"origin/{revision}"):
            hint = f"Did you mean origin/{revision}?"
        raise UsageError(f"Unknown revision {revision!r}. {hint}")

    def default_branch(self) -> str:
        if name := next((name for name in _DEFAULT_BRANCHES if self.find(name)), None):
            return name
        raise UsageError("The default branch was not found. Name the branch to compare with: --base BRANCH.")

    def being_merged(self) -> list[str]:
        """The commits of a merge in progress. Their files are in the work tree already."""
        return self._merge_head.read_text().split() if self._merge_head.exists() else []

    def merge_base(self, base: str, head: str, *merged: str) -> str:
        if commit := self.repo.merge_base(base, head, *merged):
            return commit
        hint = _DEEPEN if self._shallow.exists() else "Choose another --base."
        raise UsageError(f"{base[:10]} and {head[:10]} share no history. {hint}")

    def remote_url(self, name: str) -> str:
        return self._git("remote", "get-url", name)

    def empty_commit(self) -> str:
        return self._commit_tree(decode(self.repo.run("mktree")).strip())

    def snapshot(self, *, staged: bool, also: tuple[str, ...] = ()) -> str:
        """A commit of the index, with the work tree's edits unless `staged`, and with the untracked files `also`."""
        index = self.repo.folder / "index"
        for shared in self._index.parent.glob("sharedindex.*"):
            shutil.copy2(shared, self.repo.folder)
        if self._index.exists():
            shutil.copy2(self._index, index)  # Git judges freshness by the index's own time.
        edited, deleted = (set[str](), set[str]()) if staged else self._unstaged()
        filtered = self._leave_out_filtered(edited.union(also))
        self._update_index(deleted, "--force-remove")
        self._update_index(edited.union(also).difference(filtered), "--add", "--remove", "--replace")
        tree = self.repo.attempt("write-tree", "--missing-ok")
        if tree.returncode:
            raise UsageError("The index has unresolved conflicts. Resolve them and `git add` the files.")
        return self._commit_tree(decode(tree.stdout).strip())

    def untracked(self) -> list[str]:
        listing = self._git("-C", str(self.top), "ls-files", "-z", "--others", "--exclude-standard")
        return listing.split("\0")[:-1]

    def download_missing(self, base: str, head: str) -> None:
        """Have a partial clone fetch what the diff needs from its own remote, as `git diff` would."""
        if any(self._objects.glob("pack/*.promisor")):
            self._git("diff-tree", "-r", "--shortstat", "--no-ext-diff", "--no-textconv", base, head)

    def describe(self, base: str, head: str) -> Description:
        messages = commit_messages(self.repo, base, head)
        return Description(title=messages[0].partition("\n")[0] if messages else "", commits=messages)

    def _git(self, *args: str) -> str:
        return os.fsdecode(run_git([*_QUIET, *args], os.environ, cwd=self._folder).stdout).removesuffix("\n")

    def _unstaged(self) -> tuple[set[str], set[str]]:
        """The edited and the deleted files. Unlike `ls-files`, this looks through no link that replaced a folder."""
        fields = self._in_work_tree("diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
        changes = list(zip(fields[::2], fields[1::2], strict=True))
        deleted = {path for status, path in changes if status == "D"}
        return {path for _, path in changes} - deleted, deleted

    def _update_index(self, paths: Collection[str], *options: str) -> None:
        if paths:
            self._in_work_tree("update-index", *options, "-z", "--stdin", paths=paths)

    def _leave_out_filtered(self, unstaged: set[str]) -> dict[str, str]:
        """Leaves out the changed files whose content has not been through their git filter, and returns them.

        A filter may encrypt a file or strip its secrets, and we run none. So only what `git add` staged is read, and
        only if the filter is set up in this clone.

        That is what `git add` staged, unless the filter is not set up in this clone.
        """
        head = self.find("HEAD") or self.empty_commit()
        fields = self._in_work_tree("diff-index", "-z", "--cached", "--diff-filter=AMT", head)
        staged = {path: row.removeprefix(":").split() for row, path in zip(fields[::2], fields[1::2], strict=True)}
        filtered = {}
        for path, name in self._filters(unstaged | staged.keys()).items():
            is_staged_as_is = path in staged and not self._has_filter(name)
            if is_staged_as_is:
                old_mode, _, old_blob, *_ = staged[path]
                self._in_work_tree("update-index", "-z", "--index-info", paths=[f"{old_mode} {old_blob}\t{path}"])
            if is_staged_as_is or path in unstaged:
                filtered[path] = name
        self.filtered |= filtered
        return filtered

    def _filters(self, paths: Collection[str]) -> dict[str, str]:
        """Asked of the user's git, which knows their global attributes and `info/attributes` too."""
        found: dict[str, str] = {}
        # Also ask with the index's attributes, since an edit to `.gitattributes` may have dropped a filter.
        for source in ([], ["--cached"]) if paths else ():
            args = ["-C", str(self.top), "check-attr", *source, "-z", "--stdin", "filter"]
            result = run_git([*_QUIET, *args], os.environ, cwd=self._folder, stdin=_joined(paths))
            if result.returncode:
                raise GitError(f"Could not tell which files git encrypts: {git_error_text(result)}.")
            fields = os.fsdecode(result.stdout).split("\0")[:-1]
            rows = zip(fields[::3], fields[2::3], strict=True)
            found |= {path: name for path, name in rows if name not in ("unspecified", "unset", "set")}
        return found

    def _has_filter(self, name: str) -> bool:
        return any(self._git("config", "--get", f"filter.{name}.{key}") for key in ("clean", "process"))

    def _commit_tree(self, tree: str) -> str:
        return decode(self.repo.run("commit-tree", "-m", "Local work", tree, env=FIXED_IDENTITY)).strip()

    @cached_property
    def _work_tree_options(self) -> list[str]:
        """Only how files are laid on disk carries over from the user's config. Filters do not."""
        pairs = self._git("config", "--get-regexp", _WORK_TREE_CONFIG).splitlines()
        config = [arg for pair in pairs for arg in ("-c", pair.replace(" ", "=", 1))]
        return ["-C", str(self.top), "--work-tree", ".", *config]

    def _in_work_tree(self, *args: str, paths: Collection[str] = ()) -> list[str]:
        """For commands that take `-z`: `paths` go to their input, and the fields of their output come back."""
        return os.fsdecode(self.repo.run(*self._work_tree_options, *args, stdin=_joined(paths))).split("\0")[:-1]


def _joined(paths: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in sorted(paths)))
