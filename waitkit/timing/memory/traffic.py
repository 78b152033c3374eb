"""What each access asks of the caches or of the LDS banks, from its sampled addresses and its cache bits."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection
from functools import lru_cache
from typing import Literal, NamedTuple

from waitkit.analysis.values.workgroups import workgroup_of
from waitkit.isa.opcodes import VECTOR_MEMORY
from waitkit.isa.processors import Target
from waitkit.isa.widths import bytes_per_lane
from waitkit.program.cfg import Flow, Loop
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Function
from waitkit.timing.machine import Figures
from waitkit.timing.memory.addresses import Address, Site, sample_addresses
from waitkit.timing.memory.banks import conflict_factor
from waitkit.timing.memory.caches import is_spill, multiplying_loops
from waitkit.timing.paths.entry import Entry

# Who else uses an access's data. A tile of a matrix product is shared with some workgroups, and common data with all.
Sharing = Literal["private", "tile", "common", "scratch"]
# How many compute units of one L2 hold the same line. Some 36 of them that work on a square of tiles share each by six.
SHARERS: dict[Sharing, float] = {"private": 1, "scratch": 1, "tile": 6, "common": 36}

_SCALAR_LINE = 64
_NON_TEMPORAL = 1  # as the `th` of a load or a store


class VectorAccess(NamedTuple):
    """One execution of a vector memory instruction, averaged over the waves of a workgroup."""

    lines: float | None  # the cache lines that it touches, where the code shows them
    fetched: float  # the bytes that pass between the first-level cache and L2
    first: float  # those of them that the workgroup has not touched before
    novelty: float  # the share of its executions in which it touches any such bytes
    sharing: Sharing
    in_loop: bool
    may_scatter: bool = False  # its lanes are at unknown distances, as in a gather or under an unknown stride


def cache_operation(*, in_loop: bool) -> VectorAccess:
    """Return the access of an invalidation or a write-back, which moves no data of its own."""
    return VectorAccess(None, 0, 0, 1.0, "private", in_loop)


class LdsAccess(NamedTuple):
    conflicts: float  # 1 if there are none


class ScalarAccess(NamedTuple):
    misses: float  # the share of its executions that are the wave's first to touch their line
    is_common: bool  # whether every workgroup reads it, as it does the kernel's arguments


Access = VectorAccess | LdsAccess | ScalarAccess


class Traffic(NamedTuple):
    accesses: dict[int, dict[int, Access]]  # by block and position; an LDS access with unknown addresses has none
    lds_bytes: int  # the workgroup's LDS is at least as large
    is_shape_known: bool  # if not, the lines and conflicts are those of a guessed shape of workgroup
    strides: dict[int, int]  # by a loop's header, the furthest that one trip moves an address in memory


def traffic(
    function: Function, flow: Flow, blocks: Collection[int], size: int, figures: Figures, entry: Entry
) -> Traffic:
    """Return the accesses in the blocks that run, for a workgroup of `size`."""
    kept = [
        [position for position, instruction in enumerate(block.instructions) if instruction.wait is None]
        for block in function.blocks
    ]
    code = tuple(
        (tuple(map(block.instructions.__getitem__, positions)), tuple(successors))
        for block, positions, successors in zip(function.blocks, kept, flow.successors, strict=True)
    )
    # The size of a workgroup does not settle the ids of a kernel that reads a work-item's y or z.
    is_flat = not function.is_kernel or workgroup_of(function, size).shape is not None
    entry = Entry(entry.block, bisect_left(kept[entry.block], entry.position))
    found = _without_waits(code, function.target, function.is_kernel, is_flat, tuple(blocks), size, figures, entry)
    accesses = {block: {kept[block][at]: access for at, access in own.items()} for block, own in found.accesses.items()}
    return found._replace(accesses=accesses)


@lru_cache(maxsize=16)  # waits change no address, so every policy that moves nothing gets the same answer
def _without_waits(
    code: tuple[tuple[tuple[Instruction, ...], tuple[int, ...]], ...],
    target: Target,
    is_kernel: bool,
    is_flat: bool,
    blocks: tuple[int, ...],
    size: int,
    figures: Figures,
    entry: Entry,
) -> Traffic:
    """`code` has the instructions and the successors of each block."""
    bare = [Block("", 0, list(instructions), [], list(successors)) for instructions, successors in code]
    function = Function("", 0, target, bare, is_kernel=is_kernel)
    flow = function.flow
    # A callee's addresses are its arguments, so nothing could be learnt of them.
    addresses = sample_addresses(function, flow, set(blocks), size, is_flat) if is_kernel else {}
    reader = _Reader(function, flow, size, figures, addresses)
    accesses: dict[int, dict[int, Access]] = {}
    for block in blocks:
        found = accesses[block] = {}
        loop = flow.loop_of.get(block)
        for position, instruction in enumerate(function.blocks[block].instructions):
            if instruction.opcode.family in ("valu", "salu") or entry.skips(block, position):
                continue
            if access := reader.access(instruction, addresses.get((block, position)), loop):
                found[position] = access
    strides: dict[int, int] = {}
    for (block, position), address in addresses.items():
        if address.step and function.blocks[block].instructions[position].opcode.family != "ds":
            header = flow.loop_of[block].header
            strides[header] = max(strides.get(header, 0), address.step)
    return Traffic(accesses, reader.lds_bytes if is_flat else 0, is_flat, strides)


class _Pattern(NamedTuple):
    """The lines under one base address."""

    lines: set[int]  # of the whole workgroup, in the first sample
    per_wave: float


class _Reader:
    """Takes a function's accesses in the order in which they run, and remembers what they touched."""

    def __init__(
        self, function: Function, flow: Flow, size: int, figures: Figures, addresses: dict[Site, Address]
    ) -> None:
        self.lds_bytes = 0
        self._figures = figures
        self._line = int(figures.line_bytes)
        self._wave_size = function.target.wave_size
        self._waves = -(-size // self._wave_size)
        self._multiplying = multiplying_loops(function, flow, addresses)
        self._tells_workgroups_apart = any(address.is_private for address in addresses.values())
        self._lds: dict[tuple[int, str], tuple[float, int] | None] = {}
        self._patterns: dict[tuple[int, int], _Pattern | None] = {}
        self._touched: dict[tuple[Loop | None, bool], dict[int, int]] = {}  # when each line was last read, or written
        self._clock = 0  # in lines fetched
        self._scalar_lines: set[int] = set()

    def access(self, instruction: Instruction, address: Address | None, loop: Loop | None) -> Access | None:
        family = instruction.opcode.family
        if family == "ds":
            return address and self._lds_access(instruction, address)
        if family == "smem":
            return self._scalar_access(instruction, address, loop)
        if family in VECTOR_MEMORY or family == "tensor":
            return self._vector_access(instruction, address, loop)
        return None

    def _lds_access(self, instruction: Instruction, address: Address) -> LdsAccess | None:
        name, traits = instruction.opcode.name, instruction.opcode.traits
        key = id(address.base), name
        if key not in self._lds:
            self._lds[key] = None
            is_read, is_write = name.startswith("DS_READ"), name.startswith("DS_WRITE")
            is_atomic = "load" in traits and "store" in traits
            if (is_read or is_write or is_atomic) and (lanes := address.known_lanes(self._wave_size)):
                width = int(bytes_per_lane(instruction.opcode)) // (2 if "2_" in name or "2ST64" in name else 1)
                factor = conflict_factor(lanes, width, is_read, is_atomic, int(self._figures.lds_banks))
                self._lds[key] = factor, address.known_end()
        if (found := self._lds[key]) is None:
            return None
        conflicts, end = found
        if end + address.offset < self._figures.lds_bytes:
            self.lds_bytes = max(self.lds_bytes, end + address.offset)
        return LdsAccess(conflicts)

    def _scalar_access(self, instruction: Instruction, address: Address | None, loop: Loop | None) -> ScalarAccess:
        # A prefetch has no result, and nothing says that its counter waits for the line.
        if not instruction.sources or "PREFETCH" in instruction.opcode.name:
            return ScalarAccess(0.0, True)
        if address is None:
            return ScalarAccess(0.0 if loop else 1.0, True)
        line = address.first() // _SCALAR_LINE
        is_new = line not in self._scalar_lines
        self._scalar_lines.add(line)
        return ScalarAccess(_novelty(address, _SCALAR_LINE) if is_new else 0.0, not address.is_private)

    def _vector_access(self, instruction: Instruction, address: Address | None, loop: Loop | None) -> VectorAccess:
        opcode, modifiers = instruction.opcode, instruction.modifiers
        if "cache" in opcode.traits:
            return cache_operation(in_loop=bool(loop))
        size = bytes_per_lane(opcode) * self._wave_size
        if is_spill(instruction):
            return VectorAccess(None, size, size, 1.0, "scratch", bool(loop))
        writes = "store" in opcode.traits and "writes-lds" not in opcode.traits
        sharing: Sharing = "private"
        if not (writes or "nt" in modifiers or "slc" in modifiers or modifiers.get("th") == _NON_TEMPORAL):
            if loop in self._multiplying:
                sharing = "tile"
            elif address and self._tells_workgroups_apart and not address.is_private:
                sharing = "common"
        pattern = address and self._pattern(address)
        if not address or not pattern or not size:
            return VectorAccess(None, size, size, 1.0, sharing, bool(loop), may_scatter=bool(address and size))
        touched = self._touched.setdefault((loop, writes), {})
        shift = address.offset // self._line
        lines = [line + shift for line in pattern.lines]
        oldest = self._clock - self._figures.first_level_bytes / self._line
        earlier = [touched[line] for line in lines if line in touched]
        first = len(lines) - len(earlier)
        evicted = len([time for time in earlier if time < oldest])
        self._clock += first + evicted
        touched.update(dict.fromkeys(lines, self._clock))
        novelty = _novelty(address, self._line) if first else 0.0
        share = self._line / self._waves
        if writes:
            fetched = min(size, pattern.per_wave * self._line)
        elif any(bit in modifiers for bit in ("glc", "sc1", "scope")):
            fetched = pattern.per_wave * self._line  # a coherent load misses the first level
        else:
            fetched = (first * novelty + evicted) * share
        return VectorAccess(pattern.per_wave, fetched, first * novelty * share, novelty, sharing, bool(loop))

    def _pattern(self, address: Address) -> _Pattern | None:
        key = id(address.base), address.offset % self._line
        if key not in self._patterns:
            found = address.known_lines(self._line, self._wave_size)
            self._patterns[key] = found and _Pattern(*found)
        return self._patterns[key]


def _novelty(address: Address, line: int) -> float:
    """Return the share of a loop's trips in which an address enters another line."""
    return 1.0 if address.step is None else min(1.0, address.step / line)
