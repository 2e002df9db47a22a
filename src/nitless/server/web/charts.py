"""Lay out a bar chart. Every measure is a percentage, so the drawing stretches and its text does not."""

import math
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

_TICKS = 4
_GAP = 0.28


class Bar(Struct, frozen=True):
    """One series' rectangle in a column."""

    series: str
    x: float
    y: float
    width: float
    height: float


class Column(Struct, frozen=True):
    """The stacked bars above one label of the x axis."""

    x: float
    width: float
    label: str
    tooltip: str
    bars: tuple[Bar, ...]


class Chart(Struct, frozen=True):
    """A laid-out bar chart. `ticks` are (y, label) pairs, and `limit` is the y of the cap's line."""

    series: tuple[str, ...]
    columns: tuple[Column, ...]
    ticks: tuple[tuple[float, str], ...]
    limit: float | None

    @property
    def is_empty(self) -> bool:
        return not any(column.bars for column in self.columns)

    @property
    def labelled(self) -> tuple[Column, ...]:
        """The columns that get an axis label: few enough to fit a phone, and always the last one."""
        step = 1 if len(self.columns) <= 7 else math.ceil(len(self.columns) / 5)
        return self.columns[::-step][::-1]


def stacked(
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
    show: Callable[[float], str],
    *,
    least_step: float = 1,
    limit: float | None = None,
) -> Chart:
    """A `limit` is drawn as a line, unless it is so far off that it would flatten the bars."""
    tallest = max(map(sum, zip(*series.values(), strict=True)))
    limit = limit if limit and limit <= 5 * tallest else None
    step = _round_step(max(max(tallest, limit or 0) / _TICKS, least_step))
    steps = max(math.ceil(max(tallest, limit or 0) / step), 1)
    scale, width = 100 / (step * steps), 100 / len(labels)
    columns = []
    for index, label in enumerate(labels):
        x, y, bars = index * width, 100.0, []
        for name, values in series.items():
            if height := values[index] * scale:
                y -= height
                bars.append(Bar(name, x + width * _GAP / 2, y, width * (1 - _GAP), height))
        tooltip = ", ".join(f"{show(values[index])} {name}" for name, values in series.items())
        columns.append(Column(x, width, label, tooltip, tuple(bars)))
    ticks = tuple((100 - n * step * scale, show(n * step).removesuffix(".00")) for n in range(steps + 1))
    return Chart(tuple(series), tuple(columns), ticks, None if limit is None else 100 - limit * scale)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
