"""The pass on a whole program."""

from __future__ import annotations

from collections.abc import Callable, Collection
from copy import copy
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING

from waitkit.analysis.inlining import linked
from waitkit.formats.mir.syntax import MirSyntax
from waitkit.insertion.edits import Draft, Tag
from waitkit.insertion.output import Layout, Numbering, output_function
from waitkit.insertion.policy.options import ASSUMED
from waitkit.insertion.policy.policy import Policy
from waitkit.insertion.waitcnt.config import PassConfig, attributes_of
from waitkit.insertion.waitcnt.fixpoint import insert_waits
from waitkit.insertion.waitcnt.instr_info import InstrInfos
from waitkit.insertion.waitcnt.lds_plan import NO_PLAN, LdsPlan
from waitkit.insertion.waitcnt.llvm_gaps import ALL_GAPS, Gap, may_show_a_gap
from waitkit.insertion.waitcnt.rules import RULES
from waitkit.program.model import Function, Program
from waitkit.support.errors import WaitkitError
from waitkit.support.progress import long_call, tracked

if TYPE_CHECKING:
    from waitkit.insertion.record.recorder import Recorder
    from waitkit.insertion.scheduling.apply import Schedule
    from waitkit.insertion.user_rules.asking import OwnRules


class Rewrite:
    """The pass has run when this is made. Its text, its Program and its record are built on first use.

    `source` is the text that the pass edited, which for macros or a disassembly is their listing, and under a policy
    that moves instructions is the input in its new order.
    With `adds=False` the pass only explains, and the output is the input. With `trims`, assembly loses the padding
    that nothing needs. `schedule` is that of an earlier run on the same input.
    """

    def __init__(
        self,
        source: Program,
        policy: Policy,
        *,
        adds: bool = True,
        trims: bool = False,
        lds: LdsPlan = NO_PLAN,
        schedule: Schedule | None = None,
    ) -> None:
        self.lds = lds
        self._input = source
        self.policy = policy
        is_symbolic = source.format == "mir" and policy.options.immediates == "symbolic"
        self._syntax = MirSyntax(symbolic=True) if is_symbolic else source.syntax
        self._infos: dict[tuple[object, ...], InstrInfos] = {}
        self.schedule = schedule or (_schedule(source, policy) if adds else None)
        self._functions = self.schedule.functions if self.schedule else source.functions
        self.linked = linked(source)
        self._own_rules = _own_rules(policy)
        self._recorders: list[Recorder] | None = None
        self._recorded_alone: dict[int, Recorder] = {}
        self.adds = adds
        self._trims = trims
        self.drafts = self._run(None) if adds else [Draft(function) for function in source.functions]

    @property
    def source(self) -> Program:
        return self.schedule.program if self.schedule else self._input

    def replanned(self, lds: LdsPlan) -> Rewrite:
        """Return another run on the same input, which is told more about LDS."""
        return Rewrite(self._input, self.policy, trims=self._trims, lds=lds, schedule=self.schedule)

    def infos(self, function: Function, closable: frozenset[Gap] | None = None) -> InstrInfos:
        """Return the pass's view of a function's instructions.

        `closable` is for the runs that name gaps: only those gaps are closed, and the user's rules are left out.
        """
        is_assembly = self._input.format == "asm"
        attributes = attributes_of(function, is_assembly)
        key = function.target, attributes, closable
        if key not in self._infos:
            own = self._own_rules.rules if self._own_rules else []
            gaps, rules = (ALL_GAPS, (*RULES, *own)) if closable is None else (closable, RULES)
            config = PassConfig(
                self.policy.options, function.target, self._syntax, is_assembly, attributes, gaps, self.lds
            )
            self._infos[key] = InstrInfos(config, rules)
        return self._infos[key]

    def forget(self) -> None:
        """Free what can be worked out again. A user's rule need not answer twice alike, so its answers stay."""
        self._recorded_alone.clear()
        if not self._own_rules:
            self._infos.clear()

    def _new_recorders(self) -> list[Recorder]:
        from waitkit.insertion.record.recorder import Recorder

        return [Recorder(self.infos(function)) for function in self._functions]

    @long_call
    def _run(self, recorders: list[Recorder] | None) -> list[Draft]:
        drafts = self._insert(self.infos, recorders, {})
        if recorders and self.policy.options.close_rare_gaps:
            self._name_gaps(drafts, recorders)
        if self._input.format == "asm":
            from waitkit.insertion.assembly.padding import settle_padding

            settle_padding(self._input, drafts, self.infos, recorders, trims=self._trims)
        return drafts

    def _name_gaps(self, drafts: list[Draft], recorders: list[Recorder]) -> None:
        from waitkit.insertion.record.gap_record import name_gaps

        def rerun(closable: frozenset[Gap], indices: Collection[int]) -> dict[int, Draft]:
            others = {index: draft for index, draft in enumerate(drafts) if index not in indices}
            again = self._insert(partial(self.infos, closable=closable), None, others)
            return {index: again[index] for index in indices}

        suspects = {
            index: draft
            for index, draft in enumerate(drafts)
            if index in self.linked.members or may_show_a_gap(draft.function)
        }
        name_gaps(suspects, recorders, rerun, has_user_rules=bool(self.policy.rules))

    def _insert(
        self,
        infos_of: Callable[[Function], InstrInfos],
        recorders: list[Recorder] | None,
        known: dict[int, Draft],
    ) -> list[Draft]:
        try:
            if self.linked.members:
                from waitkit.insertion.assembly.subroutines import insert_across_calls

                known = known | insert_across_calls(self.linked, infos_of, recorders)
            return [
                known.get(index) or insert_waits(function, infos_of(function), recorders[index] if recorders else None)
                for index, function in enumerate(tracked(self._functions, "inserting"))
            ]
        except WaitkitError as error:
            line = self.source.source_map.input_line(error.line)
            if line and (generated := self.source.source_map.generated):
                cause = f"at line {line} of {generated}: {error.cause}"
                raise WaitkitError(cause, self.source.path) from error.__cause__
            raise WaitkitError(error.cause, self.source.path, line) from error.__cause__

    @property
    def recorders(self) -> list[Recorder]:
        """The record of each function. Recording is slow, so it takes a second run, which must match the first."""
        if self._recorders is None:
            recorders = self._new_recorders()
            if self._own_rules:
                self._own_rules.rewind()
            recorded = self._run(recorders)
            if self.adds:
                _assert_same_edits(self.drafts, recorded)
            self._recorders = recorders
        return self._recorders

    def recorder(self, index: int) -> Recorder:
        """Return the record of one function. In MIR, and without the user's rules, no other has to run for it."""
        if self._recorders is not None or self._input.format == "asm" or self._own_rules:
            return self.recorders[index]
        if index not in self._recorded_alone:
            alone = copy(self)
            alone._functions, alone.drafts = [self._functions[index]], [self.drafts[index]]
            (self._recorded_alone[index],) = alone.recorders
        return self._recorded_alone[index]

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.source, self.drafts, self._syntax)

    @cached_property
    @long_call
    def text(self) -> str:
        return self._layout.text()

    @cached_property
    def _numbering(self) -> Numbering:
        return self._layout.numbering()

    def output_line(self, function: int, tag: Tag) -> int:
        """Return the line in `text` of an instruction of the function with this index, or 0 if it is not there."""
        forward, _, new = self._numbering
        return forward[tag] if tag >= 0 else new[function].get(tag, 0)

    def source_line(self, output_line: int) -> int:
        """Return the line in `source` of a line of `text`, or for a new one that of the next old one."""
        _, backward, _ = self._numbering
        return next(filter(None, islice(backward, output_line, None)), 0)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """The declarations that the output rests on, those of an earlier run included. Assembly uses none."""
        is_mir = self._input.format == "mir"
        declared = [name for option, name in ASSUMED.items() if is_mir and getattr(self.policy.options, option)]
        return tuple(dict.fromkeys((*self._input.assumptions, *declared)))

    @property
    def marks_are_meta(self) -> bool:
        """In assembly a mark is a comment, whatever the policy's LLVM took it for."""
        return self.policy.options.marks_are_meta or self.source.format == "asm"

    @cached_property
    @long_call
    def program(self) -> Program:
        source = self.source
        forward, backward, new = self._numbering
        functions = [
            output_function(draft, forward, lines, source.source_map.reported_line, self.lds.proved)
            for draft, lines in zip(self.drafts, new, strict=True)
        ]
        return source.replace(
            lines=self._layout.lines(),
            functions=functions,
            syntax=self._syntax,
            source_map=source.source_map.derived(backward),
            measurements=source.measurements and {forward[line]: row for line, row in source.measurements.items()},
            marks_are_meta=self.marks_are_meta,
            unordered=None if source is self._input else self._input,
            assumptions=self.assumptions,
        )


