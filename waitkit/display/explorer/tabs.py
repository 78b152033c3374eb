"""The explorer's tabs: how the plots and the advice are shown, and how each tab is saved."""

import io
import mimetypes
import os
from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from waitkit.api.check import Check
from waitkit.display import plot
from waitkit.display.explorer import panels
from waitkit.display.explorer.outcome import Outcome
from waitkit.support import files
from waitkit.support.errors import WaitkitError, unknown


class _Plot(NamedTuple):
    draw: Callable[..., object]
    on_screen: str = "svg"


_PLOTS = {
    "Density": _Plot(plot.density),
    "Stalls": _Plot(plot.stalls),
    "In flight": _Plot(plot.in_flight),
    "LDS": _Plot(plot.lds, "png"),  # its thousands of boxes take seconds as SVG
}

# explorer.css arranges the panes for each layout.
LAYOUTS = {"Listing": "code", "CFG": "graph", **dict.fromkeys(_PLOTS, "plot"), "Advice": "text", "Verdict": "text"}
TITLES = tuple(LAYOUTS)
PAGES = (*_PLOTS, "Advice")  # these depend on the outcome alone

_PLOT_FORMATS = ("svg", "png", "pdf")
_SIZE = (10.0, 3.6)  # inches
_DPI = 200
_DPI_ON_SCREEN = 130


def file_name(title: str) -> str:
    return title.lower().replace(" ", "-") + {"code": ".html", "text": ".txt"}.get(LAYOUTS[title], ".svg")


def page(title: str, outcome: Outcome) -> str:
    """Return a plot or the advice as HTML. Where a function has none, as one without LDS, the page says why."""
    try:
        if title == "Advice":
            return panels.advice(outcome)
        picture = b64encode(_plot(title, outcome, _PLOTS[title].on_screen, _DPI_ON_SCREEN)).decode()
    except WaitkitError as error:
        return panels.lines([error.cause], "wkx-item")
    address = f"data:{mimetypes.types_map['.' + _PLOTS[title].on_screen]};base64,{picture}"
    return panels.html("picture", title, address)


class View(NamedTuple):
    """What one tab shows."""

    title: str
    outcome: Outcome
    overlaid: Outcome | None
    line: int | None
    verdict: Check
    sources: Sequence[files.FilePath]

    def save(self, path: files.FilePath) -> None:
        cycles, baseline = self.outcome.cycles, self.overlaid and self.overlaid.cycles
        if self.title == "Verdict":
            files.write(path, f"{self.verdict.text}{self.verdict.summary}\n")
        elif self.title == "Advice":
            advice = self.outcome.advice
            files.write(path, "".join(f"{line}\n" for line in [*advice.notes, *map("\n  ".join, advice.paragraphs)]))
        elif self.title == "Listing":
            plot.listing(cycles, baseline=baseline, line=self.line, sources=self.sources).save(path)
        elif self.title == "CFG":
            plot.cfg(cycles, baseline=baseline, line=self.line).save(path)
        elif (format := os.path.splitext(path)[1][1:].lower()) in _PLOT_FORMATS:
            files.write(path, _plot(self.title, self.outcome, format))
        else:
            raise unknown("picture format", format, _PLOT_FORMATS).at(os.fspath(path))


def _plot(title: str, outcome: Outcome, format: str, dpi: int = _DPI) -> bytes:
    # Not through pyplot, which would also show the figure below the cell, and keep it.
    figure = Figure(figsize=_SIZE, dpi=dpi)
    _PLOTS[title].draw(outcome.cycles, ax=figure.add_subplot())
    ConstrainedLayoutEngine().execute(figure)  # A figure that owns the engine is drawn twice when it is saved.
    figure.savefig(content := io.BytesIO(), format=format)
    return content.getvalue()
