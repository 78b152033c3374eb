"""Runs the waves of one SIMD through a schedule, against units that each serve one request at a time.

The other SIMDs of the compute unit are taken to do the same at the same time, so a request holds the LDS or the path to
memory for all of them. A wave is a generator that runs ahead until it is about to touch something shared at a time that
another wave has not reached yet. A counter is the sorted list of the times at which its operations complete, so a wait
for count `n` ends at entry `-1 - n`, whether they complete in order or not.

The path to memory serves in order of arrival, so a burst of loads stays together. What other workgroups take of the
path therefore comes before a burst's first load, and its first wait stalls longest.

For one wave, every time is a maximum of sums of earlier ones. Hence no stronger wait and no longer latency can make
anything happen sooner.
"""

from bisect import bisect, insort
from collections.abc import Generator, Sequence
from math import inf
from typing import NamedTuple

from waitkit.isa.counters import COUNTERS, DS, EXP, KM, VM_VSRC, X
from waitkit.timing.machine import Figures
from waitkit.timing.scenarios import Scenario
from waitkit.timing.simulation.contention import NO_CONTENTION, Contention, Lifetime
from waitkit.timing.simulation.operations import (
    MATRIX,
    MEMORY,
    NO_COUNTER,
    UNITS,
    UNORDERED,
    VECTOR,
    Barrier,
    Drain,
    Multiply,
    Savings,
    Step,
    Transfer,
    Wait,
)

# The steps of one block, and how many executions this visit stands for.
Visit = tuple[list[Step], float]


class Release(NamedTuple):
    """What ended a wait's stall."""

    counter: int
    producer: int  # the index in the wave's log of the step whose completion it was


# For each step of a wave: when its operation was first tried, when the wave went on, when the operation completed,
# and what released it if it is a wait that stalled.
Log = list[tuple[float, float, float, Release | None]]

_LONG_AGO = [-inf] * 64
_BLOCKED = inf
_STEADY_COUNTERS = (DS, KM, EXP, X, VM_VSRC)  # these return at the same time in every wave of a workgroup


class Conditions(NamedTuple):
    figures: Figures
    scenario: Scenario
    waves: int  # of one workgroup on this SIMD
    has_siblings: bool  # whether the workgroup has more than one wave
    launch: float
    service: float  # of all of a wave's vector memory instructions
    savings: Savings  # on that

    def memory_demand(self, room: float) -> float:
        """Return the cycles for which a wave holds the path to memory."""
        scenario = self.scenario
        saved = self.savings.of_service(scenario.cached, room, scenario.scattered)
        return (self.service - saved) / scenario.bandwidth_scale


class _Workgroup:
    """When each wave signalled each barrier."""

    def __init__(self, waves: int) -> None:
        self.signals: list[list[float]] = [[] for _ in range(waves)]
        self.running = [True] * waves

    def last_arrival(self, wave: int) -> float | None:
        """Return when the last running wave reached the barrier that `wave` signalled last, or None if one has not."""
        number = len(self.signals[wave])
        latest = 0.0
        for signals, running in zip(self.signals, self.running, strict=True):
            if len(signals) >= number > 0:
                latest = max(latest, signals[number - 1])
            elif running and number:
                return None
        return latest


def simulate(
    visits: Sequence[Visit],
    conditions: Conditions,
    contention: Contention = NO_CONTENTION,
    starts: Sequence[float] = (0.0,),
    logs: list[Log] | None = None,
) -> Lifetime:
    """Return the mean lifetime of a wave, with a workgroup for each of `starts`."""
    free = [0.0] * len(UNITS)
    neighbours = conditions.waves * len(starts) - 1
    groups = [_Workgroup(conditions.waves) for _ in starts]
    members = [(group, index) for group in groups for index in range(conditions.waves)]
    if logs is not None:
        logs += [[] for _ in members]
    times = [start for start in starts for _ in range(conditions.waves)]
    waves = [
        _run_wave(visits, conditions, contention, free, neighbours, *member, times[n], logs[n] if logs else None)
        for n, member in enumerate(members)
    ]
    for wave in waves:
        next(wave)
    blocked: list[int] = []
    lifetimes: list[Lifetime] = []
    while (now := min(times)) < inf:
        number = times.index(now)
        times[number] = inf
        try:
            times[number] = waves[number].send(min(times))
            if times[number] == _BLOCKED:
                blocked.append(number)
        except StopIteration as end:
            lifetimes.append(end.value)
        for waiting in blocked[:] if blocked else ():
            group, index = members[waiting]
            if (arrival := group.last_arrival(index)) is not None:
                times[waiting] = arrival
                blocked.remove(waiting)
    return Lifetime(*[sum(cycles) / len(waves) for cycles in zip(*lifetimes, strict=True)])


