"""`wk.advise`: what to change, ranked by modelled saving."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Unpack

from waitkit.api.run import Run, as_written, insert
from waitkit.formats.inputs import Inputs, Source, is_many, resolve
from waitkit.formats.load import Options
from waitkit.insertion.assembly.distances import check_distances
from waitkit.insertion.policy.policy import Policy
from waitkit.insertion.policy.policy import policy as to_policy
from waitkit.insertion.policy.presets import DEFAULT
from waitkit.program.model import Program
from waitkit.program.row_origins import in_input_lines, with_input_lines, with_origin, with_source_lines
from waitkit.program.source_lines import SourceLine
from waitkit.program.source_map import SourceMap
from waitkit.studies.advice.search import AdviceRow, FunctionAdvice, FunctionRow, advice_for, edited_text
from waitkit.studies.executors import FailureRow, failure_rows, map_inputs
from waitkit.studies.keywords import Keywords, split_keywords
from waitkit.support import files
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.frames import Table
from waitkit.support.progress import long_call
from waitkit.support.shown import drawn_by
from waitkit.support.text import counted, first_lines
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.block_names import BlockNames, refuse_unused_names, usable_names
from waitkit.timing.notes import Summary, describe_summaries

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.studies.executors import Workers

TABLES = ("advice", "functions", "failures")

_MOST_NOTES = 8


class _Part(NamedTuple):
    """The tables of one input, which is what a worker sends back."""

    advice: Table
    functions: Table
    usable_names: BlockNames
    assumed: list[Summary]


class _Advised(NamedTuple):
    """One input with all that it takes to write its edits."""

    run: Run
    found: list[FunctionAdvice]

    def part(self, assumptions: Assumptions, *, has_input_lines: bool) -> _Part:
        program = self.run.program
        table = Table.of(AdviceRow, (row for own in self.found for row in own.rows))
        table = with_source_lines(table, program.source_map)
        source_map = program.source_map
        if not self.run.rewrite.adds:
            # The listing of macros or of a code object is never shown, so lines count in the input.
            table, source_map = in_input_lines(table, source_map), SourceMap()
        if has_input_lines:
            table = with_input_lines(table, source_map, points_at_input=True)
        functions = Table.of(FunctionRow, (own.summary for own in self.found))
        return _Part(table, functions, usable_names(program, assumptions), [own.assumed for own in self.found])


class Advice:
    """What to change in one program or many. Over many, the tables also have `file`, `mcpu` and `policy`."""

    def __init__(
        self,
        advice: Table,
        functions: Table,
        assumptions: list[str],
        advised: _Advised | None,
        unreadable: Sequence[WaitkitError] = (),
    ) -> None:
        savings = advice["saved_cycles"]
        self._ranks = sorted(range(len(savings)), key=lambda index: -savings[index])
        self._tables = {
            "advice": advice.taken(self._ranks),
            "functions": functions,
            "failures": Table.of(FailureRow, failure_rows(unreadable)),
        }
        self._advised = advised
        self.assumptions = assumptions  # under which the cycles are modelled, in words
        self.unreadable = unreadable

    def plain_table(self, name: str) -> Table:
        """Return one of the tables without pandas."""
        if name not in TABLES:
            raise unknown("table", name, TABLES)
        return self._tables[name]

    @cached_property
    def advice(self) -> pd.DataFrame:
        """A row for each change, the largest modelled saving first. Each saving is that of the change alone."""
        return self.plain_table("advice").frame()

    @cached_property
    def functions(self) -> pd.DataFrame:
        """The modelled cycles of each function, as it is and with the edits that `text` has."""
        return self.plain_table("functions").frame()

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The inputs that could not be read or modelled."""
        return self.plain_table("failures").frame()

    @property
    def run(self) -> Run:
        """The Run that explains the code which the advice is about."""
        return self._single.run

    @property
    def _single(self) -> _Advised:
        if self._advised is None:
            raise WaitkitError("edits are written for a single input; name one file, and no folder")
        return self._advised

    @property
    def _assembly(self) -> Program:
        program = self._single.run.program
        if program.format != "asm":
            raise WaitkitError("only assembly is edited; advise on the compiler's listing or code object", program.path)
        check_distances(self.run.rewrite.source, self.run.rewrite.drafts)  # of the waits that a policy has added
        return program

    @cached_property
    def text(self) -> str:
        """The assembly with every edit that is marked `written`. They are proved together."""
        return edited_text(self._assembly, {own.summary.function: own.written for own in self._single.found})

    def text_with(self, row: int) -> str:
        """Return the assembly with only the edit in this row of `advice`, counted from 0."""
        patches = [(own.summary.function, patch) for own in self._single.found for patch in own.patches]
        if not 0 <= row < len(patches):
            raise WaitkitError(f"there is no row {row}: the advice has {counted(len(patches), 'row')}")
        function, patch = patches[self._ranks[row]]
        if patch is None:
            raise WaitkitError(f"row {row} is a change to the source, and no edit of the assembly")
        return edited_text(self._assembly, {function: patch})

    def save(self, path: files.FilePath) -> None:
        """Write `text`. It never replaces the input, since the waits that it takes out would be lost."""
        files.refuse_to_replace(path, self.run.source.paths, ())
        files.write(path, self.text)

    @property
    def notes(self) -> list[str]:
        """For each function, its cycles and what the edits make of them, or why it has none."""
        lines = []
        rows = self.plain_table("functions").records()
        for row in sorted(rows, key=lambda row: not (row["edits"] or row["causes"])):
            outcome = f"no edits: {row['not_edited']}" if row["not_edited"] else "no edit found"
            if row["edits"]:
                outcome = f"{row['cycles_after']:,.0f} with {counted(row['edits'], 'proved edit')}"
            causes = f"{counted(row['causes'], 'cause')} in the source"
            place = f"{row['file']}: " if "file" in row else ""
            lines.append(f"{place}{row['function']}: {row['cycles']:,.0f} modelled cycles; {outcome}; {causes}")
            if row["longest_stall"] and not (row["edits"] or row["causes"]):
                share = row["wait_cycles"] / row["cycles"]
                lines[-1] += f". Waits stall for {share:.0%} of the cycles, longest on {row['longest_stall']}"
        return first_lines(lines, _MOST_NOTES, "function")

    @property
    def paragraphs(self) -> list[tuple[str, str, str]]:
        """Each change in words: its place and saving, what to do, and why. Lines count in the user's file."""
        table, totals = self.plain_table("advice"), self.plain_table("functions").records()
        cycles = {(row.get("file"), row["function"]): row["cycles"] for row in totals}
        found = []
        for row in table.records():
            line = row.get("input_line") or row["line"]
            place = f"{row['file']}:{line}" if "file" in row else f"line {line}"
            if row["source_line"]:
                place += f" ({SourceLine(row['source_file'], row['source_line']).brief})"
            share = row["saved_cycles"] / cycles[row.get("file"), row["function"]]
            standing = f"edit, {row['verdict']}" if row["verdict"] == "safe" else "change to the source"
            saving = f"saves {row['saved_cycles']:,.0f} modelled cycles ({share:.1%}) of {row['function']}"
            found.append((f"{place}: {saving} [{row['kind']}; {standing}]", row["action"], row["reason"]))
        return found

    def _repr_html_(self) -> str:
        return drawn_by("of_advice", self)

    def __repr__(self) -> str:
        lines = [f"{heading}: {action}" for heading, action, _ in self.paragraphs]
        return "\n  ".join(["<Advice", *self.notes, *first_lines(lines, _MOST_NOTES, "change")]) + ">"


