"""The pass on finished code: it adds missing waits, keeps the author's, and explains them."""

import pytest

import waitkit as wk
from waitkit.api.run import as_written

LOADS = "global_load_dword v0, v[8:9], off\nglobal_load_dword v1, v[8:9], off offset:4\n"


def waited(text, **options):
    return wk.insert(wk.loads(text, "gfx942"), **options).text


def test_missing_waits_are_added_and_the_authors_stay():
    before = LOADS + "s_waitcnt lgkmcnt(0) ; mine\n  v_mov_b32 v2, v0\ns_waitcnt vmcnt(0)\nv_mov_b32 v2, v1\n"
    assert waited(before) == before.replace("  v_mov", "  s_waitcnt vmcnt(1)\n  v_mov")


def test_an_existing_wait_has_its_producer_consumer_and_weakest_count():
    text = LOADS + "s_waitcnt vmcnt(0)\ns_nop 0\nv_mov_b32 v2, v0\ns_waitcnt vmcnt(0)\nv_mov_b32 v2, v1\n"
    run = as_written(wk.loads(text, "gfx942"))
    assert run.text == text
    assert run.waits.loc[0, ["rule", "register", "producer_line", "consumer_line", "weakest"]].tolist() == [
        *("raw", "v0", 1, 5, 1)
    ]
    assert "vmcnt(1) would do" in run.explain(line=3)


def test_the_weakest_count_serves_every_later_use():
    text = LOADS + "s_waitcnt vmcnt(0)\nv_mov_b32 v2, v0\nv_mov_b32 v2, v1\n"
    assert as_written(wk.loads(text, "gfx942")).waits[["consumer_line", "weakest"]].values.tolist() == [[5, 0]]


def test_rederive_replaces_a_register_wait():
    uses = "v_mov_b32 v2, v0\nv_mov_b32 v2, v1\n"
    expected = "s_waitcnt vmcnt(1)\nv_mov_b32 v2, v0\ns_waitcnt vmcnt(0)\nv_mov_b32 v2, v1\n"
    assert waited(LOADS + "s_waitcnt vmcnt(0)\n" + uses, rederive=True) == LOADS + expected


@pytest.mark.parametrize(
    "text",
    [
        LOADS + "s_waitcnt vmcnt(0)\nv_mov_b32 v2, v0\ns_barrier\nv_mov_b32 v2, v1\n",
        LOADS + "s_waitcnt vmcnt(0)\nbuffer_inv sc1\nv_add_u32 v2, v0, v1\n",
        "global_store_dword v[8:9], v5, off\n" + LOADS + "s_waitcnt vmcnt(0)\nv_mov_b32 v2, v0\nv_mov_b32 v2, v1\n",
        "ds_write_b32 v0, v1\ns_waitcnt lgkmcnt(0)\ns_barrier\n",
    ],
)
def test_rederive_leaves_what_may_be_a_fence(text):
    assert waited(text, rederive=True) == text


@pytest.mark.parametrize(
    ("mcpu", "observer"),
    [
        ("gfx1100", "s_getreg_b32 s1, hwreg(HW_REG_SHADER_CYCLES)"),
        ("gfx1201", "s_getreg_b32 s1, hwreg(HW_REG_SHADER_CYCLES_LO)"),
        ("gfx1250", "s_get_shader_cycles_u64 s[0:1]"),
        ("gfx1100", "s_sendmsg_rtn_b64 s[0:1], sendmsg(MSG_RTN_GET_REALTIME)"),
        ("gfx942", "s_memtime s[0:1]"),
        ("gfx942", "s_memrealtime s[0:1]"),
        ("gfx942", "s_getreg_b32 s1, hwreg(HW_REG_IB_STS)"),
        ("gfx942", "s_setreg_b32 hwreg(HW_REG_MODE), s1"),
        ("gfx942", "s_ttracedata"),
        ("gfx942", "s_incperflevel 1"),
        ("gfx942", "s_setprio 1"),
        ("gfx942", "s_trap 2"),
        ("gfx942", "s_sethalt 1"),
        ("gfx942", "s_wakeup"),
        ("gfx942", "s_icache_inv"),
        ("gfx1100", "v_movrels_b32 v9, v8"),
        ("gfx1201", "s_get_barrier_state s1, -1"),
        ("gfx1100", "exp mrt0 v8, v8, v8, v8"),
    ],
)
def test_rederive_moves_no_wait_past_an_instruction_that_depends_on_it(mcpu, observer):
    wait = "s_wait_loadcnt 0x0" if mcpu.startswith("gfx12") else "s_waitcnt vmcnt(0)"

    def stays_before(instruction):
        code = f"global_load_dword v1, v[2:3], off\n{wait}\n{instruction}\nv_mov_b32 v0, v1\ns_endpgm\n"
        return f"{wait}\n{instruction}\n" in wk.insert(wk.loads(code, mcpu), rederive=True).text

    assert stays_before(observer)
    assert not stays_before("s_mov_b32 s1, 0")


