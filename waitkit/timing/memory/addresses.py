"""The address of each access in every lane of a workgroup, for three samples of what the code leaves open.

What an instruction computes comes from the value analysis. This runs its formulas on numbers, where the analysis runs
them on terms, since a cost needs a likely address and no proof. The first two samples have different arguments, so what
they agree on does not depend on the arguments. The third is the first in another workgroup. Every lane counts as on.

Only the low word of an address is computed, and a register only when something asks for it. So neither carries nor the
masks of lanes are worked out, and those are much of the code before an access.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple
from zlib import crc32

from waitkit.analysis.values.assignments import assignments, words
from waitkit.analysis.values.formulas import EXEC, FIRST_VGPR, Formula, Opaque, Register, read, registers_in
from waitkit.analysis.values.primitives import ONES, SELECT, SIGN, Word
from waitkit.analysis.values.workgroups import WAVE_ID, WAVE_ID_SHIFT, id_words
from waitkit.isa import registers
from waitkit.isa.widths import bytes_per_lane
from waitkit.program.cfg import Flow, Loop
from waitkit.program.instruction import Instruction, Operand
from waitkit.program.model import MAX_WORKGROUP_SIZE, Function

Site = tuple[int, int]

_ADDRESSED = ("ds", "smem", "global", "flat", "buffer")
_ADDRESS_OPERANDS = ("addr", "vaddr", "saddr", "srsrc", "soffset", "sbase")
_MIXER = 0x9E3779B97F4A7C15
_UINT64 = (1 << 64) - 1  # an `int` must wrap as the arrays do
_ARGUMENT_SEEDS, _WORKGROUP_IDS = (1, 2, 1), (0, 0, 1)  # of each sample
_NUMBERED_SGPRS = registers.numbered("s", 0, 106)
_DIMENSIONS = 3
_SYSTEM_SGPRS = registers.numbered("s", 16, _DIMENSIONS)  # no argument comes after the 16 user SGPRs
# From gfx12 the ids of a workgroup are in ttmp7 and ttmp9.
_ID_TEMPORARIES = registers.numbered("ttmp", 7) | registers.numbered("ttmp", 9)
_MAX_REPEATED_DEPTH = 8
_MAX_CHAIN = 40  # of instructions that are followed by recursion
_PERMUTE = "DS_BPERMUTE_B32"  # Triton swizzles the addresses of its LDS DMA with this
_OUT_OF_RANGE = 1 << 31
_LIKELY_WIDTH = 16  # of a workgroup with more than one dimension


class Address(NamedTuple):
    """An access's address, as an `int` or an array whose axes are the sample, the wave and the lane."""

    base: Word
    offset: int  # the instruction's own, which `base` leaves out so that accesses can share it
    is_private: bool  # whether it differs between workgroups
    step: int | None = None  # by how many bytes it moves in one trip of its loop

    def first(self) -> int:
        """Return the address of the first lane in the first sample."""
        return _first(self.base) + self.offset

    def known_lanes(self, wave_size: int) -> list[int] | None:
        """Return the base in each lane of the first wave, if the distances between lanes are known."""
        lanes = self._by_lane(wave_size)[:2, 0]
        return lanes[0].tolist() if _have_equal_distances(lanes) else None

    def is_shared_by_lanes(self, wave_size: int) -> bool:
        """Whether several lanes of the first wave have one address."""
        return len(set(self._by_lane(wave_size)[0, 0].tolist())) < wave_size

    def known_end(self) -> int:
        """Return the highest base of any lane, or 0 if that depends on the arguments."""
        bases = self._by_lane(1)
        return int(bases[0].max()) if (bases[0] == bases[:2]).all() else 0

    def known_lines(self, line_bytes: int, wave_size: int) -> tuple[set[int], float] | None:
        """Return the workgroup's lines but for whole lines of `offset`, and how many of them one wave touches.

        Rows of adjacent lanes at an unknown pitch are taken to lie in different lines. If every lane is at an unknown
        distance from the next, as in a gather or under a stride that may be 1, the result is None.
        """
        lanes = self._by_lane(wave_size)
        lines = ((lanes[0] + self.offset % line_bytes) // line_bytes).tolist()
        per_wave = len(set(lines[0]))
        if not _have_equal_distances(lanes[:2, 0]):
            in_other_sample = len(set(((lanes[1, 0] + self.offset % line_bytes) // line_bytes).tolist()))
            if per_wave > wave_size / 2 or per_wave != in_other_sample:
                return None
        return set().union(*lines), per_wave

    def _by_lane(self, wave_size: int) -> Word:
        import numpy as np

        return self.base if _has_lanes(self.base) else self.base + np.zeros((1, 1, wave_size), np.uint64)


def _has_lanes(word: Word) -> bool:
    return not isinstance(word, int) and word.shape[-1] > 1


def _have_equal_distances(samples: Word) -> bool:
    difference = samples[0] - samples[-1] & ONES
    return bool((difference == difference[0]).all())


def sample_addresses(
    function: Function, flow: Flow, blocks: Collection[int], size: int, is_flat: bool
) -> dict[Site, Address]:
    """Return the addresses in the blocks that run, in the order in which they run, for a workgroup of `size`."""
    steps, live = _slice(function, [visit for visit in _visits(flow) if visit[0] in blocks])
    if all(step.instruction.opcode.family == "smem" for step in steps if step.needed is None):
        # Only the first lane matters to a scalar load, so these samples are plain numbers, which need no numpy.
        inputs = [_Inputs(_ARGUMENT_SEEDS[0], workgroup, 0, 0) for workgroup in _WORKGROUP_IDS[1:]]
    else:
        inputs = [_all_lanes(size, function.target.wave_size)]
    samplers = [_Sampler(function, given, is_flat, steps, live) for given in inputs]
    found: dict[Site, Address] = {}
    for time, (site, instruction, needed, repeated) in enumerate(steps):
        if needed is not None:
            continue
        bases = [sampler.address(instruction, time) for sampler in samplers]
        base = bases[0]
        if repeated is None:
            is_private = _first(base) != _first(bases[-1], sample=-1)
            found[site] = Address(base, instruction.modifiers.get("offset", 0), is_private)
        else:
            step = (_first(base) - _first(found[site].base) + SIGN & ONES) - SIGN
            found[site] = found[site]._replace(step=abs(step))
    return found


def _first(word: Word, sample: int = 0) -> int:
    return word if isinstance(word, int) else int(word[sample, 0, 0])


class _Inputs(NamedTuple):
    """What tells samples and work-items apart. Each is a number, or an array along its own axis."""

    argument_seed: Word
    workgroup: Word
    wave: Word
    lane: Word


def _all_lanes(size: int, wave_size: int) -> _Inputs:
    import numpy as np

    seeds, ids = np.array([_ARGUMENT_SEEDS, _WORKGROUP_IDS], dtype=np.uint64)[:, :, None, None]
    waves = np.arange(-(-size // wave_size), dtype=np.uint64)[None, :, None]
    return _Inputs(seeds, ids, waves, np.arange(wave_size, dtype=np.uint64)[None, None, :])


def _permuted(data: Word, addresses: Word, lane: Word) -> Word:
    if not _has_lanes(data):
        return data
    import numpy as np

    addresses, data, _ = np.broadcast_arrays(addresses, data, lane)
    return np.take_along_axis(data, addresses.astype(np.intp) // 4 % lane.size, -1).astype(np.uint64)


def _visits(flow: Flow) -> Iterator[tuple[int, Loop | None, bool]]:
    """Yield each block with the loop whose second trip this is, if any, and whether it is that loop's own block."""
    bodies = {
        loop: sorted(loop.blocks(), key=flow.rank.__getitem__)
        for loop in flow.loops
        if loop.depth <= _MAX_REPEATED_DEPTH
    }
    for block in flow.order:
        yield block, None, True
        loop = flow.loop_of.get(block)
        while loop:
            if loop in bodies and bodies[loop][-1] == block:
                yield from ((member, loop, flow.loop_of[member] is loop) for member in bodies[loop])
            loop = loop.parent


class _Step(NamedTuple):
    site: Site
    instruction: Instruction
    needed: registers.Units | None  # the results to compute, or None to take the instruction's address
    repeated: Loop | None


def _slice(function: Function, visits: list[tuple[int, Loop | None, bool]]) -> tuple[list[_Step], registers.Units]:
    """Return the steps that the addresses depend on, and the registers that they need at the entry."""
    steps, live = [], 0
    for block, repeated, is_own in reversed(visits):
        instructions = function.blocks[block].instructions
        for position in range(len(instructions) - 1, -1, -1):
            instruction = instructions[position]
            family = instruction.opcode.family
            if (needed := instruction.writes & live) and "meta" not in instruction.opcode.traits:
                steps.append(_Step((block, position), instruction, needed, repeated))
                live ^= needed
                if family in ("salu", "valu", "smem") or instruction.opcode.name.startswith(_PERMUTE):
                    live |= registers.widened(instruction.reads) & ~registers.EXEC
            if family in _ADDRESSED and is_own and (operands := _address_operands(instruction)):
                steps.append(_Step((block, position), instruction, None, repeated))
                for operand in operands:
                    live |= operand.units
    return steps[::-1], live


def _address_operands(instruction: Instruction) -> list[Operand]:
    """Return nothing for an indexed buffer access, whose stride is in a descriptor that the code does not show."""
    name, named = instruction.opcode.name, instruction.named
    if "IDXEN" in name or "BOTHEN" in name:
        return []
    return [operand for key, operand in named.items() if key in _ADDRESS_OPERANDS]


def _likely_size(seed: Word) -> Word:
    """Return a large multiple of 256, which suits a pointer, a pitch and a bound alike."""
    return (((seed * _MIXER & _UINT64) >> 40) % 4093 + 16) << 8


class _TooDeep(Exception):
    """Its arguments are a register and the time of a step, whose result must be computed first."""


class _Sampler:
    """The registers of one workgroup at each time, which is the number of a step."""

    def __init__(
        self, function: Function, inputs: _Inputs, is_flat: bool, steps: list[_Step], live: registers.Units
    ) -> None:
        self._steps = steps
        self._writes: dict[Register, list[int]] = defaultdict(list)
        for time, step in enumerate(steps):
            for register in _listed(step.needed or 0):
                self._writes[register].append(time)
        self._results: dict[tuple[Register, int], Word] = {}
        self._target = target = function.target
        self._seed, self._workgroup, wave, self._lane = inputs
        self._work_item = wave * target.wave_size + self._lane
        self._draws = 0
        self._sums: dict[tuple[object, ...], tuple[Word, list[Word]]] = {}
        self._entry: dict[Register, Word] = {EXEC: ONES, EXEC + 1: ONES, WAVE_ID: wave << WAVE_ID_SHIFT}
        width = MAX_WORKGROUP_SIZE if is_flat else _LIKELY_WIDTH
        shape = width, MAX_WORKGROUP_SIZE // width, 1
        self._entry.update(enumerate(id_words(self._work_item, shape, target), FIRST_VGPR))
        ids, perhaps = _workgroup_ids(function, live)
        self._entry |= dict.fromkeys(ids, self._workgroup)
        self._entry |= {register: self._argument(register) + self._workgroup for register in perhaps}

    def address(self, instruction: Instruction, time: int) -> Word:
        """Return the sum of an access's address operands. Equal sums are one object."""
        scale = int(bytes_per_lane(instruction.opcode)) if "scale_offset" in instruction.modifiers else 1
        parts: list[Word] = []
        for operand in _address_operands(instruction):
            low, is_wide = self._settled(words(operand)[0], time), operand.units.bit_count() > 2
            parts.append(low if scale == 1 or is_wide else low * scale)
            if is_wide and (high := registers_in(operand.units)[-1]) >= FIRST_VGPR and high not in self._writes:
                # In a fragment of a kernel nothing sets the pointer, and v0 is not the work-item's id.
                parts.append(self._read(high, time, 0))
        key = tuple([(part,) if isinstance(part, int) else id(part) for part in parts])
        if key not in self._sums:
            self._sums[key] = sum(parts) & ONES, parts  # the parts are kept so that their ids stay theirs
        return self._sums[key][0]

    def _settled(self, formula: Formula, time: int) -> Word:
        """Return a formula's value, however long the chain of instructions behind it."""
        pending = [(formula, time)]
        while True:
            try:
                word = self._evaluate(*pending[-1], 0)
            except _TooDeep as first:
                register, written = first.args
                pending.append((read(register), written + 1))
                continue
            pending.pop()
            if not pending:
                return word

    def _read(self, register: Register, time: int, depth: int) -> Word:
        writes = self._writes.get(register, ())
        if not (earlier := bisect_left(writes, time)):
            if register not in self._entry:
                self._entry[register] = self._unknown(True) if register >= FIRST_VGPR else self._argument(register)
            return self._entry[register]
        key = register, (time := writes[earlier - 1])
        if key not in self._results:
            if depth > _MAX_CHAIN:
                raise _TooDeep(*key)
            self._results[key] = self._written(register, time, depth + 1)
        return self._results[key]

    def _written(self, register: Register, time: int, depth: int) -> Word:
        instruction = self._steps[time].instruction
        if instruction.opcode.name.startswith(_PERMUTE):
            lanes, data = (self._evaluate(words(instruction.named[name])[0], time, depth) for name in ("addr", "data0"))
            return _permuted(data, lanes + instruction.modifiers.get("offset", 0), self._lane)
        # These arguments are those of the race proof, with which it shares a cache.
        formula = assignments(instruction, self._target, False, False).formulas.get(register)
        return self._evaluate(formula, time, depth) if formula else self._read(register, time, depth)

    def _argument(self, register: Register) -> Word:
        return _likely_size(self._seed + (register << 2))

    def _unknown(self, per_lane: bool) -> Word:
        self._draws += 1
        seed = ((self._seed + (self._workgroup << 2) + (self._draws << 3)) * _MIXER & _UINT64) >> 20
        return (((seed + self._work_item) ** 2 * _MIXER & _UINT64) >> 36) << 2 if per_lane else _likely_size(seed)

    def _evaluate(self, formula: Formula, time: int, depth: int) -> Word:
        operation = formula.operation
        if operation is None:
            if formula.register is not None:
                return self._read(formula.register, time, depth)
            return self._lane if formula.constant is None else formula.constant
        if operation is SELECT:
            condition, *choices = formula.arguments
            choices = [self._evaluate(choice, time, depth) for choice in choices]
            # Triton turns a lane of a buffer access off with an offset that is out of range.
            kept = [word for word in choices if not (isinstance(word, int) and word == _OUT_OF_RANGE)]
            return kept[0] if len(kept) == 1 else SELECT.exact(self._evaluate(condition, time, depth), *choices)
        if not isinstance(operation, Opaque):
            return operation.exact(*[self._evaluate(argument, time, depth) for argument in formula.arguments])
        if not operation.pure:
            return self._unknown(operation.per_lane or bool(formula.arguments))
        arguments = [self._evaluate(argument, time, depth) for argument in formula.arguments]
        if operation.reason == "unmodelled":
            # In an address, floating point is the reciprocal of a division. With 0, a remainder keeps its lanes' order.
            return self._unknown(True) if any(map(_has_lanes, arguments)) else 0
        seed = self._seed + (crc32(operation.name.encode()) << 2)
        return _likely_size(sum(arguments, seed))


def _workgroup_ids(function: Function, live: registers.Units) -> tuple[list[Register], list[Register]]:
    """Return the registers at the entry that hold a workgroup's ids, and those that may hold ids or arguments.

    A trace has no descriptor that names them. They are the last SGPRs that a kernel is given, after its arguments.
    """
    if certain := live & (_ID_TEMPORARIES if function.target.has("architected-sgprs") else _SYSTEM_SGPRS):
        return _listed(certain), []
    pointers = written = 0
    for block in function.flow.order:
        for instruction in function.blocks[block].instructions:
            if instruction.opcode.family == "smem":
                pointers |= instruction.reads & ~written
            written |= instruction.writes
        if pointers:
            break
    given = _listed(live & _NUMBERED_SGPRS & ~pointers)
    return (given, []) if len(given) <= _DIMENSIONS else (given[-1:], given[-_DIMENSIONS:-1])


def _listed(units: registers.Units) -> list[Register]:
    return [register for register in registers_in(units) if (units >> 2 * register) & 3] if units else []
