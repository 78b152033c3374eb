"""The replay counter and expert mode: LLVM 22's rules, in the notation of tests/oracle/cases.py."""


def test_xcnt_war(check):
    check("""gfx1250
        global_store v0
        global_store v1
      + S_WAIT_XCNT 1
        write v0
    """)


def test_xcnt_switch(check):
    check("""gfx1250
        global_store v0
        s_load s0
        write v0
      + S_WAIT_XCNT 0
        s40 = S_MOV_B32 0
    """)


def test_xcnt_implied(check):
    check("""gfx1250
        global_load v0
      + S_WAIT_LOADCNT 0
        v30 = V_MOV_B32_e32 v0, implicit $exec
    """)


def test_xcnt_vmem(check):
    check("""gfx1250
        global_store v0
        global_load v0
    """)


def test_xcnt_scc_leak(check):
    check("""gfx1250
        signal_first -1
      + S_WAIT_KMCNT 0
        read_scc
        global_store v0
      + S_WAIT_XCNT 0
        S_CMP_EQ_U32 s0, 0, implicit-def $scc
    """)


def test_expert_events(check):
    check("""gfx1201 expert
      + expert_mode 2
        write v0
        write v1
      + S_WAITCNT_DEPCTR va_vdst(1)
        ds_write v0
        write v2
        v3 = V_RCP_F32_e32 v30, implicit $mode, implicit $exec
      + S_WAITCNT_DEPCTR va_vdst(0)
        ds_write v2
    """)


def test_expert_checks(check):
    check("""gfx1201 expert
      + expert_mode 2
        write v1
        read v1
        ds_write v0
        read v0
      + S_WAITCNT_DEPCTR vm_vsrc(0)
        write v0
    """)


def test_vm_vsrc_implied(check):
    check("""gfx1201 expert
      + expert_mode 2
        global_load v0
      + S_WAIT_LOADCNT 0
        v30 = V_MOV_B32_e32 v0, implicit $exec
    """)


def test_expert_switch(check):
    check("""gfx1201 "amdgpu-expert-scheduling-mode"="true"
      + expert_mode 2
      + expert_mode 0
        call s[0:1]
      + expert_mode 2
      + expert_mode 0
        SI_RETURN
    """)
