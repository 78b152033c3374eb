"""A frame as text, CSV or JSON."""

import pandas as pd

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_spreadsheet_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def render(frame: pd.DataFrame, format: str) -> str:
    """`format` is `text`, `csv`, or `json` for a list of row objects."""
    if format == "json":
        return frame.to_json(orient="records") + "\n"
    if format == "csv":
        words = frame.select_dtypes(exclude=["number", "bool"])
        quoted = {str(name): words[name].map(_as_spreadsheet_text) for name in words}
        return frame.assign(**quoted).to_csv(index=False, lineterminator="\n")
    if frame.empty:
        return "  ".join(frame.columns) + "\n"
    return frame.astype(object).where(frame.notna(), "").to_string(index=False) + "\n"
