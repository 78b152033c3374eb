"""Users' rules see what the pass sees, act wherever it does, and take parameters."""

from collections import Counter

import pytest

import waitkit as wk
from waitkit.cli.main import main


@wk.rule(on="BUFFER_WBL2", at="issue")
def writeback_counts(operation):
    return {"vmcnt": "in-order"}


@wk.rule(on="BUFFER_INV", at="issue")
def invalidate_counts(operation):
    return {"vmcnt": "inv"}


@wk.rule(on="GLOBAL_LOAD_LDS*", at="issue")
def dma_skips_lgkm(operation):
    return {"lgkmcnt": None}


@wk.rule(on="barrier")
def barriers_back_off(site):
    return site.without("barrier") if site.has("late-back-off-barrier") else None


SEQUENCING = ["S_SETREG*", "S_GETREG_B32*", "S_SET_VGPR_MSB", "S_TRAP", "S_SENDMSG*", "S_BARRIER_WAIT"]


@wk.rule(on=["branch", "call", "return", "barrier", *SEQUENCING], at="issue")
def branches_drain_xcnt(operation):
    return {"xcnt": "drains"} if operation.has("xcnt") else None


@pytest.mark.parametrize(
    ("patch", "rule", "processors"),
    [
        (178316, writeback_counts, "gfx9[045]?"),
        (220694, invalidate_counts, "gfx9[45]?"),
        (179305, dma_skips_lgkm, "gfx9??"),
        (155370, barriers_back_off, "gfx1[12]??"),
        (198823, branches_drain_xcnt, "gfx1250"),
    ],
)
def test_a_patch_written_as_a_rule_gives_the_patchs_output(patch, rule, processors, corpus):
    """The other processors lack the instructions or the counter that the patch is about."""
    without = wk.policy("llvm-22").without_patch(patch)
    paths = sorted(corpus("llvm22").glob(f"*.{processors}.before.mir"))
    programs = [wk.sample(f"patch-{patch}"), *(wk.load(path) for path in paths if path.stat().st_size < 200_000)]
    for program in programs:
        patched = wk.insert(program, without.with_patch(patch)).text
        assert wk.insert(program, without.with_rule(rule)).text == patched, program.path
    assert wk.insert(programs[0], without).text != wk.insert(programs[0], without.with_rule(rule)).text


def waits(code, *rules, mcpu="gfx942", **options):
    """Each count of the output, with the line of the input that it stands before."""
    table = wk.insert(wk.loads(code, mcpu), wk.policy(rules=rules, **options)).waits
    return [(row.input_line, f"{row.counter}({row.count})", row.rule) for row in table.itertuples()]


LOADS = """\
global_load_dword v0, v[8:9], off
global_load_dword v1, v[8:9], off offset:4
ds_read_b32 v2, v8
v_add3_u32 v3, v0, v1, v2
s_endpgm
"""

LOOP = """\
global_load_dword v0, v[8:9], off
global_load_dword v1, v[8:9], off
.Lloop:
v_add_u32 v2, v0, v2
s_cbranch_scc0 .Lloop
v_mov_b32 v3, v1
s_endpgm
"""


def sites(code, mcpu="gfx942", **how):
    seen = []
    wk.insert(wk.loads(code, mcpu), wk.policy(rules=wk.rule(**how)(lambda site: seen.append(site))))
    return seen


def test_a_rule_is_asked_only_about_what_it_names():
    assert [site.line for site in sites(LOADS, on="global")] == [1, 2]
    assert [site.line for site in sites(LOADS, on=["DS_*", "S_ENDPGM"])] == [3, 5]
    assert [site.line for site in sites(LOADS, on=lambda opcode: opcode.family == "valu")] == [4]


def test_the_record_has_the_answers_that_made_the_code():
    answers = iter([{"vmcnt": 0}])
    once = wk.rule(on="ds")(lambda site: next(answers))
    assert waits(LOADS, once)[0] == (3, "vmcnt(0)", "<lambda>")


