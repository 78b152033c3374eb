"""Prove that each block whose instructions were moved computes what it did before.

It holds the same instructions; none has crossed one with an effect beyond registers and memory; only arithmetic has
crossed a fence, a barrier or an LDS DMA; each read sees the same write, and so does whatever follows the block;
accesses that may meet keep their order; and `killed` is still true.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from waitkit.checking import rules
from waitkit.checking.findings import Finding, Sentence
from waitkit.checking.operand_queries import is_filler
from waitkit.formats.mir.syntax import without_kills
from waitkit.isa import registers
from waitkit.isa.barriers import is_plain_barrier
from waitkit.isa.counters import DS
from waitkit.isa.opcodes import VECTOR_MEMORY
from waitkit.isa.registers import EXEC, M0, MODE, SCC, SPECIAL, Units
from waitkit.program.instruction import FLAT, LOCAL, PRIVATE, Instruction
from waitkit.program.model import Block, Fence, Function, Program
from waitkit.program.source_map import SourceMap

# Instructions depend on these whether or not they name them.
_AMBIENT = EXEC | MODE | SPECIAL["flat_scratch"]

# These write a register, and also read or change something that is none.
_IMPURE = re.compile(
    "PC_|MEMTIME|MEMREALTIME|CYCLES|GETREG|SETREG|S_GET_|SENDMSG|BARRIER|MOVREL|SWAPREL|GPR_IDX|ALLOC|indirect|sideeffects"
)
_CONSTANT_REGISTERS = ("src_shared_", "src_private_")
_UNORDERED_NOTES = ("KILL", "IMPLICIT_DEF", "DBG_VALUE")
_SHUFFLES = ("DS_BPERMUTE_B32", "DS_PERMUTE_B32", "DS_SWIZZLE_B32")  # they count on lgkmcnt and touch no memory
_SPACES = frozenset({"global", "lds", "private"})


class _Item(NamedTuple):
    """An instruction of the output."""

    instruction: Instruction
    line: int
    origin: int  # its position in the block as it was


class _Fault(NamedTuple):
    rule: rules.Rule
    item: _Item
    other: _Item | None = None
    units: Units = 0


def check_reordering(before: Program, program: Program) -> Iterator[Finding]:
    """Yield an error for each illegal move that made `program` of `before`."""
    numbers = before.source_map, program.source_map
    for old, new in zip(before.functions, program.functions, strict=True):
        counts_by_hand = any(any((instruction.wait or {}).values()) for _, _, instruction in old.walk())
        is_indexed = any(map(_enters_index_mode, old.blocks))
        fences: dict[int, list[Fence]] = {}
        for fence in new.fences:
            fences.setdefault(fence.block, []).append(fence)
        for index, (was, block) in enumerate(zip(old.blocks, new.blocks, strict=True)):
            for fault in _faults(was, block, numbers, fences.get(index, []), counts_by_hand, is_indexed):
                yield _finding(new, block, fault)


def _enters_index_mode(block: Block) -> bool:
    """Return whether a block turns index mode on outside a bundle, so that operands may not name the real registers."""
    names = (
        instruction.opcode.name
        for position, instruction in enumerate(block.instructions)
        if position not in block.bundled
    )
    return "S_SET_GPR_IDX_ON" in names


def _finding(function: Function, block: Block, fault: _Fault) -> Finding:
    rule, line, other = fault.rule, fault.item.line, fault.other
    return Finding(
        function.name,
        block.name,
        line,
        rule.severity,
        rule.name,
        counter=None,
        register=registers.name(fault.units) or None,
        producer_line=other.line if other else None,
        needed=None,
        fix="undoing",
        path=(other.line, line) if other else (line,),
        sentence=Sentence(
            rule.sentence, fault.item.instruction.opcode.name, other.instruction.opcode.name if other else ""
        ),
    )


def _faults(
    was: Block,
    block: Block,
    numbers: tuple[SourceMap, SourceMap],
    fences: list[Fence],
    counts_by_hand: bool,
    is_indexed: bool,
) -> Iterator[_Fault]:
    old_map, new_map = numbers
    origins = {number: position for position, line in enumerate(was.lines) if (number := old_map.input_line(line))}
    items = []
    for instruction, line in zip(block.instructions, block.lines, strict=True):
        input_line = new_map.input_line(line)
        if input_line is None:
            continue  # the pass added it
        item = _Item(instruction, line, origins.pop(input_line, -1))
        if item.origin < 0 or not _is_same(was.instructions[item.origin], instruction):
            yield _Fault(rules.REORDER_CHANGED, item)
            return
        items.append(item)
    for position in origins.values():
        if not was.instructions[position].opcode.name.startswith("S_WAIT"):
            yield _Fault(rules.REORDER_CHANGED, _Item(was.instructions[position], block.line, position))
            return
    yield from _moved_fences(was, block, items, fences)
    in_order = sorted(items, key=lambda item: item.origin)
    if items != in_order:
        pinned = {*was.bundled, *_bare_barriers(was)}
        fixed = [
            is_indexed or place in pinned or _is_fixed(instruction)
            for place, instruction in enumerate(was.instructions)
        ]
        yield from _crossings(fixed, items)
        gates = [
            is_fixed or _orders_memory(instruction)
            for is_fixed, instruction in zip(fixed, was.instructions, strict=True)
        ]
        yield from _crossings(gates, [item for item in items if not _only_computes(item.instruction)])
        yield from _changed_reads(in_order, items)
        yield from _swapped_accesses(items, counts_by_hand)
        yield from _false_kills(was, items)


def _is_same(old: Instruction, new: Instruction) -> bool:
    """Return whether two instructions are equal, apart from `killed` and the count of a wait or an interpolation."""
    if old is new or (old.wait is not None and new.wait is not None):
        return True
    if "vinterp" in old.opcode.traits:
        return (old.opcode.name, old.reads, old.writes) == (new.opcode.name, new.reads, new.writes)
    return old is new or without_kills(old, old.reads).text == without_kills(new, new.reads).text


def _is_fence_wait(instruction: Instruction) -> bool:
    return instruction.is_soft_wait or instruction.opcode.name == "S_WAITCNT_lds_direct"


def _orders_memory(instruction: Instruction) -> bool:
    """Whether it is part of a fence, a barrier or an LDS DMA, whose only further effects are on memory."""
    name, family, traits, _ = instruction.opcode
    if family in VECTOR_MEMORY:
        return bool(traits & {"cache", "lds-dma"})
    return is_plain_barrier(instruction.opcode) or (_is_fence_wait(instruction) and "XCNT" not in name)


def _bare_barriers(block: Block) -> Iterator[int]:
    """Yield the barriers that have no fence. The waits of the arithmetic before one may be doing a fence's work."""
    is_fenced = False
    for position, instruction in enumerate(block.instructions):
        _, family, traits, _ = instruction.opcode
        if instruction.is_soft_wait:
            is_fenced |= (instruction.wait or {}).get(DS) == 0
        elif is_plain_barrier(instruction.opcode) and not is_fenced:
            yield position
        elif "call" in traits or family not in ("salu", "valu"):
            is_fenced = False


