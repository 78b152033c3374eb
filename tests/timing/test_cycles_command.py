import json

import pytest

import waitkit as wk
from waitkit.cli.main import main

KERNEL = ".L:\nglobal_load_dword v2, v[0:1], off\ns_waitcnt vmcnt(0)\nv_mov_b32 v3, v2\ns_cbranch_scc1 .L\ns_endpgm\n"


@pytest.fixture
def cycles(tmp_path, capfd, monkeypatch):
    """Runs the command in a folder that has k.s, and gives its status and two outputs."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.s").write_text(KERNEL)

    def run(*arguments):
        return main(["cycles", "--mcpu", "gfx90a", *arguments]), *capfd.readouterr()

    return run


def test_the_table_goes_to_standard_output_and_the_assumptions_beside_it(cycles):
    status, out, err = cycles("k.s", "--waves-per-simd", "1.9", "--trips", "100", "--format", "json")
    (row,) = json.loads(out)
    expected = wk.cycles("k.s", "gfx90a", waves_per_simd=1.9, trips=100).functions["cycles"].item()
    assert (status, row["cycles"], row["safe"]) == (0, pytest.approx(expected), True)
    assert row["cycles_low"] < row["cycles"] < row["cycles_high"]
    for words in ("gfx90a (uncalibrated)", "waves per SIMD: 1.9 (as set)", "set (100) in 1 loop"):
        assert words in err
    assert f" {expected:.0f} " in cycles("k.s", "--waves-per-simd", "1.9", "--trips", "100")[1]


def test_a_build_with_fewer_waves_lives_shorter_and_costs_its_simd_more(cycles, tmp_path):
    (tmp_path / "large.s").write_text("v_mov_b32 v255, 0\n" + KERNEL)
    result = wk.cycles(["k.s", "large.s"], "gfx90a")
    small, large = result.rows("functions")
    assert (small["waves_per_simd"], large["waves_per_simd"]) == (8, 2)
    assert large["cycles"] < small["cycles"] == 8 * small["simd_cycles"]
    assert large["simd_cycles"] > small["simd_cycles"]
    assert "compare simd_cycles" in result.notes[0]
    for inputs in ("k.s", "."):
        _, out, err = cycles(inputs)
        assert (" cycles simd_cycles " in out, err.count("compare simd_cycles")) == (True, 1)


@pytest.mark.parametrize("table", ["instructions", "waits", "stalls", "savings", "loops", "events"])
def test_every_table_has_the_common_keys(cycles, table):
    assert {"function", "block", "line"} <= json.loads(cycles("k.s", "--table", table, "--format", "json")[1])[0].keys()


def test_the_name_of_the_output_chooses_its_format(cycles, tmp_path):
    cycles("k.s", "-o", "r.json")
    assert json.loads((tmp_path / "r.json").read_text())[0]["safe"]
    status, _, err = cycles("k.s", "-o", "r.html")
    assert (status, "only compare and diff write reports" in err) == (2, True)


def test_a_feature_may_be_switched_off_as_llc_spells_it(cycles):
    assert cycles("k.s", "--mattr", "-xnack")[0] == 0


def test_an_input_that_a_folder_holds_is_not_written_over(cycles, tmp_path):
    assert cycles(".", "-o", "k.s")[0] == 2
    assert (tmp_path / "k.s").read_text() == KERNEL


def test_a_missing_wait_is_marked_until_the_pass_adds_it(cycles, tmp_path):
    (tmp_path / "k.s").write_text(KERNEL.replace("s_waitcnt vmcnt(0)\n", ""))
    status, out, err = cycles("k.s")
    assert (status, "False" in out, "unsafe" in err) == (0, True, True)
    (row,) = json.loads(cycles("k.s", "--policy", "safe", "--line", "3", "--format", "json")[1])
    assert (row["rule"], row["input_line"]) == ("raw", 3)
    assert 0 < row["saved_cycles"] <= row["stall_cycles"]


def test_a_folder_keeps_the_results_of_the_files_that_can_be_read(cycles, tmp_path):
    (tmp_path / "bad.s").write_text("s_nop 0\ns_branch .Lnowhere\n")
    status, out, err = cycles(".", "--format", "json")
    assert (status, [(row["file"][-3:], row["mcpu"]) for row in json.loads(out)]) == (2, [("k.s", "gfx90a")])
    assert "bad.s:2" in err
    assert "'.Lx'" in cycles("k.s", "k.s", "--trips", ".Lx=3")[2]


def test_a_printed_model_can_be_used_as_it_is(cycles):
    assert cycles("--print-model", "gfx90a", "-o", "mine.yaml")[0] == 0
    assert cycles("k.s", "--model", "mine.yaml") == cycles("k.s")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--waves-per-simd 9", "gfx90a holds at most 8 waves per SIMD"),
        ("--waves-per-simd 0", "waves_per_simd must be a number of at least 1"),
        ("--waves-per-simd nan", "waves_per_simd must be a number"),
        ("--workgroup-size 2048", "workgroup_size must be a number from 1 to 1,024"),
        ("--trips -1", "a trip count must be"),
        ("--trips many", "--trips takes a number or BLOCK=NUMBER"),
        ("--branch 1.5", "a branch probability must be a number from 0 to 1"),
        ("--latency-scale -1", "latency_scale must be"),
        ("--model nowhere.yaml", "nowhere.yaml: cannot read"),
        ("--line 2", "line 2 is not a wait"),
        ("--function other", "unknown function 'other'"),
    ],
)
def test_bad_arguments_exit_with_2_and_their_cause(cycles, arguments, cause):
    status, out, err = cycles("k.s", *arguments.split())
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize("table", ["waits", "stalls", "savings", "loops"])
def test_an_empty_table_has_the_columns_of_a_full_one(table):
    full, empty = (wk.cycles(wk.insert(wk.loads(text, "gfx90a"))).table(table) for text in (KERNEL, "s_endpgm\n"))
    assert (full.empty, empty.empty) == (False, True)
    assert list(empty.columns) == list(full.columns)
