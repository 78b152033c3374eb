"""Static counts of a function's instructions and waits."""

from collections.abc import Sequence
from typing import NamedTuple

from waitkit.program.instruction import Instruction
from waitkit.program.model import Function


class Tally(NamedTuple):
    instructions: int  # those that take an issue slot, waits included
    waits: int  # instructions that wait on at least one counter
    zero_waits: int  # those that drain a counter
    waits_in_loops: int


def tally(function: Function, marks_are_meta: bool = True, code: Sequence[list[Instruction]] | None = None) -> Tally:
    """`code` stands in for the instructions of the function's blocks."""
    instructions = waits = zero_waits = waits_in_loops = 0
    loop_of = function.flow.loop_of
    for index, block in enumerate(code or [block.instructions for block in function.blocks]):
        instructions += len(block)
        for instruction in block:
            if instruction.opcode.family == "valu":
                continue
            if instruction.wait:
                waits += 1
                zero_waits += 0 in instruction.wait.values()
                waits_in_loops += index in loop_of
            elif instruction.is_meta(marks_are_meta):
                instructions -= 1
    return Tally(instructions, waits, zero_waits, waits_in_loops)
