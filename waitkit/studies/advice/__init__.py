"""What to change in a kernel, and the modelled cycles that each change saves.

| Module | Job |
|---|---|
| `patches` | A change to a function's instructions, and the function or the text with it |
| `kernel` | One function with what is asked of it often: its cycles, its waits and what is in flight |
| `fences` | Whether a change keeps every order of global memory and clocks that the old code may have meant |
| `proof` | That and the checker together, for one patch |
| `arms` | Branches whose arms issue different numbers of loads |
| `empty_arms` | A block for each arm that is only a label |
| `edits` | The changes to assembly that are made and proved |
| `causes` | What only the source can mend, each simulated on code without the cause |
| `load_timing` | The causes that lie in when a load is issued |
| `search` | All of them for a program, ranked, and the edits that go together |
"""
