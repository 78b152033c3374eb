"""Fill the tables of docs/policies.md from the code: `python -m tests.derive.manual_tables`."""

import re
from pathlib import Path

from waitkit.insertion.policy.catalogue import table

PAGE = Path(__file__).parents[2] / "docs" / "policies.md"


def _code(words):
    return ", ".join(f"`{word}`" for word in words.split())


def _option(row):
    return {"Option": _code(row["option"]), "Values": _code(row["values"]), "In `safe`": _code(row["safe"])}


def _patch(row):
    sets = _code(row["sets"]) if "=" in row["sets"] else row["sets"]
    return {"Patch": f"[{row['patch']}]({row['url']})", "Title": row["title"], "Sets": sets, "In": row["presets"]}


_CELLS = {
    "presets": lambda row: {"Preset": _code(row["preset"]), "Meaning": row["meaning"]},
    "options": lambda row: _option(row) | {"Meaning": row["meaning"]},
    "patches": _patch,
}
_SHOWN_OPTIONS = ("barrier", "fence", "expert_mode", "force_zero_loads", "preheader_flush", "release_vgprs")


def _records(name):
    return [row for row in table(name).to_dict("records") if name != "options" or row["option"] in _SHOWN_OPTIONS]


def _markdown(match):
    rows = [_CELLS[match[1]](row) for row in _records(match[1])]
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join([f"<!-- table: {match[1]} -->", *(f"| {' | '.join(line)} |" for line in lines), "<!-- end -->"])


def filled(page):
    return re.sub(r"<!-- table: (\w+) -->.*?<!-- end -->", _markdown, page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text()))
