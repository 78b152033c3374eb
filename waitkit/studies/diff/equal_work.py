"""Whether two builds of a function do equal work on their modelled paths. If not, their cycles cannot be compared.

Work is what a compiler has to preserve: multiply-adds, and bytes loaded and stored. Unrolling under one trip count,
another tile size or another depth of pipelining all show in it, whatever they do to the number of instructions.
"""

from collections.abc import Iterable, Iterator

from waitkit.program.cfg import Loop
from waitkit.timing.estimate import Estimate
from waitkit.timing.notes import uncosted
from waitkit.timing.occupancy import launch_failure
from waitkit.timing.paths.work import LOADS, MATRIX, RESIZED, ROUNDING, STORES, UNROLLED, Work, work_in


def unequal_work(before: Estimate, after: Estimate) -> str:
    """Return why the cycles of two builds cannot be compared, or an empty string if they can."""
    return next(_inequalities(before, after), "")


def loops_in_order(estimate: Estimate) -> list[Loop]:
    return sorted(estimate.routing.trips, key=lambda loop: loop.header)


def _inequalities(before: Estimate, after: Estimate) -> Iterator[str]:
    if before.function.target.wave_size != after.function.target.wave_size:
        yield "the waves differ in size"
    for side, estimate in (("old", before), ("new", after)):
        if launch_failure(estimate.function, estimate.machine.figures, estimate.occupancy):
            yield f"the {side} one cannot launch"
    if before is after:
        return
    if len(list(uncosted(before))) != len(list(uncosted(after))):
        yield "the sides differ in how much is not costed"
    yield from _unequal_totals(before, after)
    old_loops, new_loops = loops_in_order(before), loops_in_order(after)
    if len(old_loops) != len(new_loops):
        old_loops, new_loops = _assumed_loops(before), _assumed_loops(after)
        if len(old_loops) != len(new_loops):
            yield "a loop with an assumed trip count has appeared or gone"
            return
    assumed = {*_assumed_loops(before), *_assumed_loops(after)}
    for old_loop, new_loop in zip(old_loops, new_loops, strict=True):
        if old_loop in assumed or new_loop in assumed:
            old, new = _work(before, old_loop.own_blocks), _work(after, new_loop.own_blocks)
            kind = next((kind for kind in UNROLLED if old[kind] and new[kind]), None)
            if kind and _differs(old, new, kind, UNROLLED[kind]):
                yield f"the loop at {after.function.blocks[new_loop.header].name} has {_times(old, new, kind)}"


def _unequal_totals(before: Estimate, after: Estimate) -> Iterator[str]:
    if (before.hits or after.hits) and before.occupancy.waves_per_simd != after.occupancy.waves_per_simd:
        yield "a trace holds only for its own occupancy, and the occupancies differ"
    old, new = _work(before, before.executions), _work(after, after.executions)
    if old[MATRIX] and new[MATRIX]:
        if _differs(old, new, MATRIX, ROUNDING):
            yield f"a wave has {_times(old, new, MATRIX)}"
    elif _differs(old, new, LOADS, RESIZED):
        # Fewer loads alone are an optimisation. With fewer results or iterations too, they are a smaller problem.
        stores_follow = _differs(old, new, STORES, RESIZED) and (
            (old[STORES] < new[STORES]) == (old[LOADS] < new[LOADS])
        )
        if stores_follow or _trip_counts(before) != _trip_counts(after):
            yield f"a wave has {_times(old, new, LOADS)}"


def _trip_counts(estimate: Estimate) -> list[float]:
    return [estimate.routing.trips[loop][0] for loop in loops_in_order(estimate)]


def _assumed_loops(estimate: Estimate) -> list[Loop]:
    return [loop for loop in loops_in_order(estimate) if estimate.routing.trips[loop][1] in ("default", "set")]


def _differs(old: Work, new: Work, kind: str, ratio: float) -> bool:
    less, more = sorted((old[kind], new[kind]))
    return 0 < less * ratio <= more


def _times(old: Work, new: Work, kind: str) -> str:
    return f"{new[kind] / old[kind]:.3g} times the {kind}"


def _work(estimate: Estimate, blocks: Iterable[int]) -> Work:
    """Return what one wave does in these blocks, over all their executions."""
    return work_in(estimate.function, {index: estimate.executions.get(index, 0.0) for index in blocks})
