"""Writing what the explorer shows to a file."""

import os
from collections.abc import Callable, Mapping

import ipywidgets as widgets

from waitkit.display.explorer import panels
from waitkit.display.explorer.parts import menu, noting, row, show, styled
from waitkit.support.errors import WaitkitError


class ExportControls:
    """A file that exists is replaced only by a button of its own, which a double click cannot reach."""

    def __init__(self, writers: Mapping[str, Callable[[str], None]]) -> None:
        self._writers = writers
        self._suggested = ""
        self._typed: dict[str, str] = {}  # the user's name in place of each suggested one
        self.what = menu("Export", list(writers))
        self.path = styled(widgets.Text(description="to"), "wide")
        self.button = widgets.Button(description="Save", icon="download")
        self.overwrite = widgets.Button(description="Overwrite", button_style="warning")
        self.status = widgets.HTML()
        self.forget()
        for control in (self.what, self.path):
            control.observe(lambda _: self.forget(), "value")
        self.button.on_click(lambda _: self._save(may_replace=False))
        self.overwrite.on_click(lambda _: self._save(may_replace=not self.overwrite.disabled))
        self.row = row(self.what, self.path, self.button, self.status, self.overwrite)

    def suggest(self, name: str) -> None:
        """A name that the user typed stays with the kind of file that it was typed for."""
        if name != self._suggested:
            self._typed[self._suggested], self._suggested = self.path.value, name
            self.path.value = self._typed.get(name) or name

    def forget(self) -> None:
        """Take back what was said of the last export, which is no longer about what is shown."""
        self._say([])

    def _say(self, lines: list[str], style: str = "", *, asks: bool = False) -> None:
        self.status.value = panels.lines(lines, style)
        self.overwrite.disabled = not asks
        show(self.overwrite, asks)

    def _save(self, *, may_replace: bool) -> None:
        errors: list[str] = []
        with noting(errors):
            if not self.path.value.strip():
                raise WaitkitError("name a file to export to")
            path = os.path.abspath(os.path.expanduser(self.path.value.strip()))
            if os.path.lexists(path) and not may_replace:
                self._say([f"{path} exists."], asks=True)
            else:
                self._writers[self.what.value](path)
                self._say([f"Wrote {path}."])
        if errors:
            self._say(errors, "wkx-error")