def _own_rules(policy: Policy) -> OwnRules | None:
    if not policy.rules:
        return None
    from waitkit.insertion.user_rules.asking import OwnRules

    return OwnRules(policy.rules)


def _assert_same_edits(drafts: list[Draft], recorded: list[Draft]) -> None:
    """Fail if the recording run edited a function differently, since its causes would then be those of other waits."""
    for draft, twin in zip(drafts, recorded, strict=True):
        if not draft.has_same_code(twin):
            raise AssertionError(f"the recording run of the pass edited {draft.function.name} unlike the first run")


def _schedule(source: Program, policy: Policy) -> Schedule | None:
    """Return the moves that the policy makes in MIR. Assembly has its wait states already, so it keeps its order."""
    if source.format != "mir" or not (policy.options.sink_consumers or policy.options.hoist_loads):
        return None
    from waitkit.insertion.scheduling.apply import Schedule

    return Schedule(source, policy.options)


def rewrite(program: Program, policy: Policy, *, rederive: bool = False, lds: LdsPlan = NO_PLAN) -> Rewrite:
    """Run the pass once; `studies.lds.rewriting` does so with the race proof.

    With `rederive`, register waits are first taken out, as are the LDS waits of the kernels that `lds` calls proved,
    and needless padding goes at the end.
    """
    source = program.listing or program
    if rederive:
        from waitkit.insertion.assembly.rederive import without_register_waits

        source = without_register_waits(Rewrite(source, policy, adds=False, lds=lds))
    return Rewrite(source, policy, trims=rederive, lds=lds)
