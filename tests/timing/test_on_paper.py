"""Cases small enough to work out by hand. Every instruction takes 4 cycles to issue, and a load 500 to return."""

import pytest
from pytest import approx

import waitkit as wk
from waitkit.formats.inputs import loads
from waitkit.timing.estimate import estimate

LOAD = "global_load_dword v2, v[0:1], off\n"
ALU = "v_add_u32 v9, v8, v8\n"
MFMA = "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15]\n"
END = "s_endpgm\n"


def total(result):
    return result.estimates[-1].cycles


def stalls(result):
    return [row["stall_cycles"] for row in sorted(result.rows("waits"), key=lambda row: row["line"])]


def test_one_load_and_its_wait(paper):
    result = paper(LOAD + "s_waitcnt vmcnt(0)\n" + ALU + END)
    assert total(result) == approx(500 + 4 + 4)
    assert stalls(result) == approx([500 - 4 - 4])
    assert result.estimates[0].range == approx((108, 508, 1008))


def test_work_in_the_shadow_of_a_load_is_free(paper):
    result = paper(LOAD + 100 * ALU + "s_waitcnt vmcnt(0)\n" + END)
    assert (total(result), stalls(result)) == (approx(504), approx([92]))


@pytest.mark.parametrize(("count", "cycles"), [(1, 500 + 400 + 4 + 4), (0, 204 + 500 + 400 + 4 + 4)])
def test_vmcnt_1_against_vmcnt_0(paper, count, cycles):
    text = LOAD + 50 * ALU + LOAD.replace("v2", "v3") + f"s_waitcnt vmcnt({count})\n" + 100 * ALU
    assert total(paper(text + "s_waitcnt vmcnt(0)\n" + END)) == approx(cycles)


def test_two_waves_of_a_workgroup_hide_each_others_latency(paper):
    """Alone, 500 of latency and 400 of work. The second wave's work fits into the first one's latency."""
    text = "s_barrier\n.L:\n" + LOAD + "s_waitcnt vmcnt(0)\n" + 100 * ALU + "s_cbranch_scc1 .L\n" + END
    for waves in (1, 2):
        loop = paper(text, waves_per_simd=waves, workgroup_size=512, trips=1000).rows("loops")[0]
        assert loop["cycles_per_iteration"] == approx(500 + 400 + 20, rel=0.001)


def test_two_workgroups_hide_each_others_latency(paper):
    """Each finds the ALU taken for 100 of its T cycles: T = 504 + 100 / (1 - 100 / T), so T = 623.1."""
    text = LOAD + "s_waitcnt vmcnt(0)\n" + 25 * ALU + END
    assert total(paper(text)) == approx(604)
    assert total(paper(text, waves_per_simd=2)) == approx(623.1, abs=0.1)
    assert 604 < total(paper(text, waves_per_simd=1.9)) < 623


def test_a_stall_that_other_waves_fill_saves_little(paper):
    text = LOAD + "s_waitcnt vmcnt(0)\n" + 200 * ALU + END
    alone, crowded = paper(text), paper(text, waves_per_simd=8)
    assert stalls(alone) + stalls(crowded) == approx([492, 492], abs=0.5)
    assert alone.saving(2) == approx(492)
    assert 0 < crowded.saving(2) < 492 / 6


def test_a_stall_that_the_next_wait_takes_over_saves_nothing(paper):
    result = paper(LOAD + "s_waitcnt vmcnt(0)\ns_waitcnt vmcnt(0)\n" + END)
    assert (stalls(result), result.saving(2)) == (approx([492, 0]), approx(4))


@pytest.mark.parametrize(
    ("mcpu", "barrier", "threads"),
    [("gfx942", "s_barrier\n", 512), ("gfx1201", "s_barrier_signal -1\ns_barrier_wait -1\n", 256)],
)
def test_a_barrier_waits_for_the_slowest_wave(paper, mcpu, barrier, threads):
    """Two waves take turns at the ALU, so one arrives at 400 and the other at 800."""
    result = paper(100 * "v_mov_b32 v9, v8\n" + barrier + END, mcpu, waves_per_simd=2, workgroup_size=threads)
    assert total(result) == approx(800 + 8 + 4)
    assert result.events.query("kind == 'barrier'").eval("end - start").max() == approx(400, abs=4)


