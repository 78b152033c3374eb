"""The cycles of a function after a change, on the routes and addresses that were worked out for it before."""

from collections.abc import Collection

from waitkit.analysis.walks import Site
from waitkit.program.model import Function
from waitkit.timing.estimate import Estimate
from waitkit.timing.memory.traffic import Access, LdsAccess, cache_operation


def with_code(modelled: Estimate, function: Function) -> Estimate:
    """Return the estimate of a function with the same control flow, whose old instructions keep their lines."""
    old, accesses = modelled.function.blocks, modelled.traffic.accesses
    by_line = {old[index].lines[at]: access for index, own in accesses.items() for at, access in own.items()}
    moved = {
        index: {at: by_line[line] for at, line in enumerate(function.blocks[index].lines) if line in by_line}
        for index in accesses
    }
    for index, own in moved.items():
        block = function.blocks[index]
        for at, line in enumerate(block.lines):
            if line < 0 and "cache" in block.instructions[at].opcode.traits:  # added, to count for a load
                own[at] = cache_operation(in_loop=index in function.flow.loop_of)
    return _changed(modelled, function, moved)


def bank_conflicts(modelled: Estimate) -> dict[Site, float]:
    """Return, for each access to LDS that conflicts, how many times as many passes it takes as it might."""
    return {
        (index, position): access.conflicts
        for index, own in modelled.traffic.accesses.items()
        for position, access in own.items()
        if isinstance(access, LdsAccess) and access.conflicts > 1
    }


def without_bank_conflicts(modelled: Estimate, sites: Collection[Site]) -> Estimate:
    accesses = {index: dict(own) for index, own in modelled.traffic.accesses.items()}
    for index, position in sites:
        accesses[index][position] = LdsAccess(1.0)
    return _changed(modelled, modelled.function, accesses)


def _changed(modelled: Estimate, function: Function, accesses: dict[int, dict[int, Access]]) -> Estimate:
    given = modelled.assumptions, modelled.callees, modelled.anchoring, modelled.routing
    return Estimate(modelled.program, function, *given, modelled.traffic._replace(accesses=accesses))
