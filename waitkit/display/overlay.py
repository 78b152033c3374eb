"""The rows of a block, set against those that another run made of the same input."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

from waitkit.views.code.scene import Change, Count, Row, Wait

# An instruction of the input, as all runs know it: its line, and its place among those that a macro makes there.
_Key = tuple[int, int]
_END: _Key = (0, 0)


class Side(NamedTuple):
    rows: Sequence[Row]
    number: Callable[[int], int]  # from a line of this run's output to that of the input


class _Gap(NamedTuple):
    """What stands after one instruction of the input, up to the next one and with it."""

    key: _Key
    waits: list[Row]
    others: list[Row]
    is_quiet: bool  # nothing in it waits or stalls, as is true of most


class _Removal(NamedTuple):
    """A count that the baseline has and the other run lacks at that place."""

    position: int  # of the row that stands for it
    old: Count
    before: int  # the input line that followed it


def change_between(old: dict[Any, Any], new: dict[Any, Any]) -> Change:
    """Return how one set of counts differs from another."""
    if any(counter not in old or count < old[counter] for counter, count in new.items()):
        return "tightened" if old else "inserted"
    return "kept" if old == new else "relaxed"


def overlaid(side: Side, baseline: Side) -> list[Row]:
    """Return the rows of `side`, each with how it differs from the baseline and by how much its stall does."""
    keys, old_keys = _keys(side.rows), _keys(baseline.rows)
    shared = set(keys).intersection(old_keys)
    before = {gap.key: gap for gap in _gaps(baseline.rows, old_keys, shared)}
    gaps = list(_gaps(side.rows, keys, shared))
    moves = _moves([gap.key for gap in gaps], list(before))
    rows: list[Row] = []
    removals: dict[tuple[str, int], _Removal] = {}  # by counter, and the input line of the producer
    for gap in gaps:
        if gap.is_quiet and before[gap.key].is_quiet and gap.key not in moves:
            rows += gap.others
            continue
        old, new = _strictest(before[gap.key].waits), _strictest(gap.waits)
        removed = [count for name, count in old.items() if name not in new]
        for count in removed:
            if producer := count.producer and baseline.number(count.producer):
                removals[count.counter, producer] = _Removal(len(rows), count, gap.key[0])
        rows += _compared(gap, before[gap.key], removed, moves.get(gap.key, 0))
    return _with_moved_waits(rows, removals, side.number)


def _keys(rows: Sequence[Row]) -> list[_Key | None]:
    seen: dict[int, int] = {}
    keys: list[_Key | None] = []
    for row in rows:
        if row.number and not row.wait:
            seen[row.number] = place = seen.get(row.number, 0) + 1
            keys.append((row.number, place))
        else:
            keys.append(None)
    return keys


def _gaps(rows: Sequence[Row], keys: list[_Key | None], shared: Container[_Key | None]) -> Iterator[_Gap]:
    """Cut a block after each instruction that both runs have. One of them may have taken out padding."""
    waits: list[Row] = []
    others: list[Row] = []
    for key, row in zip(keys, rows, strict=True):
        if row.line:
            (waits if row.wait else others).append(row)
        if key and key in shared:
            yield _Gap(key, waits, others, not waits and len(others) == 1 and not row.stall)
            waits, others = [], []
    yield _Gap(_END, waits, others, is_quiet=False)


def _moves(order: list[_Key], old_order: list[_Key]) -> dict[_Key, int]:
    """Return the fewest instructions whose moves give the new order, each with the places that it went down.

    Those that stay are a longest increasing subsequence of the old positions.
    """
    if order == old_order:
        return {}
    old_place = {key: place for place, key in enumerate(old_order)}
    places = [old_place[key] for key in order]
    ends: list[int] = []  # for each length, the least old position with which such a subsequence ends
    previous: dict[int, int] = {}
    for place in places:
        length = bisect_left(ends, place)
        previous[place] = ends[length - 1] if length else -1
        ends[length : length + 1] = [place]
    staying = [ends[-1]]
    while previous[staying[-1]] >= 0:
        staying.append(previous[staying[-1]])
    staying.reverse()
    moves, passed = {}, 0
    for key, place in zip(order, places, strict=True):
        if passed < len(staying) and staying[passed] == place:
            passed += 1
        else:
            moves[key] = passed - bisect_left(staying, place)
    return moves


def _strictest(rows: Sequence[Row]) -> dict[str, Count]:
    counts = [count for row in rows if row.wait for count in row.wait.counts]
    return {count.counter: count for count in sorted(counts, key=lambda count: -(count.value or 0))}


def _counters(row: Row) -> set[str]:
    return {count.counter for count in row.wait.counts} if row.wait else set()


def _compared(gap: _Gap, old_gap: _Gap, removed: list[Count], moved: int) -> list[Row]:
    """A wait of the baseline hands its stall to the first row with one of its counters, so the changes sum up."""
    old, new = _strictest(old_gap.waits), _strictest(gap.waits)
    waits = []
    for row in gap.waits:
        assert row.wait
        names = [count.counter for count in row.wait.counts]
        was = [old[name] for name in names if name in old]
        change = change_between({count.counter: count.value for count in was}, {n: new[n].value for n in names})
        earlier = "" if change == "kept" else " ".join(map(str, was))
        wait = Wait("moved" if moved and change == "kept" else change, row.wait.counts, earlier)
        waits.append(row._replace(wait=wait, stall_change=row.stall))
    if removed:
        waits.append(Row(0, 0, None, Wait("deleted", tuple(count._replace(producer=None) for count in removed))))
    for old_row in old_gap.waits:
        heir = next(index for index, row in enumerate(waits) if _counters(row) & _counters(old_row))
        waits[heir] = waits[heir]._replace(stall_change=waits[heir].stall_change - old_row.stall)
    others = [row._replace(stall_change=row.stall) if row.stall else row for row in gap.others]
    old_stall = sum(row.stall for row in old_gap.others)
    if others and (moved or old_stall):
        others[-1] = others[-1]._replace(moved=moved, stall_change=others[-1].stall - old_stall)
    return sorted(waits + others, key=lambda row: row.line)


def _with_moved_waits(
    rows: list[Row], removals: dict[tuple[str, int], _Removal], number: Callable[[int], int]
) -> list[Row]:
    """A wait that is removed in one place and added in another, for the same producers, has moved."""
    for position in [at for at, row in enumerate(rows) if row.wait and row.wait.change == "inserted"]:
        row = rows[position]
        assert row.wait
        keys = [(count.counter, number(count.producer or 0)) for count in row.wait.counts]
        if not all(key in removals for key in keys):
            continue
        origins, stall_change = [removals.pop(key) for key in keys], row.stall_change
        for origin in origins:
            ghost = rows[origin.position]
            assert ghost.wait
            left = tuple(count for count in ghost.wait.counts if count.counter != origin.old.counter)
            rows[origin.position] = ghost._replace(wait=ghost.wait._replace(counts=left))
            stall_change += 0.0 if left else ghost.stall_change
        was = ", ".join(f"{origin.old} before {origin.before or 'the end'}" for origin in origins)
        rows[position] = row._replace(wait=Wait("moved", row.wait.counts, was), stall_change=stall_change)
    return [row for row in rows if not row.wait or row.wait.counts]
