"""Which LDS accesses may overlap which LDS DMA. Each part of LDS that a DMA writes is one token."""

from __future__ import annotations

from waitkit.checking.effects import Semantics, is_async, is_gds
from waitkit.checking.state import FIRST_REGION
from waitkit.checking.survey import Site, Survey
from waitkit.program.instruction import FLAT, LOCAL, Access, Instruction
from waitkit.program.model import Function

# Beyond this many distinct regions, the rest are taken to overlap everything, which keeps the work linear.
_MAX_REGIONS = 64

Region = Access | None


class LdsRegions:
    def __init__(self, function: Function, survey: Survey, semantics: Semantics) -> None:
        self._semantics = semantics
        self._tokens: dict[Region, int] = {}
        self._written: dict[Site, int] = {}
        for block, position in survey.dmas:
            dma = function.blocks[block].instructions[position]
            if "writes-lds" not in dma.opcode.traits:
                continue
            if survey.mark_waits and (is_async(dma) or not survey.knows_async):
                continue
            region = next((a for a in dma.accesses if a.stores and a.space == LOCAL), None)
            if region not in self._tokens and len(self._tokens) >= _MAX_REGIONS:
                region = None
            self._written[block, position] = self._tokens.setdefault(region, FIRST_REGION << len(self._tokens))

    def written(self, block: int, position: int) -> int:
        return self._written.get((block, position), 0)

    def overlapped(self, instruction: Instruction, block: int, position: int) -> int:
        family, traits = instruction.opcode.family, instruction.opcode.traits
        in_lds = (
            not is_gds(instruction) if family == "ds" else family == "flat" and self._semantics.lds_half(instruction)
        )
        if not in_lds or not traits & {"load", "store"}:
            return 0
        accesses = [access for access in instruction.accesses if access.space in (FLAT, LOCAL)]
        return sum(
            token
            for region, token in self._tokens.items()
            if region is None or not accesses or not all(_disjoint(region, access) for access in accesses)
        )


def _disjoint(one: Access, other: Access) -> bool:
    return any(a.scopes and b.noalias and a.scopes <= b.noalias for a, b in ((one, other), (other, one)))
