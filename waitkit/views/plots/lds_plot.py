"""LDS against time: a strip for each wave, with its accesses from issue to retirement."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from waitkit.views import colours
from waitkit.views.code.scene import Heading
from waitkit.views.plots import axes

_GAP = 0.16  # between two strips, as a share of one
_COLOURS = {
    "copy": colours.of_counter("vmcnt"),
    "write": colours.BETTER,
    "read": colours.of_counter("lgkmcnt"),
    "atomic": colours.WORSE,
}
_LABELS = {"copy": "fill by DMA", "write": "write", "read": "read", "atomic": "atomic"}


class RaceMark(NamedTuple):
    """One of the two accesses of a race."""

    wave: int
    start: float
    end: float
    low: int
    high: int
    label: str


def lds(
    accesses: pd.DataFrame, waves: Sequence[int], race: Sequence[RaceMark], heading: Heading, ax: Axes | None
) -> Axes:
    """`accesses` has wave, kind, start, end, low, high and is_known. Time is such that barrier N stands at N."""
    ax = axes.prepared(ax, 1.5 + 1.15 * max(len(waves), 1))
    if accesses.empty:
        axes.say(ax, "no LDS access was followed")
        ax.set(xticks=[], yticks=[])
        return axes.finish(ax, heading, "", "")
    size, last = accesses["high"].max(), accesses["end"].max()
    bases = {wave: (len(waves) - 1 - row) * size * (1 + _GAP) for row, wave in enumerate(waves)}
    axes.boxes(ax, [(0, last, base, base + size) for base in bases.values()], facecolor=colours.LOOP)
    keys = []
    for kind, colour in _COLOURS.items():
        for is_known, rows in accesses[accesses["kind"] == kind].groupby("is_known"):
            base = rows["wave"].map(bases)
            corners = pd.concat([rows["start"], rows["end"], base + rows["low"], base + rows["high"]], axis=1)
            look = {"alpha": 0.7 if is_known else 0.2}
            axes.boxes(ax, corners.to_numpy(), facecolor=colour, **look)
            keys.append(axes.swatch(_LABELS[kind] + ("" if is_known else ", at most"), colour, **look))
    if barriers := range(1, int(last) + 1):
        ax.vlines(barriers, 0, max(bases.values()) + size, color=colours.BARRIER, linewidth=0.9)
        keys.append(axes.marker("barrier", "|", colours.BARRIER, markersize=10))
    marks = [mark for mark in race if mark.wave in bases]
    for number, (wave, start, end, low, high, label) in enumerate(marks):
        low_edge, high_edge = bases[wave] + low, bases[wave] + high
        axes.boxes(ax, [start, end, low_edge, high_edge], facecolor="none", edgecolor=colours.HAZARD, linewidth=1.8)
        ax.plot((start + end) / 2, (low_edge + high_edge) / 2, "oD"[number], color=colours.HAZARD, ms=5, zorder=4)
        keys.append(axes.marker(label, "oD"[number], colours.HAZARD))
    for wave, base in bases.items():
        middle, system = (0, base + size / 2), ("axes fraction", "data")
        ax.annotate(f"wave {wave}", middle, (-8, 0), system, "offset points", ha="right", va="center", size=9)
    ticks = {base + byte: f"{byte:,}" for base in bases.values() for byte in (0, size)}
    ax.set_yticks(list(ticks), list(ticks.values()))
    for tick in ax.get_yticklabels():  # each within its lane, or those of two waves meet on short axes
        tick.set_verticalalignment("bottom" if tick.get_text() == "0" else "top")
    ax.set(xlim=(0, last * 1.01), ylim=(-size * _GAP / 2, max(bases.values()) + size * (1 + _GAP / 2)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes.finish(ax, heading, "barriers passed, on one path (order, not cycles)", "byte of LDS", keys)
