"""Calls outside the calling convention, as hand-written kernels make them."""

import subprocess

import pytest

import waitkit as wk
from tests.checking.test_rules import expect, verdict_of
from waitkit.formats.load import load_bytes

LOAD, USE, WAIT = "global_load_dword v1, v[2:3], off", "v_mov_b32 v0, v1", "s_waitcnt vmcnt(0)"
ERROR = " ; ! register-raw vmcnt 0"


def address(label):
    return f"s_getpc_b64 s[8:9]\ns_add_i32 s10, {label}, 4\ns_add_u32 s8, s8, s10\ns_addc_u32 s9, s9, 0"


@pytest.mark.parametrize(
    ("label", "link", "heading"),
    [
        (".Lsub", "s[4:5]", ""),
        (".Lsub", "s[30:31]", ""),
        ("sub", "s[4:5]", ""),
        ("sub", "s[30:31]", ""),
        ("sub", "s[4:5]", ".type sub,@function"),
    ],
)
def test_what_is_in_flight_crosses_a_call_and_its_return(label, link, heading):
    def code(before, inside, after):
        caller = f"k:\n{before}\ns_call_b64 {link}, {label}\n{after}\ns_endpgm"
        return f"{caller}\n{heading}\n{label}:\n{inside}\ns_setpc_b64 {link}"

    expect("gfx942", code(LOAD, "s_nop 0", USE + ERROR))
    expect("gfx942", code(LOAD, USE + ERROR, WAIT))
    expect("gfx942", code("", LOAD, USE + ERROR))
    expect("gfx942", code("v_mov_b32 v5, v6", LOAD, f"{WAIT}\n{USE}"))
    expect("gfx942", code(LOAD, WAIT, USE))
    assert not verdict_of("gfx942", code("", "", "")).unchecked[:-1]


def test_a_return_leads_only_to_its_own_caller():
    call = "s_call_b64 s[4:5], outer"
    routines = "outer:\ns_call_b64 s[6:7], inner\ns_setpc_b64 s[4:5]\ninner:\ns_setpc_b64 s[6:7]"
    expect("gfx942", f"k:\n{call}\n{USE}\n{LOAD}\n{call}\n{USE}{ERROR}\ns_endpgm\n{routines}")


def test_kernels_share_a_subroutine():
    kernel = ".type {0},@function\n{0}:\ns_call_b64 s[4:5], .Lsub\n{1}\ns_endpgm\n".format
    expect("gfx942", kernel("a", USE + ERROR) + kernel("b", USE + ERROR) + f".Lsub:\n{LOAD}\ns_setpc_b64 s[4:5]")


def test_a_call_through_a_register_enters_each_subroutine_that_it_may_hold():
    choice = f"s_cbranch_scc0 .Lelse\n{address('.La')}\ns_branch .Lcall\n.Lelse:\n{address('.Lb')}\n.Lcall:"
    call = f"{LOAD}\ns_swappc_b64 s[4:5], s[8:9]\n{WAIT}"
    routines = "".join(f"{label}:\n{USE}{ERROR}\ns_setpc_b64 s[4:5]\n" for label in (".La", ".Lb"))
    expect("gfx942", f"k:\n{choice}\n{call}\n{call}\ns_endpgm\n{routines}")


def test_a_subroutine_that_is_not_followed_is_not_proved():
    code = "k:\ns_call_b64 s[4:5], sub\ns_endpgm\nsub:\n{}\ns_setpc_b64 s[4:5]"
    assert not verdict_of("gfx942", code.format("s_call_b64 s[6:7], sub")).safe
    program = wk.loads(code.format("s_nop 0"), "gfx942")
    assert [function.is_kernel for function in program.functions] == [True, False]
    assert wk.check(program).safe
    assert not verdict_of("gfx942", "s_swappc_b64 s[4:5], s[8:9]\ns_endpgm").safe
    assert verdict_of(
        "gfx942", code.format("s_branch g\n.type g,@function\ng:").replace("sub:", ".type sub,@function\nsub:")
    ).safe


