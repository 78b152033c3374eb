"""A program with its blocks in their new order. Each instruction takes the line of the one whose place it takes."""

from array import array
from functools import cached_property

from waitkit.formats.mir.syntax import without_kills
from waitkit.insertion.policy.options import Options
from waitkit.insertion.scheduling.block_orders import Order, Scheduler
from waitkit.insertion.scheduling.dependences import Classifier
from waitkit.isa.processors import Target
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Function, Program
from waitkit.support.text import carriage_return


class Schedule:
    """`functions` are ready at once, and the text is permuted only for `program`."""

    def __init__(self, source: Program, options: Options) -> None:
        self._source = source
        classifiers: dict[Target, Classifier] = {}
        self.orders: list[dict[int, Order]] = []  # for each function, by block
        for function in source.functions:
            if function.target not in classifiers:
                classifiers[function.target] = Classifier(function.target)
            # Whoever turned optimisation off wants the code in its order.
            is_free = "optnone" not in function.attributes and not _indexes_registers(function)
            self.orders.append(Scheduler(function, classifiers[function.target], options).orders() if is_free else {})
        self.functions = [_reordered(*pair) for pair in zip(source.functions, self.orders, strict=True)]

    @cached_property
    def program(self) -> Program:
        source = self._source
        if not any(self.orders):
            return source
        old_text = source.lines
        text, numbers = old_text[:], array("i", range(len(old_text) + 1))
        for before, after, orders in zip(source.functions, self.functions, self.orders, strict=True):
            for index, order in orders.items():
                old, new = before.blocks[index], after.blocks[index]
                for place, position in enumerate(order.positions):
                    if new.instructions[place] is not old.instructions[position] or place != position:
                        line, origin = old.lines[place], old.lines[position]
                        numbers[line] = origin
                        moved = old_text[origin - 1].rstrip("\r")
                        if new.instructions[place] is not old.instructions[position]:
                            moved = moved.replace(old.instructions[position].text, new.instructions[place].text, 1)
                        text[line - 1] = moved + carriage_return(old_text[line - 1])
        return source.replace(lines=text, functions=self.functions, source_map=source.source_map.derived(numbers))


def _indexes_registers(function: Function) -> bool:
    """Return whether it uses the GPR index mode, in which operands do not name the registers that they use.

    LLVM keeps the mode within a bundle.
    """
    return any(
        instruction.opcode.name == "S_SET_GPR_IDX_ON" and position not in block.bundled
        for block in function.blocks
        for position, instruction in enumerate(block.instructions)
    )


def _reordered(function: Function, orders: dict[int, Order]) -> Function:
    if not orders:
        return function
    blocks = function.blocks[:]
    for index, order in orders.items():
        blocks[index] = blocks[index].replace(instructions=_in_order(blocks[index], order.positions))
    return function.replace(blocks=blocks)


def _in_order(block: Block, positions: list[int]) -> list[Instruction]:
    """Return a block's instructions in their new order, without the kill flags that the order makes false."""
    instructions = [block.instructions[position] for position in positions]
    needed = 0  # by the instructions after this one
    earliest = len(positions)  # of their old positions
    for place in reversed(range(len(positions))):
        instruction = instructions[place]
        needed ^= needed & instruction.writes
        if positions[place] < earliest:
            earliest = positions[place]
        elif instruction.reads & needed:
            instructions[place] = without_kills(instruction, needed)
        needed |= instruction.reads
    return instructions
