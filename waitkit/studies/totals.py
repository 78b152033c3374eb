"""Many functions and changes in a few lines: totals by metric and by policy, and changes by cause."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from waitkit.studies.comparison import Entry
from waitkit.studies.diff.changes import NEW_TEST
from waitkit.studies.diff.results import Found, FunctionRow
from waitkit.studies.measures import mean_percent, noise, percent
from waitkit.support.verdicts import NOT_PROVED, UNSAFE, Verdict, worst

_OPCODE = re.compile(r"(?<![\w$%.])(?:[A-Z]\w+|[a-z]+_\w+|^exp\b)")
_METRICS = {
    "cycles": "modelled cycles",
    "waits": "waits",
    "zero_waits": "waits for zero",
    "waits_in_loops": "waits in loops",
    "instructions": "instructions",
}


class MetricRow(NamedTuple):
    """The two parts are percentages of the old total, and sum to the net."""

    metric: str
    before: float
    after: float
    net_percent: float
    improved_percent: float
    worsened_percent: float
    improved: int
    worsened: int


class CauseRow(NamedTuple):
    change: str
    counter: str
    rule: str
    changes: int
    functions: int
    cycles: float | None  # of these waits themselves
    net_cycles: float | None  # of the functions that have them, from all causes
    producer: str | None  # the commonest opcode
    consumer: str | None


class PolicyRow(NamedTuple):
    policy: str
    functions: int
    changed: int
    waits: int
    zero_waits: int
    waits_in_loops: int
    cycles: float
    cycles_low: float
    cycles_high: float
    change_percent: float  # the geometric mean, against the first policy
    faster: int
    slower: int
    inconclusive: int
    not_proved: int
    unsafe: int
    verdict: Verdict
    assumptions: str
    model: str


def is_affected(row: FunctionRow) -> bool:
    differs = row.changes or row.code_changed or row.resources_changed or row.verdict_before != row.verdict_after
    return bool(differs or row.outcome not in (None, "same") or row.waves_per_simd_before != row.waves_per_simd_after)


def of_equal_work(rows: Iterable[FunctionRow]) -> list[FunctionRow]:
    """Return the rows whose cycles can be compared."""
    return [row for row in rows if row.change_percent is not None]


def comparable(found: Found) -> list[FunctionRow]:
    """Return the rows without the tests that a patch adds or deletes, which have only one side."""
    new_files = {row.file for row in found.changes if row.rule == NEW_TEST}
    return [
        row
        for row in found.functions
        if row.outcome
        or (
            row.file not in new_files and (not row.code_changed or min(row.instructions_before, row.instructions_after))
        )
    ]


def net_cycles(rows: Iterable[FunctionRow]) -> dict[Sequence[object], float]:
    """Return the change in cycles of each function, keyed by file, processor and name."""
    return {
        (row.file, row.mcpu, row.function): (row.cycles_after or 0) - (row.cycles_before or 0)
        for row in of_equal_work(rows)
    }


def metrics(rows: Sequence[FunctionRow]) -> list[MetricRow]:
    found = []
    for column, name in _METRICS.items():
        summed = of_equal_work(rows) if column == "cycles" else rows
        pairs = [(getattr(row, f"{column}_before"), getattr(row, f"{column}_after")) for row in summed]
        if pairs := [pair for pair in pairs if pair[0] is not None]:
            before, after = map(sum, zip(*pairs, strict=True))
            changes = [new - old for old, new in pairs if abs(new - old) > (noise(old) if column == "cycles" else 0)]
            parts = [[change for change in changes if sign * change > 0] for sign in (-1, 1)]
            better, worse = (percent(before, before + sum(part)) for part in parts)
            found.append(MetricRow(name, before, after, percent(before, after), better, worse, *map(len, parts)))
    return found


def causes(diff: Found) -> list[CauseRow]:
    """Return the changes grouped by cause, the costliest first and then the commonest."""
    groups = defaultdict(list)
    for row in diff.changes:
        groups[row.cause].append(row)
    nets = net_cycles(diff.functions)
    found = []
    for key, rows in groups.items():
        functions = dict.fromkeys((row.file, row.mcpu, row.function) for row in rows)
        is_costed = rows[0].cycles is not None
        cycles = sum(row.cycles or 0 for row in rows) if is_costed else None
        own_nets = [nets[function] for function in functions if function in nets]
        net = sum(own_nets) if own_nets else None
        ends = _commonest(row.producer for row in rows), _commonest(row.consumer for row in rows)
        found.append(CauseRow(*key, len(rows), len(functions), cycles, net, *ends))
    return sorted(found, key=lambda row: (row.rule == NEW_TEST, -abs(row.cycles or 0), -row.changes))


def _commonest(texts: Iterable[str | None]) -> str | None:
    opcodes = Counter(match[0] for text in texts if text and (match := _OPCODE.search(text)))
    return opcodes.most_common(1)[0][0] if opcodes else None


def policy_rows(entries: Iterable[Entry]) -> list[PolicyRow]:
    by_policy = defaultdict(list)
    for entry in entries:
        by_policy[entry.key.policy].append(entry)
    return [_policy_row(name, own) for name, own in by_policy.items()]


def _policy_row(name: str, entries: list[Entry]) -> PolicyRow:
    measures = [entry.measure for entry in entries]
    outcomes = Counter(entry.standing.outcome for entry in entries)
    verdicts = Counter(measure.verdict for measure in measures)
    return PolicyRow(
        name,
        len(entries),
        sum(entry.standing.changed for entry in entries),
        sum(measure.waits for measure in measures),
        sum(measure.zero_waits for measure in measures),
        sum(measure.waits_in_loops for measure in measures),
        sum(measure.cycles for measure in measures),
        sum(measure.cycles_low for measure in measures),
        sum(measure.cycles_high for measure in measures),
        mean_percent(entry.standing.change_percent for entry in entries),
        outcomes["faster"],
        outcomes["slower"],
        outcomes["inconclusive"],
        verdicts[NOT_PROVED],
        verdicts[UNSAFE],
        worst(verdicts),
        all_assumptions(measure.assumptions for measure in measures),
        "uncalibrated" if any("uncalibrated" in measure.model for measure in measures) else "calibrated",
    )


def all_assumptions(assumptions: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(name for names in assumptions if names for name in names.split(", ")))


def assuming(assumptions: str) -> str:
    """Return the words that follow a verdict which rests on these declarations."""
    return f", assuming {assumptions.replace(', ', ' and ')}" if assumptions else ""
