# No latency or trace of this processor is published, so none of its cycle counts can be checked.
version: 3
name: gfx1250
base: gfx1100
figures:
  lds_bytes: {value: 327680, kind: vendor, source: occupancy that llc 22 reports}
  double_vector: {value: 32, kind: guessed, source: LLVM's SISchedule.td}
  taken_branch: {value: 10, kind: guessed, source: as gfx1201}
  barrier: {value: 11, kind: guessed, source: AMD's StinkyTofu scheduler}
  matrix_overlap: {value: 1, kind: guessed, source: as gfx942}
  matrix_rate_4bit: {value: 4096, kind: guessed, source: twice the rate of 8-bit inputs}
  matrix_rate_8bit: {value: 2048, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_16bit: {value: 1024, kind: guessed, source: LLVM's SISchedule.td}
  matrix_rate_32bit: {value: 64, kind: guessed, source: a sixteenth of the rate of 16-bit inputs}
  matrix_rate_64bit: {value: 32, kind: guessed, source: as gfx942}
  lds_latency: {value: 52, kind: guessed, source: as gfx950}
  lds_write_bandwidth: {value: 256, kind: guessed, source: twice that of gfx950}
  lds_read_bandwidth: {value: 512, kind: guessed, source: twice that of gfx950}
  lds_queue: {value: 72, kind: guessed, source: AMD's StinkyTofu scheduler}
  lds_banks: {value: 64, kind: guessed, source: "Triton's bank conflict analyser"}
  stream_bandwidth: {value: 32, kind: guessed, source: "twice that of gfx950 and a half"}
  reuse_bandwidth: {value: 128, kind: guessed, source: "a cache line a cycle"}
  cache_bandwidth: {value: 128, kind: guessed, source: "a cache line a cycle"}
