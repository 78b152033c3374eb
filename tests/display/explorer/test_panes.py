"""The explorer's linked panes, and its verdict on the file."""

import html
import re

import pytest

import waitkit as wk
from tests.display.explorer.driving import act, card, choose, chosen_row, listed_waits, open_tab, panel, words
from tests.races.test_uses import BARRIER, FILL, READ, WRITE, kernel, line_of
from waitkit.display.explorer import findings

# The first kernel is the larger, and the second lacks two waits.
TWO = """\
.type first,@function
first:
  global_load_dword v0, v[8:9], off
  s_waitcnt vmcnt(0)
  v_mov_b32 v1, v0
  v_mov_b32 v2, v0
  v_mov_b32 v3, v0
  s_endpgm
.type second,@function
second:
  global_load_dword v0, v[8:9], off
  v_mov_b32 v1, v0
  global_load_dword v2, v[8:9], off
  v_mov_b32 v1, v2
  s_endpgm
"""

MENDED = "Verdict after the pass safe unsafe as written"


def explanation(explorer):
    return html.unescape(re.sub(r"<[^>]*>", "", explorer.workbench.explanation.replace("</div><div>", "\n")))


@pytest.fixture
def two():
    return wk.loads(TWO, "gfx942")


def test_any_wait_can_be_chosen_and_every_pane_has_it():
    explorer = wk.explore("attention", mcpu="gfx1201")
    bench, waits = explorer.workbench, listed_waits(explorer)
    longest = wk.cycles(explorer.run).waits.iloc[0]
    assert waits[bench.chosen].startswith(f"{longest.stall_cycles:,.0f} {longest.input_line} ")
    open_tab(explorer, "CFG")
    for key in list(waits)[::60]:
        bench.chosen = key
        _, line, *counts = waits[key].split()
        assert " ".join(counts) in chosen_row(explorer)
        assert f'id="a_row&#45;{key.replace("-", "&#45;")}"' in bench.graph
        assert explanation(explorer) == explorer.run.explain(int(line))


def test_a_view_is_drawn_again_only_for_a_row_that_it_hides():
    explorer = wk.explore("matmul")
    graph, listing = open_tab(explorer, "CFG"), explorer.workbench.listing
    for key in listed_waits(explorer):
        explorer.workbench.chosen = key
        assert (explorer.workbench.graph, explorer.workbench.listing) == (graph, listing)
    assert "S_ENDPGM" not in graph
    act(explorer, "search", "s_endpgm")
    assert "S_ENDPGM" in explorer.workbench.graph
    fold = re.search(r'wk-fold" data-row="([^"]*)"', listing)[1]
    act(explorer, "unfold", fold)
    explorer.workbench.chosen = fold
    assert " more" not in chosen_row(explorer)


def test_a_change_of_option_goes_to_the_first_change_and_the_steps_go_round():
    explorer = wk.explore("matmul")
    choose(explorer, barrier="drain")
    steps = explorer.workbench.steps["changes"]
    assert steps["label"] == f"change 1 of {steps['count']}"
    rows = []
    for _ in range(steps["count"] + 1):
        rows.append(chosen_row(explorer))
        act(explorer, "changes", 1)
        assert ("Only the baseline" in explanation(explorer)) == chosen_row(explorer).startswith("\N{MINUS SIGN}")
    assert rows[0] == rows[-1]
    assert all(re.search("[▲\N{MINUS SIGN}] [a-z]+cnt", row) for row in rows)
    act(explorer, "changes", -1)
    assert chosen_row(explorer) == rows[0]


def test_the_users_choice_stays_on_its_line():
    explorer = wk.explore("matmul")
    explorer.workbench.chosen = list(listed_waits(explorer))[1]
    before = explanation(explorer).partition("\n")[0]
    choose(explorer, preset="llvm-22", barrier="drain", latency_scale=2.0)
    assert explanation(explorer).startswith(before)
    assert "cnt(" in chosen_row(explorer)


def test_a_moved_instruction_says_so():
    explorer = wk.explore("matmul-marks", mcpu="gfx950")
    choose(explorer, preset="tight")
    move = re.search(r"moved (up|down) \d+", chosen_row(explorer))[0]
    assert explanation(explorer).startswith(f"Against the baseline, this instruction {move}.")


def test_the_source_and_the_waits_lead_to_each_other():
    explorer = wk.explore("matmul-marks", mcpu="gfx950")
    marked = re.findall(r'wk-chosen" data-action="source" data-argument="([^"]*)"', explorer.workbench.source)
    others = set(re.findall(r'data-argument="([^"]*)"', explorer.workbench.source)) - set(marked)
    assert marked
    for place in sorted(others)[:3]:
        act(explorer, "source", place)
        assert f'wk-chosen" data-action="source" data-argument="{place}"' in explorer.workbench.source


