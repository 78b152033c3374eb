"""Lowers a block for the simulator: each run of ALU instructions is merged with the operation that ends it."""

from collections.abc import Mapping
from typing import NamedTuple

from waitkit.isa.barriers import signals_barrier, waits_at_barrier
from waitkit.isa.counters import EXP, VA_VDST
from waitkit.isa.opcodes import Opcode
from waitkit.isa.processors import Target
from waitkit.isa.registers import SCALAR as SCALAR_REGISTERS
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Program
from waitkit.timing.machine import Figures
from waitkit.timing.memory.traffic import Access
from waitkit.timing.simulation import costs
from waitkit.timing.simulation.operations import (
    MATRIX,
    MEMORY,
    UNITS,
    VECTOR,
    Barrier,
    Drain,
    Multiply,
    Operation,
    Savings,
    Step,
    Transfer,
    Wait,
)

# The classes of instruction. Those from _WAIT on end a step.
_SCALAR_ALU, _VECTOR_ALU, _FREE, _PAUSE, _BRANCH, _CONDITIONAL_BRANCH, _WAIT, _INTERPOLATE, _MATRIX, _OTHER = range(10)

_SLEEP_UNIT = 64
_BURST_GAP = 64  # the cycles of arithmetic after which a vector memory instruction starts another burst


class Span(NamedTuple):
    """The positions in a block of a step's operation. The step's run lies between the last span and this one."""

    first: int
    end: int


class LoweredBlock(NamedTuple):
    steps: list[Step]
    spans: list[Span]
    issue: list[float]  # the cycles that each instruction takes if nothing holds it up
    demand: list[float]  # the cycles for which one execution holds each unit
    savings: list[Savings]  # of each vector memory instruction

    def run_start(self, number: int) -> int:
        """Return the position of the first instruction of a step."""
        return self.spans[number - 1].end if number else 0


class _Class(NamedTuple):
    """What an opcode alone says about an instruction."""

    kind: int
    cycles: float = 0.0  # on the vector ALU, or for each unit of a pause's operand
    operation: Operation | None = None


