"""`wk.cycles`: what the waits cost, and where the time goes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, overload

from waitkit.checking.report import Report, report
from waitkit.checking.verify import CheckResult
from waitkit.formats.inputs import Input, Inputs, Source, is_many, resolve
from waitkit.formats.load import Options
from waitkit.program.model import Program
from waitkit.program.row_origins import with_input_lines, with_origin, with_source_lines
from waitkit.program.source_map import SourceMap
from waitkit.studies.executors import FailureRow, failure_rows, map_inputs
from waitkit.studies.keywords import Keywords, split_keywords
from waitkit.studies.source_costs import SourceRow, source_rows
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.files import FilePath
from waitkit.support.frames import Table, frame
from waitkit.support.progress import long_call, tracked
from waitkit.support.shown import drawn_by
from waitkit.support.text import first_lines
from waitkit.support.verdicts import Verdict, worst
from waitkit.timing.assumptions import Assumptions, assume
from waitkit.timing.block_names import BlockNames, refuse_unused_names, usable_names
from waitkit.timing.estimate import Estimate, estimate
from waitkit.timing.notes import Caveat, Summary, describe_summaries, occupancy_notes, summary
from waitkit.timing.rows import SavingRow
from waitkit.timing.tables import EMPTY, Standing, Tables, WaitCause, longest_stall_first, unmeasured_columns

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.api.run import Run
    from waitkit.formats.toolchain.triton import CompiledKernel
    from waitkit.insertion.policy.policy import Policy
    from waitkit.studies.executors import Workers
    from waitkit.studies.wait_causes import WaitCauses

_EMPTY = EMPTY | {"sources": Table.of(SourceRow)}
TABLES = tuple(_EMPTY)
SWEEP_SCALES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)

_BEFORE_THE_PASS = Caveat(
    "the pass has not run",
    "",
    "this MIR lacks the waits that the pass adds, so it is too fast and unsafe; give a policy, as with `--policy safe` "
    "or wk.cycles(wk.insert(program))",
)
_MAX_GAPS = 5
_MAX_FUNCTIONS = 10

Record = dict[str, Any]


class SweepRow(NamedTuple):
    function: str
    latency_scale: float
    cycles: float


class _Frames(ABC):
    """The tables, each built on first use. All cycles are modelled, per wave, unless a column says `measured`."""

    assumptions: Assumptions
    _has_input_lines: bool  # the pass ran, so `line` counts in its output

    @abstractmethod
    def _whole_table(self, name: str) -> Table:
        """Return a table with every column, whether or not these inputs have a use for it."""

    def _trimmed(self, table: Table) -> Table:
        table = table.without(*unmeasured_columns(table))
        return table if self._has_input_lines else table.without("input_line")

    @long_call
    def plain_table(self, name: str) -> Table:
        """Return one of the tables without pandas."""
        if name not in TABLES:
            raise unknown("table", name, TABLES)
        return self._trimmed(self._whole_table(name))

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the tables."""
        return self.plain_table(name).frame()

    def rows(self, table: str) -> list[Record]:
        """Return one of the tables as dictionaries, which needs no pandas."""
        return self.plain_table(table).records()

    @property
    def verdict(self) -> Verdict:
        """The checker's verdict on the code that was modelled: `safe`, `not proved` or `unsafe`."""
        return worst(self.plain_table("functions")["verdict"])

    @cached_property
    def functions(self) -> pd.DataFrame:
        """One wave's lifetime in each function, with its range, its stalls and the checker's verdict.

        `simd_cycles` is that over the waves per SIMD. Compare it, and not `cycles`, where those differ.
        """
        return self.table("functions")

    @cached_property
    def instructions(self) -> pd.DataFrame:
        """The cycles of each instruction over all its executions. They sum to the function's."""
        return self.table("instructions")

    @cached_property
    def waits(self) -> pd.DataFrame:
        """Each wait, with the producer that held it up most and why it is there.

        The longest stall comes first: in a trace the longest measured one.
        """
        return self.table("waits")

    @cached_property
    def stalls(self) -> pd.DataFrame:
        """The stall of each wait, split by the producer that held it up."""
        return self.table("stalls")

    @cached_property
    def savings(self) -> pd.DataFrame:
        """For the waits that stall longest, the cycles that would be saved if that wait alone never stalled."""
        return self.table("savings")

    @cached_property
    def sources(self) -> pd.DataFrame:
        """The cycles and stalls of each source line, and the stalls that its memory operations cause."""
        return self.table("sources")

    @cached_property
    def loops(self) -> pd.DataFrame:
        """The trips and cycles of each loop that runs, with the loops inside it."""
        return self.table("loops")

    @cached_property
    def events(self) -> pd.DataFrame:
        """What each wave of one SIMD does over time, with loops cut to the iterations that are simulated."""
        return self.table("events")

    @cached_property
    def not_costed(self) -> pd.DataFrame:
        """The calls, indirect branches and inline assembly that could not be followed."""
        return self.table("not_costed")

    def _repr_html_(self) -> str:
        return drawn_by("of_cycles", self)


