"""Hold the reader to the assembler: `python -m tests.campaigns.agreement [--generated N] [FOLDER...]`.

`check` must find the same in a text, in the object that llvm-mc makes of it, and in llvm-objdump's listing of that.
Each listing of the folders, named NAME.GFX.*, is tried as it is and with a third of its waits deleted. For a generated
kernel, what `insert` writes must also assemble to an object with no error.
"""

import argparse
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tqdm import tqdm

import waitkit as wk
from tests.formats.assembly.odd_assembly import OddKernel
from waitkit.checking.verify import verify
from waitkit.formats.load import load_bytes
from waitkit.support.errors import WaitkitError

_WAIT = re.compile(r"^\ts_wait(?:cnt|_\w+cnt).*\n", re.MULTILINE)
# A disassembly does not state the workgroup's size, so a race between waves is only a gap or a warning there.
# Its warning `barrier` then stands in the place of `barrier-back-off`, which asks for the same wait.
_OF_LDS = {"lds-race", "barrier", "barrier-back-off", "lds-dma"}


def assembled(text, target):
    """None if llvm-mc refuses the text."""
    system = "amdpal" if ".amdgpu_pal_metadata" in text else "amdhsa"
    command = ["llvm-mc-22", f"-triple=amdgcn-amd-{system}", f"-mcpu={target.mcpu}", _wave_option(target)]
    # `.print` writes to standard output too, before the object.
    done = subprocess.run([*command, "-filetype=obj", "-o", "-"], input=text.encode(), capture_output=True, check=False)
    return None if done.returncode else done.stdout[done.stdout.index(b"\x7fELF") :]


def _wave_option(target):
    return f"--mattr=+wavefrontsize{target.wave_size}"


def disassembled(image, target):
    command = ["llvm-objdump-22", "--disassemble", "--syms", _wave_option(target), "-"]
    return subprocess.run(command, input=image, capture_output=True, check=True).stdout


def findings(program):
    """Each with the text's own numbering taken out.

    An alignment's `s_nop` are in the object alone, so none counts,
    and neither does the note on a clause, which they end.
    """
    program = program.listing or program
    ranks = {}
    for function in program.functions:
        lines = [line for _, line, instruction in function.walk() if instruction.opcode.name != "S_NOP"]
        ranks |= {line: rank for rank, line in enumerate(lines)}
    return Counter(
        (found.function, ranks.get(found.line), found.severity, found.rule, found.counter, found.register, found.needed)
        for found in verify(program).findings
        if not (found.severity == "note" and "replayed-clause" in found.message)
    )


def compare(text, mcpu):
    """The findings on the text and a line for each form that has others; None if there is no other form."""
    program = wk.loads(text, mcpu)
    target = program.functions[0].target
    # LLVM has no disassembler for gfx6 and gfx7.
    if target.generation < 8 or (image := assembled(text, target)) is None:
        return None
    expected, differences = findings(program), []
    # A listing has no descriptor to say what mode a kernel runs in.
    forms = {"object": (image, None), "disassembly": (disassembled(image, target), target.mattr)}
    for form, (data, mattr) in forms.items():
        try:
            found = findings(load_bytes(data, form, mcpu, mattr))
        except WaitkitError as error:
            differences.append(f"{error}")
            continue
        text_only, form_only = (
            [key for key in extra if form == "object" or key[3] not in _OF_LDS]
            for extra in (expected - found, found - expected)
        )
        if text_only or form_only:
            differences.append(f"only in the text: {text_only[:3]}; in the {form}: {form_only[:3]}")
    return expected, differences


def without_some_waits(text, seed):
    generator = random.Random(seed)
    return _WAIT.sub(lambda wait: wait[0] * (generator.randrange(3) > 0), text)


def compare_listing(path):
    """The outcome for the listing, and for it with waits deleted."""
    text, mcpu = path.read_text(), path.name.split(".")[1]
    whole = compare(text, mcpu)
    return [whole, compare(without_some_waits(text, path.name), mcpu)] if whole else []


def compare_generated(seed):
    kernel = OddKernel(seed)
    try:
        outcome = compare(kernel.text, kernel.mcpu)
        if outcome is None:
            return Counter(), ["llvm-mc refuses it"]
        program = wk.loads(kernel.text, kernel.mcpu)
        mended = assembled(wk.insert(program).text, program.functions[0].target)
    except WaitkitError as error:
        return Counter(), [f"{error}"]
    if mended is None or verify(load_bytes(mended, "mended")).errors:
        outcome[1].append("what insert writes does not assemble, or has an error")
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--generated", type=int, default=500)
    arguments = parser.parse_args()
    jobs = [("listings", path) for folder in arguments.folders for path in sorted(folder.glob("*.s"))]
    jobs += [("generated kernels", seed) for seed in range(arguments.generated)]
    totals = Counter()
    for kind, job in tqdm(jobs, delay=2, disable=None):
        outcomes = compare_listing(job) if kind == "listings" else [compare_generated(job)]
        differences = [difference for _, found in outcomes for difference in found]
        totals[
            kind, "cannot be assembled or disassembled" if not outcomes else "differ" if differences else "agree"
        ] += 1
        totals[kind, "findings"] += sum(expected.total() for expected, _ in outcomes)
        for difference in differences:
            print(f"{job}: {difference}", flush=True)
    for (kind, what), count in sorted(totals.items()):
        print(f"{kind}: {count:,} {what}")
    return any(what == "differ" for _, what in totals)


if __name__ == "__main__":
    sys.exit(main())
