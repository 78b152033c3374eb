"""From a subject to the scene that the listing and the CFG draw."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from waitkit.api.check import Check
from waitkit.api.cycles import Cycles
from waitkit.api.run import Run, insert
from waitkit.checking.findings import Finding
from waitkit.display.overlay import Side, change_between, overlaid
from waitkit.display.selection import Subject
from waitkit.isa import waits
from waitkit.program.model import Block
from waitkit.studies.measures import stalls_at_waits
from waitkit.studies.source_costs import source_rows
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.progress import tracked
from waitkit.support.text import counted
from waitkit.support.verdicts import SAFE
from waitkit.views.code.scene import Count, Focus, Hazard, Row, Scene, Site, SourceHeat, Wait
from waitkit.views.code.words import IN_OVERLAY, amount


class _Code:
    """The rows of each block, with every wait set against the input's."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._stalls = stalls_at_waits(subject.estimate) if subject.cycles else {}
        self._counts: dict[int, list[Count]] = defaultdict(list)
        for wait in subject.waits:
            count = Count(wait.counter, wait.count, wait.rule, wait.register, wait.producer_line, wait.reason)
            self._counts[wait.line].append(count)

    def rows(self, index: int) -> list[Row]:
        subject = self._subject
        block, target = subject.function.blocks[index], subject.function.target
        old, deleted = self._input_waits(subject.run.rewrite.source.functions[subject.index].blocks[index])
        rows: list[Row] = []
        for position, (line, instruction) in enumerate(zip(block.lines, block.instructions, strict=True)):
            wait = None
            if instruction.wait:
                change = change_between(old.get(line, {}), instruction.wait)
                was = waits.spell(old[line], target) if change in ("tightened", "relaxed") else ""
                wait = Wait(change, tuple(self._counts[line]), was)
            rows += deleted.pop(line, ())
            stall, source = self._stalls.get((index, position), 0.0), subject.program.source_map.source(line)
            rows.append(Row(line, subject.number(line), instruction, wait, stall, source))
        return rows + [row for rest in deleted.values() for row in rest]

    def _input_waits(self, block: Block) -> tuple[dict[int, dict[int, int]], dict[int, list[Row]]]:
        """Return, by output line, what each wait asked for in the input, and the deleted waits that stood before that
        line.
        """
        rewrite, name_of = self._subject.run.rewrite, self._subject.function.target.counter_name
        old, deleted, gone = {}, {}, []
        for tag, instruction in zip(block.lines, block.instructions, strict=True):
            line = rewrite.output_line(self._subject.index, tag)
            if instruction.wait and line:
                old[line] = instruction.wait
            if instruction.wait and not line:
                counts = tuple(Count(name_of(counter), count) for counter, count in sorted(instruction.wait.items()))
                gone.append(Row(0, rewrite.source.source_map.input_line(tag) or 0, None, Wait("deleted", counts)))
            elif line and gone:
                deleted[line], gone = gone, []
        return old, deleted | {0: gone}


def _baseline_of(subject: Subject, baseline: Any) -> Subject:
    """Return the other side of an overlay. It is modelled if the subject is, so that their stalls can be compared."""
    if not isinstance(baseline, Run | Check | Cycles):
        baseline = insert(subject.run.source, baseline)
    other = Subject(baseline, subject.function.name)
    if other.run.source.text != subject.run.source.text:
        raise WaitkitError("an overlay needs two runs on one input; wk.diff compares two builds", subject.program.path)
    if subject.cycles and not other.cycles:
        return Subject(Cycles(other.run, subject.cycles.assumptions, other.function.name), other.function.name)
    return other if subject.cycles else Subject(other.run, other.function.name)


def _missing(finding: Finding, subject: Subject) -> Row:
    count = Count.of_finding(finding, finding.message_with(subject.number))
    source = subject.program.source_map.source(finding.line)
    return Row(0, 0, None, Wait("missing", (count,), severity=finding.severity), source=source)


def _with_missing(rows: list[list[Row]], subject: Subject) -> list[Site]:
    """Put a row where each finding's fix belongs, and say where each stands."""
    blocks = subject.function.blocks
    block_of = {line: block.name for block in blocks for line in block.lines} if subject.findings else {}
    by_block: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, finding in enumerate(subject.findings):
        if finding.fix_before in block_of:
            by_block[block_of[finding.fix_line]][finding.fix_line].append(number)
        else:
            by_block[finding.block][finding.line].append(number)
    sites = {}
    for index, block in enumerate(blocks):
        if by_line := by_block.pop(block.name, None):
            old, rows[index] = rows[index], []
            for row in (*old, None):
                for number in by_line.pop(row.line, ()) if row else [n for rest in by_line.values() for n in rest]:
                    sites[number] = (index, len(rows[index]))
                    rows[index].append(_missing(subject.findings[number], subject))
                rows[index] += [row] if row else []
    return [sites[number] for number in range(len(sites))]


def _facts(subject: Subject) -> Iterator[str]:
    if subject.cycles:
        yield f"{amount(subject.estimate.cycles)} modelled cycles · {subject.model}"
    severities = Counter(finding.severity for finding in subject.findings)
    found = " · ".join(counted(number, severity) for severity, number in severities.items())
    if subject.verdict != SAFE:
        yield f"{subject.verdict}: {found}" if found else subject.verdict


