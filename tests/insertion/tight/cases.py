"""For each option of `tight` and each declaration, code that it changes. tests/oracle/cases.py has the notation."""

GLOBAL_LOAD = ":: (load %ir.g0, addrspace 1)"
GLOBAL_STORE = ":: (store %ir.g1, addrspace 1)"
LDS_LOAD = ":: (load %ir.l0, addrspace 3)"
LDS_STORE = ":: (store %ir.l1, addrspace 3)"
DMA = "dma :: (load %ir.g0, addrspace 1), (store %ir.l0, addrspace 3)"

# Each depends on something that its register operands do not show.
HIDDEN_STATE = [
    *(f"v8 = V_MOV_B32_e32 ${name}, implicit $exec" for name in ("src_scc", "src_vccz", "src_execz", "lds_direct")),
    "s8 = S_MOV_B32 $src_pops_exiting_wave_id",
    "s8 = S_MOV_B32_sideeffects 0",
    "s8 = S_GETREG_B32 63517, implicit $mode",
    "s[8:9] = S_MEMREALTIME",
    "s[8:9] = S_GET_SHADER_CYCLES_U64",
    "s8 = S_MOVRELS_B32 s9, implicit $m0",
    "v8 = V_MOVRELS_B32_e32 v9, implicit $m0, implicit $exec",
    "v8 = V_MOV_B32_indirect_read v9, implicit $exec, implicit $m0",
    "v8 = V_INDIRECT_REG_READ_GPR_IDX_B32_V2 v[10:11], s9, 3, implicit $m0, implicit $exec",
]

SPARING_CASES = {
    "sink_consumers": f"""gfx942
        global_load v0 {GLOBAL_LOAD}
      - read v0
        write v1
        write v2
      + S_WAITCNT vmcnt(0)
      + read v0
    """,
    "hoist_loads": f"""gfx942
      + global_load v0 {GLOBAL_LOAD}
        write v1
        write v2
      - global_load v0 {GLOBAL_LOAD}
      + S_WAITCNT vmcnt(0)
        read v0
    """,
    "partial_lds_counts": """gfx942
        s_load s0
        ds_read v0
        ds_read v1
        ds_read v2
      + S_WAITCNT lgkmcnt(2)
        read v0
        read v0
      + S_WAITCNT lgkmcnt(1)
        read v1
      + S_WAITCNT lgkmcnt(0)
        read s0
    """,
    "fence_skips_scratch": f"""gfx942
        global_store v0 {GLOBAL_STORE}
        scratch_store v1 :: (store (s32), addrspace 5)
      - S_WAITCNT_soft vmcnt(0)
      + S_WAITCNT vmcnt(1)
        S_BARRIER
      - S_WAITCNT_soft vmcnt(0)
        S_BARRIER
    """,
    "partial_preheader_flush": """gfx900
        load v0
        load v1
      + S_WAITCNT vmcnt(1)
        bb.1:
        store v0
        branch %bb.1
        bb.2:
    """,
    "hoist_repeated_waits": """gfx942
        load v0
      + S_WAITCNT vmcnt(0)
        branch %bb.2
        bb.1:
        store v0
        bb.2:
        branch %bb.4
        bb.3:
        store v0
        bb.4:
    """,
    "prove_lds_dma": f"""gfx942
        v30 = V_MOV_B32_e32 1024, implicit $exec
        v31 = V_MOV_B32_e32 0, implicit $exec
        $m0 = S_MOV_B32 0
        {DMA}
      - S_WAITCNT_lds_direct
        S_BARRIER
        ds_read v0 {LDS_LOAD}
    """,
    "disjoint_lds_dma": f"""gfx942
        {DMA}
        {DMA}
        S_WAITCNT vmcnt(1)
      - S_WAITCNT_lds_direct
        S_BARRIER
        ds_read v0 {LDS_LOAD}
    """,
    "quiet_barriers": f"""gfx1100
        global_load v0 {GLOBAL_LOAD}
      - S_WAITCNT_soft vmcnt(0)
        S_BARRIER
        BUFFER_GL0_INV implicit $exec
        ds_read v1 {LDS_LOAD}
      - S_WAITCNT_soft vmcnt(0)
      + S_WAITCNT vmcnt(0)
        S_BARRIER
        global_store v0 {GLOBAL_STORE}
    """,
}
