# CDNA2: MI200. No trace validates it.
version: 1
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
  cold_load_latency: {value: 684, kind: measured, source: "DRAM in gpu-benches and mt4g"}
  scratch_latency: {value: 292, kind: measured, source: L2 in mt4g}
