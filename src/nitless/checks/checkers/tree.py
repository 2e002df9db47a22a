"""A copy of the source files that one checker reads. It has no links, and no ignored or secret files."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from nitless.checks.checkers.checker import Checker, CheckerFailed
from nitless.core.change import SYMLINK_MODE, Change
from nitless.git.repo import Repo, is_inside
from nitless.git.search import CommitFiles

_MAX_FILES = 30_000
_MAX_BYTES = 200 * 2**20
_BATCH_FILES = 500


class Side:
    """The blob of each file at the base or at the head, nearest to the change first."""

    def __init__(self, blobs: Mapping[str, str]) -> None:
        self.blobs = {path: blob for path, blob in blobs.items() if is_inside(path) and path.isprintable()}

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.blobs.items())).encode()).hexdigest()


def base_and_head(checker: Checker, files: CommitFiles, change: Change) -> tuple[Side, Side]:
    """The base is the head with the change undone, so both lack the same unread files."""
    paths = [path for path in files.paths if path.endswith(checker.reads)]
    if len(paths) > _MAX_FILES or sum(files.sizes.get(path, 0) for path in paths) > _MAX_BYTES:
        raise CheckerFailed(
            f"is not run on more than {_MAX_FILES:,} files or {_MAX_BYTES >> 20} MB. Set exclude_paths."
        )
    head = {path: files.blobs[path] for path in paths}
    changed = {file.path for file in change.files}
    base = {
        file.old_path: file.old_blob
        for file in change.files
        if file.old_blob and file.old_mode != SYMLINK_MODE and file.old_path.endswith(checker.reads)
    }
    return Side(base | {path: blob for path, blob in head.items() if path not in changed}), Side(head)


class Tree:
    """A folder that holds one side at a time."""

    def __init__(self, repo: Repo, folder: Path) -> None:
        self.folder, self._repo = folder, repo
        self.blobs: dict[str, str] = {}  # What it holds now. A blob that is too large or not in the clone is absent.

    def switch_to(self, side: Side, rewritten: tuple[str, ...]) -> None:
        """`rewritten` has the endings of the files that an earlier run may have changed."""
        for path in [p for p, blob in self.blobs.items() if side.blobs.get(p) != blob or p.endswith(rewritten)]:
            (self.folder / path).unlink(missing_ok=True)
            del self.blobs[path]
        wanted = [path for path in side.blobs if path not in self.blobs]
        for start in range(0, len(wanted), _BATCH_FILES):
            batch = {path: side.blobs[path] for path in wanted[start : start + _BATCH_FILES]}
            contents = self._repo.blobs(batch.values())
            for path, blob in batch.items():
                if blob in contents:
                    self.write(path, contents[blob])
                    self.blobs[path] = blob

    def write(self, path: str, content: bytes) -> None:
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
