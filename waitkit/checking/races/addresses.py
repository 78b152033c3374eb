"""Every LDS access of a kernel with its bytes, on the graph of its paths. Nothing here depends on a wait."""

from collections import Counter
from typing import NamedTuple

from waitkit.analysis.values.domain import Site, Waves
from waitkit.analysis.values.paths import Paths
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


class Addresses:
    def __init__(self, paths: Paths, uses: dict[Site, Use]) -> None:
        self.paths = paths
        self.wave_count = paths.machine.values.waves
        self.tokens: list[dict[int, Token]] = []  # for each node, by position in its block
        self.multicasts: set[Site] = set()  # copies that may write the LDS of other workgroups
        self.signalling: set[Site] = set()  # copies that may arrive at a barrier in LDS
        self._footprints = Footprints(paths.machine.values)
        numbers: dict[Access, Token] = {}
        for node in paths.nodes:
            self.tokens.append({})
            for seen in node.observations:
                site = Site(node.block, seen.position)
                use = uses[site]
                found = footprint(use, seen, site, (self.wave_count, node.waves), self._footprints)
                if found and found.pattern.union:
                    self.tokens[-1][seen.position] = numbers.setdefault(Access(site, use.kind, found), len(numbers))
                if use.addressing == "tensor":
                    if use.kind == "write" and seen.values[REACHES_OUT].number != 0:
                        self.multicasts.add(site)
                    if seen.values[SIGNALS].number != 0:
                        self.signalling.add(site)
        self.accesses = list(numbers)
        self.teams = self._teams()
        shared = {
            access.site
            for access in numbers
            if access.kind == "write" and access.footprint.has_known_address and access.footprint.pattern.is_shared
        }
        self._replicas = replicas_of(shared, paths, uses)
        self.colliding = shared  # the stores with which several waves write one place
        data = {token: self.data_of(token) for access, token in numbers.items() if access.kind == "write"}
        # The stores that clash with themselves in another wave: at once, or only on another trip or path.
        self.scattering = {token for token, found in data.items() if found in ("unknown", "different")}
        self.in_step = {token for token, found in data.items() if found == "in step"}
        by_kind: Counter[Kind] = Counter()
        for access, token in numbers.items():
            by_kind[access.kind] += 1 << token
        self._rivals = {
            "read": by_kind["write"] | by_kind["atomic"],
            "atomic": by_kind["write"] | by_kind["read"],
            "write": by_kind.total(),
        }
        self._compared: dict[tuple[Token, Waves, Waves], tuple[int, int]] = {}

    def data_of(self, store: Token) -> Replicas:
        """What the waves write that meet in one place through one store."""
        site, _, footprint = self.accesses[store]
        if not footprint.pattern.is_shared:
            return "equal"
        return self._replicas[site] if footprint.has_known_address else "unknown"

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
        if not found or (first == second and first not in self.scattering and first not in self.in_step):
            return []
        return [
            overlap
            for overlap in found
            if second_team >> overlap.second_wave & 1
            and (overlap.first_wave != overlap.second_wave) == bool(first_team)
            and (first_team or second_team) >> overlap.first_wave & 1
        ]

    def share_bytes(self, first: Access, second: Access) -> bool:
        """Whether two accesses may touch one byte, in any waves."""
        return bool(self._footprints.overlaps(first.footprint, second.footprint))

    def conflicts(self, candidates: int, second: Token, first_team: Waves, second_team: Waves) -> int:
        """Those of the candidates that conflict with an access. Only pairs that are ever unordered are compared."""
        candidates &= self._rivals[self.accesses[second].kind]
        if not candidates:
            return 0
        key = second, first_team, second_team
        compared, conflicting = self._compared.get(key, (0, 0))
        if fresh := candidates & ~compared:
            conflicting |= sum(1 << t for t in tokens_in(fresh) if self.overlaps(t, second, first_team, second_team))
            self._compared[key] = compared | fresh, conflicting
        return candidates & conflicting


def tokens_in(bits: int) -> list[Token]:
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found
