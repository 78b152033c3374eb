"""`safe` rests on no guess about replicated data, about the waves of a fragment, or about a function's callers."""

import pytest

import waitkit as wk
from tests.checking.test_lds import DATA, with_fixes


def outcome(code, mcpu="gfx942", **options):
    result = wk.check(wk.loads(code.replace(";", "\n"), mcpu), **options)
    gaps = sorted({gap.kind for report in result.reports for gap in report.checked.gaps})
    return " ".join(gaps) if result.verdict == "not proved" else result.verdict


# v1 is equal in both waves, and v2 is not.
START = "v_and_b32 v1, 63, v0; v_lshlrev_b32 v1, 2, v1; v_lshlrev_b32 v2, 2, v0; s_mov_b32 s4, 0; s_mov_b32 m0, 0;"
DONE = "s_waitcnt vmcnt(0) lgkmcnt(0);"
STORE = f"{DONE} ds_write_b32 v1, v3;"
AGAIN = "s_add_u32 s4, s4, 1; s_cmp_lt_u32 s4, s2; s_cbranch_scc1 .L;"
SUM = "v_mov_b32 v3, 0; .L: global_load_dword v4, {}, s[0:1]; s_waitcnt vmcnt(0); v_add_f32 v3, v3, v4;"
OWN_TRIPS = "v_readfirstlane_b32 s5, v0; s_add_u32 s2, s2, s5;"
BUFFER = f"s_mov_b32 s11, {{}}; buffer_load_dword v3, v1, s[8:11], 0 offen; {STORE}"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"global_load_dword v3, v1, s[0:1]; {STORE}", "safe"),
        (f"global_load_dword v3, v2, s[0:1]; {STORE}", "lds-data"),
        (f"global_load_dword v3, v1, s[0:1] sc0 sc1; {STORE}", "lds-data"),
        (f"global_atomic_add v3, v1, v1, s[0:1] sc0; {STORE}", "lds-data"),
        (f"scratch_load_dword v3, v1, off; {STORE}", "lds-data"),
        (BUFFER.format("0x27000"), "safe"),
        (BUFFER.format("0x827000"), "lds-data"),  # each lane has memory of its own
        (f"v_cvt_f32_u32 v3, v1; {STORE}", "safe"),
        (f"v_cvt_f32_u32 v3, v2; {STORE}", "lds-data"),
        (f"s_memtime s[6:7]; {DONE} v_mov_b32 v3, s6; {STORE}", "lds-data"),
        (f"{SUM.format('v1')} {AGAIN} {STORE}", "safe"),
        (f"{SUM.format('v2')} {AGAIN} {STORE}", "lds-data"),
        # The addresses agree on the first trip only.
        (f"v_mov_b32 v5, v1; {SUM.format('v5')} v_add_u32 v5, v5, v2; {AGAIN} {STORE}", "lds-data"),
        (f"v_cvt_f32_u32 v4, v1; ds_bpermute_b32 v3, v1, v4; {STORE}", "safe"),
        (f"v_cvt_f32_u32 v4, v2; ds_bpermute_b32 v3, v1, v4; {STORE}", "lds-data"),
        # Only the second wave changes its copy.
        (
            "v_cvt_f32_u32 v3, v1; v_readfirstlane_b32 s5, v0; s_cmp_eq_u32 s5, 0; s_cbranch_scc1 .A;"
            f"v_add_f32 v3, v3, v3; .A: {STORE}",
            "lds-data",
        ),
        # Each wave leaves the loop on a trip of its own.
        (f"{OWN_TRIPS} .L: {AGAIN} v_mov_b32 v3, s4; {STORE}", "lds-data"),
        (f"{OWN_TRIPS} v_mov_b32 v3, s3; .L: v_add_f32 v3, v3, v3; {AGAIN} {STORE}", "lds-data"),
        (f".L: {AGAIN} v_mov_b32 v3, s4; {STORE}", "safe"),
        (f"s_load_dword s6, s[0:1], 0; {DONE} v_mov_b32 v3, s6; {STORE}", "safe"),
        (f"s_load_dword s6, s[0:1], 0 glc; {DONE} v_mov_b32 v3, s6; {STORE}", "lds-data"),
        # A wave that is a trip ahead stores another count.
        (f".L: v_mov_b32 v3, s4; {STORE} {AGAIN}", "lds-data"),
        (f".L: v_mov_b32 v3, s4; {STORE} {DONE} s_barrier; {AGAIN}", "safe"),
        (f"v_mov_b32 v3, s3; .L: {STORE} {AGAIN}", "safe"),
        ("v_mul_lo_u32 v3, v1, s3; global_load_lds_dword v3, s[0:1];", "safe"),
        ("v_mul_lo_u32 v3, v2, s3; global_load_lds_dword v3, s[0:1];", "lds-data"),
    ],
)
def test_waves_that_store_to_one_place_must_be_proved_to_store_one_value(code, expected):
    assert outcome(f"{START} {code} s_endpgm", workgroup_size=128) == expected


