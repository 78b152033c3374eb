"""One line of a MIR body to an Instruction."""

import re

from waitkit.errors import WaitkitError
from waitkit.formats.mir.memory import Accesses
from waitkit.formats.mir.operands import Operands, symbolic_value
from waitkit.isa import opcodes, waits
from waitkit.isa.opcodes import Field, Opcode, Trait
from waitkit.isa.processors import Target
from waitkit.program.instruction import NO_FIELDS, Instruction, Operand

_OPAQUE = re.compile(r'"[^"]*"|`[^`]*`|/\*.*?\*/|;.*')
_PARENTHESES = re.compile(r"\((?:[^()]|\([^()]*\))*\)")

# Their operands describe the program to a debugger, and are no reads.
_DEBUG_PREFIXES = ("DBG_", "CFI_")

_INLINE_ASM_EFFECTS: dict[Trait, tuple[int, str]] = {"load": (8, "mayload"), "store": (16, "maystore")}


def blanked(line: str) -> str:
    """The line with its strings and comments blanked in place, so that their punctuation is not taken for MIR's."""
    return _OPAQUE.sub(lambda match: (" " if match[0][0] in ";/" else "~") * len(match[0]), line)


def without_comment(line: str) -> str:
    return line[: len(blanked(line).rstrip())] if ";" in line or "/*" in line else line.rstrip()


class Decoder:
    """Decodes the lines of one file for one target."""

    def __init__(self, target: Target, accesses: Accesses) -> None:
        self._target = target
        self._accesses = accesses
        self._results = Operands(written=True, wave32=target.wave_size == 32).__getitem__
        self._sources = Operands(written=False, wave32=target.wave_size == 32).__getitem__
        self._openings: dict[str, tuple[Opcode, tuple[Operand, ...], bool]] = {}

    def decode(self, text: str) -> Instruction:
        """`text` has no indentation, comment or brace."""
        code, colons, memory = text.partition("::")
        if '"' in code or "(" in code or "/*" in code or "`" in code:
            code, colons, memory = blanked(text).partition("::")
            memory = text[len(code) + 2 :]
            code = _PARENTHESES.sub("()", code)
        if "debug-location" in code:
            code = code.partition("debug-location")[0].rstrip(", \t")
        results, equals, rest = code.rpartition("=")
        opening, *pieces = rest.split(",")
        opcode, first, is_plain = self._openings.get(opening) or self._open(opening)
        if equals:
            operands = (*map(self._results, results.split(",")), *first, *map(self._sources, pieces))
        elif opcode.name.startswith(_DEBUG_PREFIXES):
            operands = ()
        else:
            operands = (*first, *map(self._sources, pieces))
        accesses = self._accesses[memory] if colons else ()
        if is_plain:
            return Instruction(text, opcode, operands, accesses)
        name = opcode.name.removesuffix("_soft")
        if name in waits.OPCODES:
            return self._wait(text, opcode, name, operands)
        if name.startswith("INLINEASM"):
            opcode = _with_inline_asm_effects(opcode, operands)
        elif name.endswith("ASYNCMARK") and len(operands) != name.startswith("WAIT"):
            raise WaitkitError("ASYNCMARK takes no operand and WAIT_ASYNCMARK one: stage masks are not modelled")
        return Instruction(text, opcode, operands, accesses, _fields(opcode, operands) if opcode.fields else NO_FIELDS)

    def _open(self, opening: str) -> tuple[Opcode, tuple[Operand, ...], bool]:
        """Read `nuw nsw S_ADD_I32 killed $sgpr0`: flags in lower case, the opcode, and its first operand."""
        words = opening.split()
        flags = 0
        while flags < len(words) and words[flags].islower():
            flags += 1
        if flags == len(words):
            raise WaitkitError(f"expected a MIR instruction, found {opening.strip()[:60]!r}")
        opcode = opcodes.opcode(words[flags])
        name = opcode.name
        first = " ".join(words[flags + 1 :])
        operands = (self._sources(first),) if first and not name.startswith(_DEBUG_PREFIXES) else ()
        is_plain = not (opcode.fields or name.startswith(("S_WAIT", "INLINEASM", "ASYNCMARK", "WAIT_ASYNCMARK")))
        self._openings[opening] = result = opcode, operands, is_plain
        return result

    def _wait(self, text: str, opcode: Opcode, name: str, operands: tuple[Operand, ...]) -> Instruction:
        if operands and operands[0].text.startswith("."):
            symbol = operands[0].text
            operands = (Operand(symbol, value=symbolic_value(name, symbol, self._target)), *operands[1:])
        immediate = next((operand.value for operand in operands if operand.value is not None), None)
        if immediate is None:
            raise WaitkitError(f"{opcode.name} lacks its count")
        return Instruction(text, opcode, operands, wait=waits.decode(name, immediate, self._target))


def _with_inline_asm_effects(opcode: Opcode, operands: tuple[Operand, ...]) -> Opcode:
    """The second operand says whether the text may load or store: as bits up to LLVM 22, as words since."""
    if len(operands) < 2:
        raise WaitkitError("INLINEASM lacks its text or its flags")
    bits, words = operands[1].value or 0, operands[1].text.split()
    effects = [trait for trait, (bit, word) in _INLINE_ASM_EFFECTS.items() if bits & bit or word in words]
    return opcode._replace(traits=opcode.traits.union(effects))


def _fields(opcode: Opcode, operands: tuple[Operand, ...]) -> dict[Field, int]:
    fields = {}
    for field, position in opcode.fields.items():
        value = operands[position].value if position < len(operands) else None
        if value is not None:
            fields[field] = value
        elif field != "async":  # LLVM 24git added this operand.
            raise WaitkitError(f"{opcode.name} lacks its {field} operand")
    return fields
