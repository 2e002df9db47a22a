"""Choose what a model reads for a change, and find what the change certainly breaks."""

import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from nitless.context import priority_docs
from nitless.context.broken import broken_uses, suspects
from nitless.context.code import Code, Trees
from nitless.context.excerpts import MAX_CHANGED_WIDTH, describe
from nitless.context.languages import family_of
from nitless.context.leads import other_leads
from nitless.context.leftovers import conflict_markers, lost_imports
from nitless.context.outline import MAX_PARSED_CHARS
from nitless.context.packing import Packer
from nitless.context.parts import Piece, cost, split, widen
from nitless.context.places import Place
from nitless.context.related import rank_uses
from nitless.context.symbols import Edited, analyse
from nitless.context.uses import MAX_SYMBOLS, Trace, trace
from nitless.core.change import SYMLINK_MODE, Change
from nitless.core.context import Context, Excerpt, Part, Touched
from nitless.core.finding import Site
from nitless.core.settings import Settings
from nitless.core.text import CHARS_PER_TOKEN, clip, count, decode, estimate_tokens
from nitless.git.repo import Repo
from nitless.git.search import Snapshot

_FILES_AT_ONCE = 50
_MAX_ANALYSED_CHARS = 24 * 2**20
_ANALYSIS_SECONDS = 10
_MAX_TOUCHED = 100
_MAX_LISTED = 30


def gather(
    repo: Repo,
    change: Change,
    settings: Settings,
    tokens: int,
    focus: Collection[str] | None = None,
    shown_docs: Collection[str] = (),
) -> Context:
    """`tokens` is the ceiling for one part. `focus` limits the parts, but not the findings, to some changed files.

    `shown_docs` are in the prompt in full already.
    """
    near = [path for file in change.files for path in (file.path, file.old_path)]
    with ThreadPoolExecutor(2) as pool:  # Git lists the tree while we parse.
        snapshot = pool.submit(Snapshot, repo, change.revisions.head, settings, near)
        docs = pool.submit(priority_docs.load, repo, change, settings, shown_docs)
        trees = Trees()
        edited, texts = _read(repo, change, trees)
    code = Code(snapshot.result(), texts, trees)
    traceable = edited if settings.trace_related_files else []
    traced = trace(code, traceable)
    suspected = list(suspects(code, traced))
    lost = list(lost_imports(code, change, traced))
    gone = {finding.cause.file for finding in lost if finding.cause}
    unexplained = [suspect for suspect in suspected if suspect.symbol.origin not in gone]
    findings = [*conflict_markers(code, change), *lost, *broken_uses(code, change, traced, unexplained)]
    uses = rank_uses(code, traced, suspected)
    places = [*chain.from_iterable(uses), *other_leads(code, traceable, traced)]
    to_review = [file for file in edited if file.file.hunks and (focus is None or file.file.path in focus)]
    groups = split(to_review, _links(traced), tokens)
    builder = _PartBuilder(code, change, settings, tokens, places, traced.found.crowded, docs.result(), shown_docs)
    parts = tuple(builder.build(group, is_first=group is groups[0]) for group in groups)
    families = {family_of(path) for path in near} - {None}
    limits = code.limits(lambda path: family_of(path) in families) if traceable else []
    limits += _limits(change, traceable, traced)
    return Context(parts, tuple(findings), tuple(_touched(traced, uses)), limits=tuple(limits))


