"""One side of a diff: a program with its verdict, and each of its functions in the form that is aligned."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from typing import TypeVar

from waitkit.analysis.wait_states.function import WaitStates
from waitkit.analysis.wait_states.graph import Site
from waitkit.analysis.wait_states.words import distance
from waitkit.checking.block_effects import Effects
from waitkit.checking.findings import Finding
from waitkit.checking.report import Report, report
from waitkit.checking.unchecked import Unchecked
from waitkit.insertion.assembly.rederive import without_register_waits
from waitkit.insertion.pipeline import Rewrite
from waitkit.insertion.policy.policy import Policy, policy
from waitkit.insertion.record.rows import FunctionRows
from waitkit.isa.counters import BY_NAME
from waitkit.isa.opcodes import LATE_PADDING
from waitkit.isa.waits import depctr_counts
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function, Program
from waitkit.program.source_map import SourceMap
from waitkit.program.tally import Tally, tally
from waitkit.studies.diff.alignment import without_names
from waitkit.studies.diff.changes import LABEL, PADDING, WAIT_STATE, Code, Wait, add_padding
from waitkit.studies.diff.results import GapRow
from waitkit.studies.lds.rewriting import rewrite
from waitkit.studies.llc.output import output_of
from waitkit.support.files import FilePath
from waitkit.support.text import and_more
from waitkit.timing.estimate import Estimate

ALU_HAZARD = "alu-hazard"  # the rule of a field of `s_wait_alu` that the pass does not derive
_ALU_REASON = "it guards a hazard of the ALUs, for which another pass or the author put it there"

ONLY_ADDS = "in assembly the pass only adds waits, so a policy that waits less shows that only on MIR, IR or OpenCL"
UNSAFE_AS_GIVEN = " as given is unsafe, "  # follows the file's name in a note

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")

_SYMBOL = re.compile(r"(?<!\w)@[\w.$]+")  # as MIR spells one
_ALU = frozenset({"salu", "valu"})
_ENCODING = re.compile(r"_(?:e32|e64|gfx\d+|vi|t16|fake16|SADDR|OFFEN|OFFSET|IDXEN|BOTHEN|IMM|SGPR|ec)(?=_|$)")


class Build:
    """A program as it is, or the output on it of the policy `chosen`, or of the pass of `llc`."""

    def __init__(
        self, source: Program, effects: Effects, chosen: Policy | None = None, llc: FilePath | None = None
    ) -> None:
        self._effects: Effects | None = effects
        self.source = source
        self.policy = chosen
        self._run = rewrite(source, chosen) if chosen else None
        self.program = self._run.program if self._run else source.listing or source
        if self._run:
            self._run.forget()
        if llc:
            self.program = output_of(llc, source)
        self.source_of = self.program.source_map.source
        self._source_map = self.program.source_map if source.listing and not chosen else SourceMap()

    @cached_property
    def report(self) -> Report:
        effects, self._effects = self._effects, None  # freed once both sides are checked
        return report(self.program, effects)

    def findings_in(self, function: Function) -> list[Finding]:
        """Return its errors and warnings."""
        findings = self._findings.get(function.name, [])
        return [finding for finding in findings if self._is_within(function, finding.line)]

    def gaps_in(self, function: Function | None) -> list[Unchecked]:
        """Return its gaps, or for None those that belong to no function."""
        if function is None:
            return self._gaps.get(None, [])
        return [gap for gap in self._gaps.get(function.name, []) if self._is_within(function, gap.line)]

    def _is_within(self, function: Function, line: int | None) -> bool:
        """Whether a line belongs to this function and not to a namesake.

        The checker goes by name, and a bundle has a function of one name for each processor.
        """
        namesakes = self._namesakes[function.name]
        above = [namesake for namesake in namesakes if line and namesake.line <= line]
        return function is max(above, key=lambda namesake: namesake.line, default=namesakes[0])

    @cached_property
    def _findings(self) -> dict[str, list[Finding]]:
        findings = (finding for finding in self.report.checked.uses if finding.severity in ("error", "warning"))
        return grouped(findings, lambda finding: finding.function)

    @cached_property
    def _gaps(self) -> dict[str | None, list[Unchecked]]:
        return grouped(self.report.checked.gaps, lambda gap: gap.function)

    @cached_property
    def _namesakes(self) -> dict[str, list[Function]]:
        return grouped(self.program.functions, lambda function: function.name)

    @cached_property
    def possible_fences(self) -> set[tuple[int, str]]:
        """Return the line and counter of each wait that registers alone do not explain."""
        plain = self.program.replace(source_map=self.program.source_map.as_input(), unordered=None)
        left = without_register_waits(Rewrite(plain, policy(), adds=False))
        return {
            (left.source_map.reported_line(line), function.target.counter_name(counter))
            for function in left.functions
            for _, line, instruction in function.walk()
            for counter in instruction.wait or ()
        }

    @property
    def has_waits(self) -> bool:
        return any(instruction.wait for function in self.program.functions for _, _, instruction in function.walk())

    def user_line(self, line: int | None) -> int | None:
        """Return the line under which a line is reported.

        Macros and disassemblies are compared as listings, and reported by the lines of the file.
        """
        return self._source_map.input_line(line)

    def input_line(self, line: int | None) -> int | None:
        """Return the line of the user's file at which a person looks for a line, also if a policy has run."""
        return line and self.program.source_map.reported_line(line)

    def gap_row(self, key: tuple[str, str, str | None], gap: Unchecked) -> GapRow:
        line = gap.line
        return GapRow(*key, self.user_line(line), gap.kind, gap.message, self.source_of(line), self.input_line(line))

    def explained(self, function: Function, code: Code) -> Code:
        """Return the code with the rule, producer and consumer of each wait. This takes a recorded run of the pass."""
        self._run = self._run or Rewrite(self.program, policy(), adds=False)
        rows = FunctionRows(self._run, self._numbers[function])
        causes = {(row.line, row.counter): row for row in rows.waits()}
        self._run.forget()
        place: dict[int | None, int] = {line: index for index, line in enumerate(code.lines)}
        states = cache(lambda: WaitStates(function))
        sites = {
            line: Site(index, position)
            for index, block in enumerate(function.blocks)
            for position, line in enumerate(block.lines)
        }
        waits = []
        for wait in code.waits:
            if wait.rule in (ALU_HAZARD, WAIT_STATE):
                waits.append(_with_hazard(wait, states(), sites[wait.line], place))
                continue
            row = causes[wait.line, wait.counter]
            ends = place.get(row.producer_line), place.get(row.consumer_line)
            waits.append(Wait(wait.line, wait.counter, wait.limit, wait.place, *ends, row.rule, row.reason))
        return code._replace(waits=waits)

    @cached_property
    def _numbers(self) -> dict[Function, int]:
        return {function: number for number, function in enumerate(self.program.functions)}


