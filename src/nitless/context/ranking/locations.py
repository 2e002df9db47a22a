"""A line outside the diff that may be worth showing."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from nitless.analysis.paths import is_test

# Scores run to about 100, for a use of something that is gone.
_STRONG = 30  # From here up, a place may well be broken.
WEAKEST = 8  # Below this, it is not shown.


class RankedLocation(Struct):
    """`topic` is the name that led here from the changed file `origin`. A `whole` place is shown to its end."""

    path: str
    line: int
    score: float
    why: str
    topic: str
    origin: str
    whole: bool = False
    is_use: bool = False
    is_strong: bool = False


def diversify(places: Iterable[RankedLocation], decay: float) -> list[RankedLocation]:
    """Each further place is worth less, most of all in a file that has one already. The first test is spared."""
    ordered, in_file = sorted(places, key=lambda place: -place.score), Counter[str]()
    for place in ordered:
        place.is_strong = place.score >= _STRONG
        place.score /= 1 + 0.35 * in_file[place.path]
        in_file[place.path] += 1
    ordered.sort(key=lambda place: -place.score)
    first_test = next((place for place in ordered if is_test(place.path)), None)
    for index, place in enumerate(ordered):
        place.score /= 1 + decay * (min(index, 1) if place is first_test else index)
    return ordered
