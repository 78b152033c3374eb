"""Small random kernels, and a search of every interleaving of their waves, which shares no code with the proof.

Each lane touches the dword after its neighbour's, so a wave's access is one cell of LDS. An operation stays in flight
until a wait forces it out; finishing sooner could only remove a race.
"""

import operator
import random
import re
from itertools import combinations, product

import waitkit as wk
from waitkit.isa.waits import SPLIT_OPCODES, spell

MOST_TRIPS = 6


class Kernel:
    """s1 is the wave's number, s2 a trip count, s3 a flag, and s9 a flag of each wave's own.

    s4 is a ring's offset, and s5 counts the trips so far.
    """

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.mcpu = pick.choice(["gfx942", "gfx1250"])
        self.is_split = self.mcpu == "gfx1250"
        self.waves, self.ring = pick.choice([2, 2, 3]), pick.choice([1, 2, 3])
        self.wave_size = 32 if self.is_split else 64
        self.labels = 0
        add = "v_add_nc_u32" if self.is_split else "v_add_u32"
        self.address = f"{add} v2, s6, v1"
        self.lines = ["v_readfirstlane_b32 s1, v0", f"s_lshr_b32 s1, s1, {self.wave_size.bit_length() - 1}"]
        self.lines += [f"v_and_b32 v1, {self.wave_size - 1}, v0", "v_lshlrev_b32 v1, 2, v1"]
        self.lines += ["s_mov_b32 s4, 0", "s_mov_b32 s5, 0", "v_readfirstlane_b32 s9, v9"]
        late = pick.choice([None, None, 1, 0])
        self.lines += self.statements(0, 4)
        if late is not None:
            self.lines += self.skipped(f"s_cmp_lg_u32 s1, {late}", self.barrier())
        if pick.random() < 0.1:
            self.lines += self.skipped("s_cmp_lg_u32 s1, 1", ["s_endpgm"])
        if pick.random() < 0.8:
            loop = self.loop()
            if pick.random() < 0.2:  # the first wave has a copy of its own
                own, end = [line.replace(".L", ".Lown") for line in loop], self.label()
                loop = [*self.skipped("s_cmp_lg_u32 s1, 0", [*own, f"s_branch {end}"]), *loop, f"{end}:"]
            self.lines += loop
        if late is not None and pick.random() < 0.8:
            self.lines += self.skipped(f"s_cmp_eq_u32 s1, {late}", self.barrier())
        self.lines += [*self.statements(0, 4), "s_endpgm"]

    def label(self):
        self.labels += 1
        return f".L{self.labels}"

    def skipped(self, test, body):
        label = self.label()
        return [test, f"s_cbranch_scc1 {label}", *body, f"{label}:"]

    def barrier(self, between=()):
        return ["s_barrier_signal -1", *between, "s_barrier_wait -1"] if self.is_split else [*between, "s_barrier"]

    def wait(self, counter, count):
        if self.is_split:
            return [f"s_wait_{'dscnt' if counter == 'lds' else 'asynccnt'} {count}"]
        return [f"s_waitcnt {'lgkmcnt' if counter == 'lds' else 'vmcnt'}({count})"]

    def loop(self):
        label = self.label()
        step = ["s_add_u32 s5, s5, 1", "s_add_u32 s4, s4, 1024", f"s_cmp_eq_u32 s4, {1024 * self.ring}"]
        step += ["s_cselect_b32 s4, 0, s4", f"s_cmp_lt_u32 s5, {self.random.choice(['s2', 's2', 2, 3])}"]
        return [f"{label}:", *self.statements(2, 7), *step, f"s_cbranch_scc1 {label}"]

    def access(self):
        pick = self.random.choice
        lines = [pick([f"s_xor_b32 s6, s1, {pick([0, 0, 1, 2])}", "s_mov_b32 s6, s1"]), "s_lshl_b32 s6, s6, 8"]
        ahead = [f"s_add_u32 s7, s4, {1024 * self.random.randrange(self.ring)}", f"s_cmp_lt_u32 s7, {1024 * self.ring}"]
        ahead += [f"s_cselect_b32 s8, 0, {1024 * self.ring}", "s_sub_u32 s7, s7, s8"]
        parity = [f"s_add_u32 s7, s5, {pick([0, 1])}", "s_and_b32 s7, s7, 1", "s_lshl_b32 s7, s7, 10"]
        lines += [*pick([ahead, ahead, parity, [f"s_mov_b32 s7, {pick([0, 1024])}"]]), "s_add_u32 s6, s6, s7"]
        read, write = ("ds_load_b32", "ds_store_b32") if self.is_split else ("ds_read_b32", "ds_write_b32")
        copy = ["s_mov_b32 m0, s6", "s_nop 0", "global_load_lds_dword v[4:5], off"]
        copy = [self.address, "global_load_async_to_lds_b32 v2, v[4:5], off"] if self.is_split else copy
        reads = [self.address, f"{read} v3, v2"]
        return lines + pick(
            [reads, reads, copy, copy, [self.address, f"{write} v2, v6"], [self.address, "ds_add_u32 v2, v6"]]
        )

    def statements(self, least, most, is_nested=False):
        pick, lines = self.random.choice, []
        for _ in range(self.random.randint(least, most)):
            kind = self.random.randrange(7 if is_nested else 12)
            if kind < 4:
                lines += self.access()
            elif kind < 6:
                lines += self.wait(pick(["lds", "copy"]), pick([0, 0, 1, 2]))
            elif kind == 6:
                lines += [
                    pick(["ds_swizzle_b32 v7, v6", "global_load_b32 v7, v[4:5], off"]).replace(
                        "load_b32", "load_b32" if self.is_split else "load_dword"
                    )
                ]
            elif kind < 10:
                lines += self.wait("lds", 0) * pick([0, 1, 1]) + self.wait("copy", pick([0, 1])) * pick([0, 1])
                lines += self.barrier(self.statements(0, 1, is_nested=True))
            elif kind == 10:
                lines += self.skipped(f"s_cmp_{pick(['eq', 'lg'])}_u32 s1, {pick([0, 1])}", self.statements(1, 3, True))
            elif kind == 11 and self.random.random() < 0.3:
                lines += self.skipped("s_cmp_eq_u32 s9, 0", self.statements(1, 3, is_nested=True))
            else:
                body = self.statements(1, 2, is_nested=True) + self.barrier() * pick([0, 1])
                lines += self.skipped(f"s_cmp_{pick(['eq', 'lg'])}_u32 s3, 0", body)
        return lines

    def judge(self, lines):
        """The races and the gaps in LDS that `check` reports."""
        result = wk.check(wk.loads("\n".join(lines), self.mcpu), workgroup_size=self.waves * self.wave_size)
        checked = result.reports[0].checked
        races = [error for error in checked.errors if error.rule == "lds-race"]
        return races, [gap for gap in checked.gaps if gap.kind.startswith("lds-")]


