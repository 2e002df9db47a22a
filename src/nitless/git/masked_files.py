"""Mask a commit's files as wholes, and take the lines of a diff from those."""

import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from nitless.core.change import FileDiff, Hunk, Line
from nitless.core.ignore import withheld
from nitless.core.notebooks import is_notebook
from nitless.core.secrets import is_secret_file, redact_file, redact_hunks
from nitless.core.secrets.masked_code import hides_code
from nitless.core.secrets.masking import remember_secrets_in
from nitless.core.text import decode
from nitless.git.file_kinds import is_source_name
from nitless.git.repo import Repo
from nitless.git.stubs import files_of

_BATCH_FILES = 50
_MAX_FILES, _MAX_FILE_BYTES = 500, 2**17  # Limits on the files that are read only to remember their secrets.
_MAY_HOLD_A_SECRET = r"(pass(word|wd|phrase)?|pwd|secret|[_-]key|apikey|token)[]\"' ]*[:=>]|://[^/ ]*:[^/ ]*@"


def masked_diffs(repo: Repo, files: Sequence[FileDiff]) -> list[FileDiff]:
    """The same diffs, each line masked as it is in its whole file."""
    masked: list[FileDiff] = []
    for start in range(0, len(files), _BATCH_FILES):
        batch = files[start : start + _BATCH_FILES]
        blobs = repo.blobs(blob for file in batch for blob in _needed_blobs(file))
        masked += (_masked(file, blobs) for file in batch)
    return masked


def masks_new_code(file: FileDiff, masked: FileDiff) -> bool:
    lines = zip(file.changed_lines(), masked.changed_lines(), strict=True)
    return any(hides_code(raw.text, safe.text, masking_name(file)) for raw, safe in lines if raw.new and raw != safe)


def masking_name(file: FileDiff) -> str:
    """A secret file is still masked as one after a rename."""
    return file.old_path if is_secret_file(file.old_path) else file.path


def remember_secrets_of(repo: Repo, blobs: Iterable[tuple[str, str]]) -> None:
    """Takes each file's path and blob. Their secrets are then masked wherever else they turn up."""
    wanted = list(blobs)[:_MAX_FILES]
    content = repo.blobs((blob for _, blob in wanted), _MAX_FILE_BYTES)
    for path, blob in wanted:
        if b"\0" not in content.get(blob, b"\0"):
            remember_secrets_in(decode(content[blob]), path)


def remember_all_secrets(repo: Repo, commit: str) -> None:
    """Before commands run in a checkout, since they can print a value from any of its files."""
    files = files_of(repo, commit)
    listing = repo.attempt("grep", "-lziIE", "-e", _MAY_HOLD_A_SECRET, commit).stdout
    matched = sorted((name.partition(":")[2] for name in os.fsdecode(listing).split("\0")[:-1]), key=is_source_name)
    paths = dict.fromkeys([*filter(withheld(()), files), *matched])
    remember_secrets_of(repo, ((path, files[path]) for path in paths))


def _needed_blobs(file: FileDiff) -> list[str]:
    """The blobs to mask whole. None are needed for an added or deleted file, whose hunk is all of it, or a notebook."""
    if not (file.hunks and file.old_blob and file.new_blob) or is_notebook(file.path):
        return []
    return [file.new_blob, file.old_blob] if any(line.old for line in file.changed_lines()) else [file.new_blob]


def _masked(file: FileDiff, blobs: Mapping[str, bytes]) -> FileDiff:
    name = masking_name(file)
    texts = {blob: decode(blobs[blob]) for blob in _needed_blobs(file) if blob in blobs}
    sides = {blob: (text.split("\n"), redact_file(text, name).split("\n")) for blob, text in texts.items()}

    def masked_line(line: Line) -> Line | None:
        blob, number = (file.new_blob, line.new) if line.new else (file.old_blob, line.old or 0)
        raw, safe = sides.get(blob or "", ((), ()))
        if number > len(raw) or raw[number - 1].strip() != line.text.strip():
            return None
        return line if raw[number - 1] == safe[number - 1] else replace(line, text=safe[number - 1])

    def masked_hunk(hunk: Hunk) -> Hunk:
        lines = tuple(filter(None, map(masked_line, hunk.lines))) if sides else ()
        return replace(hunk, lines=lines) if len(lines) == len(hunk.lines) else redact_hunks((hunk,), name)[0]

    return replace(file, hunks=tuple(map(masked_hunk, file.hunks)))
