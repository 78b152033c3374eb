# CDNA3: MI300. docs/cycles.md explains each figure and lists the sources in full.
version: 3
name: gfx942
calibrated_for: [gfx942]
figures:
  simds: {value: 4, kind: vendor, source: rocprofiler-compute pipeline descriptions}
  max_waves: {value: 8, kind: vendor, source: rocprofiler-compute pipeline descriptions}
  vgprs: {value: 512, kind: vendor, source: occupancy that llc 22 reports}
  vgpr_granule: {value: 8, kind: vendor, source: occupancy that llc 22 reports}
  agprs_share_file: {value: 1, kind: vendor, source: occupancy that llc 22 reports}
  lds_bytes: {value: 65536, kind: vendor, source: occupancy that llc 22 reports}
  issue: {value: 4, kind: vendor, source: rocprofiler-compute pipeline descriptions}
  vector: {value: 4, kind: measured, source: "pyhip"}
  vector_latency: {value: 4, kind: measured, source: pyhip}
  scalar_result_latency: {value: 16, kind: measured, source: thread traces}
  transcendental: {value: 16, kind: measured, source: thread traces}
  integer_multiply: {value: 4, kind: measured, source: thread traces}
  double_vector: {value: 4, kind: guessed, source: "the full rate, as LLVM's SISchedule.td has it"}
  untaken_branch: {value: 8, kind: measured, source: thread traces}
  taken_branch: {value: 20, kind: measured, source: thread traces}
  barrier: {value: 8, kind: measured, source: thread traces}
  barrier_skew: {value: 477.8, kind: fitted, source: gfx942 thread traces}
  launch: {value: 481.5, kind: fitted, source: gfx950 thread traces}
  fetch: {value: 0.8985, kind: fitted, source: gfx950 thread traces}
  matrix_overlap: {value: 1, kind: measured, source: pyhip}
  matrix_rate_4bit: {value: 512, kind: guessed, source: has no such instruction}
  matrix_rate_8bit: {value: 512, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_16bit: {value: 256, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_32bit: {value: 32, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_64bit: {value: 32, kind: vendor, source: AMD matrix instruction calculator}
  lds_latency: {value: 52, kind: measured, source: "mt4g, pyhip"}
  lds_write_bandwidth: {value: 128, kind: vendor, source: rocprofiler-compute pipeline descriptions}
  lds_read_bandwidth: {value: 128, kind: vendor, source: rocprofiler-compute pipeline descriptions}
  lds_queue: {value: 48, kind: measured, source: thread traces}
  scalar_hit_latency: {value: 48, kind: measured, source: mt4g}
  scalar_miss_latency: {value: 737.9, kind: fitted, source: gfx950 thread traces}
  tile_latency: {value: 514, kind: measured, source: "the last-level cache in gpu-benches, since a load is as slow as its slowest line"}
  load_latency: {value: 880, kind: measured, source: "DRAM in gpu-benches and mt4g"}
  cold_load_latency: {value: 880, kind: measured, source: "DRAM in gpu-benches and mt4g"}
  scratch_latency: {value: 427.5, kind: fitted, source: gfx942 thread traces}
  store_latency: {value: 239.3, kind: fitted, source: gfx950 thread traces}
  stream_bandwidth: {value: 7.5, kind: measured, source: "gpu-benches: 80% of an MI300X's peak, here of an MI325X's 6 TB/s"}
  burst_bandwidth: {value: 32, kind: measured, source: "pyhip: one load of 16 bytes a lane every 32 cycles"}
  reuse_bandwidth: {value: 22.59, kind: fitted, source: gfx942 thread traces}
  memory_interval: {value: 4, kind: guessed, source: "16 lanes a cycle, as gpu-benches measures on an MI210"}
  stream_queue: {value: 2146, kind: fitted, source: gfx950 thread traces}
  reuse_queue: {value: 755.3, kind: fitted, source: gfx942 thread traces}
  send_bandwidth: {value: 64, kind: measured, source: "thread traces: 16 cycles for 16 bytes a lane"}
  source_latency: {value: 32, kind: guessed, source: no figure is published}
  export_latency: {value: 64, kind: guessed, source: no figure is published}
  low_latency_scale: {value: 0.87, kind: fitted, source: "the width at which the range holds about four traces in five"}
  high_latency_scale: {value: 1.15, kind: fitted, source: "the width at which the range holds about four traces in five"}
  vector_gap: {value: 0.6006, kind: fitted, source: gfx950 thread traces}
  lds_banks: {value: 32, kind: measured, source: "pyhip"}
  line_bytes: {value: 128, kind: vendor, source: "CDNA 3 architecture"}
  first_level_bytes: {value: 32768, kind: vendor, source: "CDNA 3 architecture"}
  cache_bytes: {value: 110376, kind: vendor, source: "4 MiB for 38 compute units"}
  first_level_latency: {value: 116, kind: measured, source: "gpu-benches, mt4g"}
  cache_latency: {value: 213, kind: measured, source: "gpu-benches"}
  cache_bandwidth: {value: 41.7, kind: measured, source: "gpu-benches: 26.5 TB/s on an MI300X"}
  line_interval: {value: 1, kind: guessed, source: "one line a cycle, as gpu-benches measures on an MI210"}
  bandwidth_spread: {value: 1.1, kind: fitted, source: "the width at which the range holds about four traces in five"}
  margin: {value: 1.1, kind: fitted, source: "the width at which the range holds about four traces in five"}
  last_level_bytes: {value: 883011, kind: vendor, source: "256 MiB for 304 compute units"}
  last_level_nearness: {value: 0.44, kind: measured, source: "gpu-benches: 6.7 TB/s, against 4.2 for DRAM and 26.5 for L2"}
