"""Read and parse the head commit on demand, within limits of time and memory."""

import posixpath
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import takewhile

from nitless.analysis.languages.modules import Import
from nitless.analysis.syntax.modules import read_imports
from nitless.analysis.syntax.outline import Definition, ParsedFile, lines_containing, parse
from nitless.analysis.syntax.references import Reference, references
from nitless.core.errors import UsageError
from nitless.core.ignore import matcher
from nitless.core.secrets import redact_file
from nitless.core.text import ancestors, count, split_lines
from nitless.git.search import CommitFiles, Hit, SearchResult

SEARCH_SECONDS = 4
_TYPE_HEADER = re.compile(
    r"(?:class|interface|trait|protocol|impl|extension|include)\b.{0,200}(?:\n\s{0,20}(?:ext|impl).*)?"
)
_WORK_SECONDS = 8
_MAX_READ_CHARS = 16 * 2**20
_MAX_PARSED_CHARS = 6 * 2**20
_MAX_CACHED_CHARS = 2**19  # A tree takes about forty times the memory of its text.
_TOO_MANY_USES = "The changed names are used in more code than can be read; the farthest uses were not checked."


class ParseCache:
    """The most recently used parsed files, up to a total size."""

    def __init__(self) -> None:
        self._files: dict[str, ParsedFile] = {}
        self._chars = 0

    def get(self, path: str) -> ParsedFile | None:
        return self._files.get(path)

    def put(self, parsed: ParsedFile) -> None:
        self._evict(parsed.path)
        while self._files and self._chars + len(parsed.text) > _MAX_CACHED_CHARS:
            self._evict(next(iter(self._files)))
        self._files[parsed.path] = parsed
        self._chars += len(parsed.text)

    def _evict(self, path: str) -> None:
        if parsed := self._files.pop(path, None):
            self._chars -= len(parsed.text)


