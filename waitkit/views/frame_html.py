"""A DataFrame in a notebook. pandas lays it out, and cuts it short as the user's options say."""

import pandas as pd

from waitkit.views.html import fragment

_WIDEST_CELL = 200


def readable(value: float) -> str:
    """Return `5,839` for 5839.0, and four significant digits of a smaller number."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 4):z.4g}"


def html(frame: pd.DataFrame) -> str:
    shown = pd.DataFrame(frame).copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.hasnans:
            shown.isetitem(position, column.astype(object).where(column.notna(), "").array)
    float_format = pd.get_option("display.float_format") or readable
    with pd.option_context("display.float_format", float_format, "display.max_colwidth", _WIDEST_CELL):
        return fragment("tables.html", "frame", shown._repr_html_())  # type: ignore[operator]
