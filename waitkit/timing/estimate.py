"""The modelled cycles of each function of a program. Everything is computed on first use, and is a plain value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from math import isfinite
from typing import NamedTuple

from waitkit.analysis import call_graph
from waitkit.program.model import Function, Program
from waitkit.support.errors import WaitkitError
from waitkit.support.progress import tracked
from waitkit.timing.anchor.fit import Anchoring, anchorings
from waitkit.timing.anchor.matching import matched_routing
from waitkit.timing.assumptions import Assumptions, for_function
from waitkit.timing.machine import Machine, machine
from waitkit.timing.memory.caches import (
    UNKNOWN_SIZE,
    Memory,
    cold_share,
    memory_of_trace,
    nearness,
    traced_compute_units,
)
from waitkit.timing.memory.traffic import SHARERS, Traffic, VectorAccess, traffic
from waitkit.timing.occupancy import Occupancy, anchored_occupancy, has_unknown_lds, occupancy
from waitkit.timing.paths.branches import staggering_barriers, taken_successor
from waitkit.timing.paths.entry import declared_entry, traced_entry
from waitkit.timing.paths.frequencies import Routing, assumed_routing
from waitkit.timing.paths.trace_counts import block_hits, traced_routing, traced_waves
from waitkit.timing.paths.unroll import Plan, unrolled_plan
from waitkit.timing.scenarios import Scenario, Span, span
from waitkit.timing.simulation.breakdown import Breakdown, breakdown
from waitkit.timing.simulation.contention import Balance, Load, balance
from waitkit.timing.simulation.lowering import LoweredBlock, Lowering
from waitkit.timing.simulation.operations import MEMORY, UNITS, Barrier, Drain, Savings, Step, Wait
from waitkit.timing.simulation.padding import charge_padding
from waitkit.timing.simulation.simulator import Conditions, Visit, simulate

_MAX_EXECUTIONS = 1e100
_DERIVED = Assumptions()


class Range(NamedTuple):
    """The cycles, between the least and the most that what the code cannot show would make of them."""

    low: float
    nominal: float
    high: float


class Estimate:
    """One function under one set of assumptions. `cycles` is the mean lifetime of a wave, in shader cycles."""

    def __init__(
        self,
        program: Program,
        function: Function,
        assumptions: Assumptions,
        callees: Mapping[int, Drain],
        anchoring: Anchoring | None = None,
        routing: Routing | None = None,
        traffic: Traffic | None = None,
    ) -> None:
        self.program = program
        self.function = function
        self.assumptions = assumptions
        self.callees = callees  # the calls that are followed, by line
        self.anchoring = anchoring
        self._given_routing = routing
        self._given_traffic = traffic
        self._traffic_by_size: dict[int, Traffic] = {}
        self._as_callee: dict[float, Drain] = {}
        built_in = function.target.processor.model
        self.machine = assumptions.model or machine(built_in)
        self.figures = self.machine.figures
        self.staggering = staggering_barriers(function)
        measurements = program.measurements
        self.entry = declared_entry(function) if measurements is None else traced_entry(function, measurements)
        self._routed = function if measurements is None else self.entry.routed(function)
        self.hits = None if measurements is None else block_hits(self._routed, measurements, self.entry.block)
        self.traced_waves = traced_waves(self._routed, self.hits) if self.hits else None
        if self.hits:
            if any(2 * self.hits[index] != self.hits[index - 1] for index in self.staggering):
                self.staggering = {}
            for index in self.staggering:
                self.hits[index] *= 2

    def under(self, assumptions: Assumptions) -> Estimate:
        """The same function under other assumptions. Its calls keep the costs that they have here."""
        return Estimate(self.program, self.function, assumptions, self.callees, self.anchoring)

    def with_routing(self, routing: Routing) -> Estimate:
        """Return the estimate on the routes of another function that has the same control flow."""
        return Estimate(self.program, self.function, self.assumptions, self.callees, self.anchoring, routing)

    def with_times(self, model: Machine) -> Estimate:
        """Return the estimate under a model that differs only in times and bandwidths, so that its traffic stays."""
        assumptions = self.assumptions._replace(model=model)
        return Estimate(self.program, self.function, assumptions, self.callees, None, self.routing, self.traffic)

    def with_visits(self, steps: Mapping[int, list[Step]]) -> list[Visit]:
        """Return the visits that are simulated, with other steps for the blocks given. `cycles_of` runs them."""
        return [(steps[index] if index in steps else self.lowered[index].steps, weight) for index, weight in self.plan]

    def cycles_of(self, visits: Sequence[Visit]) -> float:
        """Return the cycles of other visits, which must ask the same of each unit as the estimate's own."""
        return self._balanced(visits, self.scenario).lifetime.cycles * self.scenario.factor

    @cached_property
    def cycles(self) -> float:
        return self.balance.lifetime.cycles * self.scenario.factor

    @property
    def wait_cycles(self) -> float:
        return self.balance.lifetime.in_waits * self.scenario.factor

    @property
    def barrier_cycles(self) -> float:
        return self.balance.lifetime.at_barriers * self.scenario.factor

    @cached_property
    def measured_cycles(self) -> float | None:
        """The mean lifetime of a wave in a trace. No prediction reads it, unless the trace is an anchor."""
        measurements = self.program.measurements
        if not measurements or not self.traced_waves:
            return None
        rows = [measurements[line] for block in self.function.blocks for line in block.lines if line in measurements]
        return sum(row.latency + row.idle for row in rows) / self.traced_waves

    @cached_property
    def span(self) -> Span:
        """The memory behaviour that the cycles assume, and the fastest and slowest that it might be."""
        if self.anchoring:
            cached = nearness(self.memory.level, self.figures)
            return Span(*(scenario._replace(cached=cached) for scenario in self.anchoring.span))
        return span(self.figures, self.assumptions.latency_scale, self.memory)

    @property
    def scenario(self) -> Scenario:
        return self.span.nominal

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The cycles at the fast and at the slow end of the span. Two builds are compared end by end."""
        return self.cycles_in(self.span.fast), self.cycles_in(self.span.slow)

    @cached_property
    def range(self) -> Range:
        margin = self.figures.margin
        return Range(min(self.cycles / margin, *self.ends), self.cycles, max(self.cycles * margin, *self.ends))

    @cached_property
    def breakdown(self) -> Breakdown:
        return breakdown(self)

    def cycles_at(self, latency_scale: float) -> float:
        """The cycles with memory that many times as slow as in the model. This is the cheap way to sweep."""
        return self.cycles_in(self.scenario._replace(latency_scale=latency_scale))

    def cycles_in(self, scenario: Scenario) -> float:
        found = self.balance if scenario == self.scenario else self._balanced(self.visits, scenario, self.balance)
        return found.lifetime.cycles * scenario.factor

    def cycles_without(self, lines: Iterable[int]) -> float:
        """The cycles if the waits on these lines never stalled. They keep their issue slots."""
        chosen = set(lines)
        changed = {}
        for index, lowered in self.lowered.items():
            block = self.function.blocks[index]
            if not chosen.isdisjoint(block.lines):
                changed[index] = [
                    step._replace(operation=Wait())
                    if type(step.operation) is Wait and block.lines[first] in chosen
                    else step
                    for step, (first, _) in zip(lowered.steps, lowered.spans, strict=True)
                ]
        return self.cycles_of(self.with_visits(changed))

    def saving(self, lines: Iterable[int]) -> float:
        """What the waits on these lines cost. It is less than their stall where another wait or wave takes that up."""
        return max(0.0, self.cycles - self.cycles_without(lines))

    @cached_property
    def occupancy(self) -> Occupancy:
        found = self._declared_occupancy
        if self.anchoring and not self.hits:
            return anchored_occupancy(found, self.anchoring.traced.occupancy, self.figures, self.function)
        is_known = found.limit in ("set", "measured")
        if found.workgroup_source == "default" if is_known else has_unknown_lds(self.function):
            return self._occupancy(self._traffic_of(found.workgroup_size).lds_bytes)
        return found

    @cached_property
    def _declared_occupancy(self) -> Occupancy:
        return self._occupancy(0)

    def _occupancy(self, lds_touched: int) -> Occupancy:
        known = bool(self.staggering), self.traced_waves, self.program.capture, lds_touched
        return occupancy(self.function, self.figures, self.assumptions, *known)

    @cached_property
    def cold_share(self) -> float:
        """The share of waves that miss the instruction cache, and the scalar cache for the kernel's arguments."""
        if self.traced_waves:
            return cold_share(self.figures, self.occupancy.waves_per_simd, self.traced_waves, self.program.capture)
        return self.anchoring.traced.cold_share if self.anchoring else 1.0

    @cached_property
    def memory(self) -> Memory:
        if level := self.assumptions.memory:
            return Memory(level, level, level, "as set")
        if self.anchoring:
            return self.anchoring.traced.memory._replace(reason="as in the anchor")
        if not self.traced_waves:
            return UNKNOWN_SIZE
        per_wave = sum(
            access.first * count / SHARERS[access.sharing]
            for index, count in self.executions.items()
            for access in self.traffic.accesses[index].values()
            if isinstance(access, VectorAccess)
        )
        return memory_of_trace(per_wave * self.traced_waves / traced_compute_units(self.program.capture), self.figures)

    @cached_property
    def traffic(self) -> Traffic:
        """The lines and banks that each access touches."""
        return self._traffic_of(self.occupancy.workgroup_size)

    def _traffic_of(self, workgroup_size: int) -> Traffic:
        if self._given_traffic:
            return self._given_traffic
        if workgroup_size not in self._traffic_by_size:
            flow = self.routing.flow
            self._traffic_by_size[workgroup_size] = traffic(
                self.function, flow, self.exits, workgroup_size, self.figures, self.entry
            )
        return self._traffic_by_size[workgroup_size]

    @cached_property
    def routing(self) -> Routing:
        if self._given_routing:
            return self._given_routing
        if self.hits:
            return traced_routing(self._routed, self.hits)
        trips, branches = (
            for_function(settings, self.function.name)
            for settings in (self.assumptions.trips, self.assumptions.branches)
        )
        if self.anchoring:
            return matched_routing(self.anchoring.traced, self.function, trips, branches, self.staggering)
        return assumed_routing(self.function, trips, branches, self.staggering)

    @cached_property
    def exits(self) -> dict[int, dict[int, float]]:
        """The blocks that run, in order, each with how often waves go on to each successor."""
        flow, by_region = self.routing.flow, self.routing.traffic
        return {index: edges for index in flow.order if (edges := by_region[flow.loop_of.get(index)][index])}

    @cached_property
    def lowered(self) -> dict[int, LoweredBlock]:
        """The blocks that run, as the simulator takes them."""
        function, accesses = self.function, self.traffic.accesses
        lowering = Lowering(self.program, function.target, self.figures, self.callees, self.cold_share)
        lowered = {}
        for index, edges in tracked(self.exits.items(), "modelling", "block"):
            jump = taken_successor(function, index)
            taken = 0.0 if jump is None else edges.get(jump, 0.0) / (sum(edges.values()) or 1)
            block = self.entry.as_run(index, function.blocks[index])
            in_loop = self.routing.flow.loop_of.get(index) is not None
            lowered[index] = lowering.lower(block, accesses[index], in_loop, taken, self.staggering.get(index))
        charge_padding(lowered, self.program, function, self.figures)
        return lowered

    @cached_property
    def plan(self) -> Plan:
        """The blocks that are simulated, each with the number of executions that it stands for."""
        plan = unrolled_plan(self.routing, self.function.blocks, self.lowered)
        if not all(weight < _MAX_EXECUTIONS for _, weight in plan):
            cause = f"the trip counts of {self.function.name} multiply to more than {_MAX_EXECUTIONS:g} iterations"
            raise WaitkitError(cause, self.program.path, self.function.line)
        if not self.hits or not self.traced_waves:
            return plan
        # Hits need not add up: a capture can end in mid-wave, and a cycle with two entries is simulated once.
        planned = _totals(plan)
        return [(i, weight * self.hits[i] / self.traced_waves / planned[i]) for i, weight in plan if planned[i]]

    @cached_property
    def executions(self) -> dict[int, float]:
        """How often one wave passes each block."""
        return _totals(self.plan)

    @cached_property
    def visits(self) -> list[Visit]:
        return self.with_visits({})

    @cached_property
    def demand(self) -> list[float]:
        """The cycles for which one wave holds each unit, with its data in DRAM."""
        totals = [0.0] * len(UNITS)
        for index, count in self.executions.items():
            for unit, cycles in enumerate(self.lowered[index].demand):
                totals[unit] += cycles * count
        return totals

    @cached_property
    def _savings(self) -> Savings:
        totals = [0.0] * len(Savings._fields)
        for index, count in self.executions.items():
            for field, cycles in enumerate(zip(*self.lowered[index].savings, strict=True)):
                totals[field] += sum(cycles) * count
        return Savings(*totals)

    @cached_property
    def together(self) -> int:
        """The waves of a SIMD that are simulated side by side: those of one workgroup, if barriers tie them."""
        waves = self.occupancy.workgroup_waves
        tied = waves > 1 and any(
            type(step.operation) is Barrier for lowered in self.lowered.values() for step in lowered.steps
        )
        return waves if tied else 1

    def conditions(self, scenario: Scenario) -> Conditions:
        figures, function = self.figures, self.function
        has_siblings = self.occupancy.workgroup_size > function.target.wave_size
        launch = figures.launch * self.cold_share if function.is_kernel and self.plan else 0.0
        return Conditions(figures, scenario, self.together, has_siblings, launch, self.demand[MEMORY], self._savings)

    @cached_property
    def balance(self) -> Balance:
        return self._balanced(self.visits, self.scenario)

    def load(self, scenario: Scenario) -> Load:
        full, idle = map(self.conditions(scenario).memory_demand, (0.0, 1.0))
        demand = [(full if unit == MEMORY else own) * self.together for unit, own in enumerate(self.demand)]
        return Load(demand, (full - idle) * self.together, max(1.0, self.occupancy.waves_per_simd / self.together))

    def _balanced(self, visits: Sequence[Visit], scenario: Scenario, like: Balance | None = None) -> Balance:
        return balance(partial(simulate, visits, self.conditions(scenario)), self.load(scenario), like)

    def as_callee(self, waves_per_simd: float) -> Drain:
        """What a call costs when so many waves make it, taken to be linear in memory latency."""
        if waves_per_simd not in self._as_callee:
            assumptions = self.assumptions._replace(waves_per_simd=waves_per_simd)
            shared = self.under(assumptions).with_routing(self.routing)
            once, twice, cached = map(shared.cycles_in, (Scenario(), Scenario(2.0), Scenario(cached=1.0)))
            if not isfinite(twice):
                cause = f"the cycles of {self.function.name} overflow"
                raise WaitkitError(cause, self.program.path, self.function.line)
            self._as_callee[waves_per_simd] = Drain(2 * once - twice, twice - once, min(once - cached, twice - once))
        return self._as_callee[waves_per_simd]


