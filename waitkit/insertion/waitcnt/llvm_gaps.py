"""The gaps in LLVM's pass that `close_rare_gaps` closes. Each is a rule of its own in the record."""

from collections.abc import Callable
from enum import Enum

from waitkit.program.model import Function


def _has_split_counters(function: Function) -> bool:
    return function.target.has("split-counters")


def _has_flat(function: Function) -> bool:
    return any(opcode.family == "flat" for opcode in function.opcodes)


def _has_waitcnt(function: Function) -> bool:
    return any(opcode.name.startswith("S_WAITCNT") for opcode in function.opcodes)


def _has_inline_asm(function: Function) -> bool:
    return any(opcode.name.startswith("INLINEASM") for opcode in function.opcodes)


def _uses_expcnt(function: Function) -> bool:
    families = {opcode.family for opcode in function.opcodes}
    if families & {"export", "ldsdir"} or function.target.has("store-data-lock"):
        return True
    return "ds" in families and any(instruction.fields.get("gds") for _, _, instruction in function.walk())


def _has_variant_scalar_load(function: Function) -> bool:
    loads = (instruction for _, _, instruction in function.walk() if instruction.opcode.family == "smem")
    return any(not access.invariant for load in loads for access in load.accesses)


class Gap(Enum):
    """A gap's rule, the reason that the record gives for closing it, and the functions in which it may show.

    The comment above each gap names the function of `SIInsertWaitcnts.cpp` that has it. `may_show` only spares the
    record a search for the gap's name: the waits never depend on it.
    """

    # generateWaitcntInstBefore
    XCNT_SPILL = (
        "xcnt-implicit-operand",
        "a load overwrote a register that an earlier access only lists as implicit, which proves nothing of its replay",
        _has_split_counters,
    )
    # generateWaitcntInstBefore
    XCNT_PATH = (
        "xcnt-not-implied",
        "a load shows that an access cannot replay only on the paths with that access, and only after its own waits",
        _has_split_counters,
    )
    # simplifyXcnt
    XCNT_MIXED = (
        "xcnt-mixed-paths",
        "where paths with scalar and with vector accesses have met, what ends one kind's replays leaves the other's",
        _has_split_counters,
    )
    # generateWaitcntInstBefore
    XCNT_FORCE_ZERO = (
        "force-zero-xcnt",
        "force-zero does not drain xcnt, so a wait on it must stay",
        _has_split_counters,
    )
    # simplifyVmVsrc
    PREFETCH_VSRC = (
        "prefetch-vm-vsrc",
        "a prefetch counts on vm_vsrc alone, so a count on another counter cannot stand in for it",
        _has_split_counters,
    )
    # hasOtherPendingVmemTypes
    FLAT_OVERWRITE = (
        "flat-waw",
        "a flat load may come from LDS, so it writes its result in order with no other load",
        _has_flat,
    )
    # applyWaitcnt
    FLAT_COUNT = (
        "flat-partial-count",
        "while a flat access is in flight, a count above 0 proves nothing finished",
        _has_flat,
    )
    # applyPreexistingWaitcnt
    IDLE_FIELD = (
        "all-ones-field",
        "a field of s_waitcnt that is all ones is no count, and proves nothing finished",
        _has_waitcnt,
    )
    # setScoreUB
    FULL_EXPCNT = (
        "full-expcnt",
        "when expcnt is full of mixed kinds, the operation that makes room may be any of them",
        _uses_expcnt,
    )
    # updateEventWaitcntAfter
    SCRATCH_DMA = (
        "scratch-dma-lgkm",
        "SCRATCH_LOAD_LDS does not count on lgkmcnt",
        lambda function: "lds-dma" in function.traits,
    )
    # updateEventWaitcntAfter
    DMA_LOCK = (
        "dma-expcnt",
        "an LDS DMA holds no store data, so it does not count on expcnt",
        lambda function: "lds-dma" in function.traits,
    )
    # updateEventWaitcntAfter
    ASYNC_BARRIER = (
        "async-lds-barrier",
        "an async barrier arrival on LDS counts on asynccnt",
        _has_split_counters,
    )
    # hasPointSampleAccel
    POINT_SAMPLE = (
        "generic-point-sample",
        "generic code may run on a processor where a point sample returns out of order with other samples",
        lambda function: "point-sample" in function.traits,
    )
    # getExpertSchedulingEventType
    UNLISTED_XDL = (
        "unlisted-xdl",
        "a matrix instruction that LLVM's table omits returns out of order on va_vdst",
        _has_split_counters,
    )
    # insertForcedWaitAfter
    PRECISE_EXPERT = (
        "precise-memory-expert",
        "the waits of precise memory do not drain va_vdst or vm_vsrc",
        _has_split_counters,
    )
    # createNewWaitcnt
    COUNTDOWN_EXPERT = (
        "countdown-expert",
        "a countdown for the profiler must keep its waits on va_vdst and vm_vsrc",
        _has_split_counters,
    )
    # applyPreexistingWaitcnt
    DEPCTR_COPY = (
        "depctr-copy",
        "a count on va_vdst that has merged into an earlier wait needs no copy in a later one",
        _has_split_counters,
    )
    # run
    TAIL_CALL = (
        "tail-call-mode",
        "no instruction may follow a tail call, so expert mode is not switched on again",
        _has_split_counters,
    )
    # insertForcedWaitAfter
    GDS_END = (
        "gds-end-nop",
        "S_ENDPGM may not follow an always-GDS instruction with only waits between them",
        lambda function: "always-gds" in function.traits,
    )
    # run
    BUNDLED_STORE = (
        "bundled-scalar-store",
        "a scalar store inside a bundle needs the write-back like any other",
        lambda function: "scalar-store" in function.traits,
    )
    # generateWaitcntInstBefore
    FORGOTTEN_SMEM = (
        "smem-war-path",
        "a wait before one store does not cover the scalar loads of other paths and iterations",
        _has_variant_scalar_load,
    )
    # generateWaitcntInstBefore
    INLINE_CLOBBER = (
        "inline-clobber",
        "inline assembly that touches memory still writes the VGPRs that it clobbers",
        _has_inline_asm,
    )
    # getExpertSchedulingEventType
    INLINE_ALU = (
        "inline-alu",
        "inline assembly may hold VALU work, which expert mode does not hold an access back for",
        _has_inline_asm,
    )
    # run
    ALLOC_SCC = (
        "alloc-vgpr-scc",
        "the S_ALLOC_VGPR before the end writes SCC, which a barrier signal has yet to write",
        lambda function: "amdgpu-dynamic-vgpr-block-size" in function.attributes,
    )
    # run
    UNREACHED = (
        "unreached-block",
        "a block that no branch is seen to reach may still run, so it gets its waits",
        lambda function: len(function.flow.order) < len(function.blocks),
    )

    def __init__(self, rule: str, reason: str, may_show: Callable[[Function], bool]) -> None:
        self.rule = rule
        self.reason = reason
        self.may_show = may_show

    __hash__ = object.__hash__  # Enum's own is written in Python, and the pass asks on its hot paths.


GAPS = tuple(Gap)
ALL_GAPS = frozenset(GAPS)
_CONDITIONS = tuple(dict.fromkeys(gap.may_show for gap in GAPS))


def may_show_a_gap(function: Function) -> bool:
    return any(may_show(function) for may_show in _CONDITIONS)
