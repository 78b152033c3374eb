"""Where the cycles of an estimate go: to each instruction, and from each stall to the producer that held it up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from waitkit.timing.simulation.operations import MATRIX, VECTOR, Barrier, Drain, Multiply, Step, Transfer, Wait
from waitkit.timing.simulation.simulator import Log, simulate

if TYPE_CHECKING:
    from waitkit.timing.estimate import Estimate

Site = tuple[int, int]  # a block and a position in it
Cause = Literal["wait", "barrier", "queue", "matrix", "drain"]

CAUSES: dict[type, Cause] = {Wait: "wait", Barrier: "barrier", Transfer: "queue", Multiply: "matrix", Drain: "drain"}


class Stall(NamedTuple):
    """A wait that was held up by one producer."""

    wait: Site
    counter: int
    producer: Site


class Breakdown(NamedTuple):
    """Per wave and over all executions. `cycles` sums to the estimate's, and includes `stalled`."""

    cycles: dict[Site, float]
    stalled: dict[Site, float]
    causes: dict[Site, Cause]
    stalls: dict[Stall, float]


class Moment(NamedTuple):
    """One step as one wave ran it."""

    block: int
    number: int  # of the step in its block
    step: Step
    weight: float
    began: float  # its run of ALU instructions
    tried: float  # its operation
    ended: float
    done: float  # of a transfer, when it completed
    held_by: tuple[int, Site] | None  # of a wait that stalled, the counter and the producer


def moments(estimate: Estimate, log: Log, start: float) -> Iterator[Moment]:
    """Yield the steps of one wave's log, with their places in the code."""
    sites: list[Site] = []
    now = start
    for index, weight in estimate.plan:
        lowered = estimate.lowered[index]
        for number, step in enumerate(lowered.steps):
            tried, ended, done, release = log[len(sites)]
            sites.append((index, lowered.spans[number].first))
            held_by = (release.counter, sites[release.producer]) if release else None
            yield Moment(index, number, step, weight, now, tried, ended, done, held_by)
            now = ended


def breakdown(estimate: Estimate) -> Breakdown:
    conditions = estimate.conditions(estimate.scenario)
    logs: list[Log] = []
    simulate(estimate.visits, conditions, estimate.balance.contention, logs=logs)
    result = Breakdown(defaultdict(float), defaultdict(float), {}, defaultdict(float))
    spent: dict[Site, list[float]] = defaultdict(lambda: [0.0, 0.0])  # by step: in its run, and in its operation
    sites = {block: [(block, first) for first, _ in own.spans] for block, own in estimate.lowered.items()}
    logged = [site for block, _ in estimate.plan for site in sites[block]]
    times = {block: [spent[block, number] for number in range(len(sites[block]))] for block in estimate.executions}
    for log in logs:
        entries, now = enumerate(log), conditions.launch
        for block, weight in estimate.plan:
            share = weight / len(logs)
            for own, (number, (tried, ended, _, release)) in zip(times[block], entries, strict=False):
                own[0] += share * (tried - now)
                own[1] += share * (ended - tried)
                now = ended
                if release:
                    stall = Stall(logged[number], release.counter, logged[release.producer])
                    result.stalls[stall] += share * (ended - tried - conditions.figures.issue)
    _add_unsimulated_queueing(estimate, spent, conditions.launch)
    for (block, number), (running, operating) in spent.items():
        _share_out(estimate, result, block, number, running, operating)
    if first := min((site for site in result.cycles if not estimate.entry.skips(*site)), default=None):
        result.cycles[first] += conditions.launch
    # The last pass and the solution that it led to differ within the solver's tolerance.
    scale = estimate.cycles / (sum(result.cycles.values()) or 1)
    return Breakdown(
        {site: cycles * scale for site, cycles in result.cycles.items()},
        {site: cycles * scale for site, cycles in result.stalled.items()},
        result.causes,
        {stall: cycles * scale for stall, cycles in result.stalls.items()},
    )


def _add_unsimulated_queueing(estimate: Estimate, spent: dict[Site, list[float]], launch: float) -> None:
    """Where a unit's demand sets the cycles, what the simulated iterations fell short by goes to that unit's users."""
    busy = estimate.load(estimate.scenario).busy(estimate.balance.contention)
    unit = busy.index(max(busy))
    missing = busy[unit] - launch - sum(map(sum, spent.values()))
    if missing <= 0:
        return
    for (block, number), times in spent.items():
        _, vector, operation = estimate.lowered[block].steps[number]
        share = missing * estimate.executions[block] / estimate.demand[unit]
        if unit == VECTOR:
            times[0] += share * vector
        elif type(operation) is Multiply and unit == MATRIX:
            times[1] += share * operation.cycles
        elif type(operation) is Transfer and unit == operation.unit:
            times[1] += share * operation.service


def _share_out(
    estimate: Estimate, result: Breakdown, block: int, number: int, running: float, operating: float
) -> None:
    """Gives a step's times to its instructions, in proportion to what each takes when nothing holds it up."""
    lowered = estimate.lowered[block]
    alone, vector, operation = lowered.steps[number]
    first, end = lowered.spans[number]
    start = lowered.run_start(number)
    # What the run has beyond its own instructions is the fetch of the operation.
    of_run = sum(lowered.issue[start:first])
    factor = running / (alone + vector) if alone + vector else 0.0
    for position in range(start, first):
        result.cycles[block, position] = lowered.issue[position] * factor
    if operation is None:
        return
    members = [position for position in range(first, end) if lowered.issue[position]]
    own = estimate.machine.figures.issue * len(members)
    if type(operation) is Drain:
        scenario = estimate.scenario
        own += (
            operation.fixed + (operation.per_latency_scale - scenario.cached * operation.less) * scenario.latency_scale
        )
    stalled = max(0.0, operating - own * estimate.executions[block])
    for position in members:
        result.cycles[block, position] = (operating + running - of_run * factor) / len(members)
        result.stalled[block, position] = stalled / len(members) if stalled > 1e-9 * operating else 0.0
        result.causes[block, position] = CAUSES[type(operation)]
