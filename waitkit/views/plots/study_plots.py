"""Plots that set policies or builds against each other. Only safe code gets the colour of a gain."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from waitkit.support.verdicts import NOT_PROVED, SAFE, UNSAFE
from waitkit.views import colours
from waitkit.views.code.scene import Heading
from waitkit.views.code.words import amount, clipped
from waitkit.views.plots import axes

_COLOUR_OF = {UNSAFE: colours.HAZARD, NOT_PROVED: colours.MUTED}
_HATCH_OF = {
    verdict: {"hatch": hatch, "edgecolor": colours.mixed(_COLOUR_OF[verdict], 0.45)}
    for verdict, hatch in ((NOT_PROVED, "..."), (UNSAFE, "////"))
}
_FULL_COLOUR = 0.1  # a change smaller than this is never drawn at full strength
_DIGITS = 4  # of a change; one that rounds to nothing is drawn as none
_BEFORE = "#98A1AB"


def _drawn(change: float) -> float:
    """Return a change, or 0 for one too small to draw. To round any other here would round it twice."""
    return change if round(change, _DIGITS) else 0.0


def _percent(change: float) -> str:
    change = _drawn(change)
    digits = 1 if abs(change) >= 0.001 else 2
    return f"{change:+.{digits}%}".replace("-", "\N{MINUS SIGN}") if change else "same"


def _tint(change: float, largest: float) -> str:
    if not change:
        return colours.LOOP
    return colours.mixed(colours.BETTER if change < 0 else colours.WORSE, 0.14 + 0.5 * min(abs(change) / largest, 1))


def _remark(cell: dict[Any, Any], is_baseline: bool) -> str:
    """A cell's change. A verdict for which the policy is to blame stands in its place, so that it is no gain."""
    if cell["is_worse"]:
        return str(cell["verdict"])
    change = "baseline" if is_baseline else "" if pd.isna(cell["change"]) else _percent(cell["change"])
    change += " ?" if cell["inconclusive"] else ""
    return change if cell["verdict"] == SAFE else f"{change}\n{'' if is_baseline else 'still '}{cell['verdict']}"


def _look(cell: dict[Any, Any], largest: float) -> dict[str, Any]:
    if cell["is_worse"]:
        return {"facecolor": colours.PAPER, **_HATCH_OF[cell["verdict"]]}
    return {"facecolor": _tint(cell["change"], largest) if _is_coloured(cell) else colours.LOOP}


def _is_coloured(cell: dict[Any, Any]) -> bool:
    is_told = pd.notna(cell["change"]) and not cell["inconclusive"] and not cell["is_worse"]
    return bool(is_told and (cell["verdict"] == SAFE or cell["change"] > 0))


def _records(cells: pd.DataFrame) -> tuple[list[dict[Any, Any]], float, list[axes.Key]]:
    """The cells, the change that gets the full colour, and the legend."""
    records = cells.assign(change=cells["change"].map(_drawn)).to_dict("records")
    changes = [cell["change"] for cell in records if _is_coloured(cell)]
    keys = [axes.swatch("fewer", _tint(-0.6, 1))] if any(change < 0 for change in changes) else []
    keys += [axes.swatch("more", _tint(0.6, 1))] if any(change > 0 for change in changes) else []
    keys += [axes.swatch("? inconclusive", colours.LOOP)] if any(cells["inconclusive"]) else []
    caused = set(cells.loc[cells["is_worse"], "verdict"])
    keys += [axes.swatch(f"made {word}", colours.PAPER, **hatch) for word, hatch in _HATCH_OF.items() if word in caused]
    return records, max([_FULL_COLOUR, *map(abs, changes)]), keys


