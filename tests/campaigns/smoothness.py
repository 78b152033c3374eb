"""How far the cycles move when one instruction does: `python -m tests.campaigns.smoothness LLVM22_FOLDER`.

An ALU instruction is swapped with the memory instruction or wait beside it, which can really change an iteration by
a few cycles at most. For comparison, the same is done with every workgroup simulated at one fixed offset.
"""

import random
import statistics
import sys
from pathlib import Path

import waitkit as wk
from waitkit.timing.estimate import estimate
from waitkit.timing.simulation.simulator import simulate

SWAPS = 8


def averaged(each):
    return each.cycles


def at_one_offset(each):
    conditions = each.conditions(each.scenario)
    groups = max(1, round(each.occupancy.waves_per_simd / conditions.waves))
    return simulate(each.visits, conditions, starts=[100.0 * group for group in range(groups)]).cycles


def _independent(first, second):
    """The model follows addresses, so a swap must not change what the code computes."""
    return not (first.writes & (second.reads | second.writes) or first.reads & second.writes)


def swapped(program, rng):
    (function,) = program.functions
    places = [
        (index, position)
        for index, block in enumerate(function.blocks)
        for position, (first, second) in enumerate(zip(block.instructions, block.instructions[1:], strict=False))
        if first.opcode.family == "valu"
        and "matrix" not in first.opcode.traits
        and (second.wait is not None or "load" in second.opcode.traits)
        and _independent(first, second)
    ]
    if not places:
        return None
    index, position = rng.choice(places)
    blocks, code = list(function.blocks), list(function.blocks[index].instructions)
    code[position : position + 2] = code[position + 1], code[position]
    blocks[index] = blocks[index].replace(instructions=code)
    return program.replace(functions=[function.replace(blocks=blocks)])


def shifts(paths, measure):
    rng = random.Random(0)
    for path in paths:
        program = wk.load(path)
        before = measure(estimate(program)[0])
        for changed in filter(None, (swapped(program, rng) for _ in range(SWAPS))):
            yield abs(measure(estimate(changed)[0]) / before - 1)


if __name__ == "__main__":
    kernels = [p for gfx in ("942", "950", "1100") for p in sorted(Path(sys.argv[1]).glob(f"tt_*.gfx{gfx}.after.mir"))]
    for measure in (averaged, at_one_offset):
        found = sorted(shifts(kernels, measure))
        figures = f"median {statistics.median(found):.3%}, 99th percentile {found[len(found) * 99 // 100]:.2%}"
        print(f"{measure.__name__}: {len(found)} swaps, {figures}, worst {found[-1]:.2%}")
