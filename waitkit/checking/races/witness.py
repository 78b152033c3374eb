"""A path that runs into a clash."""

from collections import Counter
from collections.abc import Hashable
from heapq import heappop, heappush
from itertools import count, pairwise, product
from typing import NamedTuple

from waitkit.analysis.values.domain import Origin
from waitkit.analysis.values.sampling import replay
from waitkit.checking.races.footprints import Overlap
from waitkit.checking.races.histories import Flight, History
from waitkit.checking.races.ordering import Clash, Ordering, State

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
    for _ in range(_MOST_ROUTES):
        ordering = Ordering(whole.addresses, whole.events, whole.changes, only=(clash.first, clash.second))
        route = _cheapest_route(ordering, clash, tolls)
        if tuple(route) not in stuck:
            inputs, stuck[tuple(route)] = replay(whole.addresses.paths, route)
            if inputs is not None:
                return _on_route(ordering, route, inputs, clash, overlap)
        stuck_at = stuck[tuple(route)]
        for edge in pairwise(route[: stuck_at + 2]):
            tolls[edge] += 2
        tolls[route[stuck_at], route[stuck_at + 1]] += 4
    return None


def any_path(whole: Ordering, clash: Clash) -> Witness:
    """The shortest path to a clash, whether or not it can run. A fix must hold on all of them."""
    ordering = Ordering(whole.addresses, whole.events, whole.changes, only=(clash.first, clash.second))
    overlap = min(whole.addresses.overlaps(clash.first, clash.second, clash.first_team, clash.second_team))
    return _on_route(ordering, _cheapest_route(ordering, clash, Counter()), {}, clash, overlap)


def _cheapest_route(ordering: Ordering, clash: Clash, tolls: Counter[tuple[int, int]]) -> list[int]:
    nodes = ordering.addresses.paths.nodes
    order = count()
    pending: list[tuple[int, int, list[int], State]] = [(0, next(order), [0], ordering.start())]
    seen: set[Hashable] = set()
    while True:
        cost, _, route, before = heappop(pending)
        key = route[-1], *((traffic.clock(), traffic.content()) for traffic in before)
        if key not in seen:
            seen.add(key)
            state = ordering.after(route[-1], before)
            if clash in ordering.clashes:
                return route
            for target, _ in nodes[route[-1]].edges:
                heappush(pending, (cost + 1 + tolls[route[-1], target], next(order), [*route, target], state))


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