def _differences(rows: Sequence[Sequence[Row]]) -> str:
    changes = Counter(row.wait.change for own in rows for row in own if row.wait)
    listed = [
        f"{n:,} {IN_OVERLAY.get(change, change)}" for change, n in changes.items() if change not in ("kept", "missing")
    ]
    moved = sum(bool(row.moved) for own in rows for row in own)
    return " · ".join(
        [", ".join(listed) or "no wait differs", *([f"{counted(moved, 'instruction')} moved"] * bool(moved))]
    )


def _heat(subject: Subject) -> Iterator[SourceHeat]:
    for row in source_rows(subject.estimate):
        waiting = row.wait_cycles + row.barrier_cycles
        yield SourceHeat(row.source, row.caused_cycles, waiting, row.stall_cycles - waiting)


class Annotated(NamedTuple):
    """A subject with the rows of its blocks, which any number of scenes may share."""

    subject: Subject
    rows: Sequence[list[Row]]


def annotated(subject: Subject) -> Annotated:
    code, blocks = _Code(subject), range(len(subject.function.blocks))
    return Annotated(subject, [code.rows(index) for index in tracked(blocks, "drawing", "block")])


def scene_of(subject: Subject, baseline: Any = None) -> Scene:
    return scene_against(annotated(subject), None if baseline is None else annotated(_baseline_of(subject, baseline)))


def scene_against(code: Annotated, baseline: Annotated | None) -> Scene:
    subject, function, rows = code.subject, code.subject.function, list(code.rows)
    other = baseline.subject if baseline else None
    if baseline:
        pairs = zip(rows, baseline.rows, strict=True)
        rows = [overlaid(Side(own, subject.number), Side(old, baseline.subject.number)) for own, old in pairs]
    missing = _with_missing(rows, subject)
    sites = {row.line: (index, at) for index, own in enumerate(rows) for at, row in enumerate(own) if row.line}
    starts = {block.line: index for index, block in enumerate(function.blocks)}
    hazards = [
        Hazard(site, [sites.get(finding.path[0], (0, 0))[0], *(starts[n] for n in finding.path[1:] if n in starts)])
        for site, finding in zip(missing, subject.findings, strict=True)
    ]
    indices = {block.name: index for index, block in enumerate(function.blocks)}
    pending = defaultdict(list)
    for edge in subject.rows.edges():
        pending[indices[edge.block], indices[edge.successor]].append((edge.counter, edge.pending))
    return Scene(
        subject.heading(
            *([_differences(rows)] if other else []),
            *_facts(subject),
            policy=f"{subject.policy} against {other.policy}" if other else None,
        ),
        function,
        subject.program.format == "asm",
        rows,
        sites,
        dict(pending),
        hazards,
        subject.estimate.executions if subject.cycles else None,
        other.policy if other else None,
        list(_heat(subject)) if subject.cycles and any(row.source for own in rows for row in own) else (),
    )


def loop_blocks(subject: Subject, name: str) -> list[int]:
    function = subject.function
    loops = {function.blocks[loop.header].name: loop for loop in function.flow.loops}
    if not loops:
        raise WaitkitError(f"{function.name} has no loop", subject.program.path)
    if name not in loops:
        raise unknown("loop", name, loops).at(subject.program.path)
    return sorted(loops[name].blocks())


def site_at(scene: Scene, line: int, subject: Subject) -> Site:
    """Return the first row at or after a line of the user's file."""
    numbered = [(row.number, site) for site, row in scene.walk() if row.number]
    later = [(number, site) for number, site in numbered if number >= line]
    if not later or line < min(subject.number(subject.function.line), min(numbered)[0]):
        raise WaitkitError(f"this line is not in {subject.function.name}", subject.program.path, line)
    return min(later)[1]


def _finding(check: Check, number: int) -> tuple[str, int]:
    """Return the function of a row of `findings`, and how many of that function's come before it."""
    findings = [finding for report in check.reports for finding in report.checked.findings]
    if not 0 <= number < len(findings):
        raise WaitkitError(f"there is no finding {number}: the check has {len(findings)}, numbered from 0")
    name = findings[number].function
    return name, sum(finding.function == name for finding in findings[:number])


def focused(
    given: Any, function: str | None, baseline: Any, line: int | None, loop: str | None, finding: int | None
) -> tuple[Scene, Focus]:
    rank = None
    if finding is not None:
        if not isinstance(given, Check):
            raise WaitkitError("`finding` is a row of a check's findings: pass the result of wk.check")
        function, rank = _finding(given, finding)
    subject = Subject(given, function, line)
    scene = scene_of(subject, baseline)
    sites = [] if rank is None else [scene.hazards[rank].site]
    if line is not None:
        block, position = site_at(scene, line, subject)
        sites.insert(0, (block, position))
        while position and scene.rows[block][position - 1].wait:
            position -= 1
            sites.append((block, position))
    return scene, Focus(sites, () if loop is None else loop_blocks(subject, loop))
