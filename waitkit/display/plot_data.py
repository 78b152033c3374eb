"""The numbers behind the plots of cycles, corpora and comparisons."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import pandas as pd

from waitkit.display.profiles import by_counter
from waitkit.display.selection import Subject
from waitkit.formats.inputs import is_list
from waitkit.isa import waits
from waitkit.program.instruction import mnemonic
from waitkit.program.model import Program
from waitkit.program.tally import tally
from waitkit.studies.diff.effects import BLAMED, effect
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.text import counted, shared_start
from waitkit.support.verdicts import SAFE, Verdict, worst
from waitkit.timing.assumptions import assume
from waitkit.timing.simulation.timeline import Event, timeline
from waitkit.views.code.scene import Heading
from waitkit.views.code.words import clipped

MAX_BARS = 12
MAX_PAIRS = 16
METRICS = {
    "cycles": "modelled cycles per wave",
    "wait_cycles": "modelled cycles in waits",
    "barrier_cycles": "modelled cycles at barriers",
    "waits": "waits",
    "zero_waits": "waits for zero",
    "waits_in_loops": "waits in loops",
}
_KERNEL = ["file", "mcpu", "function"]

Sums = dict[tuple[object, str], float]


def wait_counts(program: Program) -> tuple[Counter[tuple[str, str]], Counter[str]]:
    """Waits by processor and counter, and instructions by processor."""
    found: Counter[tuple[str, str]] = Counter()
    instructions: Counter[str] = Counter()
    for function in program.functions:
        target = function.target
        instructions[target.mcpu] += tally(function, program.marks_are_meta).instructions
        found.update(
            (target.mcpu, target.counter_name(counter))
            for _, _, instruction in function.walk()
            for counter in instruction.wait or ()
        )
    return found, instructions


def corpus_density(counts: Iterable[tuple[Counter[tuple[str, str]], Counter[str]]]) -> pd.DataFrame:
    found: Counter[tuple[str, str]] = Counter()
    instructions: Counter[str] = Counter()
    for own_waits, own_instructions in counts:
        found += own_waits
        instructions += own_instructions
    rates: Sums = {(mcpu, name): 100 * number / instructions[mcpu] for (mcpu, name), number in found.items()}
    return by_counter(rates, [*sorted(instructions, key=lambda mcpu: (len(mcpu), mcpu))])


def _own_rows(subject: Subject, table: str) -> list[dict[str, Any]]:
    return [row for row in subject.modelled.rows(table) if row["function"] == subject.estimate.function.name]


def _names_of_lines(subject: Subject) -> dict[int | None, str]:
    """Each instruction in a few words, with its line in the user's file; a new wait has that of what follows it."""
    program, function = subject.modelled.program, subject.estimate.function
    names: dict[int | None, str] = {None: "sources of an access"}
    following = 0
    for _, line, instruction in reversed(list(function.walk())):
        number = program.source_map.input_line(line)
        following = number or following
        what = (
            waits.spell(instruction.wait, function.target)
            if instruction.wait
            else mnemonic(instruction, program.format == "asm")
        )
        names[line] = f"{clipped(what, 30)}, {'line' if number else 'before line'} {following}"
    return names


def stalls(subject: Subject, by: str) -> pd.DataFrame:
    """Stall cycles by cause and counter, the largest first, with the smallest causes in one last row."""
    columns = {"rule": "rule", "producer": "producer_line", "wait": "line"}
    if by not in columns:
        raise unknown("grouping", by, columns)
    names = _names_of_lines(subject)
    sums: Sums = defaultdict(float)
    for row in _own_rows(subject, "stalls"):
        cause = row.get(columns[by])
        sums[cause or "unexplained" if by == "rule" else names[cause], row["counter"]] += row["stall_cycles"]
    table = by_counter(sums, list(dict.fromkeys(cause for cause, _ in sums)))
    table = table.loc[table.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    if len(table) <= MAX_BARS:
        return table
    rest = table.iloc[MAX_BARS - 1 :]
    return pd.concat([table.iloc[: MAX_BARS - 1], rest.sum().to_frame(f"{len(rest):,} others").T])


def traced_stalls(subject: Subject) -> pd.DataFrame:
    """The waits that stall longest, in the trace or in the model."""
    rows, names = _own_rows(subject, "waits"), _names_of_lines(subject)
    if not subject.estimate.traced_waves:
        raise WaitkitError("there are no measured cycles to compare with: give a trace", subject.program.path)
    rows = sorted(rows, key=lambda row: -max(row["measured_stall_cycles"], row["stall_cycles"]))[:MAX_BARS]
    values = [(row["measured_stall_cycles"], row["stall_cycles"]) for row in rows]
    return pd.DataFrame(values, pd.Index([names[row["line"]] for row in rows]), ["measured", "modelled"])


def events(subject: Subject, start: float | None, end: float | None) -> tuple[pd.DataFrame, tuple[float, float]]:
    """The events that reach into a window of time, and the window."""
    table = pd.DataFrame(timeline(subject.estimate), columns=Event._fields)
    window = (start or 0.0, max([1.0, *table["end"]]) if end is None else end)
    if window[0] >= window[1]:
        raise WaitkitError(f"the timeline would start at cycle {window[0]:g} and end at {window[1]:g}")
    return table[(table["end"] > window[0]) & (table["start"] < window[1])], window


def validation_points(table: pd.DataFrame, of: str) -> pd.DataFrame:
    """Measured and modelled cycles, in series whose names carry their median error."""
    fitted = table[table["use"] == "fitted"]
    ours = ["measured", "modelled"] if of == "kernels" else ["loop_measured", "loop_modelled"]
    if of not in ("kernels", "loops"):
        raise unknown("comparison", of, ("kernels", "loops"))
    series = [("waitkit", fitted, ours)]
    if of == "loops":
        series.append(("llvm-mca \N{MULTIPLICATION SIGN} waves", fitted, ["loop_measured", "loop_mca_times_waves"]))
    points = []
    for name, rows, (measured, modelled) in series:
        pairs = rows[[measured, modelled]].dropna()
        errors = (pairs[modelled] / pairs[measured] - 1).abs().groupby(rows["family"]).median()
        label = f"{name}\nmedian error {errors.median():.0%} of {len(errors)} families"
        points += [(label, *pair) for pair in pairs.itertuples(index=False)]
    return pd.DataFrame(points, columns=["series", "measured", "modelled"])


def functions_of(result: Any, columns: Sequence[str], kinds: str) -> pd.DataFrame:
    """The `functions` table of a study, which may also be given itself, filtered as the user likes."""
    table = result if isinstance(result, pd.DataFrame) else getattr(result, "functions", None)
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table):
        raise WaitkitError(f"this plot needs the result of {kinds}, or its `functions` table")
    return table


