"""Code that was cut out of a kernel, and that no launch can run as it stands.

It states no workgroup, and it reads registers that neither it nor a launch sets. So how its waves share LDS is decided
by code that is not there. A whole kernel is never an excerpt, not even as a disassembly with no descriptor.
"""

from waitkit.analysis.values.workgroups import packs_ids
from waitkit.checking.races.accesses import lds_uses
from waitkit.isa import registers
from waitkit.isa.registers import Units
from waitkit.program.model import Function


def unset_registers(function: Function) -> Units:
    """The registers that make a function an excerpt, or none."""
    resources = function.resources
    if (resources.lds_bytes, resources.vgprs, resources.workgroup_size) != (None, None, None):
        return 0
    read = written = 0
    for _, _, instruction in function.walk():
        # A launch may set any SGPR, but none to a descriptor for a copy.
        is_copy = "lds-dma" in instruction.opcode.traits
        descriptor = instruction.named.get("srsrc") if is_copy else None
        read |= instruction.sources & registers.VECTOR | (descriptor.units if descriptor else 0)
        read |= instruction.reads & registers.M0 if is_copy else 0
        written |= instruction.writes
    ids = registers.numbered("v", 0, 1 if packs_ids(function.target) else 3)
    return read & ~registers.widened(written) & ~ids


def is_for_one_wave(function: Function, colliding: tuple[int, ...]) -> bool:
    """Whether an excerpt has no barrier and stores only by copies, each of which a second wave would overwrite."""
    has_barrier = any(opcode.name.startswith("S_BARRIER") for opcode in function.opcodes)
    copies = {line for _, line, instruction in function.walk() if "writes-lds" in instruction.opcode.traits}
    stores = {function.blocks[b].lines[p] for (b, p), use in lds_uses(function).items() if use.kind != "read"}
    return not has_barrier and bool(copies) and copies == stores == set(colliding) and bool(unset_registers(function))
