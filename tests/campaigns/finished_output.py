"""Finish a policy's output with llc 22, and check the assembly for missing waits.

python -m tests.campaigns.finished_output [--corpus CORPUS/llvm22] [--kernels 500] [--policy safe]

The inputs are the corpus, and random kernels that spill, shared among twelve processors.
"""

import argparse
import sys
from collections import Counter
from itertools import count
from pathlib import Path

from tests.oracle.finishing import errors_when_finished, spilling_mir
from tests.oracle.llc import RefusedError
from tests.oracle.pool import PROCESSORS

_KERNELS_PER_MODULE = 14


def _inputs(args, tally):
    for seed in count(args.seed):
        if tally["kernels that spill"] >= args.kernels:
            break
        mcpu = args.mcpu[seed % len(args.mcpu)]
        mir, kernels = spilling_mir(seed, _KERNELS_PER_MODULE, mcpu)
        tally["kernels that spill"] += kernels
        yield f"seed {seed} {mcpu}", mir, mcpu
    for path in sorted(args.corpus.glob("*.before.mir")) if args.corpus else ():
        if (mcpu := path.name.split(".")[1]) in args.mcpu:
            tally["corpus files"] += 1
            yield path.name, path.read_text(), mcpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--kernels", type=int, default=500, help="how many random kernels must spill")
    parser.add_argument("--seed", type=int, default=0, help="the first module's seed")
    parser.add_argument("--policy", nargs="+", default=["safe"])
    parser.add_argument("--mcpu", nargs="+", default=PROCESSORS)
    args = parser.parse_args()
    tally, has_failed = Counter(), False
    for label, mir, mcpu in _inputs(args, tally):
        for policy in args.policy:
            try:
                errors, miscompiled, own_races = errors_when_finished(mir, mcpu, policy)
            except RefusedError as error:
                print(f"{label}: llc refuses the output of {policy}: {str(error).strip()[:300]!r}", flush=True)
                tally[f"{policy}: files that llc refused"] += 1
                has_failed = True
                continue
            tally[f"{policy}: functions with a missing wait"] += len({error.function for error in errors})
            tally[f"{policy}: functions that race as written"] += len({error.function for error in own_races})
            for error in miscompiled:
                print(f"{label}, {policy}: llc changed the registers on line {error.producer_line}", flush=True)
                tally[f"{policy}: errors that llc's later passes made"] += 1
            has_failed |= bool(errors)
            for error in errors[:3]:
                print(f"{label}, {policy}: {error.function}, line {error.line}: {error.message}", flush=True)
    print(dict(tally))
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
