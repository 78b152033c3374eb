"""What `llc` shows of a processor's capabilities: for each, a few instructions whose waits depend on it."""

import re

from tests.oracle.compare import bodies
from tests.oracle.llc import run_pass

_RESOURCE = "$sgpr0_sgpr1_sgpr2_sgpr3"
_STORE = f"BUFFER_STORE_DWORD_OFFSET $vgpr0, {_RESOURCE}, $sgpr4, 0, 0, 0, implicit $exec :: (store (s32), addrspace 1)"
_READ_V0 = "$vgpr9 = V_MOV_B32_e32 $vgpr0, implicit $exec"
_SCALAR_LOAD = "$sgpr8 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 0, 0"
_TEST_VCCZ = ["S_CBRANCH_VCCZ %bb.1, implicit $vcc", "bb.1:"]
_SAMPLE = (
    "$vgpr0 = IMAGE_SAMPLE_V1_V1_gfx11 $vgpr4, $sgpr8_sgpr9_sgpr10_sgpr11_sgpr12_sgpr13_sgpr14_sgpr15, "
    f"{_RESOURCE}, 1, 0, 0, 0, 0, 0, 0, 0, 0, implicit $exec :: (load (s32), addrspace 8)"
)
_ANY_WAIT = "S_WAIT"


def _load(number):
    return f"$vgpr{number} = BUFFER_LOAD_DWORD_OFFSET {_RESOURCE}, $sgpr4, 0, 0, 0, implicit $exec"


def _write(number):
    return f"$vgpr{number} = V_MOV_B32_e32 0, implicit $exec"


# Name: (instructions, a pattern, whether the pattern in the output means that the capability is there).
_PROBES = {
    "back-off-barrier": ([_load(0), "S_BARRIER"], _ANY_WAIT, False),
    "d16-write-vgpr32": (
        [
            "$vgpr0_lo16 = DS_READ_U16_t16 $vgpr4, 0, 0, implicit $exec",
            "$vgpr0_hi16 = V_MOV_B16_t16_e64 0, 0, 0, implicit $exec",
        ],
        _ANY_WAIT,
        True,
    ),
    "dealloc-needs-nop": ([_write(200), _STORE], "S_NOP", True),
    "dealloc-vgprs": ([_write(200), _STORE], "S_SENDMSG", True),
    "expert-mode": ([], "S_SETREG_IMM32_B32 2", True),
    "gs-done-message": ([_load(0), "S_SENDMSG 3, implicit $exec, implicit $m0"], _ANY_WAIT, True),
    "smem-corrupts-vccz": ([_SCALAR_LOAD, *_TEST_VCCZ], _ANY_WAIT, True),
    "split-counters": ([_SCALAR_LOAD, "$sgpr9 = S_MOV_B32 $sgpr8"], "S_WAIT_KMCNT", True),
    "stale-vccz": (["$vcc_lo = S_MOV_B32 0", *_TEST_VCCZ], "S_MOV_B64", True),
    "store-data-lock": ([_STORE, _write(0)], "S_WAITCNT ", True),
    "vmem-write-vgpr-in-order": ([_load(0), _load(0)], _ANY_WAIT, False),
    "vscnt": ([_STORE, "SI_RETURN", "bb.1:"], "S_WAITCNT ", False),
    "wavefrontsize32": (_TEST_VCCZ, r"\$vcc_lo", True),
    "xcnt": ([_SCALAR_LOAD, "$sgpr0 = S_MOV_B32 0"], "S_WAIT_XCNT", True),
}

# These are read together with others.
_HELPERS = {
    "small-vgpr-file": ([_write(80), _STORE], "S_SENDMSG", True),
    "samples-overtake": ([_SAMPLE, _SAMPLE], _ANY_WAIT, True),
}
_FLAT = ["$vgpr0 = FLAT_LOAD_DWORD $vgpr4_vgpr5, 0, 0, implicit $exec, implicit $flat_scr", _load(1), _READ_V0]
_FLAT_AND_DRAIN = [*_FLAT[:2], "$vgpr9 = V_ADD_F32_e32 $vgpr0, $vgpr1, implicit $mode, implicit $exec"]

PROBED = {*_PROBES, "large-vgpr-file", "point-sample-accel", "flat-counts-in-order"}


def _outputs(version, mcpu, programs):
    """The pass's output for each list of instructions. `failedISel` lets any opcode past the verifier."""
    header = "failedISel: true\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n  bb.0:\n"
    documents = (
        f"---\nname: f{number}\n{header}" + "".join(f"    {line}\n" for line in [*lines, "S_ENDPGM 0"]) + "...\n"
        for number, lines in enumerate(programs)
    )
    output = bodies(run_pass(version, "".join(documents), mcpu, "-amdgpu-expert-scheduling-mode"))
    return ["\n".join(output[f"f{number}"]) for number in range(len(programs))]


def _waits(output):
    return [line.strip() for line in output.splitlines() if "S_WAIT" in line and "DEPCTR" not in line]


def observed(version, mcpu):
    """The capabilities among PROBED that this LLVM gives the processor, and its waits for a load behind 99 others."""
    probes = _PROBES | _HELPERS
    programs = [lines for lines, _, _ in probes.values()]
    behind = [_load(0), *(_load(number) for number in range(10, 109)), _READ_V0]
    *outputs, flat, drained, deep = _outputs(version, mcpu, [*programs, _FLAT, _FLAT_AND_DRAIN, behind])
    found = {
        name
        for (name, (_, pattern, shows)), output in zip(probes.items(), outputs, strict=True)
        if bool(re.search(pattern, output.replace("S_WAITCNT_DEPCTR", ""))) == shows
    }
    if "dealloc-vgprs" in found and "small-vgpr-file" not in found:
        found.add("large-vgpr-file")
    if {"samples-overtake", "vmem-write-vgpr-in-order"} <= found:
        found.add("point-sample-accel")
    if _waits(flat) != _waits(drained):
        found.add("flat-counts-in-order")
    return found & PROBED, _waits(deep)