class Cycles(_Frames):
    """The modelled cycles of one program. `line` counts in the text of `program`."""

    def __init__(self, subject: Run | Program, assumptions: Assumptions, function: str | None = None) -> None:
        self.run = None if isinstance(subject, Program) else subject
        self._has_input_lines = self.run is not None
        self.program = subject if isinstance(subject, Program) else subject.program
        self._source_map = self.program.source_map if self.run else self.program.source_map.as_input()
        self.assumptions = assumptions
        # The other functions stay in the program for now, since the chosen one may call them.
        self._shown = self.program.select(function) if function else self.program
        self.estimates = [
            modelled for modelled in estimate(self.program, assumptions) if function in (None, modelled.function.name)
        ]
        if not self.estimates:
            cause = "no traced wave ran it" if self.program.measurements else "it has no instructions"
            raise WaitkitError(f"there is nothing to model: {cause}", self.program.path)
        self._summaries = {modelled.function.name: summary(modelled) for modelled in tracked(self.estimates, "routing")}
        self._tables = [Tables(modelled) for modelled in self.estimates]

    @property
    def notes(self) -> list[str]:
        """The assumptions in words, and what was not costed."""
        declared = [f"assuming {' and '.join(self.program.assumptions)}"] if self.program.assumptions else []
        unread = [
            f"not modelled: {gap.message}" + (f" (line {gap.line})" if gap.line else "") for gap in self.program.gaps
        ]
        return _described(self.summaries, self.assumptions) + unread[:_MAX_GAPS] + declared

    @property
    def summaries(self) -> list[Summary]:
        return [own._replace(caveats=self.caveats(name)) for name, own in self._summaries.items()]

    def caveats(self, function: str) -> tuple[Caveat, ...]:
        """Return the reasons not to take a function's cycles at face value."""
        has_run = self.run is not None and self.run.rewrite.adds
        is_before_pass = self.program.format == "mir" and not has_run and self._report.before_pass
        own = self._summaries[function].caveats
        return (_BEFORE_THE_PASS._replace(function=function), *own) if is_before_pass else own

    @property
    def checked(self) -> CheckResult:
        return self._report.checked

    @cached_property
    def _report(self) -> Report:
        return report(self._shown)

    def saving(self, line: int | Iterable[int]) -> float:
        """Return the cycles saved if the wait on a line, or those on several lines of one function, never stalled.

        This is less than the stall wherever another wave fills the gap, or the next wait stalls instead.
        """
        lines = set(map(int, line)) if isinstance(line, Iterable) else {int(line)}
        owners = [modelled for modelled in self.estimates if lines <= _wait_lines(modelled)]
        if not owners or not lines:
            listed = ", ".join(map(str, sorted(lines)))
            cause = (
                f"lines {listed} are not waits of one function" if len(lines) != 1 else f"line {listed} is not a wait"
            )
            raise WaitkitError(f"{cause}; the `waits` table lists them", self.program.path)
        return owners[0].saving(lines)

    @long_call
    def savings_at(self, lines: Sequence[int]) -> pd.DataFrame:
        """Return the `savings` table for these waits, each taken alone."""
        for line in lines:
            self.saving(line)
        rows = (row for tables in self._tables for row in tables.savings(self._cause_of, lines))
        return self._trimmed(_with_lines(Table.of(SavingRow, rows), self._source_map)).frame()

    @long_call
    def sweep(self, scales: Iterable[float] = SWEEP_SCALES) -> pd.DataFrame:
        """Return the cycles of each function with memory latency at these multiples of the model's."""
        checked = [assume(latency_scale=scale).latency_scale for scale in scales]
        rows = (
            SweepRow(modelled.function.name, scale, modelled.cycles_at(scale))
            for modelled in tracked(self.estimates, "modelling")
            for scale in checked
        )
        return frame(SweepRow, rows)

    def _whole_table(self, name: str) -> Table:
        if name == "sources":
            rows = (row for modelled in tracked(self.estimates, "modelling") for row in source_rows(modelled))
            return _with_lines(Table.of(SourceRow, rows), self._source_map)
        parts = (tables.table(name, self._standing, self._cause_of) for tables in tracked(self._tables, "modelling"))
        table = Table.stacked(*parts)
        if name == "waits" or _is_ranked_by_measurement(name, table):
            table = longest_stall_first(table)
        return _with_lines(table, self._source_map)

    def _standing(self, function: str) -> Standing:
        caveat = "; ".join(caveat.brief for caveat in self.caveats(function))
        checked, assumptions = self.checked, ", ".join(self.program.assumptions)
        return Standing(checked.verdict_of(function), checked.is_safe(function), assumptions, caveat)

    def _cause_of(self, line: int, counter: str | None) -> WaitCause:
        return self._causes.of(line, counter) or WaitCause(self._source_map.input_line(line))

    @cached_property
    def _causes(self) -> WaitCauses:
        from waitkit.api.run import as_written
        from waitkit.studies.wait_causes import WaitCauses

        if self.run:
            return WaitCauses(self.run.rewrite, SourceMap())
        # The pass explains the listing of macros or a trace, and the model's lines count in the file.
        run = as_written(self._shown)
        return WaitCauses(run.rewrite, run.program.source_map if self.program.listing else SourceMap())

    def __repr__(self) -> str:
        rows = self.rows("functions")
        lines = first_lines([_in_words(row) for row in rows], _MAX_FUNCTIONS, "function")
        return "\n".join([f"<Cycles of {self.program.path}", *(f"  {line}" for line in lines + self.notes)]) + ">"


