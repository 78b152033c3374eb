import re
from pathlib import Path

import pytest

from tests.conftest import HAS_WHOLE_CORPUS
from tests.races.interleavings import compare, with_fixes
from waitkit.analysis.values.domain import Site
from waitkit.checking.races.proof import LdsProof
from waitkit.formats.inputs import load, loads
from waitkit.isa.counters import ASYNC, DS, LOAD, TENSOR

DATA = Path(__file__).parents[1] / "data"


def kernel(text, mcpu="gfx942"):
    """Statements end in `;`, and v1 is four times the work-item's id. The first statement is on line 2."""
    lines = ["v_lshlrev_b32 v1, 2, v0", *text.split(";"), "s_endpgm"]
    return loads("\n".join(lines), mcpu).functions[0].replace(is_kernel=True)


def verdict(text, mcpu="gfx942", workgroup=128):
    judgement = LdsProof(kernel(text, mcpu), workgroup).judge()
    return "race" if judgement.races else judgement.gaps[0].kind if judgement.gaps else "safe"


def site_of(function, line):
    return next(Site(i, b.lines.index(line)) for i, b in enumerate(function.blocks) if line in b.lines)


@pytest.mark.parametrize(
    ("name", "first", "second", "fix"),
    [
        ("reports/dma-wait-before-prefetch.bad.s", 18, 35, (24, {LOAD: 0}, 0)),
        ("reports/dma-epilogue-no-drain.bad.s", 32, 55, (53, {LOAD: 0}, 0)),
        ("reports/pingpong-read-crosses-barrier.bad.s", 28, 37, (30, {DS: 1}, 0)),
        ("reports/lds-reused-no-barrier.bad.s", 23, 33, (33, {}, 1)),
        ("gluon/double-buffer.race-depth.amdgcn", 43, 80, (80, {LOAD: 1}, 0)),
    ],
)
def test_a_reported_race_is_found_and_its_fix_ends_it(name, first, second, fix):
    program = load(DATA / name)
    function = program.functions[0]
    races = LdsProof(function).judge().races
    [edit] = races[0].fix
    assert (races[0].first.line, races[0].second.line, (edit.line, edit.waits, edit.barriers)) == (first, second, fix)
    fixed = loads("\n".join(with_fixes(program.lines, races, function.target)))
    assert LdsProof(fixed.functions[0]).judge().is_proved


@pytest.mark.parametrize(
    "name",
    [
        "reports/dma-wait-before-prefetch.good.s",
        "reports/dma-epilogue-no-drain.good.s",
        "reports/pingpong-read-crosses-barrier.good.s",
        "reports/lds-reused-no-barrier.good.s",
        "reports/needless-drain-dma-ring.good.s",
        "gluon/double-buffer.ok.amdgcn",
        "races/lds-dma-then-read.good.s",
    ],
)
def test_the_good_forms_are_proved(name):
    function = load(DATA / name).functions[0]
    assert LdsProof(function, function.resources.workgroup_size or 32).judge().is_proved


def test_without_a_declared_size_only_a_race_within_the_first_wave_is_an_error():
    bad, good = (
        LdsProof(load(DATA / f"races/lds-dma-then-read.{form}.s").functions[0]).judge() for form in ("bad", "good")
    )
    assert [race.second.line for race in bad.races] == [10]
    assert (good.races, {gap.kind for gap in good.gaps}) == ((), {"workgroup"})


def test_a_race_names_its_waves_bytes_trip_and_inputs():
    function = kernel(
        "v_xor_b32 v2, 256, v1; s_mov_b32 s4, 0; .L: ds_write_b32 v1, v3; s_waitcnt lgkmcnt(0); s_barrier;"
        "ds_read_b32 v3, v2; s_waitcnt lgkmcnt(0); s_add_u32 s4, s4, 1; s_cmp_lt_u32 s4, s2; s_cbranch_scc1 .L"
    )
    [race] = LdsProof(function, 128).judge().races
    assert (race.first.line, race.first.kind, race.first.wave, race.first.trip) == (7, "read", 0, 0)
    assert (race.second.line, race.second.kind, race.second.wave, race.second.trip) == (4, "write", 1, 1)
    assert (race.bytes, race.path, race.inputs) == (range(256, 512), (0, 1, 1), {"s2": 2})


