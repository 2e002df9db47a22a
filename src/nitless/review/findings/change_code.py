"""The code of one change, read on demand and cached."""

from collections.abc import Sequence

from nitless.analysis.syntax.outline import Definition, definitions
from nitless.core.change import SUBMODULE_MODE, Change, Side
from nitless.core.notebooks import is_notebook, readable_lines
from nitless.core.text import decode, split_lines
from nitless.git.masked_files import masking_name
from nitless.git.repo import Repo
from nitless.review.findings.quotes import LineRange, NumberedLines


class _NotebookLines(NumberedLines):
    """A notebook's cells. A quote of its JSON is found too, since the secret scan and agents read that."""

    def __init__(self, cells: Sequence[str], text: str) -> None:
        super().__init__(dict(enumerate(cells, 1)))
        self._json = text

    def find(self, quote: str, near: int) -> LineRange | None:
        return super().find(quote, near) or NumberedLines(dict(enumerate(split_lines(self._json), 1))).find(quote, near)


def numbered_file(path: str, text: str, *, masked: bool = False) -> NumberedLines:
    lines = readable_lines(path, text, masked=masked)
    return _NotebookLines(lines, text) if is_notebook(path) else NumberedLines(dict(enumerate(lines, 1)))


class ChangeCode:
    """The text of files at the base and the head of a change."""

    def __init__(self, repo: Repo, change: Change) -> None:
        self.repo = repo
        self.change = change
        self.diffs = {file.old_path: file for file in change.files} | {file.path: file for file in change.files}
        self._texts: dict[tuple[Side, str], str] = {}
        self._lines: dict[tuple[Side, str], NumberedLines] = {}
        self._innermost: dict[tuple[Side, str], dict[int, Definition]] = {}

    def current_path(self, path: str) -> str:
        return self.diffs[path].path if path in self.diffs else path

    def text(self, path: str, side: Side = "new") -> str:
        if (side, path) not in self._texts:
            self._texts[side, path] = self._read(path, side)
        return self._texts[side, path]

    def lines(self, path: str, side: Side = "new") -> NumberedLines:
        if (side, path) not in self._lines:
            self._lines[side, path] = numbered_file(path, self.text(path, side))
        return self._lines[side, path]

    def masked_lines(self, path: str, side: Side = "new") -> NumberedLines:
        """A file's lines with secrets masked, as a model sees them."""
        name = masking_name(self.diffs[path]) if path in self.diffs else path
        return numbered_file(name, self.text(path, side), masked=True)

    def enclosing(self, path: str, line: int, side: Side = "new") -> Definition | None:
        """The innermost definition around a line."""
        if (side, path) not in self._innermost:
            smallest_first = sorted(definitions(path, self.text(path, side)), key=lambda found: found.end - found.start)
            self._innermost[side, path] = {
                number: found for found in reversed(smallest_first) for number in range(found.start, found.end + 1)
            }
        return self._innermost[side, path].get(line)

    def _read(self, path: str, side: Side) -> str:
        """A changed file is read by its blob id, because a path that is not UTF-8 cannot be looked up in a tree."""
        file, revisions = self.diffs.get(path), self.change.revisions
        if file is None:
            return self.repo.read(revisions.base if side == "old" else revisions.head, [path]).get(path, "")
        blob, mode = (file.old_blob, file.old_mode) if side == "old" else (file.new_blob, file.new_mode)
        if mode == SUBMODULE_MODE:
            return f"Subproject commit {blob}\n"  # As the diff shows it.
        return decode(self.repo.blobs([blob]).get(blob, b"")) if blob else ""
