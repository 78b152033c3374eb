"""The tables inside a CFG: its blocks, the labels of its edges, and its heading with the legend."""

from collections.abc import Mapping, Sequence
from html import escape
from textwrap import shorten, wrap
from typing import NamedTuple
from unicodedata import east_asian_width

from waitkit.views import colours
from waitkit.views.code import words
from waitkit.views.code.collapse import Stretch
from waitkit.views.code.scene import Change, Heading, Row, Scene, Site

MONO = "DejaVu Sans Mono,Menlo,Consolas,monospace"
SIZE = 9
HEADER_HEIGHT = 19
FOCUS = "#FFF3B0"
MOVED = "#E3EEFA"

_SMALL = 8
# Cells are sized from these, since a browser may draw the SVG in another font than the one that Graphviz measured.
_EM = 0.62
_NARROWEST = 5.3  # Pango rounds each character up to whole pixels
_HEADING_WIDTH = 84


class Cell(NamedTuple):
    html: str
    width: int


class Line(NamedTuple):
    left: Sequence[Cell]
    height: int
    right: Sequence[Cell] = ()
    paper: str | None = None
    name: str | None = None  # by which a page finds it in the SVG


class Key(NamedTuple):
    symbol: str
    colour: str
    meaning: str


def height(stretch: Stretch) -> int:
    return 17 if stretch.rows[0].wait and not stretch.is_fold else 14


def heat(share: float) -> str:
    return colours.mixed(colours.HEAT, 0.1 + 0.65 * share)


def text(content: str, colour: str = colours.INK, tags: str = "", size: float = SIZE) -> str:
    """Graphviz expands `\\N` and its like even here, and takes an empty element for a syntax error."""
    marked = escape(words.clipped(content, 400)).replace("\\", "\\\\") or " "
    for tag in tags:
        marked = f"<{tag}>{marked}</{tag}>"
    return f'<font color="{colour}" point-size="{size}">{marked}</font>'


def _element(tag: str, content: str, **attributes: object) -> str:
    listed = "".join(f' {name}="{value}"' for name, value in attributes.items() if value is not None)
    return f"<{tag}{listed}>{content}</{tag}>"


def _space(width: int) -> Cell:
    return Cell(_element("td", "", width=width), width)


def _cell(content: str, colour: str = colours.INK, tags: str = "", size: float = SIZE, **look: object) -> Cell:
    columns = (
        len(content) if content.isascii() else sum(1 + (east_asian_width(character) in "WF") for character in content)
    )
    width = round(columns * max(size * _EM, _NARROWEST)) + 7
    return Cell(_element("td", text(content, colour, tags, size), **({"align": "left", "width": width} | look)), width)


def _width(cells: Sequence[Cell]) -> int:
    return sum(cell.width for cell in cells)


def _table(lines: Sequence[Line], **look: object) -> str:
    """Graphviz shares spare width among all cells of a row, so a blank one takes it first."""
    bare: dict[str, object] = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0}
    widest = max(_width(line.left) + _width(line.right) for line in lines) + 2
    rows = []
    for left, height, right, paper, name in lines:
        cells = (*left, _space(widest - _width(left) - _width(right)), *right)
        inner = _element("table", _element("tr", "".join(cell.html for cell in cells)), **bare)
        # Graphviz keeps a cell's id only if it has a title, and only a filled cell takes a click beside its text.
        named = {"id": name, "title": " ", "bgcolor": paper or colours.PAPER} if name else {"bgcolor": paper}
        rows.append(_element("tr", _element("td", inner, height=height, cellpadding=1, **named)))
    return _element("table", "".join(rows), **(bare | look))


def _chip(label: str, colour: str, change: Change) -> Cell:
    match change:
        case "inserted" | "tightened":
            return _cell(label, colours.text_on(colour), "b", align="center", bgcolor=colour)
        case "kept" | "moved":
            return _cell(label, align="center", border=1, color=colour)
        case "relaxed":
            tint = colours.mixed(colour, 0.25)
            return _cell(label, align="center", border=1, color=colour, style="dashed", bgcolor=tint)
        case "deleted":
            return _cell(label, colours.MUTED, "s", align="center")
        case "missing":
            return _cell(label, colours.HAZARD, "b", align="center", border=1, color=colours.HAZARD, style="dashed")


class Widths(NamedTuple):
    """In characters."""

    code: int
    reason: int
    has_source: bool


WIDE = Widths(58, 78, True)
NARROW = Widths(44, 40, False)  # beside a listing, which has the rest


class Look(NamedTuple):
    """What all the blocks of one graph share."""

    marked: Site | None
    names: Mapping[Site, str]
    worst_stall: float
    change_width: int  # of the column for changes in stall, in characters
    widths: Widths


def _paper(row: Row, is_marked: bool) -> str | None:
    if row.wait and row.wait.change == "missing":
        return colours.mixed(colours.HAZARD, 0.1)
    if is_marked:
        return FOCUS
    return MOVED if row.moved or (row.wait and row.wait.change == "moved") else None