def _only_computes(instruction: Instruction) -> bool:
    name, family, traits, _ = instruction.opcode
    if instruction.accesses or traits & {"load", "store"} or _orders_memory(instruction):
        return False
    return (family in ("salu", "valu") or name.startswith(_UNORDERED_NOTES)) and not _is_fixed(instruction)


def _names_untracked(instruction: Instruction) -> bool:
    """Return whether an operand is a register without units, such as `$src_scc`, so that nothing shows its writer."""
    specials = (operand.special for operand in instruction.operands if operand.special)
    return any(not special.startswith(_CONSTANT_REGISTERS) for special in specials)


def _is_fixed(instruction: Instruction) -> bool:
    """Whether nothing may pass it, as it does more than its operands say: a hard wait, a clock, a call, a bundle."""
    name, family, traits, _ = instruction.opcode
    if name.startswith(_UNORDERED_NOTES):
        return False
    if instruction.writes & _AMBIENT or _names_untracked(instruction):
        return True
    if _orders_memory(instruction):
        return False
    if traits & {"terminator", "call", "meta", "cache", "always-gds", "lds-dma"}:
        return True
    if family in ("salu", "valu"):
        return not instruction.writes or "vinterp" in traits or bool(_IMPURE.search(name))
    is_known = bool(instruction.accesses) or name.startswith(_SHUFFLES)
    return not is_known or family in ("generic", "export", "ldsdir") or bool(instruction.fields.get("gds"))


