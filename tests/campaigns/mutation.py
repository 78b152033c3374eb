"""Mutate every wait of a corpus: `python -m tests.campaigns.mutation FOLDER...`.

The files are named NAME.GFX.*. MIR from before the pass gets the waits of `safe` first; assembly is taken as it is.
"""

import gc
import sys
from collections import Counter, defaultdict
from pathlib import Path

from tqdm import tqdm

from tests.checking.mutation import UNEXPLAINED, mutants
from waitkit.api.run import run_of
from waitkit.formats.inputs import resolve_one


def main(*folders):
    paths = [path for folder in folders for path in sorted(Path(folder).iterdir()) if ".after." not in path.name]
    rules = defaultdict(Counter)
    for path in tqdm(paths, delay=2, disable=None):
        for wait, change, outcome in mutants(run_of(resolve_one(path, path.name.split(".")[1]))):
            rules[outcome][wait.rule] += 1
            if outcome == UNEXPLAINED:
                print(f"{path}:{wait.line}: {wait.counter}({wait.count}) {change} goes unnoticed; {wait.reason}")
    for outcome, counts in sorted(rules.items(), key=lambda item: -item[1].total()):
        print(f"{counts.total():7,} {outcome}\n{'':8}{', '.join(f'{rule} {n}' for rule, n in counts.most_common())}")
    return UNEXPLAINED in rules


if __name__ == "__main__":
    gc.set_threshold(1_000_000)
    sys.exit(main(*sys.argv[1:]))
