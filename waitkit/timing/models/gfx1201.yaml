# RDNA4, in wave32. Its few traces are only sanity checks.
version: 3
name: gfx1201
base: gfx1100
figures:
  taken_branch: {value: 10, kind: measured, source: "thread traces, one loop"}
  barrier: {value: 15, kind: measured, source: "thread traces, four samples"}
  matrix_rate_4bit: {value: 512, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_8bit: {value: 512, kind: vendor, source: AMD matrix instruction calculator}
  matrix_rate_16bit: {value: 256, kind: vendor, source: AMD matrix instruction calculator}
  lds_latency: {value: 32, kind: measured, source: "thread traces, four samples"}
  tile_latency: {value: 915, kind: measured, source: "thread traces, one small GEMM"}
  load_latency: {value: 915, kind: guessed, source: that of a load in a loop}
  cold_load_latency: {value: 915, kind: guessed, source: that of a load in a loop}
  scalar_miss_latency: {value: 915, kind: guessed, source: that of a vector load}
  cache_bytes: {value: 262144, kind: vendor, source: "8 MiB for the 32 workgroup processors of an RX 9070 XT"}
  stream_bandwidth: {value: 8, kind: vendor, source: "640 GB/s for the 32 workgroup processors of an RX 9070 XT, at 2.5 GHz"}
