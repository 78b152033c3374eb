"""Does `insert` mend listings whose padding is gone, and does `rederive` keep what they need?

`python -m tests.campaigns.wait_state_insertion FILE...` holds each output to `llvm-mc` and to the checker.
"""

import re
import sys
from collections import Counter

import waitkit as wk
from tests.oracle.llc import run
from waitkit.insertion.assembly.spans import address_sequences

_PADDING = re.compile(r"(?m)^\s*(?:s_nop|v_nop|s_waitcnt_depctr|s_wait_alu(?!.*(?:va_vdst|vm_vsrc)))\b.*\n")


def _hazards(program):
    findings = wk.check(program).reports[0].checked.findings
    return sum(finding.rule == "wait-state" and finding.severity != "note" for finding in findings)


def _pads_an_address(program):
    lines = (line for function in program.functions for span in address_sequences(function) for line in span)
    return any(_PADDING.match(program.lines[line - 1] + "\n") for line in lines)


def main(paths):
    totals = Counter()
    for path in paths:
        program = wk.load(path)
        if _pads_an_address(program):
            totals["left out, as an offset counts the padding's bytes"] += 1
            continue
        bare = wk.loads(_PADDING.sub("", program.text))
        # llvm-mc 22 cannot read all that a newer LLVM writes, and such a listing spells its target in another way.
        triple = re.search(r'\.amdgcn_target "(amdgcn-.*?)--', program.text)
        totals["files"] += 1
        totals["padding as compiled"] += len(_PADDING.findall(program.text))
        for name, output in (("from none", wk.insert(bare)), ("rederived", wk.insert(program, rederive=True))):
            if triple:
                run(["llvm-mc-22", f"-triple={triple[1]}", f"-mcpu={program.mcpu}", "-filetype=null"], output.text)
                totals["assembled"] += 1
            totals[f"padding {name}"] += len(_PADDING.findall(output.text))
            if left := _hazards(wk.loads(output.text)):
                totals["hazards left"] += left
                print(path, name, left)
    print(dict(totals))
    return int(bool(totals["hazards left"]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
