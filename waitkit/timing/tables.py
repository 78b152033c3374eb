"""An estimate as typed rows. All cycles are per wave, over all executions.

A trace's measured times are read here only, into columns of their own, which are None for any other input.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from waitkit.isa.barriers import is_barrier_operation
from waitkit.program.cfg import Loop
from waitkit.program.instruction import mnemonic
from waitkit.support.frames import Table
from waitkit.support.verdicts import Verdict
from waitkit.timing.estimate import Estimate
from waitkit.timing.memory.traffic import LdsAccess, VectorAccess
from waitkit.timing.notes import Uncosted, uncosted
from waitkit.timing.rows import FunctionRow, InstructionRow, LoopRow, SavingRow, StallRow, WaitRow
from waitkit.timing.simulation.breakdown import Site, Stall
from waitkit.timing.simulation.timeline import Event, timeline

MAX_SAVINGS = 20  # each takes a simulation, so a table has those of a function's longest stalls


class Standing(NamedTuple):
    """How far a function's cycles can be trusted, which the cycle model alone cannot say."""

    verdict: Verdict
    safe: bool
    assumptions: str
    caveat: str


class WaitCause(NamedTuple):
    """Why a wait is there, as the pass explains it."""

    input_line: int | None = None
    counter: str | None = None
    rule: str | None = None
    register: str | None = None
    consumer_line: int | None = None
    reason: str | None = None


CauseOf = Callable[[int, str | None], WaitCause]  # by the wait's line, and the counter that it stalled on


class _Owner(NamedTuple):
    function: str


class _LoopCycles(NamedTuple):
    modelled: float = 0.0
    in_waits: float = 0.0
    at_barriers: float = 0.0
    measured: float = 0.0

    def plus(self, other: "_LoopCycles") -> "_LoopCycles":
        return _LoopCycles(*(own + added for own, added in zip(self, other, strict=True)))


# Each table with no rows.
EMPTY = {
    "functions": Table.of(FunctionRow),
    "instructions": Table.of(InstructionRow),
    "waits": Table.of(WaitRow),
    "stalls": Table.of(StallRow),
    "savings": Table.of(SavingRow),
    "loops": Table.of(LoopRow),
    "events": Table.of(_Owner).beside(Table.of(Event)),
    "not_costed": Table.of(Uncosted),
}


def longest_stall_first(table: Table) -> Table:
    """Return waits or savings sorted by their stall. A measurement, where there is one, outranks the model."""
    keys = list(map(_rank, table["measured_stall_cycles"], table["stall_cycles"]))
    return table.taken(sorted(range(len(table)), key=keys.__getitem__))


def _rank(measured: float | None, modelled: float) -> tuple[float, float]:
    return -(measured or 0.0), -modelled


def unmeasured_columns(table: Table) -> list[str]:
    """Return the names of the columns for a trace's times that have no value in any row."""
    measured = [name for name in table.columns if name.startswith("measured_")]
    return [name for name in measured if all(value is None for value in table[name])]


