"""One instruction, apart from where it stands.

Most lines of compiler output repeat, so a reader decodes each distinct line once and shares the result.
Nothing here may be changed after it is built.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from waitkit.isa.counters import Counts
from waitkit.isa.opcodes import Field, Opcode
from waitkit.isa.operand_names import Modifier, OperandName
from waitkit.isa.registers import Units
from waitkit.program.ir_facts import IrFacts

# LLVM's address spaces.
FLAT, GLOBAL, REGION, LOCAL, CONSTANT, PRIVATE = range(6)


class Operand:
    """A register, a number, or anything else (a label, a symbol, a float), which has only its text."""

    __slots__ = ("implicit", "killed", "reads", "special", "text", "undef", "units", "value", "writes")

    def __init__(
        self,
        text: str,
        units: Units = 0,
        value: int | None = None,
        *,
        written: bool = False,
        implicit: bool = False,
        undef: bool = False,
        killed: bool = False,
        special: str | None = None,
    ) -> None:
        self.text = text
        self.units = units
        self.value = value
        self.reads: Units = 0 if written else units
        self.writes: Units = units if written else 0
        self.implicit = implicit  # not in the encoding: `exec`, `scc`, or a note for LLVM's liveness
        self.undef = undef  # MIR says that the value read does not matter
        self.killed = killed  # MIR says that nothing reads the value after this
        self.special = special  # the name of a source that is no true register, such as `src_vccz` or `lds_direct`

    def __repr__(self) -> str:
        return f"Operand({self.text!r})"


class Access(NamedTuple):
    """What MIR knows of the memory that an instruction touches. Assembly knows nothing of it."""

    loads: bool
    stores: bool
    space: int = FLAT
    base: str | None = None  # the IR value or pseudo-source, as written
    is_ir_value: bool = False
    offset: int = 0
    size: int | None = None  # in bytes
    volatile: bool = False
    atomic: bool = False
    invariant: bool = False
    tbaa: str | None = None
    scopes: frozenset[str] | None = None  # `!alias.scope`
    noalias: frozenset[str] | None = None
    excluded_spaces: frozenset[int] = frozenset()  # `!noalias.addrspace`
    ir: IrFacts | None = None  # where `base` is an IR value


# In assembly, the jumps whose targets the reader could not all find. It makes a branch or a return of the others.
OPEN_JUMPS = ("S_SETPC_B64", "S_ADD_PC_I64", "S_CBRANCH_G_FORK", "S_CBRANCH_I_FORK", "S_CBRANCH_JOIN")
MARKS = ("ASYNCMARK", "WAIT_ASYNCMARK")
NO_FIELDS: Mapping[Field, int] = {}


class Names(NamedTuple):
    """An instruction's operands and modifiers by name."""

    operands: Mapping[OperandName, Operand]
    modifiers: Mapping[Modifier, int]


class Naming(Protocol):
    """How a format names the operands and the modifiers of its instructions on one target."""

    @property
    def is_assembly(self) -> bool: ...

    def names(self, instruction: "Instruction") -> Names: ...

    def symbols(self, instruction: "Instruction") -> list[str]: ...

    def brief(self, instruction: "Instruction") -> str: ...