def _totals(plan: Plan) -> dict[int, float]:
    totals: dict[int, float] = defaultdict(float)
    for index, weight in plan:
        totals[index] += weight
    return totals


def estimate(program: Program, assumptions: Assumptions = _DERIVED) -> list[Estimate]:
    """One estimate for each function, in order. Of a trace, only for those that a wave ran."""
    functions = [function for function in program.functions if function.blocks]
    numbers = {function.name: number for number, function in enumerate(functions)}
    targets = [
        {line: numbers[name] for line, name in function.calls.items() if name in numbers} for function in functions
    ]
    anchored = anchorings(program, assumptions, estimate)
    estimates: dict[int, Estimate] = {}
    for number in tracked(call_graph.callees_first([list(found.values()) for found in targets]), "following calls"):
        caller = Estimate(program, functions[number], assumptions, {}, anchored.get(functions[number].name))
        callees = {
            line: estimates[callee].as_callee(caller.occupancy.waves_per_simd)
            for line, callee in targets[number].items()
            if callee in estimates and estimates[callee].traced_waves != 0
        }
        estimates[number] = (
            Estimate(program, caller.function, assumptions, callees, caller.anchoring) if callees else caller
        )
    return [estimates[number] for number in range(len(functions)) if estimates[number].traced_waves != 0]
