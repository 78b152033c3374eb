"""What tables and progress look like in a notebook."""

import pickle
import re

import nbformat
import pandas as pd
from nbclient import NotebookClient

import waitkit as wk
from waitkit.support.shown import as_result, frame_html


def cells(html):
    return re.findall(r"<td[^>]*>(.*?)</td>", html)


def test_a_table_shows_gaps_as_empty_and_numbers_as_people_write_them():
    table = pd.DataFrame({"cycles": [5839.0, None], "share": [0.123456, -1e-13], "register": ["<v1>", None]})
    table["line"] = pd.array([None, 5839], dtype="Int64")
    assert cells(frame_html(as_result(table))) == ["5,839", "0.1235", "&lt;v1&gt;", "", "", "0", "", "5839"]
    assert table["cycles"].isna().tolist() == [False, True]


def test_rows_and_columns_of_a_result_show_as_it_does():
    waits = wk.cycles(wk.insert(wk.sample("reduce", "gfx942"))).waits
    for table in (waits, waits.head(3)[["line", "stall_cycles"]], pickle.loads(pickle.dumps(waits))):
        assert not re.search(r"NaN|&lt;NA&gt;|None|\d\.0<", frame_html(table))
        assert "mathjax_ignore" in frame_html(table)


def test_a_result_is_a_plain_dataframe_to_a_program():
    waits = wk.insert(wk.sample("reduce", "gfx942")).waits
    plain = pd.DataFrame(dict(waits.items()))
    pd.testing.assert_frame_equal(plain, waits)
    pd.testing.assert_frame_equal(plain, pickle.loads(pickle.dumps(waits)))
    pd.testing.assert_frame_equal(pd.concat([plain, plain]), pd.concat([waits, plain]))
    pd.testing.assert_frame_equal(plain.merge(plain, on="line"), waits.merge(plain, on="line"))
    assert plain.compare(waits).empty
    assert waits.to_csv() == plain.to_csv()
    assert b"waitkit." not in pickle.dumps(waits)


def test_other_dataframes_show_as_pandas_shows_them():
    assert cells(frame_html(pd.DataFrame({"cycles": [5839.0, None]}))) == ["5839.0", "NaN"]


def test_tuning_shows_what_each_policy_changes_beside_its_gain():
    tuning = wk.tune("sample:reduce", "gfx942", options=["sink_consumers"])
    shown = cells(tuning._repr_html_())
    assert sorted(shown[::7]) == ["none", "sink_consumers"]
    assert shown[1] == f"{tuning.tried.gain_percent[0]:.2f}%"


def test_tuning_shows_each_result_once():
    tuning = wk.tune("wbl2-release.good", options=["sink_consumers", "hoist_loads"])
    assert len(tuning.tried) > 1
    assert cells(tuning._repr_html_())[::7] == ["none"]


def test_a_progress_bar_leaves_nothing_in_a_cell():
    code = """
from waitkit.support import progress
progress.SECONDS_BEFORE_PROGRESS = 0
progress.long_call(list)(progress.tracked("ab", "reading"));
"""
    notebook, shown = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), []

    class Watching(NotebookClient):
        def process_message(self, msg, cell, cell_index):
            shown.append(msg["content"].get("data", {}).get("text/plain", ""))
            return super().process_message(msg, cell, cell_index)

    Watching(notebook).execute()
    assert any(text.startswith("reading") for text in shown)
    assert [(output.output_type, output.data) for output in notebook.cells[0].outputs] == [("display_data", {})]