class Instruction:
    """An opcode with its operands: results first, then sources, then the implicit ones.

    A register that is both read and written appears twice. Equal lines share one object, so compare with `is`
    only within a function, and keep positions beside it.
    """

    __slots__ = ("_names", "accesses", "fields", "naming", "opcode", "operands", "reads", "text", "wait", "writes")
    _names: Names  # unset until first use, since most instructions are never asked

    def __init__(
        self,
        text: str,
        opcode: Opcode,
        operands: tuple[Operand, ...] = (),
        accesses: tuple[Access, ...] = (),
        fields: Mapping[Field, int] = NO_FIELDS,
        wait: Counts | None = None,
        reads: Units | None = None,
        writes: Units = 0,
        naming: Naming | None = None,
    ) -> None:
        """A reader that already has the union of the operands' `reads` and `writes` may pass them."""
        self.text = text  # without indentation or comment
        self.opcode = opcode
        self.operands = operands
        self.accesses = accesses
        self.fields = fields
        self.wait = wait  # what a wait instruction waits for, which may be nothing; None for all others
        self.naming = naming  # None for an instruction that no reader made, which has no names
        if reads is None:
            reads = 0
            for operand in operands:
                if operand.reads:
                    reads |= operand.reads
                elif operand.writes:
                    writes |= operand.writes
        self.reads: Units = reads
        self.writes: Units = writes

    def replace(
        self,
        *,
        text: str | None = None,
        opcode: Opcode | None = None,
        operands: tuple[Operand, ...] | None = None,
        fields: Mapping[Field, int] | None = None,
        wait: Counts | None = None,
    ) -> "Instruction":
        """Return a plain Instruction with the given parts changed. Its `reads`, `writes` and names follow."""
        return Instruction(
            self.text if text is None else text,
            opcode or self.opcode,
            self.operands if operands is None else operands,
            self.accesses,
            self.fields if fields is None else fields,
            self.wait if wait is None else wait,
            naming=self.naming,
        )

    def _named(self) -> Names:
        if not hasattr(self, "_names"):
            self._names = self.naming.names(self) if self.naming else Names({}, {})
        return self._names

    @property
    def named(self) -> Mapping[OperandName, Operand]:
        """Its operands under LLVM's names, such as `src0` or `vaddr`. One that is `off` is left out."""
        return self._named().operands

    @property
    def modifiers(self) -> Mapping[Modifier, int]:
        """Its modifiers as numbers, such as `offset` or `glc`. One that is zero is left out."""
        return self._named().modifiers

    @property
    def symbols(self) -> list[str]:
        """The global symbols that it names in MIR, or that its relocations name in assembly."""
        return self.naming.symbols(self) if self.naming else []

    @property
    def callee(self) -> str | None:
        """The function that it calls, or None if it is no call or only the run knows."""
        return next(iter(self.symbols), None) if "call" in self.opcode.traits else None

    @property
    def brief(self) -> str:
        """Its text without what only LLVM reads: flags of registers, implicit operands and memory operands."""
        return self.naming.brief(self) if self.naming else self.text

    @property
    def is_assembly(self) -> bool:
        """Whether it was read from assembly, which includes the statements of MIR's inline assembly."""
        return self.naming is not None and self.naming.is_assembly

    @property
    def results(self) -> Units:
        """The registers that it writes and that its encoding names."""
        units = 0
        for operand in self.operands:
            if not operand.implicit:
                units |= operand.writes
        return units

    @property
    def sources(self) -> Units:
        """The registers that it reads and that its encoding names."""
        units = 0
        for operand in self.operands:
            if not operand.implicit:
                units |= operand.reads
        return units

    @property
    def immediate(self) -> int | None:
        """Its first number: a wait's encoding, a barrier's or message's id, the length of an `s_nop`."""
        return next((operand.value for operand in self.operands if operand.value is not None), None)

    @property
    def is_soft_wait(self) -> bool:
        """Whether it is a fence's wait, which the pass may weaken to what is in flight."""
        return self.opcode.name.endswith("_soft")

    def is_meta(self, marks_are_meta: bool) -> bool:
        name = self.opcode.name
        if "meta" in self.opcode.traits:
            return marks_are_meta or name not in MARKS
        return name == "BUNDLE"

    def __repr__(self) -> str:
        return f"Instruction({self.text!r})"


def mnemonic(instruction: Instruction, is_assembly: bool) -> str:
    """Return an instruction's name as the user wrote it: its mnemonic in assembly, and its opcode in MIR."""
    name = instruction.opcode.name
    word = instruction.text.split(None, 1)[0] if instruction.text else name
    if is_assembly:
        return word
    return f"{word} of inline assembly" if instruction.is_assembly else name


class Entry(NamedTuple):
    function: str | None  # None for the caller's own
    block: int


class DirectCall(Instruction):
    """A call or tail call in assembly whose address the reader has followed to one function."""

    __slots__ = ("_callee",)

    def __init__(self, call: Instruction, callee: str) -> None:
        super().__init__(call.text, call.opcode, call.operands, naming=call.naming)
        self._callee = callee

    @property
    def callee(self) -> str:
        return self._callee


class SubroutineCall(Instruction):
    """A call in assembly, outside the calling convention, to one of `entries`. It returns through its result."""

    __slots__ = ("entries",)

    def __init__(self, call: Instruction, entries: tuple[Entry, ...]) -> None:
        super().__init__(call.text, call.opcode, call.operands, naming=call.naming)
        self.entries = entries  # empty where the reader cannot tell the block

    @property
    def callee(self) -> str | None:
        is_whole_function = len(self.entries) == 1 and self.entries[0].block == 0
        return self.entries[0].function if is_whole_function else None
