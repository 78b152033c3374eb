"""Fit the cycle model to thread traces, and predict each family by a fit that leaves it out, beside llvm-mca.

python -m tests.campaigns.validation FOLDER           # a few minutes
python -m tests.campaigns.validation FOLDER --write   # also updates the tables in data/ and the built-in models

docs/cycles.md says what FOLDER holds.
"""

import argparse
import csv
import re
import subprocess
from functools import cache
from pathlib import Path

import pandas as pd
from tqdm import tqdm

import waitkit as wk
from waitkit.formats.toolchain.tools import find_tool
from waitkit.program.model import Capture
from waitkit.studies import calibration, validation
from waitkit.timing.assumptions import assume
from waitkit.timing.estimate import estimate
from waitkit.timing.machine import machine

ROOT = Path(__file__).resolve().parents[2]

# Every fit starts from these, and never from the built-in values. Only figures that nobody has published are fitted.
_START = {
    "vector_gap": 0.5,
    "barrier_skew": 200,
    "launch": 100,
    "fetch": 1,
    "scalar_miss_latency": 880,  # DRAM
    "scratch_latency": 288,  # L2 of an MI300X in mt4g
    "store_latency": 288,
    "stream_queue": 2000,
    "reuse_queue": 500,
}
START = {"gfx942": _START | {"reuse_bandwidth": 24}, "gfx950": _START | {"reuse_bandwidth": 40}}

# The gfx942 traces are one GEMM, so they are fitted only to the figures that its loop exercises.
IN_LOOPS = ("scratch_latency", "reuse_bandwidth", "reuse_queue", "barrier_skew")
MCA_ITERATIONS = 100
MCA_SECONDS = 10  # on some loops it never ends
MCA_UNIT = 4  # llvm-mca counts gfx9 in units of four cycles


def _read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def index(traces):
    """The rows of both indexes, each with the path of its trace and of its waves."""
    return [
        row | {"path": folder / row["file"], "waves": folder / "waves" / Path(row["file"]).with_suffix(".csv")}
        for folder in (traces, traces / "more")
        for row in _read(folder / "index.csv")
    ]


def family(row):
    """All gfx942 traces are one GEMM, and three gfx950 GEMMs come from one template."""
    name = re.sub(r"(_func)?(_rerun)?$", "", Path(row["file"]).stem)
    if row["gfx"] == "gfx942":
        return "hipkittens_gemm"
    return row.get("family") or ("preshuffled_gemm" if "preshuffle" in name or "blockscale" in name else name)


def wave_lives(row):
    """The first and last cycle of each wave, by compute unit and SIMD."""
    units = {}
    for wave in _read(row["waves"]) if row["waves"].exists() else []:
        simds = units.setdefault((wave["se"], wave["cu"]), {})
        simds.setdefault(wave["simd"], []).append((int(wave["begin"]), int(wave["end"])))
    return [list(simds.values()) for simds in units.values()]


@cache
def _load(path, mcpu, capture):
    return wk.load(path, mcpu).replace(capture=capture)


def trace(row):
    """A trace with what its rocprofv3 folder would say: the processor, the occupancy and the traced compute units."""
    return _load(row["path"], row["gfx"], Capture(float(row["waves_per_simd_mean"]), len(wave_lives(row)) or None))


def sample(row, model=None):
    (found,) = estimate(trace(row), assume(model=model))
    return calibration.Sample(row["file"], family(row), found, calibration.hottest_loop(found))


def mca_cycles(traced, iterations):
    """What llvm-mca gives one trip of the blocks that run in most trips of the hot loop, or None if it cannot."""
    found = traced.estimate
    blocks = [
        block
        for number, block in enumerate(found.function.blocks)
        if traced.hot_lines.issuperset(block.lines) and 2 * found.executions.get(number, 0) >= iterations
    ]
    text = "".join(f"{instruction.text}\n" for block in blocks for instruction in block.instructions)
    target = found.function.target
    options = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={target.mcpu}", f"-iterations={MCA_ITERATIONS}"]
    command = [find_tool("llvm-mca"), *options]
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False, timeout=MCA_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    total = re.search(r"Total Cycles:\s+(\d+)", done.stdout)
    return total and int(total[1]) / MCA_ITERATIONS * (1 if target.has("simd32") else MCA_UNIT)


def use_of(row):
    return "fitted" if row["gfx"] in START else "sanity"


def credit(row):
    return {"repository": row["repository"], "commit": row["commit"], "licence": row["licence"].split()[0]}


