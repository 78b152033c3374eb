"""The bytes of LDS that one instruction touches in each wave, as integers with a bit for each byte."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import product
from operator import or_
from typing import NamedTuple

from waitkit.analysis.values.domain import Origin, Value, Values, Waves
from waitkit.analysis.values.primitives import AND, ONES, SELECT, XOR

# More than any processor has. The hardware drops an access beyond LDS, and compilers switch lanes off that way.
LDS_LIMIT = 1 << 19
_LARGEST_OFFSET = 1 << 17


class Pattern:
    """For each wave the bytes that it may touch, and those that it surely does. Accesses that differ only by an
    offset share one."""

    def __init__(self, may: Sequence[int], must: Sequence[int], is_everything: bool = False) -> None:
        self.is_everything = is_everything  # any byte at all, in the waves for which `may` is not zero
        self.may = may
        self.must = must
        self.union = reduce(or_, may)
        self._is_shared: dict[Waves, bool] = {}

    @cached_property
    def runs(self) -> list[list[range]]:
        """`may`, as runs of bytes."""
        return [list(runs(bits, 0)) for bits in self.may]

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """The first byte of `may` in each wave, and the one after its last."""
        return [((bits & -bits).bit_length() - 1, bits.bit_length()) for bits in self.may]

    def is_shared(self, waves: Waves) -> bool:
        """Whether two of these waves may touch one byte."""
        if waves not in self._is_shared:
            rows = [row for wave, row in enumerate(self.may) if waves >> wave & 1]
            self._is_shared[waves] = sum(rows) != reduce(or_, rows)
        return self._is_shared[waves]


class Footprint(NamedTuple):
    start: int  # the address of the pattern's bit 0
    pattern: Pattern
    doubt: Origin | None = None  # why it may touch more than it surely does
    has_known_address: bool = True

    @property
    def extent(self) -> range:
        if self.pattern.is_everything:
            return range(-2 * _LARGEST_OFFSET, 2 * LDS_LIMIT)
        return range(self.start, self.start + self.pattern.union.bit_length())

    def runs(self, wave: int) -> tuple[range, ...]:
        if self.pattern.is_everything:
            return (range(LDS_LIMIT),) * self.pattern.may[wave]
        start = self.start
        return tuple([range(start + run.start, start + run.stop) for run in self.pattern.runs[wave]])


class Overlap(NamedTuple):
    first_wave: int
    second_wave: int
    is_sure: bool


class Overlaps:
    """The pairs of waves in which two patterns meet at one distance."""

    def __init__(self, pairs: list[Overlap]) -> None:
        self._pairs = pairs
        self._by_teams: dict[tuple[Waves, Waves], list[Overlap]] = {}

    def between(self, first_team: Waves, second_team: Waves) -> list[Overlap]:
        """With no `first_team`, the pairs of a wave with itself."""
        if (first_team, second_team) not in self._by_teams:
            self._by_teams[first_team, second_team] = [
                overlap
                for overlap in self._pairs
                if second_team >> overlap.second_wave & 1
                and (overlap.first_wave != overlap.second_wave) == bool(first_team)
                and (first_team or second_team) >> overlap.first_wave & 1
            ]
        return self._by_teams[first_team, second_team]


def runs(bits: int, start: int) -> Iterator[range]:
    while bits:
        gap = (bits & -bits).bit_length() - 1
        bits >>= gap
        length = (~bits & bits + 1).bit_length() - 1
        yield range(start + gap, start + gap + length)
        bits >>= length
        start += gap + length


def shared_bytes(first: Footprint, first_wave: int, second: Footprint, second_wave: int) -> range:
    """The first run of bytes that two waves surely both touch."""
    start = min(first.start, second.start)
    ours = first.pattern.must[first_wave] << first.start - start
    return next(runs(ours & second.pattern.must[second_wave] << second.start - start, start))


class Footprints:
    """Makes and compares the footprints of one workgroup."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._of_lanes: dict[tuple[Value, Value, int, int], Footprint] = {}
        self._patterns: dict[object, Pattern] = {}
        self._overlaps: dict[tuple[Pattern, Pattern, int], Overlaps | None] = {}

    def pattern(self, may: tuple[int, ...], must: tuple[int, ...]) -> Pattern:
        return self._patterns.setdefault((may, must), Pattern(may, must))

    def anywhere(self, doubt: Origin | None, is_on: Value | None = None) -> Footprint:
        import numpy as np

        waves = self._values.waves
        lanes = np.broadcast_to(is_on.bits | is_on.unknown if is_on else 1, (waves, self._values.wave_size))
        key = tuple(int(row.any()) for row in lanes)
        if key not in self._patterns:
            self._patterns[key] = Pattern(key, [0] * waves, is_everything=True)
        return Footprint(0, self._patterns[key], doubt, has_known_address=False)

    def of_lanes(self, address: Value, is_on: Value, width: int, offsets: Sequence[int]) -> Footprint:
        """Each lane that is on touches `width` bytes at each of one or two offsets from its address."""
        least = min(offsets)
        key = address, is_on, width, max(offsets) - least
        if key not in self._of_lanes:
            self._of_lanes[key] = self._from_lanes(*key)
        start, pattern, doubt, has_known_address = self._of_lanes[key]
        return Footprint(start + least, pattern, doubt, has_known_address)

    def _from_lanes(self, address: Value, is_on: Value, width: int, distance: int) -> Footprint:
        import numpy as np

        if len(choices := alternatives(address, is_on, self._values)) > 1:
            return reduce(self._either, (self.of_lanes(*choice, width, (0, distance)) for choice in choices))
        shape = self._values.waves, self._values.wave_size
        everywhere = np.zeros(shape, dtype=np.uint64)
        may = (everywhere + (is_on.bits | is_on.unknown)).astype(bool)
        unknown = (everywhere + address.unknown) * may
        unknown_bits = int(np.bitwise_or.reduce(unknown, axis=None)) if address.origin else 0
        if unknown_bits >= LDS_LIMIT:
            return self.anywhere(address.origin, is_on)
        # An offset can bring a negative address back into LDS.
        first = (everywhere + address.bits + _LARGEST_OFFSET & ONES).astype(np.int64) - _LARGEST_OFFSET
        may &= first < LDS_LIMIT
        must = may & (everywhere + is_on.bits).astype(bool) & (unknown == 0)
        start = int(first[may].min()) if may.any() else 0
        first = (first - start) * may
        key = first.tobytes(), may.tobytes(), must.tobytes(), width, distance, unknown_bits

        def bytes_of(lanes: "np.ndarray") -> list[int]:
            grid = np.zeros((shape[0], int(first.max()) + width), dtype=bool)
            grid[np.nonzero(lanes)[0][:, None], first[lanes][:, None] + np.arange(width)] = True
            rows = [int.from_bytes(row.tobytes(), "little") for row in np.packbits(grid, axis=1, bitorder="little")]
            return [row | row << distance for row in rows] if distance else rows

        is_sure = key[1] == key[2]
        if key not in self._patterns:
            possible = bytes_of(may)
            sure = possible if is_sure else bytes_of(must)
            for place in range(unknown_bits.bit_length()):
                if unknown_bits >> place & 1:
                    possible = [row | row << (1 << place) for row in possible]
            self._patterns[key] = Pattern(possible, sure)
        doubt = None if is_sure else address.origin if unknown_bits else is_on.origin
        return Footprint(start, self._patterns[key], doubt, not unknown_bits)

    def _either(self, first: Footprint, second: Footprint) -> Footprint:
        if not first.pattern.union or not second.pattern.union:
            return first if first.pattern.union else second
        if first.pattern.is_everything or second.pattern.is_everything:
            return self.anywhere((first if first.pattern.is_everything else second).doubt)
        start = min(first.start, second.start)
        may, must = (
            tuple(a << first.start - start | b << second.start - start for a, b in zip(ours, theirs, strict=True))
            for ours, theirs in ((first.pattern.may, second.pattern.may), (first.pattern.must, second.pattern.must))
        )
        has_known_address = first.has_known_address and second.has_known_address
        return Footprint(start, self.pattern(may, must), first.doubt or second.doubt, has_known_address)

    def unsure(self, footprint: Footprint, doubt: Origin | None) -> Footprint:
        """The same bytes, of which none is surely touched."""
        pattern = footprint.pattern
        if not pattern.is_everything:
            pattern = self.pattern(tuple(pattern.may), (0,) * len(pattern.may))
        return Footprint(footprint.start, pattern, footprint.doubt or doubt, has_known_address=False)

    def overlaps(self, first: Footprint, second: Footprint) -> Overlaps | None:
        """None if two accesses never touch one byte."""
        ours, theirs = first.pattern, second.pattern
        key = ours, theirs, 0 if ours.is_everything or theirs.is_everything else second.start - first.start
        if key not in self._overlaps:
            pairs = list(_overlaps(*key))
            self._overlaps[key] = Overlaps(pairs) if pairs else None
        return self._overlaps[key]


