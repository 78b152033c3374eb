"""What an instruction computes, as a tree of primitives over the registers that it reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from waitkit.analysis.values import primitives
from waitkit.analysis.values.primitives import ONES, Primitive
from waitkit.isa import registers
from waitkit.isa.registers import Units

# A 32-bit register, numbered by its place in `Units`. The words of a lane's stack follow the last real register.
Register = int


def registers_in(units: Units) -> range:
    """The registers of a run of units."""
    return range(((units & -units).bit_length() - 1) // 2, (units.bit_length() + 1) // 2)


EXEC, VCC, M0, SCC, NULL = (registers_in(registers.SPECIAL[name])[0] for name in ("exec", "vcc", "m0", "scc", "null"))
FIRST_VGPR = registers_in(registers.VGPRS)[0]
FIRST_STACK_WORD = registers_in(registers.VECTOR).stop

# Why a value is unknown.
Reason = Literal[
    "argument",  # a register at the function's entry
    "memory",  # loaded from global or constant memory
    "lds",  # loaded from LDS
    "unmodelled",  # the result of an instruction that has no semantics here
    "comparison",  # the outcome of a comparison of floats
    "symbol",  # an address that the linker fills in
    "aperture",  # the upper half of a flat address in LDS
    "merged",  # it differs between paths, or between the trips of a loop
]


# The lanes whose arguments decide one lane's result: that lane alone, or all of its wave.
Reach = Literal["lane", "wave"]


class Opaque(NamedTuple):
    """An operation without semantics. Equal ones give equal results on equal arguments, if they are `pure`."""

    reason: Reason
    name: str
    pure: bool = True
    per_lane: bool = False  # its lanes may differ, even where those of its arguments agree
    reach: Reach | None = None  # if it is not pure, yet waves that run it together on equal arguments get equal results


class Formula:
    """A primitive or an opaque operation with its arguments, a register, a constant, or the number of the lane."""

    __slots__ = ("arguments", "constant", "operation", "register")

    def __init__(
        self,
        operation: Primitive | Opaque | None = None,
        arguments: tuple[Formula, ...] = (),
        register: Register | None = None,
        constant: int | None = None,
    ) -> None:
        self.operation = operation
        self.arguments = arguments
        self.register = register
        self.constant = constant

    def __add__(self, other: Term) -> Formula:
        return apply(primitives.ADD, self, other)

    def __sub__(self, other: Term) -> Formula:
        return apply(primitives.SUBTRACT, self, other)

    def __mul__(self, other: Term) -> Formula:
        return apply(primitives.MULTIPLY, self, other)

    def __and__(self, other: Term) -> Formula:
        return apply(primitives.AND, self, other)

    def __or__(self, other: Term) -> Formula:
        return apply(primitives.OR, self, other)

    def __xor__(self, other: Term) -> Formula:
        return apply(primitives.XOR, self, other)

    def __invert__(self) -> Formula:
        return self ^ ONES

    def __lshift__(self, other: Term) -> Formula:
        return apply(primitives.SHIFT_LEFT, self, other)

    def __rshift__(self, other: Term) -> Formula:
        return apply(primitives.SHIFT_RIGHT, self, other)

    def number(self, known: Mapping[Register, int]) -> int | None:
        """The result of a scalar formula, if all that it reads is known."""
        if self.register is not None:
            return known.get(self.register)
        if not isinstance(self.operation, Primitive):
            return self.constant
        arguments = [argument.number(known) for argument in self.arguments]
        return None if None in arguments else int(self.operation.exact(*arguments))

    def demands(self, bits: int, found: dict[Register, int]) -> None:
        """Add to `found` the bits of each register on which these bits of the result depend."""
        if self.register is not None:
            found[self.register] = found.get(self.register, 0) | bits
        elif isinstance(self.operation, Primitive):
            needs = self.operation.demands(bits, [argument.constant for argument in self.arguments])
            for argument, needed in zip(self.arguments, needs, strict=True):
                if needed and argument.constant is None:
                    argument.demands(needed, found)
        else:
            for argument in self.arguments:
                argument.demands(ONES, found)


Term = Formula | int
Pair = tuple[Formula, Formula]  # the low and the high word of 64 bits

LANE = Formula()


def constant(number: int) -> Formula:
    return Formula(constant=number & ONES)


def read(register: Register) -> Formula:
    return Formula(register=register)


ZERO, ONE = constant(0), constant(1)


def apply(primitive: Primitive, *terms: Term) -> Formula:
    arguments = tuple([constant(term) if isinstance(term, int) else term for term in terms])
    constants = [argument.constant for argument in arguments]
    if None not in constants:
        return constant(primitive.exact(*constants))
    if primitive is primitives.SELECT and constants[0] is not None:
        return arguments[1 if constants[0] else 2]
    return Formula(primitive, arguments)


def select(condition: Formula, chosen: Term, otherwise: Term) -> Formula:
    return apply(primitives.SELECT, condition, chosen, otherwise)


def equal(a: Term, b: Term) -> Formula:
    return apply(primitives.EQUAL, a, b)


def below(a: Term, b: Term) -> Formula:
    """Unsigned `a < b`."""
    return apply(primitives.BELOW, a, b)


def less(a: Term, b: Term) -> Formula:
    """Signed `a < b`."""
    return apply(primitives.LESS, a, b)


def shift_signed(a: Term, distance: Term) -> Formula:
    return apply(primitives.SHIFT_SIGNED, a, distance)


def count_ones(a: Formula) -> Formula:
    return apply(primitives.COUNT_ONES, a)


def reverse(a: Formula) -> Formula:
    return apply(primitives.REVERSE, a)


def nonzero(*words: Formula) -> Formula:
    return equal(words[0] if len(words) == 1 else words[0] | words[1], 0) ^ 1


def field(a: Formula, first: int, width: int, signed: bool = False) -> Formula:
    if signed:
        return shift_signed(a << 32 - first - width, 32 - width)
    return (a >> first if first else a) & (1 << width) - 1


def with_field(old: Formula, first: int, width: int, new: Formula) -> Formula:
    mask = (1 << width) - 1 << first
    return old & ~mask | new << first & mask


def lane_bit(mask: list[Formula]) -> Formula:
    """Each lane's own bit of a lane mask."""
    return (mask[0] if len(mask) == 1 else select(LANE >> 5, mask[1], mask[0])) >> LANE & 1


def exec_mask(wave_size: int) -> list[Formula]:
    return [read(EXEC + half) for half in range(wave_size // 32)]


def ballot(bit: Formula, wave_size: int) -> list[Formula]:
    """The lane mask that a vector instruction writes, in which the lanes that are off have zeros."""
    return [apply(primitives.BALLOT, bit, half) & on for half, on in enumerate(exec_mask(wave_size))]