def kernel_row(row, unseen_model, shipped_model):
    traced = sample(row, unseen_model)
    found, result = traced.estimate, calibration.outcome(traced, {})
    loop = {}
    if result.loop_measured:
        loops = found.routing.flow.loops
        headers = [
            loop.header for loop in loops if traced.hot_lines.issuperset(found.function.blocks[loop.header].lines)
        ]
        iterations = max(found.executions[header] for header in headers)
        mca = mca_cycles(traced, iterations)
        loop = {
            "loop_measured": round(result.loop_measured / iterations),
            "loop_modelled": round(result.loop_modelled / iterations),
            "loop_mca": mca and round(mca),
            "loop_mca_times_waves": mca and round(mca * found.occupancy.waves_per_simd),
        }
    return {
        "kernel": row["path"].stem,
        "mcpu": row["gfx"],
        "family": traced.family,
        "use": use_of(row),
        "waves_per_simd": found.occupancy.waves_per_simd,
        "memory": found.memory.level,
        "measured": round(result.measured),
        "modelled": round(result.modelled),
        "low": round(found.range.low),
        "high": round(found.range.high),
        "shipped": round(sample(row, shipped_model).estimate.cycles),
        **dict.fromkeys(("loop_measured", "loop_modelled", "loop_mca", "loop_mca_times_waves")),
        **loop,
        "top_wait_rank": result.top_wait_rank,
        "gpu": row["gpu"],
        **credit(row),
    }


def pair_row(pair, before, after, model):
    """The anchored prediction sees only the instructions of "after", as it would of a listing."""
    old, new = sample(before, model).estimate, sample(after, model).estimate
    listing = trace(after).replace(measurements=None, capture=Capture())
    (anchored,) = estimate(listing, assume(model=model, anchor=trace(before)))
    return {
        "before": before["path"].stem,
        "after": after["path"].stem,
        "family": family(before),
        "use": use_of(before),
        "kind": pair["kind"],
        "measured_ratio": float(pair["measured_ratio"]),
        "modelled_ratio": round(new.cycles / old.cycles, 3),
        "anchored_ratio": round(anchored.cycles / old.measured_cycles, 3),
        "measured_after": round(new.measured_cycles),
        "anchored_after": round(anchored.cycles),
        **credit(before),
    }


def write_model(mcpu, model):
    path = ROOT / "waitkit" / "timing" / "models" / f"{mcpu}.yaml"
    text = path.read_text()
    for name in START[mcpu]:
        source = f"{mcpu if name in IN_LOOPS else 'gfx950'} thread traces"
        entry = f"  {name}: {{value: {getattr(model.figures, name):g}, kind: fitted, source: {source}}}"
        text = re.sub(rf"(?m)^  {name}:.*", entry, text)
    path.write_text(text)


def fitted_model(mcpu, rows):
    """The model from these traces. Only those of gfx950 are varied enough to settle every figure."""
    start = {name: machine(name).with_figures(figures) for name, figures in START.items()}
    varied = [sample(row, start["gfx950"]) for row in rows if row["gfx"] == "gfx950"]
    model = calibration.scaled(start[mcpu], calibration.fit(varied, list(START[mcpu])), "")
    own = [sample(row, model) for row in rows if row["gfx"] == mcpu != "gfx950"]
    return calibration.scaled(model, calibration.fit(own, IN_LOOPS), "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    rows = index(args.folder)
    fitted = [row for row in rows if use_of(row) == "fitted"]
    shipped = {mcpu: fitted_model(mcpu, fitted) for mcpu in START}
    without = {
        name: fitted_model(mcpu, [row for row in fitted if family(row) != name])
        for name, mcpu in tqdm({family(row): row["gfx"] for row in fitted}.items(), unit="fit", disable=None)
    }

    def unseen(row):
        return without.get(family(row), shipped.get(row["gfx"]))

    kernels = pd.DataFrame([kernel_row(row, unseen(row), shipped.get(row["gfx"])) for row in rows]).convert_dtypes()
    by_name = {row["path"].name: row for row in rows}
    sides = [
        (pair, by_name[Path(pair["before"]).name], by_name[Path(pair["after"]).name])
        for pair in _read(args.folder / "more" / "pairs.csv")
    ]
    pairs = pd.DataFrame([pair_row(pair, before, after, unseen(before)) for pair, before, after in sides])
    if args.write:
        kernels.to_csv(ROOT / "data" / "validation.csv", index=False)
        pairs.to_csv(ROOT / "data" / "validation-pairs.csv", index=False)
        for mcpu, model in shipped.items():
            write_model(mcpu, model)
    for table in (kernels, pairs):
        shown = table.drop(columns=["gpu", "repository", "commit", "licence"], errors="ignore")
        print(shown.astype(object).fillna("").to_string(index=False), end="\n\n")
    for mcpu, model in shipped.items():
        print(mcpu, {name: getattr(model.figures, name) for name in START[mcpu]})
    print(validation.headline(kernels, pairs).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
