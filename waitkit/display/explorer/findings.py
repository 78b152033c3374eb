"""What keeps a file from being safe, and when the explorer finds that out."""

from collections.abc import Collection
from typing import NamedTuple

from waitkit.api.check import Check, check
from waitkit.display.explorer.outcome import Treatment
from waitkit.program.model import Program

# A larger file takes seconds, which each change of a control would have to wait for.
MOST_INSTRUCTIONS_CHECKED_UNASKED = 20_000


class Problem(NamedTuple):
    """An error, a warning or a gap. Lines count in the user's file."""

    function: str | None
    line: int | None
    severity: str
    rule: str
    counter: str | None
    sentence: str


def problems(checked: Check) -> list[Problem]:
    """Return the errors, then the warnings, then the gaps."""
    (report,) = checked.reports
    line_of, result = report.source_map.reported_line, report.checked
    found = [
        Problem(own.function, line_of(own.line), own.severity, own.rule, own.counter, report.sentence(own))
        for own in (*result.errors, *result.warnings)
    ]
    found += [
        Problem(gap.function, gap.line and line_of(gap.line), "gap", gap.kind, None, gap.message) for gap in result.gaps
    ]
    return list(dict.fromkeys(found))  # the instructions of a macro share their line


class FileChecks:
    """The checks of one whole file, by treatment."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.known: dict[Treatment, Check] = {}
        size = sum(len(block.instructions) for function in program.functions for block in function.blocks)
        self.is_quick = size <= MOST_INSTRUCTIONS_CHECKED_UNASKED

    def of(self, treatment: Treatment) -> Check:
        if treatment not in self.known:
            self.known[treatment] = check(treatment.run(self.program))
        return self.known[treatment]

    def keep_only(self, treatments: Collection[Treatment]) -> None:
        """Each check holds a copy of the file."""
        self.known = {treatment: known for treatment, known in self.known.items() if treatment in treatments}
