"""The instructions, and the bits of registers, that the probes and the branches depend on.

This is backward liveness by bits. The state is a mask of needed bits for each register, the join is the union, and it
ends because masks only grow. A mask has two words: the low one for bits that anything needs, and the high one for
bits that a probe needs, which loops must not forget.

No result rests on the slice being complete: a register that it leaves out reads as unknown.
"""

from collections.abc import Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from waitkit.analysis.values.assignments import Assignments, assignments, stack_words
from waitkit.analysis.values.control import Control
from waitkit.analysis.values.domain import Site
from waitkit.analysis.values.formulas import EXEC, FIRST_STACK_WORD, FIRST_VGPR, Formula, Register
from waitkit.analysis.values.primitives import ONES
from waitkit.isa import registers
from waitkit.program.instruction import Instruction

# The formulas whose values a caller wants, just before each of some instructions.
Probes = Mapping[Site, Sequence[Formula]]

Live = dict[Register, int]

_EXEC_HALVES = (EXEC, EXEC + 1)


class Step(NamedTuple):
    position: int
    probes: Sequence[Formula]
    formulas: Sequence[tuple[Register, Formula]] = ()
    obeys_exec: bool = True
    is_call: bool = False


class Slice:
    def __init__(self, control: Control, probes: Probes, follows_data: bool = False) -> None:
        """With `follows_data` it also goes through loads and across lanes, to learn which lanes agree on a value."""
        self.follows_data = follows_data
        self.control = control
        self.function = function = control.function
        self._probes: dict[int, dict[int, Sequence[Formula]]] = {}
        for (block, position), formulas in probes.items():
            self._probes.setdefault(block, {})[position] = formulas
        self._follows_stack = self._has_plain_stack()
        self._assignments: dict[Instruction, Assignments] = {}
        self._demands: dict[tuple[Formula, int], Live] = {}
        self._masked = self._under_a_mask()
        self._exec = dict.fromkeys(_EXEC_HALVES[: function.target.wave_size // 32], ONES << 32 | ONES)
        self.live: dict[int, Live] = {block: {} for block in control.order}  # at the start of each block
        self.steps: dict[int, list[Step]] = {}
        pending = set(control.order)
        latest_first = sorted(-control.rank[block] for block in pending)
        while pending:
            block = control.order[-heappop(latest_first)]
            pending.remove(block)
            live = self._visit(block)
            if live != self.live[block]:
                self.live[block] = live
                for before in function.flow.predecessors[block]:
                    if before in control.rank and before not in pending:
                        pending.add(before)
                        heappush(latest_first, -control.rank[before])

    def has_probes(self, block: int) -> bool:
        return block in self._probes

    def _has_plain_stack(self) -> bool:
        """Whether nothing but scratch stores with constant addresses can write the stack."""
        function = self.function
        families = {opcode.family for opcode in function.opcodes if "store" in opcode.traits}
        if "scratch" not in families or "flat" in families or function.has_calls:
            return False
        distinct = {instruction for block in function.blocks for instruction in block.instructions}
        return all(stack_words(i) for i in distinct if i.opcode.family == "scratch" and "store" in i.opcode.traits)

    def _under_a_mask(self) -> set[Site]:
        """A guess at where some lanes are off, so that a VGPR's old value outlives a write."""
        sites = set()
        depths = {0: 0}
        for block in self.control.order:
            depth = depths.get(block, 0)
            for position, instruction in enumerate(self.function.blocks[block].instructions):
                if depth:
                    sites.add(Site(block, position))
                if instruction.writes & registers.EXEC:
                    name = instruction.opcode.name
                    if name.startswith(("S_OR_B", "S_MOV")):
                        depth = max(depth - 1, 0) if instruction.sources or instruction.immediate == -1 else 1
                    else:
                        depth = depth + 1 if name.startswith(("S_AND_SAVEEXEC", "V_CMPX")) else max(depth, 1)
            for successor in self.function.blocks[block].successors:
                depths[successor] = max(depths.get(successor, 0), depth)
        return sites

    def _need(self, formula: Formula, mask: int, live: Live) -> int:
        """Make live what a formula needs, and return the units of those registers."""
        demands = self._demands.get((formula, mask))
        if demands is None:
            demands = self._demands[formula, mask] = {}
            formula.demands(mask & ONES, demands)
            if mask >> 32:
                probed = demands if mask >> 32 == mask & ONES else {}
                if probed is not demands:
                    formula.demands(mask >> 32, probed)
                for register, bits in probed.items():
                    demands[register] |= bits << 32
        units = 0
        for register, bits in demands.items():
            live[register] = live.get(register, 0) | bits
            units |= 3 << 2 * register
        return units

    def _visit(self, block: int) -> Live:
        live = dict(self._exec)
        for successor in self.function.blocks[block].successors:
            for register, bits in self.live[successor].items():
                live[register] = live.get(register, 0) | bits
        if branch := self.control.branches.get(block):
            self._need(branch.condition, 1, live)
        for register in self.control.jumps.get(block, ()):
            live[register] = live.get(register, 0) | ONES
        units = sum(3 << 2 * register for register in live)
        probes = self._probes.get(block, {})
        instructions = self.function.blocks[block].instructions
        has_calls, follows_stack = self.function.has_calls, self._follows_stack
        steps = []
        for position in range(len(instructions) - 1, -1, -1):
            instruction = instructions[position]
            step = None
            if has_calls and "call" in instruction.opcode.traits:
                # The target of a call is probed, and the callee may change any register but `exec`.
                live, units = dict(self._exec), registers.EXEC
                step = Step(position, probes.get(position, ()), is_call=True)
            elif instruction.writes & units or (
                follows_stack and instruction.opcode.family == "scratch" and units >> 2 * FIRST_STACK_WORD
            ):
                if instruction not in self._assignments:
                    self._assignments[instruction] = assignments(
                        instruction, self.function.target, follows_stack, self.follows_data
                    )
                formulas, obeys_exec = self._assignments[instruction]
                needed = [(register, formula) for register, formula in formulas.items() if register in live]
                # A loop may forget what a mask was made of, as long as it keeps the mask.
                masks = [ONES if register in _EXEC_HALVES else live[register] for register, _ in needed]
                for register, _ in needed:
                    if register not in _EXEC_HALVES and (
                        register < FIRST_VGPR or (block, position) not in self._masked
                    ):
                        del live[register]
                        units ^= 3 << 2 * register
                for (_, formula), mask in zip(needed, masks, strict=True):
                    units |= self._need(formula, mask, live)
                if needed:
                    step = Step(position, probes.get(position, ()), needed, obeys_exec)
            if position in probes:
                step = step or Step(position, probes[position])
                for formula in step.probes:
                    units |= self._need(formula, ONES << 32 | ONES, live)
            if step:
                steps.append(step)
        self.steps[block] = steps[::-1]
        return live
