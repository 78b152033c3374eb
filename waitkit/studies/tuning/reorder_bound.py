"""How much of a kernel's stalls any reordering within blocks could hide, as an optimistic estimate.

Each wait's stall is shortened by the time of all the work that could legally be moved between it and the access that it
waits for. If that work holds another load or a barrier, whose own delay could overlap, the wait is free. The same work
may serve many waits, and still runs where it is, so real orders should gain less.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from math import inf

from waitkit.insertion.scheduling.dependences import GATE, Classifier, Operation
from waitkit.isa.registers import Units
from waitkit.program.model import Block, Function
from waitkit.timing.estimate import Estimate
from waitkit.timing.simulation.operations import MATRIX, VECTOR, Step, Wait

# In instructions. Work from further away would outlast any latency, and this keeps the search linear.
_HORIZON = 1024


def _independent(start: Operation, others: Sequence[Operation | None], pending: Units) -> Iterator[Operation]:
    """Yield the operations that could swap places with `start`. They are in order of distance from it."""
    touched, writes = start.touched, start.writes | pending
    for other in filter(None, takewhile(bool, others)):
        if other.touched & writes or other.writes & touched:
            touched |= other.touched
            writes |= other.writes
        else:
            yield other


def _spare_cycles(operations: list[Operation | None], position: int, cycles: dict[int, float]) -> float:
    """Return the cycles of work that the instruction at `position` could sink past, or its access rise above."""
    stalled = operations[position]
    earlier = operations[max(0, position - _HORIZON) : position][::-1]
    touched = stalled.touched if stalled and not stalled.counts else -1
    accesses = [(distance, operation) for distance, operation in enumerate(earlier) if operation and operation.queue]
    awaited = [(distance, operation) for distance, operation in accesses if touched < 0 or operation.results & touched]
    pending = awaited[0][1].results if awaited else 0
    spare = list(_independent(stalled, operations[position + 1 : position + _HORIZON], pending)) if stalled else []
    if any((operation.queue and operation.results) or operation.writes & GATE for operation in spare):
        return inf
    if awaited:
        distance, youngest = awaited[0]
        spare += _independent(youngest, earlier[distance + 1 :], 0)
    return sum(cycles[operation.position] for operation in spare)


def _covered(estimate: Estimate, index: int, source: Block, classifier: Classifier) -> list[Step]:
    """Return the steps of a block as if the independent work around each wait had been moved to cover it."""
    block, lowered = estimate.function.blocks[index], estimate.lowered[index]
    operations = classifier.operations(source.instructions, keeps_counts=False)
    positions: dict[int | None, int] = {line: position for position, line in enumerate(source.lines)}
    input_line = estimate.program.source_map.input_line
    issue, stretch = estimate.figures.issue, estimate.balance.contention.stretch
    crowding = estimate.together * max(stretch[VECTOR], stretch[MATRIX])  # other waves make work last longer
    taken = {positions.get(input_line(line)): time for line, time in zip(block.lines, lowered.issue, strict=True)}
    cycles = {
        operation.position: crowding
        * max(taken.get(operation.position, 0), 0 if operation.queue else issue * operation.work)
        for operation in filter(None, operations)
    }
    steps: list[Step] = []
    for step, (first, _) in zip(lowered.steps, lowered.spans, strict=True):
        if not isinstance(step.operation, Wait):
            steps.append(step)
            continue
        lines = (input_line(line) for line in block.lines[first : first + _HORIZON])
        position = next((positions[line] for line in lines if line in positions), None)
        spare = 0 if position is None else _spare_cycles(operations, position, cycles)
        if spare == inf:
            steps.append(step._replace(operation=Wait()))
        elif spare:
            steps += [step._replace(alone=step.alone + spare), Step(-spare - issue, 0.0, Wait())]
        else:
            steps.append(step)
    return steps


def cycles_within_reach(estimate: Estimate, source: Function) -> float:
    """Return the fewest cycles that moves within blocks could reach.

    `estimate` is of the output for `source` under a policy that moves nothing.
    """
    classifier = Classifier(source.target)
    steps = {index: _covered(estimate, index, source.blocks[index], classifier) for index in estimate.lowered}
    return min(estimate.cycles_of(estimate.with_visits(steps)), estimate.cycles)
