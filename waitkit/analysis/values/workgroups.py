"""The workgroup that a kernel runs in, and which registers tell its work-items apart."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from waitkit.analysis.values.formulas import registers_in
from waitkit.analysis.values.primitives import Word
from waitkit.isa import registers
from waitkit.isa.processors import Target
from waitkit.program.model import MAX_WORKGROUP_SIZE, Function

Shape = tuple[int, int, int]

# From gfx12 on, these bits of ttmp8 hold the wave's number in its workgroup.
WAVE_ID = registers_in(registers.numbered("ttmp", 8))[0]
WAVE_ID_SHIFT, WAVE_ID_BITS = 25, 31

# The shifts and masks that take y or z out of the packed ids.
_TAKES_Y_OR_Z = {"BFE_U32": (10, 20), "LSHRREV_B32": (10, 20), "AND_B32": (0x3FF << 10, 0x3FF << 20)}


class Workgroup(NamedTuple):
    size: int
    shape: Shape | None  # the work-items along x, y and z; with None their ids are unknown
    is_guessed: bool = False  # nothing declares the size, so it is the largest


def packs_ids(target: Target) -> bool:
    """Whether v0 holds all three work-item ids, ten bits each, as from gfx90a on but for gfx10."""
    return target.generation >= 11 or (target.generation == 9 and target.has("back-off-barrier"))


def id_words(work_item: Word, shape: Shape, target: Target) -> tuple[Word, ...]:
    """Return what the first VGPRs hold at a kernel's entry, for work-items numbered through their workgroup."""
    width, height, _ = shape
    x, y, z = work_item % width, work_item // width % height, work_item // (width * height)
    return (x | y << 10 | z << 20,) if packs_ids(target) else (x, y, z)


def workgroup_of(function: Function, given: int | Shape | None = None) -> Workgroup:
    """A size alone is taken to lie along x, unless the kernel reads another id."""
    given = given or function.resources.workgroup_shape
    if isinstance(given, tuple):
        return Workgroup(prod(given), given)
    declared = given or function.resources.workgroup_size
    size = declared or MAX_WORKGROUP_SIZE
    return Workgroup(size, None if _reads_y_or_z(function) else (size, 1, 1), is_guessed=not declared)


def _reads_y_or_z(function: Function) -> bool:
    if {"amdgpu-no-workitem-id-y", "amdgpu-no-workitem-id-z"} <= function.attributes.keys():
        return False
    is_packed = packs_ids(function.target)
    ids = registers.numbered("v", 0) if is_packed else registers.numbered("v", 1, 2)
    taken = 0  # registers that hold y or z; hand-written prologues unpack them whether they need them or not
    for block in function.flow.order:
        for instruction in function.blocks[block].instructions:
            name, holds_id = instruction.opcode.name, False
            # Some read their own result, only for the lanes or the half that they leave alone.
            keeps_old = "tied-unread" in instruction.opcode.traits or "LANE" in name
            if instruction.reads & (taken if is_packed else ids | taken) and not keeps_old:
                if not any(part in name for part in _TAKES_Y_OR_Z):
                    return True
                holds_id = True
            elif instruction.reads & ids and is_packed:
                holds_id = any(part in name and instruction.immediate in by for part, by in _TAKES_Y_OR_Z.items())
            if instruction.writes & (ids | taken) or holds_id:
                written = registers.widened(instruction.results)
                ids, taken = ids & ~written, taken | written if holds_id else taken & ~written
                if not ids | taken:
                    return False
    return False
