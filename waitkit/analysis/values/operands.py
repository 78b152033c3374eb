"""The operands and modifiers of an instruction, in the form that the table of semantics takes."""

import re
import struct
from functools import cache
from typing import NamedTuple

from waitkit.analysis.values.semantics import TABLE
from waitkit.isa.operand_names import DST_OP_SEL, DUAL_SOURCES, SOURCES, OperandName
from waitkit.isa.processors import Target
from waitkit.isa.registers import NULL, SCALAR, VECTOR
from waitkit.program.instruction import Instruction, Operand

_ENCODING = re.compile(r"_(?:e32|e64|e96|sdwa|t16|fake16|nosdst|term|opsel|pseudo|gfx\d+)(?=_|$)")
_CROSSES_LANES = re.compile(r"dpp|lane|swap|mfma|wmma|mmac|interp|_tr\d|prng", re.I)
_WRITES_WHOLE = re.compile(r"V_PK_|V_PACK_|V_CVT_[FIU](32|64)_|V_CVT_PK(RTZ)?_B?F16_F32")
# Up to gfx9, these 16-bit instructions of gfx8 clear the upper half of their result.
_OF_GFX8 = re.compile(r"V_(CVT_F16_F32|(ADD|SUB|SUBREV|MUL|MAX|MIN|RCP|RSQ|SQRT|EXP|LOG)_F16)")
_FLOAT = re.compile(r"-?\d+\.\d+")


class Part(NamedTuple):
    """The bits of a register that SDWA or `op_sel` picks."""

    first: int = 0
    width: int = 32
    signed: bool = False


WHOLE, HIGH_HALF = Part(), Part(16, 16)
_SDWA_PARTS = (Part(0, 8), Part(8, 8), Part(16, 8), Part(24, 8), Part(0, 16), HIGH_HALF, WHOLE)
PAD, SIGN_EXTEND, PRESERVE = range(3)
_UNDERSTOOD = {"clamp", "bitop3", "op_sel", "sdwa", "sext", "dst_sel", "dst_unused", "src0_sel", "src1_sel"}


class Operation(NamedTuple):
    """An ALU instruction, or one half of a VOPD pair."""

    name: str
    results: list[Operand]
    sources: list[Operand]
    is_understood: bool = False  # it has a meaning, and no modifier beyond those below
    parts: tuple[Part, ...] = ()  # of the first sources
    result_part: Part = WHOLE
    unused: int | None = None  # what SDWA does to the rest of the result's register
    table: int = 0


def _explicit(instruction: Instruction) -> tuple[list[Operand], list[Operand]]:
    named = [operand for operand in instruction.operands if not operand.implicit]
    return [operand for operand in named if operand.writes], [operand for operand in named if not operand.writes]


@cache
def plain_name(opcode: str) -> str:
    return _ENCODING.sub("", opcode)


def crosses_lanes(instruction: Instruction) -> bool:
    return bool(_CROSSES_LANES.search(instruction.opcode.name)) or "dpp" in instruction.modifiers


def may_keep_old(instruction: Instruction, target: Target) -> bool:
    """Whether a lane that is on may keep some of the old value of a vector result."""
    name, family, _, _ = instruction.opcode
    modifiers = instruction.modifiers
    if family != "valu":
        return "16" in name or "tfe" in instruction.text.lower()  # such a load may write only its status
    if crosses_lanes(instruction):
        return True
    if "sdwa" in modifiers and _SDWA_PARTS[modifiers.get("dst_sel", 0)] != WHOLE:
        return True
    if _WRITES_WHOLE.match(name):
        return False
    clears = target.generation < 10 and _OF_GFX8.fullmatch(plain_name(name))
    return ("16" in name and not clears) or "8" in name or "op_sel" in modifiers


def number(operand: Operand) -> int | None:
    """An immediate. Assembly prints a word that is one of the hardware's float constants as that float."""
    if operand.value is None and _FLOAT.fullmatch(operand.text):
        return int.from_bytes(struct.pack("<f", float(operand.text)), "little")
    return operand.value


def is_aperture(operand: Operand) -> bool:
    return "shared_base" in operand.text


def differs_by_wave(operand: Operand) -> bool:
    """Whether a source that is no register reads the wave's own state."""
    return "exiting_wave_id" in operand.text or "flat_scratch_base" in operand.text


