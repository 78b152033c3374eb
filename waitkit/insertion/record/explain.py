"""Why one line has its waits, or has none. Line numbers here count in the user's own file."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from heapq import heappop, heappush
from itertools import dropwhile, takewhile

from waitkit.analysis.inlining import linked
from waitkit.analysis.outstanding import Outstanding
from waitkit.analysis.wait_states.remedies import remedies_in
from waitkit.insertion.pipeline import Rewrite
from waitkit.insertion.record.explain_padding import padding_paragraphs
from waitkit.insertion.record.rows import DecisionRow, FunctionRows, WaitRow
from waitkit.insertion.waitcnt.instr_info import InstrInfos
from waitkit.isa import registers, waits
from waitkit.isa.counters import BY_NAME, EXP, VA_VDST, VM_VSRC, Counter, X
from waitkit.program.instruction import Instruction, mnemonic
from waitkit.program.model import Function
from waitkit.support.errors import WaitkitError
from waitkit.support.text import listed

_MOST_LINES_LISTED = 12
_MIR_REGISTER = re.compile(r"\$\w+")

# Gives the race proof's paragraphs, from the output's lines, their waits and a function that quotes a line.
OnLds = Callable[[Collection[int], Collection[WaitRow], Callable[[int], str]], Iterable[str]]


class Explanation(str):
    """Text that shows as itself in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def explain(rewrite: Rewrite, line: int, on_lds: OnLds | None = None) -> Explanation:
    """Return, in words, why a line of the input has its waits or has none."""
    input_line = rewrite.source.source_map.input_line
    for index, function in enumerate(rewrite.source.functions):
        found = [instruction for _, number, instruction in function.walk() if input_line(number) == line]
        if found:
            return Explanation("\n".join(_Explainer(rewrite, index, line).paragraphs(found, on_lds)))
    cause = "there is no instruction on this line of the input, or rederive took it out; see `input_line` in `waits`"
    raise WaitkitError(cause, rewrite.source.path, line)


def shown(instruction: Instruction, function: Function, is_assembly: bool) -> str:
    """Return an instruction without what only LLVM reads, with its registers as in assembly, and a wait decoded."""
    if instruction.wait is not None:
        return f"{mnemonic(instruction, is_assembly)} {waits.spell(instruction.wait, function.target)}"
    if instruction.is_assembly:
        return instruction.brief
    names = {
        register: registers.name(operand.units)
        for operand in instruction.operands
        if operand.units
        for register in _MIR_REGISTER.findall(operand.text)
    }
    return _MIR_REGISTER.sub(lambda found: names.get(found[0], found[0]), instruction.brief)


