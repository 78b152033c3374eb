"""The events that an instruction puts on the counters."""

from collections.abc import Callable
from typing import NamedTuple

from waitkit.insertion.waitcnt import event_types
from waitkit.insertion.waitcnt.config import PassConfig
from waitkit.insertion.waitcnt.event_types import EventTypes, Slots
from waitkit.insertion.waitcnt.llvm_gaps import Gap
from waitkit.isa import registers
from waitkit.isa.counters import Counter
from waitkit.isa.opcodes import VECTOR_MEMORY, Opcode
from waitkit.isa.ordering import WIDE_MATRIX_REGISTERS
from waitkit.isa.registers import Units
from waitkit.program.instruction import FLAT, LOCAL, PRIVATE, Instruction

FLAT_FAMILIES = frozenset({"flat", "global", "scratch"})

_SCALAR_EVENTS = {
    **dict.fromkeys(("S_SENDMSG", "S_SENDMSGHALT", "S_SENDMSG_RTN_B32", "S_SENDMSG_RTN_B64"), event_types.MESSAGE),
    **dict.fromkeys(("S_GET_BARRIER_STATE_IMM", "S_GET_BARRIER_STATE_M0"), event_types.SMEM),
    **dict.fromkeys(
        ("S_BARRIER_SIGNAL_ISFIRST_IMM", "S_BARRIER_SIGNAL_ISFIRST_M0", "S_BARRIER_LEAVE"), event_types.SCC
    ),
}
_EXPORT_EVENTS = dict.fromkeys(range(12, 17), event_types.POSITION) | dict.fromkeys(
    range(32, 64), event_types.PARAMETER
)


class Event(NamedTuple):
    counter: Counter
    event_type: EventTypes
    slots: Slots
    increment: int = 1  # by how much the counter rises


class Issue(NamedTuple):
    """What an instruction does to the counters when it issues."""

    events: list[Event]
    drains: tuple[Counter, ...]  # the hardware waits for these by itself


def is_valu(opcode: Opcode, config: PassConfig) -> bool:
    """Whether the pass takes it for VALU work. LLVM 22's `SIInstrInfo::isVALU` is true of LDS DMA too."""
    return opcode.family == "valu" or ("lds-dma" in opcode.traits and not config.options.dma_reads_vgprs)


def is_dma_to_lds(opcode: Opcode) -> bool:
    """Whether LLVM's `mayWriteLDSThroughDMA` holds, as it does even for the async and tensor stores."""
    return "lds-dma" in opcode.traits and not opcode.name.startswith("BUFFER_STORE_LDS")


def is_async(instruction: Instruction, config: PassConfig) -> bool:
    """Whether marks, and not LDS accesses, say when to wait for it."""
    traits, options = instruction.opcode.traits, config.options
    if "async" in traits:
        return options.marks_use_async_counter
    return options.async_marks and ("tensor" in traits or bool(instruction.fields.get("async")))


def is_marked(instruction: Instruction, config: PassConfig) -> bool:
    """Whether marks cover it. Assembly does not say which DMA is async, so there they cover all."""
    return is_async(instruction, config) or (config.is_assembly and "lds-dma" in instruction.opcode.traits)


def reaches_memory(instruction: Instruction) -> bool:
    """Whether a vector memory instruction may go to memory, and not only to LDS."""
    opcode = instruction.opcode
    if opcode.family not in FLAT_FAMILIES:
        return opcode.family in VECTOR_MEMORY
    accesses = instruction.accesses
    return "vm" in opcode.traits and (not accesses or any(access.space != LOCAL for access in accesses))


def reaches_lds(instruction: Instruction, config: PassConfig) -> bool:
    """Whether a flat instruction may go to LDS."""
    opcode, accesses = instruction.opcode, instruction.accesses
    if "lgkm" not in opcode.traits or config.target.has("tgsplit"):
        return False
    # Patch 179305 mended the DMA opcodes that can be async, and left SCRATCH_LOAD_LDS.
    if config.options.dma_skips_lgkm and (
        "async" in opcode.fields or (Gap.SCRATCH_DMA in config.closed_gaps and "lds-dma" in opcode.traits)
    ):
        return False
    if config.attributes.flat_is_global:
        return False
    return not accesses or any(access.space in (FLAT, LOCAL) for access in accesses)


def vmem_type(opcode: Opcode) -> EventTypes:
    """Return LLVM's `VmemType`, or 0 for a true flat load. Loads of one type write their results in order."""
    if opcode.family == "flat" or opcode.family not in VECTOR_MEMORY:
        return 0
    return (
        event_types.BVH
        if "bvh" in opcode.traits
        else event_types.SAMPLE
        if "sampler" in opcode.traits
        else event_types.VMEM
    )


