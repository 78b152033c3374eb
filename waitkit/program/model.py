"""Programs, functions and blocks. Nothing here changes once a reader has returned it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from math import prod
from numbers import Integral
from typing import Any, Literal, NamedTuple, Protocol, Self

from waitkit.isa.counters import Counts
from waitkit.isa.opcodes import Opcode, Trait
from waitkit.isa.processors import Target
from waitkit.program.cfg import Flow
from waitkit.program.instruction import Entry, Instruction, SubroutineCall
from waitkit.program.source_map import SourceMap
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.shown import drawn_by

MAX_WORKGROUP_SIZE = 1024


class _Value:
    def replace(self, **changes: Any) -> Self:
        """Return a copy with some attributes changed. What was cached is computed again."""
        for name in changes:
            if name not in vars(self) and not isinstance(getattr(type(self), name, None), cached_property):
                raise TypeError(f"a {type(self).__name__} has no attribute {name!r} to replace")
        twin = copy(self)
        kept = {k: v for k, v in vars(self).items() if not isinstance(getattr(type(self), k, None), cached_property)}
        twin.__dict__ = kept | changes
        return twin


class Block(_Value):
    """Straight-line code. `lines[i]` is the 1-based line of `instructions[i]` in the program's text."""

    def __init__(
        self,
        name: str,
        line: int,
        instructions: list[Instruction],
        lines: Sequence[int],
        successors: Sequence[int] = (),
        *,
        probabilities: Sequence[float] | None = None,
        bundled: frozenset[int] = frozenset(),
        addresses: Sequence[int] | None = None,
    ) -> None:
        self.name = name
        self.line = line  # of its label, or of its first instruction if it has none
        self.instructions = instructions
        self.lines = lines
        self.successors = successors  # indices into the function's blocks
        self.probabilities = probabilities  # the compiler's guess for each successor, where the text has it
        self.bundled = bundled  # positions inside a MIR bundle, which its BUNDLE header precedes
        self.addresses = addresses  # of each instruction, where the text has them


class Fence(NamedTuple):
    """What a soft wait of the pass's input asked for, to hold before `position` in `block` of the output."""

    block: int
    position: int
    counts: Counts
    input_line: int
    lds_dma: bool = False  # `S_WAITCNT_lds_direct`: every LDS DMA must have landed
    is_left_to_proof: bool = False  # that request is also met if LDS is proved free of races


class Resources(NamedTuple):
    """What limits a kernel's occupancy. None is what the text does not say."""

    workgroup_size: int | None = None
    lds_bytes: int | None = None
    vgprs: int | None = None  # as allocated, with AGPRs where they share the file
    sgprs: int | None = None  # as allocated, with vcc and the others that are reserved
    preloads_arguments: bool = False  # into SGPRs, so that waves start past a header for older firmware
    workgroup_shape: tuple[int, int, int] | None = None  # the work-items along x, y and z


def declared_workgroup_size(required: int | None, most: int | None) -> int | None:
    """Return the workgroup size that a kernel declares, if any.

    The largest size is the limit that a compiler declares when it was told nothing.
    """
    return required or (most if most and most < MAX_WORKGROUP_SIZE else None)


class Function(_Value):
    """Blocks in layout order; the first is the entry."""

    def __init__(
        self,
        name: str,
        line: int,
        target: Target,
        blocks: list[Block],
        *,
        is_kernel: bool,
        has_calls: bool = False,
        attributes: Mapping[str, str] | None = None,
        resources: Resources | None = None,
        fences: Sequence[Fence] = (),
    ) -> None:
        self.name = name
        self.line = line
        self.target = target
        self.blocks = blocks
        self.is_kernel = is_kernel  # an entry point, so nothing is in flight when it starts
        self.has_calls = has_calls
        self.attributes = attributes or {}  # IR attributes; one without a value maps to ""
        self.resources = resources or Resources()
        self.fences = fences
        # The rest is for assembly, where a branch or the last instruction may lead out of a function.
        self.crossings: dict[int, tuple[Entry, ...]] = {}  # by block, its successors in other functions
        self.open_ends: frozenset[int] = frozenset()  # the blocks that run on into code that is not followed
        self.callees: frozenset[str] = frozenset()  # the functions of the file that it calls by the convention

    @cached_property
    def flow(self) -> Flow:
        return Flow([block.successors for block in self.blocks])

    @cached_property
    def opcodes(self) -> list[Opcode]:
        """Each of its opcodes once."""
        instructions = chain.from_iterable(block.instructions for block in self.blocks)
        return list({instruction.opcode.name: instruction.opcode for instruction in instructions}.values())

    @cached_property
    def traits(self) -> frozenset[Trait]:
        """Every trait that one of its instructions has."""
        return frozenset().union(*(opcode.traits for opcode in self.opcodes))

    @cached_property
    def calls(self) -> dict[int, str | None]:
        """By the line of each call or tail call, the symbol that it goes to, or None if only the run knows."""
        # `has_calls` would not do: it leaves out tail calls, and MIR that was written by hand need not set it.
        code = self.walk() if "call" in self.traits else ()
        return {line: instruction.callee for _, line, instruction in code if "call" in instruction.opcode.traits}

    @property
    def subroutine_calls(self) -> list[SubroutineCall]:
        blocks = self.blocks if self.has_calls else ()
        return [
            instruction
            for block in blocks
            for instruction in block.instructions
            if isinstance(instruction, SubroutineCall)
        ]

    @property
    def entries(self) -> list[Entry]:
        """Where its subroutine calls and its crossings lead."""
        called = [entry for call in self.subroutine_calls for entry in call.entries]
        return called + [entry for entries in self.crossings.values() for entry in entries]

    def walk(self) -> Iterator[tuple[Block, int, Instruction]]:
        """Yield every instruction in layout order, with its block and line."""
        for block in self.blocks:
            for line, instruction in zip(block.lines, block.instructions, strict=True):
                yield block, line, instruction

    def __repr__(self) -> str:
        return f"<Function {self.name} for {self.target.mcpu}>"


