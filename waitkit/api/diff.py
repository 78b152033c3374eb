"""`wk.diff`: which waits changed between two builds, why, and at what cost."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Unpack, cast

from waitkit.api.reproduce import Call, is_rederived
from waitkit.api.run import Run
from waitkit.api.study import Study, bounded, guarding_inputs, new_rules, not_checked
from waitkit.formats.inputs import (
    Inputs,
    Source,
    is_folder,
    is_list,
    is_many,
    refuse_idle_options,
    resolve,
)
from waitkit.formats.load import Options
from waitkit.insertion.policy.policy import policy as to_policy
from waitkit.insertion.policy.user_rule import UserRule
from waitkit.program.row_origins import with_sources_split
from waitkit.studies import totals
from waitkit.studies.diff import pairing
from waitkit.studies.diff.changes import ChangeRow
from waitkit.studies.diff.job import Difference, Pair, Side, sketches_of
from waitkit.studies.diff.results import Found, FunctionRow, GapRow, HazardRow, UnmatchedRow
from waitkit.studies.executors import map_inputs
from waitkit.studies.keywords import DiffKeywords, split_keywords
from waitkit.studies.policy_sets import PolicyLike
from waitkit.support import files
from waitkit.support.errors import WaitkitError
from waitkit.support.frames import Table
from waitkit.support.progress import long_call
from waitkit.support.text import listed
from waitkit.support.verdicts import NOT_PROVED, Verdict
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.block_names import refuse_unused_names
from waitkit.timing.notes import describe_summaries

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.studies.executors import Workers
    from waitkit.views.report.document import Document, Limits, Section

_Setting = TypeVar("_Setting")
PerSide: TypeAlias = _Setting | Sequence[_Setting | None] | None  # one value for both sides, or a pair
_Sides: TypeAlias = tuple[_Setting | None, _Setting | None]

_REPLACED_PASS = (
    "the policy replaces the wait pass of both compilers, so only the code before that pass is compared; "
    "leave out the policy and its settings to compare the compilers' own waits"
)


class Diff(Study):
    """The waits that differ between two builds.

    Lines count in each side's own text: the file, or the output where a compiler or the pass ran.
    """

    TABLES = ("functions", "changes", "causes", "metrics", "hazards", "gaps", "fixed", "unmatched", "failures")

    def __init__(
        self,
        found: Found,
        facts: list[tuple[str, str]],
        assumptions: Assumptions,
        call: Call | str,
        unreadable: Sequence[WaitkitError] = (),
        made_by: tuple[Difference, list[Pair]] | None = None,
    ) -> None:
        self.found = found
        self.facts = facts
        self.assumptions = assumptions
        self._call = call
        self.unreadable = unreadable
        self._made_by = made_by

    @cached_property
    def functions(self) -> pd.DataFrame:
        """A row for each function that both sides have."""
        return self.plain_table("functions").frame()

    @cached_property
    def changes(self) -> pd.DataFrame:
        """A row for each counter of each wait that was added, removed, tightened, relaxed or moved."""
        return self.plain_table("changes").frame()

    @cached_property
    def causes(self) -> pd.DataFrame:
        """The changes, grouped by kind, counter and rule."""
        return self.plain_table("causes").frame()

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The totals, with their improved and worsened parts."""
        return self.plain_table("metrics").frame()

    @cached_property
    def hazards(self) -> pd.DataFrame:
        """The checker's errors and warnings that only the new side has, and the fences that it may have lost."""
        return self.plain_table("hazards").frame()

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """The gaps in the proof that only the new side has, or that it has in more places."""
        return self.plain_table("gaps").frame()

    @cached_property
    def fixed(self) -> pd.DataFrame:
        """The checker's errors and warnings that only the old side has."""
        return self.plain_table("fixed").frame()

    @cached_property
    def unmatched(self) -> pd.DataFrame:
        """The functions that only one side has, each with its verdict."""
        return self.plain_table("unmatched").frame()

    def plain_table(self, name: str) -> Table:
        """Return one of `TABLES` without pandas."""
        found = self.found
        match name:
            case "functions":
                return Table.of(FunctionRow, found.functions)
            case "causes":
                return Table.of(totals.CauseRow, totals.causes(found))
            case "metrics":
                return Table.of(totals.MetricRow, totals.metrics(totals.comparable(found)))
            case "unmatched":
                return Table.of(UnmatchedRow, found.unmatched)
            case "changes" | "hazards" | "gaps" | "fixed":
                row_type = {"changes": ChangeRow, "gaps": GapRow}.get(name, HazardRow)
                return with_sources_split(Table.of(row_type, getattr(found, name)))
        return super().plain_table(name)

    @property
    def verdict_of_change(self) -> Verdict:
        """The verdict on what is new alone, which sets the exit status. `verdict` is on all of the new side."""
        return self.found.verdict_of_change

    def _verdicts(self) -> list[Verdict]:
        return self.found.verdicts_after or [NOT_PROVED]

    @property
    def headline(self) -> str:
        from waitkit.views.report.headlines import headline

        return headline(self.found, len(self.unreadable))

    @property
    def notes(self) -> list[str]:
        """The assumptions in words, and what was not costed or checked."""
        summaries = self.found.summaries
        assumed = describe_summaries(summaries, self.assumptions) if summaries else []
        return assumed + not_checked(self.found.unchecked) + bounded(self.found.notes)

    def __repr__(self) -> str:
        return f"<Diff: {self.headline}>"

    def _new_rules(self) -> list[UserRule]:
        job = self._made_by and self._made_by[0]
        return new_rules(job.before.policy, job.after.policy) if job else []

    def section(self, title: str, limits: Limits) -> Section:
        """Return its part of a report."""
        from waitkit.views.report import document

        part = document.section(title, self.found, limits)
        if limits.has_graphs and self._made_by:
            part = document.with_graphs(part, sketches_of(*self._made_by, self.found))
        return part

    def _document(self, limits: Limits) -> Document:
        from waitkit.views.report import answers, document, strips

        body = self.section("", limits)
        body = body._replace(tables=document.failure_table(self.unreadable, limits) + body.tables)
        purposes = "; ".join(rule.purpose for rule in self._new_rules() if rule.purpose)
        processors = listed([row.mcpu for row in self.found.functions if row.mcpu]) or "not named"
        return document.Document(
            purposes or document.title_of_sides([value for _, value in self.facts]),
            f"Processors: {processors}. All cycles are modelled." if self.found.summaries else "Fragments of tests.",
            answers.of_change(self.found, len(self.unreadable)),
            strips.by_processor(self.found.functions),
            [body],
            [*self.facts, ("processors", processors)],
            self.notes,
            self.command,
        )


