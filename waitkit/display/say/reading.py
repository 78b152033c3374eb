"""A reading, and the pieces of Markdown from which readings are made."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from waitkit.support.errors import legible
from waitkit.support.files import FilePath
from waitkit.views.markdown import code

# A message's own code span, or a word with a character that Markdown, HTML or MathJax would act on.
_NOT_PROSE = re.compile(r"`([^`]+)`|([^\s,;()]*[^\sA-Za-z0-9,;().:%+'/-][^\s,;()]*)")


@dataclass(frozen=True, repr=False)
class Reading:
    """Sentences about a result, in Markdown. They show as text in a notebook."""

    text: str
    function: str | None = None  # the one that it is about, for a picture of the same
    policy: str | None = None  # likewise, of a comparison's policies
    instead: str | None = None  # if there was nothing to see: a sample that has something, as `NAME` or `NAME GFX`
    line: int | None = None  # of the user's file, for a picture of the same place

    def _repr_markdown_(self) -> str:
        return legible(self.text)

    def __repr__(self) -> str:
        return legible(self.text)


def said(*sentences: str, function: str | None = None, policy: str | None = None) -> Reading:
    """Return a reading of those sentences that are not empty. One that starts with a blank line starts a paragraph."""
    return Reading(" ".join(filter(None, sentences)).replace(" \n\n", "\n\n").strip(), function, policy)


def nothing(*sentences: str, instead: str | None, function: str | None = None, policy: str | None = None) -> Reading:
    """Return a reading of a result with nothing to show, which points to a sample that has something."""
    arguments = ", ".join(f'"{word}"' for word in (instead or "").split())
    pointer = f"\n\nFor a kernel with something to see here, try `wk.sample({arguments})`." if instead else ""
    return Reading(said(*sentences, pointer).text, function, policy, instead)


def prose(text: str) -> str:
    """Return a message as Markdown that shows it as it is: its opcodes, registers and names become code."""
    return _NOT_PROSE.sub(lambda match: code(match[1] or match[2]), " ".join(text.split()))


def bullets(items: Iterable[str]) -> str:
    """Return a list as a paragraph of its own, or nothing if it has no items."""
    listed = "\n".join(f"- {item}" for item in items)
    return listed and f"\n\n{listed}"


def of_function(frame: pd.DataFrame, function: str) -> pd.DataFrame:
    return frame[frame["function"] == function]


def records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.to_dict("records")


def own_line(row: dict[Any, Any]) -> int:
    """Return a row's line in the user's file. A table has `input_line` only if `line` counts in another text."""
    return int(row.get("input_line") or row["line"])


def percent(change: float) -> str:
    """Return a change in percent, with a second decimal where the first would hide it."""
    return f"{change:+z.{1 if abs(change) >= 1 else 2}f}%"


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:z,.0f}" if isinstance(value, float) else prose(str(value)).replace("|", r"\|")


def table(frame: pd.DataFrame) -> str:
    """Return a small table of words, counts and whole cycles, as a paragraph of its own."""
    lines: list[Iterable[str]] = [
        [str(column).replace("_", " ") for column in frame.columns],
        ["--:" if pd.api.types.is_numeric_dtype(kind) else ":--" for kind in frame.dtypes],
        *(map(_cell, row.values()) for row in records(frame)),
    ]
    return "\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def written(*paths: FilePath) -> Reading:
    """Links to files, which JupyterLab opens if they lie below the notebook's folder."""
    relative = (Path(os.path.relpath(path)).as_posix() for path in paths)
    return said(
        "Written:" if paths else "Nothing was written.",
        bullets(f"{code(path)} ([open]({quote(path)}))" for path in relative),
    )
