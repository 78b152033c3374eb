"""Prove that a program's waits are enough, by running each check of `FUNCTION_CHECKS` and `PROGRAM_CHECKS`."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from waitkit.analysis.inlining import Piece, inlined, pieces
from waitkit.checking.block_effects import Effects
from waitkit.checking.callees import unreliable_calls
from waitkit.checking.context import FunctionContext
from waitkit.checking.findings import Finding, FindingKey, folded
from waitkit.checking.lds_verdict import LdsVerdict
from waitkit.checking.producers import with_producers
from waitkit.checking.rules import SEVERITIES, WAIT_STATE
from waitkit.checking.spacing import check_spacing
from waitkit.checking.unchecked import (
    OTHER_PASSES,
    Unchecked,
    beyond_the_model,
    unchecked_in,
    unproved_lds,
    unread_code,
)
from waitkit.checking.violations import lds_races, unmet_demands
from waitkit.checking.vskip import skipped_accesses
from waitkit.checking.wait_states import check_across_calls, check_wait_states
from waitkit.program.model import Function, Program
from waitkit.support.progress import long_call, tracked
from waitkit.support.verdicts import NOT_PROVED, SAFE, UNSAFE, Verdict


def _illegal_moves(program: Program) -> Iterable[Finding]:
    if program.unordered is None:
        return ()
    from waitkit.checking.reordering import check_reordering

    return check_reordering(program.unordered, program)


# A check yields what it finds wrong and what it cannot decide. Functions come with their subroutines inlined.
Outcome = Finding | Unchecked
FUNCTION_CHECKS: list[Callable[[FunctionContext], Iterable[Outcome]]] = [
    unmet_demands,
    check_spacing,
    check_wait_states,
    lds_races,
    unchecked_in,
    unproved_lds,
    skipped_accesses,
]
PROGRAM_CHECKS: list[Callable[[Program], Iterable[Outcome]]] = [_illegal_moves, unread_code, beyond_the_model]


class CheckResult:
    """The findings and gaps of a program. It holds plain values only, which are cheap to send between processes."""

    def __init__(
        self,
        functions: list[str],
        findings: list[Finding],
        unchecked: list[Unchecked],
        assumptions: tuple[str, ...],
        callers: Iterable[str] = (),
    ) -> None:
        """`findings` has one for each instruction at fault. `callers` run into an error in a subroutine."""
        self.functions = functions
        self.uses = findings  # what to compare, since a second missing wait may only add a use to a finding
        self.unnarrowed = self.uses  # with those that the user accepts
        self.findings = findings = folded(findings)
        self.unchecked = unchecked
        self.assumptions = assumptions  # what the user declared, on which the verdict rests
        self.errors = [finding for finding in findings if finding.severity == "error"]
        self.warnings = [finding for finding in findings if finding.severity == "warning"]
        self.notes = [finding for finding in findings if finding.severity == "note"]
        self.gaps = [item for item in unchecked if item.is_gap]
        self._unsafe = {*callers, *(error.function for error in self.errors)}
        # None stands for a gap that belongs to no one function, and so to all of them.
        self._unproved = {*(gap.function for gap in self.gaps), *(warning.function for warning in self.warnings)}

    @property
    def verdict(self) -> Verdict:
        return UNSAFE if self._unsafe else NOT_PROVED if self._unproved else SAFE

    def verdict_of(self, function: str) -> Verdict:
        if function in self._unsafe:
            return UNSAFE
        return NOT_PROVED if function in self._unproved or None in self._unproved else SAFE

    @property
    def safe(self) -> bool:
        return self.verdict == SAFE

    def narrowed(self, uses: list[Finding], unchecked: list[Unchecked], assumptions: list[str]) -> CheckResult:
        """Return the result with these findings and gaps alone, where the user answers for the others."""
        holders = {error.function for error in self.errors}
        callers = self._unsafe - holders if any(use.severity == "error" for use in uses) else ()
        left = CheckResult(self.functions, uses, unchecked, (*self.assumptions, *assumptions), callers)
        left.unnarrowed = self.unnarrowed
        return left

    def is_safe(self, function: str) -> bool:
        return self.verdict_of(function) == SAFE


@long_call
def verify(program: Program, effects: Effects | None = None) -> CheckResult:
    """Run every check. `effects` may be shared between calls on programs that share their instructions."""
    effects = effects or Effects()
    findings: list[Finding] = []
    unchecked: list[Unchecked] = []
    callers: list[str] = []
    for function in tracked(list(inlined(program)), "checking"):
        if function.blocks:
            found, uncovered = _check(program, function, effects)
            if found and isinstance(function.blocks[0], Piece):
                callers += [finding.function for finding in found if finding.severity == "error"]
                found = _where_they_stand(found, function, program, findings)
            findings += found
            unchecked += uncovered
    unchecked += unreliable_calls(program, findings, lambda callee: _check(program, callee, effects)[0])
    found, uncovered = _split(outcome for check in PROGRAM_CHECKS for outcome in check(program))
    findings += found
    unchecked += uncovered
    found, uncovered = _split(check_across_calls(program, effects.wait_state_classes))
    known = {finding.key for finding in findings if finding.severity == "error"} if found else ()
    findings += [finding for finding in found if finding.key not in known]
    unchecked += uncovered
    names = [function.name for function in program.functions]
    return CheckResult(names, findings, [*unchecked, OTHER_PASSES], program.assumptions, callers)


def uses_without_fixes(program: Program, checked: CheckResult) -> list[Finding]:
    """Return the instructions that a counter or a wait state leaves at fault if no finding of `checked` is ever fixed.

    The proof goes on after an error as if its wait were there, and that wait may cover for another that is missing.
    So may padding.
    """
    lacks_padding = any(finding.rule == WAIT_STATE["error"].name for finding in (*checked.errors, *checked.warnings))
    if not lacks_padding and not any(error.counter for error in checked.errors):
        return []
    effects = Effects()
    undecided = {row.function for row in checked.unchecked if row.kind.startswith("lds-")}
    known: list[Finding] = []
    for function in inlined(program):
        is_unsafe = checked.verdict_of(function.name) == UNSAFE
        if function.blocks and (is_unsafe or (lacks_padding and not checked.is_safe(function.name))):
            lds = LdsVerdict(is_decided=function.is_kernel and function.name not in undecided)
            context = FunctionContext(program, function, effects, assumes_fixes=False, lds=lds)
            found = list(unmet_demands(context)) if is_unsafe else []
            found += check_wait_states(context, assumes_fixes=False) if lacks_padding else []
            known += _where_they_stand(_distinct(found, context), function, program, known)
    if lacks_padding:
        known += _split(check_across_calls(program, effects.wait_state_classes, assumes_fixes=False))[0]
    return known


def _where_they_stand(found: list[Finding], inlined: Function, program: Program, known: list[Finding]) -> list[Finding]:
    """Return the findings that are not yet known, each under the function that holds its line."""
    parts = pieces(inlined) if isinstance(inlined.blocks[0], Piece) else ()
    holder = {line: program.functions[piece.start.function].name for piece in parts for line in piece.lines}
    moved = (finding._replace(function=holder.get(finding.line, finding.function)) for finding in found)
    seen = {(finding.key, finding.severity) for finding in known}
    return [finding for finding in moved if (finding.key, finding.severity) not in seen]


def _check(program: Program, function: Function, effects: Effects) -> tuple[list[Finding], list[Unchecked]]:
    context = FunctionContext(program, function, effects)
    findings, unchecked = _split([outcome for check in FUNCTION_CHECKS for outcome in check(context)])
    return _distinct(findings, context), unchecked


def _distinct(findings: list[Finding], context: FunctionContext) -> list[Finding]:
    # A block that is entered in both scheduling modes, or a line of a macro, can give the same finding twice.
    findings.sort(key=lambda own: (own.line, SEVERITIES.index(own.severity), -own.missing_states, own.needed or 0))
    distinct: dict[FindingKey, Finding] = {}
    for finding in findings:
        distinct.setdefault(finding.key, finding)
    return with_producers(list(distinct.values()), context.function)


def _split(outcomes: Iterable[Outcome]) -> tuple[list[Finding], list[Unchecked]]:
    findings, unchecked = [], []
    for outcome in outcomes:
        if isinstance(outcome, Finding):
            findings.append(outcome)
        else:
            unchecked.append(outcome)
    return findings, unchecked