@guarding_inputs
@long_call
def diff(
    before: Inputs,
    after: Inputs | None = None,
    mcpu: PerSide[str] = None,
    mattr: PerSide[str] = None,
    *,
    policy: PerSide[PolicyLike] = None,
    llc: PerSide[files.FilePath] = None,
    executor: Workers = None,
    **options: Unpack[DiffKeywords],
) -> Diff:
    """Compare two files, folders, Programs or Runs; or, given alone, a Run with its input or the tests of a patch.

    `mcpu`, `mattr`, `policy` and `llc` each take one value for both sides or a pair; with a pair, one input serves
    as both. One input with one `llc` compares a policy, by default `llvm-22`, with that compiler's own pass on the
    same MIR. Two sides that are MIR from before the pass get the default policy. `executor` is as for `compare`,
    and the other keywords are those of `cycles` and `load`.
    """
    given = (before,) if after is None else (before, after)
    call = Call("diff", *given, mcpu=mcpu, mattr=mattr, policy=policy, llc=llc, **options)
    assumptions, loading = split_keywords(options)
    processors: _Sides[str] = _both("mcpu", mcpu)
    features: _Sides[str] = _both("mattr", mattr)
    policies: _Sides[PolicyLike] = _both("policy", policy)
    compilers: _Sides[files.FilePath] = _both("llc", llc)
    if after is None and not any(map(is_list, (mcpu, mattr, policy, llc))):
        if compilers[0]:
            inputs = resolve(
                before,
                processors[0],
                features[0],
                loading | Options(llc=compilers[0]),
                runs_pass=True,
                llc_runs_pass=True,
            )
            return _against_llc(before, inputs, compilers[0], policies[0], assumptions, call, executor)
        if not isinstance(before, Run):
            return _of_patch(before, processors[0], loading, call)
        given = (before.source, before)
    old, old_side, old_name = _side(given[0], loading, processors[0], features[0], policies[0], compilers[0])
    new, new_side, new_name = _side(given[-1], loading, processors[1], features[1], policies[1], compilers[1])
    is_single = not any(map(is_many, given))
    pairs = _pairs(given[0], old, given[-1], new)
    for inputs in (old, new) if is_list(llc) else ([*old, *new],):
        refuse_idle_options(inputs)
    result = _diff(Difference(old_side, new_side, assumptions, is_single), pairs, (old_name, new_name), call, executor)
    if compilers[0] != compilers[1] and old_side.policy and new_side.policy:
        result.found.notes.insert(0, _REPLACED_PASS)
    return result


