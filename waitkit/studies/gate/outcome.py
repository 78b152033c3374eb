"""What the gate makes of a run. Every check has an outcome, so this loads none of the gate itself."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from waitkit.checking.report import Report
from waitkit.program.source_lines import SourceLine
from waitkit.support.text import counted, first_lines, listed

Means = Literal["baseline", "ignore", "comment"]
GAP = "gap"  # in place of a severity
_MAX_STALE_NOTES = 8


class AcceptedRow(NamedTuple):
    file: str
    function: str | None
    line: int | None
    severity: str  # or "gap"
    rule: str  # or the kind of gap
    places: int  # the uses of a finding, or the places of a gap
    by: Means
    message: str
    source: SourceLine | None


class StaleRow(NamedTuple):
    """An entry of the baseline, or a comment, that accepts more than the code has."""

    file: str
    function: str | None
    line: int | None  # of a comment
    rule: str
    counter: str | None
    consumer: str | None
    producer: str | None
    unused: int
    by: Means
    source: SourceLine | None = None

    @property
    def sentence(self) -> str:
        if self.by == "comment":
            return f"{self.file}:{self.line}: stale: the comment accepts {self.rule}, and there is no such finding here"
        what = " ".join(filter(None, (self.rule, self.consumer and f"at {self.consumer}")))
        where = f" in {self.function}" if self.function else ""
        return f"{self.file}: stale: the baseline accepts {self.unused:,} more of {what}{where} than there are"


class Outcome(NamedTuple):
    reports: list[Report]  # with what is new, and nothing else
    accepted: list[AcceptedRow]
    stale: list[StaleRow]
    remarks: Sequence[str] = ()

    def totals(self) -> Iterator[str]:
        """Yield the parts of a summary that count what is accepted and what is stale."""
        gaps = sum(row.places for row in self.accepted if row.severity == GAP)
        findings = sum(row.severity != GAP for row in self.accepted)
        if parts := [counted(number, noun) for number, noun in ((findings, "finding"), (gaps, "gap")) if number]:
            yield f"{' and '.join(parts)} accepted by {listed(row.by for row in self.accepted)}"
        if self.stale:
            yield f"{len(self.stale):,} stale {'entry' if len(self.stale) == 1 else 'entries'}"

    def notes(self) -> list[str]:
        return [*first_lines([row.sentence for row in self.stale], _MAX_STALE_NOTES, "stale one"), *self.remarks]