def _with_hazard(wait: Wait, states: WaitStates, site: Site, place: dict[int | None, int]) -> Wait:
    """Return padding with the producer and the consumer of a hazard that needs it, if there is one."""
    needs = [unmet for unmet in states.needs(site) if wait.counter in unmet.hazard.remedies]
    if not needs:
        return wait
    unmet = min(needs, key=lambda unmet: unmet.present - unmet.needed)
    blocks = states.function.blocks
    producer, consumer = (place.get(blocks[block].lines[at]) for block, at in (unmet.producer, unmet.consumer))
    reason = f"{unmet.hazard.name} needs {distance(unmet.hazard)}"
    return wait._replace(producer=producer, consumer=consumer, reason=reason)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def errors_as_given(source: Program) -> list[str]:
    """Return a note if finished code had errors before a policy ran on it. MIR from before the pass is not judged."""
    if source.format == "mir":
        waits = [
            instruction for function in source.functions for _, _, instruction in function.walk() if instruction.wait
        ]
        if not waits or any(wait.is_soft_wait for wait in waits):
            return []
    given = report(source)
    if given.before_pass or not given.checked.errors:
        return []
    errors = given.checked.errors
    lines = and_more([str(error.line) for error in errors], 1)
    return [f"{source.path}{UNSAFE_AS_GIVEN}with an error on line {lines}; `waitkit check` says why"]


def notes_on_lines(source: Program) -> list[str]:
    generated = source.source_map.generated
    return [f"where an input has no instructions as text, lines count in {generated}"] if generated else []


def unaligned_details(function: Function, code: Code) -> list[object]:
    """Return what the alignment overlooks and is code all the same: hints, idle waits, symbols and branch targets."""
    compared = {*code.lines, *(wait.line for wait in code.waits)}
    others = (text for line, text in code.listing if line not in compared)
    details: list[object] = [text for text in others if not text.lower().startswith(PADDING)]
    details += [_SYMBOL.findall(text) for text in code.texts if "@" in text]
    starts = [bisect_left(code.lines, block.line) for block in function.blocks]
    for index, block in enumerate(function.blocks):
        if targets := sorted(starts[target] for target in block.successors if target != index + 1):
            details.append(targets)
    return details


def _alu_counts(wait: Instruction) -> dict[str, int]:
    is_depctr = wait.opcode.name.startswith("S_WAITCNT_DEPCTR")
    return depctr_counts(wait.immediate) if is_depctr and wait.immediate is not None else {}


