"""Split a change into parts that each fit one request, keeping related files together."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.analysis.languages.table import family_of
from nitless.analysis.paths import is_doc, is_prose, is_test
from nitless.analysis.tracing.symbols import EditedFile
from nitless.context.layout.numbered_lines import GAP, describe, diff_rows, surroundings
from nitless.context.readable.moves import with_moves_folded
from nitless.core.context import Excerpt
from nitless.core.secrets import redact
from nitless.core.text import CHARS_PER_TOKEN, estimate_tokens

MAX_DIFF_TOKENS = 50_000  # A model reads a longer diff with less care, even when it fits.
_DIFF_SHARE = 0.75  # The diff's share of each part, if there are several. The rest is for context.
_MAX_WIDENING_TOKENS = 3000
_HEADING_TOKENS = 4
_OVERLAP_CHARS = 300


class DiffPiece(Struct):
    """A changed file, or a run of its hunks if it is too large for one part."""

    edited: EditedFile
    excerpt: Excerpt
    is_whole: bool = True


def cost(excerpt: Excerpt) -> int:
    return estimate_tokens(excerpt.text) + estimate_tokens(excerpt.path + excerpt.why) + _HEADING_TOKENS


def total_cost(pieces: Iterable[DiffPiece]) -> int:
    return sum(cost(piece.excerpt) for piece in pieces)


def split(files: Sequence[EditedFile], links: Iterable[tuple[str, str]], tokens: int) -> list[list[DiffPiece]]:
    """Riskiest first. If there are several parts, files of low priority get the last ones to themselves.

    `links` are pairs of changed files of which one uses what changed in the other.
    """
    files = sorted(files, key=_risk, reverse=True)
    folded = with_moves_folded([edited.file for edited in files])
    whole = [_whole(replace(edited, file=file)) for edited, file in zip(files, folded, strict=True)]
    if total_cost(whole) <= min(tokens, MAX_DIFF_TOKENS):
        return [whole] if whole else []
    whole = list(map(_whole, files))  # Do not fold moved blocks: a block's new place may be in another part.
    room = min(int(tokens * _DIFF_SHARE), MAX_DIFF_TOKENS)
    first = [piece for piece in whole if not piece.edited.file.is_low_priority]
    last = sorted((p for p in whole if p.edited.file.is_low_priority), key=lambda piece: cost(piece.excerpt))
    return [*_fill(_groups(first, links), room), *_fill(([piece] for piece in last), room)]


def _fill(groups: Iterable[list[DiffPiece]], room: int) -> list[list[DiffPiece]]:
    parts: list[list[DiffPiece]] = []
    used = room
    for group in groups:
        size = total_cost(group)
        if used + size > room >= size and used > room // 2:
            used = room  # Start a new part rather than cut a group that one part can hold.
        for piece in (piece for large in group for piece in _cut(large, room)):
            if used + cost(piece.excerpt) > room:
                parts.append([])
                used = 0
            parts[-1].append(piece)
            used += cost(piece.excerpt)
    return parts


def widen(pieces: Sequence[DiffPiece], lines: dict[str, list[str]], room: int) -> dict[str, set[int]]:
    """Add the code around the hunks while there is room. Returns the lines that each file then shows."""
    shown, room = {}, min(room, _MAX_WIDENING_TOKENS)
    for piece in pieces:
        file = piece.edited.file
        shown[file.path] = {line.new for hunk in file.hunks for line in hunk.lines if line.new}
        if piece.is_whole and (text := lines.get(file.path)) and (around := surroundings(piece.edited, text)):
            starts = {found.line for found in piece.edited.around} & around
            for extra in (around, starts):
                wider = _diff(piece.edited, diff_rows(file, text, extra))
                if (more := cost(wider) - cost(piece.excerpt)) <= room:
                    piece.excerpt, room = wider, room - more
                    shown[file.path] |= extra
                    break
    return shown


def _whole(edited: EditedFile) -> DiffPiece:
    return DiffPiece(edited, _diff(edited, diff_rows(edited.file)))


def _diff(edited: EditedFile, rows: Sequence[str], note: str = "") -> Excerpt:
    return Excerpt("diff", edited.file.path, describe(edited.file) + note, "\n".join(rows))


def _risk(edited: EditedFile) -> tuple[int, ...]:
    path = edited.file.path
    contracts = sum(symbol.changes_contract for symbol in edited.symbols)
    size = sum(len(hunk.lines) for hunk in edited.file.hunks) * (edited.file.status != "deleted")
    is_code = not (is_doc(path) or is_prose(path))
    return not edited.file.is_low_priority, is_code, not is_test(path), bool(family_of(path)), min(contracts, 5), size


def _groups(pieces: Sequence[DiffPiece], links: Iterable[tuple[str, str]]) -> Iterator[list[DiffPiece]]:
    """Each file, in order, with those that it is linked to, and then with the rest of its folder."""
    waiting = {piece.excerpt.path: piece for piece in pieces}
    linked: dict[str, list[str]] = {}
    for one, other in links:
        linked.setdefault(one, []).append(other)
        linked.setdefault(other, []).append(one)
    folders: dict[str, list[str]] = {}
    for path in waiting:
        folders.setdefault(posixpath.dirname(path), []).append(path)
    for first in list(waiting):
        for start in folders.pop(posixpath.dirname(first), ()):
            group = [waiting.pop(start)] if start in waiting else []
            for piece in group:  # The loop also visits the pieces that it appends.
                group += [waiting.pop(path) for path in linked.get(piece.excerpt.path, ()) if path in waiting]
            yield group


def _cut(piece: DiffPiece, room: int) -> Iterator[DiffPiece]:
    """Cut a piece that is too large for one part, between hunks where possible."""
    if cost(piece.excerpt) <= room:
        yield piece
        return
    chars = max(room - cost(_diff(piece.edited, [], ", piece 999 of 999")), 20) * CHARS_PER_TOKEN
    runs: list[list[str]] = [[]]
    size = 0
    for hunk in piece.excerpt.text.split(f"\n{GAP}\n"):
        if size + len(hunk) > chars and size > chars // 2:
            size = chars
        for row in [*([GAP] if size else []), *_wrapped(hunk, chars - 1)]:
            if size + len(row) >= chars:
                runs.append([])
                size = 0
            if size or row != GAP:
                runs[-1].append(row)
                size += len(row) + 1
    runs = list(filter(None, runs))
    for number, rows in enumerate(runs, 1):
        yield DiffPiece(piece.edited, _diff(piece.edited, rows, f", piece {number} of {len(runs)}"), is_whole=False)


def _wrapped(hunk: str, width: int) -> Iterator[str]:
    """A hunk's rows, with those over `width` wrapped. Each continuation repeats the line number and some text."""
    for line in hunk.split("\n"):
        row = redact(line) if len(line) > width else line  # A part of a secret would not be recognised later.
        yield row[:width]
        if len(row) > width:
            label = f"{''.join(row.partition('- ' if row.startswith('old') else ' ')[:2])}{GAP}"
            overlap = min(_OVERLAP_CHARS, width // 4)
            for start in range(width, len(row), width - len(label) - overlap):
                yield label + row[start - overlap : start - overlap + width - len(label)]
