"""All of libclc through waitkit and a full compile: `python -m tests.campaigns.libclc gfx942 gfx1201`."""

import argparse
import sys
from collections import Counter

from tests.oracle import libclc
from tests.oracle.compare import compile_mismatches

_PARTS = 33


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("processors", nargs="+")
    parser.add_argument("--version", type=int, choices=(22, 24), default=22)
    parser.add_argument("--parts", type=int, default=_PARTS, help=f"how many of the library's {_PARTS} parts")
    args = parser.parse_args()
    tally = Counter()
    for index in range(args.parts):
        ir = libclc.part(_PARTS, index)
        for mcpu in args.processors:
            for name, difference in compile_mismatches(ir, args.version, mcpu).items():
                tally[mcpu, "different" if difference else "equal"] += 1
                if difference:
                    print(mcpu, name, *difference.splitlines()[:30], sep="\n")
        print(f"part {index + 1} of {args.parts}: {dict(tally)}", flush=True)
    return any(outcome == "different" for _, outcome in tally)


if __name__ == "__main__":
    sys.exit(main())
