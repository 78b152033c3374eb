"""One function in two builds: its changed waits, what they cost, and the hazards and gaps that are new."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from waitkit.checking.findings import Finding, folded
from waitkit.program.model import Function
from waitkit.studies.diff.alignment import Alignment, align
from waitkit.studies.diff.changes import Change, ChangeRow, Code, Excerpt, change_row, changed_waits, excerpt, telling
from waitkit.studies.diff.equal_terms import Terms, changed_resources, on_equal_terms
from waitkit.studies.diff.equal_work import unequal_work
from waitkit.studies.diff.fences import lost_fences
from waitkit.studies.diff.novelty import Checked, new_gaps, unshared_findings
from waitkit.studies.diff.results import Found, FunctionRow, HazardRow, function_row
from waitkit.studies.diff.sameness import is_unchanged
from waitkit.studies.diff.sides import Build, Costs, code_of, tally_with_alu_waits, unaligned_details
from waitkit.studies.diff.sketch import Sketch, marks, moves
from waitkit.studies.measures import Measure, condition, measure_of, noise, outcome, stalls_at_waits
from waitkit.support.verdicts import NOT_PROVED, worst
from waitkit.timing.estimate import Estimate
from waitkit.timing.notes import caveats, summary, uncosted
from waitkit.timing.occupancy import has_unknown_lds

_EXCERPTS_PER_FUNCTION = 4

_Numbering = Callable[[int | None], int | None]


class Novelty:
    """What the checker says of one function in the new build and not of its counterpart, if it has one."""

    def __init__(self, file: str, builds: tuple[Build | None, Build], before: Function | None, after: Function) -> None:
        self._key = file, after.target.mcpu, after.name
        self._old_build, self._new_build = builds
        self._before, self._after = before, after
        self._findings = self._new_build.findings_in(after)
        old_findings, old_gaps = [], []
        if self._old_build and before:
            old_findings, old_gaps = self._old_build.findings_in(before), self._old_build.gaps_in(before)
        self.fixed, self.hazards = old_findings, list(self._findings)
        if self.fixed and self.hazards:
            self.fixed, self.hazards = unshared_findings(
                Checked(self.old_code, old_findings), Checked(self.new_code, self._findings), self.alignment
            )
        self.gaps = new_gaps(old_gaps, self._new_build.gaps_in(after))

    @cached_property
    def new_code(self) -> Code:
        return code_of(self._after)

    @cached_property
    def old_code(self) -> Code:
        return code_of(self._before) if self._before else self.new_code

    @cached_property
    def alignment(self) -> Alignment:
        return align(self.old_code.keys, self.new_code.keys)

    def add_to(self, found: Found) -> None:
        new = set(map(id, self.hazards))
        inherited = [finding for finding in self._findings if finding.severity == "error" and id(finding) not in new]
        found.hazards += self._rows(self.hazards, self._new_build)
        found.inherited += self._rows(inherited, self._new_build)
        found.fixed += self._rows(self.fixed, self._old_build) if self._old_build else []
        build = self._new_build
        found.gaps += [build.gap_row(self._key, gap) for gap in self.gaps]

    def _rows(self, findings: list[Finding], build: Build) -> list[HazardRow]:
        return [
            HazardRow(
                *self._key,
                build.user_line(finding.line),
                finding.severity,
                finding.rule,
                finding.message_with(build.program.source_map.reported_line),
                finding.fix,
                build.source_of(finding.line),
                build.source_of(finding.producer_line),
                build.input_line(finding.line),
            )
            for finding in folded(findings)
        ]


class Compared(NamedTuple):
    """What is kept of one function's difference. Its models and its aligned code take far more memory."""

    found: Found
    callees: set[str | None]
    inequality: str  # why the cycles of its sides cannot be compared


