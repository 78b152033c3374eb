"""What the gate needs of a program, as plain values that outlive it: each instruction at fault, and the comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from waitkit.checking.report import Report
from waitkit.checking.rules import RULES
from waitkit.program.model import Program
from waitkit.support.errors import WaitkitError, unknown

if TYPE_CHECKING:
    from waitkit.studies.gate.uses import Use

_SIGN = "waitkit:"
_COMMENT = re.compile(r"(?:;|//|#|/\*)\s*waitkit:\s*accept\b[ \t]*(?P<rule>[\w-]*)(?:[ \t]+uses=(?P<uses>\d{1,9})\b)?")
_NO_CODE = re.compile(r"\s*(?:[\w.$]+:\s*)?(?:\.loc\s|;|//|#|/\*.*\*/\s*$|$)")


class Comment(NamedTuple):
    """`; waitkit: accept RULE`, which accepts a finding on `line` that has up to `uses` uses."""

    line: int
    rule: str
    uses: int


class Evidence(NamedTuple):
    report: Report
    uses: list[Use]  # by function, in the order of the code
    comments: list[Comment]
    outlines: dict[str, bytes]  # of each function with a use

    def detached(self, label: str | None) -> Evidence:
        """Return the evidence as one of many, which keeps no code alive."""
        return self._replace(report=self.report.detached(label, [use.finding for use in self.uses]))


def gather(program: Program, report: Report, *, is_gated: bool, has_marks: bool = False) -> Evidence:
    """Return the evidence on the program that `report` is about. With nothing that could accept a use, it has none."""
    comments = list(_comments(program))
    if not (is_gated or comments) or not report.checked.uses:
        return Evidence(report, [], comments, {})
    from waitkit.studies.gate.uses import uses_in

    uses, outlines = uses_in(program, report, has_marks)
    return Evidence(report, uses, comments, outlines)


def _comments(program: Program) -> Iterator[Comment]:
    """Yield each accepting comment. One on a line of its own is about the next line that holds code."""
    if program.format != "asm" or _SIGN not in program.text:
        return
    names = dict.fromkeys(rule.name for rule in RULES)
    waiting: list[re.Match[str]] = []
    for line, text in enumerate(program.lines, 1):
        for comment in _COMMENT.finditer(text):
            if comment["rule"] not in names:
                cause = unknown("rule", comment["rule"], names).cause
                raise WaitkitError(f"in this comment: {cause}", program.path, program.source_map.reported_line(line))
            waiting.append(comment)
        if waiting and (line == len(program.lines) or not _NO_CODE.match(text)):
            yield from (Comment(line, comment["rule"], int(comment["uses"] or 1)) for comment in waiting)
            waiting = []
