"""A Document as HTML or Markdown. Whatever came from the input stays text in both."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from waitkit.support.errors import WaitkitError
from waitkit.support.files import FilePath
from waitkit.views.code.words import clipped
from waitkit.views.html import render
from waitkit.views.markdown import code, fenced
from waitkit.views.report.document import LINK, Document, Listing, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = {".html": "html", ".htm": "html", ".md": "markdown"}

_COMMENT_SIZE = 60_000  # GitHub takes 65,536 characters
_PLAIN = re.compile(r"(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,;%()+-]|[.:](?![^\W\d]|/))*")


def format_of(path: FilePath) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in FORMATS:
        raise WaitkitError("a report's name ends in .html or .md", os.fspath(path))
    return FORMATS[suffix]


def html(document: Document, *, is_page: bool) -> str:
    return render("report.html", document=document, is_page=is_page, LINK=LINK)


def svg(draw: Callable[[Axes], object], height: float) -> str:
    """One of the plots, to stand inside a page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    text = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "waitkit", "text.parse_math": False}):
        figure = Figure((10, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]


def markdown(document: Document) -> str:
    head = [f"## {_sentence(document.title)}"]
    facts = [f"- {name}: {f'<{value}>' if name == LINK else code(value)}" for name, value in document.facts]
    language = "sh" if document.command.startswith("waitkit ") else "python"
    tail = ["### What was compared", "\n".join(facts)]
    tail += ["\n".join(f"- {_sentence(note)}" for note in document.notes), fenced(document.command, language)]
    room = _COMMENT_SIZE - sum(map(len, tail))
    for block in _blocks(document):
        room -= len(block) + 2
        if room < 0:
            head.append("The rest does not fit in a comment; the HTML report has it.")
            break
        head.append(block)
    return "\n\n".join(filter(None, head + tail)) + "\n"


def _blocks(document: Document) -> Iterator[str]:
    for section in document.sections:
        yield f"### {_sentence(section.title)}" if section.title else ""
        yield f"**{_sentence(section.headline)}**"
        yield from map(_table, section.tables)
        if section.listings:
            listings = "\n\n".join(map(_listing, section.listings))
            yield f"<details><summary>Listings</summary>\n\n{listings}\n\n</details>"


def _table(table: Table) -> str:
    rows = [
        [name.lstrip("#") for name in table.columns],
        ["--:" if name[0] == "#" else "---" for name in table.columns],
    ]
    rows += [[_text(cell).replace("|", "\\|") for cell in row] for row in table.rows]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"**{table.title}**\n\n{lines}" + (f"\n\nand {table.more:,} more" if table.more else "")


def _listing(listing: Listing) -> str:
    rows, focus = listing.excerpt.rows, listing.excerpt.focus
    width = min(70, max(len(row[1]) for row in rows))
    lines = [
        f"{'!' if index == focus else ' '} {a or '':>5} {clipped(old, 70):{width}} | {b or '':>5} {clipped(new, 70)}"
        for index, (a, old, b, new) in enumerate(rows)
    ]
    return fenced("\n".join([listing.title, listing.reason, "", *map(str.rstrip, lines)]), "diff")


def _text(text: str) -> str:
    """Anything that could be markup, a link or a mention goes into a code span."""
    return text if _PLAIN.fullmatch(text) else code(text)


def _sentence(text: str) -> str:
    """Return prose in which only the words that need it, such as names of policies, are code."""
    return " ".join(map(_text, text.split()))
