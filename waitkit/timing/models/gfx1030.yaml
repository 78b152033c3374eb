# RDNA1 and RDNA2, in wave32. No trace validates it.
version: 1
name: gfx1030
base: gfx1100
figures:
  scalar_hit_latency: {value: 45, kind: measured, source: "Chips and Cheese's 17.4 ns, at 2.56 GHz"}
  lds_latency: {value: 45, kind: measured, source: "Chips and Cheese: about that of the scalar cache"}
  load_latency: {value: 423, kind: measured, source: last-level cache in gpu-benches}
  scratch_latency: {value: 221, kind: measured, source: L2 in gpu-benches}