def _advised(policy: Policy | None, assumptions: Assumptions, source: Source) -> _Advised:
    program, run = source.load_whole(), source.run
    if policy or not isinstance(run, Run):
        run = insert(program, policy or DEFAULT) if policy or program.format == "mir" else as_written(program)
    if source.function:
        run.program.function(source.function)
    return _Advised(run, advice_for(run.rewrite, assumptions, source.function))


def _part(policy: Policy | None, assumptions: Assumptions, source: Source) -> _Part:
    advised = _advised(policy, assumptions, source)
    part, run = advised.part(assumptions, has_input_lines=True), advised.run
    mcpu = {function.name: function.target.mcpu for function in run.program.functions}
    origin = source.shown_name, mcpu, run.policy.name if run.rewrite.adds else None
    return part._replace(advice=with_origin(part.advice, *origin), functions=with_origin(part.functions, *origin))


def advise(
    source: Inputs,
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | files.FilePath | None = None,
    executor: Workers = None,
    **options: Unpack[Keywords],
) -> Advice:
    """Say what to change in a Run, a Program, a file, a folder or a list of these, ranked by modelled saving.

    The pass runs first on MIR, and on assembly only with `policy`. The other arguments are those of `cycles`.
    """
    assumptions, loading = split_keywords(options)
    return advise_under(assumptions, source, mcpu, mattr, policy, loading, executor)


@long_call
def advise_under(
    assumptions: Assumptions,
    subject: Inputs,
    mcpu: str | None,
    mattr: str | None,
    policy: Policy | files.FilePath | None,
    options: Options,
    executor: Workers = None,
) -> Advice:
    """Advise as `advise` does, under assumptions that have been checked."""
    chosen = None if policy is None else to_policy(policy)
    inputs = resolve(subject, mcpu, mattr, options, runs_pass=chosen is not None)
    if not is_many(subject):
        advised = _advised(chosen, assumptions, inputs[0])
        part = advised.part(assumptions, has_input_lines=advised.run.rewrite.adds)
        refuse_unused_names(assumptions, [part.usable_names])
        return Advice(part.advice, part.functions, describe_summaries(part.assumed, assumptions), advised)
    parts, unreadable, _ = map_inputs(partial(_part, chosen, assumptions), inputs, executor)
    refuse_unused_names(assumptions, [part.usable_names for part in parts])
    no_advice = with_input_lines(with_source_lines(Table.of(AdviceRow), SourceMap()), SourceMap())
    advice = Table.stacked(with_origin(no_advice, "", {}, None), *(part.advice for part in parts))
    functions = Table.stacked(with_origin(Table.of(FunctionRow), "", {}, None), *(part.functions for part in parts))
    assumed = [function for part in parts for function in part.assumed]
    return Advice(advice, functions, describe_summaries(assumed, assumptions) if assumed else [], None, unreadable)
