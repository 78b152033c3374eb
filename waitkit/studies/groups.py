"""The findings of a library by cause. Thousands of findings have a few shapes, and each shape has one explanation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from waitkit.checking.findings import Finding
from waitkit.checking.report import Report
from waitkit.checking.rules import SEVERITIES, Severity
from waitkit.program.source_lines import SourceLine

MOST_ROWS = 20


class GroupRow(NamedTuple):
    severity: Severity
    rule: str
    counter: str | None
    producer: str | None  # its kind
    count: int  # type: ignore[assignment]
    files: int
    distance: int | None  # the shortest, which the example has
    file: str
    function: str
    line: int
    message: str
    source: SourceLine | None


def groups(reports: Iterable[Report], *, by_producer: bool = True) -> list[GroupRow]:
    """Return a row for each cause, errors first. Timing is least likely to hide a short distance, so those lead.

    Notes ask for nothing, so they get one row a rule.
    """
    members: dict[tuple[Severity, str, str | None, str | None], list[tuple[Finding, Report]]] = defaultdict(list)
    for report in reports:
        for finding in report.checked.findings:
            producer = finding.producer_kind if by_producer and finding.severity != "note" else None
            members[finding.severity, finding.rule, finding.counter, producer].append((finding, report))
    rows = []
    for (severity, rule, counter, _), own in members.items():
        example, report = min(own, key=lambda member: member[0].distance or inf)
        kinds = sorted({finding.producer_kind for finding, _ in own if finding.producer_kind and severity != "note"})
        cause = severity, rule, counter, ",".join(kinds) or None
        files, line_of = len({report.path for _, report in own}), report.source_map.reported_line
        place = report.label or report.path, example.function, line_of(example.line)
        message, source = example.message_with(line_of), report.source_map.source(example.line)
        rows.append(GroupRow(*cause, len(own), files, example.distance, *place, message, source))
    return sorted(rows, key=lambda row: (SEVERITIES.index(row.severity), row.distance or inf, -row.count, row.rule))


def on_one_screen(reports: Sequence[Report]) -> tuple[list[GroupRow], list[GroupRow]]:
    """Return the groups to show and the rest. Before any is left out, those that differ only in producer are joined."""
    rows = groups(reports)
    if len(rows) > MOST_ROWS:
        rows = groups(reports, by_producer=False)
    return rows[:MOST_ROWS], rows[MOST_ROWS:]
