"""The words after a mnemonic: registers, numbers and symbols, which are operands, and modifiers, which are not."""

import re
from collections.abc import Container
from functools import lru_cache

from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.isa import registers
from waitkit.isa.registers import Units
from waitkit.program.instruction import Operand
from waitkit.support.errors import WaitkitError

# Brackets hold their content together, two levels deep, and so does a colon. One left open is a word of its own.
WORDS = re.compile(
    r"(?:[^\s,\[(:]++|:\s*+|\[(?:[^\[\]]++|\[[^\[\]]*+\])*+\]|\((?:[^()]++|\([^()]*+\))*+\))++|[\[(]",
)

QUOTED = re.compile(r'"(?:\\.|[^"\\\n])*+"')

_NUMBER = r"0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9][0-9]{0,30}"
_INTEGER = re.compile(rf"[-+]?(?:{_NUMBER})")
# The digits of `v010` are part of a name, and decimal. Those of `v[010]` are a number, and octal.
_REGISTER = re.compile(rf"(v|s|a|acc|ttmp)(?:([0-9]{{1,9}})|\[\s*({_NUMBER})\s*(?::\s*({_NUMBER})\s*)?\])(?:\.([lh]))?")
_SOURCE_MODIFIER = re.compile(r"-(.+)|\|([^|]+)\||(?:neg|abs|sext|lit|lit64)\((.+)\)")
_FLOAT = re.compile(r"-?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=e))(?:e[-+]?[0-9]+)?")
_SYMBOL = re.compile(r"(?<![\w.$@])[A-Za-z_.$][\w.$]*")
_BEFORE_AN_OPERATOR = re.compile(r"(?<![^\s,])([^\s,]*+)(?<=[\w)\]])\s++[-+|]")
_MADE_UP_LABEL = re.compile(r"[0-9]+|L[0-9]+|BB[0-9_]+")
_LOCAL_LABEL = re.compile(r"[0-9]+[bf]")

_SPECIAL = registers.SPECIAL | {
    **dict.fromkeys(("src_vccz", "vccz"), registers.VCC),
    **dict.fromkeys(("src_execz", "execz"), registers.EXEC),
    **dict.fromkeys(("src_lds_direct", "lds_direct"), registers.M0),
    "src_scc": registers.SCC,
}

# The sources that are no true registers, under MIR's names. Assembly may leave the `src_` off.
_SPECIAL_SOURCES = {
    prefix + name: name if name == "lds_direct" else f"src_{name}"
    for name in (
        *("vccz", "execz", "scc", "lds_direct", "pops_exiting_wave_id", "flat_scratch_base_lo", "flat_scratch_base_hi"),
        *("shared_base", "shared_limit", "private_base", "private_limit"),
    )
    for prefix in ("", "src_")
}

# Operands that name nothing which an instruction could be waiting for.
_CONSTANT = re.compile(
    r"off|(?:src_)?(?:(?:shared|private)_(?:base|limit)|pops_exiting_wave_id|flat_scratch_base_(?:lo|hi))"
    r"|attr[0-9]+\.[xyzw]|p[12]?0"
    r"|mrt[0-7z]|pos[0-4]|param[0-9]+|prim|dual_src_blend[01]"
)

_INDEX_MODE_BITS = {"src0": 1, "src1": 2, "src2": 4, "dst": 8}  # of `gpr_idx(...)`, which MIR has as a number

