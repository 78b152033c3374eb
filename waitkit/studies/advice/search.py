"""All the advice for a program, and the program with the edits that go together."""

from typing import NamedTuple

from waitkit.checking.block_effects import Effects
from waitkit.insertion.edits import Draft
from waitkit.insertion.output import Layout
from waitkit.insertion.pipeline import Rewrite
from waitkit.insertion.record.rows import FunctionRows
from waitkit.program.model import Program
from waitkit.studies.advice.causes import causes
from waitkit.studies.advice.edits import edits
from waitkit.studies.advice.empty_arms import with_empty_arms
from waitkit.studies.advice.kernel import Kernel, Kind, Proposal
from waitkit.studies.advice.patches import Patch, drafted
from waitkit.studies.advice.proof import NO_CHANGE, Prover
from waitkit.support.progress import tracked
from waitkit.support.verdicts import NOT_PROVED, SAFE, Verdict
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.estimate import estimate
from waitkit.timing.notes import Summary, summary


class AdviceRow(NamedTuple):
    function: str
    line: int
    kind: Kind
    saved_cycles: float  # by this change alone
    verdict: Verdict  # after it; a change to the source is not proved until it is compiled and checked
    written: bool  # whether the edited text has it
    action: str
    reason: str
    producer_line: int | None


class FunctionRow(NamedTuple):
    function: str
    cycles: float
    cycles_after: float  # with all the edits that are written
    edits: int
    causes: int
    not_edited: str  # why no edit was tried, if none was
    wait_cycles: float
    longest_stall: str  # the wait and what it is for, in words


class FunctionAdvice(NamedTuple):
    summary: FunctionRow
    rows: list[AdviceRow]
    patches: list[Patch | None]  # of each row
    written: Patch
    assumed: Summary


def advice_for(rewrite: Rewrite, assumptions: Assumptions, function: str | None = None) -> list[FunctionAdvice]:
    """Return the advice for each function of the output of a pass, which may be one that only explains."""
    program, effects = with_empty_arms(rewrite.program.with_workgroup(assumptions.workgroup_size)), Effects()
    numbers = {own.name: number for number, own in enumerate(program.functions)}
    found = []
    for modelled in tracked(estimate(program, assumptions), "advising"):
        if function in (None, modelled.function.name):
            number = numbers[modelled.function.name]
            kernel = Kernel(program, modelled, list(FunctionRows(rewrite, number).waits()), effects)
            found.append(_advise(kernel, Prover(kernel, rewrite.program.functions[number].resources)))
    return found


def edited_text(program: Program, patches: dict[str, Patch]) -> str:
    """Return the text of a program with a patch for some of its functions."""
    program = with_empty_arms(program)
    drafts = [drafted(own, patches[own.name]) if own.name in patches else Draft(own) for own in program.functions]
    return Layout(program, drafts, program.syntax).text()


def _obstacle(kernel: Kernel, prover: Prover) -> str:
    """Return why a function cannot be edited, or nothing if it can."""
    function, program = kernel.function, kernel.program
    if program.format != "asm":
        return "only assembly is edited"
    if not function.is_kernel or function.has_calls or function in program.tied:
        return "only kernels without calls are edited"
    return prover.doubt


def _with_limits(edit: Proposal, kernel: Kernel, prover: Prover) -> Proposal:
    """Say where an edit is not proved, for whoever makes it by hand."""
    assert edit.patch
    action = edit.action
    if kernel.is_in_expansion(edit.patch):
        action += "; in this one expansion, as the edited text has it, and not in the macro or the repeated lines"
    if prover.rests_on_set_size:
        action += f"; proved only for workgroups of {kernel.function.resources.workgroup_size} work-items"
    return edit._replace(action=action)


def _advise(kernel: Kernel, prover: Prover) -> FunctionAdvice:
    name, obstacle = kernel.function.name, _obstacle(kernel, prover)
    made = [] if obstacle else sorted((_with_limits(edit, kernel, prover) for edit in edits(kernel, prover)), key=_rank)
    written, together, saved = _together(kernel, prover, made)
    # An edit that is proved stands for the cause that it mends.
    mended = {(edit.line, edit.kind) for edit in made}
    mended |= {(edit.line, "dma-alias") for edit in made if edit.kind in ("needless-wait", "weaker-count")}
    found: dict[tuple[Kind, int | None], Proposal] = {}
    for cause in sorted(causes(kernel, prover.shows_race), key=lambda cause: (*_rank(cause), cause.kind)):
        if cause.kind == "load-order":  # Its advice is to prefetch too, and it says more.
            mended.add((cause.line, "no-prefetch"))
        if cause.saved_cycles >= kernel.least_saving and (cause.line, cause.kind) not in mended:
            found.setdefault((cause.kind, cause.producer_line), cause)
    proposals = sorted([*made, *found.values()], key=_rank)
    rows = [
        AdviceRow(
            name,
            proposal.line,
            proposal.kind,
            proposal.saved_cycles,
            SAFE if proposal.patch else NOT_PROVED,
            proposal in written,
            proposal.action,
            proposal.reason,
            proposal.producer_line,
        )
        for proposal in proposals
    ]
    cycles = kernel.modelled.cycles
    stalls = kernel.modelled.wait_cycles, _longest_stall(kernel)
    totals = FunctionRow(name, cycles, cycles - saved, len(written), len(found), obstacle, *stalls)
    return FunctionAdvice(totals, rows, [proposal.patch for proposal in proposals], together, summary(kernel.modelled))


def _longest_stall(kernel: Kernel) -> str:
    stalls = kernel.modelled.breakdown.stalls
    longest = max(stalls, key=stalls.__getitem__, default=None)
    return f"{kernel.named([longest.wait])}, for {kernel.named([longest.producer])}" if longest else ""


def _rank(proposal: Proposal) -> tuple[float, int]:
    return -proposal.saved_cycles, proposal.line


def _together(kernel: Kernel, prover: Prover, made: list[Proposal]) -> tuple[list[Proposal], Patch, float]:
    """Take the edits in order of saving, each if it is still proved, and still saves, with those before it.

    Two edits that are each right may both rely on the wait or the barrier that the other takes away.
    """
    written: list[Proposal] = []
    together, saved = NO_CHANGE, 0.0
    for edit in made:
        assert edit.patch
        if together.clashes_with(edit.patch):
            continue
        saving = kernel.saving(together.then(edit.patch)) if written else edit.saved_cycles
        if saving > saved and (not written or prover.proves(edit.patch, together)):
            written.append(edit)
            together, saved = together.then(edit.patch), saving
    return written, together, saved
