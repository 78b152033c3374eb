"""Every rule that a finding can name. The tables of docs/checker.md are made from this file.

A rule with a `Requirement` is complete here: the proof asks it about each opcode, and skips only the instructions that
no rule concerns. A rule without one needs more than a single instruction, and is raised by the check that imports it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from waitkit.checking.operand_queries import is_gs_done, is_shared, may_be_flag
from waitkit.checking.queues import Hardware, Queue, Role
from waitkit.checking.state import COHERENT_PAST_BARRIER, GDS, LDS_WRITE, REGISTERS, SCRATCH_STORE, SHARED, WRITE_BACK
from waitkit.isa import ordering
from waitkit.isa.counters import BVH, DS, EXP, KM, LOAD, SAMPLE, Counts
from waitkit.isa.opcodes import Opcode
from waitkit.isa.processors import Target
from waitkit.isa.registers import VECTOR
from waitkit.program.instruction import Instruction

# An error makes the verdict `unsafe` and a warning makes it `not proved`. A note leaves it alone.
Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

# A callee begins with a wait for these, and ends with one. Stores and async copies may cross a call.
CONVENTION_COUNTERS = (LOAD, SAMPLE, BVH, DS, KM, EXP)


class Requirement(NamedTuple):
    """The instructions that a rule concerns, and what must have finished before one of them issues."""

    concerns: Callable[[Opcode, Target], bool]
    finished: int  # every operation that holds one of these registers or tokens of `state`
    counts: Counts | None = None  # only on these counters, and beyond this many operations
    role: Role | None = None  # only in queues of this role
    only_if: Callable[[Instruction], bool] | None = None  # a further condition, on operands and modifiers
    spared_routes: tuple[str, ...] = ()  # operations that finish by these routes may stay in flight


class Rule(NamedTuple):
    name: str
    severity: Severity
    sentence: str  # the message, with the fields that `findings.Sentence` lists
    when: str  # for the manual
    requirement: Requirement | None = None


class Demand(NamedTuple):
    """A rule at one place in the code: no operation in flight may hold one of `bits`."""

    rule: Rule
    bits: int
    role: Role | None = None  # only in queues of this role
    spared: Collection[Queue] = ()
    counts: Counts | None = None  # only on these counters, and beyond this many operations
    origin: int | None = None  # the line that asks for it, if not the instruction's own


class InstructionRule(NamedTuple):
    """A rule's requirement in the form that the proof uses."""

    concerns: Callable[[Opcode, Target], bool]
    only_if: Callable[[Instruction], bool] | None
    demand: Demand


RULES: list[Rule] = []


def rule(name: str, severity: Severity, sentence: str, when: str, requirement: Requirement | None = None) -> Rule:
    """Add a rule to `RULES`, and return it. Rules may share a name."""
    RULES.append(Rule(name, severity, sentence, when, requirement))
    return RULES[-1]


def instruction_rules(hardware: Hardware) -> list[InstructionRule]:
    """Return the rules that have a requirement, each with its demand on this hardware."""
    found = []
    for candidate in RULES:
        if required := candidate.requirement:
            spared = [hardware.results[route] for route in required.spared_routes]
            demand = Demand(candidate, required.finished, required.role, spared, required.counts)
            found.append(InstructionRule(required.concerns, required.only_if, demand))
    return found


# Registers. Every instruction is subject to these.

_LATE_RESULT = (
    "A register is read or written while a load may still write it. That includes a partial count on operations that"
    " finish out of order"
)
REGISTER_RAW = rule(
    "register-raw", "error", "{consumer} reads {register} while {producer} may still write it", _LATE_RESULT
)
REGISTER_WAW = rule(
    "register-waw", "error", "{consumer} writes {register} while {producer} may still write it", _LATE_RESULT
)
REGISTER_WAR = rule(
    "register-war",
    "error",
    "{consumer} writes {register} while {producer} may still read it",
    "A source is overwritten while an export, a GDS operation or a gfx6 store has yet to read it (expcnt), or while an"
    " access may replay (xcnt)",
)

