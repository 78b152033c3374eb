"""One function under one treatment and one set of assumptions."""

from __future__ import annotations

from typing import Literal, NamedTuple

from waitkit.analysis.walks import reachable
from waitkit.api.check import check
from waitkit.api.cycles import Cycles
from waitkit.api.run import Run, as_written, insert
from waitkit.insertion.policy.policy import Policy
from waitkit.program.model import Program
from waitkit.studies.measures import measure
from waitkit.timing.assumptions import Assumptions

# What becomes of the waits that assembly already has. The pass always runs on MIR.
Mode = Literal["as written", "add missing waits", "derive waits again"]


class Treatment(NamedTuple):
    policy: Policy
    mode: Mode = "add missing waits"

    def applying_to(self, program: Program) -> Treatment:
        return self if program.format == "asm" else Treatment(self.policy)

    def run(self, program: Program) -> Run:
        if self.mode == "as written":
            return as_written(program)
        return insert(program, self.policy, rederive=self.mode == "derive waits again")

    @property
    def name(self) -> str:
        if self.mode == "as written":
            return self.mode
        return self.policy.name + (", waits derived again" if self.mode == "derive waits again" else "")


def narrowed(program: Program, function: str) -> Program:
    """A function and those that it calls, so that a change costs the same in a file of thousands."""
    by_name = {defined.name: defined for defined in program.functions}

    def callees(caller: str) -> list[str]:
        return [name for name in by_name[caller].calls.values() if name and name in by_name]

    return program.select(*reachable([function], callees))


class Outcome:
    def __init__(self, program: Program, function: str, treatment: Treatment, assumptions: Assumptions) -> None:
        self.function = function
        self.treatment = treatment
        self.run = treatment.run(program)
        self.cycles = Cycles(self.run, assumptions, function)
        self.check = check(self.run, function=function)
        self.estimate, self.checked = self.cycles.estimates[0], self.check.reports[0].checked
        self.measure = measure(self.estimate, self.checked)