def test_each_hazard_that_is_an_error_is_mended():
    names = [name for name in wk.samples()["name"].unique() if name.endswith(".bad")]
    broken = [program for program in map(wk.sample, names) if wk.check(program).verdict == "unsafe"]
    assert len(broken) >= 10
    verdicts = {program.path: wk.check(wk.loads(wk.insert(program).text)).verdict for program in broken}
    assert verdicts.pop("sample:loop-carried-lds-fence.bad") == "not proved"  # it never sets its addresses
    assert set(verdicts.values()) == {"safe"}


@pytest.mark.parametrize("part", range(4))
def test_rederived_compiler_output_is_safe(corpus, part):
    for path in sorted(corpus("asm").iterdir())[part::16]:
        run = wk.insert(wk.load(path), rederive=True)
        output, original = wk.check(wk.loads(run.text)), wk.check(path)
        # The source of `lds_dma_scoped` lacks a barrier, which no wait makes up for.
        assert bool(run.missing_barriers) == path.name.startswith("lds_dma_scoped"), path.name
        assert (output.verdict == "unsafe") == bool(run.missing_barriers), path.name
        # No wait closes a gap, and none may open one.
        assert set(output.unchecked.kind) <= set(original.unchecked.kind), path.name
        assert set(output.findings.rule) <= set(original.findings.rule), path.name


def test_a_callee_gets_its_entry_wait_once():
    callee = ".type f,@function\nf:\n{}v_mov_b32 v0, v1\ns_setpc_b64 s[30:31]\n"
    whole = callee.format("s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\n")
    assert waited(callee.format("")) == waited(whole) == whole


DMA = "global_load_lds_dword v[0:1], off\n"
MARKED = f"{DMA}; asyncmark\n{DMA}; asyncmark\n; wait_asyncmark(1)\n{{}}ds_read_b32 v2, v3\n"


def test_a_mark_gets_its_wait_and_explains_it():
    assert waited(MARKED.format("")) == MARKED.format("s_waitcnt vmcnt(1)\n")
    waits = as_written(wk.loads(MARKED.format("s_waitcnt vmcnt(0)\n"), "gfx942")).waits
    assert waits[["rule", "producer_line", "consumer_line", "weakest"]].values.tolist() == [["async-mark", 1, 5, 1]]


def test_a_write_back_claims_the_wait_before_its_store():
    text = f"{LOADS}buffer_wbl2 sc1\ns_waitcnt vmcnt(0)\nglobal_store_dword v[8:9], v0, off sc1\n"
    assert as_written(wk.loads(text, "gfx942")).waits[["rule", "weakest"]].values.tolist() == [["writeback", 0]]


def test_a_dma_gets_its_wait_state():
    assert waited(f"s_mov_b32 m0, s0\n; asyncmark\n{DMA}") == f"s_mov_b32 m0, s0\n; asyncmark\ns_nop 0\n{DMA}"


@pytest.mark.parametrize("switch", ["s_setreg_imm32_b32 hwreg(26), 2", "s_setreg_b32 hwreg(26, 0, 2), s0"])
def test_any_switch_to_expert_mode_counts(switch):
    program = wk.loads(f"{switch}\nv_mov_b32 v0, 0\nds_load_b32 v1, v0\n", "gfx1201")
    assert wk.insert(program).waits.counter.tolist() == ["va_vdst"]


def test_explain_does_not_claim_a_missing_wait():
    assert "`insert` would add" in as_written(wk.loads(LOADS + "v_mov_b32 v2, v0\n", "gfx942")).explain(line=3)


@pytest.mark.parametrize(
    ("gds", "nop"), [("ds_ordered_count v1, v0 offset:772 gds", "s_nop 0\n"), ("ds_gws_init v0 gds", "")]
)
def test_the_end_does_not_follow_the_authors_wait_for_gds(gds, nop):
    run = wk.insert(wk.loads(f"{gds}\ns_waitcnt lgkmcnt(0)\ns_endpgm\n", "gfx1030"))
    assert run.text == f"{gds}\ns_waitcnt lgkmcnt(0)\n{nop}s_endpgm\n"
    assert wk.check(run).safe
    assert wk.insert(run).text == run.text


def test_a_mark_in_assembly_is_no_instruction_under_any_policy():
    program = wk.loads("s_nop 0\n; asyncmark\n; wait_asyncmark(0)\ns_endpgm\n", "gfx950")
    assert wk.insert(program, "llvm-22").functions.instructions.item() == 2
    functions = wk.compare(program, patch=189981).functions
    assert (functions.cycles.nunique(), functions.changed.any()) == (1, False)
