"""What the race proof makes of a function, as the findings and gaps of `check`."""

import re
from collections.abc import Iterator

from waitkit.analysis.call_graph import callees_of
from waitkit.analysis.values.domain import Site
from waitkit.analysis.walks import reachable
from waitkit.checking import rules
from waitkit.checking.findings import Finding, finding_between, wait_instruction
from waitkit.checking.lds_verdict import LdsDoubt, LdsVerdict
from waitkit.checking.races.accesses import lds_uses
from waitkit.checking.races.cache import proof_of
from waitkit.checking.races.proof import LdsProof
from waitkit.checking.races.results import Change, Changes, Edit, Gap, Race, Side
from waitkit.checking.races.verdicts import combined
from waitkit.isa.counters import LOAD
from waitkit.program.model import Function, Program

_UNSET_AT_ENTRY = re.compile(r"m0|v[1-9]\d*")
_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}
_OF_A_CALLEE = "races in the LDS accesses of a function that is no kernel, which depend on its caller"
_OF_A_FRAGMENT = "races at LDS addresses that come from a register which this fragment of a kernel never sets"
_IN_ONE_WAVE = "more than one wave: this fragment has no barrier, and all its waves would copy to the same LDS bytes"
_REPLICAS = "that waves which store to the same LDS bytes with one instruction store equal data"


def judged(program: Program, function: Function) -> LdsVerdict:
    proof = proof_of(function)
    if not function.is_kernel:
        return LdsVerdict(doubts=[LdsDoubt("lds-basis", function.line, _OF_A_CALLEE)] if proof.uses else [])
    judgement = proof.judge(function)
    doubts = [] if proof.uses else list(_in_callees(function, program))
    if judgement.gaps and _is_for_one_wave(function, judgement.gaps, judgement.replicated):
        doubts.append(LdsDoubt("lds-basis", judgement.replicated[0], _IN_ONE_WAVE))
        proof = LdsProof(function, function.target.wave_size)
        judgement = proof.judge(function)
    doubts += [_doubt(gap, function, program) for gap in judgement.gaps]
    doubts += [LdsDoubt("lds-basis", line, _REPLICAS) for line in judgement.replicated]
    blamed = _blamed(proof, function, judgement.races)
    findings = [finding for race, blame in blamed for finding in _findings(race, blame, function, program)]
    return LdsVerdict(findings, doubts, is_decided=bool(proof.uses) and not judgement.gaps)


def _in_callees(kernel: Function, program: Program) -> Iterator[LdsDoubt]:
    """A kernel with no LDS access of its own may call a function of the file that has some."""
    if not kernel.has_calls:
        return
    by_name = {function.name: function for function in (*program.functions, *program.left_out)}

    def called(function: Function) -> list[Function]:
        return [by_name[name] for name in callees_of(function, program) if name in by_name]

    if users := sorted(callee.name for callee in reachable(called(kernel), called) if lds_uses(callee)):
        line = min(kernel.calls, default=kernel.line)
        yield LdsDoubt("lds-call", line, f"the LDS accesses and barriers of the callee {users[0]}")


def _is_fragment(function: Function) -> bool:
    """Whether the code has no kernel descriptor, and so cannot be launched as it stands."""
    return function.resources.lds_bytes is None and function.resources.vgprs is None


def _is_for_one_wave(function: Function, gaps: tuple[Gap, ...], replicated: tuple[int, ...]) -> bool:
    if not _is_fragment(function) or any(gap.kind != "workgroup" for gap in gaps):
        return False
    has_barrier = any(opcode.name.startswith("S_BARRIER") for opcode in function.opcodes)
    copies = {line for _, line, instruction in function.walk() if "writes-lds" in instruction.opcode.traits}
    return not has_barrier and bool(copies) and copies == set(replicated)


def _doubt(gap: Gap, function: Function, program: Program) -> LdsDoubt:
    if _is_fragment(function) and _UNSET_AT_ENTRY.fullmatch(gap.entry_register):
        return LdsDoubt("lds-basis", gap.line, _OF_A_FRAGMENT)
    message = gap.message
    if program.source_map.origins is not None:
        reported = program.source_map.reported_line
        message = re.sub(r"\bline (\d+)", lambda found: f"input line {reported(int(found[1]))}", message)
    if gap.kind == "workgroup":
        message += "; give it with --workgroup-size (in Python, workgroup_size=)"
    return LdsDoubt(f"lds-{gap.kind}", gap.line, message)


def _blamed(proof: LdsProof, function: Function, races: tuple[Race, ...]) -> list[tuple[Race, str]]:
    """In a Run, the races that remain with every fence of the input in full come first. The rest are the policy's."""
    if not (races and function.fences):
        return [(race, "") for race in races]
    fenced: Changes = {}
    for fence in function.fences:
        counts = fence.counts | ({LOAD: 0} if fence.lds_dma else {})
        fenced = combined(fenced, Site(fence.block, fence.position), Change(counts))
    # No fence is needed between a DMA and an access of its own wave: that wait is the job of the pass.
    allowed = [race for race in proof.judge(function, fenced).races if race.first.wave != race.second.wave]
    mended: Changes = {}
    for edit in (edit for race in allowed for edit in race.fix):
        mended = combined(mended, edit.site, Change(edit.waits, edit.barriers))
    known = {(race.first.site, race.second.site) for race in allowed}
    made = proof.judge(function, mended).races if allowed else races
    return [
        *((race, rules.RACE_OF_THE_INPUT) for race in allowed),
        *((race, rules.RACE_OF_THE_POLICY) for race in made if (race.first.site, race.second.site) not in known),
    ]


def _findings(race: Race, blame: str, function: Function, program: Program) -> Iterator[Finding]:
    """Yield a finding for each place that the fix changes."""
    first, second, target = race.first, race.second, function.target
    finding = finding_between(
        rules.LDS_RACE, function, first.site, second.site, is_assembly=program.format == "asm", fix=""
    )
    template = finding.sentence.template.format(
        second=f"{{consumer}} {_who(second, function)} {_VERBS[second.kind]}",
        bytes=f"{race.bytes.start} to {race.bytes.stop - 1}",
        first=f"{{producer}} {_who(first, function)} may still {_VERBS[first.kind].removesuffix('s')}",
    )
    finding = finding._replace(
        sentence=finding.sentence._replace(template=template + blame), path=_path(race, function)
    )
    if not race.fix:
        yield finding
    for edit in race.fix:
        yield finding._replace(fix=_spelled(edit, function), fix_before=edit.line)._replace(
            counter=next(map(target.counter_name, edit.waits), None), needed=next(iter(edit.waits.values()), None)
        )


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
