"""Each gap that `close_rare_gaps` closes changes the output, and has its own rule in the record."""

import pytest

import waitkit as wk
from tests.oracle.cases import case
from waitkit.formats.mir.reader import read_mir
from waitkit.insertion.waitcnt.llvm_gaps import Gap

_EXPERT = '"amdgpu-expert-scheduling-mode"="true"'
_LDS_DMA = "implicit $m0, implicit $exec"
_STORE = "GLOBAL_STORE_DWORD v[30:31], v0, 0, 0, implicit $exec :: (store (s32), addrspace 1)"
_SAMPLE = "IMAGE_SAMPLE_V1_V1_gfx11 v30, s[48:55], s[40:43], 1, 0, 0, 0, 0, 0, 0, 0, 0, implicit $exec"
_UNLISTED_XDL = "v[8:15] = V_SWMMAC_F32_16X16X32_F16_w32_twoaddr 8, v[4:7], 8, v[16:23], v[8:15], v24, 0, 0, 0"
_VECTOR_AFTER_SCALAR = "gfx1250\ns_load s1\nbranch %bb.2\nbb.1:\nglobal_store v1\nbb.2:\n"
_SCALAR_AFTER_VECTOR = "gfx1250\nglobal_load v1\nbranch %bb.2\nbb.1:\ns_load s1\nbb.2:\n"
_PREFETCH_AFTER_LOADS = f"""gfx1250 {_EXPERT}
global_load v1
v9 = GLOBAL_LOAD_DWORD v[4:5], 0, 0, implicit $exec
GLOBAL_PREFETCH_B8 v[2:3], 0, 0, implicit $exec
v5 = V_MOV_B32_e32 v1, implicit $exec"""

# What `safe` makes of each, and the counter and count of the decision that carries the gap's rule.
_CASES = {
    Gap.XCNT_SPILL: (
        """gfx1250 function
        SCRATCH_STORE_DWORD v0, v30, 0, 0, implicit $exec, implicit $flat_scr, implicit v[0:1]
        SCRATCH_STORE_DWORD v1, v30, 4, 0, implicit $exec, implicit $flat_scr, implicit v[0:1]
        global_load v0
        write v1""",
        ("inserted", "xcnt", 1),
    ),
    Gap.XCNT_PATH: (
        "gfx1250\nglobal_store v1\nbranch %bb.2\nbb.1:\nglobal_store v0\nbb.2:\nglobal_load v0\nwrite v1",
        ("inserted", "xcnt", 1),
    ),
    Gap.XCNT_MIXED: (f"{_VECTOR_AFTER_SCALAR}global_load v5\nwrite v1", ("inserted", "xcnt", 1)),
    Gap.XCNT_FORCE_ZERO: ('gfx1250 "amdgpu-waitcnt-forcezero"\nglobal_store v0\nwrite v0', ("inserted", "xcnt", 0)),
    Gap.PREFETCH_VSRC: (_PREFETCH_AFTER_LOADS, ("inserted", "vm_vsrc", 1)),
    Gap.FLAT_OVERWRITE: ("gfx942 +tgsplit\nflat_load v0\nglobal_load v0", ("inserted", "vmcnt", 0)),
    Gap.FLAT_COUNT: (
        "gfx900\nflat_load v0\nload v1\nS_WAITCNT vmcnt(1) lgkmcnt(0)\nS_NOP 0\nread v0",
        ("inserted", "vmcnt", 0),
    ),
    Gap.IDLE_FIELD: (
        "gfx900\nds_read v0\n15 * ds_write v1\nS_WAITCNT vmcnt(0)\nS_NOP 0\nread v0",
        ("inserted", "lgkmcnt", 14),
    ),
    Gap.FULL_EXPCNT: ("gfx600\nstore v5\n7 * export 0\nwrite v5", ("inserted", "expcnt", 0)),
    Gap.SCRATCH_DMA: (
        f"gfx942\nds_read v0\nSCRATCH_LOAD_LDS_DWORD v30, 0, 0, {_LDS_DMA}, implicit $flat_scr\nread v0",
        ("inserted", "lgkmcnt", 0),
    ),
    Gap.DMA_LOCK: (
        f"gfx600\nstore v0\nBUFFER_LOAD_DWORD_LDS_OFFSET s[40:43], s44, 0, 0, 0, {_LDS_DMA}\nwrite v0",
        ("inserted", "expcnt", 0),
    ),
    Gap.ASYNC_BARRIER: (
        """gfx1250
        DS_ATOMIC_ASYNC_BARRIER_ARRIVE_B64 v30, 0, 0, implicit $exec
        ASYNCMARK
        WAIT_ASYNCMARK 0
        S_NOP 0""",
        ("inserted", "asynccnt", 0),
    ),
    Gap.POINT_SAMPLE: ("gfx11-generic\nsample_gfx11 v0\nsample_gfx11 v0", ("inserted", "vmcnt", 0)),
    Gap.UNLISTED_XDL: (f"gfx1250 {_EXPERT}\n{_UNLISTED_XDL}\nwrite v0\nds_write v8", ("inserted", "va_vdst", 0)),
    Gap.PRECISE_EXPERT: (
        f"gfx1201 +precise-memory {_EXPERT}\nwrite v0\ns_load s0\nds_write v0",
        ("inserted", "va_vdst", 0),
    ),
    Gap.COUNTDOWN_EXPERT: (
        f'gfx1201 "amdgpu-expand-waitcnt-profiling" {_EXPERT}\nwrite v0\nds_write v0',
        ("inserted", "va_vdst", 0),
    ),
    Gap.DEPCTR_COPY: (
        f"gfx1201 {_EXPERT}\nwrite v0\n2 * S_WAITCNT_DEPCTR va_vdst(0)\nds_write v0",
        ("elided", "va_vdst", 0),
    ),
    Gap.TAIL_CALL: (
        f"gfx1201 function {_EXPERT}\nSI_TCRETURN s[4:5], @callee, 0, csr_amdgpu\nbb.1:",
        ("elided", None, None),
    ),
    Gap.GDS_END: ("gfx900\ngws_init v0\nS_WAITCNT vmcnt(0)", ("inserted", None, None)),
    Gap.BUNDLED_STORE: (
        "gfx900\nBUNDLE implicit s0 {\nS_STORE_DWORD_IMM s0, s[40:41], 0, 0\n}",
        ("inserted", None, None),
    ),
    Gap.UNREACHED: ("gfx942\nS_ENDPGM 0\nbb.1:\nload v0\nread v0", ("inserted", "vmcnt", 0)),
    Gap.FORGOTTEN_SMEM: (
        f"""gfx942
        bb.1:
        {_STORE}
        s0 = S_LOAD_DWORD_IMM s[40:41], 0, 0 :: (load (s32), addrspace 1)
        branch %bb.1
        bb.2:
        {_STORE}""",
        ("inserted", "lgkmcnt", 0),
    ),
    Gap.INLINE_CLOBBER: (
        'gfx942\nload v0\nINLINEASM &"", 25, 12, implicit-def early-clobber v0',
        ("inserted", "vmcnt", 0),
    ),
    Gap.INLINE_ALU: (f'gfx1201 {_EXPERT}\nINLINEASM &"", 1, 10, def v0\nds_write v0', ("inserted", "va_vdst", 0)),
    Gap.ALLOC_SCC: ('gfx1201 "amdgpu-dynamic-vgpr-block-size"="16"\nsignal_first -1', ("inserted", "kmcnt", 0)),
}