def test_the_verdict_is_the_files_and_leads_to_the_failing_function(two):
    assert wk.explore(two).controls["function"].value == "second"
    explorer = wk.explore(two, function="first")
    assert card(explorer, "verdict").startswith("File's verdict unsafe 2 errors, 0 warnings in second")
    assert "unsafe" not in card(explorer, "cycles")
    act(explorer, "verdict")
    assert (explorer.controls["function"].value, explorer.workbench.tab) == ("second", "Verdict")
    assert "! vmcnt(0) error; register-raw v0 ← 11" in chosen_row(explorer)
    act(explorer, "findings", 1)
    assert explorer.workbench.steps["findings"]["label"] == "finding 2 of 2"
    assert explanation(explorer).startswith("line 14, second: error [register-raw]")
    choose(explorer, function="first", assembly="add missing waits")
    assert card(explorer, "verdict") == f"{MENDED} 0 errors, 0 warnings baseline unsafe"


def test_a_large_file_is_checked_when_it_opens_and_then_on_request(two, monkeypatch):
    monkeypatch.setattr(findings, "MOST_INSTRUCTIONS_CHECKED_UNASKED", 5)
    explorer = wk.explore(two, function="first")
    assert card(explorer, "verdict").startswith("File's verdict unsafe")
    choose(explorer, assembly="add missing waits")
    assert card(explorer, "verdict").startswith("Verdict after the pass not checked this function is safe")
    act(explorer, "verdict")
    assert card(explorer, "verdict").startswith(MENDED)


@pytest.mark.parametrize(("start", "counter"), [(FILL, "vmcnt"), (WRITE, "lgkmcnt")])
def test_a_deleted_wait_for_a_dma_or_a_barrier_is_marked_where_it_belongs_and_added(start, counter):
    explorer = wk.explore(kernel(start, BARRIER, READ))
    assert card(explorer, "verdict").startswith("File's verdict unsafe")
    assert listed_waits(explorer)[explorer.workbench.chosen] == f"{line_of(1)} ! {counter}(0)"
    choose(explorer, assembly="add missing waits")
    assert f"{line_of(1)} + {counter}(0)" in " ".join(listed_waits(explorer).values())
    assert card(explorer, "verdict").startswith(MENDED)


@pytest.mark.parametrize(
    ("program", "note"),
    [
        ("wbl2-release.good", "adds nothing to this function, which lacks no wait"),
        (kernel(WRITE, "s_waitcnt lgkmcnt(0)", READ), "adds nothing to this function, which stays unsafe"),
        (kernel(WRITE, READ), f"A barrier is missing before line {line_of(1)}"),
    ],
)
def test_it_says_what_the_pass_does_not_add(program, note):
    assert note in panel(wk.explore(program, "safe"), "message")


def test_the_advice_is_the_librarys_and_leads_to_its_line():
    explorer = wk.explore("attention")
    page, advice = open_tab(explorer, "Advice"), wk.advise(explorer.run)
    assert words(html.escape(" ".join(advice.paragraphs[0]))) in words(page)
    line = re.search(r'data-action="line" data-argument="(\d+)"', page)[1]
    act(explorer, "line", line)
    assert advice.paragraphs[0][0].startswith(f"line {line}:")
    assert chosen_row(explorer).startswith(line)


def test_a_click_from_a_page_that_is_out_of_date_does_no_harm(two):
    explorer = wk.explore(two)
    before = explorer.workbench.chosen
    explorer.workbench.chosen = "7-700"
    for action, argument in (("unfold", "9-9"), ("finding", 99), ("line", 999), ("source", "gone.py:1")):
        act(explorer, action, argument)
    assert explorer.workbench.chosen == before
    assert "error" not in panel(explorer, "message")


def test_a_finding_in_macro_assembly_counts_in_the_users_file(tool):
    tool("llvm-mc-22")
    macro = ".macro idle\ns_nop 0\n.endm\n.rept 9\nidle\n.endr\n"
    program = wk.loads(f"{macro}global_load_dword v0, v[8:9], off\nv_mov_b32 v1, v0\ns_endpgm\n", "gfx942")
    explorer = wk.explore(program)
    assert explanation(explorer).startswith("line 8, ")
    assert "on line 7 may still write it" in explanation(explorer)
    assert listed_waits(explorer)[explorer.workbench.chosen] == "8 ! vmcnt(0)"
