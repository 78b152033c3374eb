version: 2
name: gfx950
calibrated_for: [gfx950]
calibrated_figures: crc32-d867c1d4
figures:
  simds: {value: 4, kind: guessed, source: as gfx942}
  max_waves: {value: 8, kind: guessed, source: as gfx942}
  vgprs: {value: 512, kind: guessed, source: as gfx942}
  vgpr_granule: {value: 8, kind: guessed, source: as gfx942}
  agprs_share_file: {value: 1, kind: guessed, source: as gfx942}
  lds_bytes: {value: 163840, kind: vendor, source: occupancy that llc 22 reports}
  issue: {value: 4, kind: guessed, source: as gfx942}
  vector: {value: 4, kind: measured, source: thread traces}
  vector_gap: {value: 0.5507, kind: fitted, source: gfx950 thread traces}
  vector_latency: {value: 4, kind: guessed, source: as gfx942}
  scalar_result_latency: {value: 16, kind: measured, source: thread traces}
  transcendental: {value: 8, kind: measured, source: thread traces}
  integer_multiply: {value: 4, kind: measured, source: thread traces}
  double_vector: {value: 4, kind: guessed, source: as gfx942}
  untaken_branch: {value: 8, kind: measured, source: thread traces}
  taken_branch: {value: 20, kind: measured, source: thread traces}
  barrier: {value: 8, kind: measured, source: thread traces}
  barrier_skew: {value: 320.1, kind: fitted, source: gfx950 thread traces}
  launch: {value: 169.3, kind: fitted, source: gfx950 thread traces}
  fetch: {value: 0.8756, kind: fitted, source: gfx950 thread traces}
  matrix_overlap: {value: 1, kind: guessed, source: as gfx942}
  matrix_rate_4bit: {value: 2048, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_8bit: {value: 1024, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_16bit: {value: 512, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_32bit: {value: 32, kind: guessed, source: as gfx942}
  matrix_rate_64bit: {value: 16, kind: guessed, source: half the rate of gfx942}
  lds_latency: {value: 52, kind: measured, source: thread traces}
  lds_read_bandwidth: {value: 256, kind: guessed, source: twice that of gfx942}
  lds_write_bandwidth: {value: 128, kind: guessed, source: as gfx942}
  lds_banks: {value: 64, kind: measured, source: the HipKittens paper}
  lds_queue: {value: 48, kind: guessed, source: as gfx942}
  scalar_hit_latency: {value: 40, kind: measured, source: thread traces}
  scalar_miss_latency: {value: 1048, kind: fitted, source: gfx950 thread traces}
  line_bytes: {value: 128, kind: guessed, source: as gfx942}
  first_level_bytes: {value: 32768, kind: guessed, source: as gfx942}
  cache_bytes: {value: 131072, kind: vendor, source: 4 MiB for 32 compute units}
  last_level_bytes: {value: 1048576, kind: vendor, source: 256 MiB for 256 compute units}
  last_level_nearness: {value: 0.44, kind: guessed, source: as gfx942}
  first_level_latency: {value: 116, kind: guessed, source: as gfx942}
  cache_latency: {value: 213, kind: guessed, source: as gfx942}
  tile_latency: {value: 514, kind: guessed, source: as gfx942}
  load_latency: {value: 880, kind: guessed, source: as gfx942}
  cold_load_latency: {value: 880, kind: guessed, source: as gfx942}
  scratch_latency: {value: 284.4, kind: fitted, source: gfx950 thread traces}
  store_latency: {value: 391, kind: fitted, source: gfx950 thread traces}
  cache_bandwidth: {value: 64, kind: guessed, source: the width of the first-level cache}
  stream_bandwidth: {value: 11.4, kind: guessed, source: 80% of an MI350X's peak of 8 TB/s}
  reuse_bandwidth: {value: 53.84, kind: fitted, source: gfx950 thread traces}
  line_interval: {value: 1, kind: guessed, source: as gfx942}
  memory_interval: {value: 4, kind: guessed, source: as gfx942}
  stream_queue: {value: 2126, kind: fitted, source: gfx950 thread traces}
  reuse_queue: {value: 439, kind: fitted, source: gfx950 thread traces}
  send_bandwidth: {value: 64, kind: guessed, source: as gfx942}
  source_latency: {value: 32, kind: guessed, source: as gfx942}
  export_latency: {value: 64, kind: guessed, source: as gfx942}
  low_latency_scale: {value: 0.87, kind: guessed, source: as gfx942}
  high_latency_scale: {value: 1.15, kind: guessed, source: as gfx942}
  bandwidth_spread: {value: 1.1, kind: guessed, source: as gfx942}
  margin: {value: 1.1, kind: guessed, source: as gfx942}
