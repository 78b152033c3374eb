"""The counters' proof again, on only those paths that the value analysis cannot rule out.

Hand-written code tests one value twice, and waits only where the tests agree. A compiler waits on all paths,
so this runs only for assembly, and only once the proof over all paths has found an error. Each node of the graph of
paths becomes a copy of its block. Where the analysis gives up, the errors of all paths stand.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from waitkit.analysis.values.control import Control, Unfollowed
from waitkit.analysis.values.formulas import SCC, VCC
from waitkit.analysis.values.merging import BRANCHES
from waitkit.analysis.values.paths import Paths
from waitkit.analysis.values.slicing import Slice
from waitkit.analysis.values.workgroups import Workgroup
from waitkit.analysis.walks import reachable
from waitkit.checking.block_effects import Step, Steps
from waitkit.checking.solver import Proof
from waitkit.program.model import Block, Function

_STEPS_FOR_A_BLOCK = 120  # of the budget: enough to pass each block in three or four states


class Unrolled(NamedTuple):
    proof: Proof
    originals: Sequence[int]  # for each block of the proof's function, the one that it is a copy of


class _CopiedSteps(Steps):
    """The steps of a function whose blocks are copies, each worked out once for all of its copies."""

    def __init__(self, steps: Steps, copies: Function, originals: Sequence[int]) -> None:
        self.function, self.semantics, self.survey = copies, steps.semantics, copy(steps.survey)
        self.survey.order = copies.flow.order
        self._steps, self._originals = steps, originals

    def of(self, index: int, expert: bool) -> tuple[list[Step], bool]:
        return self._steps.of(self._originals[index], expert)


def on_paths_that_run(steps: Steps, unaided: Proof, assumes_fixes: bool) -> Unrolled | None:
    """`unaided` is the proof over all paths with no fix taken for granted, which has every place at fault."""
    function = steps.function
    faulty = {violation.node[0] for violation in unaided.violations}
    leading = reachable(faulty, function.flow.predecessors.__getitem__)
    graph = _graph(function, leading, [root for root in unaided.roots if root == 0 or root in leading])
    if graph is None:
        return None
    # The first node only chooses an entry. It goes, and the function's own entry takes its place.
    entries = sorted((edge.target for edge in graph.nodes[0].edges), key=lambda node: graph.nodes[node].block)
    order = dict.fromkeys([*entries, *range(1, len(graph.nodes))])
    number = {node: index for index, node in enumerate(order)}
    originals = [graph.nodes[node].block - 1 for node in order]
    blocks = [
        function.blocks[block].replace(successors=sorted({number[edge.target] for edge in graph.nodes[node].edges}))
        for node, block in zip(order, originals, strict=True)
    ]
    roots = [number[node] for node in entries]
    copied = _CopiedSteps(steps, function.replace(blocks=blocks), originals)
    return Unrolled(Proof(copied, roots, unaided.from_caller, assumes_fixes, unaided.ignored), originals)


def _graph(function: Function, leading: set[int], roots: list[int]) -> Paths | None:
    """The paths of any one wave through the blocks that lead to a fault, after a new block that jumps to each root."""
    blocks = [Block("", function.line, [], [], [root + 1 for root in roots])]
    for index, block in enumerate(function.blocks):
        if index in leading:
            blocks.append(block.replace(successors=[successor + 1 for successor in block.successors]))
        else:
            blocks.append(Block(block.name, block.line, [], []))
    # As a function that is no kernel, it starts with nothing known: no work-item id, no mask and no wave number.
    pruned = function.replace(blocks=blocks, is_kernel=False)
    pruned.open_ends, pruned.crossings = frozenset(), {}
    budget = BRANCHES.steps + _STEPS_FOR_A_BLOCK * len(leading)
    try:
        slice_ = Slice(Control(pruned), {})
        # In a sketch, a branch on a flag that nothing sets stands for any branch.
        if not slice_.control.branches or slice_.live[1].keys() & {SCC, VCC}:
            return None
        return Paths(slice_, Workgroup(function.target.wave_size, None), BRANCHES._replace(steps=budget))
    except Unfollowed:
        return None
