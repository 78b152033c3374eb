"""The race proof as `check` reports it, and the paths that cannot run."""

import subprocess
import sys
from pathlib import Path

import pytest

import waitkit as wk
from tests.checking.test_rules import expect
from waitkit.checking.races import proof
from waitkit.program.instruction import Instruction

DATA = Path(__file__).parents[1] / "data"

# Each work-item writes its word and reads that of its twin in the other wave.
EXCHANGE = """v_lshlrev_b32 v1, 2, v0
v_xor_b32 v2, 256, v1
ds_write_b32 v1, v0
{}
ds_read_b32 v3, v2
s_endpgm"""


def with_fixes(program, findings):
    lines = list(program.lines)
    for line, fix in sorted(set(zip(findings.fix_line, findings.fix, strict=True)), reverse=True):
        lines.insert(line - 1, fix)
    return wk.loads("\n".join(lines), program.mcpu)


@pytest.mark.parametrize(
    ("name", "producer_line", "line", "fix", "fix_line"),
    [
        ("reports/dma-wait-before-prefetch.bad.s", 18, 35, "s_waitcnt vmcnt(0)", 24),
        ("reports/dma-epilogue-no-drain.bad.s", 32, 55, "s_waitcnt vmcnt(0)", 53),
        ("reports/pingpong-read-crosses-barrier.bad.s", 28, 37, "s_waitcnt lgkmcnt(1)", 30),
        ("reports/lds-reused-no-barrier.bad.s", 23, 33, "s_barrier", 33),
        ("gluon/double-buffer.race-depth.amdgcn", 43, 80, "s_waitcnt vmcnt(1)", 80),
        ("races/lds-dma-then-read.bad.s", 9, 10, "s_waitcnt vmcnt(0)", 10),
    ],
)
def test_a_race_is_an_error_and_the_printed_fix_makes_it_safe(name, producer_line, line, fix, fix_line):
    program = wk.load(DATA / name)
    result = wk.check(program)
    first = result.findings.iloc[0]
    assert set(result.findings.rule) == {"lds-race"}
    assert (first.producer_line, first.line, first.fix, first.fix_line) == (producer_line, line, fix, fix_line)
    assert f"it needs `{fix}` before line {fix_line} [lds-race]" in result.text
    assert wk.check(with_fixes(program, result.findings)).safe


@pytest.mark.parametrize(
    ("mcpu", "fix"),
    [
        ("gfx942", "s_waitcnt lgkmcnt(0)\ns_barrier"),
        ("gfx1201", "s_wait_dscnt 0x0\ns_barrier_signal -1\ns_barrier_wait -1"),
    ],
)
def test_a_race_between_waves_needs_a_known_workgroup(mcpu, fix):
    program = wk.loads(EXCHANGE.format("s_nop 0"), mcpu)
    guessed = wk.check(program)
    assert (guessed.verdict, guessed.unchecked.kind[0]) == ("not proved", "lds-workgroup")
    assert wk.check(program, workgroup_size=64).safe
    findings = wk.check(program, workgroup_size=128).findings
    assert list(findings.fix) == [fix]
    assert "reads LDS bytes" in findings.message[0]
    assert wk.check(with_fixes(program, findings), workgroup_size=(128, 1, 1)).safe


def test_the_declared_shape_gives_the_ids():
    code = "v_bfe_u32 v4, v0, 10, 10\nv_and_b32 v0, 63, v0\nv_lshl_add_u32 v0, v4, 6, v0\n" + EXCHANGE.format("s_nop 0")
    metadata = "\n.amdgpu_metadata\namdhsa.kernels:\n  - .name: k\n    .reqd_workgroup_size: [64, 2, 1]\n"
    program = wk.loads(f".type k,@function\nk:\n{code}{metadata}.end_amdgpu_metadata\n", "gfx942")
    assert list(wk.check(program).findings.rule) == ["lds-race"]


@pytest.mark.parametrize("size", [0, 2048, 1.5, True, "64", (), (1, 2, 3, 4), (64, 64)])
def test_a_workgroup_size_that_cannot_be_is_refused(size):
    with pytest.raises(wk.WaitkitError, match="workgroup_size must be"):
        wk.check(wk.loads("s_endpgm", "gfx942"), workgroup_size=size)


