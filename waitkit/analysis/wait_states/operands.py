"""What an instruction's operands and modifiers mean to the table: the registers in each role, and further kinds."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import attrgetter

from waitkit.isa.counters import DS, STORE
from waitkit.isa.hazards.kinds import passes
from waitkit.isa.hazards.lines import Line
from waitkit.isa.hazards.rows import EVERY_REGISTER, Kinds, Role
from waitkit.isa.operand_names import DPP_WORDS, DST_OP_SEL, SDWA_SELECTORS, SDWA_WORDS, SOURCES, OperandName
from waitkit.isa.registers import VCC, VECTOR, Units, numbered, widened
from waitkit.isa.waits import DEPCTR_FIELDS
from waitkit.program.instruction import Instruction

_KIND_BY_SPECIAL_SOURCE = {
    "src_vccz": "reads-vccz",
    "src_execz": "reads-execz",
    "lds_direct": "lds-direct",
    "src_flat_scratch_base_lo": "reads-scratch-base",
    "src_flat_scratch_base_hi": "reads-scratch-base",
}

_MODE, _TRAPSTS, _SCRATCH_LO, _SCRATCH_HI = 1, 3, 20, 21
_STATUS_REGISTERS = (2, 4, 17, 18)
_VSKIP_BIT = 28
_DEALLOC_VGPRS = 3  # as a message, from gfx11 on
_DWORD = SDWA_SELECTORS.index("dword")
_THIRD_OP_SEL = 4  # with DST_OP_SEL, it selects a byte of the result

_RECENT = 64  # matrix instructions whose operands are kept, since each is near several others

_PACKED = r"V_PK_(?!FMAC)|V_(?:FMA|MAD)_MIX|V_DOT\d_"
_SELECTS_HALF = (
    r"V_(?:(?:MAD|FMA|DIV_FIXUP)_[FIU]16_gfx9|MAD_[IU]32_[IU]16|M(?:IN|AX|ED)3_[FIU]16|(?:ADD|SUB)_I16|PACK_B32"
    r"|CVT_PKNORM_[IU]16_F16|CVT_PK_[FB][PF]8_F32|CVT_SR_|CVT_SCALEF32_(?!\w*[FB][PF]6)|BITOP3_B16|ASHR_PK_)"
)
_SELECTS_BYTE = r"V_CVT_(?:SCALEF32_)?SR_[FB][PF]8_|V_CVT_SCALEF32_PK_FP4_"
_ALWAYS_SHIFTS = "V_CVT_SCALEF32_SR_PK_FP4_"


def _read(instruction: Instruction, *names: OperandName) -> Units:
    named, units = instruction.named, 0
    for name in names:
        if name in named:
            units |= named[name].reads
    return units


def _after_factors(instruction: Instruction) -> list[Units]:
    """Return the register sources of a matrix instruction after A and B. An index and a scale have no names."""
    return [operand.reads for operand in instruction.operands if operand.reads and not operand.implicit][2:]


def _takes_mask(instruction: Instruction) -> bool:
    return instruction.opcode.name.startswith(("V_CNDMASK", "V_ADDC", "V_SUBB"))


def _lane_mask(instruction: Instruction) -> Units:
    if instruction.opcode.name.startswith("V_DIV_FMAS"):
        return instruction.reads & VCC
    return _read(instruction, "src2") if _takes_mask(instruction) else 0


def _inputs(instruction: Instruction) -> Units:
    return _read(instruction, "src0", "src1") if _takes_mask(instruction) else _read(instruction, *SOURCES)


def _is_sparse(instruction: Instruction) -> bool:
    return instruction.opcode.name.startswith(("V_SMFMAC", "V_SWMMAC"))


def _unscaled_factors(instruction: Instruction) -> Units:
    rest = _after_factors(instruction) if _is_sparse(instruction) else ()
    return _read(instruction, "src0", "src1") | next((units for units in rest if units != instruction.results), 0)


@lru_cache(_RECENT)
def _factors(instruction: Instruction) -> Units:
    units = _unscaled_factors(instruction)
    if "_SCALE" in instruction.opcode.name:
        for scale in _after_factors(instruction)[bool(_read(instruction, "src2")) :]:
            units |= scale
    return units


@lru_cache(_RECENT)
def _accumulator(instruction: Instruction) -> Units:
    return instruction.results if _is_sparse(instruction) else _read(instruction, "src2")


def _wide_data(instruction: Instruction) -> Units:
    if instruction.opcode.family == "image" or _read(instruction, "soffset"):
        return 0
    data = _read(instruction, "vdata")
    return data if widened(data).bit_count() > 4 else 0


def _hardware_field(instruction: Instruction) -> int:
    field = instruction.named.get("simm16")
    return (field.value or 0) if field else 0


def _scratch_base(instruction: Instruction) -> Units:
    named = _hardware_field(instruction) & 63 if instruction.opcode.name.startswith("S_GETREG") else None
    sources = {operand.special for operand in instruction.operands}
    has_low = named == _SCRATCH_LO or "src_flat_scratch_base_lo" in sources
    has_high = named == _SCRATCH_HI or "src_flat_scratch_base_hi" in sources
    return numbered("s", 102) * has_low | numbered("s", 103) * has_high


def is_packed(name: str) -> bool:
    return bool(re.match(_PACKED, name))


def may_shift(name: str, may_be_sdwa: bool) -> bool:
    """Return whether an opcode has modifiers that can move its result to a part of the register."""
    return not is_packed(name) and (may_be_sdwa or bool(re.match(_SELECTS_HALF, name)))


def _shifted_result(instruction: Instruction) -> Units:
    name, modifiers = instruction.opcode.name, instruction.modifiers
    if "sdwa" in modifiers:
        return instruction.results if modifiers.get("dst_sel", 0) != _DWORD and not name.startswith("V_CMP") else 0
    selectors = DST_OP_SEL | (_THIRD_OP_SEL if re.match(_SELECTS_BYTE, name) else 0)
    return instruction.results if name.startswith(_ALWAYS_SHIFTS) or modifiers.get("op_sel", 0) & selectors else 0


def _packed_result(instruction: Instruction) -> Units:
    return instruction.results if instruction.modifiers.get("op_sel_hi", 0) & 1 else 0


_NAMED_RESULTS: dict[Role, Callable[[Instruction], Units]] = {
    "shifted-result": _shifted_result,
    "packed-result": _packed_result,
}
_NAMED_SOURCES: dict[Role, Callable[[Instruction], Units]] = {
    "inputs": _inputs,
    "lane-mask": _lane_mask,
    "lane-select": lambda instruction: _read(instruction, "src1"),
    "factors": _factors,
    "unscaled-factors": _unscaled_factors,
    "wide-data": _wide_data,
}

ROLES: dict[Role, Callable[[Instruction], Units]] = {
    "itself": lambda _: EVERY_REGISTER,
    "reads": attrgetter("reads"),
    "writes": attrgetter("writes"),
    "touches": lambda instruction: instruction.reads | instruction.writes,
    "sources": attrgetter("sources"),
    "results": attrgetter("results"),
    "scalar-sources": lambda instruction: instruction.sources | (VCC if instruction.reads & VCC else 0),
    "scalar-results": lambda instruction: instruction.results | (VCC if instruction.writes & VCC else 0),
    **_NAMED_RESULTS,
    **_NAMED_SOURCES,
    "accumulator": _accumulator,
    "hardware-register": lambda instruction: 1 << (_hardware_field(instruction) & 63),
    "scratch-base": _scratch_base,
}

# For each role, registers that include its own. Naming operands is slow, so it waits until these overlap.
BOUNDS = (
    ROLES
    | dict.fromkeys((*_NAMED_RESULTS, "results"), ROLES["writes"])
    | dict.fromkeys((*_NAMED_SOURCES, "sources"), ROLES["reads"])
)

# The roles whose registers an instruction need neither read nor write.
NOT_OPERANDS: tuple[Role, ...] = ("itself", "hardware-register", "scratch-base")


def source_kinds(instruction: Instruction) -> list[str]:
    """Return the kinds that an ALU instruction has by its encoding and by sources that are no true registers."""
    if instruction.opcode.family not in ("valu", "salu"):
        return []
    specials = (operand.special for operand in instruction.operands if operand.special)
    kinds = [_KIND_BY_SPECIAL_SOURCE[name] for name in specials if name in _KIND_BY_SPECIAL_SOURCE]
    if any(word in instruction.text for word in DPP_WORDS) and "dpp" in instruction.modifiers:
        kinds.append("dpp")
    if instruction.opcode.family == "valu" and any(word in instruction.text for word in SDWA_WORDS):
        kinds.append("may-be-sdwa")
    return kinds


def first_vector_source(instruction: Instruction) -> Units:
    return _read(instruction, "src0") & VECTOR


Reader = Callable[[Instruction, Line], Iterator[str]]


def reader_for(name: str, kinds: Kinds, line: Line) -> Reader | None:
    """Return what finds the further kinds of an instruction with this opcode and these kinds, if it can have any."""
    if "valu" in kinds:
        return _matrix_kinds if "matrix" in kinds else None
    if not kinds.isdisjoint(("setreg", "getreg")):
        return _hardware_register_kinds
    if name.startswith("S_WAITCNT"):
        return _wait_kinds
    if name == "S_SENDMSG":
        return _message_kinds
    if "ldsdir" in kinds:
        return _ldsdir_kinds
    if line == "rdna1" and "vmem" in kinds:
        return _encoding_kinds
    return None if kinds.isdisjoint(("ds", "vmem", "smem")) else _memory_kinds


def _matrix_kinds(instruction: Instruction, line: Line) -> Iterator[str]:
    name = instruction.opcode.name
    has_8_bit_factor = "F8F6F4" in name and _has_8_bit_factor(instruction)
    if name.startswith(("V_MFMA", "V_SMFMAC")) and "_LD_" not in name:
        yield f"passes-{passes(name, line, has_8_bit_factor)}"
    elif has_8_bit_factor:
        yield "slow-wmma"


def _has_8_bit_factor(instruction: Instruction) -> bool:
    """Formats 0 and 1 have 8 bits. A WMMA's matrix then takes 16 registers."""
    if "WMMA" in instruction.opcode.name:
        return any(_read(instruction, name).bit_count() == 32 for name in ("src0", "src1"))
    return min(instruction.modifiers.get("cbsz", 0), instruction.modifiers.get("blgp", 0)) < 2