OTHER = "v_xor_b32 v2, 256, v1;"
SYNC = "s_waitcnt lgkmcnt(0); s_barrier;"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{OTHER} ds_write_b32 v1, v3; {SYNC} ds_read_b32 v3, v2", "safe"),
        (f"{OTHER} ds_write_b32 v1, v3; s_barrier; s_waitcnt lgkmcnt(0); ds_read_b32 v3, v2", "race"),
        ("ds_write_b32 v1, v3; ds_read_b32 v3, v1", "safe"),
        (f"{OTHER} ds_add_u32 v1, v3; ds_max_u32 v2, v3", "safe"),
        (f"{OTHER} ds_add_u32 v1, v3; ds_read_b32 v3, v2", "race"),
        (f"{OTHER} ds_write_b32 v1, v3; ds_bpermute_b32 v3, v2, v3", "safe"),
        (f"{OTHER} ds_write_b8 v1, v3; ds_read_u8 v3, v2 offset:1", "safe"),
        (f"{OTHER} ds_write_b16 v1, v3; ds_read_u8 v3, v2 offset:1", "race"),
        ("ds_write_b32 v1, v3; ds_read2_b32 v[4:5], v1 offset1:128", "safe"),
        ("ds_write_b32 v1, v3; ds_read2_b32 v[4:5], v1 offset1:64", "race"),
        ("ds_write_b32 v1, v3; ds_read2st64_b32 v[4:5], v1 offset1:1", "race"),
        (f"{OTHER} v_cmpx_gt_u32 vcc, 32, v0; ds_write_b32 v1, v3; ds_read_b32 v3, v2", "safe"),
        (f"{OTHER} v_cmpx_gt_u32 vcc, s2, v0; ds_write_b32 v1, v3; ds_read_b32 v3, v2", "address"),
        # One instruction of all waves at one address: copies of a value, or different values.
        ("v_mov_b32 v2, 0; global_load_dword v3, v2, s[0:1]; ds_write_b32 v2, v3", "safe"),
        ("v_mov_b32 v2, 0; ds_write_b32 v2, v0", "race"),
        # An unknown address matters only where nothing orders it.
        (f"ds_write_b32 v1, v3; {SYNC} ds_read_b32 v3, v9", "safe"),
        ("ds_write_b32 v1, v3; ds_read_b32 v3, v9", "address"),
        ("ds_write_b32 v9, v3", "address"),
        ("v_and_b32 v2, 0xfc, v9; ds_write_b32 v1, v3 offset:256; ds_read_b32 v3, v2", "safe"),
        # Flat accesses.
        ("flat_store_dword v[4:5], v3; ds_read_b32 v3, v1", "safe"),
        (
            f"{OTHER} s_mov_b64 s[4:5], src_shared_base; v_mov_b32 v3, s5;"
            "flat_store_dword v[2:3], v6; ds_read_b32 v6, v1",
            "race",
        ),
        ("ds_read_b32 v3, v1; s_swappc_b64 s[30:31], s[4:5]", "call"),
        ("s_set_gpr_idx_on s2, gpr_idx(DST); v_mov_b32 v1, 0; s_set_gpr_idx_off; ds_read_b32 v3, v1", "unfollowed"),
    ],
)
def test_what_races(text, expected):
    assert verdict(text) == expected


@pytest.mark.parametrize(("second_test", "expected"), [("s_cmp_eq_u32 s2, 0", "safe"), ("s_cmp_eq_u32 s3, 0", "race")])
def test_no_race_on_a_path_that_cannot_run(second_test, expected):
    text = (
        f"{OTHER} s_cmp_eq_u32 s2, 0; s_cbranch_scc1 .A; ds_write_b32 v1, v3; .A: {second_test}; s_cbranch_scc1 .B;"
        f"{SYNC} .B: ds_read_b32 v3, v2"
    )
    assert verdict(text) == expected


def test_a_clash_on_a_path_for_which_no_inputs_exist_is_no_error():
    text = (
        f"{OTHER} ds_write_b32 v1, v3; s_mul_i32 s4, s2, s2; s_and_b32 s4, s4, 3; s_cmp_eq_u32 s4, 2;"
        f"s_cbranch_scc1 .A; {SYNC} .A: ds_read_b32 v3, v2"
    )
    assert verdict(text) == "path"


