"""The tables and explanations of a Run."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import waitkit as wk
from tests.oracle.generate import random_module
from waitkit.insertion.record.rows import wait_rows
from waitkit.insertion.waitcnt import transfer
from waitkit.insertion.waitcnt.rules import REASONS
from waitkit.isa import registers

KERNEL = """\
bb.0:
  $vgpr0 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 0, 0, implicit $exec
  $vgpr1 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 4, 0, implicit $exec
  S_CBRANCH_SCC1 %bb.2, implicit $scc
bb.1:
  $vgpr2 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 8, 0, implicit $exec
bb.2:
  $vgpr3 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 12, 0, implicit $exec
  $vgpr4 = V_MOV_B32_e32 $vgpr1, implicit $exec
  $vgpr5 = V_MOV_B32_e32 $vgpr0, implicit $exec
  $sgpr0 = S_LOAD_DWORD_IMM $sgpr4_sgpr5, 0, 0
  $vgpr6 = DS_READ_B32_gfx9 $vgpr10, 0, 0, implicit $exec
  $vgpr7 = DS_READ_B32_gfx9 $vgpr10, 4, 0, implicit $exec
  $vgpr4 = V_MOV_B32_e32 $vgpr6, implicit $exec
  S_WAITCNT_soft 112
  S_BARRIER
  S_WAITCNT_soft 49279
  S_ENDPGM 0
"""


@pytest.fixture
def run():
    return wk.insert(wk.loads(KERNEL, "gfx942"), "llvm-22")


def test_waits(run):
    columns = ["line", "input_line", "counter", "count", "rule", "producer_line", "consumer_line", "origin"]
    assert run.waits[columns].values.tolist() == [
        [9, 9, "vmcnt", 1, "raw", 3, 10, "inserted"],
        [15, 14, "lgkmcnt", 0, "raw", 13, 16, "inserted"],
        [17, 15, "vmcnt", 0, "soft-wait-relax", 8, 18, "kept"],
    ]
    assert run.waits.register[:2].tolist() == ["v1", "v6"]


def test_what_was_not_done_is_recorded(run):
    rows = run.decisions.fillna({"counter": ""})[["input_line", "rule", "counter", "action"]].values.tolist()
    assert [10, "raw", "vmcnt", "elided"] in rows
    assert [15, "soft-wait-relax", "lgkmcnt", "relaxed"] in rows
    assert [16, "barrier", "", "elided"] in rows
    assert [17, "soft-wait-relax", "lgkmcnt", "deleted"] in rows


def test_explain_names_the_producer_the_younger_operations_and_the_path(run):
    text = run.explain(line=9)
    assert "vmcnt(1) is inserted here [raw]" in text
    assert "needs v1, line 9" in text and "from line 3" in text
    assert "younger on vmcnt: line 8\n" in text
    assert "path: bb.0 -> bb.2" in text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (14, "1 operation on lgkmcnt is younger, but the count is 0 because a scalar load"),
        (10, "for v0 from line 2 is elided [raw]: already met"),
        (17, "is deleted [soft-wait-relax]: already met: nothing in flight"),
        (16, "needs no wait of its own"),
        (3, "vmcnt(1) at line 9 waits for this instruction"),
        (2, "No wait here"),
    ],
)
def test_explain(run, line, words):
    assert words in run.explain(line=line)


def test_explain_refuses_a_line_with_no_instruction(run):
    with pytest.raises(wk.WaitkitError, match="<string>:5: there is no instruction"):
        run.explain(line=5)


def test_the_other_tables(run):
    assert run.functions.iloc[0].tolist() == ["snippet", "gfx942", True, 3, 16, 3, 2, 0]
    assert run.blocks[["block", "successors", "waits"]].values.tolist() == [
        ["bb.0", "bb.2 bb.1", 0],
        ["bb.1", "bb.2", 0],
        ["bb.2", "", 3],
    ]
    assert run.instructions.wait.dropna().tolist() == ["vmcnt(1)", "lgkmcnt(0)", "vmcnt(0)"]
    assert run.edges[["block", "successor", "pending", "register"]].values.tolist()[-1] == ["bb.1", "bb.2", 3, "v[0:2]"]
    loads = run.in_flight[run.in_flight.counter == "vmcnt"]
    assert loads[["line", "pending"]].values.tolist() == [[2, 1], [3, 2], [6, 3], [8, 4], [9, 1], [17, 0]]


def test_a_wait_of_an_earlier_visit_keeps_its_cause():
    loop = """\
