"""Finding a row of a scene: by its key, its line, its source or its words."""

from collections.abc import Sequence

from waitkit.views.code import words
from waitkit.views.code.scene import Row, Scene, Site


def with_key(scene: Scene, key: str) -> Site | None:
    """Return the row that `key_of` gave this key. A click may come from a page that is out of date."""
    block, _, position = key.partition("-")
    if not (block.isdecimal() and position.isdecimal()):
        return None
    exists = int(block) < len(scene.rows) and int(position) < len(scene.rows[int(block)])
    return (int(block), int(position)) if exists else None


def line_of(scene: Scene, site: Site) -> int:
    """Return a row's line in the user's file. One that is not there counts as the next that is, or else the last."""
    rows, position = scene.rows[site[0]], site[1]
    nearby = (rows[at] for span in (range(position, len(rows)), range(position, -1, -1)) for at in span)
    return rows[position].number or next((row.number for row in nearby if row.number and row.line), 0)


def at_line(scene: Scene, line: int, *, prefers_wait: bool = False) -> Site | None:
    """Return the first row from this line on or, if asked, the wait that was put before it."""
    _, site = min(((row.number, site) for site, row in scene.walk() if row.number >= line), default=(0, None))
    if site and prefers_wait and site[1] and not scene.row(site).wait:
        before = site[0], site[1] - 1
        return before if scene.row(before).wait and not scene.row(before).number else site
    return site


def producers(scene: Scene, site: Site) -> list[Site]:
    wait = scene.row(site).wait
    return list(filter(None, map(scene.producer_of, wait.counts if wait else ())))


def ranked_waits(scene: Scene) -> list[Site]:
    """Return the missing waits, and then the others by their stall or its change."""
    waits = [(site, row) for site, row in scene.walk() if row.wait and (row.line or not row.number)]
    return [site for site, row in sorted(waits, key=lambda pair: (not is_missing(pair[1]), -pair[1].weight))]


def is_missing(row: Row) -> bool:
    return row.wait is not None and row.wait.change == "missing"


def of_source(scene: Scene, place: str) -> list[Site]:
    """Return the waits at or for a source line, which is given as `path:line`; or else its first instruction."""

    def is_there(site: Site) -> bool:
        source = scene.row(site).source
        return source is not None and f"{source.file}:{source.line}" == place

    waits = [site for site in ranked_waits(scene) if any(map(is_there, [site, *producers(scene, site)]))]
    return waits or [site for site, _ in scene.walk() if is_there(site)][:1]


def matching(scene: Scene, text: str) -> list[Site]:
    """Return the rows that would show these words, and the first row of each block of this name."""
    wanted = " ".join(text.lower().split())
    if not wanted:
        return []

    def shown(site: Site, row: Row) -> Sequence[str]:
        own = [str(row.number or ""), scene.function.blocks[site[0]].name if site[1] == 0 else ""]
        if row.wait:
            return [*own, *map(str, row.wait.counts), words.why(row.wait, scene, has_source=False)]
        assert row.instruction
        return [*own, words.code(row.instruction, scene.is_assembly)]

    return [site for site, row in scene.walk() if any(wanted in part.lower() for part in shown(site, row))]


def next_after(sites: Sequence[Site], site: Site | None, step: int) -> Site:
    """Return the nearest of these sorted sites after or before one, going round at the ends."""
    if step > 0:
        return next((other for other in sites if site is None or other > site), sites[0])
    return next((other for other in reversed(sites) if site is None or other < site), sites[-1])