def _run_wave(
    visits: Sequence[Visit],
    conditions: Conditions,
    contention: Contention,
    free: list[float],
    neighbours: int,
    group: _Workgroup,
    index: int,
    now: float,
    log: Log | None,
) -> Generator[float, float, Lifetime]:
    """Yields its time to let earlier waves run, is sent the time of the next wave, and returns its weighted lifetime.

    This is the inner loop of every cycle count, and so one function with no calls to helpers.
    """
    figures, scenario, (stretch, room) = conditions.figures, conditions.scenario, contention
    scale, cached, scattered = scenario.latency_scale, scenario.cached, scenario.scattered
    slowness, spare = 1 / scenario.bandwidth_scale, (1 - cached) * room
    behind_others = (stretch[MEMORY] - 1) * conditions.memory_demand(room) / (conditions.service or 1)
    slot = figures.issue
    vector_stretch, matrix_stretch = stretch[VECTOR], stretch[MATRIX]
    latency_scales = (1.0, 1.0, 1.0, scale, scale, 1.0)
    spread = 1 - cached * max(0.0, 1 - figures.cache_latency / figures.cold_load_latency)
    skew = figures.barrier_skew * scale * spread if conditions.has_siblings else 0.0
    completions = [_LONG_AGO[:] for _ in range(len(COUNTERS) + 1)]
    stream_ends = [0.0] * (UNORDERED + 1)
    # These two say which step set each entry of the two above, and are kept only for a log.
    producers = [[-1] * len(_LONG_AGO) for _ in completions] if log is not None else []
    stream_producers = [-1] * len(stream_ends)
    slowest = done = multiplied = in_waits = at_barriers = 0.0
    total = conditions.launch
    now += total
    horizon = yield now
    for steps, weight in visits:
        entered = now
        for alone, vector, operation in steps:
            if vector and neighbours:
                if now > horizon:
                    horizon = yield now
                vector *= vector_stretch
                backlog = free[VECTOR] - now
                if backlog > 0:
                    # The ALU takes the waves in turn, so each instruction waits for at most one of each neighbour.
                    free[VECTOR] += vector
                    now += backlog if backlog < vector * neighbours else vector * neighbours
                else:
                    free[VECTOR] = now + vector
                now += alone + vector
            else:
                now += alone + vector * vector_stretch
            tried = now
            released_by = None
            if type(operation) is Transfer:
                unit, service, latency, counter, stream, capacity, others, queue, sending, savings, burst = operation
                if savings:
                    less_latency, if_cached, if_spare, if_scattered = savings
                    latency -= cached * less_latency
                    service -= cached * if_cached + spare * if_spare - scattered * if_scattered
                pending = completions[counter]
                if pending[-capacity] > now and counter != NO_COUNTER:
                    now = pending[-capacity]
                begun = now
                if service:
                    if now > horizon:
                        horizon = yield now
                    if free[unit] > now:
                        begun = free[unit]
                    if unit == MEMORY:
                        begun += burst * behind_others
                        free[unit] = begun + service * slowness
                        # Room in the queue comes with the return of older loads, which is late for one of the waves.
                        if begun - queue > slowest:
                            slowest = begun - queue
                    else:
                        free[unit] = begun = begun + service * stretch[unit]
                        begun -= service
                    if begun - queue > now:
                        now = begun - queue
                    now += sending
                done = begun + latency * latency_scales[unit]
                is_held_back = stream != UNORDERED and done <= stream_ends[stream]
                if is_held_back:
                    done = stream_ends[stream]
                stream_ends[stream] = done
                if log is not None:
                    # An operation that completes with an older one of its stream is late because of that one.
                    if not is_held_back:
                        stream_producers[stream] = len(log)
                    producers[counter].insert(bisect(pending, done), stream_producers[stream])
                if done >= pending[-1]:
                    pending.append(done)
                else:
                    insort(pending, done)
                for counter, own_latency in others:
                    completion = done if own_latency is None else now + own_latency
                    if log is not None:
                        producers[counter].insert(bisect(completions[counter], completion), len(log))
                    insort(completions[counter], completion)
                now += slot
            elif type(operation) is Wait:
                now += slot
                for counter, count in operation.counts:
                    release = completions[counter][-1 - count]
                    if release > now:
                        in_waits += weight * (release - now)
                        now = release
                        if log is not None:
                            released_by = Release(counter, producers[counter][-1 - count])
                    if release > slowest and counter not in _STEADY_COUNTERS:
                        slowest = release
            elif type(operation) is Multiply:
                if now > horizon:
                    horizon = yield now
                cycles, last = operation
                if free[MATRIX] > now:
                    now = free[MATRIX]
                free[MATRIX] = multiplied = now + cycles * matrix_stretch
                now = multiplied - last + slot
            elif type(operation) is Barrier:
                signals, waits, half = operation
                if half is None or half == 2 * index // conditions.waves:
                    if signals:
                        group.signals[index].append(max(now, slowest + skew) if slowest else now)
                        if neighbours:
                            horizon = yield now
                    now += slot
                    if waits:
                        while (arrival := group.last_arrival(index)) is None:
                            horizon = yield _BLOCKED
                        if (release := arrival + figures.barrier) > now:
                            at_barriers += weight * (release - now)
                            now = release
            elif type(operation) is Drain:
                now = max(now + slot, multiplied, *[pending[-1] for pending in completions[:NO_COUNTER]])
                now += operation.fixed + (operation.per_latency_scale - cached * operation.less) * scale
            if log is not None:
                log.append((tried, now, done, released_by))
        total += weight * (now - entered)
    group.running[index] = False
    return Lifetime(total, in_waits, at_barriers)
