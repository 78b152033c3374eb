"""Every line of a derived text leads back to the user's input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import waitkit as wk
from waitkit.api.run import as_written
from waitkit.cli.main import main
from waitkit.program.source_map import SourceMap

MACROS = """\
.macro load r
global_load_dword \\r, v[2:3], off
.endm
load v0
load v1
s_waitcnt vmcnt(1)
v_mov_b32 v4, v0
s_endpgm
"""


def test_an_added_line_has_no_input_line_and_is_reported_at_the_next():
    source_map = SourceMap().derived([0, 1, 0, 0, 2])
    assert [source_map.input_line(line) for line in (1, 2, 3, 4)] == [1, None, None, 2]
    assert [source_map.reported_line(line) for line in (1, 2, 3, 4)] == [1, 2, 2, 2]
    assert source_map.place("k.s", 2) == "k.s:2"


def test_a_tool_s_text_is_still_named_after_an_edit():
    assert SourceMap(generated="llc's output").derived([0, 0, 1]).place("k.ll", 2) == "k.ll: at line 1 of llc's output"


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.data())
def test_after_any_edits_a_line_leads_to_the_input_line_that_it_copies(data):
    text, source_map = [None, 1, 2, 3, 4], SourceMap()
    for _ in range(3):
        origins = [0, *data.draw(st.lists(st.integers(0, len(text) - 1), max_size=6))]
        text, source_map = [text[line] for line in origins], source_map.derived(origins)
    assert [source_map.input_line(line) for line in range(len(text))] == text


def test_explain_and_a_run_count_the_lines_of_macros_alike(tmp_path, capsys, tool):
    tool("llvm-mc-22")
    path = tmp_path / "k.s"
    path.write_text(MACROS)
    waits = as_written(wk.load(path, "gfx942")).waits
    assert waits[["line", "producer_line", "consumer_line"]].values.tolist() == [[6, 4, 7]]
    assert main(["explain", str(path), "--mcpu", "gfx942", "--format", "csv"]) == 0
    assert capsys.readouterr().out == waits.to_csv(index=False, lineterminator="\n")


def test_the_waits_of_a_run_s_program_are_explained_on_their_own_lines():
    text = "global_load_dword v0, v[2:3], off\nv_mov_b32 v1, v0\n" * 2 + "s_endpgm\n"
    waits = wk.cycles(wk.insert(wk.loads(text, "gfx942")).program).waits.sort_values("line")
    assert waits[["line", "rule", "consumer_line"]].values.tolist() == [[2, "raw", 3], [5, "raw", 6]]


def test_replace_refuses_a_misspelt_name():
    with pytest.raises(TypeError, match="no attribute 'fuctions'"):
        wk.loads("s_endpgm\n", "gfx942").replace(fuctions=[])
