"""Write waitkit/isa/mnemonics.txt from LLVM 22 and 24.0.0git: `python -m tests.derive.mnemonics`.

The instruction printer names each encoded opcode, LLVM's encoding table leads from there to the MIR opcode, and its
MCInstrDesc gives results, ties and implicit registers. Further spellings are found by asking llvm-mc.
It needs what tests/derive/opcodes.py needs.
"""

import ctypes
import multiprocessing
import re
import struct
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.derive import llvm
from waitkit.isa import mnemonics
from waitkit.isa.opcodes import table_name

# The columns of LLVM's encoding table (SIEncodingFamily), and the generations that each one serves.
_SHARED = [(6, 7), (8, 9), (8,), (9,), (8,), (9,), (10,), (10,), (9,), (9,), (11,)]
FAMILIES = {22: [*_SHARED, (12,), (12,)], 24: [*_SHARED, (11,), (12,), (12,), ()]}
SHARED_BY_8_AND_9 = 1
IMAGE_GENERATIONS = {"si": (6, 7), "vi": (8, 9), "gfx90a": (9,), "gfx10": (10,), "gfx11": (11,), "gfx12": (12,)}
IMAGE_GENERATIONS |= {"gfx13": ()}
# These are their own encoding, so that table lacks them.
SELF_ENCODED = {"V_ILLEGAL": (10, 11, 12)}

PROCESSORS = {6: ["gfx600"], 7: ["gfx700"], 8: ["gfx803"], 9: ["gfx900", "gfx90a", "gfx942", "gfx950"]}
PROCESSORS |= {10: ["gfx1010", "gfx1030"], 11: ["gfx1150"], 12: ["gfx1201", "gfx1250"]}

SUFFIX = re.compile("_(e32|e64|dpp|sdwa|e64_dpp)$")

NOT_IN_MNEMONIC = re.compile(r"_(IMM|IDXEN|VBUFFER|[a-z]\w*)")

RESPELLINGS = {
    r"(accvgpr_\w+)_b32": r"\1",
    r"(x\d+)_(\d+b_)?(f|bf|i|xf)": r"\1\3",
    r"_tr\d+_": "_tr_",
    r"_tr_b64": "_tr8_b64",
    r"_tr_b128": "_tr16_b128",
    r"_tr(\d*)_(b\d+)": r"_\2_tr_b\1",
    r"load_tr_b64": "load_b64_tr_b8",
    r"load_tr_b128": "load_b128_tr_b16",
    r"_rsub_": "_subrev_",
    r"_add3_": "_add3_nc_",
    r"_xad_": "_xor_add_",
    r"_(min|max)_flt": r"_\1_num_flt",
    r"_pk_add_(b?f16)": r"_pk_add_\1_flt",
    r"_num_": "_",
    r"_nc_": "_",
    r"_pk_norm": "_pknorm",
    r"_csub$": "_csub_u32",
    r"_sub_clamp_": "_csub_",
    r"_d16_(hi_)?format_": r"_format_d16_\1",
    r"_i8$": "_b8",
}


class Printed(NamedTuple):
    name: str
    mnemonic: str
    size: int
    registers: int  # operands that may be a register, less the tied ones, which are seldom printed
    results: int
    tied: str
    uses: tuple[str, ...]
    defines: tuple[str, ...]
    encodings: dict[int, str]


