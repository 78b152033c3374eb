"""The names of an assembly instruction's operands and modifiers. The decoder has already checked its words."""

import re
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple, cast, get_args

from waitkit.formats.assembly.operands import WORDS, integer, is_modifier, register, unquoted
from waitkit.formats.names import finished, stores_data
from waitkit.isa.opcodes import Opcode
from waitkit.isa.operand_names import (
    DST_OP_SEL,
    DUAL_SOURCES,
    SDWA_SELECTORS,
    SDWA_UNUSED,
    SOURCES,
    Modifier,
    OperandName,
)
from waitkit.isa.processors import Target
from waitkit.program.instruction import Instruction, Names, Operand

_MODIFIERS = frozenset(get_args(Modifier))
_OLDER_NAMES = {"inst_offset": "offset", "wait_vdst": "wait_va_vdst"}
_OUTPUT_MODIFIERS = {("mul", 2): 1, ("mul", 4): 2, ("div", 2): 3}
_SHUFFLES_LANES = ("quad_perm", "row_", "wave_", "dpp8")
_SDWA_SETTINGS = ("dst_sel", "dst_unused", "src0_sel", "src1_sel")

_HINTS = {"rt": 0, "nt": 1, "ht": 2, "lu": 3, "wb": 3, "rt_wb": 3, "bypass": 3}
_HINTS |= {"nt_rt": 4, "rt_nt": 5, "nt_ht": 6, "nt_wb": 7}
_ATOMIC_HINT_BITS = {"return": 1, "nt": 2, "cascade": 4}
_SYMBOLS = {
    **{name: number for names in (SDWA_SELECTORS, SDWA_UNUSED) for number, name in enumerate(names)},
    **{f"scope_{name}": number for number, name in enumerate(("cu", "se", "dev", "sys"))},
    **{f"th_{access}_{name}": number for access in ("load", "store") for name, number in _HINTS.items()},
}
_SOURCE_MODIFIERS: dict[Modifier, re.Pattern[str]] = {
    "neg": re.compile(r"-(?![\d.])|neg\("),
    "abs": re.compile(r"(?:-|neg\()?(?:\||abs\()"),
    "sext": re.compile(r"sext\("),
}

_HAS_SIMM16 = re.compile(r"S_(?:[A-Z]+K_|[GS]ETREG|WAITCNT_|CALL|SUBVECTOR)")
_PACKED = ("V_PK_", "V_DOT")


class AssemblyNaming(NamedTuple):
    target: Target
    is_assembly: bool = True

    def symbols(self, instruction: Instruction) -> list[str]:
        return [relocated_symbol(operand.text) for operand in instruction.operands if "@" in operand.text]

    def brief(self, instruction: Instruction) -> str:
        return instruction.text

    def names(self, instruction: Instruction) -> Names:
        opcode = instruction.opcode
        mnemonic, *words = WORDS.findall(instruction.text.lower().replace("::", " & "))
        is_alu = opcode.family in ("salu", "valu")
        meanings = [_modifiers_in(word, is_alu) for word in words]
        explicit = [operand for operand in instruction.operands if not operand.implicit]
        results = [operand for operand in explicit if operand.writes]
        sources = [operand for operand in explicit if not operand.writes]
        modifiers = dict(chain.from_iterable(filter(None, meanings)))
        operands: dict[OperandName, Operand] = {}
        if opcode.name.startswith("V_DUAL_"):
            operands = _dual_operands([mnemonic, *words], results, sources)
            modifiers |= _source_modifiers(operands, DUAL_SOURCES)
        elif opcode.family == "valu":
            spelled = meanings.count(None) - len(results)
            operands |= zip(_vector_sources(opcode.name, spelled), sources, strict=False)
            if "_SWAP" in opcode.name and sources:
                operands["src0"] = sources[-1]  # it is a result too
            modifiers |= _source_modifiers(operands, SOURCES)
            _complete_selectors(opcode, mnemonic, operands, modifiers)
        elif opcode.family == "salu":
            operands |= _scalar_sources(opcode, results, sources)
        else:
            operands |= zip(_memory_sources(opcode), sources, strict=False)
            _complete_address(opcode, operands, modifiers)
        return finished(instruction, operands, modifiers)


def relocated_symbol(term: str) -> str:
    """Return the symbol in a term such as `f@rel32@lo+4`."""
    return unquoted(term.removeprefix("lit64(").partition("@")[0])


@lru_cache(1 << 14)
def _modifiers_in(word: str, is_alu: bool) -> tuple[tuple[Modifier, int], ...] | None:
    """Return what a word sets, or None if it is an operand. To an ALU instruction `a16` and `scc` are registers."""
    if not is_modifier(word) or (is_alu and register(word)):
        return None
    name, colon, text = word.partition(":")
    name, value = _OLDER_NAMES.get(name, name), _value(text.strip()) if colon else 1
    if name in _SDWA_SETTINGS:
        return (cast(Modifier, name), value), ("sdwa", 1)
    if name in _MODIFIERS:
        return ((cast(Modifier, name), value),)
    if (name, value) in _OUTPUT_MODIFIERS:
        return (("omod", _OUTPUT_MODIFIERS[name, value]),)
    return (("dpp", 1),) if name.startswith(_SHUFFLES_LANES) else ()


def _value(text: str) -> int:
    """Return the number behind a modifier's value. A list of bits has its first as the least significant."""
    if text.startswith("["):
        return sum(1 << index for index, bit in enumerate(text[1:-1].split(",")) if integer(bit.strip()))
    if text.startswith("th_atomic_"):
        return sum(_ATOMIC_HINT_BITS.get(word, 0) for word in text.split("_"))
    return _SYMBOLS.get(text) or integer(text) or 0


