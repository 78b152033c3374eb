"""What the gate needs of a program, as plain values that outlive it: each instruction at fault, and the comments."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from waitkit.checking.findings import Finding
from waitkit.checking.report import Report, excerpts_of
from waitkit.checking.rules import RULES
from waitkit.checking.verify import uses_without_fixes
from waitkit.program.model import Program
from waitkit.studies.gate.baseline_file import Kind
from waitkit.studies.gate.by_count import marks_of
from waitkit.studies.gate.places import outline_of, plain_mnemonic
from waitkit.support.errors import WaitkitError, unknown

_SIGN = "waitkit:"
_COMMENT = re.compile(r"(?:;|//|#|/\*)\s*waitkit:\s*accept\b[ \t]*(?P<rule>[\w-]*)(?:[ \t]+uses=(?P<uses>\d{1,9})\b)?")
_ONLY_COMMENT = re.compile(r"\s*(?:;|//|#|/\*.*\*/\s*$|$)")


class Use(NamedTuple):
    """An instruction at fault."""

    finding: Finding
    excerpts: tuple[str, str]
    position: int  # in the outline of its function
    mark: str  # empty unless the baseline has entries of version 1
    is_masked: bool  # the fix of an earlier finding would cover it, so a plain check does not report it

    @property
    def kind(self) -> Kind:
        finding = self.finding
        consumer, producer = map(plain_mnemonic, (finding.sentence.consumer, finding.sentence.producer))
        return Kind(finding.rule, finding.severity, finding.counter or "", consumer, producer)

    @property
    def weight(self) -> int:
        """Each register at fault counts, and each missing wait state, so that a known finding cannot get worse."""
        return max(self.finding.registers_at_fault, self.finding.missing_states)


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
    in_order = sorted(uses_without_fixes(program, report.checked), key=lambda use: use.missing_states)
    unfixed = {(use.key, use.severity): use for use in in_order}
    reported = [_as_bad_as(use, unfixed.pop((use.key, use.severity), use)) for use in report.checked.uses]
    findings = [*reported, *unfixed.values()]
    excerpts = excerpts_of(program, findings)
    marks = list(marks_of(program, findings)) if has_marks else [""] * len(findings)
    by_function = defaultdict(list)
    for index in sorted(range(len(findings)), key=lambda index: findings[index].line):
        by_function[findings[index].function].append(index)
    evidence = Evidence(report, [], comments, {})
    for function in program.functions:
        if indices := by_function.pop(function.name, None):
            outline, positions = outline_of(function, (findings[at] for at in indices), program.format == "asm")
            evidence.outlines[function.name] = outline
            evidence.uses.extend(
                Use(findings[at], excerpts[at], position, marks[at], is_masked=at >= len(reported))
                for at, position in zip(indices, positions, strict=True)
            )
    assert not by_function
    return evidence


def _as_bad_as(reported: Finding, unfixed: Finding) -> Finding:
    """A plain check takes the fixes of earlier findings for granted, and so sees less of this one."""
    missing = max(reported.missing_states, unfixed.missing_states)
    return reported._replace(registers_at_fault=unfixed.registers_at_fault, missing_states=missing)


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
        if waiting and (line == len(program.lines) or not _ONLY_COMMENT.match(text)):
            yield from (Comment(line, comment["rule"], int(comment["uses"] or 1)) for comment in waiting)
            waiting = []