class Lowering:
    """Lowers the blocks of one function. `cold` is the share of waves that miss its code and its arguments."""

    def __init__(
        self, program: Program, target: Target, figures: Figures, callees: Mapping[int, Drain], cold: float
    ) -> None:
        self._is_meta = program.is_meta
        self._target = target
        self._figures = figures
        self._callees = callees  # by the line of the call
        self._cold = cold
        self._classes: dict[str, _Class] = {}  # by opcode
        self._transfers: dict[tuple[str, Access], Transfer] = {}

    def lower(
        self, block: Block, accesses: Mapping[int, Access], in_loop: bool, taken: float, half: int | None
    ) -> LoweredBlock:
        """`taken` is how often its conditional branch jumps, and `half` the half of a workgroup that runs it."""
        figures, target, classes = self._figures, self._target, self._classes
        slot = figures.issue
        fetch = 0.0 if in_loop else figures.fetch * self._cold
        gap = fetch + figures.vector_gap
        stall = max(0.0, figures.vector_latency - figures.vector)
        steps: list[Step] = []
        spans: list[Span] = []
        issue: list[float] = []
        demand = [0.0] * len(UNITS)
        savings: list[Savings] = []
        bursts: list[list[int]] = []  # each with the numbers of its steps
        burst_ends = -1.0  # at this much arithmetic
        alone = vector = 0.0
        scalar_ready = 0.0  # counted, like those two, from the start of the run
        last_result = 0
        reached = 1.0
        for position, instruction in enumerate(block.instructions):
            name = instruction.opcode.name
            kind, cycles, operation = classes.get(name) or classes.setdefault(name, self._classify(instruction))
            if kind == _VECTOR_ALU:
                delay = gap + stall if stall and instruction.reads & last_result else gap
                last_result = instruction.writes
                alone += delay
                vector += cycles
                issue.append(delay + cycles)
                if last_result & SCALAR_REGISTERS:
                    scalar_ready = alone + vector + figures.scalar_result_latency
                continue
            if kind == _SCALAR_ALU:
                cycles = slot + fetch + (max(0.0, scalar_ready - alone - vector) if scalar_ready else 0.0)
                scalar_ready = 0.0
                alone += cycles
                issue.append(cycles)
                continue
            if kind == _FREE:
                issue.append(0.0)
                continue
            if kind < _WAIT:
                if kind == _PAUSE:
                    cycles = slot + cycles * (instruction.immediate or 0)
                else:
                    jumps = taken if kind == _CONDITIONAL_BRANCH else reached
                    cycles = jumps * figures.taken_branch + (reached - jumps) * figures.untaken_branch
                    reached -= jumps
                alone += cycles + fetch
                issue.append(cycles + fetch)
                continue
            alone += fetch
            if type(operation) is Transfer:
                if access := accesses.get(position):
                    operation = self._accessing(operation, instruction.opcode, access)
                demand[operation.unit] += operation.service
                if operation.unit == MEMORY:
                    savings.append(operation.savings or Savings())
                    if (arithmetic := demand[VECTOR] + vector + demand[MATRIX]) > burst_ends:
                        bursts.append([])
                    bursts[-1].append(len(steps))
                    burst_ends = arithmetic + _BURST_GAP
            elif kind == _WAIT:
                counts = (instruction.wait or {}).items()
                operation = Wait(tuple([(counter, count) for counter, count in counts if counter != VA_VDST]))
            elif kind == _INTERPOLATE:
                operation = Wait(((EXP, instruction.fields.get("waitexp", 7)),))
            elif kind == _MATRIX:
                cycles = costs.matrix_cycles(instruction, figures, target)
                if not figures.matrix_overlap:
                    vector += cycles
                    issue.append(cycles + fetch)
                    continue
                demand[MATRIX] += cycles
                if alone == fetch and not vector and steps and type(before := steps[-1].operation) is Multiply:
                    steps[-1] = Step(steps[-1].alone, steps[-1].vector, Multiply(before.cycles + cycles, cycles))
                    spans[-1] = Span(spans[-1].first, position + 1)
                    issue.append(slot)
                    alone = 0.0
                    continue
                operation = Multiply(cycles, cycles)
            elif type(operation) is Barrier:
                operation, burst_ends = operation._replace(half=half), -1.0
            else:
                operation = self._callees.get(block.lines[position], operation)
            steps.append(Step(alone, vector, operation))
            spans.append(Span(position, position + 1))
            issue.append(slot + fetch)
            demand[VECTOR] += vector
            alone = vector = scalar_ready = 0.0
        if alone or vector:
            steps.append(Step(alone, vector, None))
            spans.append(Span(len(issue), len(issue)))
            demand[VECTOR] += vector
        for numbers in bursts:
            _lead_burst(steps, numbers)
        return LoweredBlock(steps, spans, issue, demand, savings)

    def _classify(self, instruction: Instruction) -> _Class:
        # s_delay_alu only tells the hardware of a dependence, which is costed at the instruction that has it.
        if self._is_meta(instruction) or instruction.opcode.name == "S_DELAY_ALU":
            return _Class(_FREE)
        if instruction.opcode.name in ("ASYNCMARK", "WAIT_ASYNCMARK"):
            return _Class(_PAUSE)
        if instruction.wait is not None:
            return _Class(_WAIT)
        return _class_of(instruction.opcode, self._figures, self._target)

    def _accessing(self, best: Transfer, opcode: Opcode, access: Access) -> Transfer:
        key = opcode.name, access
        if key not in self._transfers:
            self._transfers[key] = costs.accessing(best, opcode, access, self._figures, self._target, self._cold)
        return self._transfers[key]


def _lead_burst(steps: list[Step], numbers: list[int]) -> None:
    """Tell the first of these steps the service of them all."""
    transfers = [operation for number in numbers if type(operation := steps[number].operation) is Transfer]
    alone, vector, _ = steps[numbers[0]]
    steps[numbers[0]] = Step(alone, vector, transfers[0]._replace(burst=sum([own.service for own in transfers])))


def _class_of(opcode: Opcode, figures: Figures, target: Target) -> _Class:
    name, family, traits = opcode.name, opcode.family, opcode.traits
    if transfer := costs.transfer(opcode, figures, target):
        return _Class(_OTHER, operation=transfer)
    if family == "valu":
        if "matrix" in traits:
            return _Class(_MATRIX)
        if "vinterp" in traits:
            return _Class(_INTERPOLATE)
        return _Class(_VECTOR_ALU, costs.vector_cycles(opcode, figures, target))
    if signals_barrier(opcode) or waits_at_barrier(opcode):
        return _Class(_OTHER, operation=Barrier(signals=signals_barrier(opcode), waits=waits_at_barrier(opcode)))
    if name.startswith("S_ENDPGM") or "call" in traits:
        return _Class(_OTHER, operation=Drain())
    if name in ("S_NOP", "S_SLEEP"):
        return _Class(_PAUSE, figures.issue if name == "S_NOP" else _SLEEP_UNIT)
    if traits & {"branch", "return"}:
        return _Class(_CONDITIONAL_BRANCH if name.startswith("S_CBRANCH") else _BRANCH)
    return _Class(_SCALAR_ALU)
