"""Carries the path of a trace over to another build of its kernel, whose blocks have other names and places."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import groupby
from operator import eq
from typing import TYPE_CHECKING

from waitkit.program.cfg import Loop
from waitkit.program.model import Function
from waitkit.timing.memory.traffic import traffic
from waitkit.timing.paths.branches import conditional_branch, taken_successor
from waitkit.timing.paths.entry import Entry
from waitkit.timing.paths.frequencies import Routing, assumed_routing, is_lasting
from waitkit.timing.paths.work import unroll_ratio, work_in

if TYPE_CHECKING:
    from waitkit.timing.estimate import Estimate

_BRANCH = "branch"
_ENCODING = re.compile(r"_e(32|64).*")

Matches = dict[int, Counter[int]]  # for each block, how many of its instructions match those of each traced block


def matched_routing(
    traced: Estimate,
    function: Function,
    trips: Mapping[str, float],
    branches: Mapping[str, float],
    through: Mapping[int, int],
) -> Routing:
    """Return the trace's routes in another function. `trips`, `branches` and counts that its code states come first."""
    matches, same_branches = _aligned(traced.function, function)
    chances = dict(_chances(traced, function, matches, same_branches, through)) | dict(branches)
    unanchored = assumed_routing(function, trips, chances, through).trips
    flow = function.flow
    strides = traffic(function, flow, flow.order, traced.occupancy.workgroup_size, traced.figures, Entry()).strides
    counts = {
        loop: _trips(traced, function, loop, matches, strides.get(loop.header))
        for loop, (_, source) in unanchored.items()
        if source == "default" and any(block in matches for block in loop.own_blocks)
    }
    named = {function.blocks[loop.header].name: count for loop, count in counts.items()}
    routing = assumed_routing(function, named | dict(trips), chances, through)
    return routing._replace(trips=routing.trips | {loop: (routing.trips[loop][0], "anchor") for loop in counts})


def shared_opcodes(traced: Function, function: Function) -> float:
    """Return the share of the opcodes of either function that both have."""
    old, new = ({name for name, _ in _tokens(side)} for side in (traced, function))
    return len(old & new) / (len(old | new) or 1)


def _tokens(function: Function) -> list[tuple[str, int]]:
    """Return the opcodes that passes leave alone, with their blocks. A run of one opcode counts once."""
    tokens = []
    for index, block in enumerate(function.blocks):
        lasting = filter(is_lasting, block.instructions)
        opcodes = [_ENCODING.sub("", instruction.opcode.name) for instruction in lasting]
        tokens += [(name, index) for name, _ in groupby(opcodes)]
        if conditional_branch(block):
            tokens.append((_BRANCH, index))
    return tokens


def _aligned(traced: Function, function: Function) -> tuple[Matches, dict[int, int]]:
    """Return the matches of each block, and the traced block whose branch is that of each block."""
    old, new = _tokens(traced), _tokens(function)
    old_names, new_names = [name for name, _ in old], [name for name, _ in new]
    if old_names == new_names:
        runs = [(0, 0, len(old))]
    else:
        runs = [*SequenceMatcher(None, old_names, new_names, autojunk=False).get_matching_blocks()]
    matches: Matches = defaultdict(Counter)
    same_branches = {}
    for old_first, new_first, length in runs:
        for offset in range(length):
            (name, traced_block), (_, block) = old[old_first + offset], new[new_first + offset]
            matches[block][traced_block] += 1
            if name == _BRANCH:
                same_branches[block] = traced_block
    return dict(matches), same_branches


def _chances(
    traced: Estimate, function: Function, matches: Matches, same_branches: dict[int, int], through: Mapping[int, int]
) -> Iterator[tuple[str, float]]:
    """Yield how often the branch of each block is taken, for those whose counterpart ran."""
    for index, old_index in same_branches.items():
        block = function.blocks[index]
        if old_index not in traced.exits or index + 1 in through:
            continue
        old_taken, taken = taken_successor(traced.function, old_index), taken_successor(function, index)
        old_other = next(to for to in reversed(traced.function.blocks[old_index].successors) if to != old_taken)
        other = next(to for to in block.successors if to != taken)
        chance = 1 - _share(traced, old_index, old_other)
        # Another layout may invert a branch, which shows in the code with which each way begins.
        ways = [next(iter(matches[to])) if to in matches else None for to in (taken, other)]
        same, inverted = (sum(map(eq, ways, old)) for old in ((old_taken, old_other), (old_other, old_taken)))
        yield block.name, 1 - chance if inverted > same else chance


def _trips(traced: Estimate, function: Function, loop: Loop, matches: Matches, stride: int | None) -> float:
    """Return the trips of a loop's counterpart, divided by how much further the loop is unrolled."""
    flow = traced.function.flow
    votes: Counter[Loop | None] = Counter()
    for block in loop.own_blocks:
        for old_block, count in matches.get(block, Counter()).items():
            votes[flow.loop_of.get(old_block)] += count
    # Code that one build peels off stands outside the other's loop, so a loop needs fewer votes than no loop does.
    old = next((old for old, count in votes.most_common() if old and 4 * count > votes[None]), None)
    if old is None or not (trips := traced.executions.get(old.header)):
        return 1.0
    repeats = sum(traced.executions.get(latch, 0.0) * _share(traced, latch, old.header) for latch in old.latches)
    old_body = work_in(traced.function, dict.fromkeys(old.own_blocks, 1.0))
    new_body = work_in(function, dict.fromkeys(loop.own_blocks, 1.0))
    ratio = unroll_ratio(old_body, new_body, traced.traffic.strides.get(old.header), stride)
    return max(1.0, trips / max(trips - repeats, 1 / (traced.traced_waves or 1)) / ratio)


def _share(traced: Estimate, block: int, successor: int) -> float:
    """Return how often waves went from a block to this successor."""
    edges = traced.exits.get(block, {})
    return edges.get(successor, 0.0) / (sum(edges.values()) or 1)
