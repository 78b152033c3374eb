"""gfx1250's 1,024 VGPRs. An encoding names 256, and `s_set_vgpr_msb` picks a bank of them for each operand's place."""

import re
from functools import partial

from waitkit.errors import WaitkitError
from waitkit.formats.assembly.decoder import Decoder
from waitkit.formats.assembly.immediates import HARDWARE_REGISTERS
from waitkit.formats.assembly.operands import WORDS
from waitkit.isa import registers
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block

# The mode has two bits for each of these places.
_SRC0, _SRC1, _SRC2, _DST = range(4)
_AMBIGUOUS = -1

_VGPR = re.compile(r"\bv(?:\d+\b|\[[\d\s:]+\])", re.IGNORECASE)


def _mode_after(instruction: Instruction, mode: int) -> int:
    name = instruction.opcode.name
    if name == "S_SET_VGPR_MSB":
        if instruction.immediate is None:
            raise WaitkitError(f"expected a number: {instruction.text}")
        return instruction.immediate & 0xFF  # the upper byte repeats the mode before, for trap handlers
    if name == "S_SETREG_IMM32_B32" and (instruction.operands[1].value or 0) & 63 == HARDWARE_REGISTERS["mode"]:
        # Whichever field it names, this takes the banks from bits 12 to 19 of its value, with the result's first.
        banks = (instruction.operands[0].value or 0) >> 12 & 0xFF
        return banks >> 2 | (banks & 3) << 6
    return mode


def _places(instruction: Instruction, words: list[str]) -> list[int | None]:
    """The place of each operand in the text's order. A carry has none."""
    name, family, traits, _ = instruction.opcode
    if family == "buffer":
        return [_DST, _SRC0]
    if "ADDTID" in name and not instruction.results:
        return [_SRC1]
    results = sum(bool(operand.writes) and not operand.implicit for operand in instruction.operands)
    if (
        name.startswith("V_DUAL")
        or results == 1
        or "writes-lds" in traits
        or name.startswith(("V_MOVRELD", "V_MOVRELSD"))
    ):
        return [_DST, _SRC0, _SRC1, _SRC2]
    if results == 2:
        return [_DST, _SRC0, _SRC1, _SRC2] if _VGPR.search(words[1]) else [_DST, None, _SRC0, _SRC1, _SRC2]
    return [_SRC0, _SRC1, _SRC2]


def _moved(bank: int, register: re.Match[str]) -> str:
    return re.sub(r"\d+", lambda number: str(int(number[0][:9]) + 256 * bank), register[0])


class Banks:
    def __init__(self, decoder: Decoder, path: str) -> None:
        self._decoder = decoder
        self._path = path
        self._resolved: dict[tuple[Instruction, int], Instruction] = {}

    def resolve(self, blocks: list[Block]) -> None:
        """Give each instruction of a function that is still being built its real registers."""
        line = None
        try:
            for block, mode in zip(blocks, _entry_modes(blocks), strict=True):
                for position, instruction in enumerate(block.instructions):
                    line = block.lines[position]
                    if mode and (instruction.reads | instruction.writes) & registers.VGPRS:
                        block.instructions[position] = self._in_mode(instruction, mode)
                    mode = _mode_after(instruction, mode)
        except WaitkitError as error:
            raise error.at(self._path, line) from None

    def _in_mode(self, instruction: Instruction, mode: int) -> Instruction:
        if mode == _AMBIGUOUS:
            raise WaitkitError("paths with different s_set_vgpr_msb meet before this, so its registers are ambiguous")
        if (instruction, mode) not in self._resolved:
            halves = []
            for half in instruction.text.split("::"):
                mnemonic, _, rest = half.strip().partition(" ")
                words = WORDS.findall(rest)
                for index, place in enumerate(_places(instruction, words)[: len(words)]):
                    if place is not None:
                        words[index] = _VGPR.sub(partial(_moved, mode >> 2 * place & 3), words[index])
                halves.append(f"{mnemonic} {', '.join(words)}")
            real = self._decoder[" :: ".join(halves)]
            self._resolved[instruction, mode] = Instruction(
                instruction.text, real.opcode, real.operands, fields=real.fields
            )
        return self._resolved[instruction, mode]


def _entry_modes(blocks: list[Block]) -> list[int]:
    """A block's mode changes at most twice: when first reached, and when found ambiguous."""
    modes = {0: 0}
    work = [0]
    while work:
        index = work.pop()
        mode = modes[index]
        for instruction in blocks[index].instructions:
            mode = _mode_after(instruction, mode)
        for successor in blocks[index].successors:
            if modes.get(successor) not in (mode, _AMBIGUOUS):
                modes[successor] = _AMBIGUOUS if successor in modes else mode
                work.append(successor)
    return [modes.get(index, 0) for index in range(len(blocks))]
