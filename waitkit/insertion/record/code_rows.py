"""The output's instructions, blocks and functions as rows. Of these, only the visits of a block need the record."""

from collections.abc import Iterator
from typing import NamedTuple

from waitkit.insertion.pipeline import Rewrite
from waitkit.isa import registers, waits
from waitkit.program.instruction import MARKS, Instruction
from waitkit.program.model import Block, Program
from waitkit.program.tally import tally

# Wait states further apart than this are of no interest to any hazard.
_MAX_WAIT_STATES = 16


class InstructionRow(NamedTuple):
    function: str
    block: str
    line: int
    opcode: str
    family: str
    wait: str | None  # decoded: `vmcnt(2) lgkmcnt(0)`
    issue_slots: int
    loop_depth: int
    m0_wait_states: int | None  # of an LDS DMA: since m0 was written, as the policy counts them
    true_m0_wait_states: int | None  # the same as the hardware sees them, for which marks do not exist
    text: str


class BlockRow(NamedTuple):
    function: str
    block: str
    line: int
    input_line: int | None
    loop_depth: int
    successors: str
    instructions: int
    waits: int
    visits: int


class FunctionRow(NamedTuple):
    function: str
    mcpu: str
    is_kernel: bool
    blocks: int
    instructions: int
    waits: int
    zero_waits: int
    waits_in_loops: int


def _m0_wait_states(program: Program, block: Block, position: int) -> tuple[int | None, int | None]:
    counted = marks = 0
    for earlier in range(position - 1, -1, -1):
        instruction = block.instructions[earlier]
        if instruction.writes & registers.M0:
            return counted, counted - marks
        if not program.is_meta(instruction):
            counted += _wait_states(instruction)
            marks += instruction.opcode.name in MARKS
        if counted - marks > _MAX_WAIT_STATES:
            break
    return None, None


def _wait_states(instruction: Instruction) -> int:
    return 1 + ((instruction.immediate or 0) if instruction.opcode.name == "S_NOP" else 0)


def instruction_rows(rewrite: Rewrite) -> Iterator[InstructionRow]:
    program = rewrite.program
    for function in program.functions:
        for index, block in enumerate(function.blocks):
            depth = function.flow.depth(index)
            for position, (instruction, line) in enumerate(zip(block.instructions, block.lines, strict=True)):
                opcode = instruction.opcode
                yield InstructionRow(
                    function.name,
                    block.name,
                    line,
                    opcode.name,
                    opcode.family,
                    None if instruction.wait is None else waits.spell(instruction.wait, function.target),
                    0 if program.is_meta(instruction) else 1,
                    depth,
                    *(_m0_wait_states(program, block, position) if "lds-dma" in opcode.traits else (None, None)),
                    instruction.text,
                )


def block_rows(rewrite: Rewrite) -> Iterator[BlockRow]:
    program = rewrite.program
    for function, source, recorder in zip(program.functions, rewrite.source.functions, rewrite.recorders, strict=True):
        for index, block in enumerate(function.blocks):
            yield BlockRow(
                function.name,
                block.name,
                block.line,
                rewrite.source.source_map.input_line(source.blocks[index].line),
                source.flow.depth(index),
                " ".join(function.blocks[successor].name for successor in block.successors),
                sum(not program.is_meta(instruction) for instruction in block.instructions),
                sum(bool(instruction.wait) for instruction in block.instructions),
                recorder.visits.get(index, 0),
            )


def function_rows(rewrite: Rewrite) -> Iterator[FunctionRow]:
    """Yield a row for each function. They come from the drafts, which spares numbering the output's lines."""
    for draft in rewrite.drafts:
        function = draft.function
        counts = tally(function, rewrite.marks_are_meta, [code.instructions for code in draft.blocks])
        yield FunctionRow(function.name, function.target.mcpu, function.is_kernel, len(function.blocks), *counts)