def policies(cells: pd.DataFrame, unit: str, heading: Heading, ax: Axes | None) -> Axes:
    """`cells` has policy, mcpu, value, change (against the first policy), verdict, inconclusive and is_worse."""
    names, processors = list(cells["policy"].unique()), list(cells["mcpu"].unique())
    ax = axes.prepared(ax, max(2.6, 1.5 + 0.62 * len(names)), max(8.0, 4.4 + 1.1 * len(processors)))
    records, largest, keys = _records(cells)
    for cell in records:
        x, y = processors.index(cell["mcpu"]), names.index(cell["policy"])
        ax.add_patch(Rectangle((x - 0.48, y - 0.46), 0.96, 0.92, linewidth=0, **_look(cell, largest)))
        label = ax.text(x, y, f"{amount(cell['value'])}\n{_remark(cell, y == 0)}".strip())
        label.set(ha="center", va="center", size=axes.SMALL, color=colours.INK)
        if cell["is_worse"]:
            label.set(color=_COLOUR_OF[cell["verdict"]], weight="bold")
            label.set_bbox({"facecolor": colours.PAPER, "linewidth": 0, "pad": 1.5})
    axes.name_rows(ax, ["\n".join(axes.broken(name, 34)) for name in names])
    ax.set_xticks(range(len(processors)), processors, parse_math=False)
    ax.set_xlim(-0.5, max(len(processors), 1) - 0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return axes.finish(ax, heading, f"processor (cells: {unit})", "policy", keys)


def policy_bars(cells: pd.DataFrame, unit: str, heading: Heading, ax: Axes | None) -> Axes:
    """The cells of one processor. Each bar is the change, since the values themselves would look equal."""
    ax = axes.prepared(ax, max(2.6, 1.5 + 0.46 * len(cells)))
    records, largest, keys = _records(cells)
    changes = cells["change"].fillna(0).tolist()
    for row, (cell, change) in enumerate(zip(records, changes, strict=True)):
        (bar,) = ax.barh(row, change, 0.68, edgecolor=_BEFORE, linewidth=0.6)
        bar.set(**_look(cell, largest))
        remark = _remark(cell, row == 0).replace("\n", ", ")
        label = ax.annotate(
            f"{amount(cell['value'])}\n{remark}", (max(change, 0), row), (5, 0), "data", "offset points"
        )
        label.set(va="center", size=axes.SMALL, color=_COLOUR_OF[cell["verdict"]] if cell["is_worse"] else colours.INK)
    axes.name_rows(ax, ["\n".join(axes.broken(name, 34)) for name in cells["policy"]])
    ax.axvline(0, color=colours.MUTED, linewidth=0.7)
    span = max(max(changes) - min(changes), 0.01)
    ax.set_xlim(min(changes) - 0.05 * span, max(changes) + 0.45 * span)
    _percent_axis(ax)
    return axes.finish(ax, heading, f"change in {unit}", "policy", keys)


def _percent_axis(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _outcome(pair: dict[Any, Any]) -> tuple[str, str, str]:
    """Its name, colour and marker."""
    verdict = pair["verdict"]
    if pair["is_worse"]:
        return f"after: made {verdict}", _COLOUR_OF[verdict], "X" if verdict == UNSAFE else "s"
    if pair["is_mended"]:
        return "after: mended", colours.MENDED, "P"
    if verdict != SAFE:
        return f"after: still {verdict}", colours.MUTED, "x" if verdict == UNSAFE else "d"
    if pair["inconclusive"]:
        return "after: inconclusive", colours.INK, "D"
    if not round(pair["after"] / (pair["before"] or 1) - 1, _DIGITS):
        return "after: same", colours.INK, "o"
    is_faster = pair["after"] < pair["before"]
    return ("after: faster", colours.BETTER, "<") if is_faster else ("after: slower", colours.WORSE, ">")


def _change_in_words(pair: dict[Any, Any]) -> str:
    change, verdict = _percent(pair["after"] / (pair["before"] or 1) - 1), pair["verdict"]
    if pair["is_worse"]:
        return UNSAFE if verdict == UNSAFE else f"{change}, {verdict}"
    return f"{change}, mended" if pair["is_mended"] else change if verdict == SAFE else f"{change}, still {verdict}"


def before_after(pairs: pd.DataFrame, heading: Heading, ax: Axes | None) -> Axes:
    """`pairs` has name, verdict, is_worse, is_mended, inconclusive, before, after, and the range from low to high."""
    ax = axes.prepared(ax, max(2.8, 1.5 + 0.4 * len(pairs)), 9.6)
    keys = dict([axes.marker("before", "o", _BEFORE)])
    names = []
    for row, pair in enumerate(pairs.to_dict("records")):
        base = pair["before"] or 1
        outcome, colour, shape = _outcome(pair)
        ends = [pair["low"] / base, pair["high"] / base]
        ax.plot(ends, [row, row], color=colours.mixed(colour, 0.3), linewidth=9, solid_capstyle="butt", label="range")
        ax.plot([1, pair["after"] / base], [row, row], color=colour, linewidth=0.9)
        ax.plot([1], [row], "o", color=_BEFORE, markersize=7, label="before")
        ax.plot([pair["after"] / base], [row], shape, color=colour, markersize=5.5, label="after")
        keys.setdefault(*axes.marker(outcome, shape, colour))
        change = _change_in_words(pair)
        names.append(f"{clipped(pair['name'], 52)}\n{amount(pair['before'])} → {amount(pair['after'])} ({change})")
    axes.name_rows(ax, names)
    ax.axvline(1, color=colours.MUTED, linewidth=0.7, zorder=1)
    left, right = ax.get_xlim()
    ax.set_xlim(min(left, 0.99), max(right, 1.01))
    _percent_axis(ax)
    axes.grid(ax, "x")
    if pairs.empty:
        axes.say(ax, "no function of equal work changes its cycles or its verdict")
    span = axes.swatch("range of the change\nover memory latency", colours.RULE)
    return axes.finish(ax, heading, "modelled cycles per wave (share of before)", "function", [*keys.items(), span])
