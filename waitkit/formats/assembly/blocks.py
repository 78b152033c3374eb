"""Cutting a stretch of code into functions, and those into blocks."""

from bisect import bisect_left
from collections.abc import Container
from itertools import accumulate, pairwise
from typing import NamedTuple

from waitkit.formats.assembly.operands import is_local
from waitkit.formats.assembly.scanner import Code, Label
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Function
from waitkit.support.errors import legible

_PADDING = ("S_NOP", "S_CODE_END", "V_ILLEGAL")
_ZERO_WORD = "v_cndmask_b32_e32 v0, s0, v0, vcc"  # a linker pads with zeroes, which are v_illegal from gfx10


class Extent(NamedTuple):
    """The positions of one function, less the padding after it."""

    label: Label | None
    start: int
    stop: int


def falls_through(instruction: Instruction) -> bool:
    return "no-fallthrough" not in instruction.opcode.traits


class Layout:
    def __init__(
        self, code: Code, instructions: list[Instruction], control: list[int], targets: dict[int, int], called: set[int]
    ) -> None:
        self._code = code
        self._instructions = instructions
        self._targets = targets
        self._addresses = [*code.addresses.values()] if len(code.addresses) == len(instructions) else None
        self._entered = called.union(targets.values())
        ends = (position + 1 for position in control if instructions[position].opcode.name != "SI_CALL")
        self._cuts = sorted(self._entered.union(ends))
        # Of several labels in one place, the compiler's for the block says most, and those for the debugger least.
        labels = [label for label in code.labels if not _is_for_debugger(label)]
        labels.sort(key=lambda label: (label.name.startswith(".LBB"), is_local(label.name)))
        self._names = code.block_names | {label.position: label for label in labels}

    def extents(self, exported: Container[str], jumps: list[tuple[int, int]]) -> list[Extent]:
        """Return the extent of each function. A name starts one if nothing falls into it and no branch crosses it.

        An exported name can be entered from outside, so for that one of the two is enough.
        """
        named = [label for label in self._code.labels if not is_local(label.name)]
        size = len(self._instructions)
        entry = next((label for label in named if label.position == 0), None)
        starts = {0: entry}
        later = [label for label in named if 0 < label.position < size]
        if later:
            steps = [0] * (size + 2)
            for position, target in (*self._targets.items(), *jumps):
                steps[min(position, target) + 1] += 1
                steps[max(position, target) + 1] -= 1
            crossings = list(accumulate(steps))
            previous, signs = 0, (False, False)
            for label in later:
                position = label.position
                if position > previous:
                    signs = (not crossings[position], self._ends_between(previous, position))
                if position not in starts and (any(signs) if label.name in exported else all(signs)):
                    starts[position] = label
                previous = position
        return [
            Extent(starts[start], start, self._without_padding(start, stop))
            for start, stop in pairwise([*starts, size])
        ]

    def _ends_between(self, start: int, stop: int) -> bool:
        """Whether the last instruction, padding aside, lets nothing run on to `stop`."""
        last = self._instructions[self._without_padding(start, stop) - 1]
        # A disassembly has no other sign of a function that ends in a trap or in a call that never returns.
        return not falls_through(last) or (bool(self._code.addresses) and last.opcode.name in ("SI_CALL", "S_TRAP"))

    def _without_padding(self, start: int, stop: int) -> int:
        end = stop
        while end - 1 > start and end - 1 not in self._entered and is_padding(self._instructions[end - 1]):
            end -= 1
        is_padded = end < stop and (
            not falls_through(self._instructions[end - 1]) or not falls_through(self._instructions[stop - 1])
        )
        return end if is_padded else stop

    def runs_off(self, function: Function) -> bool:
        """Whether the last function of the code can reach its end and go on."""
        stops = self._ends_between(0, len(self._instructions)) and bool(function.blocks[-1].instructions)
        return not stops and len(function.blocks) - 1 in function.flow.rank

    def blocks(self, extent: Extent) -> list[Block]:
        code, instructions = self._code, self._instructions
        starts = [
            extent.start,
            *self._cuts[bisect_left(self._cuts, extent.start + 1) : bisect_left(self._cuts, extent.stop)],
        ]
        last = instructions[extent.stop - 1]
        # A label, or the way past a last conditional branch, may be followed by nothing.
        if extent.stop == len(instructions) and (
            extent.stop in self._entered or (extent.stop - 1 in self._targets and falls_through(last))
        ):
            starts.append(extent.stop)
        index_of = {start: index for index, start in enumerate(starts)}
        blocks = []
        for index, (start, stop) in enumerate(pairwise([*starts, extent.stop])):
            successors = []
            if start < stop:
                if (target := self._targets.get(stop - 1)) in index_of:
                    successors.append(index_of[target])
                if stop in index_of and stop != target and falls_through(instructions[stop - 1]):
                    successors.append(index + 1)
            label = self._names.get(start)
            name, line = (
                (legible(label.name), label.line) if label else (f"block{index}", code.lines[min(start, stop - 1)])
            )
            block = Block(name, line, instructions[start:stop], code.lines[start:stop], successors)
            if self._addresses:
                block.addresses = self._addresses[start:stop]
            blocks.append(block)
        return blocks


def is_padding(instruction: Instruction) -> bool:
    return instruction.opcode.name in _PADDING or instruction.text == _ZERO_WORD


def _is_for_debugger(label: Label) -> bool:
    return label.name.startswith((".Ltmp", ".Lfunc_", ".Lpost_")) or label.name.isdigit()
