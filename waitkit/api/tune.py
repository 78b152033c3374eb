"""`tune` and its result."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack

from waitkit.formats.inputs import Inputs, resolve
from waitkit.insertion.policy.options import spell
from waitkit.insertion.policy.policy import Policy
from waitkit.insertion.policy.policy import policy as to_policy
from waitkit.insertion.policy.presets import DEFAULT
from waitkit.studies.executors import FailureRow, failure_rows
from waitkit.studies.keywords import Keywords, split_keywords
from waitkit.studies.totals import assuming
from waitkit.studies.tuning.search import SEARCHED, Attempt, Search, search
from waitkit.studies.tuning.trials import Trial, Trials
from waitkit.support.errors import WaitkitError
from waitkit.support.files import FilePath
from waitkit.support.frames import frame
from waitkit.views.html import fragment

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.studies.executors import Workers

_ROWS_SHOWN = 8


class Tuning:
    """The best policy and all that was tried. It unpacks: `policy, tried = wk.tune(programs)`."""

    def __init__(self, start: Policy, result: Search) -> None:
        self.policy = result.best
        self.verdict = result.attempts[0].verdict  # on the output of `policy`
        self._start = start
        self._result = result

    @cached_property
    def tried(self) -> pd.DataFrame:
        """A row for each policy, the best first."""
        return frame(Attempt, self._result.attempts)

    @cached_property
    def functions(self) -> pd.DataFrame:
        """A row for each function under each policy."""
        return frame(Trial, self._result.trials).drop(columns=["waves_per_simd", "cycles_free", "doubts", "code"])

    @cached_property
    def failures(self) -> pd.DataFrame:
        return frame(FailureRow, failure_rows(self._result.failures))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.policy, self.tried))

    def __repr__(self) -> str:
        best, failures = self._result.attempts[0], len(self._result.failures)
        verdict = f"its output is {best.verdict}{assuming(best.assumptions)}"
        gain = f"{best.gain_percent:.2f}% fewer modelled cycles than {self._start.name} on average"
        tried = f"best of {len(self._result.attempts)}" + (f"; {failures} failed, see .failures" if failures else "")
        return f"<Tuning: {best.policy} ({verdict}), {gain}; {tried}>"

    def _repr_html_(self) -> str:
        """Most options change nothing in a given kernel, so only the first policy with each result is shown."""
        firsts: dict[object, tuple[str, Attempt]] = {}
        for policy, attempt in zip(self._result.policies, self._result.attempts, strict=True):
            result = attempt.gain_percent, attempt.gain_low_percent, attempt.gain_high_percent, attempt.verdict
            firsts.setdefault(result, (self._change_in_words(policy), attempt))
        attempts = list(firsts.values())[:_ROWS_SHOWN]
        return fragment("tables.html", "tuning", repr(self)[1:-1], self._start.name, attempts)

    def _change_in_words(self, policy: Policy) -> str:
        changes = policy.changes_from(self._start).items()
        return ", ".join(name if value is True else f"{name}={spell(value)}" for name, value in changes) or "none"


def tune(
    programs: Inputs,
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | FilePath = DEFAULT,
    options: Sequence[str] | None = None,
    tolerance_percent: float = 0.5,
    executor: Workers = None,
    **settings: Unpack[Keywords],
) -> Tuning:
    """Search `options`, from `policy`, for the fewest modelled cycles over the latency range.

    The result has no error, and no warning or gap that `policy` lacks. It makes no function more than
    `tolerance_percent` slower at any latency.
    By default they are the proved ways to wait less, and the parameters of the policy's rules.
    A declaration is used only if `policy` has it or `options` names it. `settings` are as for `cycles` and `load`.
    """
    if not isinstance(tolerance_percent, Real) or not float(tolerance_percent) >= 0:
        raise WaitkitError(f"tolerance_percent must be a number of at least 0, not {tolerance_percent!r}")
    assumptions, load_options = split_keywords(settings)
    start, job = to_policy(policy), Trials((), [assumptions])
    if options is None:
        options = [*SEARCHED, *start.parameters]
    names = [start.describe(name).name for name in ([options] if isinstance(options, str) else options)]
    result = search(
        resolve(programs, mcpu, mattr, load_options, runs_pass=True), start, names, job, tolerance_percent, executor
    )
    for failure in result.failures:
        print(failure, file=sys.stderr)
    return Tuning(start, result)
