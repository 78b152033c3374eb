"""A function as a graph of single instructions, and the walk that finds hazards in it.

Nodes are numbered in layout order, and each block opens with a node for its label, which takes no time. Control goes
from a node to the next one unless `jumps` says otherwise. A walk enters a node again only with fewer states behind
it or in another condition, and both are finite, so it ends around any loop.
"""

from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from waitkit.analysis.wait_states.classes import Class, Classes, Search
from waitkit.analysis.wait_states.operands import BOUNDS, ROLES
from waitkit.isa.hazards.rows import EVERY_REGISTER, Hazard, Role
from waitkit.isa.opcodes import opcode
from waitkit.isa.registers import Units
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function

LABEL = Instruction("", opcode("KILL"))

# The nodes that a walk jumped to, the last first.
_Jumps = tuple[int, "_Jumps"] | None


# A node, a search from it, and the number of states within which the search may find something.
Start = tuple[int, Search, int]


class Site(NamedTuple):
    block: int
    position: int


class Hit(NamedTuple):
    """A hazard that is not met between two nodes."""

    hazard: Hazard
    producer: int
    consumer: int
    registers: Units
    present: int
    jumps: _Jumps
    search: Search

    @property
    def origin(self) -> int:
        return self.producer if self.search.is_forward else self.consumer


