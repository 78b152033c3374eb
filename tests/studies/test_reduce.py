"""From a kernel to a lit test, and a real llc beside the policies."""

import subprocess

import pytest

import waitkit as wk
from tests.campaigns.reductions import passes
from tests.conftest import DATA
from waitkit.cli.main import main


def code(reduction):
    (function,) = reduction.program.functions
    return [instruction.opcode.name for _, _, instruction in function.walk()]


def test_an_error_keeps_its_producer_and_its_fence_and_names_its_cure():
    reduced = wk.reduce("reduce", "llvm-22", mcpu="gfx942")
    assert code(reduced) == ["BUFFER_WBL2", "S_WAITCNT_soft", "S_ENDPGM"]
    assert reduced.checks.name == "llvm-22+178316"
    assert "reduce_sum" not in reduced.text and "--- |" not in reduced.text


@pytest.mark.parametrize("name", ["lds_dma_scoped.gfx1030", "tt_reduce.gfx950", "tt_cumsum.gfx1250"])
def test_llc_fails_the_test_of_its_bug_and_passes_its_own_checks(name, corpus, tool):
    tool("FileCheck-22")
    reduced = wk.reduce(corpus("llvm22") / f"{name}.before.mir")
    assert reduced.instructions <= 12
    assert not passes(reduced.text)
    assert passes(wk.reduce(reduced.program, checks="llvm-22").text)


def test_an_error_that_needs_a_loop_keeps_it():
    reduced = wk.reduce("softmax", mcpu="gfx1100")
    assert (reduced.checks.name, len(reduced.program.functions[0].flow.loops)) == ("llvm-22+220357", 1)


def test_two_policies_keep_their_first_difference(tool):
    tool("FileCheck-22")
    reduced = wk.reduce("matmul", ["llvm-22,force_zero_loads=true", "llvm-22"])
    assert reduced.instructions <= 4 and "vmcnt(0) against vmcnt(1)" in reduced.summary
    assert passes(reduced.text)


def test_alias_scopes_bring_only_the_ir_that_they_need(corpus, tool):
    tool("FileCheck-22")
    path = corpus("llvm22") / "lds_dma_scoped.gfx942.before.mir"
    reduced = wk.reduce(path, ["llvm-22,alias_analysis=false", "llvm-22"])
    assert "!alias.scope" in reduced.text and "%ir.p0" in reduced.text
    assert not any(function.name in reduced.text for function in wk.load(path).functions)
    assert passes(reduced.text)


TOO_WEAK = """\
secret:
s_mov_b32 s9, secret@rel32@lo
s_cbranch_scc0 .Lskip
v_mov_b32 v7, 0
.Lskip:
global_load_dword v0, v[8:9], off
global_load_dword v1, v[8:9], off
s_waitcnt vmcnt(1)
v_add_u32 v2, v0, v0
v_add_u32 v2, v1, v2
s_endpgm
"""


def test_assembly_keeps_the_wait_that_was_too_weak_and_assembles(tool):
    reduced = wk.reduce(wk.loads(TOO_WEAK, "gfx942"))
    assert code(reduced) == ["GLOBAL_LOAD_DWORD", "S_WAITCNT", "V_ADD_U32_e64", "S_ENDPGM"]
    assert "secret" not in reduced.text and wk.check(reduced.program).verdict == "unsafe"
    command = [tool("llvm-mc-22"), *reduced.text.splitlines()[1].split()[2:]]
    subprocess.run(command, input=reduced.text, text=True, capture_output=True, check=True)


def test_a_line_chooses_among_errors():
    program = wk.loads("ds_read_b32 v0, v8\nv_mov_b32 v2, v0\ns_load_dword s0, s[2:3], 0\ns_mov_b32 s1, s0\n", "gfx942")
    assert [code(wk.reduce(program, line=line))[0] for line in (2, 4)] == ["DS_READ_B32", "S_LOAD_DWORD_IMM"]
    with pytest.raises(wk.WaitkitError, match="3: there is nothing to reduce"):
        wk.reduce(program, line=3)


