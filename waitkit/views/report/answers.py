"""A report's first screen: what changed, whether anything is newly unsafe or mended, and who gains and loses most."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from waitkit.studies import totals
from waitkit.studies.diff.changes import NEW_TEST
from waitkit.studies.diff.results import Found, FunctionRow
from waitkit.studies.diff.sides import ONLY_ADDS, UNSAFE_AS_GIVEN
from waitkit.studies.measures import mean_percent
from waitkit.support.text import counted
from waitkit.views.code.words import clipped
from waitkit.views.report import headlines
from waitkit.views.report.words import Placed, file_of, key_of, percent, whereabouts

Tone = Literal["alarm", "doubt", "good", "plain"]  # the gravest first

_MAX_NAMED = 3
_MAX_POLICIES = 6
_QUESTIONS = ("What changed?", "Is anything newly unsafe, or mended?", "Who gains and loses most?")


class Name(NamedTuple):
    """A piece of a sentence that comes from the input."""

    text: str
    tooltip: str = ""


Line = list[str | Name]


class Answer(NamedTuple):
    question: str
    lead: str
    lines: list[Line]
    tone: Tone = "plain"


def of_change(found: Found, unread: int) -> list[Answer]:
    reading = _Reading(found)
    lead, tone = _safety([reading], unread)
    unread_line: list[Line] = (
        [[f"{counted(unread, 'input')} failed, and {'is' if unread == 1 else 'are'} left out."]] if unread else []
    )
    return [
        Answer(_QUESTIONS[0], reading.extent, [*reading.kinds_of_change(), *unread_line]),
        Answer(_QUESTIONS[1], lead, [*reading.new_verdicts(), *reading.old_verdicts(unread)], tone),
        Answer(_QUESTIONS[2], reading.total, [*reading.extremes(_MAX_NAMED), *reading.reservations()]),
    ]


def of_policies(changes: Mapping[str, Found], unread: int) -> list[Answer]:
    """Answer for each of several policies against one baseline."""
    readings = {name: _Reading(found) for name, found in changes.items()}
    changing = {name: reading for name, reading in readings.items() if reading.affected}
    lead, tone = _safety(list(readings.values()), unread)
    extents = {name: [reading.extent] for name, reading in changing.items()}
    verdicts = {
        name: line for name, reading in sorted(changing.items(), key=lambda item: not item[1].unsafe)
        if (line := _joined(list(reading.new_verdicts(most=1))))
    }  # fmt: skip
    cycles = {name: _joined([[f"{own.net}."], *own.extremes(1)]) for name, own in changing.items()}
    ranked = sorted((own.net_percent, name) for name, own in changing.items() if own.compared and not own.unsafe)
    best = f"Sums of modelled cycles: at best {percent(ranked[0][0])}" if ranked else "Nobody gains"
    return [
        Answer(
            _QUESTIONS[0],
            f"{len(changing):,} of {len(changes):,} policies change the code",
            [*_by_policy(extents), *_only_adds(changes.values())],
        ),
        Answer(_QUESTIONS[1], lead, [*_by_policy(verdicts), *_unsafe_inputs(changes.values())], tone),
        Answer(_QUESTIONS[2], best, _by_policy(cycles)),
    ]


def _only_adds(changes: Iterable[Found]) -> Iterator[Line]:
    if any(ONLY_ADDS in found.notes for found in changes):
        yield [f"Mind that {ONLY_ADDS}."]


def _unsafe_inputs(changes: Iterable[Found]) -> Iterator[Line]:
    """The pass mends assembly, so a safe output must not be taken for a safe file."""
    if notes := {note for found in changes for note in found.notes if UNSAFE_AS_GIVEN in note}:
        yield [f"Before the pass, {counted(len(notes), 'input')} {'is' if len(notes) == 1 else 'are'} unsafe as given."]


def _by_policy(lines: Mapping[str, Sequence[str | Name]]) -> list[Line]:
    named: list[Line] = [[Name(clipped(name, 48), name), ": ", *line] for name, line in lines.items()]
    rest = len(named) - _MAX_POLICIES
    return [*named[:_MAX_POLICIES], [f"and {rest:,} more"]] if rest > 0 else named


def _joined(lines: Sequence[Line], between: str = " ") -> Line:
    return [part for line in lines for part in (between, *line)][1:]


def _safety(readings: Sequence[_Reading], unread: int) -> tuple[str, Tone]:
    unsafe, unproved, mended = (
        len({key for reading in readings for key in getattr(reading, kind)})
        for kind in ("unsafe", "unproved", "mended")
    )
    parts = [f"{counted(unsafe, 'function')} newly unsafe" if unsafe else "No new error"]
    parts += [f"{unproved:,} newly not proved"] if unproved else []
    parts += [f"{counted(mended, 'function')} mended"] if mended else []
    parts += [f"{counted(unread, 'input')} left out"] if unread else []
    return "; ".join(parts), "alarm" if unsafe else "doubt" if unproved or unread else "good" if mended else "plain"


class _Reading:
    """The facts of one diff, in sentences."""

    def __init__(self, found: Found) -> None:
        self._found = found
        rows = found.functions
        self.affected = [row for row in rows if totals.is_affected(row)]
        self.compared = totals.of_equal_work(row for row in rows if row.outcome)
        self.net_percent = totals.metrics(self.compared)[0].net_percent if self.compared else 0.0
        errors = [row for row in found.hazards if row.severity == "error"]
        self.unsafe = _by_key([*errors, *(row for row in rows if row.effect == "newly unsafe")])
        doubted = _by_key([*found.hazards, *found.gaps, *(row for row in rows if row.effect == "newly unproved")])
        self.unproved = {key: row for key, row in doubted.items() if key not in self.unsafe}
        self.mended = _by_key([row for row in rows if row.effect == "mended"])
        self._namesakes = Counter(row.function for row in rows)

    @property
    def extent(self) -> str:
        found = self._found
        functions = f"{len(self.affected):,} of {counted(len(found.functions), 'function')}"
        if len(found.functions) == 1 and found.changes:
            return f"{counted(len(found.changes), 'wait')} in one function"
        if not self.affected:
            return f"Nothing in {counted(len(found.functions), 'function')}"
        return f"{counted(len(found.changes), 'wait')} in {functions}" if found.changes else functions

    def kinds_of_change(self) -> Iterator[Line]:
        found = self._found
        if found.changes:
            yield from self._changed_waits()
        elif self.affected:
            old, new = (sum(row.waits_before for row in self.affected), sum(row.waits_after for row in self.affected))
            yield [f"Their waits go from {old:,} to {new:,}." if old != new else "The number of waits stays the same."]
        if other := sum(row.code_changed for row in self.affected):
            yield [f"Other code, or its order, differs in {counted(other, 'function')}."]
        if moved := sum(row.waves_per_simd_before != row.waves_per_simd_after for row in self.affected):
            yield [f"Occupancy differs in {moved:,}."]
        yield from _only_adds([found])
        if found.unmatched:
            yield [f"One side alone has {counted(len(found.unmatched), 'more function')}."]

    def _changed_waits(self) -> Iterator[Line]:
        changes, cause = self._found.changes, totals.causes(self._found)[0]
        is_only_cause, is_from_test = cause.changes == len(changes), cause.cycles is None
        if is_from_test or not is_only_cause:
            kinds = Counter(row.change for row in changes)
            yield [", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()) + "."]
        if in_new_tests := sum(row.rule == NEW_TEST for row in changes):
            yield [f"New tests hold {in_new_tests:,} of them."]
        if not is_from_test:
            opening = "" if is_only_cause else "The largest effect on stalls: "
            line: Line = [f"{opening}{cause.changes:,} {cause.change} on ", Name(cause.counter)]
            line += [", by the rule ", Name(clipped(cause.rule, 48))]
            line += [", before ", Name(cause.consumer)] if cause.consumer else []
            yield [*line, "."]

    def new_verdicts(self, most: int = _MAX_NAMED) -> Iterator[Line]:
        for words, rows in (
            ("Newly unsafe", self.unsafe),
            ("Newly not proved", self.unproved),
            ("Mended", self.mended),
        ):
            if rows:
                yield [f"{words}: ", *self._names(list(rows.values()), most), "."]

    def old_verdicts(self, unread: int) -> Iterator[Line]:
        found = self._found
        if gone := sum(key_of(row) not in self.mended for row in found.fixed):
            yield [f"Gone from {'other' if self.mended else 'the'} functions: {counted(gone, 'old hazard')}."]
        if still := [row for row in found.functions if row.effect == "still unsafe"]:
            yield ["Unsafe without this change too: ", *self._names(still, _MAX_NAMED), "."]
        if verdict := headlines.verdict_after(found, unread):
            yield [f"The new side is {verdict}."]
        yield from _unsafe_inputs([found])

    @property
    def total(self) -> str:
        if not self.compared:
            is_costed = any(row.outcome for row in self._found.functions)
            return "Not compared, as the work is unequal" if is_costed else "Not costed"
        name = "the sum of modelled cycles" if len(self.compared) > 1 else "modelled cycles"
        return f"{percent(self.net_percent)} in {name}{self._stain}"

    @property
    def net(self) -> str:
        return percent(self.net_percent) + self._stain if self.compared else self.total

    @property
    def _stain(self) -> str:
        return ", with newly unsafe code" if self.unsafe else ", with code newly not proved" if self.unproved else ""

    def extremes(self, most: int) -> Iterator[Line]:
        """Only code without a new error or doubt can gain."""
        ranked = sorted(self.compared, key=lambda row: row.change_percent or 0)
        groups = {
            "Gains most": [
                row for row in ranked if row.effect == "faster" or (row.effect, row.outcome) == ("mended", "faster")
            ],
            "Gains, though unsafe before and after": [row for row in ranked if _gains_with_old_error(row)][:1],
            "Loses most": [row for row in reversed(ranked) if _loses(row) and row.effect != "mended"],
            "The price of mending": [row for row in reversed(ranked) if _loses(row) and row.effect == "mended"],
        }
        for words, rows in groups.items():
            if rows:
                named: list[Line] = [[self._name(row), f" {percent(row.change_percent)}"] for row in rows[:most]]
                yield [f"{words}: ", *_joined(named, ", "), "."]

    def reservations(self) -> Iterator[Line]:
        changed = [row for row in self.compared if totals.is_affected(row)]
        if len(changed) > 1:
            mean = percent(mean_percent(row.change_percent or 0 for row in changed))
            yield [
                f"The sum is over {len(self.compared):,} functions; the mean of the {len(changed):,} changed is {mean}."
            ]
        if remarks := list(headlines.reservations(self._found)):
            yield [f"Caveats: {'; '.join(remarks)}."]

    def _name(self, row: Placed) -> Name:
        name = clipped(row.function or "", 40)
        is_ambiguous = not name or self._namesakes[row.function or ""] > 1
        return Name(f"{name} ({clipped(file_of(row), 44)})".lstrip() if is_ambiguous else name, whereabouts(row))

    def _names(self, rows: Sequence[Placed], most: int) -> Line:
        names = _joined([[self._name(row)] for row in rows[:most]], ", ")
        return names + ([f" and {len(rows) - most:,} more"] if len(rows) > most else [])


def _gains_with_old_error(row: FunctionRow) -> bool:
    return round(row.change_percent or 0, 2) < 0 and row.effect == "still unsafe"


def _loses(row: FunctionRow) -> bool:
    return round(row.change_percent or 0, 2) > 0 and row.outcome != "inconclusive"


def _by_key(rows: Sequence[Placed]) -> dict[object, Placed]:
    return {key_of(row): row for row in rows}