def test_a_gap_names_the_instruction_that_made_the_address_unknown():
    code = "global_load_dword v1, v0, s[0:1]\ns_waitcnt vmcnt(0)\nds_write_b32 v1, v0\ns_endpgm"
    result = wk.check(wk.loads(code, "gfx942"), workgroup_size=128)
    gap = result.unchecked.iloc[0]
    assert (result.verdict, gap.kind, gap.line) == ("not proved", "lds-address", 3)
    assert gap.message.endswith("depends on what line 1 loads")


def test_a_race_of_the_input_is_told_from_one_of_the_policy():
    assert "the input allows this race" in wk.check(wk.insert(wk.sample("lds-dma", "gfx942"), "safe")).text

    output = wk.insert(wk.sample("reduce", "gfx942"), "safe").program
    kernel = next(function for function in output.functions if function.is_kernel)
    emptied = [
        block.replace(
            instructions=[Instruction(i.text, i.opcode, wait={}) if i.wait else i for i in block.instructions]
        )
        for block in kernel.blocks
    ]
    result = wk.check(output.replace(functions=[kernel.replace(blocks=emptied)]))
    races = result.findings[result.findings.rule == "lds-race"]
    assert len(races) and all(message.endswith("the policy made this race") for message in races.message)


def test_a_race_in_mir_with_no_fences_is_the_inputs():
    text = """name: k
machineFunctionInfo:
  isEntryFunction: true
body: |
  bb.0:
    $vgpr1 = V_LSHLREV_B32_e32 2, $vgpr0, implicit $exec
    $vgpr2 = V_XOR_B32_e32 256, $vgpr1, implicit $exec
    DS_WRITE_B32_gfx9 $vgpr1, $vgpr0, 0, 0, implicit $exec
    S_BARRIER
    $vgpr3 = DS_READ_B32_gfx9 $vgpr2, 0, 0, implicit $exec
    S_ENDPGM 0
"""
    (message,) = wk.check(wk.insert(wk.loads(text, "gfx942"), "llvm-22"), workgroup_size=128).findings.message
    assert message.endswith("the input allows this race, whatever the policy")


ASYNC_COPY = """name: k
machineFunctionInfo:
  isEntryFunction: true
body: |
  bb.0:
    $vgpr1 = V_LSHLREV_B32_e32 2, $vgpr0, implicit $exec
    GLOBAL_LOAD_ASYNC_TO_LDS_B32_SADDR $vgpr1, $sgpr0_sgpr1, $vgpr1, 0, 0, implicit $exec
    {}
    $vgpr3 = DS_READ_B32_gfx9 $vgpr1, 0, 0, implicit $exec
    S_ENDPGM 0
"""


def async_races(between, policy):
    run = wk.insert(wk.loads(ASYNC_COPY.format(between), "gfx1250"), policy)
    return list(wk.check(run, workgroup_size=64).findings.query("rule == 'lds-race'").message)


def test_an_async_copy_that_nothing_waits_for_is_a_race_of_the_input_even_in_one_wave():
    (message,) = async_races("S_NOP 0", "safe")
    assert message.endswith("the input allows this race, whatever the policy")


def test_the_input_is_not_blamed_for_a_mark_that_the_policy_leaves_unmet():
    marked = "ASYNCMARK\n    WAIT_ASYNCMARK 0"
    assert async_races(marked, "safe") == []
    (message,) = async_races(marked, wk.policy("safe", async_counter=False))
    assert "the input allows" not in message


def test_a_gate_judges_the_races_of_an_unsafe_function_once(tmp_path, monkeypatch):
    judged, judge = [], proof.LdsProof.judge
    monkeypatch.setattr(proof.LdsProof, "judge", lambda *arguments: judged.append(arguments) or judge(*arguments))
    wk.check(DATA / "reports/dma-epilogue-no-drain.bad.s", write_baseline=tmp_path / "known")
    assert len(judged) == 1


def test_addresses_are_followed_once_for_all_policies(monkeypatch):
    program, followed, follow = wk.sample("matmul", "gfx942"), [], proof.Paths
    assert wk.check(program, policy="safe").safe
    monkeypatch.setattr(proof, "Paths", lambda *arguments: followed.append(arguments) or follow(*arguments))
    assert wk.check(program, policy=wk.policy("safe", barrier="drain", force_zero_loads=True)).safe
    assert not followed


