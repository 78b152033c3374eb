"""Trip counts that the code states: loops whose exit depends on scalar constants alone.

The formulas of the value analysis run on plain numbers, over the slice that the branch needs. A short loop is run to
its end. In a longer one each register must step by a constant, and trips in which no comparison changes are skipped.
"""

from collections.abc import Iterator
from itertools import islice

from waitkit.analysis.values.assignments import assignments
from waitkit.analysis.values.formulas import EXEC, FIRST_VGPR, SCC, VCC, Formula, Register, nonzero, read
from waitkit.analysis.values.primitives import COMPARISONS, ONES, SIGN, Primitive
from waitkit.isa import registers
from waitkit.program.cfg import Loop
from waitkit.program.model import Function
from waitkit.timing.paths.branches import conditional_branch, taken_successor

# How far back a constant is looked for, so that many loops in a row stay linear.
_MAX_BLOCKS_SEARCHED = 16
_MAX_LOOP_BLOCKS = 256
_TRIPS_RUN = 33  # a word that is shifted in each trip is gone by then
_MAX_SKIPS = 6
_EXEC = {EXEC, EXEC + 1}

Step = dict[Register, Formula]  # what one instruction writes
Numbers = dict[Register, int]
Sides = list[tuple[int, int]]  # of each comparison, in the order in which they are made


class _NotConstant(Exception):
    """The branch depends on something other than constants."""


def constant_trips(function: Function, loop: Loop, exiting: int) -> int | None:
    """How often the header runs if the loop leaves by the branch of `exiting`, which every iteration must reach."""
    flow, branch = function.flow, conditional_branch(function.blocks[exiting])
    members = sorted(islice(loop.blocks(), _MAX_LOOP_BLOCKS + 1), key=flow.rank.__getitem__)
    if branch is None or len(members) > _MAX_LOOP_BLOCKS or not _runs_once_a_trip(function, loop, exiting):
        return None
    test = branch.opcode.name.removeprefix("S_CBRANCH_")
    if not test.startswith(("SCC", "VCC")):
        return None
    is_set = read(SCC) if test.startswith("SCC") else nonzero(*map(read, range(VCC, VCC + _mask_words(function))))
    leaves_if_set = (taken_successor(function, exiting) in members) != test.startswith(("SCC1", "VCCNZ"))
    cut = members.index(exiting) + 1
    try:
        return _Counter(function, loop, members[:cut], members[cut:], is_set if leaves_if_set else is_set ^ 1).trips()
    except _NotConstant:
        return None


def _mask_words(function: Function) -> int:
    return function.target.wave_size // 32


def _runs_once_a_trip(function: Function, loop: Loop, block: int) -> bool:
    flow = function.flow
    return flow.loop_of[block] is loop and all(flow.dominators.dominates(block, latch) for latch in loop.latches)


