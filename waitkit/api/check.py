"""`wk.check`: are the waits enough?"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from waitkit.checking.findings import Finding
from waitkit.checking.report import Report, report
from waitkit.checking.unchecked import Unchecked
from waitkit.errors import WaitkitError
from waitkit.files import FilePath
from waitkit.formats.load import Options, find_inputs, load
from waitkit.frames import frame
from waitkit.program.model import Program

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.api.run import Run
    from waitkit.insertion.policy import Policy

    Source = Run | Program | FilePath


class FunctionRow(NamedTuple):
    function: str
    safe: bool
    errors: int
    warnings: int
    assumptions: str


class FailureRow(NamedTuple):
    file: str | None
    line: int | None
    message: str


class _Origin(NamedTuple):
    file: str
    mcpu: str | None
    policy: str | None


class _InputLine(NamedTuple):
    input_line: int | None


class Check:
    """The verdict on one program or many. Over many, the tables also have `file`, `mcpu` and `policy`."""

    TABLES = ("findings", "functions", "unchecked", "failures")

    def __init__(
        self, reports: list[Report], unreadable: Sequence[WaitkitError] = (), program: Program | None = None
    ) -> None:
        self.reports = reports
        self.unreadable = unreadable
        self.program = program  # the code that `line` counts in; None over many inputs

    @property
    def safe(self) -> bool:
        """Whether every input was read, with no unknown instruction, and has no error. Warnings do not count."""
        return not self.unreadable and all(one.verdict.safe for one in self.reports)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the user declared and the checker did not prove."""
        return tuple(dict.fromkeys(name for one in self.reports for name in one.verdict.assumptions))

    @cached_property
    def findings(self) -> pd.DataFrame:
        """One row for each hazard and counter. `needed` is the weakest count that fixes it, and `fix` that wait."""
        return self._frame(Finding, lambda one: one.verdict.findings)

    @cached_property
    def unchecked(self) -> pd.DataFrame:
        """What the verdict does not cover: for each function and kind, the first line and the number of places."""
        return self._frame(Unchecked, lambda one: one.verdict.unchecked)

    @cached_property
    def functions(self) -> pd.DataFrame:
        """The verdict on each function."""
        return self._frame(FunctionRow, _function_rows)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The inputs that could not be read."""
        return frame(FailureRow, ((error.path, error.line, error.cause) for error in self.unreadable))

    @property
    def text(self) -> str:
        """The findings as a compiler would print them."""
        return "".join(f"{line}\n" for one in self.reports for line in one.diagnostics())

    @property
    def summary(self) -> str:
        """The verdict in one line."""
        verdicts = [one.verdict for one in self.reports]
        errors = sum(len(verdict.errors) for verdict in verdicts)
        warnings = sum(len(verdict.findings) for verdict in verdicts) - errors
        scope = _counted(sum(len(verdict.functions) for verdict in verdicts), "function")
        if self.program is None:
            scope += f" of {_counted(len(verdicts), 'file')}"
        parts = [f"{_counted(errors, 'error')} and {_counted(warnings, 'warning')} in {scope}"]
        for kind, noun in (("unknown", "unknown instruction"), ("indirect-branch", "unfollowed jump")):
            if places := sum(item.places for verdict in verdicts for item in verdict.unchecked if item.kind == kind):
                parts.append(_counted(places, noun))
        if self.unreadable:
            parts.append(f"{_counted(len(self.unreadable), 'file')} not read")
        verdict = "safe" if self.safe else "unsafe" if errors else "not proved"
        if self.assumptions:
            verdict += f", assuming {' and '.join(self.assumptions)}"
        return f"{verdict}: {'; '.join(parts)}"

    def __repr__(self) -> str:
        return f"<Check {self.summary}>"

    def _frame(self, row_type: type[tuple[Any, ...]], rows_of: Callable[[Report], Iterable[Any]]) -> pd.DataFrame:
        pairs = [(one, row) for one in self.reports for row in rows_of(one)]
        table = frame(row_type, (row for _, row in pairs))
        if "line" in table and any(one.policy for one in self.reports):
            lines = frame(_InputLine, ((row.line and one.input_line(row.line),) for one, row in pairs))
            table.insert(list(table).index("line") + 1, "input_line", lines["input_line"])
        if self.program is None:
            origins = frame(_Origin, ((one.path, one.mcpu.get(row.function), one.policy) for one, row in pairs))
            return origins.join(table)
        return table


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _function_rows(one: Report) -> Iterator[FunctionRow]:
    verdict = one.verdict
    counts = Counter((finding.function, finding.severity) for finding in verdict.findings)
    assumptions = ", ".join(verdict.assumptions)
    for name in verdict.functions:
        yield FunctionRow(name, verdict.is_safe(name), counts[name, "error"], counts[name, "warning"], assumptions)


def check(
    source: Source | Iterable[Source],
    mcpu: str | None = None,
    mattr: str | None = None,
    *,
    policy: Policy | FilePath | None = None,
    **options: Unpack[Options],
) -> Check:
    """Prove that the waits of a Run, a Program, a file, a folder or a list of these are enough.

    With `policy` the pass runs first. The other arguments are those of `load`. Among many inputs, one that cannot be
    read goes to `.failures` and makes the result not `.safe`.
    """
    prepare = partial(_prepared, mcpu=mcpu, mattr=mattr, policy=policy, options=options)
    is_list = isinstance(source, Iterable) and not isinstance(source, str | bytes)
    if not is_list and not _is_folder(source):
        program, policy_name = prepare(source)
        return Check([report(program, policy_name)], program=program)

    from tqdm.auto import tqdm

    sources: Any = source if is_list else [source]
    inputs = [one for given in sources for one in (find_inputs(given) if _is_folder(given) else [given])]
    reports, unreadable = [], []
    for one in tqdm(inputs, delay=1, unit="file", leave=False):
        try:
            reports.append(report(*prepare(one)))
        except WaitkitError as error:
            unreadable.append(error)
    return Check(reports, unreadable)


def _is_folder(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isdir(os.path.expanduser(source))


def _prepared(
    source: Any, mcpu: str | None, mattr: str | None, policy: Policy | FilePath | None, options: Options
) -> tuple[Program, str | None]:
    """The code to check, and the name of the policy that made it."""
    if not isinstance(source, Program) and not hasattr(source, "program"):
        source = load(source, mcpu, mattr, **(Options(final=policy is None) | options))
    if isinstance(source, Program) and policy is None:
        return source, None

    from waitkit.api.run import insert

    run = source if policy is None else insert(source if isinstance(source, Program) else source.source, policy)
    return run.program, run.policy.name
