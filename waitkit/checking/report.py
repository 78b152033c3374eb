"""A verdict with what it takes to show it once the program is gone, and its text in a compiler's style."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from waitkit.checking.block_effects import Effects
from waitkit.checking.findings import Finding, Location
from waitkit.checking.rules import LDS_RACE, RACE_OF_THE_INPUT, RACE_OF_THE_POLICY
from waitkit.checking.verify import CheckResult, verify
from waitkit.program.instruction import Instruction
from waitkit.program.model import Program
from waitkit.program.source_map import SourceMap

_EXCERPT_WIDTH = 160
_LONGEST_PATH = 12


class Report(NamedTuple):
    path: str
    mcpu: dict[str, str]  # of each function
    policy: str | None  # the one that made the code, if the pass ran
    checked: CheckResult
    excerpts: list[tuple[str, str]]  # for each finding, the text of its consumer and of its producer
    source_map: SourceMap  # its origins are kept only where the pass ran and there is a line to translate
    before_pass: bool  # MIR that seems not to have been through the pass
    given: Report | None = None  # where this is about the pass's output: its input, if that was finished code
    mended: Report | None = None  # where this is about the pass's input, which is worse: its output
    label: str | None = None  # what tables call the file, where that is not its path

    def detached(self, label: str | None, others: Iterable[Finding] = ()) -> Report:
        """Return the report as one of many, which keeps no code: only the source lines of its findings and gaps."""
        lines = [line for finding in (*self.checked.uses, *others) for line in (finding.line, finding.producer_line)]
        source_map = self.source_map.with_sources_of([*lines, *(gap.line for gap in self.checked.gaps)])
        given, mended = (other and other.detached(label) for other in (self.given, self.mended))
        return self._replace(source_map=source_map, given=given, mended=mended, label=label)

    def place(self, line: int) -> str:
        return self.source_map.place(self.path, line)

    def diagnostics(self) -> Iterator[str]:
        """Yield `file:line: error: ...` for each finding, with lines counted in the user's file."""
        for finding, (consumer, producer) in zip(self.checked.findings, self.excerpts, strict=True):
            place = self.place(finding.line)
            yield f"{place}: {finding.severity}: {self.sentence(finding)} [{finding.rule}]"
            yield f"    {consumer}{self._from(finding.line)}"
            if finding.producer_line:
                place = self.place(finding.producer_line)
                yield f"{place}: note: issued here, used in {finding.function}{self._by_way_of(finding)}"
                yield f"    {producer}{self._from(finding.producer_line)}"

    def sentence(self, finding: Finding) -> str:
        """Return a finding's message and its fix, with lines counted in the user's file."""
        message = finding.message_with(self.source_map.reported_line)
        if not finding.fix:
            return message
        where = f" before line {self.source_map.reported_line(finding.fix_before)}" if finding.fix_before else ""
        return f"{message}; it needs {' and '.join(f'`{line}`' for line in finding.fix.splitlines())}{where}"

    def _from(self, line: int) -> str:
        source = self.source_map.source(line)
        return f"  ; {source}" if source else ""

    def _by_way_of(self, finding: Finding) -> str:
        path, half = finding.path, _LONGEST_PATH // 2
        parts = (path[:half], path[-half:]) if len(path) > _LONGEST_PATH else (path,)
        spelled = (" -> ".join(str(self.source_map.reported_line(line)) for line in part) for part in parts)
        return f"; path: {' -> ... -> '.join(spelled)}"


def report(program: Program, effects: Effects | None = None) -> Report:
    """Check a program as it is. `effects` is as for `verify`."""
    return _report(program, verify(program, effects), None)


def report_on_output(output: Program, source: Program, policy: str) -> Report:
    """Check what the pass made of `source`, and `source` too unless it is MIR that awaits the pass."""
    made = _report(output, verify(output), policy)
    if output.text == source.text:
        return made._replace(given=made._replace(policy=None))
    given = None if source.format == "mir" and _awaits_the_pass(source) else report(source)
    if given is None or given.before_pass:
        return made
    _blame_races(made, given.checked)
    return made._replace(given=given)


def _blame_races(made: Report, given: CheckResult) -> None:
    """Finished code shows no fences, so a race is the policy's if the function was proved free of them before."""
    raced = {finding.function for finding in given.errors if finding.rule == LDS_RACE.name}
    racing = {finding.line for finding in given.errors if finding.rule == LDS_RACE.name}
    undecided = {gap.function for gap in given.gaps if gap.kind.startswith("lds-")}

    def blamed(finding: Finding) -> Finding:
        template = finding.sentence.template
        if finding.rule != LDS_RACE.name or template.endswith((RACE_OF_THE_INPUT, RACE_OF_THE_POLICY)):
            return finding
        if made.source_map.reported_line(finding.line) in racing:
            template += RACE_OF_THE_INPUT
        elif finding.function not in raced | undecided:
            template += RACE_OF_THE_POLICY
        return finding._replace(sentence=finding.sentence._replace(template=template))

    for findings in (made.checked.uses, made.checked.findings, made.checked.errors):
        findings[:] = map(blamed, findings)


def _report(program: Program, checked: CheckResult, policy: str | None) -> Report:
    excerpts = excerpts_of(program, checked.findings)
    has_lines = checked.findings or any(item.line for item in checked.unchecked)
    source_map = program.source_map if policy and has_lines else program.source_map.as_input()
    before_pass = program.format == "mir" and not policy and _is_before_pass(program, checked)
    mcpu = {function.name: function.target.mcpu for function in program.functions}
    return Report(program.path, mcpu, policy, checked, excerpts, source_map, before_pass)


def excerpts_of(program: Program, findings: list[Finding]) -> list[tuple[str, str]]:
    """Return the text of each finding's consumer and producer.

    The user's line may be a macro, an include or a raw word. The listing has the same blocks with one instruction a
    line, so it is quoted where there is one.
    """
    listing = program.listing
    by_name = {function.name: function for function in listing.functions} if listing else {}

    def quoted(finding: Finding, line: int | None, location: Location | None) -> str:
        if listing is None or location is None:
            return _excerpt(program, line)
        name = finding.function if location.function is None else program.functions[location.function].name
        return _excerpt(listing, by_name[name].blocks[location.block].lines[location.position])

    return [
        (
            quoted(finding, finding.line, finding.consumer_at),
            quoted(finding, finding.producer_line, finding.producer_at),
        )
        for finding in findings
    ]


def _excerpt(program: Program, line: int | None) -> str:
    text = " ".join(program.lines[line - 1].split()) if line else ""
    text = "".join([character if character.isprintable() else "?" for character in text[: _EXCERPT_WIDTH + 1]])
    return text if len(text) <= _EXCERPT_WIDTH else text[: _EXCERPT_WIDTH - 3] + "..."


def _is_before_pass(program: Program, checked: CheckResult) -> bool:
    """Whether MIR seems not to have been through the pass.

    The pass leaves no soft wait in reachable code, and code that needs waits has some after it.
    """
    waits = _distinct_waits(program)
    return any(wait.is_soft_wait for wait in waits) or sum(error.uses for error in checked.errors) > len(waits)


def _awaits_the_pass(program: Program) -> bool:
    """Whether MIR that the pass has changed has soft waits or none at all.

    Unlike `_is_before_pass`, this needs no proof.
    """
    waits = _distinct_waits(program)
    return not waits or any(wait.is_soft_wait for wait in waits)


def _distinct_waits(program: Program) -> set[Instruction]:
    return {
        instruction
        for function in program.functions
        for index in function.flow.order
        for instruction in function.blocks[index].instructions
        if instruction.wait is not None
    }
