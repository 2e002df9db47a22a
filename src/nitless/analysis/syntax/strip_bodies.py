"""Empty the function bodies that are not needed, before parsing. C files are long, and parsing is the slowest step.

A regular expression can do this only for C: it has no multi-line strings, and its functions close in the first column.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence

from nitless.analysis.languages.table import Language

_BODY = re.compile(r"\)\s{0,4}\{\r?\n((?>(?:[ \t].*+|\r|\w+:\r?)?\n)++)")  # Indented lines, blank ones and labels.
_SHORT_FILE = 10_000


def can_strip_bodies(language: Language, text: str) -> bool:
    return "plain_bodies" in language.traits and len(text) > _SHORT_FILE


def strip_bodies(text: str, wanted: Sequence[int]) -> str:
    """Empty each function that holds none of the sorted `wanted` lines, in it or before it. Line numbers are kept."""
    pieces, done, line, previous = [], 0, 1, 0
    for found in _BODY.finditer(text):
        before, body = text[done : found.start(1)], found[1]
        last = line + before.count("\n") + body.count("\n")
        is_wanted = bisect_right(wanted, previous) < bisect_right(wanted, last)
        is_closed = text.startswith("}", found.end())
        is_whole = is_closed and body.count("{") == body.count("}") and body.count("/*") == body.count("*/")
        pieces += [before, "\n" * body.count("\n") if is_whole and not is_wanted else body]
        done = found.end()
        line, previous = last, last if is_closed else previous
    return "".join((*pieces, text[done:]))
