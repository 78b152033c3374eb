"""A report as headings, tables and listings of plain text, which each format then escapes in its own way."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

from waitkit.program.source_lines import SourceLine
from waitkit.studies import measures, totals
from waitkit.studies.diff.changes import ChangeRow, Excerpt
from waitkit.studies.diff.effects import BLAMED, Effect
from waitkit.studies.diff.results import Found, FunctionRow, HazardRow
from waitkit.studies.diff.sketch import Sketch
from waitkit.support.errors import WaitkitError
from waitkit.support.text import counted
from waitkit.support.verdicts import SAFE, UNSAFE
from waitkit.views.code.scene import Heading
from waitkit.views.code.words import clipped, place
from waitkit.views.report.answers import Answer
from waitkit.views.report.headlines import headline, policy_verdict
from waitkit.views.report.strips import Figure
from waitkit.views.report.words import cycles_change, key_of, naming, number, percent, whereabouts, with_short_registers

LINK = "pull request"  # the one fact that is an address, and never from the input

_Item = TypeVar("_Item")

_EXTREMES = 10
_WIDEST_CELL = 240
_OWN_STALL = "Other waits and waves take up part of a wait's own stall, so it differs from its function's net."
_SUM_AND_MEAN = "The sum weighs each function by its cycles. The mean is geometric, and weighs all functions alike."
_TABLE_OF_EFFECT: dict[Effect, str] = {
    "newly unsafe": "Newly unsafe",
    "newly unproved": "With a new warning or gap",
    "mended": "Mended, and at what price",
    "faster": "Gain most",
    "slower": "Lose most",
    "inconclusive": "Inconclusive: the sign depends on memory latency or the launch, or the work is unequal",
    "still unsafe": "Changed, and unsafe for the old side's own errors",
}
_PARTS_OF_CYCLES = {
    "changed waits": "cycles_from_waits",
    "other code": "cycles_from_code",
    "occupancy": "cycles_from_occupancy",
}


class Limits(NamedTuple):
    rows: int
    hazards: int
    listings: int
    has_graphs: bool = False


PAGE, COMMENT, CELL = Limits(200, 200, 60, True), Limits(15, 8, 5), Limits(8, 4, 2)


class Table(NamedTuple):
    title: str
    columns: list[str]  # a leading `#` marks numbers
    rows: list[list[str]]
    more: int
    is_alarm: bool = False
    remark: str = ""
    is_prominent: bool = False  # a cell and a comment fold the others away


class Listing(NamedTuple):
    title: str
    reason: str
    excerpt: Excerpt


class Section(NamedTuple):
    title: str
    headline: str
    is_alarm: bool
    tables: list[Table]
    listings: list[Listing]
    more_listings: int = 0
    graphs: Sequence[tuple[str, str]] = ()  # a title and SVG


class Document(NamedTuple):
    title: str
    scope: str
    answers: list[Answer]
    figure: Figure | None
    sections: list[Section]
    facts: list[tuple[str, str]]  # what was compared
    notes: list[str]
    command: str
    rules: Sequence[tuple[str, str]] = ()  # the name and the text of each file of the user's rules


def table(
    title: str,
    columns: str,
    rows: Sequence[Sequence[object]],
    most: int,
    is_alarm: bool = False,
    remark: str = "",
    is_prominent: bool = False,
) -> list[Table]:
    """There is no table without rows, and no column without a cell."""
    cells = [
        ["" if cell is None else clipped(" ".join(str(cell).split()), _WIDEST_CELL) for cell in row]
        for row in rows[:most]
    ]
    is_used = [any(column) for column in zip(*cells, strict=True)]
    names, *cells = (list(compress(row, is_used)) for row in (columns.split("|"), *cells))
    return (
        [Table(title, names, cells, len(rows) - len(cells), is_alarm, remark, is_prominent or is_alarm)] if rows else []
    )


def section(title: str, found: Found, limits: Limits) -> Section:
    """Without a title it is the only change of its report, whose answers then stand for its headline."""
    causes = [
        (
            row.change,
            row.counter,
            row.rule,
            row.changes,
            row.functions,
            number(row.cycles, "+"),
            number(row.net_cycles, "+"),
            row.producer,
            row.consumer,
        )
        for row in totals.causes(found)
    ]
    cause_columns = "change|counter|rule|#waits|#functions|#own stall|#net of these functions|producer|consumer"
    compared = totals.comparable(found)
    left_out = len(found.functions) - len(compared)
    totals_title = f"Sums over {counted(len(compared), 'function')}" if len(compared) != 1 else "Totals"
    totals_title += f", without the {left_out:,} in new or deleted tests" if left_out else ""
    name = naming(found)
    gaps = [(name(row), row.input_line, row.kind, row.message) for row in found.gaps]
    tables = [
        *_hazards("New hazards", found.hazards, name, limits, True),
        *table("New gaps in the proof", "function|#line|kind|what is not proved", gaps, limits.rows, True),
        *_hazards("Hazards that are gone, by their old lines", found.fixed, name, limits, False, is_prominent=True),
        *_extremes(found, limits),
        *table(totals_title, "metric|#old|#new|#net|#improved|#worsened", list(_totals(compared)), limits.rows + 9),
        *table("Causes", cause_columns, causes, limits.rows, remark=_OWN_STALL if found.summaries else ""),
        *table("On one side only", "file|function|side|verdict", found.unmatched, limits.rows),
        *_hazards("Not due to this change: errors that the old side has too", found.inherited, name, limits, False),
    ]
    costliest = sorted(found.excerpts, key=lambda excerpt: -abs(excerpt.change.cycles or 0))
    shown = _in_turns(costliest, lambda excerpt: excerpt.change.cause)[: limits.listings]
    nets = totals.net_cycles(found.functions)
    listings = [
        Listing(
            f"{name(excerpt.change)}: {_what(excerpt.change, nets.get(key_of(excerpt.change)))}",
            _why(excerpt.change),
            _as_shown(excerpt),
        )
        for excerpt in shown
    ]
    is_alarm = found.verdict_of_change == UNSAFE
    return Section(title, title and headline(found), is_alarm, tables, listings, len(found.changes) - len(shown))


def _hazards(
    title: str,
    rows: Sequence[HazardRow],
    name: Callable[[HazardRow], str],
    limits: Limits,
    is_alarm: bool,
    is_prominent: bool = False,
) -> list[Table]:
    cells = [
        (name(row), row.input_line or row.line, row.severity, row.rule, row.message + _in_source(row), row.fix)
        for row in sorted(_in_turns(rows, key_of), key=lambda row: row.severity != "error")
    ]
    return table(
        title, "function|#line|severity|rule|what can go wrong|fix", cells, limits.hazards, is_alarm, "", is_prominent
    )


def _in_source(row: HazardRow) -> str:
    ends = place(row.producer_source, "issued at {}"), place(row.source, "used at {}")
    return f" ({', '.join(filter(None, ends))})" if any(ends) else ""


def quoting(document: Document, text_of: Callable[[SourceLine], str]) -> Document:
    """Return the document with the text of the producer's and the consumer's source line above each listing."""

    def quoted(listing: Listing) -> Listing:
        change = listing.excerpt.change
        ends = dict.fromkeys(filter(None, (change.producer_source, change.consumer_source)))
        quotes = [f"{place(source)} | {clipped(text, 160)}" for source in ends if (text := text_of(source).strip())]
        return listing._replace(reason="\n".join([listing.reason, *quotes]))

    sections = [part._replace(listings=list(map(quoted, part.listings))) for part in document.sections]
    return document._replace(sections=sections)


def title_of_sides(names: Sequence[str]) -> str:
    """Return `k.mir (safe → tight)` for `k.mir (safe)` and `k.mir (tight)`, or else both names past a shared folder."""
    parts = [name.removesuffix(")").rpartition(" (") for name in names]
    if len(names) == 2 and parts[0][0] and parts[0][0] == parts[1][0]:
        return f"{parts[0][0]} ({parts[0][2]} → {parts[1][2]})"
    shared = os.path.commonprefix([name.split("/")[:-1] for name in names])  # noqa: RUF071 (lists of components)
    return " → ".join("/".join(name.split("/")[len(shared) :]) for name in names)


def with_graphs(part: Section, sketches: Sequence[tuple[FunctionRow, Sketch]]) -> Section:
    if not sketches:
        return part
    from waitkit.views.report import graphs

    drawn = []
    for row, sketch in sketches:
        facts = [counted(row.changes, "changed wait"), cycles_change(row), row.effect]
        heading = Heading(row.function, " · ".join([f"the new side, on {row.mcpu}", *facts]))
        drawn.append((f"{whereabouts(row)}: {', '.join(facts)}", graphs.svg(sketch, heading)))
    return part._replace(graphs=drawn)


def policy_table(rows: Sequence[totals.PolicyRow], limits: Limits) -> list[Table]:
    """Of one function, the sum and the mean are the same, so only one of them is given."""
    has_many = any(row.functions > 1 for row in rows)
    columns = "policy|verdict on its output|#waits|#for zero|#in loops|"
    columns += "#sum of cycles|#its range|#change in the sum" if has_many else "#modelled cycles|#range|#change"
    columns += "|#mean change|#changed|#faster|#slower|#inconclusive|model" if has_many else "|model"
    is_rough = any(row.model != "calibrated" for row in rows)
    cells = []
    for row in rows:
        is_wide = limits != CELL  # a column without cells is left out
        parts = (row.zero_waits, row.waits_in_loops) if is_wide else (None, None)
        counts = map(number, (row.waits, *parts, row.cycles))
        span = f"{number(row.cycles_low)} to {number(row.cycles_high)}" if is_wide or not has_many else ""
        change = percent(measures.percent(rows[0].cycles, row.cycles))
        change += f" ({row.verdict})" if row.verdict != SAFE and row.changed else ""
        of_many = (percent(row.change_percent), row.changed, row.faster, row.slower, row.inconclusive)
        cells.append(
            (
                row.policy,
                policy_verdict(row),
                *counts,
                span,
                change,
                *(of_many if has_many else ()),
                row.model if is_rough else "",
            )
        )
    remark = _SUM_AND_MEAN if has_many else ""
    return table("Against the first policy", columns, cells, 4 * limits.rows, False, remark, len(rows) != 2)


def failure_table(failures: Sequence[WaitkitError], limits: Limits) -> list[Table]:
    rows = [(error.path, error.line, error.cause) for error in failures]
    return table("Inputs that are left out", "file|#line|cause", rows, limits.rows, True)


def _totals(rows: Sequence[FunctionRow]) -> Iterator[list[str]]:
    has_parts = _has_parts(rows)
    for metric in totals.metrics(rows):
        shares = (metric.net_percent, metric.improved_percent, metric.worsened_percent)
        net, better, worse = map(percent, shares) if metric.before else [number(metric.after, "+"), "", ""]
        parts = [
            f"{share} in {counted(n, 'function')}" if n else ""
            for share, n in ((better, metric.improved), (worse, metric.worsened))
        ]
        yield [metric.metric, number(metric.before), number(metric.after), net, *parts]
        if metric.metric == "modelled cycles" and has_parts:
            for name, column in _PARTS_OF_CYCLES.items():
                part = sum(getattr(row, column) or 0 for row in rows)
                yield [f"of that, from {name}", "", "", percent(100 * part / (metric.before or 1)), "", ""]


def _extremes(found: Found, limits: Limits) -> Iterator[Table]:
    rows = found.functions
    if not any(row.outcome for row in rows):
        tests = [(row.file, row.function, row.waits_before, row.waits_after, row.changes) for row in rows]
        yield from table(
            "By test and prefix",
            "test|function and prefix|#old waits|#new waits|#changes",
            tests,
            limits.rows,
            is_prominent=True,
        )
        return
    ranked = sorted(filter(totals.is_affected, rows), key=lambda row: -abs(row.change_percent or 0))
    name, has_parts = naming(found), _has_parts(rows)
    columns = "function|#old cycles|#new cycles|#net" + ("|#from waits|#from code|#from occupancy" if has_parts else "")
    columns += "|#old waits|#new waits|verdict|remarks"
    for effect, title in _TABLE_OF_EFFECT.items():
        cells = [_function_cells(name(row), row, has_parts) for row in ranked if row.effect == effect]
        yield from table(title, columns, cells, min(limits.rows, _EXTREMES), effect in BLAMED)
    resources = [
        (name(row), f"{row.waves_per_simd_before:g}", f"{row.waves_per_simd_after:g}", row.resources_changed)
        for row in rows
        if row.resources_changed or row.waves_per_simd_before != row.waves_per_simd_after
    ]
    columns = "function|#old waves per SIMD|#new waves per SIMD|resources"
    yield from table("Occupancy and resources", columns, resources, limits.rows)


def _has_parts(rows: Sequence[FunctionRow]) -> bool:
    """Whether anything but waits has changed the cycles."""
    return any(row.cycles_from_code or row.cycles_from_occupancy for row in rows)


def _function_cells(name: str, row: FunctionRow, has_parts: bool) -> list[object]:
    remarks = [row.condition, row.assumptions and f"assuming {row.assumptions}"]
    remarks.append("uncalibrated" if "uncalibrated" in (row.model or "") else "")
    parts = [number(getattr(row, column), "+") for column in _PARTS_OF_CYCLES.values()] if has_parts else []
    return [
        name, number(row.cycles_before), number(row.cycles_after), percent(row.change_percent), *parts,
        row.waits_before, row.waits_after, row.verdict_after, "; ".join(filter(None, remarks)),
    ]  # fmt: skip


def _in_turns(items: Sequence[_Item], group_of: Callable[[_Item], object]) -> list[_Item]:
    """Return the first item of each group before the second of any, so that a short list shows every group."""
    seen: Counter[object] = Counter()
    turns = []
    for item in items:
        turns.append((seen[group_of(item)], item))
        seen[group_of(item)] += 1
    return [item for _, item in sorted(turns, key=lambda turn: turn[0])]


def _as_shown(excerpt: Excerpt) -> Excerpt:
    """The lines of a test stay as the patch has them."""
    if excerpt.change.cycles is None:
        return excerpt
    rows = [(a, with_short_registers(old), b, with_short_registers(new)) for a, old, b, new in excerpt.rows]
    return excerpt._replace(rows=rows)


def _what(row: ChangeRow, net: float | None) -> str:
    counts = dict.fromkeys(count for count in (row.count_before, row.count_after) if count is not None)
    waits = " to ".join(f"{row.counter}({count})" for count in counts) or row.counter
    cost = f"; its own stall {number(row.cycles, '+')} cycles"
    if net is not None:
        cost += f", the function's net {number(net, '+')}"
    return f"{row.change} {waits}" + ("" if row.cycles is None else cost)


def _why(row: ChangeRow) -> str:
    parts = [f"{row.rule}: {row.reason}" if row.cycles is not None else row.reason]
    for name, line, text, source in (
        ("Producer", row.producer_line, row.producer, row.producer_source),
        ("Consumer", row.consumer_line, row.consumer, row.consumer_source),
    ):
        if text and row.cycles is not None:
            where = (f", line {line}" if line else "") + place(source, " ({})")
            parts.append(f"{name}{where}: {clipped(with_short_registers(text), 100)}")
    return "\n".join(parts)