class Graph:
    def __init__(self, function: Function, classes: Classes) -> None:
        self.rules = classes.rules
        self._classes = classes
        self.labels: list[int] = []
        self.code: list[Instruction] = []
        for block in function.blocks:
            self.labels.append(len(self.code))
            self.code.append(LABEL)
            self.code += block.instructions
        self.size = len(self.code)  # later nodes are added padding
        self.classes: list[Class] = classes.of(self.code)
        self._blocks = function.blocks

    @cached_property
    def _later(self) -> dict[int, list[int]]:
        """The nodes that follow the last of each block."""
        labels = self.labels
        return {
            end - 1: [*map(labels.__getitem__, block.successors)]
            for block, end in zip(self._blocks, [*labels[1:], self.size], strict=True)
        }

    @cached_property
    def _earlier(self) -> dict[int, list[int]]:
        """The nodes that precede each label."""
        earlier: dict[int, list[int]] = {label: [] for label in self.labels}
        for block, label in zip(self._blocks, self.labels, strict=True):
            for successor in block.successors:
                earlier[self.labels[successor]].append(label + len(block.instructions))
        return earlier

    def node(self, site: Site) -> int:
        return self.labels[site[0]] + 1 + site[1]

    def site(self, node: int) -> Site:
        block = bisect_right(self.labels, node) - 1
        return Site(block, node - self.labels[block] - 1)

    def blocks_on(self, hit: Hit) -> tuple[int, ...]:
        """Return the blocks from the producer's to the consumer's."""
        nodes, jumps = [], hit.jumps
        while jumps:
            node, jumps = jumps
            nodes.append(node)
        # A jump within a block only goes around added padding.
        is_forward = hit.search.is_forward
        sites = [self.site(node) for node in nodes if node < self.size]
        blocks = [
            block
            for block, position in sites
            if position == (-1 if is_forward else len(self._blocks[block].instructions) - 1)
        ]
        blocks.append(self.site(hit.origin).block)
        return tuple(reversed(blocks) if is_forward else blocks)

    def put(self, node: int, instruction: Instruction) -> None:
        self.code[node], self.classes[node] = instruction, self._classes.of([instruction])[0]

    def add_before(self, node: int, instruction: Instruction) -> None:
        added = len(self.code)
        self.code.append(instruction)
        self.classes += self._classes.of([instruction])
        (previous,) = self._earlier.get(node, (node - 1,))
        self._later[previous], self._later[added] = [added], [node]
        self._earlier[node], self._earlier[added] = [added], [previous]

    def starts(self) -> list[Start]:
        """Return the searches for each hazard whose instructions the function has. Most functions lack most."""
        classes = self.classes[: self.size]
        present = set(classes)
        selectors = set().union(*(found.selectors for found in present))
        reach = {
            search: search.reach_among(selectors) for search in set().union(*(found.searches for found in present))
        }
        useful = {found: [(search, reach[search]) for search in found.searches if reach[search]] for found in present}
        at_nodes = enumerate(map(useful.__getitem__, classes))
        return [(node, search, states) for node, own in at_nodes if own for search, states in own]

    def walk(
        self, origin: int, search: Search, reach: int, trail: list[int] | None = None, units: Units | None = None
    ) -> list[Hit]:
        """The hazards of `search` that are not met on some path from `origin`. `trail` receives the nodes visited.

        `units` are the registers to follow, if not those of the instruction at `origin`."""
        code, classes = self.code, self.classes
        if units is None:
            units = 0
            for role, files in search.roles:
                units |= role(code[origin]) & files
        hits: list[Hit] = []
        if not units:
            return hits
        if_read = units if search.ties_reads else units & code[origin].writes
        step, links = (1, self._later) if search.is_forward else (-1, self._earlier)
        node, count, outrun, is_armed = origin, 0, 0, search.is_armed
        jumps: _Jumps = None
        work: list[tuple[int, int, int, bool, Units, _Jumps]] = []
        fewest: dict[tuple[int, int, bool, Units], int] = {}
        while True:
            if count < reach and node not in links:
                node += step
            else:
                for following in links[node] if count < reach else ():
                    if count < fewest.get(key := (following, outrun, is_armed, units), reach):
                        fewest[key] = count
                        work.append((following, count, outrun, is_armed, units, (following, jumps)))
                if not work:
                    return hits
                node, count, outrun, is_armed, units, jumps = work.pop()
            if trail is not None:
                trail.append(node)
            effect = search[classes[node]]
            if effect.hazards and is_armed:
                met = code[node]
                if effect.needs_no_overlap or met.reads & if_read or met.writes & units:
                    producer, consumer = (origin, node) if step > 0 else (node, origin)
                    for hazard in effect.hazards:
                        if count < hazard.states and (shared := self._shared(hazard, producer, consumer, units, trail)):
                            hits.append(Hit(hazard, producer, consumer, shared, count, jumps, search))
                    if hits and search.stops_at_first and hits[-1].jumps is jumps:
                        count = reach
            count += effect.states
            if effect.is_special:
                is_armed |= effect.is_via
                outrun += effect.outruns
                if effect.supersedes and (taken := _among(units, search.first.produced, code[node])):
                    units = 0 if search.first.after else units ^ taken
                if effect.ends or outrun > 1 or not units:
                    count = reach

    def _shared(self, hazard: Hazard, producer: int, consumer: int, units: Units, trail: list[int] | None) -> Units:
        """Return the registers through which the hazard ties the two, or 0."""
        first, second = self.code[producer], self.code[consumer]
        if not BOUNDS[hazard.produced](first) & BOUNDS[hazard.consumed](second) & hazard.registers & units:
            return 0
        produced, consumed = ROLES[hazard.produced](first), ROLES[hazard.consumed](second)
        shared = produced & consumed & hazard.registers & units
        relation = hazard.relation
        if not shared or (relation == "overlap" and not hazard.after):
            return shared
        if hazard.after:
            others = consumed & hazard.registers & ~produced if hazard.after.consumed == "itself" else None
            earlier = self.rules.search((hazard.after,), False)
            holds = bool(self.walk(producer, earlier, earlier.reach, trail, others))
        elif relation.endswith("registers"):
            holds = (produced == consumed) == (relation == "same-registers")
        else:
            holds = (first.opcode.name == second.opcode.name) == (relation == "same-opcode")
        return shared if holds else 0


def _among(units: Units, role: Role, instruction: Instruction) -> Units:
    """Return those of `units` that an instruction has in a role."""
    return units & BOUNDS[role](instruction) and units & ROLES[role](instruction)


def named_registers(hit: Hit) -> Units:
    """Return the registers to name in a message. Some hazards are between two instructions as such."""
    hazard = hit.hazard
    is_real = hazard.registers != EVERY_REGISTER and (hazard.produced, hazard.consumed) != ("itself", "itself")
    return hit.registers if is_real else 0
