"""Which blocks and rows a view of bounded size shows. All others fold."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from waitkit.views.code import words
from waitkit.views.code.scene import Change, Focus, Row, Scene, Site

_SHORT_FUNCTION = 40  # rows; up to here nothing folds
_ROWS_PER_HAZARD = 30
_CONTEXT = 3  # rows on either side of the focus
_UNCHANGED = 3  # waits beside the changed ones; more would drown them
_SHARE_FOR_WAITS = 0.8  # of the rows; if all waits fit in this, they come before any producer
_BRIEF = ("va_vdst", "vm_vsrc", "xcnt")  # these end long before memory answers


class Stretch(NamedTuple):
    """One row that is shown, or several that are folded."""

    position: int
    rows: Sequence[Row]

    @property
    def is_fold(self) -> bool:
        return len(self.rows) > 1

    @property
    def stall(self) -> float:
        return sum(row.stall for row in self.rows)

    @property
    def stall_change(self) -> float:
        return sum(row.stall_change for row in self.rows)


def fold(scene: Scene, focus: Focus, max_blocks: int, max_rows: int) -> dict[int, list[Stretch]]:
    """The chosen blocks in layout order. Each has a row for its name, which counts towards `max_rows`."""
    blocks = _chosen_blocks(scene, focus, max_blocks)
    page = _Page(scene, blocks)
    sites = [(block, position) for block in blocks for position in range(len(scene.rows[block]))]
    if len(sites) <= min(_SHORT_FUNCTION, max_rows):
        page.show(sites, len(sites) + len(blocks))
    for block, position in focus.sites:
        around = [(block, position + offset) for offset in range(-_CONTEXT, _CONTEXT + 1)]
        page.show(around + _story(scene, (block, position)), len(sites) + len(blocks))
    for group in _by_interest(scene, focus, sites, page, max_rows):
        page.show(group, max_rows)
    return {block: list(page.stretches(block)) for block in blocks}


def _rank(scene: Scene, site: Site) -> tuple[float, ...]:
    """The larger, the more a reviewer wants to see this wait."""
    row = scene.row(site)
    assert row.wait
    change = row.wait.change
    return (
        row.wait.severity == "error",
        change == "missing",
        bool(scene.baseline) and change != "kept",
        row.weight,
        change != "deleted" or bool(scene.baseline),
        any(count.counter not in _BRIEF for count in row.wait.counts),
        scene.function.flow.depth(site[0]),
        any(count.value == 0 for count in row.wait.counts),
    )


def _story(scene: Scene, site: Site) -> list[Site]:
    """A wait with its producers."""
    wait = scene.row(site).wait
    return [site, *filter(None, map(scene.producer_of, wait.counts if wait else ()))]


def _by_interest(scene: Scene, focus: Focus, sites: list[Site], page: "_Page", max_rows: int) -> Iterator[list[Site]]:
    found = [site for site in sites if scene.row(site).wait]
    ranked = sorted(found, key=lambda site: _rank(scene, site), reverse=True)
    missing = {hazard.site for hazard in scene.hazards}
    waits = [site for site in ranked if site not in missing]
    changed = [site for site in waits if scene.differs(scene.row(site))]
    moved = sorted((site for site in sites if scene.row(site).moved), key=lambda site: -abs(scene.row(site).moved))
    if (changed or moved) and not focus.sites and not focus.is_linked:
        costliest = sorted(set(waits) - set(changed), key=lambda site: (-scene.row(site).weight, site))
        waits = changed + costliest[:_UNCHANGED]
    if focus.sites:
        block, position = focus.sites[0]
        waits.sort(key=lambda site: (abs(site[0] - block), abs(site[1] - position) if site[0] == block else 0))
    code = [(site, row.instruction) for site in sites if (row := scene.row(site)).instruction and not row.wait]
    barriers = [site for site, instruction in code if words.is_barrier(instruction)]
    # One fault often has dozens of findings, whose arrows would bury everything else.
    for block, position in [site for site in ranked if site in missing][: 1 + max_rows // _ROWS_PER_HAZARD]:
        yield [*_story(scene, (block, position)), (block, position + 1)]
    if page.cost(waits + barriers) <= _SHARE_FOR_WAITS * max_rows:
        yield waits + barriers
    yield from ([site] for site in barriers[: max_rows // 12])
    yield from ([site] for site in moved[: max_rows // 8])
    yield from (_story(scene, site) for site in waits)
    yield from ([site] for site in moved)
    yield from ([(block, position + 1)] for block, position in waits if (block, position) in page.shown)
    yield [site for site, instruction in code if words.is_memory(instruction)]


class _Page:
    """The rows chosen so far, and the height that they take with their folds."""

    def __init__(self, scene: Scene, blocks: list[int]) -> None:
        self._rows = {block: scene.rows[block] for block in blocks}
        self.shown: set[Site] = set()
        self._height = sum(1 + bool(rows) for rows in self._rows.values())

    def _is_hidden(self, site: Site) -> bool:
        return 0 <= site[1] < len(self._rows.get(site[0], ())) and site not in self.shown

    def cost(self, sites: Iterable[Site]) -> int:
        """The height with these too. A row adds itself, and splits, shortens or replaces a fold."""
        height, added = self._height, set()
        for block, position in filter(self._is_hidden, dict.fromkeys(sites)):
            beside = ((block, position - 1), (block, position + 1))
            height += sum(self._is_hidden(site) and site not in added for site in beside)
            added.add((block, position))
        return height

    def show(self, sites: list[Site], limit: int) -> None:
        """All of them, or none."""
        if (height := self.cost(sites)) <= limit:
            self._height = height
            self.shown.update(filter(self._is_hidden, sites))

    def stretches(self, block: int) -> Iterator[Stretch]:
        rows = self._rows[block]
        for is_shown, run in groupby(range(len(rows)), lambda position: (block, position) in self.shown):
            positions = list(run)
            if is_shown:
                yield from (Stretch(position, [rows[position]]) for position in positions)
            else:
                yield Stretch(positions[0], rows[positions[0] : positions[-1] + 1])


def _chosen_blocks(scene: Scene, focus: Focus, limit: int) -> list[int]:
    """All that the focus allows or, of too many, those nearest to what matters most."""
    allowed = set(focus.blocks or range(len(scene.rows)))
    if len(allowed) <= limit:
        return sorted(allowed)
    flow = scene.function.flow
    found = dict.fromkeys(block for block in _centre(scene, focus, allowed) if block in allowed)
    queue = list(found)
    for block in queue:
        if len(queue) >= limit:
            break
        for neighbour in (*flow.successors[block], *flow.predecessors[block]):
            if neighbour in allowed and neighbour not in found:
                found[neighbour] = None
                queue.append(neighbour)
    return sorted(queue[:limit])


def _centre(scene: Scene, focus: Focus, allowed: set[int]) -> list[int]:
    waits = [(block, at) for block in sorted(allowed) for at, row in enumerate(scene.rows[block]) if row.wait]
    if not focus.sites and not waits:
        return [min(allowed)]
    site = focus.sites[0] if focus.sites else max(waits, key=lambda site: _rank(scene, site))
    path = [block for hazard in scene.hazards if hazard.site == site for block in reversed(hazard.blocks)]
    return [block for block, _ in _story(scene, site)] + path


def _is_wait_in_code(row: Row) -> bool:
    """Rows also stand for waits that are gone or missing and, in a report, for padding."""
    return bool(row.instruction and row.instruction.wait)


def left_out(scene: Scene, shown: dict[int, list[Stretch]]) -> str:
    """What a reader would otherwise take for the whole, or nothing."""
    rows = visible(shown)
    waits = sum(_is_wait_in_code(row) for _, row in scene.walk())
    seen = sum(map(_is_wait_in_code, rows.values()))
    parts = [f"{len(shown):,} of {len(scene.rows):,} blocks"] if len(shown) < len(scene.rows) else []
    parts += [f"{seen:,} of {waits:,} waits"] if seen < waits else []
    drawn = sum(hazard.site in rows for hazard in scene.hazards)
    parts += [f"{drawn:,} of {len(scene.hazards):,} findings"] if drawn < len(scene.hazards) else []
    return f"showing {' and '.join(parts)}" if parts else ""


def visible(shown: dict[int, list[Stretch]]) -> dict[Site, Row]:
    """The rows that no fold hides."""
    return {(block, part.position): part.rows[0] for block, own in shown.items() for part in own if not part.is_fold}


def has_stall_changes(shown: dict[int, list[Stretch]]) -> bool:
    return any(words.stall_change(part.stall_change) for stretches in shown.values() for part in stretches)


def legend_of(shown: dict[int, list[Stretch]]) -> tuple[list[Change], set[str]]:
    """The changes and the counters that can be seen."""
    waits = [row.wait for row in visible(shown).values()]
    changes = {wait.change for wait in waits if wait}
    counters = {count.counter for wait in waits if wait for count in wait.counts if count.value is not None}
    return [change for change in words.MARKS if change in changes], counters