def test_a_kernel_without_lds_loads_no_value_analysis():
    code = (
        "import sys, waitkit as wk; assert wk.check(wk.loads('s_endpgm', 'gfx942')).safe;"
        "print([name for name in ('numpy', 'waitkit.analysis.values') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


TESTED_TWICE = """s_cmp_eq_u32 s4, 1
s_cbranch_scc1 .Lskip
global_load_dword v1, v[2:3], off
.Lskip:
{}
s_cbranch_scc1 .Luse
s_waitcnt vmcnt(0)
.Luse:
v_mov_b32 v0, v1 {}
s_endpgm
s_branch .Luse"""


@pytest.mark.parametrize(
    ("test", "can_run"),
    [
        ("s_cmp_eq_u32 s4, 1", False),
        ("s_sub_u32 s4, s4, 1\ns_cmp_eq_u32 s4, 0", False),
        ("s_cmp_eq_u32 s4, 2", True),
        ("s_cmp_eq_u32 s5, 1", True),
        ("s_sub_u32 s4, s4, 1\ns_cmp_eq_u32 s4, 1", True),
        ("v_readfirstlane_b32 s4, v0\ns_cmp_eq_u32 s4, 1", True),
    ],
)
def test_two_tests_of_one_value_agree(test, can_run):
    expect("gfx942", TESTED_TWICE.format(test, "; ! register-raw vmcnt 0" * can_run))


def test_two_tests_agree_where_many_paths_have_met():
    flags = range(10, 16)
    setting = "".join(
        f"s_mov_b32 s{n}, 0\ns_cmp_eq_u32 s{n + 10}, 0\ns_cbranch_scc1 .L{n}\ns_mov_b32 s{n}, 1\n.L{n}:\n"
        for n in flags
    )
    testing = "".join(f"s_cmp_eq_u32 s{n + 10}, 0\ns_cbranch_scc1 .M{n}\ns_nop 0\n.M{n}:\n" for n in flags)
    code = f"""s_cmp_eq_u32 s4, 1
    s_cbranch_scc1 .Lend
    global_load_dword v1, v[2:3], off
    {setting}{testing}
    s_cmp_eq_u32 s4, 1
    s_cbranch_scc0 .Lend
    v_mov_b32 v0, v1
    .Lend:
    s_endpgm"""
    assert wk.check(wk.loads(code, "gfx942")).safe


def test_an_error_on_a_dead_path_hides_none_on_a_live_one():
    """The wait that is imagined for the first use would cover the second."""
    code = TESTED_TWICE.format("global_load_dword v5, v[2:3], off\ns_cmp_eq_u32 s4, 1", "\n{}")
    code = code.replace("global_load_dword v1, v[2:3], off\n.Lskip:", "ds_read_b32 v1, v0\n.Lskip:")
    code = code.replace("global_load_dword v5, v[2:3], off", "s_load_dword s9, s[0:1], 0").replace("vmcnt", "lgkmcnt")
    expect("gfx942", code.format("v_mov_b32 v6, s9 ; ! register-raw lgkmcnt 0"))


@pytest.mark.parametrize(
    ("store", "verdict"),
    [
        ("ds_write_b64 v1, v[4:5]", "safe"),  # each wave stores what it loaded, as in a replicated layout
        ("v_mov_b32 v5, v0\nds_write_b64 v1, v[4:5]", "unsafe"),  # the second word is the work-item's id
        ("ds_write2_b32 v1, v4, v0 offset1:1", "unsafe"),
        ("v_lshlrev_b32 v1, 2, v0\nds_write_b64 v1, v[4:5]", "unsafe"),  # a wave's last word is the next one's first
        ("v_lshlrev_b32 v1, 2, v0\nds_write2_b32 v1, v4, v5 offset1:1", "unsafe"),
        ("v_lshlrev_b32 v1, 2, v0\nds_write2_b32 v1, v3, v3 offset1:1", "safe"),  # both are zero
        ("global_load_lds_dword v1, s[0:1]", "safe"),
        ("v_lshlrev_b32 v1, 2, v0\nglobal_load_lds_dword v1, s[0:1]", "unsafe"),  # m0 lacks the wave's offset
    ],
)
def test_waves_may_store_to_one_place_only_what_can_be_copies(store, verdict):
    code = f"""s_mov_b32 m0, 0
    v_and_b32 v1, 63, v0
    v_lshlrev_b32 v1, 3, v1
    v_mov_b32 v3, 0
    global_load_dwordx2 v[4:5], v1, s[0:1]
    s_waitcnt vmcnt(0)
    {store}
    s_endpgm"""
    assert wk.check(wk.loads(code, "gfx942"), workgroup_size=128).verdict == verdict
