"""The code at the head of a change, read and parsed on demand, within one allowance of time and memory."""

import posixpath
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import takewhile

from nitless.analysis.syntax.imports import Import, read_imports
from nitless.analysis.syntax.outline import Definition, ParsedFile, lines_holding, parse
from nitless.analysis.syntax.references import Reference, references
from nitless.core.text import ancestors, count, split_lines
from nitless.git.search import CommitFiles, Hit, SearchResult

SEARCH_SECONDS = 4
_TYPE_HEADER = re.compile(
    r"(?:class|interface|trait|protocol|impl|extension|include)\b.{0,200}(?:\n\s{0,20}(?:ext|impl).*)?"
)
_WORK_SECONDS = 8
_MAX_READ_CHARS = 16 * 2**20
_MAX_PARSED_CHARS = 6 * 2**20
_KEPT_TREE_CHARS = 2**19  # A tree takes about forty times the memory of its text.


class ParseCache:
    """The parsed files that were used last."""

    def __init__(self) -> None:
        self._kept: dict[str, ParsedFile] = {}
        self._chars = 0

    def get(self, path: str) -> ParsedFile | None:
        return self._kept.get(path)

    def keep(self, source: ParsedFile) -> None:
        self._drop(source.path)
        while self._kept and self._chars + len(source.text) > _KEPT_TREE_CHARS:
            self._drop(next(iter(self._kept)))
        self._kept[source.path] = source
        self._chars += len(source.text)

    def _drop(self, path: str) -> None:
        if source := self._kept.pop(path, None):
            self._chars -= len(source.text)


class HeadCode:
    def __init__(self, snapshot: CommitFiles, texts: Mapping[str, str], trees: ParseCache) -> None:
        self.snapshot = snapshot
        self.unsearched = 0
        self._texts, self._trees = dict(texts), trees
        self._imports: dict[str, list[Import]] = {}
        self._type_headers: dict[str, set[str]] = {}
        self._lines: dict[str, list[str]] = {}
        self._references: dict[tuple[str, str], list[Reference]] = {}
        self._hits: dict[tuple[str, object], list[Hit]] = {}
        self._may_read, self._may_parse = _MAX_READ_CHARS, _MAX_PARSED_CHARS
        self._seconds: float = SEARCH_SECONDS
        self.was_cut = False
        self._deadline = time.monotonic() + _WORK_SECONDS

    def is_late(self) -> bool:
        """Whether the time for close looks is over. The limits then say so."""
        is_late = time.monotonic() > self._deadline
        self.was_cut |= is_late
        return is_late

    def search(
        self, terms: Collection[str], max_hits: Mapping[str, int], only: Callable[[str], object] | None
    ) -> SearchResult:
        """A later search always gets a moment, which is enough for the nearest folders."""
        started = time.monotonic()
        found = self.snapshot.grep(terms, only=only, own_caps=max_hits, seconds=max(self._seconds, 0.2))
        self._seconds -= time.monotonic() - started
        self.unsearched = max(self.unsearched, found.unsearched)
        return found

    def load(self, paths: Iterable[str]) -> None:
        """Read in one go as many as the allowance permits, in the order given."""
        wanted = []
        for path in dict.fromkeys(paths):
            if path not in self._texts and (size := self.snapshot.sizes.get(path)) is not None:
                if size > self._may_read:
                    self.was_cut = True
                    continue
                self._may_read -= size
                wanted.append(path)
        self._texts |= self.snapshot.read(wanted)

    def nearest(self, path: str, name: str) -> str | None:
        """The closest folder above a path that has a file of this name."""
        return next((folder for folder in ancestors(path) if posixpath.join(folder, name) in self.snapshot.blobs), None)

    def has_read(self, path: str) -> bool:
        return path in self._texts

    def text(self, path: str) -> str:
        """Empty if the file cannot be read."""
        if path not in self._texts:
            self.load([path])
        return self._texts.get(path, "")

    def lines(self, path: str) -> list[str]:
        if path not in self._lines:
            self._lines[path] = split_lines(self.text(path))
        return self._lines[path]

    def imports(self, path: str) -> list[Import]:
        if path not in self._imports:
            self._imports[path] = read_imports(path, self.text(path))
        return self._imports[path]

    def imports_named(self, path: str, local: str) -> list[Import]:
        return [found for found in self.imports(path) if found.local == local]

    def enclosing_types(self, path: str, line: int) -> list[Definition]:
        """Outer ones first."""
        source = self.source(path)
        return [found for found in source.definitions([line]) if found.kind == "type"] if source else []

    def type_headers(self, path: str) -> set[str]:
        """The words in the headers of a file's types, which include their parents."""
        if path not in self._type_headers:
            self._type_headers[path] = set(re.findall(r"\w+", " ".join(_TYPE_HEADER.findall(self.text(path)))))
        return self._type_headers[path]

    def source(self, path: str) -> ParsedFile | None:
        """For its definitions: the bodies of its functions may be empty."""
        source = self._trees.get(path) or self._parse(path, ())
        if source:
            self._trees.keep(source)
        return source

    def references(self, path: str, name: str) -> list[Reference]:
        self.find_references(path, [name])
        return self._references[path, name]

    def find_references(self, path: str, names: Iterable[str]) -> None:
        """With one parse for all the names."""
        new = [name for name in names if (path, name) not in self._references]
        if not new:
            return
        source, text = self._trees.get(path), self.text(path)
        if any(name in text for name in new) and (source is None or source.is_hollow):
            source = self._parse(path, lines_holding(text, new))
        if source:
            self._trees.keep(source)
        for name in new:
            found = references(source, name) if source else ()
            self._references[path, name] = list(takewhile(lambda _: not self.is_late(), found))

    def _parse(self, path: str, bodies_at: Sequence[int]) -> ParsedFile | None:
        text = self.text(path)
        if len(text) > self._may_parse or self.is_late():
            self.was_cut = True
            return None
        source = parse(path, text, bodies_at) if text else None
        self._may_parse -= len(source.text) if source else 0
        return source

    def lines_with(self, name: str, only: Callable[[str], object]) -> list[Hit]:
        if (name, only) not in self._hits:
            self._hits[name, only] = self.search([name], {}, only).hits[name]
        return self._hits[name, only]

    def limits(self, is_relevant: Callable[[str], bool]) -> list[str]:
        """Where a limit cut the search short, in words for the user."""
        snapshot, said = self.snapshot, []
        if self.unsearched:
            files = count(self.unsearched, "file")
            said.append(f"The search for uses stopped after {SEARCH_SECONDS} s, short of the farthest {files}.")
        if snapshot.past_limit:
            said.append(f"`max_scan_files` left the farthest {count(snapshot.past_limit, 'file')} unsearched.")
        reasons = {"over `max_scan_bytes`": snapshot.too_large, "missing from this clone": snapshot.missing}
        for reason, paths in reasons.items():
            if paths := list(filter(is_relevant, paths)):
                said.append(f"Not searched: {count(len(paths), 'file')} {reason}, such as {paths[0]}.")
        if self.was_cut:
            said.append("The changed names are used in more code than can be read; the farthest uses were not checked.")
        return said
