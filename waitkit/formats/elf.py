"""What a code object says of itself: its processor, and each kernel's descriptor and metadata."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any, NamedTuple

import msgpack
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import NoteSection, Symbol, SymbolTableSection

from waitkit.errors import WaitkitError
from waitkit.isa.processors import Target, target
from waitkit.program.model import Resources, declared_workgroup_size

# The low byte of e_flags: EF_AMDGPU_MACH in LLVM's AMDGPUUsage.
_MACHINE_RUNS = {
    0x20: "600 601 700 701 702 703 704",
    0x28: "801 802 803 810 900 902 904 906 908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a",
    0x40: "940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942",
    0x4E: "1201 950",
    0x51: "9-generic 10-1-generic 10-3-generic 11-generic 1152",
    0x58: "1153 12-generic 1251 12-5-generic",
    0x5F: "9-4-generic",
}
_MACHINES = {first + i: f"gfx{name}" for first, run in _MACHINE_RUNS.items() for i, name in enumerate(run.split())}
_XNACK_MASK = 0x300
_XNACK = {0x200: "-xnack", 0x300: "+xnack"}
_SRAMECC_MASK = 0xC00
_SRAMECC_OFF = 0x800
_FIRST_ABI_WITH_XNACK_FIELD = 2  # code object version 4

_BRANCH_RELOCATION = 14  # R_AMDGPU_REL16

# A kernel descriptor: group_segment_fixed_size, compute_pgm_rsrc3, compute_pgm_rsrc1, kernel_code_properties.
_DESCRIPTOR = struct.Struct("<I40xII4xH")
_TG_SPLIT = 1 << 16
_VGPR_BLOCKS = 0x3F
_WGP_MODE = 1 << 29
_WAVEFRONT_SIZE32 = 1 << 10
# These keep AGPRs in the VGPR file, allocate it in eights, and can split a workgroup.
_UNIFIED_FILE = ("gfx90a", "gfx940", "gfx941", "gfx942", "gfx950", "gfx9-4-generic")
# These have wave32 only, and allocate VGPRs in sixteens.
_WAVE32_ONLY = ("gfx1250", "gfx1251", "gfx12-5-generic")


class Kernel(NamedTuple):
    target: Target
    resources: Resources


class CodeObject(NamedTuple):
    target: Target  # as the ELF header has it
    kernels: dict[str, Kernel]


@contextmanager
def _opened(data: bytes) -> Iterator[ELFFile]:
    try:
        yield ELFFile(BytesIO(data))
    except WaitkitError:
        raise
    except (ELFError, ConstructError, struct.error, ArithmeticError, LookupError, ValueError, TypeError) as error:
        raise WaitkitError(f"the ELF file is cut short or damaged: {error}") from None


def fat_binary(data: bytes) -> bytes | None:
    """The offload bundles in a host object or library; None for a code object."""
    with _opened(data) as elf:
        if elf["e_machine"] == "EM_AMDGPU":
            return None
        if section := elf.get_section_by_name(".hip_fatbin"):
            return data[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]
        if any(section.name.startswith((".llvm.offloading", "__CLANG_OFFLOAD")) for section in elf.iter_sections()):
            raise WaitkitError("its device code is not linked yet (-fgpu-rdc); load the linked program or library")
        raise WaitkitError(f"this ELF file is for {elf.get_machine_arch()}, and has no .hip_fatbin section")


def text_offset(data: bytes) -> int:
    """What to add to an address in `.text` to get its place in the file."""
    with _opened(data) as elf:
        section = elf.get_section_by_name(".text")
        return int(section["sh_offset"] - section["sh_addr"]) if section else 0


def _header_target(elf: ELFFile, mcpu: str | None, mattr: str | None) -> Target:
    machine = elf["e_flags"] & 0xFF
    name = _MACHINES.get(machine) or mcpu
    if name is None:
        raise WaitkitError(f"the ELF header names no known processor ({machine:#x}); give one with --mcpu")
    if mcpu and target(mcpu).mcpu != target(name).mcpu:
        raise WaitkitError(f"the code is for {name}, which conflicts with --mcpu {mcpu}")
    has_field = elf["e_ident"]["EI_ABIVERSION"] >= _FIRST_ABI_WITH_XNACK_FIELD
    xnack = _XNACK.get(elf["e_flags"] & _XNACK_MASK) if has_field else None
    sramecc = "-sramecc" if has_field and elf["e_flags"] & _SRAMECC_MASK == _SRAMECC_OFF else None
    return target(name, ",".join(filter(None, [sramecc, xnack, mattr])))


def _workgroup_sizes(elf: ELFFile) -> dict[str, int | None]:
    """By the name of the kernel's descriptor."""
    kernels: list[dict[str, Any]] = []
    for section in elf.iter_sections():
        for note in section.iter_notes() if isinstance(section, NoteSection) else ():
            if note["n_name"] == "AMDGPU":
                kernels += dict(msgpack.unpackb(note["n_descdata"], strict_map_key=False)).get("amdhsa.kernels", [])
    sizes = {}
    for kernel in map(dict, kernels):
        x, y, z = kernel.get(".reqd_workgroup_size", (0, 0, 0))
        most = int(kernel.get(".max_flat_workgroup_size", 0))
        sizes[kernel[".symbol"]] = declared_workgroup_size(int(x) * int(y) * int(z), most)
    return sizes


