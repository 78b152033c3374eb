"""`wk.advise`: each edit where it is right, the same code where it is not, and each cause."""

import shutil
from pathlib import Path

import pytest

import waitkit as wk
from tests.campaigns.advice import drained, faults
from waitkit.cli.main import main
from waitkit.studies.advice.empty_arms import with_empty_arms

REPORTS = Path(__file__).parents[1] / "data" / "reports"
WORK = "v_fma_f32 v20, v20, v20, v20\n" * 200
LOADS = "global_load_dword v1, v0, s[4:5]\n" + WORK + "global_load_dword v2, v0, s[6:7]\n"
FINISH = "s_waitcnt vmcnt(0)\nglobal_store_dword v0, v2, s[8:9]\ns_endpgm\n"


def kernel(code, mcpu="gfx942"):
    """The code in the frame of a report, which declares a workgroup of 256 and its LDS. It starts on line 7."""
    head, _, rest = (REPORTS / "needless-drain-dma-ring.bad.s").read_text().partition("k:\n")
    text = f"{head}k:\n{code}{rest[rest.index('.rodata') :]}".replace("gfx950", mcpu)
    return wk.loads(text if mcpu == "gfx942" else text.replace("  .amdhsa_accum_offset 16\n", ""))


def advised(code, mcpu="gfx942"):
    program = kernel(code, mcpu)
    advice = wk.advise(program, waves_per_simd=1)
    return advice, advice.plain_table("advice").records()


def edits(code):
    return [(row["kind"], row["action"]) for row in advised(code)[1] if row["verdict"] == "safe"]


def test_a_count_is_weakened_as_far_as_it_is_proved():
    code = LOADS + "s_waitcnt vmcnt(0)\nv_mov_b32 v3, v1\n" + WORK + FINISH
    advice, (row,) = advised(code)
    assert (row["line"], row["action"], row["written"]) == (209, "weaken vmcnt(0) to vmcnt(1)", True)
    assert advice.text == kernel(code.replace("vmcnt(0)", "vmcnt(1)", 1)).text == advice.text_with(0)
    before, after = (
        wk.cycles(own, waves_per_simd=1).functions.cycles[0] for own in (kernel(code), wk.loads(advice.text))
    )
    assert row["saved_cycles"] == pytest.approx(before - after)


def test_a_wait_moves_to_its_first_use():
    assert edits(LOADS + "s_waitcnt vmcnt(0)\n" + WORK + "global_store_dword v0, v2, s[8:9]\ns_endpgm\n") == [
        ("later-wait", "move vmcnt(0) to just before line 410")
    ]


def test_a_wait_that_a_later_one_covers_is_deleted():
    assert edits(LOADS + "s_waitcnt vmcnt(0)\n" + WORK + FINISH) == [("needless-wait", "delete `s_waitcnt vmcnt(0)`")]


@pytest.mark.parametrize(
    "observer",
    [
        "global_store_dword v0, v9, s[10:11]",
        "global_atomic_add v0, v9, s[10:11]",
        "global_load_dword v9, v0, s[10:11] sc1",
        "buffer_inv sc1",
        "s_memtime s[20:21]",
        "s_setprio 1",
        "s_barrier",  # past which another wave stores
    ],
)
def test_a_wait_that_may_be_a_fence_stays(observer):
    code = LOADS + f"s_waitcnt vmcnt(0)\n{observer}\n" + WORK + FINISH.replace("vmcnt(0)", "vmcnt(0) lgkmcnt(0)")
    assert wk.check(kernel(code.replace("s_waitcnt vmcnt(0)\n", "", 1))).safe
    assert not edits(code)


@pytest.mark.parametrize("first", ["global_store_dword v0, v9, s[10:11]", "global_load_dword v9, v0, s[10:11] sc0"])
def test_a_wait_for_a_store_or_a_flag_is_not_passed_by_a_load(first):
    assert not edits(f"{first}\ns_waitcnt vmcnt(0)\nglobal_load_dword v2, v0, s[6:7]\n" + WORK + FINISH)


def test_a_wait_for_the_trip_before_is_a_fence_too():
    loop = (
        "global_store_dword v0, v9, s[10:11]\ns_waitcnt vmcnt(1)\ns_barrier\ns_add_i32 s8, s8, -1\ns_cmp_gt_i32 s8, 0\n"
    )
    assert not edits(f".Lloop:\n{loop}s_cbranch_scc1 .Lloop\ns_endpgm\n")


