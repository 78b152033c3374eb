.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	v_readfirstlane_b32 s0, v0
	s_nop 1
	global_store_dword v0, v3, s[0:1]
	s_endpgm
