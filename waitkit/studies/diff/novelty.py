"""Which findings and gaps of one build the other lacks. One that only moved is not new, but a second like it is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from waitkit.checking.findings import Finding
from waitkit.checking.unchecked import Unchecked
from waitkit.checking.verify import CheckResult
from waitkit.program.model import Program
from waitkit.studies.diff.alignment import Alignment
from waitkit.studies.diff.changes import Code


class Checked(NamedTuple):
    """One side of a function."""

    code: Code
    findings: Sequence[Finding]


def unshared_findings(before: Checked, after: Checked, alignment: Alignment) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that only the old side has, and those that only the new side has."""
    old, new = list(before.findings), list(after.findings)
    new_line = {before.code.lines[ours]: after.code.lines[theirs] for ours, theirs in alignment.partner.items()}
    aligned_lines = set(new_line.values())
    old_shapes, new_shapes = (dict(zip(code.lines, code.keys[1], strict=True)) for code in (before.code, after.code))

    def old_place(finding: Finding) -> int | None:
        return new_line.get(finding.line)

    def new_place(finding: Finding) -> int | None:
        return finding.line if finding.line in aligned_lines else None

    old, new = _without_pairs(old, new, old_place, new_place, lambda ours, _: old_place(ours) is not None)
    # Among copies of one instruction, the alignment may have chosen another copy than the one with the finding.
    old, new = _without_pairs(
        old,
        new,
        lambda finding: _shapes(finding, old_shapes),
        lambda finding: _shapes(finding, new_shapes),
        lambda ours, theirs: old_place(ours) is None or new_place(theirs) is None,
    )
    # What is left without a place on either side stands on an instruction that was rewritten.
    return _without_pairs(old, new, old_place, new_place, lambda *_: True)


def _shapes(finding: Finding, shape_at: Mapping[int, Hashable]) -> Hashable:
    return shape_at.get(finding.line), shape_at.get(finding.producer_line or 0)


def _without_pairs(
    old: list[Finding],
    new: list[Finding],
    old_key: Callable[[Finding], Hashable],
    new_key: Callable[[Finding], Hashable],
    may_pair: Callable[[Finding, Finding], bool],
) -> tuple[list[Finding], list[Finding]]:
    """Return both lists without the pairs that are of one kind and have equal keys."""
    waiting = defaultdict(list)
    for finding in old:
        waiting[finding.severity, finding.rule, finding.counter, old_key(finding)].append(finding)
    unpaired = []
    for finding in new:
        candidates = waiting[finding.severity, finding.rule, finding.counter, new_key(finding)]
        if partner := next((candidate for candidate in candidates if may_pair(candidate, finding)), None):
            candidates.remove(partner)
        else:
            unpaired.append(finding)
    left = {id(finding) for candidates in waiting.values() for finding in candidates}
    return [finding for finding in old if id(finding) in left], unpaired


def new_gaps(before: Sequence[Unchecked], after: Sequence[Unchecked]) -> list[Unchecked]:
    """Return the gaps of each kind that has more places than before."""
    growth: Counter[str] = Counter()
    for sign, gaps in ((-1, before), (1, after)):
        for gap in gaps:
            growth[gap.kind] += sign * gap.places
    return [gap for gap in after if growth[gap.kind] > 0]


def doubts(checked: CheckResult, output: Program, function: str) -> frozenset[Hashable]:
    """Return the warnings and gaps of a function of the pass's output, in terms that hold under every policy."""
    input_line = output.source_map.input_line
    warnings = {
        warning.key._replace(line=input_line(warning.line) or 0)
        for warning in checked.warnings
        if warning.function == function
    }
    gaps = {(gap.kind, place) for gap in checked.gaps if gap.function == function for place in range(gap.places)}
    return frozenset(warnings | gaps)