def test_a_wait_that_is_also_a_wait_state_leaves_a_nop():
    code = LOADS + "v_mov_b32 v5, v0\ns_waitcnt vmcnt(0)\ns_nop 0\nv_mov_b32_dpp v6, v5 row_shr:1\n" + WORK + FINISH
    assert edits(code) == [("needless-wait", "replace `s_waitcnt vmcnt(0)` with `s_nop 0`, for its wait state")]


def test_nothing_is_edited_behind_a_gap_or_an_error():
    advice, rows = advised(LOADS + "v_mov_b32 v3, v1\ns_waitcnt vmcnt(0)\n" + WORK + FINISH)
    assert not rows
    assert "unsafe as it stands (register-raw on line 209)" in advice.functions.not_edited[0]


EXCHANGE = """v_lshlrev_b32 v1, 2, v0
v_xor_b32 v3, 0x100, v1
ds_write_b32 v1, v0
s_waitcnt lgkmcnt(0)
s_barrier
{between}s_barrier
ds_read_b32 v2, v3
s_waitcnt lgkmcnt(0)
global_store_dword v0, v2, s[8:9]
s_endpgm
"""


def test_of_two_barriers_that_serve_alike_only_one_goes():
    advice, rows = advised(EXCHANGE.format(between=""))
    assert [row["written"] for row in rows if row["kind"] == "needless-barrier"] == [True, False]
    assert advice.text.count("s_barrier") == 1
    assert wk.check(wk.loads(advice.text)).safe


def test_a_barrier_between_accesses_to_memory_stays():
    between = "global_load_dword v9, v0, s[10:11]\ns_waitcnt vmcnt(0)\n"
    code = "global_store_dword v0, v0, s[10:11]\ns_waitcnt vmcnt(0)\n" + EXCHANGE.format(between=between)
    assert "needless-barrier" not in dict(edits(code))


def test_the_ring_loses_its_drain():
    advice = wk.advise(REPORTS / "needless-drain-dma-ring.bad.s")
    assert advice.advice.loc[0, ["line", "kind", "verdict"]].tolist() == [34, "needless-wait", "safe"]
    assert advice.text_with(0) == (REPORTS / "needless-drain-dma-ring.good.s").read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("s_cmp_eq_u32 s10, 0x3000", "s_cmp_eq_u32 s10, 0x2000"),  # the read meets a copy
        # LDS is read after the last copies have landed, and another wave may have stored to their source by then.
        ("  global_store", "  v_add_u32 v3, s11, v1\n  ds_read_b32 v8, v3\n  s_waitcnt lgkmcnt(0)\n  global_store"),
    ],
)
def test_the_ring_keeps_its_drain_where_that_matters(old, new):
    text = (REPORTS / "needless-drain-dma-ring.bad.s").read_text().replace(old, new)
    # In the second case the checker alone would let the wait go.
    without = wk.loads(text.replace("  s_waitcnt vmcnt(0)\n  ds_read_b128", "  ds_read_b128"))
    assert wk.check(without).safe == ("ds_read_b32" in new)
    assert "delete `s_waitcnt vmcnt(0)`" not in wk.advise(wk.loads(text)).advice.action.tolist()


def test_the_uneven_arms_get_a_counting_no_op():
    program = wk.load(REPORTS / "needless-drain-uneven-arms.bad.s")
    advice = wk.advise(program)
    row = advice.advice.iloc[0]
    assert (row.line, row.kind, row.verdict) == (16, "uneven-arms", "safe")
    assert advice.text.split() == (REPORTS / "needless-drain-uneven-arms.good.s").read_text().split()
    assert not list(faults(program, advice))
    assert "`buffer_inv`" in row.action
    assert "vmcnt(1)" in row.action
    assert "the empty arm of the branch on line 11" in row.reason


@pytest.mark.parametrize("name", ["dma-ring", "uneven-arms"])
def test_the_good_forms_need_nothing_of_the_kind(name):
    kinds = set(wk.advise(REPORTS / f"needless-drain-{name}.good.s").advice.kind)
    assert not kinds & {"needless-wait", "dma-alias", "uneven-arms"}


