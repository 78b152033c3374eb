"""From the text of one instruction to its MIR opcode and the registers that it reads and writes."""

import re
from collections.abc import Container
from functools import lru_cache

from waitkit.formats.assembly import forms, immediates
from waitkit.formats.assembly.naming import AssemblyNaming
from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.formats.assembly.operands import WORDS, Vocabulary, register
from waitkit.isa import mnemonics, registers, waits
from waitkit.isa.mnemonics import Form, Variant
from waitkit.isa.opcodes import VECTOR_MEMORY, Field, Opcode, checked_field, opcode
from waitkit.isa.processors import SCALAR_FILES, Target
from waitkit.isa.widths import result_width
from waitkit.program.instruction import NO_FIELDS, Instruction, Operand
from waitkit.support.errors import WaitkitError, unknown

UNKNOWN = Opcode("UNKNOWN", "generic", frozenset(), {})

# They jump to an address in a register, though LLVM does not flag them as branches.
UNTRACEABLE = ("S_CBRANCH_I_FORK", "S_CBRANCH_G_FORK", "S_CBRANCH_JOIN", "S_RFE_B64", "S_RFE_RESTORE_B64")

_ENCODING = re.compile(r"(?:_e32|_e64)?(?:_dpp|_sdwa)?$")
_BLOCK_LABEL = re.compile(r"\.L\w+")
_OCTAL_LABEL = re.compile(r"0[0-7]+[bf]")
_MARK = re.compile(r"; (?:asyncmark|wait_asyncmark\((\d+)\))")
_WORD_OR_VALUE = re.compile(
    r'\([^)]*\)?|::|:\s*(?:\[[^\]]*|\w+)|"[^"]*"|\bUC_VERSION\w+|(?:(?<![^\s,])[^\s,@]*+)?@.*|([\w.$]+)'
)
_VALUE = re.compile(r":(?<!::)\w+|\(\w+\)")  # as in `scope:SCOPE_SE` and `instskip(NEXT)`
_RELOCATED = re.compile(r"((?:[sv][\d\[\]:]+, ?|vcc\w*, ?)*)(.*@[^,]*),?(.*)")
# Part of the result keeps its value: the lanes that DPP skips, or the bytes that SDWA preserves.
_KEEPS_OLD_VALUE = re.compile(
    r"quad_perm|row_(?!mask)|wave_(?:sh|ro)|dpp8|dst_sel:\s*(?:byte|word)(?!.*unused_(?:pad|sext))"
)
_RETURNS = re.compile(r"\b(?:glc|sc0)\b|th:\s*th_atomic_\w*return")
_WAIT_EXP = re.compile(r"wait_exp:\s*(\w+)")

# The loads and stores that touch only half of their data register.
_HALF_LOAD = re.compile(r"(?:LOAD|READ)_(?:\w*(?:BYTE|SHORT|[IU]8|U16)_D16|FORMAT_D16(?:_HI)?_X(?![A-Z]))")
_HALF_STORE = re.compile(r"_STORE_(?:BYTE|SHORT|FORMAT_D16(?:_HI)?_X(?![A-Z]))|DS_WRITE_B(?:8|16)")

# Only VOPD has these names; its other halves are named after an ordinary instruction.
_DUAL_ONLY = {"v_bitop2_b32": "v_xor_b32", "v_dot2acc_f32_f16": "v_fmac_f32", "v_dot2acc_f32_bf16": "v_fmac_f32"}

_PACKED_LAST = ("S_WAIT", "S_DELAY_ALU", "S_SENDMSG", "S_GETREG")


