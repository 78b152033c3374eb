"""What the checker found, in words. A verdict is always that of the whole input."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from waitkit.api.check import Check, check
from waitkit.api.run import Run
from waitkit.checking.findings import Finding
from waitkit.checking.report import Report
from waitkit.checking.unchecked import Unchecked
from waitkit.display.say.reading import Reading, bullets, nothing, of_function, prose, records, said, table
from waitkit.display.say.runs import explanation, spelled
from waitkit.display.selection import Subject
from waitkit.studies.lds.rewriting import names_lds
from waitkit.support.errors import WaitkitError
from waitkit.support.text import and_more, counted, first_lines, listed
from waitkit.views.markdown import code

_WITH_A_RACE = "double-buffer.bad"
_WITHOUT_PADDING = "mfma-result.bad"
_MOST_ITEMS = 3
_MOST_EDITS = 6


def _report(checked: Check) -> Report:
    if checked.program is None:
        raise WaitkitError("this is said of one program: give the check of one input, not of many")
    return checked.reports[0]


def _scope(checked: Check) -> str:
    """Return the only function's name, or words for all of them."""
    names = list(_report(checked).checked.functions)
    return code(names[0]) if len(names) == 1 else f"the file of {counted(len(names), 'function')}"


def _after_the_pass(checked: Check) -> str:
    """Return words that keep a verdict on the pass's output from being taken for one on the input."""
    report = _report(checked)
    if not report.policy:
        return ""
    if report.given and checked.program and checked.program.format == "asm":
        return f"That is after the pass, which may add waits. As written it is **{report.given.checked.verdict}**."
    return "That is after the pass."


def _faults(checked: Check, rule: str | None = None) -> list[Finding]:
    """Return the errors and then the warnings, of one rule or of all."""
    result = _report(checked).checked
    return [finding for finding in (*result.errors, *result.warnings) if rule in (None, finding.rule)]


def _other_rules(checked: Check) -> list[str]:
    """Return the rule of each error and warning that is no race."""
    return [finding.rule for finding in _faults(checked) if finding.rule != "lds-race"]


def _lds_gaps(checked: Check) -> list[Unchecked]:
    return [gap for gap in _report(checked).checked.gaps if gap.kind.startswith("lds-")]


def _premises(checked: Check) -> list[Unchecked]:
    """Return what the proof of some function takes for granted, which makes no gap."""
    return [item for item in _report(checked).checked.unchecked if item.function and not item.is_gap]


def _listing(checked: Check, findings: Iterable[Finding], gaps: Iterable[Unchecked] = ()) -> str:
    report = _report(checked)
    items = [
        f"{finding.severity.capitalize()} at line {report.source_map.reported_line(finding.line)}"
        f" of {code(finding.function)}: {prose(report.sentence(finding))}."
        for finding in findings
    ]
    for gap in gaps:
        items.append(f"Not checked{f' in {code(gap.function)}' if gap.function else ''}: {prose(gap.message)}.")
    return bullets(first_lines(items, _MOST_ITEMS, "item"))


def verdict(checked: Check, *, instead: str | None = None) -> Reading:
    """The verdict on one input, with the first errors, warnings and gaps behind it.

    `instead` is the sample to point to if it is safe, as `NAME` or `NAME GFX`.
    """
    result = _report(checked).checked
    assuming = f", assuming {prose(' and '.join(checked.assumptions))}" if checked.assumptions else ""
    opening = f"The verdict on {_scope(checked)} is **{checked.verdict}**{assuming}"
    if checked.safe:
        premises = _listing(checked, (), _premises(checked))
        return nothing(
            f"{opening}, with no error, warning or gap.", _after_the_pass(checked), premises, instead=instead
        )
    return said(
        f"{opening}, with {counted(len(result.errors), 'error')}, {counted(len(result.warnings), 'warning')}",
        f"and {counted(sum(gap.places for gap in result.gaps), 'gap')}.",
        _after_the_pass(checked),
        _listing(checked, _faults(checked), result.gaps),
    )


def races(checked: Check) -> Reading:
    """The races in LDS of one input, or what the proof leaves open, or that it finds none."""
    found, gaps, scope = _faults(checked, "lds-race"), _lds_gaps(checked), _scope(checked)
    others = listed(map(code, _other_rules(checked)))
    sentences = (
        f"By all of the checker's rules, the verdict is **{checked.verdict}**.",
        f"Other rules that find something: {others}." if others else "",
        _after_the_pass(checked),
    )
    overall = said(*sentences).text
    if found:
        places = counted(len(found), "place")
        opening = f"The proof finds **a race in LDS at {places}** in {scope}."
        return said(opening, overall, _listing(checked, found, gaps), function=found[0].function)
    if gaps:
        opening = f"The proof **cannot decide** whether {scope} has a race in LDS."
        return said(opening, overall, _listing(checked, (), gaps), function=gaps[0].function)
    assert checked.program
    users = [function.name for function in checked.program.functions if names_lds(function)]
    if not users:
        return nothing(f"No instruction of {scope} uses LDS.", overall, instead=_WITH_A_RACE)
    premises = _listing(checked, (), _premises(checked))
    opening = f"The proof finds **no race in LDS** in {scope}{', but it does not check all' if premises else ''}."
    return nothing(opening, overall, premises, instead=_WITH_A_RACE, function=users[0])