def may_point_sample(opcode: Opcode, config: PassConfig) -> bool:
    has = config.target.has
    return "point-sample" in opcode.traits and (
        has("point-sample-accel") or (Gap.POINT_SAMPLE in config.closed_gaps and has("may-run-with-point-sample-accel"))
    )


def is_wide_matrix(event_type: EventTypes, results: Units) -> bool:
    is_matrix = event_type in (event_types.XDL, event_types.WIDE_XDL)
    return is_matrix and results.bit_count() >= 2 * WIDE_MATRIX_REGISTERS


def scored_units(units: Units, config: PassConfig) -> Units:
    return registers.widened(units) if config.halves_interfere and not config.options.narrow_d16 else units


EventSource = Callable[[Instruction, PassConfig], list[Event]]


def sources_for(opcode: Opcode, config: PassConfig) -> list[EventSource]:
    """Return the functions that give the events of an instruction: LLVM's `updateEventWaitcntAfter`."""
    sources: list[EventSource] = []
    is_memory = opcode.family == "ds" or opcode.family in VECTOR_MEMORY
    if config.expert and (is_memory or is_valu(opcode, config) or opcode.name.startswith("INLINEASM")):
        sources.append(_expert_events)
    if opcode.family in VECTOR_MEMORY:
        sources.append(_vector_events)
    elif opcode.family in _SOURCE_OF_FAMILY:
        sources.append(_SOURCE_OF_FAMILY[opcode.family])
    elif opcode.name in _SCALAR_EVENTS:
        sources.append(_scalar_events)
    if config.split and opcode.traits & {"async", "tensor"}:
        sources.append(_async_events)
    return sources


def _smem_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    found = [_event(event_types.SMEM, instruction.results, config)]
    if config.has_xcnt:
        found.append(_event(event_types.X_SMEM, instruction.reads & ~registers.MODE, config))
    return found


def _ldsdir_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    return [_event(event_types.LDSDIR, instruction.results, config)]


def _export_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    event_type = _EXPORT_EVENTS.get(instruction.fields["target"], event_types.OTHER_EXPORT)
    return [_event(event_type, (instruction.reads | instruction.writes) & registers.VECTOR, config)]


def _scalar_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    event_type = _SCALAR_EVENTS[instruction.opcode.name]
    return [_event(event_type, registers.SCC if event_type == event_types.SCC else instruction.results, config)]


def _async_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    opcode = instruction.opcode
    # LLVM's `updateEventWaitcntAfter` looks for async operations only among flat ones, and misses the one on LDS.
    is_seen = opcode.family != "ds" or Gap.ASYNC_BARRIER in config.closed_gaps
    if "async" in opcode.traits and config.options.async_counter and is_seen:
        return [_event(event_types.ASYNC, 0, config)]
    if "tensor" in opcode.traits and config.options.tensor_counter:
        return [_event(event_types.TENSOR, 0, config)]
    return []


def _event(event_type: EventTypes, units: Units, config: PassConfig, others: Slots = 0) -> Event:
    return Event(config.counter_of(event_type), event_type, scored_units(units, config) | others)


def _expert_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    opcode, options = instruction.opcode, config.options
    sources, results = instruction.reads & registers.VECTOR, instruction.writes & registers.VECTOR
    if is_valu(opcode, config):
        traits = opcode.traits
        is_missed = (
            "xdl-unlisted" in traits and config.target.has("xcnt") and Gap.UNLISTED_XDL not in config.closed_gaps
        )
        is_xdl = "xdl" in traits and not is_missed
        is_dp = "dp" in traits or ("dp-unflagged" in traits and options.f64_add_is_dp)
        event_type = (
            event_types.XDL
            if is_xdl
            else event_types.TRANS
            if "trans" in traits
            else event_types.DP
            if is_dp
            else event_types.PLAIN
        )
        if options.wide_matrices_mix and config.target.has("wide-matrix-order") and is_wide_matrix(event_type, results):
            event_type = event_types.WIDE_XDL
        held = scored_units(sources, config) << event_types.SOURCE_SHIFT if options.guard_valu_sources else 0
        event = _event(event_type, results, config, held)
        return [event._replace(increment=2) if "scaled-matrix" in traits and options.scaled_wmma_twice else event]
    if opcode.name.startswith("INLINEASM") and sources | results and Gap.INLINE_ALU in config.closed_gaps:
        # How many instructions it holds, and for which units, is not known: two kinds leave only a count of 0.
        held = scored_units(sources, config) << event_types.SOURCE_SHIFT
        return [_event(event_types.TRANS, 0, config), _event(event_types.PLAIN, results, config, held)]
    if opcode.family == "ds":
        return [_event(event_types.DS_READ, sources, config)]
    if opcode.family in VECTOR_MEMORY:
        event_type = event_types.FLAT_READ if opcode.family in FLAT_FAMILIES else event_types.VMEM_READ
        is_counted = "async" in opcode.traits or _vector_events(instruction, config)
        return [_event(event_type, sources, config, 0 if is_counted else event_types.UNCOUNTED)]
    return []


