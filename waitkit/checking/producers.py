"""What findings are sorted and grouped by, whichever rule made them: the producer's kind, and how far back it is."""

from functools import cache
from heapq import heappop, heappush

from waitkit.analysis.walks import Site
from waitkit.checking.findings import Finding, Location
from waitkit.program.model import Function


def with_producers(findings: list[Finding], function: Function) -> list[Finding]:
    """Return the findings with `producer_kind`, and with a `distance` where their rule has not measured one."""
    if not findings:
        return findings
    blocks = function.blocks

    @cache
    def by_line() -> dict[int, Site]:
        return {line: (index, at) for index, block in enumerate(blocks) for at, line in enumerate(block.lines)}

    def site(line: int | None, location: Location | None) -> Site | None:
        """A line of a macro holds many instructions, so the location is better, unless it is in a subroutine."""
        if location and location.function is None:
            return location.block, location.position
        return by_line().get(line) if line else None

    def completed(finding: Finding) -> Finding:
        if finding.producer_kind:
            return finding
        producer, consumer = site(finding.producer_line, finding.producer_at), site(finding.line, finding.consumer_at)
        if producer is None or consumer is None:
            return finding
        opcode = blocks[producer[0]].instructions[producer[1]].opcode
        return finding._replace(
            producer_kind="matrix" if "matrix" in opcode.traits else opcode.family,
            distance=finding.distance or _shortest_distance(function, producer, consumer),
        )

    return list(map(completed, findings))


def _shortest_distance(function: Function, start: Site, end: Site) -> int | None:
    """Return how many instructions issue from `start` until `end` does, or None if no path leads there."""
    if start[0] == end[0] and start[1] < end[1]:
        return end[1] - start[1]
    first = function.blocks[start[0]]
    heap = sorted((len(first.instructions) - start[1], successor) for successor in first.successors)
    seen: set[int] = set()
    while heap:
        distance, index = heappop(heap)
        if index == end[0]:
            return distance + end[1]
        if index not in seen:
            seen.add(index)
            for successor in function.blocks[index].successors:
                heappush(heap, (distance + len(function.blocks[index].instructions), successor))
    return None
