"""What all the controls share. explorer.css gives each class its look."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import ipywidgets as widgets

from waitkit.support.errors import WaitkitError

# Makes of an action the observer of a control, which does it and then redraws the explorer.
Reaction = Callable[[Callable[[], None]], Callable[[Any], None]]

_MCPU_OPTION = re.compile(r"(?<!conflicts )with --mcpu(?: \([^()]*\))?")


def styled(widget: Any, name: str) -> Any:
    return widget.add_class(f"wkx-{name}")


def row(*children: Any) -> Any:
    return styled(widgets.HBox(children), "row")


def menu(description: str, options: Any = (), **traits: Any) -> Any:
    return widgets.Dropdown(description=description, options=options, **traits)


def show(widget: Any, is_shown: bool) -> None:
    widget.layout.display = None if is_shown else "none"


def offer(widget: Any, options: Any, value: Any) -> None:
    """Change a menu's choices. Setting `options` alone would select the first."""
    widget.options = tuple(options)
    widget.value = value


def drawers(panels: Mapping[str, Any]) -> dict[str, Any]:
    """Return a button that opens each panel. One is open at a time, since it takes its room from the panes."""
    buttons = {title: widgets.ToggleButton(description=title, icon="caret-down") for title in panels}

    def toggled(title: str, change: Any) -> None:
        show(panels[title], change.new)
        for other in buttons.keys() - {title} if change.new else ():
            buttons[other].value = False

    for title, panel in panels.items():
        show(styled(panel, "folded"), False)
        buttons[title].observe(partial(toggled, title), "value")
    return buttons


@contextmanager
def noting(errors: list[str]) -> Iterator[None]:
    """Jupyter sends a callback's exception to a log that nobody has open, so all are caught."""
    try:
        yield
    except WaitkitError as error:
        errors += _MCPU_OPTION.sub("in the Processor menu", str(error)).splitlines()
    except Exception as error:
        errors.append(f"internal error: {error!r}")
