"""The two kinds of move, on a run of operations that holds nothing that must stay in place."""

from collections import deque
from typing import NamedTuple

from waitkit.insertion.scheduling.dependences import GATE, Operation
from waitkit.insertion.scheduling.slot_costs import SCALAR_QUEUE
from waitkit.insertion.scheduling.static_estimate import Clock

# How many operations a load passes or a stall holds back, which keeps the work linear.
WINDOW = 128
_MOST_ADDRESS_OPERATIONS = 8

# A shorter stall is within the error of the estimate.
_LEAST_STALL = 4


class Move(NamedTuple):
    rule: str
    position: int  # in the block as it was
    passed: int  # how many instructions


def sunk(operations: list[Operation], clock: Clock, moves: list[Move]) -> list[Operation]:
    """Fill each stall with later operations that do not depend on the stalled one. `clock` runs through the result."""
    order: list[Operation] = []
    timed = 0
    loaded = clock.busy  # at least what is in flight, so that the clock runs only when there may be a stall
    rest = deque(operations)
    while rest:
        operation = rest.popleft()
        if operation.touched & loaded and rest:
            clock.run(order[timed:])
            timed = len(order)
            if (until := clock.ready(operation.touched)) >= clock.now + _LEAST_STALL:
                order += _fillers(operation, until, rest, clock)
                if len(order) > timed:
                    moves.append(Move("sink-consumer", operation.position, len(order) - timed))
                    timed = len(order)
            loaded = clock.busy & ~operation.touched
        order.append(operation)
        if operation.queue:
            loaded |= operation.results
    clock.run(order[timed:])
    return order


def _fillers(stalled: Operation, until: int, rest: deque[Operation], clock: Clock) -> list[Operation]:
    """Take out of `rest` what can run before `stalled` could, and run it."""
    fillers = []
    held: list[Operation] = []
    touched, writes = stalled.touched, stalled.writes
    while rest and len(held) < WINDOW:
        other = rest.popleft()
        if (
            other.touched & writes
            or other.writes & touched
            or (other.touched & clock.busy and clock.ready(other.touched) + _LEAST_STALL > until)
            or (other.counts and max(clock.covered(other.counts)) + _LEAST_STALL > until)
        ):
            held.append(other)
            touched |= other.touched
            writes |= other.writes
            continue
        fillers.append(other)
        clock.run((other,))
        if clock.now >= until:
            break
    rest.extendleft(reversed(held))
    return fillers


def hoisted(operations: list[Operation], moves: list[Move]) -> list[Operation]:
    """Start each load as early as it can, with the arithmetic that it depends on, behind the others of its queue."""
    order: list[Operation] = []
    for operation in operations:
        order.append(operation)
        if operation.queue and operation.results and (passed := _hoist_last(order)):
            moves.append(Move("hoist-load", operation.position, passed))
    return order


def _hoist_last(order: list[Operation]) -> int:
    load = order[-1]
    touched, writes = load.touched, load.writes
    group, passed = [load], []
    taken = 1  # of `group`: the rest has passed nothing yet
    stays_behind = load.queue, SCALAR_QUEUE  # A scalar load that misses is as slow as any.
    for other in order[-2 : -2 - WINDOW : -1]:
        if other.touched & writes or other.writes & touched:
            if other.work or other.cost > 1 or other.writes & GATE or len(group) > _MOST_ADDRESS_OPERATIONS:
                break
            group.append(other)
            touched |= other.touched
            writes |= other.writes
        elif other.queue and other.queue in stays_behind:
            break
        else:
            passed.append(other)
            taken = len(group)
    if passed:
        order[-taken - len(passed) :] = [*reversed(group[:taken]), *reversed(passed)]
    return len(passed)
