"""Two builds of one file: how each becomes code, and which of their functions belong together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

from waitkit.checking.block_effects import Effects
from waitkit.formats.inputs import Source
from waitkit.insertion.policy.policy import Policy, policy
from waitkit.program.model import Function, Program
from waitkit.studies.diff.function_difference import FunctionDifference, Novelty, joined
from waitkit.studies.diff.novelty import new_gaps
from waitkit.studies.diff.results import Found, FunctionRow, UnmatchedRow, worth_drawing
from waitkit.studies.diff.sides import ONLY_ADDS, Build, code_of, errors_as_given, notes_on_lines
from waitkit.studies.diff.sketch import Sketch
from waitkit.support.errors import WaitkitError
from waitkit.support.files import FilePath
from waitkit.support.progress import tracked
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.block_names import usable_names
from waitkit.timing.estimate import Estimate, estimate


class Pair(NamedTuple):
    name: str
    before: Source | None
    after: Source | None

    @property
    def size(self) -> int:
        return sum(source.size for source in (self.before, self.after) if source)

    def packed(self) -> Pair:
        return Pair(self.name, self.before and self.before.packed(), self.after and self.after.packed())


class Side(NamedTuple):
    """How one side's files become code."""

    policy: Policy | None
    function: str | None
    llc: FilePath | None = None  # whose own pass runs, in place of a policy

    def load(self, source: Source) -> Program:
        try:
            program = source.load_whole()
        except WaitkitError as error:
            raise error.at(source.name) from None
        shared: dict[str, str] = {}  # most lines of a large file repeat, and one copy of each is enough
        program.lines[:] = map(shared.setdefault, program.lines, program.lines)
        return program


class Difference(NamedTuple):
    """The job for one pair of files."""

    before: Side
    after: Side
    assumptions: Assumptions
    is_only_input: bool
    sketches: bool = False  # whether to keep what CFGs are drawn from, which is too much to send for every file

    def run(self, pair: Pair) -> Found:
        found = Found()
        before, after = builds = self._builds(pair, found)
        programs = [build.program for build in builds if build]
        is_bundle = any("," in program.mcpu for program in programs)
        old, new = (self._functions(build, is_bundle) for build in builds)
        found.usable_names += [usable_names(program, self.assumptions) for program in programs]
        if self.is_only_input and self.before.function and not old and not new:
            programs[0].function(self.before.function)  # raises the error that suggests a name
        if after and new:
            wanted = {None, *(name.function for name in new)}
            items = after.report.checked.unchecked
            found.unchecked += dict.fromkeys(item.message for item in items if item.function in wanted)
            _add_gaps_of_file(found, pair.name, before, after)
            found.notes += notes_on_lines(after.source)
            if before and before.policy and before.policy != after.policy and after.program.format == "asm":
                found.notes.append(ONLY_ADDS)
            if after.policy:
                found.policies.append(after.policy.name)
                found.notes += errors_as_given(after.source) if before is None or before.policy else []
        if before and after:
            old_models, new_models = self._models(before, old), self._models(after, new)
            matches = [(name, name) for name in old_models if name in new_models]
            if self.is_only_input and len(old_models) == len(new_models) == 1:
                matches = list(zip(old_models, new_models, strict=True))  # lone functions match whatever their names
            compared = []
            for old_name, new_name in tracked(matches, "comparing"):
                models = old_models.pop(old_name), new_models.pop(new_name)  # so that each is freed once it has served
                difference = FunctionDifference(pair.name, (before, after), *models)
                compared.append(difference.compared())
                if self.sketches:
                    _keep_sketch(found, compared[-1].found.functions[0], difference)
                del old[old_name], new[new_name]
            found = Found([found, joined(compared)])
            # Only now is it known which functions do unequal work, and so have no change in percent.
            settled = {(row.mcpu, row.function): row for row in found.functions}
            found.sketches = [(settled[row.mcpu, row.function], sketch) for row, sketch in found.sketches]
        _add_unmatched(found, pair.name, builds, list(old.values()), list(new.values()))
        return found

    def _builds(self, pair: Pair, found: Found) -> tuple[Build | None, Build | None]:
        old = pair.before and self.before.load(pair.before)
        is_same_input = pair.before == pair.after
        is_shared = is_same_input and bool(self.before.policy) == bool(self.after.policy or self.after.llc)
        new = old if is_shared else pair.after and self.after.load(pair.after)
        effects = Effects()
        before, after = (
            Build(old, effects, self.before.policy) if old else None,
            Build(new, effects, self.after.policy, self.after.llc) if new else None,
        )
        if _await_the_pass(*filter(None, (before, after))):
            subject = "both sides were" if old and new else f"{pair.name} was"
            runs = "both" if old and new else "it"
            found.notes.append(f"{subject} MIR from before the pass, so it ran on {runs} with policy {policy()}")
            return Build(old, effects, policy()) if old else None, Build(new, effects, policy()) if new else None
        return before, after

    def _models(self, build: Build, functions: dict[_Name, Function]) -> dict[_Name, Estimate]:
        models = {model.function: model for model in estimate(build.program, self.assumptions)}
        return {name: models[function] for name, function in functions.items() if function in models}

    def _functions(self, build: Build | None, is_bundle: bool) -> dict[_Name, Function]:
        if build is None:
            return {}
        seen: Counter[tuple[str, str]] = Counter()
        functions = {}
        for function in build.program.functions:
            if function.blocks and self.before.function in (None, function.name):
                name = function.name, function.target.mcpu if is_bundle else ""
                functions[_Name(*name, seen[name])] = function
                seen[name] += 1
        return functions