class Library(llvm._Library):
    class _Mnemonic(ctypes.Structure):
        _fields_ = (("text", ctypes.c_char_p), ("bits", ctypes.c_uint64))

    def __init__(self, version, path):
        super().__init__(version, path)
        listing = subprocess.run(["nm", "--defined-only", path], capture_output=True, text=True, check=True).stdout
        function, table = (
            int(re.search(rf"^(\w+) \w {symbol}", listing, re.MULTILINE)[1], 16)
            for symbol in ("_ZNK4llvm17AMDGPUInstPrinter11getMnemonicE", "_ZN4llvm11AMDGPUDescsE")
        )
        address = self._symbol("AMDGPUDescs")[0] - table + function
        self._get_mnemonic = ctypes.CFUNCTYPE(self._Mnemonic, ctypes.c_void_p, ctypes.c_char_p)(address)

    def printed(self, number):
        operands, results, uses, defs, slots_at, implicit_at, general, _ = self._record(number)
        record_at, slots = (len(self.names) - 1 - number) * 32, len(self.names) * 32
        (size,) = self.unpack("AMDGPUDescs", "B", record_at + (7 if self.version >= 24 else 5))
        described = self.unpack("AMDGPUDescs", "<" + "h2xH" * operands, slots + 6 * slots_at)
        classes, constraints = described[::2], described[1::2]
        registers = sum(kind >= 0 and not constraint & 1 for kind, constraint in zip(classes, constraints, strict=True))
        tied = "".join(sorted({str(constraint >> 4 & 15) for constraint in constraints if constraint & 1}))
        implicit = [text.replace("flat_scr", "flat_scratch") for text in self._implicit(implicit_at, uses, defs)]
        reads, writes = (
            tuple(text.partition("$")[2] for text in implicit if text.startswith(kind) and not text.endswith("cnt"))
            for kind in ("implicit ", "implicit-def ")
        )
        words = (self._get_mnemonic(None, struct.pack("I252x", number)).text or b"").decode().split()
        encodings = self._encodings(number) if general >> 3 & 1 else {}
        mnemonic = SUFFIX.sub("", "".join(words[:1]))
        return Printed(self.names[number], mnemonic, size, registers, results, tied, reads, writes, encodings)


def _read(version):
    with tempfile.TemporaryDirectory() as folder:
        library = Library(version, llvm.libtriton() if version == 24 else llvm._link(version, folder))
        return {name: library.printed(number) for number, name in enumerate(library.names)}


def candidates(opcodes, version):
    """For each mnemonic and generation, the MIR opcodes that print as it, each with its family and encoding."""
    found = defaultdict(list)
    for opcode in opcodes.values():
        for family, name in opcode.encodings.items():
            for generation in FAMILIES[version][family] if "pad_s_nop" not in name else ():
                found[opcodes[name].mnemonic, generation].append((opcode, family, opcodes[name]))
        if opcode.name.startswith("IMAGE_") and opcode.mnemonic:
            for generation in IMAGE_GENERATIONS.get(opcode.name.rpartition("_")[2], range(6, 10)):
                found[opcode.mnemonic, generation].append((opcode, None, opcode))
        for generation in SELF_ENCODED.get(opcode.name, ()):
            found[opcode.mnemonic, generation].append((opcode, None, opcode))
    return found


def variant(opcode):
    """What in the text selects this opcode among those of its mnemonic."""
    name = opcode.name
    if "ATOMIC" in name and not name.startswith("DS_") and opcode.results:
        return "return"
    if re.match(r"BUFFER_LOAD\w*_LDS_|(GLOBAL|SCRATCH)_LOAD_LDS", name):
        return "lds"
    if name.endswith("_M0"):
        return "m0"
    if name.startswith("EXP") and "DONE" in name:
        return "done"
    if name.startswith("V_") and name.endswith("_e32") and "vcc" in opcode.uses + opcode.defines:
        return "vcc"
    return "plain"


def preference(opcode):
    """The plainest opcode first, and the 64-bit encoding, which names all its operands, before the 32-bit one."""
    name = opcode.name
    special = re.search("_(dpp|sdwa|TFE|mac|vgprcd|agpr)", name) is not None
    return special, "_t16" in name, name.endswith("_e32"), len(name), name


def facts(opcode, generation, opcodes):
    # Matrix instructions name their accumulator, which only LLVM's register allocator ties to the result.
    tied = "" if opcode.name.startswith(("V_WMMA", "V_MFMA")) else opcode.tied
    # LLVM does not model that these keep or use the old value.
    tied = "0" if opcode.name.startswith(("S_CMOV", "V_PK_FMAC", "V_CVT_PKACCUM")) else tied
    uses = opcodes.get(f"{opcode.name}_gfx9", opcode).uses if generation >= 9 else opcode.uses
    return f"{opcode.results} {tied or '-'} {','.join(uses) or '-'} {','.join(opcode.defines) or '-'}"


