"""Diffs as bare text, for the prompts that need no line numbers."""

from collections.abc import Sequence

from nitless.core.change import FileDiff
from nitless.git.masked_files import masked_diffs
from nitless.git.repo import Repo


def plain_diffs(repo: Repo, files: Sequence[FileDiff]) -> dict[str, str]:
    """Each file's diff by path, with its secrets masked."""
    return {file.path: _plain(file) for file in masked_diffs(repo, files)}


def _plain(file: FileDiff) -> str:
    rows = [f"--- {file.old_path}", f"+++ {file.path}"]
    for hunk in file.hunks:
        rows += [f"@@ -{hunk.old_start} +{hunk.new_start} @@", *(line.sign + line.text for line in hunk.lines)]
    return "\n".join(rows)
