"""The dataflow proof: what may be in flight on any path, and which demands that leaves unmet.

A block is analysed once for each scheduling mode in which it can be entered. After an error the walk goes on as if the
missing wait were there, so that the code after it is not reported again. A function without errors gets no such help,
so its states are the least fixed point. Nor does one whose errors a user accepts, since nobody will add those waits.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from heapq import heappop, heappush
from typing import NamedTuple

from waitkit.checking import state as flight
from waitkit.checking.block_effects import Step, Steps
from waitkit.checking.effects import NOTHING, Effect
from waitkit.checking.queues import Queue
from waitkit.checking.rules import SEVERITIES, Demand, Rule
from waitkit.checking.state import FENCED, REGISTERS, SCRATCH_STORE, State
from waitkit.isa.counters import Counter
from waitkit.isa.registers import widened
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function
from waitkit.support.progress import Meter

_BLOCKS_BETWEEN_REPORTS = 16

Node = tuple[int, bool]  # a block, and whether it is entered in expert mode


class Violation(NamedTuple):
    node: Node
    step: int  # how many of the node's steps have taken effect
    position: int
    demand: Demand
    queue: Queue
    place: int  # of the youngest operation at fault; a wait for one less retires it
    bits: int
    in_flight: State  # when the instruction is reached


def _turns(function: Function, order: list[int]) -> tuple[list[int], list[int]]:
    """Return each block's turn in `order`, and the turn just after that of the last block that leads back to it."""
    turn = list(range(2 * len(order), 2 * (len(order) + len(function.blocks)), 2))
    for index, block in enumerate(order):
        turn[block] = 2 * index
    next_round = turn.copy()
    for own, targets in zip(turn, function.flow.successors, strict=True):
        for successor in targets:
            if own >= next_round[successor]:
                next_round[successor] = own + 1
    return turn, next_round


