"""Prove that a program's waits are enough."""

from __future__ import annotations

from collections.abc import Iterable

from waitkit.checking.declarations import under
from waitkit.checking.findings import Finding, describe
from waitkit.checking.proof import Proof
from waitkit.checking.reordering import check_reordering
from waitkit.checking.spacing import check_spacing
from waitkit.checking.steps import Effects, Steps
from waitkit.checking.survey import Survey
from waitkit.checking.unchecked import OTHER_PASSES, Unchecked, unchecked_in
from waitkit.program.inlining import Piece, inlined, pieces
from waitkit.program.model import Function, Program
from waitkit.progress import long_call, tracked

_UNPROVED = ("unknown", "subroutine")


class Verdict:
    """Plain values only, so that it is cheap to build and to send between processes."""

    def __init__(
        self,
        functions: list[str],
        findings: list[Finding],
        unchecked: list[Unchecked],
        assumptions: tuple[str, ...],
        callers: Iterable[str] = (),
    ) -> None:
        """`callers` run into an error in a subroutine."""
        self.functions = functions
        self.findings = findings
        self.unchecked = unchecked
        self.assumptions = assumptions  # what the user declared, on which the verdict rests
        self.errors = [finding for finding in findings if finding.severity == "error"]
        self._unproved = {*callers, *(error.function for error in self.errors)}
        self._unproved.update(item.function for item in unchecked if item.kind in _UNPROVED and item.function)

    @property
    def safe(self) -> bool:
        """Whether there is no error, unknown instruction or unfollowed subroutine. Warnings do not count."""
        return not self._unproved

    def is_safe(self, function: str) -> bool:
        return function not in self._unproved


@long_call
def verify(program: Program, effects: Effects | None = None) -> Verdict:
    """`effects` may be shared between calls on programs that share their instructions."""
    effects = effects or Effects()
    findings: list[Finding] = []
    unchecked: list[Unchecked] = []
    callers: list[str] = []
    for function in tracked(list(inlined(program)), "checking"):
        if function.blocks:
            declared = under(program.assumptions, function)
            steps = Steps(declared, Survey(declared, program.format == "asm"), effects)
            found = _findings(program, steps)
            if found and isinstance(function.blocks[0], Piece):
                callers += [each.function for each in found if each.severity == "error"]
                found = _where_they_stand(found, function, program, findings)
            findings += found
            unchecked += unchecked_in(steps)
    findings += check_reordering(program)
    names = [function.name for function in program.functions]
    return Verdict(names, findings, [*unchecked, OTHER_PASSES], program.assumptions, callers)


def _where_they_stand(found: list[Finding], inlined: Function, program: Program, known: list[Finding]) -> list[Finding]:
    """Each under the function that holds its line, and once, however many callers reach it."""
    holder = {line: program.functions[piece.start.function].name for piece in pieces(inlined) for line in piece.lines}
    moved = (each._replace(function=holder.get(each.line, each.function)) for each in found)
    seen = {each[:7] for each in known}
    return [each for each in moved if each[:7] not in seen]


def _findings(program: Program, steps: Steps) -> list[Finding]:
    function, survey = steps.function, steps.survey
    # Code that a call or an indirect branch may enter unseen is checked as if it started with nothing in flight.
    is_open = survey.jumps or function.has_calls or "call" in survey.sites
    roots = [0, *survey.unreached] if survey.is_assembly and is_open else [0]
    from_caller = not function.is_kernel and "naked" not in function.attributes
    proof = Proof(steps, roots, from_caller)
    findings = [describe(proof, violation, survey.is_assembly) for violation in proof.violations]
    findings += check_spacing(program, function, survey)
    # A block that is entered in both scheduling modes, or a line of a macro, can give the same finding twice.
    distinct: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: (finding.line, finding.severity, finding.needed or 0)):
        distinct.setdefault((finding.line, finding.rule, finding.counter, finding.register), finding)
    return list(distinct.values())
