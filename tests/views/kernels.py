"""Small kernels whose waits can be counted by eye."""

import waitkit as wk

AWKWARD = 'a<b>&"c"$x$'

LOOP = """\
k:
  s_load_dwordx2 s[0:1], s[4:5], 0
  s_waitcnt lgkmcnt(0)
.Lloop:
  global_load_dword v1, v0, s[0:1]
  global_load_dword v2, v0, s[0:1] offset:4
  s_waitcnt vmcnt(1)
  ds_write_b32 v0, v1
  s_waitcnt vmcnt(0) lgkmcnt(0)
  s_barrier
  v_add_u32 v3, v3, v2
  s_cmp_lg_u32 s8, s9
  s_cbranch_scc1 .Lloop
  s_endpgm
"""

# Line 3 has nothing to wait for, and line 5 only its lgkmcnt.
FENCES = """\
bb.0:
  $vgpr3 = V_MOV_B32_e32 0, implicit $exec
  S_WAITCNT_soft 3952
  $vgpr1 = DS_READ_B32_gfx9 $vgpr0, 0, 0, implicit $exec
  S_WAITCNT_soft 112
  $vgpr2 = GLOBAL_LOAD_DWORD $vgpr4_vgpr5, 0, 0, implicit $exec
  $vgpr6 = GLOBAL_LOAD_DWORD $vgpr4_vgpr5, 4, 0, implicit $exec
  $vgpr7 = GLOBAL_LOAD_DWORD $vgpr4_vgpr5, 8, 0, implicit $exec
  $vgpr8 = GLOBAL_LOAD_DWORD $vgpr4_vgpr5, 12, 0, implicit $exec
  $vgpr3 = V_MOV_B32_e32 $vgpr2, implicit $exec
  S_WAITCNT 3954
  $vgpr3 = V_MOV_B32_e32 $vgpr6, implicit $exec
  S_BARRIER
  S_ENDPGM 0
"""

# The load of line 6 is still in flight when the next iteration reads it on line 4.
CARRIED = """\
k:
  v_mov_b32 v1, 0
.Lloop:
  v_add_u32 v2, v2, v1
.Llatch:
  global_load_dword v1, v0, s[0:1]
  s_cbranch_vccz .Llatch
  s_cbranch_scc1 .Lloop
  s_endpgm
"""


def program(text, mcpu="gfx942"):
    return wk.loads(text, mcpu)


def renamed(text, name):
    original = program(text)
    return original.replace(functions=[original.functions[0].replace(name=name)])


def diamonds(count):
    """Twice as many blocks, in one loop, with a load and its wait in every second one."""
    step = (
        "  s_cbranch_scc0 .L{0}\n  global_load_dword v1, v0, s[0:1]\n  s_waitcnt vmcnt(0)\n.L{0}:\n  v_mov_b32 v2, v1\n"
    )
    return program(f"k:\n.Ltop:\n{''.join(map(step.format, range(count)))}  s_cbranch_scc1 .Ltop\n  s_endpgm\n")
