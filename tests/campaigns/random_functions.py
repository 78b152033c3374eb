"""Random functions through waitkit and llc: `python -m tests.campaigns.random_functions [--version 24]`."""

import argparse
import sys
from collections import Counter

from tests.oracle.trials import trial

_FUNCTIONS_PER_MODULE = 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", type=int, choices=(22, 24), default=22)
    parser.add_argument("--functions", type=int, default=20_000, help="how many to compare")
    parser.add_argument("--seed", type=int, default=0, help="the first module's seed")
    parser.add_argument("--reduce", type=int, default=3, help="how many mismatches to reduce and show")
    args = parser.parse_args()
    tally, seed = Counter(), args.seed
    while tally["equal"] + tally["different"] < args.functions:
        current = trial(seed, _FUNCTIONS_PER_MODULE, args.version)
        for function, difference in current.outcomes().items():
            tally["llc crashed" if difference is None else "different" if difference else "equal"] += 1
            if difference:
                shown = current.report(function) + "\n" if tally["different"] <= args.reduce else "differs"
                print(f"seed {seed} {function.name} {current.setup.mcpu}: {shown}", flush=True)
        seed += 1
    print(dict(tally))
    return bool(tally["different"])


if __name__ == "__main__":
    sys.exit(main())