class Tables:
    """The rows of one function."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self._function = estimate.function

    def table(self, name: str, standing: Callable[[str], Standing], cause_of: CauseOf) -> Table:
        """Return the table of this name. `standing` and `cause_of` are called only for a table that shows them."""
        match name:
            case "functions":
                return Table.of(FunctionRow, [self.function(standing(self._function.name))])
            case "instructions":
                return Table.of(InstructionRow, self.instructions())
            case "waits":
                return Table.of(WaitRow, self.waits(cause_of))
            case "stalls":
                return Table.of(StallRow, self.stalls(cause_of))
            case "savings":
                return Table.of(SavingRow, self.savings(cause_of))
            case "loops":
                return Table.of(LoopRow, self.loops())
            case "events":
                events = Table.of(Event, timeline(self.estimate))
                return Table.of(_Owner, [_Owner(self._function.name)] * len(events)).beside(events)
            case "not_costed":
                return Table.of(Uncosted, uncosted(self.estimate))
        raise KeyError(name)

    def function(self, standing: Standing) -> FunctionRow:
        estimate = self.estimate
        is_traced = bool(estimate.traced_waves)
        return FunctionRow(
            function=self._function.name,
            cycles=estimate.cycles,
            simd_cycles=estimate.cycles / estimate.occupancy.waves_per_simd,
            cycles_low=estimate.range.low,
            cycles_high=estimate.range.high,
            measured_cycles=estimate.measured_cycles,
            wait_cycles=estimate.wait_cycles,
            measured_wait_cycles=sum(self.measured(site)[1] for site in self._waits()) if is_traced else None,
            barrier_cycles=estimate.barrier_cycles,
            verdict=standing.verdict,
            safe=standing.safe,
            assumptions=standing.assumptions,
            waves_per_simd=float(estimate.occupancy.waves_per_simd),
            workgroup_size=estimate.occupancy.workgroup_size,
            memory=estimate.memory.level,
            model=estimate.machine.label(self._function.target.mcpu),
            not_costed=sum(1 for _ in uncosted(estimate)),
            caveat=standing.caveat,
        )

    def waits(self, cause_of: CauseOf) -> Iterator[WaitRow]:
        """Yield each wait, with the counter and the producer that held it up for longest."""
        stalls = self.estimate.breakdown.stalls
        longest = {stall.wait: stall for stall in sorted(stalls, key=stalls.__getitem__)}
        for site in self._waits():
            row = self._instruction(site)
            counter, producer_line, producer = self._held_up_by(longest[site]) if site in longest else (None,) * 3
            cause = cause_of(row.line, counter)
            yield WaitRow(
                *self._place(site),
                cause.input_line,
                row.address,
                row.text,
                row.executions,
                row.stall_cycles,
                row.measured_stall_cycles,
                counter or cause.counter,
                producer_line,
                producer,
                cause.rule,
                cause.register,
                cause.consumer_line,
                cause.reason,
            )

    def stalls(self, cause_of: CauseOf) -> Iterator[StallRow]:
        for stall, cycles in sorted(self.estimate.breakdown.stalls.items(), key=lambda item: item[0].wait):
            function, block, line = self._place(stall.wait)
            counter, producer_line, producer = self._held_up_by(stall)
            cause = cause_of(line, counter)
            yield StallRow(
                function, block, line, cause.input_line, counter, producer_line, producer, cycles, cause.rule
            )

    def savings(self, cause_of: CauseOf, lines: Iterable[int] | None = None) -> Iterator[SavingRow]:
        """Yield the saving of each wait on `lines`, by default of those that stall longest."""
        waits = sorted(self.waits(cause_of), key=lambda wait: _rank(wait.measured_stall_cycles, wait.stall_cycles))
        if lines is None:
            lines = [wait.line for wait in waits if wait.stall_cycles or wait.measured_stall_cycles][:MAX_SAVINGS]
        chosen = set(lines)
        for wait in waits:
            if wait.line in chosen:
                place = wait.function, wait.block, wait.line, wait.input_line
                saved = self.estimate.saving([wait.line])
                yield SavingRow(*place, wait.text, wait.stall_cycles, wait.measured_stall_cycles, saved, wait.rule)

    def loops(self) -> Iterator[LoopRow]:
        """Yield each loop that runs. Its cycles include those of the loops inside it."""
        estimate, flow, spent = self.estimate, self.estimate.routing.flow, self.estimate.breakdown
        sums: dict[Loop | None, _LoopCycles] = defaultdict(_LoopCycles)
        for loop in reversed(flow.loops):
            for site in self._sites(loop.own_blocks):
                stalled, cause = spent.stalled.get(site, 0.0), spent.causes.get(site)
                in_wait, at_barrier = stalled if cause == "wait" else 0.0, stalled if cause == "barrier" else 0.0
                own = _LoopCycles(spent.cycles.get(site, 0.0), in_wait, at_barrier, self.measured(site)[0])
                sums[loop] = sums[loop].plus(own)
            sums[loop.parent] = sums[loop.parent].plus(sums[loop])
        for loop in flow.loops:
            if iterations := estimate.executions.get(loop.header):
                header, cycles = self._function.blocks[loop.header], sums[loop]
                trips, trips_source = estimate.routing.trips[loop]
                yield LoopRow(
                    function=self._function.name,
                    block=header.name,
                    line=header.line,
                    depth=loop.depth,
                    trips=float(trips),
                    trips_source=trips_source,
                    iterations=iterations,
                    cycles=cycles.modelled,
                    cycles_per_iteration=cycles.modelled / iterations,
                    measured_cycles_per_iteration=cycles.measured / iterations if estimate.traced_waves else None,
                    wait_cycles=cycles.in_waits,
                    barrier_cycles=cycles.at_barriers,
                )

    def _sites(self, blocks: Iterable[int] | None = None) -> Iterator[Site]:
        for index in range(len(self._function.blocks)) if blocks is None else blocks:
            for position in range(len(self._function.blocks[index].instructions)):
                yield index, position

    def _waits(self) -> list[Site]:
        blocks = self._function.blocks
        return [(index, at) for index, at in self._sites() if blocks[index].instructions[at].wait is not None]

    def _place(self, site: Site) -> tuple[str, str, int]:
        """Return the function, the block and the line."""
        index, position = site
        block = self._function.blocks[index]
        return self._function.name, block.name, block.lines[position]

    def instructions(self) -> Iterator[InstructionRow]:
        return map(self._instruction, self._sites())

    def _instruction(self, site: Site) -> InstructionRow:
        index, position = site
        estimate, block = self.estimate, self._function.blocks[index]
        stalled = estimate.breakdown.stalled.get(site, 0.0)
        executions = 0.0 if estimate.entry.skips(*site) else estimate.executions.get(index, 0.0)
        measured_cycles, measured_stall = self.measured(site) if estimate.traced_waves else (None, None)
        access = estimate.traffic.accesses.get(index, {}).get(position) if estimate.traffic.is_shape_known else None
        return InstructionRow(
            *self._place(site),
            block.addresses[position] if block.addresses else None,
            block.instructions[position].text,
            executions / (2 if index in estimate.staggering else 1),
            estimate.breakdown.cycles.get(site, 0.0),
            measured_cycles,
            stalled,
            measured_stall,
            estimate.breakdown.causes[site] if stalled else None,
            access.lines if isinstance(access, VectorAccess) else None,
            access.conflicts if isinstance(access, LdsAccess) else None,
        )

    def _held_up_by(self, stall: Stall) -> tuple[str, int | None, str | None]:
        """Return a stall's counter, and the line and mnemonic of its producer if it has one."""
        counter = self._function.target.counter_name(stall.counter)
        if not stall.producer:
            return counter, None, None
        index, position = stall.producer
        block, is_assembly = self._function.blocks[index], self.estimate.program.format != "mir"
        return counter, block.lines[position], mnemonic(block.instructions[position], is_assembly)

    def measured(self, site: Site) -> tuple[float, float]:
        """Return an instruction's cycles and stall in the trace, per wave."""
        measurements, waves = self.estimate.program.measurements, self.estimate.traced_waves
        if not measurements or not waves:
            return 0.0, 0.0
        block = self._function.blocks[site[0]]
        instruction = block.instructions[site[1]]
        _, latency, stall, idle = measurements.get(block.lines[site[1]], (0, 0, 0, 0))
        # Time at a barrier need not be in `stall`, and a trace made from issue times alone has none there at all.
        blocks = instruction.wait is not None or is_barrier_operation(instruction.opcode)
        return (latency + idle) / waves, (latency if blocks else stall) / waves
