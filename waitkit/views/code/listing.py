"""A scene as an annotated listing in HTML."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from waitkit.support import files
from waitkit.support.errors import WaitkitError
from waitkit.support.text import counted
from waitkit.views import browser, colours
from waitkit.views.code import collapse, source_panel, words
from waitkit.views.code.collapse import Stretch
from waitkit.views.code.scene import Change, Focus, Row, Scene, Site, key_of
from waitkit.views.html import fragment

MAX_ROWS = 400
_ROWS_PER_BLOCK = 5
_MAX_UNFOLDED = 1200  # hidden rows that a click can open
_MAX_SUCCESSORS = 20


class Listing:
    """HTML that needs no script and follows the theme of the page around it."""

    def __init__(self, title: str, html: str, sites: Collection[Site] = ()) -> None:
        self.title = title
        self.sites = sites  # the rows that it shows
        self.html = html

    def save(self, path: files.FilePath) -> None:
        """Write a page of its own."""
        if not os.fspath(path).lower().endswith((".html", ".htm")):
            raise WaitkitError("a listing is saved as .html", os.fspath(path))
        files.write(path, fragment("listing.html", "page", self.title, self._repr_html_()))

    def _repr_html_(self) -> str:
        """With the script that steps through its changes and findings."""
        return fragment("listing.html", "scripted", self.html, browser.source("listing_steps.js"))

    def __repr__(self) -> str:
        return f"<Listing of {self.title}>"


class _Chip(NamedTuple):
    label: str
    colour: str
    change: Change


class _ShownRow(NamedTuple):
    classes: str
    text: str
    stall: float
    heat: float  # its stall as a share of the longest
    number: int = 0
    mark: str = ""
    mark_colour: str | None = None
    chips: Sequence[_Chip] = ()
    tooltip: str = ""
    hidden: Sequence[str] = ()  # the rows of a fold, which a click opens
    source: str = ""
    note: str = ""
    stall_change: str = ""
    key: str = ""  # in a linked listing: of the row, or of the first that a fold hides


class _ShownBlock(NamedTuple):
    gap: str  # says how many blocks before it are left out
    name: str
    facts: str
    is_in_loop: bool
    rows: list[_ShownRow]


class _Legend(NamedTuple):
    counters: list[_Chip]
    changes: list[tuple[str, _Chip]]
    has_producers: bool
    stall: str
    has_stall_changes: bool
    has_stops: bool


class _Code(NamedTuple):
    title: str
    details: str
    legend: _Legend
    blocks: list[_ShownBlock]
    last_gap: str
    sources: source_panel.Panel | None


def summary(lines: Sequence[str], alarm: str = "") -> str:
    """Return a few lines about a whole result as HTML, in which `alarm` stands out."""
    return fragment("listing.html", "listing", None, lines, alarm)


def draw(
    scene: Scene,
    focus: Focus,
    max_rows: int = MAX_ROWS,
    lines: Sequence[str] = (),
    alarm: str = "",
    source_text: Callable[[str], Sequence[str]] = lambda path: (),
) -> Listing:
    """Return the listing of a scene, below a summary of `lines` and `alarm`. `source_text` has the lines of a file."""
    shown = collapse.fold(scene, focus, max(max_rows // _ROWS_PER_BLOCK, 1), max_rows)
    details = " · ".join(filter(None, (scene.heading.details, collapse.left_out(scene, shown))))
    layout = _Layout(scene, focus, shown)
    last_gap = _gap(len(scene.rows) - 1 - max(shown, default=-1))
    sources = None if focus.is_linked else source_panel.panel(scene.heat, source_text)
    code = _Code(scene.heading.title, details, layout.legend(), list(layout.blocks()), last_gap, sources)
    if focus.is_linked:
        return Listing(code.title, fragment("listing.html", "linked", code), set(collapse.visible(shown)))
    return Listing(code.title, fragment("listing.html", "listing", code, lines, alarm), set(collapse.visible(shown)))


def _gap(blocks: int) -> str:
    return f"{counted(blocks, 'block')} not shown" if blocks else ""


class _Layout:
    def __init__(self, scene: Scene, focus: Focus, shown: dict[int, list[Stretch]]) -> None:
        self._scene = scene
        self._shown = shown
        self._focus = focus
        self._stops = set() if focus.is_linked else scene.stops(collapse.visible(shown))
        self._unfolded = 0
        stretches = [stretch for of_block in shown.values() for stretch in of_block]
        self._worst_stall = max((stretch.stall for stretch in stretches), default=0.0)
        waits = [wait for stretch in stretches if not stretch.is_fold and (wait := stretch.rows[0].wait)]
        self._producers = {scene.producer_of(count): count.counter for wait in waits for count in wait.counts}

    def legend(self) -> _Legend:
        changes, counters = collapse.legend_of(self._shown)
        names = {change: words.change_name(change, self._scene) for change in changes}
        return _Legend(
            [_Chip(name, colours.of_counter(name), "inserted") for name in colours.in_order(counters)],
            [(words.MARKS[change], _Chip(name, colours.MUTED, change)) for change, name in names.items()],
            any(self._producers),
            words.STALL if self._worst_stall else "",
            collapse.has_stall_changes(self._shown),
            bool(self._stops),
        )

    def blocks(self) -> Iterator[_ShownBlock]:
        function, expected = self._scene.function, 0
        for index, stretches in self._shown.items():
            rows = [(self._fold if part.is_fold else self._line)((index, part.position), part) for part in stretches]
            name, is_in_loop = function.blocks[index].name, index in function.flow.loop_of
            yield _ShownBlock(_gap(index - expected), name, self._facts(index), is_in_loop, rows)
            expected = index + 1

    def _facts(self, index: int) -> str:
        function = self._scene.function
        facts = [words.block_facts(self._scene, index)]
        if loop := function.flow.loop_of.get(index):
            role = "loop header" if loop.header == index else f"in loop {function.blocks[loop.header].name}"
            facts.append(f"{role}, depth {loop.depth}")
        if successors := function.blocks[index].successors[:_MAX_SUCCESSORS]:
            facts.append("→ " + ", ".join(function.blocks[successor].name for successor in successors))
        return " · ".join(facts)

    def _row(self, classes: str, text: str, site: Site, stretch: Stretch) -> _ShownRow:
        heat = stretch.stall / self._worst_stall if stretch.stall else 0.0
        source = None if stretch.is_fold else stretch.rows[0].source
        change, key = words.stall_change(stretch.stall_change), key_of(site) if self._focus.is_linked else ""
        return _ShownRow(classes, text, stretch.stall, heat, source=words.place(source), stall_change=change, key=key)

    def _fold(self, site: Site, stretch: Stretch) -> _ShownRow:
        fold = self._row("wk-fold", words.folded(stretch.rows), site, stretch)._replace(mark="⋯")
        if self._focus.is_linked or self._unfolded + len(stretch.rows) > _MAX_UNFOLDED:
            return fold
        self._unfolded += len(stretch.rows)
        return fold._replace(hidden=[self._plain(row) for row in stretch.rows])

    def _plain(self, row: Row) -> str:
        if row.wait:
            content = f"{words.change_name(row.wait.change, self._scene)} {' '.join(map(str, row.wait.counts))}"
        else:
            assert row.instruction
            content = words.code(row.instruction, self._scene.is_assembly)
        return f"{row.number or '':<6} {content}"

    def _line(self, site: Site, stretch: Stretch) -> _ShownRow:
        (row,) = stretch.rows
        classes = ["wk-focus"] if site == self._focus.marked else []
        classes += ["wk-stop"] if site in self._stops else []
        classes += ["wk-moved-row"] if row.moved or (row.wait and row.wait.change == "moved") else []
        if wait := row.wait:
            classes += ["wk-wait", "wk-hazard"] if wait.change == "missing" else ["wk-wait"]
            return self._row(
                " ".join(classes), words.why(wait, self._scene, has_source=not self._focus.is_linked), site, stretch
            )._replace(
                number=row.number,
                mark=words.MARKS[wait.change],
                chips=[_Chip(str(count), colours.of_counter(count.counter), wait.change) for count in wait.counts],
                tooltip="; ".join(dict.fromkeys(count.reason for count in wait.counts)),
            )
        assert row.instruction
        classes += ["wk-barrier"] if words.is_barrier(row.instruction) else []
        shown = self._row(" ".join(classes), words.code(row.instruction, self._scene.is_assembly), site, stretch)
        if counter := self._producers.get(site):
            shown = shown._replace(mark="●", mark_colour=colours.of_counter(counter))
        mark, note = words.move(row)
        return shown._replace(number=row.number, mark=mark or shown.mark, note=note)
