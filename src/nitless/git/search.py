"""Search the files of a commit, nearest first, within limits of time and size."""

import os
import re
import select
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.ignore import withheld
from nitless.core.text import decode
from nitless.git.repo import MAX_FILE_BYTES, Repo

MAX_LINE_BYTES = 1000
_BATCH_FILES = 5000
_FILE_ROW = re.compile(r"(?:^|\0)10\d+ blob (\w+)\t([^\0]+)")
_SPECIAL = re.compile(r"[\\.^$*+?()[\]{}|]")
_BINARY_NAME = re.compile(r"\.(?:png|jpe?g|gif|ico|webp|pdf|woff2?|ttf|otf|eot|zip|gz|jar|mp[34]|wasm|so|dll|a)$")


class Hit(Struct, frozen=True):
    """A line that holds a search term. `text` is cut at about `MAX_LINE_BYTES`."""

    path: str
    line: int
    text: str


class SearchResult(Struct):
    """The hits of each term, nearest first.

    `crowded` terms have more hits than were kept. `unsearched` counts the files that the deadline left.
    """

    hits: dict[str, list[Hit]]
    crowded: set[str]
    unsearched: int = 0


class CommitFiles:
    """The files of a commit that the settings let us search. Links and ignored files are never among them.

    The paths in `near` are searched first, whatever `exclude_paths` and the scan limits say.
    """

    def __init__(self, repo: Repo, commit: str, settings: Settings, near: Collection[str] = ()) -> None:
        self._repo = repo
        self._max_bytes, self._near = settings.max_scan_bytes, set(near)
        listing = decode(repo.run("ls-tree", "-r", "-z", commit))
        self.blobs = {row[2]: row[1] for row in _FILE_ROW.finditer(listing)}
        ignored, changed = withheld(settings.ignore, self._near), self._near
        excluded = tuple(f"{folder.strip().removeprefix('./').strip('/')}/" for folder in settings.exclude_paths)
        self.withheld = {path: blob for path, blob in self.blobs.items() if ignored(path)}
        allowed = (p for p in self.blobs if (p in changed or not p.startswith(excluded)) and not _BINARY_NAME.search(p))
        ordered = _nearest_first((path for path in allowed if path not in self.withheld), changed)
        limit = settings.max_scan_files
        self.paths = ordered if limit is None else ordered[: max(limit, len(changed & self.blobs.keys()))]
        self.past_limit = len(ordered) - len(self.paths)
        self.too_large: list[str] = []
        self.missing: list[str] = []
        self.sizes: dict[str, int] = {}
        self._measured: set[str] = set()
        self.readable(self.paths[:_BATCH_FILES])

    def grep(
        self,
        terms: Collection[str],
        *,
        whole_words: bool = True,
        only: Callable[[str], object] | None = None,
        max_hits: int = 3000,
        max_hits_by_term: Mapping[str, int] | None = None,
        seconds: float = 3,
        shape: str = "TERM",
    ) -> SearchResult:
        """The lines that hold each literal term, up to `max_hits` a term, in the files that `only` accepts.

        `max_hits_by_term` gives some terms another cap. `shape` is a Perl pattern around `TERM` that lets git leave
        out lines of no interest. It only saves time: a git that lacks such patterns still gives them all.
        """
        caps = dict.fromkeys(terms, max_hits) | dict(max_hits_by_term or {})
        deadline = time.monotonic() + seconds
        found = SearchResult({term: [] for term in terms}, set())
        wanted = {term for term in terms if term and not re.search(r"[\n\0]", term)}
        paths = list(filter(only, self.paths)) if only else self.paths
        done = 0
        while wanted and done < len(paths):
            batch = paths[done : done + _BATCH_FILES]
            position = {path: index for index, path in enumerate(batch)}
            terms_in, reached, last = _term_finder(wanted, whole_words), len(batch), batch[0]
            passed_over = Counter[str]()
            try:
                with closing(self._lines(self.readable(batch), wanted, whole_words, shape, deadline)) as lines:
                    for path, number, text in lines:
                        # Starting again without a crowded term is cheaper than reading all of its hits.
                        if path != last and passed_over.total() > max_hits:
                            reached = position[path]
                            break
                        last = path
                        hit = Hit(path, number, text[:MAX_LINE_BYTES])
                        for term in terms_in(text):
                            if len(found.hits[term]) < caps[term]:
                                found.hits[term].append(hit)
                            else:
                                passed_over[term] += 1
            except TimeoutError:
                found.unsearched, reached = len(paths) - done - position[last], len(paths)
            found.crowded |= passed_over.keys()
            wanted -= found.crowded
            done += reached
        return found

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        """The text of files that a search found."""
        ids = {path: self.blobs[path] for path in paths if path in self.sizes}
        blobs = self._repo.measured_blobs({blob: self.sizes[path] for path, blob in ids.items()})
        return {path: decode(blobs[blob]) for path, blob in ids.items()}

    def readable(self, paths: Sequence[str]) -> list[str]:
        """Those of the paths that are in this clone and within the size limit."""
        if new := [path for path in paths if path not in self._measured]:
            ids = "".join(f"{self.blobs[path]}\n" for path in new).encode()
            rows = self._repo.run("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=ids).splitlines()
            for path, size in zip(new, rows, strict=True):
                if not size.isdigit():
                    self.missing.append(path)
                elif int(size) > (MAX_FILE_BYTES if path in self._near else self._max_bytes):
                    self.too_large.append(path)
                else:
                    self.sizes[path] = int(size)
            self._measured.update(new)
        return [path for path in paths if path in self.sizes]

    def _lines(
        self, paths: Sequence[str], terms: Collection[str], whole_words: bool, shape: str, deadline: float
    ) -> Generator[tuple[str, int, str]]:
        """Git searches a throwaway tree of just these files, named by number, so it keeps to our order."""
        entries = (b"100644 %05d\0%s" % (index, bytes.fromhex(self.blobs[path])) for index, path in enumerate(paths))
        # Not every git is built with Perl's patterns. Plain strings find more lines, which the caller then filters.
        shaped = shape.replace("TERM", f"(?:{_pattern(terms, whole_words)})")
        patterns = {"--perl-regexp": shaped, "--fixed-strings": "\n".join(terms)}
        with tempfile.TemporaryDirectory(prefix="nitless-") as folder:
            Path(folder, "info").mkdir()
            Path(folder, "info", "alternates").write_text(f"{self._repo.folder.resolve() / 'objects'}\n")
            env = {"GIT_OBJECT_DIRECTORY": folder}
            tree = self._repo.run("hash-object", "-wt", "tree", "--stdin", stdin=b"".join(entries), env=env).strip()
            for dialect, pattern in patterns.items():
                Path(folder, "pattern").write_text(pattern, encoding="utf-8", errors="replace")
                command = ["git", "grep", "-Inz", dialect, "-f", f"{folder}/pattern", decode(tree)]
                with subprocess.Popen(
                    command, env=self._repo.env | env, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                ) as process:
                    try:
                        for row in output_rows(process, deadline):
                            name, number, text = row.split(b"\0", 2)
                            yield paths[int(name[-5:])], int(number), decode(text)
                        if process.wait() in (0, 1):
                            return
                    finally:
                        process.kill()
            raise TimeoutError  # Git gave up, which leaves the same files unsearched.


def output_rows(process: subprocess.Popen[bytes], deadline: float) -> Iterator[bytes]:
    """The lines that a process prints. Raises TimeoutError at the deadline."""
    assert process.stdout
    pending = bytearray()
    poller = select.poll()
    poller.register(process.stdout)
    while (left := deadline - time.monotonic()) > 0 and poller.poll(left * 1000):
        chunk = os.read(process.stdout.fileno(), 2**16)
        if not chunk:
            return
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield from bytes(pending + whole).split(b"\n")
            pending.clear()
        pending += rest
    raise TimeoutError


def _pattern(terms: Collection[str], whole_words: bool) -> str:
    """A term that starts or ends in a sign needs no boundary there."""
    groups: dict[tuple[str, str], list[str]] = {}
    for term in sorted(terms, key=lambda term: (-len(term), term)):
        before, after = (r"\b" if whole_words and re.match(r"(?a)\w", end) else "" for end in (term[0], term[-1]))
        groups.setdefault((before, after), []).append(_SPECIAL.sub(r"\\\g<0>", term))
    return "|".join(f"{before}({'|'.join(group)}){after}" for (before, after), group in groups.items())


def _term_finder(terms: Collection[str], whole_words: bool) -> Callable[[str], set[str]]:
    word = re.compile(r"\w+", re.ASCII)
    words = {term for term in terms if whole_words and word.fullmatch(term)}
    others = [term for term in terms if term not in words]
    return lambda text: words.intersection(word.findall(text)).union([term for term in others if term in text])


def _nearest_first(paths: Iterable[str], near: Collection[str]) -> list[str]:
    """By how many folders one must climb from a path of `near`. Ties keep git's order."""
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
