"""What an instruction must wait for: LLVM 22's rules, in the notation of tests/oracle/cases.py."""


def test_raw(check):
    check("""gfx900
        s_load s0
        load v0
      + S_WAITCNT vmcnt(0) lgkmcnt(0)
        v1 = V_ADD_F32_e32 s0, v0, implicit $mode, implicit $exec
    """)


def test_waw(check):
    check("""gfx900
        ds_read v0
      + S_WAITCNT lgkmcnt(0)
        write v0
    """)


def test_waw_in_order(check):
    check("""gfx1100
        load v0
        global_load v0
      + S_WAITCNT vmcnt(0)
        sample_gfx11 v0
    """)
    check("""gfx1201
        load v0
      + S_WAIT_LOADCNT 0
        global_load v0
    """)


def test_point_sample(check):
    check("""gfx1150
        sample_gfx11 v0
      + S_WAITCNT vmcnt(0)
        sample_gfx11 v0
    """)
    check("""gfx1100
        sample_gfx11 v0
        sample_gfx11 v0
    """)


def test_war_exp(check):
    check("""gfx900
        export 0
        read v0
      + S_WAITCNT expcnt(0)
        write v0
    """)
    check("""gfx1100
        param_load v0
      + S_WAITCNT expcnt(0)
        read v0
    """)


def test_skip_operands(check):
    check("""gfx900
        ds_read v0
        GLOBAL_STORE_DWORD v[30:31], v1, 0, 0, implicit $exec, implicit v0
      + S_WAITCNT lgkmcnt(0)
        S_NOP 0, implicit v0
    """)
    check("""gfx900
        v0 = GLOBAL_LOAD_SHORT_D16 v[30:31], 0, 0, v0, implicit $exec
        v0 = GLOBAL_LOAD_SHORT_D16_HI v[30:31], 0, 0, v0, implicit $exec
    """)


def test_smem_war(check):
    check("""gfx900
        s_load s0 :: (load %ir.g0, addrspace 1)
        global_store v0 :: (store %ir.g1, addrspace 1)
      + S_WAITCNT lgkmcnt(0)
        global_store v0 :: (store %ir.g0, addrspace 1)
    """)


def test_lds_dma(check):
    check("""gfx942
        dma :: (load %ir.g0, addrspace 1), (store %ir.l0, addrspace 3)
        ds_read v0
      + S_WAITCNT vmcnt(0)
        ds_read v1 :: (load %ir.l1, addrspace 3)
    """)


def test_lds_dma_alias(check):
    check("""gfx942
        dma :: (load %ir.g0, addrspace 1), (store %ir.l0, !alias.scope !14, !noalias !16, addrspace 3)
        dma :: (load %ir.g0, addrspace 1), (store %ir.l1, !alias.scope !15, !noalias !17, addrspace 3)
      + S_WAITCNT vmcnt(1)
        ds_read v0 :: (load %ir.l0, !alias.scope !14, !noalias !16, addrspace 3)
    """)
    check("""gfx942
        dma :: (load %ir.g0, addrspace 1), (store %ir.l0, addrspace 3)
        ds_read v0 :: (load %ir.l0, !alias.scope !14, addrspace 3)
    """)


def test_may_alias(check):
    check("""gfx942 no-aa
        dma :: (load %ir.g0, addrspace 1), (store %ir.l0, !alias.scope !14, !noalias !16, addrspace 3)
        ds_read v0 :: (load %ir.l0 + 4, !alias.scope !14, addrspace 3)
      + S_WAITCNT vmcnt(0)
        ds_read v1 :: (load %ir.l1, !alias.scope !15, !noalias !17, addrspace 3)
    """)


def test_exec_export(check):
    check("""gfx900
        export 0
      + S_WAITCNT expcnt(0)
        $exec = S_MOV_B64 -1
    """)


def test_always_gds_before(check):
    check("""gfx900
        gds_write v0
        ds_write v1
      + S_WAITCNT lgkmcnt(1)
        gws_init v2
      + S_WAITCNT lgkmcnt(0)
        S_NOP 1
    """)


def test_invalidate(check):
    check("""gfx900
        load v0
      + S_WAITCNT vmcnt(0)
        BUFFER_WBINVL1 implicit $exec
    """)


def test_gs_done(check):
    check("""gfx900
        load v0
        S_SENDMSG 2, implicit $exec, implicit $m0
      + S_WAITCNT vmcnt(0)
        S_SENDMSG 3, implicit $exec, implicit $m0
    """)


def test_return(check):
    check("""gfx1030
        load v0
        store v1
        ds_read v2
      + S_WAITCNT vmcnt(0) lgkmcnt(0)
        SI_RETURN
    """)
    check("""gfx1201
        GLOBAL_INV 16, implicit $exec
        SI_RETURN
    """)


def test_call(check):
    check("""gfx900
        load v0
        s_load s0
      + S_WAITCNT lgkmcnt(0)
        call s[0:1]
        read v0
    """)


def test_barrier(check):
    check("""gfx900
        load v0
        ds_write v1
      + S_WAITCNT vmcnt(0) lgkmcnt(0)
        S_BARRIER
    """)
    check("""gfx90a
        ds_write v1
        S_BARRIER
    """)
    check("""gfx1201
        global_store v1
        S_BARRIER_SIGNAL_IMM -1
    """)


def test_barrier_wait_scc(check):
    check("""gfx1201
        signal_first -1
        S_BARRIER_WAIT -1
        read_scc
        signal_first -1
        S_BARRIER_WAIT -3
      + S_WAIT_KMCNT 0
        read_scc
    """)


def test_vccz_wait(check):
    check("""gfx700
        s_load s0
      + S_WAITCNT lgkmcnt(0)
      + $vcc = S_MOV_B64 $vcc
        branch_vccz %bb.1
    bb.1:
    """)


def test_vccz_restore(check):
    check("""gfx900
        $vcc = S_MOV_B64 0
        branch_vccz %bb.1
    bb.1:
        $vcc = S_MOV_B64 0
        $vcc_lo = S_MOV_B32 1
      + $vcc = S_MOV_B64 $vcc
        branch_vccz %bb.2
    bb.2:
    """)


def test_preheader_flush(check):
    check("""gfx900
        load v0
      + S_WAITCNT vmcnt(0)
    bb.1:
        store v0
        branch %bb.1
    bb.2:
    """)
    check("""gfx1030
        load v0
    bb.1:
      + S_WAITCNT vmcnt(0)
        store v0
        branch %bb.1
    bb.2:
    """)


def test_preheader_flush_ds(check):
    check("""gfx1201
        ds_read v0
      + S_WAIT_DSCNT 0
    bb.1:
        read v0
        branch %bb.1
    bb.2:
    """)
    check("""gfx1201
        ds_read v0
    bb.1:
      + S_WAIT_DSCNT 0
        ds_write v0
        branch %bb.1
    bb.2:
    """)


def test_flush_once(check):
    check("""gfx900
        ds_read v1
    bb.1:
        S_NOP 0
    bb.2:
      + S_WAITCNT vmcnt(0)
        store v0
        branch %bb.2
    bb.3:
        load v0
        branch %bb.1
    bb.4:
    """)


def test_force_zero(check):
    check("""gfx900 force_zero
      + S_WAITCNT 0
        S_NOP 0
    """)
    check("""gfx900 force_zero_loads
        load v0
        load v1
      + S_WAITCNT vmcnt(0)
        read v0
    """)
