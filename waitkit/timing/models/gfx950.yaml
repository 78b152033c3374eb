# CDNA4: MI350. docs/cycles.md explains each figure and lists the sources in full.
version: 1
name: gfx950
base: gfx942
calibrated_for: [gfx950]
figures:
  lds_bytes: {value: 163840, kind: vendor, source: occupancy that llc 22 reports}
  slow_vector: {value: 8, kind: guessed, source: twice the rate of gfx942}
  taken_branch: {value: 20, kind: measured, source: thread traces}
  barrier: {value: 8, kind: measured, source: thread traces}
  matrix_rate_4bit: {value: 2048, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_8bit: {value: 1024, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_16bit: {value: 512, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_64bit: {value: 16, kind: guessed, source: half the rate of gfx942}
  lds_latency: {value: 52, kind: measured, source: thread traces}
  lds_bandwidth: {value: 256, kind: guessed, source: twice that of gfx942}
  scalar_hit_latency: {value: 40, kind: measured, source: thread traces}
  scalar_miss_latency: {value: 592, kind: measured, source: thread traces}
