"""The waits that differ between two aligned pieces of code, whole functions or fragments alike."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from waitkit.program.source_lines import SourceLine
from waitkit.studies.diff.alignment import Alignment, Keys

Kind = Literal["added", "removed", "tightened", "relaxed", "moved"]

NEW_TEST = "in a new test"  # stands for the rule, where a patch adds a whole file
PADDING = ("s_nop", "v_nop")  # as counters, whose count is the number of states, so that more is tighter
WAIT_STATE = "wait-state"  # their rule
LABEL = ":"  # the key of every label

_CONTEXT = 3  # lines on each side of a change


class Wait(NamedTuple):
    """One counter of one wait. Places are indices among the instructions that are not waits."""

    line: int
    counter: str
    limit: int | None  # None where the encoding is not known
    place: int  # of the instruction that follows it
    producer: int | None = None
    consumer: int | None = None
    rule: str = ""
    reason: str = ""


class Code(NamedTuple):
    keys: Keys
    lines: list[int]
    texts: list[str]
    divides: list[bool]  # a memory operation or a label: a count means something else on its other side
    waits: list[Wait]
    listing: list[tuple[int, str]]  # every line that is shown, waits too


class Change(NamedTuple):
    kind: Kind
    before: Wait | None
    after: Wait | None

    @property
    def is_weakening(self) -> bool:
        """Whether what the old wait guaranteed may hold no more."""
        return self.kind in ("removed", "relaxed", "moved")


class ChangeRow(NamedTuple):
    file: str
    mcpu: str | None
    function: str
    line_before: int | None
    line_after: int | None
    counter: str
    change: Kind
    count_before: int | None
    count_after: int | None
    rule: str
    producer_line: int | None  # this and `consumer_line` count in the new code, or in the old for a removed wait
    consumer_line: int | None
    producer: str | None
    consumer: str | None
    cycles: float | None  # the change in this wait's own stall and issue cycles
    reason: str
    source: SourceLine | None = None
    producer_source: SourceLine | None = None
    consumer_source: SourceLine | None = None

    @property
    def cause(self) -> tuple[Kind, str, str]:
        return self.change, self.counter, self.rule


class Excerpt(NamedTuple):
    """The lines around a change, level with each other at the wait. A line that is not in the input has number 0."""

    change: ChangeRow
    rows: list[tuple[int, str, int, str]]
    focus: int = _CONTEXT


class _Marks(NamedTuple):
    """Where a wait stands, in terms that both sides share."""

    following: int | None
    slot: int  # the number of aligned instructions before it
    stretch: int  # likewise, of memory operations and labels
    barrier: int  # the last one before it in its block, or -1
    producer: int | None
    consumer: int | None


def add_padding(waits: list[Wait], padding: Wait) -> None:
    """Append a piece of padding. A run of them is one entry, on its first line, with all of its states."""
    if waits and (waits[-1].counter, waits[-1].place) == (padding.counter, padding.place):
        waits[-1] = waits[-1]._replace(limit=(waits[-1].limit or 0) + (padding.limit or 0))
    else:
        waits.append(padding._replace(rule=WAIT_STATE, reason="it keeps two instructions apart"))


def changed_waits(before: Code, after: Code, alignment: Alignment) -> list[Change]:
    partner = alignment.partner | {len(before.lines): len(after.lines)}
    stretches = [0, *accumulate(before.divides[index] for index, _ in alignment.in_order)]
    paired = set(alignment.partner), set(alignment.partner.values())
    displaced = [paired[side] - {pair[side] for pair in alignment.in_order} for side in (0, 1)]

    def is_rescheduled(pair: tuple[Wait, Wait]) -> bool:
        return any(displaced[side] & {wait.place - 1, wait.place} for side, wait in enumerate(pair))

    def marked(code: Code, side: int, shared: Callable[[int], int | None]) -> list[tuple[Wait, _Marks]]:
        fixed = [pair[side] for pair in alignment.in_order]
        barriers = _last_barriers(code, paired[side], shared)
        found = []
        for wait in code.waits:
            slot = bisect_left(fixed, wait.place)
            ends = (None if end is None else shared(end) for end in (wait.producer, wait.consumer))
            found.append((wait, _Marks(shared(wait.place), slot, stretches[slot], barriers[wait.place], *ends)))
        return found

    pairing = _Pairing(marked(before, 0, partner.get), marked(after, 1, int))
    pairing.take(lambda wait, marks: (wait.limit or 0, marks.following, marks.barrier))
    pairing.take(lambda wait, marks: (wait.limit or 0, marks.slot, marks.barrier))
    recounted = pairing.take(lambda _, marks: (marks.following, marks.slot, marks.barrier))
    # Between the same two instructions, a wait has stayed only if it is its neighbours that changed their order.
    between = pairing.take(lambda wait, marks: (wait.limit or 0, marks.producer, marks.consumer, marks.barrier))
    moved = [pair for pair in between if not is_rescheduled(pair)]
    moved += pairing.take(lambda wait, marks: (wait.limit or 0, marks.following))
    moved += pairing.take(lambda wait, marks: (wait.limit or 0, marks.slot))
    moved += pairing.take(lambda wait, marks: (wait.limit or 0, marks.producer, marks.consumer))
    recounted += pairing.take(lambda _, marks: (marks.following,)) + pairing.take(lambda _, marks: (marks.slot,))
    moved += pairing.take(lambda wait, marks: (wait.limit or 0, marks.stretch))
    moved += pairing.take(lambda wait, marks: (wait.limit or 0, marks.producer))
    moved += pairing.take(lambda wait, marks: (wait.limit or 0, marks.consumer))
    recounted += pairing.take(lambda _, marks: (marks.producer, marks.consumer))

    changes = [Change("tightened" if _is_tighter(b, a) else "relaxed", a, b) for a, b in recounted]
    changes += [Change("moved", a, b) for a, b in moved]
    changes += [Change("removed", wait, None) for wait, _ in pairing.old]
    changes += [Change("added", None, wait) for wait, _ in pairing.new]
    return sorted(changes, key=lambda change: _places(change, alignment)[::-1])


def _is_tighter(wait: Wait, other: Wait) -> bool:
    return ((wait.limit or 0) < (other.limit or 0)) != (wait.counter in PADDING)


def is_barrier(code: Code, place: int) -> bool:
    return _names_barrier(code.keys[-1][place])


def _names_barrier(opcode: Hashable) -> bool:
    return str(opcode).upper().startswith("S_BARRIER")


def _last_barriers(code: Code, paired: set[int], shared: Callable[[int], int | None]) -> list[int]:
    """Return, for each place, the last barrier since a label among those that both sides have, or -1."""
    found = [-1]
    barriers = set(filter(_names_barrier, set(code.keys[-1])))
    for place, name in enumerate(code.keys[-1]):
        if name == LABEL and place in paired:
            found.append(-1)
        else:
            barrier = shared(place) if name in barriers and place in paired else None
            found.append(found[-1] if barrier is None else barrier)
    return found


class _Pairing:
    """The waits that have no partner yet."""

    def __init__(self, old: list[tuple[Wait, _Marks]], new: list[tuple[Wait, _Marks]]) -> None:
        self.old = old
        self.new = new

    def take(self, key_of: Callable[[Wait, _Marks], tuple[int | None, ...]]) -> list[tuple[Wait, Wait]]:
        """Pair those on one counter whose keys are equal and wholly known."""
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, (wait, marks) in enumerate(self.new):
            if None not in (key := key_of(wait, marks)):
                waiting[wait.counter, key].append(index)
        pairs, left = {}, []
        for wait, marks in self.old:
            if queue := waiting.get((wait.counter, key_of(wait, marks))):
                index = queue.popleft()
                pairs[index] = wait, self.new[index][0]
            else:
                left.append((wait, marks))
        self.old, self.new = left, [wait for index, wait in enumerate(self.new) if index not in pairs]
        return list(pairs.values())


def _places(change: Change, alignment: Alignment) -> tuple[int, int]:
    """Return the place of a change on both sides. A side that lacks the wait has the place where it would stand."""
    places = [wait.place if wait else 0 for wait in (change.before, change.after)]
    if change.before is None or change.after is None:
        side = int(change.before is None)
        places[1 - side] = place_across(places[side], side, alignment)
    return places[0], places[1]


def place_across(place: int, side: int, alignment: Alignment) -> int:
    """Return the place on the other side that follows the same aligned instruction."""
    slot = bisect_left(alignment.in_order, place, key=lambda pair: pair[side])
    return alignment.in_order[slot - 1][1 - side] + 1 if slot else 0


def change_row(
    key: tuple[str, str | None, str], change: Change, before: Code, after: Code, cycles: float | None
) -> ChangeRow:
    kind, old, new = change
    wait, code = (new, after) if new else (old, before)
    assert wait
    ends = (wait.producer, wait.consumer)
    producer_line, consumer_line = (None if end is None else code.lines[end] for end in ends)
    producer, consumer = (None if end is None else code.texts[end] for end in ends)
    return ChangeRow(
        *key, old.line if old else None, new.line if new else None, wait.counter, kind, old.limit if old else None,
        new.limit if new else None, wait.rule, producer_line, consumer_line, producer, consumer, cycles, wait.reason,
    )  # fmt: skip


def excerpt(row: ChangeRow, change: Change, before: Code, after: Code, alignment: Alignment) -> Excerpt:
    places = _places(change, alignment)
    left, right = _window(before, change.before, places[0]), _window(after, change.after, places[1])
    return Excerpt(row, [(*a, *b) for a, b in zip(left, right, strict=True)])


def _window(code: Code, wait: Wait | None, place: int) -> list[tuple[int, str]]:
    def position(line: int) -> int:
        return bisect_left(code.listing, line, key=lambda entry: entry[0])

    def shown(positions: Iterable[int]) -> list[tuple[int, str]]:
        return [code.listing[index] if 0 <= index < len(code.listing) else (0, "") for index in positions]

    if wait:
        middle = position(wait.line)
        return shown(range(middle - _CONTEXT, middle + _CONTEXT + 1))
    middle = position(code.lines[place]) if place < len(code.lines) else len(code.listing)
    return shown([*range(middle - _CONTEXT, middle), -1, *range(middle, middle + _CONTEXT)])


def telling(rows: Sequence[ChangeRow], most: int) -> list[int]:
    """Return the indices of the changes worth a listing: the costliest of each cause."""
    first: dict[object, int] = {}
    for index in sorted(range(len(rows)), key=lambda index: -abs(rows[index].cycles or 0)):
        first.setdefault(rows[index].cause, index)
    return list(first.values())[:most]