class _Shape:
    """A form with all that is the same for each of its instructions worked out."""

    __slots__ = ("form", "half", "implicit", "is_plain", "least", "opcode", "refine", "results", "tied", "width")

    def __init__(self, form: Form, target: Target) -> None:
        self.opcode, self.results, self.tied = form[:3]
        self.form, self.least = form, form.least
        self.refine = forms.refinement(form.opcode, target)
        self.width = result_width(form.opcode) if form.results else None
        name, _, _, fields = form.opcode
        named = {"vcc": "vcc_lo"} if target.wave_size == 32 else {}
        self.implicit = [
            *(_implicit(named.get(register, register), written=True) for register in form.defines),
            *(_implicit(named.get(register, register)) for register in form.uses),
        ]
        # Before gfx9 every value had a register to itself.
        self.half = target.generation >= 9 and bool(_HALF_LOAD.search(name) or _HALF_STORE.search(name))
        self.is_plain = not (self.half or self.tied or fields)


@lru_cache(1 << 14)
def _shapes_of(mnemonic: str, target: Target) -> dict[Variant, _Shape]:
    meanings = mnemonics.forms_on(_ENCODING.sub("", mnemonic, count=1), target)
    if not mnemonic.startswith("v_") and mnemonic.endswith(("_e64", "_dpp", "_sdwa")) and meanings:
        raise WaitkitError(f"only vector ALU instructions have the encoding of {mnemonic}")
    return {variant: _Shape(form, target) for variant, form in meanings.items()}


def _absent_registers(target: Target) -> registers.Units:
    """Return the numbered registers that the processor lacks."""
    sgprs, ttmps = SCALAR_FILES[min(target.generation, max(SCALAR_FILES))]
    vgprs = registers.VGPRS if target.has("vgpr-banks") else registers.numbered("v", 0, 256)
    agprs = registers.AGPRS if target.has("agprs") else 0
    present = registers.numbered("s", 0, sgprs) | registers.numbered("ttmp", 0, ttmps) | vgprs | agprs
    return registers.NUMBERED & ~present


def _implicit(name: str, written: bool = False) -> Operand:
    return Operand(name, registers.SPECIAL[name], written=written, implicit=True)


def _number(value: int) -> Operand:
    return Operand(str(value), value=value)


