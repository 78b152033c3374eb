"""`wk.compare`: several policies over one program or many."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from waitkit.api.cycles import SWEEP_SCALES
from waitkit.api.reproduce import Call
from waitkit.api.study import Study, bounded, guarding_inputs, new_rules, not_checked
from waitkit.formats.inputs import Inputs, Source, is_list, is_many, is_table, resolve
from waitkit.insertion.policy.patches import Patch
from waitkit.insertion.policy.patches import patch as to_patch
from waitkit.insertion.policy.policy import Policy
from waitkit.insertion.policy.user_rule import UserRule
from waitkit.program.row_origins import with_sources_split
from waitkit.studies import comparison, totals
from waitkit.studies.executors import map_inputs
from waitkit.studies.keywords import Keywords, split_keywords
from waitkit.studies.measures import Measure
from waitkit.studies.policy_sets import Policies, named_policies
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.frames import Table
from waitkit.support.progress import long_call
from waitkit.support.text import counted, listed
from waitkit.support.verdicts import NOT_PROVED, SAFE, UNSAFE, Verdict, worst
from waitkit.timing.assumptions import assume
from waitkit.timing.block_names import refuse_unused_names
from waitkit.timing.notes import describe_summaries
from waitkit.views.report.headlines import policy_verdict

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.api.diff import Diff
    from waitkit.studies.diff.results import Found
    from waitkit.studies.executors import Workers
    from waitkit.views.report.document import Document, Limits, Section

_MAX_NAMED = 5
_VERDICT_CHANGES = {UNSAFE: "makes unsafe:", NOT_PROVED: "leaves not proved:", SAFE: "mends:"}
_MAX_SECTIONS = 12

_Given = TypeVar("_Given")


class Comparison(Study):
    """The first policy is the baseline, and every verdict is on a policy's output.

    `changes`, `diff`, `sweep` and `report` read the inputs again.
    """

    TABLES = ("functions", "summary", "changes", "sweep", "failures")

    def __init__(
        self, job: comparison.Comparison, inputs: list[Source], executor: Workers, call: Call, patch: Patch | None
    ) -> None:
        self.policies = job.policies
        self.assumptions = job.assumptions
        self.patch = patch
        self._call = call
        self._job = job
        self._executor = executor
        results, self.unreadable, _ = (
            ([job.run(inputs[0])], [], False) if job.is_only_input else map_inputs(job.run, inputs, executor)
        )
        if not self.unreadable:
            refuse_unused_names(job.assumptions, [result.usable_names for result in results])
        by_key = {source.key: source for source in inputs}
        self._results = _distinct([(by_key[result.source], result) for result in results])
        self.entries = [entry for _, result in self._results for entry in result.entries]
        self._diffs: dict[str, Diff] = {}

    @cached_property
    def functions(self) -> pd.DataFrame:
        """A row for each function and policy. `changed`, `change_percent` and `outcome` are against the baseline."""
        return self.plain_table("functions").frame()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each policy."""
        return self.plain_table("summary").frame()

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The waits that each policy changes, against the baseline."""
        return self.plain_table("changes").frame()

    def sweep(self, scales: Iterable[float] = SWEEP_SCALES) -> pd.DataFrame:
        """Return the cycles of each function and policy, with memory latency at these multiples of the model's."""
        return self._sweep(scales).frame()

    def plain_table(self, name: str) -> Table:
        """Return one of `TABLES` without pandas."""
        match name:
            case "functions":
                keys = Table.of(comparison.Key, (entry.key for entry in self.entries))
                measures = Table.of(Measure, (entry.measure for entry in self.entries))
                standings = Table.of(comparison.Standing, (entry.standing for entry in self.entries))
                return keys.beside(measures).beside(standings)
            case "summary":
                return Table.of(totals.PolicyRow, totals.policy_rows(self.entries))
            case "changes":
                return self._changes()
            case "sweep":
                return self._sweep(SWEEP_SCALES)
        return super().plain_table(name)

    def _changes(self) -> Table:
        from waitkit.studies.diff.changes import ChangeRow

        names = list(self.policies)
        changes = [(name, row) for name in names[1:] or names for row in self.diff(name).found.changes]
        table = Table.of(ChangeRow, (row for _, row in changes))
        return with_sources_split(table.with_column("policy", str, (name for name, _ in changes), "reason"))

    def _sweep(self, scales: Iterable[float]) -> Table:
        checked = [assume(latency_scale=scale).latency_scale for scale in scales]
        results = self._again(partial(self._job.sweep, checked), [source for source, _ in self._results])
        return Table.of(comparison.SweepRow, (row for rows in results for row in rows))

    def diff(self, policy: Policy | str | None = None) -> Diff:
        """Return the diff from the baseline to one policy, by default the last."""
        from waitkit.api.diff import Diff
        from waitkit.studies.diff.job import Difference, Pair, Side
        from waitkit.studies.diff.results import Found, function_row

        names = list(self.policies)
        name = (
            next((own for own, value in self.policies.items() if policy in (own, value)), None) if policy else names[-1]
        )
        if name is None:
            raise unknown("policy", str(policy), names)
        if name not in self._diffs:
            old, new = (Side(self.policies[side], self._job.function) for side in (names[0], name))
            pairs, same = [], Found()
            for source, result in self._results:
                own = [entry for entry in result.entries if entry.key.policy == name]
                if any(entry.standing.changed for entry in own):
                    pairs.append(Pair(source.shown_name, source, source))
                else:
                    same.functions += [function_row(*entry.key.place, entry.measure, entry.measure) for entry in own]
                    same.notes += result.notes
                    same.summaries += result.summaries
                    same.unchecked += result.unchecked
            job = Difference(old, new, self.assumptions, False, sketches=len(pairs) == 1)
            found = Found([*self._again(job.run, pairs), same])
            found.policies = [name]
            facts = [("before", names[0]), ("after", name)]
            self._diffs[name] = Diff(found, facts, self.assumptions, self._call, self.unreadable, (job, pairs))
        return self._diffs[name]

    def _again(self, job: Any, inputs: list[Any]) -> list[Any]:
        """Run a further job. An Executor may be shut down by now, so only an address or a number is used again."""
        results, failures, interrupted = map_inputs(
            job, inputs, self._executor if isinstance(self._executor, int | str) else None
        )
        if failures:
            raise KeyboardInterrupt if interrupted else failures[0]
        return results

    @property
    def notes(self) -> list[str]:
        """The assumptions in words, and what was not costed or checked."""
        summaries = [summary for _, result in self._results for summary in result.summaries]
        remarks = bounded([note for policy in self.policies.values() for note in policy.notes])
        unchecked = not_checked(message for _, result in self._results for message in result.unchecked)
        assumed = describe_summaries(summaries, self.assumptions) if summaries else []
        return assumed + unchecked + remarks + self.input_notes

    @property
    def input_notes(self) -> list[str]:
        """Those of `notes` that are about the inputs, such as that one was unsafe before the pass mended it."""
        return bounded([note for _, result in self._results for note in result.notes])

    @property
    def verdicts(self) -> list[str]:
        """A line for each policy."""
        return [
            f"{row.policy}: {counted(row.waits, 'wait')}, {row.cycles:,.0f} modelled cycles "
            f"(mean {row.change_percent:+z.2f}%"
            f"{'' if row.model == 'calibrated' else ', uncalibrated'}), its output is {policy_verdict(row)}"
            for row in totals.policy_rows(self.entries)
        ]

    @property
    def verdict_of_change(self) -> Verdict:
        """The worst verdict but for the baseline's, whose faults may be the very reason for the comparison."""
        others = [entry.measure.verdict for entry in self.entries if entry.standing.outcome != "baseline"]
        return worst(others or self._verdicts())

    def _verdicts(self) -> list[Verdict]:
        return [entry.measure.verdict for entry in self.entries]

    def __repr__(self) -> str:
        return "\n  ".join([f"<Comparison: {self.headline}", *self.verdicts[:_MAX_SECTIONS]]) + ">"

    @property
    def headline(self) -> str:
        affected = {entry.key.place for entry in self.entries if entry.standing.changed}
        scope = f"{len(affected):,} of {counted(len(self.entries) // len(self.policies), 'function')} affected"
        parts = [scope, *([f"{len(self.unreadable):,} not read"] if self.unreadable else [])]
        baseline, *others = self.policies
        for name in others[:_MAX_SECTIONS]:
            for words, functions in self._changes_of_verdict(name).items():
                parts.append(f"{name} {words} {listed(functions, _MAX_NAMED)}")
        row = totals.policy_rows(self.entries)[:1]
        if row and row[0].verdict != SAFE:
            parts.append(f"the baseline {baseline} is itself {policy_verdict(row[0])}")
        return "; ".join(parts)

    def _changes_of_verdict(self, policy: str) -> dict[str, list[str]]:
        """Return the functions whose verdict under a policy is not the baseline's, by what the policy does to them."""
        before = {
            entry.key.place: entry.measure.verdict for entry in self.entries if entry.standing.outcome == "baseline"
        }
        changes: dict[str, list[str]] = {words: [] for words in _VERDICT_CHANGES.values()}
        for entry in self.entries:
            old, new = before[entry.key.place], entry.measure.verdict
            if entry.key.policy == policy and old != new:
                changes[_VERDICT_CHANGES[SAFE if old == UNSAFE else new]].append(entry.key.function)
        return {words: functions for words, functions in changes.items() if functions}

    def _document(self, limits: Limits) -> Document:
        from waitkit.views.report import answers, document, strips

        baseline, *others = self.policies
        # A cell is shown at once, so it runs nothing again for more than one input.
        is_detailed = limits != document.CELL or (len(self._results) == 1 and len(others) == 1)
        diffs = {name: self.diff(name) for name in others[:_MAX_SECTIONS] if is_detailed}
        changes = {name: diffs[name].found if name in diffs else self._outline(name) for name in others}
        overview, unread = self._overview(limits, has_headline=not others), len(self.unreadable)
        if len(others) == 1:
            (found,) = changes.values()
            first_screen = answers.of_change(found, unread), strips.by_processor(found.functions)
            sections = [*(diff.section("", limits) for diff in diffs.values()), overview]
            if diffs:
                sections = [sections[0]._replace(tables=sections[0].tables + overview.tables)]
        else:
            figure = strips.figure({name: changes[name].functions for name in others[:_MAX_SECTIONS]})
            first_screen = answers.of_policies(changes, unread) if others else [], figure
            sections = [overview, *(diff.section(f"{baseline} → {name}", limits) for name, diff in diffs.items())]
        inputs = listed([source.shown_name for source, _ in self._results]) or "none"
        processors = listed([entry.key.mcpu for entry in self.entries]) or "none"
        facts = [("inputs", inputs), ("processors", processors), ("baseline", baseline)]
        title = f"{baseline} → {others[0]}" if len(others) == 1 else f"{len(others):,} policies against {baseline}"
        title = "; ".join(rule.purpose for rule in self._new_rules() if rule.purpose) or title
        title = title if others else f"Policy {baseline}"
        if self.patch:
            title = f"LLVM pull request {self.patch.number}: {self.patch.title}"
            facts.insert(0, (document.LINK, self.patch.url))
        scope = inputs if len(self._results) == 1 else counted(len(self._results), "input")
        scope += f" on {processors}, against {baseline}. All cycles are modelled."
        return document.Document(title, scope, *first_screen, sections, facts, self.notes, self.command)

    def _new_rules(self) -> list[UserRule]:
        return new_rules(*self.policies.values())

    def _outline(self, policy: str) -> Found:
        """Return what is known of a diff from the baseline to a policy without running anything again."""
        from waitkit.studies.diff.results import Found, function_row

        found = Found()
        found.policies = [policy]
        for _, result in self._results:
            found.notes += result.notes
            before = (entry.measure for entry in result.entries if entry.standing.outcome == "baseline")
            after = (entry for entry in result.entries if entry.key.policy == policy)
            for old, (key, new, standing) in zip(before, after, strict=True):
                row = function_row(*key.place, old, new)._replace(
                    outcome=standing.outcome, condition=standing.condition
                )
                found.functions.append(row._replace(changes=standing.changed, new_errors=new.errors - old.errors))
        return found

    def _overview(self, limits: Limits, has_headline: bool) -> Section:
        from waitkit.views.report import document

        rows = totals.policy_rows(self.entries)
        tables = document.failure_table(self.unreadable, limits) + document.policy_table(rows, limits)
        return document.Section("", self.headline if has_headline else "", False, tables, [])


