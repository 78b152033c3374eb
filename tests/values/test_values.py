import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.values.expressions import TARGETS, outcomes
from waitkit.analysis.values import operands, primitives
from waitkit.analysis.values.assignments import words
from waitkit.analysis.values.control import Unfollowed
from waitkit.analysis.values.domain import Site
from waitkit.analysis.values.merging import QUICK, THOROUGH
from waitkit.analysis.values.paths import follow
from waitkit.analysis.values.primitives import ONES, Primitive
from waitkit.analysis.values.sampling import Replayer
from waitkit.analysis.values.workgroups import workgroup_of
from waitkit.formats.inputs import loads

IDS = np.arange(128).reshape(2, 64)


def addresses(text, mcpu="gfx942", workgroup=128, effort=QUICK):
    """The graph, and each value that the address of the last `ds` instruction takes."""
    function = loads(text.replace(";", "\n") + "\ns_endpgm", mcpu).functions[0].replace(is_kernel=True)
    site, last = [
        (Site(index, position), instruction)
        for index, block in enumerate(function.blocks)
        for position, instruction in enumerate(block.instructions)
        if instruction.opcode.family == "ds"
    ][-1]
    paths = follow(function, {site: words(operands.lds_address(last))}, workgroup_of(function, workgroup), effort)
    return paths, list(dict.fromkeys(seen.values[0] for _, seen in paths.observed(site)))


@pytest.mark.parametrize(("mcpu", "wave_size"), TARGETS)
@pytest.mark.parametrize("as_mir", [False, True])
def test_lane_values_equal_those_of_compiled_expressions(tool, mcpu, wave_size, as_mir):
    found = list(outcomes(tool("llc-22"), mcpu, wave_size, range(20 * as_mir, 20 * as_mir + 12), as_mir).values())
    assert "WRONG" not in found
    assert found.count("equal") >= 8


WORDS = st.integers(0, ONES) | st.sampled_from([0, 1, 31, 255, 1 << 31, ONES, ONES - 1])
LANEWISE = [each for each in vars(primitives).values() if isinstance(each, Primitive) and not each.crosses_lanes]


@pytest.mark.parametrize("primitive", LANEWISE, ids=lambda primitive: primitive.name)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(WORDS, WORDS), min_size=3, max_size=3), WORDS)
def test_the_three_faces_of_a_primitive_agree(primitive, pairs, wanted):
    pairs = pairs[: primitive.exact.__code__.co_argcount]
    if primitive is primitives.SELECT:
        pairs[0] = pairs[0][0] & 1, pairs[0][1] & 1
    exact = primitive.exact(*(number for number, _ in pairs))
    bits, unknown = primitive.partial(*((number & ~hidden, hidden) for number, hidden in pairs))
    assert exact & ~unknown == bits
    arrays = [np.full((1, 1), number, dtype=np.uint64) for number, _ in pairs]
    assert primitive.exact(*arrays) == exact
    constants = [None, *(number for number, _ in pairs[1:])]
    needed = primitive.demands(wanted, constants)[0]
    assert primitive.exact(pairs[0][0] ^ pairs[0][1] & ~needed, *constants[1:]) & wanted == exact & wanted


def test_an_unknown_value_names_the_instruction_that_made_it_so():
    _, [value] = addresses("v_mov_b32 v1, v0; v_rcp_f32 v1, v1; v_and_b32 v1, 0x70, v1; ds_read_b32 v2, v1")
    assert (value.bits, value.unknown) == (0, 0x70)
    assert value.origin[:2] == ("unmodelled", Site(0, 1))


def test_a_ring_repeats_whatever_the_trip_count():
    _, values = addresses(
        "s_mov_b32 s4, 0; .L: v_mov_b32 v1, s4; ds_read_b32 v2, v1; s_add_u32 s4, s4, 64; s_cmp_eq_u32 s4, 192;"
        "s_cselect_b32 s4, 0, s4; s_add_u32 s2, s2, -1; s_cmp_lg_u32 s2, 0; s_cbranch_scc1 .L"
    )
    assert [value.number for value in values] == [0, 64, 128]


def test_the_parity_of_a_growing_counter_repeats():
    _, values = addresses(
        "s_mov_b32 s4, 0; .L: s_and_b32 s5, s4, 1; v_lshlrev_b32_e64 v1, 8, s5; ds_read_b32 v2, v1;"
        "s_add_u32 s4, s4, 1; s_cmp_lt_u32 s4, s2; s_cbranch_scc1 .L"
    )
    assert [value.number for value in values] == [0, 256]


GROWING = (
    "s_mov_b32 s4, 0; .L: v_mov_b32 v1, s4; ds_read_b32 v2, v1; s_add_u32 s4, s4, 4; s_cmp_lt_u32 s4, {};"
    "s_cbranch_scc1 .L"
)


def test_a_loop_with_a_known_end_is_run_to_it():
    _, values = addresses(GROWING.format(400), effort=THOROUGH)
    assert [value.number for value in values] == list(range(0, 400, 4))


def test_an_address_that_grows_without_a_known_end_becomes_unknown():
    _, values = addresses(GROWING.format("s2"), effort=THOROUGH)
    assert values[-1].origin[:2] == ("merged", Site(1, 2))


