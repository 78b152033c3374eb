"""The cycle model beside `llvm-mca`, and how it scales: `python -m tests.benchmarks.cycles LISTINGS`.

LISTINGS is the unpacked asm.tar.xz of the corpus. Times are CPU seconds (user and system).
"""

import gc
import resource
import subprocess
import sys
import time
from pathlib import Path

import waitkit as wk
from waitkit.formats.load import loads
from waitkit.timing.estimate import estimate
from waitkit.timing.tables import Tables

LOAD = "global_load_dword v2, v[0:1], off\n"
USE = "s_waitcnt vmcnt(3)\nv_add_u32 v3, v2, v3\n"

SHAPES = {
    "one block": lambda size: (LOAD + USE) * size,
    "pending operations": lambda size: "s_load_dword s4, s[0:1], 0x0\nds_read_b32 v2, v0\n" * size,
    "functions": lambda size: "".join(f".type k{n},@function\nk{n}:\n{LOAD}{USE}s_endpgm\n" for n in range(size)),
    "blocks": lambda size: "".join(f"s_cbranch_execz .L{n}\n{LOAD}{USE}.L{n}:\n" for n in range(size)),
    "loops in a row": lambda size: "".join(f".L{n}:\n{LOAD}{USE}s_cbranch_scc1 .L{n}\n" for n in range(size)),
    "loop depth": lambda size: (
        "".join(f".L{n}:\n{LOAD}" for n in range(size))
        + "".join(f"{USE}s_cbranch_scc1 .L{n}\n" for n in reversed(range(size)))
    ),
}


def commands_time(commands):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        subprocess.run(command, capture_output=True, timeout=300, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def best_time(job, repeats=3):
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def beside_mca(folder):
    # llvm-mca 22 rejects Triton's listings. One iteration is the least that it can do; its default is 100.
    files = [path for path in sorted(folder.glob("*.s")) if not path.name.endswith(".triton.s")]
    ours = commands_time([[sys.executable, "-m", "waitkit", "cycles", *files]])
    for iterations in (1, 100):
        mca = ["llvm-mca-22", "-mtriple=amdgcn-amd-amdhsa", f"-iterations={iterations}"]
        theirs = commands_time([*mca, f"-mcpu={path.name.split('.')[1]}", path] for path in files)
        print(
            f"{len(files)} listings: waitkit {ours:.2f} s, {mca[0]} {mca[2]} {theirs:.2f} s, ratio {ours / theirs:.2f}"
        )


def loaded_programs():
    for name, mcpu in [("matmul-async-large", "gfx942"), ("matmul", "gfx1100"), ("attention", "gfx1100")]:
        run = wk.insert(wk.sample(name, mcpu))
        size = sum(len(block.instructions) for block in run.program.functions[0].blocks)
        whole = best_time(lambda run=run: wk.cycles(run).functions)
        nominal = best_time(lambda run=run: estimate(run.program)[0].cycles)
        print(f"{name} {mcpu}, {size} instructions: functions {whole * 1e3:.1f} ms, nominal {nominal * 1e3:.1f} ms")


def scaling():
    gc.disable()  # as good as the command line has it
    for name, shape in SHAPES.items():
        programs = [loads(shape(size) + "s_endpgm\n", "gfx942") for size in (500, 5000)]
        small, large = (best_time(lambda p=p: [[*Tables(each).functions()] for each in estimate(p)]) for p in programs)
        print(f"{name}: {small:.3f} s, and {large / small:.1f} times that for ten times the input")


if __name__ == "__main__":
    loaded_programs()
    scaling()
    beside_mca(Path(sys.argv[1]))
