"""From a violation back to the operation at fault, by a shortest path. It runs only where there is a finding."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from waitkit.analysis.walks import Site
from waitkit.checking.queues import Queue
from waitkit.checking.solver import Node, Proof, Violation


class Witness(NamedTuple):
    producer: Site | None  # None for an operation of the caller
    lines: tuple[int, ...]  # of the blocks entered after the producer's, ending with the consumer's
    passes_count: bool  # whether the path has a wait on the same counter that is too weak
    distance: int | None = None  # in instructions, from the producer to the consumer


class _Cursor(NamedTuple):
    """A place from which to search upwards."""

    node: Node
    step: int
    position: int
    bits: int
    younger: int = 0  # operations of the stream passed so far


class _Trail(NamedTuple):
    """A block that a search has gone up, and the blocks that lead from there to the consumer."""

    cursor: _Cursor
    distance: int  # from the cursor to the consumer
    passes_count: bool  # in this block
    later: _Trail | None


class _Rest(NamedTuple):
    """The part of a witness that lies before some cursor."""

    producer: Site | None
    lines: tuple[int, ...]  # of which the first `entered` belong to this part
    entered: int
    passes_count: bool
    distance: int


class _Event(NamedTuple):
    """A step that a search on one queue must look at."""

    step: int
    position: int
    mark: int
    is_wait: bool
    held: int
    places: int


class _History(NamedTuple):
    """What a block does to one queue."""

    events: list[_Event]
    touched: int  # the bits that it issues or that its marks move
    issued: int
    has_wait: bool


class Witnesses:
    """The searches in one proof. Many uses of one result share most of their path, which is found once."""

    def __init__(self, proof: Proof) -> None:
        self._proof = proof
        self._history = cache(partial(_history, proof))
        self._rests: dict[tuple[Queue, int, int], dict[_Cursor, _Rest]] = defaultdict(dict)

    def find(self, violation: Violation) -> Witness:
        """Return the nearest operation at fault. The search follows the edges on which the proof has it in flight."""
        queue = violation.queue
        allowed = (violation.demand.counts or {}).get(queue.counter, 0)
        rests = self._rests[queue, violation.place, allowed]
        serial = count()
        start = _Cursor(violation.node, violation.step, violation.position, violation.bits)
        heap: list[tuple[int, int, _Cursor | _Rest, _Trail | None]] = [(0, next(serial), start, None)]
        seen: set[_Cursor] = set()
        while heap:
            distance, _, cursor, trail = heappop(heap)
            if isinstance(cursor, _Rest):
                return self._completed(cursor, trail, distance, rests)
            if cursor in seen:
                continue
            seen.add(cursor)
            if rest := rests.get(cursor):
                heappush(heap, (distance + rest.distance, next(serial), rest, _Trail(cursor, distance, False, trail)))
                continue
            top, passes_count, at_producer = self._walk_up(cursor, queue, allowed)
            trail = _Trail(cursor, distance, passes_count, trail)
            distance += cursor.position - top.position
            if at_producer:
                heappush(heap, (distance, next(serial), _Rest((top.node[0], top.position), (), 0, False, 0), trail))
            elif top.node[0] == 0 and queue.stream == "foreign":
                return self._completed(_Rest(None, (), 0, False, 0), trail, distance, {})._replace(distance=None)
            else:
                for earlier in _edges(self._proof, violation, top):
                    heappush(heap, (distance, next(serial), earlier, trail))
        return Witness(None, (), False)

    def _walk_up(self, cursor: _Cursor, queue: Queue, allowed: int) -> tuple[_Cursor, bool, bool]:
        """Go up one block. Return where that ends, whether it passes a wait, and whether it ends at the producer."""
        node, step, _, bits, younger = cursor
        events, touched, issued, has_wait = self._history(node, queue)
        if step == len(self._proof.steps(node)) and not touched & bits:
            return _Cursor(node, 0, 0, bits, min(younger + issued, queue.depth)), has_wait, False
        passes_count = False
        for index in reversed(range(bisect_left(events, (step,)))):
            _, position, mark, is_wait, held, places = events[index]
            if mark:
                bits |= (bits >> 1) & mark
            passes_count = passes_count or is_wait
            younger += places
            if held & bits and min(younger, queue.depth) > allowed:
                return cursor._replace(position=position), passes_count, True
        return _Cursor(node, 0, 0, bits, min(younger, queue.depth)), passes_count, False

    def _completed(self, rest: _Rest, trail: _Trail | None, distance: int, rests: dict[_Cursor, _Rest]) -> Witness:
        """Return the witness that goes on from `rest` along `trail`, and add each of its beginnings to `rests`."""
        passed = []
        while trail:
            passed.append(trail)
            trail = trail.later
        blocks = self._proof.function.blocks
        lines = rest.lines[: rest.entered] + tuple(blocks[later.cursor.node[0]].line for later in passed[1:])
        passes_count = rest.passes_count
        for entered, part in enumerate(passed, rest.entered):
            passes_count = passes_count or part.passes_count
            rests[part.cursor] = _Rest(rest.producer, lines, entered, passes_count, distance - part.distance)
        return Witness(rest.producer, lines, passes_count, distance)


def _history(proof: Proof, node: Node, queue: Queue) -> _History:
    events = []
    touched = 0
    for index, (_, _, position, effect) in enumerate(proof.steps(node)):
        for entered, held, places in reversed(effect.entries):
            if entered is queue:
                events.append(_Event(index, position, 0, False, held or 0, places))
                touched |= held or 0
        is_wait = bool(effect.waits and not effect.entries and queue.counter in effect.waits)
        if effect.mark or is_wait:
            events.append(_Event(index, position, effect.mark or 0, is_wait, 0, 0))
            touched |= (effect.mark or 0) << 1
    return _History(events, touched, sum(event.places for event in events), any(event.is_wait for event in events))


def _edges(proof: Proof, violation: Violation, top: _Cursor) -> Iterator[_Cursor]:
    """Yield the ends of the predecessors that the operation leaves young enough to be the one at fault."""
    queue, place = violation.queue, violation.place
    for node in proof.predecessors.get(top.node, ()):
        places = proof.exits[node].get(queue, (0, ()))[1]
        if place < queue.depth:
            places = places[: max(place - top.younger + 1, 0)]
        if any(held & top.bits for held in places):
            end = len(proof.function.blocks[node[0]].instructions)
            yield _Cursor(node, len(proof.steps(node)), end, top.bits, top.younger)
