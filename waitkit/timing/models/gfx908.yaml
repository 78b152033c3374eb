# CDNA1: MI100, whose AGPRs are a file of their own. No trace validates it.
version: 3
name: gfx908
base: gfx90a
figures:
  max_waves: {value: 10, kind: vendor, source: occupancy that llc 22 reports}
  vgprs: {value: 256, kind: vendor, source: occupancy that llc 22 reports}
  vgpr_granule: {value: 4, kind: vendor, source: occupancy that llc 22 reports}
  agprs_share_file: {value: 0, kind: vendor, source: occupancy that llc 22 reports}
  integer_multiply: {value: 16, kind: guessed, source: LLVM's SISchedule.td}
  double_vector: {value: 8, kind: guessed, source: half rate}
