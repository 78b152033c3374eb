"""A Document as HTML or Markdown. Whatever came from the input stays text in both."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256

from waitkit.support.errors import WaitkitError
from waitkit.support.files import FilePath
from waitkit.views import browser
from waitkit.views.code.words import clipped
from waitkit.views.html import render
from waitkit.views.markdown import code, fenced
from waitkit.views.report.answers import Answer
from waitkit.views.report.document import LINK, Document, Listing, Table

FORMATS = {".html": "html", ".htm": "html", ".md": "markdown"}

_COMMENT_SIZE = 60_000  # GitHub takes 65,536 characters
_WORD = re.compile(r"\S*[^\s,.:;]")  # without the punctuation after it
_PLAIN = re.compile(r"(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,;%()'=→+-]|[.:](?![^\W\d]|/))*")


def format_of(path: FilePath) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in FORMATS:
        raise WaitkitError("a report's name ends in .html or .md", os.fspath(path))
    return FORMATS[suffix]


def html(document: Document, *, is_page: bool) -> str:
    """Only the script that pans and zooms its CFGs may run in a page."""
    script = browser.source("graph_viewer.js") if any(section.graphs for section in document.sections) else ""
    script_hash = f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}"
    return render("report.html", document=document, is_page=is_page, script=script, script_hash=script_hash, LINK=LINK)


def markdown(document: Document) -> str:
    head = [f"## {_sentence(document.title)}", *map(_answer, document.answers)]
    facts = [f"- {name}: {f'<{value}>' if name == LINK else code(value)}" for name, value in document.facts]
    facts += [f"- {_sentence(note)}" for note in document.notes]
    language = "sh" if document.command.startswith("waitkit ") else "python"
    tail = [_folded("What was compared, and the assumptions", ["\n".join(facts)]), fenced(document.command, language)]
    room = _COMMENT_SIZE - sum(map(len, head + tail))
    for block in filter(None, _blocks(document)):
        room -= len(block) + 2
        if room < 0:
            head.append("The rest does not fit in a comment; the HTML report has it.")
            break
        head.append(block)
    return "\n\n".join(head + tail) + "\n"


def _answer(answer: Answer) -> str:
    lines = (
        "".join(_prose(part) if isinstance(part, str) else code(part.text) for part in line) for line in answer.lines
    )
    return "\n".join([f"**{answer.question}** {_sentence(answer.lead)}.", *(f"- {line}" for line in lines)])


def _blocks(document: Document) -> Iterator[str]:
    rules = [block for name, text in document.rules for block in (code(name), fenced(text, "python"))]
    yield _folded("The change, as it was modelled", rules)
    for section in document.sections:
        yield section.title and f"### {_sentence(section.title)}"
        yield section.headline and f"**{_sentence(section.headline)}**"
        yield from (_table(table) for table in section.tables if table.is_prominent)
        yield _folded("Tables", [_table(table) for table in section.tables if not table.is_prominent])
        yield _folded("Listings, old beside new", list(map(_listing, section.listings)))


def _folded(title: str, blocks: list[str]) -> str:
    return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"]) if blocks else ""


def _table(table: Table) -> str:
    rows = [
        [name.lstrip("#") for name in table.columns],
        ["--:" if name[0] == "#" else "---" for name in table.columns],
    ]
    for name, *cells in table.rows:
        rows.append([cell.replace("|", "\\|") for cell in (_text(name), *map(_sentence, cells))])
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join(
        filter(None, [f"**{table.title}**", lines, f"and {table.more:,} more" if table.more else "", table.remark])
    )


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
    return _prose(" ".join(text.split()))


def _prose(text: str) -> str:
    return _WORD.sub(lambda word: _text(word[0]), text)