def block(scene: Scene, index: int, stretches: Sequence[Stretch], look: Look) -> str:
    name = words.clipped(scene.function.blocks[index].name, 40)
    title = [_space(4), _cell(name, tags="b"), _cell(words.block_facts(scene, index), colours.MUTED, size=_SMALL)]
    lines = [Line(title, HEADER_HEIGHT, paper="#E4E8EC")]
    is_plain = len(stretches) == 1 and stretches[0].is_fold and not words.notable(stretches[0].rows)
    digits = len(str(max((row.number for row in scene.rows[index]), default=0)))
    for stretch in [] if is_plain else stretches:
        row, site, paper = stretch.rows[0], (index, stretch.position), None
        if stretch.is_fold:
            number, cells = (
                "",
                [_mark("⋮", colours.MUTED), _cell(words.folded(stretch.rows), colours.MUTED, "i", _SMALL)],
            )
        else:
            number, cells = str(row.number or ""), _code(scene, stretch, look.widths)
            paper = _paper(row, site == look.marked)
        gutter = _cell(number.rjust(digits), colours.MUTED, size=_SMALL, align="right")
        stall = [*_stall(stretch.stall, look.worst_stall), *_stall_change(stretch.stall_change, look.change_width)]
        lines.append(Line([gutter, *cells], height(stretch), stall, paper, look.names.get(site)))
    return _table(lines, border=1, color=colours.MUTED, bgcolor=colours.PAPER)


def _mark(symbol: str, colour: str = colours.INK) -> Cell:
    return _cell(symbol, colour, size=_SMALL, align="center")


def _code(scene: Scene, stretch: Stretch, widths: Widths) -> list[Cell]:
    (row,) = stretch.rows
    if row.wait is None:
        assert row.instruction
        code = words.clipped(words.code(row.instruction, scene.is_assembly), widths.code)
        mark, note = words.move(row)
        cells = [_mark(mark or " "), _cell(code, tags="b" if words.is_barrier(row.instruction) else "")]
        return [*cells, _cell(note, colours.MUTED, size=_SMALL)] if note else cells
    is_missing = row.wait.change == "missing"
    cells = [_mark(words.MARKS[row.wait.change], colours.HAZARD if is_missing else colours.INK)]
    for count in row.wait.counts:
        cells += [_chip(str(count), colours.of_counter(count.counter), row.wait.change), _space(4)]
    why = words.why(row.wait, scene, has_source=widths.has_source)
    why = shorten(why, widths.reason, placeholder=" …")  # between words, so that no number is cut
    why += words.place(row.source, " at {}") if widths.has_source else ""
    return [*cells, _cell(why, colours.HAZARD if is_missing else colours.MUTED, size=_SMALL)]


def _stall(cycles: float, worst: float) -> list[Cell]:
    if cycles < 0.5:
        return []
    label = f"{cycles:,.0f}".rjust(len(f"{worst:,.0f}"))
    return [_cell(label, size=_SMALL, align="center", bgcolor=heat(cycles / worst))]


def _stall_change(cycles: float, width: int) -> list[Cell]:
    colour = colours.WORSE if cycles > 0 else colours.BETTER
    return [_cell(words.stall_change(cycles).rjust(width), colour, "b", _SMALL, align="right")] if width else []


def pending(levels: Sequence[tuple[str, int]]) -> str:
    rows = [[_mark("■", colours.of_counter(name)), _cell(f"{name}: {n}", size=_SMALL)] for name, n in levels]
    return _table([Line([_space(3), *cells, _space(8)], 12) for cells in rows])


def heading(title: Heading, scene: Scene, changes: Sequence[Change], counters: set[str], keys: Sequence[Key]) -> str:
    lines = [Line([_cell(part, tags="b", size=13)], 20) for part in wrap(words.clipped(title.title, 180), 60)]
    lines += [Line([_cell(part, colours.MUTED)], 14) for part in words.wrapped(title.details, _HEADING_WIDTH)]
    swatches = [[_chip(name, colours.of_counter(name), "inserted")] for name in colours.in_order(counters)]
    styles = [
        [_mark(words.MARKS[change]), _chip(words.change_name(change, scene), colours.MUTED, change)]
        for change in changes
    ]
    others = [[_mark(key.symbol, key.colour), _cell(key.meaning, colours.MUTED, size=_SMALL)] for key in keys]
    gap = Line([], 5)
    for group in (swatches + styles, others):
        lines += [line for cells in _flowed(group) for line in (gap, Line(cells, 16))]
    return _table([*lines, gap, gap])


def _flowed(entries: list[list[Cell]]) -> list[list[Cell]]:
    lines: list[list[Cell]] = []
    for entry in entries:
        if not lines or _width(lines[-1] + entry) > (_HEADING_WIDTH + 16) * SIZE * _EM:
            lines.append([])
        lines[-1] += [*entry, _space(6)]
    return lines
