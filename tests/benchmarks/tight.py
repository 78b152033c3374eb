"""`tight` beside `safe` and `llc -run-pass`, as whole processes, and how it scales.

python -m tests.benchmarks.tight FOLDER

Times are CPU seconds, the best of several runs. FOLDER keeps the large inputs between runs.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import waitkit as wk
from tests.oracle.libclc import write_slice
from tests.oracle.llc import PASS, TRIPLE

_HEAD = "---\nname: k\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n  bb.0:\n"
_ACCESS = "0, 0, implicit $exec :: (load (s32), addrspace 1)"


def _load(n):
    return f"    $vgpr{8 + n % 100} = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, {_ACCESS}\n"


def _use(n):
    return f"    $vgpr2 = V_ADD_U32_e32 $vgpr2, $vgpr{8 + n % 100}, implicit $exec\n"


def _other(n):
    return f"    $vgpr{120 + n % 100} = V_MOV_B32_e32 $vgpr3, implicit $exec\n"


SHAPES = {
    "one block, all stalls": lambda size: "".join(_load(n) + _use(n) + _other(n) + _other(n) for n in range(size // 4)),
    "one block, a chain": lambda size: "".join(_load(0) + _use(0) for n in range(size // 2)),
    "blocks": lambda size: "".join(
        f"  bb.{n + 1}:\n{_load(n)}{_use(n)}{_other(n)}{_other(n)}" for n in range(size // 4)
    ),
}


def _process_time(command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment, timeout=600)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _side_by_side(name, path, mcpu):
    commands = {"llc": ["llc-22", f"-mtriple={TRIPLE}", f"-mcpu={mcpu}", f"-run-pass={PASS}", path, "-o", "-"]}
    for policy in ("safe", "tight"):
        commands[policy] = [sys.executable, "-m", "waitkit", "insert", path, "--mcpu", mcpu, "--policy", policy]
    rounds = [{tool: _process_time(command) for tool, command in commands.items()} for _ in range(3)]
    best = {tool: min(each[tool] for each in rounds) for tool in commands}
    times = ", ".join(f"{tool} {seconds:.2f} s" for tool, seconds in best.items())
    print(f"{name}: {times}; tight takes {best['tight'] / best['llc']:.2f} times as long as llc")


def _text(shape, size):
    return f"{_HEAD}{SHAPES[shape](size)}    S_ENDPGM 0\n...\n"


def _pass_time(text):
    program = wk.loads(text, "gfx942")
    start = time.process_time()
    wk.insert(program, "tight").text  # noqa: B018
    return time.process_time() - start


def main(folder):
    for mcpu in ("gfx942", "gfx1100"):
        _side_by_side(f"libclc on {mcpu}", write_slice(folder, mcpu)[0], mcpu)
    for shape in SHAPES:
        path = Path(folder) / "shape.mir"
        path.write_text(_text(shape, 80_000))
        _side_by_side(shape, path, "gfx942")
        small, large = (_pass_time(_text(shape, size)) for size in (8_000, 80_000))
        print(f"  ten times the input takes {large / small:.1f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
