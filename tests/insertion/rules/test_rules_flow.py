"""Iteration over the blocks, and the epilogue: LLVM 22's rules, in the notation of tests/oracle/cases.py."""


def test_sweep(check):
    check("""gfx900
    bb.1:
      + S_WAITCNT lgkmcnt(0)
        read v0
        ds_read v0
        branch %bb.1
    bb.2:
        S_ENDPGM 0
    bb.3:
        S_WAITCNT_soft 0
    """)


def test_propagate(check):
    check("""gfx900
        load v0
    bb.1:
        S_NOP 0
    bb.2:
      + S_WAITCNT vmcnt(0)
        read v0
    """)


def test_join(check):
    check("""gfx900
        load v0
        load v1
        branch %bb.2
    bb.1:
        load v2
        load v3
    bb.2:
      + S_WAITCNT vmcnt(1)
        read v0
    """)


def test_in_place(check):
    check("""gfx900
    bb.1:
      - S_WAITCNT_soft lgkmcnt(0)
        S_NOP 0
        ds_write v0
        branch %bb.1
    bb.2:
    """)


def test_slots_unmerged(check):
    check("""gfx942
        branch %bb.2
    bb.1:
        dma :: (load %ir.g0, addrspace 1), (store %ir.l0, !alias.scope !14, !noalias !16, addrspace 3)
        S_BRANCH %bb.3
    bb.2:
        dma :: (load %ir.g0, addrspace 1), (store %ir.l1, !alias.scope !15, !noalias !17, addrspace 3)
    bb.3:
        ds_read v0 :: (load %ir.l1, !alias.scope !15, !noalias !17, addrspace 3)
      + S_WAITCNT vmcnt(0)
        ds_read v1 :: (load %ir.l0, !alias.scope !14, !noalias !16, addrspace 3)
    """)


def test_dcache_writeback(check):
    check("""gfx900
        S_STORE_DWORD_IMM s0, s[40:41], 0, 0
        branch %bb.2
    bb.1:
        S_DCACHE_WB
        S_ENDPGM 0
    bb.2:
      + S_DCACHE_WB
    """)


def test_dealloc_vgprs(check):
    check("""gfx1100
        global_store v100
      + S_NOP 0
      + release_vgprs
    """)
    check("""gfx1100 optnone no-aa
        global_store v100
    """)


def test_dealloc_occupancy(check):
    check("""gfx1100
        global_store v95
    """)
    check("""gfx1102
        global_store v64
      + S_NOP 0
      + release_vgprs
    """)
    check("""gfx1100 +wavefrontsize64
        global_store v48
      + S_NOP 0
      + release_vgprs
    """)


def test_dynamic_vgpr(check):
    check("""gfx1201 "amdgpu-dynamic-vgpr-block-size"="16"
        global_store v100
      + S_ALLOC_VGPR 0, implicit-def $scc
    """)
