"""The race proof of one function: its addresses, followed once, and any number of judgements of its waits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from math import lcm

from waitkit.analysis.values import operands
from waitkit.analysis.values.control import Control, Unfollowed, cut_after, leading_to
from waitkit.analysis.values.domain import Site
from waitkit.analysis.values.formulas import ZERO
from waitkit.analysis.values.merging import QUICK, THOROUGH, Effort
from waitkit.analysis.values.paths import Paths
from waitkit.analysis.values.slicing import Slice
from waitkit.analysis.values.workgroups import Shape, workgroup_of
from waitkit.checking.races.accesses import exposes_lds, lds_uses
from waitkit.checking.races.addresses import Addresses
from waitkit.checking.races.events import Events, moved_sites
from waitkit.checking.races.histories import History
from waitkit.checking.races.ordering import Ordering
from waitkit.checking.races.results import Change, Changes, Gap, Judgement, Span
from waitkit.checking.races.verdicts import Judge, line_of
from waitkit.isa.barriers import is_barrier_operation
from waitkit.isa.counters import Counter
from waitkit.program.model import Function

# With more effort a larger graph would only pass the budget, and an unknown address in a large one seldom gets known.
_MOST_NODES_TO_REFINE = {False: 300, True: 80}
_LONGEST_PERIOD = 30
_MOST_VIEWS = 8  # a search over policies judges thousands of outputs
_LDS_TEXT = r"\bds_|\blds\b|_lds_|tensor_|s_barrier"


class LdsProof:
    """`function` has its subroutines inlined. `workgroup` is a size or a shape, and overrides what it declares.

    Every method takes the function to judge, by default this one. If that differs only by its waits, as the outputs of
    two policies do, the addresses are not followed again.
    """

    def __init__(self, function: Function, workgroup: int | Shape | None = None) -> None:
        self.function = function
        self.uses = lds_uses(function) if function.blocks else {}
        self._given = workgroup
        self._addresses: dict[Effort, Addresses | Unfollowed] = {}
        self._views: dict[Function, tuple[LdsProof, Events]] = {}

    def judge(self, function: Function | None = None, changes: Changes | None = None) -> Judgement:
        """The races and gaps, with `changes` tried at sites of the judged function."""
        proof, events = self._view(function)
        unseen = tuple(proof._unseen(events))
        if not proof.uses or not self.function.is_kernel or "call" in self.function.traits:
            return Judgement(gaps=unseen)
        judgement = proof._judged(events, changes or {})[0]
        return judgement._replace(gaps=judgement.gaps + unseen)

    def is_proved(self, function: Function | None = None, changes: Changes | None = None) -> bool:
        """Whether `judge` would find neither a race nor a gap. It is quicker, as it looks for no witness or fix."""
        proof, events = self._view(function)
        if any(proof._unseen(events)):
            return False
        for effort in (QUICK, THOROUGH) if proof.uses else ():
            try:
                addresses = proof._followed(effort)
                if not Ordering(addresses, events, changes or {}).solve():
                    return not addresses.multicasts
            except Unfollowed:
                continue
        return not proof.uses

    @cached_property
    def is_in_step(self) -> bool:
        """Whether all waves of a workgroup run each barrier instruction together."""
        try:
            paths = self._followed(QUICK).paths
        except Unfollowed:
            return False
        blocks, all_waves = self.function.blocks, paths.machine.all_waves
        parted = {node.block for node in paths.nodes if node.waves != all_waves}
        has_barrier = (is_barrier_operation(own.opcode) for block in parted for own in blocks[block].instructions)
        return paths.is_complete and not paths.machine.workgroup.is_guessed and not any(has_barrier)

    def protected_by(self, site: Site, function: Function | None = None) -> Judgement:
        """What goes wrong in LDS without a wait or an `s_barrier`. For a split barrier, pass both halves to `judge`."""
        return self.judge(function, {site: Change(removes=True)})

    def weakest_count(self, site: Site, counter: Counter, function: Function | None = None) -> int | None:
        """The highest count on a counter with which a wait still proves LDS free of races.

        That is the counter's limit if LDS needs no wait on it there, and None if the function is not proved as it is.
        """
        judged = function or self.function
        counts = judged.blocks[site.block].instructions[site.position].wait or {}
        if not self.is_proved(function):
            return None
        limit = judged.target.limits[counter]
        others = {other: count for other, count in counts.items() if other != counter}
        enough, too_high = counts.get(counter, limit), limit + 1
        trial = limit
        while too_high - enough > 1:
            tried = others if trial == limit else others | {counter: trial}
            if self.is_proved(function, {site: Change(tried, removes=True)}):
                enough = trial
            else:
                too_high = trial
            trial = (enough + too_high) // 2
        return enough

    def may_overlap(self, first_line: int, second_line: int) -> bool:
        """False only if both lines access LDS, and never the same byte: in no two waves and on no two trips."""
        lines = {site: line_of(self.function, site) for site in self.uses}
        if not self.function.is_kernel or not {first_line, second_line} <= set(lines.values()):
            return True
        for effort in (QUICK, THOROUGH):
            try:
                addresses = self._followed(effort)
            except Unfollowed:
                continue
            first, second = (
                [access for access in addresses.accesses if lines[access.site] == line]
                for line in (first_line, second_line)
            )
            if not any(addresses.share_bytes(ours, theirs) for ours in first for theirs in second):
                return False
        return True

    def timeline(self, function: Function | None = None) -> list[Span]:
        """The accesses and barriers of each wave on one path: that of the first race, or else one through each loop."""
        proof, events = self._view(function)
        if not proof.uses or not self.function.is_kernel:
            return []
        _, addresses, route = proof._judged(events, {})
        if addresses is None:
            return []
        ordering, route = Ordering(addresses, events, {}), route or addresses.paths.tour()
        return [span for wave in range(addresses.wave_count) for span in _spans(ordering, route, wave)]

    def _view(self, function: Function | None) -> tuple[LdsProof, Events]:
        function = function or self.function
        if function not in self._views:
            if len(self._views) >= _MOST_VIEWS:
                self._views.clear()
            moved = moved_sites(self.function, function) if self.uses else {}
            if moved is None:
                self._views[function] = LdsProof(function, self._given)._view(None)
            else:
                self._views[function] = self, Events(function, self.uses, moved, self._leading)
        return self._views[function]

    @cached_property
    def _leading(self) -> set[int]:
        """The blocks that lead to an access or a barrier. Past them a wave might as well have ended."""
        blocks = self.function.blocks if self.uses else ()
        barriers = {opcode.name for opcode in self.function.opcodes if "BARRIER" in opcode.name}
        waiting = (
            index
            for index, block in enumerate(blocks)
            if any(own.opcode.name in barriers for own in block.instructions)
        )
        return leading_to(self.function, {*(site.block for site in self.uses), *waiting}) if blocks else set()

    @cached_property
    def _slice(self) -> Slice:
        return Slice(
            Control(cut_after(self.function, self._leading)),
            {site: use.probes or (ZERO,) for site, use in self.uses.items()},
        )

    @property
    def _period(self) -> int:
        """After how many trips the remainders repeat that the first try has met, together with a counter's parity."""
        quick = self._addresses.get(QUICK._replace(divides=False)) or self._addresses.get(QUICK)
        divisors = quick.paths.machine.values.divisors if isinstance(quick, Addresses) else ()
        return period if divisors and (period := lcm(2, *divisors)) <= _LONGEST_PERIOD else 0

    def _followed(self, effort: Effort) -> Addresses:
        if effort not in self._addresses:
            try:
                period = self._period if effort.keeps_facts else 0
                paths = Paths(self._slice, workgroup_of(self.function, self._given), effort._replace(period=period))
                self._addresses[effort] = addresses = Addresses(paths, self.uses)
                if paths.is_complete:
                    self._addresses[effort._replace(divides=True)] = addresses
                    self._addresses.setdefault(effort._replace(divides=False), addresses)
            except Unfollowed as stop:
                self._addresses[effort] = stop
        if isinstance(found := self._addresses[effort], Unfollowed):
            raise found
        return found

    def _judged(self, events: Events, changes: Changes) -> tuple[Judgement, Addresses | None, list[int] | None]:
        """Most kernels are decided with little effort. The rest get more, and keep the better of the two answers."""
        attempts = []
        for effort in (QUICK, THOROUGH):
            # A gap that shows while waves stay together at unknown branches spares the work of parting them.
            judgement, addresses, _ = attempt = self._attempt(effort._replace(divides=False), events, changes)
            if addresses and not addresses.paths.is_complete and (judgement.races or not judgement.gaps):
                judgement, addresses, _ = attempt = self._attempt(effort, events, changes)
            attempts.append(attempt)
            if all(gap.kind in ("workgroup", "synchronisation", "budget") for gap in judgement.gaps):
                break
            is_address = any(gap.kind == "address" for gap in judgement.gaps)
            if addresses and len(addresses.paths.nodes) > _MOST_NODES_TO_REFINE[is_address and not self._period]:
                break
        return max(reversed(attempts), key=lambda attempt: (bool(attempt[0].races), attempt[1] is not None))

    def _attempt(
        self, effort: Effort, events: Events, changes: Changes
    ) -> tuple[Judgement, Addresses | None, list[int] | None]:
        addresses = None
        try:
            addresses = self._followed(effort)
            judge = Judge(addresses, events, changes)
            judgement = judge.judgement()
        except Unfollowed as stop:
            line = line_of(events.function, stop.site if addresses else events.moved(stop.site))
            gap = Gap("budget" if stop.is_budget else "unfollowed", line, f"races in LDS, as {stop.cause}")
            return Judgement(gaps=(gap,)), None, None
        if addresses.multicasts:
            line = line_of(events.function, events.moved(min(addresses.multicasts)))
            gap = Gap("synchronisation", line, "what a copy writes to the LDS of other workgroups")
            judgement = judgement._replace(gaps=(*judgement.gaps, gap))
        return judgement, addresses, judge.route

    def _unseen(self, events: Events) -> Iterator[Gap]:
        """The gaps of LDS accesses that are not in the function's own instructions, or not in a known workgroup."""
        function = events.function
        if self.uses and not function.is_kernel:
            line = line_of(function, events.moved(min(self.uses)))
            yield Gap("call", line, "this function is no kernel, so what other waves do to LDS meanwhile is not known")
        elif "call" in function.traits and (self.uses or (function.is_kernel and exposes_lds(function))):
            line = next((line for _, line, call in function.walk() if "call" in call.opcode.traits), function.line)
            yield Gap("call", line, "the LDS accesses and barriers of a callee")
        if any(opcode.name.startswith(("INLINEASM", "CLUSTER_LOAD_ASYNC")) for opcode in function.opcodes):
            for _, line, instruction in function.walk():
                if operands.inline_assembly_mentions(instruction, _LDS_TEXT):
                    yield Gap("unfollowed", line, "the LDS accesses and barriers of inline assembly")
                elif instruction.opcode.name.startswith("CLUSTER_LOAD_ASYNC"):
                    yield Gap("synchronisation", line, "what a copy writes to the LDS of other workgroups")


def _spans(ordering: Ordering, route: list[int], wave: int) -> Iterator[Span]:
    history, function = History(ordering, route, wave), ordering.events.function
    for flight in history.flights:
        _, kind, footprint = ordering.addresses.accesses[flight.token]
        if runs := footprint.runs(wave):
            time, _, site, _, _, phase = flight.issue
            line = line_of(function, site)
            yield Span(wave, line, kind, time, flight.end.time, phase, flight.trip, runs, not footprint.doubt)
    barriers = [moment for moment in history.moments if moment.event.action in ("signal", "pass")]
    for index in range(0, len(barriers) - 1, 2):
        signal, passing = barriers[index : index + 2]
        trip = sum(earlier.site == signal.site for earlier in barriers[:index:2])
        yield Span(
            wave, line_of(function, signal.site), "barrier", signal.time, passing.time, signal.passed, trip, (), True
        )
