"""Read the change between two commits, accounting for every file."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from nitless.core.change import SUBMODULE_MODE, Change, Description, FileDiff, FileOutcome, Revisions
from nitless.core.ignore import Ignored
from nitless.core.text import decode
from nitless.git.classes import Classifier
from nitless.git.patch import is_binary, parse_hunks, split_files
from nitless.git.repo import MAX_FILE_BYTES, Repo

# Code with a NUL byte in a comment still runs, so a NUL alone must not hide it.
_SOURCE_NAME = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kts?|[ch](?:c|pp|xx)?|cs|rb|php|swift|(?:ba|z)?sh|pl|lua|sql|html?|ya?ml)$",
    re.IGNORECASE,
)
_UNREADABLE_SHARE = 0.1
_TOO_LARGE = f"larger than {MAX_FILE_BYTES // 2**20} MB"
_MISSING = "its content is missing from this clone; fetch it without --filter"


def read_change(
    repo: Repo, revisions: Revisions, description: Description, ignored: Ignored, *, evidence: str | None = None
) -> Change:
    """What counts as generated or vendored is judged from the commit `evidence`, by default the base."""
    patches = list(_patches(repo, revisions.base, revisions.head))
    classifier = Classifier(repo, evidence or revisions.base, [file for file, _ in patches])
    files, left_out = [], []
    for file, patch in patches:
        if reason := ignored.reason(file.path) or classifier.reason(file, patch or b""):
            outcome: FileDiff | FileOutcome = FileOutcome(file.path, "skipped", reason)
        elif ignored(file.old_path):  # Its old text stays unseen, so it reads as a new file.
            outcome = _from_blobs(repo, replace(file, old_path=file.path, status="added", old_blob=None, old_mode=None))
        elif patch is None or is_binary(patch):
            outcome = _from_blobs(repo, file)
        else:
            outcome = replace(file, hunks=parse_hunks(patch))
        if isinstance(outcome, FileDiff):
            files.append(outcome)
        else:
            left_out.append(outcome)
    return Change(revisions, description, tuple(files), tuple(left_out))


def _patches(repo: Repo, base: str, head: str) -> Iterator[tuple[FileDiff, bytes | None]]:
    whole = repo.attempt("diff-tree", "-r", "-z", "--raw", "--patch", "--find-renames", base, head)
    if whole.returncode == 0:
        yield from split_files(whole.stdout)
    else:  # One missing blob stops git's whole patch, so go file by file.
        listing = repo.run("diff-tree", "-r", "-z", "--raw", "--find-renames=100%", base, head)
        yield from ((file, None) for file, _ in split_files(listing))


def _from_blobs(repo: Repo, file: FileDiff) -> FileDiff | FileOutcome:
    if SUBMODULE_MODE in (file.old_mode, file.new_mode):
        return FileOutcome(file.path, "skipped", "submodule")
    ids = [blob for blob in (file.old_blob, file.new_blob) if blob]
    blobs = repo.blobs(ids)
    is_source = bool(file.new_blob and _SOURCE_NAME.search(file.path))
    if absent := [blob for blob in ids if blob not in blobs]:
        if any(repo.attempt("cat-file", "-e", blob).returncode for blob in absent):
            return FileOutcome(file.path, "failed", _MISSING)
        return FileOutcome(file.path, "failed" if is_source else "skipped", _TOO_LARGE)
    newest = blobs[ids[-1]]
    was_text = file.old_blob is not None and b"\0" not in blobs[file.old_blob]
    may_run = is_source or was_text or newest.startswith(b"#!")
    if b"\0" in newest and (not may_run or _is_unreadable(newest)):
        if is_source:
            return FileOutcome(file.path, "failed", "named as source code, but not UTF-8 text")
        return FileOutcome(file.path, "skipped", "binary")
    empty = decode(repo.run("hash-object", "-w", "--stdin")).strip()
    patch = repo.run("diff", "--text", file.old_blob or empty, file.new_blob or empty)
    return replace(file, hunks=parse_hunks(patch))


def _is_unreadable(data: bytes) -> bool:
    text = decode(data)
    return text.count("\0") + text.count("\ufffd") > max(len(text) * _UNREADABLE_SHARE, 4)
