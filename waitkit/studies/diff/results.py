"""The rows of a diff's tables, and the verdicts that follow from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from waitkit.program.source_lines import SourceLine
from waitkit.studies.diff.changes import ChangeRow, Excerpt
from waitkit.studies.diff.effects import OF_VERDICTS, Effect, effect
from waitkit.studies.diff.sketch import Sketch
from waitkit.studies.measures import Measure, Outcome, percent
from waitkit.support.verdicts import NOT_PROVED, SAFE, UNSAFE, Verdict, worst
from waitkit.timing.block_names import BlockNames
from waitkit.timing.notes import Summary

_MOST_DRAWN = 3


class FunctionRow(NamedTuple):
    file: str
    mcpu: str | None
    function: str
    cycles_before: float | None
    cycles_after: float | None
    change_percent: float | None  # None where the two sides do unequal work
    outcome: Outcome | None
    waits_before: int
    waits_after: int
    changes: int
    code_changed: bool
    zero_waits_before: int
    zero_waits_after: int
    instructions_before: int
    instructions_after: int
    # The defaults are those of a fragment of a test.
    waits_in_loops_before: int | None = None
    waits_in_loops_after: int | None = None
    cycles_from_waits: float | None = None
    cycles_from_code: float | None = None
    cycles_low_before: float | None = None
    cycles_low_after: float | None = None
    cycles_high_before: float | None = None
    cycles_high_after: float | None = None
    safe_before: bool = False
    safe_after: bool = False
    verdict_before: Verdict = NOT_PROVED
    verdict_after: Verdict = NOT_PROVED
    assumptions: str = ""
    model: str | None = None
    cycles_from_occupancy: float | None = None
    waves_per_simd_before: float | None = None
    waves_per_simd_after: float | None = None
    resources_changed: str = ""
    condition: str = ""
    new_errors: int = 0

    @property
    def effect(self) -> Effect:
        return effect(self.verdict_before, self.verdict_after, self.outcome, self.new_errors)

    @property
    def interest(self) -> tuple[int, float]:
        """The larger, the sooner a reviewer wants to see it: a new verdict, and then the size of the change."""
        rank = OF_VERDICTS.index(self.effect) if self.effect in OF_VERDICTS else len(OF_VERDICTS)
        return -rank, abs(self.change_percent or 0)


class HazardRow(NamedTuple):
    file: str
    mcpu: str
    function: str
    line: int | None
    severity: str
    rule: str
    message: str
    fix: str
    source: SourceLine | None = None
    producer_source: SourceLine | None = None
    input_line: int | None = None  # in the user's file, as the lines that `message` names are


class GapRow(NamedTuple):
    file: str
    mcpu: str
    function: str | None  # None for code that a reader left out
    line: int | None
    kind: str
    message: str
    source: SourceLine | None = None
    input_line: int | None = None


class UnmatchedRow(NamedTuple):
    file: str
    function: str
    side: str  # the one that has it
    verdict: Verdict


class Found:
    """All that a diff finds, as plain values."""

    def __init__(self, parts: Sequence[Found] = ()) -> None:
        self.functions: list[FunctionRow] = []
        self.changes: list[ChangeRow] = []
        self.hazards: list[HazardRow] = []
        self.gaps: list[GapRow] = []
        self.fixed: list[HazardRow] = []
        self.inherited: list[HazardRow] = []  # the new side's errors that the old one has too
        self.unchecked: list[str] = []
        self.usable_names: list[BlockNames] = []
        self.unmatched: list[UnmatchedRow] = []
        self.excerpts: list[Excerpt] = []
        self.sketches: list[tuple[FunctionRow, Sketch]] = []  # of the few functions that a report draws
        self.summaries: list[Summary] = []
        self.policies: list[str] = []  # those whose output the new side is
        self.notes: list[str] = []
        for part in parts:
            for name, rows in vars(self).items():
                rows += getattr(part, name)

    @property
    def verdicts_after(self) -> list[Verdict]:
        """The verdict on each function of the new side, whether or not the old side has it."""
        alone = [row.verdict for row in self.unmatched if row.side == "after"]
        return [row.verdict_after for row in self.functions] + alone

    @property
    def verdict_of_change(self) -> Verdict:
        """The verdict on what is new alone."""
        verdicts: list[Verdict] = [UNSAFE if row.severity == "error" else NOT_PROVED for row in self.hazards]
        # A function can also get worse with no finding of its own, by calling a subroutine that has one.
        verdicts += [
            row.verdict_after
            for row in self.functions
            if worst([row.verdict_before, row.verdict_after]) != row.verdict_before
        ]
        return worst([*verdicts, NOT_PROVED if self.gaps else SAFE])


def worth_drawing(rows: Iterable[FunctionRow]) -> list[FunctionRow]:
    """Return the few functions whose CFG a report shows: one of each effect first. A test's fragment has none."""
    changed = sorted((row for row in rows if row.changes and row.outcome), key=lambda row: row.interest, reverse=True)
    firsts = {row.effect: row for row in reversed(changed)}
    return sorted(changed, key=lambda row: row is not firsts[row.effect])[:_MOST_DRAWN]


def function_row(file: str, mcpu: str, function: str, old: Measure, new: Measure) -> FunctionRow:
    """Return the row of a function with no change but what the two measures show."""
    return FunctionRow(
        file, mcpu, function, old.cycles, new.cycles, percent(old.cycles, new.cycles), "same", old.waits, new.waits,
        0, False, old.zero_waits, new.zero_waits, old.instructions, new.instructions, old.waits_in_loops,
        new.waits_in_loops, 0.0, 0.0, old.cycles_low, new.cycles_low, old.cycles_high, new.cycles_high, old.safe,
        new.safe, old.verdict, new.verdict, new.assumptions or old.assumptions, new.model, 0.0,
    )  # fmt: skip
