"""The same code as a text that lines can be put into: one instruction a line, and a label for every branch."""

from collections import defaultdict
from typing import NamedTuple

from waitkit.formats.assembly.scanner import Source
from waitkit.program.instruction import Instruction, Operand, SubroutineCall
from waitkit.program.model import Block, Function, Program
from waitkit.support.text import carriage_return


class Distance(NamedTuple):
    """A long branch's number: the line that holds it, and the line from whose end it counts."""

    line: int
    origin: int


def listing(program: Program, source: Source, numeric: set[int], distances: dict[int, Distance]) -> Program:
    """Return the program as a text with one instruction a line and a label for every branch.

    `numeric` has the lines of the branches that count words, and `distances` is by the line of the jump.
    """
    draft = _Draft(source, numeric, distances)
    functions = [draft.relabelled(index, function) for index, function in enumerate(program.functions)]
    draft.label_calls(functions)
    draft.label_exits(functions)
    rows, input_lines, moved = draft.rows(functions)
    for index, function in enumerate(functions):
        blocks = [
            block.replace(
                line=moved[block.lines[0]] if block.lines else moved.get(block.line, len(rows)),
                lines=[moved[line] for line in block.lines],
                addresses=None,
            )
            for block in function.blocks
        ]
        functions[index] = function.replace(blocks=blocks, line=blocks[0].line)
    source_map = program.source_map.derived(input_lines)
    return Program(program.path, "asm", "\n".join(rows), functions, program.syntax, source_map=source_map)


class _Draft:
    def __init__(self, source: Source, numeric: set[int], distances: dict[int, Distance]) -> None:
        self._source = source
        self._numeric = numeric
        self._distances = distances
        self._is_disassembly = source.is_disassembly
        self._before: dict[int, list[str]] = defaultdict(list)  # new lines, by the instruction that they go with
        self._after: dict[int, list[str]] = defaultdict(list)
        self._changed: set[int] = set()

    def relabelled(self, number: int, function: Function) -> Function:
        """Return the function with a label in place of each distance."""
        blocks = [block.replace(instructions=list(block.instructions)) for block in function.blocks]
        last_line = next(block.lines[-1] for block in reversed(blocks) if block.lines)
        if self._is_disassembly:
            self._frame(function, number, last_line)
        targets = set()
        for index, block in enumerate(blocks):
            line = block.lines[-1] if block.lines else 0
            # An open jump has no one target, and `label_exits` names the target in another function.
            if not (block.successors and line and _is_direct(block.instructions[-1])) or _leaves(function, index):
                continue
            label = f".Lblock{number}_{block.successors[0]}"
            if distance := self._distances.get(line):
                # Tensile works the distance out two blocks before the jump.
                holder = next(b for b in map(blocks.__getitem__, range(index, -1, -1)) if distance.line in b.lines)
                position = holder.lines.index(distance.line)
                origin = f".Lorigin{distance.origin}"
                holder.instructions[position] = _with_distance(holder.instructions[position], f"{label}-{origin}")
                self._after[distance.origin][:] = [f"{origin}:"]
                self._changed.add(distance.line)
            elif line in self._numeric or self._is_disassembly:
                block.instructions[-1] = _with_label(block.instructions[-1], label)
                self._changed.add(line)
            else:
                continue
            targets.add(block.successors[0])
        for index in sorted(targets):
            place = self._before[blocks[index].lines[0]] if blocks[index].lines else self._after[last_line]
            place.insert(len(place) if blocks[index].lines else 0, f".Lblock{number}_{index}:")
        return function.replace(blocks=blocks)

    def label_calls(self, functions: list[Function]) -> None:
        """Give each `s_call_b64` that counts words to a subroutine a label. `functions` are the relabelled ones."""
        by_name = {function.name: function for function in functions}
        for function in functions:
            if not function.has_calls:
                continue
            for block in function.blocks:
                for position, (line, call) in enumerate(zip(block.lines, block.instructions, strict=True)):
                    if isinstance(call, SubroutineCall) and call.entries and line in self._numeric:
                        name, index = call.entries[0]
                        if label := self._label_at((by_name[name] if name else function).blocks[index]):
                            block.instructions[position] = SubroutineCall(_with_label(call, label), call.entries)
                            self._changed.add(line)

    def label_exits(self, functions: list[Function]) -> None:
        """Give a label to each branch that counts words into another function."""
        by_name = {function.name: function for function in functions}
        for function in functions:
            for index, ((name, entered), *_) in function.crossings.items():
                block = function.blocks[index]
                if not (name and _leaves(function, index)):
                    continue
                counts_words = self._is_disassembly or block.lines[-1] in self._numeric
                if counts_words and (label := self._label_at(by_name[name].blocks[entered])):
                    block.instructions[-1] = _with_label(block.instructions[-1], label)
                    self._changed.add(block.lines[-1])

    def _label_at(self, block: Block) -> str | None:
        if not block.lines:
            return None
        label, before = f".Lcalled{block.lines[0]}", self._before[block.lines[0]]
        if f"{label}:" not in before:
            before.append(f"{label}:")
        return label

    def _frame(self, function: Function, number: int, last_line: int) -> None:
        escaped = function.name.replace("\\", "\\\\").replace('"', '\\"')
        name = function.name if function.name.replace(".", "_").isidentifier() else f'"{escaped}"'
        heading = [] if number else [f'\t.amdgcn_target "amdgcn-amd-amdhsa--{function.target.target_id}"', "\t.text"]
        heading += [f"\t.globl {name}", f"\t.p2align {8 if function.is_kernel else 2}", f"\t.type {name},@function"]
        self._before[function.blocks[0].lines[0]] += [*heading, f"{name}:"]
        self._after[last_line] += [f".Lfunc_end{number}:", f"\t.size {name}, .Lfunc_end{number}-{name}"]

    def rows(self, functions: list[Function]) -> tuple[list[str], list[int], dict[int, int]]:
        """Return the new lines, the input's line for each, and the new line of each that was kept."""
        texts = self._texts({line: instruction for function in functions for _, line, instruction in function.walk()})
        rows: list[str] = []
        input_lines = [0]
        moved = {}

        def add(new_rows: list[str], neighbour: str) -> None:
            rows.extend(row + carriage_return(neighbour) for row in new_rows)
            input_lines.extend([0] * len(new_rows))

        for line, text in texts.items():
            if line in self._before:
                add(self._before[line], text)
            rows.append(text)
            input_lines.append(line)
            moved[line] = len(rows)
            if line in self._after:
                add(self._after[line], text)
        if self._is_disassembly:
            rows.append("")
            input_lines.append(0)
        return rows, input_lines, moved

    def _texts(self, code: dict[int, Instruction]) -> dict[int, str]:
        """Return the new text of each line that is kept, and move the labels of crowded lines before them."""
        if self._is_disassembly:
            return {line: f"\t{instruction.text}" for line, instruction in code.items()}
        texts = dict(enumerate(self._source.lines, 1))
        for line in code.keys() & {*self._source.crowded, *self._changed}:
            texts[line] = f"\t{code[line].text}{_comment(texts[line])}{carriage_return(texts[line])}"
            if labels := self._source.crowded.get(line):
                self._before[line].insert(0, labels)
        return texts


