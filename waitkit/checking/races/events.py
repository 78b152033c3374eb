"""What each block does to the order of LDS accesses: its memory instructions, waits and barriers."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from waitkit.analysis.values.control import maybe_skipped
from waitkit.analysis.values.domain import Site
from waitkit.checking.operand_queries import is_gds
from waitkit.checking.races.accesses import may_be_in_lds
from waitkit.checking.races.results import Changes
from waitkit.isa.counters import Counter, Counts
from waitkit.isa.ordering import STREAMS, FlatReach, result_routes, route_stream, stalling_counters
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function

WORKGROUP_BARRIER = 0xFFFF  # -1, as the instruction's field holds it
_LDS_STREAMS = ("lds", "flat-lds", "async", "tensor", "load")  # of a flat access, the one for LDS comes first

# A wave signals a barrier, and later passes it once all waves have signalled. `s_barrier` does both. `other` is a
# named or a cluster barrier, or one in LDS, which the proof gives no credit for.
Action = Literal["issue", "wait", "signal", "pass", "other", "end"]


class Event(NamedTuple):
    action: Action
    position: int
    stream: str = ""  # operations that retire in the order of their issue, as in `isa.ordering.STREAMS`
    left: int = 0  # how many of the stream's youngest operations a wait leaves in flight; see also `condensed`
    probed: int = -1  # of an LDS access, its position in the function whose addresses were followed


def counter_of(stream: str) -> Counter:
    return STREAMS[stream].counters[0]


def substance(function: Function) -> list[tuple[Site, Instruction]]:
    """The instructions that can bear on an address, a branch or a barrier."""
    return [
        (Site(index, position), instruction)
        for index, block in enumerate(function.blocks)
        for position, instruction in enumerate(block.instructions)
        if instruction.reads or instruction.writes or instruction.opcode.name.startswith("S_BARRIER")
        if not instruction.opcode.name.startswith("S_WAIT") and instruction.opcode.name != "BUNDLE"
    ]


def moved_sites(followed: Function, judged: Function) -> dict[Site, Site] | None:
    """Where the instructions of one function stand in another, or None if the two differ by more than waits."""
    if judged is followed:
        return {}
    if [list(block.successors) for block in judged.blocks] != [list(block.successors) for block in followed.blocks]:
        return None
    before, after = substance(followed), substance(judged)
    if [(site.block, old.text) for site, old in before] != [(site.block, new.text) for site, new in after]:
        return None
    return {old: new for (old, _), (new, _) in zip(before, after, strict=True)}


def _is_among(probed: int, positions: frozenset[int] | None) -> bool:
    return probed >= 0 if positions is None else probed in positions


class Events:
    """The events of a function's blocks, for the streams that hold its LDS accesses."""

    def __init__(
        self, function: Function, sites: Iterable[Site], moved: Mapping[Site, Site], leading: Container[int]
    ) -> None:
        """`sites` are the LDS accesses of the function that was followed, and `moved` leads from it to this one.

        A wave ends as it enters a block that is not among `leading`.
        """
        self.function = function
        self.target = target = function.target
        self._moved = moved
        self._leading = leading
        self._stream_of: dict[tuple[str, bool], str | None] = {}
        self._accesses = accesses = {self.moved(site): site.position for site in sites}
        self.streams = sorted({self._stream(function.blocks[b].instructions[p]) or "" for b, p in accesses} - {""})
        stalling = stalling_counters(target)
        # With more operations than this in flight, the hardware has waited for the oldest.
        self.stalls_at = {s: target.limits[counter_of(s)] for s in self.streams if counter_of(s) in stalling}
        self._relevant = {
            opcode.name
            for opcode in function.opcodes
            if opcode.name.startswith(("S_WAIT", "S_BARRIER")) or opcode.family not in ("salu", "valu", "smem")
        }
        self._skips = any(opcode.name == "S_SETVSKIP" for opcode in function.opcodes)
        self._blocks: dict[int, list[Event]] = {}
        self._condensed: dict[tuple[int, frozenset[int] | None], list[Event]] = {}

    def moved(self, site: Site) -> Site:
        return self._moved.get(site, site)

    def of_block(self, block: int, changes: Changes) -> list[Event]:
        if block not in self._blocks:
            self._blocks[block] = list(self._read(block))
        events = self._blocks[block]
        own = {site.position: change for site, change in changes.items() if site.block == block}
        if not own:
            return events
        added = []
        for position, change in own.items():
            added += self._waits(position, change.waits)
            added += [Event("signal", position), Event("pass", position)] * change.barriers
        kept = [event for event in events if not (event.position in own and own[event.position].removes)]
        return sorted(added + kept, key=lambda event: event.position)

    def condensed(self, block: int, changes: Changes, only: Collection[Site]) -> list[Event]:
        """Fewer events with the same effect on the accesses at some sites, or with none given on all.

        Between two such accesses or barriers, a stream has at most one wait and then one issue, of `left` operations.
        """
        positions = frozenset(site.position for site in only if site.block == block) if only else None
        if any(site.block == block for site in changes):
            return list(self._condense(self.of_block(block, changes), positions))
        if (block, positions) not in self._condensed:
            self._condensed[block, positions] = list(self._condense(self.of_block(block, {}), positions))
        return self._condensed[block, positions]

    def _condense(self, events: list[Event], positions: frozenset[int] | None) -> Iterator[Event]:
        issued: dict[str, int] = {}
        left: dict[str, int] = {}  # how many of the operations from before this run stay in flight
        for event in (*events, None):
            if event and event.action == "wait":
                count = max(event.left - issued.get(event.stream, 0), 0)
                left[event.stream] = min(count, left.get(event.stream, count))
            elif event and event.action == "issue" and not _is_among(event.probed, positions):
                issued[event.stream] = issued.get(event.stream, 0) + 1
            elif not event or event.action != "other":
                for stream in issued.keys() & self.stalls_at.keys() if issued else ():
                    count = max(self.stalls_at[stream] - issued[stream], 0)
                    left[stream] = min(count, left.get(stream, count))
                if left or issued:
                    yield from (Event("wait", -1, stream, count) for stream, count in left.items())
                    yield from (Event("issue", -1, stream, count) for stream, count in issued.items())
                    issued, left = {}, {}
                if event:
                    yield event

    def _read(self, index: int) -> Iterator[Event]:
        if index not in self._leading:
            yield Event("end", 0)
            return
        block, target, relevant = self.function.blocks[index], self.target, self._relevant
        skipped = maybe_skipped(block.instructions) if self._skips else ()  # no count can rely on these
        everything = dict.fromkeys(target.limits, 0)
        for position, instruction in enumerate(block.instructions):
            name = instruction.opcode.name
            if name not in relevant or position in skipped:
                continue
            if instruction.wait is not None:
                # gfx12 keeps the old opcode, ignores its operand and waits for everything.
                is_full = name == "S_WAITCNT" and target.has("split-counters")
                yield from self._waits(position, everything if is_full else instruction.wait)
            elif name == "S_BARRIER":
                yield from self._waits(position, everything if target.has("auto-waitcnt-before-barrier") else {})
                yield from (Event("signal", position), Event("pass", position))
            elif name.startswith(("S_BARRIER_SIGNAL", "S_BARRIER_WAIT")):
                is_whole = "M0" not in name and (instruction.immediate or 0) & 0xFFFF == WORKGROUP_BARRIER
                yield Event("other" if not is_whole else "signal" if "SIGNAL" in name else "pass", position)
            elif (stream := self._stream(instruction)) in self.streams:
                if "BARRIER" in name:
                    yield Event("other", position)
                yield Event("issue", position, stream, probed=self._accesses.get(Site(index, position), -1))
            if (
                instruction.opcode.family == "flat"
                and "load" in self.streams
                and "load" in self._streams_of(instruction)
            ):
                yield Event("issue", position, "load")
        if not block.successors:
            yield Event("end", len(block.instructions))

    def _waits(self, position: int, counts: Counts) -> list[Event]:
        return [
            Event("wait", position, stream, count)
            for stream in self.streams
            if (count := counts.get(counter_of(stream))) is not None and (count == 0 or STREAMS[stream].in_order)
        ]

    def _stream(self, instruction: Instruction) -> str | None:
        """The stream in which an instruction's LDS access would retire, or that it lengthens."""
        opcode = instruction.opcode
        if opcode.family == "flat" and not may_be_in_lds(instruction):
            return None
        key = opcode.name, opcode.family == "ds" and is_gds(instruction)
        if key not in self._stream_of:
            streams = self._streams_of(instruction)
            self._stream_of[key] = next((stream for stream in _LDS_STREAMS if stream in streams), None)
        return self._stream_of[key]

    def _streams_of(self, instruction: Instruction) -> list[str]:
        family = instruction.opcode.family
        reach: FlatReach = "either" if family == "flat" and may_be_in_lds(instruction) else "memory"
        routes = result_routes(instruction.opcode, self.target, family == "ds" and is_gds(instruction), reach)
        return [route_stream(route, self.target) for route in routes]