_FLAGS = frozenset(
    "a16 addr64 clamp compr d16 da dlc done gds glc high idxen lds lwe matrix_a_reuse matrix_b_reuse nt nv offen r128 "  # noqa: SIM905
    "row_en row_half_mirror row_mirror sc0 sc1 scale_offset scc slc tfe unorm vm".split()
)
_SETTING = re.compile(r"([a-z_][a-z0-9_]*):\s*(.+)")
_NUMBER_LIST = re.compile(r"\[[0-9\s,]*\]")
# The settings whose value is a number or a list of them, and those whose value is a word of the assembler's own.
_NUMERIC_SETTINGS = frozenset(
    "abid bank_mask bitop3 blgp bound_ctrl byte_sel cbsz dfmt div dmask dpp8 fi format index_key inst_offset mul neg "  # noqa: SIM905
    "neg_hi neg_lo nfmt offset offset0 offset1 op_sel op_sel_hi quad_perm row_bcast row_mask row_newbcast row_ror "
    "row_share row_shl row_shr row_xmask scale_sel wait_exp wait_va_vdst wait_vdst wait_vm_vsrc wave_rol wave_ror "
    "wave_shl wave_shr".split()
)
_NAMED_SETTINGS = {
    "dim": r"(?:sq_rsrc_img_)?(?:[123]d\w*|cube)",
    "dst_unused": r"unused_(?:pad|sext|preserve)",
    "format": r"\[[\w\s,]*\]",
    "offset": r"swizzle\(.*\)",
    "scope": r"scope_(?:cu|se|dev|sys)",
    "th": r"th_\w+",
    **dict.fromkeys(("dst_sel", "src0_sel", "src1_sel"), r"byte_[0-3]|word_[01]|dword"),
    **{f"matrix_{side}_{what}": r"matrix_\w+|[0-9]" for side in "ab" for what in ("fmt", "scale", "scale_fmt")},
}


def integer(word: str) -> int | None:
    """Parse a number in decimal, hex, octal or binary. Python's own spellings, such as `1_0`, give None."""
    if not _INTEGER.fullmatch(word):
        return None
    digits = word.lstrip("+-")
    return int(word, 8 if digits[0] == "0" and digits.isdigit() else 0)


def _unmodified(word: str) -> str:
    """Return what stands inside `-`, `|...|`, `abs()` and their like."""
    while modifier := _SOURCE_MODIFIER.fullmatch(word):
        word = (modifier[1] or modifier[2] or modifier[3]).strip()
    return word


def number_in(word: str) -> int | None:
    """Parse a number, also inside the `lit()` that forces it into a word of its own."""
    return integer(word.partition("(")[2].removesuffix(")") if word.startswith("lit") else word)


def _is_plain_setting(name: str, value: str) -> bool:
    if name in _NUMERIC_SETTINGS and (integer(value) is not None or _NUMBER_LIST.fullmatch(value)):
        return True
    return name in _NAMED_SETTINGS and re.fullmatch(_NAMED_SETTINGS[name], value) is not None


def is_modifier(word: str) -> bool:
    """Whether a lower-case word is a flag such as `glc` or a setting such as `offset:4`, and so no operand."""
    return word.removeprefix("no") in _FLAGS or _SETTING.fullmatch(word) is not None


def register(word: str) -> Units:
    """Return the registers that a lower-case word names, or 0."""
    match = _REGISTER.fullmatch(word)
    if not match:
        return _SPECIAL.get(word, 0)
    file, single, first, last, half = match.groups()
    start = int(single) if single else integer(first) or 0
    stop = integer(last) or 0 if last else start
    try:
        units = registers.numbered("a" if file == "acc" else file, start, stop - start + 1)
    except ValueError:
        raise WaitkitError(f"there is no register {word}") from None
    return registers.half(units, half == "h") if half else units


@lru_cache(1 << 14)
def _bare(piece: str) -> Operand | None:
    """Return the operand of a piece that is only a register or a number. Most recur from file to file."""
    if units := register(piece):
        return Operand(piece, units, special=_SPECIAL_SOURCES.get(piece))
    return Operand(piece, value=value) if piece.isalnum() and (value := integer(piece)) is not None else None


