# CDNA2: MI200. No trace validates it.
version: 3
name: gfx90a
base: gfx942
figures:
  matrix_rate_4bit: {value: 128, kind: guessed, source: has no such instruction}
  matrix_rate_8bit: {value: 128, kind: guessed, source: the rate of 16-bit inputs}
  matrix_rate_16bit: {value: 128, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_32bit: {value: 32, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_64bit: {value: 32, kind: vendor, source: AMD matrix instruction calculator}
  lds_latency: {value: 48, kind: measured, source: mt4g}
  scalar_hit_latency: {value: 48, kind: measured, source: mt4g}
  load_latency: {value: 684, kind: measured, source: "DRAM in gpu-benches and mt4g"}
  cold_load_latency: {value: 684, kind: measured, source: "DRAM in gpu-benches and mt4g"}
  scratch_latency: {value: 292, kind: measured, source: L2 in mt4g}
  line_bytes: {value: 64, kind: guessed, source: "as earlier GCN"}
  first_level_bytes: {value: 16384, kind: measured, source: "gpu-benches"}
  cache_bytes: {value: 80660, kind: measured, source: "gpu-benches: 8 MiB for 104 compute units"}
  first_level_latency: {value: 125, kind: measured, source: "gpu-benches, mt4g"}
  cache_latency: {value: 250, kind: measured, source: "gpu-benches"}
  cache_bandwidth: {value: 27.5, kind: measured, source: "gpu-benches: 4.9 TB/s on an MI210"}
  stream_bandwidth: {value: 7.7, kind: measured, source: "gpu-benches: 1.37 TB/s on an MI210"}
  reuse_bandwidth: {value: 18, kind: guessed, source: "between those of L2 and DRAM"}
  tile_latency: {value: 500, kind: guessed, source: "between those of L2 and DRAM"}
  last_level_bytes: {value: 0, kind: vendor, source: "has none"}
  last_level_nearness: {value: 0, kind: vendor, source: "has no such cache"}
