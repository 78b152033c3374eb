"""A path that runs into a clash."""

from collections import Counter
from collections.abc import Hashable
from heapq import heappop, heappush
from itertools import count, pairwise, product
from typing import NamedTuple

from waitkit.analysis.values.domain import Origin
from waitkit.checking.races.footprints import Overlap
from waitkit.checking.races.histories import Flight, History
from waitkit.checking.races.ordering import Clash, Ordering

_MOST_ROUTES = 5


class Witness(NamedTuple):
    route: list[int]  # nodes
    inputs: dict[Origin, int]
    first: Flight
    second: Flight
    histories: tuple[History, History]  # of their waves
    is_one_wave: bool

    @property
    def passes_other_barrier(self) -> bool:
        """Whether the first wave meets a barrier that the proof gives no credit for, between the two accesses."""
        start, stop = sorted((self.first.issue.time, self.second.issue.time))
        return any(
            start < moment.time < stop and moment.event.action == "other" for moment in self.histories[0].moments
        )


def find_witness(whole: Ordering, clash: Clash, overlap: Overlap) -> Witness | None:
    """None if no inputs were found with which one of the shortest paths to the clash runs."""
    tolls: Counter[tuple[int, int]] = Counter()
    stuck: dict[tuple[int, ...], int] = {}
    search = _Search(whole, clash)
    for _ in range(_MOST_ROUTES):
        route = search.cheapest_route(tolls)
        if tuple(route) not in stuck:
            inputs, stuck[tuple(route)] = whole.addresses.replayer.replay(route)
            if inputs is not None:
                return _on_route(whole, route, inputs, clash, overlap)
        stuck_at = stuck[tuple(route)]
        for edge in pairwise(route[: stuck_at + 2]):
            tolls[edge] += 2
        tolls[route[stuck_at], route[stuck_at + 1]] += 4
    return None


def any_path(whole: Ordering, clash: Clash) -> Witness | None:
    """The shortest path to a clash, whether or not it can run. A fix must hold on all of them."""
    overlap = min(whole.addresses.overlaps(clash.first, clash.second, clash.first_team, clash.second_team))
    route = _Search(whole, clash).cheapest_route(Counter())
    return _on_route(whole, route, {}, clash, overlap) if route else None


class _Search:
    """The graph of the states that two accesses can be in at each node, explored as far as the routes need it."""

    def __init__(self, whole: Ordering, clash: Clash) -> None:
        self._ordering = Ordering(whole.addresses, whole.events, whole.changes, only=(clash.first, clash.second))
        self._clash = clash
        self._states = [self._ordering.start()]
        self._numbers: dict[Hashable, int] = {}
        self._after: dict[tuple[int, int], int | None] = {}  # by node and state; None where the clash happens

    def cheapest_route(self, tolls: Counter[tuple[int, int]]) -> list[int]:
        nodes, order = self._ordering.addresses.paths.nodes, count()
        pending: list[tuple[int, int, tuple[int, int], tuple[int, int] | None]] = [(0, next(order), (0, 0), None)]
        came_from: dict[tuple[int, int], tuple[int, int] | None] = {}
        while pending:
            cost, _, key, previous = heappop(pending)
            if key in came_from:
                continue
            came_from[key] = previous
            if key not in self._after:
                self._after[key] = self._passed(*key)
            if (state := self._after[key]) is None:
                route = [key[0]]
                while previous:
                    route.append(previous[0])
                    previous = came_from[previous]
                return route[::-1]
            for target, _ in nodes[key[0]].edges:
                heappush(pending, (cost + 1 + tolls.get((key[0], target), 0), next(order), (target, state), key))
        return []

    def _passed(self, node: int, before: int) -> int | None:
        state = self._ordering.after(node, self._states[before])
        if self._clash in self._ordering.clashes:
            self._ordering.forget_clashes()
            return None
        if state is self._states[before]:
            return before
        content = tuple((traffic.clock(), traffic.content()) for traffic in state)
        if content not in self._numbers:
            self._numbers[content] = len(self._states)
            self._states.append(state)
        return self._numbers[content]


def _on_route(ordering: Ordering, route: list[int], inputs: dict[Origin, int], clash: Clash, at: Overlap) -> Witness:
    ours, theirs = (History(ordering, route, wave) for wave in at[:2])
    firsts = [flight for flight in reversed(ours.flights) if flight.token == clash.first]
    seconds = [flight for flight in theirs.flights if flight.token == clash.second]
    is_one_wave = not clash.first_team

    def is_unordered(first: Flight, second: Flight) -> bool:
        if is_one_wave:
            return first.issue.time < second.issue.time <= first.end.time
        return first.end.signalled >= second.issue.passed and second.end.signalled >= first.issue.passed

    pairs = [(first, second) for second, first in product(seconds, firsts) if is_unordered(first, second)]
    first, second = min(
        pairs, key=lambda p: (p[0].issue.passed, p[0].issue.time) > (p[1].issue.passed, p[1].issue.time)
    )
    return Witness(route, inputs, first, second, (ours, theirs), is_one_wave)
