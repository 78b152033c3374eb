"""Several policies on one input. A function that two policies leave the same is simulated and checked once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from waitkit.checking.block_effects import Effects
from waitkit.checking.verify import verify
from waitkit.formats.inputs import Source
from waitkit.insertion.policy.policy import Policy
from waitkit.program.instruction import MARKS
from waitkit.program.model import Function, Program
from waitkit.studies.diff.novelty import doubts
from waitkit.studies.diff.sides import ONLY_ADDS, errors_as_given, notes_on_lines
from waitkit.studies.lds.rewriting import names_lds, rewrite
from waitkit.studies.measures import Measure, Outcome, condition, measure, outcome, percent
from waitkit.support.progress import tracked
from waitkit.support.verdicts import Verdict
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.block_names import BlockNames, usable_names
from waitkit.timing.estimate import Estimate, estimate
from waitkit.timing.notes import Summary, summary


class Key(NamedTuple):
    file: str
    mcpu: str
    function: str
    policy: str

    @property
    def place(self) -> tuple[str, str, str]:
        """The file, the processor and the function, which are the same under every policy."""
        return self.file, self.mcpu, self.function


class Standing(NamedTuple):
    """Against the first policy."""

    changed: bool
    change_percent: float
    outcome: Outcome
    condition: str = ""


class Entry(NamedTuple):
    key: Key
    measure: Measure
    standing: Standing


class Compared(NamedTuple):
    source: Hashable  # its key
    entries: list[Entry]
    summaries: list[Summary]
    unchecked: list[str]
    usable_names: BlockNames
    notes: list[str]


class SweepRow(NamedTuple):
    file: str
    mcpu: str
    function: str
    policy: str
    latency_scale: float
    cycles: float
    safe: bool
    verdict: Verdict
    assumptions: str


class _Result(NamedTuple):
    estimate: Estimate
    measure: Measure
    code: object
    unchecked: list[str]
    doubts: frozenset[Hashable]


class Comparison(NamedTuple):
    """The job for one input."""

    policies: Mapping[str, Policy]
    assumptions: Assumptions
    function: str | None
    is_only_input: bool

    def run(self, source: Source) -> Compared:
        entries, summaries = [], []
        baselines: dict[int, _Result] = {}
        unchecked: dict[str, None] = {}
        program = self._load(source)
        usable = usable_names(program, self.assumptions)
        for key, number, result in self._results(program, source):
            unchecked |= dict.fromkeys(result.unchecked)
            if number not in baselines:
                baselines[number], standing = result, Standing(False, 0.0, "baseline")
                summaries.append(summary(result.estimate))
            else:
                old, changed = baselines[number].measure, baselines[number].code != result.code
                change = percent(old.cycles, result.measure.cycles)
                changed = changed or bool(change)  # as when only a function that it calls has changed
                changed = changed or old.verdict != result.measure.verdict  # as when llc will pad it differently
                has_new_doubts = not result.doubts <= baselines[number].doubts
                judged = outcome(old, result.measure, changed, has_new_doubts)
                standing = Standing(changed, change, judged, condition(old, result.measure, result.estimate))
            entries.append(Entry(key, result.measure, standing))
        notes = errors_as_given(program) + notes_on_lines(program)
        notes += [ONLY_ADDS] if program.format == "asm" and len(self.policies) > 1 else []
        return Compared(source.key, entries, summaries, list(unchecked), usable, notes)

    def sweep(self, scales: Sequence[float], source: Source) -> list[SweepRow]:
        rows = []
        known: dict[Estimate, list[float]] = {}
        for key, _, (model, measured, *_) in self._results(self._load(source), source):
            if model not in known:
                known[model] = [model.cycles_at(scale) for scale in scales]
            points = zip(scales, known[model], strict=True)
            rows += [SweepRow(*key, *point, measured.safe, measured.verdict, measured.assumptions) for point in points]
        return rows

    def _load(self, source: Source) -> Program:
        program = source.load_whole()
        if self.function:
            program.function(self.function)
        return program

    def _results(self, program: Program, source: Source) -> Iterator[tuple[Key, int, _Result]]:
        chosen = self.function
        memo = _Memo(self.assumptions)
        for name, policy in tracked(self.policies.items(), "comparing", "policy"):
            for number, result in enumerate(memo.results(program, policy)):
                function = result.estimate.function
                if chosen in (None, function.name):
                    yield Key(source.shown_name, function.target.mcpu, function.name, name), number, result


class _Memo:
    """The results for one program, by the code that the pass gave."""

    def __init__(self, assumptions: Assumptions) -> None:
        self._assumptions = assumptions
        self._effects = Effects()
        self._programs: dict[object, list[_Result]] = {}
        self._functions: dict[object, _Result] = {}
        self._first: list[_Result] = []

    def results(self, source: Program, policy: Policy) -> list[_Result]:
        done = rewrite(source, policy)
        is_meta = done.marks_are_meta and any(
            opcode.name in MARKS for function in source.functions for opcode in function.opcodes
        )
        codes = tuple(
            # A wait counts by what it asks for, since presets spell the same one differently.
            tuple(
                tuple(
                    [
                        (instruction.opcode.name, *sorted(instruction.wait.items()))
                        if instruction.wait
                        else instruction.text
                        for instruction in code
                    ]
                )
                for code, _ in draft.blocks
            )
            for draft in done.drafts
            if draft.blocks
        )
        terms = (is_meta, done.assumptions)
        if (codes, terms) not in self._programs:
            self._programs[codes, terms] = self._measured(done.program, codes, terms)
        return self._programs[codes, terms]

    def _measured(self, program: Program, codes: Sequence[object], terms: object) -> list[_Result]:
        code_of = dict(zip((function for function in program.functions if function.blocks), codes, strict=True))
        alone, results = _apart(program), []
        for number, model in enumerate(tracked(estimate(program, self._assumptions), "modelling")):
            code = code_of[model.function]
            tied = (code_of[function] for function in program.tied.get(model.function, ()))
            key = (number, code, terms, *tied, *model.callees.values())
            if key not in self._functions:
                if self._first:
                    # The pass leaves the control flow alone.
                    model = model.with_routing(self._first[number].estimate.routing)
                checked = verify(alone[model.function], self._effects)
                unchecked = [item.message for item in checked.unchecked]
                doubted = doubts(checked, program, model.function.name)
                self._functions[key] = _Result(model, measure(model, checked), code, unchecked, doubted)
            results.append(self._functions[key])
        self._first = self._first or results
        return results


def _apart(program: Program) -> dict[Function, Program]:
    """Return each function as a program of its own, with those that are proved together with it."""
    before = program.unordered
    if before is None:
        alone = {
            function: program.replace(functions=program.tied.get(function, [function]))
            for function in program.functions
        }
    else:
        alone = {
            new: program.replace(functions=[new], unordered=before.replace(functions=[old]))
            for old, new in zip(before.functions, program.functions, strict=True)
        }
    return alone | {function: program.select(function.name) for function in _sharing_lds_across_calls(program)}


def _sharing_lds_across_calls(program: Program) -> list[Function]:
    """Return the functions whose verdict on LDS depends on the others: a kernel answers for the LDS of its callees.

    To keep the others in sight takes time for each of them, so it is done for these alone.
    """
    kernels = [function for function in program.functions if function.is_kernel]
    callees = [function for function in program.functions if kernels and not function.is_kernel and names_lds(function)]
    return callees + [kernel for kernel in kernels if kernel.calls]
