"""A finding is a value. Its lines stay numbers, and it becomes a sentence only when it is shown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from waitkit.analysis.inlining import Piece
from waitkit.analysis.walks import Site
from waitkit.checking.rules import Rule, Severity
from waitkit.isa.counters import STORE, VA_VDST, VM_VSRC, Counter
from waitkit.isa.processors import Target
from waitkit.program.instruction import mnemonic
from waitkit.program.model import Block, Function

Translate = Callable[[int], int | None]  # from a line of the checked text to the line that a reader should see


class Sentence(NamedTuple):
    """The parts of a message.

    The template may use `{consumer}`, `{producer}`, `{register}`, and `origin` either as `{origin}`, a line of the
    checked text, or as `{input_line}`, which already counts in the user's file.
    """

    template: str
    consumer: str
    producer: str  # without its line
    origin: int | None = None


class Location(NamedTuple):
    """Where an instruction of assembly stands in a Program. Unlike a line, it tells a macro's instructions apart."""

    function: int | None  # an index, or None for the function of the finding
    block: int
    position: int


class SharedWait(NamedTuple):
    """A wait before an earlier instruction at fault, or before this one, that fixes this finding too."""

    before: Location
    needed: int
    fix: str


class FindingKey(NamedTuple):
    """What makes two findings the same hazard."""

    function: str
    line: int
    rule: str
    counter: str | None
    register: str | None
    fix_before: int | None = None


class FindingRow(NamedTuple):
    """A finding as a row of a table."""

    function: str
    block: str
    line: int
    severity: Severity
    rule: str
    counter: str | None
    register: str | None
    producer_line: int | None
    needed: int | None
    fix: str
    fix_line: int
    path: tuple[int, ...]
    message: str
    distance: int | None
    uses: int


class Finding(NamedTuple):
    function: str
    block: str
    line: int
    severity: Severity
    rule: str
    counter: str | None
    register: str | None
    producer_line: int | None  # None for an operation of the caller
    needed: int | None  # the weakest count on `counter` that fixes it, just before `fix_line`
    fix: str  # the instructions to put there, one a line
    path: tuple[int, ...]  # lines: the producer, the start of each block entered, the consumer
    sentence: Sentence
    consumer_at: Location | None = None
    producer_at: Location | None = None
    distance: int | None = None  # in instructions, from the producer to the consumer
    producer_kind: str | None = None  # the family of its opcode, or "matrix"
    shared_wait: SharedWait | None = None
    registers_at_fault: int = 1  # more than `register` names, where older operations are in flight too
    missing_states: int = 0  # of a hazard that distance guards
    uses: int = 1  # the instructions at fault that `fix` covers: this one, and later ones of its block
    fix_before: int | None = None  # where the fix need not stand at `line`, as for a race
    racing_pairs: int = 0  # of accesses to LDS, which the fix of a race would order

    @property
    def fix_line(self) -> int:
        return self.fix_before or self.line

    @property
    def key(self) -> FindingKey:
        return FindingKey(self.function, self.line, self.rule, self.counter, self.register, self.fix_before)

    @property
    def message(self) -> str:
        """The sentence, with the lines of the text that was checked."""
        return self.message_with(lambda line: line)

    def message_with(self, translate: Translate) -> str:
        """Return the sentence with each line that it mentions translated."""
        sentence = self.sentence
        producer_line = self.producer_line and translate(self.producer_line)
        message = sentence.template.format(
            consumer=sentence.consumer,
            producer=f"{sentence.producer} on line {producer_line}" if producer_line else sentence.producer,
            register=self.register,
            origin=translate(sentence.origin) if sentence.origin and self._has_origin_line else None,
            input_line=sentence.origin,
        )
        return message if self.uses == 1 else f"{message} (the first of {self.uses:,} uses that lack one wait)"

    def renumbered(self, translate: Callable[[int], int]) -> Finding:
        """Return the same finding in another text."""
        origin = self.sentence.origin
        return self._replace(
            line=translate(self.line),
            producer_line=self.producer_line and translate(self.producer_line),
            fix_before=self.fix_before and translate(self.fix_before),
            path=tuple(map(translate, self.path)),
            sentence=self.sentence._replace(origin=translate(origin) if origin and self._has_origin_line else origin),
        )

    def row(self) -> FindingRow:
        return FindingRow(*(getattr(self, column) for column in FindingRow._fields))

    @property
    def _has_origin_line(self) -> bool:
        return "{origin}" in self.sentence.template


def folded(findings: Iterable[Finding]) -> list[Finding]:
    """Return one finding for each missing wait: the first of those that share it, with the count that fixes all."""
    kept: list[Finding] = []
    index_of: dict[tuple[str, str | None, Location], int] = {}
    for finding in findings:
        index, wait = len(kept), finding.shared_wait
        if wait:
            index = index_of.setdefault((finding.function, finding.counter, wait.before), index)
        if wait is None or index == len(kept):
            kept.append(finding)
            continue
        first = kept[index]
        if wait.needed < (first.needed or 0):
            first = first._replace(needed=wait.needed, fix=wait.fix)
        kept[index] = first._replace(uses=first.uses + 1)
    return kept


def wait_instruction(counter: Counter, count: int, target: Target) -> str:
    name = target.counter_name(counter)
    if counter in (VA_VDST, VM_VSRC):
        return f"s_wait_alu depctr_{name}({count})"
    if target.has("split-counters"):
        return f"s_wait_{name} {count:#x}"
    return f"s_waitcnt_vscnt null, {count:#x}" if counter == STORE else f"s_waitcnt {name}({count})"


def line_at(block: Block, position: int) -> int:
    """Return the line of a position. The end of a block is shown on its last line."""
    return block.lines[min(position, len(block.lines) - 1)] if block.lines else block.line


def location(function: Function, site: Site) -> Location:
    """Return where a site of a function, which may have its subroutines inlined, stands in the program."""
    index, position = site
    block = function.blocks[index]
    position = min(position, len(block.lines) - 1)
    if isinstance(block, Piece):
        return Location(block.start.function, block.start.block, block.start.position + position)
    return Location(None, index, position)


def finding_between(
    rule: Rule,
    function: Function,
    producer: Site,
    consumer: Site,
    *,
    is_assembly: bool,
    fix: str,
    register: str | None = None,
) -> Finding:
    """Return a finding about two instructions that no count on a counter fixes."""
    producer_block, block = function.blocks[producer[0]], function.blocks[consumer[0]]
    producer_line, line = producer_block.lines[producer[1]], block.lines[consumer[1]]
    return Finding(
        function.name,
        block.name,
        line,
        rule.severity,
        rule.name,
        counter=None,
        register=register,
        producer_line=producer_line,
        needed=None,
        fix=fix,
        path=(producer_line, line) if producer_block is block else (producer_line, block.line, line),
        sentence=Sentence(
            rule.sentence,
            mnemonic(block.instructions[consumer[1]], is_assembly),
            mnemonic(producer_block.instructions[producer[1]], is_assembly),
        ),
        consumer_at=location(function, consumer),
        producer_at=location(function, producer),
    )