def with_printed_fixes(lines, races):
    lines = list(lines)
    for line, fix in sorted({(race.fix_line, race.fix) for race in races}, reverse=True):
        lines[line - 1 : line - 1] = fix.splitlines()
    return lines


def with_fixes(lines, races, target):
    """The lines with each fix as it would be printed."""
    lines = list(lines)
    is_split = target.has("split-counters")
    for edit in sorted({edit.line: edit for race in races for edit in race.fix}.values(), reverse=True):
        waits = [f"{SPLIT_OPCODES[counter].lower()} {count}" for counter, count in edit.waits.items()]
        waits = waits if is_split or not waits else [f"s_waitcnt {spell(edit.waits, target)}"]
        barrier = ["s_barrier_signal -1", "s_barrier_wait -1"] if is_split else ["s_barrier"]
        lines[edit.line - 1 : edit.line - 1] = waits + barrier * edit.barriers
    return lines


ARITHMETIC = {
    "s_add_u32": operator.add,
    "s_sub_u32": operator.sub,
    "s_xor_b32": operator.xor,
    "s_and_b32": operator.and_,
    "s_lshl_b32": operator.lshift,
    "v_add_u32": operator.add,
    "v_add_nc_u32": operator.add,
    "s_mov_b32": int,
}
COMPARISONS = {"s_cmp_eq_u32": operator.eq, "s_cmp_lg_u32": operator.ne, "s_cmp_lt_u32": operator.lt}
ACCESSES = {
    "ds_read_b32": ("lds", "read", "v2"),
    "ds_load_b32": ("lds", "read", "v2"),
    "ds_write_b32": ("lds", "write", "v2"),
    "ds_store_b32": ("lds", "write", "v2"),
    "ds_add_u32": ("lds", "atomic", "v2"),
    "global_load_lds_dword": ("copy", "write", "m0"),
    "global_load_async_to_lds_b32": ("copy", "write", "v2"),
    "ds_swizzle_b32": ("lds", None, None),
    "global_load_dword": ("copy", None, None),
}


