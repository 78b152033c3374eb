"""An arm that is written as a label with no code. The reader gives it no block, and an edit needs one to stand in."""

import re
from itertools import accumulate
from typing import NamedTuple

from waitkit.program.model import Block, Function, Program

_LABEL = re.compile(r"\s*([\w.$]+):\s*(?:(?:;|//).*)?")


class _Arm(NamedTuple):
    line: int
    name: str
    branch: int  # the block that leads there


def with_empty_arms(program: Program) -> Program:
    """Return assembly with a block for each such arm of a kernel. Nothing else changes, not even a line."""
    if program.format != "asm" or program.measurements:
        return program
    functions = [own if _is_linked(own, program) else _with_arms(own, program.lines) for own in program.functions]
    is_same = all(new is old for new, old in zip(functions, program.functions, strict=True))
    return program if is_same else program.replace(functions=functions)


def _is_linked(function: Function, program: Program) -> bool:
    """Whether something other than its blocks holds their indices."""
    return bool(function.has_calls or function.fences or function.open_ends or function in program.tied)


def _with_arms(function: Function, lines: list[str]) -> Function:
    arms = {join: arm for join in range(1, len(function.blocks)) if (arm := _arm_before(function, join, lines))}
    if not arms:
        return function
    added = accumulate(int(index in arms) for index in range(len(function.blocks)))
    moved = [index + shift for index, shift in enumerate(added)]
    blocks = []
    for index, block in enumerate(function.blocks):
        if index in arms:
            blocks.append(Block(arms[index].name, arms[index].line, [], [], [moved[index]]))
        successors = [moved[to] - (to in arms and arms[to].branch == index) for to in block.successors]
        blocks.append(block.replace(successors=successors))
    return function.replace(blocks=blocks)


def _arm_before(function: Function, join: int, lines: list[str]) -> _Arm | None:
    """Return the first of a block's labels, if one conditional branch leads there and all other ways lead past it."""
    previous, block = function.blocks[join - 1], function.blocks[join]
    if not (previous.lines and block.lines and "no-fallthrough" in previous.instructions[-1].opcode.traits):
        return None
    between = range(previous.lines[-1] + 1, block.lines[0])
    labels = {label[1]: line for line in between if (label := _LABEL.fullmatch(lines[line - 1]))}
    ways = []
    for index in function.flow.predecessors[join]:
        name = next((operand.text for operand in function.blocks[index].instructions[-1].operands), "")
        if name not in labels:
            return None
        ways.append(_Arm(labels[name], name, index))
    ways.sort()
    is_alone = len(ways) > 1 and ways[0].line < ways[1].line and ways[0].name != block.name
    return (
        ways[0] if is_alone and ways[0].branch < join and len(function.blocks[ways[0].branch].successors) > 1 else None
    )
