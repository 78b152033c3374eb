"""Where the modelled cycles go, in words."""

from __future__ import annotations

from typing import Any

from waitkit.api.advise import Advice
from waitkit.api.cycles import Cycles
from waitkit.display.say.reading import (
    Reading,
    bullets,
    nothing,
    of_function,
    own_line,
    percent,
    prose,
    records,
    said,
    table,
)
from waitkit.display.say.runs import explanation
from waitkit.display.selection import Subject
from waitkit.formats.debug_info.source_files import SourceFiles, SourcePaths
from waitkit.program.source_lines import SourceLine
from waitkit.studies import measures
from waitkit.support.text import counted
from waitkit.views.markdown import code

_WITH_A_SLOW_LOOP = "scaled-matmul"
_MOST_SOURCE_LINES = 5


def function_row(cost: Cycles, function: str | None = None) -> dict[Any, Any]:
    """Return the row of `functions` for the function that is named, or else for the one with most cycles."""
    return records(of_function(cost.functions, Subject(cost, function).function.name))[0]


def _share(part: float, whole: float) -> str:
    return f"{part / whole if whole else 0:.0%}"


def cycles(cost: Cycles, function: str | None = None) -> Reading:
    """One wave's lifetime in a function, its stalls and its hottest loop, with the assumptions behind them."""
    row = function_row(cost, function)
    name, total = row["function"], row["cycles"]
    loops = records(of_function(cost.loops, name).nlargest(1, "cycles"))
    hottest = [
        f"Its hottest loop, {code(loop['block'])}, has {_share(loop['cycles'], total)} of them." for loop in loops
    ]
    sentences = (
        f"One wave of {code(name)} lives for **{total:,.0f} modelled cycles**",
        f"({row['cycles_low']:,.0f} to {row['cycles_high']:,.0f}), summed over all that it executes.",
        f"It stalls in waits for {_share(row['wait_cycles'], total)} of them,",
        f"and at barriers for {_share(row['barrier_cycles'], total)}.",
        *(hottest or ["It runs no loop."]),
        "" if row["safe"] else f"The checker's verdict on this code is **{row['verdict']}**.",
        "The figures rest on these assumptions:",
        bullets(map(prose, cost.notes)),
    )
    return said(*sentences, function=name) if loops else nothing(*sentences, instead=_WITH_A_SLOW_LOOP, function=name)


def timeline(cost: Cycles, function: str | None = None) -> Reading:
    """How much of a wave's lifetime the timeline of a function shows."""
    row = function_row(cost, function)
    name = row["function"]
    events = of_function(cost.events, name)
    span = f"The timeline of {code(name)} spans {max(events['end'], default=0):,.0f} cycles,"
    waves = f"for {counted(events['wave'].nunique(), 'wave')} of one SIMD."
    is_cut = (events["weight"] > 1).any()
    return said(
        span,
        waves,
        "Its loops are cut to the trips that are simulated." if is_cut else "",
        f"A wave's lifetime of {row['cycles']:,.0f} is the model's mean over the ways in which waves overlap,",
        f"{'with all trips, ' if is_cut else ''}and the timeline shows one of those ways.",
        function=name,
    )


def costliest_wait(cost: Cycles, function: str | None = None) -> Reading:
    """The wait of a function that would save most if it never stalled, and why it is there."""
    row = function_row(cost, function)
    name, savings = row["function"], of_function(cost.savings, row["function"])
    found = records(savings[savings["saved_cycles"] > measures.noise(row["cycles"])].nlargest(1, "saved_cycles"))
    if not found:
        opening = f"No wait of {code(name)} both stalls long and would save a modelled cycle if it alone never stalled."
        return nothing(opening, instead=_WITH_A_SLOW_LOOP, function=name)
    (wait,) = found
    return said(
        f"Of the longest stalls in {code(name)}, the costliest is at **line {own_line(wait)}**.",
        f"Summed over its executions, it stalls a wave for {wait['stall_cycles']:,.0f} modelled cycles.",
        f"If it alone never stalled, the wave would end {wait['saved_cycles']:,.0f} sooner,",
        f"which is {wait['saved_cycles'] / row['cycles']:.1%} of its lifetime.",
        explanation(Subject(cost, name).run, own_line(wait)),
        function=name,
    )


def source_lines(cost: Cycles, function: str | None = None, *, sources: SourcePaths = None) -> Reading:
    """The lines of a function's source that take or cause most cycles, quoted from the files that `sources` names."""
    name = function_row(cost, function)["function"]
    lines = of_function(cost.sources, name).dropna(subset="source_line")
    if lines.empty:
        opening = f"{code(name)} has no line table, so its cycles cannot be traced to a source."
        return nothing(opening, instead=_WITH_A_SLOW_LOOP, function=name)
    lines = lines.loc[(lines["cycles"] + lines["caused_cycles"]).nlargest(_MOST_SOURCE_LINES).index]
    places, files = [SourceLine(row["source_file"], row["source_line"]) for row in records(lines)], SourceFiles(sources)
    shown = lines[["cycles", "wait_cycles", "caused_cycles"]].copy()
    quotes = [files.text_of(place).strip() for place in places]
    if any(quotes):
        shown.insert(0, "code", [quote and code(quote) for quote in quotes])
    shown.insert(0, "source", [place.brief for place in places])
    opening = f"The source lines of {code(name)} that take or cause most modelled cycles, each summed over one wave:"
    return said(opening, table(shown), function=name)


def advice(advised: Advice, *, sources: SourcePaths = None) -> Reading:
    """The change that saves most, and the line of the source at which to make it."""
    if advised.advice.empty:
        names = advised.functions["function"]
        scope = code(names.iloc[0]) if len(names) == 1 else f"any of the {len(names):,} functions"
        skipped = [row for row in records(advised.functions.dropna(subset="not_edited")) if row["not_edited"]]
        why = [f"No edit of {code(row['function'])} was tried: {prose(row['not_edited'])}." for row in skipped[:1]]
        return nothing(f"`advise` finds no change that saves cycles in {scope}.", *why, instead=_WITH_A_SLOW_LOOP)
    best = records(advised.advice)[0]
    name, where = best["function"], ""
    if best["producer_source_line"]:
        place = SourceLine(best["producer_source_file"], best["producer_source_line"])
        quote = SourceFiles(sources).text_of(place).strip()
        where = f"The wait is for **{code(place.brief)}**{f': {code(quote)}' if quote else ''}."
    return said(
        f"The best advice for {code(name)} is about line {own_line(best)}: {prose(best['action'])}.",
        f"That would save one wave {best['saved_cycles']:,.0f} modelled cycles in all.",
        where,
        function=name,
    )


def recompiled(before: Cycles, after: Cycles) -> Reading:
    """The cycles of a kernel before and after a change of its code, each by its function with most cycles."""
    old, new = function_row(before), function_row(after)
    renamed = "" if old["function"] == new["function"] else f" in {code(new['function'])}"
    return said(
        f"One wave's lifetime goes from {old['cycles']:,.0f} modelled cycles in {code(old['function'])}",
        f"to **{new['cycles']:,.0f}**{renamed} (**{percent(measures.percent(old['cycles'], new['cycles']))}**).",
        f"Its stalls in waits sum to {old['wait_cycles']:,.0f} before and {new['wait_cycles']:,.0f} after.",
        f"The checker's verdict is *{old['verdict']}* before and *{new['verdict']}* after.",
        function=new["function"],
    )
