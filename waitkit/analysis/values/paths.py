"""The paths of one workgroup through a function, as a finite graph with the probed values on its nodes.

The waves run in step, much as the lanes of a wave do, and take no notice of barriers. A branch on a known value sends
each wave its own way, and the waves that are furthest behind run next, so that they meet the others again. A branch on
an unknown value that all waves share goes both ways, for all alike. A node is a block with the waves that run it and
the values that they hold; a loop is done when these repeat, so the graph covers every trip count. Where waves have
separate loops with barriers, as producers and consumers do, those loops take their trips together.

If an unknown condition may differ between waves, the graph does not list every division of the waves. It has enough
of them that any two waves go each pair of ways. So it is complete for any question about one or two waves.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from waitkit.analysis.values.control import Control, Place, Unfollowed
from waitkit.analysis.values.domain import WORKGROUP, Site, Value, Waves
from waitkit.analysis.values.facts import Facts, resolved
from waitkit.analysis.values.machine import Machine, Observation, Registers
from waitkit.analysis.values.merging import QUICK, Effort, Group, Meeting, State
from waitkit.analysis.values.slicing import Probes, Slice
from waitkit.analysis.values.workgroups import Workgroup
from waitkit.analysis.walks import reachable
from waitkit.program.model import Function

_STEPS_OF_A_NODE = 30  # what a node costs of the budget beside its instructions
_PASSES = 12  # a large function may run its whole slice so many times, whatever the effort


class Edge(NamedTuple):
    target: int  # a node
    taken: Waves  # those that took the block's branch


class Node(NamedTuple):
    block: int
    waves: Waves
    is_whole: bool  # whether these are all the waves that have not ended
    observations: list[Observation]
    condition: Value | None  # of the block's branch
    edges: list[Edge]  # none once every wave has ended


class _Arrival(NamedTuple):
    state: State
    edges: list[Edge]  # of the node that it comes from
    taken: Waves


_Point = tuple[tuple[Place, Waves], ...]


class Paths:
    """`nodes[0]` is the entry. Raises Unfollowed if the function cannot be followed within the effort's budget."""

    def __init__(self, slice_: Slice, workgroup: Workgroup, effort: Effort = QUICK) -> None:
        self.slice = slice_
        self.function = slice_.function
        self.machine = Machine(slice_, workgroup)
        self.nodes: list[Node] = []
        self.is_complete = True  # or else it lacks paths on which waves part, which the effort left out
        self._control = slice_.control
        self.effort = effort
        one_pass = sum(len(steps) + _STEPS_OF_A_NODE for steps in slice_.steps.values())
        self._budget = max(effort.steps, _PASSES * one_pass)
        self._pending: dict[_Point, list[_Arrival]] = {}
        self._meetings: dict[_Point, Meeting] = {}
        self._known: dict[tuple[_Point, object], int] = {}
        self._entered: dict[int, State] = {}
        self._open_loops: set[int] = set()
        self._needs_division: dict[int, bool] = {}
        entry = Group(self._control.place(0), self.machine.all_waves, self.machine.entry())
        self._arrive([entry], {}, None, [], 0)
        while self._pending:
            self._advance(min(self._pending))

    def observed(self, site: Site) -> Iterator[tuple[Node, Observation]]:
        """Each time that the graph passes a probed site, the first trip first."""
        for node in self.nodes:
            if node.block == site.block:
                yield from ((node, seen) for seen in node.observations if seen.position == site.position)

    def tour(self) -> list[int]:
        """One path from the entry that goes round each loop until its values repeat, and then leaves it."""

        def targets(node: int) -> list[int]:
            return [edge.target for edge in self.nodes[node].edges]

        @cache
        def ahead(node: int) -> int:
            return len(reachable([node], targets))

        route, visits = [0], Counter([0])
        while (choices := targets(route[-1])) and visits[route[-1]] < 3:
            # Of two new ways, the one with less ahead of it skips a loop or leaves it early.
            route.append(min(choices, key=lambda node: (visits[node], -ahead(node))) if choices[1:] else choices[0])
            visits[route[-1]] += 1
        return route

    def _arrive(
        self, groups: list[Group], facts: Facts, apart: tuple[Waves, Waves] | None, edges: list[Edge], taken: Waves
    ) -> None:
        by_place: dict[Place, Group] = {}
        for place, waves, held in groups:
            if other := by_place.get(place):
                waves, held = waves | other.waves, self.machine.reunited(other.registers, held, waves)
            by_place[place] = Group(place, waves, held)
        ordered = [by_place[place] for place in sorted(by_place)]
        if len(ordered) > 1 and ordered[0].place.is_back_edge:
            # Waves that are about to end must do so now, or they would fall ever further behind those in the loop.
            ordered.sort(key=lambda group: group.place.block not in self._control.tails)
            # Waves with a loop of their own meet the same barriers, so all such loops take their trips together.
            ordered.sort(key=lambda group: self._ends_a_trip(group.place))
        if apart and any(group.waves & apart[0] and group.waves & apart[1] for group in ordered):
            apart = None
        if ordered:
            point = tuple((group.place, group.waves) for group in ordered)
            self._pending.setdefault(point, []).append(_Arrival(State(tuple(ordered), facts, apart), edges, taken))

    def _ends_a_trip(self, place: Place) -> bool:
        return place.is_back_edge and place.block in self._control.loops_with_barriers

    def _advance(self, point: _Point) -> None:
        arrivals = self._pending.pop(point)
        states = [arrival.state for arrival in arrivals]
        place = point[0][0]
        if place.is_back_edge or len(states) > 1:
            if point not in self._meetings:
                moving = point if self._ends_a_trip(place) else point[:1]
                rank = min(self._control.rank[other.block] for other, _ in moving)
                self._meetings[point] = Meeting(self.machine, self.effort, place, rank)
            is_open = any(other.block in self._open_loops for other, _ in point)
            states = self._meetings[point].abstracted(states, self._entered.get(place.block), is_open)
        for arrival, state in zip(arrivals, states, strict=True):
            if not place.is_back_edge:
                self._entered[place.block] = state
            key = point, state.key()
            is_new = key not in self._known
            arrival.edges.append(Edge(self._known.setdefault(key, len(self.nodes)), arrival.taken))
            if is_new:
                self._run(state)

    def _run(self, state: State) -> None:
        (place, waves, held), *others = state.groups
        if others and self._ends_a_trip(place):
            others = [group._replace(place=self._control.place(group.place.block)) for group in others]
        block, held = place.block, dict(held)
        if self.machine.work + _STEPS_OF_A_NODE * len(self.nodes) > self._budget:
            raise Unfollowed(Site(block, 0), f"following its values takes more than {self._budget:,} steps", True)
        observations, condition = self.machine.run(block, waves, held, state.facts)
        node = Node(block, waves, not others, observations, condition, [])
        self.nodes.append(node)
        if condition is None:
            if block in self._control.jumps and waves.bit_count() > 1 and self._may_jump_apart(block, held):
                site = Site(block, len(self.function.blocks[block].instructions) - 1)
                raise Unfollowed(site, "the analysis cannot tell where this jump takes each wave")
            targets = [
                [self._moved(node, to, waves, held)] for to in dict.fromkeys(self.function.blocks[block].successors)
            ]
            for moved in targets or [[]]:
                self._arrive(moved + others, state.facts, state.apart, node.edges, 0)
            return
        branch = self._control.branches[block]
        for index, (taken, facts) in enumerate(self._outcomes(node, condition, state)):
            now = held
            if facts is not state.facts:
                now = {register: resolved(value, facts, self.machine.values) for register, value in held.items()}
            ways = ((branch.taken, taken), (branch.otherwise, waves ^ taken))
            moved = [self._moved(node, to, going, now) for to, going in ways if going]
            apart = (taken, waves ^ taken) if index >= 2 else state.apart
            self._arrive(moved + others, facts, apart, node.edges, taken)

    def _may_jump_apart(self, block: int, held: Registers) -> bool:
        address = [held.get(register) for register in self._control.jumps[block]]
        is_shared = bool(address) and all(word and word.spread == WORKGROUP for word in address)
        return not is_shared and self._is_division_seen(block)

    def _moved(self, node: Node, to: int, waves: Waves, held: Registers) -> Group:
        live = self.slice.live[to]
        kept = {register: value for register, value in held.items() if register in live}
        return Group(self._control.place(to, node.block), waves, kept)

    def _outcomes(self, node: Node, condition: Value, state: State) -> list[tuple[Waves, Facts]]:
        """Each set of waves that may take a branch, with the facts that then hold. Divisions follow the first two."""
        values, facts = self.machine.values, state.facts
        sure = values.waves_with(condition.bits) & node.waves
        unsure = values.waves_with(condition.unknown) & node.waves
        if not unsure:
            return [(sure, facts)]
        self._open_loops.update(self._control.loops_left_by(node.block))
        if choice := values.choice(condition):
            bit, if_set, if_clear = choice
            sides = ((if_set, True), (if_clear, False))
            return [(values.waves_with(side.bits) & node.waves, facts | {bit: fact}) for side, fact in sides]
        divisions = [unsure, 0]
        # Two waves that are still together part on a path on which no others have parted yet.
        may_part = not state.apart and unsure.bit_count() > 1 and self._is_division_seen(node.block)
        if may_part and not self.effort.divides:
            self.is_complete = False
        elif may_part:
            waves = [wave for wave in range(values.waves) if unsure >> wave & 1]
            for digit in range((len(waves) - 1).bit_length()):
                half = sum(1 << wave for index, wave in enumerate(waves) if index >> digit & 1)
                divisions += [half, unsure ^ half]
        return [(sure | division, facts) for division in divisions]

    def _is_division_seen(self, block: int) -> bool:
        """Whether waves that go different ways at a branch can do anything that they do not if all go one way."""
        if block not in self._needs_division:
            inside, meeting = self._control.region(block)
            live = self.slice.live[meeting] if meeting is not None else {}
            self._needs_division[block] = any(
                self.slice.has_probes(other)
                or other in self._control.barrier_blocks
                or any(register in live for step in self.slice.steps[other] for register, _ in step.formulas)
                for other in inside
            )
        return self._needs_division[block]


def follow(function: Function, probes: Probes, workgroup: Workgroup, effort: Effort = QUICK) -> Paths:
    """The values of `probes` on every path. Raises Unfollowed where that cannot be done."""
    return Paths(Slice(Control(function), probes), workgroup, effort)
