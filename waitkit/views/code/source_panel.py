"""The lines of a kernel's source, with the modelled stalls at each and the stalls that each causes."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from waitkit.program.source_lines import SourceLine
from waitkit.views.code.scene import SourceHeat

_MOST_LINES = 40
_CONTEXT = 2


class Line(NamedTuple):
    number: int  # 0 for a gap
    text: str
    cycles: Sequence[float] = ()
    is_marked: bool = False


class File(NamedTuple):
    name: str
    path: str
    lines: list[Line]


class Panel(NamedTuple):
    files: list[File]
    worst: float
    has_text: bool


def panel(
    heat: Sequence[SourceHeat], lines_of: Callable[[str], Sequence[str]], marked: Collection[SourceLine] = ()
) -> Panel | None:
    """Return the hottest and the marked lines in order, among their neighbours where `lines_of` has their file."""
    if not any(row.source for row in heat):
        return None
    ranked = sorted(heat, key=lambda row: -max(row.cycles))
    by_file: dict[str, dict[int, SourceHeat]] = defaultdict(dict)
    for row in [*ranked[:_MOST_LINES], *(row for row in ranked if row.source in marked)]:
        file, line = row.source or SourceLine("", 0)
        by_file[file][line] = row
    unlocated = by_file.pop("", {}).values()
    files = [
        File(posixpath.basename(path), path, list(_lines(own, lines_of(path), marked))) for path, own in by_file.items()
    ]
    files += [File("no source line", "", [Line(0, "", row.cycles)]) for row in unlocated if _is_warm(row)]
    has_text = any(line.text for file in files for line in file.lines if line.number)
    return Panel(files, max(ranked[0].cycles), has_text)


def _is_warm(row: SourceHeat) -> bool:
    return max(row.cycles) >= 0.5


def _lines(heat: dict[int, SourceHeat], text: Sequence[str], marked: Collection[SourceLine]) -> Iterator[Line]:
    near = {number + step for number in heat for step in range(-_CONTEXT, _CONTEXT + 1)}
    warm = {number for number, row in heat.items() if _is_warm(row) or row.source in marked}
    numbers = sorted(warm | {number for number in near if 1 <= number <= len(text)})
    for before, number in zip([None, *numbers], numbers, strict=False):
        if text and before and number > before + 1:
            yield Line(0, "⋯")
        row = heat.get(number, SourceHeat(None))
        yield Line(number, text[number - 1] if number <= len(text) else "", row.cycles, row.source in marked)
