"""The edits to assembly: for each wait that stalls, the best one that is proved, and the barriers that can go."""

from collections import Counter
from collections.abc import Iterator, Sequence

from waitkit.analysis.outstanding import Pending, streams_of
from waitkit.analysis.walks import Site
from waitkit.isa import waits
from waitkit.isa.counters import ASYNC, BVH, DS, KM, LOAD, SAMPLE, TENSOR
from waitkit.program.instruction import Instruction
from waitkit.studies.advice.arms import can_pad, uneven_arms
from waitkit.studies.advice.fences import Role, observers_of, role_of
from waitkit.studies.advice.kernel import Kernel, Kind, Proposal, Stalling, before_leaders
from waitkit.studies.advice.patches import Addition, Patch, patched
from waitkit.studies.advice.proof import Prover

# The others count stores, which only fences wait for, or guard the sources of an instruction.
_EDITED_COUNTERS = (LOAD, SAMPLE, BVH, DS, KM, ASYNC, TENSOR)
_MOST_BARRIERS = 8


def edits(kernel: Kernel, prover: Prover) -> Iterator[Proposal]:
    for stalling in kernel.stalling:
        if stalling.counter in _EDITED_COUNTERS and (best := _WaitEdits(kernel, prover, stalling).best()):
            yield best
    yield from _needless_barriers(kernel, prover)


