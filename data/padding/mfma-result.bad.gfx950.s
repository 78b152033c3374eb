# At line 10, a VALU instruction reads an MFMA's result after 4 of the 8 wait states that it needs.
.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
.text
.globl k
.p2align 8
.type k,@function
k:
  v_mfma_f32_16x16x32_bf16 a[0:3], v[4:7], v[8:11], 0
  s_nop 3
  v_accvgpr_read_b32 v2, a0
  global_store_dword v[0:1], v2, off
  s_endpgm
