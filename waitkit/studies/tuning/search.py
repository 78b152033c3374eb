"""Search the options for the policy with the fewest modelled cycles that is as well proved as the starting one.

The first round tries the starting policy, all proved options on top of it, and each change of one option from either.
Each later round tries the changes of one option from the best so far, until none is better.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean
from typing import TYPE_CHECKING, NamedTuple

from waitkit.formats.inputs import Source
from waitkit.insertion.policy.options import PROVED
from waitkit.insertion.policy.policy import Policy
from waitkit.studies.executors import map_inputs
from waitkit.studies.tuning.trials import Trial, Trials
from waitkit.support import verdicts
from waitkit.support.errors import WaitkitError
from waitkit.support.verdicts import SAFE, UNSAFE, Verdict

if TYPE_CHECKING:
    from waitkit.studies.executors import Workers

# Other options can drop a wait whose need the checker cannot see, or trade on what the cycle model leaves out.
SEARCHED = (*PROVED, "preheader_flush")

# A smaller gain is within the tolerance of the model's solver, and does not earn a change of policy.
_LEAST_GAIN_PERCENT = 0.02

_REJECTED = ("unproved", "unsafe")


class Attempt(NamedTuple):
    """Gains are geometric means against the starting policy, in percent of its modelled cycles."""

    policy: str
    round: int
    gain_percent: float  # over the functions and the three latencies
    gain_low_percent: float
    gain_nominal_percent: float
    gain_high_percent: float
    worst_percent: float  # the least gain of any function at any latency
    safe: bool
    verdict: Verdict
    assumptions: str
    outcome: str = ""  # best, no better, slows a function, unproved or unsafe


class Search(NamedTuple):
    best: Policy
    attempts: list[Attempt]  # the best first
    policies: list[Policy]  # of the attempts
    trials: list[Trial]
    failures: list[WaitkitError]


def gain_percent(pairs: Iterable[tuple[float, float]]) -> float:
    """Return the geometric mean of the gains, from pairs of cycles before and after."""
    return 100 * (1 - geometric_mean([after / before for before, after in pairs if before and after] or [1]))


def _attempt(round: int, base: list[Trial], trials: list[Trial]) -> Attempt:
    by_latency = [
        [(getattr(old, column), getattr(new, column)) for old, new in zip(base, trials, strict=True)]
        for column in ("cycles_low", "cycles", "cycles_high")
    ]
    pairs = [pair for column in by_latency for pair in column]
    low, nominal, high = map(gain_percent, by_latency)
    worst = min(gain_percent([pair]) for pair in pairs)
    assumptions = max((trial.assumptions for trial in trials), key=len)
    verdict = verdicts.worst(trial.verdict for trial in trials)
    gains = gain_percent(pairs), low, nominal, high, worst
    return Attempt(trials[0].policy, round, *gains, verdict == SAFE, verdict, assumptions)


def _is_as_proved(base: Trial, trial: Trial, keeps_guarantees: bool) -> bool:
    """Whether a function without errors is proved, or else is no worse than under the starting policy.

    A warning or a gap can hide a lost wait. So behind one, only an option that keeps every guarantee may change code.
    """
    if trial.verdict == SAFE:
        return True
    return base.verdict != SAFE and trial.doubts <= base.doubts and (keeps_guarantees or trial.code == base.code)


def _neighbours(policy: Policy, options: Sequence[str]) -> Iterator[Policy]:
    return (policy.with_options(**{name: value}) for name in options for value in policy.describe(name).values)


class _Tuner:
    def __init__(self, sources: list[Source], start: Policy, job: Trials, tolerance: float, executor: Workers) -> None:
        self._sources = sources
        self._start = start
        self._job = job
        self._tolerance = tolerance
        self._executor = executor
        self.rounds: dict[Policy, int] = {}
        self.trials: dict[int, list[Trial]] = {}  # by the index of their source
        self.failures: list[WaitkitError] = []

    def run(self, policies: Iterable[Policy]) -> bool:
        """Run one round of trials. Return False if there was nothing new to try, or it was interrupted."""
        new = [policy for policy in dict.fromkeys(policies) if policy not in self.rounds]
        if not new:
            return False
        indices = list(self.trials) if self.rounds else range(len(self._sources))
        job = self._job._replace(policies=new)
        items = [_Numbered(index, self._sources[index]) for index in indices]
        results, failures, interrupted = map_inputs(
            lambda item: (item.number, job.run(item.source)), items, self._executor
        )
        if interrupted and self.rounds:
            self.failures.append(WaitkitError("interrupted: the best policy so far is given"))
            return False
        # An input that fails in any round is left out of all, so that every policy is judged on the same code.
        self.trials = {index: self.trials.get(index, []) + trials for index, trials in results}
        self.failures += failures
        self.rounds |= dict.fromkeys(new, max(self.rounds.values(), default=0) + 1)
        return not interrupted

    def ranked(self) -> list[tuple[Policy, Attempt]]:
        by_policy = defaultdict(list)
        for trials in self.trials.values():
            for trial in trials:
                by_policy[trial.policy].append(trial)
        if not by_policy:
            raise self.failures[0] if self.failures else WaitkitError("there is no function to tune on")
        base = by_policy[self._start.name]
        attempts = {policy: _attempt(round, base, by_policy[policy.name]) for policy, round in self.rounds.items()}
        refusals = {
            policy: self._refusal(policy, attempt, base, by_policy[policy.name]) for policy, attempt in attempts.items()
        }
        allowed = [policy for policy, refusal in refusals.items() if not refusal]
        most = max((attempts[policy].gain_percent for policy in allowed), default=0.0)
        near = [policy for policy in allowed if attempts[policy].gain_percent >= most - _LEAST_GAIN_PERCENT]
        best = min(
            near,
            key=lambda policy: (len(policy.changes_from(self._start)), -attempts[policy].gain_percent),
            default=None,
        )
        ranked = []
        for policy, attempt in attempts.items():
            outcome = "best" if policy is best else refusals[policy] or "no better"
            ranked.append((policy, attempt._replace(outcome=outcome)))
        return sorted(
            ranked, key=lambda pair: (pair[0] is not best, pair[1].outcome in _REJECTED, -pair[1].gain_percent)
        )

    def _refusal(self, policy: Policy, attempt: Attempt, base: list[Trial], trials: list[Trial]) -> str:
        """Return the outcome that rules a policy out, or an empty string."""
        if attempt.verdict == UNSAFE:
            return "unsafe"
        keeps_guarantees = set(policy.changes_from(self._start)) <= set(SEARCHED)
        if not all(_is_as_proved(old, new, keeps_guarantees) for old, new in zip(base, trials, strict=True)):
            return "unproved"
        return "slows a function" if attempt.worst_percent < -self._tolerance else ""


class _Numbered(NamedTuple):
    """Two inputs may share a name."""

    number: int
    source: Source

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def size(self) -> int:
        return self.source.size

    def packed(self) -> _Numbered:
        return self._replace(source=self.source.packed())


def search(
    sources: list[Source], start: Policy, options: Sequence[str], job: Trials, tolerance: float, executor: Workers
) -> Search:
    """Search the options for the policy with the fewest modelled cycles.

    `job` says how to model an input. No function may be more than `tolerance` percent slower.
    """
    tuner = _Tuner(sources, start, job._replace(with_range=True), tolerance, executor)
    everything = start.with_options(**{name: True for name in options if name in PROVED})
    goes_on = tuner.run([start, everything, *_neighbours(start, options), *_neighbours(everything, options)])
    while goes_on:
        goes_on = tuner.run(_neighbours(tuner.ranked()[0][0], options))
    ranked = tuner.ranked()
    if ranked[0][1].outcome != "best":
        raise WaitkitError(
            f"no policy tried is free of errors, as well proved as {start.name} and within {tolerance:g}% of it"
        )
    trials = [trial for of_policy in tuner.trials.values() for trial in of_policy]
    return Search(
        ranked[0][0], [attempt for _, attempt in ranked], [policy for policy, _ in ranked], trials, tuner.failures
    )