def in_every_policy(table: pd.DataFrame, value: str, *keys: str) -> pd.DataFrame:
    """Sums are comparable only over the kernels that have a value under every policy."""
    known = table.dropna(subset=value)
    return known[
        known.groupby([*_KERNEL, *keys], dropna=False)["policy"].transform("nunique") == table["policy"].nunique()
    ]


def policy_cells(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The sum of a metric for each policy and processor, and its change against the first policy."""
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    table = in_every_policy(table, metric)
    rows = []
    for mcpu, part in table.groupby("mcpu", sort=False):
        totals = part.groupby("policy", sort=False)[metric].sum()
        for policy, own in part.groupby("policy", sort=False):
            base, total = totals.iloc[0], totals[str(policy)]
            change = total / base - 1 if base else None if total else 0.0
            is_unsure = metric == "cycles" and set(own["outcome"]) - {"same"} == {"inconclusive"}
            is_worse = _effects(policy_pairs(part, str(policy))).isin(BLAMED).any()
            rows.append((policy, mcpu, total, change, worst(own["verdict"]), is_unsure, is_worse))
    cells = pd.DataFrame(rows, columns=["policy", "mcpu", "value", "change", "verdict", "inconclusive", "is_worse"])
    return cells.astype({"change": float, "inconclusive": bool, "is_worse": bool})


def _effects(pairs: pd.DataFrame) -> "pd.Series[str]":
    rows = pairs[["verdict_before", "verdict_after", "outcome", "new_errors"]].itertuples(index=False)
    return pd.Series([effect(*row) for row in rows], pairs.index, str)


def policy_pairs(table: pd.DataFrame, after: str) -> pd.DataFrame:
    """A comparison's first policy and another, in the columns of a diff."""
    names = list(table["policy"].unique())
    if after not in names:
        raise unknown("policy", after, names)
    first, second = (table[table["policy"] == name] for name in (names[0], after))
    pairs = first.merge(second, on=_KERNEL, suffixes=("_before", "_after"))
    pairs["new_errors"] = pairs["errors_after"] - pairs["errors_before"] if "errors" in table else 0
    return pairs.rename(columns={f"{name}_after": name for name in ("outcome", "model", "assumptions")})


def _told_apart(names: Iterable[str], width: int = 34) -> dict[str, str]:
    """Short labels. Instances of a template share a long start, so theirs begin near the first difference."""
    alike = defaultdict(list)
    for name in names:
        alike[clipped(name, width)].append(name)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        start = max(0, len(shared_start(group)) - 8)
        labels |= {name: clipped(f"…{name[start:]}", width) if len(group) > 1 else label for name in group}
    alike = defaultdict(list)
    for name, label in labels.items():
        alike[label].append(name)
    for label, group in alike.items():  # instances of two templates may end alike
        start = max(0, len(shared_start(group)) - 2)
        labels |= {name: f"…{name[start : start + 8]}{label}" for name in group if len(group) > 1}
    return labels


def kernel_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Before and after of each kernel: the newly unsafe, the newly unproved, the mended, and then by size of change."""
    table = table.dropna(subset=["cycles_before", "cycles_after"]).reset_index(drop=True)
    names = table["function"].map(_told_apart(table["function"].unique()))
    if table["mcpu"].nunique() > 1:
        names = names + " " + table["mcpu"]
    if names.duplicated().any():
        stems = table["file"].map(lambda path: clipped(os.path.basename(path).removeprefix("sample:"), 24))
        names = names.where(~names.duplicated(keep=False), stems + ": " + names)
    before, after = table["cycles_before"], table["cycles_after"]
    changes = (table[f"cycles_{end}_after"] - table[f"cycles_{end}_before"] for end in ("low", "high"))
    ends = pd.concat([after, *(before + change for change in changes)], axis=1)
    pairs = pd.DataFrame({"name": names, "before": before, "after": after})
    pairs = pairs.assign(low=ends.min(axis=1), high=ends.max(axis=1), verdict=table["verdict_after"])
    pairs["inconclusive"] = table["outcome"] == "inconclusive"
    size = (pairs["after"] / pairs["before"] - 1).abs()
    effects = _effects(table)
    pairs = pairs.assign(size=size, is_worse=effects.isin(BLAMED))
    pairs = pairs.assign(is_broken=effects == "newly unsafe", is_mended=effects == "mended")
    has_new_verdict = pairs["is_worse"] | (table["verdict_before"] != pairs["verdict"])
    is_edited = table.filter(["changes", "code_changed", "changed_after"]).any(axis=1)  # of a diff, or a comparison
    pairs["is_changed"] = is_edited | has_new_verdict | (pairs["low"] != before) | (pairs["high"] != before)
    return pairs.sort_values(["is_broken", "is_worse", "is_mended", "size"], ascending=False, kind="stable")


def scope(table: pd.DataFrame) -> str:
    """What a sum over a comparison's rows covers on each processor: one function by name, or how many."""
    names = table["function"].unique()
    is_single = len(names) == 1 and len(table.drop_duplicates(_KERNEL)) == table["mcpu"].nunique()
    return clipped(names[0], 48) if is_single else _sum_over(table)


def _sum_over(table: pd.DataFrame) -> str:
    return f"sum over {counted(len(table.drop_duplicates(_KERNEL)), 'function')}"


def caveats(table: pd.DataFrame, is_modelled: bool) -> list[str]:
    """What a picture that is pasted elsewhere must still say."""
    facts = []
    if is_modelled and "model" in table:
        rough = table.loc[["uncalibrated" in str(model) for model in table["model"]], "mcpu"].unique()
        facts += [f"uncalibrated model: {', '.join(rough)}"] if len(rough) else []
    if "assumptions" in table and (assumed := list(filter(None, table["assumptions"].dropna().unique()))):
        facts.append(f"safe only assuming {'; '.join(assumed)}")
    return facts


def _with_verdict(name: str, verdict: Verdict) -> str:
    return name if verdict == SAFE else f"{name} ({verdict})"


def policy_sweep(table: pd.DataFrame, function: str | None) -> tuple[pd.DataFrame, Heading]:
    """The sum over a comparison's kernels at each scale, with a column for each policy."""
    if function is not None:
        if function not in set(table["function"]):
            raise unknown("function", function, table["function"].unique())
        table = table[table["function"] == function]
    table = in_every_policy(table, "cycles", "latency_scale")
    if table.empty:
        raise WaitkitError("no function has modelled cycles under every policy")
    lines = {
        _with_verdict(str(name), worst(own["verdict"])): own.groupby("latency_scale")["cycles"].sum()
        for name, own in table.groupby("policy", sort=False)
    }
    details = " · ".join([", ".join(table["mcpu"].unique()), *caveats(table, False)])
    scope_of_sum = scope(table) if table["mcpu"].nunique() == 1 else _sum_over(table)
    return pd.DataFrame(lines), Heading(f"Cycles against memory latency: {scope_of_sum}", details)


def subject_sweep(given: Any, function: str | None, scales: Sequence[float]) -> tuple[pd.DataFrame, Heading]:
    """A column for each subject, named by its key in a dict, or else by whatever sets it apart."""
    listed = list(given.values() if isinstance(given, dict) else given if is_list(given) else [given])
    subjects = [Subject(given, function) for given in listed]
    checked = sorted({assume(latency_scale=scale).latency_scale for scale in scales})
    if not subjects or not checked:
        raise WaitkitError("a sweep needs at least one program and one scale")
    facts = [
        (clipped(subject.function.name, 48), subject.function.target.mcpu, subject.policy, subject.model)
        for subject in subjects
    ]
    varies = [len(set(column)) > 1 for column in zip(*facts, strict=True)]
    names = [", ".join(compress(own, varies)) or own[2] for own in facts]
    lines: dict[str, list[float]] = {}
    for number, (name, subject) in enumerate(
        zip(given if isinstance(given, dict) else names, subjects, strict=True), 1
    ):
        label = _with_verdict(str(name), subject.verdict)
        lines[f"{label} #{number}" if label in lines else label] = [
            subject.estimate.cycles_at(scale) for scale in checked
        ]
    shared = [fact for fact, differs in zip(facts[0], varies, strict=True) if not differs]
    title = f"Cycles against memory latency: {'a line for each function' if varies[0] else shared.pop(0)}"
    return pd.DataFrame(lines, pd.Index(checked)), Heading(title, " · ".join(shared))