def unquoted(name: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", name[1:-1]) if name[:1] == '"' and QUOTED.fullmatch(name) else name


def is_local(label: str) -> bool:
    """Whether a label is one that tools make up for a block, and so never a function's name."""
    return label.startswith(".L") or _MADE_UP_LABEL.fullmatch(label) is not None


class Vocabulary(dict[str, Operand | None]):
    """Each distinct word as a source operand, or None for a modifier. A word is parsed when first looked up."""

    def __init__(self, labels: Container[str], symbols: Container[str]) -> None:
        self._labels = labels
        self._symbols = symbols
        self._between_commas: dict[str, Operand] = {}

    def __missing__(self, word: str) -> Operand | None:
        self[word] = operand = self._parse(word)
        return operand

    def operands(self, text: str) -> list[Operand]:
        """Return the operands of a text. Nearly always a comma follows each, which spares looking for brackets."""
        pieces = text.split(", ")
        found = [*map(self._between_commas.get, pieces)]
        if all(found):
            return found  # type: ignore[return-value]
        if "(" in text or ("[" in text and any(piece.count("[") != piece.count("]") for piece in pieces)):
            return self._in_words(text)
        operands = []
        for piece, known in zip(pieces, found, strict=True):
            if not known and piece.partition("[")[0] not in self._symbols:
                known = _bare(piece)
            fresh = [known] if known else self._in_words(piece)
            if len(fresh) == 1:
                self._between_commas[piece] = fresh[0]
            operands += fresh
        return operands

    def _in_words(self, text: str) -> list[Operand]:
        # Commas are optional, but `4 -2` and `4 |2|` go on as one expression.
        if " " in text:
            for before in _BEFORE_AN_OPERATOR.findall(text):
                if not register(before.lower().lstrip("-")):
                    raise NeedsAssembler(f"the expression after {before!r} needs an assembler")
        return list(filter(None, map(self.__getitem__, WORDS.findall(text))))

    def _parse(self, word: str) -> Operand | None:
        self._refuse_symbols(word.partition(":")[2] if _SETTING.fullmatch(word.lower()) else word)
        lower = word.lower()
        if units := register(lower):
            return Operand(lower, units, special=_SPECIAL_SOURCES.get(lower))
        if (value := integer(lower)) is not None:
            return Operand(word, value=value)
        if lower.removeprefix("no") in _FLAGS:
            return None
        if setting := _SETTING.fullmatch(lower):
            if not _is_plain_setting(setting[1], setting[2]):
                raise NeedsAssembler(f"{word!r} is an expression or an unknown modifier, which needs an assembler")
            return None
        if lower.startswith("gpr_idx(") and lower.endswith(")"):
            return Operand(word, value=sum(bit for name, bit in _INDEX_MODE_BITS.items() if name in lower))
        bare = _unmodified(lower)
        if units := register(bare) or self._register_list(lower):
            return Operand(lower, units, special=_SPECIAL_SOURCES.get(bare))
        if _FLOAT.fullmatch(bare) or integer(bare) is not None or _CONSTANT.fullmatch(bare) or self._is_address(word):
            return Operand(word, special=_SPECIAL_SOURCES.get(bare))
        raise NeedsAssembler(f"{word!r} is no register, number or modifier; a symbol or expression needs an assembler")

    def _refuse_symbols(self, text: str) -> None:
        if not self._symbols or "@" in text:
            return
        for name in _SYMBOL.findall(text):
            if name in self._symbols:
                raise NeedsAssembler(f"the symbol {name!r} needs an assembler")

    def _register_list(self, word: str) -> Units:
        """Return the registers of a list such as `[v4, v2, v[8:9]]`: a scattered address, or a tuple spelled out."""
        if word[0] != "[" or word[-1] != "]":
            return 0
        units = 0
        for item in WORDS.findall(word[1:-1]):
            if not (found := register(item)):
                return 0
            units |= found
        return units

    def _is_address(self, word: str) -> bool:
        if "@" in word or _LOCAL_LABEL.fullmatch(word):
            return True
        names = _SYMBOL.findall(word)
        return bool(names) and all(name in self._labels or name.startswith(".L") for name in names)
