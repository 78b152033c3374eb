"""Findings that share a producer share the search for their paths. Each must still get the path that it has alone."""

import random

import pytest

import waitkit as wk
from waitkit.checking import context, witness
from waitkit.checking.block_effects import Effects

LOAD = "global_load_dword v8, v[0:1], off\n"


def conditional_uses(count):
    uses = (f"s_cbranch_scc0 .L{n}\nv_mov_b32 v2, v8\n.L{n}:\n" for n in range(count))
    return wk.loads("".join([LOAD, *uses, "s_endpgm\n"]), "gfx942")


def test_each_use_of_one_load_has_its_own_path_and_distance():
    findings = wk.check(conditional_uses(3)).findings
    assert findings.path.tolist() == [(1, 3), (1, 4, 6), (1, 4, 7, 9)]
    assert findings.distance.tolist() == [2, 3, 4]


def test_the_blocks_before_many_uses_are_searched_once(monkeypatch):
    walked = []
    walk_up = witness.Witnesses._walk_up
    monkeypatch.setattr(witness.Witnesses, "_walk_up", lambda *arguments: walked.append(1) or walk_up(*arguments))
    assert len(wk.check(conditional_uses(100)).findings) == 100
    assert len(walked) <= 300


@pytest.mark.parametrize("seed", range(20))
def test_a_shared_search_finds_as_near_a_producer_as_a_search_of_its_own(seed):
    choose = random.Random(seed).choice
    steps = [LOAD, LOAD.replace("v8", "v9"), *["v_mov_b32 v2, v8\n", "v_mov_b32 v2, v9\n"] * 3, "s_waitcnt vmcnt(2)\n"]
    blocks = (f".L{n}:\n{choose(steps)}{choose(steps)}s_cbranch_scc0 .L{choose(range(20))}\n" for n in range(20))
    program = wk.loads("".join([LOAD, *blocks, "s_endpgm\n"]), "gfx942")
    proof = context.FunctionContext(program, program.functions[0], Effects(), assumes_fixes=False).proof
    shared = witness.Witnesses(proof)
    assert proof.violations
    for violation in proof.violations:
        assert shared.find(violation).distance == witness.Witnesses(proof).find(violation).distance