def _kernel(descriptor: bytes, base: Target, workgroup_size: int | None) -> Kernel:
    lds_bytes, rsrc3, rsrc1, properties = _DESCRIPTOR.unpack(descriptor)
    features, vgpr_block = [], 4
    if base.mcpu in _UNIFIED_FILE:
        features, vgpr_block = ["+tgsplit"] if rsrc3 & _TG_SPLIT else [], 8
    elif base.mcpu in _WAVE32_ONLY:
        vgpr_block = 16
    elif base.has("wavefrontsize32"):
        features, vgpr_block = ([], 8) if properties & _WAVEFRONT_SIZE32 else (["+wavefrontsize64"], 4)
        features += [] if rsrc1 & _WGP_MODE else ["+cumode"]
    resources = Resources(workgroup_size, lds_bytes, ((rsrc1 & _VGPR_BLOCKS) + 1) * vgpr_block)
    return Kernel(target(base.mcpu, ",".join(filter(None, [base.mattr, *features]))), resources)


def _symbols(elf: ELFFile) -> list[Symbol]:
    table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
    return [symbol for symbol in symbols if isinstance(symbol["st_shndx"], int)]


def _refuse_unlinked_branches(elf: ELFFile) -> None:
    for section in elf.iter_sections():
        if not isinstance(section, RelocationSection) or not section.name.startswith((".rel.text", ".rela.text")):
            continue
        if any(entry["r_info_type"] == _BRANCH_RELOCATION for entry in section.iter_relocations()):
            raise WaitkitError("a branch gets its target only when this object is linked; link it with ld.lld -shared")


def describe(data: bytes, mcpu: str | None, mattr: str | None) -> CodeObject:
    with _opened(data) as elf:
        base = _header_target(elf, mcpu, mattr)
        _refuse_unlinked_branches(elf)
        sections, symbols, sizes = list(elf.iter_sections()), _symbols(elf), _workgroup_sizes(elf)
        kernels = {}
        for symbol in symbols:
            if symbol.name.endswith(".kd"):
                section, name = sections[symbol["st_shndx"]], symbol.name.removesuffix(".kd")
                start = section["sh_offset"] + symbol["st_value"] - section["sh_addr"]
                kernels[name] = _kernel(data[start : start + _DESCRIPTOR.size], base, sizes.get(symbol.name))
        return CodeObject(base, kernels)