class Decoder(dict[str, Instruction]):
    """Each distinct text as an instruction of one target. A text is decoded when first looked up."""

    def __init__(
        self, target: Target, labels: Container[str] = (), symbols: Container[str] = (), allow_unknown: bool = False
    ) -> None:
        self.target = target
        self.control: set[Instruction] = set()  # those decoded so far that branch, call or return
        self._naming = AssemblyNaming(target)
        self._absent = _absent_registers(target)
        self._labels = labels
        self._symbols = symbols
        self._allow_unknown = allow_unknown
        self._operands = Vocabulary(labels, symbols).operands
        self._ordinary: dict[str, dict[Variant, _Shape]] = {}  # of mnemonics with nothing but plain operands
        self._branches: dict[str, _Shape] = {}  # of mnemonics that have been seen with only a label
        self._written: dict[Operand, Operand] = {}

    def __missing__(self, text: str) -> Instruction:
        mnemonic, _, rest = text.partition(" ")
        shapes = self._ordinary.get(mnemonic)
        if shapes and "@" not in rest and text.islower():
            instruction = self._with_operands(text, shapes, rest)
        elif mnemonic in self._branches and rest in self._labels and _BLOCK_LABEL.fullmatch(rest):
            self.control.add(instruction := self._build(text, self._branches[mnemonic], [Operand(rest)]))
        else:
            instruction = self._decode(text)
        if absent := (instruction.reads | instruction.writes) & self._absent:
            raise WaitkitError(f"{self.target.mcpu} has no register {registers.name(registers.widened(absent))}")
        self[text] = instruction
        return instruction

    def _with_operands(self, text: str, shapes: dict[Variant, _Shape], rest: str) -> Instruction:
        operands = self._operands(rest)
        shape = shapes["plain"]
        if " scc" in rest and shape.opcode.family in VECTOR_MEMORY:
            operands = [operand for operand in operands if operand.text != "scc"]  # gfx90a's cache policy
        if len(shapes) == 1:
            return self._build(text, shape, operands, rest)
        shape = _chosen(shapes, rest, operands)
        if shape is shapes.get("lds") and len(operands) == (4 if shape.opcode.family == "buffer" else 3):
            del operands[0]  # older assemblers wanted a result, which the hardware never writes
        return self._build(text, shape, operands, rest)

    def _decode(self, text: str) -> Instruction:
        if mark := _MARK.fullmatch(text):
            count = () if mark[1] is None else (_number(immediates.number(mark[1])),)
            return Instruction(text, opcode("WAIT_ASYNCMARK" if count else "ASYNCMARK"), count)
        written, text = text, self._tidied(text)
        mnemonic, _, rest = text.partition(" ")
        if mnemonic.startswith("v_dual_"):
            return self._dual(text)
        shapes = _shapes_of(mnemonic, self.target)
        if not shapes:
            return self._unknown(text, mnemonic)
        shape = shapes["plain"]
        name, _, traits, _ = shape.opcode
        if name == "S_WAIT_IDLE":
            return Instruction(text, shape.opcode, wait=dict.fromkeys(self.target.limits, 0), naming=self._naming)
        if name.startswith(_PACKED_LAST) and name != "S_WAIT_EVENT":
            return self._packed_last(text, shape, rest.lower())
        if name == "S_VERSION":
            return self._build(text, shape, [Operand(rest)])  # a note for tools, in symbols of the assembler's own
        if name.startswith("S_SETREG"):
            return self._setreg(text, shape, rest)
        if "terminator" in traits or "call" in traits or name in UNTRACEABLE:
            instruction = self._control(text, shape, written)
            self.control.add(instruction)
            return instruction
        if relocated := "@" in rest and _RELOCATED.fullmatch(rest):
            # A demangled name may hold anything, commas too.
            before, address, after = relocated.groups()
            operands = [*self._operands(before), Operand(address), *self._operands(after.strip())]
            return self._build(text, shape, operands, rest)
        self._ordinary[mnemonic] = shapes
        return self._with_operands(text, shapes, rest)

    def _tidied(self, text: str) -> str:
        """Return the text with single spaces, and in the lower case that compilers print."""
        text = " ".join(text.split())
        return text if _VALUE.sub("", text).islower() else _WORD_OR_VALUE.sub(self._lowered, text)

    def _lowered(self, match: re.Match[str]) -> str:
        word = match[0]
        is_name = not match[1] or word[0] in "._" or word in self._labels or word in self._symbols
        return word if is_name else word.lower()

    def _unknown(self, text: str, mnemonic: str) -> Instruction:
        undecoded = mnemonic.startswith((".", "<"))
        if self._allow_unknown and (undecoded or re.fullmatch(r"[a-z]+_\w+", mnemonic)):
            return Instruction(text, UNKNOWN)
        if undecoded:
            raise WaitkitError(f"the disassembler could not decode this word for {self.target.mcpu}: {text}")
        base = _ENCODING.sub("", mnemonic, count=1)
        if any(mnemonics.forms(base, generation) for generation in mnemonics.GENERATIONS):
            raise WaitkitError(f"{self.target.mcpu} has no instruction {base!r}; is that the right processor?")
        if "_" not in mnemonic:
            raise WaitkitError(f"not an instruction, label or directive: {text[:60]!r}")
        raise unknown("instruction", base[:80], mnemonics.known(self.target.generation))

    def _build(self, text: str, shape: _Shape, operands: list[Operand], words: str = "") -> Instruction:
        """Return the instruction whose operands, all still sources, stand in the text in this order.

        `words` is the text after the mnemonic, where that may hold modifiers.
        """
        if len(operands) < shape.least:
            raise WaitkitError(f"too few operands: {text}")
        refined = shape.refine(shape.form, text, operands) if shape.refine else shape.opcode
        results = shape.results
        if results > 1 and shape.opcode.family == "image":
            operands[1:1] = _ray(operands[1])
        named = operands[:results]
        for index, source in enumerate(named):
            operands[index] = self._written.get(source) or self._result(source)
        if shape.width and named[0].units.bit_count() != 2 * shape.width + 2 * ("tfe" in text):
            _require_width(text, shape.width, named[0])
        has_settings = "_" in words or "dpp8" in words
        if has_settings and shape.opcode.family == "valu" and not shape.tied and _KEEPS_OLD_VALUE.search(words.lower()):
            operands += [operand for operand in named[:1] if operand.units & registers.VECTOR]
        if shape.is_plain:
            return Instruction(text, refined, (*operands, *shape.implicit), (), NO_FIELDS, None, None, 0, self._naming)
        if shape.half:
            _halve(shape, operands, self.target)
        elif shape.opcode.family == "valu":
            operands += [named[index] for index in shape.tied]
        else:
            operands[results:results] = [named[index] for index in shape.tied]
        fields = _fields(shape.opcode, text.lower())
        if shape.opcode.family == "export":
            operands[:1] = [_number(fields["target"])]
        operands += shape.implicit
        if fields.get("gds") and not any(operand.reads == registers.M0 for operand in shape.implicit):
            operands.append(_implicit("m0"))
        return Instruction(text, refined, tuple(operands), fields=fields or NO_FIELDS, naming=self._naming)

    def _result(self, source: Operand) -> Operand:
        if not source.units and source.text != "off":
            raise WaitkitError(f"the result must be a register, not {source.text!r}")
        self._written[source] = result = Operand(source.text, source.units, written=True)
        return result

    def _dual(self, text: str) -> Instruction:
        """Decode a VOPD pair, whose operations both read before either writes."""
        texts = [half.strip() for half in text.split("::")]
        if len(texts) != 2 or not texts[1].startswith("v_dual_"):
            raise WaitkitError("a v_dual instruction needs two halves, with `::` between them")
        names, halves = [], []
        for half in texts:
            mnemonic, _, rest = half.replace("_dual", "", 1).partition(" ")
            names.append(mnemonic[2:].upper())
            halves.append(self[f"{_DUAL_ONLY.get(mnemonic, mnemonic)} {rest}"])
        if not self.target.has("vopd"):
            raise WaitkitError(f"{self.target.mcpu} has no v_dual instructions; is that the right processor?")
        first, second = halves
        if UNKNOWN in (first.opcode, second.opcode):
            return Instruction(text, UNKNOWN)
        both = Opcode(f"V_DUAL_{names[0]}_X_{names[1]}", "valu", first.opcode.traits | second.opcode.traits, {})
        operands = sorted(first.operands + second.operands, key=lambda operand: (operand.implicit, not operand.writes))
        return Instruction(text, both, tuple(operands), naming=self._naming)

    def _packed_last(self, text: str, shape: _Shape, rest: str) -> Instruction:
        """Decode an instruction that ends in a 16-bit field, after a register or none."""
        name = shape.opcode.name
        operands = []
        if shape.results or name in waits.REGISTER_OPCODES.values():
            first, _, rest = rest.replace(",", " ", 1).strip().partition(" ")
            operands = self._operands(first)
        value = _packed_value(name, rest, self.target)
        built = self._build(text, shape, [*operands, _number(value)])
        if name not in waits.OPCODES:
            return built
        # A register other than `null` adds an amount that only the run knows.
        is_known = all(operand.units == registers.NULL for operand in operands)
        return built.replace(wait=waits.decode(name, value, self.target) if is_known else {})

    def _setreg(self, text: str, shape: _Shape, rest: str) -> Instruction:
        field, _, source = rest.rpartition(",")
        encoding = immediates.hwreg(field.lower(), self.target)
        operands = self._operands(source)
        if len(operands) != 1:
            raise WaitkitError(f"expected a hardware register and one value: {text}")
        return self._build(text, shape, [*operands, _number(encoding)])

    def _control(self, text: str, shape: _Shape, written: str) -> Instruction:
        """Decode a branch, call or return. A label's case matters, so the last operand is kept as it is written."""
        name, _, traits, _ = shape.opcode
        rest = text.partition(" ")[2]
        if ("branch" in traits and name != "S_SETPC_B64") or name in ("S_CALL_B64", UNTRACEABLE[0]):
            registers_, _, label = rest.rpartition(",")
            if not label:
                raise WaitkitError(f"the branch has no target: {text}")
            if not register(label.strip()):
                as_written = " ".join(written.split())[-len(label) :]
                text, label = text.removesuffix(label) + as_written, as_written
            if label.strip() in self._symbols or _OCTAL_LABEL.fullmatch(label.strip()):
                raise NeedsAssembler(f"the branch target {label.strip()!r} needs an assembler")
            if not registers_:
                self._branches[text.partition(" ")[0]] = shape
            return self._build(text, shape, [*self._operands(registers_), Operand(label.strip())])
        operands = self._operands(rest)
        if not operands and "PC" in name:
            raise WaitkitError(f"too few operands: {text}")
        return self._build(text, shape, operands)