class _Part(NamedTuple):
    """What a worker sends back for one input."""

    table: Table
    summaries: list[Summary]
    usable_names: BlockNames


class _Job(NamedTuple):
    """How each input becomes a Cycles."""

    policy: Policy | None
    assumptions: Assumptions

    def cycles(self, source: Source) -> Cycles:
        program = source.load_whole()
        if self.policy is None and source.run is None:
            return Cycles(program, self.assumptions, source.function)

        from waitkit.api.run import Run, insert

        run = insert(program, self.policy) if self.policy else source.run
        return Cycles(run if isinstance(run, Run) else program, self.assumptions, source.function)

    def part(self, name: str, source: Source) -> _Part:
        result = self.cycles(source)
        mcpu = {modelled.function.name: modelled.function.target.mcpu for modelled in result.estimates}
        table = with_origin(
            result._whole_table(name), source.shown_name, mcpu, result.run.policy.name if result.run else None
        )
        return _Part(table, result.summaries, usable_names(result.program, self.assumptions))


class ManyCycles(_Frames):
    """The modelled cycles of many inputs. The tables also have `file`, `mcpu` and `policy`.

    The programs are not kept, so each further table reads the inputs again.
    """

    def __init__(self, job: _Job, inputs: Sequence[Source], executor: Workers, first_table: str) -> None:
        self.assumptions = job.assumptions
        self._has_input_lines = job.policy is not None or any(source.run for source in inputs)
        self._job = job
        self._inputs = inputs
        self._executor = executor
        self._read: dict[str, Table] = {}
        self.unreadable: list[WaitkitError] = []
        self.notes: list[str] = []
        self._whole_table(first_table)

    def _whole_table(self, name: str) -> Table:
        if name not in self._read:
            parts, self.unreadable, _ = map_inputs(partial(self._job.part, name), self._inputs, self._executor)
            refuse_unused_names(self.assumptions, [part.usable_names for part in parts])
            header = with_origin(_with_lines(_EMPTY[name], SourceMap()), "", {}, None)
            table = Table.stacked(header, *(part.table for part in parts))
            self._read[name] = longest_stall_first(table) if _is_ranked_by_measurement(name, table) else table
            summaries = [summary for part in parts for summary in part.summaries]
            self.notes = _described(summaries, self.assumptions) if summaries else []
        return self._read[name]

    @property
    def failures(self) -> pd.DataFrame:
        """The inputs that could not be read or modelled."""
        return frame(FailureRow, failure_rows(self.unreadable))

    def __repr__(self) -> str:
        failed = f", of which {len(self.unreadable):,} failed" if self.unreadable else ""
        return "\n  ".join([f"<Cycles of {len(self._inputs):,} inputs{failed}", *self.notes]) + ">"