class _Counter:
    """The steps of a loop that its exit depends on: those up to the branch, and those after it."""

    def __init__(self, function: Function, loop: Loop, before: list[int], after: list[int], leaves: Formula) -> None:
        self._function, self._loop, self._leaves = function, loop, leaves
        self._members = {*before, *after}
        carried: set[Register] = set()
        while True:
            needed = set(carried)
            self._after = self._slice(after, needed)
            needed |= _sources(leaves)
            self._before = self._slice(before, needed)
            if needed <= carried:
                break
            carried |= needed
        setup, numbers = self._slice(list(self._way_in())[::-1], needed := set(carried)), Numbers()
        if needed:
            raise _NotConstant
        for step in setup:
            _run(step, numbers, [])
        self._start = {register: numbers[register] for register in carried}

    def _way_in(self) -> Iterator[int]:
        """Yield the blocks of the one straight path into the loop, from the last to the first."""
        predecessors = self._function.flow.predecessors
        before = [block for block in predecessors[self._loop.header] if block not in self._loop.latches]
        for _ in range(_MAX_BLOCKS_SEARCHED):
            if len(before) != 1:
                break
            yield before[0]
            before = predecessors[before[0]]

    def _slice(self, blocks: list[int], needed: set[Register]) -> list[Step]:
        """Return the steps that compute `needed`, which becomes what they need in turn."""
        function, steps, units = self._function, [], _units(needed)
        for block in reversed(blocks):
            for instruction in reversed(function.blocks[block].instructions if needed else ()):
                if not instruction.writes & units:
                    continue
                is_irregular = block in self._members and not _runs_once_a_trip(function, self._loop, block)
                if is_irregular or "call" in instruction.opcode.traits:
                    raise _NotConstant
                formulas = assignments(instruction, function.target, False).formulas
                steps.append({register: formulas[register] for register in needed & formulas.keys()})
                needed.difference_update(formulas)
                needed.update(*map(_sources, steps[-1].values()))
                if instruction.writes & registers.VCC:
                    needed -= _EXEC  # a uniform condition is masked with the lanes that are on, and some always are
                if needed & _EXEC:
                    raise _NotConstant
                units = _units(needed)
        return steps[::-1]

    def _trip(self, numbers: Numbers) -> tuple[bool, Numbers, Sides]:
        """Return whether a trip is the last, the registers of the next, and what it compared."""
        now, sides = dict(numbers), Sides()
        for step in self._before:
            _run(step, now, sides)
        is_last = bool(_evaluate(self._leaves, now, sides))
        for step in self._after:
            _run(step, now, sides)
        return is_last, {register: now[register] for register in numbers}, sides

    def trips(self) -> int | None:
        numbers, done = self._start, 0
        for _ in range(_MAX_SKIPS):
            states, compared = [numbers], []
            while len(states) <= _TRIPS_RUN:
                is_last, following, sides = self._trip(states[-1])
                if is_last:
                    return done + len(states)
                states.append(following)
                compared.append(sides)
            strides = {register: number - states[-2][register] for register, number in states[-1].items()}
            is_steady = all(_moved(states[-1], strides, -back) == states[-1 - back] for back in (2, 3))
            changes = [more for pair in zip(*compared[-2:], strict=True) for more in _changes(*pair) if more >= 0]
            if not is_steady or not changes:
                return None
            skipped = max(0, min(changes) - 2)
            numbers, done = _moved(states[-1], strides, skipped), done + _TRIPS_RUN + skipped
        return None


def _moved(numbers: Numbers, strides: Numbers, trips: int) -> Numbers:
    return {register: (number + trips * strides[register]) & ONES for register, number in numbers.items()}


def _changes(earlier: tuple[int, int], last: tuple[int, int]) -> Iterator[int]:
    """Yield after how many more trips a comparison may change: where its sides cross, or where one wraps round."""
    strides = [_signed(new - old) for old, new in zip(earlier, last, strict=True)]
    if closing := strides[0] - strides[1]:
        yield (last[1] - last[0]) // closing
    for side, stride in zip(last, strides, strict=True):
        if stride:
            yield (-side if stride > 0 else side) % SIGN // abs(stride)


def _signed(number: int) -> int:
    return ((number + SIGN) & ONES) - SIGN


def _units(needed: set[Register]) -> registers.Units:
    return sum(3 << 2 * register for register in needed)


def _sources(formula: Formula) -> set[Register]:
    if isinstance(formula.operation, Primitive):
        return set().union(*map(_sources, formula.arguments))
    if formula.constant is not None:
        return set()
    if formula.register is None or formula.register >= FIRST_VGPR:
        raise _NotConstant
    return {formula.register}


def _run(step: Step, numbers: Numbers, sides: Sides) -> None:
    numbers |= {register: _evaluate(formula, numbers, sides) for register, formula in step.items()}


def _evaluate(formula: Formula, numbers: Numbers, sides: Sides) -> int:
    if not isinstance(formula.operation, Primitive):
        if formula.register is None:
            return formula.constant or 0
        return ONES if formula.register in _EXEC else numbers[formula.register]
    arguments = [_evaluate(argument, numbers, sides) for argument in formula.arguments]
    if formula.operation in COMPARISONS:
        sides.append((arguments[0], arguments[1]))
    return int(formula.operation.exact(*arguments))
