"""A static estimate of one wave's time: each operation takes its cost, and stalls for the loads that it touches."""

from __future__ import annotations

from collections.abc import Iterable

from waitkit.insertion.scheduling.dependences import Operation
from waitkit.insertion.scheduling.slot_costs import LDS_QUEUE, NO_QUEUE, SCALAR_QUEUE, VECTOR_QUEUE, Costs
from waitkit.isa.counters import DS, KM, LOAD, Counts
from waitkit.isa.registers import Units

_ACCESS_QUEUES = VECTOR_QUEUE, LDS_QUEUE, SCALAR_QUEUE
_QUEUES_OF_COUNTER = {LOAD: (VECTOR_QUEUE,), DS: (LDS_QUEUE,), KM: (SCALAR_QUEUE,)}
_SHARED_QUEUES_OF_COUNTER = _QUEUES_OF_COUNTER | {DS: (LDS_QUEUE, SCALAR_QUEUE)}
_MOST_IN_FLIGHT = 128

# When an access returns, and its results. No two in flight share a result, since the second waits for the first.
Flight = tuple[int, Units]


class Clock:
    __slots__ = ("busy", "costs", "flights", "free", "is_split", "last_result", "now", "returns")

    def __init__(self, costs: Costs, is_split: bool) -> None:
        self.costs = costs
        self.is_split = is_split  # whether scalar loads have a counter of their own
        self.now = 0
        self.flights: list[list[Flight]] = [[], [], [], []]  # by queue, those that no wait has covered, oldest first
        self.busy: Units = 0  # all their results
        self.returns = [0, 0, 0, 0]  # of the youngest access in each queue
        self.free = [0, 0, 0, 0]  # when each queue, and in the first place the matrix pipe, can take more work
        self.last_result: Units = 0

    def copy(self) -> Clock:
        twin = Clock(self.costs, self.is_split)
        twin.now, twin.busy, twin.last_result = self.now, self.busy, self.last_result
        twin.flights, twin.returns, twin.free = list(map(list.copy, self.flights)), self.returns[:], self.free[:]
        return twin

    def also_await(self, other: Clock) -> None:
        """Add the scalar loads of another path, since their wait runs on this path too and covers its later loads."""
        for _, results in other.flights[SCALAR_QUEUE]:
            if new := results & ~self.busy:
                self.flights[SCALAR_QUEUE].insert(0, (0, new))
                self.busy |= new

    def ready(self, touched: Units) -> int:
        """Return the time at which the loads into these registers will have returned."""
        return max(self._needed_by(touched))

    def run(self, operations: Iterable[Operation]) -> None:
        now, busy, last_result, dependent = self.now, self.busy, self.last_result, self.costs.dependent
        for operation in operations:
            if operation.touched & busy:
                self.now = now
                self._wait_until(self._needed_by(operation.touched))
                now, busy = self.now, self.busy
            now += operation.cost
            if operation.queue:
                now = self._launch(operation, now)
                busy = self.busy
            elif operation.work:
                now = max(now, self.free[NO_QUEUE])
                self.free[NO_QUEUE] = now + operation.work
            elif operation.counts:
                self.now = now
                self.wait(operation.counts)
                now, busy = self.now, self.busy
            elif dependent and operation.is_vector:
                if operation.touched & last_result:
                    now += dependent
                last_result = operation.results
        self.now, self.last_result = now, last_result

    def _launch(self, operation: Operation, now: int) -> int:
        """Start an access, and return the time at which the wave goes on, which is later if the queue is full."""
        queue, costs = operation.queue, self.costs
        begins = max(now, self.free[queue])
        self.free[queue] = begins + operation.work * costs.service[queue]
        self.returns[queue] = returns = max(begins + costs.latency[queue], self.returns[queue] + 1)
        flights = self.flights[queue]
        flights.append((returns, operation.results))
        self.busy |= operation.results
        if len(flights) > _MOST_IN_FLIGHT:
            self.busy ^= flights.pop(0)[1]
        return max(now, begins - costs.depth[queue])

    def _needed_by(self, touched: Units) -> list[int]:
        """Return, for each queue, when the youngest access that these registers must wait for returns, or -1."""
        covered = [-1, -1, -1, -1]
        awaited = touched & self.busy
        for queue in _ACCESS_QUEUES:
            for returns, results in self.flights[queue]:
                if not awaited:
                    break
                if share := results & awaited:
                    covered[queue] = returns
                    awaited ^= share
        if covered[SCALAR_QUEUE] >= 0:
            # Scalar loads return in any order, so the wait is for zero on their counter.
            covered[SCALAR_QUEUE] = self.returns[SCALAR_QUEUE]
            if not self.is_split:
                covered[LDS_QUEUE] = self.returns[LDS_QUEUE]
        return covered

    def wait(self, counts: Counts) -> None:
        """Pass a wait of the input."""
        if max(covered := self.covered(counts)) >= 0:
            self._wait_until(covered)

    def covered(self, counts: Counts) -> list[int]:
        """Return, for each queue, when the youngest access that a wait covers returns, or -1."""
        covered = [-1, -1, -1, -1]
        for counter, count in counts.items():
            for queue in (_QUEUES_OF_COUNTER if self.is_split else _SHARED_QUEUES_OF_COUNTER).get(counter, ()):
                if count < len(self.flights[queue]):
                    covered[queue] = self.flights[queue][-1 - count][0]
        return covered

    def _wait_until(self, covered: list[int]) -> None:
        self.now = max(self.now + 1, *covered)
        for queue in _ACCESS_QUEUES:
            flights = self.flights[queue]
            while flights and flights[0][0] <= covered[queue]:
                self.busy ^= flights.pop(0)[1]

    @property
    def backlog(self) -> int:
        """Return how long the loads in flight and the matrix pipe have yet to run."""
        loads = [returns for flights in self.flights for returns, results in flights if results]
        return max(self.now, self.free[NO_QUEUE], *loads) - self.now
