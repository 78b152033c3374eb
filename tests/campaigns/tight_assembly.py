"""Finish compiling `tight`'s output with llc 22, check the assembly, and model its cycles beside those of `safe`.

python -m tests.campaigns.tight_assembly CORPUS/llvm22 [--half tuning|reporting] [--mcpu NAME ...]
"""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import geometric_mean

from tqdm import tqdm

import waitkit as wk
from tests.insertion.tight.corpus import finished, half_of
from tests.oracle.llc import RefusedError
from waitkit.checking.verify import verify
from waitkit.timing.assumptions import assume
from waitkit.timing.estimate import estimate


def _cycles(program):
    return {each.function.name: each.cycles for each in estimate(program, assume()) if each.function.is_kernel}


def _nops(program):
    return sum(each.opcode.name == "S_NOP" for function in program.functions for _, _, each in function.walk())


def _errors(program):
    return Counter((error.function, error.rule) for error in verify(program).errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=("tuning", "reporting"))
    parser.add_argument("--mcpu", nargs="*")
    args = parser.parse_args()
    ratios, totals = defaultdict(list), Counter()
    for path in tqdm(sorted(args.folder.glob("*.before.mir")), disable=None):
        mcpu = path.name.split(".")[1]
        if args.half not in (None, half_of(path)) or mcpu not in (args.mcpu or [mcpu]):
            continue
        program = wk.load(path)
        runs = [wk.insert(program, policy) for policy in ("safe", "tight")]
        try:
            safe = finished(runs[0].text, mcpu)
        except RefusedError as error:
            print(f"{path.name}: llc refuses the output of safe: {str(error).strip()[:100]!r}")
            totals["unreadable"] += 1
            continue
        try:
            tight = safe if runs[0].text == runs[1].text else finished(runs[1].text, mcpu)
        except RefusedError as error:
            print(f"{path.name}: llc refuses the output of tight alone: {error}")
            totals["faults"] += 1
            continue
        errors, inherited = _errors(tight), _errors(safe)
        if errors:
            print(f"{path.name}: errors under tight: {dict(errors)}; under safe: {dict(inherited)}")
        totals.update(compiled=1, faults=bool(errors - inherited), safe_nops=_nops(safe), tight_nops=_nops(tight))
        old, new, old_mir, new_mir = map(_cycles, (safe, tight, runs[0].program, runs[1].program))
        for name in old_mir:
            ratios[half_of(path), mcpu].append((new[name] / old[name], new_mir[name] / old_mir[name], path.name))
    for (half, mcpu), rows in sorted(ratios.items()):
        final, in_mir = (1 - geometric_mean(row[column] for row in rows) for column in (0, 1))
        worst, _, name = max(rows)
        print(f"{half:9} {mcpu:8} gain {final:6.2%} (as MIR {in_mir:6.2%}), least {1 - worst:6.2%} in {name}")
    print(dict(totals))
    return totals["faults"] > 0


if __name__ == "__main__":
    sys.exit(main())
