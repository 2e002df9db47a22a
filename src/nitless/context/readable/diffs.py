"""Turn a change's diffs into the form that a model is shown."""

import time

from msgspec.structs import replace

from nitless.context.readable.formatting import ending_notes, may_be_formatting, without_formatting
from nitless.context.readable.hunks import align, build_hunks
from nitless.core.change import Change, FileDiff
from nitless.core.notebooks import cell_lines, is_notebook
from nitless.core.secrets import is_secret_file
from nitless.core.text import decode
from nitless.git.repo import Repo

_SECONDS = 10  # After this, the remaining files are shown as git has them.
_BATCH_FILES = 20
_CELL_CONTEXT_LINES = 12
_NOTEBOOK = "notebook cells, without outputs, numbered as in the file"


def readable_change(repo: Repo, change: Change) -> Change:
    """A file may be left with `notes` and no hunks."""
    wanted = sorted(filter(_is_candidate, change.files), key=lambda file: not is_notebook(file.path))
    shown = {file.path: replace(file, notes=ending_notes(file)) for file in wanted}
    deadline = time.monotonic() + _SECONDS
    for start in range(0, len(wanted), _BATCH_FILES):
        batch = wanted[start : start + _BATCH_FILES]
        blobs = repo.blobs(blob for file in batch for blob in (file.old_blob, file.new_blob) if blob)
        for file in batch:
            if time.monotonic() < deadline and all(blob in blobs for blob in (file.old_blob, file.new_blob) if blob):
                old, new = (decode(blobs[blob]) if blob else "" for blob in (file.old_blob, file.new_blob))
                shown[file.path] = (_as_cells if is_notebook(file.path) else without_formatting)(file, old, new)
    return replace(change, files=tuple(shown.get(file.path, file) for file in change.files))


def _is_candidate(file: FileDiff) -> bool:
    is_plain = all(mode is None or mode.startswith("100") for mode in (file.old_mode, file.new_mode))
    if not (file.hunks and is_plain) or is_secret_file(file.path) or is_secret_file(file.old_path):
        return False
    return is_notebook(file.path) or (bool(file.old_blob and file.new_blob) and may_be_formatting(file))


def _as_cells(file: FileDiff, old_text: str, new_text: str) -> FileDiff:
    """A notebook that does not parse is shown as it is."""
    old, new = cell_lines(old_text) or [], cell_lines(new_text)
    runs = None if new is None else align([line for _, line in old], [line for _, line in new])
    if new is None or runs is None:
        return file
    hunks = build_hunks(old, new, [edit for is_equal, edit in runs if not is_equal], _CELL_CONTEXT_LINES)
    return replace(file, hunks=hunks, notes=(_NOTEBOOK if hunks else "only its outputs or metadata changed",))
