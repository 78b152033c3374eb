"""What the IR module says of the values that memory operands name."""

from typing import Literal, NamedTuple, Protocol

# A `global` variable, and a `local` one or a `noalias` argument, is distinct from every other such object.
# The `host` supplies a kernel's arguments and constant memory, and cannot know an LDS or private address.
Origin = Literal["global", "local", "argument", "host", "unknown"]


class Index(NamedTuple):
    """An integer that is not known until the code runs."""

    name: str
    highest: int | None  # None if it may be negative


class Pointer(NamedTuple):
    """`root + offset`, plus each index times its scale, in bytes."""

    root: str
    origin: Origin
    offset: int
    scales: dict[Index, int]


class IrFacts(Protocol):
    def pointer(self, function: str, value: str) -> Pointer:
        """Take apart a memory operand's base: `%ir.p`, `@lds` or a constant in backquotes."""

    def type_ancestry(self, tag: str) -> list[str]:
        """The type that a `!tbaa` tag accesses, then each more general one up to the root."""
