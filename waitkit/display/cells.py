"""What a result shows as the last line of a cell: a short summary, and the listing of one function."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from waitkit.api.cycles import Cycles, ManyCycles
from waitkit.api.run import as_written
from waitkit.display.annotate import scene_of
from waitkit.display.selection import Subject
from waitkit.program.tally import tally
from waitkit.support.text import counted, first_lines
from waitkit.views.code import listing
from waitkit.views.code.scene import Focus
from waitkit.views.code.words import amount
from waitkit.views.html import fragment

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.api.advise import Advice
    from waitkit.api.check import Check
    from waitkit.api.run import Run
    from waitkit.program.model import Program

_ROWS = 160
_MAX_LINES = 8
_MAX_GROUPS = 24


def _some(lines: list[str], noun: str) -> list[str]:
    return first_lines(lines, _MAX_LINES, noun)


def _page(subject: Subject, lines: list[str], alarm: str = "") -> str:
    return listing.draw(scene_of(subject), Focus(), _ROWS, lines, alarm).html


def _totals(program: Program) -> list[str]:
    if len(program.functions) == 1:
        return []
    counts = [tally(function, program.marks_are_meta) for function in program.functions]
    waits = counted(sum(count.waits for count in counts), "wait")
    instructions = counted(sum(count.instructions for count in counts), "instruction")
    return [f"In all {len(counts):,} functions: {waits} in {instructions}. wk.plot.listing(…, name) shows another."]


def of_run(run: Run) -> str:
    return _page(Subject(run), _totals(run.program)) if run.program.functions else listing.summary([repr(run)])


def of_program(program: Program) -> str:
    """As it is written, with no verdict: MIR from before the pass lacks nearly every wait."""
    if not program.functions:
        return listing.summary([repr(program)])
    return _page(Subject(as_written(program), is_checked=False), _totals(program))


def of_check(check: Check) -> str:
    lines = [line for report in check.reports for line in report.diagnostics() if ": note: " not in line[:400]]
    lines = _some([line for line in lines if not line.startswith(" ")], "finding")
    if check.program is None and len(groups := check.plain_table("groups")) and len(check.reports) > 1:
        causes = [
            f"{counted(row['count'], row['severity'])} in {counted(row['files'], 'file')} [{row['rule']}], "
            f"such as {row['file']}:{row['line']}: {row['message']}"
            for row in groups.records()
        ]
        lines = first_lines(causes, _MAX_GROUPS, "group")
    lines += _some([str(error) for error in check.unreadable], "file")
    unchecked = {item.message: None for report in check.reports for item in report.checked.unchecked}
    lines += [f"Not checked: {message}" for message in list(unchecked)[:_MAX_LINES]]
    lines[:0] = _some(check.notes, "note")
    lines, alarm = ([check.summary, *lines], "") if check.safe else (lines, check.summary)
    if check.program and check.program.functions:
        return _page(Subject(check), lines, alarm)
    return listing.summary(lines, alarm)


def of_cycles(cycles: Cycles | ManyCycles) -> str:
    rows = sorted(cycles.rows("functions"), key=lambda row: -(row.get("measured_cycles") or row["cycles"]))
    lines = [
        f"{row['function'][:100]}: {amount(row['cycles'])} modelled cycles "
        f"({amount(row['cycles_low'])} to {amount(row['cycles_high'])}), "
        f"{amount(row['wait_cycles'])} in waits, {amount(row['barrier_cycles'])} at barriers"
        + f"; {amount(row['simd_cycles'])} of a SIMD for each wave"
        + (f"; {amount(row['measured_cycles'])} measured" if row.get("measured_cycles") is not None else "")
        + f"; {row['verdict']}"
        for row in rows
    ]
    lines = [*_some(lines, "function"), *_some(cycles.notes, "note")]
    caveats = [row["caveat"] for row in rows if row["caveat"]]
    verdicts = Counter(row["verdict"] for row in rows if not row["safe"])
    doubts = ", ".join(f"{counted(count, 'function')} {verdict}" for verdict, count in verdicts.items())
    alarm = "; ".join([*dict.fromkeys(caveats), *([f"{doubts}: see wk.check"] if doubts else [])])
    if isinstance(cycles, Cycles):
        return _page(Subject(cycles), lines, alarm)
    return listing.summary(lines + _some([str(error) for error in cycles.unreadable], "file"), alarm)


def of_frame(frame: pd.DataFrame) -> str:
    from waitkit.views import frame_html

    return frame_html.html(frame)


def of_advice(advice: Advice) -> str:
    changes = advice.paragraphs
    rest = first_lines([""] * len(changes), _MAX_LINES, "change")[_MAX_LINES:]
    notes = [*advice.notes, *_some([str(error) for error in advice.unreadable], "file")]
    return fragment("advice.html", "advice", notes, changes[:_MAX_LINES], rest, advice.assumptions)