def tally_with_alu_waits(estimate: Estimate) -> Tally:
    """Count the waits for ALU hazards too, since a diff lists their changes."""
    function = estimate.function
    waits = [
        (index, limits)
        for index, block in enumerate(function.blocks)
        for instruction in block.instructions
        if instruction.wait is not None
        and not instruction.is_meta(True)
        and (limits := [*instruction.wait.values(), *_alu_counts(instruction).values()])
    ]
    return tally(function, estimate.program.marks_are_meta)._replace(
        waits=len(waits),
        zero_waits=sum(0 in limits for _, limits in waits),
        waits_in_loops=sum(index in function.flow.loop_of for index, _ in waits),
    )


def code_of(function: Function) -> Code:
    """Return a function's code for alignment.

    An instruction's finest key includes what computed its sources, which renaming registers does not change.
    """
    flows: list[int] = []
    shapes: list[str] = []
    names: list[str] = []
    code = Code((flows, shapes, names), [], [], [], [], [])
    writers: dict[int, int] = {}

    def add(line: int, text: str, flow: int, shape: str, name: str, divides: bool) -> None:
        flows.append(flow)
        shapes.append(shape)
        names.append(name)
        code.lines.append(line)
        code.texts.append(text)
        code.divides.append(divides)

    for index, block in enumerate(function.blocks):
        if any(source != index - 1 for source in function.flow.predecessors[index]):
            add(block.line, f"{block.name}:", 0, LABEL, LABEL, True)
            code.listing.append((block.line, f"{block.name}:"))
        for line, instruction in zip(block.lines, block.instructions, strict=True):
            if instruction.is_meta(True):
                continue
            text, shape, name = _described(instruction)
            if instruction.wait is not None:
                counts = [(function.target.counter_name(counter), n) for counter, n in sorted(instruction.wait.items())]
                code.waits.extend(Wait(line, counter, count, len(flows)) for counter, count in counts)
                for field, count in _alu_counts(instruction).items():
                    if (field, count) not in counts:
                        code.waits.append(Wait(line, field, count, len(flows), None, None, ALU_HAZARD, _ALU_REASON))
                if instruction.opcode.name in text and counts:
                    text += "  ; " + " ".join(f"{counter}({count})" for counter, count in counts)
            elif name.lower() in PADDING:
                add_padding(code.waits, Wait(line, name.lower(), 1 + (instruction.immediate or 0), len(flows)))
            elif name not in LATE_PADDING:
                flow = _flow(instruction, shape, writers)
                add(line, text, flow, shape, name, instruction.opcode.family not in _ALU)
            code.listing.append((line, text))
    return code


@cache
def _plain_name(opcode: str) -> str:
    return _ENCODING.sub("", opcode)


@lru_cache(1 << 13)
def _described(instruction: Instruction) -> tuple[str, str, str]:
    """Return an instruction's text for a reader, its text without names, and its opcode without the encoding."""
    name, text = _plain_name(instruction.opcode.name), " ".join(instruction.text.split())
    is_labelled = "branch" in instruction.opcode.traits
    return " ".join(instruction.brief.split()), name if is_labelled else without_names(text.lower()), name


def _flow(instruction: Instruction, shape: str, writers: dict[int, int]) -> int:
    explicit = [operand for operand in instruction.operands if operand.units and not operand.implicit]
    flow = hash((shape, *[writers.get(operand.reads.bit_length(), 0) for operand in explicit if operand.reads]))
    for operand in explicit:
        if units := operand.writes:
            for unit in range((units & -units).bit_length(), units.bit_length() + 1):
                writers[unit] = flow
    return flow


class Costs:
    """The modelled cycles of each counter of each wait: its stall, and its share of the issue slot."""

    def __init__(self, estimate: Estimate) -> None:
        found, blocks = estimate.breakdown, estimate.function.blocks
        self._stalls: dict[tuple[int, int | None], float] = defaultdict(float)
        self._issue: dict[int, float] = defaultdict(float)
        self._state: dict[int, float] = defaultdict(float)  # the cycles of one state of padding
        for ((block, position), counter, _), cycles in found.stalls.items():
            self._stalls[blocks[block].lines[position], counter] += cycles
        for (block, position), cycles in found.cycles.items():
            instruction = blocks[block].instructions[position]
            if counts := instruction.wait is not None and (_alu_counts(instruction) or instruction.wait):
                stalled = found.stalled.get((block, position), 0.0)
                self._issue[blocks[block].lines[position]] = (cycles - stalled) / len(counts)
            elif _plain_name(instruction.opcode.name).lower() in PADDING:
                self._state[blocks[block].lines[position]] = cycles / (1 + (instruction.immediate or 0))

    def issue(self, wait: Wait | None) -> float:
        return self._issue[wait.line] + self._state[wait.line] * (wait.limit or 0) if wait else 0.0

    def of(self, wait: Wait | None) -> float:
        return self._stalls[wait.line, BY_NAME.get(wait.counter)] + self.issue(wait) if wait else 0.0
