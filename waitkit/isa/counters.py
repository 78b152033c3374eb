"""The wait counters. They are plain integers, because the engines index lists with them."""

from typing import NamedTuple

Counter = int

LOAD, DS, EXP, STORE, SAMPLE, BVH, KM, X, ASYNC, TENSOR, VA_VDST, VM_VSRC = COUNTERS = range(12)

# Before gfx12, `vmcnt` also counts samples and BVH walks (and stores, before gfx10), and `lgkmcnt` scalar loads.
LEGACY_NAMES = {LOAD: "vmcnt", DS: "lgkmcnt", EXP: "expcnt", STORE: "vscnt"}

SPLIT_NAMES = {
    LOAD: "loadcnt",
    DS: "dscnt",
    EXP: "expcnt",
    STORE: "storecnt",
    SAMPLE: "samplecnt",
    BVH: "bvhcnt",
    KM: "kmcnt",
    X: "xcnt",
    ASYNC: "asynccnt",
    TENSOR: "tensorcnt",
    VA_VDST: "va_vdst",
    VM_VSRC: "vm_vsrc",
}

BY_NAME = {name: counter for names in (LEGACY_NAMES, SPLIT_NAMES) for counter, name in names.items()}

# Where a processor lacks one of these counters, its operations count on the other.
FALLS_BACK_TO = {STORE: LOAD, SAMPLE: LOAD, BVH: LOAD, KM: DS}

# What a wait asks for: at most this many operations may stay in flight on each counter named.
Counts = dict[Counter, int]


class Bits(NamedTuple):
    shift: int
    width: int

    @property
    def ones(self) -> int:
        return (1 << self.width) - 1

    def of(self, immediate: int) -> int:
        """Return the value that these bits have in an immediate."""
        return (immediate >> self.shift) & self.ones

    def set_in(self, immediate: int, value: int) -> int:
        """Return the immediate with the low bits of `value` in place of these bits."""
        return (immediate & ~(self.ones << self.shift)) | ((value & self.ones) << self.shift)


# A field's pieces, least significant first: gfx9 widened vmcnt with two spare bits at the top.
Layout = dict[Counter, tuple[Bits, ...]]

# Where `s_waitcnt` holds each counter.
GFX6_WAITCNT: Layout = {LOAD: (Bits(0, 4),), EXP: (Bits(4, 3),), DS: (Bits(8, 4),)}
GFX9_WAITCNT: Layout = GFX6_WAITCNT | {LOAD: (Bits(0, 4), Bits(14, 2))}
GFX10_WAITCNT: Layout = GFX9_WAITCNT | {DS: (Bits(8, 6),)}
GFX11_WAITCNT: Layout = {LOAD: (Bits(10, 6),), EXP: (Bits(0, 3),), DS: (Bits(4, 6),)}
