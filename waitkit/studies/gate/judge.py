"""Sort each instruction at fault, and each gap, into accepted and new.

The gate counts instructions and not findings, and takes no fix for granted. So a second missing wait is new even where
it would join a known finding, or where the fix of a known finding would cover it.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from waitkit.checking.findings import folded
from waitkit.checking.report import Report
from waitkit.checking.rules import RULES
from waitkit.checking.unchecked import GAP_KINDS, Unchecked
from waitkit.studies.gate.baseline_file import Baseline, Entries, FileEntries, Kind, Known, Owner
from waitkit.studies.gate.by_comment import accepted_by_comments
from waitkit.studies.gate.by_count import accepted_by_count
from waitkit.studies.gate.evidence import Evidence
from waitkit.studies.gate.outcome import GAP, AcceptedRow, Means, Outcome, StaleRow
from waitkit.studies.gate.paths import Layout, Scope
from waitkit.studies.gate.places import Places
from waitkit.studies.gate.uses import Use
from waitkit.support.errors import unknown
from waitkit.support.paths import absolute

ASSUMPTION = "what is accepted is harmless"


def ignored_names(given: str | Iterable[str]) -> frozenset[str]:
    """Return the rules and kinds of gap that `given` names, singly or with commas between."""
    known = dict.fromkeys([*(rule.name for rule in RULES), *GAP_KINDS])
    names = [name.strip() for part in ([given] if isinstance(given, str) else given) for name in str(part).split(",")]
    for name in names:
        if name not in known:
            raise unknown("rule or kind of gap", name, known)
    return frozenset(names)


class Gate:
    """A baseline and the ignored rules, laid over the inputs of one run."""

    def __init__(
        self, evidence: Sequence[Evidence], baseline: Baseline, scope: Scope, ignored: Collection[str]
    ) -> None:
        self._inputs = [_Input(own, ignored, scope.is_narrowed) for own in evidence]
        by_path: dict[Path, list[_Input]] = defaultdict(list)
        for given in self._inputs:
            by_path[given.path].append(given)
        self._home = scope.home
        self.layout = layout = Layout(baseline, scope, by_path.keys(), lambda path: by_path[path][0].entries())
        self._gone: Entries = {}
        self._elsewhere: Entries = {}  # about files, processors and functions that this run does not check
        for owner, entries in baseline.entries.items():
            holders = [given for given in by_path.get(layout.path_of[owner.file], ()) if given.covers(owner)]
            for given in holders:
                given.known[owner.mcpu, owner.function] = entries
            if not holders:
                (self._gone if layout.is_gone(owner.file) else self._elsewhere)[owner] = entries
        self.is_about_other_files = bool(layout.path_of) and all(map(layout.is_missing, layout.path_of))
        self.has_no_input = bool(baseline.entries) and not any(given.known for given in self._inputs)

    def judge(self) -> Outcome:
        outcome = Outcome([], [], [])
        for given in self._inputs:
            given.judge(outcome)
        for owner, entries in self._gone.items():
            outcome.stale.extend(_stale(owner.file, owner.function, kind, entries[kind].total) for kind in entries)
        return outcome

    def accept_all(self) -> Baseline:
        """Make all that is left known, and return it with the old entries about code that this run does not check."""
        found = {
            (self.layout.path_of[owner.file], owner.mcpu, owner.function): entries
            for owner, entries in self._elsewhere.items()
        }
        self._gone = {}
        for given in self._inputs:
            given.known = given.entries()
            found |= {(given.path, *owner): entries for owner, entries in given.known.items()}
        root = os.path.commonpath([self.layout.root, *(path.parent for path, _, _ in found)])
        named = {
            Owner(path.relative_to(root).as_posix(), mcpu, function): entries
            for (path, mcpu, function), entries in found.items()
        }
        return Baseline(named, Path(os.path.relpath(os.path.realpath(root), self._home)).as_posix())


class _Input:
    """One checked program, with the entries of the baseline that are about it."""

    def __init__(self, evidence: Evidence, ignored: Collection[str], is_narrowed: bool) -> None:
        self.report = evidence.report
        self.path = absolute(self.report.label or self.report.path)
        self.known: FileEntries = {}
        self._outlines = evidence.outlines
        self._uses, self._ignored, self._is_narrowed = evidence.uses, ignored, is_narrowed
        by_comments, self._idle_comments = accepted_by_comments(evidence.comments, self._uses)
        self._accepted: dict[int, Means] = dict.fromkeys(by_comments, "comment")  # by index into the uses
        for index, use in enumerate(self._uses):
            if use.finding.rule in ignored:
                self._accepted.setdefault(index, "ignore")

    def covers(self, owner: Owner) -> bool:
        """Whether this input would have what the entries of `owner`, which is in its file, describe."""
        processors = self.report.mcpu
        if self._is_narrowed and owner.function:
            return processors.get(owner.function) == owner.mcpu
        return not owner.mcpu or owner.mcpu in processors.values()

    def entries(self) -> FileEntries:
        """Return the entries that would accept all that no comment and no ignored rule does."""
        found: FileEntries = defaultdict(dict)
        for function, places, kind, indices in self._open_uses():
            weights = _weights(self._uses[index] for index in indices)
            at = tuple((places[position], weight) for position, weight in weights.items())
            found[self._owner(function)][kind] = Known(sum(weights.values()), at)
        for (holder, kind), gaps in self._open_gaps().items():
            found[self._owner(holder)][kind] = Known(sum(gap.places for gap in gaps))
        return dict(found)

    def judge(self, outcome: Outcome) -> None:
        """Add this input's report, and what it has accepted and stale, to `outcome`."""
        known, path = self._known_after_renaming(), self.report.path
        accepted = dict(self._accepted)
        gaps_by: dict[Unchecked, Means] = {
            gap: "ignore" for gap in self.report.checked.gaps if gap.kind in self._ignored
        }
        unused = {(owner, kind): entry.total for owner, entries in known.items() for kind, entry in entries.items()}
        for function, places, kind, indices in self._open_uses():
            if entry := known.get(self._owner(function), {}).get(kind):
                uses = [self._uses[index] for index in indices]
                chosen, unused[self._owner(function), kind] = _accepted_by(entry, uses, places)
                accepted |= {indices[at]: "baseline" for at in chosen}
        for (holder, kind), own in self._open_gaps().items():
            if (key := (self._owner(holder), kind)) in unused:
                unused[key] -= sum(gap.places for gap in own)
                gaps_by |= dict.fromkeys(own if unused[key] >= 0 else (), "baseline")

        outcome.reports.append(self._report_without(accepted, gaps_by))
        outcome.accepted.extend(self._accepted_rows(accepted, gaps_by))
        for (owner, kind), left in unused.items():
            if left > 0 and kind.rule not in self._ignored:
                outcome.stale.append(_stale(path, owner[1], kind, left))
        for comment in () if self._is_narrowed else self._idle_comments:
            line = self.report.source_map.reported_line(comment.line)
            source = self.report.source_map.source(comment.line)
            outcome.stale.append(StaleRow(path, None, line, comment.rule, None, None, None, 1, "comment", source))

    def _owner(self, function: str | None) -> tuple[str, str]:
        return (self.report.mcpu[function], function) if function else ("", "")

    def _open_uses(self) -> Iterator[tuple[str, Places, Kind, list[int]]]:
        """Yield the indices of the uses that nothing has accepted yet, by function and kind."""
        found: dict[str, dict[Kind, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, use in enumerate(self._uses):
            if index not in self._accepted:
                found[use.finding.function][use.kind].append(index)
        for function, kinds in found.items():
            places = Places(self._outlines[function])
            yield from ((function, places, kind, indices) for kind, indices in kinds.items())

    def _open_gaps(self) -> dict[tuple[str | None, Kind], list[Unchecked]]:
        found: dict[tuple[str | None, Kind], list[Unchecked]] = defaultdict(list)
        for gap in self.report.checked.gaps:
            if gap.kind not in self._ignored:
                found[gap.function, Kind(gap.kind, GAP)].append(gap)
        return found

    def _known_after_renaming(self) -> FileEntries:
        """The only function of a file is the same function under any name."""
        named = [owner for owner in self.known if owner[1]]
        if len(named) != 1 or len(self.report.mcpu) != 1:
            return self.known
        (function,) = self.report.mcpu
        return {self._owner(function) if owner[1] else owner: entries for owner, entries in self.known.items()}

    def _report_without(self, accepted: Collection[int], gaps: Collection[Unchecked]) -> Report:
        if not accepted and not gaps:
            return self.report
        checked = self.report.checked
        new = [use for index, use in enumerate(self._uses) if index not in accepted]
        # Masked uses are mostly echoes of a new error on their counter. They show once that is fixed or accepted.
        errors = [use.finding for use in new if not use.is_masked and use.finding.severity == "error"]
        failing = {(error.function, error.counter) for error in errors}
        new = [use for use in new if not use.is_masked or (use.finding.function, use.finding.counter) not in failing]
        # A note does not touch the verdict, so the verdict does not rest on accepting it.
        is_assumed = gaps or any(self._uses[index].finding.severity != "note" for index in accepted)
        unchecked = [item for item in checked.unchecked if item not in gaps]
        left = checked.narrowed([use.finding for use in new], unchecked, [ASSUMPTION] if is_assumed else [])
        excerpts = {use.finding.key: use.excerpts for use in new}
        return self.report._replace(checked=left, excerpts=[excerpts[finding.key] for finding in left.findings])

    def _accepted_rows(self, accepted: dict[int, Means], gaps: dict[Unchecked, Means]) -> Iterator[AcceptedRow]:
        path, source_map = self.report.label or self.report.path, self.report.source_map
        uses = [(self._uses[index], means) for index, means in sorted(accepted.items())]
        for means in dict.fromkeys(means for _, means in uses):
            own = [use for use, by in uses if by == means]
            reported = [use for use in own if not use.is_masked]
            for finding in folded(use.finding for use in reported or own):
                place = path, finding.function, source_map.reported_line(finding.line)
                what = finding.severity, finding.rule, finding.uses
                message = finding.message_with(source_map.reported_line)
                yield AcceptedRow(*place, *what, means, message, source_map.source(finding.line))
        for gap, means in gaps.items():
            line, source = gap.line and source_map.reported_line(gap.line), source_map.source(gap.line)
            yield AcceptedRow(path, gap.function, line, GAP, gap.kind, gap.places, means, gap.message, source)


def _weights(uses: Iterable[Use]) -> dict[int, int]:
    """Return the weight of each instruction at fault, by its position. A race may have several uses there."""
    weights: dict[int, int] = defaultdict(int)
    for use in uses:
        weights[use.position] += use.weight
    return weights


def _accepted_by(entry: Known, uses: list[Use], places: Places) -> tuple[list[int], int]:
    """Return the indices of the uses that an entry knows and that are no worse, and what it accepts beyond them."""
    if not entry.at:
        return accepted_by_count(entry, [use.finding for use in uses], [use.mark for use in uses])
    weights = _weights(uses)
    partners = places.paired([place for place, _ in entry.at], weights)
    left = {position: entry.at[known][1] for position, known in partners.items()}
    unused = entry.total - sum(min(weights[position], allowed) for position, allowed in left.items())
    accepted = []
    for index, use in enumerate(uses):
        if use.weight <= left.get(use.position, 0):
            left[use.position] -= use.weight
            accepted.append(index)
    return accepted, unused


def _stale(file: str, function: str, kind: Kind, unused: int) -> StaleRow:
    parts = (part or None for part in (kind.counter, kind.consumer, kind.producer))
    counter, consumer, producer = parts
    return StaleRow(file, function or None, None, kind.rule, counter, consumer, producer, unused, "baseline")
