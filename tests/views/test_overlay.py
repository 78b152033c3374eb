"""Two runs on one input, drawn as one."""

import re

import pytest

import waitkit as wk
from tests.views.kernels import program
from tests.views.test_cfg import texts
from tests.views.test_listing import words
from waitkit.display.annotate import scene_of
from waitkit.display.selection import Subject

# `tight` lifts the load of line 5 over the first one's use.
SERIAL = """\
bb.0:
  $vgpr2 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec :: (load (s32), addrspace 1)
  $vgpr3 = V_MOV_B32_e32 $vgpr2, implicit $exec
  $vgpr6 = V_MOV_B32_e32 $vgpr3, implicit $exec
  $vgpr4 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 4, 0, implicit $exec :: (load (s32), addrspace 1)
  $vgpr5 = V_ADD_U32_e32 $vgpr4, $vgpr6, implicit $exec
  S_ENDPGM 0
"""


def test_a_moved_instruction_is_marked_in_both_views():
    cycles = wk.cycles(program(SERIAL), policy="tight")
    listing, graph = wk.plot.listing(cycles, baseline="safe"), wk.plot.cfg(cycles, baseline="safe")
    for shown in (words(listing.html), " ".join(texts(graph))):
        assert "1 instruction moved" in shown
        assert "5 ↑ v4 = GLOBAL_LOAD_DWORD v[0:1], 4 moved up 2" in shown
        assert re.search("\N{MINUS SIGN}[0-9]{3}", shown)
    assert "5 ↓ v4 = GLOBAL_LOAD_DWORD v[0:1], 4 moved down 2" in words(
        wk.plot.listing(program(SERIAL), baseline="tight").html
    )


def test_a_wait_for_the_same_load_in_another_place_has_moved():
    code = "global_load_dword v0, v[8:9], off\ns_waitcnt vmcnt(0)\nv_mov_b32 v1, 0\nv_mov_b32 v2, v0\ns_endpgm\n"
    given = program(code)
    shown = words(wk.plot.listing(wk.insert(given, rederive=True), baseline=wk.insert(given)).html)
    assert "1 moved" in shown
    assert "3 v_mov_b32 v1, 0 ↕ vmcnt(0) was vmcnt(0) before 3" in shown
    assert "removed" not in shown


@pytest.mark.parametrize("policy", ["tight", "safe,barrier=drain", "safe,force_zero=true"])
@pytest.mark.parametrize("sample", [("matmul", "gfx942"), ("sgemm", "gfx1201")])
def test_the_changes_in_stall_sum_to_the_models(sample, policy):
    old, new = (wk.cycles(wk.sample(*sample), policy=name) for name in ("safe", policy))
    stalls = [sum(side.rows("functions")[0][name] for name in ("wait_cycles", "barrier_cycles")) for side in (old, new)]
    scene = scene_of(Subject(new, new.rows("functions")[0]["function"]), "safe")
    assert sum(row.stall_change for _, row in scene.walk()) == pytest.approx(stalls[1] - stalls[0], abs=0.01)


def test_a_run_of_changes_whose_start_is_folded_still_has_a_stop():
    scene = scene_of(Subject(wk.insert(wk.sample("matmul-marks", "gfx950"), "tight")), "safe")
    block, position = scene.changes()[0]
    rest = [(block, position + 1), (block, position + 2)]
    assert scene.stops(rest) == {rest[0]}


def test_no_fold_counts_more_instructions_than_its_block():
    page = wk.plot.listing(wk.sample("attention", "gfx1201"), rows=30).html
    blocks = [words(block) for block in page.split('<div class="wk-block">')[1:]]
    for block in blocks:
        size = int(re.search(r"([\d,]+) instruction", block)[1].replace(",", ""))
        assert sum(int(count.replace(",", "")) for count in re.findall(r"([\d,]+) more", block)) <= size
    assert sum(" more" in block for block in blocks) > 1


def test_an_explanation_spells_registers_as_the_listing_does():
    explanation = wk.insert(program(SERIAL)).explain(3)
    assert "from line 2: v2 = GLOBAL_LOAD_DWORD v[0:1], 0, 0" in explanation
    run = wk.insert(wk.sample("matmul"))
    assert not any("$" in run.explain(line) for line in run.waits.input_line[:3])
