"""Fits memory behaviour to a trace of one build, for predictions of any other build of that kernel.

One trace cannot tell latency from queueing, and a fit that takes a queue for latency promises gains that never come.
So latency is not fitted. Bandwidth is, as far as the kernel depends on it, and one factor on the cycles takes the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from math import log
from typing import TYPE_CHECKING, NamedTuple

from waitkit.program.model import Program
from waitkit.support.errors import WaitkitError
from waitkit.timing.anchor.matching import shared_opcodes
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.scenarios import Scenario, Span

if TYPE_CHECKING:
    from waitkit.timing.estimate import Estimate

# Halving or doubling the bandwidth is as unlikely as this relative error in all the rest of the model.
_ERROR_OF_AN_OCTAVE = 0.3
_FIRST_STEP, _LAST_STEP = 1.0, 1 / 16  # of the search, in octaves
_LEAST_SHARED_OPCODES = 1 / 2  # traced rewrites of one kernel share 55% or more, and unrelated kernels often 35%


Estimator = Callable[[Program, Assumptions], list["Estimate"]]


class Anchoring(NamedTuple):
    """A traced function, and the scenarios in which the model gives its measured cycles."""

    traced: Estimate
    span: Span


def anchorings(program: Program, assumptions: Assumptions, estimate: Estimator) -> dict[str, Anchoring]:
    """Return an anchoring for each function of a program that the anchor has a trace of."""
    anchor = assumptions.anchor
    if anchor is None or not program.functions:
        return {}
    of_trace = assumptions._replace(anchor=None, trips=(), branches=(), latency_scale=1.0, memory=None)
    trace = anchor.trace(program.functions[0].target.mcpu)
    if trace.capture.waves_per_simd:
        of_trace = of_trace._replace(waves_per_simd=None)
    traced = _traced(trace, of_trace, estimate)
    pairs = [(function, traced[function.name]) for function in program.functions if function.name in traced]
    kernels = [function for function in program.functions if function.is_kernel]
    if not pairs and len(traced) == len(kernels) == 1:
        (only,) = traced.values()
        if (share := shared_opcodes(only.function, kernels[0])) < _LEAST_SHARED_OPCODES:
            cause = f"the anchor is of another kernel, {only.function.name}, with {share:.0%} of the opcodes in common"
            raise WaitkitError(f"{cause}; if it is a build of this one, give both the same name", program.path)
        pairs = [(kernels[0], only)]
    if not pairs:
        cause = f"no function here is in the anchor, which has {', '.join(list(traced)[:3]) or 'none that ran'}"
        raise WaitkitError(cause, program.path)
    return {
        function.name: _anchoring(found, function.resources.workgroup_size, assumptions.latency_scale)
        for function, found in pairs
    }


# These two are cached because a comparison asks again for each policy.
@lru_cache(maxsize=2)
def _traced(trace: Program, assumptions: Assumptions, estimate: Estimator) -> Mapping[str, Estimate]:
    return {found.function.name: found for found in estimate(trace, assumptions)}


@lru_cache(maxsize=8)
def _anchoring(traced: Estimate, workgroup_size: int | None, scale: float) -> Anchoring:
    """A trace does not record the size of a workgroup, so it takes the one that the code declares."""
    if workgroup_size and traced.occupancy.workgroup_source in ("default", "LDS"):
        traced = traced.under(traced.assumptions._replace(workgroup_size=workgroup_size))
    measured = traced.measured_cycles
    if not measured:
        raise WaitkitError("the times of this anchor are all zero", traced.program.path)
    fast, nominal, slow = (
        _fitted(traced, traced.scenario._replace(latency_scale=end.latency_scale), measured) for end in traced.span
    )
    margin = traced.figures.margin
    ends = fast._replace(factor=fast.factor / margin), nominal, slow._replace(factor=slow.factor * margin)
    return Anchoring(traced, Span(*(end._replace(latency_scale=end.latency_scale * scale) for end in ends)))


def _fitted(traced: Estimate, start: Scenario, measured: float) -> Scenario:
    def tried(octaves: float) -> tuple[float, float, Scenario]:
        scenario = start._replace(bandwidth_scale=2**octaves)
        factor = measured / traced.cycles_in(scenario)
        return log(factor) ** 2 + (_ERROR_OF_AN_OCTAVE * octaves) ** 2, octaves, scenario._replace(factor=factor)

    best, step = tried(0.0), _FIRST_STEP
    while step >= _LAST_STEP:
        _, octaves, scenario = best
        best = min(best, tried(octaves - step if scenario.factor > 1 else octaves + step), tried(octaves * (1 - step)))
        step /= 2
    return best[2]
