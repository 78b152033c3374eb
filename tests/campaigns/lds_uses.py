"""Measure what the pass gains from the race proof.

python -m tests.campaigns.lds_uses tight CORPUS/llvm22    # modelled cycles of the kernels with LDS DMA
python -m tests.campaigns.lds_uses rederive CORPUS/asm    # listings, with their LDS waits derived or deleted
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import waitkit as wk
from waitkit.isa.counters import ASYNC, LOAD, TENSOR

_POLICIES = {"no proof": "tight,prove_lds_dma=false", "tight": "tight", "declared": "tight,disjoint_lds_dma=true"}
_DMA = re.compile(r"_LDS_|LOAD_LDS|TO_LDS")


def _bound(run):
    """The share of the cycles that is left if no wait for a DMA or a load ever stalls."""
    (estimate,) = wk.cycles(run).estimates
    lines = [line for _, line, code in estimate.function.walk() if {LOAD, ASYNC, TENSOR} & set(code.wait or ())]
    return estimate.cycles_without(lines) / estimate.cycles


def _gain_rows(path):
    program = wk.load(path)
    for kernel in program.functions:
        if kernel.is_kernel and "lds-dma" in kernel.traits:
            runs = {
                name: wk.insert(program.select(kernel.name), policy)
                for name, policy in {"safe": "safe", **_POLICIES}.items()
            }
            texts = {run.text: run for run in runs.values()}
            cycles = {text: wk.cycles(run).functions.cycles.sum() for text, run in texts.items()}
            yield {
                "file": path.name.removesuffix(".before.mir"),
                **{name: cycles[runs[name].text] / cycles[runs["safe"].text] for name in _POLICIES},
                "bound": _bound(runs["safe"]),
                "safe verdict": wk.check(runs["safe"]).verdict,
                "tight verdict": wk.check(runs["tight"]).verdict,
            }


def tight(folder):
    paths = [path for path in sorted(folder.glob("*.before.mir")) if _DMA.search(path.read_text())]
    table = pd.DataFrame(row for path in paths for row in _gain_rows(path)).set_index("file")
    ratios = table[[*_POLICIES, "bound"]]
    print(table.assign(**(100 - 100 * ratios).round(2)).to_string())
    for name, rows in {"all": ratios, "Triton on CDNA": ratios.filter(regex=r"^tt_.*gfx9", axis=0)}.items():
        print(f"{name}, {len(rows)} kernels:", (100 - 100 * np.exp(np.log(rows).mean())).round(2).to_dict())
    return (table["safe verdict"] != table["tight verdict"]).any()


def rederive(folder):
    """Each listing that is `safe` and has LDS must be so again when its waits are derived, and when all are deleted."""
    totals = Counter()
    for path in sorted(folder.glob("*.s")):
        text = path.read_text()
        if not re.search(r"\bds_(read|load)", text) or not wk.check(program := wk.load(path)).safe:
            continue
        bare = re.sub(r"(?m)^\s*s_wait(cnt|_\w*cnt)\b.*", "\ts_nop 0", text)
        runs = {"derived": wk.insert(program, rederive=True), "deleted": wk.insert(wk.loads(bare, program.mcpu))}
        totals["listings"] += 1
        totals["unchanged by insert"] += wk.insert(program).text == text
        for name, run in runs.items():
            errors = wk.check(run).findings.query("severity == 'error'")
            totals[f"{name}, waits for LDS"] += sum(map(len, run.rewrite.lds.waits.values()))
            totals[f"{name}, with an error"] += not errors.empty
            if not errors.empty:
                print(path.name, name, set(errors.rule))
    print(dict(totals))
    return totals["derived, with an error"] + totals["deleted, with an error"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["tight", "rederive"])
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    sys.exit(bool({"tight": tight, "rederive": rederive}[args.study](args.folder)))
