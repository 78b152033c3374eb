"""The registers that an instruction really touches when m0 or the GPR index mode adds to their numbers.

The value analysis says what each scalar instruction computes. Its graph of paths cannot serve here, because that needs
the real registers first. So paths join by keeping the constants that they agree on, which only shrink.
"""

import re

from waitkit.analysis.values.assignments import assignments, words
from waitkit.analysis.values.formulas import M0, Register
from waitkit.checking.unknown_index import UnknownIndex
from waitkit.isa import registers
from waitkit.isa.processors import Target
from waitkit.isa.registers import VGPRS
from waitkit.program.instruction import Instruction, Operand
from waitkit.program.model import Function

# Constants by register. The parts of the GPR index mode have numbers that no register has.
Known = dict[Register, int]
_ON, _INDEX, _MODE = -1, -2, -3
Offsets = dict[int, int | None]  # by position among the named operands; None is an offset that is not known

_SGPRS = registers.numbered("s", 0, 108)
_MODE_BITS = {"src0": 1, "src1": 2, "src2": 4, "dst": 8}
_RELATIVE = re.compile(r"[SV]_(?:MOVREL(SD_2|SD|S|D)|SWAPREL)_B")

# In these the mode's bits do not go with the operands in their written order.
_IRREGULAR = re.compile(r"REV|MAC|MADMK|FMAMK|PKACCUM|SWAP|DOT\dC|WRITELANE|MFMA|ACCVGPR|INTERP")


def with_real_registers(function: Function) -> Function:
    entries: dict[int, Known] = {}
    blocks = list(function.blocks)
    for root in range(len(blocks)):
        if root in entries:
            continue
        entries[root] = {_ON: 0}
        work = [root]
        while work:
            index = work.pop()
            known, block = entries[index], function.blocks[index]
            instructions = []
            for instruction in block.instructions:
                instructions.append(_resolved(instruction, known))
                known = _after(instructions[-1], known, function.target)
            blocks[index] = block.replace(instructions=instructions)
            for successor in block.successors:
                joined = dict(entries.get(successor, known).items() & known.items())
                if entries.get(successor) != joined:
                    entries[successor] = joined
                    work.append(successor)
    return function.replace(blocks=blocks)


def _named(instruction: Instruction) -> list[Operand]:
    return [operand for operand in instruction.operands if not operand.implicit]


def _after(instruction: Instruction, known: Known, target: Target) -> Known:
    name, family, traits, _ = instruction.opcode
    if "call" in traits:
        return {_ON: 0} if known.get(_ON) == 0 else {}
    sets_mode = name.startswith("S_SET_GPR_IDX")
    lost = instruction.writes | (registers.M0 if sets_mode else 0)
    if not lost & ~registers.VECTOR:
        return known
    changes: dict[Register, int | None] = {key: None for key in known if key >= 0 and lost >> 2 * key & 3}
    if sets_mode:
        values = [words(operand)[0].number(known) for operand in _named(instruction) if not operand.writes]
        if name == "S_SET_GPR_IDX_OFF":
            changes = {_ON: 0}
        elif name == "S_SET_GPR_IDX_ON":
            changes |= {_ON: 1, _INDEX: values[0], _MODE: values[1]}
        else:
            changes[_INDEX if name.endswith("IDX_IDX") else _MODE] = values[0]
    else:
        if family == "salu" and "MOVREL" not in name:
            formulas = assignments(instruction, target, False).formulas
            changes |= {register: formula.number(known) for register, formula in formulas.items()}
        if lost & registers.M0:
            m0 = changes.get(M0)
            changes |= {_INDEX: m0, _MODE: None if m0 is None else (m0 >> 12) & 15}
    return {key: value for key, value in (known | changes).items() if value is not None}


def _resolved(instruction: Instruction, known: Known) -> Instruction:
    name, family, _, _ = instruction.opcode
    relative = _RELATIVE.match(name)
    if not relative and (family != "valu" or known.get(_ON) == 0):
        return instruction
    # In MIR the compiler's own indexed moves carry the whole array as an implicit operand.
    names_array = any(operand.implicit and operand.units & (VGPRS | _SGPRS) for operand in instruction.operands)
    if names_array and (relative or "_indirect" in name):
        return instruction
    if relative:
        return _moved(instruction, _relative_offsets(instruction, relative[1], known.get(M0)))
    return _moved(instruction, _mode_offsets(instruction, known))


def _relative_offsets(instruction: Instruction, kind: str | None, m0: int | None) -> Offsets:
    is_packed = kind in ("SD_2", None)
    result, source = ((m0 >> 16) & 1023, m0 & 1023) if is_packed and m0 is not None else (m0, m0)
    first, *others = _named(instruction)
    offsets: Offsets = {} if kind == "S" else {0: result}
    if kind != "D":
        offsets[1] = source
    # Swaps and partial writes name a register again, as a source.
    for position, operand in enumerate(others[1:], 2):
        twin = 0 if operand.units == first.units else 1
        if operand.units and twin in offsets:
            offsets[position] = offsets[twin] if first.units != others[0].units else None
    return offsets


def _mode_offsets(instruction: Instruction, known: Known) -> Offsets:
    named = _named(instruction)
    vectors = [position for position, operand in enumerate(named) if operand.units & VGPRS]
    mode, index = known.get(_MODE), known.get(_INDEX)
    if mode == 0 or (index is not None and (index & 255) == 0):
        return {}
    sources = [position for position, operand in enumerate(named) if not operand.writes]
    # MIR puts modifiers among the sources of the longer encodings, and DPP and SDWA repeat the result there.
    name = instruction.opcode.name
    is_long_mir = not instruction.is_assembly and not name.endswith("_e32")
    if mode is None or is_long_mir or _is_dpp_or_sdwa(instruction) or _IRREGULAR.search(name):
        return dict.fromkeys(vectors)
    offset = index & 255 if index is not None and _ON in known else None
    bits = {
        position: _MODE_BITS["dst"] if named[position].writes else 1 << sources.index(position) for position in vectors
    }
    return {position: offset for position, bit in bits.items() if mode & bit}


def _is_dpp_or_sdwa(instruction: Instruction) -> bool:
    return "dpp" in instruction.modifiers or "sdwa" in instruction.modifiers


def _moved(instruction: Instruction, offsets: Offsets) -> Instruction:
    operands = [operand for operand in instruction.operands if operand.implicit]
    named = []
    may_read = may_write = 0
    for position, operand in enumerate(_named(instruction)):
        offset = offsets.get(position, 0)
        is_written = bool(operand.writes) or (position == 0 and 0 in offsets and "MOVREL" in instruction.opcode.name)
        file = VGPRS if operand.units & VGPRS else registers.SCALAR
        # An index past the end of the file is no better than one that is not known.
        if offset is not None and offset < 1024 and not (units := operand.units << (2 * offset)) & ~file:
            named.append(Operand(operand.text, units, operand.value, written=is_written, undef=operand.undef))
        elif position not in offsets:
            named.append(operand)
        elif is_written:
            may_write |= file
        else:
            may_read |= file
    if may_read or may_write:
        return UnknownIndex(instruction, (*named, *operands), may_read, may_write)
    return instruction.replace(operands=(*named, *operands))
