# CDNA4: MI350. docs/cycles.md explains each figure and lists the sources in full.
version: 3
name: gfx950
base: gfx942
calibrated_for: [gfx950]
figures:
  lds_bytes: {value: 163840, kind: vendor, source: occupancy that llc 22 reports}
  scalar_result_latency: {value: 16, kind: measured, source: thread traces}
  transcendental: {value: 8, kind: measured, source: thread traces}
  integer_multiply: {value: 4, kind: measured, source: thread traces}
  untaken_branch: {value: 8, kind: measured, source: thread traces}
  taken_branch: {value: 20, kind: measured, source: thread traces}
  barrier: {value: 8, kind: measured, source: thread traces}
  matrix_rate_4bit: {value: 2048, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_8bit: {value: 1024, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_16bit: {value: 512, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_64bit: {value: 16, kind: guessed, source: half the rate of gfx942}
  lds_latency: {value: 52, kind: measured, source: thread traces}
  lds_read_bandwidth: {value: 256, kind: guessed, source: twice that of gfx942}
  scalar_hit_latency: {value: 40, kind: measured, source: thread traces}
  scalar_miss_latency: {value: 737.9, kind: fitted, source: gfx950 thread traces}
  vector: {value: 4, kind: measured, source: "thread traces"}
  barrier_skew: {value: 484.8, kind: fitted, source: gfx950 thread traces}
  launch: {value: 481.5, kind: fitted, source: gfx950 thread traces}
  fetch: {value: 0.8985, kind: fitted, source: gfx950 thread traces}
  tile_latency: {value: 514, kind: guessed, source: "as gfx942"}
  load_latency: {value: 880, kind: guessed, source: "as gfx942"}
  cold_load_latency: {value: 880, kind: guessed, source: "as gfx942"}
  scratch_latency: {value: 282.2, kind: fitted, source: gfx950 thread traces}
  store_latency: {value: 239.3, kind: fitted, source: gfx950 thread traces}
  stream_bandwidth: {value: 11.4, kind: guessed, source: "80% of an MI350X's peak of 8 TB/s"}
  reuse_bandwidth: {value: 57.18, kind: fitted, source: gfx950 thread traces}
  stream_queue: {value: 2146, kind: fitted, source: gfx950 thread traces}
  reuse_queue: {value: 558.8, kind: fitted, source: gfx950 thread traces}
  lds_banks: {value: 64, kind: measured, source: "the HipKittens paper"}
  cache_bytes: {value: 131072, kind: vendor, source: "4 MiB for 32 compute units"}
  cache_bandwidth: {value: 64, kind: guessed, source: "the width of the first-level cache"}
  last_level_bytes: {value: 1048576, kind: vendor, source: "256 MiB for 256 compute units"}
  vector_gap: {value: 0.6006, kind: fitted, source: gfx950 thread traces}
