"""Fill a part with the best places, and stop when more would not help."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from nitless.analysis.paths import is_doc
from nitless.analysis.syntax.line_patterns import is_comment
from nitless.analysis.tracing.head_code import HeadCode
from nitless.config.settings import Settings
from nitless.context.layout.numbered_lines import MAX_WIDTH, headers, numbered, statement_end
from nitless.context.ranking.locations import WEAKEST, RankedLocation
from nitless.core.context import Excerpt
from nitless.core.text import CHARS_PER_TOKEN, count

# Tokens after which a kind of place is shown with less around it, or no longer shown.
_BACKGROUND_TOKENS = 2500
_ROOMY_TOKENS = 2500
_STRONG_TOKENS = 6000
_DEFINITION_LINES = 20
_MAX_PLACES = 600
_FILES_AT_ONCE = 15
_MAX_REASONS = 3
_MAX_NOTES = 8
_HEADING_CHARS = 24


class Packer:
    def __init__(
        self, code: HeadCode, settings: Settings, shown: Mapping[str, set[int]], skip: Collection[str]
    ) -> None:
        """`shown` holds the lines that the diff has already. The documents in `skip` are in the prompt in full."""
        self._code, self._settings, self._shown, self._skip = code, settings, shown, skip
        self._lines: dict[str, set[int]] = {}
        self._reasons: dict[str, list[str]] = {}
        self._files = Counter[bool]()  # How many documents (True) and other files are shown.

    def pack(self, places: Sequence[RankedLocation], tokens: int) -> list[Excerpt]:
        worthy = (place for place in places if (place.is_strong or place.score >= WEAKEST) and not self._has(place))
        best = sorted(worthy, key=lambda place: -place.score)[:_MAX_PLACES]
        self._code.load(list(dict.fromkeys(place.path for place in best))[:_FILES_AT_ONCE])
        used = background = 0
        for index, place in enumerate(best):
            is_strong = place.is_strong
            room = min(tokens, _STRONG_TOKENS) - used
            room = room if is_strong else min(room, _BACKGROUND_TOKENS - background)
            if room < 25 or self._has(place) or not self._may_open(place.path):
                continue
            if not self._code.has_read(place.path):
                self._code.load(later.path for later in best[index : index + _FILES_AT_ONCE])
            for is_roomy in (used < _ROOMY_TOKENS or not is_strong, False):
                numbers, price = self._price(place, is_roomy)
                if numbers and price <= room:
                    self._add(place, numbers)
                    used += price
                    background += price * (not is_strong)
                    break
        return [self._excerpt(path) for path in self._lines]

    def left_out(self, places: Sequence[RankedLocation], crowded: Collection[str]) -> Iterator[str]:
        unseen = {(place.topic, place.path, place.line) for place in places if place.is_use and not self._has(place)}
        totals = Counter(topic for topic, _, _ in unseen)
        topics = [topic for topic in dict.fromkeys(place.topic for place in places) if totals[topic]]
        said = [f"{'over ' * (topic in crowded)}{totals[topic]:,} of `{topic}`" for topic in topics[:_MAX_NOTES]]
        if rest := topics[_MAX_NOTES:]:
            said.append(f"{sum(totals[topic] for topic in rest):,} of {count(len(rest), 'other name')}")
        if said:
            yield f"Uses that are not shown: {', '.join(said)}."

    def _has(self, place: RankedLocation) -> bool:
        is_shown = place.line in self._shown.get(place.path, ()) or place.line in self._lines.get(place.path, ())
        return is_shown or place.path in self._skip

    def _may_open(self, path: str) -> bool:
        limit = self._settings.max_related_docs if is_doc(path) else self._settings.max_related_files
        return path in self._lines or path in self._shown or self._files[is_doc(path)] < limit

    def _price(self, place: RankedLocation, is_roomy: bool) -> tuple[set[int], int]:
        lines, line = self._code.lines(place.path), place.line
        if line > len(lines):
            return set(), 0
        if place.whole:
            first = line
            while first > max(line - 4, 1) and is_comment(lines[first - 2]):
                first -= 1
            numbers = set(range(first, statement_end(lines, line, _DEFINITION_LINES if is_roomy else 2) + 1))
        else:
            margin = _margin(place) if is_roomy else 0
            is_open = lines[line - 1].count("(") > lines[line - 1].count(")")
            last = max(line + margin, statement_end(lines, line, 8 if is_roomy else 3) if is_open else line)
            numbers = set(range(max(line - margin, 1), min(last, len(lines)) + 1))
        numbers.update(headers(lines, line))
        numbers -= self._shown.get(place.path, set()) | self._lines.get(place.path, set())
        chars = sum(len(row) + 1 for row in numbered(lines, numbers, _width(place.path))) + 4
        chars += 0 if place.why in self._reasons.get(place.path, ()) else len(place.why) + 2
        chars += 0 if place.path in self._lines else len(place.path) + _HEADING_CHARS
        return numbers, -(-chars // CHARS_PER_TOKEN)

    def _add(self, place: RankedLocation, numbers: set[int]) -> None:
        if place.path not in self._lines and place.path not in self._shown:
            self._files[is_doc(place.path)] += 1
        self._lines.setdefault(place.path, set()).update(numbers)
        reasons = self._reasons.setdefault(place.path, [])
        if place.why not in reasons:
            reasons.append(place.why)

    def _excerpt(self, path: str) -> Excerpt:
        text = "\n".join(numbered(self._code.lines(path), self._lines[path], _width(path)))
        return Excerpt("doc" if is_doc(path) else "code", path, "; ".join(self._reasons[path][:_MAX_REASONS]), text)


def _margin(place: RankedLocation) -> int:
    if is_doc(place.path):
        return 1
    return 3 if place.is_strong or place.is_use else 2


def _width(path: str) -> int:
    return 1000 if is_doc(path) else MAX_WIDTH  # A paragraph is often one line.
