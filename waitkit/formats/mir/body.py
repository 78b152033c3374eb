"""The `body` of a MIR function to its blocks."""

import re
from enum import Enum

from waitkit.errors import WaitkitError
from waitkit.formats.mir.instructions import Decoder, without_comment
from waitkit.isa.opcodes import Trait
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block

_LABEL = re.compile(r"(bb\.\d+)[^:]*:$|(bb\.\d+).*\):$")
_BLOCK_REFERENCE = re.compile(r"%(bb\.\d+)[^,(]*(?:\((0x[0-9a-fA-F]{1,8}|\d{1,10})\))?")

# LLVM answers these for a bundle's header by looking at all that it holds.
_BUNDLE_TRAITS: frozenset[Trait] = frozenset({"load", "store", "terminator", "no-fallthrough"})


class _Line(Enum):
    BLANK = 0


class BodyReader:
    """Reads the bodies of one file for one target. Each distinct line is decoded once."""

    def __init__(self, decoder: Decoder) -> None:
        self._decode = decoder.decode
        self._known: dict[str, Instruction | _Line] = {}

    def read(self, lines: list[str], first_line: int) -> list[Block]:
        """The blocks in `lines`, the first of which has the number `first_line`."""
        draft = _Draft()
        instructions, numbers = draft.instructions, draft.lines
        known = self._known
        number = first_line
        try:
            for number, line in enumerate(lines, first_line):
                found = known.get(line)
                if found is None:
                    found = self._read_new_line(line, number, draft)
                    instructions, numbers = draft.instructions, draft.lines
                if found.__class__ is Instruction:
                    instructions.append(found)
                    numbers.append(number)
        except WaitkitError as error:
            raise WaitkitError(error.cause, line=error.line or number) from None
        return draft.finish()

    def _read_new_line(self, line: str, number: int, draft: "_Draft") -> Instruction | _Line:
        text = without_comment(line).lstrip()
        found: Instruction | _Line = _Line.BLANK
        if text.startswith(("bb.", "successors:", "}")) or text.endswith(("{", "}")):
            self._read_structure(text, number, draft)
            return found
        if text and not text.startswith(("liveins:", "#")):
            found = self._decode(text)
        self._known[line] = found
        return found

    def _read_structure(self, text: str, number: int, draft: "_Draft") -> None:
        if text.startswith("bb."):
            if not (label := _LABEL.match(text)):
                raise WaitkitError(f"cannot read the block label {text[:60]!r}")
            draft.start_block(label[1] or label[2], number)
        elif text.startswith("successors:"):
            draft.list_successors(_BLOCK_REFERENCE.findall(text), number)
        else:
            if code := text[:-1].rstrip():
                draft.instructions.append(self._decode(code))
                draft.lines.append(number)
            if text.endswith("{"):
                draft.open_bundle()
            else:
                draft.close_bundle()


class _Draft:
    """A function's blocks while they are read. Code before any label, as in a pasted fragment, is a block too."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.lines: list[int] = []
        self._blocks = [Block("entry", 0, self.instructions, self.lines)]
        self._listed: dict[int, tuple[int, list[tuple[str, str]]]] = {}
        self._bundle_header: int | None = None
        self._bundled: list[int] = []

    def start_block(self, name: str, line: int) -> None:
        self._end_block()
        self.instructions, self.lines = [], []
        self._blocks.append(Block(name, line, self.instructions, self.lines))

    def list_successors(self, references: list[tuple[str, str]], line: int) -> None:
        self._listed.setdefault(self._blocks[-1].line, (line, []))[1].extend(references)

    def open_bundle(self) -> None:
        if self._bundle_header is not None or not self.instructions:
            raise WaitkitError("a bundle cannot open here")
        self._bundle_header = len(self.instructions) - 1

    def close_bundle(self) -> None:
        if (position := self._bundle_header) is None:
            raise WaitkitError("this brace closes no bundle")
        header, *contents = self.instructions[position:]
        if header.opcode.name == "BUNDLE":
            traits = _BUNDLE_TRAITS & frozenset().union(*(instruction.opcode.traits for instruction in contents))
            opcode = header.opcode._replace(traits=traits)
            self.instructions[position] = Instruction(header.text, opcode, header.operands, header.accesses)
        self._bundled += range(position + 1, len(self.instructions))
        self._bundle_header = None

    def _end_block(self) -> None:
        if self._bundle_header is not None:
            raise WaitkitError("this bundle is never closed", line=self.lines[self._bundle_header])
        if self._bundled:
            self._blocks[-1].bundled = frozenset(self._bundled)
            self._bundled = []

    def finish(self) -> list[Block]:
        self._end_block()
        blocks = self._blocks if self._blocks[0].instructions else self._blocks[1:]
        indices: dict[str, int] = {}
        for index, block in enumerate(blocks):
            if indices.setdefault(block.name, index) != index:
                raise WaitkitError(f"{block.name} is defined twice", line=block.line)
        for index, block in enumerate(blocks):
            if block.line in self._listed:
                _link_as_listed(block, *self._listed[block.line], indices)
            else:
                _link_by_branches(block, index + 1 if index + 1 < len(blocks) else None, indices)
            block.line = block.line or block.lines[0]
        return blocks


def _index(name: str, line: int, indices: dict[str, int]) -> int:
    if name not in indices:
        raise WaitkitError(f"branch to %{name}, which this function does not have; is the file cut short?", line=line)
    return indices[name]


def _branch_targets(block: Block, indices: dict[str, int]) -> dict[int, int]:
    """The blocks that the terminators name, each with the line that first names it."""
    first = len(block.instructions)
    while first and not block.instructions[first - 1].opcode.traits.isdisjoint(("terminator", "meta")):
        first -= 1
    targets: dict[int, int] = {}
    for instruction, line in zip(block.instructions[first:], block.lines[first:], strict=True):
        if "%bb." in instruction.text:
            for name, _ in _BLOCK_REFERENCE.findall(instruction.text):
                targets.setdefault(_index(name, line, indices), line)
    return targets


def _link_as_listed(block: Block, line: int, references: list[tuple[str, str]], indices: dict[str, int]) -> None:
    targets = _branch_targets(block, indices)
    block.successors = [_index(name, line, indices) for name, _ in references]
    for target, branch_line in targets.items():
        if target not in block.successors:
            raise WaitkitError(f"this branch's target is not among the successors on line {line}", line=branch_line)
    weights = [int(weight, 16 if "x" in weight else 10) for _, weight in references if weight]
    if len(weights) == len(references) and (total := sum(weights)):
        block.probabilities = [weight / total for weight in weights]


def _link_by_branches(block: Block, following: int | None, indices: dict[str, int]) -> None:
    block.successors = successors = list(_branch_targets(block, indices))
    last = next((i for i in reversed(block.instructions) if not i.opcode.name.startswith("DBG_")), None)
    falls_through = last is None or "no-fallthrough" not in last.opcode.traits
    if falls_through and following is not None and following not in successors:
        successors.append(following)