class FunctionDifference:
    def __init__(self, file: str, builds: tuple[Build, Build], before: Estimate, after: Estimate) -> None:
        self._builds = builds
        self._key = file, after.function.target.mcpu, after.function.name
        self._functions = before.function, after.function
        self._novelty = Novelty(file, builds, *self._functions)
        self._caveats = tuple(caveats(after))
        self._changes: list[Change] = []
        self._code_changed = False
        if is_unchanged(before, after):
            self._terms = Terms(before, before, before)
        else:
            self._terms = on_equal_terms(before, after)
            self._find_changes()
        self._before, self._after = self._terms.before, self._terms.level

    def _find_changes(self) -> None:
        self._old, self._new, self._alignment = self._novelty.old_code, self._novelty.new_code, self._novelty.alignment
        before, after = self._functions
        if changed_waits(self._old, self._new, self._alignment):
            self._old = self._builds[0].explained(before, self._old)
            self._new = self._builds[1].explained(after, self._new)
            self._changes = changed_waits(self._old, self._new, self._alignment)
        self._code_changed = not self._alignment.is_identical or (
            unaligned_details(before, self._old) != unaligned_details(after, self._new)
        )

    def compared(self) -> Compared:
        found = Found()
        if self._changes and not self._are_fences_marked():
            known = {(hazard.line, hazard.counter) for hazard in self._novelty.hazards}
            self._novelty.hazards += [
                fence for fence in self._lost_fences() if (fence.line, fence.counter) not in known
            ]
        self._novelty.add_to(found)
        inequality = unequal_work(self._before, self._terms.after)
        issue = self._add_changes(found) if self._changes else 0.0
        found.functions.append(self._row(issue))
        assumed = summary(self._before)
        left_out = assumed.uncosted + (() if self._after is self._before else tuple(uncosted(self._after)))
        found.summaries.append(assumed._replace(uncosted=left_out, caveats=assumed.caveats + self._caveats))
        found.notes += self._notes()
        return Compared(found, set(self._functions[1].calls.values()), inequality)

    def sketch(self) -> Sketch:
        """Return the new side with its changes, after `compared` has found some."""
        program = self._builds[1].program
        return Sketch(
            self._functions[1],
            program.format == "asm",
            program.source_map,
            list(marks(self._new, dict(zip(self._changes, self._cycles, strict=True)), self._alignment)),
            moves(self._new, self._alignment),
            folded(self._novelty.hazards),
            self._after.executions,
            stalls_at_waits(self._after),
        )

    def _notes(self) -> Iterator[str]:
        file, _, function = self._key
        for header, ratio in self._terms.unrolled:
            yield f"{function} in {file} has {ratio:.3g} times the work in a trip of {header}, so its trips are scaled"
        if self._terms.rounds != 1:
            old, new = (estimate.occupancy.waves_per_simd for estimate in (self._before, self._terms.after))
            yield (
                f"{function} in {file} goes from {old:g} to {new:g} waves per SIMD, so its cycles after are those "
                f"in which a SIMD finishes {old:g} waves; one wave lives for {self._terms.after.cycles:,.0f}"
            )

    def _add_changes(self, found: Found) -> float:
        """Add the rows of the changed waits, and return the issue cycles that they add."""
        old, new = Costs(self._before), Costs(self._after)
        self._cycles = [new.of(change.after) - old.of(change.before) for change in self._changes]
        rows = [
            change_row(self._key, change, self._old, self._new, cycles)
            for change, cycles in zip(self._changes, self._cycles, strict=True)
        ]
        found.changes += [self._renumbered(row, *(build.user_line for build in self._builds)) for row in rows]
        found.excerpts += [self._excerpt(rows[at], self._changes[at]) for at in telling(rows, _EXCERPTS_PER_FUNCTION)]
        return sum(new.issue(change.after) - old.issue(change.before) for change in self._changes)

    def _excerpt(self, row: ChangeRow, change: Change) -> Excerpt:
        """A person reads it, so its lines count in the user's file, where a wait that the pass added has none."""
        old, new = (build.program.source_map.input_line for build in self._builds)
        found = excerpt(self._renumbered(row, old, new), change, self._old, self._new, self._alignment)
        return found._replace(rows=[(old(a) or 0, left, new(b) or 0, right) for a, left, b, right in found.rows])

    def _renumbered(self, row: ChangeRow, old: _Numbering, new: _Numbering) -> ChangeRow:
        own = new if row.line_after else old
        source_of = self._builds[bool(row.line_after)].source_of
        return row._replace(
            source=source_of(row.line_after or row.line_before),
            producer_source=source_of(row.producer_line),
            consumer_source=source_of(row.consumer_line),
            line_before=old(row.line_before),
            line_after=new(row.line_after),
            producer_line=own(row.producer_line),
            consumer_line=own(row.consumer_line),
        )

    def _row(self, issue: float) -> FunctionRow:
        old, level = self._measures()
        if self._novelty.hazards:  # a fence that may be lost is a warning that only a diff can give
            level = level._replace(safe=False, verdict=worst([level.verdict, NOT_PROVED]))
        low, nominal, high = (cycles * self._terms.rounds for cycles in self._terms.after.range)
        new = level._replace(cycles=nominal, cycles_low=low, cycles_high=high)

        functions, code_changed = self._functions, self._code_changed
        change = level.cycles - old.cycles
        from_waits = self._from_waits(change, issue) if code_changed else change if self._changes else 0.0
        has_new_doubts = bool(self._novelty.hazards or self._novelty.gaps)
        judged = outcome(old, new, code_changed or bool(self._changes), has_new_doubts)
        # Occupancy counts only in a launch that fills the GPU, so it cannot settle what the code alone contradicts.
        depends_on_launch = change * (new.cycles - old.cycles) < 0 and abs(change) > noise(old.cycles)
        # LDS of unknown size may hold both builds to one occupancy, whatever their registers allow.
        depends_on_launch |= self._terms.rounds != 1 and has_unknown_lds(functions[1])
        if judged not in ("unsafe", "unproved") and depends_on_launch:
            judged = "inconclusive"
        return function_row(*self._key, old, new)._replace(
            outcome=judged,
            condition=condition(old, new, self._before),
            changes=len(self._changes),
            new_errors=sum(finding.severity == "error" for finding in folded(self._novelty.hazards)),
            code_changed=code_changed,
            cycles_from_waits=from_waits,
            cycles_from_code=change - from_waits,
            cycles_from_occupancy=new.cycles - level.cycles,
            waves_per_simd_before=self._before.occupancy.waves_per_simd,
            waves_per_simd_after=self._terms.after.occupancy.waves_per_simd,
            resources_changed=changed_resources(*functions),
        )

    def _measures(self) -> tuple[Measure, Measure]:
        """Return both sides' measures at the old occupancy. A diff has no columns of stalls, which are slow to find."""
        old_counts = tally_with_alu_waits(self._before)
        new_counts = old_counts if self._after is self._before else tally_with_alu_waits(self._after)
        old, new = (build.report.checked for build in self._builds)
        return measure_of(self._before, old, old_counts), measure_of(self._after, new, new_counts)

    def _from_waits(self, change: float, issue: float) -> float:
        """Return the part of the difference in cycles that the changed waits cause.

        What remains of the difference when no changed wait stalls on either side is due to other code.
        """
        if not self._changes:
            return 0.0
        old, new = _lines(self._changes)
        return change - (self._after.cycles_without(new) - self._before.cycles_without(old)) + issue

    def _are_fences_marked(self) -> bool:
        """Whether the checker has held the new side to the old one's fences, as when both come from one input."""
        old, new = self._builds
        if new.policy and (old.source is new.source or old.source.text == new.source.text):
            return True
        ours, theirs = (
            [(fence.counts, fence.input_line, fence.lds_dma) for fence in side.function.fences]
            for side in (self._before, self._after)
        )
        return bool(ours) and ours == theirs and not old.policy and not new.policy

    def _lost_fences(self) -> Iterator[Finding]:
        old, new = self._builds
        weakened = [change.before for change in self._changes if change.before and change.is_weakening]
        waits = [wait for wait in weakened if (wait.line, wait.counter) in old.possible_fences]
        return lost_fences(waits, self._old, self._new, self._alignment, self._after.function, new.program)


