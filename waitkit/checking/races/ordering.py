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

from collections.abc import Collection
from functools import reduce
from heapq import heappop, heappush
from operator import or_
from typing import NamedTuple

from waitkit.analysis.values.control import Unfollowed
from waitkit.analysis.values.domain import Site, Waves
from waitkit.checking.races.addresses import Addresses, Token, tokens_in
from waitkit.checking.races.events import Event, Events
from waitkit.checking.races.results import Changes
from waitkit.checking.races.traffic import Deadline, Traffic

MOST_EVENTS = 400_000  # the budget of one pass
_MOST_CLASHES = 100_000  # their number grows with the square of the accesses that nothing orders
_MOST_SKEW = 48  # how many barriers one wave may be ahead of another in the graph


class Clash(NamedTuple):
    second: Token
    first: Token
    second_team: Waves
    first_team: Waves  # none, if both accesses are of one wave


State = list[Traffic]


class Ordering:
    """One pass over a graph, with one set of waits and barriers."""

    def __init__(self, addresses: Addresses, events: Events, changes: Changes, only: Collection[Token] = ()) -> None:
        """With `only`, the other accesses take their places in the streams and clash with nothing."""
        self.addresses = addresses
        self.events = events
        self.changes = changes
        self.clashes: set[Clash] = set()
        self.work = 0
        self._only = only
        self._only_sites = frozenset(addresses.accesses[token].site for token in only)
        self._noted: dict[tuple[Token, Waves, Waves], int] = {}  # by the rest of a clash, its first accesses
        self._teams = addresses.teams
        self._row = len(addresses.accesses) or 1
        self._first_row = (1 << self._row) - 1
        self._of_block: dict[int, list[Event]] = {}
        self._condensed: dict[int, list[Event]] = {}
        self._numbers: dict[Clash, int] = {}  # of the clashes that have had a deadline
        self._missed = 0  # those of them that are among `clashes`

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
                    if not sum(ours.join(theirs) for ours, theirs in zip(known, state, strict=True)):
                        continue
                else:
                    states[key] = [traffic.copy() for traffic in state]
                if key not in is_pending:
                    is_pending.add(key)
                    heappush(pending, key)
        return self.clashes

    def forget_clashes(self) -> None:
        self.clashes, self._noted, self._missed = set(), {}, 0

    def events_of(self, block: int) -> list[Event]:
        if block not in self._of_block:
            self._of_block[block] = self.events.of_block(block, self.changes)
        return self._of_block[block]

    def _effects(self, block: int) -> list[Event]:
        if block not in self._condensed:
            self._condensed[block] = self.events.condensed(block, self.changes, self._only_sites)
        return self._condensed[block]

    def after(self, index: int, before: State) -> State:
        """The state after a node. The clashes on the way are added to `clashes`."""
        node, tokens, stalls_at = self.addresses.paths.nodes[index], self.addresses.tokens[index], self.events.stalls_at
        events = self._effects(node.block)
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
            if action == "wait":
                for _, traffic in running:
                    traffic.retire(stream, count)
            elif action == "issue":
                token = tokens.get(probed)
                if token is None or (self._only and token not in self._only):
                    for _, traffic in running:
                        traffic.issue_others(stream, count or 1)
                else:
                    self._issue(state, running, token, stream)
                if probed >= 0 and stream in stalls_at:
                    for _, traffic in running:
                        traffic.retire(stream, stalls_at[stream])
            else:
                for _, traffic in running:
                    self._synchronise(traffic, action, Site(node.block, position))
                self._forget_passed(state, Site(node.block, position))
        return state

    def _issue(self, state: State, running: list[tuple[Waves, Traffic]], token: Token, stream: str) -> None:
        rivals = self.addresses.rivals(token)
        # Teams that run a store together agree on its data, so they are all compared before any issues it.
        is_together = token in self.addresses.in_step
        early = [self._compare(state, token, stream, *own) for own in running] if is_together else []
        for index, (team, traffic) in enumerate(running):
            due = early[index] if early else self._compare(state, token, stream, team, traffic) if rivals else ()
            traffic.issue(stream, 1 << token + self._row * traffic.passed)
            for deadline in due:
                traffic.add_deadline(stream, 0, deadline)

    def _compare(self, state: State, token: Token, stream: str, team: Waves, own: Traffic) -> list[Deadline]:
        """Note what an access clashes with as it issues. Returns its own deadlines."""
        conflicts, rivals, due = self.addresses.conflicts, self.addresses.rivals(token), []
        if token in self.addresses.scattering and conflicts(1 << token, token, team, team):
            self.clashes.add(Clash(token, token, team, team))
        for other_stream, elsewhere in own.open.items():
            if other_stream != stream and (elsewhere & rivals or elsewhere > self._first_row):
                for _, accesses in self._by_phase(elsewhere, rivals):
                    self._note(conflicts(accesses, token, 0, team), token, team, 0)
        for other_team, other in zip(self._teams, state, strict=True):
            too_late = 0
            for phase, accesses in other.retired.items():
                if phase >= own.passed:
                    too_late |= accesses
            unordered = reduce(or_, other.open.values(), too_late)
            if unordered <= self._first_row and not unordered & rivals:
                continue
            for phase, accesses in self._by_phase(unordered, self.addresses.suspects(token, other_team, team)):
                self.work += 1
                if not (firsts := conflicts(accesses, token, other_team, team)):
                    continue
                if phase > own.signalled:
                    clashes = [Clash(first, token, other_team, team) for first in tokens_in(firsts)]
                    due.append(self._deadline(phase - own.signalled, clashes))
                    continue
                shift = self._row * phase
                sure = firsts if other.signalled >= own.passed else firsts & too_late >> shift
                self._note(sure, token, team, other_team)
                for name, queue in other.queues.items() if firsts != sure else ():
                    for younger, held in enumerate(reversed(queue)):
                        if in_time := held >> shift & (firsts ^ sure):
                            clashes = [Clash(token, first, team, other_team) for first in tokens_in(in_time)]
                            other.add_deadline(name, younger, self._deadline(own.passed - other.signalled, clashes))
        return due

    def _note(self, firsts: int, second: Token, team: Waves, first_team: Waves) -> None:
        known = self._noted.get((second, team, first_team), 0)
        if firsts & ~known:
            self._noted[second, team, first_team] = known | firsts
            self.clashes.update(Clash(second, first, team, first_team) for first in tokens_in(firsts & ~known))
            if len(self.clashes) > _MOST_CLASHES:
                site = self.addresses.accesses[second].site
                raise Unfollowed(site, f"more than {_MOST_CLASHES:,} pairs of its accesses are unordered", True)

    def _deadline(self, signals: int, clashes: list[Clash]) -> Deadline:
        return Deadline(signals, sum(1 << self._numbers.setdefault(clash, len(self._numbers)) for clash in clashes))

    def _by_phase(self, accesses: int, among: int) -> list[tuple[int, int]]:
        """The rows of a set that have any of some accesses."""
        found, phase = [], 0
        while accesses and among:
            if accesses & among:
                found.append((phase, accesses & among))
            accesses, phase = accesses >> self._row, phase + 1
        return found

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
            missed = reduce(
                or_, (due for (_, left), queue in traffic.deadlines.items() if left == 1 for due in queue), 0
            )
            if missed & ~self._missed:
                numbered = list(self._numbers)
                self.clashes.update(numbered[number] for number in tokens_in(missed & ~self._missed))
                self._missed |= missed
            traffic.deadlines = {(name, left - 1): due for (name, left), due in traffic.deadlines.items() if left > 1}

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
