"""Predictions under a trace of another build."""

import pickle

import pytest
from pytest import approx

import waitkit as wk
from waitkit.cli.main import main
from waitkit.formats.inputs import loads
from waitkit.support.errors import WaitkitError
from waitkit.timing.assumptions import assume
from waitkit.timing.estimate import estimate

LOAD = "global_load_dwordx4 v[4:7], v[0:1], off"
BODY = [LOAD, "s_waitcnt vmcnt(0)", "v_add_u32 v0, 0x1000, v0"]
TRIPS, WAVES, LIFETIME = 100, 320, 600_000


def listing(body=BODY, mcpu="gfx942", branch="s_cbranch_execz .Lend\nv_mov_b32 v9, 0"):
    return loads("\n".join([".L:", *body, "s_cbranch_scc1 .L", branch, ".Lend:", "s_endpgm\n"]), mcpu)


@pytest.fixture
def trace(as_json, tmp_path):
    """Waves that stream at about three quarters of the model's bandwidth. A quarter of them run the last move."""
    looping = TRIPS * WAVES
    rows = [
        ("; stream", 0, 0, 0, 0, 0),
        (LOAD, 0, looping, 0, 0, 0),
        (BODY[1], 8, looping, WAVES * LIFETIME, WAVES * LIFETIME, 0),
        (BODY[2], 12, looping, 0, 0, 0),
        ("s_cbranch_scc1 65530", 20, looping, 0, 0, 0),
        ("s_cbranch_execz 1", 24, WAVES, 0, 0, 0),
        ("v_mov_b32_e32 v9, 0", 28, WAVES // 4, 0, 0, 0),
        ("s_endpgm", 32, WAVES, 0, 0, 0),
    ]
    (tmp_path / "code.json").write_text(as_json(rows))
    return tmp_path / "code.json"


def test_the_traced_build_gets_its_measured_cycles_and_path(trace):
    result = wk.cycles(listing(), anchor=trace)
    assert result.functions["cycles"].item() == approx(LIFETIME, rel=1e-3)
    assert result.instructions["cycles"].sum() == approx(LIFETIME, rel=1e-3)
    assert result.loops[["trips", "trips_source"]].values.tolist() == [[TRIPS, "anchor"]]
    assert result.instructions["executions"].tolist()[-2:] == approx([0.25, 1])
    assert result.estimates[0].scenario.bandwidth_scale < 0.9
    assert any(note.startswith(f"anchor: {trace} (600,000 measured cycles") for note in result.notes)


@pytest.mark.parametrize(("waves", "words"), [(None, "8 waves per SIMD, a guess"), (2, "2 waves per SIMD, as set")])
def test_the_notes_say_what_was_assumed_of_the_anchor_itself(trace, waves, words):
    result = wk.cycles(listing(), anchor=trace, waves_per_simd=waves)
    assert result.functions["cycles"].item() == approx(LIFETIME, rel=1e-3)
    assert any(f"measured cycles of stream at {words}" in note for note in result.notes)


def test_a_kernel_that_shares_under_half_of_its_opcodes_is_another_one(trace):
    other = listing([*BODY, *(f"v_{name}_f32 v8, v8, v8" for name in ("add", "sub", "mul", "min", "max", "fmac"))])
    with pytest.raises(WaitkitError, match=r"another kernel, stream, with [34]\d% .* give both the same name"):
        wk.cycles(other, anchor=trace)


def test_an_inverted_branch_keeps_its_way(trace):
    inverted = listing(branch="s_cbranch_execnz .Lmove\ns_endpgm\n.Lmove:\nv_mov_b32 v9, 0")
    table = wk.cycles(inverted, anchor=trace).instructions.set_index("text")
    assert table.loc["v_mov_b32 v9, 0", "executions"] == approx(0.25)


def test_a_removed_wait_gains_nothing_where_bandwidth_binds(trace):
    result = wk.cycles(listing([LOAD, "s_waitcnt vmcnt(4)", BODY[2]]), anchor=trace)
    assert result.functions["cycles"].item() == approx(LIFETIME, rel=0.05)


def test_an_unrolled_build_does_the_same_work(trace):
    assert wk.cycles(listing(BODY * 4), anchor=trace).loops["trips"].item() == TRIPS / 4
    for keywords in ({"anchor": trace}, {"trips": 64}):
        (row,) = wk.diff(listing(), listing(BODY * 4), **keywords).functions.itertuples()
        assert row.change_percent == approx(0, abs=5)


def test_a_build_that_only_loads_more_is_not_taken_for_unrolled(trace):
    wasteful = listing([LOAD, *BODY])
    assert wk.cycles(wasteful, anchor=trace).loops["trips"].item() == TRIPS
    assert wk.diff(listing(), wasteful).functions["outcome"].item() == "inconclusive"


def test_what_the_user_sets_comes_first(trace):
    result = wk.cycles(listing(), anchor=trace, trips=10, waves_per_simd=2, memory="l2")
    assert result.loops["trips"].item() == 10
    assert result.functions[["waves_per_simd", "memory"]].values.tolist() == [[2, "l2"]]


def test_a_build_with_more_registers_loses_occupancy(trace):
    result = wk.cycles(listing([*BODY, "v_mov_b32 v250, 0"]), anchor=trace)
    assert result.functions["waves_per_simd"].item() == 2


def test_compare_the_explorer_and_the_command_take_it(trace, tmp_path, capsys):
    compared = wk.compare(listing(), ["safe", "llvm-22"], anchor=trace)
    assert compared.functions["cycles"].tolist() == approx([LIFETIME] * 2, rel=1e-3)
    explorer = wk.explore(listing(), anchor=trace)
    named = explorer.controls["anchor"].value
    for anchor in (named, "", named):
        explorer.controls["anchor"].value = anchor
        assert ("anchored to" in explorer.panels["scoreboard"].value) == bool(anchor)
    path = tmp_path / "kernel.s"
    path.write_text(listing().text)
    for command in (["cycles", path], ["diff", path, path]):
        main([*map(str, command), "--mcpu", "gfx942", "--anchor", str(trace), "--memory", "dram"])
        assert f"anchor: {trace}" in capsys.readouterr().err


def test_it_travels_without_its_file(trace):
    sent = pickle.dumps(assume(anchor=trace))
    trace.unlink()
    assert estimate(listing(), pickle.loads(sent))[0].cycles == approx(LIFETIME, rel=1e-3)


def test_a_trace_of_another_kernel_is_refused(trace):
    with pytest.raises(WaitkitError, match=r"the anchor is of another kernel, stream, with \d+% of the opcodes"):
        wk.cycles("matmul", policy="safe", anchor=trace)


def test_an_unusable_anchor_is_refused(trace):
    for anchor, cause in [
        (listing(), "must be a thread trace"),
        (wk.load(trace, "gfx950"), "traced on gfx950, and the code is for gfx942"),
        (trace.with_name("absent.json"), "absent.json"),
        (3, "a thread trace or its path"),
    ]:
        with pytest.raises(WaitkitError, match=cause):
            wk.cycles(listing(), anchor=anchor)
