"""Reading an explorer, and setting its controls as the browser does."""

import html
import re


def words(markup):
    return html.unescape(re.sub(r"\s+", " ", re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", markup))).strip()


def panel(explorer, name):
    return words(explorer.panels[name].value)


def card(explorer, name):
    return words(
        re.search(rf'wkx-card wkx-{name}[^>]*>(.*?)(?:<\w+ class="wkx-card|$)', explorer.panels["scoreboard"].value)[1]
    )


def choose(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value


def open_tab(explorer, title):
    bench = explorer.workbench
    bench.tab = title
    return {"Listing": bench.listing, "CFG": bench.graph}.get(title, bench.page)


def act(explorer, action, argument=""):
    explorer.workbench._handle_custom_msg({"action": action, "argument": str(argument)}, [])


def listed_waits(explorer):
    """The key of each row of the list of waits, with its words."""
    rows = re.findall(r'data-row="([^"]*)">(.*?)</div>', explorer.workbench.waits)
    return {key: words(cells) for key, cells in rows}


def chosen_row(explorer):
    """The words of the chosen row in the listing, which no fold may hide."""
    bench = explorer.workbench
    row = re.search(rf'(?s)<div class="wk-row ([^"]*)" data-row="{bench.chosen}">(.*?)</div>', bench.listing)
    assert "wk-fold" not in row[1]
    return words(row[2])


def upload(explorer, name, content, piece=2**20):
    data = content.encode() if isinstance(content, str) else content
    for offset in range(0, len(data) or 1, piece):
        message = {"name": name, "size": len(data), "offset": offset}
        explorer.controls["upload"]._handle_custom_msg(message, [memoryview(data[offset : offset + piece])])


def export(explorer, what, path):
    choose(explorer, export=what, path=str(path))
    explorer.controls["save"].click()
    return words(explorer._exports.status.value)
