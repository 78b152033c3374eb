"""A block as the proof walks it: the effects of its instructions, and what must hold between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from waitkit.analysis.async_stages import async_stage, named_stages
from waitkit.analysis.same_address import overwritten_loads
from waitkit.analysis.wait_states.classes import Classes
from waitkit.analysis.walks import Site
from waitkit.checking import rules
from waitkit.checking.effects import NOTHING, Effect, Semantics
from waitkit.checking.function_scan import Survey
from waitkit.checking.lds import LdsRegions
from waitkit.checking.operand_queries import is_atomic, is_filler
from waitkit.checking.rules import Demand
from waitkit.checking.scalar import address_tokens, vccz_uses
from waitkit.checking.state import (
    ALWAYS_GDS,
    ATOMIC,
    FENCED,
    FIRST_ADDRESS,
    LDS_DMA,
    MAX_MARKS,
    PRECISE,
    SCALAR_ACCESS,
    UNMARKED_IN,
)
from waitkit.isa.counters import X
from waitkit.isa.processors import Target
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Function

_MOST_REPLAYABLE = 63  # xcnt counts no further


class Step(NamedTuple):
    """Instructions that only use registers, and then an effect at `position`."""

    plain: Sequence[Instruction]
    start: int  # the position of the first of `plain`
    position: int
    effect: Effect


class Effects:
    """The semantics in use for one program, so that equal lines are worked out once."""

    def __init__(self) -> None:
        self._known: dict[tuple[Target, bool, bool], Semantics] = {}
        self.wait_state_classes = cache(Classes)

    def of(self, target: Target, expert: bool, flat_reaches_lds: bool) -> Semantics:
        key = target, expert, flat_reaches_lds
        if key not in self._known:
            self._known[key] = Semantics(*key)
        return self._known[key]


class Steps:
    """Builds the steps of a function's blocks."""

    def __init__(self, function: Function, survey: Survey, effects: Effects) -> None:
        self.function = function
        self.survey = survey
        self.semantics = [effects.of(function.target, expert, survey.flat_reaches_lds) for expert in (False, True)]
        self.regions = LdsRegions(function, survey, self.semantics[False])
        self._before: dict[int, dict[int, list[Effect]]] = defaultdict(lambda: defaultdict(list))
        self._built: tuple[dict[int, tuple[list[Step], bool]], ...] = ({}, {})  # by the mode at a block's entry
        self.vccz_uses = list(vccz_uses(function))
        self._addresses, self._overwritten = ({}, {}) if survey.is_assembly else address_tokens(function)
        if survey.is_assembly:
            for load, (block, position) in overwritten_loads(function):
                token = self._addresses.setdefault(load, FIRST_ADDRESS << len(self._addresses))
                self._before[block][position].append(Effect(demands=[Demand(rules.SMEM_WAR, token)]))
        for block, position, effect in (*self._fences(), *self._marks(), *self._waits_at_once(), *self._vccz()):
            self._before[block][position].append(effect)

    def of(self, index: int, expert: bool) -> tuple[list[Step], bool]:
        """Return the steps of a block entered in the given mode, and the mode in which it ends."""
        built = self._built[expert]
        return built.get(index) or built.setdefault(index, self._build(index, expert))

    def _build(self, index: int, expert: bool) -> tuple[list[Step], bool]:
        instructions = self.function.blocks[index].instructions
        before = self._before.get(index, {})
        semantics = self.semantics[expert]
        plain, special = semantics.plain, semantics.special
        has_dmas = bool(self.survey.dmas)
        replayable: list[int] = []
        steps = []
        start = 0
        for position, instruction in enumerate(instructions):
            if instruction.opcode.name in plain and position not in before:
                continue
            effect = special.get(instruction) or semantics.classify(instruction)
            if effect is not None:
                if has_dmas:
                    effect = self._with_dma(effect, instruction, (index, position), semantics)
                if self._addresses:
                    effect = self._with_addresses(effect, instruction, semantics)
                if effect.replayed is not None:
                    effect = _after_replayable(effect, instruction, replayable)
                if effect.expert is not None:
                    semantics = self.semantics[effect.expert]
                    plain, special = semantics.plain, semantics.special
            if position in before:
                # What an instruction stalls for by itself is over before it issues.
                stalls = effect or NOTHING
                for obligation in before[position]:
                    obligation = obligation._replace(waits=stalls.waits, drains=stalls.drains)
                    steps.append(Step(instructions[start:position], start, position, obligation))
                    start = position
            if effect is not None:
                steps.append(Step(instructions[start:position] if start < position else (), start, position, effect))
                start = position + 1
        end = len(instructions)
        if end in before:
            for effect in before[end]:
                steps.append(Step(instructions[start:], start, end, effect))
                start = end
        elif start < end:
            steps.append(Step(instructions[start:] if start else instructions, start, end, NOTHING))
        return steps, semantics.expert

    def _with_dma(self, effect: Effect, instruction: Instruction, site: Site, semantics: Semantics) -> Effect:
        if "lds-dma" in instruction.opcode.traits:
            unmarked = UNMARKED_IN[async_stage(instruction)] if self.survey.is_marked(instruction) else 0
            return semantics.effect(instruction, self.regions.written(site) | unmarked)
        if overlapped := self.regions.overlapped(instruction):
            return effect._replace(demands=[*effect.demands, Demand(rules.LDS_DMA_OVERLAP, overlapped)])
        return effect

    def _with_addresses(self, effect: Effect, instruction: Instruction, semantics: Semantics) -> Effect:
        if instruction in self._addresses:
            effect = semantics.effect(instruction, self._addresses[instruction])
        if instruction in self._overwritten:
            return effect._replace(demands=[*effect.demands, *self._overwritten[instruction]])
        return effect

    def _vccz(self) -> Iterator[tuple[int, int, Effect]]:
        """Where scalar memory corrupts vccz, none may be in flight at the write of vcc that a branch tests."""
        for (block, position), last, is_sound in self.vccz_uses:
            if is_sound and self.function.target.has("smem-corrupts-vccz"):
                branch_line = self.function.blocks[block].lines[position]
                yield *last, Effect(demands=[Demand(rules.VCCZ_IN_FLIGHT, SCALAR_ACCESS, origin=branch_line)])

    def _fences(self) -> Iterator[tuple[int, int, Effect]]:
        for fence in self.function.fences:
            following = self.function.blocks[fence.block].instructions[fence.position : fence.position + 1]
            bits = (FENCED ^ ATOMIC) if any(map(is_atomic, following)) else FENCED
            demands = [Demand(rules.FENCE, bits, counts=fence.counts, origin=fence.input_line)]
            if fence.lds_dma:
                demands.append(Demand(rules.FENCE, LDS_DMA, origin=fence.input_line))
            yield fence.block, fence.position, Effect(demands=demands)

    def _marks(self) -> Iterator[tuple[int, int, Effect]]:
        """`WAIT_ASYNCMARK n` says that what came before all but the last `n` marks is over."""
        blocks = self.function.blocks
        counts = {site: blocks[site[0]].instructions[site[1]].immediate or 0 for site in self.survey.mark_waits}
        counts = {site: count for site, count in counts.items() if 0 <= count < MAX_MARKS - 1}
        if not counts:
            return
        rule = rules.ASYNC_MARK if self.survey.knows_async else rules.POSSIBLE_ASYNC_MARK
        # A mark may stand among the waits that belong to an earlier wait for marks, and then must count after it.
        due: dict[tuple[int, int], int] = {}
        for index, position in sorted([*counts, *self.survey.marks]):
            block = blocks[index]
            end = _next_memory_use(block, position)
            unmarked = sum(UNMARKED_IN[stage] for stage in named_stages(block.instructions[position]))
            if (index, position) in counts:
                bits = (unmarked << MAX_MARKS) - (unmarked << (counts[index, position] + 1))
                due[index, end] = end
                yield index, end, Effect(demands=[Demand(rule, bits, origin=block.lines[position])])
            else:
                # No wait looks further back than the largest count, so a token stops there.
                moving = (unmarked << (max(counts.values()) + 1)) - unmarked
                yield index, due.get((index, end), position), Effect(mark=moving)

    def _waits_at_once(self) -> Iterator[tuple[int, int, Effect]]:
        """Yield a demand after each instruction that must be over before the next one issues."""
        due = [(site, Demand(rules.ALWAYS_GDS_AFTER, ALWAYS_GDS)) for site in self.survey.always_gds]
        if self.function.target.has("precise-memory"):
            for index, block in enumerate(self.function.blocks):
                for position, instruction in enumerate(block.instructions):
                    if instruction.opcode.family != "generic" and instruction.opcode.traits & {"load", "store"}:
                        due.append(((index, position), Demand(rules.PRECISE_MEMORY, PRECISE)))
        for (index, position), demand in due:
            instructions = self.function.blocks[index].instructions
            position += 1
            while position < len(instructions) and (
                is_filler(instructions[position]) or instructions[position].opcode.name == "S_NOP"
            ):
                position += 1
            yield index, position, Effect(demands=[demand])


def _next_memory_use(block: Block, position: int) -> int:
    """Return where a wait for marks starts to matter. Later passes may put ALU work before its wait instruction."""
    for index in range(position + 1, len(block.instructions)):
        name, family, traits, _ = block.instructions[index].opcode
        if family not in ("salu", "valu", "generic") or name.startswith("S_BARRIER") or traits & {"terminator", "call"}:
            return index
    return len(block.instructions)


def _after_replayable(effect: Effect, access: Instruction, replayable: list[int]) -> Effect:
    """A vector load that overwrites a source of an earlier access of its block counts as a wait for that one's xcnt.

    `replayable` has the sources of those accesses, youngest first, and gains this one's.
    """
    results = access.results
    younger = next((count for count, held in enumerate(replayable) if held & results), None) if results else None
    replayable[:] = [effect.replayed or 0, *replayable[: _MOST_REPLAYABLE - 1]]
    return effect if younger is None else effect._replace(waits={**(effect.waits or {}), X: younger})
