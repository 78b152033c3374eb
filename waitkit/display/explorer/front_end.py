"""The two widgets that have a script of their own. The scripts are in views/browser."""

from collections.abc import Callable, Sequence
from typing import Any

import traitlets
from anywidget import AnyWidget

from waitkit.views import browser
from waitkit.views.html import render


class Workbench(AnyWidget):
    """The linked panes. It shows the HTML that it is given, and reports what the user chooses.

    A click on an element with `data-row` sets `chosen`. One with `data-action` sends that and its `data-argument`.
    """

    _esm = browser.source("graph_viewer.js", "workbench.js")
    _css = "\n".join([render("listing.css"), browser.source("explorer.css")])

    layouts = traitlets.Dict().tag(sync=True)  # for each tab, how the panes are laid out
    tab = traitlets.Unicode().tag(sync=True)
    chosen = traitlets.Unicode().tag(sync=True)  # the key of a row
    producers: Any = traitlets.List().tag(sync=True)  # the keys of the rows that it waits for
    steps = traitlets.Dict().tag(sync=True)  # where the chosen row stands among the changes and the findings
    listing = traitlets.Unicode().tag(sync=True)
    source = traitlets.Unicode().tag(sync=True)
    graph = traitlets.Unicode().tag(sync=True)
    page = traitlets.Unicode().tag(sync=True)  # of any tab but the listing and the CFG
    waits = traitlets.Unicode().tag(sync=True)
    explanation = traitlets.Unicode().tag(sync=True)


class Upload(AnyWidget):
    """A button that sends a file in pieces, since Jupyter drops a message of over 10 MiB, and the connection too."""

    _esm = browser.source("upload.js")

    def __init__(self, on_file: Callable[[str, bytes], None]) -> None:
        super().__init__()
        self._on_file = on_file
        self._received = bytearray()
        self.on_msg(lambda _, piece, buffers: self._receive(piece, buffers))

    def _receive(self, piece: dict[str, Any], buffers: Sequence[bytes]) -> None:
        if piece["offset"] == 0:
            self._received.clear()
        self._received += b"".join(buffers)
        if len(self._received) == piece["size"]:
            data = bytes(self._received)
            self._received.clear()
            self._on_file(piece["name"], data)
        # The browser waits for this before it sends more.
        self.send({"received": piece["offset"]})
