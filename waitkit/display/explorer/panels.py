"""The explorer's texts, as HTML."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from waitkit.api.check import Check
from waitkit.display.explorer import places
from waitkit.display.explorer.findings import Problem, problems
from waitkit.display.explorer.outcome import Outcome
from waitkit.studies.measures import Measure, condition, outcome, percent
from waitkit.support.text import counted, first_lines
from waitkit.support.verdicts import SAFE, UNSAFE
from waitkit.views.code.scene import Scene, Site, key_of
from waitkit.views.code.words import MARKS, amount, clipped, signed, stall_change
from waitkit.views.html import fragment

MAX_WAITS = 500
_MAX_LINES = 200
_LINE_NUMBER = re.compile(r"(?<=\bline )(\d+)")


class _Mark(NamedTuple):
    words: str
    style: str = "plain"


class _Card(NamedTuple):
    name: str
    title: str
    value: str
    marks: Sequence[_Mark]
    details: Sequence[str]
    has_failed: bool = False
    action: str = ""


class _Item(NamedTuple):
    text: str
    lead: str = ""
    aside: str = ""
    action: str = ""
    argument: int = 0
    is_alarm: bool = False
    is_chosen: bool = False


class _Choice(NamedTuple):
    key: str
    stall: str
    stall_change: str
    line: int
    mark: str
    counts: str
    is_missing: bool


def html(macro: str, *arguments: object) -> str:
    return fragment("explorer.html", macro, *arguments)


def lines(texts: Iterable[str], style: str = "") -> str:
    return html("lines", _bounded(texts), style)


def _bounded(texts: Iterable[str]) -> list[str]:
    return first_lines(list(texts), _MAX_LINES, "line")


def _difference(now: float, before: float) -> list[_Mark]:
    return [_Mark(signed(round(now) - round(before), ","))] if round(now) != round(before) else []


def _change_of_cycles(now: Measure, baseline: Measure) -> list[_Mark]:
    """Only a change between two safe results, with one sign at every latency, gets a colour."""
    if abs(now.cycles - baseline.cycles) <= 0.5:
        return []
    change, judged = signed(percent(baseline.cycles, now.cycles), ".2f") + "%", outcome(baseline, now, True)
    if judged == "inconclusive":
        return [_Mark(f"{change}, inconclusive")]
    return [_Mark(change, judged if now.safe and baseline.safe else "plain")]


def _cycles_card(now: Outcome, baseline: Outcome) -> _Card:
    estimate, marks = now.estimate, _change_of_cycles(now.measure, baseline.measure)
    if words := condition(baseline.measure, now.measure, estimate):
        marks.append(_Mark(words, "caution"))
    if estimate.anchoring and (anchor := now.cycles.assumptions.anchor):
        marks.append(_Mark(f"anchored to {clipped(os.path.basename(anchor.path.rstrip(os.sep)), 24)}"))
    if not now.measure.safe:
        marks.append(_Mark(now.measure.verdict, "alarm"))
    if not estimate.machine.is_calibrated(estimate.function.target.mcpu):
        marks.append(_Mark("uncalibrated", "caution"))
    marks += [_Mark(caveat.brief, "caution") for caveat in now.cycles.caveats(now.function)]
    spread = f"{amount(estimate.range.low)} to {amount(estimate.range.high)}"
    waves = estimate.occupancy.waves_per_simd
    details = (
        f"{spread} · {waves:.3g} {'wave' if waves == 1 else 'waves'} per SIMD · {estimate.memory.level}",
        f"baseline {amount(baseline.estimate.cycles)}"
        + ("" if baseline.measure.safe else f", {baseline.measure.verdict}"),
    )
    return _Card("cycles", "Modelled cycles per wave", amount(estimate.cycles), marks, details)


def _verdict_card(now: Outcome, file: Check | None, baseline: Check | None) -> _Card:
    marks = [_Mark(f"assuming {name}", "caution") for name in now.check.assumptions]
    # The pass mends assembly, so a verdict on its output must not pass for one on the user's file.
    title = "Verdict after the pass" if now.run.source.format == "asm" and now.run.rewrite.adds else "File's verdict"
    if file is None:
        is_unsafe = now.check.verdict == UNSAFE
        details = [f"this function is {now.measure.verdict}", "click to check the file"]
        return _Card("verdict", title, UNSAFE if is_unsafe else "not checked", marks, details, is_unsafe, "verdict")
    checked, given = file.reports[0].checked, file.reports[0].given
    if given and given.checked.verdict != checked.verdict:
        marks.append(
            _Mark(f"{given.checked.verdict} as written", "plain" if given.checked.verdict == SAFE else "alarm")
        )
    counts = [counted(len(checked.errors), "error"), counted(len(checked.warnings), "warning")]
    if checked.gaps:
        counts.append(counted(sum(gap.places for gap in checked.gaps), "gap"))
    where = ""
    failing = list(dict.fromkeys(problem.function for problem in problems(file) if problem.function))
    if failing and len(checked.functions) > 1:
        where = f" in {clipped(failing[0], 20) if len(failing) == 1 else counted(len(failing), 'function')}"
    details = [", ".join(counts) + where, *([f"baseline {baseline.verdict}"] if baseline else [])]
    return _Card("verdict", title, file.verdict, marks, details, not file.safe, "verdict")


def scoreboard(now: Outcome, baseline: Outcome, file: Check | None, baseline_file: Check | None) -> str:
    """The last two are the checks of the whole file, where they have been made."""
    new, old = now.measure, baseline.measure
    waits = f"{new.zero_waits:,} to zero, {new.waits_in_loops:,} in loops", f"baseline {old.waits:,}"
    stalls = f"and {amount(new.barrier_cycles)} at barriers", f"baseline {amount(old.wait_cycles)}"
    stall_change = _difference(new.wait_cycles, old.wait_cycles)
    cards = (
        _Card("waits", "Waits", f"{new.waits:,}", _difference(new.waits, old.waits), waits),
        _cycles_card(now, baseline),
        _Card("stall", "Of those, in waits", amount(new.wait_cycles), stall_change, stalls),
        _verdict_card(now, file, baseline_file),
    )
    return html("cards", cards)


def place_of(problem: Problem) -> str:
    return (
        ", ".join(filter(None, [f"line {problem.line}" if problem.line else "", problem.function])) or "the whole file"
    )


def verdict(now: Outcome, checked: Check, found: Sequence[Problem], chosen: Problem | None) -> str:
    """Return the problems, and all that the verdict and the cycles take for granted."""
    items = [
        _Item(
            problem.sentence,
            f"{problem.severity} [{problem.rule}] at {place_of(problem)}",
            action="finding",
            argument=number,
            is_alarm=problem.severity == "error",
            is_chosen=problem == chosen,
        )
        for number, problem in enumerate(found[:_MAX_LINES])
    ]
    items += [_Item(f"and {len(found) - _MAX_LINES:,} more")] if len(found) > _MAX_LINES else []
    (report,) = checked.reports
    notes = [f"{report.place(note.line)}: {report.sentence(note)}" for note in report.checked.notes]
    unchecked = dict.fromkeys(item.message for item in report.checked.unchecked if not item.is_gap)
    others = {"Notes": notes, "Not checked": unchecked, "What the cycles assume": now.cycles.notes}
    sections = [(heading, [_Item(line) for line in _bounded(texts)]) for heading, texts in others.items() if texts]
    return html("sections", [(checked.summary, items), *sections])


def advice(now: Outcome) -> str:
    found = now.advice
    lines = [row.get("input_line") or row["line"] for row in found.plain_table("advice").records()]
    items = [
        _Item(action, heading, reason, "line", line)
        for line, (heading, action, reason) in zip(lines, found.paragraphs, strict=True)
    ]
    return html("sections", [("", [*map(_Item, found.notes), *items[:_MAX_LINES]])])


def wait_list(scene: Scene, ranked: Sequence[Site]) -> str:
    choices = []
    for site in ranked[:MAX_WAITS]:
        row = scene.row(site)
        assert row.wait
        is_missing = places.is_missing(row)
        choices.append(
            _Choice(
                key_of(site),
                f"{row.stall:,.0f}" if row.line else "",
                stall_change(row.stall_change),
                places.line_of(scene, site),
                MARKS[row.wait.change] if is_missing or scene.differs(row) else "",
                " ".join(map(str, row.wait.counts)),
                is_missing,
            )
        )
    return html("choices", choices, any(choice.stall_change for choice in choices))


def explanation(text: str) -> str:
    """Return the text with a link on each line that it names."""
    return html("explanation", [_LINE_NUMBER.split(line) for line in _bounded(text.splitlines())])
