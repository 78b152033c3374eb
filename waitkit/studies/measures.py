"""What is measured of one function, and how two such measures compare."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from waitkit.checking.verify import CheckResult
from waitkit.program.tally import Tally, tally
from waitkit.support.verdicts import NOT_PROVED, SAFE, UNSAFE, Verdict
from waitkit.timing.estimate import Estimate

Outcome = Literal["baseline", "same", "faster", "slower", "inconclusive", "unproved", "unsafe"]

_LEAST_CHANGE = 0.5  # cycles
_LEAST_SHARE = 0.00005  # a smaller one shows as 0.00%


class Measure(NamedTuple):
    instructions: int
    waits: int
    zero_waits: int
    waits_in_loops: int
    cycles: float
    cycles_low: float
    cycles_high: float
    wait_cycles: float
    barrier_cycles: float
    safe: bool
    verdict: Verdict
    errors: int
    assumptions: str  # what the user declared, on which `safe` rests
    model: str


def measure(estimate: Estimate, checked: CheckResult) -> Measure:
    return measure_of(estimate, checked, tally(estimate.function, estimate.program.marks_are_meta))


def measure_of(estimate: Estimate, checked: CheckResult, counts: Tally) -> Measure:
    """Return a measure with these counts."""
    function = estimate.function
    verdict = checked.verdict_of(function.name)
    return Measure(
        *counts,
        estimate.cycles,
        estimate.range.low,
        estimate.range.high,
        estimate.wait_cycles,
        estimate.barrier_cycles,
        verdict == SAFE,
        verdict,
        sum(error.function == function.name for error in checked.errors) if verdict == UNSAFE else 0,
        ", ".join(checked.assumptions),
        estimate.machine.label(function.target.mcpu),
    )


def stalls_at_waits(estimate: Estimate) -> dict[tuple[int, int], float]:
    """Return the stall at each wait and barrier, by block and position.

    Stalls on a full queue or a busy matrix unit would drown those that a policy can change.
    """
    parts = estimate.breakdown
    return {site: cycles for site, cycles in parts.stalled.items() if parts.causes.get(site) in ("wait", "barrier")}


def outcome(before: Measure, after: Measure, is_changed: bool, has_new_doubts: bool = False) -> Outcome:
    """Return how the new code compares with the old.

    However fast, changed code is `unsafe` with an error, and `unproved` with a new warning or gap.
    """
    if is_changed or has_new_doubts or before.cycles != after.cycles or before.verdict != after.verdict:
        if after.verdict == UNSAFE:
            return "unsafe"
        if after.verdict == NOT_PROVED and (has_new_doubts or before.verdict == SAFE):
            return "unproved"
    changes = (
        after.cycles_low - before.cycles_low,
        after.cycles - before.cycles,
        after.cycles_high - before.cycles_high,
    )
    least = noise(before.cycles)
    if min(changes) < -least and max(changes) > least:
        return "inconclusive"
    return "faster" if changes[1] < -least else "slower" if changes[1] > least else "same"


def condition(before: Measure, after: Measure, estimate: Estimate) -> str:
    """Return in words at which end of the range a change holds, or nothing if it holds at both.

    `estimate` is of either side. A change of under a tenth of that at the other end counts as none.
    """
    ends = [(before.cycles_low, after.cycles_low), (before.cycles_high, after.cycles_high)]
    changes = [0.0 if abs(new - old) <= noise(old) else percent(old, new) for old, new in ends]
    least = max(map(abs, changes)) / 10
    words = ["faster" if change < -least else "slower" if change > least else "" for change in changes]
    if words[0] == words[1]:
        return ""
    if estimate.anchoring or estimate.memory.nearest == estimate.memory.furthest:
        cases = "memory is faster than modelled", "memory is slower than modelled"
    else:
        cases = (
            "the data is in a cache",
            f"the data comes from {'DRAM' if estimate.memory.furthest == 'dram' else 'beyond L2'}",
        )
    found = [(word, case) for word, case in zip(words, cases, strict=True) if word]
    return ", and ".join(f"{word} {'only if' if len(found) == 1 else 'if'} {case}" for word, case in found)


def noise(cycles: float) -> float:
    """Return the largest change from this many cycles that counts as no change."""
    return max(_LEAST_CHANGE, _LEAST_SHARE * cycles)


def percent(before: float, after: float) -> float:
    return 100 * (after - before) / before if before else 0.0


def mean_percent(percents: Iterable[float]) -> float:
    """Return the geometric mean of changes that are given in percent."""
    from statistics import geometric_mean

    ratios = [1 + change / 100 for change in percents if change > -100]
    return 100 * (geometric_mean(ratios) - 1) if ratios else 0.0
