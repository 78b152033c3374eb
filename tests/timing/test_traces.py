import json
import re

import pytest
from pytest import approx

import waitkit as wk
from tests.campaigns import validation as campaign
from waitkit.formats.inputs import loads
from waitkit.studies import validation
from waitkit.support.errors import WaitkitError
from waitkit.timing.machine import machine


def test_hits_give_the_path_and_times_stand_beside_the_model(trace_rows, as_json):
    result = wk.cycles(loads(as_json(trace_rows), "gfx942"), waves_per_simd=1)
    table = result.instructions
    assert list(table["address"]) == [row[1] for row in trace_rows[1:]]
    assert list(table["executions"]) == approx([row[2] / 4 for row in trace_rows[1:]])
    assert list(table["measured_cycles"]) == [(row[3] + row[5]) / 4 for row in trace_rows[1:]]
    assert result.loops[["trips", "trips_source"]].values.tolist() == [[10, "trace"]]


def test_one_call_says_which_wait_costs_most_and_why(trace_rows, as_csv):
    worst = wk.cycles(loads(as_csv(trace_rows), "gfx942")).waits.iloc[0]
    expected = {"line": 6, "producer_line": 4, "consumer_line": 7, "rule": "raw", "register": "v2"}
    assert worst[list(expected)].to_dict() == expected
    assert worst["measured_stall_cycles"] == 7000


def test_a_prediction_never_reads_the_times(trace_rows, as_json):
    timed, blank = (
        wk.cycles(loads(as_json(rows), "gfx942")).instructions
        for rows in (trace_rows, [(*row[:3], 0, 0, 0) for row in trace_rows])
    )
    assert timed["cycles"].equals(blank["cycles"])
    assert blank["measured_cycles"].sum() == 0


def test_compare_and_diff_follow_the_hits_too(trace_rows, as_json):
    program = loads(as_json(trace_rows), "gfx942")
    cycles = wk.cycles(program).functions["cycles"].item()
    assert wk.compare(program, ["safe"]).functions["cycles"].item() == approx(cycles)
    assert wk.diff(program, program).functions["cycles_after"].item() == approx(cycles)


@pytest.mark.parametrize(("times", "waves_per_simd"), [(1, 1), (2, 2), (1000, 8)])
def test_a_few_traced_waves_do_not_fill_a_simd(trace_rows, as_json, times, waves_per_simd):
    rows = [(*row[:2], times * row[2], *row[3:]) for row in trace_rows]
    assert wk.cycles(loads(as_json(rows), "gfx942")).functions["waves_per_simd"].item() == waves_per_simd


def test_a_trace_is_checked_and_keeps_its_path_through_the_pass(trace_rows, as_json):
    trace_rows[4] = ("s_nop 0", *trace_rows[4][1:])
    program = loads(as_json(trace_rows), "gfx942")
    assert list(wk.check(program).findings.query("severity == 'error'")["line"])[-1] == 6
    assert not wk.cycles(program).functions["safe"].item()
    repaired = wk.cycles(program, policy="safe")
    assert repaired.functions["safe"].item()
    assert list(repaired.loops["trips"]) == [10]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n\nA title\n" + text.rstrip(),
        lambda text: re.sub(",(?! )", ";", text),
        lambda text: text.upper().replace("\n", "  \n"),
    ],
)
def test_csv_as_people_save_it_gives_what_json_does(trace_rows, as_csv, as_json, saved):
    columns = ["address", "cycles", "measured_cycles"]
    expected = wk.cycles(loads(as_json(trace_rows), "gfx942")).instructions[columns]
    assert wk.cycles(loads(saved(as_csv(trace_rows)), "gfx942")).instructions[columns].equals(expected)


def test_code_objects_may_share_addresses_and_untraced_functions_are_left_out(trace_rows, as_json):
    document = json.loads(as_json(trace_rows))
    idle = [[row[0].replace("copy", "other"), *row[1:4], 3, row[5], 0, 0, 0, 0] for row in document["code"]]
    program = loads(json.dumps(document | {"code": document["code"] + idle}), "gfx942")
    assert [function.name for function in program.functions] == ["copy", "other"]
    assert wk.cycles(program).loops[["function", "trips"]].values.tolist() == [["copy", 10]]