def test_past_its_budget_the_analysis_says_nothing():
    with pytest.raises(Unfollowed, match=r"takes more than [\d,]+ steps"):
        addresses(GROWING.format(400), effort=THOROUGH._replace(steps=500))


def test_waves_go_their_own_ways_and_meet_again():
    paths, [value] = addresses(
        "v_readfirstlane_b32 s4, v0; v_mov_b32 v1, 8; s_cmp_eq_u32 s4, 0; s_cbranch_scc1 .L; v_mov_b32 v1, v0;"
        ".L: ds_read_b32 v2, v1"
    )
    assert [node.waves for node in paths.nodes] == [3, 2, 3]
    assert (value.bits == np.where(IDS < 64, 8, IDS)).all()


TWO_TESTS = (
    "v_mov_b32 v1, 0; s_cmp_gt_i32 s2, 5; s_cbranch_scc1 .A; s_nop 0; .A: s_cmp_gt_i32 s2, 5; s_cbranch_scc1 .B;"
    "s_cmp_gt_i32 s2, {}; s_cbranch_scc0 .B; v_mov_b32 v1, 4; .B: ds_read_b32 v2, v1"
)


@pytest.mark.parametrize(("bound", "numbers"), [(5, {0}), (9, {0}), (4, {0, 4})])
def test_two_tests_of_one_value_agree(bound, numbers):
    assert {value.number for value in addresses(TWO_TESTS.format(bound), effort=THOROUGH)[1]} == numbers


def test_a_path_runs_only_with_inputs_that_pass_its_tests():
    paths, _ = addresses("s_cmp_lg_u32 s2, 12345; s_cbranch_scc1 .A; s_nop 0; .A: ds_read_b32 v2, v0")
    [inside] = [index for index, node in enumerate(paths.nodes) if node.block == 1]
    inputs = Replayer(paths).replay([0, inside]).inputs
    assert {origin.name: number for origin, number in inputs.items()} == {"s2": 12345}


def test_exec_is_whole_again_after_an_if_and_else_on_unknown_lanes():
    _, [value] = addresses(
        "v_cmp_lt_u32 vcc, s2, v0; s_and_saveexec_b64 s[4:5], vcc; s_xor_b64 s[4:5], exec, s[4:5];"
        "s_andn2_saveexec_b64 s[4:5], s[4:5]; s_or_b64 exec, exec, s[4:5]; v_lshlrev_b32 v1, 2, v0; ds_read_b32 v2, v1"
    )
    assert value.origin is None
    assert (value.bits == 4 * IDS).all()


@pytest.mark.parametrize(("other_store", "is_known"), [("off, v3, off offset:12", True), ("v3, v3, off", False)])
def test_a_spilled_value_comes_back_unless_a_store_may_have_hit_it(other_store, is_known):
    _, [value] = addresses(
        f"scratch_store_dword off, v0, off offset:8; scratch_store_dword {other_store};"
        "scratch_load_dword v1, off, off offset:8; ds_read_b32 v2, v1"
    )
    assert (value.origin is None) == is_known


def test_a_scalar_spilled_to_a_lane_comes_back():
    _, [value] = addresses(
        "v_writelane_b32 v5, 48, 3; v_writelane_b32 v5, s2, 4; v_readlane_b32 s4, v5, 3; v_mov_b32 v1, s4;"
        "ds_read_b32 v2, v1"
    )
    assert value.number == 48


def test_ids_along_y_need_the_shape():
    text = "v_bfe_u32 v1, v0, 10, 10; ds_read_b32 v2, v1"
    assert addresses(text)[1][0].origin.name == "v0"
    assert (addresses(text, workgroup=(16, 8, 1))[1][0].bits == IDS // 16).all()


def test_ids_along_y_that_are_unpacked_and_never_used_do_not():
    _, [value] = addresses(
        "v_lshrrev_b32 v1, 10, v0; v_and_b32 v1, 0x3ff, v1; v_and_b32 v1, 0x3ff, v0; ds_read_b32 v2, v1"
    )
    assert (value.bits == IDS).all()


def test_an_address_keeps_the_symbol_that_it_was_made_from():
    _, [value] = addresses(
        "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, callee@rel32@lo+4; v_mov_b32 v1, s4; ds_read_b32 v2, v1"
    )
    assert [leaf.origin.name for leaf in value.leaves() if leaf.origin.reason == "symbol"] == ["callee@rel32@lo+4"]


def test_scalar_code_and_code_without_lds_do_not_load_numpy():
    script = (
        "import sys, waitkit as wk\n"
        "from waitkit.analysis.values import paths, workgroups\n"
        "from waitkit.checking.races.proof import LdsProof\n"
        "code = 's_mov_b32 s4, 0\\n.L: s_add_u32 s4, s4, 1\\ns_cmp_lt_u32 s4, 9\\ns_cbranch_scc1 .L\\ns_endpgm'\n"
        "function = wk.loads(code, 'gfx942').functions[0].replace(is_kernel=True)\n"
        "graph = paths.follow(function, {}, workgroups.workgroup_of(function))\n"
        "print(len(graph.nodes) > 2, LdsProof(function).judge().is_proved, 'numpy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "True", "False"]
