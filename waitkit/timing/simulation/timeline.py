"""What each wave of a SIMD does over time."""

from collections.abc import Iterator
from typing import NamedTuple

from waitkit.timing.estimate import Estimate
from waitkit.timing.simulation.breakdown import CAUSES, Moment, moments
from waitkit.timing.simulation.operations import NO_COUNTER, Multiply, Transfer
from waitkit.timing.simulation.simulator import Log, simulate

MAX_EVENT_STEPS = 500_000  # beyond this, fewer workgroups are shown


class Event(NamedTuple):
    wave: int
    workgroup: int
    kind: str  # run, a stall (wait, barrier, queue, drain), or flight for a memory operation under way beside these
    start: float
    end: float
    block: str
    line: int
    counter: str | None
    producer_line: int | None
    weight: float  # how many executions it stands for


def timeline(estimate: Estimate) -> list[Event]:
    """Every wave that a SIMD holds, simulated side by side, with the workgroups starting evenly apart.

    This is one of the offsets that the estimate's cycles average over, and its loops are cut to the iterations that
    are simulated. So it shows how waves interleave, and its length is not the estimate's cycles.
    """
    conditions = estimate.conditions(estimate.scenario)
    steps = sum(len(steps) for steps, _ in estimate.visits) * conditions.waves
    count = max(1, min(round(estimate.occupancy.waves_per_simd / conditions.waves), MAX_EVENT_STEPS // (steps or 1)))
    alone = simulate([(steps, 1.0) for steps, _ in estimate.visits], conditions).cycles
    starts = [alone * group / count for group in range(count)]
    logs: list[Log] = []
    simulate(estimate.visits, conditions, starts=starts, logs=logs)
    events: list[Event] = []
    for wave, log in enumerate(logs):
        group = wave // conditions.waves
        running_since: Event | None = None
        for moment in moments(estimate, log, starts[group] + conditions.launch):
            for event in _events(estimate, moment, wave, group):
                if event.kind == "run":
                    running_since = running_since._replace(end=event.end) if running_since else event
                    continue
                if running_since and event.kind != "flight":
                    events.append(running_since)
                    running_since = None
                events.append(event)
        events += [running_since] if running_since else []
    return sorted(events, key=lambda event: (event.wave, event.start))


def _events(estimate: Estimate, moment: Moment, wave: int, group: int) -> Iterator[Event]:
    function, lowered = estimate.function, estimate.lowered[moment.block]
    block = function.blocks[moment.block]
    operation = moment.step.operation
    opening = block.lines[lowered.run_start(moment.number)]
    resumed = min(moment.tried + estimate.machine.figures.issue, moment.ended)
    if operation is None or type(operation) is Multiply or moment.ended - resumed < 1e-6:
        resumed = moment.ended
    run = Event(wave, group, "run", moment.began, resumed, block.name, opening, None, None, moment.weight)
    yield run
    if operation is None:
        return
    event = run._replace(line=block.lines[lowered.spans[moment.number].first])
    if resumed < moment.ended:
        stall = event._replace(kind=CAUSES[type(operation)], start=resumed, end=moment.ended)
        if moment.held_by:
            counter, (index, position) = moment.held_by
            line = function.blocks[index].lines[position]
            stall = stall._replace(counter=function.target.counter_name(counter), producer_line=line)
        yield stall
    if type(operation) is Transfer and operation.counter != NO_COUNTER:
        name = function.target.counter_name(operation.counter)
        yield event._replace(kind="flight", start=moment.tried, end=moment.done, counter=name)
