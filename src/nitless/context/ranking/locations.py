"""The locations that are ranked, and how their scores are spread over files."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from nitless.analysis.paths import is_test

# Scores run to about 100, for a use of something that is gone.
_STRONG = 30  # From here up, a location may well be broken.
MIN_SCORE = 8  # Below this, it is not shown.


class RankedLocation(Struct):
    """A line outside the diff, with a score for how much the model needs to see it."""

    path: str
    line: int
    score: float
    why: str
    topic: str  # The name whose search found it.
    origin: str  # The changed file that the name is from.
    whole: bool = False  # Show the whole definition that starts here.
    is_type: bool = False  # The definition is a type, so show its members without their bodies.
    is_use: bool = False
    is_strong: bool = False


def diversify(locations: Iterable[RankedLocation], decay: float) -> list[RankedLocation]:
    """Lower each score by its rank, and more if its file has a better location. The best test ranks at least second."""
    ordered, in_file = sorted(locations, key=lambda location: -location.score), Counter[str]()
    for location in ordered:
        location.is_strong = location.score >= _STRONG
        location.score /= 1 + 0.35 * in_file[location.path]
        in_file[location.path] += 1
    ordered.sort(key=lambda location: -location.score)
    first_test = next((location for location in ordered if is_test(location.path)), None)
    for index, location in enumerate(ordered):
        location.score /= 1 + decay * (min(index, 1) if location is first_test else index)
    return ordered
