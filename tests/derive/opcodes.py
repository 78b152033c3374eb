"""Write waitkit/isa/opcodes.txt from the tables of LLVM 19, 22 and 24.0.0git: `python -m tests.derive.opcodes`.

It needs llvm-19-dev, llvm-22-dev, clang-22, lld-22 and Triton 3.9.0 (see tests/oracle/llc.py).
"""

import re
from pathlib import Path
from typing import get_args

from tests.derive.llvm import before_encoding, descriptions
from waitkit.isa import opcodes

_HEADER = "# Facts; then each opcode, in order, with the line of its facts. By `python -m tests.derive.opcodes`."

# The first flag that an opcode has gives its family: an LDS DMA is flagged VALU too.
_FAMILIES = {
    **{"TENSOR_CNT": "tensor", "DS": "ds", "LDSDIR": "ldsdir", "SMRD": "smem", "EXP": "export"},
    **{"flat-global": "global", "flat-scratch": "scratch", "FLAT": "flat", "MUBUF": "buffer", "MTBUF": "buffer"},
    **{"MIMG": "image", "VIMAGE": "image", "VSAMPLE": "image", "VALU": "valu", "SALU": "salu"},
}

_TRAITS = {
    **{"may-load": "load", "may-store": "store", "VM_CNT": "vm", "LGKM_CNT": "lgkm", "GWS": "always-gds"},
    **{"ASYNC_CNT": "async", "TENSOR_CNT": "tensor"},
    **{"buffer-invalidate": "cache", "msaa": "sampler", "VSAMPLE": "sampler", "TRANS": "trans", "VINTERP": "vinterp"},
    **{"MAI": "matrix", "WMMA": "matrix", "SWMMAC": "matrix", "DOT": "dot"},
    **{flag: flag for flag in ("atomic-return", "atomic-no-return", "scalar-store", "sampler", "bvh", "point-sample")},
    **{flag: flag for flag in ("dp", "meta", "call", "return", "branch", "terminator", "no-fallthrough")},
}

# What LLVM decides by listing opcodes, not by a flag.
_BY_NAME = {
    "always-gds": re.compile(r"DS_ORDERED_COUNT|DS_(ADD|SUB)_GS_REG_RTN"),
    "cache": re.compile(r"GLOBAL_(INV|WB|WBINV)$"),
}
_FROM_LDS = re.compile(r"_STORE_")

# Generic opcodes, spills and fences become memory instructions in an earlier pass; patch points are not for AMDGPU.
_NOT_YET_LOWERED = re.compile(r"G_|SI_(BLOCK_)?SPILL_|SI_RESTORE_|ATOMIC_FENCE|LOAD_STACK_GUARD")
_PATCH_POINT = re.compile(r"PATCH|STACKMAP|STATEPOINT|FAULTING_OP|FENTRY_CALL")

_GFX1250_ENCODING = 12


def _is_xdl(opcode, table):
    """Dot products and WMMA are XDL, except that gfx1250 lists which of its own WMMA are."""
    if not opcode.flags & {"WMMA", "SWMMAC"}:
        return "DOT" in opcode.flags
    encodings = table[opcode.name.replace("threeaddr", "twoaddr")].encodings
    return "xdl" in opcode.flags or min(encodings, default=0) < _GFX1250_ENCODING


def _traits(opcode, table):
    traits = {trait for flag, trait in _TRAITS.items() if flag in opcode.flags}
    traits.update(trait for trait, names in _BY_NAME.items() if names.match(opcode.name))
    if "VALU" in opcode.flags and opcode.flags & {"MUBUF", "FLAT", "TENSOR_CNT"}:
        traits.update({"lds-dma"} if _FROM_LDS.search(opcode.name) else {"lds-dma", "writes-lds"})
    if "tied-source-not-read" in opcode.flags and any(slot.tied_to is not None for slot in opcode.slots[-1:]):
        traits.add("tied-unread")
    if opcode.name.startswith("V_ACCVGPR_"):  # flagged as matrix instructions, though they only move
        traits.discard("matrix")
    if _is_xdl(opcode, table):
        traits.add("xdl")
        if opcode.flags & {"WMMA", "SWMMAC"} and "xdl" not in opcode.flags:
            traits.add("xdl-unlisted")
    return traits


def _facts(opcode, table, newest):
    """An opcode's row, with what only the `newest` description of it knows."""
    family = next((family for flag, family in _FAMILIES.items() if flag in opcode.flags), "generic")
    traits = _traits(opcode, table)
    if "dp" in newest.flags - opcode.flags:
        traits.add("dp-unflagged")
    if "matrix-scale" in newest.flags and newest.flags & {"WMMA", "SWMMAC"}:
        traits.add("scaled-matrix")
    named = newest.named | opcode.named
    fields = [f"{field}={named[field]}" for field in get_args(opcodes.Field) if field in named]
    return " ".join([family, *sorted(traits), *fields])


def rows(versions):
    """The facts of each opcode: LLVM 22's, else 24's, else 19's."""
    facts = {}
    for version in (19, 24, 22):
        table, own = before_encoding(versions[version]), {}
        for name, opcode in table.items():
            if not (_NOT_YET_LOWERED.match(name) or _PATCH_POINT.match(name)):
                row = _facts(opcode, table, versions[24].get(name, opcode))
                assert own.setdefault(opcodes.table_name(name), row) == row, f"{name} differs from its variants"
        facts |= own
    return facts


def text(facts):
    kinds = {row: number for number, row in enumerate(sorted(set(facts.values())), 2)}
    return "\n".join([_HEADER, *kinds, "", *sorted(f"{name} {kinds[row]}" for name, row in facts.items()), ""])


if __name__ == "__main__":
    versions = {version: descriptions(version) for version in (19, 22, 24)}
    Path(opcodes.__file__).with_suffix(".txt").write_text(text(rows(versions)))