def test_a_barrier_waits_for_the_wave_whose_load_is_latest(paper):
    text = LOAD + "s_waitcnt vmcnt(0)\ns_barrier\n" + END
    assert total(paper(text, figures={"barrier_skew": 100}, workgroup_size=256)) == approx(500 + 100 + 8 + 4)
    assert total(paper(text, figures={"barrier_skew": 100}, workgroup_size=64)) == approx(500 + 8 + 4)


def test_work_between_signal_and_wait_hides_a_split_barrier(paper):
    load = "global_load_b32 v2, v[0:1], off\ns_wait_loadcnt 0\ns_barrier_signal -1\n"
    work, wait = 50 * "v_mov_b32 v9, v8\n", "s_barrier_wait -1\n"
    early, late = (
        total(paper(load + rest + END, "gfx1201", {"barrier_skew": 100}, workgroup_size=128))
        for rest in (wait + work, work + wait)
    )
    assert (early, late) == approx((500 + 108 + 200 + 4, 500 + 4 + 200 + 4 + 4))


def test_halves_of_a_workgroup_that_are_a_barrier_apart_take_turns(paper):
    def half(label):
        return f"s_cbranch_execz {label}\ns_barrier\n{label}:\n"

    loop = ".L:\n" + 128 * "s_mov_b32 s1, 0\n" + "s_barrier\n" + 16 * MFMA + "s_barrier\ns_cbranch_scc1 .L\n"
    in_step, staggered = (
        paper(text + END, waves_per_simd=2, workgroup_size=512, trips=1000).rows("loops")[0]["cycles_per_iteration"]
        for text in (loop, half(".La") + loop + half(".Lb"))
    )
    assert (in_step, staggered) == approx((512 + 2 * 512, 2 * 540), rel=0.01)


@pytest.mark.parametrize("waves", [1, 2, 3.5, 8])
def test_a_saturated_matrix_pipe(paper, waves):
    result = paper(".L:\n" + 16 * MFMA + "s_cbranch_scc1 .L\n" + END, waves_per_simd=waves, trips=1000)
    assert total(result) == approx(waves * 1000 * 16 * 32, rel=0.001)


@pytest.mark.parametrize(
    ("mcpu", "instruction", "cycles"),
    [
        ("gfx90a", "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]", 32),
        ("gfx90a", "v_mfma_f32_32x32x4f16 a[0:31], v[0:1], v[2:3], a[0:31]", 64),
        ("gfx942", "v_mfma_f32_4x4x4_16b_f16 a[0:3], v[0:1], v[2:3], a[0:3]", 8),
        ("gfx942", "v_mfma_f32_16x16x16_bf16 a[0:3], v[0:1], v[2:3], a[0:3]", 16),
        ("gfx942", "v_mfma_f32_32x32x16_fp8_fp8 a[0:15], v[0:1], v[2:3], a[0:15]", 32),
        ("gfx942", "v_mfma_f64_16x16x4_f64 a[0:7], v[0:1], v[2:3], a[0:7]", 32),
        ("gfx950", "v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[4:7], a[0:3]", 16),
        ("gfx950", "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[0:7], v[8:15], a[0:3]", 32),
        ("gfx950", "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[0:3], v[8:11], a[0:3] cbsz:4 blgp:4", 16),
        ("gfx1100", "v_wmma_f32_16x16x16_f16 v[16:23], v[0:7], v[8:15], v[16:23]", 32),
        ("gfx1201", "v_wmma_f32_16x16x16_f16 v[16:23], v[0:3], v[8:11], v[16:23]", 16),
        ("gfx1250", "v_wmma_f32_16x16x32_f16 v[16:23], v[0:7], v[8:15], v[16:23]", 8),
    ],
)
def test_matrix_instructions_take_their_published_cycles(mcpu, instruction, cycles):
    (result,) = estimate(loads(f"{instruction}\n{END}", mcpu))
    assert max(result.demand) == cycles


def test_memory_bandwidth_bounds_a_loop_that_never_waits(paper):
    """A kilobyte from each of four SIMDs at 16 bytes a cycle."""
    text = ".L:\nglobal_store_dwordx4 v[0:1], v[4:7], off\ns_cbranch_scc1 .L\n" + END
    result = paper(text, figures={"stream_bandwidth": 16}, trips=1000)
    assert total(result) == approx(1000 * 256, rel=1e-3)
    assert result.instructions["cycles"].idxmax() == 0


