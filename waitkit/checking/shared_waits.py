"""Which violations one wait would fix.

Sixteen loads and then sixteen uses, with no wait between, are sixteen violations: each use needs a count one below the
last. But all sixteen results are in flight at the first use, so one wait is missing, and it belongs there.
"""

from collections.abc import Iterator, Sequence

from waitkit.analysis.walks import Site
from waitkit.checking.solver import Node, Proof, Violation
from waitkit.checking.state import REGISTERS, youngest
from waitkit.isa.counters import Counter


def earliest_waits(proof: Proof, violations: Sequence[Violation]) -> Iterator[tuple[Site, int] | None]:
    """Yield, for each violation, the place and count of a wait that it may share; None if it is about no register."""
    firsts: dict[tuple[Node, Counter], Violation] = {}
    for violation in violations:
        demand = violation.demand
        if demand.rule.severity != "error" or demand.counts or demand.bits & ~REGISTERS:
            yield None
            continue
        key = violation.node, violation.queue.counter
        first = firsts.get(key)
        place = _place_at(first, violation, proof) if first else 0
        if not first or not place:
            first = firsts[key] = violation
            place = violation.place
        yield (first.node[0], first.position), place - 1


def _place_at(first: Violation, later: Violation, proof: Proof) -> int:
    """Return the place that the operation at fault in `later` has at `first`, or 0 if it needs a wait of its own.

    It does if it is issued in between, or if a wait on its counter stands there, which is then too weak.
    """
    queue, bits = later.queue, later.demand.bits
    if queue not in first.in_flight:
        return 0
    for step in proof.steps(later.node)[first.step : later.step + 1]:
        effect = step.effect
        if first.position <= step.position < later.position:
            is_issued = any(entered is queue and held and held & bits for entered, held, _ in effect.entries)
            if is_issued or (effect.waits and queue.counter in effect.waits and step.position > first.position):
                return 0
    return youngest(first.in_flight[queue][1], bits)
