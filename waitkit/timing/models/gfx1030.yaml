# RDNA1 and RDNA2, in wave32. No trace validates it.
version: 3
name: gfx1030
base: gfx1100
figures:
  scalar_hit_latency: {value: 45, kind: measured, source: "Chips and Cheese's 17.4 ns, at 2.56 GHz"}
  lds_latency: {value: 45, kind: measured, source: "Chips and Cheese: about that of the scalar cache"}
  tile_latency: {value: 423, kind: measured, source: last-level cache in gpu-benches}
  scratch_latency: {value: 221, kind: measured, source: L2 in gpu-benches}
  cache_bytes: {value: 104858, kind: vendor, source: "4 MiB for the 40 workgroup processors of an RX 6900 XT"}
  first_level_bytes: {value: 16384, kind: vendor, source: "RDNA architecture"}
  first_level_latency: {value: 73, kind: measured, source: "gpu-benches"}
  cache_latency: {value: 221, kind: measured, source: "gpu-benches"}
  cache_bandwidth: {value: 45, kind: measured, source: "gpu-benches: 4.66 TB/s on an RX 6900 XT"}
  stream_bandwidth: {value: 4.9, kind: measured, source: "gpu-benches: 505 GB/s on an RX 6900 XT"}
  last_level_bytes: {value: 3355443, kind: vendor, source: "128 MiB for the 40 workgroup processors of an RX 6900 XT"}
  last_level_nearness: {value: 0.84, kind: measured, source: "gpu-benches: 1.97 TB/s, against 0.5 for DRAM and 4.66 for L2"}
