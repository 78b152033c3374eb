"""What the analysis forgets where paths meet, so that it reaches only finitely many states.

States are not joined into one. Each register that takes too many values at a meeting point is replaced there by a
symbol, and states that have become equal are one. A register loses its value in two stages: first all but the bits
that a probe needs, so that `i & 1` of a growing `i` still repeats, and then those too.

On a back edge the values of all trips so far count, and a stage is never taken back. So each register has finitely
many values at a loop's header, and every cycle passes a header.
"""

from collections.abc import Sequence
from typing import NamedTuple

from waitkit.analysis.values.control import Place
from waitkit.analysis.values.domain import Origin, Site, Value, Waves
from waitkit.analysis.values.facts import Facts, is_testable, restated
from waitkit.analysis.values.formulas import Register
from waitkit.analysis.values.machine import Machine, Registers
from waitkit.analysis.values.primitives import ONES, SIGN
from waitkit.analysis.values.rounds import Rounds


class Effort(NamedTuple):
    """How much the analysis tells apart. More effort decides more branches; any effort that `divides` is sound."""

    trips: int  # the values of a counter in a loop whose end is known
    open_trips: int  # the values of a counter in any other loop
    ring: int  # the values of the bits that a probe needs, in such a loop
    unknowns: int  # the unknown values of a register where paths meet
    keeps_facts: bool  # whether the outcomes of branches outlive a meeting point
    steps: int  # the budget: how many instructions of the slice it may run, or more in a large function
    divides: bool = True  # whether waves may part at an unknown branch; without, see `Paths.is_complete`
    moves_facts: bool = False  # whether what is known of a value passes to the symbol that replaces it
    period: int = 0  # the trips of a round, if counters are followed by `rounds`


QUICK = Effort(trips=1, open_trips=1, ring=6, unknowns=1, keeps_facts=False, steps=30_000)
THOROUGH = Effort(trips=300, open_trips=4, ring=24, unknowns=2, keeps_facts=True, steps=60_000)
BRANCHES = Effort(trips=1, open_trips=1, ring=1, unknowns=1, keeps_facts=True, steps=30_000, moves_facts=True)

_MOST_FLAGS = 3  # known values of a register that only branches need, where paths meet
_MOST_STATES = 24  # beyond which a meeting point keeps only what probes need

_WHOLE, _PROBED_BITS, _NOTHING = range(3)


class Group(NamedTuple):
    """Waves that are at the same place."""

    place: Place
    waves: Waves
    registers: Registers


class State(NamedTuple):
    groups: tuple[Group, ...]  # the first one runs next
    facts: Facts
    apart: tuple[Waves, Waves] | None = None  # the two sides of an unknown branch, until waves of both meet again

    def holding(self, registers: Registers) -> "State":
        """The same state of one group, with other registers."""
        return self._replace(groups=(self.groups[0]._replace(registers=registers),))

    def key(self) -> object:
        return *(frozenset(group.registers.items()) for group in self.groups), frozenset(self.facts.items()), self.apart


Slot = tuple[int, Register]  # a register of a group


