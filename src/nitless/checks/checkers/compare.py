"""Run one checker on head and base, and keep the errors that are new."""

import contextlib
import hashlib
import logging
import posixpath
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nitless import __version__
from nitless.checks.checkers.checker import UNREADABLE, Checker, CheckerFailed, Job
from nitless.checks.checkers.process import Host
from nitless.checks.checkers.tree import Side, Tree, base_and_head
from nitless.checks.diagnostics import Diagnostic, new_diagnostics
from nitless.core.change import Change
from nitless.core.files import write_atomically
from nitless.core.text import ancestors, clip, squeeze
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles

log = logging.getLogger(__name__)

_MAX_PROJECTS = 8
_MAX_ERRORS = 2000
_MAX_CACHED = 200
_MAX_MESSAGE_CHARS = 500


class Comparison(Struct, frozen=True):
    """The errors that a change adds, all the errors at its head, and the files for which these are known."""

    new: Sequence[Diagnostic]
    at_head: Sequence[Diagnostic]
    checked: Collection[str]


def compare(
    checker: Checker,
    host: Host,
    repo: Repo,
    change: Change,
    files: CommitFiles,
    wanted: Sequence[str],
    matters: Callable[[Diagnostic], bool],
) -> Comparison:
    """Checks the first of the `wanted` files, up to the limits. The base runs only where an error `matters`."""
    program = host.program(checker)
    base, head = base_and_head(checker, files, change)
    projects = _by_project(checker, [path for path in wanted if path in head.blobs][: checker.max_files], files.blobs)
    old_paths = {file.path: file.old_path for file in change.files}
    new: list[Diagnostic] = []
    at_head: list[Diagnostic] = []
    checked: set[str] = set()
    with tempfile.TemporaryDirectory(prefix="nitless-") as folder:
        runner = _Runner(checker, host, program, Tree(repo, Path(folder).resolve() / "tree"))
        for project, paths in list(projects.items())[:_MAX_PROJECTS]:
            everything = runner.errors(head, project, paths)
            unchecked = _unchecked(checker, everything)
            after = [error for error in everything if error.path not in unchecked and matters(error)]
            failing = {error.path for error in after}
            # Check the failing files at the base. An error in another file, such as a header, may come from checking
            # any of them, so then check all.
            again = [path for path in paths if path in failing or not failing.issubset(paths)]
            again = [old for path in again if (old := old_paths.get(path, path)) in base.blobs]
            before = runner.cached_errors(base, project, again) if again else []
            unchecked |= _unchecked(checker, before)
            # It stopped in a file that any of these may include, so none counts as checked.
            if unchecked - {*paths, *again}:
                continue
            done = {path for path in paths if unchecked.isdisjoint((path, old_paths.get(path)))}
            checked |= done & runner.written
            at_head += everything
            errors = new_diagnostics(before, after, change.files)
            new += (error for error in errors if error.path in done or error.path not in paths)
    return Comparison(list(dict.fromkeys(new))[:_MAX_ERRORS], at_head, checked)


def _unchecked(checker: Checker, errors: Sequence[Diagnostic]) -> set[str]:
    return {error.path for error in errors if checker.classify(error)[0] == "unchecked"}


def _by_project(checker: Checker, paths: Sequence[str], existing: Mapping[str, str]) -> dict[str, list[str]]:
    def is_project(folder: str) -> bool:
        return any(posixpath.join(folder, name) in existing for name in checker.project_files)

    projects: dict[str, list[str]] = {}
    for path in paths:
        projects.setdefault(next(filter(is_project, ancestors(path)), ""), []).append(path)
    return projects


class _Runner:
    """Runs one checker in one tree."""

    def __init__(self, checker: Checker, host: Host, program: Path, tree: Tree) -> None:
        self._checker, self._host, self._program, self._tree = checker, host, program, tree
        self._cache = host.data_folder / "checkers"
        self.written: set[str] = set()

    def errors(self, side: Side, project: str, files: Sequence[str], *, may_retry: bool = True) -> list[Diagnostic]:
        checker, tree = self._checker, self._tree
        tree.switch_to(side, checker.project_files)
        self.written.update(tree.blobs)
        probe = posixpath.join(project, checker.probe[0])
        tree.write(probe, checker.probe[1].encode())
        job = Job(
            program=self._program,
            tree=tree.folder,
            scratch=Path(tempfile.mkdtemp(dir=tree.folder.parent)),
            cache=self._cache / checker.name,
            project=project,
            # The probe goes last, so that it is not reported if the checker crashes earlier.
            files=[*(path for path in files if path in tree.blobs), probe],
            paths=[path for path in side.blobs if path in tree.blobs],
        )
        output = self._host.run(checker.command(job), job)
        errors = [self._relative(error) for error in checker.parse(output)]
        if not any(error.path == probe and checker.classify(error)[0] == "call" for error in errors):
            # A syntax error in one file, as with Flow's annotations, stops some checkers for all the others.
            stopped = {error.path for error in errors}.intersection(files)
            if may_retry and stopped and (others := [path for path in files if path not in stopped]):
                left = [Diagnostic(path, 1, "", UNREADABLE) for path in sorted(stopped)]
                return [*left, *self.errors(side, project, others, may_retry=False)]
            log.info("%s missed a planted error. It said: %s", checker.name, clip(output, 2000))
            raise CheckerFailed("stopped before it checked any types. A syntax error can cause that.")
        return list(dict.fromkeys(error for error in errors if error.path in tree.blobs))

    def cached_errors(self, side: Side, project: str, files: Sequence[str]) -> list[Diagnostic]:
        program = self._program.stat()
        key = (__version__, str(self._program), program.st_size, program.st_mtime, side.digest, project, sorted(files))
        entry = self._cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.json"
        with contextlib.suppress(OSError, msgspec.MsgspecError):
            return msgspec.json.decode(entry.read_bytes(), type=list[Diagnostic])
        errors = self.errors(side, project, files)
        with contextlib.suppress(OSError):  # Without the cache, the base runs again.
            self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(entry, msgspec.json.encode(errors), mode=0o600)
            for old in sorted(self._cache.glob("*.json"), key=lambda file: -file.stat().st_mtime)[_MAX_CACHED:]:
                old.unlink()
        return errors

    def _relative(self, error: Diagnostic) -> Diagnostic:
        """Removes the temporary folder's name, which would make an error look new, and must not reach a comment."""
        prefix = f"{self._tree.folder}/"
        path = posixpath.normpath(posixpath.join(prefix, error.path)).removeprefix(prefix)
        return replace(error, path=path, message=clip(squeeze(error.message.replace(prefix, "")), _MAX_MESSAGE_CHARS))
