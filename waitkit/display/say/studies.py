"""What a policy changes against another, in words."""

from __future__ import annotations

from typing import Any, NamedTuple

from waitkit.api.compare import Comparison
from waitkit.display.say.reading import Reading, bullets, nothing, of_function, percent, prose, records, said
from waitkit.studies import measures
from waitkit.studies.tuning.ablation import BOUND, REACH, Ablation
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.text import counted, listed
from waitkit.views.markdown import code


class _Pair(NamedTuple):
    """One function's rows of a comparison: under the baseline, and under another policy."""

    old: dict[Any, Any]
    new: dict[Any, Any]

    @property
    def weight(self) -> tuple[bool, bool, float, float]:
        """A change of verdict matters more than any change of cycles. Among equals, the longest function is shown."""
        is_rejudged = self.old["verdict"] != self.new["verdict"]
        return is_rejudged, self.new["changed"], abs(self.new["change_percent"]), self.old["cycles"]

    @property
    def subject(self) -> str:
        return f"{code(self.new['function'])} on {self.new['mcpu']}"

    @property
    def _lifetime(self) -> str:
        old, new = self
        if abs(new["cycles"] - old["cycles"]) <= measures.noise(old["cycles"]):
            return f"stays at about {new['cycles']:,.0f} modelled cycles"
        remarks = (
            f"**{percent(new['change_percent'])}**",
            "the sign flips within the model's range" if new["outcome"] == "inconclusive" else "",
            new["condition"],
            "the model is uncalibrated" if "uncalibrated" in new["model"] else "",
        )
        cycles = f"goes from {old['cycles']:,.0f} to {new['cycles']:,.0f} modelled cycles"
        return f"{cycles} ({'; '.join(filter(None, remarks))})"

    @property
    def effect(self) -> str:
        waits, verdicts = (_course(*(side[column] for side in self)) for column in ("waits", "verdict"))
        return (
            f"One wave's lifetime {self._lifetime}."
            f" The number of waits {waits}, and the verdict on the output {verdicts}."
        )


def _course(before: object, after: object) -> str:
    return f"stays {before}" if before == after else f"goes from {before} to **{after}**"


def _pairs(comparison: Comparison) -> dict[str, list[_Pair]]:
    """Return the pairs of each policy but the baseline."""
    baseline, *others = comparison.policies
    if not others or comparison.functions.empty:
        raise WaitkitError("there is no change to describe: compare at least two policies on a function")
    rows = {name: records(own) for name, own in comparison.functions.groupby("policy", sort=False)}
    return {name: [_Pair(*sides) for sides in zip(rows[baseline], rows[name], strict=True)] for name in others}


def _weightiest(pairs: list[_Pair]) -> _Pair:
    return max(pairs, key=lambda pair: pair.weight)


def _chosen(comparison: Comparison, policy: str | None) -> list[_Pair]:
    """Return the pairs of the policy that is named, or else of the one that matters most to some function."""
    by_policy = _pairs(comparison)
    if policy is None:
        return max(by_policy.values(), key=lambda pairs: _weightiest(pairs).weight)
    if policy not in by_policy:
        raise unknown("policy", policy, by_policy)
    return by_policy[policy]


def _scope(pairs: list[_Pair]) -> str:
    return pairs[0].subject if len(pairs) == 1 else f"any of the {len(pairs):,} functions"


def _effect(pairs: list[_Pair]) -> str:
    """Return what a policy does to the function that it affects most, and to all of them if there are several."""
    most = _weightiest(pairs)
    if len(pairs) == 1:
        return f"changes {most.subject}. {most.effect}"
    changed = sum(pair.new["changed"] for pair in pairs)
    mean = measures.mean_percent(pair.new["change_percent"] for pair in pairs)
    return (
        f"changes {changed:,} of {len(pairs):,} functions. Over all {len(pairs):,}, the geometric mean of the change"
        f" in cycles is {percent(mean)}. It matters most to {most.subject}. {most.effect}"
    )


def _notes(comparison: Comparison) -> str:
    """Return what keeps a result on assembly from being misread: the pass mends it, and can take no wait out."""
    return "".join(f"\n\nNote: {prose(note)}." for note in comparison.input_notes)