class Proof:
    def __init__(
        self,
        steps: Steps,
        roots: list[int],
        from_caller: bool,
        assumes_fixes: bool = True,
        ignored: Sequence[Rule] = (),
    ) -> None:
        self._assumes_fixes = assumes_fixes
        self.function = function = steps.function
        self.roots, self.from_caller, self.ignored = roots, from_caller, ignored
        self._builder = steps
        self._widens = function.target.has("d16-write-vgpr32")
        self.exits: dict[Node, State] = {}
        self._violations: dict[Node, list[Violation]] = {}
        self._entries: dict[Node, State] = {(root, False): {} for root in roots}
        if from_caller:
            for entry in steps.semantics[False].entry.entries:
                flight.issue(self._entries[0, False], *entry)
        self._solve()

    @property
    def violations(self) -> list[Violation]:
        return [violation for found in self._violations.values() for violation in found]

    def steps(self, node: Node) -> list[Step]:
        return self._builder.of(*node)[0]

    def _leaves_expert(self, node: Node) -> bool:
        return self._builder.of(*node)[1]

    def ends_quietly(self, block: int) -> bool:
        """Whether a block ends as a kernel starts, so that any code that is proved at all may follow it.

        A store that holds no register matters only to a fence, which assembly does not show.
        """
        nodes = [node for node in ((block, False), (block, True)) if node in self.exits]
        is_busy = any(held & ~FENCED for node in nodes for held, _ in self.exits[node].values())
        return not is_busy and not any(map(self._leaves_expert, nodes))

    def in_flight_at(self, node: Node, position: int) -> State:
        """Return what is in flight when the instruction at `position` issues, after its built-in waits."""
        steps = [step for step in self.steps(node) if step.position < position]
        for step in self.steps(node):
            if step.position == position:
                steps.append(step._replace(effect=Effect(step.effect.waits, step.effect.drains)))
        # The walk records its violations again, so it gets a copy to record them in.
        scratch = copy(self)
        scratch._violations = {}
        return scratch._walk_steps(node, steps)

    @cached_property
    def predecessors(self) -> dict[Node, list[Node]]:
        found: dict[Node, list[Node]] = {}
        for node in self.exits:
            for block in self.function.blocks[node[0]].successors:
                found.setdefault((block, self._leaves_expert(node)), []).append(node)
        return found

    def _solve(self) -> None:
        """Visit the nodes whose entry has changed, earliest first. A loop goes round again after its last block."""
        turn, next_round = _turns(self.function, self._builder.survey.order)
        counted = FENCED if any(any(fence.counts.values()) for fence in self.function.fences) else 0
        dirty = set(self._entries)
        work = sorted((turn[node[0]], node) for node in dirty)
        meter = Meter("checking", len(self.function.blocks), "block")
        entries, exits, blocks = self._entries, self.exits, self.function.blocks
        while work:
            _, node = heappop(work)
            dirty.remove(node)
            if not len(exits) % _BLOCKS_BETWEEN_REPORTS:
                meter.reach(len(exits))
            if self._violations:
                self._violations.pop(node, None)
            index, expert = node
            steps, expert = self._builder.of(index, expert)
            state = exits[node] = self._walk_steps(node, steps)
            for block in blocks[index].successors:
                successor = block, expert
                if (entry := entries.get(successor)) is None:
                    entries[successor] = state.copy()
                elif not flight.join(entry, state, counted) or successor in dirty:
                    continue
                dirty.add(successor)
                heappush(work, (turn[block] if turn[block] > turn[index] else next_round[block], successor))
        meter.close()

    def _walk_steps(self, node: Node, steps: Sequence[Step]) -> State:
        state = self._entries[node].copy()
        for index, (plain, start, position, effect) in enumerate(steps):
            if plain and state:
                self._walk_plain(state, plain, node, index, start)
            if effect is NOTHING:
                continue
            waits, drains, use, demands, entries, _, supersedes, completes, mark, _ = effect
            if state:
                if waits:
                    flight.wait(state, waits)
                for queue in drains:
                    flight.retire(state, queue, 0)
                if use or demands:
                    self._require(state, effect, node, index, position)
                if completes:
                    flight.wait(state, completes)
                if mark:
                    flight.mark(state, mark)
                if supersedes:
                    flight.supersede(state, supersedes)
            for queue, bits, count in entries:
                if bits or queue in state:
                    flight.issue(state, queue, bits, count)
        return state

    def _walk_plain(self, state: State, plain: Sequence[Instruction], node: Node, step: int, start: int) -> None:
        """Check instructions that only use registers. Two masks clear nearly all of them without a closer look."""
        unreadable, unwritable = self._busy(state)
        if not unwritable:
            return
        for position, instruction in enumerate(plain, start):
            if instruction.reads & unreadable or instruction.writes & unwritable:
                self._require(state, self._builder.semantics[False].effect(instruction), node, step, position)
                unreadable, unwritable = self._busy(state)

    def _busy(self, state: State) -> tuple[int, int]:
        """Return at least the registers that a plain instruction must not read, and must not write."""
        results = sources = 0
        for queue, (held, _) in state.items():
            if queue.role == "result":
                results |= held
            elif queue.role == "source":
                sources |= held
        results &= REGISTERS
        if self._widens:
            results = widened(results)
        return results, results | (sources & REGISTERS)

    def _require(self, state: State, effect: Effect, node: Node, step: int, position: int) -> None:
        demands = effect.demands
        if effect.use:
            masks, register_demands = effect.use
            for queue, (held, _) in state.items():
                if queue.role in masks and held & masks[queue.role]:
                    demands = [*register_demands(), *demands]
                    break
        if not demands:
            return
        suspects = []
        for queue, (held, _) in state.items():
            if (role := queue.role) != "shadow":
                for demand in demands:
                    if held & demand.bits and demand.role in (role, None):
                        suspects.append((demand, queue))
        if suspects:
            self._record(state, suspects, node, step, position)

    def _record(self, state: State, suspects: list[tuple[Demand, Queue]], node: Node, step: int, position: int) -> None:
        """Keep, for each counter, the violation of each severity that needs the strongest wait."""
        worst: dict[tuple[int, Counter, str], Violation] = {}
        in_flight = state.copy()
        for demand, queue in suspects:
            if queue in demand.spared or (demand.counts is not None and queue.counter not in demand.counts):
                continue
            if demand.rule in self.ignored:
                continue
            places = state[queue][1]
            if place := flight.youngest(places, demand.bits, demand.counts[queue.counter] + 1 if demand.counts else 1):
                # Where no fix is assumed, one rule may be accepted and another not, so neither stands for the other.
                rule = "" if self._assumes_fixes else demand.rule.name
                key = SEVERITIES.index(demand.rule.severity), queue.counter, rule
                if key not in worst or place < worst[key].place:
                    bits = places[place] & demand.bits
                    worst[key] = Violation(node, step, position, demand, queue, place, bits, in_flight)
        # Completion first: the wait that fixes it may also release the sources.
        for (_, counter, _), violation in sorted(worst.items()):
            if not state.get(violation.queue, (0,))[0] & violation.bits:
                continue
            self._violations.setdefault(node, []).append(violation)
            severity = violation.demand.rule.severity
            if severity == "error" and self._assumes_fixes:
                flight.wait(state, {counter: violation.place - 1})
            elif severity == "warning":
                # A warning may be mistaken, and a wait imagined for it could hide an error.
                flight.forget(state, violation.queue, violation.demand.bits & ~(FENCED | REGISTERS | SCRATCH_STORE))
