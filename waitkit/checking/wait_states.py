"""The rule `wait-state`: one finding for each place that lacks padding, from the table of `isa.hazards`."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from waitkit.analysis.wait_states.calls import joined_calls
from waitkit.analysis.wait_states.classes import Classes
from waitkit.analysis.wait_states.function import Padding, Unmet, WaitStates, with_padding
from waitkit.analysis.wait_states.words import shortfall
from waitkit.checking import rules
from waitkit.checking.context import FunctionContext
from waitkit.checking.findings import Finding, finding_between
from waitkit.checking.inline_assembly import DECLARATION, with_inline_text
from waitkit.checking.producers import with_producers
from waitkit.checking.unchecked import Unchecked
from waitkit.isa import registers
from waitkit.isa.hazards.rows import llvm_report
from waitkit.isa.processors import Target
from waitkit.program.model import Block, Function, Program

_MARK_REPORT = llvm_report(189981)
_LEAKS = "whether the code beyond a call, return or jump leaves the registers of a running matrix instruction alone"


def check_wait_states(context: FunctionContext, assumes_fixes: bool = True) -> Iterator[Finding]:
    """Without `assumes_fixes`, yield every pair that is too close, since one piece of padding may mend many."""
    function, is_assembly = context.as_written, context.survey.is_assembly
    classes = context.effects.wait_state_classes(function.target)
    analysis = WaitStates(function, classes) if is_assembly else _beyond_llc(context, classes)
    if analysis is None:
        return
    notes: dict[str, list[Padding]] = defaultdict(list)
    for piece in analysis.padding_by_severity() if assumes_fixes else _pair_by_pair(analysis):
        if piece.causes[0].severity == "note" and not (_is_lost_to_mark(analysis.function, piece, is_assembly)):
            notes[piece.causes[0].hazard.name].append(piece)
        else:
            yield _finding(analysis.function, piece, is_assembly)
    for alike in notes.values():
        yield _finding(analysis.function, alike[0], is_assembly, len(alike))


def _pair_by_pair(analysis: WaitStates) -> list[Padding]:
    return [Padding(unmet.consumer, unmet.fix, (unmet,)) for unmet in analysis.unmet() if unmet.severity != "note"]


def check_across_calls(
    program: Program, classes_of: Callable[[Target], Classes], assumes_fixes: bool = True
) -> Iterator[Finding | Unchecked]:
    """Yield each hazard between a caller and its callee, and a gap where a matrix result reaches unseen code."""
    functions = [*program.functions, *program.left_out]
    leaks: dict[str, set[int]] = defaultdict(set)
    for joined in joined_calls(program):
        classes = classes_of(joined.function.target)
        for block, position in joined.leaks(classes):
            source = joined.pieces[block]
            if source.start.function < len(program.functions):
                leaks[functions[source.start.function].name].add(source.lines[position])
        analysis = joined.analysis(classes)
        for piece in analysis.padding() if assumes_fixes else _pair_by_pair(analysis):
            cause = piece.causes[0]
            ends = [joined.pieces[end.block].start.function for end in (cause.consumer, cause.producer)]
            if min(ends) < len(program.functions):
                finding = _finding(joined.function, piece, is_assembly=True)
                if max(ends) >= len(program.functions):
                    finding = finding._replace(consumer_at=None, producer_at=None)
                owner = next(number for number in ends if number < len(program.functions))
                yield finding._replace(function=functions[owner].name)
    yield from (Unchecked(name, min(lines), "wait-state", len(lines), _LEAKS) for name, lines in leaks.items())


def _beyond_llc(context: FunctionContext, classes: Classes) -> WaitStates | None:
    """Return what is left of a MIR function's hazards once llc has padded it, or None if nothing can be.

    llc cannot see into inline assembly. Without the marks' meta flag it also takes each of them for a state.
    """
    function, survey = context.as_written, context.survey
    counts_marks = not context.program.marks_are_meta and bool(survey.marks or survey.mark_waits)
    if not counts_marks and context.function is function:
        return None
    as_llc_counts = Classes(function.target, marks_are_meta=False) if counts_marks else classes
    padded = with_padding(function, WaitStates(function, as_llc_counts).padding())
    statements = [
        (index, position)
        for index, block in enumerate(padded.blocks)
        for position, instruction in enumerate(block.instructions)
        if instruction.opcode.name.startswith("INLINEASM")
    ]
    expanded = with_inline_text(padded, statements)
    expanded = expanded.replace(blocks=[_without_declarations(block) for block in expanded.blocks])
    return WaitStates(expanded, classes, lambda unmet: counts_marks or _is_inline(expanded, unmet))


def _without_declarations(block: Block) -> Block:
    kept = [
        position for position, instruction in enumerate(block.instructions) if instruction.opcode is not DECLARATION
    ]
    return block.replace(instructions=[block.instructions[at] for at in kept], lines=[block.lines[at] for at in kept])


def _is_inline(function: Function, unmet: Unmet) -> bool:
    ends = unmet.producer, unmet.consumer
    return any(function.blocks[block].instructions[position].is_assembly for block, position in ends)


def _is_lost_to_mark(function: Function, piece: Padding, is_assembly: bool) -> bool:
    """Whether llc would lose the state after a write of m0, which is a public bug whatever reads m0."""
    cause = piece.causes[0]
    return not is_assembly and cause.registers == registers.M0 and not _is_inline(function, cause)


def _finding(function: Function, piece: Padding, is_assembly: bool, places: int = 1) -> Finding:
    cause = piece.causes[0]
    source = _MARK_REPORT if _is_lost_to_mark(function, piece, is_assembly) else cause.hazard.source
    register = registers.name(cause.registers) or None
    details = [f"{cause.hazard.name}{f' on {register}' if register else ''}: {source.text}"]
    if places > 1:
        details.append(f"the first of {places:,} such places in this function")
    rule = rules.WAIT_STATE[source.severity]
    rule = rule._replace(sentence=f"{rule.sentence} {shortfall(cause)} ({'; '.join(details)})")
    fix = "; ".join(instruction.text for instruction in piece.instructions)
    finding = finding_between(
        rule, function, cause.producer, cause.consumer, is_assembly=is_assembly, fix=fix, register=register
    )
    entered = (function.blocks[index].line for index in cause.path[1:])
    if not is_assembly:
        # MIR is searched with llc's padding added, so its positions hold in `function` alone.
        finding = with_producers([finding], function)[0]._replace(consumer_at=None, producer_at=None)
    return finding._replace(
        needed=cause.needed if cause.hazard.is_distance else None,
        missing_states=cause.needed - cause.present if cause.hazard.is_distance else 0,
        path=(finding.path[0], *entered, finding.line),
    )
