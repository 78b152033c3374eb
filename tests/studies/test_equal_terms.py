"""A diff says "no change" and "faster" only where they are true."""

import re

import pytest

import waitkit as wk
from tests.conftest import DATA

FAULTS = DATA / "faults"

LOAD = "global_load_dword v1, v[2:3], off\ns_waitcnt vmcnt(0)\n"
STORE = "global_store_dword v[2:3], v1, off\n"
DMA = "s_mov_b32 m0, 0\ns_nop 0\nglobal_load_lds_dword v[2:3], off\n"
MATRIX = "v_mfma_f32_16x16x16_f16 v[4:7], v[8:9], v[10:11], v[4:7]\n"
ARITHMETIC = "v_fma_f32 v4, v4, v5, v6\n"


def code(text, mcpu="gfx942"):
    return wk.loads(f"{text}s_endpgm\n", mcpu)


def loop(body, label=".L"):
    return f"{label}:\n{body}s_cbranch_scc1 {label}\n"


def changes(result):
    return result.changes[["change", "counter", "rule"]].values.tolist()


def test_waits_for_alu_hazards_are_waits():
    result = wk.diff(FAULTS / "wait_alu_before.s", FAULTS / "wait_alu_after.s", "gfx1201")
    assert changes(result) == [["removed", "va_sdst", "alu-hazard"], ["removed", "sa_sdst", "alu-hazard"]]
    assert result.functions[["waits_before", "waits_after", "code_changed"]].values.tolist() == [[2, 0, False]]


@pytest.mark.parametrize(
    ("old", "new", "change", "hazards"),
    [
        ("s_nop 1", "", ["removed", 2, None], 1),
        ("s_nop 1", "s_nop 0", ["relaxed", 2, 1], 1),
        ("s_nop 5", "s_nop 0\ns_nop 0", ["relaxed", 6, 2], 0),
        ("s_nop 1", "s_nop 3", ["tightened", 2, 4], 0),
    ],
)
def test_padding_is_a_change_and_its_loss_may_be_a_hazard(old, new, change, hazards):
    code = "k:\nv_mov_b32 v2, 0\n{}\nv_mov_b32_dpp v4, v2 row_shr:1\ns_endpgm\n"
    result = wk.diff(*(wk.loads(code.format(padding), "gfx942") for padding in (old, new)))
    (row,) = result.changes.astype(object).where(result.changes.notna(), None).itertuples()
    assert [row.change, row.count_before, row.count_after] == change
    assert (row.counter, row.rule, row.producer_line) == ("s_nop", "wait-state", 2)
    assert (row.cycles > 0) == (row.change == "tightened")
    assert list(result.hazards.rule) == ["wait-state"] * hazards


@pytest.mark.parametrize(
    ("mcpu", "old", "new", "expected"),
    [
        ("gfx1100", "s_waitcnt_depctr 0xfff", "s_waitcnt_depctr 0x1fff", [["relaxed", "va_vdst"]]),
        ("gfx1030", "s_nop 0", "s_waitcnt_depctr 0xffe3", [["removed", "s_nop"], ["added", "vm_vsrc"]]),
        ("gfx942", "s_nop 3", "s_nop 1", [["relaxed", "s_nop"]]),
        ("gfx1201", "s_wait_alu 0xfffe", "s_wait_alu depctr_sa_sdst(0)", []),
        ("gfx1201", "s_wait_alu 0xfffe", "s_wait_alu 0xfffc", [["added", "va_vcc"]]),
    ],
)
def test_each_field_of_an_alu_wait_counts_in_builds_and_in_patches(tmp_path, mcpu, old, new, expected):
    (tmp_path / "t.patch").write_text(f"+++ b/t.ll\n@@ -1 +1 @@\n-; A: {old}\n+; A: {new}\n")
    for result in (wk.diff(code(f"{old}\n", mcpu), code(f"{new}\n", mcpu)), wk.diff(tmp_path / "t.patch", mcpu=mcpu)):
        assert [change[:2] for change in changes(result)] == expected


def test_lost_occupancy_is_slower_and_gained_occupancy_faster():
    sides = FAULTS / "occupancy_before.s", FAULTS / "occupancy_after.s"
    result = wk.diff(*sides, "gfx942")
    row = result.functions.iloc[0]
    assert (row.outcome, row.waves_per_simd_before, row.waves_per_simd_after) == ("slower", 8, 1)
    assert row.cycles_after == pytest.approx(8 * wk.cycles(wk.load(sides[1], "gfx942")).functions.cycles[0])
    assert row.cycles_from_occupancy == pytest.approx(row.cycles_after - row.cycles_before)
    assert "1 of 1 function affected" in result.headline
    assert wk.diff(*sides[::-1], "gfx942").functions.outcome[0] == "faster"


def described(vgprs, lds_bytes, code=""):
    text = (FAULTS / "occupancy_before.s").read_text().replace("k:\n", f"k:\n{code}")
    fields = f"vgpr {vgprs}\n.amdhsa_group_segment_fixed_size {lds_bytes}"
    return wk.loads(text.replace("vgpr 8", fields), "gfx942")


READS_LDS = "ds_read_b32 v5, v4\n"


