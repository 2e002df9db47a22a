"""Find many literal terms in one pass over a text."""

import re
from collections.abc import Collection, Iterator

import hyperscan
from msgspec import Struct

_WORD_BYTES = frozenset(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")
_SHORT_BYTES, _LONG_BYTES = 2, 200
_MAX_UNWANTED_MATCHES = 3000  # Skipping this many takes about as long as compiling the other terms again.


class _Literal(Struct, frozen=True):
    """A term, and whether each of its ends must be the end of a word."""

    term: str
    encoded: bytes
    starts_word: bool
    ends_word: bool

    def pattern(self) -> bytes:
        pattern = re.escape(self.encoded[-_LONG_BYTES:])  # Hyperscan limits the length, so `find` checks the rest.
        # `\b` is slow to compile, so it is used only for a short term, which occurs inside many words.
        is_short = len(self.encoded) <= _SHORT_BYTES and self.starts_word and self.ends_word
        return rb"\b%s\b" % pattern if is_short else pattern


class TermFinder:
    """Finds the terms in `wanted`, from which the caller may remove terms at any time.

    A term that starts or ends in a sign needs no word boundary there.
    """

    def __init__(self, terms: Collection[str], *, whole_words: bool) -> None:
        self.wanted = set(terms)
        self._literals: list[_Literal] = []
        for term in terms:
            encoded = term.encode(errors="replace")
            self._literals.append(
                _Literal(term, encoded, *(whole_words and encoded[at] in _WORD_BYTES for at in (0, -1)))
            )
        self._compile()

    def find(self, data: bytes) -> Iterator[tuple[int, str]]:
        """Where each occurrence ends, and its term, in order. `data` must start and end with a line break."""
        if self._unwanted_matches > _MAX_UNWANTED_MATCHES:
            self._compile()
        matches: list[tuple[int, int]] = []
        self._database.scan(data, lambda index, _start, end, _flags, _context: matches.append((end, index)))
        for end, index in sorted(matches):
            literal = self._literals[index]
            if literal.term not in self.wanted:
                self._unwanted_matches += 1
                continue
            start = end - len(literal.encoded)
            if start < 1 or not data.startswith(literal.encoded, start):
                continue
            if not (literal.starts_word and data[start - 1] in _WORD_BYTES) and not (
                literal.ends_word and data[end] in _WORD_BYTES
            ):
                yield end, literal.term

    def _compile(self) -> None:
        self._literals = [literal for literal in self._literals if literal.term in self.wanted]
        self._unwanted_matches = 0
        self._database = hyperscan.Database()
        self._database.compile([each.pattern() for each in self._literals], ids=list(range(len(self._literals))))
