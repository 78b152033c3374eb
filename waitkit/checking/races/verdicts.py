"""Turns clashes into races, each with a witness and a fix that has been tried, and the rest into gaps.

One missing wait makes many clashes. So the first race gets its fix, the graph is judged again with that, and only
what is left is reported further.
"""

import re
from functools import cached_property

from waitkit.analysis.values.control import Unfollowed
from waitkit.analysis.values.domain import Origin, Site
from waitkit.checking.lds_verdict import LdsGapKind
from waitkit.checking.races.addresses import Access, Addresses
from waitkit.checking.races.events import Events
from waitkit.checking.races.excerpts import unset_registers
from waitkit.checking.races.fixes import fix_for
from waitkit.checking.races.footprints import Overlap, shared_bytes
from waitkit.checking.races.histories import Flight
from waitkit.checking.races.ordering import Clash, Ordering
from waitkit.checking.races.results import Change, Changes, Edit, Gap, Judgement, Race, Side
from waitkit.checking.races.witness import Witness, find_witness
from waitkit.program.model import Function

_MOST_WORK = 400_000  # events, over all passes
_WORK_OF_A_SEARCH = 4_000
_MOST_FAILED_SEARCHES = 6
_MOST_GAPS = 20

_NOT_SET_BY_A_LAUNCH = re.compile(r"m0|v[1-9]\d*")
_NO_INPUTS = "on a path for which no inputs were found"
_CAUSES = {
    "argument": "depends on {name} at the kernel's entry",
    "memory": "depends on what line {line} loads",
    "lds": "depends on what line {line} loads",
    "unmodelled": "depends on line {line}, whose result the analysis does not know",
    "comparison": "depends on the floats that line {line} compares",
    "symbol": "depends on the symbol of line {line}",
    "aperture": "may lie in LDS through line {line}",
    "merged": "takes too many values through line {line}",
}


def line_of(function: Function, site: Site) -> int:
    block = function.blocks[site.block]
    return block.lines[min(site.position, len(block.lines) - 1)] if block.lines else block.line


