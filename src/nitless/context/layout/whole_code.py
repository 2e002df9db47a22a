"""Show small changed files in full, and in larger ones the changed functions, so that the model need not ask."""

from collections.abc import Sequence

from msgspec.structs import replace

from nitless.analysis.paths import is_noise, is_prose, is_test
from nitless.analysis.tracing.head_code import HeadCode
from nitless.context.layout.numbered_lines import diff_rows
from nitless.context.layout.splitting import DiffPiece, cost
from nitless.core.secrets import MASK, is_secret_file

# Tokens that may be added: in all, to one file, and to one test file.
_MAX_TOKENS = 5000
_FILE_TOKENS = 2500
_TEST_TOKENS = 400
_MAX_FUNCTION_LINES = 200
_MAX_FILES = 30


def show_whole(code: HeadCode, pieces: Sequence[DiffPiece], shown: dict[str, set[int]], room: int) -> list[str]:
    """Widens the pieces and `shown`: functions before files, cheapest first. Returns the files now shown in full."""
    room = min(room, _MAX_TOKENS)
    pieces = [piece for piece in pieces if _may_widen(piece)][:_MAX_FILES]
    code.load(piece.excerpt.path for piece in pieces)
    texts = {piece.excerpt.path: code.masked_lines(piece.excerpt.path) for piece in pieces}
    pieces = [piece for piece in pieces if _matches(piece, texts[piece.excerpt.path])]
    before = {piece.excerpt.path: cost(piece.excerpt) for piece in pieces}
    in_full = []
    for whole_file in (False, True):
        offers = []
        for piece in pieces:
            path, lines = piece.excerpt.path, texts[piece.excerpt.path]
            limit = before[path] + (_TEST_TOKENS if is_test(path) else _FILE_TOKENS)
            numbers = set(range(1, len(lines) + 1)) if whole_file else shown[path] | _changed_functions(piece)
            if shown[path] < numbers and len(numbers) <= limit:
                wider = replace(piece.excerpt, text="\n".join(diff_rows(piece.edited.file, lines, numbers)))
                if cost(wider) <= limit:
                    offers.append((is_test(path), cost(wider) - cost(piece.excerpt), piece, wider, numbers))
        for _, more, piece, wider, numbers in sorted(offers, key=lambda offer: offer[:2]):
            if more <= room:
                piece.excerpt, shown[wider.path], room = wider, numbers, room - more
                in_full += [wider.path] if whole_file else []
    return in_full


def _may_widen(piece: DiffPiece) -> bool:
    file = piece.edited.file
    if not piece.is_whole or file.status in ("added", "deleted") or file.is_low_priority or file.notes:
        return False
    return not (is_prose(file.path) or is_noise(file.path) or any(map(is_secret_file, (file.path, file.old_path))))


def _matches(piece: DiffPiece, lines: Sequence[str]) -> bool:
    """False if the diff is of a converted text, such as a notebook's cells, or the file could not be read."""
    kept = [(line.new, line.text) for hunk in piece.edited.file.hunks for line in hunk.lines if line.new]
    return bool(kept) and all(
        number <= len(lines) and (lines[number - 1].rstrip() == text.rstrip() or MASK in lines[number - 1])
        for number, text in kept
    )


def _changed_functions(piece: DiffPiece) -> set[int]:
    edits = {place for place, line in piece.edited.file.edits() if line.text.strip()}
    spans = (range(each.start, each.end + 1) for each in piece.edited.around if each.kind == "function")
    return {number for span in spans if len(span) <= _MAX_FUNCTION_LINES and edits & set(span) for number in span}
