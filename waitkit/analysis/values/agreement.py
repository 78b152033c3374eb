"""Which lanes of a workgroup hold the same value, where that value is not known.

Each value gets a partition of the lanes: two lanes are in one class only if they hold equal words whenever their waves
pass the same node of the graph. Known values part lanes by their numbers. An operation keeps together the lanes whose
arguments agree, and one that crosses lanes needs whole waves that agree. A symbol has the meet of all that it stood
for. Partitions start as one class and only split, so the iteration ends, and loops are proved by induction on trips.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

import numpy as np

from waitkit.analysis.values.domain import WAVE, WORKGROUP, Value
from waitkit.analysis.values.machine import Derivation
from waitkit.analysis.values.paths import Paths
from waitkit.analysis.values.primitives import SELECT, Primitive, Word

# The number of a partition. Its array gives each lane the index of the first lane of its class.
_Partition = int


class Agreement:
    def __init__(self, paths: Paths, wanted: Iterable[Value]) -> None:
        """`paths` must come from a slice that follows data."""
        machine = paths.machine
        self._sources = machine.sources
        self._shape = machine.values.waves, machine.values.wave_size
        self._size = self._shape[0] * self._shape[1]
        # Waves that are a barrier apart may load from one address before and after a store to it.
        barriers = paths.slice.control.barrier_blocks
        self._trusts_loads = all(node.is_whole for node in paths.nodes if node.block in barriers)
        self._arrays: list[Word] = []
        self._numbers: dict[bytes, _Partition] = {}
        self._meets: dict[tuple[_Partition, _Partition], _Partition] = {}
        self._of_waves: dict[_Partition, _Partition] = {}
        self._together = self._by_labels(0)
        self._by_wave = self._by_labels(np.arange(self._shape[0])[:, None])
        self._by_position = self._by_labels(np.arange(self._shape[1]))
        self._apart = self._meet(self._by_wave, self._by_position)
        self._partitions: dict[Value, _Partition] = {}
        terms = self._terms(wanted)
        while self._has_split(terms):
            pass

    def classes(self, value: Value) -> Word:
        """An array by wave and lane, with equal numbers for lanes that surely hold the same word."""
        return self._arrays[self._partitions[value]]

    def _derivations(self, value: Value) -> Iterable[Derivation]:
        if value.origin is None:
            return ()
        if value.operation is None:
            is_untrusted = not self._trusts_loads and value.origin.reason in ("memory", "lds")
            return () if is_untrusted else self._sources.get(value, ())
        crosses_lanes = isinstance(value.operation, Primitive) and value.operation.crosses_lanes
        return [Derivation("wave" if crosses_lanes else "lane", tuple(value.arguments))]

    def _terms(self, wanted: Iterable[Value]) -> list[Value]:
        """Give each value under the wanted ones its first partition. Returns those that may split, arguments first."""
        ordered = []
        pending = [(value, False) for value in wanted]
        while pending:
            value, is_expanded = pending.pop()
            if is_expanded:
                ordered.append(value)
            elif value not in self._partitions:
                derivations = self._derivations(value)
                self._partitions[value] = self._together if derivations else self._underived(value)
                if derivations:
                    pending.append((value, True))
                    pending += [(part, False) for derivation in derivations for part in derivation.arguments]
        return ordered

    def _underived(self, value: Value) -> _Partition:
        if value.origin is None:
            return self._by_labels(value.bits)
        if value.spread == WORKGROUP and (self._trusts_loads or value.born < 0):
            return self._together
        return self._by_wave if value.spread <= WAVE else self._apart

    def _has_split(self, terms: list[Value]) -> bool:
        has_split = False
        for value in terms:
            old = self._partitions[value]
            derived = (self._derived(value, derivation) for derivation in self._derivations(value))
            self._partitions[value] = reduce(self._meet, derived, old)
            has_split |= self._partitions[value] != old
        return has_split

    def _derived(self, value: Value, derivation: Derivation) -> _Partition:
        parts = [self._partitions[argument] for argument in derivation.arguments]
        if value.operation is SELECT and value.arguments[0].origin is None:
            chosen, otherwise = self._arrays[parts[1]], self._arrays[parts[2]]
            return self._by_labels(np.where(value.arguments[0].bits, chosen, otherwise + self._size))
        met = reduce(self._meet, set(parts), self._together)
        if derivation.reach == "lane":
            return met
        waves = self._whole_waves(met)
        return waves if value.spread <= WAVE else self._meet(waves, self._by_position)

    def _by_labels(self, labels: Word) -> _Partition:
        flat = np.broadcast_to(labels, self._shape).ravel()
        _, firsts, inverse = np.unique(flat, return_index=True, return_inverse=True)
        array = firsts[inverse].reshape(self._shape)
        number = self._numbers.setdefault(array.tobytes(), len(self._arrays))
        if number == len(self._arrays):
            self._arrays.append(array)
        return number

    def _meet(self, first: _Partition, second: _Partition) -> _Partition:
        if (first, second) not in self._meets:
            self._meets[first, second] = self._by_labels(self._arrays[first] * self._size + self._arrays[second])
        return self._meets[first, second]

    def _whole_waves(self, partition: _Partition) -> _Partition:
        """The classes of waves that agree lane for lane."""
        if partition not in self._of_waves:
            rows = self._arrays[partition].tolist()
            self._of_waves[partition] = self._by_labels(np.array([rows.index(row) for row in rows])[:, None])
        return self._of_waves[partition]
