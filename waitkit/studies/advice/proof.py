"""The proof of an edit: the whole check finds the new code safe, and no fence of the old code is lost."""

from functools import cached_property

from waitkit.analysis.outstanding import Outstanding
from waitkit.analysis.wait_states.function import WaitStates
from waitkit.analysis.wait_states.graph import Site as HazardSite
from waitkit.analysis.walks import Site
from waitkit.checking.races.cache import proof_of
from waitkit.checking.races.proof import LdsProof
from waitkit.checking.verify import CheckResult, verify
from waitkit.insertion.assembly.distances import check_distances
from waitkit.insertion.assembly.spans import joined_lines
from waitkit.insertion.edits import Draft
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function, Resources
from waitkit.studies.advice.fences import Order
from waitkit.studies.advice.kernel import Kernel
from waitkit.studies.advice.patches import Patch, drafted, patched
from waitkit.support.errors import WaitkitError
from waitkit.support.text import listed

NO_CHANGE = Patch({})


class Prover:
    """Proves patches of one kernel of assembly, which calls nothing.

    `declared` is what the kernel says of its launch. The user may have set another workgroup size for the model, but
    the edited text still declares this one, so an edit must hold for both.
    """

    def __init__(self, kernel: Kernel, declared: Resources) -> None:
        self._kernel = kernel
        self._function = kernel.function
        self._declared = declared
        self._lds = proof_of(kernel.function)

    @cached_property
    def _lds_as_declared(self) -> LdsProof | None:
        """The proof for the declared workgroup, if that is another one and the kernel is right for it."""
        if self._declared == self._function.resources or not self._declared.workgroup_size:
            return None
        function = self._function.replace(resources=self._declared)
        proof = proof_of(function)
        return proof if proof.is_proved(function) else None

    @property
    def rests_on_set_size(self) -> bool:
        """Whether edits are proved for the workgroup that the user has set, and for none that the kernel declares."""
        return self._declared != self._function.resources and self._lds_as_declared is None

    @cached_property
    def doubt(self) -> str:
        """Why the kernel is not proved as it is, or nothing if it is. Behind a gap or a warning, no edit can be."""
        checked, reported = self._as_written, self._kernel.program.source_map.reported_line
        if finding := next(iter((*checked.errors, *checked.warnings)), None):
            return (
                f"it is {checked.verdict} as it stands ({finding.rule} on line {reported(finding.line)}); see `check`"
            )
        if checked.gaps:
            return f"it is not proved as it stands (gaps: {listed(gap.kind for gap in checked.gaps)}); see `check`"
        return "" if self._lds.is_proved(self._function) else "its LDS is proved only under an assumption; see `check`"

    def is_plausible(self, patch: Patch) -> bool:
        """Whether a patch passes the quick parts of the proof, which are enough to steer a search."""
        function = patched(self._function, patch)
        return not self._kernel.errors(function) and self.keeps_fences(patch) and self._has_no_race(function)

    def proves(self, patch: Patch, after: Patch = NO_CHANGE) -> bool:
        """Whether a patch is right, on the kernel with the patches `after` made."""
        whole = after.then(patch)
        if not (self._fits(whole) and self.keeps_fences(patch, after)):
            return False
        function = patched(self._function, whole)
        # The check would also search for the witness of a race, and lets some doubts about LDS pass as its basis.
        if not self._has_no_race(function):
            return False
        checked = self._checked(function)
        return checked.safe and _notes(checked) <= _notes(self._as_written)

    def shows_race(self, patch: Patch) -> bool:
        return bool(self._lds.judge(patched(self._function, patch)).races)

    def vacancy(self, site: Site) -> Instruction | None:
        """Return what must stand in place of a deleted instruction, which may have served as a wait state."""
        if not self._wait_states.needs(HazardSite(*site)):
            return None
        return self._kernel.program.syntax.build("S_NOP", (0,), self._function.target)

    def keeps_fences(self, patch: Patch, after: Patch = NO_CHANGE) -> bool:
        """A patch weakens or deletes one instruction. What it adds only waits more, so that is put in first."""
        ((line, new),) = patch.replaced.items()
        stronger = patched(self._function, after.then(patch._replace(replaced={})))
        outstanding = Outstanding(stronger) if after.replaced or patch.added else self._kernel.outstanding
        index = self._kernel.site_of[line][0]
        site = index, stronger.blocks[index].lines.index(line)
        old = stronger.blocks[index].instructions[site[1]]
        if old.wait is None:
            return not Order(stronger, self._is_in_step).barrier_orders_memory(site, outstanding)
        counts = (new and new.wait) or {}
        exposed = []
        for counter in (counter for counter, count in old.wait.items() if counts.get(counter) != count):
            for pending in outstanding.before(site, counter):
                block, position = stronger.blocks[pending.site[0]], pending.site[1]
                instruction = block.instructions[position]
                if instruction.opcode.family == "flat":
                    return False  # Its author may know where it goes, and so in which order it finishes.
                is_still_retired = counter in counts and pending.is_retired_by(counts[counter])
                if pending.is_retired_by(old.wait[counter]) and not is_still_retired and block.lines[position] > 0:
                    exposed.append((instruction, pending))
        return Order(patched(self._function, after.then(patch)), self._is_in_step).keeps(exposed, site)

    def _has_no_race(self, function: Function) -> bool:
        if not self._lds.is_proved(function):
            return False
        as_declared = self._lds_as_declared
        return as_declared is None or as_declared.is_proved(function.replace(resources=self._declared))

    def _is_in_step(self) -> bool:
        return self._lds.is_in_step and (self._lds_as_declared is None or self._lds_as_declared.is_in_step)

    def _fits(self, patch: Patch) -> bool:
        """Whether clauses stay whole, and addresses that count bytes stay right."""
        program, draft = self._kernel.program, drafted(self._function, patch)
        if not self._joined.isdisjoint([*patch.replaced, *draft.lines_before_new()]):
            return False
        try:
            check_distances(program, [draft if own is self._function else Draft(own) for own in program.functions])
        except WaitkitError:
            return False
        return True

    def _checked(self, function: Function) -> CheckResult:
        return verify(self._kernel.program.replace(functions=[function]), self._kernel.effects)

    @cached_property
    def _as_written(self) -> CheckResult:
        return self._checked(self._function)

    @cached_property
    def _joined(self) -> set[int]:
        return joined_lines(self._function)

    @cached_property
    def _wait_states(self) -> WaitStates:
        return WaitStates(self._function, self._kernel.effects.wait_state_classes(self._function.target))


def _notes(checked: CheckResult) -> set[str]:
    """A note leaves the verdict alone, but an edit must not add one. Its sentence has the number of places."""
    return {note.sentence.template for note in checked.notes}
