"""Plots of modelled cycles: over time, by cause, over latency and against measurements."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from waitkit.views import colours
from waitkit.views.code.scene import Heading
from waitkit.views.code.words import amount, clipped
from waitkit.views.plots import axes

_STATES = {
    "run": ("running", "#D5DAE0"),
    "barrier": ("at a barrier", colours.BARRIER),
    "queue": ("memory queue full", "#98A1AB"),
    "drain": ("draining at the end", "#F3EEE2"),
}
_BAND = 1.25
_TOO_CLOSE = 0.02


def timeline(events: pd.DataFrame, window: tuple[float, float], heading: Heading, ax: Axes | None) -> Axes:
    """A bar for each wave's state and, under it, a line for each counter while it has an operation in flight."""
    waves = events.drop_duplicates("wave").sort_values("wave")
    entries = len(events.drop_duplicates(["kind", "counter"]))
    ax = axes.prepared(ax, max(3.0, 1.5 + 0.36 * len(waves), 1.5 + 0.2 * entries))
    events = events.assign(row=events["wave"].map({wave: row for row, wave in enumerate(waves["wave"])}))
    keys = []

    def draw(part: pd.DataFrame, top: float, bottom: float, label: str, colour: str) -> None:
        corners = np.column_stack([part["start"], part["end"], part["row"] + top, part["row"] + bottom])
        axes.boxes(ax, corners, facecolor=colour, label=label)

    states = [(*look, events[events["kind"] == kind]) for kind, look in _STATES.items()]
    waits = events[events["kind"] == "wait"].fillna({"counter": "a counter"})
    states[1:1] = [
        (f"waiting on {name}", colours.of_counter(name), waits[waits["counter"] == name])
        for name in colours.in_order(set(waits["counter"]))
    ]
    for label, colour, part in states:
        if len(part):
            draw(part, -0.42, 0.08, label, colour)
            keys.append(axes.swatch(label, colour))
    flights = events[events["kind"] == "flight"]
    names = colours.in_order(set(flights["counter"]))
    for lane, name in enumerate(names):
        pitch, colour = 0.33 / max(len(names), 3), colours.of_counter(name)
        top = 0.13 + lane * pitch
        draw(flights[flights["counter"] == name], top, top + 0.55 * pitch, f"in flight on {name}", colour)
        keys.append(axes.marker(f"in flight on {name}", "", colour, linestyle="-", linewidth=2))
    axes.name_rows(ax, [f"{wave} ({group})" for wave, group in zip(waves["wave"], waves["workgroup"], strict=True)])
    ax.set_xlim(*window)
    ax.xaxis.set_major_formatter(axes.thousands())
    if events.empty:
        axes.say(ax, "no wave runs at this time")
    return axes.finish(ax, heading, "modelled time (shader cycles)", "wave (workgroup)", keys)


def stalls(table: pd.DataFrame, by: str, lifetime: float, heading: Heading, ax: Axes | None) -> Axes:
    """`table` has a row for each cause, and a column of cycles for each counter."""
    ax = axes.prepared(ax, max(2.4, 1.5 + 0.27 * len(table)))
    keys = axes.stacked_rows(ax, table, [f"{amount(total)} ({total / lifetime:.1%})" for total in table.sum(axis=1)])
    if table.empty:
        axes.say(ax, "no wait stalls")
    return axes.finish(ax, heading, "modelled stall (cycles per wave, and share of its lifetime)", by, keys)


def _hidden_by(table: pd.DataFrame, index: int) -> list[str]:
    """A remark for the legend, if a line lies too close to an earlier one for the eye."""
    earlier = table.iloc[:, :index]
    distances = (earlier.rdiv(table.iloc[:, index], axis=0) - 1).abs().max()
    if not (distances < _TOO_CLOSE).any():
        return []
    how = f"within {max(distances.min(), 0.001):.1%} of" if distances.min() else "the same as"
    return axes.broken(f"({how} {distances.idxmin()})", 30)