def test_the_pass_makes_a_named_subroutine_wait():
    code = f"k:\ns_call_b64 s[4:5], sub\n{USE}\ns_endpgm\nsub:\n{LOAD}\ns_setpc_b64 s[4:5]\n"
    assert wk.check(wk.insert(wk.loads(code, "gfx942"))).safe


@pytest.mark.parametrize("heading", ["", ".type sub,@function"])
def test_a_call_in_a_code_object(tool, heading):
    code = f"k:\ns_call_b64 s[4:5], sub\n{USE}\ns_endpgm\n{heading}\nsub:\n{LOAD}\ns_setpc_b64 s[4:5]\n"
    command = [tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"]
    data = subprocess.run(command, input=code.encode(), capture_output=True, check=True).stdout
    assert "[register-raw]" in wk.check(load_bytes(data, "k.o")).text


def test_a_subroutine_may_leave_by_the_calling_convention():
    routine = ".Lsub:\ns_mov_b64 s[30:31], s[4:5]\ns_setpc_b64 s[30:31]"
    expect("gfx942", f"k:\ns_call_b64 s[4:5], .Lsub\n{LOAD}\n{USE}{ERROR}\ns_endpgm\n{routine}")


def test_a_call_that_counts_words_survives_new_waits(tool):
    tool("llvm-mc-22")
    code = f"k:\ns_call_b64 s[4:5], 4\n{LOAD}\n{USE}\ns_endpgm\nsub:\ns_setpc_b64 s[4:5]\n"
    text = wk.insert(wk.loads(code, "gfx942"), "safe").text
    assert "s_call_b64 s[4:5], .Lcalled" in text
    assert wk.check(wk.loads(text, "gfx942")).safe


def test_code_that_no_call_reaches_is_still_checked():
    routines = f".Lsub:\ns_setpc_b64 s[4:5]\n.Lother:\n{LOAD}\n{USE}{ERROR}\ns_endpgm"
    expect("gfx942", f"k:\ns_call_b64 s[4:5], .Lsub\ns_endpgm\n{routines}")


SHARED = f"k:\n{LOAD}\ns_call_b64 s[4:5], sub\ns_endpgm\n.type sub,@function\nsub:\n{USE}\ns_setpc_b64 s[4:5]\n"


@pytest.mark.parametrize("name", ["k", "sub"])
def test_every_view_of_one_function_has_the_verdict_of_the_whole(name):
    bad = wk.loads(SHARED, "gfx942")
    good = wk.loads(wk.insert(bad.select(name)).text, "gfx942")
    assert wk.check(bad).findings.function.tolist() == ["sub"]
    for program, is_safe in ((bad, False), (good, True)):
        assert wk.check(program, function=name).safe == is_safe
        assert wk.cycles(program, function=name).functions.safe.tolist() == [is_safe]
        assert ("unsafe" in wk.plot.cfg(wk.check(program), function=name).source) == (not is_safe)
    assert wk.compare(good, ["safe"]).functions.safe.all()
    assert wk.cycles(good).not_costed.empty


def test_a_subroutine_may_return_through_a_copy_of_its_link():
    routine = f".Lsub:\ns_mov_b64 s[6:7], s[4:5]\n{LOAD}\ns_setpc_b64 s[6:7]"
    expect("gfx942", f"k:\ns_call_b64 s[4:5], .Lsub\n{USE}{ERROR}\ns_endpgm\n{routine}")


def test_a_call_in_other_vgpr_banks_is_not_proved_and_keeps_its_waits():
    code = "k:\ns_set_vgpr_msb 0x41\nglobal_load_b32 v1, v0, s[0:1]\ns_call_i64 s[4:5], .Lsub\ns_endpgm\n"
    code += ".Lsub:\ns_wait_loadcnt 0x0\nv_mov_b32 v2, v1\ns_set_pc_i64 s[4:5]\n"
    program = wk.loads(code, "gfx1250")
    assert not wk.check(program).safe
    assert wk.insert(program, rederive=True).text == code