class _Explainer:
    def __init__(self, rewrite: Rewrite, index: int, line: int) -> None:
        self._line = line
        self._path = rewrite.source.path
        self._is_assembly = rewrite.program.format == "asm"
        self._program = rewrite.program
        self._function = rewrite.program.functions[index]
        self._steps = rewrite.infos(rewrite.source.functions[index])
        self._input_line = rewrite.program.source_map.input_line
        self._source = rewrite.program.source_map.source
        self._missing_barriers = list(map(rewrite.source.source_map.input_line, rewrite.lds.missing_barriers))
        self._rows = FunctionRows(rewrite, index)
        is_linked = index in rewrite.linked.members
        related = rewrite.linked.members if is_linked else [index]
        self._related_rows = [FunctionRows(rewrite, member) for member in related]
        self._graphs = list(linked(rewrite.program).inlined.values()) if is_linked else [self._function]
        self._at = {
            number: instruction for n in related for _, number, instruction in rewrite.program.functions[n].walk()
        }

    def _shown(self, instruction: Instruction) -> str:
        return shown(instruction, self._function, self._is_assembly)

    def _quoted(self, output_line: int) -> str:
        place = f"line {self._input_line(output_line)}" if self._input_line(output_line) else "an added instruction"
        source = self._source(output_line)
        return f"{place}{f' ({source.brief})' if source else ''}: {self._shown(self._at[output_line])}"

    def paragraphs(self, instructions: list[Instruction], on_lds: OnLds | None) -> Iterator[str]:
        line, function = self._line, self._function
        more = f" (and {len(instructions) - 1} more from this line)" if len(instructions) > 1 else ""
        place = f"{self._path}:{line}: in {function.name} ({function.target.mcpu})"
        yield f"{place}: {self._shown(instructions[0])}{more}"
        all_waits = [row for rows in self._related_rows for row in rows.waits()]
        is_mark = instructions[0].opcode.name == "WAIT_ASYNCMARK"
        marked = self._waits_after() if is_mark else ()
        here = [
            row
            for row in all_waits
            if line in (row.input_line, self._input_line(row.consumer_line))
            or (row.line in marked and row.rule == "async-mark")
        ]
        for row in here:
            yield from self._wait(row)
        others = self._last_decisions(here)
        for decision in others:
            yield self._decision(decision)
        later = [row for row in all_waits if self._input_line(row.producer_line) == line and row not in here]
        for row in later:
            yield f"  {row.counter}({row.count}) at line {row.input_line} waits for this instruction [{row.rule}]."
        is_padding = any(map(remedies_in, instructions))
        needs = list(self._needs_of_padding()) if is_padding else []
        if on_lds:
            needs += on_lds([number for number in self._at if self._input_line(number) == line], here, self._quoted)
        if line in self._missing_barriers:
            needs.append("  A barrier is missing before this line [lds-race]: the pass adds none; see `check`.")
        yield from needs
        if here or others or needs:
            return
        reached = (graph.blocks[index] for graph in self._graphs for index in graph.flow.order)
        if not any(line in map(self._input_line, block.lines) for block in reached):
            yield "  No wait here: no path reaches this block from the entry."
        elif is_padding:
            yield "  Nothing needs it: no hazard in the table of wait states is unmet without it."
        elif is_mark:
            yield "  No wait here: this policy finds no async operation in flight that the mark must wait for."
        else:
            yield "  No wait here: it touches nothing that is in flight."

    def _needs_of_padding(self) -> Iterator[str]:
        lines = {
            line
            for line, instruction in self._at.items()
            if self._input_line(line) == self._line and remedies_in(instruction)
        }
        # A hazard may have its other end in a caller or a callee.
        self._at = {line: code for function in self._program.functions for _, line, code in function.walk()} | self._at
        return padding_paragraphs(self._program, lines, self._quoted)

    def _waits_after(self) -> list[int]:
        """Return the output lines from this one up to the next instruction that does any work."""
        rest = dropwhile(lambda line: self._input_line(line) != self._line, self._at)
        return list(takewhile(lambda line: self._at[line].wait is not None or self._at[line].is_meta(True), rest))

    @cached_property
    def _outstanding(self) -> list[Outstanding]:
        return [Outstanding(graph) for graph in self._graphs]

    def _also_drained(self, row: WaitRow) -> str:
        """Return a sentence on what a wait retires, on any path, beside the operation that it is for."""
        retired = {
            outstanding.function.blocks[pending.site[0]].lines[pending.site[1]]
            for outstanding in self._outstanding
            for index, block in enumerate(outstanding.function.blocks)
            if row.line in block.lines
            for pending in outstanding.retired_by((index, block.lines.index(row.line)), BY_NAME[row.counter])
        }
        others = sorted(retired - {row.producer_line})
        if not others:
            return "drains no other access of this function"
        lines = listed((str(self._input_line(line)) for line in others), _MOST_LINES_LISTED)
        sources = listed(source.brief for line in others if (source := self._source(line)))
        return f"also drains line{'s' if len(others) > 1 else ''} {lines}{f' ({sources})' if sources else ''}"

    def _wait(self, row: WaitRow) -> Iterator[str]:
        yield from self._cause(row)
        # The other counters guard the sources of instructions, or the ALU, and finish no access.
        if BY_NAME[row.counter] not in (EXP, X, VA_VDST, VM_VSRC):
            yield f"    {self._also_drained(row)}"

    def _cause(self, row: WaitRow) -> Iterator[str]:
        where = "here" if row.input_line == self._line else f"at line {row.input_line}"
        yield f"  {row.counter}({row.count}) is {row.origin} {where} [{row.rule}]: {row.reason}."
        if row.consumer_line:
            yield f"    {f'needs {row.register},' if row.register else 'before'} {self._quoted(row.consumer_line)}"
        if not row.producer_line:
            return
        yield f"    {'from' if row.register else 'waits for'} {self._quoted(row.producer_line)}"
        routes = (
            _route(graph, self._steps, BY_NAME[row.counter], row.producer_line, row.line, row.count)
            for graph in self._graphs
        )
        if route := min(filter(None, routes), key=lambda route: len(route[1]), default=None):
            blocks, younger = route
            if younger:
                named = ", ".join(str(self._input_line(line)) for line in younger[:_MOST_LINES_LISTED])
                more = ", ..." if len(younger) > _MOST_LINES_LISTED else ""
                yield f"    younger on {row.counter}: line{'s' * (len(younger) > 1)} {named}{more}"
            yield f"    path: {' -> '.join(blocks)}"

    def _last_decisions(self, explained: list[WaitRow]) -> list[DecisionRow]:
        """Return the other decisions on this line, from the last visit that made any."""
        rows = [row for row in self._rows.decisions() if row.input_line == self._line and row.rule != "in-place"]
        last = max((row.visit for row in rows), default=0)
        told = {(row.counter, row.producer_line) for row in explained}
        told_counters = {row.counter for row in explained}
        return [
            row
            for row in dict.fromkeys(rows)
            if row.visit in (0, last)
            and (row.counter, row.producer_line) not in told
            and not (row.rule == "hard-wait" and row.counter in told_counters)
        ]

    def _decision(self, row: DecisionRow) -> str:
        subject = f"{row.counter}({row.count})" if row.count is not None else row.counter or "a wait"
        if row.counter is None and row.action != "elided":
            subject = self._shown(self._at[row.line]) if row.action == "inserted" and row.line else "it"
        elif row.counter is None and row.rule == "wait-state":
            subject = "padding"
        source = f" for {row.register} from line {self._input_line(row.producer_line)}" if row.register else ""
        return f"  {subject}{source} is {row.action} [{row.rule}]: {row.reason}."