def sweep(table: pd.DataFrame, heading: Heading, ax: Axes | None) -> Axes:
    """`table` has a row for each scale of latency, and a column of cycles for each line to draw."""
    labels = [axes.broken(str(name), 30) + _hidden_by(table, index) for index, name in enumerate(table)]
    ax = axes.prepared(ax, max(3.8, 1.6 + 0.2 * sum(map(len, labels))))
    keys: list[axes.Key] = []
    # Each line is thinner than those below it, with smaller hollow markers, so that lines which coincide all show.
    weights = np.linspace(1, 0, len(labels)) if len(labels) > 1 else [0.2]
    looks = zip(cycle(colours.SERIES), cycle("os^Dv"), cycle(("-", "--", ":", "-.")))
    for name, label, weight, (colour, shape, dashes) in zip(table, labels, weights, looks, strict=False):
        (line,) = ax.plot(table.index, table[name], color=colour, marker=shape, linestyle=dashes)
        line.set(linewidth=1 + 1.6 * weight, markersize=4 + 7 * weight, markerfacecolor="none")
        keys.append(("\n".join(label), line))
    if table.index.min() <= 1 <= table.index.max():
        keys.append(("the model's latency", ax.axvline(1, color=colours.RULE, linewidth=3, zorder=0.8)))
    ax.margins(y=0.1)
    ax.yaxis.set_major_formatter(axes.thousands())
    axes.grid(ax, "y")
    return axes.finish(ax, heading, "memory latency (multiple of the model's)", "modelled cycles per wave", keys)


def validation(points: pd.DataFrame, unit: str, heading: Heading, ax: Axes | None) -> Axes:
    """`points` has series, measured and modelled."""
    ax = axes.prepared(ax, 4.8, 7.6)
    keys: list[axes.Key] = []
    for (name, part), colour, shape in zip(points.groupby("series", sort=False), cycle(colours.SERIES), cycle("os^Dv")):
        (dots,) = ax.plot(part["measured"], part["modelled"], shape, color=colour, markersize=5, zorder=3)
        dots.set(markerfacecolor=colours.mixed(colour, 0.35), markeredgewidth=0.9)
        keys.append((str(name), dots))
    values = points[["measured", "modelled"]].to_numpy()
    ends = [values.min() / 1.6, values.max() * 1.6] if len(points) else [1, 10]
    band = ax.fill_between(ends, [end * (2 - _BAND) for end in ends], [end * _BAND for end in ends], linewidth=0)
    band.set_facecolor(colours.LOOP)
    keys += [("exact", ax.plot(ends, ends, color=colours.MUTED, linewidth=0.8)[0]), (f"within {_BAND - 1:.0%}", band)]
    ax.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 3) if ends[1] < 2000 * ends[0] else (1,)))
        axis.set_major_formatter(axes.thousands())
        axis.set_minor_formatter(NullFormatter())
    return axes.finish(ax, heading, f"measured {unit}", f"modelled {unit}", keys)


def traced_stalls(table: pd.DataFrame, heading: Heading, ax: Axes | None) -> Axes:
    """`table` has a row for each wait, with its measured and modelled stall."""
    ax = axes.prepared(ax, max(2.4, 1.5 + 0.32 * len(table)))
    keys = []
    for name, offset, colour in (("measured", -0.19, colours.BARRIER), ("modelled", 0.19, "#AEB6BF")):
        ax.barh([row + offset for row in range(len(table))], table[name], 0.36, color=colour, label=name)
        keys.append(axes.swatch(name, colour))
    axes.name_rows(ax, [clipped(name, 46) for name in table.index])
    ax.xaxis.set_major_formatter(axes.thousands())
    axes.grid(ax, "x")
    if table.empty:
        axes.say(ax, "no waits")
    return axes.finish(ax, heading, "stall (cycles per wave)", "wait", keys)
