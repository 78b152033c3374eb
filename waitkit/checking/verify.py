"""Prove that a program's waits are enough."""

from __future__ import annotations

from waitkit.checking.findings import Finding, describe
from waitkit.checking.proof import Proof
from waitkit.checking.spacing import check_spacing
from waitkit.checking.steps import Effects, Steps
from waitkit.checking.survey import Survey
from waitkit.checking.unchecked import OTHER_PASSES, Unchecked, unchecked_in
from waitkit.program.model import Function, Program


class Verdict:
    """Plain values only, so that it is cheap to build and to send between processes."""

    def __init__(
        self, functions: list[str], findings: list[Finding], unchecked: list[Unchecked], assumptions: tuple[str, ...]
    ) -> None:
        self.functions = functions
        self.findings = findings
        self.unchecked = unchecked
        self.assumptions = assumptions  # what the user declared, on which the verdict rests
        self.errors = [finding for finding in findings if finding.severity == "error"]
        self._unproved = {error.function for error in self.errors}
        self._unproved.update(item.function for item in unchecked if item.kind == "unknown" and item.function)

    @property
    def safe(self) -> bool:
        """Whether there is no error and no unknown instruction. Warnings do not count."""
        return not self._unproved

    def is_safe(self, function: str) -> bool:
        return function not in self._unproved


def verify(program: Program, effects: Effects | None = None) -> Verdict:
    """`effects` may be shared between calls on programs that share their instructions."""
    effects = effects or Effects()
    findings: list[Finding] = []
    unchecked: list[Unchecked] = []
    for function in program.functions:
        if function.blocks:
            survey = Survey(function, program.format == "asm")
            findings += _findings(program, function, survey, effects)
            unchecked += unchecked_in(function, survey)
    names = [function.name for function in program.functions]
    return Verdict(names, findings, [*unchecked, OTHER_PASSES], program.assumptions)


def _findings(program: Program, function: Function, survey: Survey, effects: Effects) -> list[Finding]:
    roots = [0]
    if survey.jumps:
        # An indirect branch may lead to code that nothing else reaches, so that is checked from a clean start.
        roots += [index for index in range(len(function.blocks)) if index not in function.flow.rank]
    from_caller = not function.is_kernel and "naked" not in function.attributes
    proof = Proof(Steps(function, survey, effects), roots, from_caller)
    findings = [describe(proof, violation, survey.is_assembly) for violation in proof.violations]
    findings += check_spacing(program, function, survey)
    # A block that is entered in both scheduling modes, or a line of a macro, can give the same finding twice.
    distinct: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: (finding.line, finding.severity, finding.needed or 0)):
        distinct.setdefault((finding.line, finding.rule, finding.counter, finding.register), finding)
    return list(distinct.values())
