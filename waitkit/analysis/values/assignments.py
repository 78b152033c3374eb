"""What one instruction writes to each register, as formulas."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from waitkit.analysis.values import operands, primitives
from waitkit.analysis.values.formulas import (
    EXEC,
    FIRST_STACK_WORD,
    FIRST_VGPR,
    LANE,
    NULL,
    SCC,
    VCC,
    ZERO,
    Formula,
    Opaque,
    Reach,
    Reason,
    Register,
    apply,
    ballot,
    constant,
    equal,
    exec_mask,
    field,
    lane_bit,
    nonzero,
    read,
    registers_in,
    select,
    with_field,
)
from waitkit.analysis.values.operands import WHOLE, Operation, Part
from waitkit.analysis.values.semantics import TABLE, Meaning, trailing_zeros
from waitkit.isa import registers
from waitkit.isa.opcodes import VECTOR_MEMORY
from waitkit.isa.processors import Target
from waitkit.isa.registers import Units
from waitkit.program.instruction import Instruction, Operand

# Other implicit results of an ordinary instruction are only notes for LLVM's liveness.
_UNNAMED = registers.VCC | registers.EXEC | registers.M0 | registers.SCC
_SH_MEM_BASES = 15
_ADDS_LANE = 23  # the bit of a buffer descriptor's last word that gives each lane memory of its own, as for the stack
_COHERENT = ("glc", "dlc", "sc0", "sc1", "scope")
_HIDDEN_SOURCES = re.compile(r"INTERP|MOVREL|SWAPREL")
_MOVES_LANES = re.compile(r"DS_(B?PERMUTE|SWIZZLE|READ|LOAD)")

APERTURE = Formula(Opaque("aperture", "shared_base"))


class Assignments(NamedTuple):
    """All formulas read the registers as they were before the instruction."""

    formulas: dict[Register, Formula]
    obeys_exec: bool = True  # whether lanes that are off keep their VGPRs


def words(operand: Operand, count: int = 1) -> list[Formula]:
    """The first words of a source."""
    if operand.units:
        if operand.units & ~registers.NULL == 0:
            return [ZERO] * count
        named = registers_in(operand.units)
        # `vccz` and `execz` are read into the units of the registers that they test.
        if len(named) >= count and not operand.text.endswith(("z", "direct")):
            return [read(register) for register in named[:count]]
        return [_unknown("unmodelled", operand.text, per_lane=True)] * count
    if operands.is_aperture(operand):
        return [ZERO, APERTURE][-count:]
    if operands.differs_by_wave(operand):
        return [_unknown("unmodelled", operand.text, per_lane=False) for _ in range(count)]
    value = operands.number(operand) if count == 1 else operand.value
    if value is None:
        return [Formula(Opaque("symbol", operand.text + " high" * index)) for index in range(count)]
    return [constant(value >> 32 * index) for index in range(count)]


def reads_aperture(instruction: Instruction) -> bool:
    """Whether an instruction asks where flat addresses reach LDS."""
    if instruction.opcode.name.startswith("S_GETREG"):
        return operands.hardware_register(instruction) == _SH_MEM_BASES
    return any(map(operands.is_aperture, instruction.operands))


def stack_words(instruction: Instruction) -> range | None:
    """The words of the stack that a scratch access moves, if its address is a constant."""
    name, _, traits, _ = instruction.opcode
    vectors, scalars, (offset,) = operands.memory(instruction)
    data = vectors.pop().units if "store" in traits and vectors else instruction.results
    if vectors or scalars or offset % 4 or offset < 0 or "DWORD" not in name or "lds-dma" in traits:
        return None
    first = FIRST_STACK_WORD + offset // 4
    return range(first, first + len(registers_in(data)))


@lru_cache(maxsize=4096)  # the race proof and the cycle model ask for the same instructions, under every policy
def assignments(
    instruction: Instruction, target: Target, follows_stack: bool, follows_data: bool = False
) -> Assignments:
    """`follows_stack` says that every store to the function's stack has a constant address.

    With `follows_data`, loads and operations across lanes name their sources too, which no address has a use for.
    """
    name, family, traits, _ = instruction.opcode
    if "meta" in traits or name == "BUNDLE":
        return Assignments({})
    if family == "scratch" and follows_stack and (slots := stack_words(instruction)):
        if "store" in traits:
            data = words(operands.memory(instruction).vectors[-1], len(slots))
            return Assignments(dict(zip(slots, data, strict=True)))
        return Assignments(dict(zip(registers_in(instruction.results), map(read, slots), strict=True)))
    formulas: dict[Register, Formula] = {}
    if family in ("salu", "valu"):
        for operation in operands.operations(instruction):
            formulas |= _modelled(operation, instruction, target) or {}
    is_modelled = bool(formulas)
    unnamed = registers.SCC if is_modelled else _UNNAMED
    for operand in instruction.operands:
        units = operand.writes & unnamed if operand.implicit and family != "generic" else operand.writes
        for register in _each_register(units):
            if register not in formulas:
                formulas[register] = _without_semantics(instruction, register, is_modelled, target)
                if follows_data:
                    formulas[register] = _with_sources(formulas[register], instruction, register, target)
    formulas.pop(NULL, None)
    formulas.pop(NULL + 1, None)
    # Matrix instructions and writes to single lanes take no notice of `exec`.
    return Assignments(formulas, obeys_exec="matrix" not in traits and "LANE" not in name)


def _each_register(units: Units) -> list[Register]:
    return [register for register in registers_in(units) if units >> 2 * register & 3] if units else []


def _unknown(reason: Reason, name: str, per_lane: bool) -> Formula:
    return Formula(Opaque(reason, name, pure=False, per_lane=per_lane))


def _without_semantics(instruction: Instruction, register: Register, is_modelled: bool, target: Target) -> Formula:
    """An unknown result still agrees between waves if its instruction is a function of sources that agree."""
    name, family, traits, _ = instruction.opcode
    is_vector = register >= FIRST_VGPR
    if reads_aperture(instruction) and not is_modelled:
        return Formula(Opaque("aperture", instruction.text))
    if family == "smem" and "store" not in traits and "LOAD" in name and not _may_differ(instruction):
        _, scalars, (offset,) = operands.memory(instruction)
        place = offset + 4 * (register - registers_in(instruction.results)[0])
        address = tuple(read(source) for operand in scalars for source in registers_in(operand.units))
        return Formula(Opaque("memory", f"{'' if 'DWORD' in name else name}+{place}"), address)
    if name.startswith("DS_READ") and not re.search("ADDTID|_TR_|D16|t16", name) and not instruction.fields.get("gds"):
        return Formula(Opaque("lds", name, False, True, "lane"), tuple(words(operands.lds_address(instruction))))
    if family == "ds" or family in VECTOR_MEMORY or family == "smem":
        return _unknown("lds" if family in ("ds", "flat") else "memory", name, is_vector)
    is_hidden = _HIDDEN_SOURCES.search(name) or any(map(operands.differs_by_wave, instruction.operands))
    is_function = not is_hidden and (family == "valu" or (family == "salu" and instruction.sources))
    if not is_function or operands.crosses_lanes(instruction) or "call" in traits or "BARRIER" in name:
        return _unknown("unmodelled", name, is_vector)
    used = 0
    for operand in instruction.operands:
        used |= operand.reads & _UNNAMED if operand.implicit else operand.reads
    opaque = Opaque("unmodelled", f"{instruction.text} {register}")
    if family == "salu":
        return Formula(opaque, tuple(map(read, _each_register(used))))
    if not is_vector or used & registers.VCC or "CNDMASK" in name or "_CO_" in name or "DIV_FMAS" in name:
        return _unknown("unmodelled", name, is_vector)  # it writes or reads a lane mask
    if name.startswith(("V_ADDC", "V_SUBB", "V_MBCNT")):
        return _unknown("unmodelled", name, is_vector)
    kept = 3 << 2 * register if operands.may_keep_old(instruction, target) else 0
    return Formula(opaque, tuple(map(read, _each_register(used & ~registers.EXEC | kept))))


def _may_differ(load: Instruction) -> bool:
    """Whether two loads of one address may get different data: from the stack, or as another agent changes it."""
    is_volatile = any(access.volatile or access.atomic for access in load.accesses)
    return is_volatile or "SCRATCH" in load.opcode.name or not load.modifiers.keys().isdisjoint(_COHERENT)


def load_address(load: Instruction) -> list[Formula]:
    """The words that decide what a lane loads from memory, or none if lanes may get different data from equal words."""
    _, family, traits, _ = load.opcode
    if family not in ("global", "buffer") or any(trait.startswith("atomic") for trait in traits):
        return []
    if _may_differ(load) or "ADDTID" in load.opcode.name:
        return []
    address = [read(register) for register in _each_register(load.sources & ~registers.NULL)]
    if family == "buffer":
        is_private = field(words(load.named["srsrc"], 4)[3], _ADDS_LANE, 1)
        address.append(select(is_private, _unknown("memory", load.opcode.name, per_lane=True), 0))
    return address


def _with_sources(unknown: Formula, instruction: Instruction, register: Register, target: Target) -> Formula:
    """The formula of a result without semantics, with all that it is a function of for its arguments."""
    name, family, traits, _ = instruction.opcode
    operation = unknown.operation
    assert isinstance(operation, Opaque)
    if operation.pure or operation.reach:
        return unknown
    reach: Reach = "wave"
    if family in VECTOR_MEMORY:
        reach, sources = "wave" if "_TR" in name else "lane", load_address(instruction)
    elif _MOVES_LANES.match(name) or (family == "valu" and not _HIDDEN_SOURCES.search(name)):
        is_hidden = instruction.fields.get("gds") or any(
            "direct" in operand.text or operands.differs_by_wave(operand) for operand in instruction.operands
        )
        used = 0 if is_hidden else instruction.sources | instruction.reads & _UNNAMED
        sources = [read(source) for source in _each_register(used & ~registers.NULL)]
    else:
        return unknown
    if not sources:
        return unknown
    if register >= FIRST_VGPR and "matrix" not in traits and operands.may_keep_old(instruction, target):
        sources.append(read(register))
    if reach == "wave":
        sources += exec_mask(target.wave_size)
    return Formula(operation._replace(reach=reach), tuple(sources))


def _modelled(operation: Operation, instruction: Instruction, target: Target) -> dict[Register, Formula] | None:
    name, results, sources = operation[:3]
    on = exec_mask(target.wave_size)
    if name == "V_READFIRSTLANE_B32":
        first = select(nonzero(*on), trailing_zeros(on[0] if len(on) == 1 else (on[0], on[1])), 0)
        return _written(results[0], [apply(primitives.READ_LANE, words(sources[0])[0], first)])
    if name == "V_WRITELANE_B32":
        is_chosen = equal(LANE, words(sources[1])[0] & target.wave_size - 1)
        return _written(results[0], [select(is_chosen, words(sources[0])[0], _old(results[0])[0])])
    if name == "V_SWAP_B32":
        return _written(results[0], _old(results[1])) | _written(results[1], _old(results[0]))
    if name.startswith("V_CMP") and name not in TABLE and not operands.crosses_lanes(instruction):
        compared = tuple(map(read, _each_register(instruction.sources & ~registers.NULL)))
        return _flag(Formula(Opaque("comparison", instruction.text), compared) & 1, results, instruction, target)
    if not operation.is_understood or (arguments := _arguments(operation, target)) is None:
        return None
    meaning = TABLE[name]
    if meaning.form in ("saveexec", "wrexec"):
        old = exec_mask(32 if meaning.sources == "w" else 64)
        new = _listed(meaning.result(arguments[0], old[0] if len(old) == 1 else tuple(old)))
        saved = _written(results[0], old if meaning.form == "saveexec" else new)
        return saved | dict(enumerate(new, EXEC)) | {SCC: nonzero(*new)}
    result = meaning.result(*arguments)
    if meaning.form == "compare":
        return _flag(result, results, instruction, target)
    formulas = _written(results[0], _placed(_listed(result), operation, meaning, target))
    if meaning.flag and (name[0] == "S" or "_CO_" in name or "m" in meaning.sources):
        formulas |= _flag(meaning.flag(result, *arguments), results[1:], instruction, target)
    return formulas


def _listed(result: Any) -> list[Formula]:
    return list(result) if isinstance(result, tuple) else [result]


def _old(result: Operand) -> list[Formula]:
    return [read(register) for register in registers_in(result.units)]


def _written(result: Operand, formulas: list[Formula]) -> dict[Register, Formula]:
    return dict(zip(registers_in(result.units), formulas, strict=False))


def _flag(bit: Formula, named: list[Operand], instruction: Instruction, target: Target) -> dict[Register, Formula]:
    if instruction.opcode.family == "salu":
        return {SCC: bit}
    mask = ballot(bit, target.wave_size)
    formulas = dict(enumerate(mask, EXEC)) if "CMPX" in instruction.opcode.name else {}
    if named:
        return formulas | _written(named[0], mask)
    return formulas | dict(enumerate(mask, VCC)) if instruction.writes & registers.VCC else formulas


def _arguments(operation: Operation, target: Target) -> list[Any] | None:
    arguments: list[Any] = []
    for index, kind in enumerate(TABLE[operation.name].sources):
        source = operation.sources[index] if index < len(operation.sources) else None
        if kind == "t":
            arguments.append(operation.table)
        elif kind in "dD":
            old = _old(operation.results[0])
            arguments.append(old[0] if kind == "d" else tuple(old))
        elif kind == "m":
            halves = target.wave_size // 32
            arguments.append(lane_bit(words(source, halves) if source else [read(VCC), read(VCC + 1)][:halves]))
        elif source is None:
            return None
        elif kind == "p":
            if not source.units and source.value != 0:
                return None
            arguments.append(words(source, 2)[index < len(operation.parts) and operation.parts[index] != WHOLE])
        elif kind == "q":
            # Whether such a literal is extended with its sign depends on the operand's type and the generation.
            if "I64" in operation.name and (source.value or 0) >> 31 == 1:
                return None
            arguments.append(tuple(words(source, 2)))
        else:
            if kind != "w" and not source.units and source.value is None:
                return None  # a 16-bit float
            word = words(source)[0]
            part = operation.parts[index] if index < len(operation.parts) else WHOLE
            part = operands.HIGH_HALF if operands.is_high_half(source) else part
            word = word if part.width == 32 else field(word, *part)
            arguments.append(word if kind == "w" else field(word, 0, 16, signed=kind == "s"))
    return arguments


def _placed(result: list[Formula], operation: Operation, meaning: Meaning, target: Target) -> list[Formula]:
    """The whole register, where the result takes only a part of it."""
    part, unused = operation.result_part, operation.unused
    if len(result) > 1 or (not meaning.is_half and part.width == 32):
        return result
    word, old = result[0], _old(operation.results[0])[0]
    if unused is None:
        is_high = part.first or operands.is_high_half(operation.results[0])
        part = Part(16 if is_high else 0, 16)
        # Up to gfx9 the two-source instructions of gfx8 clear the upper half. Later ones all keep it.
        if target.generation < 10 and not is_high:
            is_old = len(meaning.sources) == 2 and operation.name not in ("V_ADD_I16", "V_SUB_I16")
            old = ZERO if is_old else _unknown("unmodelled", operation.name, per_lane=True)
    elif part.width == 32:
        part, old = Part(0, 16), ZERO if target.generation < 10 else _unknown("unmodelled", operation.name, True)
    elif unused == operands.SIGN_EXTEND:
        return [field(word, 0, part.width, signed=True) << part.first]
    elif unused == operands.PAD:
        old = ZERO
    return [with_field(old, part.first, part.width, word)]
