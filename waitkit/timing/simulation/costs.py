"""What one opcode asks of the machine: which unit, for how long, and on which counters."""

import re
from functools import cache

from waitkit.isa.opcodes import VECTOR_MEMORY, Opcode
from waitkit.isa.ordering import counted_on
from waitkit.isa.processors import Target
from waitkit.isa.widths import bytes_per_lane
from waitkit.program.instruction import Instruction
from waitkit.timing.machine import Figures
from waitkit.timing.memory.traffic import Access, LdsAccess, ScalarAccess, VectorAccess
from waitkit.timing.simulation.operations import EXPORT, LDS, MEMORY, NO_COUNTER, SCALAR, UNORDERED, Savings, Transfer

_SCALAR_QUERIES = ("S_SENDMSG_RTN", "S_GET_BARRIER_STATE", "S_BARRIER_LEAVE")

_MULTIPLY = re.compile(r"V_(MUL_(LO|HI)_[UI]32|MAD_(CO_|NC_)?[UI]64_[UI]32)")
_DOUBLE = re.compile(r"V_(ADD|MUL|FMA|FMAC|MIN|MAX|DIV_\w+|LDEXP)(_NUM)?_F64")
_SHAPE = re.compile(r"_(\d+)X(\d+)X(\d+)_?(?:\d+B_)?([A-Z]+\d+)")


def vector_cycles(opcode: Opcode, figures: Figures, target: Target) -> float:
    """For how long a vector ALU instruction holds the ALU."""
    if "trans" in opcode.traits:
        cycles = figures.transcendental
    elif _MULTIPLY.match(opcode.name):
        cycles = figures.integer_multiply
    else:
        cycles = figures.double_vector if _DOUBLE.match(opcode.name) else figures.vector
    return cycles * _passes(target)


def _passes(target: Target) -> int:
    return 2 if target.has("simd32") and target.wave_size == 64 else 1