# For each register rule, the rule that a finding names instead when it is about expert mode's counters or about SCC.
IN_EXPERT_MODE = {
    plain.name: rule(
        plain.name.replace("register", "expert-mode"),
        "error",
        plain.sentence,
        "The same for `va_vdst` and `vm_vsrc`, on the paths where an `s_setreg` has selected expert mode",
    )
    for plain in (REGISTER_RAW, REGISTER_WAW, REGISTER_WAR)
}
ON_SCC = {
    plain.name: rule("scc", "error", plain.sentence, "SCC is used before a barrier instruction has written it")
    for plain in (REGISTER_RAW, REGISTER_WAW, REGISTER_WAR)
}

# This one is reported as a gap and never as a finding, so it is not among `RULES`.
UNKNOWN_INDEX = Rule("indexed", "warning", "", "An index that is not known may reach a register that is in flight")


# Rules about one instruction.


def _returns_to_caller(opcode: Opcode, _: Target) -> bool:
    leaves = "return" in opcode.traits and "call" not in opcode.traits
    return leaves and opcode.family == "salu" and not opcode.name.startswith(("S_ENDPGM", "S_CODE_END"))


CALLING_CONVENTION = rule(
    "calling-convention",
    "error",
    "the function returns while {producer} is in flight",
    "A function returns with something in flight that its caller takes to be over",
    Requirement(_returns_to_caller, REGISTERS | SHARED, dict.fromkeys(CONVENTION_COUNTERS, 0)),
)
LDS_WRITE_AT_BARRIER = rule(
    "barrier",
    "warning",
    "{producer} may still be writing LDS at {consumer}",
    "Where the race proof does not decide: an LDS write, or an LDS DMA outside a pipeline, is in flight at a barrier",
    Requirement(lambda opcode, _: ordering.arrives_at_barrier(opcode), LDS_WRITE),
)
rule(
    "barrier-back-off",
    "warning",
    "{producer} may be in flight at {consumer}, which this processor cannot leave to handle a fault",
    "An access is in flight at `s_barrier` on a processor that cannot leave a barrier to handle a fault: those before"
    " gfx90a, and gfx90c",
    Requirement(
        lambda opcode, target: opcode.name == "S_BARRIER" and not any(map(target.has, ordering.BARRIER_CAPABILITIES)),
        SHARED | SCRATCH_STORE | REGISTERS,
        role="result",
    ),
)
rule(
    "gs-done",
    "warning",
    "{producer} may still be in flight when {consumer} reports the shader done",
    "A memory access is in flight when a geometry shader reports that it is done",
    Requirement(
        lambda opcode, target: opcode.name.startswith("S_SENDMSG") and target.has("gs-done-message"),
        SHARED,
        {LOAD: 0},
        only_if=is_gs_done,
    ),
)
rule(
    "dealloc-vgprs",
    "warning",
    "{consumer} frees the scratch memory that {producer} may still write",
    "A scratch store is in flight at the message that frees the wave's VGPRs",
    Requirement(
        lambda opcode, target: opcode.name == "S_SENDMSG" and target.has("dealloc-vgprs"),
        SCRATCH_STORE,
        only_if=lambda message: message.immediate == ordering.DEALLOC_VGPRS,
    ),
)
rule(
    "always-gds",
    "error",
    "{consumer} always uses GDS, and {producer} may still be outstanding",
    "A GDS operation is outstanding at an always-GDS instruction",
    Requirement(lambda opcode, _: "always-gds" in opcode.traits, GDS, spared_routes=("gds",)),
)
rule(
    "always-gds",
    "warning",
    "{consumer} always uses GDS, and the count before it lets other kinds pass {producer}",
    "The count before an always-GDS instruction is enough only if LDS and GDS finish in one order, as LLVM assumes",
    Requirement(lambda opcode, _: "always-gds" in opcode.traits, GDS),
)
rule(
    "write-back",
    "error",
    "{consumer} may become visible before {producer} has finished",
    "A store or atomic issues while a cache write-back is in flight",
    Requirement(lambda opcode, _: ordering.stores_registers(opcode), WRITE_BACK, only_if=is_shared),
)
rule(
    "release",
    "warning",
    "{consumer}, if it is a flag, may become visible before {producer}, which a barrier does not finish",
    "In assembly: a store of device or system scope is in flight across a barrier, and still at a later atomic or"
    " one-word store of such a scope, which may be its flag",
    Requirement(
        lambda opcode, _: ordering.stores_registers(opcode),
        COHERENT_PAST_BARRIER,
        only_if=lambda store: may_be_flag(store) and is_shared(store),
    ),
)
INVALIDATE = rule(
    "invalidate",
    "warning",
    "{producer} may bring stale data into the cache after {consumer}",
    "A load is in flight at `buffer_wbinvl1*`, `buffer_gl0_inv` or `buffer_gl1_inv`",
    Requirement(lambda opcode, _: opcode.name.startswith(ordering.OLDER_INVALIDATES), VECTOR, {LOAD: 0}, "result"),
)