def alternatives(address: Value, is_on: Value, values: Values) -> list[tuple[Value, Value]]:
    """Each address that a selection may give, with its lanes. Compilers mask a copy by selecting one beyond LDS."""
    if address.operation is not SELECT or any(map(_is_selection, address.arguments[1:])):
        return [(address, is_on)]
    bit, *choices = address.arguments
    masks = bit, values.apply(XOR, bit, values.one)
    return [
        alternative
        for choice, mask in zip(choices, masks, strict=True)
        for alternative in alternatives(choice, values.apply(AND, is_on, mask), values)
    ]


def _is_selection(value: Value, depth: int = 2) -> bool:
    """Whether selections nest too deeply to be followed one by one."""
    return value.operation is SELECT and (not depth or any(_is_selection(part, depth - 1) for part in value.arguments))


def _overlaps(first: Pattern, second: Pattern, distance: int) -> Iterator[Overlap]:
    def aligned(bits: int) -> int:
        return bits << distance if distance >= 0 else bits >> -distance

    if first.is_everything or second.is_everything:
        active = ([wave for wave, bits in enumerate(side.may) if bits] for side in (first, second))
        yield from (Overlap(ours, theirs, is_sure=False) for ours, theirs in product(*active))
        return
    if not first.union & aligned(second.union):
        return
    for second_wave, (start, stop) in enumerate(second.spans):
        theirs = aligned(second.may[second_wave])
        for first_wave, (our_start, our_stop) in enumerate(first.spans):
            if our_start < stop + distance and start + distance < our_stop and first.may[first_wave] & theirs:
                is_exact = first.must is first.may and second.must is second.may
                is_sure = is_exact or bool(first.must[first_wave] & aligned(second.must[second_wave]))
                yield Overlap(first_wave, second_wave, is_sure)
