"""The patches that are later than LLVM 24git b010a18d, and the preset that has some of them."""

import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import waitkit as wk
from tests.campaigns.triton_preset import pair_differences
from tests.oracle.cases import case
from waitkit.formats.mir.reader import read_mir

_REPLAY_MODE = "S_SETREG_IMM32_B32 1, 1601, implicit-def $mode, implicit $mode"
_TENSOR = "TENSOR_LOAD_TO_LDS_d2 s[0:3], s[4:11], 0, 0, implicit $exec"
_ASYNC_LOAD = "GLOBAL_LOAD_ASYNC_TO_LDS_B32 v1, v[2:3], 0, 0, implicit $exec"
_ASYNC_STORE = "GLOBAL_STORE_ASYNC_FROM_LDS_B32 v[2:3], v1, 0, 0, implicit $exec"
_WMMA = "v[8:15] = V_WMMA_F32_16X16X32_F16_w32_twoaddr v[40:47], v[48:55], 8, v[8:15], 0, 0, 0, 0, implicit $exec"
_EXP = "v2 = V_EXP_F32_e32 v3, implicit $mode, implicit $exec"
_EXPERT = 'gfx1250 "amdgpu-expert-scheduling-mode"="true"'


def _run(heading, lines, policy="safe"):
    return wk.insert(read_mir(case("\n".join([heading, *lines])).mir, "case.mir"), policy)


def _counts(run, *counters):
    return [(row.counter, row.count) for row in run.waits.itertuples() if row.counter in counters]


def _diamond(left, right):
    return ["branch %bb.2", "bb.1:", *left, "S_BRANCH %bb.3", "bb.2:", *right, "bb.3:"]


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Some of the pairs that `tests.campaigns.triton_preset` writes."""
    folder = tmp_path_factory.mktemp("pairs")
    shutil.unpack_archive(Path(__file__).parents[1] / "data/triton_pairs.tar.xz", folder)
    return folder


def test_the_triton_preset_equals_its_compiler(pairs):
    found = {before.name: pair_differences(before) for before in pairs.glob("*.before.mir")}
    assert len(found) == 8
    assert found == {name: {} for name in found}


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("-215450", "tt_mm_64x64x32_s1.gfx1250"),
        ("-216897", "tt_mm_64x64x32_s1.gfx1250"),
        ("-220357", "tt_mm_64x64x32_s1.gfx1250"),
        ("+218326", "matrices.gfx1250"),
        (",wide_matrices_mix=false", "matrices.gfx1250"),
    ],
)
def test_the_pairs_tell_the_triton_preset_from_its_neighbours(pairs, change, name):
    assert pair_differences(pairs / f"{name}.before.mir", "triton-3.9" + change)


def test_a_kernel_selects_the_replay_mode_once_and_first():
    for lines in (["write v0"], [_REPLAY_MODE, "write v0"]):
        text = _run("gfx1250", lines).text
        assert text.count(_REPLAY_MODE) == 1
        assert re.findall(r"\b[SVG]\w+_\w+", text.partition("bb.0")[2])[:2] == ["S_SETREG_IMM32_B32", "S_MOV_B64"]
    assert _REPLAY_MODE not in _run("gfx1250 function", ["SI_RETURN"]).text
    assert _REPLAY_MODE not in _run("gfx1201", ["write v0"]).text


def test_only_a_target_without_xnack_loses_its_waits_on_xcnt():
    policy, lines = wk.policy("safe", xcnt_needs_xnack=True), ["global_store v0", "write v0"]
    assert _counts(_run("gfx1250", lines, policy), "xcnt") == [("xcnt", 0)]
    without = _run("gfx1250 -xnack", lines, policy)
    assert _counts(without, "xcnt") == []
    assert _REPLAY_MODE not in without.text


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([_TENSOR, _ASYNC_LOAD, "ASYNCMARK 0", "WAIT_ASYNCMARK 0, 1"], [("tensorcnt", 0)]),
        ([_TENSOR, _ASYNC_LOAD, "ASYNCMARK 2", "WAIT_ASYNCMARK 0, 0"], [("asynccnt", 0)]),
        ([_ASYNC_LOAD, _ASYNC_STORE, "ASYNCMARK 0", "WAIT_ASYNCMARK 0, 2"], [("asynccnt", 1)]),
        ([_ASYNC_LOAD, _ASYNC_STORE, "ASYNCMARK 0", "WAIT_ASYNCMARK 0, 10"], [("asynccnt", 0)]),
        ([_ASYNC_LOAD, "ASYNCMARK 2", "ASYNCMARK 1", "WAIT_ASYNCMARK 1, 2"], []),
        # As one sequence, the first wait would close the load's mark and leave nothing for the second.
        ([_ASYNC_LOAD, "ASYNCMARK 2", "WAIT_ASYNCMARK 0, 1", "write v9", "WAIT_ASYNCMARK 0, 2"], [("asynccnt", 0)]),
    ],
)
def test_a_wait_for_marks_covers_the_stages_that_it_names(lines, expected):
    assert _counts(_run("gfx1250", lines), "asynccnt", "tensorcnt") == expected


_MASKS = st.sampled_from([0, 1, 2, 8, 3, 10])
_STAGED = st.lists(
    st.sampled_from([_TENSOR, _ASYNC_LOAD, _ASYNC_STORE])
    | st.builds("ASYNCMARK {}".format, _MASKS)
    | st.builds("WAIT_ASYNCMARK {}, {}".format, st.integers(0, 2), _MASKS),
    min_size=2,
    max_size=6,
)


@given(_STAGED, _STAGED, _STAGED, _STAGED)
def test_the_checker_finds_no_error_in_staged_marks(first, left, right, loop):
    run = _run("gfx1250", [*first, *_diamond(left, right), *loop, "branch %bb.3", "bb.4:"])
    assert wk.check(run).verdict != "unsafe"


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        (["write v0", _WMMA, _WMMA, _EXP, "ds_write v0"], 2),
        (["write v0", _WMMA, "write v0", _EXP, "ds_write v0"], 0),
        ([_WMMA, _EXP, "ds_write v8"], 0),
        (["write v0", *[_WMMA] * 20, "ds_write v0"], 14),
        (["write v0", *_diamond([_WMMA], [_WMMA] * 3), "ds_write v0"], 1),
        ([*_diamond([_EXP], ["write v0", _WMMA, _WMMA]), "ds_write v0"], 2),
        (["read v0", _WMMA, "ds_read v0"], 0),
    ],
)
def test_wide_matrix_instructions_behind_a_result_stay_in_flight(lines, count):
    run = _run(_EXPERT, lines, "safe+218326")
    assert _counts(run, "va_vdst") == [("va_vdst", count)]
    assert wk.check(run, workgroup_size=32).safe


_ALU = st.lists(
    st.sampled_from([_WMMA, _WMMA, _EXP, "write v0", "ds_write v0", "ds_write v2", "ds_write v8"]), max_size=5
)


@given(_ALU, _ALU, _ALU, _ALU)
def test_the_checker_proves_the_order_of_wide_matrix_instructions(first, left, right, loop):
    assert wk.check(
        _run(_EXPERT, [*first, *_diamond(left, right), *loop, "branch %bb.3", "bb.4:"], "safe+218326"),
        workgroup_size=32,
    ).safe
