"""The other workgroups on a compute unit and on the GPU, averaged over where they are in the kernel.

Workgroups do not synchronise, and on hardware they drift apart. Simulating one chosen offset between them gives totals
that jump when a single instruction moves. Instead one workgroup is simulated, and gets the share of each unit that the
others leave: with a lifetime of `T`, each of them uses `demand / T` of it. That is the mean-value analysis of a closed
queueing network (Bard and Schweitzer). The lifetime that follows from `T` falls as `T` grows, so there is one solution.

DRAM's bandwidth is one pool for all compute units. While it has room, a burst of loads is served as fast as one compute
unit can take it, and it slows to that unit's share only as the pool fills. So a kernel that fills the pool gains next
to nothing from keeping more loads in flight.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from waitkit.timing.simulation.operations import MEMORY, UNITS

TOLERANCE = 5e-4
MAX_PASSES = 12

# With c servers, queueing grows as the utilisation to the power of sqrt(2c + 2) (Sakasegawa). DRAM has 128 channels.
_SHARPNESS = 16


class Contention(NamedTuple):
    """What the other workgroups do to the simulated one."""

    stretch: Sequence[float]  # by how much each unit seems slower
    room: float  # in DRAM's pool, from 0 if it is full to 1 if it is idle


NO_CONTENTION = Contention((1.0,) * len(UNITS), 0.0)


class Lifetime(NamedTuple):
    """The cycles of a wave, and those of them in which it stalled."""

    cycles: float
    in_waits: float
    at_barriers: float


class Balance(NamedTuple):
    lifetime: Lifetime
    contention: Contention  # of the last pass
    slope: float  # the lifetime is about `base + slope * delay`, which is where the search for a similar one starts
    base: float


class Load(NamedTuple):
    """What the workgroups of one compute unit ask of it."""

    demand: list[float]  # the cycles for which one of them holds each unit, with DRAM's pool full
    pooled: float  # by how much that of memory is less with the pool idle
    workgroups: float

    def busy(self, contention: Contention) -> list[float]:
        """Return the cycles for which a workgroup holds or awaits each unit."""
        busy = [own * factor for own, factor in zip(self.demand, contention.stretch, strict=True)]
        busy[MEMORY] -= contention.room * self.pooled * contention.stretch[MEMORY]
        return busy

    def contention(self, cycles: float) -> Contention:
        """Return what the others do if each lives so long."""
        demand, others = self.demand[:], (self.workgroups - 1) / cycles
        room = 1 - (self.workgroups * demand[MEMORY] / cycles) ** _SHARPNESS
        demand[MEMORY] -= room * self.pooled
        return Contention([1 / (1 - own * others) for own in demand], room)

    def delay(self, cycles: float) -> float:
        """Return the sum of `busy` at a lifetime."""
        return sum(self.busy(self.contention(cycles)))

    def solve(self, base: float, slope: float, least: float) -> float:
        """Return the lifetime, from `least` up, that is `base + slope * delay`. Secants near it from below."""
        before, cycles = least, least * (1 + 1e-6)
        old_gap = base + slope * self.delay(before) - before
        if old_gap <= 0:
            return least
        while (gap := base + slope * self.delay(cycles) - cycles) > 1e-5 * cycles and gap < old_gap:
            before, cycles, old_gap = cycles, cycles + gap * (cycles - before) / (old_gap - gap), gap
        return cycles


def balance(run: Callable[[Contention], Lifetime], load: Load, like: Balance | None = None) -> Balance:
    """Return the lifetime at which `run`, given the contention, agrees with the contention that it implies."""
    low, high = load.workgroups * max(load.demand), inf
    if not low or (load.workgroups == 1 and not load.pooled):
        alone = run(NO_CONTENTION)
        return Balance(alone._replace(cycles=max(alone.cycles, low)), NO_CONTENTION, 1.0, 0.0)

    # Each pass is dear, so the next is tried where a line through the last two, lifetime against delay, says.
    slope, base = (like.slope, like.base) if like else (0.7, 0.3 * sum(load.demand))
    cycles = load.solve(base, slope, low)
    previous = None
    for _ in range(MAX_PASSES):
        contention = load.contention(cycles)
        simulated, busy = run(contention), load.busy(contention)
        # The few iterations that are simulated may end before a queue has filled, but no unit can beat its demand.
        result, delay = max(simulated.cycles, *busy), sum(busy)
        low, high = max(low, min(cycles, result)), min(high, max(cycles, result))
        if previous and delay != previous[0]:
            slope = max(0.0, (result - previous[1]) / (delay - previous[0]))
        base, previous = result - slope * delay, (delay, result)
        tried, cycles = cycles, min(load.solve(base, slope, low), high)
        if min(abs(cycles - tried), abs(load.delay(cycles) - delay)) < TOLERANCE * cycles:
            break
    scale = cycles / result
    return Balance(Lifetime(cycles, simulated.in_waits * scale, simulated.at_barriers * scale), contention, slope, base)
