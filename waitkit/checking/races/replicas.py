"""Stores with which several waves write the same bytes from one instruction.

In a replicated layout they hold copies of one value, and that is no race. The values are seldom known, so their
equality is proved from the way in which they depend on the work-item's id. The data of a DMA is its source's address.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product
from math import gcd
from typing import TYPE_CHECKING, Literal, NamedTuple

from waitkit.analysis.values import operands
from waitkit.analysis.values.assignments import load_address, words
from waitkit.analysis.values.control import Unfollowed
from waitkit.analysis.values.domain import WORKGROUP, Site, Value, Values
from waitkit.analysis.values.formulas import Formula, field
from waitkit.analysis.values.machine import Observation
from waitkit.analysis.values.paths import Node, Paths
from waitkit.analysis.values.primitives import ONES, Word
from waitkit.analysis.values.slicing import Slice
from waitkit.checking.races.accesses import Use
from waitkit.checking.races.footprints import LDS_LIMIT, alternatives
from waitkit.program.instruction import Instruction

if TYPE_CHECKING:
    from waitkit.analysis.values.agreement import Agreement

# `in step` is equal among waves that run the store on the same trip and the same path.
Replicas = Literal["equal", "in step", "unknown", "different"]


class _Piece(NamedTuple):
    """What one lane may put in one place."""

    source: tuple[int, int]  # the value's identity, and the byte of it at which the piece starts
    bits: int
    unknown: int
    agreeing: int  # the class of lanes that hold the same value
    switch: int  # the class of lanes that are on together with this one, or -1 if it is surely on
    displacement: int  # of a copy, how far the piece lies past the address that `bits` is a part of


# By place, each wave's pieces. A copy has one place for each part of its source's address.
_Places = dict[tuple[int, int], dict[int, set[_Piece]]]


def replicas_of(sites: Iterable[Site], paths: Paths, uses: dict[Site, Use]) -> dict[Site, Replicas]:
    """What the waves store that meet at each of these sites."""
    found: dict[Site, Replicas] = dict.fromkeys(sites, "unknown")
    stores = {site: paths.function.blocks[site.block].instructions[site.position] for site in found}
    data = {site: stored for site, store in stores.items() if (stored := _data(store, uses[site]))}
    if not data:
        return found
    probes = {site: (uses[site].probes[0], *formulas) for site, formulas in data.items()}
    together = {(Site(node.block, seen.position), node.waves) for node in paths.nodes for seen in node.observations}
    slice_ = Slice(paths.slice.control, probes, follows_data=True)
    try:
        paths = Paths(slice_, paths.machine.workgroup, paths.effort._replace(divides=True))
    except Unfollowed:
        return found
    from waitkit.analysis.values.agreement import Agreement

    observed: dict[Site, list[tuple[Node, Observation]]] = {site: [] for site in probes}
    for node in paths.nodes:
        for seen in node.observations:
            observed[Site(node.block, seen.position)].append((node, seen))
    wanted = (value for node in paths.nodes for seen in node.observations for value in (seen.is_on, *seen.values[1:]))
    agreement = Agreement(paths, wanted)
    verdicts: dict[Hashable, Replicas] = {}
    for site, passes in observed.items():
        is_copy = "lds-dma" in stores[site].opcode.traits
        found[site] = _compared(passes, _Store(uses[site], is_copy, paths.machine.values, agreement, verdicts), paths)
        # If a branch matters only to the data, the graph of addresses keeps together the waves that it parts.
        if found[site] == "in step" and any((site, node.waves) not in together for node, _ in passes):
            found[site] = "unknown"
    return found


def _data(store: Instruction, use: Use) -> list[Formula]:
    """The words that a store writes at each of its offsets, or those that tell a copy what to fetch."""
    if use.addressing == "tensor":
        groups = operands.memory(store).scalars
        return [word for group in groups for word in words(group, group.units.bit_count() // 2)]
    if "lds-dma" in store.opcode.traits:
        return load_address(store)
    if use.width >= 4:
        return [word for data in operands.stored_data(store) for word in words(data, use.width // 4)]
    is_high = "D16_HI" in store.opcode.name
    return [
        field(words(data)[0], 16 if is_high or operands.is_high_half(data) else 0, 8 * use.width)
        for data in operands.stored_data(store)
    ]


class _Store(NamedTuple):
    use: Use
    is_copy: bool
    values: Values
    agreement: Agreement
    verdicts: dict[
        Hashable, Replicas
    ]  # an unrolled layout has many stores that differ only by an offset and a register

    def in_one_pass(self, node: Node, seen: Observation) -> Replicas:
        address, *data = seen.values
        shapes = [
            (data.index(word), id(self.agreement.classes(word)), _key(word.bits), _key(word.unknown)) for word in data
        ]
        offsets = self.use.offsets
        key = node.waves, address, seen.is_on, self.use.width, self.is_copy, offsets[-1] - offsets[0], *shapes
        if key not in self.verdicts:
            places = self._places(node, seen)
            doubtful = [by_wave for by_wave in (places or {}).values() if not _agree(by_wave)]
            is_equal = places is not None and not doubtful
            self.verdicts[key] = "equal" if is_equal else "different" if any(map(_differ, doubtful)) else "unknown"
        return self.verdicts[key]

    def _places(self, node: Node, seen: Observation) -> _Places | None:
        """None if an address is not known."""
        places: _Places = {}
        choices = alternatives(seen.values[0], seen.is_on, self.values)
        bases = (base for address, _ in choices for base in self._lanes(address.bits).ravel().tolist())
        size = gcd(4, self.use.width, *self.use.offsets, *bases)  # so that two pieces coincide or do not meet
        for address, is_on in choices:
            running = self._lanes(self.values.is_among(node.waves).bits) == 1
            storing = running & (self._lanes(is_on.bits | is_on.unknown) == 1)
            if self._lanes(address.unknown)[storing].any():
                return None
            is_decided = is_on is seen.is_on or not is_on.origin
            switches = self.agreement.classes(seen.is_on) if is_decided else self._own_classes()
            switches = (switches + 1) * (self._lanes(is_on.bits) == 0) - 1
            for place, wave, piece in self._pieces(address, seen.values[1:], storing, switches, size):
                places.setdefault(place, {}).setdefault(wave, set()).add(piece)
        return places

    def _lanes(self, word: Word) -> Word:
        import numpy as np

        return np.broadcast_to(word, (self.values.waves, self.values.wave_size))

    def _own_classes(self) -> Word:
        import numpy as np

        return np.arange(self.values.waves * self.values.wave_size).reshape(self.values.waves, -1)

    def _pieces(
        self, address: Value, data: Sequence[Value], storing: Word, switches: Word, size: int
    ) -> Iterator[tuple[tuple[int, int], int, _Piece]]:
        def listed(word: Word) -> list[int]:
            return list(self._lanes(word)[storing].tolist())

        width = self.use.width
        bases, waves = listed(address.bits), storing.nonzero()[0].tolist()
        starts = [offset + word for offset, word in product(self.use.offsets, range(0, width, 4))]
        if self.is_copy:
            cuts = [
                (starts[0] + byte, part, word, byte) for part, word in enumerate(data) for byte in range(0, width, size)
            ]
        else:
            cuts = [
                (start + byte, 0, word, byte)
                for start, word in zip(starts, data, strict=True)
                for byte in range(0, min(width, 4), size)
            ]
        for start, part, word, byte in cuts:
            shift, mask = (0, ONES) if self.is_copy else (8 * byte, (1 << 8 * size) - 1)
            columns = listed(word.bits), listed(word.unknown), listed(self.agreement.classes(word)), listed(switches)
            for base, wave, bits, unknown, agreeing, switch in zip(bases, waves, *columns, strict=True):
                if (place := base + start & ONES) < LDS_LIMIT or place > ONES - LDS_LIMIT:
                    known = bits >> shift & mask, unknown >> shift & mask
                    piece = _Piece((id(word), byte), *known, agreeing, switch, byte if self.is_copy else 0)
                    yield (place, part), wave, piece


def _key(word: Word) -> Hashable:
    return word if isinstance(word, int) else word.tobytes()


def _compared(passes: list[tuple[Node, Observation]], store: _Store, paths: Paths) -> Replicas:
    data = {seen.values[1:] for _, seen in passes}
    control = paths.slice.control
    may_change = any(word.born >= 0 and control.is_in_cycle(control.order[word.born]) for own in data for word in own)
    is_steady = len(data) == 1 and not may_change
    if store.use.addressing == "tensor":
        if any(store.agreement.classes(word).any() for descriptor in data for word in descriptor):
            return "unknown"
        return "equal" if is_steady else "in step"
    distinct = {(node.waves, seen): node for node, seen in passes}
    found = {store.in_one_pass(node, seen) for (_, seen), node in distinct.items()}
    if found - {"equal"}:
        return "different" if "different" in found else "unknown"
    if not is_steady:
        return "in step"
    # With the same words on every pass, what is left to show is that they go to the same places, or are all alike.
    (stored,) = data
    is_uniform = len(set(stored)) == 1 and stored[0].spread == WORKGROUP and store.use.width >= 4 and not store.is_copy
    return "equal" if is_uniform or len(distinct) == 1 else "in step"


def _agree(by_wave: dict[int, set[_Piece]]) -> bool:
    """Whether all waves store one value, or each the same choice of values, so that their order does not matter."""
    if len(by_wave) == 1:
        return True
    choices = {frozenset((_identity(piece), piece.switch) for piece in pieces) for pieces in by_wave.values()}
    return len(choices) == 1 or len({identity for choice in choices for identity, _ in choice}) == 1


def _identity(piece: _Piece) -> object:
    return (piece.source, piece.agreeing) if piece.unknown else (piece.bits, piece.displacement)


def _differ(by_wave: dict[int, set[_Piece]]) -> bool:
    """Whether two waves surely store what cannot be copies of one value."""
    waves_of: dict[_Piece, set[int]] = {}
    for wave, pieces in by_wave.items():
        for piece in pieces:
            if piece.switch < 0:
                waves_of.setdefault(piece._replace(agreeing=0), set()).add(wave)
    return any(
        len(waves_of[ours] | waves_of[theirs]) > 1 and not _may_be_copies(ours, theirs)
        for ours, theirs in product(waves_of, repeat=2)
    )


def _may_be_copies(ours: _Piece, theirs: _Piece) -> bool:
    unknown = ours.unknown | theirs.unknown
    return not (ours.bits ^ theirs.bits) & ~unknown and (not unknown or ours.source == theirs.source)
