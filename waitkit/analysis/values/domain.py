"""What is known of one register in every lane of a workgroup.

A Value has known bits, lane by lane. If any bit is unknown, it is also a term over symbols, which stand for arguments,
loaded data and whatever else the analysis does not follow. Equal terms and equal known values are one object, so
`is` tells that two registers agree, and no operation is computed twice.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from waitkit.analysis.values import primitives
from waitkit.analysis.values.formulas import Opaque, Reason
from waitkit.analysis.values.primitives import ADD, AND, ONES, OR, SELECT, XOR, Partial, Primitive, Word

# The widest set of lanes that is sure to agree on a value.
WORKGROUP, WAVE, LANE = range(3)

Waves = int  # a set of the workgroup's waves, with a bit for each

_NEUTRAL = {
    ADD: 0,
    OR: 0,
    XOR: 0,
    AND: ONES,
    primitives.MULTIPLY: 1,
    primitives.SHIFT_LEFT: 0,
    primitives.SHIFT_RIGHT: 0,
    primitives.SHIFT_SIGNED: 0,
}
_COMMUTATIVE = (ADD, AND, OR, XOR, primitives.MULTIPLY, primitives.MULTIPLY_HIGH, primitives.EQUAL)
_MOST_ATOMS = 3


class Site(NamedTuple):
    block: int
    position: int


class Origin(NamedTuple):
    """What made a value unknown."""

    reason: Reason
    site: Site | None  # None for the function's entry
    name: str = ""  # of a register, a symbol or an opcode


class Value:
    __slots__ = ("arguments", "bits", "born", "operation", "origin", "spread", "unknown")

    def __init__(
        self,
        bits: Word,
        unknown: Word,
        spread: int,
        origin: Origin | None = None,
        born: int = -1,
        operation: Primitive | Opaque | None = None,
        arguments: Sequence[Value] = (),
    ) -> None:
        self.bits = bits  # those known to be one
        self.unknown = unknown
        self.spread = spread
        self.origin = origin  # None if every bit of every lane is known
        self.born = born  # the last place in the order of blocks at which one of its symbols gets its meaning
        self.operation = operation
        self.arguments = arguments

    @property
    def number(self) -> int | None:
        """The value, if it is known and the same in every lane."""
        return self.bits if self.origin is None and self.spread == WORKGROUP else None

    def less_constant(self) -> tuple[Value, int]:
        """The value as another one plus a constant."""
        if self.operation is ADD and (offset := self.arguments[1].number) is not None:
            return self.arguments[0], offset
        return self, 0

    def leaves(self) -> list[Value]:
        """The symbols and opaque operations that it is made of."""
        found, pending = {self: None}, [self]
        while pending:
            fresh = [part for part in pending.pop().arguments if part.origin and part not in found]
            found |= dict.fromkeys(fresh)
            pending += fresh
        return [part for part in found if part.origin and not isinstance(part.operation, Primitive)]

    def __repr__(self) -> str:
        return f"Value({self.bits!r})" if self.origin is None else f"Value(unknown from {self.origin})"


class Line(NamedTuple):
    """`base + rounds * slope`, where `rounds` counts the rounds of a loop."""

    base: Value
    rounds: Value
    slope: int


def _divisor(product: Value, distance: int) -> int | None:
    """What a number is divided by, if the upper word of its product is shifted so far."""
    if product.operation is not primitives.MULTIPLY_HIGH or not (factor := product.arguments[1].number):
        return None
    scale = 1 << 32 + (distance & 31)
    divisor = -(-scale // factor)
    return divisor if (factor * divisor - scale) << 32 <= scale else None


def _is_zero(word: Word) -> bool:
    return not (word if isinstance(word, int) else word.any())


def _spread_of(word: Word) -> int:
    return WORKGROUP if isinstance(word, int) else WAVE if word.shape[-1] == 1 else LANE


def _compact(word: Word) -> tuple[Word, Hashable]:
    """An array whose lanes all agree as an `int`, and a key for its content."""
    if isinstance(word, int):
        return word, word
    content = word.tobytes()
    if content.endswith(content[:8]) and content == content[:8] * word.size:
        number = int(word.flat[0])
        return number, number
    return word, (word.shape, content)


class Values:
    """Makes the values of one workgroup."""

    def __init__(self, waves: int, wave_size: int) -> None:
        self.waves = waves
        self.wave_size = wave_size
        self._known: dict[Hashable, Value] = {}
        self._terms: dict[Hashable, Value] = {}
        self.lines: dict[Value, Line] = {}
        self.divisors: set[int] = set()  # the constants by which counters of loops were divided
        self._most_rounds: dict[Value, int] = {}
        self.zero, self.one = self.known(0), self.known(1)

    def known(self, word: Word) -> Value:
        word, key = _compact(word)
        value = self._known.get(key)
        if value is None:
            value = self._known[key] = Value(word, 0, _spread_of(word))
        return value

    def by_wave(self, numbers: Sequence[int]) -> Value:
        if len(set(numbers)) == 1:
            return self.known(numbers[0])
        import numpy as np

        return self.known(np.array(numbers, dtype=np.uint64)[:, None])

    def is_among(self, waves: Waves) -> Value:
        return self.by_wave([waves >> wave & 1 for wave in range(self.waves)])

    def waves_with(self, word: Word) -> Waves:
        """The waves in which a scalar word is not zero."""
        if isinstance(word, int):
            return (1 << self.waves) - 1 if word else 0
        return sum(1 << wave for wave, number in enumerate(word[:, 0].tolist()) if number)

    @cached_property
    def lane(self) -> Value:
        import numpy as np

        return self.known(np.tile(np.arange(self.wave_size, dtype=np.uint64), (self.waves, 1)))

    def symbol(self, name: Hashable, spread: int, origin: Origin, born: int, partial: Partial = (0, ONES)) -> Value:
        """The unknown value with this name."""
        (bits, bits_key), (unknown, unknown_key) = _compact(partial[0]), _compact(partial[1])
        if _is_zero(unknown):
            return self.known(bits)
        spread = self._agreeing(spread)
        key = (name, spread, bits_key, unknown_key)
        return self._terms.setdefault(key, Value(bits, unknown, spread, origin, born))

    def rounds(self, name: Hashable, period: int, origin: Origin, born: int) -> Value:
        """The number of rounds of a loop that takes at most 2**31 trips."""
        count = self.symbol(name, WORKGROUP, origin, born, (0, ONES >> 1))
        self._most_rounds[count] = primitives.SIGN // period
        return count

    def on_line(self, line: Line) -> Value:
        if not line.slope:
            return line.base
        if line not in self._terms:
            growth = self._term(primitives.MULTIPLY, (line.rounds, self.known(line.slope)))
            self._terms[line] = self._term(ADD, (growth, line.base))
            self.lines[self._terms[line]] = line
        return self._terms[line]

    def _linear(self, primitive: Primitive, first: Value, second: Value) -> Value | None:
        """The result of an operation on a line, if that is a line too."""
        if (
            primitive is primitives.SHIFT_RIGHT
            and second.number is not None
            and (divisor := _divisor(first, second.bits))
        ):
            line = self.lines.get(first.arguments[0])
            if not line or line.base.number is None or line.slope % divisor:
                return None
            if line.base.bits + line.slope * self._most_rounds[line.rounds] > ONES:
                return None
            return self.on_line(Line(self.known(line.base.bits // divisor), line.rounds, line.slope // divisor))
        if not (line := self.lines.get(first) or self.lines.get(second)):
            return None
        ours, theirs = (self.lines.get(side) or Line(side, line.rounds, 0) for side in (first, second))
        if primitive is OR and _is_zero((first.bits | first.unknown) & (second.bits | second.unknown)):
            primitive = ADD
        if primitive in (ADD, primitives.SUBTRACT) and ours.rounds is theirs.rounds:
            slope = primitive.exact(ours.slope, theirs.slope)
        elif primitive in (primitives.MULTIPLY, primitives.SHIFT_LEFT) and second.number is not None:
            slope = primitive.exact(ours.slope, second.bits)
        else:
            return None
        return self.on_line(Line(self.apply(primitive, ours.base, theirs.base), line.rounds, slope))

    def _agreeing(self, spread: int) -> int:
        """What a wave agrees on, a workgroup of one wave does."""
        return WORKGROUP if spread == WAVE and self.waves == 1 else spread

    def opaque(self, operation: Opaque, arguments: Sequence[Value], origin: Origin) -> Value:
        key = (operation, *arguments)
        if key not in self._terms:
            spread = max((argument.spread for argument in arguments), default=WORKGROUP)
            born = max((argument.born for argument in arguments), default=-1)
            self._terms[key] = Value(0, ONES, spread, origin, born, operation, arguments)
        return self._terms[key]

    def apply(self, primitive: Primitive, *arguments: Value) -> Value:
        key = (primitive.name, *arguments)
        value = self._terms.get(key)
        if value is None:
            for argument in arguments:
                if argument.origin:
                    value = self._simplified(primitive, arguments) or self._term(primitive, arguments)
                    break
            else:
                value = self.known(primitive.exact(*[argument.bits for argument in arguments]))
            self._terms[key] = value
        return value

    def _term(self, primitive: Primitive, arguments: Sequence[Value]) -> Value:
        bits, unknown = primitive.partial(*[(argument.bits, argument.unknown) for argument in arguments])
        if _is_zero(unknown):
            return self.known(bits)
        spread = max([argument.spread for argument in arguments])
        origin = next(argument.origin for argument in arguments if argument.origin)
        born = max([argument.born for argument in arguments])
        spread = self._agreeing(min(spread, WAVE)) if primitive.crosses_lanes else spread
        return Value(_compact(bits)[0], _compact(unknown)[0], spread, origin, born, primitive, arguments)

    def _simplified(self, primitive: Primitive, arguments: Sequence[Value]) -> Value | None:
        first, last = arguments[0], arguments[-1]
        if self.lines and len(arguments) == 2 and (result := self._linear(primitive, first, last)):
            return result
        if primitive is SELECT:
            if first.number is not None or arguments[1] is last:
                return arguments[1] if first.number else last
            if arguments[1] is self.one and last is self.zero:
                return first
            if not (arguments[1].origin or last.origin) and (self.choice(first) or [None])[0] is first:
                return None  # the normal form of a choice
        elif primitive is primitives.READ_LANE:
            return self._lane_of(first, last)
        elif first.origin is None and primitive in _COMMUTATIVE:
            return self.apply(primitive, last, first)
        elif (number := last.number) is not None:
            if _NEUTRAL.get(primitive) == number:
                return first
            if primitive is primitives.SHIFT_RIGHT and first.born >= 0 and (divisor := _divisor(first, number)):
                self.divisors.add(divisor)
            if primitive is primitives.SUBTRACT:
                return self.apply(ADD, first, self.known(-number & ONES))
            if primitive is ADD and first.operation is ADD and first.arguments[1].origin is None:
                return self.apply(ADD, first.arguments[0], self.apply(ADD, first.arguments[1], last))
        return self._distributed(primitive, arguments)

    def _lane_of(self, vector: Value, lane: Value) -> Value | None:
        """Look through `v_writelane`, with which compilers keep SGPRs in the lanes of a VGPR."""
        while vector.operation is SELECT and vector.arguments[0].origin is None and lane.origin is None:
            is_written = self.apply(primitives.READ_LANE, vector.arguments[0], lane).number
            if is_written is None:
                break
            vector = vector.arguments[1 if is_written else 2]
        if vector.spread != LANE:
            return vector
        return self._term(primitives.READ_LANE, (vector, lane))

    def choice(self, value: Value) -> tuple[Value, Value, Value] | None:
        """If one unknown bit that all waves share picks a value from two known ones: that bit, and those two."""
        if value.operation is SELECT:
            bit, if_set, if_clear = value.arguments
            if bit.spread == WORKGROUP and not (if_set.origin or if_clear.origin):
                return bit, if_set, if_clear
        if value.spread == WORKGROUP and value.unknown == 1 and value.bits == 0:
            return value, self.one, self.zero
        return None

    def _distributed(self, primitive: Primitive, arguments: Sequence[Value]) -> Value | None:
        """An operation on choices as one choice. So a test keeps its identity on its way through masks and flags."""
        choices = {}
        for argument in arguments:
            if argument.origin:
                if (choice := self.choice(argument)) is None:
                    return None
                choices[argument] = choice
        bits = list(dict.fromkeys(choice[0] for choice in choices.values()))
        if len(bits) > 2:
            return None
        results = []
        for outcome in product((1, 2), repeat=len(bits)):
            picked = {value: choice[outcome[bits.index(choice[0])]] for value, choice in choices.items()}
            results.append(self.apply(primitive, *(picked.get(argument, argument) for argument in arguments)))
        distinct = list(dict.fromkeys(results))
        if len(distinct) != 2:
            return distinct[0] if len(distinct) == 1 else None
        if len(bits) == 1:
            return self.apply(SELECT, bits[0], *distinct)
        rows = tuple(self.one if result is distinct[0] else self.zero for result in results)
        key = ("two bits", *bits, *rows)
        if key not in self._terms:
            halves = self.apply(SELECT, bits[1], *rows[:2]), self.apply(SELECT, bits[1], *rows[2:])
            self._terms[key] = self._term(SELECT, (bits[0], *halves))
        return self.apply(SELECT, self._terms[key], *distinct)

    def by_cases(self, value: Value) -> Value:
        """A bitwise term whose unknown parts cancel, as the known value that it is.

        After an `if` with an `else`, `exec` is restored as `(mask & test) | (mask & ~test)`.
        """
        key = "by cases", value
        if key not in self._terms:
            self._terms[key] = self._tried_by_cases(value)
        return self._terms[key]

    def _tried_by_cases(self, value: Value) -> Value:
        steps: list[Value] = []
        atoms: list[Value] = []

        def visit(part: Value, depth: int) -> None:
            if part.origin and part not in steps and part not in atoms:
                is_step = depth < 6 and part.operation in primitives.BITWISE
                for argument in part.arguments if is_step else ():
                    visit(argument, depth + 1)
                (steps if is_step else atoms).append(part)

        visit(value, 0)
        if not steps or len(atoms) > _MOST_ATOMS:
            return value
        results = set()
        for outcome in product((0, 1), repeat=len(atoms)):
            case = {a: self.known(a.bits | a.unknown * is_set) for a, is_set in zip(atoms, outcome, strict=True)}
            for step in steps:
                assert isinstance(step.operation, Primitive)
                case[step] = self.apply(step.operation, *(case.get(part, part) for part in step.arguments))
            results.add(case[value])
            if len(results) > 1:
                return value
        return results.pop()