def _diff(job: Difference, pairs: list[Pair], names: tuple[str, str], call: Call, executor: Workers) -> Diff:
    job = job._replace(sketches=job.is_only_input)
    results, failures, _ = (
        ([job.run(pairs[0])], [], False) if job.is_only_input else map_inputs(job.run, pairs, executor)
    )
    found = Found(results)
    if not failures:
        refuse_unused_names(job.assumptions, found.usable_names)
        if not found.functions:
            which = f"named {job.before.function!r} " if job.before.function else ""
            raise WaitkitError(f"no function {which}is in both {names[0]} and {names[1]}")
    return Diff(found, [("before", names[0]), ("after", names[1])], job.assumptions, call, failures, (job, pairs))


def _against_llc(
    given: Inputs,
    inputs: list[Source],
    llc: files.FilePath,
    policy: PolicyLike | None,
    assumptions: Assumptions,
    call: Call,
    executor: Workers,
) -> Diff:
    """Return what changes from a policy's output to that of a real llc's pass, on the same MIR."""
    from waitkit.formats.toolchain.llc_pass import has_alias_analysis

    chosen = to_policy(policy or (given.policy if isinstance(given, Run) else "llvm-22"))
    if not has_alias_analysis(llc):
        chosen = chosen.with_options(alias_analysis=False)
    function, name = inputs[0].function, _folder(given) or listed([source.name for source in inputs])
    job = Difference(Side(chosen, function), Side(None, function, llc), assumptions, not is_many(given))
    names = f"{name} ({chosen})", f"{name} (the pass of {os.fspath(llc)})"
    return _diff(job, pairing.by_position(inputs, inputs), names, call, executor)


def _both(name: str, value: object) -> _Sides[Any]:
    """Return a setting for each side, from one value or a pair."""
    values = tuple(cast(Iterable[object], value if is_list(value) else (value, value)))
    if len(values) != 2:
        raise WaitkitError(f"{name} takes one value for both sides, or two; not {len(values)}")
    return values[0], values[1]


def _side(
    given: Inputs,
    options: Options,
    mcpu: str | None,
    mattr: str | None,
    policy: PolicyLike | None,
    llc: files.FilePath | None,
) -> tuple[list[Source], Side, str]:
    """Return one side's inputs, how they become code, and its name."""
    if isinstance(given, Run) and is_rederived(given) and policy is None:
        given = given.program
    elif isinstance(given, Run):
        policy, given = policy or given.policy, given.source
    chosen = None if policy is None else to_policy(policy)
    found = resolve(given, mcpu, mattr, options | Options(llc=llc), runs_pass=chosen is not None, is_one_side=True)
    name = _folder(given) or listed([source.name for source in found])
    details = [str(setting) for setting in (llc, mcpu, mattr, chosen) if setting]
    side = Side(chosen, options.get("function"))
    return found, side, f"{name} ({', '.join(details)})" if details else name


def _pairs(before: Inputs, old: list[Source], after: Inputs, new: list[Source]) -> list[Pair]:
    old_folder, new_folder = _folder(before), _folder(after)
    if old_folder and new_folder:
        return pairing.by_path(old_folder, old, new_folder, new)
    if old_folder or new_folder:
        raise WaitkitError("compare a folder with a folder, or a file with a file")
    return pairing.by_position(old, new)


def _folder(given: Inputs) -> str | None:
    return os.fspath(given) if isinstance(given, str | os.PathLike) and is_folder(given) else None


def _of_patch(path: Inputs, mcpu: str | None, options: Options, call: Call) -> Diff:
    from waitkit.formats.pasted import without_colour
    from waitkit.studies.diff.lit_tests import changes_in_patch

    if not isinstance(path, str | os.PathLike) or is_folder(path) or os.fspath(path).startswith("sample:"):
        raise WaitkitError("name two builds, or one with two policies or two compilers, or a patch")
    name = os.fspath(path)
    found = changes_in_patch(files.decode(without_colour(files.read_bytes(name))), name, mcpu, options.get("function"))
    if left_out := len(found.functions) - len(totals.comparable(found)):
        found.notes.append(f"the totals leave out new and deleted tests: {left_out:,} of the functions")
    return Diff(found, [("patch", name)], Assumptions(), call)