def _program(text):
    return read_mir(case(text).mir, "case.mir")


def _named(frame):
    return frame[frame.rule.isin([gap.rule for gap in Gap])]


@pytest.mark.parametrize("gap", Gap, ids=lambda gap: gap.rule)
def test_a_gap_is_named_where_it_changes_the_output(gap):
    text, (action, counter, count) = _CASES[gap]
    run, with_gaps = (wk.insert(_program(text), wk.policy("safe", close_rare_gaps=on)) for on in (True, False))
    assert run.text != with_gaps.text
    assert _named(with_gaps.decisions).empty
    named = _named(run.decisions).astype(object).where(lambda frame: frame.notna(), None)
    assert named[["rule", "action", "counter", "count"]].to_numpy().tolist() == [[gap.rule, action, counter, count]]
    assert f"[{gap.rule}]" in run.explain(line=int(named.input_line.iloc[0]))
    if action == "inserted" and counter:
        assert _named(run.waits)[["rule", "counter", "count"]].to_numpy().tolist() == [[gap.rule, counter, count]]


@pytest.mark.parametrize(
    "text",
    [
        f"{_VECTOR_AFTER_SCALAR}global_load v5\nwrite v1",
        f"{_VECTOR_AFTER_SCALAR}S_WAIT_KMCNT 0\nwrite v1",
        f"{_VECTOR_AFTER_SCALAR}v1 = V_MOV_B32_e32 s1, implicit $exec",
        f"{_SCALAR_AFTER_VECTOR}s40 = V_READFIRSTLANE_B32 v1, implicit $exec",
    ],
)
def test_one_kind_of_access_ends_no_replay_of_the_other_kind_on_another_path(text):
    verdicts = [wk.check(wk.insert(_program(text), policy)).verdict for policy in ("llvm-22", "safe", "tight")]
    assert verdicts == ["unsafe", "safe", "safe"]


def test_a_prefetch_does_not_pass_for_a_younger_load():
    policies = ("llvm-22", "llvm-24git", "safe", "tight")
    findings = [wk.check(wk.insert(_program(_PREFETCH_AFTER_LOADS), policy)).findings for policy in policies]
    assert [list(found.counter) for found in findings] == [["vm_vsrc"], ["vm_vsrc"], [], []]


def test_two_gaps_of_one_function_keep_their_own_rules_and_other_waits_keep_theirs():
    parts = (_CASES[gap][0].partition("\n")[2] for gap in (Gap.FLAT_COUNT, Gap.IDLE_FIELD))
    waits = wk.insert(_program("\n".join(["gfx900", *parts, "load v7", "read v7"]))).waits
    inserted = waits[waits.origin == "inserted"]
    assert inserted[["rule", "register"]].to_numpy().tolist() == [
        ["flat-partial-count", "v0"],
        ["all-ones-field", "v0"],
        ["raw", "v7"],
    ]
