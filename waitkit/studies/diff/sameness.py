"""Whether a function is the same in two builds. Most are, and then one model serves both and nothing is aligned."""

from waitkit.program.instruction import MARKS, Instruction
from waitkit.program.model import Block, Function
from waitkit.timing.estimate import Estimate


def is_unchanged(before: Estimate, after: Estimate) -> bool:
    """Whether both sides have the same code, and the same of all else that the model reads."""
    if before.hits or after.hits or before.anchoring or after.anchoring:
        return False  # each side has a trace of its own, or is fitted to one by itself
    old, new = before.function, after.function
    if before.program.marks_are_meta != after.program.marks_are_meta and _has_marks(new):
        return False
    return _setting(before) == _setting(after) and all(map(_is_same_block, old.blocks, new.blocks))


def _has_marks(function: Function) -> bool:
    return any(opcode.name in MARKS for opcode in function.opcodes)


def _setting(estimate: Estimate) -> object:
    function = estimate.function
    declared = function.name, function.target, function.is_kernel, function.attributes, function.resources
    flow = len(function.blocks), function.crossings, function.open_ends
    return estimate.program.format, declared, flow, list(estimate.callees.values())


def _is_same_block(old: Block, new: Block) -> bool:
    old_outline, new_outline = (
        (block.name, len(block.instructions), block.successors, block.probabilities, block.bundled)
        for block in (old, new)
    )
    pairs = zip(old.instructions, new.instructions, strict=False)
    return old_outline == new_outline and all(
        left is right or _meaning(left) == _meaning(right) for left, right in pairs
    )


def _meaning(instruction: Instruction) -> object:
    """Equal text is not enough, since a symbol may stand for something else in another file."""
    if instruction.wait is not None:  # presets spell the same wait differently
        return instruction.opcode.name, instruction.wait, instruction.immediate
    operands = [(operand.units, operand.value) for operand in instruction.operands]
    accesses = [access._replace(ir=None) for access in instruction.accesses]  # only the pass looks into the IR
    return instruction.text, operands, instruction.modifiers, accesses, instruction.symbols
