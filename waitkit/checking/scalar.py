"""Hazards of scalar memory that no register shows: an overwritten address, a wrong vccz, and a dirty scalar cache."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from waitkit.analysis.walks import Site, previous_issued
from waitkit.checking.function_scan import Survey
from waitkit.checking.operand_queries import is_atomic, operands
from waitkit.checking.rules import POSSIBLE_SMEM_WAR, SMEM_WAR, Demand
from waitkit.checking.state import FIRST_ADDRESS
from waitkit.isa.registers import VCC
from waitkit.program.instruction import LOCAL, PRIVATE, REGION, Access, Instruction
from waitkit.program.model import Function

_VCCZ_BRANCHES = ("S_CBRANCH_VCCZ", "S_CBRANCH_VCCNZ")


def address_tokens(function: Function) -> tuple[dict[Instruction, int], dict[Instruction, list[Demand]]]:
    """A token for each scalar load whose bytes a store may write; and what each such store demands.

    Scalar and vector accesses go through different caches, so a store can overtake an earlier scalar load.
    """
    with_accesses = {instruction: None for _, _, instruction in function.walk() if instruction.accesses}
    loads: dict[str | None, list[tuple[Instruction, Access]]] = defaultdict(list)
    for load in with_accesses:
        if load.opcode.family == "smem":
            for access in load.accesses:
                if access.loads and (access.is_ir_value or _may_be_anywhere(access)) and not access.invariant:
                    loads[access.base].append((load, access))
    if not loads:
        return {}, {}
    held: dict[Instruction, int] = {}
    overwritten: dict[Instruction, list[Demand]] = defaultdict(list)
    for store in with_accesses:
        for written in store.accesses:
            for load, read in loads.get(written.base, ()):
                may_meet = _overlap(read, written) if read.is_ir_value else _may_be_anywhere(written)
                if written.stores and store.opcode.family != "generic" and may_meet:
                    token = held.setdefault(load, FIRST_ADDRESS << len(held))
                    overwritten[store].append(Demand(SMEM_WAR if read.is_ir_value else POSSIBLE_SMEM_WAR, token))
    return held, overwritten


def _may_be_anywhere(access: Access) -> bool:
    return access.base is None and access.space not in (LOCAL, PRIVATE, REGION)


def _overlap(read: Access, written: Access) -> bool:
    if read.size is None or written.size is None:
        return True
    return read.offset < written.offset + written.size and written.offset < read.offset + read.size


class VcczUse(NamedTuple):
    """A branch on vccz, and the last instruction before it, on some path, that bears on vccz."""

    branch: Site
    last: Site
    is_sound: bool  # whether `last` writes all of vcc, which sets vccz


def vccz_uses(function: Function) -> Iterator[VcczUse]:
    if not function.target.has("stale-vccz"):
        return
    corrupts = function.target.has("smem-corrupts-vccz")

    def bears_on_vccz(instruction: Instruction) -> bool:
        if (corrupts and instruction.opcode.family == "smem") or "call" in instruction.opcode.traits:
            return True
        return bool(
            instruction.writes & VCC and instruction.opcode.family != "generic" and operands(instruction)[1] & VCC
        )

    for branch in _last_in_blocks(function, _VCCZ_BRANCHES):
        if not any(operand.undef for operand in _at(function, branch).operands):
            for site in _latest(function, branch, bears_on_vccz):
                last = _at(function, site)
                # Beside a write to one half, `implicit-def $vcc` is only a note for liveness.
                is_whole = (last.results & VCC or last.writes & VCC) == VCC
                if "call" not in last.opcode.traits:
                    yield VcczUse(branch, site, is_whole and not (corrupts and last.opcode.family == "smem"))


def dirty_ends(function: Function, survey: Survey) -> Iterator[tuple[Site, Site]]:
    """Each scalar store that may stay in the scalar cache, with the end of the wave that it reaches."""

    def bears_on_cache(instruction: Instruction) -> bool:
        if "scalar-store" in instruction.opcode.traits:
            return not is_atomic(instruction) and "glc" not in instruction.modifiers
        return instruction.opcode.name.startswith("S_DCACHE_WB")

    if function.target.has("scalar-stores") and "scalar-store" in survey.sites:
        for end in _last_in_blocks(function, ("S_ENDPGM",)):
            stores = [
                site
                for site in _latest(function, end, bears_on_cache)
                if "scalar-store" in _at(function, site).opcode.traits
            ]
            if stores:
                yield stores[0], end


def _at(function: Function, site: Site) -> Instruction:
    return function.blocks[site[0]].instructions[site[1]]


def _last_in_blocks(function: Function, names: tuple[str, ...]) -> Iterator[Site]:
    """The terminators with these opcodes."""
    if not any(opcode.name in names for opcode in function.opcodes):
        return
    for index, block in enumerate(function.blocks):
        for position in reversed(range(len(block.instructions))):
            name, _, traits, _ = block.instructions[position].opcode
            if name in names:
                yield index, position
            elif not ("terminator" in traits or "meta" in traits or name.startswith("S_WAIT")):
                break


def _latest(function: Function, start: Site, matches: Callable[[Instruction], bool]) -> Iterator[Site]:
    return previous_issued(
        lambda index: function.blocks[index].instructions, function.flow.predecessors, start, matches
    )