def _chosen(shapes: dict[Variant, _Shape], rest: str, operands: list[Operand]) -> _Shape:
    for variant, shape in shapes.items():
        if variant == "vcc":
            applies = len(operands) <= shape.results + 2
        elif variant == "return":
            applies = _RETURNS.search(rest.lower()) is not None
        else:
            applies = variant != "plain" and variant in rest and variant in rest.replace(",", " ").split()
        if applies:
            return shape
    return shapes["plain"]


@lru_cache(1 << 12)
def _packed_value(name: str, text: str, target: Target) -> int:
    if name == "S_WAITCNT":
        return immediates.waitcnt(text, target)
    if name == "S_WAITCNT_DEPCTR":
        return immediates.depctr(text)
    if name == "S_DELAY_ALU":
        return immediates.delay(text)
    if name.startswith("S_SENDMSG"):
        return immediates.sendmsg(text)
    return immediates.hwreg(text, target) if name.startswith("S_GETREG") else immediates.simm16(text)


def _require_width(text: str, width: int, result: Operand) -> None:
    width += "tfe" in text.replace(",", " ").split()
    if result.units != registers.NULL and registers.widened(result.units).bit_count() != 2 * width:
        raise WaitkitError(f"the result must be {width} register{'s' if width > 1 else ''} wide: {text}")