def change(comparison: Comparison, policy: str | None = None, *, instead: str | None = None) -> Reading:
    """What one policy does against the baseline. By default it is the one that matters most to some function.

    `instead` is the sample to point to if nothing changes, as `NAME` or `NAME GFX`.
    """
    pairs = _chosen(comparison, policy)
    old, new = _weightiest(pairs)
    opening, name, function = f"Against {code(old['policy'])},", new["policy"], new["function"]
    if new["changed"]:
        return said(opening, code(name), _effect(pairs), _notes(comparison), function=function, policy=name)
    who = f"{code(name)} changes nothing" if policy or len(comparison.policies) == 2 else "no policy changes anything"
    return nothing(
        opening, f"{who} in {_scope(pairs)}.", _notes(comparison), instead=instead, function=function, policy=name
    )


def policies(comparison: Comparison, *, instead: str | None = None) -> Reading:
    """What each policy does against the baseline. The reading's function and policy are those of `change`."""
    by_policy, most = _pairs(comparison), change(comparison, instead=instead)
    changing = {name: pairs for name, pairs in by_policy.items() if _weightiest(pairs).new["changed"]}
    if not changing:
        return most
    items = [f"{code(name)} {_effect(pairs)}" for name, pairs in changing.items()]
    if idle := [name for name in by_policy if name not in changing]:
        items.append(f"Nothing changes in {_scope(by_policy[idle[0]])} under {listed(map(code, idle))}.")
    baseline = code(next(iter(comparison.policies)))
    return said(f"Against {baseline}:", bullets(items), _notes(comparison), function=most.function, policy=most.policy)


def latency(comparison: Comparison, policy: str | None = None, *, instead: str | None = None) -> Reading:
    """Whether the change that `change` describes holds at other latencies of memory."""
    pair = _weightiest(_chosen(comparison, policy))
    old, new = pair
    if not new["changed"]:
        return change(comparison, policy, instead=instead)
    sweep = of_function(comparison.sweep(), new["function"])
    sweep = sweep[(sweep["file"] == new["file"]) & (sweep["mcpu"] == new["mcpu"])]
    before, after = (sweep.loc[sweep["policy"] == side["policy"], "cycles"] for side in pair)
    points = list(zip(before, after, strict=True))
    changes = [measures.percent(*point) for point in points]
    signs = {second > first for first, second in points if abs(second - first) > measures.noise(first)}
    if len(signs) == 1:
        conclusion = f"It is **never {'faster' if True in signs else 'slower'}** than {code(old['policy'])}."
    else:
        conclusion = "**The sign flips**, so the model cannot say which is faster." if signs else "That is no change."
    return said(
        f"At {sweep['latency_scale'].min():g} to {sweep['latency_scale'].max():g} times the model's memory latency,",
        f"{code(new['policy'])} changes one wave's lifetime in {pair.subject}",
        f"by {percent(min(changes))} to {percent(max(changes))}.",
        conclusion,
        _notes(comparison),
        function=new["function"],
        policy=new["policy"],
    )


def gains(study: Ablation) -> Reading:
    """What `tight` saves over the kernels of a study, and the bounds on what it could."""
    rows = {(row["change"], row["occupancy"]): row for row in records(study.alone())}
    own = rows["tight", "own"]
    lone = [row["gain_percent"] for key, row in rows.items() if key == ("tight", "1")]
    return said(
        f"As a geometric mean over {counted(own['kernels'], 'kernel')}, `tight` saves",
        f"**{own['gain_percent']:z.2f}%** of the modelled cycles.",
        f"Single kernels save from {own['least_percent']:z.2f}% to {own['most_percent']:z.2f}%.",
        "If no wait ever stalled, which no correct code achieves,",
        f"the mean would be {rows[BOUND, 'own']['gain_percent']:z.1f}%.",
        f"Moves within blocks alone could reach {rows[REACH, 'own']['gain_percent']:z.1f}%, by an optimistic estimate.",
        *(f"With one wave per SIMD, where no other wave hides a stall, `tight` saves {gain:z.2f}%." for gain in lone),
    )


def options(study: Ablation) -> Reading:
    """Which options of `tight` are worth proposing on the evidence of a study, and what each of the others did."""
    paying, items = study.paying_options(), []
    for row in records(study.proved_options()):
        name, kernels = code(row["change"]), counted(row["kernels"], "kernel")
        if not row["changed"]:
            items.append(f"{name} changes the cycles of none of the {kernels}.")
            continue
        best = records(study.ranked(row["change"]))[0]
        items.append(
            f"{name} **{'pays' if row['change'] in paying else 'does not pay'}**. It saves from"
            f" {row['least_percent']:z.2f}% to {row['most_percent']:z.2f}% over {kernels}, most in"
            f" {code(best['function'])} on {best['mcpu']}. Its worst verdict is {prose(row['verdict'])}."
        )
    return said(bullets(items))
