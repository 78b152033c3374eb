"""What a path has learned from the branches that it took, so that a second test of a value agrees with the first."""

from waitkit.analysis.values.domain import Value, Values
from waitkit.analysis.values.primitives import COMPARISONS, ONES, SIGN, Primitive

# The outcome of each unknown bit that all waves share and that a branch has tested.
Facts = dict[Value, bool]


def resolved(value: Value, facts: Facts, values: Values) -> Value:
    """A choice as the value that it has on this path, if the facts say."""
    choice = values.choice(value) if facts and value.origin else None
    if choice is None:
        return value
    bit, if_set, if_clear = choice
    outcome = facts[bit] if bit in facts else _implied(bit, facts)
    return value if outcome is None else if_set if outcome else if_clear


def _subject(bit: Value) -> Value | None:
    """The unknown value that a bit compares with a constant."""
    if bit.operation not in COMPARISONS:
        return None
    first, second = bit.arguments
    return first if second.number is not None else second if first.number is not None else None


def _holds(bit: Value, number: int) -> bool:
    """The outcome of a comparison if the base of its subject is this number."""
    assert isinstance(bit.operation, Primitive)
    return bool(
        bit.operation.exact(
            *(number + side.less_constant()[1] & ONES if side.origin else side.bits for side in bit.arguments)
        )
    )


def _implied(bit: Value, facts: Facts) -> bool | None:
    """Comparisons with constants change only at those constants and at the two wraps, so trying these is enough."""
    if (subject := _subject(bit)) is None:
        return None
    base, offset = subject.less_constant()
    related = {
        other: tested.less_constant()[1]
        for other in facts
        if (tested := _subject(other)) and tested.less_constant()[0] is base
    }
    if not related:
        return None
    edges = {
        edge - added
        for test, added in (related | {bit: offset}).items()
        for edge in (0, SIGN, *(side.bits for side in test.arguments if not side.origin))
    }
    most = base.bits | base.unknown
    most = most if isinstance(most, int) else ONES
    numbers = [n for n in {edge + step & ONES for edge in (*edges, 0, most) for step in (-1, 0, 1)} if n <= most]
    outcomes = {_holds(bit, n) for n in numbers if all(_holds(other, n) == facts[other] for other in related)}
    return outcomes.pop() if len(outcomes) == 1 else None


def restated(facts: Facts, value: Value, symbol: Value, values: Values) -> Facts:
    """The comparisons of a value with constants, as facts about a symbol that now stands for it."""
    found = {}
    for bit, outcome in facts.items():
        if _subject(bit) is value and isinstance(bit.operation, Primitive):
            again = values.apply(bit.operation, *(symbol if side is value else side for side in bit.arguments))
            if _subject(again) is symbol:
                found[again] = outcome
    return found


def is_testable(bit: Value, held: set[Value], depth: int = 3) -> bool:
    """Whether later code could compute a bit again from the values that it holds."""
    if bit.origin is None or bit in held:
        return True
    return bool(depth and bit.arguments) and all(is_testable(part, held, depth - 1) for part in bit.arguments)