def operations(instruction: Instruction) -> list[Operation]:
    results, sources = _explicit(instruction)
    name = plain_name(instruction.opcode.name)
    if name.startswith("V_DUAL_"):
        halves = name.removeprefix("V_DUAL_").replace("_NC_", "_").split("_X_")
        return [
            _read(Operation(f"V_{half}", [results[index]], sources), instruction, DUAL_SOURCES[3 * index :][:3])
            for index, half in enumerate(halves)
        ]
    whole = Operation(name, results, sources)
    if name in TABLE and name[0] == "S":
        # No scalar instruction has a modifier. MIR lists the old value of a result among the sources.
        if "d" in TABLE[name].sources.lower():
            sources = [instruction.named.get("simm16") or instruction.named["src0"]]
        return [whole._replace(sources=sources, is_understood=True)]
    return [_read(whole, instruction, SOURCES)]


def _read(operation: Operation, instruction: Instruction, names: tuple[OperandName, ...]) -> Operation:
    """A vector operation with its sources and what its modifiers select."""
    if operation.name not in TABLE:
        return operation
    named, modifiers, meaning = instruction.named, instruction.modifiers, TABLE[operation.name]
    name = f"{operation.name}_clamp" if "clamp" in modifiers else operation.name
    understood = _UNDERSTOOD | {"op_sel_hi"} if "p" in meaning.sources else _UNDERSTOOD
    if name not in TABLE or modifiers.keys() - understood:
        return operation
    sources = [named[source] for source in names if source in named]
    operation = Operation(name, operation.results, sources, is_understood=True, table=modifiers.get("bitop3", 0))
    if "sdwa" in modifiers:
        selectors = modifiers.get("src0_sel", 0), modifiers.get("src1_sel", 0)
        signs = modifiers.get("sext", 0)
        parts = tuple(_SDWA_PARTS[which]._replace(signed=bool(signs >> n & 1)) for n, which in enumerate(selectors))
        result = WHOLE if meaning.form == "compare" else _SDWA_PARTS[modifiers.get("dst_sel", 0)]
        return operation._replace(parts=parts, result_part=result, unused=modifiers.get("dst_unused", PAD))
    high = modifiers.get("op_sel", 0)
    parts = tuple(HIGH_HALF if high >> index & 1 else WHOLE for index in range(len(sources)))
    return operation._replace(parts=parts, result_part=HIGH_HALF if high & DST_OP_SEL else WHOLE)


_VECTOR_SOURCES: tuple[OperandName, ...] = ("vdst", "addr", "vaddr", "vdata", "data0", "data1")


class Memory(NamedTuple):
    """The operands of a memory instruction."""

    vectors: list[Operand]  # the vector sources, addresses and data alike, in the order of the assembly's text
    scalars: list[Operand]
    offsets: tuple[int, ...]  # two for a paired `ds` instruction


def memory(instruction: Instruction) -> Memory:
    named, modifiers = instruction.named, instruction.modifiers
    name, family, _, _ = instruction.opcode
    vectors = [named[role] for role in _VECTOR_SOURCES if role in named and named[role].reads & VECTOR]
    scalars = [source for source in _explicit(instruction)[1] if source.units & SCALAR & ~NULL]
    if family == "ds" and re.search(r"(?:READ|WRITE|WRXCHG)2", name):
        return Memory(vectors, scalars, (modifiers.get("offset0", 0), modifiers.get("offset1", 0)))
    constant = named["soffset"].value if family == "smem" and "soffset" in named else None
    return Memory(vectors, scalars, (modifiers.get("offset", 0) + (constant or 0),))


def lds_address(instruction: Instruction) -> Operand:
    """The VGPR with the LDS address of a `ds` instruction or an async copy."""
    name, family, _, _ = instruction.opcode
    return instruction.named["addr" if family == "ds" else "vdata" if "FROM_LDS" in name else "vdst"]


def stored_data(store: Instruction) -> list[Operand]:
    """The one or two data operands of a store."""
    return [store.named[name] for name in ("data0", "data1", "vdata") if name in store.named]


def is_high_half(operand: Operand) -> bool:
    return operand.units.bit_count() == 1 and operand.units.bit_length() % 2 == 0


def clears_skipping(setvskip: Instruction) -> bool:
    return _explicit(setvskip)[1][0].value == 0


def branch_label(instruction: Instruction) -> str:
    return _explicit(instruction)[1][-1].text.removeprefix("%")


def hardware_register(instruction: Instruction) -> int:
    """Which register an `s_getreg` reads."""
    return (instruction.immediate or 0) & 63


def inline_assembly_mentions(instruction: Instruction, pattern: str) -> bool:
    return instruction.opcode.name.startswith("INLINEASM") and bool(re.search(pattern, instruction.text))