class Syntax(Protocol):
    """How a format spells the instructions that the pass adds or changes."""

    def build(self, opcode: str, immediates: tuple[int, ...], target: Target) -> Instruction:
        """Return a new instruction.

        The immediates are in MIR's order, and fixed registers (`null`, `vcc`) are implied.
        """

    def with_waitexp(self, instruction: Instruction, count: int, target: Target) -> Instruction:
        """Return an interpolation with another count in its built-in wait."""

    def line_like(self, instruction: Instruction, neighbour: str) -> str:
        """Return a whole line for `instruction`, to stand beside the line `neighbour`."""

    def rewritten(self, instruction: Instruction, line: str) -> str:
        """Return `line` with `instruction` in place of the one that it holds, and its comment kept."""

    def header_end(self, lines: list[str], label: int) -> int:
        """Return the last line of the header of the block whose label is on line `label`."""

    def is_header_gap(self, lines: list[str], line: int) -> bool:
        """Whether `line` is the blank one that parts a block's header from its instructions."""

    def bundle_end(self, lines: list[str], line: int) -> int:
        """Return the line that closes the bundle whose last instruction is on `line`."""


class Measurement(NamedTuple):
    """One row of a thread trace: sums over all executions by all traced waves, in shader cycles."""

    hits: int
    latency: int
    stall: int
    idle: int


class Capture(NamedTuple):
    """What is known of how a trace was taken. None is what no file says."""

    waves_per_simd: float | None = None  # the mean that a wave saw over its life
    compute_units: int | None = None  # those that traced waves ran on
    has_idle: bool = True  # whether the rows have the time between instructions


class Gap(NamedTuple):
    """GPU code that a reader could not read or left out. A program with a gap is never `safe`."""

    line: int | None
    kind: str
    message: str


