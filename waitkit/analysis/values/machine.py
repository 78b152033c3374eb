"""Runs the slice of one block for all lanes of a workgroup at once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from waitkit.analysis.values import primitives
from waitkit.analysis.values.domain import LANE, WAVE, WORKGROUP, Origin, Site, Value, Values, Waves
from waitkit.analysis.values.facts import Facts, resolved
from waitkit.analysis.values.formulas import (
    EXEC,
    FIRST_STACK_WORD,
    FIRST_VGPR,
    Formula,
    Opaque,
    Reach,
    Register,
    exec_mask,
    lane_bit,
)
from waitkit.analysis.values.primitives import ONES, SELECT
from waitkit.analysis.values.slicing import Slice
from waitkit.analysis.values.workgroups import WAVE_ID, WAVE_ID_BITS, WAVE_ID_SHIFT, Workgroup, id_words, packs_ids
from waitkit.isa import registers

Registers = dict[Register, Value]


class Observation(NamedTuple):
    """The values of a site's probes."""

    position: int
    is_on: Value  # one in the lanes that `exec` has on
    values: tuple[Value, ...]


class Derivation(NamedTuple):
    """One way in which a symbol got its value."""

    reach: Reach
    arguments: tuple[Value, ...]


class Machine:
    def __init__(self, slice_: Slice, workgroup: Workgroup) -> None:
        self.slice = slice_
        self.workgroup = workgroup
        self.wave_size = wave_size = slice_.function.target.wave_size
        self.values = Values(-(-workgroup.size // wave_size), wave_size)
        self.all_waves: Waves = (1 << self.values.waves) - 1
        self.broadcasts: set[int] = set()  # the blocks in which a read of LDS was taken to give all waves one value
        self.sources: dict[Value, set[Derivation]] = {}  # of symbols, if the slice follows data
        self._waves = self.all_waves
        self.work = 0  # the steps run so far
        self.moment: Hashable = None  # part of the name of each new symbol
        self._is_on = lane_bit(exec_mask(wave_size))
        self._all_on = self.values.known(ONES)
        self._registers: Registers = {}
        self._on = self.values.one
        self._block = self._position = 0

    def entry(self) -> Registers:
        live = self.slice.live[0]
        return {register: self._at_entry(register) for register in live if register < FIRST_STACK_WORD}

    def _at_entry(self, register: Register) -> Value:
        values, function = self.values, self.slice.function
        origin = Origin("argument", None, registers.name(3 << 2 * register))
        if not function.is_kernel:
            return values.symbol(register, LANE if register >= FIRST_VGPR else WAVE, origin, -1)
        if EXEC <= register < EXEC + self.wave_size // 32:
            firsts = range(32 * (register - EXEC), values.waves * self.wave_size, self.wave_size)
            return values.by_wave([(1 << min(max(self.workgroup.size - first, 0), 32)) - 1 for first in firsts])
        if register == WAVE_ID and function.target.has("architected-sgprs"):
            ids = values.by_wave([wave << WAVE_ID_SHIFT for wave in range(values.waves)])
            return values.symbol(register, WAVE, origin, -1, (ids.bits, ONES ^ WAVE_ID_BITS << WAVE_ID_SHIFT))
        if register < FIRST_VGPR:
            return values.symbol(register, WORKGROUP, origin, -1)
        dimension, shape, is_packed = register - FIRST_VGPR, self.workgroup.shape, packs_ids(function.target)
        if shape and (dimension == 0 or (not is_packed and prod(shape[dimension:]) > 1)):
            flat = values.lane.bits + values.by_wave(range(0, self.workgroup.size, self.wave_size)).bits
            return values.known(id_words(flat, shape, function.target)[dimension])
        return values.symbol(register, LANE, origin, -1)

    def run(self, block: int, waves: Waves, held: Registers, facts: Facts) -> tuple[list[Observation], Value | None]:
        """Change `held` as the block does. Returns its observations, and the condition of its branch."""
        values, evaluate = self.values, self._evaluate
        self._registers, self._block, self._waves = held, block, waves
        self._update_mask()
        observations = []
        steps = self.slice.steps[block]
        self.work += len(steps) + 1
        for self._position, probes, formulas, obeys_exec, is_call in steps:
            if probes:
                observations.append(Observation(self._position, self._on, tuple(map(evaluate, probes))))
            if is_call:
                for register in held.keys() - {EXEC, EXEC + 1}:
                    del held[register]
            on = self._on
            if not obeys_exec:
                self._on = values.one
            results = [(register, evaluate(formula)) for register, formula in formulas]
            self._on, sets_exec = on, False
            for register, value in results:
                if facts and value.origin:
                    value = resolved(value, facts, values)
                if register >= FIRST_VGPR:
                    if on is not values.one and obeys_exec:
                        value = values.apply(SELECT, on, value, held.get(register) or self._lost(register))
                elif register in (EXEC, EXEC + 1):
                    value, sets_exec = values.by_cases(value) if value.origin else value, True
                held[register] = value
            if sets_exec:
                self._update_mask()
        branch = self.slice.control.branches.get(block)
        return observations, branch and resolved(evaluate(branch.condition), facts, values)

    def reunited(self, first: Registers, second: Registers, second_waves: Waves) -> Registers:
        """The registers of two sets of waves as those of one."""
        values = self.values
        is_second = values.is_among(second_waves)
        return {
            register: value if value is other else values.apply(SELECT, is_second, other, value)
            for register, value in first.items()
            if (other := second.get(register))
        }

    def note_source(self, symbol: Value, reach: Reach, arguments: Sequence[Value], waves: Waves) -> None:
        """Other waves may give the same symbol another meaning, so these waves are told apart from the rest."""
        if self.slice.follows_data and symbol.origin:
            derivation = Derivation(reach, (*arguments, self.values.is_among(waves)))
            self.sources.setdefault(symbol, set()).add(derivation)

    def _update_mask(self) -> None:
        is_full = all(self._registers.get(EXEC + half) is self._all_on for half in range(self.wave_size // 32))
        self._on = self.values.one if is_full else self._evaluate(self._is_on)

    def _lost(self, register: Register) -> Value:
        origin = Origin("unmodelled", Site(self._block, self._position))
        return self._fresh(register, LANE if register >= FIRST_VGPR else WAVE, origin)

    def _fresh(self, name: Hashable, spread: int, origin: Origin) -> Value:
        return self.values.symbol((name, origin, self.moment), spread, origin, self.slice.control.rank[self._block])

    def _evaluate(self, formula: Formula) -> Value:
        operation = formula.operation
        if operation is None:
            if (register := formula.register) is not None:
                value = self._registers.get(register) or self._lost(register)
                # What was written under the present mask is all that the lanes which are on can see.
                if value.operation is SELECT and value.arguments[0] is self._on and register >= FIRST_VGPR:
                    return value.arguments[1]
                return value
            return self.values.lane if formula.constant is None else self.values.known(formula.constant)
        if isinstance(operation, Opaque):
            return self._opaque(operation, formula)
        if operation is primitives.READ_LANE:
            return self.values.apply(operation, *self._in_all_lanes(formula.arguments))
        return self.values.apply(operation, *map(self._evaluate, formula.arguments))

    def _in_all_lanes(self, formulas: Sequence[Formula]) -> list[Value]:
        """The values for an operation that can read a lane which is off."""
        on, self._on = self._on, self.values.one
        found = [*map(self._evaluate, formulas)]
        self._on = on
        return found

    def _opaque(self, operation: Opaque, formula: Formula) -> Value:
        origin = Origin(operation.reason, Site(self._block, self._position), operation.name)
        reach = operation.reach
        arguments = (
            self._in_all_lanes(formula.arguments) if reach == "wave" else [*map(self._evaluate, formula.arguments)]
        )
        if not operation.pure:
            spread = LANE if operation.per_lane else WORKGROUP if operation.name == "S_GETPC_B64" else WAVE
            # All waves read one value from one place in LDS, or else they race with a write.
            is_read = operation.reason == "lds" and reach == "lane"
            if is_read and arguments[0].spread == WORKGROUP and self._waves == self.all_waves:
                self.broadcasts.add(self._block)
                spread = WORKGROUP
        elif operation.reason == "memory" and self.slice.control.is_in_cycle(self._block):
            # A loop may be waiting for the memory to change.
            spread, reach = max(argument.spread for argument in arguments), "lane"
        else:
            return self.values.opaque(operation, arguments, origin)
        symbol = self._fresh(formula, spread, origin)
        if reach:
            self.note_source(symbol, reach, arguments, self._waves)
        return symbol
