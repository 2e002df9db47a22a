"""Find quoted code in a file, ignoring whitespace and masked values."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice

from nitless.core.text import squeeze

LineRange = tuple[int, int]
Piece = tuple[str, int]  # A fragment of a quote, and the most lines that it may start below the previous one.

MAX_QUOTE_LINES = 200
_MAX_MATCHES = 5000
_MAX_SEARCHES = 10_000  # For all the pieces of one quote.
_MAX_QUOTE_CHARS = 40_000
_LONGEST_GAP, _WIDEST_GAP = 30, 10_000  # In lines, and in characters.
_GUTTER = re.compile(r"^[ \t]*(?:(?:old|[-+])?[ \t]*\d+[ \t]*[-+:|]?|[-+])", re.MULTILINE)
_DELETED_LINE = re.compile(r"^[ \t]*(?:old )?\d*[ \t]*-.*$", re.MULTILINE)
_OPENING_FENCE = re.compile(r"```\w*\n|`")
_ELLIPSIS = r"(?:\.\.\.|…)"
_HIDDEN = r"redacted|masked|hidden|omitted|secret"
_MASK = (
    rf"(?i:[\[<(](?:\w+[ _-]){{0,3}}(?:redacted|masked)(?:[ :_-][\w -]{{1,30}})?[\]>)]|\[(?:{_HIDDEN})\]"
    rf"|<(?:\w+[ _-]){{0,3}}(?:{_HIDDEN}|token|key|password)>|x{{4,}})|REDACTED|[*•●█]{{3,}}"
)
_VALUE_MASK = re.compile(rf"""{_MASK}|(?<=[\w-]){_ELLIPSIS}(?=[\w"'])|(?<=["']){_ELLIPSIS}(?=[\w"'])""")
_MASK_OR_LINE_END = re.compile(rf"({_VALUE_MASK.pattern}|\n)")
_ANY_GAP = re.compile(rf"({_MASK}|\n|{_ELLIPSIS})")
_LEAST_UNMASKED = 3  # Characters besides punctuation. With fewer, a masked quote fits almost any line.


def bare(text: str) -> str:
    return "".join(text.split()).replace("\ufeff", "")


def adds_a_mask(new: str, old: str) -> bool:
    """Whether `new` has a placeholder for a value, such as `****`, that `old` does not."""
    return bool(Counter(_VALUE_MASK.findall(new)) - Counter(_VALUE_MASK.findall(old)))


def is_part_of(quote: str, code: str) -> bool:
    if bare(quote) in bare(code):
        return True
    return bool(_VALUE_MASK.search(quote) and NumberedLines(dict(enumerate(code.split("\n")))).find(quote, 0))


class NumberedLines:
    """Lines of a file, by their numbers, in which quotes can be looked up."""

    def __init__(self, lines: Mapping[int, str]) -> None:
        self.lines = lines
        self._numbers = list(lines)
        texts = [bare(text) for text in lines.values()]
        self._ends = list(accumulate(map(len, texts)))
        self._text = "".join(texts)

    def find(self, quote: str, near: int) -> LineRange | None:
        """The lines that hold the quote, nearest to `near` if there are several."""
        quote = "\n".join(map(squeeze, quote.strip()[:_MAX_QUOTE_CHARS].split("\n")))
        if quote.endswith("`") and (fence := _OPENING_FENCE.match(quote)):
            quote = quote[fence.end() :].rstrip("`")
        # Models copy line numbers and diff signs, mask values, or leave out lines in the middle.
        variants = dict.fromkeys([quote, _GUTTER.sub("", quote), _GUTTER.sub("", _DELETED_LINE.sub("", quote))])
        whole = [((bare(text), 0),) for text in variants if bare(text)]
        with_gaps = [_pieces(text, gaps) for gaps in (_MASK_OR_LINE_END, _ANY_GAP) for text in variants]
        for attempt in dict.fromkeys([*whole, *with_gaps]):
            if spans := list(self._spans(attempt, near)):
                return min(spans, key=lambda span: distance(span, near))
        return None

    def find_all(self, quote: str) -> list[LineRange]:
        """Every place that holds the whole quote as it is."""
        return list(self._spans([(bare(quote), 0)], 0)) if bare(quote) else []

    def _spans(self, pieces: Sequence[Piece], near: int) -> Iterator[LineRange]:
        """Where the pieces come in order, with only short gaps between them."""
        if not pieces:
            return
        firsts = islice(re.finditer(re.escape(pieces[0][0]), self._text), _MAX_MATCHES)
        nearest = sorted(firsts, key=lambda first: abs(self._line_at(first.start()) - near))
        for first in nearest[: _MAX_SEARCHES // len(pieces)]:
            end = first.end()
            for piece, lines in pieces[1:]:
                reach = min(bisect_right(self._ends, end if lines else end - 1) + lines, len(self._ends) - 1)
                start = self._text.find(piece, end, min(self._ends[reach], end + _WIDEST_GAP + len(piece)))
                if start < 0:
                    break
                end = start + len(piece)
            else:
                yield self._line_at(first.start()), self._line_at(end - 1)

    def _line_at(self, offset: int) -> int:
        return self._numbers[bisect_right(self._ends, offset)]


def _pieces(quote: str, gaps: re.Pattern[str]) -> tuple[Piece, ...]:
    """The text between the gaps. A mask stays within its line, and each line end or ellipsis may skip some lines."""
    parts = gaps.split(quote)
    pieces, lines, is_masked = [], 0, False
    for gap, text in zip(["", *parts[1::2]], parts[::2], strict=True):
        if gap == "\n" or (gaps is _ANY_GAP and re.fullmatch(_ELLIPSIS, gap)):
            lines = max(lines, _LONGEST_GAP)
        elif gap:
            is_masked = True
            # A mask at the start of a line may stand for a whole private key, which has many lines.
            lines = MAX_QUOTE_LINES if lines else 0
        if piece := bare(text):
            pieces.append((piece, lines))
            lines = 0
    if is_masked and len(re.findall(r"[\w-]", "".join(piece for piece, _ in pieces))) < _LEAST_UNMASKED:
        return ()
    return tuple(pieces[:MAX_QUOTE_LINES])


def distance(span: LineRange, line: int) -> int:
    return max(span[0] - line, line - span[1], 0)
