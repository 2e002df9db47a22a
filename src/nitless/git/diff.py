"""Read the change between two commits, accounting for every file."""

import sys
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from nitless.core.change import SUBMODULE_MODE, Change, Description, FileDiff, FileOutcome, Revisions
from nitless.core.errors import GitError
from nitless.core.ignore import IgnoreRules, is_within
from nitless.core.notebooks import is_notebook
from nitless.core.reason import Reason
from nitless.core.secrets import is_secret_file
from nitless.core.text import count, decode
from nitless.git.content import LFS_POINTER, why_large_file_is_not_text, why_not_text
from nitless.git.file_kinds import Classifier, is_binary_name, is_source_name
from nitless.git.patch import count_changes, is_binary, parse_hunks, split_files
from nitless.git.repo import MAX_FILE_BYTES, Repo

MAX_PATCH_BYTES = 128 * 2**20
MAX_EXAMINED_BYTES = 4 * 2**30  # Of all files in a change that are too large to show.
_BYTES_PER_LINE = 200  # A diff of very long lines counts by its size.
_BULK_BYTES = 2**18
_BATCH_FILES, _BATCH_BLOB_BYTES = 50, 2**19
_TOO_LARGE = f"larger than {MAX_FILE_BYTES // 2**20} MB"
_NOT_EXAMINED = f"the files of this change that are {_TOO_LARGE} add up to over {MAX_EXAMINED_BYTES // 2**30} GB"
_NOT_COPIED = f"{_TOO_LARGE}, and it could not be copied for examining; check that the disk has room"
_MISSING = "its content is missing from this clone; fetch it without --filter"

_Patch = tuple[FileDiff, bytes | None]  # None if the diff must be made from the blobs.


def read_change(
    repo: Repo,
    revisions: Revisions,
    description: Description,
    ignored: IgnoreRules,
    *,
    evidence: str | None = None,
    max_lines: int = sys.maxsize,
    paths: Sequence[str] = (),
) -> Change:
    """Git attributes are read from the commit `evidence`, by default the base. `paths` limit what is read.

    Files are taken until `max_lines` is used up: the smallest first, and those of low priority last.
    """
    patches = list(_patches(repo, revisions.base, revisions.head))
    classifier = Classifier(repo, evidence or revisions.base, [file for file, _ in patches])
    wanted: list[_Patch] = []
    taken: list[FileDiff | FileOutcome] = []
    for file, patch in patches:
        if not (is_within(file.path, paths) or is_within(file.old_path, paths)):
            taken.append(FileOutcome(file.path, "skipped", "outside the given paths"))
            continue
        is_ignored = ignored.reason(file.path) == "ignored"
        if reason := "ignored" if is_ignored else classifier.why_skipped(file, patch or b""):
            taken.append(FileOutcome(file.path, "skipped", reason))
            continue
        if file.status == "renamed" and (ignored(file.old_path) or classifier.leaves_skipped_class(file)):
            # Its text was never reviewed under the old name, so show it as a new file. Keep a secret file's old name,
            # so that it is still masked.
            old_path = file.old_path if is_secret_file(file.old_path) else file.path
            file, patch = replace(file, old_path=old_path, status="added", old_blob=None, old_mode=None), None
        is_low_priority = classifier.is_low_priority(file) or _is_bulk(file, patch or b"")
        file = replace(file, is_low_priority=is_low_priority)
        if file.old_blob == file.new_blob or (file.status == "deleted" and (is_low_priority or ignored(file.path))):
            taken.append(file)  # Its name and status say all that matters.
        else:
            wanted.append((file, None if patch is None or _needs_blobs(file, patch) else patch))
    taken += _within_limit(repo, sorted(wanted, key=_order), max_lines)
    taken.sort(key=lambda file: file.path)
    files = tuple(file for file in taken if isinstance(file, FileDiff))
    return Change(revisions, description, files, tuple(file for file in taken if isinstance(file, FileOutcome)))


def _patches(repo: Repo, base: str, head: str) -> Iterator[_Patch]:
    arguments = ("diff-tree", "-r", "-z", "--raw", "--patch", "--find-renames", base, head)
    whole, is_whole = repo.run_up_to(MAX_PATCH_BYTES, *arguments)
    if is_whole:
        yield from split_files(whole)
    else:  # The diff is too long, or one missing blob stopped git, so go file by file.
        listing = repo.run("diff-tree", "-r", "-z", "--raw", "--find-renames=100%", base, head)
        yield from ((file, None) for file, _ in split_files(listing))


