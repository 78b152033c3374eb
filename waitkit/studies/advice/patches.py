"""A change to a function's instructions. It names them by line, so that several changes can be made in turn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from waitkit.insertion.edits import Draft, Edit, Tag, edited
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function


class Addition(NamedTuple):
    block: int
    before: Tag | None  # None for the end of the block
    instruction: Instruction
    tag: Tag | None = None  # its own line, if it has moved here


class Patch(NamedTuple):
    replaced: Mapping[Tag, Instruction | None]  # None deletes
    added: Sequence[Addition] = ()

    def then(self, other: "Patch") -> "Patch":
        return Patch({**self.replaced, **other.replaced}, (*self.added, *other.added))

    def clashes_with(self, other: "Patch") -> bool:
        """Whether one of the two changes an instruction that the other changes or stands before."""
        return bool(self.lines & other.replaced.keys() or other.lines & self.replaced.keys())

    @property
    def lines(self) -> set[Tag]:
        """The instructions that it changes or stands before."""
        return {*self.replaced, *(addition.before for addition in self.added if addition.before is not None)}


def drafted(function: Function, patch: Patch) -> Draft:
    """Return the draft of a function with a patch, from which the text can be laid out."""
    draft = Draft(function)
    for index, code in enumerate(draft.blocks):
        edits = [
            Edit(
                len(code.tags) if addition.before is None else code.tags.index(addition.before),
                False,
                addition.instruction,
                addition.tag or draft.new_tag(),
            )
            for addition in patch.added
            if addition.block == index
        ]
        if not patch.replaced.keys().isdisjoint(code.tags):
            changed = ((at, tag) for at, tag in enumerate(code.tags) if tag in patch.replaced)
            edits += [Edit(at, True, patch.replaced[tag], tag) for at, tag in changed]
        draft.blocks[index] = edited(code, sorted(edits, key=lambda edit: edit.position))
    return draft


def patched(function: Function, patch: Patch) -> Function:
    """Return a function with a patch, to be tried. Old instructions keep their lines, and new ones have negative lines.

    Its fences and bundles, which count positions, are left out.
    """
    blocks = [
        block
        if code.instructions is block.instructions
        else block.replace(instructions=code.instructions, lines=code.tags, addresses=None, bundled=frozenset())
        for block, code in zip(function.blocks, drafted(function, patch).blocks, strict=True)
    ]
    return function.replace(blocks=blocks, fences=(), flow=function.flow)