# Rules that `block_effects` and `scalar` place, since they depend on the code around an instruction.

FENCE = rule(
    "fence",
    "error",
    "{producer} may still be in flight at the fence of input line {input_line}",
    "In a Run: something that a soft wait of the input covered is still in flight. Scratch accesses are private, and"
    " not covered",
)
ALWAYS_GDS_AFTER = rule(
    "always-gds",
    "error",
    "{producer} always uses GDS, and must finish before {consumer}",
    "An always-GDS instruction is not waited for at once",
)
PRECISE_MEMORY = rule(
    "precise-memory",
    "error",
    "a fault of {producer} may be reported only after {consumer}",
    "With that target feature, an access is not waited for at once",
)
ASYNC_MARK = rule(
    "async-mark",
    "error",
    "{producer} may outlast the wait for its mark on line {origin}",
    "An async DMA outlasts the `wait_asyncmark` for its mark, on any path or iteration. Each stage of a stage mask"
    " counts its own marks",
)
POSSIBLE_ASYNC_MARK = rule(
    "async-mark",
    "warning",
    "{producer}, if it is async, may outlast the wait for its mark on line {origin}",
    "As the error, in assembly before gfx1250, which does not show whether a DMA is async",
)
LDS_DMA_OVERLAP = rule(
    "lds-dma",
    "warning",
    "{consumer} may touch LDS that {producer} is still writing",
    "Where the race proof does not decide: an LDS read may overlap a DMA in flight. Alias scopes and async marks can"
    " rule that out",
)
SMEM_WAR = rule(
    "smem-war",
    "error",
    "{consumer} writes memory that {producer} may not have read yet",
    "A store writes bytes that a scalar load may not have read yet: in MIR by their IR value, in assembly by one base"
    " register and constant offsets, within 32 instructions of a block",
)
POSSIBLE_SMEM_WAR = rule(
    "smem-war",
    "warning",
    "{consumer} may write memory that {producer} has not read yet",
    "As the error, where neither memory operand names an IR value",
)
_CORRUPT_VCCZ = (
    "On gfx6 and gfx7, a branch tests `vccz` after a scalar access that was not over at the last write of `vcc`"
)
VCCZ_IN_FLIGHT = rule(
    "vccz",
    "error",
    "{producer} may finish after {consumer}, and corrupt vccz for the branch on line {origin}",
    _CORRUPT_VCCZ,
)


# Rules of `wait_states` and `spacing`, which one more instruction satisfies, and no count.