def test_it_sees_operands_producers_and_reasons():
    (site,) = sites(LOADS, on="valu")
    older, younger = site.in_flight("vmcnt")
    assert (older.needed, younger.needed, younger.instruction.modifiers["offset"]) == (1, 0, 4)
    assert (list(older.instruction.operands["vaddr"]), dict(older.instruction.events)) == (
        ["v[8:9]"],
        {"vmcnt": "vmem"},
    )
    assert list(site.uses.vector - older.holds) == ["v[1:2]"]
    reasons = {(reason.counter, reason.count, *reason.registers, reason.producer.line) for reason in site.reasons}
    assert reasons == {("vmcnt", 1, "v0", 1), ("vmcnt", 0, "v1", 2), ("lgkmcnt", 0, "v2", 3)}


def test_it_drops_one_reason_and_keeps_the_others():
    def ignore_v1(site):
        return site.without(*(reason for reason in site.reasons if "v1" in reason.registers))

    assert [count for _, count, _ in waits(LOADS, ignore_v1)] == ["vmcnt(1)", "lgkmcnt(0)"]


def test_it_sees_blocks_and_loops():
    (end,) = sites(LOOP, at="preheader")
    loop = end.next_loop
    assert (end.loop, loop.preheader, loop.depth, loop.parent) == (None, end.basic_block, 1, None)
    assert [operation.line for operation in loop.instructions] == [4, 5]
    assert set(loop.header.predecessors) == {end.basic_block, loop.header}
    assert len({site.block for site in sites(LOOP, at="block-end")}) == 3


@wk.rule(at="preheader", choices={"slack": range(2)})
def flush(end, slack=0):
    return {"vmcnt": slack}


def test_it_acts_in_a_preheader_with_a_parameter():
    assert [found[1:] for found in waits(LOOP, flush)] == [("vmcnt(0)", "flush")]
    assert [found[1:] for found in waits(LOOP, flush, slack=1)] == [("vmcnt(1)", "flush"), ("vmcnt(0)", "raw")]


STORING_LOOP = """\
bb.0:
  $vgpr0 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 0, 0, implicit $exec
bb.1:
  successors: %bb.1, %bb.2
  GLOBAL_STORE_DWORD $vgpr8_vgpr9, $vgpr0, 0, 0, implicit $exec
  S_CBRANCH_SCC1 %bb.1, implicit $scc
bb.2:
  S_ENDPGM 0
"""


def test_it_can_take_the_built_in_flush_away():
    program = wk.loads(STORING_LOOP, "gfx900")
    no_flush = wk.rule(at="preheader")(lambda end: end.without("preheader-flush"))
    assert "preheader-flush" in set(wk.insert(program).waits.rule)
    assert wk.insert(program, wk.policy(rules=no_flush)).text == wk.insert(program, "safe,preheader_flush=false").text


def test_the_newest_names_of_counters_serve_an_older_processor():
    code = "s_load_dword s0, s[2:3], 0\nglobal_store_dword v[0:1], v2, off\ns_endpgm\n"
    rule = wk.rule(on="store")(lambda site: {"kmcnt": 0} if site.in_flight("kmcnt") and site.pending["kmcnt"] else None)
    assert waits(code, rule) == [(2, "lgkmcnt(0)", "<lambda>")]
    with pytest.raises(wk.WaitkitError, match="two answers for lgkmcnt on gfx942"):
        waits(code, lambda site: {"dscnt": 1, "kmcnt": 0})


def test_it_acts_after_an_instruction():
    drain = wk.rule(on="ds", at="after")(lambda site: {"lgkmcnt": site.pending["lgkmcnt"] - 1})
    assert (4, "lgkmcnt(0)", "<lambda>") in waits(LOADS, drain)


def test_an_operation_that_returns_out_of_order_leaves_only_zero():
    unordered = wk.rule(on="global", at="issue")(lambda operation: {"vmcnt": "out-of-order"})
    assert [count for _, count, _ in waits(LOOP)] == ["vmcnt(1)", "vmcnt(0)"]
    assert [count for _, count, _ in waits(LOOP, unordered)] == ["vmcnt(0)"]