@pytest.mark.parametrize(
    ("before", "after", "outcome", "note"),
    [
        ((8, 1024), (8, 65536), "slower", "from 8 to 1 waves"),
        ((8, 1024), (8, 70000), "inconclusive", "cannot launch"),
        ((8, 65536, READS_LDS), (8, 0, READS_LDS), "same", "LDS size unknown"),
        ((400, 0, READS_LDS), (8, 0, READS_LDS), "inconclusive", "LDS size unknown"),
    ],
)
def test_lds_counts_where_it_is_known(before, after, outcome, note):
    result = wk.diff(described(*before), described(*after))
    assert result.functions.outcome[0] == outcome
    assert note in " ".join(result.notes)


def test_resources_affect_a_function_at_any_occupancy():
    result = wk.diff(FAULTS / "occupancy_before.s", FAULTS / "occupancy_after.s", "gfx942", waves_per_simd=1)
    assert (result.functions.outcome[0], result.functions.resources_changed[0]) == ("same", "vgprs 8 to 400")
    assert "1 of 1 function affected" in result.headline


def test_quicker_code_at_a_lower_occupancy_depends_on_the_launch():
    before = (FAULTS / "occupancy_before.s").read_text().replace("k:\n", "k:\n" + "s_nop 7\n" * 4)
    result = wk.diff(wk.loads(before, "gfx942"), FAULTS / "occupancy_after.s", "gfx942")
    assert result.functions.outcome[0] == "inconclusive"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *((loop(body), loop(2 * body)) for body in (LOAD, STORE, DMA, MATRIX, ARITHMETIC)),
        (loop(2 * LOAD), loop(3 * LOAD)),
        (loop(LOAD), loop(LOAD.replace("dword v1", "dwordx2 v[0:1]"))),
        (loop(LOAD), loop(2 * LOAD) + loop(LOAD, ".Lrest")),
        (loop(MATRIX) + loop(LOAD, ".Lb"), loop(MATRIX) + loop(2 * LOAD, ".Lb")),
        (LOAD + STORE, (LOAD + STORE).replace("dword", "dwordx2").replace("v1", "v[0:1]")),  # a larger tile
        (4 * MATRIX, 8 * MATRIX),
    ],
)
def test_unequal_work_gets_no_percentage(one, other):
    for before, after in ((one, other), (other, one)):
        result = wk.diff(code(before), code(after), trips=64)
        assert result.functions.outcome[0] == "inconclusive" and result.functions.change_percent.isna().all()
        assert "%" not in result.headline and "modelled cycles" not in set(result.metrics.metric)


def test_a_report_on_unequal_work_says_why(tmp_path):
    wk.diff(code(loop(LOAD)), code(loop(2 * LOAD))).report(tmp_path / "review.html")
    assert "has 2 times the bytes loaded" in (tmp_path / "review.html").read_text()


def test_the_graph_of_unequal_work_gets_no_percentage_either(tmp_path):
    wk.diff(code(loop(LOAD)), code(loop(2 * LOAD))).report(tmp_path / "review.html")
    (title,) = re.findall(r"<summary>([^<]*)</summary><wk-graph>", (tmp_path / "review.html").read_text())
    assert "%" not in title and title.endswith("cycles, inconclusive")


def test_an_unrolled_loop_is_compared_once_its_trips_make_the_work_equal():
    unrolled = loop("global_load_dword v0, v[2:3], off\n" + LOAD, ".Ltwice")
    result = wk.diff(code(loop(LOAD)), code(unrolled), trips={".L": 64, ".Ltwice": 32}, waves_per_simd=1)
    assert result.functions.outcome[0] == "faster" and -55 < result.functions.change_percent[0] < -40


def test_a_caller_of_unequal_work_gets_no_percentage():
    text = "k:\ns_call_b64 s[4:5], sub\ns_endpgm\nsub:\n{}s_setpc_b64 s[4:5]\n"
    result = wk.diff(*(wk.loads(text.format(loop(times * LOAD)), "gfx942") for times in (1, 2)))
    assert result.functions.change_percent.isna().tolist() == [True, True]


def test_new_spills_are_a_cost_and_no_work():
    spill = "buffer_store_dword v9, off, s[0:3], 0\nbuffer_load_dword v9, off, s[0:3], 0\n"
    result = wk.diff(*(code(loop(extra + LOAD + STORE), "gfx90a") for extra in ("", spill)))
    assert result.functions.outcome[0] == "slower"


def test_a_load_less_is_a_gain():
    assert wk.diff(code(2 * LOAD + STORE), code(LOAD + STORE)).functions.outcome[0] == "faster"


BRANCHES = (
    "s_cbranch_scc1 {}\n.La:\ns_cbranch_vccz .Lb\ns_mov_b32 s0, 1\n.Lb:\ns_cbranch_vccz .Lc\ns_mov_b32 s0, 2\n.Lc:\n"
)


@pytest.mark.parametrize(("text", "old", "new"), [(BRANCHES, ".Lb", ".Lc"), ("s_sleep {}\n", 0, 1)])
def test_a_branch_target_and_a_constant_are_code(text, old, new):
    assert wk.diff(code(text.format(old)), code(text.format(new))).functions.code_changed[0]


def test_a_processor_that_holds_fewer_waves():
    text = "global_load_dword v1, v[2:3], off\n"
    result = wk.diff(code(text, "gfx1030"), code(text, "gfx942"))
    assert result.functions.outcome[0] == "inconclusive"