class _PartBuilder:
    def __init__(
        self,
        code: Code,
        change: Change,
        settings: Settings,
        tokens: int,
        places: Sequence[Place],
        crowded: Collection[str],
        docs: Sequence[Excerpt],
        shown_docs: Collection[str],
    ) -> None:
        self._code, self._change, self._settings, self._tokens = code, change, settings, tokens
        self._places, self._crowded, self._docs, self._shown_docs = places, crowded, docs, shown_docs

    def build(self, pieces: Sequence[Piece], *, is_first: bool) -> Part:
        """The diff comes first, then the floor for priority docs, then related code, then the rest of the docs."""
        paths = {piece.excerpt.path for piece in pieces}
        room = self._tokens - sum(cost(piece.excerpt) for piece in pieces)
        notes = [clip(note, room // 8 * CHARS_PER_TOKEN) for note in self._notes(paths) if room > 200]
        room -= sum(map(estimate_tokens, notes))
        new_files = {p.excerpt.path for p in pieces if p.is_whole and p.edited.file.status == "added"}
        docs = [doc for doc in self._docs if doc.path not in new_files]
        floor = min(sum(map(cost, docs)), int(self._tokens * priority_docs.FLOOR), room)
        lines = {path: self._code.lines(path) for path in paths if self._code.has_read(path)}
        before = sum(cost(piece.excerpt) for piece in pieces)
        shown = widen(pieces, lines, (room - floor) // 2)
        room -= sum(cost(piece.excerpt) for piece in pieces) - before
        origins = paths | {file.path for file in self._change.files if is_first and not file.hunks}
        places = [place for place in self._places if place.origin in origins]
        whole_docs = [doc.path for doc in priority_docs.fit(docs, floor) if doc in docs]
        packer = Packer(self._code, self._settings, shown, {*self._shown_docs, *whole_docs})
        related = packer.pack(places, room - floor - min(100, room // 8))
        room -= sum(map(cost, related))
        for note in packer.left_out(places, self._crowded):
            if estimate_tokens(note) <= room - floor:
                notes.append(note)
                room -= estimate_tokens(note)
        return Part((*(piece.excerpt for piece in pieces), *related, *priority_docs.fit(docs, room)), tuple(notes))

    def _notes(self, paths: Collection[str]) -> Iterator[str]:
        files = self._change.files
        listings = {
            "Changed with no edit to the text": [f"{file.path} ({describe(file)})" for file in files if not file.hunks],
            "Changed too, and reviewed separately": [f.path for f in files if f.hunks and f.path not in paths],
            "Changed too, and not shown": [f"{file.path} ({file.reason})" for file in self._change.left_out],
        }
        for title, names in listings.items():
            if names:
                more = f", and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
                yield f"{title}: {', '.join(names[:_MAX_LISTED])}{more}."


def _read(repo: Repo, change: Change, trees: Trees) -> tuple[list[Edited], dict[str, str]]:
    """Each changed file analysed, and the new texts."""
    edited, texts, chars = [], {}, 0
    deadline = time.monotonic() + _ANALYSIS_SECONDS
    for start in range(0, len(change.files), _FILES_AT_ONCE):
        files = change.files[start : start + _FILES_AT_ONCE]
        readable = [file for file in files if file.hunks and SYMLINK_MODE not in (file.old_mode, file.new_mode)]
        ids = [blob for file in readable for blob in (file.old_blob, file.new_blob) if blob]
        blobs = repo.blobs(ids if chars < _MAX_ANALYSED_CHARS else (), MAX_PARSED_CHARS)
        for file in files:
            old, new = (
                "" if blob is None else decode(blobs[blob]) if blob in blobs else None
                for blob in (file.old_blob, file.new_blob)
            )
            edited.append(analyse(file, old, new if time.monotonic() < deadline else None, trees))
            if new:
                texts[file.path] = new
            chars += len(old or "") + len(new or "")
    return edited, texts


def _links(traced: Trace) -> Iterator[tuple[str, str]]:
    for symbol in traced.symbols:
        users = {hit.path for hit in traced.hits(symbol.term) if (hit.path, hit.line) in traced.added}
        yield from ((symbol.origin, user) for user in sorted(users))


def _touched(traced: Trace, leads: Sequence[Sequence[Place]]) -> Iterator[Touched]:
    seen = set()
    for symbol, places in zip(traced.symbols[:_MAX_TOUCHED], leads, strict=False):
        name = symbol.definition.qualified
        if (key := (name, symbol.how, symbol.language.family == "c" or symbol.origin)) not in seen:
            seen.add(key)  # A C function is in both its header and its source file.
            uses = [Site(place.path, place.line) for place in places if place.is_use]
            yield Touched(name, symbol.origin, symbol.how, tuple(uses[:8]), len(uses))


def _limits(change: Change, edited: Sequence[Edited], traced: Trace) -> Iterator[str]:
    if unparsed := [file.file.path for file in edited if file.is_unparsed]:
        yield f"Too large to trace: {count(len(unparsed), 'changed file')}, such as {unparsed[0]}."
    if traced.untraced:
        yield f"Only {MAX_SYMBOLS} changed definitions were traced to their uses; {traced.untraced:,} more were not."
    crowded = sorted({s.term for s in traced.symbols if s.changes_contract} & traced.found.crowded)
    if crowded:
        yield f"Only the nearest uses of {count(len(crowded), 'common name')} were checked, such as `{crowded[0]}`."
    clipped = [f.path for f in change.files if any(len(n.text) > MAX_CHANGED_WIDTH for n in f.changed_lines() if n.new)]
    if clipped:
        yield f"Very long lines were cut in {count(len(clipped), 'file')}, such as {clipped[0]}."
