"""Code objects and offload bundles, through the user's llvm-objdump. The program's text is the disassembly."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import accumulate

from waitkit import files
from waitkit.errors import WaitkitError
from waitkit.formats import elf, toolchain
from waitkit.formats.assembly.reader import read_assembly
from waitkit.formats.bundles import unbundle
from waitkit.formats.detection import ELF_MAGIC
from waitkit.isa.processors import Target
from waitkit.program.model import Function, Program
from waitkit.progress import tracked

# On gfx1250 AMD's own assembler leaves unused fields zero, where LLVM decodes only the bits that it would set.
# By the upper half of an instruction's first word: those bits of its first two words.
_UNUSED_FIELDS = {
    0xD031: 0x7C000000_00400001,  # tensor_load_to_lds, tensor_store_from_lds
    0xCC35: 0x04000000_00000000,  # v_wmma_scale
    0xCC3A: 0x04000000_00000000,  # v_wmma_scale16
    0xCC88: 0x18000000_00004000,  # v_wmma_f32_32x16x128_f4
}
_UNDECODED = re.compile(r"\t\.long 0x([0-9a-f]{8}) +// ([0-9A-F]+):")
_REPAIR_ROUNDS = 4


def _as_llvm_encodes(data: bytes, disassembly: str) -> bytes:
    repaired, shift = bytearray(data), elf.text_offset(data)
    for digits, address in _UNDECODED.findall(disassembly):
        word, start = int(digits, 16), int(address, 16) + shift
        words = int.from_bytes(data[start : start + 8], "little")
        if word >> 16 in _UNUSED_FIELDS and words & 0xFFFFFFFF == word and start + 8 <= len(data):
            repaired[start : start + 8] = (words | _UNUSED_FIELDS[word >> 16]).to_bytes(8, "little")
    return bytes(repaired)


def disassemble(data: bytes, path: str, target: Target, *options: str) -> str:
    command = [*toolchain.find_encoder("llvm-objdump", target.mcpu), "--disassemble", *options]
    features = [name for name in re.findall(r"[^,\s]+", target.mattr) if "wavefrontsize" not in name]
    if target.has("wavefrontsize32"):
        features.append(f"+wavefrontsize{target.wave_size}")
    if features:
        command.append(f"--mattr={','.join(features)}")
    # The rest of an undecoded instruction reads as other instructions, which may swallow the start of the next.
    for _ in range(_REPAIR_ROUNDS):
        text = files.decode(toolchain.run([*command, "-"], data, path))
        if not target.has("async-counters") or data == (data := _as_llvm_encodes(data, text)):
            break
    return text


def _images(data: bytes, path: str, mcpu: str | None) -> list[bytes]:
    bundles = elf.fat_binary(data) if data.startswith(ELF_MAGIC) else data
    images = [data] if bundles is None else unbundle(bundles, path, mcpu)
    if not all(image.startswith(ELF_MAGIC) for image in images):
        raise WaitkitError("this bundle holds no finished code (-fgpu-rdc); load the linked program or library")
    return images


def _usual_target(described: elf.CodeObject) -> Target:
    """Functions other than kernels have no descriptor. They run as the kernels that call them do."""
    return next((kernel.target for kernel in described.kernels.values()), described.target)


def _listing(image: bytes, described: elf.CodeObject, path: str) -> str:
    """A lane mask reads as one register or two by the wave size, so each kernel is disassembled in its own."""
    usual = _usual_target(described)
    text = disassemble(image, path, usual, "--syms")
    others = {name: k.target for name, k in described.kernels.items() if k.target.wave_size != usual.wave_size}
    if others:
        other_lines = disassemble(image, path, next(iter(others.values())), "--syms").split("\n")
        lines, is_other = text.split("\n"), False
        for index, (line, other_line) in enumerate(zip(lines, other_lines, strict=False)):
            if (symbol := line.partition(" <")[2].removesuffix(">:")) in described.kernels:
                is_other = symbol in others
            lines[index] = other_line if is_other else line
        text = "\n".join(lines)
    # In place of llvm-objdump's blank first line, so that the text can be saved and read again.
    return f'.amdgcn_target "amdgcn-amd-amdhsa--{usual.mcpu}"{text}'


def _listings(images: list[bytes], objects: list[elf.CodeObject], path: str) -> list[str]:
    pairs = tracked(list(zip(images, objects, strict=True)), "disassembling", "object")
    return [_listing(image, described, path) for image, described in pairs]


def _as_described(function: Function, described: elf.CodeObject) -> Function:
    if kernel := described.kernels.get(function.name):
        return function.replace(target=kernel.target, resources=kernel.resources, is_kernel=True)
    return function.replace(target=_usual_target(described), is_kernel=False) if described.kernels else function


def _is_padding(function: Function) -> bool:
    """llvm-objdump names what precedes the first symbol after its section."""
    return function.name == ".text" and all(instruction.opcode.name == "S_NOP" for *_, instruction in function.walk())


def _named_apart(functions: list[Function]) -> list[Function]:
    """Each source file of a library may have its own copy of a function. The second is `name.2`."""
    copies: Counter[str] = Counter()
    distinct = []
    for function in functions:
        copies[function.name] += 1
        number = copies[function.name]
        distinct.append(function.replace(name=f"{function.name}.{number}") if number > 1 else function)
    return distinct


def read_objects(data: bytes, path: str, mcpu: str | None, mattr: str | None, *, allow_unknown: bool) -> Program:
    images = _images(data, path, mcpu)
    objects = [elf.describe(image, mcpu, mattr) for image in images]
    listings = _listings(images, objects, path)
    targets = [kernel.target for described in objects for kernel in described.kernels.values()]
    is_uniform = len({target.mattr for target in targets}) <= 1
    features = _usual_target(objects[0]).mattr if is_uniform else mattr
    program = read_assembly("".join(listings), path, None, features, allow_unknown=allow_unknown)
    code = [function for function in program.functions if not _is_padding(function)] or program.functions
    ends = list(accumulate(listing.count("\n") for listing in listings))
    functions = [_as_described(f, objects[bisect_right(ends, f.line - 1)]) for f in code]
    return program.replace(functions=_named_apart(functions)).as_generated("the disassembly")
