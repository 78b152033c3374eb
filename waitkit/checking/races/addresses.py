"""Every LDS access of a kernel with its bytes, on the graph of its paths. Nothing here depends on a wait."""

from bisect import bisect_left, bisect_right
from collections import Counter
from functools import cached_property
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from waitkit.analysis.values.domain import Site, Waves
from waitkit.analysis.values.paths import Paths
from waitkit.analysis.values.sampling import Replayer
from waitkit.checking.races.accesses import Use, footprint
from waitkit.checking.races.footprints import Footprint, Footprints, Overlap
from waitkit.checking.races.replicas import Replicas, replicas_of
from waitkit.checking.races.results import Kind
from waitkit.checking.races.tensors import REACHES_OUT, SIGNALS

# The number of an Access. A set of them is an integer with a bit for each.
Token = int


class Access(NamedTuple):
    """An instruction with one set of addresses. In a ring of buffers, an instruction has one for each buffer."""

    site: Site
    kind: Kind
    footprint: Footprint


class _Extents:
    """Finds the ranges that meet a given one, without looking at each."""

    def __init__(self, extents: list[range]) -> None:
        by_start = sorted((extent.start, 1 << token) for token, extent in enumerate(extents))
        by_stop = sorted((extent.stop, 1 << token) for token, extent in enumerate(extents))
        self._starts, self._stops = ([edge for edge, _ in edges] for edges in (by_start, by_stop))
        self._started, self._stopped = (
            list(accumulate((bit for _, bit in edges), or_, initial=0)) for edges in (by_start, by_stop)
        )

    def meeting(self, extent: range) -> int:
        started = self._started[bisect_left(self._starts, extent.stop)]
        return started & ~self._stopped[bisect_right(self._stops, extent.start)]


class Addresses:
    def __init__(self, paths: Paths, uses: dict[Site, Use]) -> None:
        self.paths = paths
        self.wave_count = paths.machine.values.waves
        self.tokens: list[dict[int, Token]] = []  # for each node, by position in its block
        self.multicasts: set[Site] = set()  # copies that may write the LDS of other workgroups
        self.signalling: set[Site] = set()  # copies that may arrive at a barrier in LDS
        self._footprints = Footprints(paths.machine.values)
        numbers: dict[Access, Token] = {}
        runners: dict[Token, Waves] = {}  # of each store
        for node in paths.nodes:
            self.tokens.append({})
            for seen in node.observations:
                site = Site(node.block, seen.position)
                use = uses[site]
                found = footprint(use, seen, site, (self.wave_count, node.waves), self._footprints)
                if found and found.pattern.union:
                    token = numbers.setdefault(Access(site, use.kind, found), len(numbers))
                    self.tokens[-1][seen.position] = token
                    if use.kind == "write":
                        runners[token] = runners.get(token, 0) | node.waves
                if use.addressing == "tensor":
                    if use.kind == "write" and seen.values[REACHES_OUT].number != 0:
                        self.multicasts.add(site)
                    if seen.values[SIGNALS].number != 0:
                        self.signalling.add(site)
        self.accesses = list(numbers)
        self.teams = self._teams()
        self._shared = {
            token for token, waves in runners.items() if self.accesses[token].footprint.pattern.is_shared(waves)
        }
        stores = (self.accesses[token] for token in self._shared)
        # The stores with which several waves write one place.
        self.colliding = {store.site for store in stores if store.footprint.has_known_address}
        self._replicas = replicas_of(self.colliding, paths, uses)
        data = {token: self.data_of(token) for token in self._shared}
        # The stores that clash with themselves in another wave: at once, or only on another trip or path.
        self.scattering = {token for token, found in data.items() if found in ("unknown", "different")}
        self.in_step = {token for token, found in data.items() if found == "in step"}
        by_kind: Counter[Kind] = Counter()
        for access, token in numbers.items():
            by_kind[access.kind] += 1 << token
        self._of_rival_kinds = {
            "read": by_kind["write"] | by_kind["atomic"],
            "atomic": by_kind["write"] | by_kind["read"],
            "write": by_kind.total(),
        }
        self._extents = _Extents([access.footprint.extent for access in numbers])
        self._rivals: dict[Token, int] = {}
        self._compared: dict[tuple[Token, Waves, Waves], tuple[int, int]] = {}

    def data_of(self, store: Token) -> Replicas:
        """What the waves write that meet in one place through one store."""
        site, _, footprint = self.accesses[store]
        if store not in self._shared:
            return "equal"
        return self._replicas[site] if footprint.has_known_address else "unknown"

    @cached_property
    def replayer(self) -> Replayer:
        return Replayer(self.paths)

    def _teams(self) -> list[Waves]:
        """The sets of waves that never part."""
        teams = [self.paths.machine.all_waves]
        for waves in {node.waves for node in self.paths.nodes}:
            teams = [part for team in teams for part in (team & waves, team & ~waves) if part]
        return sorted(teams)

    def overlaps(self, first: Token, second: Token, first_team: Waves, second_team: Waves) -> list[Overlap]:
        """The pairs of waves in which two accesses conflict. With no `first_team`, those of a wave with itself."""
        ours, theirs = self.accesses[first], self.accesses[second]
        found = self._footprints.overlaps(ours.footprint, theirs.footprint)
        if not found or (first == second and not self._meets_itself(first)):
            return []
        return found.between(first_team, second_team)

    def _meets_itself(self, store: Token) -> bool:
        return store in self.scattering or store in self.in_step

    def share_bytes(self, first: Access, second: Access) -> bool:
        """Whether two accesses may touch one byte, in any waves."""
        return bool(self._footprints.overlaps(first.footprint, second.footprint))

    def rivals(self, token: Token) -> int:
        """The accesses that may conflict with one, by their kinds and extents, less those found not to."""
        if token not in self._rivals:
            _, kind, footprint = self.accesses[token]
            self._rivals[token] = self._of_rival_kinds[kind] & self._extents.meeting(footprint.extent)
        return self._rivals[token]

    def suspects(self, second: Token, first_team: Waves, second_team: Waves) -> int:
        """The rivals of an access that have not been cleared for two teams."""
        compared, conflicting = self._compared.get((second, first_team, second_team), (0, 0))
        return self.rivals(second) & ~compared | conflicting

    def conflicts(self, candidates: int, second: Token, first_team: Waves, second_team: Waves) -> int:
        """Those of the candidates that conflict with an access. Only pairs that are ever unordered are compared."""
        candidates &= self.rivals(second)
        if not candidates:
            return 0
        key = second, first_team, second_team
        compared, conflicting = self._compared.get(key, (0, 0))
        if fresh := candidates & ~compared:
            ours, meets = self.accesses[second].footprint, self._footprints.overlaps
            for first in tokens_in(fresh):
                if not (found := meets(self.accesses[first].footprint, ours)):
                    self._rivals[second] ^= 1 << first
                elif (first != second or self._meets_itself(first)) and found.between(first_team, second_team):
                    conflicting |= 1 << first
            self._compared[key] = compared | fresh, conflicting
        return candidates & conflicting


def tokens_in(bits: int) -> list[Token]:
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found
