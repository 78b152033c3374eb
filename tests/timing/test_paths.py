import pytest
from pytest import approx

import waitkit as wk
from waitkit.support.errors import WaitkitError
from waitkit.timing.simulation.simulator import simulate

LOAD = "global_load_dword v2, v[0:1], off\n"
ALU = "v_add_u32 v9, v8, v8\n"
END = "s_endpgm\n"
WIDE = "s_mov_b64 s[4:5], 0\ns_movk_i32 s6, 0x1400\n"
WIDE_STEP = "s_add_u32 s4, s4, 0x400\ns_addc_u32 s5, s5, 0\n"
DIAMOND = f".Ltop:\ns_cbranch_scc1 .Lelse\n{ALU}s_branch .Ljoin\n.Lelse:\n{3 * ALU}.Ljoin:\n"
TO_VCC = "s_cselect_b64 s[6:7], -1, 0\ns_and_b64 vcc, exec, s[6:7]"


def executions(result, *names):
    by_block = {row["block"]: row["executions"] for row in result.rows("instructions")}
    return [by_block[name] for name in names]


@pytest.mark.parametrize(
    ("start", "body", "branch", "trips"),
    [
        ("s_mov_b32 s4, 0", "s_add_i32 s4, s4, 1\ns_cmp_lt_u32 s4, 100", "scc1", 100),
        ("s_mov_b32 s4, 0", "s_cmp_lt_u32 s4, 100\ns_add_i32 s5, s4, 1", "scc1", 1),
        ("s_mov_b32 s4, 0", "s_add_i32 s4, s4, 3\ns_cmp_gt_i32 s4, 100", "scc0", 34),
        ("s_movk_i32 s4, 0xffc0", "s_addk_i32 s4, 0x40\ns_cmpk_lg_i32 s4, 0x400", "scc1", 17),
        ("s_mov_b32 s4, 50", "s_sub_u32 s4, s4, 1\ns_cmp_eq_u32 s4, 0", "scc0", 50),
        ("s_mov_b32 s4, 50", "s_add_i32 s4, s4, -2\ns_cmp_lt_i32 0, s4", "scc1", 25),
        ("s_mov_b64 s[4:5], 0", "s_add_u32 s4, s4, 16\ns_addc_u32 s5, s5, 0\ns_cmp_lg_u64 s[4:5], 64", "scc1", 4),
        (WIDE + "s_mov_b32 s7, 1", f"{WIDE_STEP}s_cmp_lg_u64 s[4:5], s[6:7]", "scc1", 2**22 + 5),
        ("s_mov_b32 s4, 0", "s_addc_u32 s4, s4, 1\ns_cmp_lt_u32 s4, 100", "scc1", None),
        ("s_mov_b64 s[4:5], 64", "s_add_i32 s4, s4, -4\ns_cmp_lg_u64 s[4:5], 0", "scc1", 16),
        (WIDE, f"{WIDE_STEP}s_cmp_lg_u64 s[4:5], s[6:7]", "scc1", None),
        ("s_mov_b64 s[4:5], 64", "s_add_u32 s4, s4, -2\ns_addc_u32 s5, s5, -1\ns_cmp_lg_u64 s[4:5], 0", "scc1", 32),
        ("s_mov_b64 s[4:5], -8", "s_add_u32 s4, s4, 1\ns_addc_u32 s5, s5, 0\ns_cmp_eq_u64 s[4:5], 0", "scc0", 8),
        ("s_mov_b32 s4, 0\ns_mov_b32 s6, 1000000000", "s_add_i32 s4, s4, 1\ns_cmp_lt_u32 s4, s6", "scc1", 10**9),
        ("s_mov_b32 s4, 0", "s_add_i32 s4, s4, 1\ns_cmp_lt_u32 s4, s6", "scc1", None),
        ("s_mov_b32 s4, 0", "s_add_i32 s4, s4, 2\ns_cmp_lg_u32 s4, 7", "scc1", None),
        ("s_mov_b32 s5, 1\ns_mov_b32 s4, s5\ns_mov_b32 s5, 7", "s_add_i32 s4, s4, 1\ns_cmp_lt_u32 s4, 50", "scc1", 49),
        ("s_mov_b32 s9, 20\ns_mov_b64 s[4:5], s[8:9]", "s_add_i32 s5, s5, 1\ns_cmp_lt_u32 s5, 50", "scc1", 30),
        ("s_mov_b32 s4, s5\ns_mov_b32 s5, 0", "s_add_i32 s4, s4, 1\ns_cmp_lt_u32 s4, 50", "scc1", None),
        ("s_mov_b32 s4, 1", "s_lshl_b32 s4, s4, 1\ns_cmp_lt_u32 s4, 64", "scc1", 6),
        ("s_mov_b32 s4, 0", f"s_add_i32 s4, s4, 1\ns_cmp_lt_u32 s4, 90\n{TO_VCC}", "vccnz", 90),
        ("s_mov_b64 s[4:5], exec", "s_lshr_b64 s[4:5], s[4:5], 1", "scc1", None),
        ("s_mov_b32 s4, 3", "s_mul_i32 s4, s4, 3\ns_cmp_lg_u32 s4, 2", "scc1", None),
    ],
)
def test_trip_counts_are_read_from_the_code(paper, start, body, branch, trips):
    (loop,) = paper(f"{start}\n.L:\n{body}\ns_cbranch_{branch} .L\n{END}").rows("loops")
    assert (loop["trips"], loop["trips_source"]) == ((trips, "code") if trips else (8, "default"))


