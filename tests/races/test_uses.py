"""What `insert`, `rederive`, `explain`, `tight`, users' rules and the plot make of the race proof."""

import re

import matplotlib
import pytest

import waitkit as wk
from waitkit.api.run import as_written

# Two waves. Each copies to its own 256 bytes, and v2 points into those of the other wave.
_PROLOGUE = """\
kernel:
v_readfirstlane_b32 s8, v0
s_lshl_b32 m0, s8, 2
v_lshlrev_b32 v1, 2, v0
v_xor_b32 v2, 256, v1
"""
_EPILOGUE = """\
s_endpgm
.amdhsa_kernel kernel
.amdhsa_group_segment_fixed_size 4096
.amdhsa_next_free_vgpr 16
.amdhsa_next_free_sgpr 16
.amdhsa_accum_offset 16
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.kernels:
  - .name: kernel
    .max_flat_workgroup_size: 128
...
.end_amdgpu_metadata
"""
FILL = "global_load_lds_dword v1, s[0:1]"
FILL_NEXT = "global_load_lds_dword v1, s[0:1] offset:512"
READ = "ds_read_b32 v3, v2"
WRITE = "ds_write_b32 v1, v0"
STORE = "global_store_dword v1, v0, s[2:3]"
BARRIER = "s_barrier"


def kernel(*body):
    return wk.loads(_PROLOGUE + "".join(f"{line}\n" for line in body) + _EPILOGUE, "gfx942")


def line_of(position):
    return _PROLOGUE.count("\n") + 1 + position


def body_of(run):
    return [line.strip() for line in run.text.removeprefix(_PROLOGUE).removesuffix(_EPILOGUE).splitlines()]


def explained(position, *body):
    return as_written(kernel(*body)).explain(line_of(position))


def test_the_wave_that_issued_waits_before_the_barrier():
    run = wk.insert(kernel(FILL, FILL_NEXT, BARRIER, READ))
    assert body_of(run) == [FILL, FILL_NEXT, "s_waitcnt vmcnt(1)", BARRIER, READ]
    assert list(run.waits[["rule", "producer_line"]].itertuples(index=False)) == [("lds-race", line_of(0))]
    assert wk.check(run).safe
    assert wk.insert(wk.loads(run.text, "gfx942")).text == run.text


@pytest.mark.parametrize("policy", ["llvm-22", "llvm-24git"])
def test_llvms_presets_add_no_wait_for_a_race(policy):
    assert body_of(wk.insert(kernel(FILL, BARRIER, READ), policy)) == [FILL, BARRIER, READ]


def test_a_missing_barrier_is_named_and_not_added():
    run = wk.insert(kernel(WRITE, READ))
    assert body_of(run) == [WRITE, "s_waitcnt lgkmcnt(0)", READ]
    assert run.missing_barriers == [line_of(1)]
    assert "barrier is missing" in repr(run)
    assert "barrier is missing" in run.explain(line_of(1))
    assert wk.check(run).verdict == "unsafe"


def test_rederive_finds_the_weakest_count():
    run = wk.insert(kernel(FILL, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ), rederive=True)
    assert body_of(run) == [FILL, FILL_NEXT, "s_waitcnt vmcnt(1)", BARRIER, READ]


@pytest.mark.parametrize(
    "body",
    [
        (STORE, FILL, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ),  # it may release the store
        (FILL, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ, STORE),  # the store may overwrite the copy's source
        (WRITE, "s_waitcnt lgkmcnt(0)", "s_memtime s[4:5]"),
        (FILL, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, "v_mov_b32 v2, s5", READ),  # the address is unknown
    ],
)
def test_rederive_keeps_a_wait_that_may_do_more(body):
    assert body_of(wk.insert(kernel(*body), rederive=True)) == list(body)


def test_explain_names_the_bytes_the_waves_and_the_weakest_count():
    body = FILL, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ
    assert "vmcnt(1) would do for LDS" in explained(2, *body)
    for text in (explained(2, *body), explained(3, *body)):
        low, high, writer, reader = map(
            int, re.search(r"bytes (\d+) to (\d+): wave (\d).*\n.*wave (\d)", text).groups()
        )
        assert (low, high, reader) == (256 * writer, 256 * writer + 255, 1 - writer)


