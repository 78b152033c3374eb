"""Trip counts that the code states: a scalar counter that starts at, steps by and is compared with constants."""

import operator
import re
from collections.abc import Callable

from waitkit.isa.registers import SCC, Units
from waitkit.program.flow import Loop
from waitkit.program.instruction import Instruction, Operand
from waitkit.program.model import Function
from waitkit.timing.branches import conditional_branch, taken_successor

# How far back a constant is looked for, so that many loops in a row stay linear.
_MAX_BLOCKS_SEARCHED = 16
_MAX_LOOP_BLOCKS = 256

_COMPARE = re.compile(r"S_CMPK?_(EQ|LG|LT|LE|GT|GE)_([IU])(32|64)")
_STEP = re.compile(r"S_(ADD|SUB)K?(_CO|_NC)?_[IU](32|64)")
_MOVES = ("S_MOV_B32", "S_MOV_B64", "S_MOVK_I32")
_TESTS: dict[str, Callable[[int, int], bool]] = {
    "EQ": operator.eq,
    "LG": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}

Site = tuple[int, int]  # a block and a position in it


def constant_trips(function: Function, loop: Loop, exiting: int) -> int | None:
    """How often the header runs if the loop leaves by the branch of `exiting`, which every iteration must reach."""
    block, flow = function.blocks[exiting], function.flow
    branch = conditional_branch(block)
    if branch is None or not branch.opcode.name.startswith("S_CBRANCH_SCC"):
        return None
    at = next((at for at in reversed(range(len(block.instructions))) if block.instructions[at].writes & SCC), None)
    if at is None or not (compare := _COMPARE.match(block.instructions[at].opcode.name)):
        return None
    members = {index for index, _ in zip(loop.blocks(), range(_MAX_LOOP_BLOCKS + 1), strict=False)}
    if len(members) > _MAX_LOOP_BLOCKS or not all(flow.dominators.dominates(exiting, end) for end in loop.latches):
        return None
    signed = compare[2] == "I"
    sides = [
        _progression(function, loop, members, operand, (exiting, at), block.instructions[at].opcode.name)
        for operand in _sources(block.instructions[at])
    ]
    if len(sides) != 2 or sides[0] is None or sides[1] is None:
        return None
    leaves_if = (taken_successor(function, exiting) in members) != branch.opcode.name.startswith("S_CBRANCH_SCC1")
    return _first_exit(sides[0], sides[1], _TESTS[compare[1]], signed, leaves_if)


def _first_exit(
    left: tuple[int, int], right: tuple[int, int], test: Callable[[int, int], bool], signed: bool, leaves_if: bool
) -> int | None:
    """A comparison of two progressions changes only where they cross, so three iterations there are all to try."""
    closing = left[1] - right[1]
    if not closing:
        return None
    distance = _wrapped(right[0] - left[0], True) if test in (operator.eq, operator.ne) else None
    if distance is None:
        distance = _wrapped(right[0], signed) - _wrapped(left[0], signed)
    crossing = max(0, distance // closing)
    for done in (0, crossing, crossing + 1):
        if test(*(_wrapped(start + done * step, signed) for start, step in (left, right))) == leaves_if:
            return done + 1
    return None


def _wrapped(value: int, signed: bool, bits: int = 32) -> int:
    half = (1 << bits - 1) if signed else 0
    return (value + half) % (1 << bits) - half


def _progression(
    function: Function, loop: Loop, members: set[int], operand: Operand, use: Site, opcode: str
) -> tuple[int, int] | None:
    """The operand's low word at `use` in the first iteration, and what each iteration adds to it."""
    if not operand.units:
        return None if operand.value is None else (_constant(operand.value, opcode), 0)
    register = _lowest(operand.units) * 3
    start = _value_before(function, loop, register)
    writes = [
        (index, position)
        for index in members
        for position, instruction in enumerate(function.blocks[index].instructions)
        if instruction.writes & register
    ]
    if start is None or len(writes) > 1:
        return None
    if not writes:
        return start, 0
    (index, position), flow = writes[0], function.flow
    step = _step(function.blocks[index].instructions[position], register)
    if step is None or flow.loop_of[index] is not loop:
        return None
    if not all(flow.dominators.dominates(index, latch) for latch in loop.latches):
        return None
    return start + step * ((flow.rank[index], position) < (flow.rank[use[0]], use[1])), step


def _step(instruction: Instruction, register: Units) -> int | None:
    kind = _STEP.match(instruction.opcode.name)
    sources = _sources(instruction)
    numbers = [operand.value for operand in sources if operand.value is not None]
    if not kind or len(numbers) != 1 or not instruction.reads & register:
        return None
    if kind[1] == "SUB" and sources[0].value is not None:
        return None
    return _wrapped(_constant(numbers[0], instruction.opcode.name), True) * (1 if kind[1] == "ADD" else -1)


def _value_before(function: Function, loop: Loop, register: Units) -> int | None:
    """The constant in a register as the loop is entered, if one straight path leads there from its move and copies."""
    predecessors = function.flow.predecessors
    before = [index for index in predecessors[loop.header] if index not in loop.latches]
    for _ in range(_MAX_BLOCKS_SEARCHED):
        if len(before) != 1:
            break
        for instruction in reversed(function.blocks[before[0]].instructions):
            if not instruction.writes & register:
                continue
            name, value, results = instruction.opcode.name, instruction.immediate, instruction.results
            if not name.startswith(_MOVES):
                return None
            if value is not None:
                return None if results & _lowest(register) - 1 else _constant(value, name)
            if not results & register or instruction.sources.bit_count() != results.bit_count():
                return None
            register = register // _lowest(results) * _lowest(instruction.sources)
        before = predecessors[before[0]]
    return None


def _lowest(units: Units) -> Units:
    return units & -units


def _constant(value: int, opcode: str) -> int:
    """The 16-bit immediates of s_movk, s_addk and s_cmpk are printed without their sign."""
    return _wrapped(value, "_I32" in opcode, 16) if "K_" in opcode else value


def _sources(instruction: Instruction) -> list[Operand]:
    return [operand for operand in instruction.operands if not operand.implicit and not operand.writes]
