"""Which functions call which."""

from waitkit.program.cfg import reverse_postorder
from waitkit.program.model import Function, Program


def callees_of(function: Function, program: Program) -> set[str]:
    """Return every function that it may call, also through a pointer. `Function.calls` has what each call names."""
    if program.format == "asm":
        return set(function.callees)
    # A call through a pointer does not name its callee, but the instruction that takes the address does.
    return {symbol for _, _, instruction in function.walk() for symbol in instruction.symbols}


def callees_first(calls: list[list[int]]) -> list[int]:
    """The functions, each after those that it calls, unless they call it back."""
    return reverse_postorder([*calls, list(range(len(calls)))], len(calls))[:0:-1]