def test_the_command(tmp_path, capsys):
    (path := tmp_path / "k.mir").write_text(wk.sample("reduce", "gfx942").text)
    assert main(["reduce", str(path), "--policy", "llvm-22", "--policy", "safe", "-o", str(tmp_path / "test.mir")]) == 0
    assert "; CHECK-LABEL: name: reduced" in (tmp_path / "test.mir").read_text()
    assert main(["reduce", str(path), "-o", str(path)]) == 2
    assert main(["reduce", str(path), "--policy", "safe"]) == 2
    assert "the checker finds no error in the output of safe" in capsys.readouterr().err


def test_llc_22_has_the_waits_of_its_preset_and_is_checked_with_the_inputs_fences(tool):
    inputs = [wk.sample("reduce", "gfx942"), wk.sample("calls", "gfx1250"), wk.sample("lds-dma", "gfx942")]
    result = wk.diff(inputs, llc=tool("llc-22"))
    assert result.changes.empty and result.failures.empty
    assert [row.rule for row in result.found.inherited if row.function == "reduce_sum"] == ["fence"]
    assert list(wk.diff(inputs[0], policy="safe", llc=tool("llc-22")).hazards.rule) == ["fence"]


def test_a_difference_from_a_real_llc_is_reduced(tool):
    reduced = wk.reduce("patch-131338", "llvm-22", llc=tool("llc-19"))
    assert reduced.instructions <= 4 and "against llc" in reduced.summary


def test_two_compilers_are_told_apart_by_their_patches(tool):
    old, new = (wk.patches_in(tool(name)).set_index("patch").present for name in ("llc-19", "llc-22"))
    assert set(old.index[old == "yes"]) == set()
    assert set(new.index[new == "yes"]) == {patch.number for patch in wk.policy("llvm-22").patches if patch.sets}
    assert set(old[[131338, 154970, 155370]]) == {"no"}


def comment(result, tmp_path):
    result.report(tmp_path / "comment.md")
    return (tmp_path / "comment.md").read_text()


def test_a_comment_leads_with_the_change_and_keeps_the_baselines_faults_apart(tmp_path):
    for name in ("reduce", "matmul", *(f"embedding{number}" for number in range(8))):
        (tmp_path / f"{name}.mir").write_text(wk.sample(name.rstrip("0123456789"), "gfx942").text)
    careless = wk.policy("llvm-22", rules=wk.rule(on="matrix")(lambda site: site.without("raw")))
    text = comment(wk.compare(sorted(tmp_path.glob("*.mir")), ["llvm-22", careless]), tmp_path)
    assert "- Newly unsafe: `matmul`.\n- Unsafe without this change too: `reduce_sum`.\n" in text.split("\n\n")[2]
    assert "reduce_sum" not in text.partition("**New hazards**")[2].partition("What was compared")[0]
    assert (
        text.endswith(".with_rule(<lambda>)])\n```\n")
        and f"```python\nwk.compare(sorted(glob.glob('{tmp_path}/*.mir'))" in text
    )


def test_a_patch_that_mends_raises_no_alarm(tmp_path):
    result = wk.compare(patch=220357)
    assert "mends:" in repr(result) and "answer alarm" not in result._repr_html_()
    assert "No new error; 1 function mended" in comment(result, tmp_path).split("\n\n")[2]


LOAD = "global_load_dword v3, v0, s[0:1]\n"


