"""What the race proof makes of a function, as the findings and gaps of `check`."""

import re
from collections.abc import Iterator

from waitkit.analysis.values.domain import Site
from waitkit.checking import rules
from waitkit.checking.findings import Finding, finding_between, wait_instruction
from waitkit.checking.lds_verdict import LdsDoubt, LdsVerdict
from waitkit.checking.operand_queries import is_async
from waitkit.checking.races.cache import proof_of
from waitkit.checking.races.callers import doubts_in_callees, doubts_of_a_callee
from waitkit.checking.races.excerpts import is_for_one_wave
from waitkit.checking.races.fixes import combined
from waitkit.checking.races.proof import LdsProof
from waitkit.checking.races.results import Change, Changes, Edit, Gap, Race, Side
from waitkit.isa.counters import LOAD
from waitkit.program.model import Function, Program

_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}
_IN_ONE_WAVE = "more than one wave: this excerpt has no barrier, and all its waves would copy to the same LDS bytes"


def judged(program: Program, function: Function) -> LdsVerdict:
    proof = proof_of(function)
    if not function.is_kernel:
        return LdsVerdict(doubts=list(doubts_of_a_callee(function, list(proof.uses.values()), program)))
    judgement = proof.judge(function)
    doubts = [] if proof.uses else list(doubts_in_callees(function, program))
    kinds = {gap.kind for gap in judgement.gaps}
    if kinds and kinds <= {"workgroup", "data"} and is_for_one_wave(function, judgement.colliding):
        doubts.append(LdsDoubt("lds-excerpt", judgement.colliding[0], _IN_ONE_WAVE))
        proof = LdsProof(function, function.target.wave_size)
        judgement = proof.judge(function)
    doubts += [_doubt(gap, program) for gap in judgement.gaps]
    blamed = _blamed(proof, function, judgement.races, program)
    findings = [finding for race, blame in blamed for finding in _findings(race, blame, function, program)]
    return LdsVerdict(findings, doubts, is_decided=bool(proof.uses) and not judgement.gaps)


def _doubt(gap: Gap, program: Program) -> LdsDoubt:
    message = gap.message
    if program.source_map.origins is not None:
        reported = program.source_map.reported_line
        message = re.sub(r"\bline (\d+)", lambda found: f"input line {reported(int(found[1]))}", message)
    if gap.kind == "workgroup":
        message += "; give it with --workgroup-size (in Python, workgroup_size=)"
    return LdsDoubt(f"lds-{gap.kind}", gap.line, message)


def _blamed(proof: LdsProof, function: Function, races: tuple[Race, ...], program: Program) -> list[tuple[Race, str]]:
    """In a Run, the races that remain with every fence of the input in full come first. The rest are the policy's."""
    is_output_of_mir = program.format == "mir" and program.source_map.origins is not None
    if not (races and (function.fences or is_output_of_mir)):
        return [(race, "") for race in races]
    fenced: Changes = {}
    for fence in function.fences:
        counts = fence.counts | ({LOAD: 0} if fence.lds_dma else {})
        fenced = combined(fenced, Site(fence.block, fence.position), Change(counts))
    allowed = [race for race in proof.judge(function, fenced).races if not _is_left_to_the_pass(race, function)]
    mended: Changes = {}
    for edit in (edit for race in allowed for edit in race.fix):
        mended = combined(mended, edit.site, Change(edit.waits, edit.barriers))
    known = {(race.first.site, race.second.site) for race in allowed}
    made = proof.judge(function, mended).races if allowed else races
    return [
        *((race, rules.RACE_OF_THE_INPUT) for race in allowed),
        *((race, rules.RACE_OF_THE_POLICY) for race in made if (race.first.site, race.second.site) not in known),
    ]


def _is_left_to_the_pass(race: Race, function: Function) -> bool:
    """A DMA needs no fence before an access of its own wave, unless it is async, which the author waits for."""
    block, position = race.first.site
    return race.first.wave == race.second.wave and not is_async(function.blocks[block].instructions[position])


def _findings(race: Race, blame: str, function: Function, program: Program) -> Iterator[Finding]:
    """Yield a finding for each place that the fix changes."""
    first, second = race.first, race.second
    is_assembly = program.format == "asm"
    if not race.bytes:
        for edit in race.fix or [Edit(second.line, second.site, {}, 0)]:
            at_barrier = finding_between(
                rules.UNPUBLISHED_WRITE, function, first.site, edit.site, is_assembly=is_assembly, fix=""
            )
            if not _is_fenced(edit, function):
                sentence = at_barrier.sentence._replace(template=at_barrier.sentence.template + blame)
                yield _with_fix(at_barrier._replace(sentence=sentence), edit, function)
        return
    finding = finding_between(rules.LDS_RACE, function, first.site, second.site, is_assembly=is_assembly, fix="")
    template = finding.sentence.template.format(
        second=f"{{consumer}} {_who(second, function)} {_VERBS[second.kind]}",
        bytes=f"{race.bytes.start} to {race.bytes.stop - 1}",
        first=f"{{producer}} {_who(first, function)} may still {_VERBS[first.kind].removesuffix('s')}",
    )
    template += f"; {race.obstacle}{blame}" if race.obstacle else blame
    finding = finding._replace(sentence=finding.sentence._replace(template=template), path=_path(race, function))
    finding = finding._replace(racing_pairs=race.pairs)
    if not race.fix:
        yield finding
    for edit in race.fix:
        yield _with_fix(finding, edit, function)._replace(fix_before=edit.line)


def _is_fenced(edit: Edit, function: Function) -> bool:
    """Whether a fence asks for the same wait, so that its own rule reports it."""
    fences = (fence for fence in function.fences if (fence.block, fence.position) == edit.site)
    return bool(edit.waits) and any(all(fence.counts.get(counter) == 0 for counter in edit.waits) for fence in fences)


def _with_fix(finding: Finding, edit: Edit, function: Function) -> Finding:
    counter = next(map(function.target.counter_name, edit.waits), None)
    return finding._replace(fix=_spelled(edit, function), counter=counter, needed=next(iter(edit.waits.values()), None))


def _who(side: Side, function: Function) -> str:
    trip = f", trip {side.trip}" if side.site.block in function.flow.loop_of else ""
    return f"(wave {side.wave}{trip})"


def _path(race: Race, function: Function) -> tuple[int, ...]:
    """The first access, the blocks that the witness enters after it, and the second access."""
    visits = [step for step, block in enumerate(race.path) if block == race.first.site.block]
    start = visits[min(race.first.trip, len(visits) - 1)] + 1 if visits else len(race.path)
    entered = [function.blocks[block].line for block in race.path[start:]]
    return race.first.line, *(line for line in entered if line != race.second.line), race.second.line


def _spelled(edit: Edit, function: Function) -> str:
    """The instructions of an edit, one a line."""
    target = function.target
    waits = [wait_instruction(counter, count, target) for counter, count in edit.waits.items()]
    barrier = ["s_barrier_signal -1", "s_barrier_wait -1"] if target.has("split-counters") else ["s_barrier"]
    return "\n".join(waits + barrier * edit.barriers)
