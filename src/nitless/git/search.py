"""Search the files of a commit, nearest first, within limits of time and size."""

import re
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain, count, islice, pairwise

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.change import Change, FileDiff
from nitless.core.ignore import withheld
from nitless.core.text import decode
from nitless.git.blob_files import SearchFailed
from nitless.git.listing import list_files
from nitless.git.repo import MAX_FILE_BYTES, Repo
from nitless.git.term_finder import TermFinder
from nitless.git.unpacked import Block, Unpacked

MAX_LINE_CHARS = 1000
# One git process unpacks each group of files. The first is small, so that a slow disk still yields the nearest ones.
_FIRST_GROUP_BYTES, _GROUP_BYTES = 4 * 2**20, 16 * 2**20
_KEPT_GROUPS = 7
_BINARY_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".gif", ".ico", ".webp", ".pdf", ".woff", ".woff2", ".ttf", ".otf", ".eot"),
    *(".zip", ".gz", ".jar", ".mp3", ".mp4", ".wasm", ".so", ".dll", ".a"),
)

_PathTest = Callable[[str], object]


class Hit(Struct, frozen=True):
    """A line that holds a search term. `text` is cut at `MAX_LINE_CHARS`."""

    path: str
    line: int
    text: str


class SearchResult(Struct):
    """The hits of each term, nearest first.

    `crowded` terms have more hits than were kept. `unsearched` counts the files that a limit left.
    """

    hits: dict[str, list[Hit]]
    crowded: set[str]
    unsearched: int = 0


class CommitFiles:
    """The files of a commit that the settings let us search. Links and ignored files are never among them.

    The paths in `near` are searched first, whatever `exclude_paths` and the scan limits say.
    The nearest 100 MB are unpacked once, and kept for all searches. Threads may share this object.
    """

    def __init__(self, repo: Repo, commit: str, settings: Settings, near: Collection[str] = ()) -> None:
        self._repo = repo
        self.blobs, sizes = list_files(repo, commit)
        changed = set(near)
        is_withheld = withheld(settings.ignore, changed)
        excluded = tuple(f"{folder.strip().removeprefix('./').strip('/')}/" for folder in settings.exclude_paths)
        self.withheld = {path: blob for path, blob in self.blobs.items() if is_withheld(path)}
        allowed = (p for p in self.blobs if (p in changed or not p.startswith(excluded)) and p not in self.withheld)
        ordered = _nearest_first((path for path in allowed if not path.endswith(_BINARY_SUFFIXES)), changed)
        limit = settings.max_scan_files
        self.paths = ordered if limit is None else ordered[: max(limit, len(changed & self.blobs.keys()))]
        self.past_limit = len(ordered) - len(self.paths)
        self.too_large: list[str] = []
        self.missing: list[str] = []
        self.sizes: dict[str, int] = {}  # Only of the paths that can be read.
        for path in self.paths:
            if path not in sizes:
                self.missing.append(path)
            elif sizes[path] > (MAX_FILE_BYTES if path in changed else settings.max_scan_bytes):
                self.too_large.append(path)
            else:
                self.sizes[path] = sizes[path]
        self._kept: list[Unpacked] | None = None
        self._lock = threading.Lock()

    def unpack(self) -> list[Unpacked]:
        """Has git start on the nearest files, without waiting for it. The first search does this if no one has."""
        with self._lock, suppress(SearchFailed):
            if self._kept is None:
                self._kept = list(islice(self._unpack(self.paths), _KEPT_GROUPS))
        return self._kept or []

    def grep(
        self,
        terms: Collection[str],
        *,
        whole_words: bool = True,
        only: _PathTest | None = None,
        max_hits: int = 3000,
        max_hits_by_term: Mapping[str, int] | None = None,
        seconds: float = 3,
        nearest_only: bool = False,
    ) -> SearchResult:
        """The lines that hold each literal term, up to `max_hits` a term, in the files that `only` accepts.

        `max_hits_by_term` gives some terms another cap. `nearest_only` stops after 100 MB.
        """
        caps = dict.fromkeys(terms, max_hits) | dict(max_hits_by_term or {})
        deadline = time.monotonic() + seconds
        found = SearchResult({term: [] for term in terms}, set())
        wanted = {term for term in terms if term and not re.search(r"[\n\0]", term)}
        if not wanted:
            return found
        finder, last = TermFinder(wanted, whole_words=whole_words), None
        with suppress(TimeoutError, SearchFailed):
            for block in (block for group in self._groups(only, nearest_only) for block in group.blocks(deadline)):
                for hit, term in _hits(block, finder, only):
                    if len(found.hits[term]) < caps[term]:
                        found.hits[term].append(hit)
                    else:
                        found.crowded.add(term)
                        finder.wanted.remove(term)
                if not finder.wanted:
                    return found
                last = block.paths[-1]
        found.unsearched = self._count_after(last, only)
        return found

    def grep_pattern(self, pattern: str, *, only: _PathTest, max_hits: int, seconds: float) -> SearchResult:
        """Like `grep` with `nearest_only`, for one Perl pattern. Raises SearchFailed if it is invalid or too slow."""
        deadline = time.monotonic() + seconds
        groups = list(self._groups(only, nearest_only=True))

        def search(group: Unpacked) -> list[Hit]:
            with closing(group.matching_lines(pattern, deadline)) as lines:
                wanted = (Hit(path, number, text[:MAX_LINE_CHARS]) for path, number, text in lines if only(path))
                return list(islice(wanted, max_hits))

        try:
            with ThreadPoolExecutor(2) as pool:
                hits = list(islice(chain.from_iterable(pool.map(search, groups)), max_hits))
        except TimeoutError:
            raise SearchFailed(f"it took more than {seconds} s") from None
        if len(hits) == max_hits:
            return SearchResult({pattern: hits}, {pattern})
        return SearchResult({pattern: hits}, set(), self._count_after(groups[-1].paths[-1] if groups else None, only))

    def position(self, path: str) -> int:
        """The index of a path in `paths`. A nearer file has a lower one."""
        return self._positions[path]

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        """The text of files that a search found."""
        ids = {path: self.blobs[path] for path in paths if path in self.sizes}
        blobs = self._repo.measured_blobs(ids.values())
        return {path: decode(blobs[blob]) for path, blob in ids.items()}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.paths, count()))

    def _groups(self, only: _PathTest | None, nearest_only: bool) -> Iterator[Unpacked]:
        """The groups that hold a wanted file. Past the kept ones, git unpacks the next while one is searched."""
        kept = self.unpack()
        wanted = [group for group in kept if only is None or any(map(only, group.paths))]
        yield from wanted
        far = self._unpack(list(filter(only, self._after(kept[-1].paths[-1] if kept else None))))
        limited = islice(far, _KEPT_GROUPS - len(wanted) if nearest_only else None)
        yield from (group for group, _next in pairwise(chain(limited, [None])) if group)

    def _unpack(self, paths: Sequence[str]) -> Iterator[Unpacked]:
        group: list[str] = []
        room = _FIRST_GROUP_BYTES
        for path in filter(self.sizes.__contains__, paths):
            group.append(path)
            if (room := room - self.sizes[path]) <= 0:
                yield Unpacked(self._repo, group, self.blobs, self.sizes)
                group, room = [], _GROUP_BYTES
        if group:
            yield Unpacked(self._repo, group, self.blobs, self.sizes)

    def _after(self, path: str | None) -> list[str]:
        return self.paths if path is None else self.paths[self.position(path) + 1 :]

    def _count_after(self, last: str | None, only: _PathTest | None) -> int:
        """How many wanted files come after the last one that was searched, less those that cannot be read."""
        return sum(path in self.sizes for path in filter(only, self._after(last)))


