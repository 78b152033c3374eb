"""Reduce a program to a lit test, or to a short listing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from waitkit.analysis.inlining import linked
from waitkit.checking.findings import Finding
from waitkit.checking.rules import WAIT_STATE
from waitkit.formats.load import load_bytes
from waitkit.formats.sketches import mir_test, short_listing
from waitkit.formats.sketches.sketch import Sketch, Text
from waitkit.formats.toolchain import llc_pass, tools
from waitkit.insertion.policy.patches import PATCHES
from waitkit.insertion.policy.policy import Policy, policy
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function, Program
from waitkit.studies.lds.rewriting import rewrite
from waitkit.studies.llc.output import output_of
from waitkit.studies.reduction.search import smallest
from waitkit.studies.reduction.symptoms import (
    Observer,
    Pass,
    Symptom,
    differences_between,
    errors_after,
    is_beyond_the_pass,
)
from waitkit.support import files
from waitkit.support.errors import WaitkitError
from waitkit.support.progress import long_call


class Goal(NamedTuple):
    """No policy means an error in the code as it is, one an error in its output, and two a difference."""

    policies: tuple[Policy, ...]
    llc: files.FilePath | None = None  # whose pass takes the place of a second policy
    line: int | None = None
    checks: Policy | None = None

    @property
    def observer(self) -> Observer:
        passes = [_pass_of(chosen) for chosen in self.policies]
        if llc := self.llc:
            passes.append(lambda program: output_of(llc, program))
        return differences_between(*passes) if len(passes) == 2 else errors_after(passes[0] if passes else None)

    @property
    def sides(self) -> list[str]:
        return [*(chosen.name for chosen in self.policies), *(["llc"] if self.llc else [])]


class Reduced(NamedTuple):
    text: str
    description: str
    function: str
    line: int | None  # of the user's file
    checks: Policy | None  # None for assembly
    unverified: str | None = None  # why no llc has read the test and printed the lines that its checks match


@long_call
def reduce(program: Program, goal: Goal) -> Reduced:
    code, observe = program.listing or program, goal.observer
    symptom = _chosen(observe(code, lambda line: line), code, goal)
    function = _as_run(code, symptom)
    form = mir_test if code.format == "mir" else short_listing
    kept = _kept_wait(function, symptom) if not goal.policies else None

    def shown_by(sketch: Sketch) -> Symptom | None:
        if kept and all(statement.line != kept for statement in sketch.statements):
            return None
        text = form.written(sketch)
        with suppress(WaitkitError):
            found = observe(_loaded(text, code.format, function), text.origins.get)
            return next((seen for seen in found if seen.key == symptom.key), None)
        return None

    line = symptom.line and code.source_map.reported_line(symptom.line)
    sketch = form.sketch_of(function)
    if not shown_by(sketch):
        cause = "this shows only with what a reduced function cannot keep: a bundle, another function, or the IR's body"
        raise WaitkitError(f"cannot reduce {symptom.description}: {cause}", program.path, line)
    sketch = smallest(sketch, lambda candidate: shown_by(candidate) is not None)
    final = shown_by(sketch) or symptom
    description = f"{' against '.join(goal.sides) or 'as written'}: {final.description}"
    if code.format == "asm":
        return Reduced(f"; {description}\n{form.written(sketch).text}", description, function.name, line, None)
    small = _loaded(mir_test.written(sketch), code.format, function)
    checks = goal.checks or _expected(goal, small, final)
    text, unverified = _lit_test(sketch, small, checks, goal, description)
    return Reduced(text, description, function.name, line, checks, unverified)


def _as_run(code: Program, symptom: Symptom) -> Function:
    """Return the function that shows a symptom, with the subroutines that it calls in their places."""
    ends = {symptom.line, symptom.finding and symptom.finding.producer_line} - {None}
    holders = (root for root in linked(code).inlined.values() if ends <= {line for _, line, _ in root.walk()})
    return next(holders, code.function(symptom.function))


def _pass_of(chosen: Policy) -> Pass:
    return lambda program: rewrite(program, chosen).program


def _chosen(symptoms: list[Symptom], code: Program, goal: Goal) -> Symptom:
    for symptom in sorted(symptoms, key=lambda symptom: is_beyond_the_pass(symptom.finding)):
        if goal.line is None or (symptom.line and code.source_map.reported_line(symptom.line) == goal.line):
            return symptom
    sides = goal.sides
    if len(sides) == 2:
        cause = f"{sides[0]} and {sides[1]} place the same waits"
    elif sides:
        cause = f"the checker finds no error in the output of {sides[0]} that a pass could mend"
    else:
        cause = "the checker finds no error in this code"
    raise WaitkitError(f"there is nothing to reduce: {cause}{' here' if goal.line else ''}", code.path, goal.line)


def _kept_wait(function: Function, symptom: Symptom) -> int | None:
    """Return the line of the last wait or padding that was too weak. Without it the error would be another."""
    error = symptom.finding
    if error is None or error.producer_line is None:
        return None
    lines = [
        line
        for _, line, instruction in function.walk()
        if error.producer_line < line < error.line and _guards_against(instruction, error, function)
    ]
    return lines[-1] if lines else None


def _guards_against(instruction: Instruction, error: Finding, function: Function) -> bool:
    if _lacks_padding(error):
        return instruction.opcode.name.startswith(("S_NOP", "V_NOP"))
    return error.counter in [function.target.counter_name(counter) for counter in instruction.wait or ()]


def _lacks_padding(error: Finding) -> bool:
    return error.rule == WAIT_STATE["error"].name


def _loaded(text: Text, format: str, original: Function) -> Program:
    """A listing has no kernel descriptor, so it takes its features from the original."""
    if format == "mir":
        return load_bytes(files.encode(text.text), "reduced.mir")
    return load_bytes(files.encode(text.text), "reduced.s", mattr=original.target.mattr)


def _expected(goal: Goal, program: Program, symptom: Symptom) -> Policy:
    """Return the policy whose output the test asks for. For an error, that is the least change that mends it."""
    if len(goal.sides) == 2:
        return goal.policies[-1]
    start = goal.policies[0] if goal.policies else policy("llvm-22")
    for candidate in _changes(start):
        if not errors_after(_pass_of(candidate))(program, lambda line: line):
            return candidate
    if is_beyond_the_pass(symptom.finding) or (symptom.finding and _lacks_padding(symptom.finding)):
        return start  # the pass adds no padding or barrier to MIR, so the test can only show the code
    raise WaitkitError(f"no policy mends {symptom.description}; name the one to write the checks for")


def _changes(start: Policy) -> Iterator[Policy]:
    safe = policy("safe")
    yield from (
        start.with_patch(number) for number in PATCHES if safe.has_patch(number) and not start.has_patch(number)
    )
    for name, value in safe.options._asdict().items():
        if getattr(start.options, name) != value:
            yield start.with_options(**{name: value})
    yield safe


def _lit_test(sketch: Sketch, program: Program, checks: Policy, goal: Goal, description: str) -> tuple[str, str | None]:
    needs_analysis = any(
        rewrite(program, chosen).text != rewrite(program, chosen.with_options(alias_analysis=False)).text
        for chosen in (checks, *goal.policies)
    )
    test = mir_test.written(sketch, llc_pass.WITH_ALIAS_ANALYSIS if needs_analysis else llc_pass.ALONE).text
    unverified = None
    if goal.llc or tools.is_known("llc", sketch.target.mcpu):
        try:
            printed = llc_pass.reprinted(goal.llc or tools.find_tool("llc", sketch.target.mcpu), program)
            program = load_bytes(files.encode(f"{test.splitlines()[0]}\n{printed}"), "reduced.mir")
        except tools.ToolError as error:
            # MIR changes between releases, so the llc that wrote this one may still read it.
            unverified = " ".join(line.strip() for line in error.cause.splitlines()[:2])
    else:
        unverified = "no llc is at hand"
    remarks = [f"Reduced by waitkit. {description}.", f"The checks are the output of {checks.name}."]
    output = rewrite(program, checks.with_options(immediates="input")).program
    return mir_test.with_checks(test, output, remarks), unverified
