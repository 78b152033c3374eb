"""What the race proof returns. All are plain values; lines count in the text of the function that was judged."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from waitkit.analysis.values.domain import Site
from waitkit.checking.lds_verdict import LdsGapKind
from waitkit.isa.counters import Counts

Kind = Literal["read", "write", "atomic"]


class Change(NamedTuple):
    """An edit to try at an instruction: a wait before it, then barriers, and whether the instruction itself goes."""

    waits: Counts = {}  # noqa: RUF012
    barriers: int = 0
    removes: bool = False


Changes = Mapping[Site, Change]


class Edit(NamedTuple):
    """A part of a fix: before this line put a wait, if there are counts, and after that so many barriers."""

    line: int
    site: Site
    waits: Counts
    barriers: int


class Side(NamedTuple):
    """One of the two accesses of a race."""

    line: int
    site: Site
    kind: Kind
    wave: int
    trip: int  # how often the wave has run the instruction before


class Race(NamedTuple):
    first: Side
    second: Side  # the access that runs too early
    bytes: range  # the first run of bytes that both touch; empty in an excerpt that does not set their addresses
    fix: tuple[Edit, ...]  # empty if none was found; it takes for granted the fixes of the races before it
    path: tuple[int, ...]  # the blocks of the witness
    inputs: Mapping[str, int]  # arguments and loaded values with which that path runs
    obstacle: str = ""  # why it has no fix
    pairs: int = 1  # of instructions that clash, which its fix orders too


class Gap(NamedTuple):
    kind: LdsGapKind
    line: int
    message: str
    other_line: int | None = None  # the access that it may clash with
    cause_line: int | None = None  # the instruction that made an address unknown


class Judgement(NamedTuple):
    races: tuple[Race, ...] = ()
    gaps: tuple[Gap, ...] = ()
    colliding: tuple[int, ...] = ()  # the lines with which several waves store to one place

    @property
    def is_proved(self) -> bool:
        return not (self.races or self.gaps)


class Span(NamedTuple):
    """An access of one wave, or its stay at a barrier, on one path. Time counts the path's events."""

    wave: int
    line: int
    kind: Kind | Literal["barrier"]
    issued: int
    retired: int
    phase: int  # how many barriers the wave has passed when it issues
    trip: int
    bytes: tuple[range, ...]
    is_known: bool  # otherwise it touches at most those bytes
