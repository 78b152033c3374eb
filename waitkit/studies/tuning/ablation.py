"""What each way to wait less gains alone, and what `tight` loses without it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from waitkit.formats.inputs import Inputs, Source, resolve
from waitkit.insertion.policy.options import ASSUMED, PROVED
from waitkit.insertion.policy.policy import Policy, policy
from waitkit.studies.executors import FailureRow, failure_rows, map_inputs
from waitkit.studies.lds.rewriting import rewrite
from waitkit.studies.tuning.reorder_bound import cycles_within_reach
from waitkit.studies.tuning.search import gain_percent
from waitkit.studies.tuning.trials import Trial, Trials
from waitkit.support.errors import WaitkitError
from waitkit.support.frames import frame
from waitkit.support.shown import as_result
from waitkit.support.verdicts import NOT_PROVED, Verdict, worst
from waitkit.timing.assumptions import assume
from waitkit.timing.estimate import estimate

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.studies.executors import Workers

BOUND = "all waits free"
REACH = "all work in reach"
WORTHWHILE = 0.5  # percent of a kernel's cycles


class KernelRow(NamedTuple):
    change: str  # an option, `tight`, `tight, declared` or one of the two bounds
    measure: str  # `alone`: added to `safe`. `left out`: what it adds to the rest of `tight`.
    occupancy: str  # in waves per SIMD, or `own`
    mcpu: str
    file: str
    function: str
    cycles_before: float
    cycles_after: float
    gain_percent: float
    safe: bool
    verdict: Verdict
    assumptions: str


def _contrasts() -> Iterator[tuple[str, str, Policy, Policy]]:
    safe, tight = policy("safe"), policy("tight")
    yield "tight", "alone", safe, tight
    yield "tight, declared", "alone", safe, tight.with_options(**dict.fromkeys(ASSUMED, True))
    for name in (*PROVED, *ASSUMED):
        yield name, "alone", safe, safe.with_options(**{name: True})
        yield name, "left out", tight.with_options(**{name: False}), tight.with_options(**{name: True})


class Ablation:
    """Gains in modelled cycles, of kernels only."""

    def __init__(self, trials: list[Trial], failures: list[WaitkitError]) -> None:
        self._by_policy: dict[str, list[Trial]] = {}
        for trial in trials:
            if trial.is_kernel:
                self._by_policy.setdefault(trial.policy, []).append(trial)
        if not self._by_policy:
            raise failures[0] if failures else WaitkitError("these inputs hold no kernel")
        self.failures = frame(FailureRow, failure_rows(failures))

    def _rows(self) -> Iterator[KernelRow]:
        for change, measure, before, after in _contrasts():
            for old, new in zip(self._by_policy[before.name], self._by_policy[after.name], strict=True):
                yield _row(change, measure, old, new)
        for old in self._by_policy["safe"]:
            yield _row(BOUND, "alone", old, old._replace(cycles=old.cycles_free or 0.0, safe=False, verdict=NOT_PROVED))
        for old, new in zip(self._by_policy["safe"], self._by_policy[REACH], strict=True):
            yield _row(REACH, "alone", old, new)

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """A row for each change, measure, occupancy and kernel."""
        return frame(KernelRow, self._rows())

    def summary(self, *keys: str) -> pd.DataFrame:
        """Return the geometric mean, the least and the greatest gain of each change and measure, also grouped by
        `keys`.
        """
        import pandas as pd

        columns = ["change", "measure", *keys]
        summary = pd.DataFrame(
            dict(zip(columns, key, strict=True))
            | {
                "gain_percent": gain_percent(zip(rows.cycles_before, rows.cycles_after, strict=True)),
                "least_percent": rows.gain_percent.min(),
                "most_percent": rows.gain_percent.max(),
                "kernels": len(rows),
                "changed": (rows.cycles_before != rows.cycles_after).sum(),
                "safe": rows.safe.all(),
                "verdict": worst(rows.verdict),
                "assumptions": max(rows.assumptions, key=len),
            }
            for key, rows in self.kernels.groupby(columns, sort=False)
        )
        return as_result(summary)

    def alone(self, *keys: str) -> pd.DataFrame:
        """Return the rows of `summary` for each change added to `safe`, by occupancy and `keys`."""
        return self.summary("occupancy", *keys).query("measure == 'alone'")

    def proved_options(self) -> pd.DataFrame:
        """Return the rows of `alone` for the options that need no declaration, at each kernel's own occupancy."""
        rows = self.alone()
        return rows[(rows["occupancy"] == "own") & rows["change"].isin(PROVED)]

    def paying_options(self) -> list[str]:
        """Return the proved options that are safe, save some kernel `WORTHWHILE` percent, and cost none as much."""
        rows = self.proved_options()
        pays = rows["safe"] & (rows["most_percent"] >= WORTHWHILE) & (rows["least_percent"] > -WORTHWHILE)
        return list(rows["change"][pays])

    def ranked(self, change: str) -> pd.DataFrame:
        """Return the rows of `kernels` for one change alone at their own occupancy, the greatest gain first."""
        rows = self.kernels.query("measure == 'alone' and occupancy == 'own'")
        return rows[rows["change"] == change].sort_values("gain_percent", ascending=False, kind="stable")

    def __repr__(self) -> str:
        return f"<Ablation of {len({(trial.file, trial.mcpu) for trial in self._by_policy['safe']})} inputs>"


def _row(change: str, measure: str, old: Trial, new: Trial) -> KernelRow:
    occupancy = "own" if new.waves_per_simd is None else f"{new.waves_per_simd:g}"
    cycles = old.cycles, new.cycles
    where = occupancy, new.mcpu, new.file, new.function
    return KernelRow(change, measure, *where, *cycles, gain_percent([cycles]), new.safe, new.verdict, new.assumptions)


def _with_reach(job: Trials, source: Source) -> list[Trial]:
    """Return the job's trials, and for each trial of `safe` the best cycles that moves within blocks could reach."""
    trials = job.run(source)
    program = source.load()
    output = rewrite(program, policy("safe")).program
    functions = {function.name: function for function in program.functions}
    estimates = [modelled for setting in job.settings for modelled in estimate(output, setting)]
    cycles = [cycles_within_reach(modelled, functions[modelled.function.name]) for modelled in estimates]
    baseline = [trial for trial in trials if trial.policy == "safe"]
    return trials + [
        trial._replace(policy=REACH, cycles=least, safe=False, verdict=NOT_PROVED)
        for trial, least in zip(baseline, cycles, strict=True)
    ]


def ablation(
    inputs: Inputs, mcpu: str | None = None, occupancies: Sequence[float | None] = (None,), executor: Workers = None
) -> Ablation:
    """Measure what each change of `tight` gains on these inputs.

    `occupancies` are in waves per SIMD; None is each kernel's own.
    """
    policies = list(dict.fromkeys(side for _, _, before, after in _contrasts() for side in (before, after)))
    job = Trials(policies, [assume(waves_per_simd=waves) for waves in occupancies], with_bound=True)
    results, failures, _ = map_inputs(partial(_with_reach, job), resolve(inputs, mcpu, runs_pass=True), executor)
    return Ablation([trial for trials in results for trial in trials], failures)
