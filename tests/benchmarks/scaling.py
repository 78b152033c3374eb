"""What ten times the input costs, in each direction."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import inf
from multiprocessing import get_context

import waitkit as wk
from tests.benchmarks import shapes
from tests.benchmarks.inputs import MCPU
from tests.benchmarks.measure import CORES, allocated, call, side_by_side
from waitkit.support import progress

_LIMIT = 12
# Each shape, and the number of loads in its small input.
_DIRECTIONS = {
    "Functions": (shapes.functions, 400),
    "One block": (shapes.one_block, 400),
    "Blocks": (shapes.blocks, 400),
    "Loop depth": (shapes.loop_depth, 100),
    "Pending": (shapes.pending, 800),
    "Pending, conditional": (shapes.conditional_loads, 400),
}

COLUMNS = ("Job", *_DIRECTIONS)


def _program(text):
    return [wk.loads(text, MCPU)]


def _run(text):
    result = wk.insert(*_program(text))
    assert result.program.functions
    return [result]


def _insert(policy, program):
    return wk.insert(program, policy).text


# Each has what makes its argument from the text, and what is measured.
_WORK = {
    "Load": (lambda text: [text], _program),
    **{f"Insert, `{policy}`": (_program, partial(_insert, policy)) for policy in ("safe", "llvm-22", "tight")},
    "Table `waits`": (_run, lambda result: result.waits),
    "Check": (_run, lambda result: wk.check(result).safe),
    "Cycles": (_run, lambda result: wk.cycles(result).rows("functions")),
    "Listing": (_run, lambda result: wk.plot.listing(result).html),
    "CFG": (_run, lambda result: wk.plot.cfg(result).svg),
}


def growth(prepare, job, size):
    """`prepare` makes the arguments of `job` from a size."""
    progress.SECONDS_BEFORE_PROGRESS = inf  # tracing allocations makes calls slow, and a bar would count among them
    sizes = size, 10 * size
    job(*prepare(size))  # imports and tables would flatter the ratio
    small, large = side_by_side(*(call(job, partial(prepare, size)) for size in sizes), runs=3)
    little, much = (allocated(job, *prepare(size)) for size in sizes)
    ratios = large.cpu / small.cpu, much / little
    return " / ".join(f"{ratio:.1f}" if ratio <= _LIMIT else f"**{ratio:.1f}**" for ratio in ratios)


def _cell(prepare, job, shape, size):
    return growth(lambda size: prepare(shape(size)), job, size)


def _row(name):
    return name, *(_cell(*_WORK[name], *direction) for direction in _DIRECTIONS.values())


def directions(inputs):
    """These are ratios of CPU time, so each core can take a row."""
    with ProcessPoolExecutor(CORES, get_context("fork")) as pool:
        yield from pool.map(_row, _WORK)


JOBS = (directions,)