def test_lds_reads_queue_up(paper):
    """512 bytes from each of four SIMDs at 128 bytes a cycle."""
    assert total(paper(12 * "ds_read_b64 v[2:3], v0\n" + "s_waitcnt lgkmcnt(0)\n" + END)) == approx(11 * 16 + 60 + 4)


def test_a_fast_load_returns_behind_a_slow_one_which_takes_the_blame(paper):
    result = paper(LOAD + "scratch_load_dword v3, off, s0\ns_waitcnt vmcnt(0)\n" + END)
    assert [(row["producer_line"], row["stall_cycles"]) for row in result.rows("stalls")] == [(1, approx(488))]


def test_scalar_loads_return_out_of_order_and_hit_a_line_that_was_read(paper):
    miss, hit = "s_load_dword s4, s[0:1], 0x0\n", "s_load_dword s5, s[0:1], 0x8\n"
    assert stalls(paper(miss + hit + "s_waitcnt lgkmcnt(1)\ns_waitcnt lgkmcnt(0)\n" + END)) == approx([32, 552])
    assert stalls(
        paper(miss + "s_waitcnt lgkmcnt(0)\ns_mov_b32 s0, 0\n" + hit + "s_waitcnt lgkmcnt(0)\n" + END)
    ) == approx([592] * 2)


@pytest.mark.parametrize(
    ("mcpu", "producer", "wait", "other", "latency"),
    [
        ("gfx600", "buffer_load_dword v2, v1, s[0:3], 0 offen", "s_waitcnt vmcnt(0)", "s_waitcnt lgkmcnt(0)", 500),
        ("gfx942", "global_store_dword v[0:1], v2, off", "s_waitcnt vmcnt(0)", "s_waitcnt lgkmcnt(0)", 300),
        ("gfx942", "flat_load_dword v2, v[0:1]", "s_waitcnt lgkmcnt(0)", "s_waitcnt expcnt(0)", 500),
        ("gfx950", "global_load_lds_dword v[0:1], off", "s_waitcnt vmcnt(0)", "s_waitcnt lgkmcnt(0)", 500),
        ("gfx1100", "global_store_b32 v[0:1], v2, off", "s_waitcnt_vscnt null, 0", "s_waitcnt vmcnt(0)", 300),
        ("gfx1100", "ds_load_b32 v2, v0", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)", 60),
        ("gfx1201", "global_load_b32 v2, v[0:1], off", "s_wait_loadcnt_dscnt 0", "s_wait_storecnt 0", 500),
        ("gfx1201", "s_load_b32 s4, s[0:1], 0x0", "s_wait_kmcnt 0", "s_wait_dscnt 0", 600),
        ("gfx1201", "global_wb scope:SCOPE_SYS", "s_wait_storecnt 0", "s_wait_loadcnt 0", 300),
        ("gfx1250", "global_load_b32 v2, v[0:1], off", "s_wait_xcnt 0", "s_wait_kmcnt 0", 32),
        ("gfx1250", "global_load_async_to_lds_b32 v2, v[0:1], off", "s_wait_asynccnt 0", "s_wait_loadcnt 0", 500),
        ("gfx1250", "tensor_load_to_lds s[0:3], s[4:11]", "s_wait_tensorcnt 0", "s_wait_asynccnt 0", 500),
    ],
)
def test_each_operation_holds_up_its_own_counter_only(paper, mcpu, producer, wait, other, latency):
    result = paper(f"{producer}\n{other}\n{wait}\n{END}", mcpu)
    assert stalls(result) == approx([0, latency - 12])
    assert [row["producer_line"] for row in result.rows("stalls")] == [1]


def test_a_full_counter_stops_the_next_operation(paper):
    result = paper(16 * "buffer_load_dword v2, v1, s[0:3], 0 offen\n" + END, "gfx803")
    assert list(result.instructions["stall_cycles"][14:16]) == approx([0, 500 - 15 * 4])


@pytest.mark.parametrize(("marks_are_meta", "cycles"), [(True, 4), (False, 12)])
def test_meta_instructions_take_no_slot(paper, marks_are_meta, cycles):
    program = loads(
        "bb.0:\n  $vgpr0 = IMPLICIT_DEF\n  ASYNCMARK\n  SCHED_BARRIER 0\n  WAIT_ASYNCMARK 0\n  S_ENDPGM 0\n", "gfx942"
    )
    result = wk.cycles(program.replace(marks_are_meta=marks_are_meta), model=paper(END).assumptions.model)
    assert total(result) == cycles
