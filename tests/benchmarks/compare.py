"""Four barrier policies over a folder of MIR: `waitkit compare` beside llc then llvm-mca for each file and policy.

llc has no such option, so the script compiles each file four times as it is; a patched llc would cost the same.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

POLICIES = 4


def script(path):
    mcpu = f"-mcpu={path.name.split('.')[1]}"
    llc = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", mcpu, "-start-before=si-insert-waitcnts", path, "-o", "-"]
    code = subprocess.run(llc, capture_output=True, timeout=300)
    mca = ["llvm-mca-22", "-mtriple=amdgcn-amd-amdhsa", mcpu, "-iterations=1", "-all-views=false", "-summary-view"]
    modelled = subprocess.run(mca, input=code.stdout, capture_output=True, timeout=300)
    return not code.returncode and not modelled.returncode


def timed(work):
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = work()
    return result, time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main(folder, every="1"):
    paths = sorted(Path(folder).glob("*.before.mir"))[:: int(every)]
    waitkit = shutil.which("waitkit", path=os.path.dirname(sys.executable))
    command = [waitkit, "compare", *paths, "--policy", "llvm-22", "--grid", "barrier", "--table", "summary"]
    _, wall, cpu = timed(lambda: subprocess.run(command, check=True, stderr=subprocess.DEVNULL))
    print(f"waitkit: {len(paths)} files, {wall:.1f} s, {cpu:.1f} s of CPU")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        copies = [Path(scratch, path.name) for path in paths]
        for path, copy in zip(paths, copies, strict=True):
            # llc cannot read back these two things in its own output.
            text = re.sub(r"(implicit(?:-def)? (?:\w+ )*)\$vcc_lo", r"\1$vcc", path.read_text())
            copy.write_text(re.sub(r".*scavengeFI:.*\n", "", text))
        finished, its_wall, its_cpu = timed(lambda: sum(pool.map(script, copies * POLICIES)))
    print(f"script: {finished} of {POLICIES * len(paths)} runs finish, {its_wall:.1f} s, {its_cpu:.1f} s of CPU")
    print(f"waitkit takes {wall / its_wall:.2f} of the time and {cpu / its_cpu:.2f} of the CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
