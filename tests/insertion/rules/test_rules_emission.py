"""Existing waits, and how new ones are written: LLVM 22's rules, in the notation of tests/oracle/cases.py."""


def test_function_entry(check):
    check("""gfx900 function
        v0 = IMPLICIT_DEF
      + S_WAITCNT 0
        SI_RETURN
    """)
    check("""gfx1250 function
      + S_WAIT_LOADCNT_DSCNT 0
      + S_WAIT_KMCNT 0
        SI_RETURN
    """)


def test_wait_run(check):
    check("""gfx900
        load v0
        ds_read v1
      - S_WAITCNT lgkmcnt(0)
      + S_WAITCNT vmcnt(0) lgkmcnt(0)
        KILL v0
        read v0
    """)
    check("""gfx1030
        load v0
        S_WAITCNT_VMCNT $sgpr_null, 0
      + S_WAITCNT vmcnt(0)
        read v0
    """)


def test_hard_wait(check):
    check("""gfx900
        S_WAITCNT vmcnt(0)
        load v0
      - S_WAITCNT vmcnt(5)
      + S_WAITCNT vmcnt(0)
        read v0
    """)


def test_soft_wait_relax(check):
    check("""gfx900
        ds_write v0
      - S_WAITCNT_soft vmcnt(0) lgkmcnt(0)
      + S_WAITCNT lgkmcnt(0)
        S_NOP 0
      - S_WAITCNT_soft vmcnt(0) lgkmcnt(0)
    """)
    check("""gfx900 optnone no-aa
      - S_WAITCNT_soft vmcnt(0)
      + S_WAITCNT vmcnt(0)
    """)


def test_merge_legacy(check):
    check("""gfx1030
      - S_WAITCNT vmcnt(1)
      + S_WAITCNT vmcnt(1) lgkmcnt(2)
        S_WAITCNT_VSCNT undef $sgpr_null, 0
      - S_WAITCNT lgkmcnt(2)
      - S_WAITCNT_VSCNT undef $sgpr_null, 1
    """)


def test_merge_split(check):
    check("""gfx1201
        load v0
        ds_read v1
      - S_WAIT_DSCNT 0
        S_WAIT_KMCNT 0
      + S_WAIT_LOADCNT_DSCNT loadcnt(0) dscnt(0)
        read v0
    """)


def test_merge_depctr(check):
    check("""gfx1201 expert
      + expert_mode 2
      - S_WAITCNT_DEPCTR va_vdst(0)
        S_NOP 0
      - S_WAITCNT_DEPCTR 3998
      + S_WAITCNT_DEPCTR 65438
    """)


def test_lds_direct(check):
    check("""gfx942
      - S_WAITCNT_lds_direct
        dma :: (load %ir.g0, addrspace 1), (store %ir.l0, addrspace 3)
        load v0
      - S_WAITCNT_lds_direct
      + S_WAITCNT vmcnt(1)
        S_BARRIER
    """)


def test_vinterp_fold(check):
    check("""gfx1100
        param_load v0
        param_load v1
      - interpolate 7
      + interpolate 1
    """)


def test_emit_order(check):
    check("""gfx1201
        s_load s0
        sample_gfx12 v0
        ds_read v1
        load v2
      + S_WAIT_LOADCNT_DSCNT 0
      + S_WAIT_SAMPLECNT 0
      + S_WAIT_KMCNT 0
        SI_RETURN
    """)


def test_bundles(check):
    check("""gfx900
        ds_read v0
      + S_WAITCNT lgkmcnt(0)
        BUNDLE implicit-def v29, implicit v0 {
        read v0
        }
        BUNDLE implicit-def v1, implicit-def v29 {
        load v1
      + S_WAITCNT vmcnt(0)
        read internal v1
        }
    """)


def test_always_gds_after(check):
    check("""gfx900
        gws_init v0
      + S_WAITCNT lgkmcnt(0)
      + S_NOP 0
    bb.1:
    """)


def test_precise_memory(check):
    check("""gfx1030 +precise-memory
        load v0
      + S_WAITCNT vmcnt(0)
        store v1
      + S_WAITCNT_VSCNT undef $sgpr_null, 0
    """)


def test_expand_profiling(check):
    check("""gfx900 "amdgpu-expand-waitcnt-profiling"
        load v0
        load v1
        load v2
      + S_WAITCNT vmcnt(2)
      + S_WAITCNT vmcnt(1)
      + S_WAITCNT vmcnt(0)
        read v2
    """)
