# RDNA 1. Only what sets occupancy is known to differ from RDNA 2.
version: 3
name: gfx1010
base: gfx1030
figures:
  max_waves: {value: 20, kind: vendor, source: occupancy that llc 22 reports}
  vgpr_granule: {value: 8, kind: vendor, source: occupancy that llc 22 reports}
  last_level_bytes: {value: 0, kind: vendor, source: "has none"}