def _route(
    function: Function, steps: InstrInfos, counter: Counter, producer: int, wait: int, least: int
) -> tuple[list[str], list[int]] | None:
    """Return the blocks and the younger operations on a path from a producer to a wait.

    Of the paths with at least `least` younger operations, it has the fewest.
    """
    # Each step of a path points back to the one before it.
    trail: list[tuple[int, int, list[int]]] = []
    heap = [(0, 0, -1, i, b.lines.index(producer) + 1) for i, b in enumerate(function.blocks) if producer in b.lines]
    entered = set()
    while heap:
        count, length, parent, index, start = heappop(heap)
        if not start:
            if (index, min(count, least)) in entered:
                continue
            entered.add((index, min(count, least)))
        block, younger = function.blocks[index], list[int]()
        trail.append((parent, index, younger))
        for instruction, line in zip(block.instructions[start:], block.lines[start:], strict=True):
            if line == wait and count + len(younger) >= least:
                return _unwound(function, trail)
            if instruction.wait is not None:
                if instruction.wait.get(counter) == 0:
                    break
            elif any(event.counter == counter for event in steps[instruction].events):
                younger.append(line)
        else:
            for successor in block.successors:
                heappush(heap, (count + len(younger), length + 1, len(trail) - 1, successor, 0))
    return None


def _unwound(function: Function, trail: list[tuple[int, int, list[int]]]) -> tuple[list[str], list[int]]:
    path = [trail[-1]]
    while path[-1][0] >= 0:
        path.append(trail[path[-1][0]])
    path.reverse()
    return [function.blocks[index].name for _, index, _ in path], [line for _, _, lines in path for line in lines]