ALIASING = """\
--- |
  define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) noalias %c) { ret void }
...
---
name: k
body: |
  bb.0:
    $sgpr4 = S_LOAD_DWORD_IMM $sgpr0_sgpr1, 0, 0 :: (load (s32) from %ir.a, addrspace 1)
    GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec :: (store (s32) into %ir.c, addrspace 1)
    DS_WRITE_B32_gfx9 $vgpr0, $vgpr1, 0, 0, implicit $exec
    GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec :: (store (s32) into %ir.b, addrspace 1)
    GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 0, implicit $exec
    S_ENDPGM 0
...
"""


def test_it_asks_whether_two_accesses_may_alias():
    found = [site.may_alias(site.in_flight("lgkmcnt")[0].instruction) for site in sites(ALIASING, on="store")]
    assert found == [False, False, True, True]


def test_parameters_are_varied_like_options():
    program, policy = wk.loads(LOOP, "gfx942"), wk.policy(rules=flush)
    names = ["safe", "safe,rule=flush", "safe,rule=flush,slack=1"]
    assert list(wk.compare(program, ["safe", policy], grid={"slack": [0, 1]}).policies) == names
    assert set(wk.tune(program, policy=policy, options="slack").tried.policy) == set(names[1:])
    explorer = wk.explore(program, policy)
    explorer.controls["slack"].value = 1
    assert explorer.policy == eval(explorer.policy.python) == policy.with_options(slack="1")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: wk.rule(on="stor"), "did you mean 'store'"),
        (lambda: wk.rule(at="pre-header"), "did you mean 'preheader'"),
        (lambda: wk.rule(on="ds", at="block-end"), "takes no `on`"),
        (lambda: wk.rule(lambda site, barrier=1: None), "has the name of an option"),
        (lambda: wk.rule(lambda site, depth: None), "needs a default"),
        (lambda: wk.policy(rules=flush, slak=1), "did you mean 'slack'"),
        (lambda: wk.policy(rules=flush, slack="some"), "slack takes a value like 0"),
        (lambda: waits(LOADS, lambda site: site.without("war")), "unknown rule 'war'"),
        (lambda: waits(LOADS, wk.rule(at="issue")(lambda _: {"vmcnt": "inorder"})), "did you mean 'in-order'"),
        (lambda: wk.policy().with_patch(220358), "not built in.*your own rule"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(wk.WaitkitError, match=cause):
        make()


RULES = """\
import waitkit as wk

def _counts(slack):
    return {"vmcnt": slack}

@wk.rule(at="preheader", choices={"slack": [0, 1]})
def flush(end, slack=0):
    return _counts(slack)
"""


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.py").write_text(RULES)
    (tmp_path / "k.s").write_text('.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n' + LOOP)
    return tmp_path


def test_rules_on_the_command_line(in_folder, capsys):
    assert main(["insert", "k.s", "--rules", "rules.py", "--set", "slack=1"]) == 0
    assert "vmcnt(1)\n.Lloop" in capsys.readouterr().out
    assert main(["compare", "k.s", "--rules", "rules.py", "--grid", "slack", "--format", "csv"]) == 0
    assert Counter("rule=flush" in row for row in capsys.readouterr().out.splitlines()[1:]) == {False: 1, True: 2}
    assert main(["diff", "k.s", "--rules", "rules.py", "--table", "changes"]) == 0
    assert "flush" in capsys.readouterr().out
    assert main(["insert", "k.s", "--rules", "rules.py", "-o", "rules.py"]) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("def f(:\n", "rules.py:1: not valid Python"),
        ("x = 1\n\n1 / 0\n", "rules.py:3: ZeroDivisionError"),
        ("import sys\nsys.exit(0)\n", "rules.py:2: SystemExit"),
        ("x = 1\n", "rules.py: this file defines no rule"),
    ],
)
def test_a_bad_file_of_rules(text, said, in_folder, capsys):
    (in_folder / "rules.py").write_text(text)
    assert main(["insert", "k.s", "--rules", "rules.py"]) == 2
    assert said in capsys.readouterr().err