def _is_bulk(file: FileDiff, patch: bytes) -> bool:
    """A large diff of data, or of very long lines, is seldom written by hand. A notebook's outputs are not shown."""
    return (
        len(patch) > _BULK_BYTES
        and not is_notebook(file.path)
        and (not is_source_name(file.path) or len(patch) > count_changes(patch) * _BYTES_PER_LINE)
    )


def _needs_blobs(file: FileDiff, patch: bytes) -> bool:
    return is_binary(patch) or is_binary_name(file.path) or LFS_POINTER in patch


def _order(entry: _Patch) -> tuple[bool, bool, int]:
    file, patch = entry
    return file.status == "deleted", file.is_low_priority, _BULK_BYTES if patch is None else len(patch)


def _within_limit(repo: Repo, wanted: Sequence[_Patch], max_lines: int) -> Iterator[FileDiff | FileOutcome]:
    from_blobs = _each_from_blobs(repo, [file for file, patch in wanted if patch is None])
    lines_left, bytes_left = max_lines, MAX_PATCH_BYTES
    for file, patch in wanted:
        text = next(from_blobs) if patch is None else patch
        if isinstance(text, bytes):
            lines = max(count_changes(text), 0 if is_notebook(file.path) else len(text) // _BYTES_PER_LINE)
            if lines <= lines_left and len(text) <= bytes_left:
                lines_left, bytes_left = lines_left - lines, bytes_left - len(text)
                yield replace(file, hunks=parse_hunks(text))
                continue
            limit = f"max_diff_lines, {max_lines:,}" if lines > lines_left else f"{MAX_PATCH_BYTES // 2**20} MB"
            reason = Reason("diff_too_large", f"with its {count(lines, 'changed line')} the change is past {limit}")
            text = FileOutcome(file.path, "failed", str(reason))
        # A deleted file brings no content that could go unread.
        yield file if file.status == "deleted" and text.state == "failed" else text


class _LargeFiles:
    """Examines the files that are too large to show. The total is limited, since git can store gigabytes in little."""

    def __init__(self, repo: Repo) -> None:
        self._repo, self._bytes_left = repo, MAX_EXAMINED_BYTES

    def outcome(self, file: FileDiff, size: int) -> FileOutcome:
        if not file.new_blob:  # It was deleted, so what it held does not matter.
            return FileOutcome(file.path, "failed", _TOO_LARGE)
        if size > self._bytes_left:
            return FileOutcome(file.path, "failed", _NOT_EXAMINED)
        self._bytes_left -= size
        try:
            with self._repo.open_blob(file.new_blob) as content:
                return why_large_file_is_not_text(file.path, content) or FileOutcome(file.path, "failed", _TOO_LARGE)
        except (GitError, OSError):
            return FileOutcome(file.path, "failed", _NOT_COPIED)


def _each_from_blobs(repo: Repo, files: Sequence[FileDiff]) -> Iterator[bytes | FileOutcome]:
    """Small blobs are read many at a time, since a change can bring thousands of images."""
    large = _LargeFiles(repo)
    for start in range(0, len(files), _BATCH_FILES):
        batch = files[start : start + _BATCH_FILES]
        small = repo.blobs((blob for file in batch for blob in _blob_ids(file)), _BATCH_BLOB_BYTES)
        yield from (_from_blobs(repo, file, small, large) for file in batch)


def _blob_ids(file: FileDiff) -> list[str]:
    sides = ((file.old_blob, file.old_mode), (file.new_blob, file.new_mode))
    return [blob for blob, mode in sides if blob and mode != SUBMODULE_MODE]


def _from_blobs(repo: Repo, file: FileDiff, known: Mapping[str, bytes], large: _LargeFiles) -> bytes | FileOutcome:
    if (file.new_mode or file.old_mode) == SUBMODULE_MODE:
        return FileOutcome(file.path, "skipped", "submodule")
    ids = _blob_ids(file)
    blobs = {**known, **repo.blobs(blob for blob in ids if blob not in known)}
    sizes = repo.sizes(others) if (others := set(ids) - blobs.keys()) else {}
    if others - sizes.keys():
        return FileOutcome(file.path, "failed", _MISSING)
    if ids[-1] in sizes:
        return large.outcome(file, sizes[ids[-1]])
    if outcome := why_not_text(file.path, blobs[ids[-1]]):
        return outcome
    old, new = blobs.get(file.old_blob or "", b""), blobs.get(file.new_blob or "", b"")
    if old and why_not_text(file.old_path, old):  # The old version was never reviewed, so show all of the new text.
        old = b""
    return repo.run("diff", "--text", _as_utf8_blob(repo, old), _as_utf8_blob(repo, new))


def _as_utf8_blob(repo: Repo, data: bytes) -> str:
    return decode(repo.run("hash-object", "-w", "--stdin", stdin=decode(data).encode())).strip()
