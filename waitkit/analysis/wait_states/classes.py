"""Instructions sorted into classes that the table treats alike, and what the table asks of each class.

A hazard is searched for from its rarer end, forwards from the producer or backwards from the consumer. So most
instructions start no search, and cost one look-up.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

from waitkit.analysis.wait_states.operands import (
    BOUNDS,
    NOT_OPERANDS,
    ROLES,
    is_packed,
    may_shift,
    reader_for,
    source_kinds,
)
from waitkit.isa.hazards import table
from waitkit.isa.hazards.kinds import opcode_kinds
from waitkit.isa.hazards.lines import line_of
from waitkit.isa.hazards.rows import NOTHING, Hazard, Kinds, Selector, selects
from waitkit.isa.operand_names import RARE_WORDS
from waitkit.isa.processors import Target
from waitkit.isa.registers import EXEC, SCALAR, Units
from waitkit.program.instruction import MARKS, Instruction

# Roughly how often these are in compiled code. Only the speed of the search depends on the figures.
_PERCENTAGES = {
    frozenset({"valu"}): 55,
    frozenset({"salu", "writes-sgpr"}): 20,
    frozenset({"valu", "writes-sgpr"}): 10,
    frozenset({"valu", "takes-mask"}): 12,
    frozenset({"vmem", "has-result"}): 3,
    frozenset({"vmem", "store"}): 2,
}


_META = frozenset({"meta"})


class Class:
    """Instructions with the same kinds and the same number of states."""

    def __init__(self, kinds: Kinds, states: int, selectors: set[Selector], searches: tuple[Search, ...]) -> None:
        self.kinds = kinds
        self.states = states
        self.selectors = selectors  # those of the table that pick it for a part in a hazard
        self.searches = searches  # those that start at such an instruction


Refinement = Callable[[Instruction], Class]


class Effect(NamedTuple):
    """What an instruction of some class does to a search that meets it."""

    hazards: tuple[Hazard, ...]  # those of which it can be the other end
    needs_no_overlap: bool  # whether it can be so without reading or writing a register of the search
    states: int
    is_special: bool  # whether any of the rest is true
    ends: bool
    is_via: bool
    supersedes: bool
    outruns: bool


class Search(dict[Class, Effect]):
    """Hazards that start at the same instructions and count alike, so that one walk finds them all."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, hazards: tuple[Hazard, ...], is_forward: bool) -> None:
        self.hazards = hazards
        self.is_forward = is_forward
        self.first = hazards[0]  # stands for all in what they have in common
        self.reach = max(hazard.states for hazard in hazards)
        # Where one state is enough, the remedy for the nearest instruction serves all that lie beyond it.
        self.stops_at_first = self.reach == 1 and len({hazard.severity for hazard in hazards}) == 1
        # Whether it matters that two instructions read one register, as neighbouring loads do their address.
        self.ties_reads = any(ROLES["writes"] not in (BOUNDS[row.produced], BOUNDS[row.consumed]) for row in hazards)
        self.is_armed = not self.first.via
        self._parts = [(hazard.states, _parts(hazard)) for hazard in hazards]
        files: dict[str, Units] = defaultdict(int)
        for hazard in hazards:
            files[hazard.produced if is_forward else hazard.consumed] |= hazard.registers
        # Where one instruction takes over from another, it matters exactly which registers are followed.
        roles = BOUNDS if self.first.superseded_by == NOTHING else ROLES
        self.roles = [(role, files[name]) for name, role in roles.items() if name in files]

    def reach_among(self, selectors: set[Selector]) -> int:
        """Return how far it must look in a function that has instructions for these selectors alone."""
        return max([states for states, parts in self._parts if parts <= selectors], default=0)

    def __missing__(self, met: Class) -> Effect:
        first, kinds = self.first, met.kinds
        hazards = [row for row in self.hazards if selects(row.consumer if self.is_forward else row.producer, kinds)]
        special = (
            selects(first.ended_by, kinds),
            bool(first.via) and selects(first.via, kinds),
            selects(first.superseded_by, kinds),
            selects(first.outrun_by, kinds),
        )
        states = met.states if selects(first.counts, kinds) else 0
        needs_no_overlap = any((row.consumed if self.is_forward else row.produced) in NOT_OPERANDS for row in hazards)
        self[met] = effect = Effect(tuple(hazards), needs_no_overlap, states, any(special), *special)
        return effect


def _parts(hazard: Hazard) -> set[Selector]:
    """Return the selectors of the instructions without which a hazard cannot occur."""
    return {hazard.producer, hazard.consumer, hazard.via, *(_parts(hazard.after) if hazard.after else ())}


@cache
def _percentage(selector: Selector) -> int:
    return sum(share for kinds, share in _PERCENTAGES.items() if selects(selector, kinds))


def _is_forward(hazard: Hazard) -> bool:
    if hazard.after:
        return False
    return hazard.superseded_by != NOTHING or _percentage(hazard.producer) <= _percentage(hazard.consumer)


