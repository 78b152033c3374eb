"""What every plot shares: its axes, heading and legend. Nothing here touches matplotlib's global settings."""

from collections.abc import Sequence
from textwrap import wrap
from typing import Literal, cast

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from waitkit.views import colours
from waitkit.views.code.scene import Heading
from waitkit.views.code.words import clipped, wrapped

WIDTH = 9.0  # inches
SMALL = 8.5  # points

Key = tuple[str, Artist]


def prepared(ax: Axes | None, height: float = 3.4, width: float = WIDTH) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(colours.MUTED)
    ax.tick_params(labelsize=SMALL, color=colours.MUTED)
    ax.set_axisbelow(True)
    return ax


def width_of(ax: Axes) -> float:
    """In points, before a layout engine has made room for the labels."""
    return float(ax.bbox.width * 72 / ax.figure.dpi)


def finish(ax: Axes, heading: Heading, x: str, y: str, keys: Sequence[Key] = ()) -> Axes:
    """The heading stands above the axes and the legend beside them, where neither can cover data."""
    is_named = isinstance(ax.yaxis.get_major_locator(), FixedLocator)
    # Long names of rows push the axes, and with them the heading, to the right.
    names = [line for label in ax.get_yticklabels() for line in label.get_text().splitlines()] if is_named else []
    room = width_of(ax) - 0.55 * SMALL * max(map(len, names), default=0) * 0.8
    details = "\n".join(wrapped(heading.details, max(20, int(room / (0.55 * SMALL)))))
    ax.annotate(
        details, (0, 1), (0, 6), "axes fraction", "offset points", size=SMALL, color=colours.MUTED, parse_math=False
    ).set_verticalalignment("bottom")
    pad = 9 + 1.2 * SMALL * len(details.splitlines())
    width = max(20, int(room / 7.4))
    title = "\n".join(wrap(clipped(heading.title, 2 * width - 12), width))
    ax.set_title(title, x=0, y=1, ha="left", va="bottom", size=11, weight="bold", pad=pad, parse_math=False)
    ax.set_xlabel(x, size=9, parse_math=False)
    ax.set_ylabel(y, size=9, parse_math=False)
    if keys:
        handles = [handle for _, handle in keys]
        legend = ax.legend(handles, ["-"] * len(keys), loc="upper left", bbox_to_anchor=(1.01, 1), fontsize=SMALL)
        legend.set(frame_on=False)
        # Set afterwards, since matplotlib drops a label that starts with an underscore, as mangled names do.
        for text, (label, _) in zip(legend.get_texts(), keys, strict=True):
            text.set(text=label, parse_math=False)
    return ax


def say(ax: Axes, message: str) -> None:
    """Why there is nothing to see."""
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=colours.MUTED)


def grid(ax: Axes, axis: Literal["x", "y", "both"]) -> None:
    ax.grid(axis=axis, color=colours.RULE, linewidth=0.5)


def thousands() -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value:,.10g}".replace("-", "\N{MINUS SIGN}"))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """One row for each name, the first on top."""
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def swatch(label: str, colour: str, **look: object) -> Key:
    patch = Patch(facecolor=colour, linewidth=0.6, edgecolor="none")
    patch.set(**look)
    return label, patch


def marker(label: str, shape: str, colour: str, **look: object) -> Key:
    line = Line2D([], [], marker=shape, color=colour, linestyle="none", markersize=6)
    line.set(**look)
    return label, line


def counter_keys(names: Sequence[str]) -> list[Key]:
    """A counter that gfx12 renames has one entry for both names."""
    by_colour: dict[str, list[str]] = {}
    for name in names:
        by_colour.setdefault(colours.of_counter(name), []).append(name)
    return [swatch(" / ".join(same), colour) for colour, same in by_colour.items()]


def boxes(ax: Axes, corners: ArrayLike, **look: object) -> PolyCollection:
    """Rectangles from rows of left, right, bottom and top. One collection draws many times faster than `bar`."""
    outlines = np.reshape(corners, (-1, 4))[:, [[0, 2], [0, 3], [1, 3], [1, 2]]]
    shapes = PolyCollection(cast(Sequence[ArrayLike], outlines), linewidths=0)
    shapes.set(**look)
    ax.add_collection(shapes, autolim=False)
    return shapes


def stacked_rows(ax: Axes, table: pd.DataFrame, labels: Sequence[str]) -> list[Key]:
    """A bar for each row of `table`, in the colours of its columns, with a label at its end."""
    left = np.zeros(len(table))
    for name in table:
        ax.barh(range(len(table)), table[name], 0.68, left, color=colours.of_counter(str(name)), label=name)
        left = left + table[name].to_numpy()
    for row, (end, label) in enumerate(zip(left, labels, strict=True)):
        ax.annotate(label, (end, row), (4, 0), textcoords="offset points", va="center", size=SMALL)
    name_rows(ax, [clipped(name, 52) for name in table.index])
    ax.set_xlim(0, (left.max(initial=0) or 1) * 1.25)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))  # long names leave little room for long numbers
    ax.xaxis.set_major_formatter(thousands())
    grid(ax, "x")
    return counter_keys(list(table.columns))


def broken(label: str, width: int) -> list[str]:
    """A long name in at most three lines."""
    return wrap(clipped(label, 3 * width), width, max_lines=3, placeholder="…") or [""]