def test_explain_calls_nothing_needless_that_may_order_global_memory():
    needless = "No register and no access to memory needs"
    assert needless in explained(1, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ)
    assert needless in explained(2, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ)
    for position in (2, 3):
        text = explained(position, STORE, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ, FILL_NEXT + " nt")
        assert needless not in text
    assert "may order line" in explained(1, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ, STORE)
    assert "may order line" in explained(2, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ, STORE)


def test_explain_says_nothing_of_a_kernel_that_is_not_proved():
    assert "is not known" in explained(1, WRITE, BARRIER, READ)


def test_the_table_of_needs():
    needs = as_written(kernel(FILL, FILL_NEXT, "s_waitcnt vmcnt(0)", BARRIER, READ)).lds_needs
    assert list(needs.line) == [line_of(2), line_of(3)]
    assert needs.is_needed.all()
    assert needs.weakest[0] == 1


def test_tight_keeps_a_dma_in_flight_and_the_checker_proves_it_again():
    run = wk.insert(wk.sample("matmul-async", "gfx950"), "tight")
    in_loop = run.waits.query("counter == 'vmcnt' and loop_depth > 0")
    assert list(in_loop["count"]) == [3]
    assert wk.check(run).safe
    assert not wk.check(run).assumptions
    (function,) = run.program.functions
    blocks = [
        block.replace(instructions=[code for code, _ in kept], lines=[line for _, line in kept])
        for block in function.blocks
        for kept in [
            [pair for pair in zip(block.instructions, block.lines, strict=True) if pair[1] != in_loop.line.item()]
        ]
    ]
    broken = run.program.replace(functions=[function.replace(blocks=blocks)], unordered=None)
    assert {"lds-race", "fence"} <= set(wk.check(broken).findings.rule)


def test_tight_waits_for_all_dma_where_an_address_is_unknown():
    program = wk.sample("lds-dma-unscoped", "gfx942")
    assert wk.insert(program, "tight").text == wk.insert(program, wk.policy("tight", prove_lds_dma=False)).text


def test_a_rule_learns_from_the_addresses_whether_accesses_alias():
    answers = {}

    @wk.rule
    def asks(site):
        if site.family == "ds":
            copies = [other for other in site.basic_block.instructions if "lds-dma" in other.traits]
            answers[site.line] = [site.may_alias(copy) for copy in copies]

    wk.insert(kernel(FILL, FILL_NEXT, READ, "v_mov_b32 v2, s5", READ), wk.policy("llvm-22", rules=[asks]))
    assert answers == {line_of(2): [True, False], line_of(4): [True, True]}


def test_the_plot_goes_round_a_loop_that_a_branch_may_skip():
    matplotlib.use("agg")
    ax = wk.plot.lds(wk.sample("sgemm"))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["write", "read", "barrier"]


def test_the_plot_marks_both_accesses_of_a_race_on_their_bytes():
    matplotlib.use("agg")
    ax = wk.plot.lds(kernel(FILL, BARRIER, READ))
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels[:3] == ["fill by DMA", "read", "barrier"]
    assert labels[3:] == [f"race: write,\nline {line_of(0)}", f"race: read,\nline {line_of(2)}"]
    mended = wk.plot.lds(wk.insert(kernel(FILL, BARRIER, READ)), waves=[1])
    assert len(mended.get_legend().get_texts()) == 3
    with pytest.raises(wk.WaitkitError, match="waves must be some of"):
        wk.plot.lds(kernel(FILL, BARRIER, READ), waves=[2])


def test_a_subroutine_gets_the_wait_that_its_caller_needs():
    body = FILL, "s_call_b64 s[10:11], .Lsync", READ, "s_endpgm", ".Lsync:", BARRIER, "s_setpc_b64 s[10:11]"
    run = wk.insert(kernel(*body))
    assert body_of(run)[5:7] == ["s_waitcnt vmcnt(0)", BARRIER]
    assert wk.check(run).safe