def _source_modifiers(operands: dict[OperandName, Operand], sources: tuple[OperandName, ...]) -> dict[Modifier, int]:
    masks: dict[Modifier, int] = {}
    for index, source in enumerate(sources):
        for name in _wrapping(operands[source].text) if source in operands else ():
            masks[name] = masks.get(name, 0) | 1 << index
    return masks


@lru_cache(1 << 14)
def _wrapping(source: str) -> list[Modifier]:
    """Return the modifiers that stand around a source, as in `-|v0|`."""
    return [name for name, spelling in _SOURCE_MODIFIERS.items() if spelling.match(source.lower())]


@cache
def _vector_sources(name: str, spelled: int) -> tuple[OperandName, ...]:
    """After the sources that the text spells, the decoder lists the result again if the instruction reads it."""
    if "MK_F" in name:
        return "src0", "imm", "src1"
    if "AK_F" in name:
        return "src0", "src1", "imm"
    accumulates = re.match(r"V_(?:PK_)?F?MAC_|V_DOT\dC_", name)
    return SOURCES if accumulates else SOURCES[:spelled]


def _dual_operands(words: list[str], results: list[Operand], sources: list[Operand]) -> dict[OperandName, Operand]:
    operands: dict[OperandName, Operand] = {}
    remaining, middle = iter(sources), words.index("&")
    for side, half, result in zip("XY", (words[:middle], words[middle + 1 :]), results, strict=False):
        name = half[0].upper().replace("DUAL_", "").replace("DOT2ACC", "FMAC")
        spelled = sum(_modifiers_in(word, True) is None for word in half) - 2
        named = {"vdst": result, **dict(zip(_vector_sources(name, spelled), remaining, strict=False))}
        operands |= {cast(OperandName, role + side): operand for role, operand in named.items() if role != "imm"}
        if "imm" in named:
            operands["imm"] = named["imm"]
    return operands


def _complete_selectors(
    opcode: Opcode, mnemonic: str, operands: dict[OperandName, Operand], modifiers: dict[Modifier, int]
) -> None:
    """Fill in the selectors that the text may leave out, and move `op_sel`'s bit for the result to its fixed place."""
    count = sum(source in operands for source in SOURCES)
    if mnemonic.endswith("_dpp"):
        modifiers["dpp"] = 1
    if mnemonic.endswith("_sdwa") or modifiers.get("sdwa") or modifiers.get("sext"):
        modifiers["sdwa"] = 1
        modifiers.setdefault("src0_sel", SDWA_SELECTORS.index("dword"))
        if "src1" in operands:
            modifiers.setdefault("src1_sel", SDWA_SELECTORS.index("dword"))
        if not opcode.name.startswith("V_CMP"):
            modifiers.setdefault("dst_sel", SDWA_SELECTORS.index("dword"))
            modifiers.setdefault("dst_unused", SDWA_UNUSED.index("unused_preserve"))
    if opcode.name.startswith(_PACKED) and not re.match(r"V_PK_FMAC|V_DOT\dC|V_DOT2_B?F16_", opcode.name):
        modifiers.setdefault("op_sel_hi", (1 << count) - 1)
    elif count < len(SOURCES) and (op_sel := modifiers.get("op_sel", 0)) >> count == 1:
        modifiers["op_sel"] = (op_sel ^ (1 << count)) | DST_OP_SEL


def _scalar_sources(opcode: Opcode, results: list[Operand], sources: list[Operand]) -> dict[OperandName, Operand]:
    if not sources:
        return {}
    names_no_register = not results and len(sources) == 1 and not sources[0].units
    if names_no_register or _HAS_SIMM16.match(opcode.name):
        return {"simm16": sources[-1], **dict(zip(SOURCES, sources[:-1], strict=False))}
    if opcode.name.startswith(("S_BITSET", "S_CMOV")):
        return {"src0": sources[-1]}
    return dict(zip(_vector_sources(opcode.name, len(sources)), sources, strict=False))


def _memory_sources(opcode: Opcode) -> tuple[OperandName, ...]:
    """Return the names of a memory instruction's sources in the order in which the decoder lists them."""
    name, family, traits, _ = opcode
    data: tuple[OperandName, ...] = ("vdata",) if stores_data(opcode) else ()
    if family == "smem":
        return ("sdata", "sbase", "soffset") if stores_data(opcode) else ("sbase", "soffset")
    if family == "ds":
        if "ADDTID" in name or "_GWS_" in name or "_GS_REG_" in name:
            return ("data0",) if "READ" not in name else ()
        return ("addr",) if name.startswith("DS_READ") else ("addr", "data0", "data1")
    if family == "buffer":
        return *data, "vaddr", "srsrc", "soffset"
    if family == "image":
        return *data, "vaddr", "srsrc", "ssamp"
    if family not in ("flat", "global", "scratch"):
        return ()
    if "async" in traits:
        return ("vdst", "vaddr", "saddr") if "writes-lds" in traits else ("vaddr", "vdata", "saddr")
    if "ADDTID" in name:
        return *data, "saddr"
    has_base = family != "flat" or "_SADDR" in name
    return ("vaddr", *data, "saddr") if has_base else ("vaddr", *data)


def _complete_address(opcode: Opcode, operands: dict[OperandName, Operand], modifiers: dict[Modifier, int]) -> None:
    if opcode.family == "smem" and "soffset" in operands and operands["soffset"].value is not None:
        modifiers["offset"] = operands.pop("soffset").value or 0
    elif opcode.family == "image" and "vaddr" in operands and "," in operands["vaddr"].text:
        modifiers["nsa"] = operands["vaddr"].text.count(",") + 1
