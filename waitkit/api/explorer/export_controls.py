"""Writing what the explorer shows to a file."""

import os
from collections.abc import Callable, Mapping

import ipywidgets as widgets

from waitkit.api.explorer import panels
from waitkit.api.explorer.kernel_controls import Reaction
from waitkit.api.explorer.parts import menu, row, styled
from waitkit.errors import WaitkitError


class ExportControls:
    """A file that exists is replaced only by a second click, on a button that then says so."""

    def __init__(self, writers: Mapping[str, Callable[[str], None]], reaction: Reaction) -> None:
        self._writers = writers
        self._suggested = ""
        self._confirmed: str | None = None
        self.what = menu("Export", list(writers))
        self.path = styled(widgets.Text(description="to"), "wide")
        self.button = widgets.Button(description="Save", icon="download")
        self.status = widgets.HTML()
        self.path.observe(lambda _: self._ask(None), "value")
        self.what.observe(lambda _: self._ask(None), "value")
        self.button.on_click(reaction(self._save))
        self.row = row(self.what, self.path, self.button, self.status)

    def suggest(self, name: str) -> None:
        """A name that the user typed stays."""
        if self.path.value in ("", self._suggested):
            self.path.value = name
        self._suggested = name

    def _ask(self, path: str | None) -> None:
        self._confirmed = path
        self.button.description, self.button.button_style = ("Overwrite", "warning") if path else ("Save", "")
        self.status.value = panels.lines([f"{path} exists."] if path else [])

    def _save(self) -> None:
        if not self.path.value.strip():
            raise WaitkitError("name a file to export to")
        path = os.path.abspath(os.path.expanduser(self.path.value.strip()))
        if os.path.lexists(path) and path != self._confirmed:
            self._ask(path)
            return
        self._ask(None)
        self._writers[self.what.value](path)
        self.status.value = panels.lines([f"Wrote {path}."])
