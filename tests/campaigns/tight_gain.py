"""Check `tight` on every file of a corpus, and model each option's gain on both halves of it.

python -m tests.campaigns.tight_gain CORPUS/llvm22 [--check-only]
"""

import argparse
import sys
from pathlib import Path

import waitkit as wk
from tests.insertion.tight.corpus import PROCESSORS, half_of
from waitkit.studies.tuning.ablation import REACH, ablation


def _unsafe_files(paths):
    policies = wk.policy("tight"), wk.policy("tight", disjoint_lds_dma=True, quiet_barriers=True)

    def is_worse_than_safe(program):
        # Some kernels race as they are written, and some have LDS addresses that the proof cannot follow.
        allowed = {"safe", wk.check(wk.insert(program, "safe")).verdict}
        return any(wk.check(wk.insert(program, policy)).verdict not in allowed for policy in policies)

    return [program.path for program in map(wk.load, paths) if is_worse_than_safe(program)]


def _print_gains(half, paths):
    study = ablation(paths, occupancies=[None, 1])
    table = study.summary("occupancy").pivot(index="change", columns=["occupancy", "measure"], values="gain_percent")
    print(f"\n{half} half: gain in modelled cycles, percent\n{table.round(2).to_string(na_rep='')}")
    for keys in (["occupancy"], ["occupancy", "mcpu"]):
        rows = study.summary(*keys)
        print(rows[~rows.change.str.contains("_")].drop(columns=["measure", "assumptions"]).round(2).to_string())
    gains = study.kernels.query("measure == 'alone'").pivot(
        index=["occupancy", "file", "function"], columns="change", values="gain_percent"
    )
    beyond = gains[gains.tight > gains[REACH] + 0.1]
    print(f"tight gains 0.1 more than is thought in reach:\n{beyond[['tight', REACH]].round(2).to_string()}")
    own = study.kernels.query("occupancy == 'own' and change.str.startswith('tight')").sort_values("gain_percent")
    for change, rows in own.groupby("change"):
        ends = [*rows.head(4).itertuples(), *rows.tail(6).itertuples()]
        print(f"{change}:", *(f"{Path(row.file).name[:-11]} {row.gain_percent:.2f}" for row in ends), sep="\n  ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--check-only", action="store_true")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*.before.mir"))
    unsafe = _unsafe_files(paths)
    print(f"{len(unsafe)} of {len(paths)} files have a worse verdict than under safe", *unsafe, sep="\n")
    for half in () if args.check_only else ("tuning", "reporting"):
        _print_gains(half, [path for path in paths if half_of(path) == half and path.name.split(".")[1] in PROCESSORS])
    return bool(unsafe)


if __name__ == "__main__":
    sys.exit(main())
