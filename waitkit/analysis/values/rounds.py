"""Counters of a loop whose addresses take a remainder, as a ring index `i % 3` does.

A compiler computes that as `i - 3 * (i / 3)`, and may keep `i` and its multiples in registers of their own, so no
register repeats. Here a round is so many trips that every divisor goes into it, and each counter is a `Line` in the
number of rounds. Quotients of such lines are lines, and the rounds cancel in the remainder.

A remainder does not repeat where its counter wraps, so the loop's own test must show that it ends before that.
"""

from waitkit.analysis.values.domain import WORKGROUP, Line, Origin, Value, Values
from waitkit.analysis.values.facts import Facts, resolved
from waitkit.analysis.values.machine import Registers
from waitkit.analysis.values.primitives import ADD, BELOW, EQUAL, LESS, ONES, SIGN, SUBTRACT


def _step(before: Value, after: Value, values: Values) -> int | None:
    if before.origin is None and after.origin is None:
        return values.apply(SUBTRACT, after, before).number
    (start, first), (end, second) = before.less_constant(), after.less_constant()
    return second - first & ONES if start is end else None


class Rounds:
    def __init__(
        self, values: Values, period: int, origin: Origin, rank: int, entry: Registers, first: Registers
    ) -> None:
        """The registers before and after the first trip only suggest the counters. Each later trip is held to them."""
        self._values = values
        self._period = period
        self._count = values.rounds((self, "rounds"), period, origin, rank)
        kept = {register: value for register, value in first.items() if register in entry and value.born < rank}
        self._steps = {register: step for register in kept if (step := _step(entry[register], first[register], values))}
        self._first = {register: first[register] for register in self._steps}
        self._rank = rank
        self._forms = [self._after(trips) for trips in range(period + 1)]
        self._entries: list[Facts] = []
        self._limit: Value | None = None  # how many trips can follow the first

    def counters(self, held: Registers, facts: Facts) -> Registers:
        """The counters at the start of the next trip, in any round. Empty if they do not keep to their steps."""
        found = {register: held.get(register) for register in self._steps}
        if found == self._first:
            self._entries.append(facts)
            return self._forms[0] if self._limit is None or self._is_small(self._limit) else {}
        for trips, form in enumerate(self._forms[1:]):
            if found == form and any(self._ends_in_time(bit, holds, trips) for bit, holds in facts.items()):
                return self._forms[(trips + 1) % self._period]
        return {}

    def _after(self, trips: int) -> Registers:
        values = self._values
        return {
            register: values.on_line(
                Line(self._plus(self._first[register], step * trips), self._count, step * self._period & ONES)
            )
            for register, step in self._steps.items()
        }

    def _plus(self, value: Value, number: int) -> Value:
        return self._values.apply(ADD, value, self._values.known(number & ONES))

    def _ends_in_time(self, bit: Value, holds: bool, trips: int) -> bool:
        """Whether a test that a trip has passed is the one that all pass, and stops them before 2**31."""
        values = self._values
        if (bit.operation, holds) not in ((EQUAL, False), (LESS, True), (BELOW, True)):
            return False
        counter, bound = bit.arguments
        if bit.operation is EQUAL and counter not in values.lines:
            counter, bound = bound, counter
        line = values.lines.get(counter)
        if (
            not line
            or line.rounds is not self._count
            or bit.spread != WORKGROUP
            or max(bound.born, line.base.born) >= self._rank
        ):
            return False
        if line.slope == self._period and line.base.number is not None:
            start = self._plus(line.base, -trips)
            if bit.operation is EQUAL:
                limit = values.apply(SUBTRACT, bound, start)
            elif start.bits < SIGN and (bit.operation is LESS or self._is_small(bound)):
                limit = values.known(SIGN - 1 - start.bits)
            else:
                return False
        elif line.slope == -self._period & ONES and bit.operation is EQUAL:
            limit = values.apply(SUBTRACT, self._plus(line.base, trips), bound)
        else:
            return False
        if self._limit is None and self._is_small(limit):
            self._limit = limit
        return limit is self._limit

    def _is_small(self, value: Value) -> bool:
        is_negative = self._values.apply(LESS, value, self._values.zero)
        return all(resolved(is_negative, facts, self._values) is self._values.zero for facts in self._entries)
