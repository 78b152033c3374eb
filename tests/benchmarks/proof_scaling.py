"""What ten times the input costs the race proof, the findings and the gate."""

from functools import partial

import waitkit as wk
from tests.benchmarks import shapes
from tests.benchmarks.inputs import MCPU
from tests.benchmarks.scaling import growth

COLUMNS = ("Direction", "Small to large", "`check`")

_LANES = 64
_RACE_FREE = {
    "LDS accesses": (shapes.lds_accesses, 100, "200 to 2,000, around one barrier"),
    "Barriers": (shapes.barriers, 50, "100 to 1,000, with an access before each"),
    "Buffers in a ring": (shapes.ring, 4, "4 to 40, in an unrolled loop of any trip count"),
    "Waves": (shapes.waves, 1, "1 to 10, over 200 barriers"),
}


def _program(shape, size):
    return wk.loads(shape(size), MCPU)


def _prove(program, waves):
    """A proof that gave up would be quick at any size."""
    assert wk.check(program, workgroup_size=waves * _LANES).safe


def race_proof(inputs):
    for name, (shape, size, sizes) in _RACE_FREE.items():

        def prepare(size, shape=shape):
            return _program(shape, size), size if shape is shapes.waves else 4

        yield name, sizes, growth(prepare, _prove, size)


def findings(inputs):
    program = partial(_program, shapes.missing_waits)
    yield "Findings", "200 to 2,000", growth(lambda size: [program(size)], lambda code: wk.check(code).findings, 200)

    def accepted(size):
        path, baseline = inputs.write(f"{size}/k.s", shapes.missing_waits(size)), inputs.folder / f"{size}/known"
        if not baseline.exists():
            wk.check(path, mcpu=MCPU, write_baseline=baseline)
        return wk.load(path, MCPU), baseline

    def gate(code, baseline):
        return wk.check(code, baseline=baseline).findings

    yield "Entries of a baseline", "200 to 2,000", growth(accepted, gate, 200)


JOBS = (race_proof, findings)
