"""One function under advice, and what a piece of advice is."""

from collections import Counter as Counted
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from waitkit.analysis.outstanding import Outstanding
from waitkit.analysis.walks import Site
from waitkit.checking.block_effects import Effects, Steps
from waitkit.checking.function_scan import Survey
from waitkit.checking.solver import Proof, Violation
from waitkit.insertion.record.explain import shown
from waitkit.insertion.record.rows import WaitRow
from waitkit.isa import waits
from waitkit.isa.counters import BY_NAME, Counter, Counts
from waitkit.program.instruction import PRIVATE, Instruction
from waitkit.program.model import Block, Function, Program
from waitkit.studies.advice.patches import Addition, Patch, patched
from waitkit.support.text import and_more
from waitkit.timing.estimate import Estimate
from waitkit.timing.what_if import with_code

Kind = Literal[
    "weaker-count",
    "needless-wait",
    "later-wait",
    "needless-barrier",
    "uneven-arms",
    "load-order",
    "no-prefetch",
    "scalar-load",
    "flat-access",
    "dma-alias",
    "spill",
    "bank-conflict",
]

# A saving below this share of the function's cycles is far inside the model's error.
_LEAST_SHARE = 0.001
# Each is tried in several ways, and every try is a proof and a simulation.
_MOST_WAITS = 12
_MOST_LINES_NAMED = 4
# These belong to the instruction after them, so no wait goes in between.
_LEADING = ("S_DELAY_ALU", "S_CLAUSE")


class Proposal(NamedTuple):
    kind: Kind
    line: int
    action: str
    reason: str
    saved_cycles: float
    producer_line: int | None = None  # the instruction that is the cause, if that is another
    patch: Patch | None = None  # of an edit, which is proved


class Stalling(NamedTuple):
    """One counter of a wait that stalls."""

    site: Site
    wait: Instruction
    counter: Counter
    row: WaitRow


def before_leaders(block: Block, position: int) -> int:
    """Return the place for a wait that the instruction at a position needs."""
    while position and block.instructions[position - 1].opcode.name in _LEADING:
        position -= 1
    return position