def _distinct(results: list[tuple[Source, comparison.Compared]]) -> list[tuple[Source, comparison.Compared]]:
    """Drop repeated results, which a file that names its own processor gives for each `mcpu` that was asked for."""
    found = {
        (source.name, source.identity, *(entry.key for entry in result.entries)): (source, result)
        for source, result in results
    }
    return list(found.values())


@guarding_inputs
@long_call
def compare(
    inputs: Inputs | None = None,
    policies: Policies | None = None,
    *,
    mcpu: str | Iterable[str] | None = None,
    mattr: str | None = None,
    grid: Mapping[str, object] | None = None,
    patch: int | str | None = None,
    executor: Workers = None,
    **options: Unpack[Keywords],
) -> Comparison:
    """Run, check and cost each policy on a Program, a path, a folder, a sample's name, or a list of these.

    `policies` is a list, or a dict that names them; the default is every preset. `grid` maps options to their values,
    and `patch` gives each policy without and with that patch, by default on its bundled kernel. Several `mcpu` apply
    to samples and source code. `executor` is a number of processes, an Executor, or a Dask client or address.
    The other keywords are those of `cycles` and `load`.
    """
    inputs, policies, mcpu = _reusable(inputs), _reusable(policies), _reusable(mcpu)
    call = Call("compare", inputs, policies, mcpu=mcpu, mattr=mattr, grid=grid, patch=patch, **options)
    assumptions, loading = split_keywords(options)
    chosen = named_policies(policies, grid or {}, patch)
    if inputs is None:
        if patch is None:
            raise WaitkitError("name a file, a folder or a sample to compare the policies on")
        inputs = f"sample:{to_patch(patch).sample}"
    processors = mcpu.split(",") if isinstance(mcpu, str) else list(mcpu or ())
    found = list(
        {source.key: source for source in resolve(inputs, processors, mattr, loading, runs_pass=True)}.values()
    )
    is_single = len(found) == 1 and not is_many(inputs)
    job = comparison.Comparison(chosen, assumptions, loading.get("function"), is_single)
    return Comparison(job, found, executor, call, None if patch is None else to_patch(patch))


def _reusable(given: _Given) -> _Given:
    """Return an iterator or a set as a list, since both the study and the line that repeats it read the argument."""
    is_collection = isinstance(given, Iterable) and is_list(given) and not isinstance(given, Mapping)
    return cast(_Given, list(cast(Iterable[object], given))) if is_collection and not is_table(given) else given