def fewest_operands(found, kind):
    """How many operands the text of a variant has at least."""
    # Not every encoding repeats the ties of its MIR opcode.
    counts = [min(opcode.registers, real.registers) for opcode, _, real in found if variant(opcode) == kind]
    name = found[0][0].name
    family = name.partition("_")[0]
    if name.startswith("V_CVT_SCALEF32_SR_PK_FP4"):  # LLVM leaves the old value untied, and does not print it
        return min(counts) - 1
    if family == "IMAGE":  # a list of addresses is one operand
        return min(*counts, 3)
    # These spell an absent register as `off`.
    return max(counts) if family in ("GLOBAL", "SCRATCH", "BUFFER", "TBUFFER") else min(counts)


def meanings(found, generation, opcodes):
    """Each variant's MIR opcode and facts, and the encoded opcodes behind them all."""
    ordinary = [row for row in found if not preference(row[0])[0]] or found
    # gfx9 gave some of gfx8's vector names to other instructions.
    renamed = [row for row in ordinary if row[0].name.startswith("V_") and row[1] != SHARED_BY_8_AND_9]
    sizes = {real.size for _, _, real in found if not re.search("_(dpp|sdwa)", real.name)}
    size = sizes.pop() if len(sizes) == 1 else 0
    chosen = {}
    for opcode, _, real in sorted(renamed or ordinary, key=lambda row: preference(row[0])):
        if "inreg" in real.name:  # LLVM's table confuses gfx11's interpolation with its older namesake
            opcode = opcodes.get(real.name.rpartition("_gfx")[0], opcode)
        row = f"{size} {fewest_operands(found, variant(opcode))} {facts(opcode, generation, opcodes)}"
        chosen.setdefault(variant(opcode), (table_name(opcode.name), row))
    return {"plain": chosen.popitem()[1]} if len(chosen) == 1 else chosen


def forms(version):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        opcodes = pool.submit(_read, version).result()
    return {key: meanings(found, key[1], opcodes) for key, found in candidates(opcodes, version).items()}


def operand_lists(mnemonic):
    """Enough shapes of operands for llvm-mc to take one with any instruction that has a second name."""
    v, s = ["v0", "v[0:1]", "v[0:2]", "v[0:3]"], ["s0", "s[0:1]"]
    family = mnemonic.partition("_")[0]
    if family == "s":
        loads = [
            f"{d}, {base}, 0" for d in (*s, "s[0:2]", "s[0:3]", "s[0:7]", "s[0:15]") for base in ("s[0:1]", "s[0:3]")
        ]
        return ["", "0", "s0, 0", *(", ".join([r] * n) for r in s for n in (1, 2, 3)), "s[0:1], 0", *loads]
    if family in ("buffer", "tbuffer"):
        return ["", *(f"{d}, off, s[0:3], s0{more}" for d in v for more in ("", " glc"))]
    if family == "image":
        samplers = ("", ", s[0:3]")
        images = [f"{d}, v0, s[0:7]{x} dmask:{m} dim:1D" for d, m in (("v0", 1), ("v[0:1]", 3)) for x in samplers]
        nsa = ("[v0, v1, v[2:4], v[2:4], v[2:4]]", "[v[0:1], v1, v[2:4], v[2:4], v[2:4]]")
        dual = [f"v[0:9], [v[0:1], v[2:3], v[2:4], v[2:4], {last}], s[0:3]" for last in v[:2]]
        return [*images, *(f"v[0:3], {address}, s[0:3]" for address in nsa), *dual]
    if family in ("flat", "global", "scratch"):
        pairs = [f"{a}, {b}" for a in v for b in v]
        return [*v, *(f"{x}{end}" for x in (*pairs, "v0") for end in ("", ", off")), "v0, v[0:1], v0, off glc"]
    if family == "v":
        tails = [", ".join([r] * n) for r in (*v[:2], "v0.l") for n in (1, 2, 3)]
        heads = [*v[:2], "v0.l", *s, "v0, vcc", "v0, vcc_lo", "v[0:1], s0"]
        carries = ["v0, vcc, v0, v0, vcc", "v0, vcc_lo, v0, v0, vcc_lo", "v[0:1], s0, v0, v0, v[0:1]"]
        return [
            *(f"{h}, {t}" for h in heads for t in tails),
            *carries,
            "v0, v[0:1]",
            "v0, v0, v0, 1.0",
            "a0, v0",
            "v0, a0",
        ]
    triples = [f"{a}, {b}, {c}" for a in v[:2] for b in v[:2] for c in v[:2]]
    pairs = [f"{a}, {b}" for a in v for b in v]
    atomics = [f"{d}, v0, {r}, {r}" for d in v for r in v[:2]]
    return ["v0", "v0, attr0.x", *pairs, *triples, *atomics, "v0, v0, v0, v[0:3]", "mrt0 off, off, off, off"]