bb.0:
  $vgpr0 = DS_READ_B32_gfx9 $vgpr10, 0, 0, implicit $exec
bb.1:
  $vgpr1 = V_MOV_B32_e32 $vgpr0, implicit $exec
  $vgpr2 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 0, 0, implicit $exec
  S_CBRANCH_SCC1 %bb.1, implicit $scc
"""
    run = wk.insert(wk.loads(loop, "gfx942"), "llvm-22")
    assert run.decisions.visit.max() == 2
    assert run.waits[["rule", "producer_line", "loop_depth"]].values.tolist() == [["raw", 2, 1]]


@pytest.mark.parametrize("preset", ["llvm-22", "llvm-24git", "safe"])
@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 10_000))
def test_every_wait_has_a_rule_and_its_true_producer(seed, preset):
    run = wk.insert(wk.loads(random_module(seed, functions=12, version=22 if preset == "llvm-22" else 24).text), preset)
    at = {line: instruction for function in wk.loads(run.text).functions for _, line, instruction in function.walk()}
    rows = wait_rows(run.rewrite)
    assert len(rows) == sum(len(instruction.wait or {}) for instruction in at.values())
    for row in rows:
        assert row.count in at[row.line].wait.values()
        assert row.rule in REASONS
        if row.rule in ("raw", "waw"):
            producer, consumer = at[row.producer_line], at[row.consumer_line]
            touched = consumer.reads if row.rule == "raw" else consumer.writes
            assert registers.widened(producer.writes | registers.SCC) & touched, row
    assert set(run.decisions.rule) <= set(REASONS)


def test_a_record_of_other_edits_is_refused(run, monkeypatch):
    monkeypatch.setattr(transfer, "decide_before", lambda *arguments: None)
    with pytest.raises(AssertionError, match="recording run of the pass edited snippet unlike the first"):
        wait_rows(run.rewrite)


def test_under_safe_an_all_ones_field_retires_nothing():
    access = "$sgpr0_sgpr1_sgpr2_sgpr3, 0, 0, 0, 0, implicit $exec\n"
    stores = f"BUFFER_STORE_DWORD_OFFSET $vgpr9, {access}" * 15
    text = f"$vgpr0 = BUFFER_LOAD_DWORD_OFFSET {access}{stores}S_WAITCNT 127\nS_NOP 0\n$vgpr1 = COPY $vgpr0\n"
    counters = [wk.insert(wk.loads(text, "gfx700"), name).waits.counter.tolist() for name in ("llvm-22", "safe")]
    assert counters == [["lgkmcnt"], ["lgkmcnt", "vmcnt"]]


def test_merged_hard_waits_name_the_producer_of_the_lower_count():
    loads = "".join(KERNEL.splitlines(keepends=True)[1:3])
    run = wk.insert(wk.loads(f"{loads}S_WAITCNT 3953\nS_WAITCNT 3952\n", "gfx942"))
    assert run.waits[["count", "producer_line", "origin"]].values.tolist() == [[0, 2, "tightened"]]


def test_a_mark_explains_the_wait_after_it_on_the_path_that_sets_its_count():
    program = wk.sample("patch-189981")
    line = next(number for number, text in enumerate(program.lines, 1) if text.strip() == "WAIT_ASYNCMARK 1")
    explanation = wk.insert(program).explain(line)
    assert "vmcnt(2) is inserted" in explanation
    assert "path: bb.1 -> bb.1 -> bb.1" in explanation


def test_an_unreached_line_is_called_so():
    run = wk.insert(wk.loads("bb.0:\n  S_ENDPGM 0\nbb.1:\n  S_ENDPGM 0\n", "gfx942"))
    assert "no path reaches" in run.explain(4)


def test_saving_replaces_only_an_input_that_the_output_holds(tmp_path):
    (path := tmp_path / "k.mir").write_text(KERNEL)
    run = wk.insert(wk.load(path, "gfx942"))
    run.save(path)
    assert path.read_text() == run.text
    (path := tmp_path / "k.s").write_text("s_cbranch_scc0 1\ns_nop 0\ns_endpgm\n")
    with pytest.raises(wk.WaitkitError, match="this is an input"):
        wk.insert(wk.load(path, "gfx942")).save(path)