USE_FIRST = "v_mov_b32 v3, v1\n" + WORK
REPEAT = "s_add_i32 s8, s8, -1\ns_cmp_gt_i32 s8, 0\ns_cbranch_scc1 .Lloop\n"
CAUSES = {
    "load-order": ".Lloop:\nglobal_load_dwordx4 v[12:15], v0, s[6:7]\nglobal_load_dword v2, v0, s[6:7] offset:2048\n"
    + "global_load_dword v1, v0, s[4:5]\ns_waitcnt vmcnt(0)\n"
    + USE_FIRST
    + REPEAT,
    "no-prefetch": ".Lloop:\nglobal_load_dword v1, v0, s[4:5]\ns_waitcnt vmcnt(0)\n" + USE_FIRST + REPEAT,
    "scalar-load": "ds_read_b32 v1, v0\ns_load_dword s20, s[4:5], 0x0\ns_waitcnt lgkmcnt(0)\n" + USE_FIRST,
    "flat-access": "flat_load_dword v1, v[4:5]\n"
    + WORK
    + "flat_load_dword v2, v[6:7]\ns_waitcnt vmcnt(0) lgkmcnt(0)\n"
    + USE_FIRST,
    "bank-conflict": "v_lshlrev_b32 v9, 7, v0\n" + "ds_read_b32 v1, v9\n" * 8 + "s_waitcnt lgkmcnt(0)\n" + USE_FIRST,
    "spill": "scratch_load_dword v1, off, off ; 4-byte Folded Reload\ns_waitcnt vmcnt(0)\n" + USE_FIRST,
    "dma-alias": "s_mov_b32 m0, s20\ns_nop 0\nglobal_load_lds_dword v0, s[4:5]\ns_waitcnt vmcnt(0)\n"
    + "ds_read_b32 v1, v9\ns_waitcnt lgkmcnt(0)\n"
    + USE_FIRST,
}


@pytest.mark.parametrize("kind", CAUSES)
def test_a_cause_is_named_and_is_never_called_safe(kind):
    advice, rows = advised(CAUSES[kind] + "v_mov_b32 v4, v12\n" + FINISH)
    (row,) = (row for row in rows if row["kind"] == kind)
    assert (row["verdict"], row["written"]) == ("not proved", False)
    assert row["saved_cycles"] > 0
    with pytest.raises(wk.WaitkitError, match="change to the source"):
        advice.text_with(rows.index(row))


def test_a_linked_list_cannot_be_prefetched_and_its_stall_is_named():
    advice, rows = advised(CAUSES["no-prefetch"].replace("v_mov_b32 v3, v1", "v_lshlrev_b32 v0, 2, v1") + FINISH)
    assert not rows
    assert advice.notes[0].endswith("of the cycles, longest on line 9, for line 8")
    assert "trip counts: assumed to be 8 in 1 loop" in advice.assumptions


def test_an_arm_that_other_code_shares_gets_no_block_of_its_own():
    text = (REPORTS / "needless-drain-uneven-arms.bad.s").read_text()
    for other in ("  s_branch .Lskip\n", ""):
        program = wk.loads(text.replace("  s_branch .Ljoin\n", other))
        assert with_empty_arms(program) is program


def test_mir_gets_causes_and_no_text():
    advice = wk.advise(wk.sample("flat", "gfx942"))
    assert "input_line" in advice.advice
    assert set(advice.functions.not_edited) == {"only assembly is edited"}
    with pytest.raises(wk.WaitkitError, match="only assembly"):
        _ = advice.text


def test_explain_says_what_else_a_wait_drains():
    run = wk.insert(wk.loads(CAUSES["load-order"] + FINISH, "gfx942"))
    assert "also drains lines 2, 3\n" in run.explain(5) + "\n"
    assert "drains no other access" in run.explain(210)


def test_the_command_writes_the_edits_and_never_over_its_input(tmp_path, capsys):
    given, edited = tmp_path / "k.s", tmp_path / "edited.s"
    given.write_text(kernel(LOADS + "s_waitcnt vmcnt(0)\n" + WORK + FINISH).text)
    assert main(["advise", str(given), "--waves-per-simd=1", "--write", str(edited)]) == 0
    assert "delete `s_waitcnt vmcnt(0)`" in capsys.readouterr().out
    assert edited.read_text().count("s_waitcnt") == 1
    for words in ([str(given)], ["-"], [str(edited), "-o", str(edited)]):
        assert main(["advise", str(given), "--write", *words]) == 2
    assert edited.read_text().count("s_waitcnt") == 1
    assert main(["advise", str(tmp_path), "--waves-per-simd=1", "--format=csv"]) == 0
    assert "k.s,gfx942,,k,209," in capsys.readouterr().out


