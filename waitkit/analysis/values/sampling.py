"""Tries numbers for the unknown inputs, to show that a path can run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from waitkit.analysis.values.domain import Origin, Value, Values, Waves
from waitkit.analysis.values.machine import Machine, Registers
from waitkit.analysis.values.paths import Node, Paths
from waitkit.analysis.values.primitives import ONES, Primitive, Word
from waitkit.analysis.values.slicing import Slice

_SAMPLES = 192
_ROUNDS = 12


class Replay(NamedTuple):
    """Numbers for the unknown inputs with which a path runs, or else the step at which none that were tried went on."""

    inputs: dict[Origin, int] | None
    stuck_at: int = -1


class _Test(NamedTuple):
    step: int
    condition: Value
    waves: Waves
    taken: Waves


def _terms(roots: Sequence[Value]) -> list[Value]:
    """The unknown terms under some values, each after its arguments."""
    ordered: dict[Value, None] = {}
    pending = list(roots)
    while pending:
        value = pending[-1]
        parts = value.arguments if isinstance(value.operation, Primitive) else ()
        missing = [part for part in parts if part.origin and part not in ordered]
        pending += missing
        if not missing:
            ordered[pending.pop()] = None
    return [value for value in ordered if value.origin]


def _evaluated(terms: Sequence[Value], inputs: dict[Value, Word]) -> dict[Value, Word]:
    words: dict[Value, Word] = {}
    for term in terms:
        if isinstance(term.operation, Primitive):
            words[term] = term.operation.exact(*(words.get(part, part.bits) for part in term.arguments))
        else:
            words[term] = inputs[term] & term.unknown | term.bits
    return words


def _is_free(leaf: Value) -> bool:
    """Whether a kernel's caller can choose a value. It cannot choose what LDS holds."""
    assert leaf.origin
    if leaf.origin.reason == "unmodelled" and leaf.arguments:
        return any(part.origin and part.origin.reason in ("argument", "memory") for part in leaf.leaves())
    return leaf.origin.reason in ("argument", "memory", "symbol")


class _Prefix(NamedTuple):
    """The start of some paths, run again with nothing forgotten."""

    groups: dict[Waves, Registers]
    condition: Value | None  # of its last node
    longer: dict[int, _Prefix]  # by the next node


class Replayer:
    """Searches for inputs with which paths of one graph run. What paths have in common is run once."""

    def __init__(self, paths: Paths) -> None:
        self._nodes = paths.nodes
        self._machine = machine = Machine(Slice(paths.slice.control, {}), paths.machine.workgroup)
        self._start = _Prefix({machine.all_waves: machine.entry()}, None, {})
        self._replays: dict[tuple[_Test, ...], Replay] = {}

    def replay(self, route: Sequence[int]) -> Replay:
        """Search for inputs with which the workgroup passes these nodes. Each input gets one number for all lanes."""
        prefix, tests = self._start, []
        for step, (index, following) in enumerate(pairwise(route)):
            if index not in prefix.longer:
                prefix.longer[index] = self._extended(prefix, self._nodes[index], step)
            prefix, node = prefix.longer[index], self._nodes[index]
            ways = {edge.taken for edge in node.edges if edge.target == following}
            if prefix.condition and len(ways) == 1:
                tests.append(_Test(step, prefix.condition, node.waves, ways.pop()))
        if (key := tuple(tests)) not in self._replays:
            self._replays[key] = _searched(tests, self._machine.values)
        return self._replays[key]

    def _extended(self, prefix: _Prefix, node: Node, step: int) -> _Prefix:
        machine, groups = self._machine, dict(prefix.groups)
        held: Registers | None = None
        for waves in [waves for waves in groups if waves & node.waves]:
            own = groups.pop(waves)
            held = dict(own) if held is None else machine.reunited(held, own, waves)
            if waves & ~node.waves:
                groups[waves & ~node.waves] = own
        assert held is not None
        machine.moment = step
        condition = machine.run(node.block, node.waves, held, {})[1]
        return _Prefix(groups | {node.waves: held}, condition, {})


def _searched(tests: list[_Test], values: Values) -> Replay:
    import numpy as np

    for test in tests:
        if test.condition.origin is None and values.waves_with(test.condition.bits) & test.waves != test.taken:
            return Replay(None, test.step)
    if not (tests := [test for test in tests if test.condition.origin]):
        return Replay({})
    terms = _terms([test.condition for test in tests])
    leaves = [term for term in terms if not isinstance(term.operation, Primitive)]
    bound: set[Value] = set()
    for term in terms:
        if not bound.isdisjoint(term.arguments) if isinstance(term.operation, Primitive) else not _is_free(term):
            bound.add(term)
    constants = {part.bits for term in terms for part in term.arguments if part.number is not None}
    near = [number + step & ONES for number in constants for step in (-1, 0, 1)]
    sizes = [*range(9), *(factor << shift for shift in range(3, 11) for factor in (2, 3, 5, 7))]
    pool = np.array([*near, *(-number & ONES for number in near), *sizes, *sizes], dtype=np.uint64)
    random = np.random.default_rng(0)
    numbers = random.choice(pool, (len(leaves), _SAMPLES, 1, 1))
    waves = np.arange(values.waves)
    stuck_at = -1
    for _ in range(_ROUNDS if leaves else 1):
        words = _evaluated(terms, dict(zip(leaves, numbers, strict=True)))
        passed = np.zeros(_SAMPLES, dtype=int)
        alive = np.ones(_SAMPLES, dtype=bool)
        for stuck_at, condition, running, taken in tests:
            outcome = np.broadcast_to(words[condition], (_SAMPLES, len(waves), 1))[..., 0]
            alive &= ((outcome == taken >> waves & 1) | (running >> waves & 1 == 0)).all(axis=1)
            passed += alive
            if condition in bound:
                return Replay(None, stuck_at)
            if not alive.any():
                break
        else:
            smallest = np.where(alive, numbers.sum(axis=(0, 2, 3)), np.inf).argmin()
            chosen = numbers[:, smallest, 0, 0].tolist()
            return Replay({leaf.origin: n for leaf, n in zip(leaves, chosen, strict=True) if leaf.origin})
        # Vary a few inputs of the samples that came furthest.
        numbers = numbers[:, random.choice(np.flatnonzero(passed == passed.max()), _SAMPLES)]
        is_varied = random.random(numbers.shape) < min(0.5, 2 / max(len(leaves), 1))
        numbers = np.where(is_varied, random.choice(pool, numbers.shape), numbers)
    return Replay(None, stuck_at)
