"""The wait counters. They are plain integers, because the engines index lists with them."""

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

# What a wait asks for: at most this many operations may stay in flight on each counter named.
Counts = dict[Counter, int]
