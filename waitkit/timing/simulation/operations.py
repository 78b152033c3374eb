"""What the simulator runs: steps, each a run of ALU instructions and the operation that ends it."""

from math import inf
from typing import NamedTuple, final

from waitkit.isa.counters import COUNTERS, Counter

# The units that waves compete for, and two that only take time.
VECTOR, MATRIX, LDS, MEMORY, SCALAR, EXPORT = UNITS = range(6)

# Operations of one stream complete in the order of their issue. Each counter is a stream; these two are none.
UNORDERED = len(COUNTERS)
NO_COUNTER = UNORDERED


class Savings(NamedTuple):
    """By how much the cost of memory accesses changes with what the code cannot show."""

    latency: float = 0.0  # this and the next are saved if the data is in L2
    service: float = 0.0
    pooled: float = 0.0  # the service that is saved while DRAM has bandwidth to spare
    scattered: float = 0.0  # the service that is added if lanes at unknown addresses each touch a line of their own

    def of_service(self, cached: float, room: float, scattered: float) -> float:
        return cached * self.service + (1 - cached) * room * self.pooled - scattered * self.scattered


@final
class Transfer(NamedTuple):
    """A memory instruction. It completes `latency` cycles after its unit has begun to serve it."""

    unit: int
    service: float  # for which it holds the unit, with its like on the other SIMDs
    latency: float
    counter: Counter
    stream: int
    capacity: int  # of the counter: with this many in flight, it cannot issue
    others: tuple[tuple[Counter, float | None], ...]  # more counters, each with its own latency, or None for the same
    queue: float = inf  # the unit's backlog, in cycles, at which it cannot issue
    sending: float = 0.0  # beyond its issue slot, for which the wave hands over addresses and data
    savings: Savings | None = None
    burst: float = 0.0  # the service of the burst of vector memory instructions that it leads, or 0 if it follows


@final
class Wait(NamedTuple):
    """A wait until at most so many operations are in flight on each counter."""

    counts: tuple[tuple[Counter, int], ...] = ()


@final
class Multiply(NamedTuple):
    """A run of matrix instructions, with the cycles for which all of them, and the last one, hold the matrix pipe."""

    cycles: float
    last: float


@final
class Barrier(NamedTuple):
    """A workgroup barrier, or either half of a split one."""

    signals: bool
    waits: bool
    half: int | None = None  # of the workgroup that runs it, or None for both


@final
class Drain(NamedTuple):
    """A call or the end of a kernel. It waits for all that is in flight, and then takes the callee's cycles."""

    fixed: float = 0.0
    per_latency_scale: float = 0.0
    less: float = 0.0  # by how much the last is less if the data is in L2


Operation = Transfer | Wait | Multiply | Barrier | Drain


class Step(NamedTuple):
    """A run of ALU instructions and the operation that ends it, which the last step of a block may lack."""

    alone: float  # the cycles of the run that need no shared unit
    vector: float  # the cycles of the run on the vector ALU
    operation: Operation | None
