"""Finds the pairs of conflicting LDS accesses that nothing orders, on every path at once.

An access is open from its issue until a wait of its own wave retires it. It comes before an access of another wave
if it retired before its wave signalled a barrier that the other wave passed before issuing. Within a wave, the
accesses of one stream are in order, and those of different streams only through a wait.

The graph runs its waves in step, and not in the order of time, so each team of waves counts its own barriers. A
ping-pong kernel's late team is then simply one barrier behind. If an access may yet retire in time to come before one
that the graph has already passed, it gets a deadline: the number of signals before which it must.

The state at a node has for each team the accesses at each place of each stream, those that have retired in each phase
that some wave has yet to leave, and the deadlines. States with equal barrier counts are joined by union. Whether two
accesses clash depends on nothing but their own history, so the union adds no clash. Places and phases are bounded,
and so it ends.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import reduce
from heapq import heappop, heappush
from itertools import zip_longest
from operator import or_
from typing import NamedTuple

from waitkit.analysis.values.control import Unfollowed
from waitkit.analysis.values.domain import Site, Waves
from waitkit.checking.races.addresses import Addresses, Token, tokens_in
from waitkit.checking.races.events import Event, Events
from waitkit.checking.races.results import Changes

MOST_EVENTS = 400_000  # the budget of one pass
_MOST_SKEW = 16  # how many barriers one wave may be ahead of another in the graph
_DEEPEST = 64  # no wait leaves this many operations in flight, so places from here on need not be told apart


class Clash(NamedTuple):
    second: Token
    first: Token
    second_team: Waves
    first_team: Waves  # none, if both accesses are of one wave


class Deadline(NamedTuple):
    stream: str
    younger: int
    signals: int
    clash: Clash


class Traffic:
    """The accesses of one team. A set of accesses has a row of bits for each phase in which they were issued."""

    __slots__ = ("deadlines", "has_ended", "open", "passed", "queues", "retired", "signalled")

    def __init__(self, streams: list[str]) -> None:
        self.signalled = self.passed = 0  # barriers, beyond those that every wave has passed
        self.has_ended = False
        self.queues: dict[str, list[int]] = {stream: [] for stream in streams}  # oldest first
        self.open = dict.fromkeys(streams, 0)  # the union of each queue
        self.retired: dict[int, int] = {}  # by how many barriers the team had signalled
        self.deadlines: frozenset[Deadline] = frozenset()

    def copy(self) -> Traffic:
        twin = Traffic([])
        twin.signalled, twin.passed, twin.has_ended = self.clock()
        twin.queues = {stream: queue[:] for stream, queue in self.queues.items()}
        twin.open, twin.retired, twin.deadlines = dict(self.open), dict(self.retired), self.deadlines
        return twin

    def clock(self) -> tuple[int, int, bool]:
        return self.signalled, self.passed, self.has_ended

    def content(self) -> tuple[object, ...]:
        return *map(tuple, self.queues.values()), frozenset(self.retired.items()), self.deadlines

    def join(self, other: Traffic) -> None:
        for stream, queue in self.queues.items():
            queue[:] = [a | b for a, b in zip_longest(queue[::-1], other.queues[stream][::-1], fillvalue=0)][::-1]
            self.open[stream] |= other.open[stream]
        for phase, accesses in other.retired.items():
            self.retired[phase] = self.retired.get(phase, 0) | accesses
        self.deadlines |= other.deadlines

    def issue(self, stream: str, accesses: int) -> None:
        queue = self.queues[stream]
        if accesses or queue:
            queue.append(accesses)
            self.open[stream] |= accesses
            if len(queue) > _DEEPEST:
                queue[:2] = [queue[0] | queue[1]]
        if self.deadlines:
            self.deadlines = frozenset(
                due._replace(younger=min(due.younger + 1, _DEEPEST)) if due.stream == stream else due
                for due in self.deadlines
            )

    def retire(self, stream: str, count: int) -> None:
        queue = self.queues[stream]
        done = len(queue) - count
        if done > 0:
            self.retired[self.signalled] = reduce(or_, queue[:done], self.retired.get(self.signalled, 0))
            while done < len(queue) and not queue[done]:
                done += 1
            del queue[:done]
            self.open[stream] = reduce(or_, queue, 0)
        if self.deadlines:
            self.deadlines = frozenset(due for due in self.deadlines if due.stream != stream or due.younger < count)


State = list[Traffic]


class Ordering:
    """One pass over a graph, with one set of waits and barriers."""

    def __init__(
        self, addresses: Addresses, events: Events, changes: Changes, only: Container[Token] | None = None
    ) -> None:
        """With `only`, the other accesses take their places in the streams and clash with nothing."""
        self.addresses = addresses
        self.events = events
        self.changes = changes
        self.clashes: set[Clash] = set()
        self.work = 0
        self._only = only
        self._teams = addresses.teams
        self._row = len(addresses.accesses) or 1
        self._first_row = (1 << self._row) - 1
        self._of_block: dict[int, list[Event]] = {}

    def start(self) -> State:
        return [Traffic(self.events.streams) for _ in self._teams]

    def solve(self) -> set[Clash]:
        nodes = self.addresses.paths.nodes
        first = self.start()
        pending = [(0, tuple(traffic.clock() for traffic in first))]
        states = {pending[0]: first}
        is_pending = set(pending)
        while pending:
            is_pending.remove(key := heappop(pending))
            state = self.after(key[0], states[key])
            clocks = tuple(traffic.clock() for traffic in state)
            for target in {edge.target for edge in nodes[key[0]].edges}:
                key = target, clocks
                if known := states.get(key):
                    before = [traffic.content() for traffic in known]
                    for ours, theirs in zip(known, state, strict=True):
                        ours.join(theirs)
                    if before == [traffic.content() for traffic in known]:
                        continue
                else:
                    states[key] = [traffic.copy() for traffic in state]
                if key not in is_pending:
                    is_pending.add(key)
                    heappush(pending, key)
        return self.clashes

    def events_of(self, block: int) -> list[Event]:
        if block not in self._of_block:
            self._of_block[block] = self.events.of_block(block, self.changes)
        return self._of_block[block]

    def after(self, index: int, before: State) -> State:
        """The state after a node. The clashes on the way are added to `clashes`."""
        node, tokens, stalls_at = self.addresses.paths.nodes[index], self.addresses.tokens[index], self.events.stalls_at
        events = self.events_of(node.block)
        self.work += (len(events) + 4) * len(before)
        if self.work > MOST_EVENTS:
            raise Unfollowed(Site(node.block, 0), f"ordering its accesses takes more than {MOST_EVENTS:,} steps", True)
        if not events:
            return before
        if node.block in self.addresses.paths.machine.broadcasts and len({traffic.clock() for traffic in before}) > 1:
            raise Unfollowed(
                Site(node.block, 0), "its waves decide by values that they read from LDS in different phases"
            )
        state = [traffic.copy() for traffic in before]
        running = [(team, traffic) for team, traffic in zip(self._teams, state, strict=True) if team & node.waves]
        for action, position, stream, count, probed in events:
            if action == "issue":
                token = tokens.get(probed)
                if self._only is not None and token not in self._only:
                    token = None
                # Teams that run a store together agree on its data, so they are all compared before any issues it.
                dues: Iterable[list[Deadline]] = (
                    [] if token is None else self._compare(state, token, stream, *own) for own in running
                )
                if token in self.addresses.in_step:
                    dues = list(dues)
                for (_, traffic), due in zip(running, dues, strict=True):
                    traffic.issue(stream, 0 if token is None else 1 << token + self._row * traffic.passed)
                    if due:
                        traffic.deadlines = traffic.deadlines.union(due)
                    if len(traffic.queues[stream]) > stalls_at.get(stream, _DEEPEST):
                        traffic.retire(stream, stalls_at[stream])
            elif action == "wait":
                for _, traffic in running:
                    traffic.retire(stream, count)
            elif action != "other":
                for _, traffic in running:
                    self._synchronise(traffic, action, Site(node.block, position))
                self._forget_passed(state, Site(node.block, position))
        return state

    def _compare(self, state: State, token: Token, stream: str, team: Waves, own: Traffic) -> list[Deadline]:
        """Note what an access clashes with as it issues. Returns its own deadlines."""
        conflicts, due = self.addresses.conflicts, []
        if token in self.addresses.scattering and conflicts(1 << token, token, team, team):
            self.clashes.add(Clash(token, token, team, team))
        if len(own.open) > 1:
            elsewhere = reduce(or_, (accesses for other, accesses in own.open.items() if other != stream))
            for _, accesses in self._by_phase(elsewhere):
                self.clashes.update(Clash(token, t, team, 0) for t in tokens_in(conflicts(accesses, token, 0, team)))
        for other_team, other in zip(self._teams, state, strict=True):
            unordered = reduce(or_, other.open.values())
            too_late = 0
            for phase, accesses in other.retired.items():
                if phase >= own.passed:
                    too_late |= accesses
            for phase, accesses in self._by_phase(unordered | too_late):
                for first in tokens_in(conflicts(accesses, token, other_team, team)):
                    clash, bit = Clash(token, first, team, other_team), 1 << first + self._row * phase
                    if phase > own.signalled:
                        due.append(Deadline(stream, 0, phase - own.signalled, Clash(first, token, other_team, team)))
                    elif too_late & bit or other.signalled >= own.passed:
                        self.clashes.add(clash)
                    else:
                        other.deadlines |= {
                            Deadline(name, younger, own.passed - other.signalled, clash)
                            for name, queue in other.queues.items()
                            for younger, held in enumerate(reversed(queue))
                            if held & bit
                        }
        return due

    def _by_phase(self, accesses: int) -> list[tuple[int, int]]:
        if accesses <= self._first_row:
            return [(0, accesses)]
        phases = range(-(-accesses.bit_length() // self._row))
        return [(phase, accesses >> self._row * phase & self._first_row) for phase in phases]

    def _synchronise(self, traffic: Traffic, action: str, site: Site) -> None:
        if action == "end":
            # A wave ends only when all that it issued is done, and from then on barriers do not count it.
            for stream in traffic.queues:
                traffic.retire(stream, 0)
            traffic.signalled, traffic.passed, traffic.has_ended = 0, 0, True
        elif traffic.signalled != traffic.passed + (action == "pass"):
            raise Unfollowed(site, "the signals and waits of the workgroup's barrier do not alternate")
        elif action == "pass":
            traffic.passed += 1
        else:
            traffic.signalled += 1
            self.clashes.update(due.clash for due in traffic.deadlines if due.signals == 1)
            traffic.deadlines = frozenset(d._replace(signals=d.signals - 1) for d in traffic.deadlines if d.signals > 1)

    def _forget_passed(self, state: State, site: Site) -> None:
        """Count barriers from the last that every wave has passed, so that a loop's states repeat."""
        passed = [traffic.passed for traffic in state if not traffic.has_ended]
        if max(passed, default=0) > _MOST_SKEW:
            raise Unfollowed(site, "its waves pass their barriers in different loops, which the proof cannot pair")
        row, first_row = self._row, self._first_row
        for _ in range(min(passed, default=0)):
            for traffic in state:
                if not traffic.has_ended:
                    traffic.signalled, traffic.passed = traffic.signalled - 1, traffic.passed - 1
                traffic.retired = {p - 1: held & first_row | held >> row for p, held in traffic.retired.items() if p}
                for stream, queue in traffic.queues.items():
                    if traffic.open[stream] > first_row:
                        queue[:] = [held & first_row | held >> row for held in queue]
                        traffic.open[stream] = reduce(or_, queue)