def matrix_operand_lists():
    tuples = ["v0", *(f"v[0:{n - 1}]" for n in (2, 4, 8, 16, 32))]
    dense = [f"{d}, {a}, {a}, {d}" for d in tuples for a in tuples]
    return [*dense, *(f"{d}, {a}, {b}, v0" for d in tuples for a in tuples for b in tuples)]


def assemble(lines, processor):
    """What llvm-mc prints for each line that it takes."""
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={processor}"]
    text = "".join(f"n{index}: {line}\n" for index, line in enumerate(lines))
    output = subprocess.run(command, input=text, capture_output=True, text=True, timeout=600, check=False)
    printed = {int(index): word for index, word in re.findall(r"^n(\d+):\n\t(\w+)", output.stdout, re.MULTILINE)}
    refused = {
        int(line) - 1
        for line in re.findall(r":(\d+):\d+: error: (?:invalid instr|instruction not supp)", output.stderr)
    }
    return printed, refused


def possible_aliases(table):
    """LLVM compiles its aliases into code, so they are guessed here, and llvm-mc says which ones exist."""
    data = Path("/usr/lib/llvm-22/lib/libLLVMAMDGPUAsmParser.a").read_bytes().decode("latin-1")
    words = set(re.findall(r"(?<![a-z_])(?:s|v|ds|lds|flat|global|scratch|t?buffer|image|cluster)_[a-z0-9_]+", data))
    words |= {mnemonic for mnemonic, _ in table}
    words |= {NOT_IN_MNEMONIC.sub("", chosen["plain"][0]).lower() for chosen in table.values()}
    words |= {re.sub(old, new, word) for word in words for old, new in RESPELLINGS.items()}
    return {SUFFIX.sub("", word) for word in words if not re.search("_(t16|fake16|op_sel|gfx1250|dual)", word)}


def aliases(table):
    """Each further name that the assembler takes, with its generation and the mnemonic that it then prints."""
    words = possible_aliases(table)
    for generation, processors in PROCESSORS.items():
        for processor in processors:
            names = sorted(word for word in words if (word, generation) not in table)
            _, refused = assemble(names, processor)
            trials = [
                f"{name} {operands}"
                for index, name in enumerate(names)
                if index not in refused
                for operands in (matrix_operand_lists() if "mfma" in name else operand_lists(name))
            ]
            for index, printed in assemble(trials, processor)[0].items():
                yield trials[index].split()[0], generation, SUFFIX.sub("", printed)


def rows(table):
    """One row for all the mnemonics that share generations, variant and facts."""
    generations = defaultdict(str)
    for (mnemonic, generation), chosen in sorted(table.items()):
        for kind, (name, text) in chosen.items():
            generations[f"{kind} {text}", f"{mnemonic}={name.replace(mnemonic.upper(), '*')}"] += f"{generation:x}"
    grouped = defaultdict(list)
    for (text, pair), digits in generations.items():
        grouped[f"{digits} {text}"].append(pair)
    return [f"{key}\t{' '.join(pairs)}\n" for key, pairs in sorted(grouped.items())]


def derive():
    table = forms(22)
    for alias, generation, printed in list(aliases(table)):
        table.setdefault((alias, generation), table[printed, generation])
    table = forms(24) | table
    return "".join(
        ["# Written by `python -m tests.derive.mnemonics`; mnemonics.py describes the rows.\n", *rows(table)]
    )


if __name__ == "__main__":
    Path(mnemonics.TABLE).write_text(derive())
