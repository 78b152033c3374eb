"""`wk.check`: are the waits enough?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from waitkit.checking.findings import Finding, FindingRow, folded
from waitkit.checking.report import Report, report, report_on_output
from waitkit.checking.unchecked import Unchecked
from waitkit.formats.inputs import Inputs, Source, is_folder, is_many, other_processors, resolve
from waitkit.formats.load import LeftOut, Options
from waitkit.program.model import Program
from waitkit.program.row_origins import (
    with_brief_sources,
    with_input_lines,
    with_origin,
    with_source_lines,
    with_sources_split,
)
from waitkit.program.source_map import SourceMap
from waitkit.studies.executors import FailureRow, failure_rows, map_inputs
from waitkit.studies.gate.evidence import Evidence, gather
from waitkit.studies.gate.outcome import AcceptedRow, Outcome, StaleRow
from waitkit.studies.groups import GroupRow, groups, on_one_screen
from waitkit.support.errors import WaitkitError, legible, unknown
from waitkit.support.files import FilePath
from waitkit.support.frames import RowType, Table
from waitkit.support.progress import long_call
from waitkit.support.shown import drawn_by
from waitkit.support.text import counted
from waitkit.support.verdicts import NOT_PROVED, SAFE, Verdict, worst

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.api.run import Run
    from waitkit.insertion.policy.policy import Policy
    from waitkit.studies.executors import Workers
    from waitkit.studies.gate.request import Request


class FunctionRow(NamedTuple):
    function: str
    verdict: Verdict
    safe: bool
    errors: int
    warnings: int
    assumptions: str


class Check:
    """The verdict on one program or many. Over many, the tables also have `file`, `mcpu` and `policy`."""

    TABLES = ("findings", "functions", "unchecked", "groups", "accepted", "stale", "mended", "failures", "left_out")

    def __init__(
        self,
        outcome: Outcome,
        unreadable: Sequence[WaitkitError] = (),
        program: Program | None = None,
        run: Run | None = None,
        mcpu: str | None = None,
        left_out: Sequence[LeftOut] = (),
    ) -> None:
        self._left_out = left_out
        self._mcpu = mcpu  # as the user asked for it
        self._outcome = outcome
        self.reports = outcome.reports  # without what is accepted
        self.unreadable = unreadable
        self.program = program  # the code that `line` counts in; None over many inputs
        self.run = run  # the Run that made that code, if one did

    @property
    def verdict(self) -> Verdict:
        """`safe`, `not proved` or `unsafe`. An input that could not be read is not proved."""
        return worst([NOT_PROVED if self.unreadable else SAFE, *(result.checked.verdict for result in self.reports)])

    @property
    def safe(self) -> bool:
        """Whether every instruction of every input was read and proved, with no warning."""
        return self.verdict == SAFE

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the user declared and the checker did not prove."""
        return tuple(dict.fromkeys(name for result in self.reports for name in result.checked.assumptions))

    def plain_table(self, name: str) -> Table:
        """Return one of the tables without pandas."""
        match name:
            case "findings":
                return self._table(FindingRow, lambda result: map(Finding.row, result.checked.findings))
            case "unchecked":
                return self._table(Unchecked, lambda result: result.checked.unchecked)
            case "functions":
                return self._table(FunctionRow, _function_rows)
            case "groups":
                return with_sources_split(Table.of(GroupRow, groups(self.reports)))
            case "accepted":
                return with_sources_split(Table.of(AcceptedRow, self._outcome.accepted))
            case "stale":
                return with_sources_split(Table.of(StaleRow, self._outcome.stale))
            case "mended":
                return self._table(FindingRow, lambda result: map(Finding.row, _mended_findings(result)), in_input=True)
            case "failures":
                return Table.of(FailureRow, failure_rows(self.unreadable))
            case "left_out":
                return Table.of(LeftOut, self._left_out)
        raise unknown("table", name, self.TABLES)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """One row for each hazard and counter. `needed` is the weakest count that fixes it, and `fix` that wait."""
        return self.plain_table("findings").frame()

    @cached_property
    def unchecked(self) -> pd.DataFrame:
        """What the verdict does not cover: for each function and kind, the first line and the number of places."""
        return self.plain_table("unchecked").frame()

    @cached_property
    def functions(self) -> pd.DataFrame:
        """The verdict on each function."""
        return self.plain_table("functions").frame()

    @cached_property
    def groups(self) -> pd.DataFrame:
        """One row for each cause of findings, with an example. Errors come first, and then short distances."""
        return self.plain_table("groups").frame()

    @cached_property
    def accepted(self) -> pd.DataFrame:
        """The findings and gaps that the baseline, `ignore` or a comment accepts. The other tables leave them out."""
        return self.plain_table("accepted").frame()

    @cached_property
    def stale(self) -> pd.DataFrame:
        """The entries of the baseline, and the comments, that accept something that the code no longer has."""
        return self.plain_table("stale").frame()

    @cached_property
    def mended(self) -> pd.DataFrame:
        """Where the pass ran first on finished code: the findings of its input that its output no longer has."""
        return self.plain_table("mended").frame()

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The inputs that could not be read."""
        return self.plain_table("failures").frame()

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """The files of a folder that may hold GPU code and are no inputs, such as includes, and why."""
        return self.plain_table("left_out").frame()

    @property
    def text(self) -> str:
        """The findings as a compiler would print them."""
        return "".join(f"{line}\n" for result in self.reports for line in result.diagnostics())

    @property
    def overview(self) -> str:
        """The groups as text, one short line each, and no more than fit on a screen."""
        shown, rest = on_one_screen(self.reports)
        table = with_sources_split(Table.of(GroupRow, shown))
        examples = (f"{file}:{line}" for file, line in zip(table["file"], table["line"], strict=True))
        table = with_brief_sources(table.with_column("example", str, examples, "distance"))
        table = table.without("file", "function", "line", "message")
        findings = counted(sum(row.count for row in rest), "finding")
        more = f"and {counted(len(rest), 'more group')}, with {findings}; --table groups --format csv has all\n"
        return table.with_strings(legible).text() + (more if rest else "")

    @property
    def sarif(self) -> str:
        """The findings and gaps as SARIF 2.1.0, for code scanning."""
        from waitkit.views.sarif import sarif

        return sarif(self.reports, self.unreadable, self.verdict, self.summary)

    @property
    def summary(self) -> str:
        """The verdict in one line."""
        results = [result.checked for result in self.reports]
        errors = sum(len(checked.errors) for checked in results)
        warnings = sum(len(checked.warnings) for checked in results)
        with_findings = [{finding.function for finding in checked.errors + checked.warnings} for checked in results]
        scope = _share(sum(map(len, with_findings)), sum(len(checked.functions) for checked in results), "function")
        if self.program is None:
            scope += f", in {_share(sum(map(bool, with_findings)), len(results), 'file')}"
        parts = [f"{counted(errors, 'error')} and {counted(warnings, 'warning')} in {scope}"]
        gaps = [gap for checked in results for gap in checked.gaps]
        if gaps:
            kinds = ", ".join(dict.fromkeys(gap.kind for gap in gaps))
            parts.append(f"{counted(sum(gap.places for gap in gaps), 'gap')} ({kinds})")
        parts += self._outcome.totals()
        if self.unreadable:
            parts.append(f"{counted(len(self.unreadable), 'file')} not read")
        if self._left_out:
            parts.append(f"{counted(len(self._left_out), 'file')} left out")
        verdict: str = self.verdict
        if self.assumptions:
            verdict += f", assuming {' and '.join(self.assumptions)}"
        return f"{verdict}: {'; '.join([*parts, *self._what_the_pass_did()])}"

    def _what_the_pass_did(self) -> Iterator[str]:
        outputs = [result for result in self.reports if result.policy]
        if outputs:
            policies = ", ".join(dict.fromkeys(str(result.policy) for result in outputs))
            yield f"checked after the pass ran with policy {policies}"
        inputs = [result.given.checked for result in outputs if result.given]
        if errors := sum(len(checked.errors) for checked in inputs):
            yield f"before it, the code was unsafe, with {counted(errors, 'error')}"
        if mended := [result.mended for result in self.reports if result.mended]:
            verdict = worst(result.checked.verdict for result in mended)
            yield f"the assembly is checked as given; after the pass with policy {mended[0].policy} it is {verdict}"

    @property
    def notes(self) -> list[str]:
        """What a reader of the verdict should know about the inputs."""
        notes = [
            note for result in self.reports for note in other_processors(result.path, result.mcpu.values(), self._mcpu)
        ]
        if raw := [result.path for result in self.reports if result.before_pass]:
            others = f" (and {len(raw) - 1} more)" if len(raw) > 1 else ""
            hint = 'add --policy safe (in Python, policy="safe") to run the pass first'
            notes.append(f"{raw[0]}{others} looks like MIR from before the pass; {hint}")
        return notes + self._outcome.notes()

    def _repr_html_(self) -> str:
        return drawn_by("of_check", self)

    def __repr__(self) -> str:
        return f"<Check {self.summary}>"

    def _table(self, row_type: RowType, rows_of: Callable[[Report], Iterable[Any]], *, in_input: bool = False) -> Table:
        """Return the rows of all reports. With `in_input`, their lines count in the input even if the pass ran."""
        has_input_lines = not in_input and any(result.policy for result in self.reports)

        def part(
            rows: Iterable[Any], source_map: SourceMap, path: str, mcpu: dict[str, str], policy: str | None
        ) -> Table:
            table = with_source_lines(Table.of(row_type, rows), source_map)
            if has_input_lines:
                table = with_input_lines(table, source_map, points_at_input=True)
            return table if self.program else with_origin(table, path, mcpu, policy)

        def map_of(result: Report) -> SourceMap:
            return (result.given if in_input and result.given else result).source_map

        header = part((), SourceMap(), "", {}, None)
        parts = (
            part(rows_of(result), map_of(result), result.label or result.path, result.mcpu, result.policy)
            for result in self.reports
        )
        return Table.stacked(header, *parts)


def _share(part: int, whole: int, noun: str) -> str:
    return f"{part:,} of {counted(whole, noun)}" if 0 < part < whole else counted(whole, noun)


def _mended_findings(result: Report) -> list[Finding]:
    given, output = (result, result.mended) if result.mended else (result.given, result)
    if given is None or given.checked is output.checked:
        return []
    left = {(output.source_map.reported_line(use.line), use.rule, use.counter) for use in output.checked.unnarrowed}
    return folded(use for use in given.checked.uses if (use.line, use.rule, use.counter) not in left)


def _function_rows(result: Report) -> Iterator[FunctionRow]:
    verdict = result.checked
    counts = Counter((finding.function, finding.severity) for finding in verdict.findings)
    assumptions = ", ".join(verdict.assumptions)
    for name in verdict.functions:
        errors, warnings = counts[name, "error"], counts[name, "warning"]
        yield FunctionRow(name, verdict.verdict_of(name), verdict.is_safe(name), errors, warnings, assumptions)


@long_call
def check(
    source: Inputs,
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | FilePath | None = None,
    baseline: FilePath | None = None,
    write_baseline: FilePath | None = None,
    other_checkout: bool = False,
    ignore: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    workgroup_size: int | Sequence[int] | None = None,
    executor: Workers = None,
    **options: Unpack[Options],
) -> Check:
    """Prove that the waits of a Run, a Program, a file, a folder or a list of these are enough.

    With `policy` the pass runs first. Assembly is finished code, so the pass cannot improve its verdict; to judge the
    mended code, check the Run. `executor` is as for `compare`, and the other arguments are those of `load`.
    `workgroup_size` is the work-items of a launch, as a number or as (x, y, z), in place of what the kernels declare.
    Among many inputs, one that cannot be read goes to `.failures` and makes the result not `.safe`.

    The findings and gaps in the file `baseline`, and those of the rules in `ignore`, are accepted: the verdict and the
    tables are about the others. `write_baseline` accepts all that there are, and writes them to that file.
    `other_checkout` says that the inputs are another copy of the files that `baseline` was written from.
    `exclude` has patterns, such as `old/*.s`, for files or folders to leave out.
    """
    chosen = None
    if policy is not None:
        from waitkit.insertion.policy.policy import policy as to_policy

        chosen = to_policy(policy)
    inputs = resolve(source, mcpu, mattr, options, runs_pass=chosen is not None)
    left_out = dict.fromkeys(file for given in inputs for file in given.left_out)
    named: Iterable[Any] = source if isinstance(source, list | tuple) else [source]
    folders = list(filter(is_folder, named))
    excluded: list[LeftOut] = []
    if exclude:
        from waitkit.formats.excluding import without_excluded

        inputs, excluded = without_excluded(inputs, [exclude] if isinstance(exclude, str) else list(exclude), folders)

    def new_request() -> Request:
        from waitkit.studies.gate.request import Request

        is_narrowed = bool(options.get("function"))
        return Request(
            baseline, write_baseline, ignore, folders=folders, is_narrowed=is_narrowed, is_other_checkout=other_checkout
        )

    is_requested = baseline is not None or write_baseline is not None or ignore or other_checkout
    request = new_request() if is_requested else None
    is_gated = bool(request and request.accepts_any)
    gathered = partial(gather, is_gated=is_gated, has_marks=bool(request and request.has_marks))

    def judged(evidence: Sequence[Evidence], unreadable: Sequence[WaitkitError] = ()) -> Outcome:
        if is_gated or any(own.comments for own in evidence):
            return (request or new_request()).outcome(evidence, unreadable)
        return Outcome([own.report for own in evidence], [], [])

    if not is_many(source):
        made, program, run = _checked(inputs[0], chosen, workgroup_size)
        outcome = judged([gathered(program, made)])
        return Check(outcome, program=program, run=run, mcpu=mcpu)

    def evidence(source: Source) -> Evidence:
        made, program, _ = _checked(source, chosen, workgroup_size)
        return gathered(program, made).detached(source.label)

    outcomes = map_inputs(evidence, inputs, executor)
    outcome = judged(outcomes.results, outcomes.failures)
    return Check(outcome, outcomes.failures, mcpu=mcpu, left_out=[*left_out, *excluded])


def _checked(
    source: Source, policy: Policy | None, workgroup_size: int | Sequence[int] | None
) -> tuple[Report, Program, Run | None]:
    """Return the report, the code in which its lines count, and the Run that made that code."""
    program = source.load().with_workgroup(workgroup_size)
    if policy is None and source.run is None:
        return report(program), program, None

    from waitkit.api.run import Run, insert

    if isinstance(run := source.run, Run):
        given = (run.source.select(source.function) if source.function else run.source).with_workgroup(workgroup_size)
        if not run.rewrite.adds:  # Its own program may be a listing, whose lines are not the user's.
            return report(given), given, None
        return report_on_output(program, given, run.policy.name), program, run
    assert policy
    run = insert(program, policy)
    made = report_on_output(run.program, program, policy.name)
    if program.format == "asm" and made.given and _is_worse(made.given, made):
        return made.given._replace(mended=made._replace(given=None)), program, None
    return made, run.program, run


def _is_worse(given: Report, output: Report) -> bool:
    """Whether the input is not safe and no better than the output, which differs from it."""
    verdict = given.checked.verdict
    has_changed = given.checked is not output.checked
    return has_changed and verdict != SAFE and worst([verdict, output.checked.verdict]) == verdict