class Meeting:
    """One point at which paths meet: a place for each group of waves."""

    def __init__(self, machine: Machine, effort: Effort, place: Place, rank: int) -> None:
        """`rank` is that of the earliest block that waves go on to from here."""
        self._machine = machine
        self._effort = effort
        self._place = place
        self._rank = rank
        self._stages: dict[Slot, int] = {}
        self._seen: dict[tuple[Slot, int], set[Value]] = {}
        self._rounds: Rounds | None = None

    def abstracted(self, states: Sequence[State], entered: State | None, is_open: bool) -> list[State]:
        """`entered` is a state in which the loop was entered, and `is_open` says that its end is not known."""
        if not (
            self._effort.period and self._place.is_back_edge and is_open and entered and len(states[0].groups) == 1
        ):
            return self._widened(states, entered, is_open)
        if self._rounds is None:
            origin = Origin("merged", Site(self._place.block, 0))
            trip = entered.groups[0].registers, states[0].groups[0].registers
            self._rounds = Rounds(self._machine.values, self._effort.period, origin, self._rank, *trip)
        counters = [self._rounds.counters(state.groups[0].registers, state.facts) for state in states]
        rest = [
            state.holding(
                {register: value for register, value in state.groups[0].registers.items() if register not in own}
            )
            for state, own in zip(states, counters, strict=True)
        ]
        widened = self._widened(rest, entered, is_open)
        return [state.holding(state.groups[0].registers | own) for state, own in zip(widened, counters, strict=True)]

    def _widened(self, states: Sequence[State], entered: State | None, is_open: bool) -> list[State]:
        if not self._place.is_back_edge:
            self._stages, self._seen = {}, {}
        elif entered and not self._seen and len(entered.groups) == len(states[0].groups):
            self._observe([entered], is_open, is_entry=True)
        self._observe(states, is_open)
        results = [self._abstract(state, self._effort.keeps_facts or len(state.groups) > 1) for state in states]
        if len(results) > _MOST_STATES and len({state.key() for state in results}) > _MOST_STATES:
            for (slot, stage), seen in self._seen.items():
                if stage == _WHOLE and len(seen) > 1:
                    self._stages.setdefault(slot, _PROBED_BITS)
            results = [self._abstract(state, self._effort.keeps_facts) for state in states]
            # What holds on all of these paths tells none apart, so it costs nothing to keep.
            common = dict(set.intersection(*(set(state.facts.items()) for state in results)))
            results = [state._replace(facts=common) for state in results]
        return results

    def _is_stale(self, value: Value) -> bool:
        """Whether a value is made of symbols that the next trip gives another meaning."""
        return self._place.is_back_edge and value.born >= self._rank

    def _observe(self, states: Sequence[State], is_open: bool, is_entry: bool = False) -> None:
        effort, is_loop = self._effort, self._place.is_back_edge
        most_known = (effort.open_trips if is_open else effort.trips) if is_loop else _MOST_FLAGS
        most_probed = effort.ring if is_loop and is_open else max(effort.ring, effort.trips) * (1 if is_loop else 4)
        for state in states:
            for index, group in enumerate(state.groups):
                for register, value in group.registers.items():
                    slot = index, register
                    if slot not in self._stages:
                        seen = self._seen.setdefault((slot, _WHOLE), set())
                        seen.add(value)
                        is_stale = not is_entry and self._is_stale(value)
                        if len(seen) > (effort.unknowns if value.origin else most_known) or is_stale:
                            self._stages[slot] = _PROBED_BITS
                    if self._stages.get(slot) == _PROBED_BITS:
                        seen = self._seen.setdefault((slot, _PROBED_BITS), set())
                        seen.add(self._symbol(slot, group, value, _PROBED_BITS))
                        if len(seen) > most_probed:
                            self._stages[slot] = _NOTHING

    def _abstract(self, state: State, keeps_facts: bool) -> State:
        groups = []
        for index, group in enumerate(state.groups):
            held = dict(group.registers)
            for (owner, register), stage in self._stages.items():
                if owner == index and register in held:
                    # Groups that hold one value get one symbol, so that their loops end on the same trip.
                    first = next(
                        i for i, other in enumerate(state.groups) if other.registers.get(register) is held[register]
                    )
                    held[register] = self._symbol((first, register), group, held[register], stage)
            groups.append(group._replace(registers=held))
        if not keeps_facts or not state.facts:
            return State(tuple(groups), {}, state.apart)
        kept = {value for group in groups for value in group.registers.values()}
        facts = {bit: fact for bit, fact in state.facts.items() if not self._is_stale(bit) and is_testable(bit, kept)}
        if self._effort.moves_facts and not self._place.is_back_edge:
            for old, new in zip(state.groups, groups, strict=True):
                for register, value in old.registers.items():
                    if value.origin and new.registers[register] is not value:
                        facts |= restated(state.facts, value, new.registers[register], self._machine.values)
        return State(tuple(groups), facts, state.apart)

    def _symbol(self, slot: Slot, group: Group, value: Value, stage: int) -> Value:
        mask = self._machine.slice.live[group.place.block].get(slot[1], 0)
        # A branch that needs only some bits of a counter, such as its parity, can be decided on every trip.
        kept = 0 if stage == _NOTHING else mask >> 32 | (0 if mask & SIGN else mask & ONES)
        if kept == ONES and value.origin is None:
            return value
        origin = value.origin or Origin("merged", self._writer(slot[1]))
        partial = value.bits & kept if kept else 0, value.unknown | kept ^ ONES if kept else ONES
        symbol = self._machine.values.symbol((self, slot), value.spread, origin, self._rank, partial)
        self._machine.note_source(symbol, "lane", [value], group.waves)
        return symbol

    def _writer(self, register: Register) -> Site:
        """The nearest instruction before this point that writes a register."""
        slice_ = self._machine.slice
        for block in slice_.control.order[: self._place.after + self._place.is_back_edge][::-1]:
            for step in reversed(slice_.steps[block]):
                if any(written == register for written, _ in step.formulas):
                    return Site(block, step.position)
        return Site(self._place.block, 0)
