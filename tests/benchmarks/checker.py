"""The checker beside `llc -run-pass`, and how it scales: `python -m tests.benchmarks.checker [FOLDER]`.

Times are CPU seconds (user and system), the best of several runs. FOLDER keeps the large input between runs.
"""

import gc
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from tests.oracle.libclc import write_slice
from waitkit.checking.verify import verify
from waitkit.formats.load import loads


def _load(number):
    return f"global_load_dword v{8 + number % 200}, v[0:1], off\n"


def _use(number):
    return f"v_add_u32 v2, v2, v{8 + number % 200}\n"


def conditional_loads(size, in_a_row=64):
    def group(first):
        loads = (f"s_cbranch_execz .L{n}\n{_load(n)}.L{n}:\n" for n in range(first, first + in_a_row))
        return "".join(loads) + "s_waitcnt vmcnt(0)\n" + "".join(map(_use, range(first, first + in_a_row)))

    return "".join(map(group, range(0, size, in_a_row)))


def conditional_loads_in_mir(groups):
    """`conditional_loads(64 * groups)` before the pass."""
    lines = ["---", "name: k", "machineFunctionInfo:", "  isEntryFunction: true", "body: |", "  bb.0:"]
    for first in range(0, 64 * groups, 64):
        for n in range(first, first + 64):
            load = f"    $vgpr{8 + n % 200} = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec"
            lines += [f"    S_CBRANCH_EXECZ %bb.{2 * n + 2}, implicit $exec", f"  bb.{2 * n + 1}:", load]
            lines.append(f"  bb.{2 * n + 2}:")
        uses = (8 + n % 200 for n in range(first, first + 64))
        lines += [f"    $vgpr2 = V_ADD_U32_e32 $vgpr2, $vgpr{register}, implicit $exec" for register in uses]
    return "\n".join([*lines, "    S_ENDPGM 0", "...", ""])


SHAPES = {
    "one block": lambda size: "".join(f"{_load(n)}s_waitcnt vmcnt(8)\n{_use(n - 8)}" for n in range(size)),
    "functions": lambda size: "".join(f".type k{n},@function\nk{n}:\n{_load(n)}s_endpgm\n" for n in range(size)),
    "conditional loads, 1 in a row": lambda size: conditional_loads(size, 1),
    "conditional loads, 8 in a row": lambda size: conditional_loads(size, 8),
    "conditional loads, 64 in a row": conditional_loads,
    "conditional loads, all in a row": lambda size: conditional_loads(size, size),
    "loop depth": lambda size: (
        "".join(f".L{n}:\n{_load(n)}" for n in range(size))
        + "".join(f"s_cbranch_scc1 .L{n}\n" for n in reversed(range(size)))
    ),
    "loop depth, tested at the top": lambda size: (
        "".join(f".L{n}:\ns_cbranch_scc1 .Lout{n}\n{_load(n)}" for n in range(size))
        + "".join(f"s_branch .L{n}\n.Lout{n}:\n" for n in reversed(range(size)))
    ),
    "findings": lambda size: "".join(_load(n) + _use(n) for n in range(size)),
}


def _command_time(command):
    def children():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = children()
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0 or (done.returncode == 1 and done.stdout), done.stderr
    return children() - start


def side_by_side(folder):
    mir, listing = write_slice(folder)
    groups = 417  # as many instructions as the slice
    conditional_mir, conditional = Path(folder, "conditional-loads.mir"), Path(folder, "conditional-loads.s")
    conditional_mir.write_text(conditional_loads_in_mir(groups))
    conditional.write_text(conditional_loads(64 * groups) + "s_endpgm\n")
    llc = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-run-pass=si-insert-waitcnts", "-o", "-"]
    check = [sys.executable, "-m", "waitkit", "check", "--mcpu=gfx942"]
    commands = {
        "libclc, llc -run-pass": [*llc, mir],
        "libclc, waitkit check": [*check, listing],
        "conditional loads, llc -run-pass": [*llc, conditional_mir],
        "conditional loads, waitkit check": [*check, conditional],
    }
    rounds = [[_command_time(command) for command in commands.values()] for _ in range(7)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"{name:36} {min(times):.3f} s")


def _measure(code):
    """Instructions, seconds and peak bytes."""
    program = loads(code + "s_endpgm\n", "gfx942")
    times = []
    for _ in range(3):
        start = time.process_time()
        verify(program)
        times.append(time.process_time() - start)
    tracemalloc.start()
    verify(program)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return sum(len(block.instructions) for f in program.functions for block in f.blocks), min(times), peak


def scaling(size=1920):
    for name, shape in SHAPES.items():
        (_, small, little), (count, large, much) = _measure(shape(size)), _measure(shape(10 * size))
        growth = f"ten times the input: {large / small:4.1f} times the time, {much / little:4.1f} times the memory"
        print(f"{name:32} {1e6 * large / count:5.1f} us an instruction; {growth}")


if __name__ == "__main__":
    gc.set_threshold(1_000_000)  # as the command line does
    scaling()
    with tempfile.TemporaryDirectory() as temporary:
        side_by_side(sys.argv[1] if sys.argv[1:] else temporary)
