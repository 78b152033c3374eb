"""Real instruction lines with their registers left open, and the processors on which each is valid.

`<v2.5>` stands for two consecutive VGPRs, the same ones wherever the line repeats it; `s` is scalar, `a` an AGPR and
`h` half a VGPR. `<target>`, `<waitexp>` and `<async>` are fields. `python -m tests.derive.pool` writes pool.txt.
"""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from waitkit.isa.opcodes import opcode
from waitkit.isa.processors import target

PATH = Path(__file__).with_suffix(".txt")

_WAVE64_ONLY = ("gfx600", "gfx803", "gfx900", "gfx90a", "gfx942", "gfx950")
_BOTH_WAVE_SIZES = ("gfx1010", "gfx1030", "gfx1100", "gfx1150", "gfx1201")
PROCESSORS = (*_WAVE64_ONLY, *_BOTH_WAVE_SIZES, "gfx1250")


class Dialect(NamedTuple):
    """What a line is valid for."""

    version: int
    mcpu: str
    wave_size: int


def wave_sizes(mcpu):
    return (32, 64) if mcpu in _BOTH_WAVE_SIZES else (target(mcpu).wave_size,)


# In the order of the bits of each line's mask in pool.txt.
DIALECTS = [Dialect(version, mcpu, size) for version in (22, 24) for mcpu in PROCESSORS for size in wave_sizes(mcpu)]

_OPCODE = re.compile(r"(?<![\w$%@.])[A-Z]\w+")
_HOLE = re.compile(r"<(?:([vsah])(\d+)\.(\d+)|(\w+))>")
_FILES = {"v": "vgpr", "h": "vgpr", "s": "sgpr", "a": "agpr"}


def opcode_name(line):
    return _OPCODE.search(line)[0]


@cache
def kinds(dialect):
    """The dialect's lines, grouped by their opcodes' facts, so that a draw can favour the rare ones."""
    bit = 1 << DIALECTS.index(dialect)
    groups = defaultdict(list)
    for row in PATH.read_text().splitlines():
        mask, template = row.split("\t")
        if int(mask, 16) & bit:
            facts = opcode(opcode_name(template))
            special = re.findall(r"\$(vcc|exec|m0)\w* = |(S_BARRIER\w*|S_SENDMSG|S_GET_BARRIER)", template)
            groups[facts.family, facts.traits, *special].append(template)
    return list(groups.values())


def register(random, file, width, span):
    """Registers among the first `span`, aligned so that two tuples of one width are equal or disjoint."""
    alignment = 1 << (width - 1).bit_length()
    first = alignment * random.randrange(max(2, span // alignment))
    name = "$" + "_".join(f"{_FILES[file]}{first + index}" for index in range(width))
    return name + random.choice(("_lo16", "_hi16")) if file == "h" else name


def _field(random, name, dialect):
    if name == "async":
        return f", {random.randrange(2)}" if dialect.version >= 24 else ""
    if name == "waitexp":
        return str(random.choice((0, 1, 2, 7, 7, 7)))
    has_parameters = target(dialect.mcpu).generation < 11
    return str(random.choice((0, 1, 8, 12, 13, 15, *(32, 33, 63) * has_parameters)))


def fill(random, template, dialect, span=8):
    """A line of MIR from a template."""
    drawn = {}

    def draw(hole):
        file, width, number, field = hole.groups()
        if field:
            return _field(random, field, dialect)
        if file == "v" and "V_DUAL_" in template and width == "1":  # its halves must use different register banks
            return f"$vgpr{int(number) % 4 + 4 * random.randrange(max(1, span // 4))}"
        return register(random, file, int(width), span)

    return _HOLE.sub(lambda hole: drawn.get(hole[0]) or drawn.setdefault(hole[0], draw(hole)), template)
