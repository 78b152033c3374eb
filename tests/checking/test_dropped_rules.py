"""Each wait that the hardware needs for more than a register is missed when it is not there."""

import pytest

import waitkit as wk
from tests.checking.test_operands import FAULTS, kernel
from tests.checking.test_rules import EXPERT, expect, verdict_of
from waitkit.checking.verify import verify

SCALAR_LOAD = "$sgpr4 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 0, 0"
STORE = "GLOBAL_STORE_DWORD $vgpr2_vgpr3, $vgpr0, 0, 0, implicit $exec"
LOAD = "$vgpr1 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec"
MODULE = """--- |
  define amdgpu_kernel void @k(ptr addrspace(1) %p, ptr addrspace(1) %q) {{ ret void }}
...
---
name: k
machineFunctionInfo:
  isEntryFunction: true
body: |
  bb.0:
    {}
  bb.1:
    S_ENDPGM 0
...
"""


def drop_every_demand(site):
    return dict.fromkeys(site.demands)


def rules_missed(mcpu, *lines):
    program = wk.loads(MODULE.format("\n    ".join(lines)), mcpu)
    assert wk.check(wk.insert(program, "safe")).safe
    return list(wk.check(wk.insert(program, wk.policy("safe", rules=[drop_every_demand]))).findings.rule)


@pytest.mark.parametrize(
    ("read", "written", "rules"),
    [
        ("load (s32) from %ir.p", "%ir.p", ["smem-war"]),
        ("load (s64) from %ir.p", "%ir.p + 4", ["smem-war"]),
        ("load (s32) from %ir.p", "%ir.p + 4", []),
        ("load (s32) from %ir.p", "%ir.q", []),
        ("invariant load (s32) from %ir.p", "%ir.p", []),
    ],
)
@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1201"])
def test_a_store_may_overtake_a_scalar_load(mcpu, read, written, rules):
    lines = f"{SCALAR_LOAD} :: ({read}, addrspace 1)", f"{STORE} :: (store (s32) into {written}, addrspace 1)"
    assert rules_missed(mcpu, *lines) == rules


@pytest.mark.parametrize(
    ("mcpu", "lines", "rule"),
    [
        ("gfx700", (SCALAR_LOAD, "$vcc = S_MOV_B64 0", "S_CBRANCH_VCCZ %bb.1, implicit $vcc"), "vccz"),
        ("gfx942", (f"{SCALAR_LOAD} :: (load (s32))", f"{STORE} :: (store (s32), addrspace 1)"), "smem-war"),
        ("gfx900", (LOAD, "S_BARRIER"), "barrier-back-off"),
        ("gfx900", (LOAD, "BUFFER_WBINVL1 implicit $exec"), "invalidate"),
        ("gfx900", (STORE, "S_SENDMSG 3, implicit $exec, implicit $m0"), "gs-done"),
    ],
)
def test_a_rule_that_drops_the_wait_is_caught(mcpu, lines, rule):
    assert rules_missed(mcpu, *lines) == [rule]


def test_vccz():
    branch = "s_cbranch_vccz .La{}\n.La:\ns_endpgm"
    expect("gfx700 gfx942", "s_mov_b32 vcc_lo, 0\n" + branch.format(" ; ! vccz"))
    expect("gfx1030", "s_mov_b32 vcc_lo, 0\n" + branch.format(""))
    expect("gfx700 gfx942", "s_mov_b32 vcc_lo, 0\ns_mov_b64 vcc, vcc\n" + branch.format(""))
    after_load = "s_mov_b64 vcc, 0\ns_load_dword s4, s[0:1], 0\ns_waitcnt lgkmcnt(0)\n"
    expect("gfx600", after_load + branch.format(" ; ! vccz"))
    expect("gfx803", after_load + branch.format(""))


def test_a_note_for_liveness_does_not_mend_vccz():
    lines = "$vcc_lo = S_MOV_B32 0, implicit-def $vcc\n    S_CBRANCH_VCCZ %bb.1, implicit $vcc"
    assert [error.rule for error in verify(wk.loads(MODULE.format(lines), "gfx900")).errors] == ["vccz"]


