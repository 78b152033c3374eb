"""What the operands of an instruction say of its form: the addressing mode in MIR's opcode, and whether they fit it.

An operand that is too narrow, or one too many, would hide a register from the checker. The assembler takes neither.
"""

import re
from collections.abc import Callable
from functools import cache

from waitkit.isa import registers
from waitkit.isa.mnemonics import Form
from waitkit.isa.opcodes import Opcode, opcode
from waitkit.isa.processors import Target
from waitkit.isa.widths import alu_widths, stored_width
from waitkit.program.instruction import Operand
from waitkit.support.errors import WaitkitError

# From the text of an instruction and its operands to its opcode.
Refinement = Callable[[Form, str, list[Operand]], Opcode]

_SGPRS = registers.numbered("s", 0, 106)
_GLOBAL_ACCESS = re.compile(r"GLOBAL_(?:LOAD|STORE|ATOMIC|PREFETCH)_")
_OTHER_ADDRESSES = re.compile(r"ASYNC|ADDTID")
_NUMBERED = registers.VECTOR | _SGPRS


def refinement(base: Opcode, target: Target) -> Refinement | None:
    """Return what checks an opcode's operands and picks its addressing mode, or None if it needs neither."""
    name = base.name
    if "_IDXEN" in name:
        return _buffer
    if base.family == "smem" and "_IMM" in name:
        return _scalar
    if _GLOBAL_ACCESS.match(name):
        return _global
    if base.family in ("flat", "scratch"):
        return _flat if base.family == "flat" else _scratch
    if name.startswith("DS_"):
        return _lds
    if widths := alu_widths(name, target.generation + 1 if target.has("later-valu") else target.generation):
        return _alu(name, widths)
    return _product if name.startswith("V_MFMA") else None


def _require_width(text: str, operand: Operand, width: int | None) -> None:
    units = operand.units
    # Half of a register is as good as one register.
    if width and width > 1 and 0 < units.bit_count() < 2 * width and units != registers.NULL:
        raise WaitkitError(f"{operand.text} must be {width} registers wide: {text}")


def _require_no_more(text: str, operands: list[Operand], most: int) -> None:
    if len(operands) > most:
        hint = "; an atomic with a result needs glc, sc0 or th:TH_ATOMIC_RETURN" if "_atomic" in text else ""
        raise WaitkitError(f"too many operands: {text}{hint}")


@cache
def _with_mode(name: str, mode: str) -> Opcode:
    stem, returns, _ = name.partition("_RTN")
    return opcode(f"{stem}{mode}{returns}")


def _buffer(form: Form, text: str, operands: list[Operand]) -> Opcode:
    _require_no_more(text, operands, form.least)
    *data, address, resource, _ = operands[: form.least]
    words = text.replace(",", " ").split()
    if "addr64" in words or ("idxen" in words and "offen" in words):
        mode = "_ADDR64" if "addr64" in words else "_BOTHEN"
        _require_width(text, address, 2)
    else:
        mode = "_IDXEN" if "idxen" in words else "_OFFEN" if "offen" in words else "_OFFSET"
    _require_width(text, resource, 4)
    for stored in data:
        _require_width(text, stored, stored_width(form.opcode.name))
    return _with_mode(form.opcode.name.replace("_IDXEN", ""), mode)


def _scalar(form: Form, text: str, operands: list[Operand]) -> Opcode:
    name = form.opcode.name
    if not name.startswith(("S_LOAD", "S_BUFFER_LOAD")) or len(operands) < 2:
        return form.opcode
    _require_width(text, operands[1], 4 if "BUFFER" in name else 2)
    if not any(operand.units & ~registers.NULL for operand in operands[2:3]):
        return form.opcode
    return opcode(name.replace("_IMM", "_SGPR_IMM" if "offset:" in text else "_SGPR"))


def _global(form: Form, text: str, operands: list[Operand]) -> Opcode:
    name = form.opcode.name
    _require_no_more(text, operands, form.least)
    base = operands[form.least - 1]
    has_base = base.text not in ("off", "null")
    _require_width(text, base, 2)
    if not _OTHER_ADDRESSES.search(name):
        _require_width(text, operands[form.results], 1 if has_base else 2)
        _require_width(text, operands[form.results + 1], stored_width(name))
        _require_atomic_result(form, text, operands)
    return _with_mode(name, "_SADDR") if has_base else form.opcode


def _require_atomic_result(form: Form, text: str, operands: list[Operand]) -> None:
    """Refuse a result that is not as wide as the old value, which is half of the data of a compare-and-swap."""
    name = form.opcode.name
    if form.results and (width := stored_width(name)):
        _require_width(text, operands[0], width // 2 if "CMPSWAP" in name else width)


def _flat(form: Form, text: str, operands: list[Operand]) -> Opcode:
    name = form.opcode.name
    # Only gfx1250 can add a scalar base.
    has_base = any(operand.units & _SGPRS for operand in operands[form.least : form.least + 1])
    _require_no_more(text, [operand for operand in operands if operand.text != "off"], form.least + has_base)
    _require_width(text, operands[form.results], 1 if has_base else 2)
    _require_width(text, operands[form.least - 1], stored_width(name))
    _require_atomic_result(form, text, operands)
    return _with_mode(name, "_SADDR") if has_base else form.opcode


def _scratch(form: Form, text: str, operands: list[Operand]) -> Opcode:
    name = form.opcode.name
    count = 2 if "LOAD_LDS" in name else 3
    if len(operands) < count:
        raise WaitkitError(f"too few operands: {text}")
    _require_no_more(text, operands, count)
    _require_width(text, operands[1], stored_width(name))
    has_base = bool(operands[count - 1].units & ~registers.NULL)
    modes = ("", "_SVS") if operands[form.results].units else ("_ST", "_SADDR")
    return _with_mode(name, modes[has_base])


def _lds(form: Form, text: str, operands: list[Operand]) -> Opcode:
    _require_no_more(text, [operand for operand in operands if operand.units], form.least)
    for stored in operands[form.results + 1 :]:
        _require_width(text, stored, stored_width(form.opcode.name))
    _require_atomic_result(form, text, operands)
    return form.opcode


def _product(form: Form, text: str, operands: list[Operand]) -> Opcode:
    for accumulator in operands[3:4]:
        _require_width(text, accumulator, operands[0].units.bit_count() // 2)
    return form.opcode


def _alu(name: str, widths: tuple[int, ...]) -> Refinement:
    # A comparison may leave out its result, and other instructions a carry or a mask.
    counts = range(len(widths) + 1) if name.startswith("V_CMP") else (len(widths),)
    wide = [(index, width) for index, width in enumerate(widths, -len(widths)) if width > 1]  # counted from the end
    wide_by_count = {count: [(index, width) for index, width in wide if -index <= count] for count in counts}

    def checked(form: Form, text: str, operands: list[Operand]) -> Opcode:
        for index, width in wide_by_count.get(len(operands), ()):
            if operands[index].units & _NUMBERED:
                _require_width(text, operands[index], width)
        return form.opcode

    return checked