class Program(_Value):
    """The functions of one file, and the text that their line numbers count in."""

    def __init__(
        self,
        path: str,
        format: Literal["mir", "asm"],
        text: str,
        functions: list[Function],
        syntax: Syntax,
        *,
        lines: list[str] | None = None,
        source_map: SourceMap | None = None,
        listing: Program | None = None,
        measurements: Mapping[int, Measurement] | None = None,
        unordered: Program | None = None,
        marks_are_meta: bool = True,
        assumptions: tuple[str, ...] = (),
    ) -> None:
        self.path = path
        self.format = format
        self.text = text
        if lines is not None:  # the reader has split the text already
            self.lines = lines
        self.functions = functions
        self.left_out: Sequence[Function] = ()  # by `select`; they are still in the text
        self.file: str | None = None  # `path` as it was resolved when it was read
        self.files_read: tuple[str, ...] = ()  # absolute paths of includes and side files, apart from `file`
        self.gaps: tuple[Gap, ...] = ()
        self.notes: tuple[str, ...] = ()  # on code that is left out because it cannot run on the processor
        self.syntax = syntax
        self.source_map = source_map or SourceMap()  # from the lines of `text` to those of the user's input
        # Where `text` is not one instruction a line (macros, raw words): the same code in a text that is.
        self.listing = listing
        self.measurements = measurements  # of a trace, by line
        self.capture = Capture()
        self.unordered = unordered  # where the pass moved instructions: the program before it did
        self.marks_are_meta = marks_are_meta  # whether ASYNCMARK and WAIT_ASYNCMARK take no issue slot
        self.assumptions = assumptions  # what the user declared and no analysis proved

    def replace(self, **changes: Any) -> Self:
        """`text` and `lines` are two forms of one thing. Give either, and the other is made on first use."""
        forms = {name: vars(self)[name] for name in ("text", "lines") if name in vars(self)}
        return super().replace(**(changes if changes.keys() & {"text", "lines"} else forms | changes))

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def lines(self) -> list[str]:
        """The text, line by line; line `n` is at index `n - 1`."""
        return self.text.split("\n")

    @property
    def paths(self) -> tuple[str, ...]:
        """Every file that it was read from."""
        return (self.file, *self.files_read) if self.file else self.files_read

    @property
    def mcpu(self) -> str:
        """The processor, or all of them with commas where the functions differ."""
        return ",".join(dict.fromkeys(function.target.mcpu for function in self.functions))

    def function(self, name: str) -> Function:
        for function in self.functions:
            if function.name == name:
                return function
        raise unknown("function", name, (function.name for function in self.functions)).at(self.path)

    def select(self, *names: str) -> Program:
        """Return the same text with only these functions, and those that branches or subroutine calls tie to them."""
        kept = {self.function(name) for name in names}
        kept.update(other for function in list(kept) for other in self.tied.get(function, ()))
        return self.replace(
            functions=[function for function in self.functions if function in kept],
            left_out=[*self.left_out, *(function for function in self.functions if function not in kept)],
            listing=self.listing and self.listing.select(*names),
            unordered=self.unordered and self.unordered.select(*names),
        )

    @cached_property
    def tied(self) -> dict[Function, list[Function]]:
        """For each function that runs into another, or that another runs into, all that are proved together."""
        if self.format != "asm":
            return {}
        by_name = {function.name: function for function in self.functions}
        groups: dict[Function, set[Function]] = {}
        for function in self.functions:
            for name in {entry.function for entry in function.entries}:
                if name in by_name:
                    group = groups.get(function, {function}) | groups.get(by_name[name], {by_name[name]})
                    groups |= dict.fromkeys(group, group)
        return {
            function: [member for member in self.functions if member in group] for function, group in groups.items()
        }

    def with_workgroup(self, size: int | Sequence[int] | None) -> Program:
        """Return the same program, with its kernels launched with so many work-items, or so many along x, y and z."""
        if size is None:
            return self
        sizes: list[Any] = list(size) if isinstance(size, tuple | list) else [size]
        is_whole = all(isinstance(part, Integral) and not isinstance(part, bool) and int(part) > 0 for part in sizes)
        if not (is_whole and 1 <= len(sizes) <= 3 and prod(sizes) <= MAX_WORKGROUP_SIZE):
            wanted = f"from 1 to {MAX_WORKGROUP_SIZE} work-items, as one whole number or one for each of x, y and z"
            raise WaitkitError(f"workgroup_size must be {wanted}, not {size!r}")
        x, y, z = (*map(int, sizes), 1, 1)[:3]
        shape = (x, y, z) if isinstance(size, tuple | list) else None
        functions = [
            function.replace(resources=function.resources._replace(workgroup_size=x * y * z, workgroup_shape=shape))
            for function in self.functions
        ]
        return self.replace(functions=functions, listing=self.listing and self.listing.with_workgroup(size))

    def with_left_out(self, gaps: tuple[Gap, ...], notes: tuple[str, ...]) -> Program:
        """Return the same program, from a file that holds more. The lines of its listing do not reach those parts."""
        listing = self.listing and self.listing.with_left_out(tuple(gap._replace(line=None) for gap in gaps), notes)
        return self.replace(gaps=self.gaps + gaps, notes=self.notes + notes, listing=listing)

    def as_generated(self, name: str) -> Program:
        """Return the same program, with its lines said to count in the tool's text of this name."""
        listing = self.listing and self.listing.as_generated(name)
        return self.replace(source_map=self.source_map._replace(generated=name), listing=listing)

    def is_meta(self, instruction: Instruction) -> bool:
        """Whether an instruction takes no issue slot and fills no wait state."""
        return instruction.is_meta(self.marks_are_meta)

    def _repr_html_(self) -> str:
        return drawn_by("of_program", self)

    def __repr__(self) -> str:
        count = sum(len(block.instructions) for function in self.functions for block in function.blocks)
        size = f"{len(self.functions)} functions, {count} instructions"
        return f"<Program {self.path}: {self.format} for {self.mcpu}, {size}>"