def test_the_end_of_a_wave():
    expect("gfx900", "s_store_dword s4, s[0:1], 0\ns_endpgm ; ? dcache-writeback")
    expect("gfx900", "s_store_dword s4, s[0:1], 0\ns_dcache_wb\ns_endpgm")
    expect("gfx1100", "scratch_store_b32 off, v0, s0\ns_sendmsg sendmsg(MSG_DEALLOC_VGPRS) ; ? dealloc-vgprs vscnt 0")
    expect("gfx1100", "global_store_b32 v1, v0, s[0:1]\ns_sendmsg sendmsg(MSG_DEALLOC_VGPRS)")


def test_precise_memory():
    store = "global_store_dword v1, v0, s[0:1]\n"
    expect("gfx942", store + "s_endpgm ; ! precise-memory vmcnt 0", "+precise-memory")
    expect("gfx942", store + "s_waitcnt vmcnt(0)\ns_endpgm", "+precise-memory")


def test_a_flag_after_a_barrier_needs_the_counter_of_its_data():
    store = "global_store_b32 v1, v2, s[4:5] scope:SCOPE_DEV"
    barrier = "s_barrier_signal -1\ns_barrier_wait -1"
    expect("gfx1201", f"{store}\ns_wait_loadcnt 0\n{barrier}\n{store} ; ? release storecnt 0")
    expect("gfx1201", f"{store}\ns_wait_storecnt 0\n{barrier}\n{store}")
    expect("gfx1201", f"{barrier}\n{store}\n{store}")


def test_a_wait_for_the_last_alu_write_covers_the_earlier_ones():
    assert wk.check(wk.load(FAULTS / "trans_already_read.s", mcpu="gfx1250")).safe
    code = f"{EXPERT}\nv_exp_f32 v1, v0\nv_nop\n{{}}\nv_mov_b32 v5, v6\n"
    code += "s_wait_alu depctr_va_vdst({})\nglobal_load_b32 v7, v1, s[0:1]"
    expect("gfx1250", code.format("v_add_f32 v1, v1, v1", 2) + " ; ! expert-mode-raw va_vdst 1")
    expect("gfx1250", code.format("v_add_f32 v2, v3, v3", 1) + " ; ! expert-mode-raw va_vdst 0")


def test_flat_accesses_are_a_gap_only_where_lds_would_need_another_wait():
    code = "flat_load_dword v0, v[8:9]\ns_waitcnt {}\nv_mov_b32 v1, v0\ns_endpgm"
    assert verdict_of("gfx803", code.format("vmcnt(0) lgkmcnt(0)")).safe
    assert [(gap.kind, gap.line) for gap in verdict_of("gfx803", code.format("vmcnt(0)")).gaps] == [("flat-to-lds", 3)]
    assert verdict_of("gfx803", code.format("lgkmcnt(0)")).verdict == "unsafe"


@pytest.mark.parametrize(
    ("marks", "verdict"),
    [
        (("ASYNCMARK 0", "WAIT_ASYNCMARK 0, 0"), "unsafe"),
        (("ASYNCMARK 2", "WAIT_ASYNCMARK 0, 3"), "unsafe"),
        (("ASYNCMARK 2", "WAIT_ASYNCMARK 0, 1"), "safe"),
        (("ASYNCMARK 2", "ASYNCMARK 1", "WAIT_ASYNCMARK 1, 2"), "safe"),
        (("ASYNCMARK 2", "ASYNCMARK 0", "WAIT_ASYNCMARK 1, 2"), "unsafe"),
    ],
)
def test_each_stage_counts_its_own_marks(tmp_path, marks, verdict):
    dma = "GLOBAL_LOAD_ASYNC_TO_LDS_B32 $vgpr1, $vgpr2_vgpr3, 0, 0, implicit $exec"
    program = kernel(tmp_path, "gfx1250", dma, *marks)
    assert wk.check(program, workgroup_size=32).verdict == verdict
    assert wk.check(wk.insert(program, "safe"), workgroup_size=32).safe
    assert wk.check(wk.load(FAULTS / "async_stages.mir", mcpu="gfx1250")).safe
