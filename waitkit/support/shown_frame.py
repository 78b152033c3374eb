"""The DataFrame of every result. It differs from pandas' own only in how it shows itself in a notebook."""

import pandas as pd

from waitkit.support.shown import drawn_by


class Frame(pd.DataFrame):
    """A gap shows as an empty cell, a whole number has no decimals, and `$vgpr0` is not typeset as mathematics."""

    @property
    def _constructor(self) -> type["Frame"]:
        """Rows and columns that are picked from it show themselves in the same way."""
        return Frame

    def _repr_html_(self) -> str | None:
        return drawn_by("of_frame", self) if pd.get_option("display.notebook_repr_html") else None
