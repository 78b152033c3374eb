"""Write waitkit/isa/mnemonics.txt from LLVM 22: `python -m tests.derive.mnemonics [/usr/lib/llvm-22]`.

The instruction printer names each encoded opcode, LLVM's encoding table leads from there to the MIR opcode, and its
MCInstrDesc gives results, ties and implicit registers. Further spellings are found by asking llvm-mc.
"""

import ctypes
import io
import re
import struct
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from waitkit.isa import mnemonics
from waitkit.isa.opcodes import table_name

GENERATIONS = range(6, 13)

# The columns of LLVM's encoding table (SIEncodingFamily), and the generations that each one serves.
FAMILIES = [(6, 7), (8, 9), (8,), (9,), (8,), (9,), (10,), (10,), (9,), (9,), (11,), (12,), (12,)]
SHARED_BY_8_AND_9 = 1
IMAGE_GENERATIONS = {"si": (6, 7), "vi": (8, 9), "gfx90a": (9,), "gfx10": (10,), "gfx11": (11,), "gfx12": (12,)}

REGISTERS = {"EXEC": "exec", "EXEC_LO": "exec_lo", "VCC": "vcc", "M0": "m0", "SCC": "scc", "MODE": "mode"}
REGISTERS |= {"FLAT_SCR": "flat_scratch"}


class Description(NamedTuple):
    name: str
    mnemonic: str
    results: int
    tied: str
    uses: tuple[str, ...]
    defines: tuple[str, ...]


def pointer_at(address):
    return ctypes.c_void_p.from_address(address).value


def unpack_at(layout, address):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


class Mnemonic(ctypes.Structure):
    _fields_ = (("text", ctypes.c_char_p), ("bits", ctypes.c_uint64))


def descriptions(root):
    """Every opcode, read from the objects behind a disassembler of the C API. The offsets are those of LLVM 22."""
    llvm = ctypes.CDLL(str(root / "lib/libLLVM.so"))
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        getattr(llvm, f"LLVMInitializeAMDGPU{part}")()
    llvm.LLVMCreateDisasmCPU.restype = ctypes.c_void_p
    context = llvm.LLVMCreateDisasmCPU(b"amdgcn-amd-amdhsa", b"gfx1200", None, 0, None, None)
    registers, info, printer = (pointer_at(context + offset) for offset in (80, 96, 120))
    last, name_offsets, names, _, _, count = unpack_at("5QI", info)
    get_mnemonic = ctypes.CFUNCTYPE(Mnemonic, ctypes.c_void_p, ctypes.c_char_p)(pointer_at(pointer_at(printer) + 24))
    register_table, register_names = pointer_at(registers + 8), pointer_at(registers + 72)

    def register(number):
        return ctypes.string_at(register_names + unpack_at("I", register_table + 24 * number)[0]).decode()

    for number in range(count):
        _, operands, results, _, _, uses, defines, operands_at, implicit_at = unpack_at("HHBBHBBHH", last - 32 * number)
        constraints = unpack_at("4xH" * operands, last + 32 + 6 * operands_at)
        implicit = [register(n) for n in unpack_at(f"{uses + defines}H", last + 32 + 2 * implicit_at)]
        text = get_mnemonic(printer, struct.pack("I252x", number)).text or b""
        name = ctypes.string_at(names + unpack_at("I", name_offsets + 4 * number)[0]).decode()
        tied = "".join(sorted({str(constraint >> 4 & 15) for constraint in constraints if constraint & 1}))
        yield Description(name, text.decode().strip(), results, tied, tuple(implicit[:uses]), tuple(implicit[uses:]))


def library_object(root, library, member):
    command = [root / "bin/llvm-ar", "p", root / "lib" / f"libLLVMAMDGPU{library}.a", f"{member}.cpp.o"]
    return ELFFile(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout))


def encodings(root):
    """Rows of a MIR opcode and its encoded opcode in each family. The shared library does not export the table."""
    elf = library_object(root, "Utils", "AMDGPUBaseInfo")
    symbols = elf.get_section_by_name(".symtab").iter_symbols()
    table = next(s for s in symbols if "getMCOpcodeGen" in s.name and s["st_info"]["type"] == "STT_OBJECT")
    data = elf.get_section(table["st_shndx"]).data()[table["st_value"] :][: table["st_size"]]
    return struct.iter_unpack(f"{1 + len(FAMILIES)}H", data)


def candidates(root, opcodes):
    """For each mnemonic and generation, the MIR opcodes that print as it."""
    found = defaultdict(lambda: defaultdict(list))
    for pseudo, *columns in encodings(root):
        for family, real in enumerate(columns):
            for generation in FAMILIES[family] if real < len(opcodes) and "pad_s_nop" not in opcodes[real].name else ():
                # gfx9 gave some of gfx8's names to other instructions, so its own column goes first.
                found[opcodes[real].mnemonic.split()[0]][generation].append(
                    (family == SHARED_BY_8_AND_9, opcodes[pseudo])
                )
    for opcode in opcodes:
        if opcode.name.startswith("IMAGE_") and opcode.mnemonic:
            for generation in IMAGE_GENERATIONS.get(opcode.name.rpartition("_")[2], range(6, 10)):
                found[opcode.mnemonic.split()[0]][generation].append((False, opcode))
    return found


