# RDNA3, in wave32. A compute unit here is a workgroup processor. Its few traces are only sanity checks.
version: 3
name: gfx1100
figures:
  simds: {value: 4, kind: vendor, source: occupancy that llc 22 reports}
  max_waves: {value: 16, kind: vendor, source: occupancy that llc 22 reports}
  vgprs: {value: 1024, kind: vendor, source: "occupancy that llc 22 reports; some parts have half as many again"}
  vgpr_granule: {value: 16, kind: vendor, source: occupancy that llc 22 reports}
  agprs_share_file: {value: 0, kind: vendor, source: has no AGPRs}
  lds_bytes: {value: 131072, kind: vendor, source: occupancy that llc 22 reports}
  issue: {value: 1, kind: measured, source: thread traces}
  vector: {value: 1, kind: measured, source: thread traces}
  vector_latency: {value: 5, kind: guessed, source: "LLVM's SISchedule.td, Mesa's ACO"}
  scalar_result_latency: {value: 4, kind: guessed, source: that of a vector result}
  transcendental: {value: 4, kind: guessed, source: a quarter rate}
  integer_multiply: {value: 4, kind: guessed, source: a quarter rate}
  double_vector: {value: 32, kind: guessed, source: LLVM's SISchedule.td}
  untaken_branch: {value: 1, kind: guessed, source: one issue slot}
  taken_branch: {value: 27, kind: measured, source: "thread traces, one loop"}
  barrier: {value: 16, kind: measured, source: "thread traces, four samples"}
  barrier_skew: {value: 100, kind: guessed, source: the median barrier in CDNA thread traces}
  launch: {value: 400, kind: guessed, source: a cold instruction fetch}
  fetch: {value: 1, kind: guessed, source: no figure is published}
  matrix_overlap: {value: 0, kind: guessed, source: WMMA runs on the vector ALU}
  matrix_rate_4bit: {value: 256, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_8bit: {value: 128, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_16bit: {value: 128, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_32bit: {value: 32, kind: guessed, source: has no such instruction}
  matrix_rate_64bit: {value: 1, kind: guessed, source: has no such instruction}
  lds_latency: {value: 32, kind: measured, source: "thread traces, four samples"}
  lds_write_bandwidth: {value: 256, kind: guessed, source: that of reads}
  lds_read_bandwidth: {value: 256, kind: guessed, source: 128 for each half of a workgroup processor}
  lds_queue: {value: 48, kind: guessed, source: as gfx942}
  scalar_hit_latency: {value: 38, kind: measured, source: "Chips and Cheese's 15.4 ns, at 2.5 GHz"}
  scalar_miss_latency: {value: 512, kind: guessed, source: that of a vector load}
  tile_latency: {value: 512, kind: measured, source: "thread traces, one small GEMM"}
  load_latency: {value: 700, kind: guessed, source: "beyond the 150 to 199 ns of the last-level cache in Chips and Cheese"}
  cold_load_latency: {value: 700, kind: guessed, source: "beyond the 150 to 199 ns of the last-level cache in Chips and Cheese"}
  scratch_latency: {value: 221, kind: guessed, source: L2 of gfx1030 in gpu-benches}
  store_latency: {value: 512, kind: guessed, source: that of a load}
  stream_bandwidth: {value: 8, kind: vendor, source: "960 GB/s for the 48 workgroup processors of an RX 7900 XTX, at 2.5 GHz"}
  burst_bandwidth: {value: 32, kind: guessed, source: "as gfx942"}
  reuse_bandwidth: {value: 32, kind: guessed, source: "between those of L2 and the last-level cache of gfx1030"}
  memory_interval: {value: 2, kind: guessed, source: no figure is published}
  stream_queue: {value: 2000, kind: guessed, source: about that of gfx942}
  reuse_queue: {value: 800, kind: guessed, source: about that of gfx942}
  send_bandwidth: {value: 512, kind: measured, source: "thread traces: loads issue on consecutive cycles"}
  source_latency: {value: 16, kind: guessed, source: no figure is published}
  export_latency: {value: 32, kind: guessed, source: no figure is published}
  low_latency_scale: {value: 0.87, kind: guessed, source: "as gfx942"}
  high_latency_scale: {value: 1.15, kind: guessed, source: "as gfx942"}
  vector_gap: {value: 0, kind: measured, source: "thread traces"}
  lds_banks: {value: 32, kind: guessed, source: "for each half of a workgroup processor"}
  line_bytes: {value: 128, kind: vendor, source: "RDNA architecture"}
  first_level_bytes: {value: 32768, kind: vendor, source: "RDNA 3 architecture"}
  cache_bytes: {value: 131072, kind: vendor, source: "6 MiB for the 48 workgroup processors of an RX 7900 XTX"}
  first_level_latency: {value: 73, kind: guessed, source: "L0 of gfx1030 in gpu-benches"}
  cache_latency: {value: 221, kind: guessed, source: "L2 of gfx1030 in gpu-benches"}
  cache_bandwidth: {value: 45, kind: guessed, source: "as gfx1030"}
  line_interval: {value: 0.5, kind: guessed, source: "one line a cycle in each half of a workgroup processor"}
  bandwidth_spread: {value: 1.1, kind: guessed, source: "as gfx942"}
  margin: {value: 1.1, kind: guessed, source: "as gfx942"}
  last_level_bytes: {value: 2097152, kind: vendor, source: "96 MiB for the 48 workgroup processors of an RX 7900 XTX"}
  last_level_nearness: {value: 0.84, kind: guessed, source: "as gfx1030"}