class HeadCode:
    """The code at the head commit: cached texts, imports, syntax trees and searches, under shared limits."""

    def __init__(self, files: CommitFiles, texts: Mapping[str, str], parse_cache: ParseCache) -> None:
        self.files = files
        self.unsearched = 0
        self._texts, self._parse_cache = dict(texts), parse_cache
        self._imports: dict[str, list[Import]] = {}
        self._type_headers: dict[str, set[str]] = {}
        self._lines: dict[str, list[str]] = {}
        self._references: dict[tuple[str, str], list[Reference]] = {}
        self._hits: dict[tuple[str, object], list[Hit]] = {}
        self._read_budget, self._parse_budget = _MAX_READ_CHARS, _MAX_PARSED_CHARS
        self._search_seconds: float = SEARCH_SECONDS
        self.hit_limit = False
        self._deadline = time.monotonic() + _WORK_SECONDS

    @property
    def paths(self) -> Collection[str]:
        return self.files.blobs

    def timed_out(self) -> bool:
        """Whether the time for parsing and checking is used up. If so, `limits` will report it."""
        timed_out = time.monotonic() > self._deadline
        self.hit_limit |= timed_out
        return timed_out

    def search(
        self, terms: Collection[str], max_hits: Mapping[str, int], only: Callable[[str], object] | None
    ) -> SearchResult:
        """Once the search time is used up, each search still gets 0.2 s, which covers the nearest folders."""
        started = time.monotonic()
        seconds = max(self._search_seconds, 0.2)
        found = self.files.grep(terms, only=only, max_hits_by_term=max_hits, seconds=seconds)
        self._search_seconds -= time.monotonic() - started
        self.unsearched = max(self.unsearched, found.unsearched)
        return found

    def load(self, paths: Iterable[str]) -> None:
        """Read these files in one batch, in order, skipping those that exceed the limit on characters read."""
        wanted = []
        for path in dict.fromkeys(paths):
            if path not in self._texts and (size := self.files.sizes.get(path)) is not None:
                if size > self._read_budget:
                    self.hit_limit = True
                    continue
                self._read_budget -= size
                wanted.append(path)
        self._texts |= self.files.read(wanted)

    def nearest(self, path: str, name: str) -> str | None:
        """The closest folder above a path that has a file of this name."""
        return next((folder for folder in ancestors(path) if posixpath.join(folder, name) in self.files.blobs), None)

    def is_untracked(self, path: str) -> bool:
        """Whether git ignores this absent file. The build may then write it, so its absence proves nothing."""
        files = [] if path in self.paths else [posixpath.join(folder, ".gitignore") for folder in ancestors(path)]
        try:
            return any(
                file not in self.files.sizes or matcher(self.lines(file))(path[file.rfind("/") + 1 :])
                for file in files
                if file in self.paths
            )
        except UsageError:  # Rules that cannot be read may match it.
            return True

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

    def masked_lines(self, path: str) -> list[str]:
        """A file's lines with secrets masked, for showing to a model or a user."""
        return split_lines(redact_file(self.text(path), path))

    def imports(self, path: str) -> list[Import]:
        if path not in self._imports:
            self._imports[path] = read_imports(path, self.text(path))
        return self._imports[path]

    def imports_named(self, path: str, local: str) -> list[Import]:
        return [found for found in self.imports(path) if found.local == local]

    def enclosing_types(self, path: str, line: int) -> list[Definition]:
        """The types whose definitions contain the line, outermost first."""
        parsed = self.parsed(path)
        return [found for found in parsed.definitions([line]) if found.kind == "type"] if parsed else []

    def type_headers(self, path: str) -> set[str]:
        """The words in the headers of a file's types, which include their parents."""
        if path not in self._type_headers:
            self._type_headers[path] = set(re.findall(r"\w+", " ".join(_TYPE_HEADER.findall(self.text(path)))))
        return self._type_headers[path]

    def parsed(self, path: str) -> ParsedFile | None:
        """The parsed file, good for listing definitions only: function bodies may have been emptied."""
        parsed = self._parse_cache.get(path) or self._parse(path, ())
        if parsed:
            self._parse_cache.put(parsed)
        return parsed

    def parsed_at(self, path: str, line: int) -> ParsedFile | None:
        """The parsed file, with the body of the function that holds this line."""
        parsed = self._parse_cache.get(path)
        if parsed is None or (parsed.is_stripped and not parsed.text.split("\n", line)[line - 1]):
            names = [name for known, name in self._references if known == path]
            parsed = self._parse(path, sorted({line, *lines_containing(self.text(path), names)}))
        if parsed:
            self._parse_cache.put(parsed)
        return parsed

    def references(self, path: str, name: str) -> list[Reference]:
        self.find_references(path, [name])
        return self._references[path, name]

    def find_references(self, path: str, names: Iterable[str]) -> None:
        """Cache the references to all these names, parsing the file once."""
        new = [name for name in names if (path, name) not in self._references]
        if not new:
            return
        parsed, text = self._parse_cache.get(path), self.text(path)
        if any(name in text for name in new) and (parsed is None or parsed.is_stripped):
            parsed = self._parse(path, lines_containing(text, new))
        if parsed:
            self._parse_cache.put(parsed)
        for name in new:
            found = references(parsed, name) if parsed else ()
            self._references[path, name] = list(takewhile(lambda _: not self.timed_out(), found))

    def _parse(self, path: str, bodies_at: Sequence[int]) -> ParsedFile | None:
        text = self.text(path)
        if len(text) > self._parse_budget or self.timed_out():
            self.hit_limit = True
            return None
        parsed = parse(path, text, bodies_at) if text else None
        self._parse_budget -= len(parsed.text) if parsed else 0
        return parsed

    def lines_with(self, name: str, only: Callable[[str], object]) -> list[Hit]:
        if (name, only) not in self._hits:
            self._hits[name, only] = self.search([name], {}, only).hits[name]
        return self._hits[name, only]

    def limits(self, is_relevant: Callable[[str], bool]) -> list[str]:
        """A notice for the user about each limit that cut the search short."""
        notes = []
        if self.unsearched:
            files = count(self.unsearched, "file")
            notes.append(f"The search for uses stopped after {SEARCH_SECONDS} s, short of the farthest {files}.")
        if self.files.past_limit:
            notes.append(f"`max_scan_files` left the farthest {count(self.files.past_limit, 'file')} unsearched.")
        reasons = {"over `max_scan_bytes`": self.files.too_large, "missing from this clone": self.files.missing}
        for reason, paths in reasons.items():
            if paths := list(filter(is_relevant, paths)):
                notes.append(f"Not searched: {count(len(paths), 'file')} {reason}, such as {paths[0]}.")
        if self.hit_limit:
            notes.append(_TOO_MANY_USES)
        return notes