def _crossings(fixed: list[bool], items: list[_Item]) -> Iterator[_Fault]:
    """Yield the first move across a fixed instruction, which may be a wait that the pass has deleted."""
    stretch = [2 * count - is_fixed for count, is_fixed in zip(accumulate(fixed), fixed, strict=True)]
    for latest, item in pairwise(items):
        if stretch[item.origin] < stretch[latest.origin]:
            yield _Fault(rules.REORDER_BARRIER, item, latest)
            return


def _moved_fences(was: Block, block: Block, items: list[_Item], fences: list[Fence]) -> Iterator[_Fault]:
    """Arithmetic apart, a fence must be proved after all that preceded its soft wait and before all that followed."""
    if not fences:
        return
    work = [item for item in items if not (is_filler(item.instruction) or _only_computes(item.instruction))]
    asked = [position for position, instruction in enumerate(was.instructions) if _is_fence_wait(instruction)]
    lines, origins = [item.line for item in work], sorted(item.origin for item in work)
    if not work:
        return
    if len(fences) != len(asked):
        yield _Fault(rules.REORDER_FENCE, work[0])
    for fence, origin in zip(fences, asked, strict=False):
        line = block.lines[fence.position] - 1 if fence.position < len(block.lines) else block.lines[-1]
        count = bisect(lines, line)
        if count != bisect(origins, origin) or fence.counts != (was.instructions[origin].wait or {}):
            yield _Fault(rules.REORDER_FENCE, work[min(count, len(work) - 1)])


@lru_cache(maxsize=1 << 14)
def _halves(units: Units) -> tuple[int, ...]:
    found = []
    while units:
        found.append(index := units.bit_length() - 1)
        units ^= 1 << index
    return tuple(found)


def _reads(instruction: Instruction) -> Units:
    """Return what an instruction reads, with the SCC of `$src_scc` and the M0 that a DMA need not name."""
    unnamed = M0 if "lds-dma" in instruction.opcode.traits else 0
    if any(operand.special == "src_scc" for operand in instruction.operands):
        unnamed |= SCC
    return instruction.reads | unnamed


def _sources(items: list[_Item]) -> tuple[dict[int, list[int | None]], dict[int, int]]:
    """For each instruction, the writer of each half register that it reads; and the last writers. All are origins."""
    writers: dict[int, int] = {}
    seen = {}
    for instruction, _, origin in items:
        seen[origin] = list(map(writers.get, _halves(_reads(instruction))))
        writers.update(dict.fromkeys(_halves(instruction.writes), origin))
    return seen, writers


def _changed_reads(in_order: list[_Item], items: list[_Item]) -> Iterator[_Fault]:
    (old_seen, old_last), (seen, last) = _sources(in_order), _sources(items)
    by_origin: dict[int | None, _Item] = {item.origin: item for item in items}
    for item in items:
        if seen[item.origin] != old_seen[item.origin]:
            reads = zip(_halves(_reads(item.instruction)), old_seen[item.origin], seen[item.origin], strict=True)
            half, old, new = next(read for read in reads if read[1] != read[2])
            yield _Fault(
                rules.REORDER_REGISTER, item, by_origin.get(new) or by_origin[old], registers.widened(1 << half)
            )
    for half, origin in last.items():
        if origin != old_last[half]:
            yield _Fault(
                rules.REORDER_REGISTER, by_origin[origin], by_origin[old_last[half]], registers.widened(1 << half)
            )
            return
    yield from _swapped_writes(items)