def _keep_sketch(found: Found, row: FunctionRow, difference: FunctionDifference) -> None:
    """Keep a function's sketch for as long as it is among those worth drawing."""
    known = {id(own): sketch for own, sketch in found.sketches}
    rows = worth_drawing([*(own for own, _ in found.sketches), row])
    found.sketches = [(own, known.get(id(own)) or difference.sketch()) for own in rows]


def sketches_of(job: Difference, pairs: Sequence[Pair], found: Found) -> list[tuple[FunctionRow, Sketch]]:
    """Return the sketches of the functions worth drawing. A file that has changed or gone since then gives none."""
    if job.sketches:
        return found.sketches
    wanted, sketches = worth_drawing(found.functions), []
    for pair in pairs:
        if any(row.file == pair.name for row in wanted):
            with suppress(WaitkitError):
                sketches += job._replace(sketches=True).run(pair).sketches
    by_row = dict(sketches)
    return [(row, by_row[row]) for row in wanted if row in by_row]


def _await_the_pass(*builds: Build) -> bool:
    if any(build.policy or build.program.format != "mir" for build in builds):
        return False
    is_raw = [build.report.before_pass for build in builds]
    return any(is_raw) and all(raw or not build.has_waits for raw, build in zip(is_raw, builds, strict=True))


class _Name(NamedTuple):
    """What matches a function with its counterpart."""

    function: str
    mcpu: str  # empty unless a side is a bundle, which has a function once for each processor
    occurrence: int


def _add_gaps_of_file(found: Found, file: str, before: Build | None, after: Build) -> None:
    old_gaps = before.gaps_in(None) if before else []
    for gap in new_gaps(old_gaps, after.gaps_in(None)):
        found.gaps.append(after.gap_row((file, after.program.mcpu, None), gap))


def _add_unmatched(
    found: Found, file: str, builds: tuple[Build | None, Build | None], gone: list[Function], added: list[Function]
) -> None:
    """Check the functions that have no row. One that was renamed, or that no traced wave ran, keeps its old hazards."""
    before, after = builds
    for side, build, functions in (("before", before, gone), ("after", after, added)):
        if build:
            verdict_of = build.report.checked.verdict_of
            found.unmatched += [
                UnmatchedRow(file, function.name, side, verdict_of(function.name)) for function in functions
            ]
    if after and added:
        by_code = {_fingerprint(function): function for function in gone}
        by_name = {function.name: function for function in gone}
        for function in added:
            counterpart = by_name.pop(function.name, None) or by_code.pop(_fingerprint(function), None)
            Novelty(file, (before, after), counterpart, function).add_to(found)


def _fingerprint(function: Function) -> Hashable:
    return function.target.mcpu, *code_of(function).keys[0]
