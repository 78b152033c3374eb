"""How far the cycle model is from hardware, in words. The published figures come from the bundled data."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from waitkit.api.cycles import Cycles
from waitkit.display.say.costs import function_row
from waitkit.display.say.reading import Reading, nothing, percent, records, said, table
from waitkit.studies import measures
from waitkit.studies.validation import CLEAR_CHANGE, headline
from waitkit.support.text import counted
from waitkit.views.markdown import code


class _Goal(NamedTuple):
    """A limit on a measure of `headline`. With `of`, the limit is a multiple of that other measure."""

    holds: Callable[[float, float], bool]
    limit: float
    words: str
    of: str | None = None

    def judged(self, measure: str, scores: pd.Series) -> str:
        if pd.isna(scores[measure]):
            return ""
        limit = self.limit * (scores[self.of] if self.of else 1)
        return ", met" if self.holds(scores[measure], limit) else ", MISSED"


_GOALS = {
    "median error on whole kernels": _Goal(operator.le, 0.15, "at most 15%"),
    "median error on those loops": _Goal(
        operator.le, 0.5, "half of the next row", "that of llvm-mca times waves per SIMD"
    ),
    "share within the range": _Goal(operator.ge, 0.8, "at least 80%"),
    "median of high over low": _Goal(operator.le, 2, "at most 2"),
    "share with the costliest wait in the top three": _Goal(operator.ge, 0.8, "at least 80%"),
    "those with the right sign": _Goal(operator.ge, 1, "all", "pairs that changed by over 5%"),
    "median error of their ratio": _Goal(operator.le, 0.04, "at most 4%"),
    "largest gain that did not come": _Goal(operator.le, 0.1, "at most 10%"),
    "worst error of an anchored total": _Goal(operator.le, 0.06, "at most 6%"),
}
_WORDS_OF_FRACTIONS = ("error", "share", "gain", "that of")
_MOST_WRONG_STEPS = 1


def _score(measure: str, scores: pd.Series) -> str:
    if pd.isna(value := scores[measure]):
        return ""
    shown = f"{value:.0%}" if any(word in measure for word in _WORDS_OF_FRACTIONS) else f"{value:.3g}"
    return shown + (_GOALS[measure].judged(measure, scores) if measure in _GOALS else "")


def goals(traces: pd.DataFrame, traced_pairs: pd.DataFrame) -> Reading:
    """The model's scores on `published()` and `published_pairs()`, each beside its goal."""
    scores = headline(traces, traced_pairs).set_index("measure")
    shown = pd.DataFrame({use: [_score(measure, scores[use]) for measure in scores.index] for use in scores})
    shown.insert(0, "measure", scores.index)
    shown["goal"] = [_GOALS[measure].words if measure in _GOALS else "" for measure in scores.index]
    left_out = scores["left_out_of_the_fit"]
    missed = shown["left_out_of_the_fit"].str.endswith("MISSED").sum()
    return said(
        f"Over {left_out['families']:.0f} families of kernels, each left out of the fit and counted once,",
        f"the median error is **{left_out['median error on whole kernels']:.0%}**.",
        f"The worst on one trace is {left_out['worst error on whole kernels']:.0%}.",
        f"The model misses **{missed} of its {len(_GOALS)} goals**.",
        table(shown),
    )


def pairs(traced_pairs: pd.DataFrame) -> Reading:
    """What the model made of the rows of `published_pairs()` that differ in their waits alone."""
    rows = records(traced_pairs.query("kind == 'waits'"))
    if not rows:
        return said("No traced pair differs in its waits alone.")

    def changes(column: str) -> str:
        return ", ".join(percent(measures.percent(1, row[column])) for row in rows)

    false = sum(min(row["measured_ratio"], 1) - row["modelled_ratio"] > CLEAR_CHANGE for row in rows)
    return said(
        f"Of {counted(len(traced_pairs), 'pair')}, {len(rows)} differ in their waits alone.",
        f"Their cycles change by {changes('measured_ratio')} on the GPU, by {changes('modelled_ratio')} in the model,",
        f"and by {changes('anchored_ratio')} with an anchor.",
        f"In **{false} of the {len(rows)}**, the model promises over {CLEAR_CHANGE:.0%} more gain than the GPU gives.",
    )


def sgemm(versions: pd.DataFrame) -> Reading:
    """Whether the model puts the rows of `published_sgemm()` in their measured order."""
    times = versions[["measured_ms", "modelled_ms"]]
    is_faster = times.diff().iloc[1:] < 0
    wrong = int((is_faster["measured_ms"] != is_faster["modelled_ms"]).sum())
    speedup = times.iloc[0] / times.iloc[-1]
    return said(
        f"The model gets **{len(is_faster) - wrong} of these {counted(len(is_faster), 'step')}** the right way round,",
        f"which {'meets' if wrong <= _MOST_WRONG_STEPS else 'misses'} the goal of at most {_MOST_WRONG_STEPS} wrong.",
        f"From the first version to the last, the kernel gets {speedup['measured_ms']:.2f} times as fast on the GPU,",
        f"and {speedup['modelled_ms']:.2f} times in the model.",
    )


def measured(cost: Cycles, function: str | None = None) -> Reading:
    """A function's modelled cycles beside those that its trace measured, or else beside the model's own range."""
    row = function_row(cost, function)
    name = row["function"]
    modelled = (
        f"One wave of {code(name)} lives for **{row['cycles']:,.0f} modelled cycles**"
        f" ({row['cycles_low']:,.0f} to {row['cycles_high']:,.0f}), by the model {code(row['model'])}."
    )
    if pd.isna(traced := row.get("measured_cycles", float("nan"))):
        return nothing(modelled, "The input has no measurement to hold that against.", instead=None, function=name)
    return said(
        modelled,
        f"The trace measured a mean of **{traced:,.0f}** over its waves, so the model is off by",
        f"{percent(measures.percent(traced, row['cycles']))}, and its range",
        f"{'holds' if row['cycles_low'] <= traced <= row['cycles_high'] else 'misses'} the measurement.",
        function=name,
    )
