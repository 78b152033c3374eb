"""Tying each call outside the calling convention to the blocks that it enters, once all functions are read."""

from collections import Counter, defaultdict
from typing import NamedTuple

from waitkit.formats.assembly.branches import RETURN_ADDRESS, Place
from waitkit.formats.assembly.scanner import Code
from waitkit.isa.opcodes import opcode
from waitkit.isa.registers import Units
from waitkit.program.instruction import Entry, Instruction, SubroutineCall
from waitkit.program.model import Function


class Placed(NamedTuple):
    function: Function
    code: Code
    start: int  # its first position there
    calls: dict[int, set[Place]]  # those of the whole code, by position


def link(placed: list[Placed], follows: bool) -> None:
    """The functions are still being built, so this changes them. Unless it `follows`, no call gets its entries."""
    blocks_at, names = _blocks_at(placed), Counter(one.function.name for one in placed)
    links: dict[Function, set[Units]] = defaultdict(set)  # what holds the return address of each whole subroutine
    for function, _, start, calls in placed:
        for block in function.blocks if calls else ():
            for offset, call in enumerate(block.instructions):
                found = [blocks_at[place] for place in calls.get(start + offset, ()) if place in blocks_at]
                if not found and (start + offset not in calls or call.results == RETURN_ADDRESS):
                    continue
                callees = [each[0] for each in found if len(each) == 1]
                entries = [Entry(None if f is function else f.name, index) for f, index in callees]
                is_clear = follows and len(entries) == len(calls[start + offset])
                is_clear &= all(callee is function or names[callee.name] == 1 for callee, _ in callees)
                entries.sort(key=lambda entry: (entry.function or "", entry.block))
                block.instructions[offset] = SubroutineCall(call, tuple(entries) if is_clear else ())
                for callee, index in callees:
                    if index == 0 and callee is not function:
                        links[callee].add(call.results)
            start += len(block.instructions)
    for function, registers in links.items():
        _make_callable(function, registers)


def _blocks_at(placed: list[Placed]) -> dict[Place, list[tuple[Function, int]]]:
    """A label or an address may recur in a file. A label inside a block has none."""
    found: dict[Place, list[tuple[Function, int]]] = defaultdict(list)
    for function, code, start, _ in placed:
        for index, block in enumerate(function.blocks):
            found[code, start].append((function, index))
            if start in code.addresses:
                found[code.addresses[start]].append((function, index))
            start += len(block.instructions)
    for code in dict.fromkeys(one.code for one in placed):
        for label in code.labels:
            found[label.name] += found.get((code, label.position), [])
    return found


def _make_callable(function: Function, links: set[Units]) -> None:
    function.is_kernel = False
    for block in function.blocks:
        last = block.instructions[-1] if block.instructions else None
        if last and last.opcode.name == "S_SETPC_B64" and last.sources in links:
            block.instructions[-1] = Instruction(last.text, opcode("S_SETPC_B64_return"), last.operands)
