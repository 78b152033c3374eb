"""Each instruction at fault, with what the gate knows it by."""

from collections import defaultdict
from typing import NamedTuple

from waitkit.checking.findings import Finding
from waitkit.checking.report import Report, excerpts_of
from waitkit.checking.verify import uses_without_fixes
from waitkit.program.model import Program
from waitkit.studies.gate.baseline_file import Kind
from waitkit.studies.gate.by_count import marks_of
from waitkit.studies.gate.places import outline_of, plain_mnemonic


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
        """Each register at fault, missing wait state and racing pair counts, so a known finding cannot get worse."""
        return max(self.finding.registers_at_fault, self.finding.missing_states, self.finding.racing_pairs)


def uses_in(program: Program, report: Report, has_marks: bool) -> tuple[list[Use], dict[str, bytes]]:
    """Return the uses by function, in the order of the code, and the outline of each function that has one."""
    in_order = sorted(uses_without_fixes(program, report.checked), key=lambda use: use.missing_states)
    unfixed = {(use.key, use.severity): use for use in in_order}
    reported = [_as_bad_as(use, unfixed.pop((use.key, use.severity), use)) for use in report.checked.uses]
    findings = [*reported, *unfixed.values()]
    excerpts = excerpts_of(program, findings)
    marks = list(marks_of(program, findings)) if has_marks else [""] * len(findings)
    by_function = defaultdict(list)
    for index in sorted(range(len(findings)), key=lambda index: findings[index].line):
        by_function[findings[index].function].append(index)
    uses: list[Use] = []
    outlines = {}
    for function in program.functions:
        if indices := by_function.pop(function.name, None):
            outline, positions = outline_of(function, (findings[at] for at in indices), program.format == "asm")
            outlines[function.name] = outline
            uses.extend(
                Use(findings[at], excerpts[at], position, marks[at], is_masked=at >= len(reported))
                for at, position in zip(indices, positions, strict=True)
            )
    assert not by_function
    return uses, outlines


def _as_bad_as(reported: Finding, unfixed: Finding) -> Finding:
    """A plain check takes the fixes of earlier findings for granted, and so sees less of this one."""
    missing = max(reported.missing_states, unfixed.missing_states)
    return reported._replace(registers_at_fault=unfixed.registers_at_fault, missing_states=missing)