def _described(summaries: list[Summary], assumptions: Assumptions) -> list[str]:
    return occupancy_notes(summaries) + describe_summaries(summaries, assumptions)


def _with_lines(table: Table, source_map: SourceMap) -> Table:
    return with_source_lines(with_input_lines(table, source_map), source_map)


def _is_ranked_by_measurement(name: str, table: Table) -> bool:
    return name in ("waits", "savings") and not unmeasured_columns(table)


def _wait_lines(modelled: Estimate) -> set[int]:
    return {line for _, line, instruction in modelled.function.walk() if instruction.wait is not None}


def _in_words(row: Record) -> str:
    words = f"{row['function']}: {row['cycles']:,.0f} cycles ({row['cycles_low']:,.0f} to {row['cycles_high']:,.0f})"
    words += f", {row['wait_cycles']:,.0f} in waits, {row['barrier_cycles']:,.0f} at barriers"
    words += f"; {row['simd_cycles']:,.0f} of a SIMD for each wave"
    words += f"; measured {row['measured_cycles']:,.0f}" if "measured_cycles" in row else ""
    return "; ".join(filter(None, [words, row["verdict"], row["caveat"]]))


@overload
def cycles(
    source: Run | Program | CompiledKernel,
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | FilePath | None = None,
    executor: Workers = None,
    **options: Unpack[Keywords],
) -> Cycles: ...


@overload
def cycles(  # type: ignore[overload-overlap]  # a string is iterable, and is a path all the same
    source: FilePath,
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | FilePath | None = None,
    executor: Workers = None,
    **options: Unpack[Keywords],
) -> Cycles | ManyCycles: ...


@overload
def cycles(
    source: Iterable[Input] | pd.DataFrame,
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | FilePath | None = None,
    executor: Workers = None,
    **options: Unpack[Keywords],
) -> ManyCycles: ...


def cycles(
    source: Inputs,
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | FilePath | None = None,
    executor: Workers = None,
    **options: Unpack[Keywords],
) -> Cycles | ManyCycles:
    """Model the cycles of a Run, a Program or a file, as a `Cycles`; of a folder or a list, as a `ManyCycles`.

    With `policy` the pass runs first. `model` is a machine model's file, or a processor whose model to use.
    `trips` is the count for loops whose code states none, or a count for each loop by its header's name; `branches`
    likewise gives the probability that a conditional branch is taken. `waves_per_simd` and `workgroup_size` replace
    what the code implies, and `latency_scale` multiplies the latency of memory. `memory` says where data is when it
    is first touched: in "l2", "llc" or "dram". `anchor` is a trace of some build of the kernel, which sets the path,
    the occupancy and the memory behaviour.
    `executor` says where many inputs are worked on. The other arguments are those of `load`.
    """
    assumptions, loading = split_keywords(options)
    return cycles_under(assumptions, source, mcpu, mattr, policy, loading, executor)


@long_call
def cycles_under(
    assumptions: Assumptions,
    subject: Inputs,
    mcpu: str | None,
    mattr: str | None,
    policy: Policy | FilePath | None,
    options: Options,
    executor: Workers = None,
    first_table: str = "functions",
) -> Cycles | ManyCycles:
    """Model the cycles as `cycles` does. Over many inputs, `first_table` is built as they are first read."""
    job = _Job(None, assumptions)
    if policy is not None:
        from waitkit.insertion.policy.policy import policy as to_policy

        job = _Job(to_policy(policy), assumptions)
    inputs = resolve(subject, mcpu, mattr, options, runs_pass=policy is not None)
    if is_many(subject):
        return ManyCycles(job, inputs, executor, first_table)
    result = job.cycles(inputs[0])
    refuse_unused_names(assumptions, [usable_names(result.program, assumptions)])
    return result
