"""One look at a function, to find the rare instructions that need more than their own effect."""

from functools import cache

from waitkit.analysis.flat_lds import flat_may_reach_lds
from waitkit.analysis.walks import Site
from waitkit.checking.operand_queries import is_async
from waitkit.program.cfg import reverse_postorder
from waitkit.program.instruction import OPEN_JUMPS, Instruction
from waitkit.program.model import Function

_KIND_BY_NAME = {
    "ASYNCMARK": "mark",
    "WAIT_ASYNCMARK": "mark-wait",
    "UNKNOWN": "unknown",
    "INLINEASM": "inline-assembly",
    "INLINEASM_BR": "inline-assembly",
    **dict.fromkeys(OPEN_JUMPS, "jump"),
    "S_SET_GPR_IDX_ON": "indexed",
}

_PADDING = ("S_NOP", "S_CODE_END", "S_ENDPGM")


@cache
def _kind(name: str, traits: frozenset[str]) -> str | None:
    if name in _KIND_BY_NAME:
        return _KIND_BY_NAME[name]
    if "MOVREL" in name or "SWAPREL" in name:
        return "indexed"
    return next((trait for trait in ("lds-dma", "always-gds", "call", "scalar-store") if trait in traits), None)


class Survey:
    """The sites of a function's rare instructions by kind, the order of its blocks, and those that nothing reaches."""

    def __init__(self, function: Function, is_assembly: bool) -> None:
        self._blocks = function.blocks
        self.is_assembly = is_assembly
        opcodes = {opcode.name: opcode for opcode in function.opcodes}
        kinds = {name: kind for name, opcode in opcodes.items() if (kind := _kind(name, opcode.traits))}
        self.sites: dict[str, list[Site]] = {}
        if kinds:
            for index, block in enumerate(function.blocks):
                for position, instruction in enumerate(block.instructions):
                    if instruction.opcode.name in kinds:
                        self.sites.setdefault(kinds[instruction.opcode.name], []).append((index, position))

        self.dmas = self.sites.get("lds-dma", [])
        self.always_gds = self.sites.get("always-gds", [])
        self.marks = self.sites.get("mark", [])
        self.mark_waits = self.sites.get("mark-wait", [])
        # Before gfx1250, assembly spells an async DMA like any other.
        self.knows_async = not is_assembly or function.target.has("async-counters")
        self.jumps = [site for site in self.sites.get("jump", []) if not self._is_resolved(site)]

        # Ties go by the layout, where the exits of a loop follow its body. So a loop settles before they are visited.
        self.order = reverse_postorder([sorted(block.successors, reverse=True) for block in function.blocks])
        self.unreached: list[int] = []
        if len(self.order) < len(function.blocks):
            self.unreached = [
                index
                for index in sorted(set(range(len(function.blocks))).difference(self.order))
                if not all(
                    instruction.opcode.name.startswith(_PADDING) for instruction in function.blocks[index].instructions
                )
            ]

        self.selects_banks = is_assembly and "S_SET_VGPR_MSB" in opcodes
        self._opcodes = function.opcodes
        self.flat_reaches_lds = not is_assembly or flat_may_reach_lds(function)

    @property
    def has_flat(self) -> bool:
        return any(opcode.family == "flat" for opcode in self._opcodes)

    @property
    def may_use_lds(self) -> bool:
        is_hidden = any(kind in self.sites for kind in ("call", "inline-assembly"))
        return is_hidden or bool(self.dmas) or any(opcode.family in ("ds", "flat") for opcode in self._opcodes)

    def at(self, site: Site) -> Instruction:
        return self._blocks[site[0]].instructions[site[1]]

    def is_marked(self, dma: Instruction) -> bool:
        """Whether async marks say when a DMA must be over."""
        return bool(self.mark_waits) and (is_async(dma) or not self.knows_async)

    def _is_resolved(self, jump: Site) -> bool:
        """Return whether a jump lists its targets, as in MIR. In assembly such a jump has already become a branch."""
        is_listed = "branch" in self.at(jump).opcode.traits and bool(self._blocks[jump[0]].successors)
        return is_listed and not self.is_assembly
