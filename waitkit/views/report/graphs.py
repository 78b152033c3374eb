"""The CFG of a changed function, with the changes that the report's tables list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from waitkit.checking.findings import Finding
from waitkit.studies.diff.changes import Kind
from waitkit.studies.diff.sketch import Mark, Sketch
from waitkit.views.code import cfg_graph
from waitkit.views.code.scene import Change, Count, Focus, Hazard, Heading, Row, Scene, Wait

_LOOKS: dict[Kind | None, Change] = {  # a wait on several counters takes the first that one of them has
    "tightened": "tightened",
    "added": "inserted",
    "moved": "moved",
    "relaxed": "relaxed",
    "removed": "deleted",
    None: "kept",
}


def svg(sketch: Sketch, heading: Heading) -> str:
    return cfg_graph.draw(scene(sketch, heading), Focus()).svg


def scene(sketch: Sketch, heading: Heading) -> Scene:
    marks, findings = defaultdict(list), defaultdict(list)
    for mark in sketch.marks:
        marks[mark.line].append(mark)
    for finding in sketch.hazards:
        findings[finding.fix_line].append(finding)
    rows = [list(_rows(index, sketch, marks, findings)) for index in range(len(sketch.function.blocks))]
    placed = [((index, position), row) for index, own in enumerate(rows) for position, row in enumerate(own)]
    sites = {row.line: site for site, row in placed if row.line}
    hazards = [Hazard(site, ()) for site, row in placed if row.wait and row.wait.change == "missing"]
    return Scene(heading, sketch.function, sketch.is_assembly, rows, sites, {}, hazards, sketch.executions, "before")


def _rows(
    index: int, sketch: Sketch, marks: dict[int, list[Mark]], findings: dict[int, list[Finding]]
) -> Iterator[Row]:
    block, source_map = sketch.function.blocks[index], sketch.source_map
    if block.line not in block.lines[:1]:  # a wait may have stood before the label
        yield from _removed(marks[block.line])
    for position, (line, instruction) in enumerate(zip(block.lines, block.instructions, strict=True)):
        yield from _removed(marks[line])
        yield from (Row(0, 0, None, _missing(finding, sketch)) for finding in findings[line])
        own = [mark for mark in marks[line] if mark.kind != "removed" and (mark.kind or instruction.wait)]
        yield Row(
            line,
            source_map.input_line(line) or 0,
            instruction,
            _wait(own) if own else None,
            sketch.stalls.get((index, position), 0.0),
            source_map.source(line),
            sketch.moves.get(line, 0),
            sum(mark.cycles for mark in own),
        )


def _removed(marks: Sequence[Mark]) -> Iterator[Row]:
    if gone := [mark for mark in marks if mark.kind == "removed"]:
        yield Row(0, 0, None, _wait(gone), stall_change=sum(mark.cycles for mark in gone))


def _wait(marks: Sequence[Mark]) -> Wait:
    kinds = {mark.kind for mark in marks}
    counts = [
        Count(mark.wait.counter, mark.wait.limit, mark.wait.rule, None, mark.producer_line, mark.wait.reason)
        for mark in marks
    ]
    recounted = [mark.was for mark in marks if mark.was and mark.was.limit != mark.wait.limit]
    was = " ".join(str(Count(old.counter, old.limit)) for old in recounted)
    return Wait(next(look for kind, look in _LOOKS.items() if kind in kinds), tuple(counts), was)


def _missing(finding: Finding, sketch: Sketch) -> Wait:
    count = Count.of_finding(finding, finding.message_with(sketch.source_map.reported_line))
    return Wait("missing", (count,), severity=finding.severity)
