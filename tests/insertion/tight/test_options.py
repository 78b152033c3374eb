"""Each way to wait less, alone, with the expected edits beside the code; and where each must do nothing."""

import pytest

import waitkit as wk
from tests.insertion.tight.cases import DMA, GLOBAL_LOAD, GLOBAL_STORE, HIDDEN_STATE, LDS_LOAD, LDS_STORE, SPARING_CASES
from tests.oracle.cases import case
from waitkit.formats.mir.reader import read_mir
from waitkit.insertion.policy.options import ASSUMED, PROVED


def run_on(text, policy="safe", **options):
    return wk.insert(read_mir(case(text).mir, "case.mir"), wk.policy(policy, **options))


def assert_edits(text, **options):
    run = run_on(text, **options)
    assert case(text).actual(lambda setup, mir: run.text) == case(text).expected
    checked = wk.check(run)
    # Most cases never set their LDS addresses, so only one wave can be proved, and the declaration is for such code.
    is_safe = checked.safe or wk.check(run, workgroup_size=64).safe
    assert checked.findings.empty and (is_safe or options.get("disjoint_lds_dma"))
    return run


RULES = {
    "sink_consumers": "sink-consumer",
    "hoist_loads": "hoist-load",
    "partial_lds_counts": "partial-lds-count",
    "fence_skips_scratch": "fence-skips-scratch",
    "partial_preheader_flush": "partial-preheader-flush",
    "hoist_repeated_waits": "hoist-repeated-wait",
    "prove_lds_dma": "proved-lds-dma",
    "disjoint_lds_dma": "disjoint-lds-dma",
    "quiet_barriers": "quiet-barrier",
}


@pytest.mark.parametrize("option", [*PROVED, *ASSUMED])
def test_an_option_changes_its_case_under_its_own_rule(option):
    run = assert_edits(SPARING_CASES[option], **{option: True})
    assert run.text != run_on(SPARING_CASES[option]).text
    assert set(run.decisions.rule) & set(RULES.values()) == {RULES[option]}
    assert run.program.assumptions == ((ASSUMED[option],) if option in ASSUMED else ())


@pytest.mark.parametrize("option", ASSUMED)
def test_a_declared_result_fails_the_check_without_its_declaration(option):
    run = run_on(SPARING_CASES[option], **{option: True})
    assert ASSUMED[option] in wk.check(run).summary
    assert "fence" in set(wk.check(run.program.replace(assumptions=())).findings.rule)


def test_tight_declares_nothing():
    assert not any(getattr(wk.policy("tight"), option) for option in ASSUMED)


@pytest.mark.parametrize(
    "obstacle",
    [
        "SCHED_BARRIER 0",
        "S_BARRIER",
        "S_SETPRIO 1",
        "S_WAITCNT lgkmcnt(0)",
        "$exec = S_MOV_B64 -1",
        "S_SETREG_IMM32_B32 0, 1, implicit-def $mode, implicit $mode",
        'INLINEASM &"s_nop 0", 1',
        f"global_store v5 {GLOBAL_STORE}",
        "ds_read v5 :: (volatile load (s32), addrspace 3)",
        "v30 = V_READFIRSTLANE_B32 v29, implicit $exec\nS_NOP 0",
    ],
)
def test_a_load_stays_behind(obstacle):
    text = f"gfx942\nwrite v1\nwrite v2\n{obstacle}\nglobal_load v0 {GLOBAL_LOAD}\nS_NOP 0\nread v0"
    lines = [line for line in run_on(text, "tight").text.splitlines() if line.startswith("    ")]
    before_load = lines[: next(index for index, line in enumerate(lines) if "GLOBAL_LOAD" in line)]
    assert case(text).expected[3] in [line.partition(" :: ")[0].strip() for line in before_load]


@pytest.mark.parametrize(
    "obstacle",
    [*HIDDEN_STATE, "S_BARRIER", "SCHED_BARRIER 0", "S_SETPRIO 1", "S_WAITCNT lgkmcnt(0)", 'INLINEASM &"s_nop 0", 1'],
)
def test_a_consumer_stays_before(obstacle):
    text = f"gfx942\nglobal_load v0 {GLOBAL_LOAD}\nread v0\n{obstacle}\nwrite v1\nwrite v2"
    assert run_on(text, "tight").text == run_on(text).text


def test_a_consumer_passes_a_barrier_with_its_fences_and_lds_accesses():
    assert_edits(
        f"""gfx942
        global_load v0 {GLOBAL_LOAD}
      - read v0
        ds_write v1 {LDS_STORE}
      - S_WAITCNT_soft lgkmcnt(0)
      - S_WAITCNT_lds_direct
      + S_WAITCNT lgkmcnt(0)
        S_BARRIER
        ds_read v2 {LDS_LOAD}
      + S_WAITCNT vmcnt(0)
      + read v0
        """,
        sink_consumers=True,
    )