class Judge:
    def __init__(self, addresses: Addresses, events: Events, changes: Changes) -> None:
        """Raises Unfollowed if the waves' barriers cannot be followed."""
        self._addresses = addresses
        self._events = events
        self._given = self._changes = changes
        self._races: list[tuple[Race, list[Site]]] = []
        self._gaps: dict[tuple[LdsGapKind, int], Gap] = {}
        self._settled: set[Clash] = set()
        self._failed_searches = self._work = 0
        self.route: list[int] | None = None  # of the first race
        self._as_written = self._solved(changes)

    def judgement(self) -> Judgement:
        ordering = self._as_written
        while found := self._next_race(ordering):
            if self._work > _MOST_WORK:
                self._gap("budget", found[0], "but the search for further races has passed its budget")
                break
            ordering = self._report(ordering, *found)
        races = tuple(race._replace(fix=tuple(map(self._edit, sites))) for race, sites in self._races)
        gaps = sorted(self._gaps.values(), key=lambda gap: gap.line)[:_MOST_GAPS]
        return Judgement(races, tuple(gaps), tuple(sorted(map(self._line, self._addresses.colliding))))

    def _solved(self, changes: Changes) -> Ordering:
        ordering = Ordering(self._addresses, self._events, changes)
        ordering.solve()
        return ordering

    def _sure_overlap(self, clash: Clash) -> Overlap | None:
        overlaps = self._addresses.overlaps(clash.first, clash.second, clash.first_team, clash.second_team)
        return min((overlap for overlap in overlaps if overlap.is_sure), default=None)

    def _next_race(self, ordering: Ordering) -> tuple[Clash, Overlap, Witness] | None:
        """The first clash that has a witness. If there is none, all that are left become gaps."""
        doubts: list[tuple[LdsGapKind, Clash, str]] = []
        is_size_guessed = self._addresses.paths.machine.workgroup.is_guessed
        # Between waves first, since a wait before the barrier also serves the wave itself.
        for clash in sorted(ordering.clashes, key=lambda clash: (clash.second, not clash.first_team, clash)):
            if clash in self._settled:
                continue
            overlap = self._sure_overlap(clash)
            if overlap is None:
                if unpublished := self._unpublished(ordering, clash):
                    return clash, *unpublished
                doubts.append(("address", clash, ""))
            elif clash.first == clash.second and self._addresses.data_of(clash.first) != "different":
                doubts.append(("data", clash, "as they may store different values to the same bytes"))
            elif is_size_guessed and (overlap.first_wave or overlap.second_wave):
                doubts.append(("workgroup", clash, "in a workgroup of more than one wave, and no size is declared"))
            elif not (witness := self._witness(ordering, clash, overlap)):
                doubts.append(("path", clash, _NO_INPUTS))
            elif witness.passes_other_barrier or (self._addresses.signalling and not witness.is_one_wave):
                self._failed_searches += 1
                doubts.append(("synchronisation", clash, "unless a named, cluster or LDS barrier orders them"))
            else:
                return clash, overlap, witness
        for kind, clash, condition in doubts:
            self._gap(kind, clash, condition)
        return None

    def _unpublished(self, ordering: Ordering, clash: Clash) -> tuple[Overlap, Witness] | None:
        """In an excerpt, a barrier between a store and a read shows that the waves exchange data through them."""
        first, second = (self._addresses.accesses[token] for token in (clash.first, clash.second))
        if (first.kind, second.kind) != ("write", "read") or not clash.first_team or not self._is_unset(clash):
            return None
        store = self._addresses.paths.function.blocks[first.site.block].instructions[first.site.position]
        if store.opcode.family != "ds":  # a DMA may be meant to fly past the barrier
            return None
        overlap = min(self._addresses.overlaps(clash.first, clash.second, clash.first_team, clash.second_team))
        witness = self._witness(ordering, clash, overlap)
        return (overlap, witness) if witness and witness.first.issue.passed < witness.second.issue.passed else None

    def _doubt(self, clash: Clash) -> tuple[Access, Origin]:
        """The access that makes a clash unsure, and why."""
        first, second = (self._addresses.accesses[token] for token in (clash.first, clash.second))
        unsure = second if second.footprint.doubt or not first.footprint.doubt else first
        return unsure, unsure.footprint.doubt or Origin("unmodelled", unsure.site)

    def _is_unset(self, clash: Clash) -> bool:
        """Whether a clash rests on a register that an excerpt leaves to the code around it."""
        origin = self._doubt(clash)[1]
        return origin.reason == "argument" and bool(_NOT_SET_BY_A_LAUNCH.fullmatch(origin.name)) and self._is_excerpt

    @cached_property
    def _is_excerpt(self) -> bool:
        return self._addresses.paths.machine.workgroup.is_guessed and bool(unset_registers(self._events.function))

    def _witness(self, ordering: Ordering, clash: Clash, overlap: Overlap) -> Witness | None:
        if self._failed_searches >= _MOST_FAILED_SEARCHES:
            return None
        self._work += _WORK_OF_A_SEARCH
        try:
            witness = find_witness(ordering, clash, overlap)
        except Unfollowed:
            witness, self._failed_searches = None, _MOST_FAILED_SEARCHES
        self._failed_searches += witness is None
        return witness

    def _report(self, ordering: Ordering, clash: Clash, overlap: Overlap, witness: Witness) -> Ordering:
        """Note a race. Returns the pass with its fix, if there is one."""
        self._settled.add(clash)
        fixed, sites, work, obstacle = fix_for(ordering, clash, witness)
        self._work += 2 * work
        if not sites:
            self._settled.update(other for other in ordering.clashes if other[:2] == clash[:2])
        if len(self._addresses.teams) > 1 and any(edit.barriers for edit in ordering.changes.values()):
            # Where waves are out of step, a new barrier pairs the old ones otherwise, so the path may be another.
            if not (as_written := self._witness(self._as_written, clash, overlap)):
                self._gap("path", clash, _NO_INPUTS)
                return ordering
            witness = as_written
        self.route = self.route or witness.route
        pairs = len(self._pairs(ordering) - self._pairs(fixed)) if sites else 1
        if (index := self._with_same_cause(sites, witness.second)) is not None:
            race, known = self._races[index]
            self._races[index] = race._replace(pairs=race.pairs + pairs), known
        else:
            first, second = (self._addresses.accesses[token].footprint for token in (clash.first, clash.second))
            nodes = self._addresses.paths.nodes
            race = Race(
                self._side(witness.first, overlap.first_wave),
                self._side(witness.second, overlap.second_wave),
                shared_bytes(first, overlap.first_wave, second, overlap.second_wave) if overlap.is_sure else range(0),
                (),
                tuple(nodes[index].block for index in witness.route),
                {self._name(origin): number for origin, number in witness.inputs.items()},
                obstacle,
                pairs,
            )
            self._races.append((race, sites))
        self._changes = fixed.changes
        return fixed

    def _with_same_cause(self, sites: list[Site], second: Flight) -> int | None:
        """The index of an earlier race whose fix this one only tightens, or that has no fix and the same access."""
        known = list(enumerate(self._races))
        if not sites:
            line = line_of(self._events.function, second.issue.site)
            return next((index for index, (race, edits) in known if not edits and race.second.line == line), None)
        owners = {site: index for index, (_, edits) in known for site in edits}
        return owners[sites[0]] if owners.keys() >= set(sites) else None

    def _pairs(self, ordering: Ordering) -> set[tuple[Site, Site]]:
        accesses = self._addresses.accesses
        return {(accesses[clash.first].site, accesses[clash.second].site) for clash in ordering.clashes}

    def _edit(self, site: Site) -> Edit:
        change, given = self._changes[site], self._given.get(site, Change())
        waits = {counter: count for counter, count in change.waits.items() if given.waits.get(counter) != count}
        return Edit(line_of(self._events.function, site), site, waits, change.barriers - given.barriers)

    def _side(self, flight: Flight, wave: int) -> Side:
        site, kind = flight.issue.site, self._addresses.accesses[flight.token].kind
        return Side(line_of(self._events.function, site), site, kind, wave, flight.trip)

    def _line(self, site: Site) -> int:
        return line_of(self._events.function, self._events.moved(site))

    def _name(self, origin: Origin) -> str:
        if origin.site is None:
            return origin.name
        return f"line {self._line(origin.site)}" + (f" ({origin.name})" if origin.name.startswith("+") else "")

    def _gap(self, kind: LdsGapKind, clash: Clash, condition: str) -> None:
        first, second = (self._addresses.accesses[token] for token in (clash.first, clash.second))
        line, other, cause_line = self._line(second.site), self._line(first.site), None
        if kind == "address":
            unsure, origin = self._doubt(clash)
            cause_line = self._line(origin.site) if origin.site else None
            what = "set of lanes" if unsure.footprint.has_known_address else "address"
            cause = _CAUSES[origin.reason].format(name=origin.name, line=cause_line)
            condition = f"as the {what} of line {self._line(unsure.site)} {cause}"
        rival = "itself in another wave" if first.site == second.site else f"the {first.kind} of line {other}"
        message = f"whether the LDS {second.kind} of line {line} races with {rival}, {condition}"
        self._gaps.setdefault((kind, cause_line or line), Gap(kind, line, message, other, cause_line))
