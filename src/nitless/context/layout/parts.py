"""Build one request's part. Tokens go to the diff, a reserve for priority docs, related code, then the docs again."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from nitless.analysis.tracing.head_code import HeadCode
from nitless.config.settings import Settings
from nitless.context.layout import priority_docs
from nitless.context.layout.numbered_lines import describe
from nitless.context.layout.packing import Packer
from nitless.context.layout.splitting import DiffPiece, cost, total_cost, widen
from nitless.context.layout.whole_code import show_whole
from nitless.context.ranking.locations import RankedLocation
from nitless.core.change import Change
from nitless.core.context import Excerpt, Part
from nitless.core.text import CHARS_PER_TOKEN, clip, estimate_tokens

_MAX_LISTED = 30


class PartBuilder(Struct, kw_only=True):
    """Builds the parts of one review from its diff pieces, ranked locations and priority docs."""

    code: HeadCode
    change: Change
    settings: Settings
    tokens: int
    locations: Sequence[RankedLocation]
    crowded: Collection[str]  # The names with more uses than `locations` has.
    docs: Sequence[Excerpt]
    shown_docs: Collection[str]  # These are in the prompt in full already.

    def build(self, pieces: Sequence[DiffPiece], *, is_first: bool) -> Part:
        paths = {piece.excerpt.path for piece in pieces}
        if not is_first and all(piece.edited.file.is_low_priority for piece in pieces):
            # No related code, to save tokens.
            return Part(tuple(piece.excerpt for piece in pieces), is_low_priority=True)
        room = self.tokens - total_cost(pieces)
        notes = [clip(note, room // 8 * CHARS_PER_TOKEN) for note in self._other_files(paths) if room > 200]
        room -= sum(map(estimate_tokens, notes))

        new_files = {p.excerpt.path for p in pieces if p.is_whole and p.edited.file.status == "added"}
        docs = [doc for doc in self.docs if doc.path not in new_files]
        reserved = min(sum(map(cost, docs)), int(self.tokens * priority_docs.RESERVED_SHARE), room)
        whole_docs = [doc.path for doc in priority_docs.fit(docs, reserved) if priority_docs.is_whole(doc)]

        lines = {path: self.code.masked_lines(path) for path in paths if self.code.has_read(path)}
        before = total_cost(pieces)
        shown = widen(pieces, lines, (room - reserved) // 2)
        whole = show_whole(self.code, pieces, shown, (room - reserved) // 2 - (total_cost(pieces) - before))
        room -= total_cost(pieces) - before

        # A file that was only moved has no part of its own, so its related code goes in the first part.
        origins = paths | {file.path for file in self.change.files if is_first and not file.hunks}
        locations = [location for location in self.locations if location.origin in origins]
        packer = Packer(self.code, self.settings, shown, {*self.shown_docs, *whole_docs})
        related = packer.pack(locations, room - reserved - min(100, room // 8))
        room -= sum(map(cost, related))
        in_full = [f"Shown in full: {', '.join(whole[:_MAX_LISTED])}."] if whole else []
        for note in (*packer.left_out(locations, self.crowded), *in_full):
            if estimate_tokens(note) <= room - reserved:
                notes.append(note)
                room -= estimate_tokens(note)
        return Part((*(piece.excerpt for piece in pieces), *related, *priority_docs.fit(docs, room)), tuple(notes))

    def _other_files(self, paths: Collection[str]) -> Iterator[str]:
        """Notes on the changed files whose diff is not in this part."""
        files = self.change.files
        listings = {
            "Changed, with no lines to show": [f"{file.path} ({describe(file)})" for file in files if not file.hunks],
            "Changed too, and reviewed separately": [f.path for f in files if f.hunks and f.path not in paths],
            "Changed too, and not shown": [f"{file.path} ({file.reason})" for file in self.change.left_out],
        }
        for title, names in listings.items():
            if names:
                more = f", and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
                yield f"{title}: {', '.join(names[:_MAX_LISTED])}{more}."
