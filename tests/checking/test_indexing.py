"""Registers that m0 or the GPR index mode selects."""

import pytest

import waitkit as wk
from tests.checking.test_operands import FAULTS, errors
from tests.checking.test_rules import EXPERT, verdict_of

LOAD = "global_load_dword v5, v[8:9], off\n"


def test_the_index_mode_reaches_a_register_in_flight():
    assert errors(wk.load(FAULTS / "indexed.s", mcpu="gfx90a")) == [("register-raw", "v1", "vmcnt", 0)]


@pytest.mark.parametrize(
    ("mcpu", "code", "rule"),
    [
        ("gfx1030", "s_mov_b32 m0, 3\nv_movrels_b32 v0, v2", "register-raw"),
        ("gfx1030", "s_mov_b32 m0, 3\nv_movrels_b32 v0, v5", None),
        ("gfx1030", "s_mov_b32 m0, 3\nv_movreld_b32 v2, v0", "register-waw"),
        ("gfx1030", "s_mov_b32 m0, 3\nv_movreld_b32 v5, v2", None),
        ("gfx1030", "s_movk_i32 s0, 1\ns_add_i32 m0, s0, 2\nv_movrelsd_b32 v0, v2", "register-raw"),
        ("gfx1030", "s_mov_b32 s0, 0x31\ns_bfe_u32 m0, s0, 0x40004\nv_movrels_b32 v0, v2", "register-raw"),
        ("gfx1030", "s_mov_b32 m0, 0x40001\nv_movrelsd_2_b32 v1, v0", "register-waw"),
        ("gfx1030", "s_mov_b32 m0, 0x40001\nv_movrelsd_2_b32 v0, v1", None),
        ("gfx1030", "s_mov_b32 m0, 0x40001\nv_swaprel_b32 v0, v4", "register-raw"),
        ("gfx1030", "s_mov_b32 m0, 0x40001\nv_swaprel_b32 v5, v1", None),
        ("gfx1030", "s_load_dword s7, s[0:1], 0\ns_mov_b32 m0, 2\ns_movrels_b64 s[2:3], s[4:5]", "register-raw"),
        ("gfx1030", "s_load_dword s7, s[0:1], 0\ns_mov_b32 m0, 2\ns_movreld_b32 s5, s0", "register-waw"),
        ("gfx1030", "s_mov_b32 m0, 3\n.La:\nv_movrels_b32 v0, v2\ns_cbranch_scc1 .La", "register-raw"),
        ("gfx900", "s_set_gpr_idx_on 3, gpr_idx(DST)\nv_mov_b32 v2, v0", "register-waw"),
        ("gfx900", "s_set_gpr_idx_on 3, gpr_idx(SRC0)\nv_add_f32 v0, v1, v2", None),
        ("gfx900", "s_set_gpr_idx_on 3, 2\nv_add_f32 v0, v1, v2", "register-raw"),
        ("gfx900", "s_set_gpr_idx_on 1, gpr_idx(SRC0)\ns_set_gpr_idx_idx 3\nv_mov_b32 v0, v2", "register-raw"),
        (
            "gfx900",
            "s_set_gpr_idx_on 3, gpr_idx(DST)\ns_set_gpr_idx_mode gpr_idx(SRC0)\nv_mov_b32 v0, v2",
            "register-raw",
        ),
        ("gfx900", "s_set_gpr_idx_on 1, gpr_idx(DST)\ns_mov_b32 m0, 0x1003\nv_mov_b32 v0, v2", "register-raw"),
        ("gfx900", "s_set_gpr_idx_on 3, gpr_idx(SRC0)\ns_set_gpr_idx_off\nv_mov_b32 v0, v2", None),
    ],
)
def test_a_constant_index_is_resolved(mcpu, code, rule):
    result = verdict_of(mcpu, f"{LOAD}{code}\ns_endpgm")
    assert [error.rule for error in result.errors] == [rule] * bool(rule)
    assert result.verdict == ("unsafe" if rule else "safe")


@pytest.mark.parametrize(
    ("mcpu", "code"),
    [
        ("gfx1030", "s_mov_b32 m0, s0\nv_movrels_b32 v0, v2"),
        ("gfx1030", "s_mov_b32 m0, 0\n.La:\nv_movreld_b32 v2, v0\ns_add_i32 m0, m0, 1\ns_cbranch_scc1 .La"),
        ("gfx900", "s_set_gpr_idx_on s0, gpr_idx(SRC0)\nv_mov_b32 v0, v2"),
        ("gfx900", "s_cbranch_scc1 .La\ns_set_gpr_idx_on 3, gpr_idx(SRC0)\n.La:\nv_mov_b32 v0, v2"),
    ],
)
def test_an_unknown_index_is_a_gap_only_while_a_register_is_in_flight(mcpu, code):
    result = verdict_of(mcpu, f"{LOAD}{code}\ns_endpgm")
    assert ([gap.kind for gap in result.gaps], result.findings) == (["indexed"], [])
    assert verdict_of(mcpu, f"{LOAD}s_waitcnt vmcnt(0)\n{code}\ns_endpgm").safe
    assert verdict_of(mcpu, f"{LOAD}{code}\nv_readfirstlane_b32 s0, v5\ns_endpgm").verdict != "safe"


def test_a_gap_hides_no_later_error():
    assert verdict_of("gfx1030", f"{LOAD}v_movrels_b32 v0, v2\nv_mov_b32 v0, v5\ns_endpgm").verdict == "unsafe"


def test_in_expert_mode_an_access_waits_for_a_write_at_an_unknown_index():
    code = f"{EXPERT}\nv_movreld_b32 v2, v0\n{{}}global_store_b32 v7, v8, s[0:1]\ns_endpgm"
    assert verdict_of("gfx1201", code.format("")).verdict == "not proved"
    assert verdict_of("gfx1201", code.format("s_wait_alu depctr_va_vdst(0)\n")).safe