def test_a_cell_shows_the_users_text_as_text():
    text = (
        (REPORTS / "needless-drain-uneven-arms.bad.s").read_text().replace("k:\n", 'k:\n.file 1 "<b>.py"\n.loc 1 3\n')
    )
    page = wk.advise(wk.loads(text))._repr_html_()
    assert "&lt;b&gt;.py:3" in page


@pytest.mark.parametrize("name", ["d16_pack.gfx942.s", "d16_pack.gfx1201.s", "tt_lock.gfx942.triton.s"])
def test_edits_of_compiled_code_assemble_are_proved_and_save_what_they_said(name, corpus):
    program = wk.loads(drained((corpus("asm") / name).read_text()))
    advice = wk.advise(program)
    assert advice.functions.edits.sum()
    assert not list(faults(program, advice, shutil.which("llvm-mc-22")))


@pytest.mark.parametrize("wait", ["s_wait_idle", "s_waitcnt vmcnt(0)"])
def test_a_wait_for_everything_on_gfx12_is_a_fence_for_stores_too(wait):
    before = "global_store_b32 v0, v9, s[6:7]\nglobal_load_b32 v1, v0, s[4:5]\n"
    after = "global_load_b32 v2, v0, s[8:9]\n" + WORK + "s_wait_loadcnt 0\nv_add_f32 v3, v1, v2\ns_endpgm\n"
    program = wk.loads(f"{before}{wait}\n{after}", "gfx1201")
    assert wk.advise(program, waves_per_simd=1).text == program.text


def test_a_load_that_is_coherent_with_the_system_on_gfx90a_keeps_its_wait():
    code = (
        "global_load_dword v1, v0, s[4:5] scc\ns_waitcnt vmcnt(0)\nglobal_load_dword v2, v0, s[6:7]\n" + WORK + FINISH
    )
    for text, count in ((code, 0), (code.replace(" scc", ""), 1)):
        assert wk.advise(wk.loads(text, "gfx90a"), waves_per_simd=1).functions.edits[0] == count


def test_an_edit_holds_for_the_declared_workgroup_whatever_size_is_modelled():
    code = EXCHANGE.format(between="").replace("s_barrier\n", "", 1)
    assert wk.advise(kernel(code), workgroup_size=64).text == kernel(code).text
    undeclared = wk.advise(wk.loads(code, "gfx942"), workgroup_size=64)
    assert "delete `s_barrier`; proved only for workgroups of 64 work-items" in undeclared.advice.action.tolist()


def test_an_edit_of_one_expansion_says_so(tool):
    tool("llvm-mc-22")
    macro = ".macro fetch reg\nglobal_load_dword \\reg, v0, s[4:5]\ns_waitcnt vmcnt(0)\n.endm\n"
    code = macro + "fetch v1\n" + WORK + "fetch v2\nglobal_store_dword v1, v2, s[8:9]\ns_endpgm\n"
    advice = wk.advise(wk.loads(code, "gfx942"), waves_per_simd=1)
    assert advice.advice.action[0].startswith("delete `s_waitcnt vmcnt(0)`; in this one expansion")
    assert advice.text.count("s_waitcnt") == 1


def test_loads_in_later_arms_are_each_padded_in_words_and_are_not_called_older():
    arms = "".join(
        f"s_cmp_eq_u32 s{10 + arm}, 0\ns_cbranch_scc0 .Ljoin{arm}\n"
        f"global_load_dword v{5 + arm}, v0, s[6:7] offset:{512 * arm}\n.Ljoin{arm}:\n"
        for arm in range(4)
    )
    first = "global_load_dword v1, v0, s[4:5]\n" + WORK
    advice, (row,) = advised(first + arms + "s_waitcnt vmcnt(0)\n" + USE_FIRST + FINISH)
    assert row["kind"] == "uneven-arms"
    assert row["action"].count("before line") == advice.text.count("buffer_inv") == 4
    after = wk.cycles(wk.loads(advice.text), waves_per_simd=1).functions.cycles[0]
    assert row["saved_cycles"] == pytest.approx(advice.functions.cycles[0] - after)
