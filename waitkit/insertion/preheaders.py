"""Whether to wait before a loop for values that it reads, so that no trip has to."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from waitkit.insertion import events
from waitkit.insertion.state import State
from waitkit.isa.counters import BVH, DS, LOAD, SAMPLE, Counter
from waitkit.isa.registers import VECTOR, Units
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Function

_VECTOR_LOADS = (LOAD, SAMPLE, BVH)


def flushed_counters(function: Function, index: int, state: State) -> dict[Counter, tuple[str, Units]]:
    """The counters to drain at the end of a loop's preheader, each with its rule and what the loop reads."""
    setup = state.setup
    if not setup.options.preheader_flush or setup.is_final:
        return {}
    loaded = 0
    for counter in _VECTOR_LOADS:
        loaded |= state.live.get(counter, 0) & VECTOR
    from_lds = state.live.get(DS, 0) & VECTOR & ~loaded if setup.split else 0
    if not (loaded or from_lds):
        return {}
    flow = function.flow
    loop = flow.loop_of[function.blocks[index].successors[0]]
    blocks = [function.blocks[block] for block in sorted(loop.blocks(), key=flow.rank.__getitem__)]
    flushed: dict[Counter, tuple[str, Units]] = {}
    if loaded and _vector_flush_pays(blocks, loaded, state):
        flushed |= dict.fromkeys(_VECTOR_LOADS, ("preheader-flush", loaded & _reads(blocks)))
    if from_lds and _lds_flush_pays(blocks, from_lds, state):
        flushed[DS] = "preheader-flush-ds", from_lds & _reads(blocks)
    return flushed


def _reads(blocks: list[Block]) -> Units:
    return reduce(or_, (instruction.reads for block in blocks for instruction in _scanned(block)), 0)


def _scanned(block: Block) -> Iterator[Instruction]:
    """LLVM's scan sees a bundle's header and not its contents."""
    return (instruction for position, instruction in enumerate(block.instructions) if position not in block.bundled)


def _vector_flush_pays(blocks: list[Block], in_flight: Units, state: State) -> bool:
    """A wait inside the loop would also drain the loop's own accesses, which nothing there needs."""
    reads = loaded = 0
    loads = stores = False
    for block in blocks:
        for instruction in _scanned(block):
            reads |= instruction.reads
            if events.reaches_memory(instruction):
                stores |= "store" in instruction.opcode.traits
                if "load" in instruction.opcode.traits:
                    loads = True
                    loaded |= instruction.writes & VECTOR
            if reads & loaded:
                return False
    target = state.setup.target
    return bool(reads & in_flight) and (
        target.has("vmem-write-vgpr-in-order") if loads else stores and not target.has("vscnt")
    )


def _is_lds_read(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    return opcode.family == "ds" and "load" in opcode.traits and "store" not in opcode.traits


def _lds_flush_pays(blocks: list[Block], in_flight: Units, state: State) -> bool:
    options = state.setup.options
    reads = prefetched = 0
    reads_own = False
    for block in blocks:
        unfenced_write = False
        for instruction in _scanned(block):
            if instruction.opcode.family == "ds" and "store" in instruction.opcode.traits:
                if options.ds_write_stops_flush:
                    return False
                unfenced_write = True
            elif instruction.opcode.name == "S_BARRIER":
                unfenced_write = False
            reads |= instruction.reads
            reads_own |= bool(instruction.reads & prefetched)
            if _is_lds_read(instruction):
                prefetched |= instruction.writes & VECTOR
        if unfenced_write:
            return False
    if not reads & in_flight:
        return False
    return not reads_own or (options.flush_ds_prefetch and len(blocks) == 1 and _leaves_last_read(blocks[0]))


def _leaves_last_read(block: Block) -> bool:
    """Whether a trip ends without touching the result of its last LDS read."""
    touched = 0
    for instruction in reversed(list(_scanned(block))):
        if _is_lds_read(instruction):
            return not instruction.writes & touched & VECTOR
        touched |= instruction.reads | instruction.writes
    return False