def _ds_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    traits = instruction.opcode.traits
    if "lgkm" not in traits:
        return []
    lds = event_types.ALL_LDS if "store" in traits else 0
    if "always-gds" not in traits and not instruction.fields.get("gds"):
        return [_event(event_types.LDS, instruction.results, config, lds)]
    # GDS holds its address, and a write's data, until expcnt drops.
    operands = [operand.reads for operand in instruction.operands if operand.reads and not operand.implicit]
    if "store" in traits:
        held = instruction.sources
    elif "load" in traits:
        held = operands[0] if operands and "always-gds" not in traits else 0
    else:
        held = instruction.reads
    return [
        _event(event_types.GDS, instruction.results, config, lds | event_types.LAST_GDS),
        _event(event_types.GDS_LOCK, held & registers.VECTOR, config),
    ]


def _vector_events(instruction: Instruction, config: PassConfig) -> list[Event]:
    opcode = instruction.opcode
    if "cache" in opcode.traits:
        return _cache_events(opcode, config)
    to_memory = reaches_memory(instruction)
    to_lds = opcode.family in FLAT_FAMILIES and reaches_lds(instruction, config)
    slots = event_types.LAST_FLAT if to_memory and to_lds and "lds-dma" not in opcode.traits else 0
    if is_dma_to_lds(opcode) and not is_async(instruction, config):
        slots |= event_types.ALL_LDS
    found = []
    if to_memory:
        found.append(_event(_vmem_event_type(instruction, config), instruction.results, config, slots))
        if config.has_xcnt:
            # Each piece of a spill lists the whole tuple as an implicit operand, so what it truly reads stands apart.
            held = (instruction.sources & registers.VECTOR) << event_types.SOURCE_SHIFT
            apart = held if Gap.XCNT_SPILL in config.closed_gaps else 0
            found.append(_event(event_types.X_VMEM, instruction.reads & ~registers.MODE, config, apart))
    if to_lds:
        found.append(_event(event_types.LDS, instruction.results, config, slots))
    locks = "store" in opcode.traits and opcode.family not in FLAT_FAMILIES and config.target.has("store-data-lock")
    if locks and instruction.operands and not (Gap.DMA_LOCK in config.closed_gaps and "lds-dma" in opcode.traits):
        found.append(_event(event_types.STORE_LOCK, instruction.operands[0].units, config))
    return found


def _cache_events(opcode: Opcode, config: PassConfig) -> list[Event]:
    options = config.options
    writeback = event_types.LAST_WRITEBACK if options.store_waits_for_writeback else 0
    if opcode.name == "GLOBAL_INV" or (opcode.name == "BUFFER_INV" and options.invalidate_counts):
        return [_event(event_types.INV, 0, config)]
    if opcode.family == "global":
        return [_event(event_types.STORE, 0, config, writeback)]
    if opcode.name == "BUFFER_WBL2" and options.writeback_counts:
        return [_event(event_types.VMEM, 0, config, writeback)]
    return []


def _vmem_event_type(instruction: Instruction, config: PassConfig) -> EventTypes:
    opcode = instruction.opcode
    if not config.target.has("vscnt") or is_dma_to_lds(opcode):
        return event_types.VMEM
    if "store" in opcode.traits and ("load" not in opcode.traits or "atomic-no-return" in opcode.traits):
        return event_types.SCRATCH_STORE if _may_reach_scratch(instruction, config) else event_types.STORE
    return (config.split and vmem_type(opcode)) or event_types.VMEM


def _may_reach_scratch(instruction: Instruction, config: PassConfig) -> bool:
    family = instruction.opcode.family
    if family not in ("buffer", "flat") or config.attributes.no_flat_scratch:
        return family == "scratch"
    return not instruction.accesses or any(
        access.space == PRIVATE or (access.space == FLAT and PRIVATE not in access.excluded_spaces)
        for access in instruction.accesses
    )


_SOURCE_OF_FAMILY: dict[str, EventSource] = {
    "ds": _ds_events,
    "smem": _smem_events,
    "ldsdir": _ldsdir_events,
    "export": _export_events,
}
