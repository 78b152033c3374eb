"""The directives that the built-in reader understands. A text with any other goes through the assembler."""

import re
from collections.abc import Iterable
from functools import lru_cache

from waitkit.formats.assembly.comments import comment_start
from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.formats.assembly.operands import QUOTED, integer, unquoted

ASSIGNMENTS = (".set", ".equ", ".equiv")
PROCESSORS = (".amdgcn_target", ".amd_amdgpu_isa", ".hsa_code_object_isa")
ALIGNMENT = re.compile(r"\.(?:align|(?:p2|b)align[wl]?)")
DATA = re.compile(
    r"\.(?:[248]?byte|short|hword|value|word|int|long|quad|octa|single|float|double|ascii|asciz|string|[us]leb128"
    r"|zero|space|skip|fill|dc(?:\.\w)?)"
)
# These put no byte in the section that is being filled, and give no name another meaning.
HARMLESS = re.compile(
    r"\.(?:loc|loc_label|file|cfi_\w+|local|weak|hidden|protected|internal|extern|ident|l?comm|addrsig|addrsig_sym"
    r"|symver|cg_profile|no_dead_strip|print|warning|amdgpu_lds|amdgpu_hsa_kernel|amd_amdgpu_pal_metadata"
    r"|amdhsa_code_object_version|hsa_code_object_version)"
)
BLOCK_ENDS = {
    ".amdhsa_kernel": ".end_amdhsa_kernel",
    ".amdgpu_metadata": ".end_amdgpu_metadata",
    ".amdgpu_pal_metadata": ".end_amdgpu_pal_metadata",
    ".amd_amdgpu_hsa_metadata": ".end_amd_amdgpu_hsa_metadata",
    ".amd_kernel_code_t": ".end_amd_kernel_code_t",
}
DESCRIPTORS = (".amdhsa_kernel", ".amd_kernel_code_t")

_S_NOP_0 = 0xBF800000
_S_CODE_END = 0xBF9F0000

# The instructions after which the next word never runs.
_ENDINGS = ("s_endpgm", "s_setpc", "s_set_pc", "s_code_end", "s_branch")
_BRANCH = re.compile(rf"\s*(?i:s_c?branch|s_call)\w*\s(?:[^,;]*,)?\s*(?:([0-9]+)[bf]|({QUOTED.pattern}|[\w.$]+))")

# A compiler leaves the counts of registers as expressions, but never the settings that waits depend on.
_SETTING_ROW = re.compile(r"(?:\.amdhsa_(\w+)\s|(\w+)\s*=)\s*(.*)", re.IGNORECASE)
_BEARS_ON_WAITS = ("wavefront_size32", "wavefront_size", "workgroup_processor_mode", "tg_split")


def is_ending(instruction: str) -> bool:
    return instruction.lower().startswith(_ENDINGS)


def is_padding(directive: str, arguments: str) -> bool:
    """Whether a directive repeats `s_nop 0` or `s_code_end` a known number of times."""
    numbers = [integer(argument.strip()) for argument in arguments.split(",")]
    return directive == ".fill" and None not in numbers and numbers[1:] in ([4, _S_NOP_0], [4, _S_CODE_END])


def branch_targets(instructions: Iterable[str]) -> set[str]:
    return {branch[1] or unquoted(branch[2]) for branch in map(_BRANCH.match, instructions) if branch}


def _fill(arguments: str) -> str:
    return [*arguments.split(","), ""][1].strip()


def aligns_with_nops(directive: str, arguments: str) -> bool:
    """Return whether an alignment fills with s_nop, as does any in code that names no value to fill with."""
    return not _fill(arguments) or (directive.endswith("l") and integer(_fill(arguments)) == _S_NOP_0)


def aligns_with_code_end(directive: str, arguments: str) -> bool:
    return directive.endswith("l") and integer(_fill(arguments)) == _S_CODE_END


@lru_cache(1 << 10)  # kernels differ in few of their fifty settings
def require_plain_setting(row: str) -> None:
    """Refuse a row of a kernel's descriptor that only an assembler can read."""
    statement = row[: comment_start(row)].strip()
    setting = _SETTING_ROW.fullmatch(statement)
    if statement and not setting:
        raise NeedsAssembler(f"{statement[:40]!r} is no setting of a kernel, and needs an assembler")
    if setting and (setting[1] or setting[2]).lower() in _BEARS_ON_WAITS and integer(setting[3]) is None:
        raise NeedsAssembler(f"the value in {statement[:60]!r} needs an assembler")
