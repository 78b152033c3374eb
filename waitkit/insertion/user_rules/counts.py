"""Counters by name, as users' rules read and write them."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from waitkit.insertion.waitcnt.config import PassConfig
from waitkit.isa import counters
from waitkit.isa.counters import Counter
from waitkit.isa.processors import Target
from waitkit.support.errors import unknown

Value = TypeVar("Value")


class ByCounter(Mapping[str, Value]):
    """Keyed by the target's own names, and readable under either generation's."""

    def __init__(self, values: Mapping[Counter, Value], config: PassConfig) -> None:
        self._values = dict(values)
        self._target = config.target

    def __getitem__(self, name: str) -> Value:
        counter = _on_target(name, self._target)
        if counter is None or counter not in self._values:
            raise KeyError(name)
        return self._values[counter]

    def __iter__(self) -> Iterator[str]:
        return map(self._target.counter_name, self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))


def _on_target(name: str, target: Target) -> Counter | None:
    """`kmcnt` is `lgkmcnt` where scalar loads have no counter of their own, so that one rule serves all processors."""
    counter = counters.BY_NAME.get(name)
    return counter if counter is None or counter in target.limits else counters.FALLS_BACK_TO.get(counter)


def counter_named(name: str, config: PassConfig) -> Counter:
    unused = () if config.expert else (counters.VA_VDST, counters.VM_VSRC)
    usable = [counter for counter in config.target.limits if counter not in unused]
    counter = _on_target(name, config.target)
    if counter is None or counter not in usable:
        raise unknown(f"counter on {config.target.mcpu}:", name, map(config.target.counter_name, usable))
    return counter