def test_a_stalled_store_stays_before_a_barrier():
    barrier = "S_WAITCNT_soft lgkmcnt(0)\nS_BARRIER"
    text = f"gfx942\nglobal_load v0 {GLOBAL_LOAD}\nds_write v0 {LDS_STORE}\n{barrier}\nload v2 {GLOBAL_LOAD}"
    assert run_on(text, "tight").text == run_on(text).text


def test_a_load_takes_its_address_along_and_passes_a_store_to_other_memory():
    assert_edits(
        f"""gfx942
      + write v30
      + global_load v0 {GLOBAL_LOAD}
        DS_WRITE_B32_gfx9 v3, v4, 0, 0, implicit $exec {LDS_STORE}
      - write v30
        write v1
      - global_load v0 {GLOBAL_LOAD}
      + S_WAITCNT vmcnt(0)
        read v0
        """,
        hoist_loads=True,
    )


def test_a_sunk_reader_takes_the_killed_flag_off_the_one_that_passes_it():
    assert_edits(
        f"""gfx942
        global_load v0 {GLOBAL_LOAD}
      - v2 = V_ADD_U32_e32 v0, v1, implicit $exec
      - v3 = V_ADD_U32_e32 killed v4, killed v1, implicit $exec
      + v3 = V_ADD_U32_e32 killed v4, v1, implicit $exec
      + S_WAITCNT vmcnt(0)
      + v2 = V_ADD_U32_e32 v0, v1, implicit $exec
        """,
        sink_consumers=True,
    )


def test_unread_writes_of_scc_pass_each_other_but_not_a_comparison():
    assert_edits(
        """gfx942
        s_load s0 :: (invariant load (s32), addrspace 4)
      + s2 = S_ADD_I32 s3, 1, implicit-def dead $scc
      + S_WAITCNT lgkmcnt(0)
        s1 = S_ADD_I32 s0, 1, implicit-def dead $scc
      - s2 = S_ADD_I32 s3, 1, implicit-def dead $scc
        S_CMP_LG_U32 s4, 0, implicit-def $scc
        read_scc
        """,
        sink_consumers=True,
    )


def test_loads_keep_their_order_where_the_input_counts_them():
    text = f"""gfx942
        ds_read v30 {LDS_LOAD}
        global_load v0 {GLOBAL_LOAD}
        load v1 {GLOBAL_LOAD}
        S_WAITCNT vmcnt(COUNT)
    """
    free, counted = (run_on(text.replace("COUNT", count), "tight").text for count in "01")
    assert free.index("BUFFER_LOAD") < free.index("GLOBAL_LOAD")
    assert counted.index("BUFFER_LOAD") > counted.index("GLOBAL_LOAD")


def test_lds_reads_on_one_path_only_are_not_counted():
    assert_edits(
        """gfx942
        ds_read v0
        branch %bb.2
        bb.1:
        ds_read v1
        bb.2:
        s_load s0
      + S_WAITCNT lgkmcnt(0)
        read v0
        """,
        partial_lds_counts=True,
    )


def test_a_volatile_scratch_access_keeps_its_wait():
    text = """gfx942
        scratch_store v1 :: (volatile store (s32), addrspace 5)
      - S_WAITCNT_soft vmcnt(0)
      + S_WAITCNT vmcnt(0)
        S_BARRIER
    """
    assert_edits(text, fence_skips_scratch=True)


def test_dma_with_no_count_of_the_kernels_own_is_still_waited_for():
    assert_edits(f"gfx942\n{DMA}\n+ S_WAITCNT vmcnt(0)\nds_read v0 {LDS_LOAD}", disjoint_lds_dma=True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"global_store v1 {GLOBAL_STORE}", "S_NOP 0"),
        ("S_NOP 0", f"global_store v1 {GLOBAL_STORE}"),
        ("global_load v1 :: (volatile load (s32), addrspace 1)", "S_NOP 0"),
        ("bb.1:", f"ds_read v1\nS_BARRIER\nglobal_store v1 {GLOBAL_STORE}\nbranch %bb.1\nbb.2:"),
    ],
)
def test_a_barrier_near_a_store_is_not_quiet(before, after):
    text = f"gfx1100\n{before}\nglobal_load v0 {GLOBAL_LOAD}\nS_WAITCNT_soft vmcnt(0)\nS_BARRIER\n{after}"
    assert run_on(text, quiet_barriers=True).text == run_on(text).text
    # Nor does the checker take the declaration's word for it.
    unsafe = run_on(text, fence="lds-only", quiet_barriers=True)
    assert "fence" in set(wk.check(unsafe).findings.rule)


def test_a_scalar_load_stays_behind_a_loops_wait_for_an_earlier_one():
    """The wait for s0 runs on every trip, and would cover the loop's own load too."""
    work = "".join(f"v{n} = V_MOV_B32_e32 s0, implicit $exec\n" for n in range(10, 40))
    constant = ":: (invariant load (s32), addrspace 4)"
    loop = f"{work}s_load s1 {constant}\n{work}read s1\nbranch %bb.1"
    text = run_on(f"gfx942\ns_load s0 {constant}\nbb.1:\n{loop}\nbb.2:", "tight").text
    assert text.index("S_WAITCNT") < text.index("$sgpr1 = S_LOAD")
