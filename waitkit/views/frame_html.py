"""A DataFrame in a notebook. pandas lays it out, and leaves out rows as the user's options say."""

import pandas as pd

from waitkit.views.html import fragment

_WIDEST_CELL = 200
_MOST_COLUMNS = 50  # more than any result has
_COLUMNS_THAT_FIT = 8  # a wider table scrolls, since squeezing it would wrap its sentences word by word


def readable(value: float) -> str:
    """Return `5,839` for 5839.0, and four significant digits of a smaller number."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 4):z.4g}"


def html(frame: pd.DataFrame) -> str:
    shown = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.hasnans:
            shown.isetitem(position, column.astype(object).where(column.notna(), "").array)
    float_format = pd.get_option("display.float_format") or readable
    dtypes = list(frame.dtypes) if len(frame.columns) <= _MOST_COLUMNS else []
    text_columns = [place for place, dtype in enumerate(reversed(dtypes), 1) if dtype.kind == "O"]
    with (
        pd.option_context("display.float_format", float_format),
        pd.option_context("display.max_colwidth", _WIDEST_CELL, "display.max_columns", _MOST_COLUMNS),
    ):
        table = shown._repr_html_()  # type: ignore[operator]
    return fragment("tables.html", "frame", table, text_columns, len(frame.columns) > _COLUMNS_THAT_FIT)