@pytest.mark.parametrize(("wait", "expected"), [("s_waitcnt lgkmcnt(0)", "safe"), ("s_nop 0", "race")])
def test_a_producer_and_a_consumer_in_loops_of_their_own(wait, expected):
    again = "s_add_u32 s4, s4, 1; s_cmp_lt_u32 s4, s2; s_cbranch_scc1"
    text = (
        "v_and_b32 v2, 255, v1; v_readfirstlane_b32 s5, v0; s_mov_b32 s4, 0; s_cmp_eq_u32 s5, 0; s_cbranch_scc0 .C;"
        f".P: ds_write_b32 v2, v3; {SYNC} s_barrier; {again} .P; s_endpgm;"
        f".C: s_barrier; ds_read_b32 v3, v2; {wait}; s_barrier; {again} .C"
    )
    assert verdict(text) == expected


@pytest.mark.parametrize(("skip", "expected"), [("s_setvskip 0, 0", "safe"), ("s_setvskip s2, 0", "race")])
def test_a_count_cannot_rely_on_a_store_that_may_be_skipped(skip, expected):
    text = (
        f"s_mov_b32 m0, 0; s_nop 0; global_load_lds_dword v[4:5], off; {skip}; global_store_dword v[4:5], v3, off;"
        "s_setvskip 0, 0; s_waitcnt vmcnt(1); ds_read_b32 v3, v1"
    )
    assert verdict(text, workgroup=64) == expected


def test_waves_that_may_take_different_sides_of_a_branch_are_not_proved():
    text = (
        f"{OTHER} v_readfirstlane_b32 s4, v9; s_cmp_eq_u32 s4, 0; s_cbranch_scc1 .A; ds_write_b32 v1, v3; s_endpgm;"
        ".A: ds_read_b32 v3, v2"
    )
    assert (verdict(text), verdict(text.replace("v_readfirstlane_b32 s4, v9", "s_mov_b32 s4, s2"))) == ("path", "safe")


def test_a_gap_names_the_instruction_that_made_the_address_unknown():
    function = kernel(
        "global_load_dword v2, v1, s[0:1]; v_lshlrev_b32 v2, 2, v2; ds_write_b32 v1, v3; ds_read_b32 v3, v2"
    )
    [gap] = LdsProof(function, 128).judge().gaps
    assert (gap.kind, gap.line, gap.other_line, gap.cause_line) == ("address", 5, 4, 2)


def tile(layout, wait, offset):
    """The first wave loads 4 rows of 256 bytes to address 0, and then each wave reads 16 bytes."""
    words = [1, 0, 0, 0, layout, 0, 0, 128 << 16, 4, 0, 0, 0]
    descriptor = "".join(f"s_mov_b32 s{number}, {word};" for number, word in enumerate(words))
    return (
        f"{descriptor} s_bfe_u32 s20, ttmp8, 0x50019; s_cmp_lg_u32 s20, 0; s_cbranch_scc1 .A;"
        f"tensor_load_to_lds s[0:3], s[4:11]; .A: {wait}; s_barrier_signal -1; s_barrier_wait -1;"
        f"v_mov_b32 v2, {offset}; ds_load_b128 v[4:7], v2"
    )


PLAIN, PADDED = 0x10000, 0x7510000  # two-byte elements; the same with 16 bytes of padding after each 256


@pytest.mark.parametrize(
    ("layout", "wait", "offset", "expected"),
    [
        (PLAIN, "s_nop 0", 1008, "race"),
        (PLAIN, "s_wait_tensorcnt 0", 1008, "safe"),
        (PLAIN, "s_nop 0", 1024, "safe"),
        (PADDED, "s_nop 0", 256, "safe"),
        (PADDED, "s_nop 0", 1056, "race"),
        (PADDED, "s_nop 0", 1072, "safe"),
        (PLAIN | 3, "s_wait_tensorcnt 0", 0, "synchronisation"),
    ],
)
def test_a_tensor_load_writes_its_tile_and_skips_the_padding(layout, wait, offset, expected):
    assert verdict(tile(layout, wait, offset), "gfx1250") == expected


def test_the_wait_for_a_tensor_load_goes_before_the_signal():
    [race] = LdsProof(kernel(tile(PLAIN, "s_nop 0", 0), "gfx1250"), 128).judge().races
    assert [(edit.line, edit.waits) for edit in race.fix] == [(19, {TENSOR: 0})]