@pytest.mark.parametrize(
    "text",
    [
        (DATA / "reports/lds-reused-no-barrier.bad.s").read_text(),
        (DATA / "reports/pingpong-read-crosses-barrier.bad.s").read_text(),
        f"{LOAD}.Lsecret:\nv_add_u32 v2, .Lsecret_end-.Lsecret, v3\n.Lsecret_end:\ns_endpgm\n",
        f"{LOAD}s_call_b64 s[30:31], .Lsecret\ns_endpgm\n.Lsecret:\nv_mov_b32 v1, v3\ns_setpc_b64 s[30:31]\n",
    ],
    ids=["race", "race of halves", "labels", "subroutine"],
)
def test_a_listing_shows_its_error_by_itself(text, tool):
    program = wk.loads(text, None if "amdgcn_target" in text else "gfx942")
    reduced = wk.reduce(program).text
    assert "secret" not in reduced
    assert wk.check(program).findings.rule[0] in set(wk.check(wk.loads(reduced)).findings.rule)
    command = [tool("llvm-mc-22"), *reduced.splitlines()[1].split()[2:], "-filetype=obj"]
    subprocess.run(command, input=reduced.encode(), capture_output=True, check=True)


@pytest.mark.parametrize(("folder", "is_verified"), [("llvm22", True), ("llvm24git", False)])
def test_inline_assembly_loses_its_metadata_and_outlives_an_older_llc(corpus, tool, folder, is_verified):
    tool("llc-22")
    drain = wk.rule(on="INLINEASM")(lambda site: {"vmcnt": 0})
    text = (corpus(folder) / "inline_asm.gfx942.before.mir").read_text()
    reduced = wk.reduce(wk.loads(text, "gfx942"), ["llvm-22", wk.policy("llvm-22", rules=[drain])])
    assert "INLINEASM" in reduced.text and "!" not in reduced.text
    assert ("not verified" not in reduced.summary) == is_verified


def test_an_image_instruction_keeps_the_memory_operand_that_the_verifier_wants(corpus, tool):
    tool("FileCheck-22")
    path = corpus("llvm22") / "ps_param.gfx1100.before.mir"
    assert passes(wk.reduce(path, ["llvm-22,force_zero_loads=true", "llvm-22"]).text)


def test_padding_that_is_too_short_is_kept():
    text = "v_mfma_f32_16x16x16_f16 v[8:11], v[0:1], v[2:3], 0\ns_nop 3\nv_mov_b32 v0, v8\ns_endpgm\n"
    assert "s_nop 3" in wk.reduce(wk.loads(text, "gfx942")).text


INLINE_DPP = """\
@secret = addrspace(1) global i32 0
define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %sum = add i32 %id, 3
  %moved = call i32 asm "; secret\\0Av_mov_b32_dpp $0, $1 row_shl:1", "=v,v,i"(i32 %sum, ptr addrspace(1) @secret)
  store i32 %moved, ptr addrspace(1) %p
  ret void
}
"""


def test_a_wait_state_of_inline_assembly_reduces_without_the_users_words(tool):
    tool("FileCheck-22")
    reduced = wk.reduce(wk.loads(INLINE_DPP, "gfx942"))
    assert code(reduced) == ["V_ADD_U32_e32", "INLINEASM", "S_ENDPGM"]
    assert "secret" not in reduced.text and passes(reduced.text)


@pytest.mark.parametrize("inline", ["RUN: s_nop 0", "CHECK-NOT: s_nop 0", "v_mov_b32 v5, {{v0}} [[X]]"])
def test_the_users_text_is_no_command_and_no_pattern(inline, tool):
    tool("FileCheck-22")
    lines = [f"$vgpr{n} = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, {4 * n}, 0, implicit $exec" for n in range(2)]
    lines += [f'INLINEASM &"{inline}", 1, implicit $vgpr0', "S_ENDPGM 0"]
    text = "---\nname: k\nbody: |\n  bb.0:\n" + "".join(f"    {line}\n" for line in lines) + "...\n"
    program = wk.loads(text, "gfx942", "+true16;echo hello")
    test = wk.reduce(program, ["llvm-22,force_zero_loads=true", "llvm-22"]).text
    assert (test.count("RUN:"), "echo" in test, "INLINEASM" in test) == (1, False, True)
    assert passes(test)
