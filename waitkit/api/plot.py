"""`wk.plot`: pictures of results.

A `subject` is a Run, the result of `check` or `cycles`, a Program or a file; the pass runs on MIR, and assembly is shown
as it is. Of several functions, the heading says which was chosen. A plot draws on `ax`, or on a new figure, and returns
the axes. matplotlib, pandas and Graphviz each load when first needed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from waitkit.api import scenes
from waitkit.api.subject import Subject, is_many
from waitkit.errors import WaitkitError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from waitkit.views.cfg import Graph
    from waitkit.views.listing import Listing

__all__ = ["cfg", "density", "in_flight", "listing"]


def _height(rows: int | None, default: int) -> int:
    if rows is not None and rows < 1:
        raise WaitkitError(f"rows must be at least 1, not {rows}")
    return rows or default


def cfg(
    subject: Any,
    function: str | None = None,
    *,
    baseline: Any = None,
    line: int | None = None,
    loop: str | None = None,
    finding: int | None = None,
    rows: int | None = None,
) -> Graph:
    """The control-flow graph with its waits and hazards and, for the result of `cycles`, its stalls.

    `baseline`, a policy or a Run on the same input, shows what changed against it. The view centres on a `line` of the
    user's file, on the `loop` with that header, or on a `finding`, which is a row of a check's `findings`. The least
    interesting code folds until about `rows` rows are left.
    """
    from waitkit.views import cfg as view

    return view.draw(*scenes.focused(subject, function, baseline, line, loop, finding), _height(rows, view.MAX_ROWS))


def listing(
    subject: Any,
    function: str | None = None,
    *,
    baseline: Any = None,
    line: int | None = None,
    loop: str | None = None,
    finding: int | None = None,
    rows: int | None = None,
) -> Listing:
    """The annotated code in HTML. The arguments are those of `cfg`."""
    from waitkit.views import listing as view

    return view.draw(*scenes.focused(subject, function, baseline, line, loop, finding), _height(rows, view.MAX_ROWS))


def density(subject: Any, function: str | None = None, *, weighted: bool | None = None, ax: Axes | None = None) -> Axes:
    """Waits along a function, by counter. `weighted` counts executions, and is the default for the result of `cycles`."""
    from waitkit.api.profiles import Profile
    from waitkit.views import code_plots

    one = Subject(subject, function)
    weighted = one.cycles is not None if weighted is None else weighted
    profile = Profile(one)
    return code_plots.density(profile.density(weighted), profile.step, profile.landmarks(), one.heading(), weighted, ax)


def in_flight(subject: Any, function: str | None = None, *, loop: str | None = None, ax: Axes | None = None) -> Axes:
    """The operations that may be in flight on each counter along a function or a `loop`, and the waits that drain them."""
    from waitkit.api.profiles import Profile
    from waitkit.views import code_plots

    one = Subject(subject, function)
    profile = Profile(one)
    marks = profile.landmarks(None if loop is None else scenes.loop_blocks(one, loop))
    return code_plots.in_flight(profile.levels(marks), profile.waits(marks), marks, one.heading(), ax)
