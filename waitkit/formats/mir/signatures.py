"""How LLVM spells each opcode, and how many operands it takes. A line with fewer may have lost a register."""

import os
import re
from bisect import bisect_left
from functools import cache

from waitkit.isa.opcodes import table_name


@cache
def _table() -> bytes:
    with open(os.path.join(os.path.dirname(__file__), "signatures.txt"), "rb") as file:
        return file.read()


@cache
def _fewest(name: str) -> int | None:
    """The sorted lines are searched in place, since splitting them takes longer."""
    table, key = _table(), f"{table_name(name)} ".encode(errors="replace")

    def row_after(offset: int) -> bytes:
        start = table.find(b"\n", offset) + 1
        return table[start : table.find(b"\n", start)] or b"~"

    row = row_after(bisect_left(range(len(table)), key, key=row_after))
    return int(row[len(key) :]) if row.startswith(key) else None


def is_opcode(name: str) -> bool:
    return _fewest(name) is not None


def fewest_operands(name: str) -> int:
    """Explicit ones, results included."""
    return _fewest(name) or 0


@cache
def _spellings() -> dict[str, str]:
    return {name.upper(): name for name in _table().decode().partition("\n")[2].split()[::2]}


def respelled(name: str) -> str | None:
    """The opcode that `name` is in another case, such as `V_MOV_B32_e32` for `v_mov_b32_e32`."""
    if name[:6].upper() == "IMAGE_":  # the table leaves their variants out
        return re.sub(r"_NSA|_GFX\w+", lambda part: part[0].lower(), name.upper())
    return _spellings().get(name.upper())