def _manner(hazard: Hazard) -> tuple[object, ...]:
    """Return what hazards must have in common to share a search."""
    role = hazard.produced if hazard.superseded_by != NOTHING else None
    return hazard.counts, hazard.ended_by, hazard.via, hazard.superseded_by, hazard.outrun_by, role


class Rules:
    """The table of one target, arranged by class. It grows with the kinds of instruction met, not with their number."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.line = line_of(target)
        self.priming = table.priming(target)
        self.hazards = table.hazards(target)
        self._starts: dict[Selector, list[tuple[Hazard, bool]]] = defaultdict(list)
        for hazard in self.hazards:
            is_forward = _is_forward(hazard)
            self._starts[hazard.producer if is_forward else hazard.consumer].append((hazard, is_forward))
        self._selectors = set().union(*map(_parts, self.hazards))
        self.plain_classes: dict[object, tuple[Class, Refinement | None]] = {}  # by what `plain_class` looks at
        self.with_kinds = cache(self._with_kinds)
        self.search = cache(Search)
        self._searches = cache(self._grouped)
        self._absent = Class(_META, 0, self.with_kinds(_META, 0).selectors, ())  # what is not there at run time

    def _with_kinds(self, kinds: Kinds, states: int) -> Class:
        selectors = {selector for selector in self._selectors if selects(selector, kinds)}
        return Class(kinds, states, selectors, self._searches(tuple(filter(selectors.__contains__, self._starts))))

    def _grouped(self, starts: tuple[Selector, ...]) -> tuple[Search, ...]:
        groups: dict[tuple[bool, tuple[object, ...]], list[Hazard]] = defaultdict(list)
        for start in starts:
            for hazard, is_forward in self._starts[start]:
                groups[is_forward, _manner(hazard)].append(hazard)
        return tuple(self.search(tuple(hazards), is_forward) for (is_forward, _), hazards in groups.items())

    def plain_class(self, instruction: Instruction, rare: Sequence[str]) -> tuple[Class, Refinement | None]:
        """Return the class by the opcode, the files written and the `rare` kinds, and what may refine that."""
        opcode, writes = instruction.opcode, instruction.writes
        if instruction.is_meta(marks_are_meta=True):
            return self._absent, None
        kinds = {*opcode_kinds(opcode), *rare}
        facts = {
            "writes-sgpr": writes & SCALAR,
            "writes-exec": writes & EXEC,
            "writes-sdst": "valu" in kinds and "readlane" not in kinds and writes & SCALAR,
            "packed": is_packed(opcode.name),
            "may-shift": may_shift(opcode.name, "may-be-sdwa" in rare),
            "scalar-alu": "salu" in kinds and "control" not in kinds,
        }
        all_kinds = frozenset(kinds.union(kind for kind, holds in facts.items() if holds))
        # The text of inline assembly may be empty, so LLVM counts no state for it.
        plain = self.with_kinds(all_kinds, int("inline-asm" not in kinds))
        if opcode.name == "S_NOP":
            longest = table.longest_nop(self.target)
            return plain, lambda nop: self.with_kinds(all_kinds, (nop.immediate or 0) % longest + 1)
        reader = reader_for(opcode.name, all_kinds, self.line)
        if reader is None:
            return plain, None

        def refined(alike: Instruction) -> Class:
            further = [*reader(alike, self.line)]
            return self.with_kinds(all_kinds.union(further), plain.states) if further else plain

        return plain, refined


rules_for = cache(Rules)


def _with_rare_words(code: Collection[Instruction]) -> set[Instruction]:
    # The names of two branches hold such a word, though neither has the operand.
    candidates = [instruction for instruction in code if "branch" not in instruction.opcode.traits]
    # One search through all the text spares most functions a search through each line.
    text = "\n".join([instruction.text for instruction in candidates])
    words = [word for word in RARE_WORDS if word in text]
    return {instruction for word in words for instruction in candidates if word in instruction.text}


class Classes:
    """The class of each distinct instruction of one target, worked out once."""

    def __init__(self, target: Target, marks_are_meta: bool = True) -> None:
        self.rules = rules_for(target)
        self._known: dict[Instruction, Class] = {}
        self._by_key = self.rules.plain_classes
        if not marks_are_meta:
            self._by_key = self._by_key | dict.fromkeys(MARKS, (self.rules.with_kinds(frozenset(), 1), None))

    def of(self, code: list[Instruction]) -> list[Class]:
        known, by_key = self._known, self._by_key
        fresh = set(code).difference(known)
        rare_kinds = {instruction: source_kinds(instruction) for instruction in _with_rare_words(fresh)}
        for instruction in fresh:
            key: object = instruction.opcode.name
            if scalar := instruction.writes & SCALAR:
                key = key, not scalar & EXEC
            if rare := rare_kinds.get(instruction, ()):
                key = key, *rare
            plain, refined = by_key.get(key) or by_key.setdefault(key, self.rules.plain_class(instruction, rare))
            known[instruction] = refined(instruction) if refined else plain
        return [*map(known.__getitem__, code)]
