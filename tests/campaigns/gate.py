"""The gate on a real library.

python -m tests.campaigns.gate commits OLD NEW     no unchanged finding of two checkouts is new
python -m tests.campaigns.gate deletion FOLDER N   N needed waits, deleted among known findings, each fail the gate
python -m tests.campaigns.gate exchange FOLDER N   so does each when a wait of the same text is put back elsewhere

A seed may follow N.
"""

import random
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import waitkit as wk
from waitkit.checking.block_effects import Effects
from waitkit.checking.context import FunctionContext
from waitkit.checking.findings import line_at
from waitkit.checking.verify import verify
from waitkit.studies.diff.alignment import align
from waitkit.studies.diff.sides import code_of


def commits(old, new, baseline):
    """A finding is unchanged if its consumer and producer are aligned with those of an old one, with equal shapes."""
    wk.check(old, write_baseline=baseline, executor=1)
    tally = Counter()
    for report in wk.check(new, baseline=baseline, other_checkout=True, executor=1).reports:
        before, after = wk.load(Path(old, Path(report.path).relative_to(new))), wk.load(report.path)
        moved = {}
        for functions in zip(before.functions, after.functions, strict=True):
            ours, theirs = map(code_of, functions)
            pairs = align(ours.keys, theirs.keys).partner.items()
            moved |= {ours.lines[a]: theirs.lines[b] for a, b in pairs if ours.keys[1][a] == theirs.keys[1][b]}
        old_uses, new_uses = verify(before).uses, verify(after).uses
        unchanged = {(moved.get(use.line), moved.get(use.producer_line), use.rule) for use in old_uses}
        by_line = {(use.line, use.rule) for use in old_uses}
        for use in new_uses:
            is_unchanged = (use.line, use.producer_line, use.rule) in unchanged
            tally["unchanged" if is_unchanged else "changed"] += 1
            tally["unchanged, on another line"] += is_unchanged and (use.line, use.rule) not in by_line
        for use in report.checked.uses:
            is_unchanged = (use.line, use.producer_line, use.rule) in unchanged
            tally["unchanged, shown as new" if is_unchanged else "changed, shown as new"] += 1
            if is_unchanged:
                print(f"{report.place(use.line)}: {use.message}")
    return tally


def _exposed(program):
    """For each line and counter, the registers in flight there on a path that runs, if no finding is fixed."""
    found = {}
    for function in program.functions:
        proof = FunctionContext(program, function, Effects(), assumes_fixes=False).narrowed
        for violation in proof.violations:
            if violation.demand.rule.severity == "error":
                key = line_at(proof.function.blocks[violation.node[0]], violation.position), violation.queue.counter
                found[key] = found.get(key, 0) | violation.in_flight[violation.queue][0] & violation.demand.bits
    return found


def deletion(programs, trials, folder, seed=0):
    """Delete waits until `trials` of them were needed: without it, an instruction meets one more register in flight."""
    chance, tally, known = random.Random(seed), Counter(), {}
    while tally["needed"] < trials:
        index = chance.randrange(len(programs))
        program, baseline = programs[index], Path(folder, f"{index}.json")
        if index not in known:
            wk.check(program, write_baseline=baseline)
            assert wk.check(_without(program, None), baseline=baseline).safe, "the gate fails with no change"
            known[index] = _exposed(program)
        line = chance.choice([line for own in program.functions for _, line, code in own.walk() if code.wait])
        mutant = _without(program, line)
        is_needed = any(bits & ~known[index].get(key, 0) for key, bits in _exposed(mutant).items())
        verdict = wk.check(mutant, baseline=baseline).verdict
        kind = "needed" if is_needed else "not needed by a register"
        tally.update([kind, f"{kind}: {verdict}"])
        if is_needed and verdict != "unsafe":
            print(f"{program.path}: line {line} is missed", flush=True)
    return tally


def _without(program, line):
    text = "\n".join("" if number == line else row for number, row in enumerate(program.lines, 1))
    return wk.loads(text, program.mcpu).replace(path=program.path)


def _repeated_waits(program):
    """The lines of each wait that stands more than once before the same opcode."""
    alike = defaultdict(list)
    code = [(line, instruction) for own in program.functions for _, line, instruction in own.walk()]
    for (line, wait), (_, following) in pairwise(code):
        if wait.wait:
            alike[wait.text, following.opcode.name].append(line)
    return [lines for lines in alike.values() if len(lines) > 1]


def exchange(programs, trials, folder, seed=0):
    """Write a baseline without one wait, and check the code that has that wait and lacks another like it."""
    chance, tally, baseline = random.Random(seed), Counter(), Path(folder, "exchange.json")
    candidates = [(program, repeated) for program in programs if (repeated := _repeated_waits(program))]
    while tally["exchanged"] < trials:
        program, repeated = chance.choice(candidates)
        lines = chance.choice(repeated)
        old, new = (_without(program, line) for line in chance.sample(lines, 2))
        known = _exposed(old)
        if any(bits & ~known.get(key, 0) for key, bits in _exposed(new).items()):
            wk.check(old, write_baseline=baseline)
            assert wk.check(old, baseline=baseline).safe, "the gate fails with no change"
            tally.update(["exchanged", wk.check(new, baseline=baseline).verdict])
    return tally


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1] == "commits":
            print(commits(sys.argv[2], sys.argv[3], Path(scratch, "baseline.json")))
        else:
            listings = map(wk.load, sorted(Path(sys.argv[2]).rglob("*.co")))
            loaded = (wk.loads(listing.text, listing.mcpu).replace(path=listing.path) for listing in listings)
            campaign, (trials, *seed) = (
                {"deletion": deletion, "exchange": exchange}[sys.argv[1]],
                map(int, sys.argv[3:]),
            )
            print(campaign([program for program in loaded if verify(program).errors], trials, scratch, *seed))