class Kernel:
    def __init__(self, program: Program, modelled: Estimate, wait_rows: Sequence[WaitRow], effects: Effects) -> None:
        self.program = program
        self.function = modelled.function
        self.modelled = modelled
        self.wait_rows = [row for row in wait_rows if not self._drains_everything(self.at(self.site_of[row.line]))]
        self.effects = effects
        self.least_saving = max(1.0, _LEAST_SHARE * modelled.cycles)

    def _drains_everything(self, wait: Instruction) -> bool:
        """Such a wait has no count to change, and is a fence on every counter, whatever its operand says."""
        name = wait.opcode.name.removesuffix("_soft")
        return name == "S_WAIT_IDLE" or (name == "S_WAITCNT" and self.function.target.has("split-counters"))

    @cached_property
    def outstanding(self) -> Outstanding:
        return Outstanding(self.function)

    @cached_property
    def site_of(self) -> dict[int, Site]:
        blocks = enumerate(self.function.blocks)
        return {line: (index, at) for index, block in blocks for at, line in enumerate(block.lines)}

    @cached_property
    def stalling(self) -> list[Stalling]:
        """The waits that stall longest, longest first, with the counters that hold them up."""
        stalled: dict[tuple[int, Counter], float] = {}
        for stall, cycles in self.modelled.breakdown.stalls.items():
            key = self.line_at(stall.wait), stall.counter
            stalled[key] = stalled.get(key, 0.0) + cycles
        rows = {(row.line, BY_NAME[row.counter]): row for row in self.wait_rows}
        # Waits in a row are one step to the model, which puts their stall on the first.
        longest = [key for key in sorted(stalled, key=lambda key: -stalled[key]) if stalled[key] >= self.least_saving]
        found = []
        for first, counter in longest[:_MOST_WAITS]:
            index, start = self.site_of[first]
            block = self.function.blocks[index]
            for position in range(start, len(block.lines)):
                if (wait := block.instructions[position]).wait is None:
                    break
                if row := rows.get((block.lines[position], counter)):
                    found.append(Stalling((index, position), wait, counter, row))
        return found

    def at(self, site: Site) -> Instruction:
        return self.function.blocks[site[0]].instructions[site[1]]

    def line_at(self, site: Site) -> int:
        return self.function.blocks[site[0]].lines[site[1]]

    def with_count(self, wait: Instruction, counter: Counter, count: int | None) -> Instruction | None:
        """Return a wait with another count on one counter, or with none. None is left if it waits for nothing else."""
        counts = {other: old for other, old in (wait.wait or {}).items() if other != counter}
        if count is not None and count < self.function.target.limits[counter]:
            counts[counter] = count
        return self._built(wait.opcode.name.removesuffix("_soft"), counts) if counts else None

    def new_wait(self, counter: Counter, count: int) -> Instruction:
        target = self.function.target
        return self._built(waits.opcode_for(counter, target), {counter: min(count, target.limits[counter] - 1)})

    def _built(self, opcode: str, counts: Counts) -> Instruction:
        target = self.function.target
        if len(counts) == 1 and opcode != "S_WAITCNT":
            opcode = waits.opcode_for(next(iter(counts)), target)
        return self.program.syntax.build(opcode, (waits.encode(opcode, counts, target),), target)

    def errors(self, function: Function) -> list[Violation]:
        """Return what the proof of the counters finds wrong in a changed function. The rest of the check is slower."""
        steps = Steps(function, Survey(function, self.program.format == "asm"), self.effects)
        violations = Proof(steps, [0], from_caller=not function.is_kernel).violations
        return [violation for violation in violations if violation.demand.rule.severity == "error"]

    def mending(self, function: Function) -> Patch:
        """Return the waits that a changed function lacks, each just before the instruction that needs it."""
        added = []
        for error in self.errors(function):
            index, block = error.node[0], function.blocks[error.node[0]]
            position = before_leaders(block, error.position)
            before = block.lines[position] if position < len(block.lines) else None
            added.append(Addition(index, before, self.new_wait(error.queue.counter, error.place - 1)))
        return Patch({}, added)

    def mended(self, patch: Patch) -> Function:
        function = patched(self.function, patch)
        return patched(function, self.mending(function))

    def is_spill(self, line: int, instruction: Instruction) -> bool:
        """MIR names the stack slot, and llc's assembly has a comment."""
        if instruction.opcode.family not in ("scratch", "buffer"):
            return False
        if instruction.accesses:
            return all(access.space == PRIVATE and "%stack." in (access.base or "") for access in instruction.accesses)
        return self.program.lines[line - 1].rstrip().endswith(("Folded Spill", "Folded Reload"))

    def saving(self, patch: Patch) -> float:
        return self.saving_of(patched(self.function, patch))

    def saving_of(self, function: Function) -> float:
        return self.modelled.cycles - with_code(self.modelled, function).cycles

    def first_user(self, stalling: Stalling) -> Site | None:
        """Return the instruction whose registers set a wait's count, if registers did."""
        row = stalling.row
        return self.site_of.get(row.consumer_line or 0) if row.rule in ("raw", "waw") and row.producer_line else None

    def quoted(self, instruction: Instruction) -> str:
        return f"`{shown(instruction, self.function, self.program.format == 'asm')}`"

    def spelled(self, counter: Counter, count: int) -> str:
        return waits.spell({counter: count}, self.function.target)

    def place_of(self, addition: Addition) -> str:
        block, reported = self.function.blocks[addition.block], self.program.source_map.reported_line
        if addition.before:
            return f"before line {reported(addition.before)}"
        return f"after line {reported(block.lines[-1] if block.lines else block.line)}"

    def is_in_expansion(self, patch: Patch) -> bool:
        """Whether a patch is at a line of the input that stands for several instructions, as a macro's call does."""
        input_line = self.program.source_map.input_line
        counts = Counted(map(input_line, self.site_of))
        return any(counts[own] > 1 for own in filter(None, map(input_line, patch.lines)))

    def named(self, sites: Iterable[Site]) -> str:
        """Return `lines 12, 13 (kernel.py:7)`, with lines counted in the user's file."""
        source_map = self.program.source_map
        own = sorted({self.line_at(site) for site in sites})
        lines = list(dict.fromkeys(str(source_map.reported_line(line)) for line in own))
        sources = list(dict.fromkeys(source.brief for line in own if (source := source_map.source(line))))
        text = f"line{'s' if len(lines) > 1 else ''} {and_more(lines, _MOST_LINES_NAMED)}"
        return f"{text} ({and_more(sources, _MOST_LINES_NAMED)})" if sources else text
