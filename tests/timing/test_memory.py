"""Lines, banks and levels, each worked out from the addresses."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import waitkit as wk
from waitkit.formats.inputs import loads
from waitkit.support.errors import WaitkitError
from waitkit.timing.machine import machine
from waitkit.timing.memory.banks import conflict_factor

ARGUMENTS = "s_load_dwordx4 s[4:7], s[0:1], 0x0\ns_waitcnt lgkmcnt(0)\n"
OWN_BLOCK = "s_lshl_b32 s8, s2, 20\ns_add_u32 s4, s4, s8\n"  # s2 is the workgroup's id
LOAD = "global_load_dword v2, v1, s[4:5]"
WAIT = "s_waitcnt vmcnt(0)\n"
END = "s_endpgm\n"


def column(text, name, mcpu="gfx942", **assumptions):
    table = wk.cycles(loads(text + END, mcpu), **assumptions).instructions
    return table[name].dropna().tolist()


@pytest.mark.parametrize(
    ("address", "lines"),
    [
        ("v_mov_b32 v1, 0", [1]),
        ("v_lshlrev_b32 v1, 2, v0", [2]),
        ("v_lshl_add_u32 v1, v0, 2, 4", [3]),
        ("v_lshlrev_b32 v1, 4, v0", [8]),
        ("v_lshlrev_b32 v1, 12, v0", [64]),
        # Eight rows of eight lanes, at a pitch that is an argument.
        ("v_lshrrev_b32 v3, 3, v0\nv_mul_lo_u32 v3, v3, s6\nv_and_b32 v1, 7, v0\nv_lshl_add_u32 v1, v1, 2, v3", [8]),
        ("v_mul_lo_u32 v1, v0, s6", []),  # the stride may be anything
        (f"global_load_dword v1, v[8:9], off\n{WAIT}", []),  # a gather
        # Each lane takes the address of one of the first four.
        ("v_lshlrev_b32 v1, 12, v0\nv_and_b32 v3, 3, v0\nv_lshlrev_b32 v3, 2, v3\nds_bpermute_b32 v1, v3, v1", [4]),
        pytest.param("v_mov_b32 v1, 0" + 2048 * "\nv_add_u32 v1, v1, v0", [64], id="a long chain"),
    ],
)
def test_lines_follow_the_stride_between_lanes(address, lines):
    assert column(f"{ARGUMENTS}{address}\n{LOAD}\n", "cache_lines") == lines


@pytest.mark.parametrize(
    ("mcpu", "access", "stride", "ways"),
    [
        ("gfx942", "ds_read_b32 v2, v1", 0, 1),
        ("gfx942", "ds_read_b32 v2, v1", 4, 1),
        ("gfx942", "ds_read_b32 v2, v1", 8, 2),
        ("gfx942", "ds_read_b32 v2, v1", 128, 32),
        ("gfx942", "ds_read_b32 v2, v1", 132, 1),
        ("gfx942", "ds_read2_b32 v[2:3], v1 offset1:1", 8, 2),
        ("gfx942", "ds_add_u32 v1, v2", 0, 32),
        ("gfx942", "ds_read_b128 v[4:7], v1", 16, 1),
        ("gfx942", "ds_read_b128 v[4:7], v1", 128, 8),
        ("gfx950", "ds_read_b128 v[4:7], v1", 16, 1),
        ("gfx950", "ds_read_b128 v[4:7], v1", 256, 16),
        ("gfx950", "ds_write_b128 v1, v[4:7]", 256, 8),
        ("gfx1100", "ds_load_b64 v[2:3], v1", 32, 4),
    ],
)
def test_conflicts_follow_the_banks_of_each_processor(mcpu, access, stride, ways):
    assert column(f"v_mul_u32_u24 v1, {stride}, v0\n{access}\n", "bank_conflict_ways", mcpu) == [ways]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 255), min_size=64, max_size=64), st.sampled_from([4, 8, 16]), st.sampled_from([32, 64]))
def test_conflicts_do_not_depend_on_the_base(slots, width, banks):
    factors = {conflict_factor([width * (slot + base) for slot in slots], width, True, False, banks) for base in (0, 3)}
    assert len(factors) == 1


def test_conflicts_cost_cycles():
    def cycles(stride):
        text = f"v_mul_u32_u24 v1, {stride}, v0\n.L:\nds_read_b32 v2, v1\ns_cbranch_scc1 .L\n{END}"
        return wk.cycles(loads(text, "gfx942"), trips=1000, waves_per_simd=1).estimates[0].cycles / 1000

    # Four SIMDs each take 64 passes.
    assert cycles(128) == approx(256, rel=0.01)
    assert cycles(132) < 30


def test_a_guessed_shape_of_workgroup_shows_no_figures():
    assert column("v_bfe_u32 v1, v0, 10, 10\nv_lshlrev_b32 v1, 7, v1\nds_read_b32 v2, v1\n", "bank_conflict_ways") == []


def stalls(paper, code, **assumptions):
    text = f"{ARGUMENTS}{OWN_BLOCK}v_lshlrev_b32 v1, 2, v0\n{code}{END}"
    waits = paper(text, figures={"first_level_latency": 100}, **assumptions).waits.sort_values("line")
    return [round(stall + 8) for stall in (waits["stall_cycles"] / waits["executions"])[1:]]


@pytest.mark.parametrize(
    ("second", "latency"),
    [
        (LOAD, 100),
        (f"{LOAD} sc1", 200),  # a coherent load goes to L2
        (f"{LOAD} offset:2048", 500),
        ("global_load_dword v2, v1, s[6:7]", 200),  # every workgroup reads this
        ("global_load_dword v2, v1, s[6:7] nt", 500),
    ],
)
def test_a_load_comes_from_the_level_that_holds_its_lines(paper, second, latency):
    assert stalls(paper, f"{LOAD}\n{WAIT}{second}\n{WAIT}") == [500, latency]


@pytest.mark.parametrize(("step", "latency"), [(0, 100), (32, 275), (4096, 500)])
def test_a_loop_misses_as_often_as_it_enters_a_new_line(paper, step, latency):
    assert stalls(paper, f".L:\n{LOAD}\n{WAIT}v_add_u32 v1, {step}, v1\ns_cbranch_scc1 .L\n") == [latency]


def test_a_scalar_line_is_known_through_another_register(paper):
    assert stalls(paper, "s_mov_b64 s[10:11], s[0:1]\ns_load_dword s9, s[10:11], 0x10\ns_waitcnt lgkmcnt(0)\n") == [40]


def test_memory_states_the_level(paper):
    found = [stalls(paper, f"{LOAD}\n{WAIT}", memory=level)[0] for level in ("l2", "llc", "dram")]
    assert found == [200, 500 - 0.44 * 300, 500]
    with pytest.raises(WaitkitError, match="unknown memory level 'hbm'"):
        stalls(paper, "", memory="hbm")


def test_the_default_level_has_its_reason_and_the_range_spans_the_others():
    default, *stated = (wk.cycles("softmax", policy="safe", memory=level) for level in (None, "l2", "dram"))
    assert any(note.startswith("memory: dram (the code does not show") for note in default.notes)
    assert "memory: l2 (as set)" in stated[0].notes
    low, _, high = default.estimates[0].range
    assert (low, high) == approx((stated[0].estimates[0].range.low, stated[1].estimates[0].range.high))
    assert stated[0].estimates[0].range.high < high


@pytest.mark.parametrize(("trips", "level"), [(10, "l2"), (200, "llc"), (2000, "dram")])
def test_a_trace_shows_the_size_of_its_problem(trace_rows, as_json, trips, level):
    rows = [(isa, at, 4 * trips if hits == 40 else hits, *rest) for isa, at, hits, *rest in trace_rows]
    assert wk.cycles(loads(as_json(rows), "gfx942")).functions["memory"].item() == level


def test_mir_and_its_assembly_touch_the_same_lines_and_banks(corpus):
    compared = 0
    for mir in sorted(corpus("llvm22").glob("tt_*.after.mir"))[::5]:
        listing = corpus("asm") / mir.name.replace(".after.mir", ".s")
        tables = [wk.cycles(path).instructions for path in (mir, listing)]
        for name in ("cache_lines", "bank_conflict_ways"):
            assert tables[0][name].dropna().tolist() == tables[1][name].dropna().tolist(), mir.name
            compared += tables[0][name].count()
    assert compared > 100


def test_a_gain_that_needs_the_cache_says_so():
    def streaming(arithmetic):
        body = f"global_load_dwordx4 v[4:7], v[0:1], off\n{arithmetic * 'v_add_f32 v9, v8, v8@'}".replace("@", "\n")
        return loads(f".L:\n{body}s_cbranch_scc1 .L\n{END}", "gfx942")

    (row,) = wk.diff(streaming(60), streaming(40), trips=1000).functions.itertuples()
    assert row.condition == "faster only if the data is in a cache"
    assert wk.diff(streaming(600), streaming(400), trips=1000).functions["condition"].item() == ""


def pipelined(loads_in_a_trip, count):
    body = "".join(
        f"global_load_dwordx4 v[4:7], v1, s[{n}:{n + 1}] nt\n" for n in range(20, 20 + 2 * loads_in_a_trip, 2)
    )
    body += f"v_add_u32 v1, 0x10000, v1\ns_waitcnt vmcnt({count})\n" + 100 * "v_add_f32 v9, v8, v8\n"
    text = f"{ARGUMENTS}{OWN_BLOCK}v_lshlrev_b32 v1, 4, v0\n.L:\n{body}s_cbranch_scc1 .L\n{END}"
    return wk.cycles(loads(text, "gfx950"), trips=1000, waves_per_simd=1).estimates[0].cycles


def test_more_loads_in_flight_gain_only_while_dram_has_room():
    assert pipelined(1, 1) < 0.6 * pipelined(1, 0)
    assert pipelined(10, 10) > 0.93 * pipelined(10, 0)
    assert pipelined(10, 10) >= 1000 * 10 * 4096 / machine("gfx950").figures.stream_bandwidth


def test_the_first_wait_of_a_burst_stalls_for_the_other_waves(paper):
    burst = "".join(f"global_load_dwordx4 v[{n}:{n + 3}], v[0:1], off\n" for n in (4, 8, 12))
    text = burst + "".join(f"s_waitcnt vmcnt({count})\n" for count in (2, 1, 0)) + END
    figures = {"stream_bandwidth": 16, "stream_queue": 1e6}
    first, *others = paper(text, figures=figures, waves_per_simd=8).waits.sort_values("line")["stall_cycles"]
    assert others == approx([252, 252], rel=0.01)
    assert first > 6 * 3 * 256


def test_the_range_spans_a_stride_that_the_code_does_not_show():
    def spread(address):
        found = wk.cycles(loads(f"{ARGUMENTS}{OWN_BLOCK}{address}\n{LOAD}\n{WAIT}{END}", "gfx942")).estimates[0].range
        return found.high / found.nominal

    assert spread("v_lshlrev_b32 v1, 2, v0") < 1.3 < 2 < spread("v_mul_lo_u32 v1, v0, s6")


def streaming(arithmetic, lanes="v0"):
    """The cycles of a loop that loads 16 new bytes for each lane in each trip."""
    body = f"global_load_dwordx4 v[4:7], v1, s[4:5]\nv_add_u32 v1, 0x1000, v1\n{WAIT}{arithmetic}"
    start = f"{ARGUMENTS}{OWN_BLOCK}v_lshrrev_b32 v2, 1, v0\nv_lshlrev_b32 v1, 4, {lanes}\n"
    return wk.cycles(loads(f"{start}.L:\n{body}s_cbranch_scc1 .L\n{END}", "gfx942"), trips=100).estimates[0].cycles


@pytest.mark.parametrize(("count", "lanes", "is_product"), [(4, "v0", False), (32, "v0", True), (4, "v2", True)])
def test_multiply_adds_share_tiles_only_if_they_reuse_what_is_loaded(count, lanes, is_product):
    fused, plain = (
        streaming(count * f"{text}\n", lanes) for text in ("v_fma_f32 v3, v4, v4, v3", "v_mul_f32 v3, v4, v4")
    )
    assert fused < 0.8 * plain if is_product else fused == approx(plain)


SCALAR_LOADS = f"""{ARGUMENTS}s_load_dword s9, s[0:1], 0x10\n{OWN_BLOCK}v_readfirstlane_b32 s10, v0
s_nop 4\n.L:\ns_load_dword s11, s[4:5], s10\ns_add_u32 s4, s4, 16\ns_waitcnt lgkmcnt(0)\ns_cbranch_scc1 .L\n"""


def test_scalar_loads_cost_the_same_with_and_without_the_samples_of_all_lanes():
    alone, beside_lds = (
        wk.cycles(loads(SCALAR_LOADS + more + END, "gfx942")).estimates[0].traffic.accesses
        for more in ("", "ds_read_b32 v2, v0\n")
    )
    assert [*alone[0].values(), *alone[1].values()] == [(1, True), (0, True), (0.25, False)]
    assert (alone[0], alone[1]) == (beside_lds[0], beside_lds[1])


def test_scalar_assembly_loads_neither_numpy_nor_the_pass(tmp_path):
    (tmp_path / "k.s").write_text(SCALAR_LOADS + END)
    call = "main(['cycles', 'k.s', '--mcpu', 'gfx942', '-o', 'cycles.txt'])"
    script = f"import sys; from waitkit.cli.main import main; {call}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout.split()
    assert "waitkit.timing.estimate" in loaded
    assert not {"numpy", "waitkit.insertion.pipeline"} & set(loaded)


def test_the_lds_that_a_kernel_touches_limits_its_occupancy():
    result = wk.cycles(loads(f"v_lshlrev_b32 v1, 2, v0\nds_write_b32 v1, v0 offset:30000\n{END}", "gfx942"))
    assert "waves per SIMD: 2 (limited by LDS)" in result.notes


def test_version_1_keeps_the_meaning_of_its_figures(tmp_path):
    (tmp_path / "old.yaml").write_text("version: 1\nbase: gfx942\nfigures: {load_latency: 1200, vector: 5}\n")
    figures = machine(tmp_path / "old.yaml").figures
    assert (figures.load_latency, figures.tile_latency, figures.vector + figures.vector_gap) == (1200, 1200, 5)