def joined(functions: Sequence[Compared]) -> Found:
    """Return what was found in all the functions of a file, with no change in percent for those of unequal work."""
    for (found, _, _), inequality in zip(functions, _spread_inequalities(functions), strict=True):
        if inequality:
            (row,) = found.functions
            row = row._replace(cycles_from_waits=None, cycles_from_code=None, cycles_from_occupancy=None)
            judged = row.outcome if row.outcome in ("unsafe", "unproved") else "inconclusive"
            found.functions = [row._replace(change_percent=None, outcome=judged, condition="")]
            cause = f"as its sides do unequal work: {inequality}"
            found.notes.insert(0, f"{row.function} in {row.file} has no change in percent, {cause}")
    return Found([function.found for function in functions])


def _spread_inequalities(functions: Sequence[Compared]) -> list[str]:
    """A caller's cycles include its callees', so it cannot be compared unless they all can."""
    inequalities = [function.inequality for function in functions]
    callers = defaultdict(list)
    for index, function in enumerate(functions):
        for callee in function.callees:
            callers[callee].append(index)
    pending = [index for index, inequality in enumerate(inequalities) if inequality]
    while pending:
        callee = functions[pending.pop()].found.functions[0].function
        for caller in callers[callee]:
            if not inequalities[caller]:
                inequalities[caller] = f"it calls {callee}, whose sides do"
                pending.append(caller)
    return inequalities


def _lines(changes: list[Change]) -> tuple[list[int], list[int]]:
    return [change.before.line for change in changes if change.before], [
        change.after.line for change in changes if change.after
    ]
