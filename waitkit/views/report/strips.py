"""The report's figure: a strip for each policy or processor, with a mark for each function at its change in cycles.

The page draws it as SVG in the theme's own colours, which needs no plotting library and lets each mark name itself.
"""

from collections.abc import Mapping, Sequence
from math import asinh, log1p
from statistics import median
from typing import NamedTuple, get_args

from waitkit.studies import totals
from waitkit.studies.diff.effects import Effect
from waitkit.studies.diff.results import FunctionRow
from waitkit.studies.diff.sides import grouped
from waitkit.support.text import counted
from waitkit.views.code.words import clipped
from waitkit.views.report.words import cycles_change, percent, whereabouts

_LEFT, _RIGHT = 21.0, 79.0  # percent of the width; the names of the extremes stand outside
_TICKS_APART = 6.0  # likewise
_HEIGHT = 170  # pixels, which the strips share
_LEAST_STRIP = 44
_MARGIN = 9  # between a strip's edge and its marks
_NAME_LINE = 14
_LEAST_CHANGE = 0.01  # percent
_ORDER: tuple[Effect, ...] = get_args(Effect)


class Mark(NamedTuple):
    x: float  # percent of the width
    y: int  # pixels
    effect: Effect
    tooltip: str
    label: str = ""
    is_label_left: bool = False


class Strip(NamedTuple):
    name: str
    top: int
    marks: list[Mark]


class Figure(NamedTuple):
    caption: str
    strips: list[Strip]
    height: int
    ticks: list[tuple[float, str]]
    zero: float
    legend: list[tuple[Effect, int]]


class _Axis:
    """Linear up to the usual change and logarithmic beyond, so that one outlier does not squeeze all the others."""

    def __init__(self, changes: Sequence[float]) -> None:
        self._knee = median([abs(change) for change in changes if abs(change) >= _LEAST_CHANGE] or [1.0])
        reach = self._knee / 2
        self._ends = self._scaled(min(-reach, *changes)), self._scaled(max(reach, *changes))

    def _scaled(self, change: float) -> float:
        return asinh(change / self._knee)

    def place(self, change: float) -> float:
        low, high = self._ends
        return round(_LEFT + (_RIGHT - _LEFT) * (self._scaled(change) - low) / (high - low), 1)

    def ticks(self) -> list[tuple[float, str]]:
        chosen = {self.place(0): "no change"}
        sizes = (digit * 10.0**power for digit in (1, 5, 2) for power in range(4, -3, -1))
        for change in (sign * size for size in sizes for sign in (-1, 1)):
            x = self.place(change)
            is_free = all(abs(x - other) >= _TICKS_APART for other in chosen)
            if is_free and _LEFT - _TICKS_APART <= x <= _RIGHT + _TICKS_APART and change > -100:
                chosen[x] = f"{change:+,g}%"
        return sorted(chosen.items())


def by_processor(rows: Sequence[FunctionRow]) -> Figure | None:
    return figure(grouped(rows, lambda row: row.mcpu or ""))


def figure(groups: Mapping[str, Sequence[FunctionRow]]) -> Figure | None:
    """Return the figure of the named groups of functions, or None if none has cycles for equal work."""
    shown = {name: own for name, rows in groups.items() if (own := totals.of_equal_work(rows))}
    rows = [row for own in shown.values() for row in own]
    if not rows:
        return None
    axis = _Axis([row.change_percent or 0 for row in rows])
    height = max(_LEAST_STRIP, _HEIGHT // len(shown)) if len(rows) > len(shown) else _LEAST_STRIP
    strips = [
        Strip(clipped(name, 100), number * height, _marks(own, axis, number * height, height))
        for number, (name, own) in enumerate(shown.items())
    ]
    caption = "Change in the modelled cycles of each function"
    caption += "; longer ones stand higher" if len(rows) > len(shown) else ""
    if left_out := sum(map(len, groups.values())) - len(rows):
        caption += f". Not shown: {counted(left_out, 'function')} of unequal work"
    effects = [row.effect for row in rows]
    legend = [(effect, effects.count(effect)) for effect in _ORDER if effect in effects]
    return Figure(caption, strips, height * len(strips), axis.ticks(), axis.place(0), legend)


def _marks(rows: Sequence[FunctionRow], axis: _Axis, top: int, height: int) -> list[Mark]:
    """The marks that matter most come last, and so lie on top. Of unchanged ones that coincide, one is enough."""
    sizes = [log1p(row.cycles_before or 0) for row in rows]
    least, spread = min(sizes), max(sizes) - min(sizes)
    bottom, room = top + height - _MARGIN, height - 2 * _MARGIN - _NAME_LINE
    by_change = sorted(rows, key=lambda row: row.change_percent or 0)
    ends = [(by_change[0], -1), (by_change[-1], 1)]
    named = [row for row, sign in ends if sign * (row.change_percent or 0) >= _LEAST_CHANGE or len(rows) == 1]
    marks: dict[object, Mark] = {}
    for number, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        change = row.change_percent or 0
        x, y = axis.place(change), round(bottom - room * ((size - least) / spread if spread else 0.5))
        tooltip = f"{whereabouts(row)}: {cycles_change(row)}, {row.effect}"
        label = f"{clipped(row.function, 20)} {percent(change)}" if any(row is end for end in named) else ""
        key = (x, y) if row.effect == "same" and not label else number
        marks[key] = Mark(x, y, row.effect, tooltip, label, change < 0)
    return sorted(marks.values(), key=lambda mark: -_ORDER.index(mark.effect))