def test_bad_traces_are_refused_with_their_cause(trace_rows, as_json, as_csv):
    negative = [*trace_rows[:3], ("s_nop 0", 4108, -1, 0, 0, 0), *trace_rows[4:]]
    for text, mcpu, cause in [
        (as_json(trace_rows), None, "a trace does not name its processor"),
        (as_json(trace_rows)[:300], "gfx942", "not valid JSON.*cut short"),
        (as_csv(trace_rows)[:-22], "gfx942", ":12: this row has . of 8 fields"),
        (as_csv(trace_rows[:6]), "gfx942", "cut short"),
        (as_csv([]), "gfx942", "no hits"),
        (as_json([(*row[:2], 0, 0, 0, 0) for row in trace_rows]), "gfx942", "no hits"),
        ('{"code": null, "version": "3.0.0"}', "gfx942", "no hits"),
        ('{"code": [["s_endpgm", 0]]}', "gfx942", ":1: this row of the trace does not have"),
        (as_json(negative), "gfx942", ":4: Hit must be a whole number"),
    ]:
        with pytest.raises(WaitkitError, match=cause):
            loads(text, mcpu)
    with pytest.raises(WaitkitError, match="hit counts give its path"):
        wk.cycles(loads(as_json(trace_rows), "gfx942"), trips=3)


def measured_on(model, rows, as_json):
    """The trace that a GPU which is exactly `model` would give."""
    table = wk.cycles(loads(as_json(rows), "gfx90a"), model=model, waves_per_simd=1).instructions
    times = zip(rows[1:], table["cycles"], strict=True)
    return loads(as_json([rows[0], *((*row[:3], round(4 * cycles), 0, 0) for row, cycles in times)]), "gfx90a")


def test_calibration_finds_the_latency_of_another_gpu(trace_rows, as_json, tmp_path):
    truth = machine("gfx90a").with_figures({"load_latency": 1500})
    kernels = [
        [(f"; k{trips}", *trace_rows[0][1:])]
        + [(isa, at, 4 * trips if hits == 40 else hits, *rest) for isa, at, hits, *rest in trace_rows[1:]]
        for trips in (1000, 3000, 10000)
    ]
    traces = [measured_on(truth, rows, as_json) for rows in kernels]
    fit = wk.calibrate(traces, waves_per_simd=1)
    assert fit.model.figures.load_latency == approx(1500, rel=0.03)
    assert fit.held_out_error < 0.03 < 0.4 < fit.starting_error
    fit.save(tmp_path / "mine.yaml")
    assert machine(tmp_path / "mine.yaml") == fit.model
    assert wk.cycles(traces[0], model=tmp_path / "mine.yaml").functions["model"].item() == "gfx90a-fitted"

    together = wk.calibrate(traces, waves_per_simd=[1, 1, 1], families="one")
    assert together.held_out_error == together.starting_error


def test_calibration_needs_times(trace_rows, as_json):
    for traces, cause in [
        ([], "there is no input"),
        (loads("s_endpgm\n", "gfx942"), "not a thread trace"),
        (loads(as_json([(*row[:3], 0, 0, 0) for row in trace_rows]), "gfx942"), "all zero"),
    ]:
        with pytest.raises(WaitkitError, match=cause):
            wk.calibrate(traces)


def test_the_published_tables_credit_every_trace():
    table, pairs = validation.published(), validation.published_pairs()
    for rows in (table, pairs):
        assert rows[["repository", "commit", "licence"]].notna().all(axis=None)


def test_the_headline_counts_each_family_once():
    table = validation.published().query("family in ('fp4_m32', 'softmax', 'vec_add')")
    table = table.assign(modelled=table["measured"] * (1.5 - 0.4 * (table["family"] != "fp4_m32")))
    scores = validation.headline(table).set_index("measure")["left_out_of_the_fit"]
    assert (table["family"] == "fp4_m32").mean() > 0.5
    assert scores["median error on whole kernels"] == approx(0.1)


def test_the_published_table_is_what_the_built_in_models_give(shared):
    """After a change to the model, run `python -m tests.campaigns.validation FOLDER --write`."""
    estimates = [campaign.sample(row).estimate for row in campaign.index(shared / "traces")]
    table = validation.published()
    assert [found.cycles for found in estimates] == approx(list(table["shipped"]), rel=0.001)
    assert [found.measured_cycles for found in estimates] == approx(list(table["measured"]), rel=0.001)
