"""The questions that can be asked about the wait states of a function, and their answers as plain values."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from waitkit.analysis.wait_states.classes import Classes
from waitkit.analysis.wait_states.graph import LABEL, Graph, Hit, Site, Start, named_registers
from waitkit.analysis.wait_states.priming import mark_primed
from waitkit.analysis.wait_states.remedies import rank, remedy, shorter_forms
from waitkit.isa.hazards.rows import SEVERITIES, Hazard, Severity
from waitkit.isa.processors import Target
from waitkit.isa.registers import Units
from waitkit.program.instruction import Instruction
from waitkit.program.model import Block, Function


class Unmet(NamedTuple):
    """A consumer that comes too soon after a producer."""

    hazard: Hazard
    producer: Site
    consumer: Site
    registers: Units  # 0 if the hazard is between the instructions as such
    present: int  # states on the shortest path
    path: tuple[int, ...]  # its blocks, from the producer's to the consumer's
    fix: tuple[Instruction, ...]  # the least that mends this hazard alone, just before the consumer

    @property
    def needed(self) -> int:
        return self.hazard.states

    @property
    def severity(self) -> Severity:
        return self.hazard.severity


class Padding(NamedTuple):
    """Instructions to add just before a site, and the hazards that they mend, the most demanding first."""

    before: Site
    instructions: tuple[Instruction, ...]
    causes: tuple[Unmet, ...]


class WaitStates:
    """The wait states of one function. Pass functions of one file the same `classes`, or use `wait_states`.

    With `concerns`, only the pairs that it accepts are seen.
    """

    def __init__(
        self, function: Function, classes: Classes | None = None, concerns: Callable[[Unmet], bool] | None = None
    ) -> None:
        self.function = function
        self._concerns = concerns
        self._classes = Classes(function.target) if classes is None else classes
        self._graph = self._new_graph()

    def unmet(self) -> list[Unmet]:
        """Return each pair that is too close, under its most severe hazard, in the order of the consumers.

        One missing `s_nop` often leaves many pairs too close; `padding` has one entry for each place to mend."""
        return self._described(self._hits)

    def padding(self, severities: Collection[Severity] = SEVERITIES) -> list[Padding]:
        """Return what mends every hazard of these severities.

        As in LLVM, each piece stands just before its consumer, and is as short as the pieces before it allow.
        """
        return self._padding([severities])

    def padding_by_severity(self) -> list[Padding]:
        """Return what mends the errors, then what the warnings need besides, and then the notes.

        So padding for a lesser hazard never hides a worse one.
        """
        return self._padding([(severity,) for severity in SEVERITIES])

    def _padding(self, rounds: list[Collection[Severity]]) -> list[Padding]:
        if not self._hits:
            return []
        graph = self._new_graph()
        pieces = []
        for severities in rounds:
            starts: dict[int, dict[Start, None]] = defaultdict(dict)
            for hit in self._hits:
                if hit.hazard.severity in severities:
                    starts[hit.consumer][hit.origin, hit.search, hit.search.reach] = None
            pieces += [self._pad(graph, consumer, starts[consumer], severities) for consumer in sorted(starts)]
        return [piece for piece in pieces if piece.instructions]

    def needs(self, site: Site, shortened: Instruction | None = None) -> list[Unmet]:
        """Return the hazards that would be unmet, or further from met, without the instruction at `site`, or with
        `shortened` in its place. An empty list says that nothing needs it."""
        return self._described(self._worse(self._graph, self._crossings, self._graph.node(site), shortened or LABEL))

    def trimmed(self, sites: Iterable[Site]) -> dict[Site, Instruction | None]:
        """Return what can replace the padding at each of `sites`, all together: something shorter, or nothing.

        They are tried in the order given, and those that must stay as they are are left out."""
        graph = self._new_graph()
        crossings = _crossings(graph, graph.starts())
        changes: dict[Site, Instruction | None] = {}
        for site in sites:
            node = graph.node(site)
            for shorter in shorter_forms(graph.code[node], self.function.target):
                if not self._worse(graph, crossings, node, shorter or LABEL):
                    graph.put(node, shorter or LABEL)
                    changes[site] = shorter
                    for reached, starts in _crossings(graph, list(crossings[node])).items():
                        crossings[reached] |= starts
                    break
        return changes

    def _new_graph(self) -> Graph:
        graph = Graph(self.function, self._classes)
        if graph.rules.priming:
            mark_primed(graph, self.function, graph.rules.priming)
        return graph

    @cached_property
    def _hits(self) -> list[Hit]:
        return self._walk_all(self._graph, self._graph.starts())

    @cached_property
    def _crossings(self) -> dict[int, dict[Start, None]]:
        return _crossings(self._graph, self._graph.starts())

    def _walk_all(self, graph: Graph, starts: Iterable[Start]) -> list[Hit]:
        walk, concerns = graph.walk, self._concerns
        hits = [hit for origin, search, reach in starts for hit in walk(origin, search, reach)]
        if concerns is None:
            return hits
        # Padding that has been added is neither producer nor consumer.
        return [hit for hit in hits if max(hit.producer, hit.consumer) < graph.size and concerns(self._unmet(hit))]

    def _worse(
        self, graph: Graph, crossings: dict[int, dict[Start, None]], node: int, instead: Instruction
    ) -> list[Hit]:
        starts = [start for start in crossings[node] if start[0] != node]
        before: dict[tuple[Hazard, int, int], int] = {}
        for hit in sorted(self._walk_all(graph, starts), key=lambda hit: -hit.present):
            before[hit.hazard, hit.producer, hit.consumer] = hit.present
        kept = graph.code[node], graph.classes[node]
        graph.put(node, instead)
        after = self._walk_all(graph, starts)
        graph.code[node], graph.classes[node] = kept
        return [
            hit
            for hit in after
            if hit.present < before.get((hit.hazard, hit.producer, hit.consumer), hit.hazard.states)
        ]

    def _pad(self, graph: Graph, consumer: int, starts: Iterable[Start], severities: Collection[Severity]) -> Padding:
        def remaining() -> list[Hit]:
            hits = self._walk_all(graph, starts)
            return [hit for hit in hits if hit.consumer == consumer and hit.hazard.severity in severities]

        causes = hits = remaining()
        added: list[Instruction] = []
        for turn in sorted({rank(hit.hazard.remedies) for hit in hits}):
            if alike := [hit for hit in hits if rank(hit.hazard.remedies) == turn]:
                for instruction in self._remedy(alike):
                    graph.add_before(consumer, instruction)
                    added.append(instruction)
                hits = remaining() if len(alike) < len(hits) else []
        described = sorted(self._described(causes), key=lambda unmet: unmet.present - unmet.needed)
        return Padding(graph.site(consumer), tuple(added), tuple(described))

    def _remedy(self, hits: list[Hit]) -> list[Instruction]:
        remedies = (name for hit in hits for name in hit.hazard.remedies)
        missing = max(hit.hazard.states - hit.present for hit in hits)
        return remedy(remedies, missing, self._graph.code[hits[0].consumer], self.function.target)

    def _described(self, hits: list[Hit]) -> list[Unmet]:
        def urgency(hit: Hit) -> tuple[int, int]:
            return SEVERITIES.index(hit.hazard.severity), hit.present - hit.hazard.states

        worst: dict[tuple[int, int], Hit] = {}
        for hit in sorted(hits, key=urgency):
            worst.setdefault((hit.consumer, hit.producer), hit)
        return [self._unmet(worst[pair]) for pair in sorted(worst)]

    def _unmet(self, hit: Hit) -> Unmet:
        graph = self._graph
        ends = graph.site(hit.producer), graph.site(hit.consumer)
        fix = tuple(self._remedy([hit]))
        return Unmet(hit.hazard, *ends, named_registers(hit), hit.present, graph.blocks_on(hit), fix)


def wait_states(functions: Iterable[Function], marks_are_meta: bool = True) -> Iterator[WaitStates]:
    """Yield the wait states of each function, with every distinct instruction classified once.

    ASYNCMARK and WAIT_ASYNCMARK emit no code and so are no state. `marks_are_meta=False` counts them as one, as an
    LLVM does that lacks their meta flag."""
    classes: dict[Target, Classes] = {}
    for function in functions:
        if function.target not in classes:
            classes[function.target] = Classes(function.target, marks_are_meta)
        yield WaitStates(function, classes[function.target])


def with_padding(function: Function, padding: Iterable[Padding]) -> Function:
    """Return the function with the padding in it, each piece on its consumer's line."""
    by_block: dict[int, list[Padding]] = defaultdict(list)
    for piece in padding:
        by_block[piece.before.block].append(piece)
    blocks = list(function.blocks)
    for index, pieces in by_block.items():
        instructions, lines = list(blocks[index].instructions), list(blocks[index].lines)
        for (_, position), added, _ in sorted(pieces, key=lambda piece: piece.before, reverse=True):
            instructions[position:position] = added
            lines[position:position] = [lines[position]] * len(added)
        blocks[index] = Block(blocks[index].name, blocks[index].line, instructions, lines, blocks[index].successors)
    return function.replace(blocks=blocks, fences=())


def _crossings(graph: Graph, starts: Iterable[Start]) -> dict[int, dict[Start, None]]:
    """Return for each node, the searches that reach it. Only they can change when it does."""
    crossings: dict[int, dict[Start, None]] = defaultdict(dict)
    for start in starts:
        trail: list[int] = []
        graph.walk(*start, trail)
        for node in trail:
            crossings[node][start] = None
    return crossings
