"""Two builds of a function put on equal terms: the same trip counts, the same path and the same number of waves."""

from __future__ import annotations

from typing import NamedTuple

from waitkit.program.cfg import Loop
from waitkit.program.model import Function
from waitkit.studies.diff.equal_work import loops_in_order
from waitkit.timing.assumptions import OTHERS, for_function
from waitkit.timing.estimate import Estimate
from waitkit.timing.occupancy import has_unknown_lds
from waitkit.timing.paths.work import ROUNDING, STORES, Work, unroll_ratio, work_in


class Terms(NamedTuple):
    before: Estimate
    after: Estimate  # at its own occupancy
    level: Estimate  # the second build at the first one's occupancy, which isolates the change of code
    unrolled: tuple[tuple[str, float], ...] = ()  # the second build's loops that do so many times the work in a trip

    @property
    def rounds(self) -> float:
        """Return how many lifetimes of a wave the second build needs to finish the waves that the first holds at once.

        A wave with fewer neighbours ends sooner, so by lifetime alone a build that lost occupancy would look faster.
        """
        if self.level is self.after:
            return 1.0
        return self.before.occupancy.waves_per_simd / self.after.occupancy.waves_per_simd


def on_equal_terms(before: Estimate, after: Estimate) -> Terms:
    if before.hits or after.hits:
        return Terms(before, after, after)  # a trace fixes its own path
    unrolled = _unrolled(before, after)
    before, after = _on_one_path(before, after, dict(unrolled))
    if before.occupancy == after.occupancy:
        return Terms(before, after, after, unrolled)
    waves = min(before.occupancy.waves_per_simd, after.machine.figures.max_waves)
    level = after.under(
        after.assumptions._replace(waves_per_simd=waves, workgroup_size=before.occupancy.workgroup_size)
    ).with_routing(after.routing)
    return Terms(before, after if _have_own_occupancy(before.function, after.function) else level, level, unrolled)


def changed_resources(before: Function, after: Function) -> str:
    """Return what both builds declare and declare differently, such as `vgprs 8 to 400`."""
    is_lds_known = has_unknown_lds(before) == has_unknown_lds(after)
    old_resources = before.resources if is_lds_known else before.resources._replace(lds_bytes=None)
    resources = zip(before.resources._fields, old_resources, after.resources, strict=True)
    return ", ".join(f"{name} {old} to {new}" for name, old, new in resources if None not in (old, new) and old != new)


def _have_own_occupancy(before: Function, after: Function) -> bool:
    """Whether each side is modelled at its own occupancy.

    A callee runs at its kernel's occupancy, and a resource that only one text states has not changed.
    """
    states = [(function.resources.vgprs is None, has_unknown_lds(function)) for function in (before, after)]
    return before.is_kernel and after.is_kernel and states[0] == states[1]


class _Trips(NamedTuple):
    header: str
    iterations: float
    source: str  # the routing's, or `named` where the user gave the count of this very loop


def _unrolled(before: Estimate, after: Estimate) -> tuple[tuple[str, float], ...]:
    """Return the loops with assumed trips whose new body does a multiple or a part of the old one's work."""
    old_trips, new_trips = _trips(before), _trips(after)
    if not old_trips or len(old_trips) != len(new_trips) or not _store_alike(before, after):
        return ()
    found = []
    for old, new, *loops in zip(old_trips, new_trips, loops_in_order(before), loops_in_order(after), strict=True):
        if {old.source, new.source} <= {"default", "set"}:
            old_body, new_body = (_one_trip(side, loop) for side, loop in zip((before, after), loops, strict=True))
            strides = before.traffic.strides.get(loops[0].header), after.traffic.strides.get(loops[1].header)
            ratio = unroll_ratio(old_body, new_body, *strides)
            if ratio != 1 and ratio <= old.iterations and not any(loop.children for loop in loops):
                found.append((new.header, ratio))
    return tuple(found)


def _one_trip(estimate: Estimate, loop: Loop) -> Work:
    trips = estimate.executions.get(loop.header) or 1.0
    return work_in(estimate.function, {index: estimate.executions.get(index, 0.0) / trips for index in loop.own_blocks})


def _store_alike(before: Estimate, after: Estimate) -> bool:
    """Whether a wave stores as much outside loops in both builds. With a larger tile it stores more."""
    less, more = sorted(
        work_in(side.function, {b: n for b, n in side.executions.items() if b not in side.routing.flow.loop_of})[STORES]
        for side in (before, after)
    )
    return more <= less * ROUNDING


def _on_one_path(before: Estimate, after: Estimate, unrolled: dict[str, float]) -> tuple[Estimate, Estimate]:
    old_loops, new_loops = _trips(before), _trips(after)
    if len(old_loops) != len(new_loops):
        return before, after
    shared = [_shared_trips(old, new) for old, new in zip(old_loops, new_loops, strict=True)]
    shared = [(old, new / unrolled.get(loop.header, 1)) for (old, new), loop in zip(shared, new_loops, strict=True)]
    before, after = _with_trips(before, [old for old, _ in shared]), _with_trips(after, [new for _, new in shared])
    if all(old == new for old, new in shared) and before.function.flow.successors == after.function.flow.successors:
        after = after.with_routing(before.routing)
    return before, after


def _shared_trips(old: _Trips, new: _Trips) -> tuple[float, float]:
    """Return the trip counts at which the two sides of a loop are modelled.

    Where both counts are stated, as after unrolling, each side keeps its own.
    """
    if old.source == new.source and old.source in ("code", "named", "anchor"):
        return old.iterations, new.iterations
    follows_new = new.source == "named" or (new.source == "code" and old.source == "default")
    return (new.iterations,) * 2 if follows_new else (old.iterations,) * 2


def _trips(estimate: Estimate) -> list[_Trips]:
    named = for_function(estimate.assumptions.trips, estimate.function.name)
    found = []
    for loop in loops_in_order(estimate):
        header, (iterations, source) = estimate.function.blocks[loop.header].name, estimate.routing.trips[loop]
        found.append(_Trips(header, iterations, "named" if header in named else source))
    return found


def _with_trips(estimate: Estimate, counts: list[float]) -> Estimate:
    loops = _trips(estimate)
    if counts == [loop.iterations for loop in loops]:
        return estimate
    others = [setting for setting in estimate.assumptions.trips if setting[0] == OTHERS]
    named = [(loop.header, count) for loop, count in zip(loops, counts, strict=True)]
    return estimate.under(estimate.assumptions._replace(trips=(*others, *named)))
