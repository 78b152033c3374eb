"""What the code and a trace's wave count suggest about the caches."""

from collections.abc import Mapping
from math import inf
from typing import Literal, NamedTuple, get_args

from waitkit.isa.opcodes import VECTOR_MEMORY
from waitkit.isa.widths import bytes_per_lane
from waitkit.program.cfg import Flow, Loop
from waitkit.program.instruction import PRIVATE, Instruction
from waitkit.program.model import Capture, Function
from waitkit.timing.machine import Figures
from waitkit.timing.memory.addresses import Address, Site

Level = Literal["l2", "llc", "dram"]
LEVELS: tuple[Level, ...] = get_args(Level)

_MULTIPLY_ADDS = ("V_FMA", "V_MAC_", "V_MAD_F", "V_PK_FMA", "V_DUAL_FMA", "V_DOT")


class Memory(NamedTuple):
    """Where the data is when a workgroup first touches it, and why that is assumed."""

    level: Level
    nearest: Level  # this and the next are the other levels at which it may be
    furthest: Level
    reason: str


UNKNOWN_SIZE = Memory("dram", "l2", "dram", "the code does not show the problem's size, so it is taken to be large")


def nearness(level: Level, figures: Figures) -> float:
    """Return where a level's latency and time per byte lie between those of DRAM, at 0, and of L2, at 1."""
    return {"l2": 1.0, "llc": figures.last_level_nearness, "dram": 0.0}[level]


def memory_of_trace(touched: float, figures: Figures) -> Memory:
    """Return the level that has room for the bytes that a compute unit touches, with as much again to spare.

    The data can be no nearer than that. It is further if the run before left other data there.
    """
    shares: dict[Level, float] = {"l2": figures.cache_bytes, "llc": figures.last_level_bytes, "dram": inf}
    level = next(level for level, share in shares.items() if 2 * touched <= share)
    return Memory(level, level, "dram", f"the traced waves touch {touched / 1024:,.0f} KiB for each compute unit")


def traced_compute_units(capture: Capture) -> int:
    """A trace has one compute unit of each shader engine that was traced, and by default rocprofv3 traces one."""
    return capture.compute_units or 1


def is_spill(access: Instruction) -> bool:
    """Whether an access goes to the stack. In older assembly that is a buffer access with no address VGPR."""
    if access.opcode.family != "buffer":
        return access.opcode.family == "scratch"
    return (
        any(known.space == PRIVATE for known in access.accesses) if access.accesses else "_OFFSET" in access.opcode.name
    )


def multiplying_loops(function: Function, flow: Flow, addresses: Mapping[Site, Address]) -> set[Loop]:
    """The loops of matrix products, those around them, and those directly inside, such as a load's waterfall."""
    found: set[Loop] = set()
    for loop in reversed(flow.loops):
        if not found.isdisjoint(loop.children) or _multiplies(function, loop, addresses):
            found.add(loop)
    return found | {loop for loop in flow.loops if loop.parent in found}


def _multiplies(function: Function, loop: Loop, addresses: Mapping[Site, Address]) -> bool:
    """Whether it has a matrix instruction, or its vector arithmetic is mostly multiply-adds that reuse what it loads.

    A dot product or a sum of squares uses each element once, and so shares none with other workgroups. Reuse shows as
    more multiply-adds than bytes loaded, or as lanes that load the same element.
    """
    multiply_adds = others = 0
    loads: dict[Site, float] = {}
    for index in loop.own_blocks:
        for position, instruction in enumerate(function.blocks[index].instructions):
            opcode = instruction.opcode
            if opcode.family == "valu":
                if "matrix" in opcode.traits:
                    return True
                if opcode.name.startswith(_MULTIPLY_ADDS):
                    multiply_adds += 1
                else:
                    others += 1
            elif opcode.family in VECTOR_MEMORY and "load" in opcode.traits and not is_spill(instruction):
                loads[index, position] = bytes_per_lane(opcode)
    if multiply_adds <= others:
        return False
    return multiply_adds > sum(loads.values()) or any(
        addresses[site].is_shared_by_lanes(function.target.wave_size) for site in loads if site in addresses
    )


def cold_share(figures: Figures, waves_per_simd: float, traced_waves: int, capture: Capture) -> float:
    """Return the share of waves that are the first on their compute unit. Only they miss the code and the arguments."""
    return min(1.0, waves_per_simd * figures.simds * traced_compute_units(capture) / traced_waves)
