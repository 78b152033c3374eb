"""One function under one treatment and one set of assumptions."""

from __future__ import annotations

from functools import cached_property
from typing import Literal, NamedTuple

from waitkit.analysis.walks import reachable
from waitkit.api.advise import Advice, advise_under
from waitkit.api.check import check
from waitkit.api.cycles import Cycles
from waitkit.api.run import Run, as_written, insert
from waitkit.display.annotate import Annotated, annotated
from waitkit.display.selection import Subject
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

    part = program.select(*reachable([function], callees))
    return program if len(part.functions) == len(program.functions) else part


class Treated:
    """The part of an outcome that no assumption of the model changes."""

    def __init__(self, program: Program, treatment: Treatment) -> None:
        self.treatment = treatment
        self.run = treatment.run(program)
        self.check = check(self.run)


class Outcome:
    def __init__(self, treated: Treated, function: str, assumptions: Assumptions) -> None:
        self.function = function
        self.treatment, self.run, self.check = treated.treatment, treated.run, treated.check
        self.cycles = Cycles(self.run, assumptions, function)
        self.estimate = self.cycles.estimates[0]
        self.measure = measure(self.estimate, self.check.reports[0].checked)
        self.subject = Subject(self.cycles, function, check=self.check)

    @cached_property
    def code(self) -> Annotated:
        return annotated(self.subject)

    @cached_property
    def advice(self) -> Advice:
        return advise_under(self.cycles.assumptions, self.run, None, None, None, {"function": self.function})
