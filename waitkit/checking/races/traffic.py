"""What one team of waves has in flight, place by place in each stream."""

from __future__ import annotations

from functools import reduce
from itertools import zip_longest
from operator import or_
from typing import NamedTuple

_DEEPEST = 64  # no wait leaves this many operations in flight, so places from here on need not be told apart


class Deadline(NamedTuple):
    """Unless an access retires before its wave has signalled so many barriers, some clashes happen."""

    signals: int
    clashes: int  # a bit for each, by `Ordering._numbers`


class Traffic:
    """The accesses of one team. A set of accesses has a row of bits for each phase in which they were issued."""

    __slots__ = ("deadlines", "has_ended", "open", "passed", "queues", "retired", "signalled")

    def __init__(self, streams: list[str]) -> None:
        self.signalled = self.passed = 0  # barriers, beyond those that every wave has passed
        self.has_ended = False
        self.queues: dict[str, list[int]] = {stream: [] for stream in streams}  # oldest first
        self.open = dict.fromkeys(streams, 0)  # the union of each queue
        self.retired: dict[int, int] = {}  # by how many barriers the team had signalled
        # By stream and by the signals that are left, a queue of the clashes that each place must retire to avoid.
        self.deadlines: dict[tuple[str, int], list[int]] = {}

    def copy(self) -> Traffic:
        twin = Traffic.__new__(Traffic)
        twin.signalled, twin.passed, twin.has_ended = self.signalled, self.passed, self.has_ended
        twin.queues = {stream: queue[:] for stream, queue in self.queues.items()}
        twin.deadlines = {key: queue[:] for key, queue in self.deadlines.items()} if self.deadlines else {}
        twin.open, twin.retired = self.open.copy(), self.retired.copy()
        return twin

    def clock(self) -> tuple[int, int, bool]:
        return self.signalled, self.passed, self.has_ended

    def content(self) -> tuple[object, ...]:
        deadlines = frozenset((key, *queue) for key, queue in self.deadlines.items())
        return *map(tuple, self.queues.values()), frozenset(self.retired.items()), deadlines

    def join(self, other: Traffic) -> bool:
        """Returns whether anything was added."""
        has_grown = False
        for stream, queue in other.queues.items():
            has_grown |= _join(self.queues[stream], queue)
            self.open[stream] |= other.open[stream]
        for key, queue in other.deadlines.items():
            has_grown |= _join(self.deadlines.setdefault(key, []), queue)
        for phase, accesses in other.retired.items():
            if accesses & ~(known := self.retired.get(phase, 0)):
                self.retired[phase], has_grown = known | accesses, True
        return has_grown

    def issue(self, stream: str, accesses: int) -> None:
        queue = self.queues[stream]
        queue.append(accesses)
        self.open[stream] |= accesses
        if len(queue) > _DEEPEST:
            _fold(queue)
        for (own, _), queue in self.deadlines.items():
            if own == stream:
                _lengthen(queue, 1)

    def issue_others(self, stream: str, count: int) -> None:
        _lengthen(self.queues[stream], count)
        for (own, _), queue in self.deadlines.items():
            if own == stream:
                _lengthen(queue, count)

    def retire(self, stream: str, count: int) -> None:
        queue = self.queues[stream]
        if len(queue) > count:
            self.retired[self.signalled] = reduce(or_, _shorten(queue, count), self.retired.get(self.signalled, 0))
            self.open[stream] = reduce(or_, queue, 0)
        for key in [key for key in self.deadlines if key[0] == stream] if self.deadlines else ():
            _shorten(self.deadlines[key], count)
            if not self.deadlines[key]:
                del self.deadlines[key]

    def add_deadline(self, stream: str, younger: int, deadline: Deadline) -> None:
        queue = self.deadlines.setdefault((stream, deadline.signals), [])
        queue[:0] = [0] * (younger + 1 - len(queue))
        queue[-1 - younger] |= deadline.clashes


def _join(queue: list[int], other: list[int]) -> bool:
    if queue == other:
        return False
    joined = [ours | theirs for ours, theirs in zip_longest(queue[::-1], other[::-1], fillvalue=0)][::-1]
    has_grown = joined != queue
    queue[:] = joined
    return has_grown


def _lengthen(queue: list[int], count: int) -> None:
    if queue:
        queue += [0] * count
        if len(queue) > _DEEPEST:
            _fold(queue)


def _fold(queue: list[int]) -> None:
    beyond = len(queue) - _DEEPEST + 1
    queue[:beyond] = [reduce(or_, queue[:beyond])]


def _shorten(queue: list[int], count: int) -> list[int]:
    """Take out all but the youngest places, and any empty ones that are then the oldest."""
    done = max(len(queue) - count, 0)
    while done < len(queue) and not queue[done]:
        done += 1
    taken = queue[:done]
    del queue[:done]
    return taken
