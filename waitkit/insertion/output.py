"""From the pass's drafts to the text and the Program of its output."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from waitkit.insertion.edits import Code, Draft, Tag
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Fence, Function, Program, Syntax
from waitkit.support.text import carriage_return, indentation

Numbering = tuple[Sequence[int], Sequence[int], list[dict[Tag, int]]]


class Splice(NamedTuple):
    """A change to the text, before or at one line of the input."""

    line: int
    replaces: bool
    text: str | None
    tag: Tag = 0  # of the instruction in `text`, if it holds one
    draft: int = 0


class Layout:
    """Where every line of the input, and every new instruction, stands in the output."""

    def __init__(self, source: Program, drafts: Sequence[Draft], syntax: Syntax) -> None:
        self._source = source
        self._drafts = drafts
        self._syntax = syntax
        self._splices = [
            splice
            for number, draft in enumerate(drafts)
            for block, code in zip(draft.function.blocks, draft.blocks, strict=True)
            if code.instructions is not block.instructions
            for splice in self._block_splices(block, code, number)
        ]
        self._splices.sort(key=lambda splice: splice.line)

    def _block_splices(self, block: Block, code: Code, number: int) -> Iterator[Splice]:
        lines, syntax = self._source.lines, self._syntax
        old = dict(zip(block.lines, block.instructions, strict=True))
        added: list[tuple[Instruction, Tag]] = []
        for instruction, tag in zip(*code, strict=True):
            if tag < 0:
                added.append((instruction, tag))
                continue
            if added:
                yield from self._new_lines(added, tag, _margin(lines[tag - 1]), number)
                added = []
            if old.pop(tag) is not instruction:
                yield Splice(tag, True, syntax.rewritten(instruction, lines[tag - 1]), tag)
        for line in old:
            yield Splice(line, True, None)
        if added:
            yield from self._at_end(block, added, number)
        elif not code.instructions and syntax.is_header_gap(lines, block.lines[0] - 1):
            yield Splice(block.lines[0] - 1, True, None)

    def _new_lines(self, added: list[tuple[Instruction, Tag]], line: int, margin: str, number: int) -> Iterator[Splice]:
        """`margin` is an empty line with the right indentation and ending."""
        for instruction, tag in added:
            location = self._drafts[number].location(tag)
            neighbour = margin.rstrip("\r") + self._source.lines[location - 1].strip() if location else margin
            text = self._syntax.line_like(instruction, neighbour.rstrip("\r") + carriage_return(margin))
            yield Splice(line, False, text, tag, number)

    def _at_end(self, block: Block, added: list[tuple[Instruction, Tag]], number: int) -> Iterator[Splice]:
        lines = self._source.lines
        if block.lines:
            last = block.lines[-1]
            if len(block.lines) - 1 in block.bundled:
                last = self._syntax.bundle_end(lines, last)
            margin = _margin(lines[last - 1])
        else:
            # llc parts a block's successors and live-ins from its instructions with a blank line.
            last = self._syntax.header_end(lines, block.line)
            margin = "  " + _margin(lines[block.line - 1])
            if last > block.line:
                yield Splice(last + 1, False, margin[2:])
        yield from self._new_lines(added, last + 1, margin, number)

    def text(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        lines = self._source.lines
        output: list[str] = []
        done = 0
        for splice in self._splices:
            output += lines[done : splice.line - 1]
            done = splice.line - 1 + splice.replaces
            if splice.text is not None:
                output.append(splice.text)
        output += lines[done:]
        if done == len(lines) and lines[0].endswith("\r") and not self._splices[-1].replaces:
            # The last line had no ending to copy.
            last = len(output) - sum(splice.line > len(lines) for splice in self._splices) - 1
            output[last:-1] = [line + "\r" for line in output[last:-1]]
        return output

    def numbering(self) -> Numbering:
        """From input line to output line (0 if deleted), the reverse (0 if new), and each draft's new lines by tag."""
        forward, backward = array("i", [0]), array("i", [0])  # a tenth of the size of lists
        numbers = array("i", range(len(self._source.lines) + len(self._splices) + 2))
        new: list[dict[Tag, int]] = [{} for _ in self._drafts]
        for splice in (*self._splices, Splice(len(self._source.lines) + 1, False, None)):
            start, count = len(forward), splice.line - len(forward)
            forward += numbers[len(backward) : len(backward) + count]
            backward += numbers[start : start + count]
            if splice.replaces:
                forward.append(0 if splice.text is None else len(backward))
            elif splice.tag:
                new[splice.draft][splice.tag] = len(backward)
            if splice.text is not None:
                backward.append(splice.line if splice.replaces else 0)
        return forward, backward, new


def _margin(line: str) -> str:
    return indentation(line) + carriage_return(line)


def output_function(
    draft: Draft, forward: Sequence[int], new: dict[Tag, int], input_line: Callable[[int], int], proved: Container[str]
) -> Function:
    """`proved` names the kernels whose DMA was left to the race proof."""
    function = draft.function
    blocks = []
    fences: list[Fence] = []
    for index, (block, code) in enumerate(zip(function.blocks, draft.blocks, strict=True)):
        lines = array("i", [forward[tag] if tag > 0 else new[tag] for tag in code.tags])
        changed = code.instructions is not block.instructions
        blocks.append(
            Block(
                block.name,
                forward[block.line] or (lines[0] if lines else 0),
                code.instructions,
                lines,
                block.successors,
                probabilities=block.probabilities,
                bundled=_bundled(block, code) if changed and block.bundled else block.bundled,
                addresses=_addresses(block, code) if changed else block.addresses,
            )
        )
        if changed:
            fences += fences_of(block, index, lines, forward, input_line)
    if function.name in proved:
        fences = [fence._replace(is_left_to_proof=fence.lds_dma) for fence in fences]
    return function.replace(line=forward[function.line], blocks=blocks, fences=fences)


def _bundled(block: Block, code: Code) -> frozenset[int]:
    """A new instruction is inside a bundle if the next old one is."""
    inside = {block.lines[position] for position in block.bundled}
    positions = []
    is_inside = False
    for position in reversed(range(len(code.tags))):
        is_inside = code.tags[position] in inside if code.tags[position] > 0 else is_inside
        if is_inside:
            positions.append(position)
    return frozenset(positions)


def _addresses(block: Block, code: Code) -> list[int] | None:
    """A new instruction has the address of the one that it stands before."""
    if not block.addresses:
        return None
    old = dict(zip(block.lines, block.addresses, strict=True))
    address = block.addresses[-1]
    return [address := old.get(tag, address) for tag in reversed(code.tags)][::-1]


def fences_of(
    block: Block,
    index: int,
    output_lines: Sequence[int],
    forward: Sequence[int] | Mapping[int, int],
    input_line: Callable[[int], int],
) -> Iterator[Fence]:
    """Each soft wait must be met by the next instruction that is neither a wait nor meta."""
    asked: list[tuple[Instruction, int]] = []
    for instruction, line in (*zip(block.instructions, block.lines, strict=True), (None, 0)):
        if instruction is not None and instruction.opcode.name.endswith(("_soft", "_lds_direct")):
            asked.append((instruction, line))
        elif asked and (instruction is None or (instruction.wait is None and "meta" not in instruction.opcode.traits)):
            position = bisect_left(output_lines, forward[line]) if instruction else len(output_lines)
            for wait, wait_line in asked:
                yield Fence(index, position, wait.wait or {}, input_line(wait_line), lds_dma=wait.wait is None)
            asked = []
