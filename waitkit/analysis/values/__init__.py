"""The values of registers in every lane of a workgroup, for MIR and assembly alike.

A caller names probes, which are formulas over the registers just before some instructions. `paths.follow` runs the
slice that they and the branches need, and returns a finite graph of all paths with the probes' values on it. What
is not known is unknown, with the instruction that made it so. Waits play no part, so one graph serves every policy.

| Module | Job |
|---|---|
| `primitives`, `formulas` | The operations on words, and trees of them |
| `semantics`, `operands`, `assignments` | What each opcode computes; where its operands stand; the two together |
| `domain`, `facts` | Known bits and terms; the outcomes of branches |
| `control`, `slicing` | The order of blocks; what has to be run |
| `machine`, `merging`, `paths` | One block; where paths meet; the graph |
| `rounds` | Counters of which an address takes a remainder |
| `agreement` | Which lanes hold equal values that are not known |
| `sampling` | Inputs with which a path runs |

It assumes that a kernel's SGPRs at its entry are the same in all waves, but for the wave's number in ttmp8, and that
a scalar load outside any loop reads memory that the kernel does not change. Waves that all read one address of LDS
get one value, which holds if they read between the same two barriers and race with no write.
"""
