"""How long the explorer takes to answer, and each notebook to run: `python -m tests.benchmarks.explorer`.

An update is the kernel's CPU time for the change of one control, without the browser's time to paint. The changes
outnumber the explorer's cache, so each runs the pass anew.
"""

import resource
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import waitkit as wk
from tests.notebooks.running import NOTEBOOKS, execute, install
from waitkit.api.explorer.tabs import TITLES

CHANGES = [
    ("barrier", "drain"),
    ("fence", "keep"),
    ("barrier", "lds"),
    ("force_zero_loads", True),
    ("barrier", "never"),
    ("fence", "lds-only"),
    ("preheader_flush", False),
]


def update_times(explorer):
    explorer.controls["revert"].click()
    for name, value in CHANGES:
        start = time.process_time()
        explorer.controls[name].value = value
        yield 1000 * (time.process_time() - start)
        assert not explorer.panels["message"].value


def updates():
    print(f"{'median / worst ms':<18}", *(f"{title:>11}" for title in TITLES))
    explorer = wk.explore()
    for name, mcpu in wk.samples().query("name in ['matmul', 'attention']")[["name", "mcpu"]].values:
        explorer.controls["kernel"].value, explorer.controls["processor"].value, cells = name, mcpu, []
        for index in range(len(TITLES)):
            explorer.controls["tabs"].selected_index = index
            times = list(update_times(explorer))
            cells.append(f"{statistics.median(times):5.0f} /{max(times):4.0f}")
        print(f"{name + ' ' + mcpu:<18}", *cells, flush=True)


def notebooks():
    with tempfile.TemporaryDirectory() as scratch:
        site = install(shutil.which("uv"), Path(scratch))
        for path in NOTEBOOKS:
            start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            execute(site, path.name, Path(scratch))
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            print(f"{path.name:<44} {cpu:5.1f} s CPU {time.perf_counter() - start:5.1f} s elapsed", flush=True)


if __name__ == "__main__":
    updates()
    notebooks()
