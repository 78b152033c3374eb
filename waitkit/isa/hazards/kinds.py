"""The kinds of instruction that the table speaks of, as far as the opcode tells.

An instruction also has its family (`valu`, `buffer`, ...) and its traits (`trans`, `dot`, `store`, ...) as kinds.
"""

import re
from functools import cache

from waitkit.isa.hazards.lines import Line
from waitkit.isa.hazards.rows import Kinds
from waitkit.isa.opcodes import VECTOR_MEMORY, Opcode

# Each kind, with the start of the opcodes that have it.
BY_NAME = {
    "inline-asm": "INLINEASM",
    "compare": "V_CMP",
    "div-fmas": "V_DIV_FMAS_",
    "fma-f64": "V_FMAC?_F64",
    "readlane": "V_READ(?:FIRST)?LANE_",
    "writelane": "V_WRITELANE_",
    "permlane": "V_PERMLANE",
    "takes-mask": "V_(?:CNDMASK|ADDC|SUBB|SUBBREV|DIV_FMAS)_",
    "interp": "V_INTERP_",
    "v-nop": "V_NOP",
    "s-nop": "S_NOP",
    "setprio": "S_SETPRIO",
    "mfma": "V_MFMA_(?!LD)|V_SMFMAC_",
    "dgemm": "V_MFMA_F64_",
    "dgemm-4x4": "V_MFMA_F64_4X4",
    "sgemm": r"V_MFMA_F32_\d+X\d+X\dF32",
    "acc-read": "V_ACCVGPR_READ",
    "acc-write": "V_ACCVGPR_WRITE",
    "wmma": "V_WMMA_(?!LD)|V_SWMMAC_",
    "sparse": "V_SMFMAC_|V_SWMMAC_",
    "slow-wmma": r"V_S?WMMAC?_I32_",
    "mixed-wmma": "V_WMMA_BF16F32_",
    "setreg": "S_SETREG_",
    "getreg": "S_GETREG_",
    "setvskip": "S_SETVSKIP",
    "rfe": "S_RFE_",
    "movrel": "S_MOVREL[SD]_B",
    "message": "S_SENDMSG(?:HALT)?$|S_TTRACEDATA$",
    "denorm-mode": "S_DENORM_MODE",
    "endpgm": "S_ENDPGM",
    "jump": "S_SETPC_|S_SWAPPC_",
    "buffer-smem": "S_BUFFER_",
    "addtid": "DS_(?:READ|WRITE)_ADDTID",
    "async-arrive": "DS_ATOMIC_ASYNC_BARRIER_ARRIVE",
    "float-atomic": r"(?:BUFFER|FLAT|GLOBAL|IMAGE)_ATOMIC_(?:F(?:CMPSWAP|MIN|MAX)|\w*_B?F(?:16|32|64|LT))",
    "counter-wait": "S_WAITCNT(?!_DEPCTR)|S_WAIT_(?!EVENT|XCNT)",
    # The SOPP encoding and a few others, which never reach the scalar ALU.
    "control": (
        "S_(?:NOP|WAIT|C?BRANCH|BARRIER|SLEEP|SETPRIO|SETHALT|SETKILL|SENDMSG|TRAP|ICACHE|(?:IN|DE)CPERFLEVEL|TTRACE"
        "|ENDPGM|CLAUSE|INST_PREFETCH|ROUND_MODE|DENORM_MODE|WAKEUP|CODE_END|VERSION|SETVSKIP)"
    ),
}

# The passes of an MFMA, by the start of its shape. The first that fits decides.
_FIRST_PASSES = {"F64_4X4": 4, "F64": 8, "..._4X4": 2, "..._16X16": 8, "": 16}
_CDNA3_PASSES = {
    "F64_4X4": 4,
    "F64": 8,
    "..._4X4": 2,
    "..._16X16X[14][FBI]": 8,
    "..._16X16": 4,
    "..._32X32X[124][FBI]": 16,
    "": 8,
}
_PASSES: dict[Line, dict[str, int]] = {"cdna3": _CDNA3_PASSES, "cdna4": _CDNA3_PASSES | {"F64": 16}}


@cache
def _patterns(initial: str) -> list[tuple[str, re.Pattern[str]]]:
    """Compiling all of them would take longer than checking a small file."""
    return [(kind, re.compile(start)) for kind, start in BY_NAME.items() if start[0] in (initial, "(")]


def opcode_kinds(opcode: Opcode) -> Kinds:
    name = opcode.name
    kinds: set[str] = {opcode.family, *opcode.traits}
    kinds.update(kind for kind, pattern in _patterns(name[0]) if pattern.match(name))
    if opcode.family in VECTOR_MEMORY:
        kinds.add("vmem")
    if "mfma" in kinds and kinds.isdisjoint(("sgemm", "dgemm")):
        kinds.add("xdl")
    return frozenset(kinds)


@cache
def passes(name: str, line: Line, has_8_bit_factor: bool) -> int:
    """The passes of an MFMA, of four cycles each. One that takes any format is twice as slow with an 8-bit matrix."""
    shape = name.replace("_SCALE", "").split("_", 2)[2]
    count = next(count for start, count in _PASSES.get(line, _FIRST_PASSES).items() if re.match(start, shape))
    return 2 * count if has_8_bit_factor else count
