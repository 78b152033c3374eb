"""Long calls. They show progress after two seconds, and are spared most garbage collections."""

from __future__ import annotations

import gc
import os
import sys
from _thread import get_ident
from collections.abc import Callable, Collection, Iterator
from functools import wraps
from time import monotonic
from typing import Any, TypeVar, cast

SECONDS_BEFORE_PROGRESS = 2.0

# A program is millions of small objects with hardly a cycle. Sweeping them as they grow costs a third of a run, and
# more on larger inputs.
OBJECTS_BETWEEN_COLLECTIONS = 1_000_000

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


def _is_in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class _CellLine:
    """A bar's stream in a notebook. Standard error would leave a red strip there, even once the bar is wiped."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._output = sys.modules["IPython"].display.display({}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        if text:
            self._output.update({"text/plain": text.strip()} if text.strip() else {}, raw=True)


class _Call:
    """The outermost long call. Its steps share one clock, and one bar at a time."""

    def __init__(self) -> None:
        self.caller = os.getpid(), get_ident()
        self.due = monotonic() + SECONDS_BEFORE_PROGRESS
        self.meter: Meter | None = None
        self._bar: Any = None

    def show(self) -> None:
        if self.meter is None or sys.stderr is None or self.caller != (os.getpid(), get_ident()):
            return
        meter = self.meter
        if self._bar is None:
            from tqdm import tqdm

            stream: Any = _CellLine() if _is_in_notebook() else sys.stderr
            self._bar = tqdm(
                desc=meter.label, total=meter.total, initial=meter.done, unit=meter.unit, leave=False, file=stream
            )
        else:
            self._bar.n = meter.done
            self._bar.refresh()
        self.due = monotonic() + (0.2 if sys.stderr.isatty() else 1.0)

    def clear(self) -> None:
        bar, self._bar, self.meter = self._bar, None, None
        if bar is not None:
            bar.close()


_call: _Call | None = None


def long_call(function: F) -> F:
    """Marks a function whose time grows with its input. Meters show only inside one, and never in its workers."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        global _call
        if _call is not None:
            return function(*args, **keywords)
        own, threshold = _Call(), gc.get_threshold()
        try:
            _call = own
            gc.set_threshold(threshold[0] and OBJECTS_BETWEEN_COLLECTIONS)
            return function(*args, **keywords)
        finally:
            _call = None
            if threshold[0] != OBJECTS_BETWEEN_COLLECTIONS:  # else another thread got here first, and restores it
                gc.set_threshold(*threshold)
            own.clear()

    return cast(F, call)


class Meter:
    """How far one loop is. The outermost with several items has the bar, and those inside keep its clock moving."""

    def __init__(self, label: str, total: int, unit: str) -> None:
        self.label, self.total, self.unit, self.done = label, total, unit, 0
        self._call = call = _call
        if call and call.meter is None and total > 1 and call.caller == (os.getpid(), get_ident()):
            call.meter = self

    def reach(self, done: int) -> None:
        self.done = done
        if self._call and monotonic() >= self._call.due:
            self._call.show()

    def close(self) -> None:
        if self._call and self._call.meter is self:
            self._call.clear()


def tracked(items: Collection[T], label: str, unit: str = "function") -> Iterator[T]:
    """The items, under a Meter."""
    meter = Meter(label, len(items), unit)
    try:
        for done, item in enumerate(items):
            meter.reach(done)
            yield item
    finally:
        meter.close()
