"""How an object of an early layer shows itself in Jupyter, which asks the object and not the last layer."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_MARK = "waitkit"  # in `attrs`, which pandas hands on to the rows and columns that are picked from a DataFrame


def drawn_by(name: str, subject: Any) -> str:
    """Return the HTML or SVG that the function `name` of `display.cells` makes of `subject`."""
    return str(getattr(import_module("waitkit.display.cells"), name)(subject))


def as_result(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark a DataFrame, and make `frame_html` IPython's formatter of DataFrames, unless the user has set one.

    It is no subclass, because pandas' `compare` and `assert_frame_equal` refuse one, and its pickle would need waitkit.
    """
    frame.attrs[_MARK] = True
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        formatter = shell.display_formatter.formatters["text/html"]
        if type(frame) not in formatter:
            formatter.for_type(type(frame), frame_html)
    return frame


def frame_html(frame: pd.DataFrame) -> str | None:
    """Return waitkit's HTML for a marked DataFrame, and pandas' own for any other."""
    import pandas as pd

    if _MARK in frame.attrs and pd.get_option("display.notebook_repr_html"):
        return drawn_by("of_frame", frame)
    return frame._repr_html_()  # type: ignore[operator, no-any-return]
