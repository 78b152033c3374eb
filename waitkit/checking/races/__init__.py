"""Proves that no two LDS accesses of a workgroup race, for every trip count and without the kernel's arguments.

`proof.LdsProof` is the way in, and `results` has what it returns.

| Module | Job | Depends on waits |
|---|---|---|
| `accesses`, `tensors` | Which instructions touch LDS, and the values that their addresses need | no |
| `footprints`, `addresses`, `replicas` | The bytes of each access in each wave, on the graph of paths | no |
| `callers`, `excerpts` | Functions that are no kernels, and code that is only a part of one | no |
| `events`, `traffic`, `ordering` | Waits and barriers; the pairs of accesses that they leave unordered | yes |
| `histories`, `witness`, `fixes`, `verdicts` | A path with inputs for each race, and its fix | yes |

The contract is LLVM's memory model: an access that is issued and not retired is not ordered by a barrier, even on a
processor whose LDS happens to serve all waves in order. Beyond the value analysis, the proof assumes that a kernel is
launched with the size that it declares, and that a DMA writes its lanes' bytes even where its source is out of bounds.
"""
