"""Keep the lines of ignored and secret files out of printed text, such as a check's output or a CI log."""

import codecs
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from nitless.core.secrets import is_secret_file
from nitless.core.secrets.files import settings_on
from nitless.core.text import decode
from nitless.git.checkout import object_format, stream
from nitless.git.encoded_text import TIMESTAMP, encoded_parts
from nitless.git.file_kinds import is_binary_name
from nitless.git.repo import Repo
from nitless.git.stubs import files_of

WITHHELD = "[withheld]"
_SHORTEST_LINE, _SHORTEST_END = 4, 8
_MAX_PREFIXES = 8
_WHOLE_FILE = b"\n"  # Stands for a whole hidden file among the endings of lines, none of which it can equal.
_TEXT = re.compile(rb"[ -~]{8}|\A[\s -~]+\Z")  # Most long words and ids decode to noise, which needs no search.
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_START = re.compile(rf"\ufeff?(?:{TIMESTAMP})?\s*")
_PREFIX_END = re.compile(r"[\s:|]+|(?<!\S)\d*[+>-]\s*")  # Ends a line number, a path, a label or a diff's sign.


class HiddenLines:
    """The lines of the files that `is_hidden` matches in some commits. They are read anew each time, as a stream."""

    def __init__(self, repo: Repo, commits: Iterable[str], is_hidden: Callable[[str], bool]) -> None:
        files = {each for commit in set(commits) for each in files_of(repo, commit).items()}
        self._repo = repo
        self.files = sorted((path, blob) for path, blob in files if is_hidden(path))
        self._blobs = {blob for _, blob in self.files}

    def withhold(self, text: str) -> str:
        return self.withhold_each([text])[0]

    def withhold_each(self, texts: list[str]) -> list[str]:
        """Replaces each line's end that equals a hidden line or a secret file's value, and encoded copies of those."""
        if not self.files:
            return texts
        encoded = [self._encoded(text) for text in texts]
        wanted = {end for text in texts for end in _ends_in(text)}
        found = self._among(wanted.union(*(ends for parts in encoded for _, ends in parts))) | {_WHOLE_FILE}

        def safe(line: str) -> str:
            return next((start + WITHHELD for start, end in _endings(line) if end in found), line)

        spans = ([span for span, ends in parts if not found.isdisjoint(ends)] for parts in encoded)
        texts = list(map(_without, texts, spans))
        return texts if found.isdisjoint(wanted) else ["\n".join(map(safe, text.split("\n"))) for text in texts]

    def _encoded(self, text: str) -> list[tuple[tuple[int, int], set[bytes]]]:
        """Where the text has encoded parts, and the endings of their lines. A binary file is known by its id."""
        parts, algorithm = [], object_format(self.files[0][1])
        for span, data in encoded_parts(text):
            if data and hashlib.new(algorithm, b"blob %d\0%s" % (len(data), data)).hexdigest() in self._blobs:
                parts.append((span, {_WHOLE_FILE}))
            elif _TEXT.search(data):
                parts.append((span, set(_ends_in(decode(data)))))
        return parts

    def _among(self, wanted: set[bytes]) -> set[bytes]:
        blobs = "".join({f"{blob}\n" for path, blob in self.files if not is_binary_name(path)}).encode()
        with stream(self._repo, "cat-file", "--batch", "--buffer", stdin=blobs) as lines:
            found = wanted.intersection(line.removeprefix(codecs.BOM_UTF8).strip() for line in lines)
        for data in self._repo.blobs(blob for path, blob in self.files if is_secret_file(path)).values():
            found.update(value.encode() for line in decode(data).split("\n") for _, value in settings_on(line))
        return found


def _without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Spans may overlap."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], WITHHELD]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _ends_in(text: str) -> Iterator[bytes]:
    return (end for line in text.split("\n") for _, end in _endings(line))


def _endings(line: str) -> Iterator[tuple[str, bytes]]:
    """The line split in two, after each thing that a tool may have put before a file's line."""
    line = _COLOUR.sub("", line).rstrip()
    first = start.end() if (start := _START.match(line)) else 0
    for offset in (first, *(prefix.end() for prefix in islice(_PREFIX_END.finditer(line, first), _MAX_PREFIXES))):
        end = line[offset:]
        if len(end.strip("\"'")) >= (_SHORTEST_LINE if offset == first else _SHORTEST_END) and re.search(r"\w", end):
            yield line[:offset], end.encode(errors="replace")
            if end[0] == end[-1] in "\"'":
                yield line[:offset], end[1:-1].encode(errors="replace")