class _WaitEdits:
    def __init__(self, kernel: Kernel, prover: Prover, stalling: Stalling) -> None:
        self._kernel = kernel
        self._prover = prover
        self._stalling = stalling
        self._site, self._wait, self._counter, self._row = stalling
        self._retired = kernel.outstanding.retired_by(self._site, self._counter)
        self._old = kernel.spelled(self._counter, self._row.count)

    def best(self) -> Proposal | None:
        """Return the proved edit that saves most. A larger edit must save more than a smaller one, by a margin."""
        best, least = None, self._kernel.least_saving
        for proposal in (*self._weakest(), *self._padded(), *self._later()):
            is_better = proposal.saved_cycles >= least + (best.saved_cycles if best else 0.0)
            if is_better and proposal.patch and self._prover.proves(proposal.patch):
                best = proposal
        return best

    def _with_count(self, count: int | None) -> Patch:
        wait = self._kernel.with_count(self._wait, self._counter, count)
        return Patch({self._row.line: wait or self._prover.vacancy(self._site)})

    def _proposal(self, kind: Kind, patch: Patch, action: str, reason: str, cause: Site | None) -> Proposal:
        producer = cause and self._kernel.line_at(cause)
        return Proposal(kind, self._row.line, action, reason, self._kernel.saving(patch), producer, patch)

    def _weakest(self) -> Iterator[Proposal]:
        kernel, enough = self._kernel, self._row.count
        if not self._retired or (kernel.first_user(self._stalling) and self._row.weakest == enough):
            return
        if self._prover.is_plausible(patch := self._with_count(None)):
            action = f"delete {kernel.quoted(self._wait)}"
            if len(self._wait.wait or ()) > 1:
                action = f"take {self._old} out of {kernel.quoted(self._wait)}"
            if (left := patch.replaced[self._row.line]) and left.wait is None:
                action = f"replace {kernel.quoted(self._wait)} with {kernel.quoted(left)}, for its wait state"
            yield self._proposal("needless-wait", patch, action, self._spares(self._retired), self._retired[0].site)
            return
        too_high = max(pending.younger for pending in self._retired) + 1
        trial = enough + 1
        while trial < too_high:
            if self._prover.is_plausible(self._with_count(trial)):
                enough = trial
            else:
                too_high = trial
            trial = (enough + too_high + 1) // 2
        if spared := [pending for pending in self._retired if not pending.is_retired_by(enough)]:
            action = f"weaken {self._old} to {kernel.spelled(self._counter, enough)}"
            yield self._proposal("weaker-count", self._with_count(enough), action, self._spares(spared), spared[0].site)

    def _spares(self, spared: list[Pending]) -> str:
        sites = {pending.site for pending in spared}
        reason = f"it drains {self._kernel.named(sites)}, which nothing needs before a later wait"
        if any("writes-lds" in self._kernel.at(site).opcode.traits for site in sites):
            reason += "; no access to LDS in between overlaps the bytes that are being copied"
        return reason

    def _padded(self) -> Iterator[Proposal]:
        kernel = self._kernel
        if not (can_pad(kernel, self._stalling) and (arms := uneven_arms(kernel, self._stalling))):
            return
        padding = arms.padding(kernel, kernel.program.syntax.build("BUFFER_INV", (), kernel.function.target))
        count = self._row.count + arms.missing
        patch = self._mended(self._with_count(count)._replace(added=padding))
        if patch:
            places = ", ".join(
                place if times == 1 else f"{times} times {place}"
                for place, times in Counter(map(kernel.place_of, padding)).items()
            )
            action = (
                f"add `buffer_inv` {places}, to count for the arm with fewer loads, and "
                f"weaken {self._old} to {kernel.spelled(LOAD, count)}"
            )
            if later := patch.added[len(padding) :]:
                action += f", with {self._listed(later)}"
            yield self._proposal("uneven-arms", patch, action, arms.reason(kernel, self._stalling), arms.loads[0])

    def _later(self) -> Iterator[Proposal]:
        """Wait at each first use instead, or wait once, at the first use. Either way no observer is passed."""
        if not self._retired:
            return
        gone, stop = self._with_count(None), self._first_observer()
        at_uses = self._mended(gone)
        first_use = min((self._position(addition) for addition in at_uses.added), default=stop) if at_uses else stop
        choices = [self._moved_to(min(first_use, stop)), at_uses, self._moved_to(stop) if first_use < stop else None]
        for patch in choices:
            if patch and patch.added and not self._is_unmoved(patch):
                action = f"replace {self._old} with {self._listed(patch.added)}"
                if [addition.instruction.wait for addition in patch.added] == [{self._counter: self._row.count}]:
                    action = f"move {self._old} to just {self._kernel.place_of(patch.added[0])}"
                reason = f"it drains {self._kernel.named(pending.site for pending in self._retired)} sooner than needed"
                yield self._proposal("later-wait", patch, action, reason, self._retired[0].site)

    def _is_unmoved(self, patch: Patch) -> bool:
        """Whether a new wait directly follows the old one's place, and is as strong."""
        return any(
            self._position(addition) == self._site[1] + 1
            and (addition.instruction.wait or {}).get(self._counter, self._row.count + 1) <= self._row.count
            for addition in patch.added
        )

    def _position(self, addition: Addition) -> int:
        """Return where in the wait's block an addition stands. One that is not ahead of it counts as at the end."""
        index, position = self._kernel.site_of.get(addition.before or 0, (-1, 0))
        is_ahead = index == self._site[0] and position > self._site[1]
        return position if is_ahead else len(self._kernel.function.blocks[self._site[0]].lines)

    def _first_observer(self) -> int:
        """Return the position in the block that the wait may not pass."""
        producers = [self._kernel.at(pending.site) for pending in self._retired]
        stops: set[Role] = {"barrier", *(role for producer in producers for role in observers_of(producer))}
        if any(role_of(producer) == "copy" for producer in producers):
            stops.add("lds")
        instructions = self._kernel.function.blocks[self._site[0]].instructions
        for position in range(self._site[1] + 1, len(instructions)):
            if role_of(instructions[position]) in stops or "terminator" in instructions[position].opcode.traits:
                return position
        return len(instructions)

    def _moved_to(self, goal: int) -> Patch | None:
        kernel, (index, start) = self._kernel, self._site
        block, streams = kernel.function.blocks[index], {pending.stream for pending in self._retired}
        goal = before_leaders(block, goal)
        if goal <= start + 1:
            return None

        def is_younger(instruction: Instruction) -> bool:
            return streams <= set(streams_of(instruction, kernel.function))

        # A count leaves as many more in flight as were issued on the way, if they finish in order.
        is_in_order = "scalar" not in streams
        count = self._row.count + is_in_order * sum(map(is_younger, block.instructions[start + 1 : goal]))
        before = block.lines[goal] if goal < len(block.lines) else None
        moved = Addition(index, before, kernel.new_wait(self._counter, count))
        return self._mended(self._with_count(None)._replace(added=[moved]))

    def _mended(self, patch: Patch) -> Patch | None:
        mending = self._kernel.mending(patched(self._kernel.function, patch))
        is_placed = all(addition.before is None or addition.before > 0 for addition in mending.added)
        return patch.then(mending) if is_placed else None

    def _listed(self, additions: Sequence[Addition]) -> str:
        """Name every wait, however many there are: an edit that is made by hand is not safe in part."""
        kernel = self._kernel
        parts = [
            f"{waits.spell(addition.instruction.wait or {}, kernel.function.target)} {kernel.place_of(addition)}"
            for addition in sorted(additions, key=self._position)
        ]
        return ", ".join(parts)


def _needless_barriers(kernel: Kernel, prover: Prover) -> Iterator[Proposal]:
    # Some processors drain every counter at a barrier, so that it is a wait as well.
    if kernel.function.target.has("auto-waitcnt-before-barrier"):
        return
    spent = kernel.modelled.breakdown.cycles
    barriers = [site for site in spent if role_of(kernel.at(site)) == "barrier"]
    for site in sorted(barriers, key=lambda site: -spent[site])[:_MOST_BARRIERS]:
        line = kernel.line_at(site)
        patch = Patch({line: prover.vacancy(site)})
        saving = kernel.saving(patch) if prover.keeps_fences(patch) else 0.0
        if saving >= kernel.least_saving and prover.proves(patch):
            action = "replace `s_barrier` with `s_nop 0`" if patch.replaced[line] else "delete `s_barrier`"
            reason = "LDS is free of races without it, and it parts no store to memory from another access"
            yield Proposal("needless-barrier", line, action, reason, saving, None, patch)