VCCZ_CORRUPTED = rule("vccz", "error", "{consumer} tests vccz, which {producer} may have corrupted", _CORRUPT_VCCZ)
VCCZ_STALE = rule(
    "vccz",
    "error",
    "{consumer} tests vccz, which {producer} wrote half of vcc and did not update",
    "Up to gfx9, a branch tests `vccz` after a write to half of `vcc`",
)
_EVIDENCE: dict[Severity, str] = {
    "error": "Two instructions are [too close](wait-states.md), by AMD's manuals or a public report. In MIR, only where"
    " llc will not pad them: in inline assembly, or where the policy lets a mark pass for a state",
    "warning": "The same for a hazard that LLVM pads, with no other evidence",
    "note": "The same for a hazard that LLVM pads and AMD's own kernels leave bare; once for each function and hazard",
}
WAIT_STATE = {
    severity: rule("wait-state", severity, "{consumer} follows {producer}", when)
    for severity, when in _EVIDENCE.items()
}
END_AFTER_GDS = rule(
    "always-gds",
    "error",
    "{consumer} must not directly follow the wait for {producer}, which always uses GDS",
    "`s_endpgm` directly follows the wait for an always-GDS instruction other than `ds_gws_*`",
)
DCACHE_WRITEBACK = rule(
    "dcache-writeback",
    "warning",
    "what {producer} wrote may still be in the scalar cache at {consumer}",
    "A scalar store without `glc` reaches `s_endpgm` with no `s_dcache_wb`",
)


# The rule of `races`, and the warnings that it replaces in each function that it decides.

LDS_RACE = rule(
    "lds-race",
    "error",
    "{second} LDS bytes {bytes}, which {first}",
    "Two accesses to one byte of LDS, one of them a write, are [not ordered](lds.md) by waits and barriers",
)
UNPUBLISHED_WRITE = rule(
    "barrier",
    "error",
    "{producer} may still be writing LDS at {consumer}, after which other waves read it",
    "In an [excerpt](lds.md#excerpts) with unset LDS addresses: a store is in flight at a barrier before a read",
)
RACE_OF_THE_INPUT = "; the input allows this race, whatever the policy"
RACE_OF_THE_POLICY = "; the policy made this race"
LDS_GUESSES = (LDS_WRITE_AT_BARRIER, LDS_DMA_OVERLAP)


# The rule of `studies.diff.fences`, which compares two builds.

POSSIBLE_FENCE = rule(
    "possible-fence",
    "warning",
    "{producer} may still be in flight where the old code waited, perhaps as a fence",
    "In a diff: an operation is in flight where the old code had a wait that no register explains",
)


# Rules of `reordering`, for a Run whose policy moved instructions.

REORDER_CHANGED = rule(
    "reorder-changed",
    "error",
    "{consumer} is not in this block exactly once, as the input has it",
    "In a Run that moved instructions: one is lost, repeated or altered",
)
REORDER_REGISTER = rule(
    "reorder-register",
    "error",
    "{consumer} has changed places with {producer}, which changes the value of {register}",
    "After a move a read, or the end of the block, sees another write, or two writes of a register other than SCC have"
    " swapped",
)
REORDER_MEMORY = rule(
    "reorder-memory",
    "error",
    "{consumer} has moved behind {producer}, and they may touch the same memory",
    "Accesses that may alias have swapped",
)
REORDER_VOLATILE = rule(
    "reorder-volatile",
    "error",
    "{consumer} has moved behind {producer}, and one of them is volatile or atomic",
    "Accesses of which one is volatile or atomic have swapped",
)
REORDER_COUNT = rule(
    "reorder-count",
    "error",
    "{consumer} has moved behind {producer}, and a wait of the input may count on their order",
    "Accesses on one counter have swapped, and the input has a wait for more than 0",
)
_CROSSED = "Something has crossed an instruction or a fence that it [may not cross](tight.md#what-moves)"
REORDER_BARRIER = rule(
    "reorder-barrier",
    "error",
    "{consumer} now follows {producer}, across an instruction that it may not pass",
    _CROSSED,
)
REORDER_FENCE = rule("reorder-fence", "error", "{consumer} has changed sides with a fence", _CROSSED)
REORDER_KILLED = rule(
    "reorder-killed",
    "error",
    "{consumer} kills {register}, which a later instruction now reads",
    "A move has made a `killed` flag false",
)
