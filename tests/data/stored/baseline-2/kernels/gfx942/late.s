.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	global_load_dword v0, v[8:9], off
	global_load_dword v1, v[8:9], off offset:4
	v_mov_b32_e32 v2, v0
	v_mov_b32_e32 v3, v1
	s_load_dword s4, s[0:1], 0x0
	s_mov_b32 s4, 0
	s_endpgm