def variant(opcode):
    """What in the text selects this opcode among those of its mnemonic; see waitkit/isa/mnemonics.py."""
    name = opcode.name
    if "ATOMIC" in name and not name.startswith("DS_") and opcode.results:
        return "return"
    if name.startswith("BUFFER_LOAD") and "_LDS_" in name or re.match("(GLOBAL|SCRATCH)_LOAD_LDS", name):
        return "lds"
    if name.endswith("_M0"):
        return "m0"
    if name.startswith("EXP") and "DONE" in name:
        return "done"
    if name.startswith("V_") and name.endswith("_e32") and "VCC" in opcode.uses + opcode.defines:
        return "vcc"
    return "plain"


def preference(candidate):
    """The plainest opcode first, and the 64-bit encoding, which names all its operands, before the 32-bit one."""
    is_shared, opcode = candidate
    special = re.search("_(dpp|sdwa|TFE|mac|vgprcd|agpr|t16)", opcode.name) is not None
    return (
        special,
        is_shared and opcode.name[0] == "V",
        "inreg" not in opcode.name,
        opcode.name.endswith("_e32"),
        len(opcode.name),
        opcode.name,
    )


def facts(opcode, generation, names):
    # Matrix instructions name their accumulator, which only LLVM's register allocator ties to the result.
    tied = "" if opcode.name.startswith(("V_WMMA", "V_MFMA")) else opcode.tied
    # LLVM does not model that a conditional move may keep the old value.
    tied = "0" if opcode.name.startswith(("S_CMOV", "V_PK_FMAC", "V_CVT_PKACCUM")) else tied
    uses = names.get(f"{opcode.name}_gfx9", opcode).uses if generation >= 9 else opcode.uses
    implicit = (
        ",".join(REGISTERS[name] for name in group if not name.endswith("cnt")) or "-"
        for group in (uses, opcode.defines)
    )
    return f"{opcode.results} {tied or '-'} {' '.join(implicit)}"


def forms(root):
    """For each mnemonic and generation, each variant's MIR opcode and facts."""
    opcodes = list(descriptions(root))
    names = {opcode.name: opcode for opcode in opcodes}
    table = defaultdict(dict)
    for mnemonic, by_generation in candidates(root, opcodes).items():
        mnemonic = re.sub("_(e32|e64|dpp|sdwa|e64_dpp)$", "", mnemonic)
        for generation, found in by_generation.items():
            table[mnemonic].setdefault(generation, []).extend(found)
    for by_generation in table.values():
        for generation, found in by_generation.items():
            ranked = sorted(found, key=preference)
            chosen = {}
            for is_shared, opcode in ranked:
                if not (opcode.name.startswith("V_") and is_shared and not ranked[0][0]):
                    chosen.setdefault(variant(opcode), (table_name(opcode.name), facts(opcode, generation, names)))
            if len(chosen) == 1:
                chosen = {"plain": chosen.popitem()[1]}
            by_generation[generation] = chosen
    return table


def add_old_names(table):
    """Where a generation renamed an instruction, its assembler still takes the old name."""
    by_opcode = {
        (chosen["plain"][0], generation): chosen
        for by_generation in table.values()
        for generation, chosen in by_generation.items()
    }
    for by_generation in table.values():
        name = by_generation[max(by_generation)]["plain"][0]
        for generation in range(max(11, max(by_generation) + 1), GENERATIONS.stop):
            if (name, generation) in by_opcode:
                by_generation[generation] = by_opcode[name, generation]


def rows(table):
    """One row for all the mnemonics that share generations, variant and facts."""
    grouped = defaultdict(list)
    for mnemonic, by_generation in sorted(table.items()):
        generations = defaultdict(str)
        for generation, chosen in sorted(by_generation.items()):
            for kind, (name, text) in chosen.items():
                generations[kind, name, text] += f"{generation:x}"
        for (kind, name, text), digits in generations.items():
            grouped[f"{digits} {kind} {text}"].append(f"{mnemonic}={name.replace(mnemonic.upper(), '*')}")
    return [f"{key}\t{' '.join(entries)}\n" for key, entries in sorted(grouped.items())]


def derive(root):
    table = forms(root)
    add_old_names(table)
    return "".join(["# Written by tests/derive/mnemonics.py; waitkit/isa/mnemonics.py describes it.\n", *rows(table)])


if __name__ == "__main__":
    Path(mnemonics.TABLE).write_text(derive(Path(sys.argv[1] if sys.argv[1:] else "/usr/lib/llvm-22")))