COPY = "v_xor_b32 v2, 128, v1; global_load_async_to_lds_b32 v1, v[4:5], off;"


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("s_wait_asynccnt 0; s_barrier_signal -1; s_barrier_wait -1", "safe"),
        ("s_barrier_signal -1; s_wait_asynccnt 0; s_barrier_wait -1", "race"),
        ("s_wait_asynccnt 0; s_barrier_signal -1", "race"),
        ("s_wait_asynccnt 0; s_barrier_signal 1; s_barrier_wait 1", "synchronisation"),
    ],
)
def test_split_and_named_barriers(between, expected):
    assert verdict(f"{COPY} {between}; ds_load_b32 v3, v2", "gfx1250") == expected


def test_a_fix_may_be_a_wait_and_a_barrier():
    [race] = LdsProof(kernel(f"{COPY} ds_load_b32 v3, v2", "gfx1250"), 128).judge().races
    assert [(edit.line, edit.waits, edit.barriers) for edit in race.fix] == [(4, {ASYNC: 0}, 1)]


def test_what_a_wait_protects_and_the_weakest_count_that_would_do():
    function = load(DATA / "reports/needless-drain-dma-ring.bad.s").functions[0]
    proof = LdsProof(function)
    waits = {
        instruction.wait[LOAD]: line
        for _, line, instruction in reversed([*function.walk()])
        if LOAD in (instruction.wait or ())
    }
    needless, needed = site_of(function, waits[0]), site_of(function, waits[1])
    assert proof.protected_by(needless).is_proved
    assert proof.weakest_count(needless, LOAD) == 63
    assert proof.protected_by(needed).races
    assert proof.weakest_count(needed, LOAD) == 1


def test_other_waits_are_judged_on_the_same_addresses(monkeypatch):
    bad, good = (load(DATA / f"reports/dma-epilogue-no-drain.{form}.s").functions[0] for form in ("bad", "good"))
    proof = LdsProof(good)
    assert proof.is_proved()
    monkeypatch.delattr("waitkit.checking.races.proof.Paths")
    assert [race.second.line for race in proof.judge(bad).races] == [55]


def test_a_function_with_other_addresses_is_followed_anew():
    safe, racing = (kernel(f"v_xor_b32 v2, {mask}, v1; ds_write_b32 v1, v3; ds_read_b32 v3, v2") for mask in (4, 256))
    proof = LdsProof(safe, 128)
    assert (proof.is_proved(), proof.is_proved(racing)) == (True, False)


def test_the_timeline_has_each_waves_bytes_and_times():
    spans = LdsProof(kernel(f"{OTHER} ds_write_b32 v1, v3; {SYNC} ds_read_b32 v3, v2"), 128).timeline()
    assert sorted((s.issued, s.retired, s.kind, s.phase, s.bytes) for s in spans if s.wave == 1) == [
        (0, 1, "write", 0, (range(256, 512),)),
        (2, 3, "barrier", 0, ()),
        (4, 5, "read", 1, (range(256),)),
    ]


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_verdicts_equal_a_search_of_all_interleavings(first):
    results = {result for seed in range(first, first + 10) for result in compare(seed)}
    assert {"safe", "race"} <= results
    assert all(result.islower() for result in results)


@pytest.mark.parametrize(
    "name",
    ["tt_mm_128x64x32_s3_async.gfx950", "tt_mm_desc_s3.gfx1250", "tt_lock.gfx1201", "tt_attn_d64_s1.gfx1100"]
    if HAS_WHOLE_CORPUS
    else ["tt_mm_256x256x32_s3_async.gfx1250", "tt_attn_d128_s2.gfx1250", "tt_softmax.gfx950"],
)
def test_compiler_output_is_proved_and_races_without_its_barriers(corpus, name):
    text = (corpus("asm") / f"{name}.triton.s").read_text()
    assert LdsProof(loads(text).functions[0]).judge().is_proved
    assert LdsProof(loads(re.sub(r"\ts_barrier.*", "", text)).functions[0]).judge().races


@pytest.mark.parametrize("seed", [106161, 107702, 100243, 200109])
def test_a_fix_also_mends_what_its_barrier_unsettles_between_wave_groups(seed):
    assert compare(seed) == ["race", "safe"]