def matrix_cycles(instruction: Instruction, figures: Figures, target: Target) -> float:
    """For how long it holds the matrix pipe: its multiply-adds over the rate for its inputs."""
    name = instruction.opcode.name
    rows, columns, depth, inputs = matrix_shape(name)
    registers = [operand.units.bit_count() // 2 for operand in instruction.operands[:3]]
    bits = int(inputs.lstrip("BFIPUX"))
    if "F8F6F4" in name:
        # The formats are operands, and show in the size of the sources.
        bits = 8 if max(registers[1:], default=0) * 32 * target.wave_size >= 8 * rows * depth else 4
    rate: float = getattr(figures, f"matrix_rate_{bits}bit", figures.matrix_rate_16bit)
    if inputs == "XF32":
        rate = figures.matrix_rate_16bit / 2
    products = rows * columns * depth / (2 if name.startswith(("V_SMFMAC", "V_SWMMAC")) else 1)
    if name.startswith("V_MFMA") and registers:
        # Small shapes work on several blocks at once, which fill the result.
        products *= max(1, registers[0] * target.wave_size // (rows * columns * (2 if bits == 64 else 1)))
    return max(products / rate, 2 * figures.issue)


@cache
def matrix_shape(name: str) -> tuple[int, int, int, str]:
    shape = _SHAPE.search(name)
    return (int(shape[1]), int(shape[2]), int(shape[3]), shape[4]) if shape else (16, 16, 16, "F16")


def transfer(opcode: Opcode, figures: Figures, target: Target) -> Transfer | None:
    """Return how a memory instruction is served whatever its addresses, or None for any other instruction."""
    if opcode.family in VECTOR_MEMORY or opcode.family == "tensor":
        return _vector_transfer(opcode, figures, target)
    if opcode.family == "ds":
        return _lds_transfer(opcode, figures, target)
    if opcode.family == "smem" or opcode.name.startswith(_SCALAR_QUERIES):
        return _counted(SCALAR, 0, figures.scalar_hit_latency, opcode, figures, target)._replace(stream=UNORDERED)
    if opcode.name.startswith("S_SENDMSG"):
        # No latency is published for a message that has no answer, so it is counted only while it issues.
        return _counted(EXPORT, 0, figures.issue, opcode, figures, target)._replace(stream=UNORDERED)
    if opcode.family in ("export", "ldsdir"):
        latency = figures.export_latency if opcode.family == "export" else figures.lds_latency
        return _counted(EXPORT, 0, latency, opcode, figures, target)
    return None


def _lds_transfer(opcode: Opcode, figures: Figures, target: Target) -> Transfer:
    """A lane takes a whole bank however little it needs. A write sends its address too, and cannot be queued."""
    writes = "store" in opcode.traits
    size = (max(4, bytes_per_lane(opcode)) + 4 * writes) * target.wave_size
    service = size * figures.simds / (figures.lds_write_bandwidth if writes else figures.lds_read_bandwidth)
    counted = _counted(LDS, service, figures.lds_latency, opcode, figures, target)
    if writes:
        return counted._replace(queue=0.0, sending=max(0.0, size / figures.send_bandwidth - figures.issue))
    # The LDS has two ports, and a wave uses only one.
    return counted._replace(queue=figures.lds_queue, sending=max(0.0, 2 * service / figures.simds - figures.issue))


def _vector_transfer(opcode: Opcode, figures: Figures, target: Target) -> Transfer:
    size = 0 if "cache" in opcode.traits else bytes_per_lane(opcode) * target.wave_size
    service = figures.memory_interval * figures.simds
    counted = _counted(MEMORY, service, figures.first_level_latency, opcode, figures, target)
    return counted._replace(sending=max(0.0, size / figures.send_bandwidth - figures.issue))


def accessing(
    best: Transfer, opcode: Opcode, access: Access, figures: Figures, target: Target, cold: float
) -> Transfer:
    """Return a transfer with the cost of its addresses. `cold` is the share of waves that miss common scalar data."""
    if isinstance(access, ScalarAccess):
        if access.is_common:
            return best._replace(
                latency=best.latency + access.misses * cold * (figures.scalar_miss_latency - best.latency)
            )
        return best._replace(
            latency=best.latency + access.misses * (figures.cold_load_latency - best.latency),
            savings=Savings(access.misses * max(0.0, figures.cold_load_latency - figures.cache_latency)),
        )
    if isinstance(access, LdsAccess):
        bandwidth = figures.lds_write_bandwidth if "store" in opcode.traits else figures.lds_read_bandwidth
        passes = max(4, bytes_per_lane(opcode)) * target.wave_size / bandwidth * access.conflicts
        return best._replace(service=max(best.service, passes * figures.simds))
    return _from_memory(best, opcode, access, figures, target, cold)


def _from_memory(
    best: Transfer, opcode: Opcode, access: VectorAccess, figures: Figures, target: Target, cold: float
) -> Transfer:
    """The first-level cache looks up lines while the levels behind it deliver them, so the slower sets the pace."""
    traits, sharing = opcode.traits, access.sharing
    looking_up = max(best.service, (access.lines or 0) * figures.line_interval * figures.simds)
    from_dram = figures.load_latency if access.in_loop else figures.cold_load_latency
    bandwidth, latency, queue = {
        "private": (figures.stream_bandwidth, from_dram, figures.stream_queue),
        "tile": (figures.reuse_bandwidth, figures.tile_latency, figures.reuse_queue),
        "common": (figures.cache_bandwidth, figures.cache_latency, figures.reuse_queue),
        "scratch": (figures.reuse_bandwidth, figures.scratch_latency, figures.reuse_queue),
    }[sharing]
    again = max(0.0, access.fetched - access.first) / figures.cache_bandwidth

    def service_at(rate: float) -> float:
        return max(looking_up, (access.first / rate + again) * figures.simds)

    cached_latency = min(figures.cache_latency, latency) if access.fetched else best.latency
    latency = cached_latency + access.novelty * (latency - cached_latency)
    is_store = "cache" in traits or ("store" in traits and not traits & {"atomic-return", "writes-lds"})
    if is_store and sharing != "scratch":
        latency = cached_latency = figures.store_latency
    service = service_at(bandwidth)
    from_cache = min(service, max(looking_up, access.fetched / figures.cache_bandwidth * figures.simds))
    # The first waves of all compute units start together, so outside loops their bursts meet and none finds room.
    is_out_of_step = 1.0 if access.in_loop else 1 - cold
    pooled = service - service_at(max(bandwidth, figures.burst_bandwidth)) if sharing == "private" else 0.0
    scattered = target.wave_size * figures.line_bytes / figures.cache_bandwidth * figures.simds * access.may_scatter
    savings = Savings(
        latency - cached_latency, service - from_cache, pooled * is_out_of_step, max(0.0, scattered - service)
    )
    return best._replace(service=service, latency=latency, queue=queue, savings=savings)


def _counted(unit: int, service: float, latency: float, opcode: Opcode, figures: Figures, target: Target) -> Transfer:
    """Return a transfer on the counters that the checker counts it on."""
    counts = counted_on(opcode, target, expert=target.has("expert-mode"))
    # An export has no result, and is over once it has read its sources.
    main = next((count for count in counts if count.until == "finished" or unit == EXPORT), None)
    others = tuple(
        (count.counter, None if count.until == "finished" else figures.source_latency)
        for count in counts
        if count is not main
    )
    counter = main.counter if main else NO_COUNTER
    return Transfer(unit, service, latency, counter, counter, target.limits.get(counter, 63), others)
