# GCN: gfx600 to gfx90c. No trace validates it.
version: 3
name: gfx900
base: gfx908
figures:
  double_vector: {value: 32, kind: guessed, source: "between the half and the sixteenth rate of different parts"}