@pytest.mark.parametrize(
    ("code", "mcpu"),
    [
        ("v_mov_b32 v4, 0; v_mov_b32 v5, v0; s_mov_b32 m0, s2; v_movrels_b32 v3, v4", "gfx1010"),
        ("v_mov_b32 v3, v0; s_mov_b32 s7, 0; buffer_load_dword v[3:4], v2, s[4:7], 0 offen tfe", "gfx1010"),
        ("v_mov_b32 v3, src_pops_exiting_wave_id", "gfx1010"),
        ("v_cvt_f32_u32 v3, src_pops_exiting_wave_id", "gfx1010"),
        ("v_mov_b32 v3, src_flat_scratch_base_lo", "gfx1250"),
    ],
)
def test_equal_operands_do_not_make_equal_data_if_an_instruction_has_other_sources(code, mcpu):
    store = "ds_store_b32 v2, v3" if mcpu == "gfx1250" else f"{DONE} ds_write_b32 v2, v3"
    assert outcome(f"v_mov_b32 v2, 0; {code}; {store}; s_endpgm", mcpu, workgroup_size=128) == "lds-data"


def test_copies_from_one_known_address_differ_if_they_are_shifted():
    code = (
        "v_lshrrev_b32 v1, 6, v0; s_nop 4; v_readfirstlane_b32 s4, v1; s_lshl_b32 m0, s4, 2; v_mov_b32 v4, 0;"
        "v_mov_b32 v5, 1; global_load_lds_dwordx4 v[4:5], off; s_endpgm"
    )
    assert outcome(code, "gfx950", workgroup_size=128) == "lds-data"


@pytest.mark.parametrize(("coherence", "expected"), [("", "safe"), ("glc", "unsafe")])
def test_two_tests_of_a_coherent_scalar_load_need_not_agree(coherence, expected):
    skip = f"s_load_dword s2, s[0:1], 0 {coherence}; s_waitcnt lgkmcnt(0); s_cmp_eq_u32 s2, 0; s_cbranch_scc1"
    code = f"{skip} .A; global_load_dword v3, v0, s[0:1]; .A: {skip} .B; {DONE} .B: v_mov_b32 v4, v3; s_endpgm"
    assert outcome(code) == expected


# Some waves read and the others store, as the first lane of a VGPR decides.
PARTED = "v_readfirstlane_b32 s4, {}; s_cmp_eq_u32 s4, 0; s_cbranch_scc1 .A; {}; s_endpgm; .A: {}"
READ, WRITE = "ds_read_b32 v7, v8", "ds_write_b32 v5, v6"
COPY = "global_load_lds_dword v[4:5], off"


