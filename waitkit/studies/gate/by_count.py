"""The entries of a baseline of version 1, which say how many findings of a kind there are, and not where.

Their marks choose which of several alike is shown as the new one, and never how many are new.
"""

from collections.abc import Iterable, Iterator, Sequence

from waitkit.checking.findings import Finding
from waitkit.program.model import Program
from waitkit.studies.diff.alignment import align, without_names
from waitkit.studies.gate.baseline_file import MARK_LENGTH, Known
from waitkit.studies.gate.places import short_hash

_NEIGHBOURS = 12


def marks_of(program: Program, findings: list[Finding]) -> Iterator[str]:
    """Yield a short hash of the code at each finding. It leaves out waits, which are what comes and goes."""
    code = [
        (line, instruction)
        for function in program.functions
        for _, line, instruction in function.walk()
        if instruction.wait is None
    ]
    opcodes = [instruction.opcode.name for _, instruction in code]
    index_of = {line: index for index, (line, _) in enumerate(code)}
    for finding in findings:
        ends = [index_of[line] for line in (finding.line, finding.producer_line) if line in index_of]
        words = [without_names(code[end][1].text) for end in ends]
        words.append(str(finding.registers_at_fault))
        if ends:
            near = opcodes[max(ends[0] - _NEIGHBOURS, 0) : ends[0] + _NEIGHBOURS]
            words += [str(ends[0] - ends[-1]), *near]
        yield short_hash(ascii(words).encode(), MARK_LENGTH)


def accepted_by_count(entry: Known, findings: Sequence[Finding], marks: list[str]) -> tuple[list[int], int]:
    """Return the indices of the findings that fit in an entry's count, its own first, and what is left of the count."""
    order: Iterable[int] = range(len(findings))
    total = sum(finding.registers_at_fault for finding in findings)
    if total > entry.total:
        # Where no mark agrees the code was rewritten, and a use is known by its neighbours alone.
        partner = align([entry.marks, [None] * len(entry.marks)], [marks, [None] * len(marks)]).partner
        agrees = {index: entry.marks[known] == marks[index] for known, index in partner.items()}
        order = sorted(order, key=lambda index: (not agrees.get(index), index not in agrees))
    accepted, left = [], entry.total
    for index in order:
        if findings[index].registers_at_fault <= left:
            left -= findings[index].registers_at_fault
            accepted.append(index)
    return accepted, max(entry.total - total, 0)
