"""What a report needs to draw the new side of a function, with the diff's own changes marked in it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from waitkit.checking.findings import Finding
from waitkit.program.model import Function
from waitkit.program.source_map import SourceMap
from waitkit.studies.diff.alignment import Alignment
from waitkit.studies.diff.changes import Change, Code, Kind, Wait, place_across


class Mark(NamedTuple):
    """One counter of a wait. Lines count in the new code."""

    line: int  # of the wait or, for a removed one, of the instruction that it stood before
    kind: Kind | None  # None if it is unchanged
    wait: Wait
    was: Wait | None
    producer_line: int | None
    cycles: float  # the change in its own stall and issue cycles


class Sketch(NamedTuple):
    function: Function
    is_assembly: bool
    source_map: SourceMap
    marks: list[Mark]
    moves: dict[int, int]  # by line, how many instructions it passed: downwards, or upwards if negative
    hazards: Sequence[Finding]
    executions: Mapping[int, float]
    stalls: Mapping[tuple[int, int], float]  # by block and position


def marks(new: Code, changes: Mapping[Change, float], alignment: Alignment) -> Iterator[Mark]:
    """Yield a mark for each wait of the new code and each removed one. `changes` has each change's cycles."""
    changed = {change.after: change for change in changes if change.after}
    for wait in new.waits:
        producer_line = None if wait.producer is None else new.lines[wait.producer]
        if change := changed.get(wait):
            yield Mark(wait.line, change.kind, wait, change.before, producer_line, changes[change])
        else:
            yield Mark(wait.line, None, wait, None, producer_line, 0.0)
    for change, cycles in changes.items():
        if change.before and not change.after and new.lines:
            place = min(place_across(change.before.place, 0, alignment), len(new.lines) - 1)
            yield Mark(new.lines[place], change.kind, change.before, None, None, cycles)


def moves(new: Code, alignment: Alignment) -> dict[int, int]:
    stayed = dict(alignment.in_order)
    old_places, new_places = list(stayed), list(stayed.values())
    return {
        new.lines[new_place]: bisect_left(new_places, new_place) - bisect_left(old_places, old_place)
        for old_place, new_place in alignment.partner.items()
        if old_place not in stayed
    }
