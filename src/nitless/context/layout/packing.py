"""Fill a part with the highest-ranked locations, up to the point where more would not help."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from nitless.analysis.paths import is_doc
from nitless.analysis.syntax.line_patterns import indent, is_comment
from nitless.analysis.tracing.head_code import HeadCode
from nitless.config.settings import Settings
from nitless.context.layout.numbered_lines import MAX_WIDTH, headers, numbered, statement_end
from nitless.context.ranking.locations import MIN_SCORE, RankedLocation
from nitless.core.context import Excerpt
from nitless.core.text import CHARS_PER_TOKEN, count

_BACKGROUND_TOKENS = 4500  # The most for locations that are not `is_strong`.
_MARGIN_TOKENS = 3500  # Past this, a strong location gets no surrounding lines.
_MAX_TOKENS = 7500  # The most for all locations.
_DEFINITION_LINES = 30
_TYPE_LINES = 300  # How far a type is read for its members.
_RESULT_LINES = 12  # How far below a call the use of its result is looked for.
_ASSIGNED = re.compile(r"(\w+)(?:, \w+)*(?:: [\w.<>\[\]]+)? :?= ")
_MAX_LOCATIONS = 600
_BATCH_SIZE = 15
_MAX_REASONS = 3
_MAX_NOTES = 8
_HEADING_CHARS = 24


class Packer:
    """Turns ranked locations into excerpts for one part, within a number of tokens."""

    def __init__(
        self, code: HeadCode, settings: Settings, shown: Mapping[str, set[int]], skip: Collection[str]
    ) -> None:
        """`shown` holds the lines that the diff has already. The documents in `skip` are in the prompt in full."""
        self._code, self._settings, self._shown, self._skip = code, settings, shown, skip
        self._lines: dict[str, set[int]] = {}
        self._reasons: dict[str, list[str]] = {}
        self._files = Counter[bool]()  # How many documents (True) and other files are shown.

    def pack(self, locations: Sequence[RankedLocation], tokens: int) -> list[Excerpt]:
        candidates = (at for at in locations if (at.is_strong or at.score >= MIN_SCORE) and not self._is_shown(at))
        best = sorted(candidates, key=lambda location: -location.score)[:_MAX_LOCATIONS]
        self._code.load(list(dict.fromkeys(location.path for location in best))[:_BATCH_SIZE])
        used = background = 0
        for index, location in enumerate(best):
            is_strong = location.is_strong
            room = min(tokens, _MAX_TOKENS) - used
            room = room if is_strong else min(room, _BACKGROUND_TOKENS - background)
            if room < 25 or self._is_shown(location) or not self._may_add_file(location.path):
                continue
            if not self._code.has_read(location.path):
                self._code.load(later.path for later in best[index : index + _BATCH_SIZE])
            for with_margin in (used < _MARGIN_TOKENS or not is_strong, False):
                numbers, cost = self._measure(location, with_margin)
                if numbers and cost <= room:
                    self._add(location, numbers)
                    used += cost
                    background += cost * (not is_strong)
                    break
        return [self._excerpt(path) for path in self._lines]

    def left_out(self, locations: Sequence[RankedLocation], crowded: Collection[str]) -> Iterator[str]:
        unseen = {(at.topic, at.path, at.line) for at in locations if at.is_use and not self._is_shown(at)}
        totals = Counter(topic for topic, _, _ in unseen)
        topics = [topic for topic in dict.fromkeys(location.topic for location in locations) if totals[topic]]
        counts = [f"{'over ' * (topic in crowded)}{totals[topic]:,} of `{topic}`" for topic in topics[:_MAX_NOTES]]
        if rest := topics[_MAX_NOTES:]:
            counts.append(f"{sum(totals[topic] for topic in rest):,} of {count(len(rest), 'other name')}")
        if counts:
            yield f"Likely uses that are not shown: {', '.join(counts)}."

    def _is_shown(self, location: RankedLocation) -> bool:
        is_shown = any(location.line in lines.get(location.path, ()) for lines in (self._shown, self._lines))
        return is_shown or location.path in self._skip

    def _may_add_file(self, path: str) -> bool:
        limit = self._settings.max_related_docs if is_doc(path) else self._settings.max_related_files
        return path in self._lines or path in self._shown or self._files[is_doc(path)] < limit

    def _measure(self, location: RankedLocation, with_margin: bool) -> tuple[set[int], int]:
        """The new lines that showing a location adds, and their tokens. `with_margin` includes surrounding lines."""
        lines, line = self._code.lines(location.path), location.line
        if line > len(lines):
            return set(), 0
        if location.whole:
            first = line
            while first > max(line - 4, 1) and is_comment(lines[first - 2]):
                first -= 1
            numbers = set(range(first, statement_end(lines, line, _DEFINITION_LINES if with_margin else 2) + 1))
            if location.is_type and with_margin and (members := _members(lines, line)):
                numbers = {*range(first, line + 1), *members}
        else:
            margin = _margin(location) if with_margin else 0
            is_open = lines[line - 1].count("(") > lines[line - 1].count(")")
            last = max(line + margin, statement_end(lines, line, 8 if with_margin else 3) if is_open else line)
            if location.is_use and with_margin:
                last = max(last, _last_use_of_result(lines, line))
            numbers = set(range(max(line - margin, 1), min(last, len(lines)) + 1))
        numbers.update(headers(lines, line))
        numbers -= self._shown.get(location.path, set()) | self._lines.get(location.path, set())
        chars = sum(len(row) + 1 for row in numbered(lines, numbers, _width(location.path))) + 4
        chars += 0 if location.why in self._reasons.get(location.path, ()) else len(location.why) + 2
        chars += 0 if location.path in self._lines else len(location.path) + _HEADING_CHARS
        return numbers, -(-chars // CHARS_PER_TOKEN)

    def _add(self, location: RankedLocation, numbers: set[int]) -> None:
        if location.path not in self._lines and location.path not in self._shown:
            self._files[is_doc(location.path)] += 1
        self._lines.setdefault(location.path, set()).update(numbers)
        reasons = self._reasons.setdefault(location.path, [])
        if location.why not in reasons:
            reasons.append(location.why)

    def _excerpt(self, path: str) -> Excerpt:
        text = "\n".join(numbered(self._code.masked_lines(path), self._lines[path], _width(path)))
        return Excerpt("doc" if is_doc(path) else "code", path, "; ".join(self._reasons[path][:_MAX_REASONS]), text)


def _members(lines: Sequence[str], line: int) -> list[int]:
    """For a type too long to show whole, the first line of each member. Comments and docstrings are left out."""
    end = statement_end(lines, line, _TYPE_LINES)
    if end - line <= _DEFINITION_LINES // 2:
        return []
    body, in_docstring = [], False
    for number, text in enumerate(lines[line:end], line + 1):
        quotes = text.count('"""')
        if re.search(r"\w", text) and not (in_docstring or quotes or is_comment(text)):
            body.append(number)
        in_docstring ^= quotes == 1
    depth = indent(lines[body[0] - 1]) if body else 0
    if depth <= indent(lines[line - 1]) and body[1:]:  # A label such as `public:`.
        depth = indent(lines[body[1] - 1])
    return [number for number in body if indent(lines[number - 1]) <= depth][:_DEFINITION_LINES]


def _last_use_of_result(lines: Sequence[str], line: int) -> int:
    """The last nearby line that uses the variable to which a call's result is assigned.

    Those lines show what the caller expects of the result.
    """
    assigned = _ASSIGNED.search(lines[line - 1][:MAX_WIDTH])
    last = line
    for number, text in enumerate(lines[line : line + _RESULT_LINES] if assigned else (), line + 1):
        if text.strip() and indent(text) < indent(lines[line - 1]):
            break
        if assigned and assigned[1] in re.findall(r"\w+", text[:MAX_WIDTH]):
            last = number
    return last


def _margin(location: RankedLocation) -> int:
    if is_doc(location.path):
        return 1
    return 3 if location.is_strong or location.is_use else 2


def _width(path: str) -> int:
    return 1000 if is_doc(path) else MAX_WIDTH  # A paragraph is often one line.