def _swapped_writes(items: list[_Item]) -> Iterator[_Fault]:
    """Yield a swap of two writes. Even unread ones matter: a vector write keeps the other lanes, `s_cmov` maybe all."""
    writers: dict[int, _Item] = {}
    for item in items:
        for half in _halves(item.instruction.writes & ~SCC):
            if half in writers and writers[half].origin > item.origin:
                yield _Fault(rules.REORDER_REGISTER, item, writers[half], registers.widened(1 << half))
                return
            writers[half] = item


def _spaces(instruction: Instruction) -> frozenset[str]:
    """Return the address spaces where an access may meet a store. Nothing stores to what an invariant load reads."""
    spaces = {"lds"} if instruction.opcode.family == "ds" and instruction.accesses else set()
    for access in instruction.accesses:
        if access.invariant and "store" not in instruction.opcode.traits:
            continue
        if access.space == FLAT:
            return _SPACES
        spaces.add("lds" if access.space == LOCAL else "private" if access.space == PRIVATE else "global")
    return frozenset(spaces)


def _stack_objects(instruction: Instruction) -> set[str]:
    """Return the stack objects of an access that touches nothing else. Two of them never overlap."""
    bases = [(access.base or "").split(".") for access in instruction.accesses]
    return {base[1] for base in bases} if all(base[0] == "%stack" and base[1:] for base in bases) else set()


def _counters(instruction: Instruction) -> set[str]:
    family = instruction.opcode.family
    return {"vm", "lgkm"} if family == "flat" else {"vm"} if family in VECTOR_MEMORY else {"lgkm"}


def _swapped_accesses(items: list[_Item], counts_by_hand: bool) -> Iterator[_Fault]:
    earlier: list[_Item] = []  # sorted by origin
    for item in items:
        if item.instruction.accesses or item.instruction.opcode.family == "ds":
            place = bisect(earlier, item.origin, key=lambda moved: moved.origin)
            for other in earlier[place:]:
                if rule := _why_ordered(item.instruction, other.instruction, counts_by_hand):
                    yield _Fault(rule, item, other)
                    break
            earlier.insert(place, item)


def _why_ordered(first: Instruction, second: Instruction, counts_by_hand: bool) -> rules.Rule | None:
    if (
        first.accesses
        and second.accesses
        and any(access.volatile or access.atomic for access in first.accesses + second.accesses)
    ):
        return rules.REORDER_VOLATILE
    if "store" in first.opcode.traits | second.opcode.traits and _spaces(first) & _spaces(second):
        objects, others = _stack_objects(first), _stack_objects(second)
        if not (objects and others and objects.isdisjoint(others)):
            return rules.REORDER_MEMORY
    return rules.REORDER_COUNT if counts_by_hand and _counters(first) & _counters(second) else None


def _killed_yet_read(instructions: Sequence[Instruction]) -> list[Units]:
    """Return, for each instruction, the registers that it marks `killed` and that a later instruction reads."""
    needed = 0
    found = []
    for instruction in reversed(instructions):
        needed &= ~instruction.writes
        killed = reads = 0
        for operand in instruction.operands:
            reads |= 0 if operand.undef else operand.reads
            killed |= operand.reads if operand.killed else 0
        found.append(killed & needed)
        needed |= reads
    return found[::-1]


def _false_kills(was: Block, items: list[_Item]) -> Iterator[_Fault]:
    """Yield each `killed` flag that was true in the input and is false after the moves."""
    before = _killed_yet_read(was.instructions)
    for item, units in zip(items, _killed_yet_read([item.instruction for item in items]), strict=True):
        if units := units & ~before[item.origin]:
            yield _Fault(rules.REORDER_KILLED, item, None, units)
