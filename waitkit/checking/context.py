"""What every check of one function starts from."""

from collections.abc import Sequence
from typing import cast

from waitkit.checking import rules
from waitkit.checking.assumptions import under
from waitkit.checking.block_effects import Effects, Steps
from waitkit.checking.function_scan import Survey
from waitkit.checking.interpretations import as_executed
from waitkit.checking.lds_verdict import LdsVerdict
from waitkit.checking.solver import Proof
from waitkit.isa.counters import Counter
from waitkit.program.model import Function, Program


class FunctionContext:
    """A function as it executes, the scan of its rare instructions, and the proof of what is in flight in it."""

    def __init__(
        self,
        program: Program,
        function: Function,
        effects: Effects,
        assumes_fixes: bool = True,
        lds: LdsVerdict | None = None,
    ) -> None:
        """`lds` spares the race proof, where its verdict is already known."""
        self.program = program
        self.effects = effects
        self.as_written = function
        self.function, self.survey = as_executed(under(program.assumptions, function), program.format == "asm")
        self.steps = Steps(self.function, self.survey, effects)
        # Code that no branch reaches may be a further entry, so it is proved as if it started with nothing in flight.
        roots = [0, *self.survey.unreached]
        from_caller = not function.is_kernel and "naked" not in function.attributes
        self.lds = lds or _lds_verdict(program, self.function, self.survey)
        self.proof = Proof(
            self.steps, roots, from_caller, assumes_fixes, rules.LDS_GUESSES if self.lds.is_decided else ()
        )
        # Findings come from this proof, whose blocks may be copies of those in `originals`.
        self.narrowed, self.originals = self.proof, cast(Sequence[int], range(len(self.function.blocks)))
        if self._may_err_on_dead_paths():
            self._rule_out_paths(assumes_fixes)

    def _may_err_on_dead_paths(self) -> bool:
        # The gap `flat-to-lds` compares two proofs over all paths.
        if not self.survey.is_assembly or (self.survey.has_flat and not self.survey.flat_reaches_lds):
            return False
        return bool(_errors(self.proof, self.originals)) and any(len(b.successors) > 1 for b in self.function.blocks)

    def _rule_out_paths(self, assumes_fixes: bool) -> None:
        from waitkit.checking.feasible import on_paths_that_run

        proof = self.proof
        unaided = Proof(self.steps, proof.roots, proof.from_caller, False, proof.ignored) if assumes_fixes else proof
        unrolled = on_paths_that_run(self.steps, unaided, assumes_fixes)
        if unrolled:
            # A wait that the first proof imagined for an error must not close a gap if that error is gone.
            self.proof, (self.narrowed, self.originals) = unaided, unrolled


def _errors(proof: Proof, originals: Sequence[int]) -> set[tuple[int, int, Counter]]:
    errors = (violation for violation in proof.violations if violation.demand.rule.severity == "error")
    return {(originals[error.node[0]], error.position, error.queue.counter) for error in errors}


def _lds_verdict(program: Program, function: Function, survey: Survey) -> LdsVerdict:
    if not survey.may_use_lds:
        return LdsVerdict()
    from waitkit.checking.races.reporting import judged

    return judged(program, function)
