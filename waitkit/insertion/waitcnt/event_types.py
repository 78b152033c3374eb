"""The wait event types, as in LLVM's `WaitEventType`, and the slots that an event can score."""

from waitkit.isa import counters, registers
from waitkit.isa.counters import Counter
from waitkit.isa.processors import Target

EventTypes = int  # a set of the bits below

NAMES = (
    *("vmem", "inv", "sample", "bvh", "store", "scratch-store", "lds", "gds", "smem", "message", "scc"),
    *("position", "parameter", "other-export", "gds-lock", "store-lock", "ldsdir", "x-vmem", "x-smem"),
    *("async", "tensor", "xdl", "trans", "dp", "plain", "flat-read", "ds-read", "vmem-read"),
    *("unordered-load", "unordered-lds"),  # which only users' rules start
    "wide-xdl",  # with `wide_matrices_mix`
)
_BITS = [1 << index for index in range(len(NAMES))]
VMEM, INV, SAMPLE, BVH, STORE, SCRATCH_STORE, LDS, GDS, SMEM, MESSAGE, SCC = _BITS[:11]
POSITION, PARAMETER, OTHER_EXPORT, GDS_LOCK, STORE_LOCK, LDSDIR, X_VMEM, X_SMEM = _BITS[11:19]
ASYNC, TENSOR, XDL, TRANS, DP, PLAIN, FLAT_READ, DS_READ, VMEM_READ = _BITS[19:28]
UNORDERED_LOAD, UNORDERED_LDS, WIDE_XDL = _BITS[28:]
BY_NAME = dict(zip(NAMES, _BITS, strict=True))

# These read `exec` only when they are granted, which can be long after issue.
READS_EXEC_LATE = POSITION | PARAMETER | OTHER_EXPORT | GDS_LOCK

# Scalar memory returns in any order, even among its own kind.
NEVER_IN_ORDER = SMEM | X_SMEM | UNORDERED_LOAD | UNORDERED_LDS

_LEGACY: dict[Counter, EventTypes] = {
    counters.LOAD: VMEM | INV | UNORDERED_LOAD,
    counters.DS: LDS | GDS | SMEM | MESSAGE | SCC | UNORDERED_LDS,
    counters.EXP: READS_EXEC_LATE | STORE_LOCK | LDSDIR,
    counters.STORE: STORE | SCRATCH_STORE,
}
_SPLIT: dict[Counter, EventTypes] = _LEGACY | {
    counters.DS: LDS | GDS | UNORDERED_LDS,
    counters.SAMPLE: SAMPLE,
    counters.BVH: BVH,
    counters.KM: SMEM | MESSAGE | SCC,
    counters.X: X_VMEM | X_SMEM,
    counters.ASYNC: ASYNC,
    counters.TENSOR: TENSOR,
    counters.VA_VDST: XDL | WIDE_XDL | TRANS | DP | PLAIN,
    counters.VM_VSRC: FLAT_READ | DS_READ | VMEM_READ,
}


def by_counter(target: Target) -> list[EventTypes]:
    table = _SPLIT if target.has("split-counters") else _LEGACY
    return [table.get(counter, 0) for counter in counters.COUNTERS]


def names(mask: EventTypes) -> list[str]:
    return [name for name, bit in zip(NAMES, _BITS, strict=True) if mask & bit]


# Slots are bits too. They begin with the register units, so that one mask holds all that an event scores.
Slots = int

_REGISTER_BITS = registers.VECTOR.bit_length()
REGISTERS = (1 << _REGISTER_BITS) - 1
LAST_SHARED, LAST_FLAT, LAST_GDS, LAST_WRITEBACK, ALL_LDS, LAST_WIDE_XDL, UNCOUNTED = (
    1 << (_REGISTER_BITS + index) for index in range(7)
)

# A VALU instruction's sources share va_vdst with its results but guard only against writes, so they stand apart.
# So do, on xcnt, the sources that an access's encoding names.
SOURCE_SHIFT = _REGISTER_BITS + 7


def lds_slot(number: int) -> Slots:
    return 1 << (SOURCE_SHIFT + _REGISTER_BITS + number)


def registers_in(slots: Slots) -> registers.Units:
    return (slots | (slots >> SOURCE_SHIFT)) & REGISTERS
