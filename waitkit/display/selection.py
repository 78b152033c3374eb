"""Whatever a picture is asked of, narrowed to one function."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

from waitkit.api.check import Check
from waitkit.api.cycles import Cycles, ManyCycles
from waitkit.api.run import Run, as_written, run_of
from waitkit.checking.findings import Finding
from waitkit.checking.rules import SEVERITIES
from waitkit.checking.verify import CheckResult, verify
from waitkit.formats.inputs import resolve_one
from waitkit.insertion.record.rows import FunctionRows, WaitRow
from waitkit.program.model import Function
from waitkit.program.tally import tally
from waitkit.support.errors import WaitkitError
from waitkit.support.progress import tracked
from waitkit.support.text import counted
from waitkit.support.verdicts import SAFE, Verdict
from waitkit.timing.assumptions import assume
from waitkit.timing.estimate import Estimate
from waitkit.views.code.scene import Heading
from waitkit.views.code.words import clipped


class Subject:
    """One function of a Run, a Check, a Cycles, a Program or a file. Lines count in the text of `run`.

    Without a name, the function is the one that holds `line`, or else the one that a reviewer would open first.
    `check` is one of the same Run, which then need not be checked again.
    """

    def __init__(
        self,
        given: Any,
        function: str | None = None,
        line: int | None = None,
        *,
        is_checked: bool = True,
        check: Check | None = None,
    ) -> None:
        self._is_checked = is_checked  # if not, it shows no finding and no verdict
        self.check = given if isinstance(given, Check) else check
        self._severities = SEVERITIES if self.check is given else ("error", "warning") if check else ("error",)
        self.cycles = given if isinstance(given, Cycles) else None
        self.run = _run_behind(given)
        self.program = self.run.program
        if not self.program.functions:
            raise WaitkitError("there is no function to show", self.program.path)
        self._choice = ""
        if function is not None:
            self.function = self.program.function(function)
        elif line is not None:
            self.function = self._function_at(line)
        else:
            self.function, self._choice = self._default_function()
        self.index = self.program.functions.index(self.function)

    def number(self, line: int) -> int:
        """Return the number that a listing shows for a line: its input line, or 0 if the pass added it."""
        return self.program.source_map.input_line(line) or 0

    def _function_at(self, line: int) -> Function:
        for function in self.program.functions:
            numbers = [self.number(own) for block in function.blocks for own in (block.line, *block.lines)]
            if min(filter(None, (self.number(function.line), *numbers)), default=0) <= line <= max(numbers, default=0):
                return function
        raise WaitkitError("this line is in no function", self.program.path, line)

    def _default_function(self) -> tuple[Function, str]:
        functions = self.program.functions
        if len(functions) == 1:
            return functions[0], ""
        among = f"of {len(functions):,} functions"
        if self.check and (findings := self.check.reports[0].checked.findings):
            first = min(findings, key=lambda finding: finding.severity != "error")
            return self.program.function(first.function), f"the first {among} with a finding"
        if self.cycles:
            longest = max(tracked(self.cycles.estimates, "modelling"), key=lambda modelled: modelled.cycles)
            return self.program.function(longest.function.name), f"most cycles {among}"
        kernels = [function for function in functions if function.is_kernel]
        chosen = max(kernels or functions, key=lambda function: (tally(function).waits, tally(function).instructions))
        return chosen, f"the kernel with most waits, {among}" if kernels else f"most waits {among}"

    @cached_property
    def rows(self) -> FunctionRows:
        return FunctionRows(self.run.rewrite, self.index)

    @cached_property
    def waits(self) -> list[WaitRow]:
        return list(self.rows.waits())

    @cached_property
    def findings(self) -> list[Finding]:
        """Errors always, so that no picture of unsafe code looks fine; warnings only if a Check was given."""
        if not self._is_checked:
            return []
        own = [finding for finding in self._checked.findings if finding.function == self.function.name]
        return [finding for finding in own if finding.severity in self._severities]

    @cached_property
    def verdict(self) -> Verdict:
        return self._checked.verdict_of(self.function.name) if self._is_checked else SAFE

    @cached_property
    def _checked(self) -> CheckResult:
        """A result's own verdict, unless its lines count in another text, as those of macro assembly do."""
        if self.check and self.check.program and self.check.program.text == self.program.text:
            return self.check.reports[0].checked
        if self.cycles and self.cycles.program.text == self.program.text:
            return self.cycles.checked
        return verify(self.program.select(self.function.name))

    @cached_property
    def modelled(self) -> Cycles:
        """The Cycles that was given, or one under the default assumptions."""
        return self.cycles or Cycles(self.run, assume(), self.function.name)

    @cached_property
    def estimate(self) -> Estimate:
        for modelled in self.modelled.estimates:
            if modelled.function.name == self.function.name:
                return modelled
        raise WaitkitError(f"the cycles of {self.function.name!r} were not modelled", self.program.path)

    @property
    def policy(self) -> str:
        return name_of(self.run)

    @property
    def model(self) -> str:
        label, waves = self.estimate.machine.label(self.function.target.mcpu), self.estimate.occupancy.waves_per_simd
        caveats = [caveat.brief for caveat in self.modelled.caveats(self.function.name)]
        return ", ".join([*caveats, f"model {label}", f"{waves:g} wave{'s' * (waves != 1)} per SIMD"])

    def heading(self, *facts: str, policy: str | None = None, shows: str = "") -> Heading:
        """`shows` stands before the function's name in the title, as in "Waits along"."""
        counts = tally(self.function, self.program.marks_are_meta)
        details = (
            clipped(os.path.basename(self.program.path), 48),
            self.function.target.mcpu,
            clipped(policy or self.policy, 140),
            f"{counted(counts.waits, 'wait')} in {counted(counts.instructions, 'instruction')}",
            f"assuming {' and '.join(self.program.assumptions)}" if self.program.assumptions else "",
            *facts,
            self._choice,
        )
        return Heading(f"{shows} {self.function.name}".lstrip(), " · ".join(filter(None, details)))


def name_of(run: Run) -> str:
    return f"policy {run.policy.name}" if run.rewrite.adds else "as written"


def _run_behind(given: Any) -> Run:
    if isinstance(given, Check | Cycles) and given.program:
        return given.run or as_written(given.program)
    if isinstance(given, Check | ManyCycles):
        raise WaitkitError("this picture shows one program: give the check or cycles of one input, not of many")
    return run_of(resolve_one(given))
