"""The rule `wait-state`: its findings, MIR with inline assembly, and calls."""

from pathlib import Path

import pytest

import waitkit as wk
from waitkit.checking.verify import verify

REPORTS = Path(__file__).parents[1] / "data" / "reports"
MFMA = "v_mfma_f32_32x32x8_f16 v[0:15], v[16:17], v[18:19], v[0:15]"
DPP = "v_mov_b32_dpp v4, v2 row_shr:1"


def found(text, mcpu="gfx942", **options):
    findings = wk.check(wk.loads(text, mcpu, **options)).reports[0].checked.findings
    return [(finding.line, finding.severity, finding.fix) for finding in findings if finding.rule == "wait-state"]


@pytest.mark.parametrize(
    ("name", "line", "needed", "fix"),
    [
        ("mfma-result-read-early", 8, 8, "s_nop 7"),
        ("dpp-one-state-short", 10, 2, "s_nop 0"),
        ("wmma-result-into-vopd", 8, 4, "v_nop; v_nop; v_nop; v_nop"),
    ],
)
def test_public_reports(name, line, needed, fix):
    bad = wk.check(REPORTS / f"{name}.bad.s")
    (error,) = bad.reports[0].checked.errors
    assert (error.rule, error.line, error.needed, error.fix) == ("wait-state", line, needed, fix)
    assert wk.check(REPORTS / f"{name}.good.s").safe
    assert wk.check(wk.insert(REPORTS / f"{name}.bad.s")).safe


def test_a_warning_is_not_proved_and_notes_are_folded():
    assert wk.check(wk.loads("v_exp_f32 v0, v1\nv_mov_b32 v1, v0\ns_endpgm", "gfx1100")).verdict == "not proved"
    result = wk.check(wk.loads("v_cmp_eq_u32 vcc, v0, v1\nv_cndmask_b32 v0, v0, v1, vcc\n" * 3, "gfx942"))
    (note,) = result.reports[0].checked.findings
    assert result.safe
    assert "the first of 3 such places" in note.message


def test_padding_for_a_note_does_not_hide_an_error():
    text = f"v_cmp_eq_u32 vcc, v0, v1\nv_mov_b32 v2, 0\nv_cndmask_b32 v0, v0, v1, vcc\n{DPP}\ns_endpgm"
    assert found(text) == [(3, "note", "s_nop 0"), (4, "error", "s_nop 0")]


def mir(*body):
    return "---\nname: f\nbody: |\n  bb.0:\n" + "".join(f"    {line}\n" for line in [*body, "S_ENDPGM 0"]) + "...\n"


WRITE = "$vgpr2 = V_MOV_B32_e32 0, implicit $exec"
SHUFFLE = "$vgpr4 = V_MOV_B32_dpp undef $vgpr4, $vgpr2, 273, 15, 15, 0, implicit $exec"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ([WRITE, SHUFFLE], []),
        ([f'INLINEASM &"v_mov_b32 v2, 0\\0A{DPP}", 1'], [(5, "error", "s_nop 1")]),
        ([f'INLINEASM &"v_mov_b32 v2, 0\\0As_nop 1\\0A{DPP}", 1'], []),
        ([WRITE, f'INLINEASM &"{DPP}", 1, 9, $vgpr2'], [(6, "error", "s_nop 1")]),
        # llc sees the result that the statement declares, and pads the DPP move itself.
        (['INLINEASM &"v_mov_b32 $0, 0", 1, 10, def $vgpr2', SHUFFLE], []),
        (['INLINEASM &"v_mov_b32 v2, 0", 1', SHUFFLE], [(6, "error", "s_nop 1")]),
    ],
)
def test_mir_owes_only_the_padding_that_llc_will_not_add(body, expected):
    assert found(mir(*body), "gfx900") == expected


@pytest.mark.parametrize("after", [[], ["S_NOP 0"] * 8])
def test_padding_that_llc_will_add_does_not_hide_which_instruction_is_the_producer(after):
    padded = [WRITE.replace("vgpr2", "vgpr7"), SHUFFLE.replace("vgpr2", "vgpr7")] * 4
    body = [*padded, "S_NOP 7", WRITE, f'INLINEASM &"{DPP}", 1, 9, $vgpr2', *after]
    (finding,) = (error for error in verify(wk.loads(mir(*body), "gfx900")).errors if error.rule == "wait-state")
    assert (finding.producer_line, finding.producer_kind, finding.distance) == (14, "valu", 1)


def with_call(before, callee, after, name="f"):
    return f"""\
.type f,@function
f:
s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
{callee}
s_setpc_b64 s[30:31]
.type k,@function
k:
s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
s_getpc_b64 s[4:5]
s_add_u32 s4, s4, {name}@rel32@lo+4
s_addc_u32 s5, s5, {name}@rel32@hi+12
{before}
s_swappc_b64 s[30:31], s[4:5]
{after}
s_endpgm
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ((MFMA, "v_mov_b32 v20, v0", "s_nop 0"), [(4, "error", "s_nop 8")]),
        (("s_nop 0", MFMA, "v_mov_b32 v20, v0"), [(14, "error", "s_nop 9")]),
        (("s_nop 0", "v_mov_b32 v2, 0", DPP), [(14, "error", "s_nop 0")]),
        (("s_nop 0", "v_mov_b32 v3, 0", DPP), []),
    ],
)
def test_hazards_cross_calls_and_returns(code, expected):
    text = with_call(*code)
    assert found(text) == expected
    assert wk.check(wk.insert(wk.loads(text, "gfx942"))).safe


def test_a_callee_that_is_not_chosen_is_still_followed():
    assert found(with_call("s_nop 0", "v_mov_b32 v2, 0", DPP), function="k") == [(14, "error", "s_nop 0")]


@pytest.mark.parametrize("code", [(MFMA, "s_nop 0", "s_nop 0"), ("s_nop 0", MFMA, "s_nop 0")])
def test_a_matrix_result_that_reaches_unseen_code_is_a_gap(code):
    text = with_call(*code, name="elsewhere")
    assert [gap.kind for gap in wk.check(wk.loads(text, "gfx942")).reports[0].checked.gaps] == ["wait-state"]
    assert wk.check(wk.loads(text.replace(MFMA, f"{MFMA}\ns_nop 15"), "gfx942")).safe


@pytest.mark.parametrize("consumer", ["v_add_f32 v2, v1, v1", "v_mov_b32 v0, 0"])
def test_a_valu_beside_a_transcendental_is_an_error(consumer):
    (row,) = wk.check(wk.loads(f"v_exp_f32 v1, v0\n{consumer}\ns_endpgm\n", "gfx1250")).findings.itertuples()
    assert (row.line, row.severity, row.fix) == (2, "error", "v_nop")
    assert "#149024" in row.message


@pytest.mark.parametrize(
    ("after_call", "verdict"),
    [
        ("s_nop 5\nv_mov_b32 v0, v8", "safe"),
        ("s_nop 4\nv_mov_b32 v0, v8", "unsafe"),
        ("s_setpc_b64 s[4:5]", "not proved"),
    ],
)
def test_a_matrix_result_is_followed_out_of_a_subroutine(after_call, verdict):
    subroutine = ".Lf:\nv_mfma_f32_16x16x16_f16 v[8:11], v[0:1], v[2:3], 0\ns_setpc_b64 s[30:31]\n"
    result = wk.check(wk.loads(f"s_call_b64 s[30:31], .Lf\n{after_call}\ns_endpgm\n{subroutine}", "gfx942"))
    assert result.verdict == verdict
    assert ("wait-state" in result.summary) == (verdict == "not proved")
