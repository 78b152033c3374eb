"""The pass follows calls outside the calling convention. In these texts `+` marks a line that it must add."""

import random
import re

import pytest

import waitkit as wk
from waitkit.api.run import TABLES, as_written

LOAD, USE, WAIT = "global_load_dword v1, v[2:3], off", "v_mov_b32 v0, v1", "s_waitcnt vmcnt(0)"
OTHER = "global_load_dword v4, v[2:3], off"
CALL, RETURN = "s_call_b64 s[4:5], {sub}", "s_setpc_b64 s[4:5]"
DRAIN = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"

labels = pytest.mark.parametrize("sub", [".Lsub", "sub"])


def code(sub, caller, routine):
    return "\n".join(["k:", *caller, "s_endpgm", "{sub}:", *routine, RETURN, ""]).format(sub=sub)


def expect(marked, mcpu="gfx942"):
    before, after = re.sub(r"(?m)^\+.*\n", "", marked), marked.replace("\n+", "\n")
    assert wk.insert(wk.loads(before, mcpu)).text == after
    assert wk.insert(wk.loads(after, mcpu)).text == after


@labels
@pytest.mark.parametrize(
    ("caller", "routine"),
    [
        ([LOAD, CALL, "+" + WAIT, USE], []),
        ([LOAD, CALL], ["+" + WAIT, USE]),
        ([CALL, "+" + WAIT, USE], [LOAD]),
        ([LOAD, CALL, "+s_waitcnt vmcnt(1)", USE], [OTHER]),
        ([LOAD, CALL, USE], [WAIT]),
        ([CALL, USE, LOAD, CALL, "+" + WAIT, USE], []),
        ([LOAD, OTHER, CALL, LOAD, CALL], ["+" + WAIT, USE]),
        ([LOAD, CALL, "ds_read_b32 v1, v2", CALL], ["+s_waitcnt vmcnt(0) lgkmcnt(0)", USE]),
        ([CALL, "s_endpgm", ".Lunreached:", LOAD, "+" + WAIT, USE], []),
    ],
)
def test_the_waits(sub, caller, routine):
    expect(code(sub, caller, routine))


def test_kernels_share_a_subroutine():
    kernel = ".type {0},@function\n{0}:\n{1}\ns_endpgm\n".format
    call = CALL.format(sub=".Lsub")
    for second in (f"{LOAD}\n{OTHER}\n{call}", f"{LOAD}\n+{WAIT}\n{USE}"):
        expect(kernel("a", f"{LOAD}\n{call}") + kernel("b", second) + f".Lsub:\n+{WAIT}\n{USE}\n{RETURN}\n")


def test_a_recursive_function_waits_as_the_convention_says():
    recursion = ["s_cbranch_scc0 .Lout", CALL, ".Lout:"]
    expect(code("sub", [CALL], ["+" + DRAIN, *recursion, LOAD, "+" + WAIT]))


def test_an_interpolation_keeps_its_lowest_count():
    first, second = (f"lds_param_load v{n}, attr0.x" for n in (1, 2))
    routine = ["v_interp_p10_f32 v0, v1, v3, v1 wait_exp:7"]
    text = code("sub", [first, second, CALL, WAIT + " expcnt(0)", first, CALL], routine)
    assert "wait_exp:7" not in (output := wk.insert(wk.loads(text, "gfx1100")).text)
    assert wk.check(wk.loads(output, "gfx1100")).safe


@labels
def test_a_wait_is_explained_across_the_call(sub):
    columns = ["line", "rule", "producer_line", "consumer_line", "weakest"]
    after = as_written(wk.loads(code(sub, [CALL, WAIT, USE], [LOAD, OTHER]), "gfx942"))
    assert after.waits[columns].values.tolist() == [[3, "raw", 7, 4, 1]]
    assert f"from line 7: {LOAD}\n    younger on vmcnt: line 8" in after.explain(line=3)
    assert "at line 3 waits for this instruction" in after.explain(line=7)
    inside = as_written(wk.loads(code(sub, [LOAD, CALL, USE, CALL], [WAIT]), "gfx942"))
    assert inside.waits[columns].values.tolist() == [[8, "raw", 2, 4, 0]]


@labels
def test_a_new_wait_names_the_call_that_needs_most(sub):
    run = wk.insert(wk.loads(code(sub, [LOAD, OTHER, CALL, LOAD, CALL], [USE]), "gfx942"))
    assert run.waits[["line", "count", "producer_line", "consumer_line"]].values.tolist() == [[9, 0, 5, 10]]
    assert run.decisions.query("line == 9")[["count", "action"]].values.tolist() == [[1, "merged"], [0, "inserted"]]
    assert run.in_flight[["line", "pending"]].values.tolist()[:2] == [[2, 1], [3, 2]]


@labels
def test_rederive_keeps_what_any_call_needs(sub):
    def rederived(caller, routine):
        return wk.insert(wk.loads(code(sub, caller, routine), "gfx942"), rederive=True).text

    moved = code(sub, [CALL, "s_waitcnt vmcnt(1)", USE, WAIT, "v_mov_b32 v0, v4"], [LOAD, OTHER])
    assert rederived([CALL, WAIT, USE, "v_mov_b32 v0, v4"], [LOAD, OTHER]) == moved
    store = "global_store_dword v[2:3], v6, off"
    for fence in (
        ([store, CALL, "s_barrier", LOAD, CALL, USE], [WAIT, "v_mov_b32 v7, v8"]),
        ([CALL, LOAD, WAIT, "v_mov_b32 v7, v8", USE], [store]),
    ):
        assert rederived(*fence) == code(sub, *fence)


def random_code(rng, mcpu):
    is_split = mcpu.startswith("gfx12")
    names = [rng.choice([".Lsub", "sub"]) + str(n) for n in range(3)]
    names.sort()  # a local label belongs to the function before it
    shapes = [
        *("global_load_dword v{0}, v[8:9], off", "global_store_dword v[8:9], v{0}, off", "ds_read_b32 v{0}, v8"),
        *("flat_load_dword v{0}, v[8:9]", "s_load_dword s2{0}, s[0:1], 0", "v_mov_b32 v{0}, v{1}"),
        *("v_mov_b32 v{0}, s2{1}", "s_wait_loadcnt {0}" if is_split else "s_waitcnt vmcnt({0})"),
    ]
    lines = []
    for depth, name in enumerate(["k", *names]):
        calls = [f"s_call_b64 s[{2 * n + 4}:{2 * n + 5}], {names[n]}" for n in range(depth, 3)]
        choices = [*shapes, *calls, *calls, f"s_cbranch_scc0 .Lat{depth}"]
        body = [rng.choice(choices).format(rng.randrange(3), rng.randrange(3)) for _ in range(rng.randrange(1, 8))]
        for line in (f".Lat{depth}:", *calls[:1]):
            body.insert(rng.randrange(len(body) + 1), line)
        lines += [f"{name}:", *body, f"s_setpc_b64 s[{2 * depth + 2}:{2 * depth + 3}]" if depth else "s_endpgm"]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx1030", "gfx1201", "gfx1250"])
def test_random_output_is_safe_and_final(mcpu):
    for seed in range(20):
        text = random_code(random.Random(seed), mcpu)
        run = wk.insert(wk.loads(text, mcpu))
        output = wk.loads(run.text, mcpu)
        assert wk.check(output).safe, text
        assert wk.insert(output).text == run.text, text
        assert wk.check(wk.loads(wk.insert(output, rederive=True).text, mcpu)).safe, text
        assert all(getattr(run, table) is not None for table in (TABLES if seed < 5 else ()))