@pytest.mark.parametrize(
    ("code", "mcpu", "expected"),
    [
        # Whole kernels, as a disassembly shows them. The first lacks the wave's offset in m0.
        ("s_mov_b32 m0, 0; v_lshlrev_b32 v1, 2, v0; global_load_lds_dword v1, s[0:1]", "gfx942", "lds-workgroup"),
        ("ds_write_b32 v1, v0", "gfx1030", "lds-address"),  # v1 is the y id
        ("ds_write_b32 v1, v7", "gfx1030", "lds-address"),  # even beside a register that nothing sets
        # Excerpts.
        (f"{READ}; {DONE} {WRITE}", "gfx942", "lds-address"),
        (f"{READ}; s_barrier; {DONE} {WRITE}", "gfx942", "lds-address"),
        (f"{READ}; {COPY}", "gfx942", "lds-address"),
        (f"ds_add_u32 v5, v6; {READ}", "gfx942", "lds-address"),
        (PARTED.format("v0", READ, WRITE), "gfx942", "lds-address"),
        (PARTED.format("v9", WRITE, READ), "gfx942", "lds-address"),
        (
            "s_mov_b32 m0, 0x4000; v_lshlrev_b32 v1, 2, v0; buffer_load_dword v1, s[8:11], 0 offen lds;"
            "ds_write_b32 v1, v0; ds_read_b32 v2, v1 offset:256",
            "gfx942",
            "lds-workgroup",
        ),
        ("ds_write_b32 v5, v6; ds_read_b32 v7, v8", "gfx942", "lds-address"),
        (f"ds_write_b32 v5, v6; {DONE} s_barrier; ds_read_b32 v7, v8", "gfx942", "lds-address"),
        ("ds_write_b32 v5, v6; s_barrier; ds_read_b32 v7, v8", "gfx942", "unsafe"),
    ],
)
def test_code_with_no_descriptor(code, mcpu, expected):
    assert outcome(f"{code}; s_endpgm", mcpu) == expected


def test_with_a_workgroup_size_an_excerpt_is_not_taken_for_one_wave():
    path = DATA / "hazards/lds-dma-then-read.good.s"
    assert wk.check(path).safe
    assert wk.check(path, workgroup_size=128).verdict == "unsafe"


def test_one_barrier_in_a_loop_does_not_part_its_read_from_its_store():
    path = DATA / "hazards/loop-carried-lds-fence.good.s"
    assert wk.check(path).verdict == "not proved"
    assert wk.check(path, workgroup_size=64).safe


def test_a_store_of_the_trip_before_is_an_error_at_the_barrier():
    program = wk.load(DATA / "hazards/loop-carried-lds-fence.bad.s")
    findings = wk.check(program).findings
    (row,) = findings.itertuples()
    assert (row.severity, row.line, row.producer_line, row.fix) == ("error", 9, 13, "s_waitcnt lgkmcnt(0)")
    assert wk.check(with_fixes(program, findings)).findings.empty
    assert wk.check(wk.insert(program)).findings.empty


def function(name, body):
    return f".type {name},@function; {name}: {body}; .L{name}_end:; .size {name}, .L{name}_end-{name};"


def callee(access):
    return function("f", f"{DONE} {access}; {DONE} s_setpc_b64 s[30:31]")


def kernel(callee_name=None, lds_bytes=256):
    call = (
        f"s_getpc_b64 s[4:5]; s_add_u32 s4, s4, {callee_name}@rel32@lo+4; s_addc_u32 s5, s5, {callee_name}@rel32@hi+12;"
        "s_swappc_b64 s[30:31], s[4:5];"
    )
    fields = f".amdhsa_group_segment_fixed_size {lds_bytes}; .amdhsa_next_free_vgpr 8; .amdhsa_next_free_sgpr 40"
    descriptor = f".amdhsa_kernel k; {fields}; .amdhsa_accum_offset 8; .end_amdhsa_kernel;"
    return function("k", f"{call if callee_name else ''} s_endpgm") + descriptor


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (callee("ds_write_b32 v0, v1; ds_read_b32 v1, v2"), "lds-call"),
        (callee("ds_read_b32 v1, v2"), "safe"),
        (callee("ds_add_u32 v1, v2"), "safe"),
        (callee("ds_write_b32 v0, v1") + kernel("f"), "lds-call"),
        (callee("ds_write_b32 v0, v1") + kernel(), "safe"),
        (callee("s_mov_b64 s[6:7], src_shared_base; v_mov_b32 v1, s7") + kernel("f"), "lds-call"),
        (kernel("elsewhere"), "lds-call"),
        (kernel("elsewhere", lds_bytes=0), "safe"),
    ],
)
def test_a_function_that_stores_to_lds_is_safe_only_if_no_launch_runs_it(code, expected):
    assert outcome(code) == expected
