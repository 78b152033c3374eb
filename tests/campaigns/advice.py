"""Make each edit of `wk.advise` alone, and all of them together, and hold the text to what the advice said of it.

python -m tests.campaigns.advice CORPUS/asm [--drained]

The text is read afresh, so nothing of the search is reused. It must assemble, be `safe`, and have the cycles promised.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from tqdm import tqdm

import waitkit as wk

TOLERANCE = 0.01  # cycles


def drained(text):
    """Compilers leave little to edit. With every count at 0 there is much more."""
    text = re.sub(r"\b(vmcnt|lgkmcnt)\(\d+\)", r"\1(0)", text)
    return re.sub(r"\b(s_wait_(?:loadcnt|dscnt|loadcnt_dscnt)) 0x\w+", r"\1 0x0", text)


def assembler_errors(text, mcpu, assembler):
    """llvm-mc 22 rejects some directives of Triton's listings, so the errors are compared with those of the input."""
    command = [assembler, "-triple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}", "-filetype=null"]
    stderr = subprocess.run(command, input=text, capture_output=True, text=True, check=False).stderr
    return Counter(line.partition("error: ")[2] for line in stderr.splitlines() if "error: " in line)


def faults(program, advice, assembler=None):
    """Yield what is wrong with the edits of one program."""
    rows, functions = advice.plain_table("advice").records(), advice.plain_table("functions").records()
    before = {row["function"]: row["cycles"] for row in functions}
    claims = [
        (
            f"line {row['line']}",
            advice.text_with(number),
            row["function"],
            before[row["function"]] - row["saved_cycles"],
        )
        for number, row in enumerate(rows)
        if row["verdict"] == "safe"
    ]
    claims += [
        ("all edits", advice.text, row["function"], row["cycles_after"]) for row in functions if row["edits"] > 1
    ]
    known = assembler_errors(program.text, program.mcpu, assembler) if assembler and claims else None
    for name, text, function, promised in claims:
        (after,) = wk.cycles(wk.loads(text, program.mcpu), function=function).rows("functions")
        if after["verdict"] != "safe":
            yield f"{name}: {function} is {after['verdict']}"
        if abs(after["cycles"] - promised) > TOLERANCE:
            yield f"{name}: {function} takes {after['cycles']:.1f} cycles, not {promised:.1f}"
        if assembler and (errors := assembler_errors(text, program.mcpu, assembler) - known):
            yield f"{name}: does not assemble: {next(iter(errors))}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pattern", default="*.s")
    parser.add_argument("--drained", action="store_true", help="first set every count of the input to 0")
    args = parser.parse_args()
    assembler = shutil.which("llvm-mc-22") or sys.exit("llvm-mc-22 is needed")
    kinds, totals, times, gains = Counter(), Counter(), [], []
    for path in tqdm(sorted(args.folder.glob(args.pattern)), disable=None):
        # From the text alone, as the edited text will be read.
        program = wk.loads(drained(path.read_text()) if args.drained else path.read_text(), path.name.split(".")[1])
        start = time.process_time()
        advice = wk.advise(program)
        size = sum(len(block.lines) for function in program.functions for block in function.blocks)
        times.append((round(time.process_time() - start, 2), size, path.name))
        kinds.update((row["kind"], row["verdict"]) for row in advice.plain_table("advice").records())
        for row in advice.plain_table("functions").records():
            totals[row["not_edited"].partition(" (")[0] or ("edited" if row["edits"] else "no edit found")] += 1
            gains.append((round(100 - 100 * row["cycles_after"] / row["cycles"], 1), path.name))
        for fault in faults(program, advice, assembler):
            print(f"{path.name}: {fault}", flush=True)
            totals["faults"] += 1
    print(f"{len(times)} files, {totals['faults']} faults")
    print("functions:", dict(totals))
    print("advice:", dict(sorted(kinds.items())))
    print("largest gains, in percent:", sorted(gains, reverse=True)[:5])
    print("slowest, in CPU seconds and instructions:", sorted(times, reverse=True)[:5])
    print("largest:", sorted(times, key=lambda entry: -entry[1])[:5])
    return 1 if totals["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
