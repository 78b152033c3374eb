"""The counters and their events: LLVM 22's rules, in the notation of tests/oracle/cases.py."""


def test_timeline(check):
    check("""gfx900
        load v0
        load v1
      + S_WAITCNT vmcnt(0)
        read v1
        read v0
    """)


def test_distance(check):
    check("""gfx900
        load v0
        2 * load v1
      + S_WAITCNT vmcnt(2)
        read v0
    """)
    check("""gfx803
        load v0
        20 * load v1
      + S_WAITCNT vmcnt(14)
        read v0
    """)
    check("""gfx900
        ds_read v0
        s_load s0
      + S_WAITCNT lgkmcnt(0)
        read v0
    """)


def test_retire(check):
    check("""gfx900
        load v0
        load v1
        load v2
        S_WAITCNT vmcnt(1)
        read v1
      + S_WAITCNT vmcnt(0)
        read v2
    """)
    check("""gfx900
        ds_read v0
        s_load s0
        S_WAITCNT lgkmcnt(1)
        S_NOP 0
      + S_WAITCNT lgkmcnt(0)
        read v0
    """)


def test_prune(check):
    check("""gfx900
        load v0
      - S_WAITCNT_soft vmcnt(1)
        S_NOP 0
    """)


def test_exp_window(check):
    check("""gfx900
        export 0
        7 * EXP 0, v1, v1, v1, v1, 0, 0, 15, implicit $exec
        write v0
      + S_WAITCNT expcnt(0)
        write v1
    """)


def test_register_units(check):
    check("""gfx900
        v[0:1] = GLOBAL_LOAD_DWORDX2 v[30:31], 0, 0, implicit $exec
        read v2
      + S_WAITCNT vmcnt(0)
        read undef v1
    """)


def test_d16_widen(check):
    check("""gfx1100
        $vgpr0_lo16 = DS_READ_U16_t16 v30, 0, 0, implicit $exec
      + S_WAITCNT lgkmcnt(0)
        $vgpr0_hi16 = V_MOV_B16_t16_e64 0, 0, 0, implicit $exec
    """)


def test_stamp_results(check):
    check("""gfx900
        v0 = GLOBAL_LOAD_DWORD v[30:31], 0, 0, implicit $exec, implicit-def v[0:1]
        read v1
      + S_WAITCNT vmcnt(0)
        read v0
    """)


def test_ds_event(check):
    check("""gfx900
        ds_write v0
        write v0
        gds_write v1
      + S_WAITCNT expcnt(0)
        write v1
    """)


def test_vmem_event(check):
    check("""gfx900
        load v0
        store v1
      + S_WAITCNT vmcnt(1)
        read v0
    """)
    check("""gfx1030
        load v0
        store v1
      + S_WAITCNT vmcnt(0)
        read v0
    """)
    check("""gfx1201
        sample_gfx12 v0
        load v1
      + S_WAIT_SAMPLECNT 0
        read v0
    """)


def test_scratch_store(check):
    check("""gfx1100
        scratch_store v100
    """)
    check("""gfx1100
        store v100
    """)
    check("""gfx1100 "amdgpu-no-flat-scratch-init"
        store v100
      + S_NOP 0
      + release_vgprs
    """)


def test_flat_spaces(check):
    check("""gfx1030
        flat_load v0 :: (load %ir.g0, addrspace 1)
      + S_WAITCNT vmcnt(0)
        read v0
        flat_load v0 :: (load %ir.l0, addrspace 3)
      + S_WAITCNT lgkmcnt(0)
        read v0
        flat_load v0
      + S_WAITCNT vmcnt(0) lgkmcnt(0)
        read v0
    """)
    check("""gfx90a +tgsplit
        flat_load v0
      + S_WAITCNT vmcnt(0)
        read v0
    """)


def test_flat_pending(check):
    check("""gfx900
        load v0
        flat_load v1
      + S_WAITCNT vmcnt(0)
        read v0
    """)
    check("""gfx1030
        load v0
        flat_load v1
      + S_WAITCNT vmcnt(1)
        read v0
    """)


def test_cache_ops(check):
    check("""gfx1201
        load v0
        GLOBAL_INV 16, implicit $exec
      + S_WAIT_LOADCNT 1
        read v0
    """)
    check("""gfx942
        load v0
        BUFFER_WBL2 16, implicit $exec
      + S_WAITCNT vmcnt(0)
        read v0
    """)


def test_store_lock(check):
    check("""gfx600
        store v0
      + S_WAITCNT expcnt(0)
        write v0
    """)
    check("""gfx700
        store v0
        write v0
    """)


def test_scalar_event(check):
    check("""gfx900
        ds_read v0
        ds_read v1
        S_DCACHE_INV
      + S_WAITCNT lgkmcnt(0)
        read v0
    """)
    check("""gfx1201
        s0 = S_SENDMSG_RTN_B32 128
      + S_WAIT_KMCNT 0
        read s0
    """)


def test_export_event(check):
    check("""gfx900
        export 12
        EXP 13, v1, v1, v1, v1, 0, 0, 15, implicit $exec
      + S_WAITCNT expcnt(1)
        write v0
        export 32
        EXP 12, v1, v1, v1, v1, 0, 0, 15, implicit $exec
      + S_WAITCNT expcnt(0)
        write v0
    """)


def test_scc_event(check):
    check("""gfx1201
        signal_first -1
      + S_WAIT_KMCNT 0
        read_scc
    """)