def _hardware_register_kinds(instruction: Instruction, _: Line) -> Iterator[str]:
    field = _hardware_field(instruction)
    number, offset, width = field & 63, field >> 6 & 31, (field >> 11 & 31) + 1
    # Clearing VSKIP changes something only after it was set, and code that may set it is not proved anyway.
    value = instruction.named["src0"].value if "src0" in instruction.named else None
    names_vskip = number == _MODE and offset <= _VSKIP_BIT < offset + width
    facts = {
        "names-mode": number == _MODE,
        "names-first-mode-bit": field == _MODE,
        "names-vskip": names_vskip and (value is None or bool(value >> _VSKIP_BIT - offset & 1)),
        "names-trapsts": number == _TRAPSTS,
        "names-status": number in _STATUS_REGISTERS,
        "reads-scratch-base": bool(_scratch_base(instruction)),
    }
    return (kind for kind, holds in facts.items() if holds)


def _wait_kinds(instruction: Instruction, _: Line) -> Iterator[str]:
    value, name = instruction.immediate or 0, instruction.opcode.name
    if name == "S_WAITCNT_DEPCTR":
        drained = [field for field, bits in DEPCTR_FIELDS.items() if not value >> bits.shift & bits.ones]
        yield from (f"{field}-0" for field in drained)
        yield "alu-wait"
        if len(drained) == len(DEPCTR_FIELDS):
            yield "all-0"
        return
    counts = instruction.wait or {}
    if name.removesuffix("_soft") == "S_WAITCNT" and not value:
        yield "waits-for-all"
    yield from (kind for counter, kind in ((DS, "lgkmcnt-0"), (STORE, "vscnt-0")) if counts.get(counter) == 0)


def _message_kinds(instruction: Instruction, _: Line) -> Iterator[str]:
    if instruction.immediate == _DEALLOC_VGPRS:
        yield "frees-vgprs"


def _ldsdir_kinds(instruction: Instruction, line: Line) -> Iterator[str]:
    yield f"va_vdst-{instruction.modifiers.get('wait_va_vdst', 0)}"
    # gfx11 has no such field, and so does not wait.
    yield f"vm_vsrc-{1 if line in ('rdna3', 'rdna3.5') else instruction.modifiers.get('wait_vm_vsrc', 0)}"


def _memory_kinds(instruction: Instruction, _: Line) -> Iterator[str]:
    if instruction.fields.get("gds"):
        yield "gds"
    if instruction.writes:
        yield "has-result"
    if instruction.reads & instruction.writes:
        yield "overwrites-source"


def _encoding_kinds(instruction: Instruction, _: Line) -> Iterator[str]:
    family = instruction.opcode.family
    if family == "buffer" and instruction.modifiers.get("offset", 0) & 6:
        yield "odd-offset"
    # Past five scattered addresses the instruction takes 16 bytes.
    if family == "image" and instruction.modifiers.get("nsa", 0) > 5:
        yield "long-nsa"
