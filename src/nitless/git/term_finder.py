"""Find many literal terms in one pass over a text."""

import re
from collections.abc import Collection, Iterator, Sequence

import hyperscan
from msgspec import Struct

_WORD_BYTES = frozenset(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")
_SHORT_BYTES, _LONG_BYTES = 2, 200


class _Literal(Struct, frozen=True):
    """A term in one of its shapes. `after` is how many bytes of the shape follow it."""

    term: str
    encoded: bytes
    after: int
    starts_word: bool
    ends_word: bool


class TermFinder:
    """Finds terms in each of `shapes`, such as "class TERM". A term that ends in a sign needs no boundary there."""

    def __init__(self, terms: Collection[str], shapes: Sequence[str], *, whole_words: bool) -> None:
        self._literals: list[_Literal] = []
        patterns = []
        for term in terms:
            encoded = term.encode(errors="replace")
            starts_word, ends_word = (whole_words and encoded[at] in _WORD_BYTES for at in (0, -1))
            for shape in shapes:
                before, after = shape.encode().split(b"TERM")
                text = before + encoded + after
                pattern = re.escape(text[-_LONG_BYTES:])  # Hyperscan limits the length, so `find` checks the rest.
                # `\b` is slow to compile, so it is used only for a short term, which occurs inside many words.
                is_short = len(text) <= _SHORT_BYTES and text == encoded and starts_word and ends_word
                patterns.append(rb"\b%s\b" % pattern if is_short else pattern)
                self._literals.append(_Literal(term, encoded, len(after), starts_word, ends_word))
        self._database = hyperscan.Database()
        self._database.compile(patterns, ids=list(range(len(patterns))))

    def find(self, data: bytes) -> Iterator[tuple[int, str]]:
        """Where each occurrence ends, and its term, in order. `data` must start and end with a line break."""
        matches: list[tuple[int, int]] = []
        self._database.scan(data, lambda index, _start, end, _flags, _context: matches.append((end, index)))
        for end, index in sorted(matches):
            literal = self._literals[index]
            end -= literal.after
            start = end - len(literal.encoded)
            if start < 1 or not data.startswith(literal.encoded, start):
                continue
            if not (literal.starts_word and data[start - 1] in _WORD_BYTES) and not (
                literal.ends_word and data[end] in _WORD_BYTES
            ):
                yield end, literal.term