def run_wave(lines, wave, trips, flag):
    """Each step of one wave: what is in flight after it, and how many barriers it has signalled and passed."""
    held = {"s1": wave, "s2": trips, "s3": flag & 1, "s9": flag >> wave + 1 & 1, "v1": 0}
    queues, signalled, passed, scc = {"lds": [], "copy": []}, 0, 0, False
    steps, line = [((), 0, 0)], 4  # the first lines only compute s1 and v1
    while lines[line] != "s_endpgm":
        text = lines[line]
        name, *words = text.replace(",", "").split()
        numbers = [held.get(word, int(word) if word.isdigit() else None) for word in words]
        line += 1
        if name in ARITHMETIC:
            held[words[0]] = ARITHMETIC[name](*numbers[1:])
        elif name in COMPARISONS:
            scc = COMPARISONS[name](*numbers)
        elif name == "s_cselect_b32":
            held[words[0]] = numbers[1 if scc else 2]
        elif name == "s_branch" or (name == "s_cbranch_scc1" and scc):
            line = lines.index(f"{words[0]}:")
        elif name in ACCESSES:
            stream, kind, register = ACCESSES[name]
            queues[stream].append(kind and (line, stream, kind, held[register]))
        for counter, count in re.findall(r"(vm|lgkm|ds|async)cnt[ (](\w+)", text) if "cnt" in text else ():
            queue = queues["lds" if counter in ("lgkm", "ds") else "copy"]
            del queue[: max(len(queue) - int(count, 0), 0)]
        for action in {"s_barrier": "sp", "s_barrier_signal": "s", "s_barrier_wait": "p"}.get(name, "-"):
            signalled, passed = signalled + (action == "s"), passed + (action == "p")
            step = tuple(filter(None, queues["lds"] + queues["copy"])), signalled, passed
            if step != steps[-1]:
                steps.append(step)
    return [*steps, ((), float("inf"), passed)]  # a wave that has ended holds no barrier up


def conflict(a, b):
    is_replicated = a[0] == b[0]
    return a[3] == b[3] and not is_replicated and ("write" in (a[2], b[2]) or a[2] != b[2])


def racing_lines(lines, waves):
    """The pairs of lines whose conflicting accesses are in flight together in some interleaving."""
    found = set()
    text = "\n".join(lines)
    used = ("s3" in text) | ("s9, 0" in text) * ((1 << waves) - 1 << 1)
    flags = {flag & used for flag in range(2 << waves)}
    for trips, flag in product(range(1, MOST_TRIPS + 1) if "s2" in text else [1], flags):
        runs = [run_wave(lines, wave, trips, flag) for wave in range(waves)]
        pending = [(0,) * waves]
        seen, together = set(pending), set()
        while pending:
            state = pending.pop()
            steps = [run[at] for run, at in zip(runs, state, strict=True)]
            together.update(combinations((step[0] for step in steps if step[0]), 2))
            released = min(step[1] for step in steps)
            for wave, at in enumerate(state):
                if at + 1 < len(runs[wave]) and runs[wave][at + 1][2] <= released:
                    after = (*state[:wave], at + 1, *state[wave + 1 :])
                    if after not in seen:
                        seen.add(after)
                        pending.append(after)
        pairs = {pair for ours, theirs in together for pair in product(ours, theirs)}
        pairs |= {(a, b) for run in runs for step in run for a, b in combinations(step[0], 2) if a[1] != b[1]}
        found |= {frozenset((a[0], b[0])) for a, b in pairs if conflict(a, b)}
    return found


def compare(seed):
    """For a kernel, and for it again with its fixes: the verdict, or in capitals how the two disagree."""
    kernel = Kernel(seed)
    lines, results = kernel.lines, []
    for _ in range(2):
        races, gaps = kernel.judge(lines)
        truth = racing_lines(lines, kernel.waves)
        if any(frozenset((race.producer_line, race.line)) not in truth for race in races):
            return [*results, "FALSE RACE"]
        if truth and not races and not gaps:
            return [*results, "MISSED RACE"]
        if results and races:
            return [*results, "FIX LEAVES A RACE"]
        results.append("race" if races else f"not proved, {'a race' if truth else 'safe'}" if gaps else "safe")
        if not races:
            break
        if not all(race.fix for race in races):
            reason = min(race.message.partition("; ")[2] for race in races if not race.fix)
            return [f"race without a fix: {reason or 'NO REASON'}"]
        if gaps:
            return ["race, and gaps that its fixes leave"]
        lines = with_printed_fixes(lines, races)
    return results