_in_use = weakref.WeakValueDictionary[object, CommitFiles]()


def files_near(repo: Repo, commit: str, settings: Settings, changed: Iterable[FileDiff]) -> CommitFiles:
    """The files of a commit, nearest to a change first. While one step of a review holds them, others share them."""
    near = frozenset(path for file in changed for path in (file.path, file.old_path))
    limits = (settings.ignore, settings.exclude_paths, settings.max_scan_files, settings.max_scan_bytes)
    key = (repo, commit, near, limits)
    files = _in_use[key] = _in_use.get(key) or CommitFiles(repo, commit, settings, near)
    return files


def unpack_head(repo: Repo, change: Change, settings: Settings) -> CommitFiles:
    """The head's files. If they will be searched, git is unpacking them by the time that this returns."""
    files = files_near(repo, change.revisions.head, settings, change.files)
    if change.files and settings.trace_related_files:
        files.unpack()
    return files


def _hits(block: Block, finder: TermFinder, only: _PathTest | None) -> Iterator[tuple[Hit, str]]:
    """Each line once for each of its terms."""
    data, file_end, line_end = block.data, 0, 0
    for offset, term in finder.find(data):
        if offset >= file_end:
            file = block.file_at(offset)
            path, line_start, file_end, number = block.paths[file], block.starts[file], block.starts[file + 1], 0
            is_wanted = (only is None or only(path)) and block.is_text(file)
        if not is_wanted:
            continue
        if offset > line_end:
            number += data.count(b"\n", line_start, offset)
            line_start, line_end = data.rfind(b"\n", 0, offset) + 1, data.index(b"\n", offset)
            hit, terms = Hit(path, number, decode(data[line_start:line_end])[:MAX_LINE_CHARS]), set()
        if term not in terms:
            terms.add(term)
            yield hit, term


def _nearest_first(paths: Iterable[str], near: Collection[str]) -> list[str]:
    """Sorts paths by how many folders one must climb from a path of `near`. Ties keep git's order."""
    climbs = {"": 0} if not near else {}
    for path in near:
        for steps in range(path.count("/") + 1):
            path = path.rpartition("/")[0]
            climbs[path] = min(steps, climbs.get(path, steps))

    def distance(folder: str) -> int:
        if folder not in climbs:
            above = folder
            while (above := above.rpartition("/")[0]) not in climbs:
                pass
            climbs[folder] = climbs[above]
        return climbs[folder]

    return sorted(paths, key=lambda path: -1 if path in near else distance(path.rpartition("/")[0]))
