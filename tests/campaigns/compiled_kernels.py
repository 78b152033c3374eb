"""Kernels that the corpus does not hold, through waitkit and a full compile.

python -m tests.campaigns.compiled_kernels CORPUS/ir [--version 24]

They are the corpus's IR under other code generator options, and random kernels that mix LDS accesses with DMA.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from random import Random

from tests.oracle.compare import compile_mismatches
from tests.oracle.lds_kernels import lds_kernels
from tests.oracle.llc import RefusedError

_OPTIONS = (
    "-global-isel",
    "-enable-misched=false",
    "-enable-post-misched=false",
    "-amdgpu-sched-strategy=max-ilp",
    "-amdgpu-sched-strategy=max-memory-clause",
    "-amdgpu-load-store-vectorizer=false",
    "-disable-block-placement",
    "-amdgpu-expert-scheduling-mode",
    "-amdgpu-expert-scheduling-mode",
)


def _inputs(folder, seed, every):
    random = Random(seed)
    yield "random LDS kernels", lds_kernels(seed, 300), "gfx942", []
    for path in sorted(folder.glob("*.ll"))[seed % every :: every]:
        options = {option.partition("=")[0]: option for option in random.sample(_OPTIONS, 3)}
        yield path.name, path.read_text(), path.name.split(".")[1], list(options.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--version", type=int, choices=(22, 24), default=22)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="take one file in this many")
    args = parser.parse_args()
    tally = Counter()
    for label, ir, mcpu, options in _inputs(args.folder, args.seed, args.every):
        try:
            outcomes = compile_mismatches(ir, args.version, mcpu, *options)
        except RefusedError:
            tally["files that llc refused"] += 1
            continue
        for name, difference in outcomes.items():
            tally["different" if difference else "equal"] += 1
            if difference:
                print(label, name, *options, *difference.splitlines()[:30], sep="\n", flush=True)
    print(dict(tally))
    return bool(tally["different"])


if __name__ == "__main__":
    sys.exit(main())