def _is_direct(instruction: Instruction) -> bool:
    name, _, traits, _ = instruction.opcode
    return name == "S_CBRANCH_I_FORK" or ("branch" in traits and name != "S_SETPC_B64")


def _leaves(function: Function, index: int) -> bool:
    """Whether a block ends in a branch whose target is the first of its crossings."""
    block = function.blocks[index]
    if index not in function.crossings or not (block.lines and _is_direct(block.instructions[-1])):
        return False
    # The last block's crossing may be its fall-through, and then any successor is the branch's target.
    return index < len(function.blocks) - 1 or not block.successors


def _comment(line: str) -> str:
    starts = [line.index(sign) for sign in (";", "//") if sign in line]
    return f" {line[min(starts) :].rstrip()}" if starts else ""


def _with_label(branch: Instruction, label: str) -> Instruction:
    named = [operand for operand in branch.operands if not operand.implicit]
    if named[-1].units:  # a long branch, whose label is in the arithmetic before it
        return branch
    text = branch.text.removesuffix(named[-1].text) + label
    operands = tuple(Operand(label) if operand is named[-1] else operand for operand in branch.operands)
    return branch.replace(text=text, operands=operands)


def _with_distance(adder: Instruction, distance: str) -> Instruction:
    """Return the addition with the distance in place of its first number, and 0 in place of a second."""
    is_32_bits = adder.opcode.name in ("S_ADD_U32", "S_ADD_I32")
    terms = iter([f"({distance})&4294967295" if is_32_bits else distance, "0"])
    operands = tuple(operand if operand.units else Operand(next(terms)) for operand in adder.operands)
    words = ", ".join(operand.text for operand in operands if not operand.implicit)
    return adder.replace(text=f"{adder.text.partition(' ')[0]} {words}", operands=operands)