def _ray(addresses: Operand) -> list[Operand]:
    """Return a ray's origin and direction, which gfx12's wider intersections write back in place."""
    words = WORDS.findall(addresses.text[1:-1])
    if len(words) != 5:
        raise WaitkitError(f"expected a list of five addresses, not {addresses.text!r}")
    return [Operand(word, register(word)) for word in words[2:4]]


def _halve(shape: _Shape, operands: list[Operand], target: Target) -> None:
    """Narrow the data of a 16-bit load or store. As in MIR, a load's last source is the half that it leaves alone."""
    index = 0 if shape.results or shape.opcode.family == "buffer" else 1
    if index >= len(operands):
        raise WaitkitError("too few operands")
    data = operands[index]
    if data.units.bit_count() != 2:
        return  # with `tfe`, a status word follows
    is_whole = bool(shape.results) and target.has("sramecc")
    units = data.units if is_whole else registers.half(data.units, "D16_HI" in shape.opcode.name)
    operands[index] = Operand(data.text, units, written=bool(shape.results))
    if "tied-unread" in shape.opcode.traits:
        operands.append(Operand(data.text, units if is_whole else data.units ^ units))


def _fields(opcode: Opcode, text: str) -> dict[Field, int]:
    fields: dict[Field, int] = {field: 0 for field in opcode.fields if field != "async"}  # which has no bit
    if "gds" in fields:
        fields["gds"] = int("gds" in text.replace(",", " ").split())
    if "target" in fields:
        fields["target"] = immediates.export_target([*text.replace(",", " ").split(), ""][1])
    if "waitexp" in fields and (match := _WAIT_EXP.search(text)):
        fields["waitexp"] = checked_field("waitexp", immediates.number(match[1]))
    return fields