def races_by_policy(checks: Mapping[str, Check]) -> Reading:
    """Which policies let the waves of one input race, from the check of each policy's output."""
    rows = [
        {
            "policy": name,
            "verdict": checked.verdict,
            "races": len(_faults(checked, "lds-race")),
            "LDS left open": any(item.kind.startswith("lds-") for item in _report(checked).checked.unchecked),
            "other findings": listed(_other_rules(checked)),
        }
        for name, checked in checks.items()
    ]
    racing = ", ".join(code(str(row["policy"])) for row in rows if row["races"])
    first = next(iter(checks.values()))
    opening = f"a race in LDS under **{racing}**" if racing else "no race in LDS under any of these policies"
    return said(f"In {_scope(first)}, the proof finds {opening}.", _after_the_pass(first), table(pd.DataFrame(rows)))


def wait_states(checked: Check) -> Reading:
    """The places of one input that lack padding."""
    found, scope = _faults(checked, "wait-state"), _scope(checked)
    if found:
        opening = f"Padding is missing at **{counted(len(found), 'place')}** in {scope}."
        return said(opening, _listing(checked, found), function=found[0].function)
    is_mir = checked.program is not None and checked.program.format == "mir"
    return nothing(
        f"No error or warning in {scope} is about wait states.",
        "MIR gets most of its padding from a later pass." if is_mir else "",
        instead=_WITHOUT_PADDING,
    )


def _edits(run: Run) -> list[str]:
    """Return what the pass put into assembly, in the order of the file."""
    waits = records(run.waits.query("origin != 'kept'"))
    padding = run.decisions.query("rule == 'wait-state' and action == 'inserted'")["input_line"].unique()
    edits = [(wait["input_line"], spelled(wait)) for wait in waits] + [(line, "padding") for line in padding]
    return [f"{what} at line {line}" for line, what in sorted(edits)]


def mended(run: Run) -> Reading:
    """What `insert` put into assembly, and the verdicts before and after."""
    after = check(run)
    scope, left = _scope(after), _listing(after, _faults(after), [*_report(after).checked.gaps, *_premises(after)])
    if run.source.format == "mir":
        opening = f"MIR has no waits to mend: the pass writes them all, and its output for {scope} is"
        return nothing(opening, f"**{after.verdict}**.", left, instead=_WITH_A_RACE)
    before, edits = check(run.source).verdict, _edits(run)
    outcome = f"stays **{before}**" if before == after.verdict else f"goes from {before} to **{after.verdict}**"
    lines = listed(map(str, run.missing_barriers))
    barriers = f"The pass adds no barrier, and one is missing before line {lines}." if lines else ""
    if not edits:
        opening = f"`insert` adds nothing to {scope}, and the verdict {outcome}."
        return nothing(opening, barriers, left, instead=_WITH_A_RACE)
    return said(f"In {scope}, `insert` puts {and_more(edits, _MOST_EDITS)}.", f"The verdict {outcome}.", barriers, left)


def lds_needs(run: Run, function: str | None = None) -> Reading:
    """Which barriers and counts of a function LDS needs, with the story of the first."""
    needs = run.lds_needs
    name = function or next(iter(needs["function"]), None) or Subject(run).function.name
    needs = of_function(needs, name)
    if needs.empty:
        opening = f"{code(name)} has no barrier, and no wait that may retire an access to LDS."
        return nothing(opening, instead=_WITH_A_RACE, function=name)
    if not needs["is_decided"].all():
        opening = f"The LDS of {code(name)} is not proved as it stands, so the proof cannot say what it needs."
        return nothing(opening, instead=_WITH_A_RACE, function=name)
    barriers, counts = needs[needs["counter"].isna()], needs[needs["counter"].notna()]
    higher = (counts["is_needed"] & (counts["weakest"] > counts["count"])).sum()
    needed, spare = needs[needs["is_needed"]], needs[~needs["is_needed"]]
    return said(
        f"In {code(name)}, LDS needs",
        f"**{barriers['is_needed'].sum()} of {counted(len(barriers), 'barrier instruction')}**,",
        f"and **{counts['is_needed'].sum()} of {counted(len(counts), 'count')}** that may retire an access to it.",
        f"For LDS alone, {higher} of those counts could be higher." if higher else "",
        f"Of the {len(spare)} that it does not need, {spare['may_order'].notna().sum()} may order other memory."
        if len(spare)
        else "",
        *(explanation(run, line) for line in needed["input_line"].dropna().head(1)),
        function=name,
    )


def _group(group: dict[Any, Any]) -> str:
    example = code(f"{group['file']}:{group['line']}")
    return (
        f"{counted(group['count'], group['severity'])} of the rule {code(group['rule'])}"
        f" in {counted(group['files'], 'file')}, such as {example} in {code(group['function'])}"
    )


def groups(checked: Check) -> Reading:
    """How the errors and warnings of many inputs fall into causes."""
    causes = checked.groups.query("severity != 'note'")
    files = counted(len(checked.reports), "file")
    unread = f"{counted(len(checked.unreadable), 'file')} could not be read." if checked.unreadable else ""
    if causes.empty:
        return said(f"There is no error or warning in {files}, and the verdict is **{checked.verdict}**.", unread)
    return said(
        f"Summed over {files}, errors and warnings number {causes['count'].sum():,},",
        f"in **{counted(len(causes), 'group')}**. The largest is {_group(records(causes.nlargest(1, 'count'))[0])}.",
        unread,
    )