@pytest.mark.parametrize(
    ("text", "mcpu", "reason"),
    [
        ("v_mov_b32 v2, 0; ds_write_b32 v2, v0", "gfx942", "the waves of one instruction"),
        (
            f"{OTHER} v_readfirstlane_b32 s4, v0; s_cmp_ge_u32 s4, 128; s_cbranch_scc1 .A; ds_write_b32 v1, v3;"
            "ds_read_b32 v3, v2; .A: s_barrier",
            "gfx942",
            "not all waves run the code between",
        ),
        (
            f"{OTHER} s_barrier_signal -1; ds_store_b32 v1, v3; ds_load_b32 v3, v2; s_barrier_wait -1",
            "gfx1201",
            "between the signal and the wait",
        ),
    ],
)
def test_a_race_with_no_fix_says_why(text, mcpu, reason):
    [race] = LdsProof(kernel(text, mcpu), 192).judge().races
    assert not race.fix and reason in race.obstacle


@pytest.mark.parametrize(("compared", "expected"), [("s4", "safe"), ("v9", "path")])
def test_waves_agree_on_a_comparison_of_floats_that_they_share(compared, expected):
    text = (
        f"{OTHER} v_cmp_eq_f32_e64 vcc, {compared}, 0; s_cbranch_vccz .A; ds_write_b32 v1, v3; s_endpgm;"
        ".A: ds_read_b32 v3, v2"
    )
    assert verdict(text) == expected


def test_code_past_the_last_access_and_barrier_need_not_be_followed():
    indexed = "s_set_gpr_idx_on s2, gpr_idx(DST); v_mov_b32 v1, 0; s_set_gpr_idx_off"
    assert verdict(f"ds_write_b32 v1, v3; s_cmp_eq_u32 s2, 0; s_cbranch_scc1 .A; {indexed}; .A: s_nop 0") == "safe"


def ring(size, ahead, start, again):
    """As LLVM compiles a store to buffer `(i + ahead) % size` and a read of buffer `i % size`. s2 is the trip count."""
    factor, shift = {3: (0xAAAAAAAB, 1), 5: (0xCCCCCCCD, 2), 6: (0xAAAAAAAB, 2)}[size]
    address = "s_mul_hi_u32 s7, {}, %d; s_lshr_b32 s7, s7, %d; s_mul_i32 s7, s7, %d; v_add_u32 v6, s7, {};"
    address %= factor, shift, -512 * size
    return (
        f"{OTHER} {start}; s_mov_b32 s4, 0; s_mov_b32 s5, {ahead}; v_add_u32 v1, {512 * ahead}, v1; .L:"
        f"{address.format('s5', 'v1')} ds_write_b32 v6, v3; {address.format('s4', 'v2')} ds_read_b32 v3, v6; {SYNC}"
        "s_add_u32 s4, s4, 1; s_add_u32 s5, s5, 1; v_add_u32 v1, 512, v1; v_add_u32 v2, 512, v2;"
        f"{again}; s_cbranch_scc1 .L; .E: s_nop 0"
    )


GUARD, DOWN = "s_cmp_lt_i32 s2, 1; s_cbranch_scc1 .E", "s_add_u32 s2, s2, -1; s_cmp_lg_u32 s2, 0"


@pytest.mark.parametrize(
    ("size", "ahead", "start", "again", "expected"),
    [
        *((size, 1, GUARD, DOWN, "safe") for size in (3, 5, 6)),
        (3, 2, GUARD, "s_cmp_lg_u32 s4, s2", "safe"),
        (3, 1, "s_nop 0", "s_cmp_lt_i32 s4, s2", "safe"),
        (3, 1, "s_lshr_b32 s2, s2, 6; s_cmp_eq_u32 s2, 0; s_cbranch_scc1 .E", DOWN, "safe"),
        (3, 3, GUARD, DOWN, "race"),
        # After 2**32 trips the counter wraps, and two trips in a row have the remainder 0.
        (3, 1, "s_nop 0", DOWN, "address"),
        (3, 1, GUARD, "s_cmp_lg_u32 s3, 0", "address"),
    ],
)
def test_a_ring_index_that_is_a_remainder(size, ahead, start, again, expected):
    assert verdict(ring(size, ahead, start, again)) == expected


def test_a_race_on_a_late_trip_of_a_round_is_found():
    text = ring(6, 1, GUARD, DOWN).replace(
        "ds_read_b32 v3, v6;", "ds_read_b32 v3, v6; v_mov_b32 v7, 0; ds_read_b32 v8, v7;"
    )
    [race] = LdsProof(kernel(text), 128).judge().races[:1]
    assert (race.first.trip, race.bytes.start) == (5, 0)
