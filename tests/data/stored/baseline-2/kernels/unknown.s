.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
	s_nop 0
	v_frobnicate v0
	s_endpgm
