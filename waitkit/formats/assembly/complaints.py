"""The lines of a disassembly that say something else than the bytes do.

LLVM's disassembler prints its best guess with a comment beside it, and leaves runs of zeros out. With the comment
dropped, `v129/*Invalid register...*/` would read as v129, where the hardware reads the high half of v1.
"""

import re

from waitkit.formats.assembly.scanner import DATA_SECTION
from waitkit.support.errors import WaitkitError

_IN_OPERAND = re.compile(
    r"/\*(?:Invalid (?:register|immediate)|INV_OP|Missing OP| [Ii]nvalid \w+ value | unexpected cache policy bit "
    r"| DP ALU dpp only supports | [\w/]+ is not supported (?:on ASICs earlier than|starting from) GFX)[^*\n]*\*/"
)
_AFTER_ENCODING = re.compile(r"; (?:Warning|Error): [^\n]*")
# LLVM 19 prints every half as `.l`, and tells the high ones only by op_sel.
_HALVES_BY_OP_SEL = re.compile(r"op_sel:\[([01,]+)\]")
_ZEROS = re.compile(r"\n[ \t]*+\.\.\.(?=[ \t\r]*+(?:\n|\Z))")
_HEADING = "Disassembly of section "
_FILLER = re.compile(r"\s*+(?:s_nop|;|$)")
_ENCODING = re.compile(r"// ?[0-9A-F]{8,16}:((?: [0-9A-F]{8})+)")
_NOTHING_FALLS_THROUGH = re.compile(r"\s*(?:s_(?:endpgm|set_?pc|branch|code_end|trap)|[0-9a-f]* ?<\.text>:)")


def _row_at(text: str, position: int) -> tuple[int, int]:
    end = text.find("\n", position)
    return text.rfind("\n", 0, position) + 1, len(text) if end < 0 else end


def _hides_high_half(before: str, bits: list[str]) -> bool:
    """Return whether op_sel picks a high half that the text names as the low one.

    `before` is the instruction up to its op_sel, whose bits are for the sources and then the result.
    """
    result, *sources = before.split(",")
    pairs = [*zip(sources, bits, strict=False), (result, bits[-1])]
    return any(bit == "1" and ".l" in operand for operand, bit in pairs)


def _follows_code_that_runs_on(text: str, position: int) -> bool:
    start, end = _row_at(text, position)
    while start and _FILLER.match(text[start:end]):
        start, end = _row_at(text, start - 1)
    return not _NOTHING_FALLS_THROUGH.match(text, start)


def _is_in_code(text: str, position: int) -> bool:
    heading = text.rfind(_HEADING, 0, position)
    return heading < 0 or not DATA_SECTION.match(text, heading + len(_HEADING))


def skipped_zeros(text: str) -> list[int]:
    """Return the position of each `...` that is no padding. Before gfx10 a word of zeros is an instruction on v0."""
    runs = _ZEROS.finditer(text) if "file format elf" in text and "..." in text else ()
    return [run.end() for run in runs if _follows_code_that_runs_on(text, run.start()) and _is_in_code(text, run.end())]


def _causes(text: str) -> dict[int, str]:
    """Return each of the disassembler's complaints, by a position in the text of its line."""
    causes = dict.fromkeys(skipped_zeros(text), "left out code here; disassemble with --disassemble-zeroes")
    for found in _IN_OPERAND.finditer(text):
        before = text[_row_at(text, found.start())[0] : found.start()]
        if before.strip() and ";" not in before and "//" not in before:
            advice = "; disassemble with --mattr=+real-true16, or load the object" if "Lo128" in found[0] else ""
            causes[found.start()] = f"could not decode this instruction ({found[0][2:-2].strip()}){advice}"
    for found in _AFTER_ENCODING.finditer(text):
        if _ENCODING.search(text, _row_at(text, found.start())[0], found.start()):
            causes[found.start()] = f"could not decode this instruction ({found[0][2:].strip()})"
    if ".l op_sel" in text or ".l," in text:
        for found in _HALVES_BY_OP_SEL.finditer(text):
            start, end = _row_at(text, found.start())
            if _hides_high_half(text[start : found.start()], found[1].split(",")) and _ENCODING.search(
                text, start, end
            ):
                causes[found.start()] = (
                    "names the low half of a register for the high one; use that of LLVM 22 or later"
                )
    return {position: cause for position, cause in causes.items() if _is_in_code(text, position)}


def refuse_complaints(text: str, path: str) -> None:
    if causes := _causes(text):
        first = min(causes)
        raise WaitkitError(f"the disassembler {causes[first]}", path, text.count("\n", 0, first) + 1)


def with_raw_words(text: str) -> str:
    """Return the same lines, with each doubtful instruction as the words that encode it, which are an unknown
    instruction.
    """
    pieces, position = [], 0
    for start, end in sorted({_row_at(text, place) for place in _causes(text)}):
        if encoding := _ENCODING.search(text, start, end):
            row = f"\t.long {', '.join(f'0x{word.lower()}' for word in encoding[1].split())} {encoding[0]}"
        else:
            row = "\t<undecoded>"
        pieces += [text[position:start], row]
        position = end
    return "".join([*pieces, text[position:]])
