"""A diff or a comparison in one line, with its verdict in the words that every table uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from waitkit.studies import totals
from waitkit.studies.diff.results import Found, FunctionRow
from waitkit.support.text import counted, listed
from waitkit.support.verdicts import NOT_PROVED, SAFE, UNSAFE, worst
from waitkit.views.report.words import percent

_MAX_NAMED = 5


def policy_verdict(row: totals.PolicyRow) -> str:
    """Return the verdict on a policy's output, with the number of functions that it is due to."""
    functions = row.unsafe or row.not_proved
    where = f" in {counted(functions, 'function')}" if functions else ""
    return row.verdict + where + totals.assuming(row.assumptions)


def headline(found: Found, unread: int = 0) -> str:
    rows = found.functions
    parts = [counted(len(new), noun) for new, noun in ((found.hazards, "new hazard"), (found.gaps, "new gap")) if new]
    if broken := [row.function for row in rows if row.verdict_after == UNSAFE != row.verdict_before]:
        parts.append(f"made unsafe: {listed(broken, _MAX_NAMED)}")
    parts.append(f"{sum(map(totals.is_affected, rows)):,} of {counted(len(rows), 'function')} affected")
    parts.append(counted(len(found.changes), "changed wait"))
    parts += _cycles(found)
    if found.unmatched:
        parts.append(f"{len(found.unmatched):,} on one side only")
    if fixed := sum(row.safe_after and not row.safe_before for row in rows):
        parts.append(f"{counted(fixed, 'function')} made safe")
    if unread:
        parts.append(f"{unread:,} not read")
    if verdict := _verdict(found, unread):
        policies = _policies(found)
        parts.append(f"after{policies and f', as the output of policy {policies}'}: {verdict}")
    return "; ".join(parts)


def _cycles(found: Found) -> Iterator[str]:
    costed = [row for row in found.functions if row.outcome]
    if not costed:
        yield from ["not costed"] if found.functions else []
        return
    compared = totals.of_equal_work(costed)
    left_out = len(costed) - len(compared)
    if compared:
        change = f"modelled cycles {percent(totals.metrics(compared)[0].net_percent)}"
        if any("uncalibrated" in (row.model or "") for row in compared):
            change += " (uncalibrated model)"
        yield f"{change} without the {left_out:,} of unequal work" if left_out else change
    else:
        yield "cycles not compared, as the work is unequal"
    yield from _conditions(costed)
    if moved := sum(row.waves_per_simd_before != row.waves_per_simd_after for row in costed):
        yield f"occupancy changed in {moved:,}"


def _conditions(rows: Sequence[FunctionRow]) -> Iterator[str]:
    if unsure := sum(row.outcome == "inconclusive" for row in rows):
        yield f"{unsure:,} inconclusive"
    for words, count in Counter(row.condition for row in rows if row.condition).items():
        yield f"{count:,} {words}"


def reservations(found: Found) -> Iterator[str]:
    """Yield in brief what keeps a reader from taking the changes in cycles at face value."""
    costed = [row for row in found.functions if row.outcome]
    if unsure := sum(row.outcome == "inconclusive" for row in costed):
        yield f"{unsure:,} inconclusive"
    conditions = Counter(row.condition for row in costed if row.condition and row.outcome != "inconclusive")
    if len(conditions) > 1:
        yield f"{conditions.total():,} depend on where the data is or how fast memory is"
    else:
        yield from (f"{count:,} {words}" for words, count in conditions.items())
    if unequal := len(costed) - len(totals.of_equal_work(costed)):
        yield f"{unequal:,} left out for unequal work"
    if rough := [row.mcpu or "" for row in costed if "uncalibrated" in (row.model or "")]:
        yield f"uncalibrated model of {listed(rough, _MAX_NAMED)}"


def verdict_after(found: Found, unread: int) -> str:
    """Return the verdict on the whole new side, or nothing if it has no function."""
    verdict, policies = _verdict(found, unread), _policies(found)
    return f"{verdict}, as the output of policy {policies}" if verdict and policies else verdict


def _policies(found: Found) -> str:
    return " and ".join(dict.fromkeys(found.policies))


def _verdict(found: Found, unread: int) -> str:
    verdicts = found.verdicts_after
    if not verdicts:
        return ""
    assumed = totals.assuming(totals.all_assumptions(row.assumptions for row in found.functions))
    if worst(verdicts) == SAFE:
        return f"{NOT_PROVED if unread else SAFE}{assumed}"
    parts = []
    for verdict in (UNSAFE, NOT_PROVED):
        if number := verdicts.count(verdict):
            already = sum(row.verdict_before == row.verdict_after == verdict for row in found.functions)
            history = ", as before" if already == number else f", {already:,} of them as before" if already else ""
            parts.append(f"{verdict} in {counted(number, 'function')}{history}")
    return " and ".join(parts) + assumed