def test_one_number_sets_the_open_trip_counts_and_a_name_sets_any(paper):
    text = "s_mov_b32 s4, 0\n.La:\ns_add_i32 s4, s4, 1\ns_cmp_lt_u32 s4, 5\ns_cbranch_scc1 .La\n"
    text += f".Lb:\ns_cbranch_vccz .Lb\n{END}"
    assert executions(paper(text, trips=30), ".La", ".Lb") == [5, 30]
    assert executions(paper(text, trips={".La": 2.5}), ".La", ".Lb") == [2.5, 8]
    with pytest.raises(WaitkitError, match=r"unknown loop header '\.Lc'; did you mean"):
        paper(text, trips={".Lc": 2})


def test_the_only_exit_of_a_loop_takes_no_probability(paper):
    with pytest.raises(WaitkitError, match="only exit of a loop, set its trips"):
        paper(f".L:\n{ALU}s_cbranch_vccz .L\n{END}", branches={".L": 0.1})


def test_a_billion_trips_are_no_more_work_than_a_hundred(paper):
    text = f".L:\n{LOAD}s_waitcnt vmcnt(0)\ns_cbranch_scc1 .L\n{END}"
    few, many = (paper(text, trips=trips).estimates[0] for trips in (100, 10**9))
    assert len(few.visits) == len(many.visits)
    assert many.cycles == approx(520e9)


@pytest.mark.parametrize("in_flight", [0, 1, 2, 3, 6])
def test_a_pipelined_loop_scales_to_what_all_its_iterations_give(paper, in_flight):
    text = f".L:\n{LOAD}s_waitcnt vmcnt({in_flight})\n{5 * ALU}s_cbranch_scc1 .L\n{END}"
    (scaled,) = paper(text, trips=840).estimates
    unrolled = [(scaled.lowered[0].steps, 1.0)] * 840 + [scaled.visits[-1]]
    assert scaled.cycles == approx(simulate(unrolled, scaled.conditions(scaled.scenario)).cycles, rel=0.01)


def test_branches_go_the_way_with_the_most_work_unless_set(paper):
    assert executions(paper(DIAMOND + END), ".Lelse", ".Ljoin") == [1, 1]
    assert executions(paper(DIAMOND + END, branches=0.25), ".Lelse", ".Ljoin") == [0.25, 1]
    never, always, mixed = (paper(DIAMOND + END, branches={".Ltop": p}).estimates[0].cycles for p in (0, 1, 0.25))
    assert (never, always, mixed) == approx((8 + 4 + 20 + 4, 20 + 12 + 4, 0.75 * never + 0.25 * always))


def test_waits_do_not_choose_the_path(paper):
    assert executions(
        paper(DIAMOND.replace("s_branch", 9 * "s_waitcnt vmcnt(0)\ns_nop 0\n" + "s_branch") + END), ".Lelse"
    ) == [1]


def test_probabilities_hold_inside_loops_however_many_routes_there_are(paper):
    body = "".join(DIAMOND.replace(".L", f".L{n}") for n in range(20))
    chances = {f".L{n}top": n / 23 for n in range(20)}
    for count in (3, 20):
        used = dict(list(chances.items())[:count])
        result = paper(f"{body}s_cbranch_vccz .L0top\n{END}", trips=10, branches=used)
        assert executions(result, *(f".L{n}else" for n in range(count))) == approx([10 * p for p in used.values()])


def test_a_deep_nest_stays_linear_and_keeps_its_counts(paper):
    depth = 300
    text = "".join(f".L{n}:\n{LOAD}" for n in range(depth))
    result = paper(text + "".join(f"s_cbranch_scc1 .L{n}\n" for n in reversed(range(depth))) + END)
    assert executions(result, ".L2", f".L{depth - 1}") == approx([8**3, 8**8])
    assert len(result.estimates[0].visits) < 10 * depth
    with pytest.raises(WaitkitError, match="multiply to more than"):
        paper(text + "".join(f"s_cbranch_scc1 .L{n}\n" for n in reversed(range(depth))) + END, trips=10**9)


def test_an_endless_loop_runs_its_trips(paper):
    assert executions(paper(f".L:\n{ALU}s_branch .L\n", trips=5), ".L") == [5]


def function(name, body):
    return f".type {name},@function\n{name}:\n{body}s_setpc_b64 s[30:31]\n"


def call(name):
    address = f"s_add_u32 s4, s4, {name}@rel32@lo+4\ns_addc_u32 s5, s5, {name}@rel32@hi+12\n"
    return f"s_getpc_b64 s[4:5]\n{address}s_swappc_b64 s[30:31], s[4:5]\n"


def test_a_call_costs_its_callee(paper):
    text = function("leaf", LOAD + "s_waitcnt vmcnt(0)\n") + function("caller", call("leaf"))
    leaf, caller = paper(text).estimates
    assert caller.range == approx([cycles + 16 + 20 for cycles in leaf.range])
    assert paper(text, function="caller").functions["cycles"].item() == approx(caller.cycles)


def test_a_callee_shares_the_machine_as_its_caller_does():
    text = function("leaf", 64 * LOAD + "s_waitcnt vmcnt(0)\n") + function("caller", call("leaf"))
    leaf, caller = wk.cycles(wk.loads(text, "gfx942"), waves_per_simd=8).estimates
    assert leaf.cycles < caller.cycles < 1.05 * leaf.cycles


def test_what_cannot_be_followed_is_named(paper):
    body = call("elsewhere") + call("again") + "s_swappc_b64 s[30:31], s[8:9]\n"
    result = paper(function("again", body) + ".type jump,@function\njump:\ns_setpc_b64 s[6:7]\n")
    assert list(result.not_costed["what"]) == ["call to elsewhere", "call to again", "indirect call", "indirect branch"]
    assert "not costed: call to elsewhere (again, line 6)" in result.notes[-1]
