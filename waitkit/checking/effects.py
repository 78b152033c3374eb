"""What one instruction waits for, what must be over before it issues, and what it puts in flight."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

from waitkit.checking.access_shapes import AccessShape, Form
from waitkit.checking.operand_queries import (
    is_async,
    is_atomic,
    is_gds,
    is_shared,
    lds_direct_waits,
    may_use_scratch,
    operands,
    scheduling_mode,
    store_tokens,
)
from waitkit.checking.queues import Hardware, Queue, Role, hardware
from waitkit.checking.rules import (
    CONVENTION_COUNTERS,
    REGISTER_RAW,
    REGISTER_WAR,
    REGISTER_WAW,
    UNKNOWN_INDEX,
    Demand,
    InstructionRule,
    instruction_rules,
)
from waitkit.checking.state import (
    ATOMIC,
    COHERENT,
    GDS,
    INDEXED,
    LDS_DMA,
    LDS_WRITE,
    SHARED,
    WRITE_BACK,
)
from waitkit.checking.unknown_index import UnknownIndex
from waitkit.isa import ordering, registers
from waitkit.isa.counters import BVH, DS, EXP, LOAD, SAMPLE, STORE, VA_VDST, VM_VSRC, Counts, X
from waitkit.isa.opcodes import Opcode
from waitkit.isa.processors import Target
from waitkit.isa.registers import EXEC, SCC, VCC, VECTOR, Units
from waitkit.program.instruction import FLAT, LOCAL, Instruction

_ARGUMENT_SCALARS = registers.numbered("s", 0, 106) | VCC

Entry = tuple[Queue, int | None, int]  # the arguments of `state.issue`


# The registers that an instruction uses: for each role of a queue, those that the queue must not hold; and a function
# that returns the demands. Nearly every instruction is cleared by the masks, so its demands are never built.
RegisterUse = tuple[dict[Role, Units], Callable[[], list[Demand]]]


class Effect(NamedTuple):
    """What an instruction does: it waits, then its demands must hold, and last it joins the queues of `entries`."""

    waits: Counts | None = None
    drains: Sequence[Queue] = ()
    use: RegisterUse | None = None
    demands: Sequence[Demand] = ()  # beside those on its registers
    entries: Sequence[Entry] = ()
    replayed: Units | None = None  # for a vector access, what it reads again if it replays
    supersedes: Units = 0  # the argument of `state.supersede`
    completes: Counts | None = None  # what is over after it, though not for its own demands
    mark: int = 0  # for an async mark or a barrier, the argument of `state.mark`
    expert: bool | None = None  # the scheduling mode that it selects


NOTHING = Effect()
_NO_UNKNOWN_INDEX = Demand(UNKNOWN_INDEX, INDEXED)


def _register_demands(reads: Units, writes: Units, overwrites: Units) -> list[Demand]:
    return [
        Demand(REGISTER_RAW, reads, "result"),
        Demand(REGISTER_WAW, writes, "result"),
        Demand(REGISTER_WAR, overwrites, "source"),
    ]


def _alu_use(reads: Units, writes: Units, *, widens: bool = False) -> RegisterUse:
    """With `widens`, a load in flight to either half of a register holds up the use of the other."""
    wide_reads, wide_writes = (registers.widened(reads), registers.widened(writes)) if widens else (reads, writes)
    masks: dict[Role, Units] = {"result": wide_reads | wide_writes, "source": writes}
    return masks, partial(_register_demands, wide_reads, wide_writes, writes)


class _ScalarRoles(NamedTuple):
    """What a scalar opcode does beyond using its registers. One with no role at all is plain."""

    waits: Counts  # those that it makes by itself
    is_call: bool
    may_select_mode: bool
    arrives_at_barrier: bool
    waits_at_barrier: bool
    routes: list[str]


def _scalar_roles(opcode: Opcode, target: Target) -> _ScalarRoles:
    name, traits = opcode.name, opcode.traits
    waits: Counts = {}
    if target.has("xcnt") and (traits & {"branch", "call", "return"} or name.startswith(ordering.REPLAY_DRAINS)):
        waits[X] = 0
    if name == "S_BARRIER" and target.has("auto-waitcnt-before-barrier"):
        waits |= dict.fromkeys((*CONVENTION_COUNTERS, STORE), 0)
    return _ScalarRoles(
        waits,
        is_call="call" in traits,
        may_select_mode=name.startswith("S_SETREG") and target.has("expert-mode"),
        arrives_at_barrier=ordering.arrives_at_barrier(opcode),
        waits_at_barrier=name == "S_BARRIER_WAIT",
        routes=ordering.result_routes(opcode, target),
    )


class _OpcodeFacts(NamedTuple):
    """What one `Semantics` works out when it first meets an opcode."""

    rules: list[InstructionRule]  # those that concern it
    roles: _ScalarRoles | None  # of a scalar ALU opcode
    is_wait: bool
    is_plain: bool  # whether it does no more than read and write registers, and no rule concerns it


@cache
def _shapes(hardware: Hardware, expert: bool) -> dict[tuple[str, bool, ordering.FlatReach, int], AccessShape]:
    """Return the shapes met so far, by opcode and form. They depend on no program, so all programs share them."""
    return {}


class Semantics:
    """The effects of instructions on one target, in one scheduling mode."""

    def __init__(self, target: Target, expert: bool, flat_reaches_lds: bool) -> None:
        self.target = target
        self.hardware = hardware(target)
        self.expert = expert
        self.flat_reaches_lds = flat_reaches_lds  # where the instruction does not say
        self.widens = target.has("d16-write-vgpr32")
        self._names_flat_scratch = target.has("flat-scratch-register")
        # What `classify` has found so far, for callers that cannot afford a call for each instruction.
        self.plain: set[str] = set()
        self.special: dict[Instruction, Effect] = {}
        self._rules = instruction_rules(self.hardware)
        self._opcodes: dict[str, _OpcodeFacts] = {}
        self._shapes = _shapes(self.hardware, expert)

    def classify(self, instruction: Instruction) -> Effect | None:
        """Return the effect of an instruction, or None if it is plain."""
        opcode = instruction.opcode
        if (self._opcodes.get(opcode.name) or self._learn(opcode)).is_plain:
            self.plain.add(opcode.name)
            return None
        effect = self.special[instruction] = self.effect(instruction)
        return effect

    def effect(self, instruction: Instruction, tokens: int = 0) -> Effect:
        """Return the effect of an instruction, which holds `tokens` as well as its own until it finishes."""
        opcode = instruction.opcode
        rules, roles, is_wait, _ = self._opcodes.get(opcode.name) or self._learn(opcode)
        demands = [demand for _, only_if, demand in rules if not only_if or only_if(instruction)] if rules else ()
        if is_wait:
            return Effect(self._waits(instruction), (), None, demands)
        if isinstance(instruction, UnknownIndex):
            return _with_unknown_index(self._alu(instruction, demands), instruction)
        if roles is not None:
            return self._scalar(instruction, demands, roles)
        if opcode.family in ("valu", "generic"):
            return self._alu(instruction, demands)
        return self._memory(instruction, demands, tokens)

    def _learn(self, opcode: Opcode) -> _OpcodeFacts:
        rules = [rule for rule in self._rules if rule.concerns(opcode, self.target)]
        is_wait = opcode.name.startswith("S_WAIT")
        roles = _scalar_roles(opcode, self.target) if opcode.family == "salu" else None
        if roles is not None:
            only_uses_registers = not is_wait and not any(roles)
        elif opcode.family == "valu":
            only_uses_registers = not self.expert and "vinterp" not in opcode.traits
        else:
            only_uses_registers = opcode.family == "generic"
        facts = self._opcodes[opcode.name] = _OpcodeFacts(rules, roles, is_wait, only_uses_registers and not rules)
        return facts

    @cached_property
    def entry(self) -> Effect:
        """The operations that a caller may leave in flight."""
        foreign = self.hardware.foreign
        held = dict.fromkeys((LOAD, DS, STORE), SHARED)
        held[LOAD] |= VECTOR
        held[DS] |= VECTOR
        scalar = self.hardware.counter_of["scalar"]
        held[scalar] = held.get(scalar, SHARED) | _ARGUMENT_SCALARS
        if self.target.has("images"):
            held |= {SAMPLE: VECTOR | SHARED, BVH: VECTOR | SHARED, EXP: VECTOR}
        return Effect(entries=[(foreign[counter], bits, 1) for counter, bits in held.items() if counter in foreign])

    def may_reach_lds(self, instruction: Instruction) -> bool:
        """Return whether a flat access may go to LDS."""
        if self.target.has("tgsplit") or "lgkm" not in instruction.opcode.traits:
            return False
        if not instruction.accesses:
            return self.flat_reaches_lds
        return any(
            access.space == LOCAL or (access.space == FLAT and LOCAL not in access.excluded_spaces)
            for access in instruction.accesses
        )

    def _waits(self, instruction: Instruction) -> Counts | None:
        # gfx12 keeps the old opcode, ignores its operand and waits for everything.
        if instruction.opcode.name == "S_WAITCNT" and self.target.has("split-counters"):
            return dict.fromkeys(self.target.limits, 0)
        return instruction.wait

    def _alu(self, instruction: Instruction, demands: Sequence[Demand]) -> Effect:
        reads, writes = operands(instruction)
        is_valu = instruction.opcode.family == "valu"
        waits = None
        if (count := instruction.fields.get("waitexp", 7)) < 7:
            waits = {EXP: count}
        use = _alu_use(reads, writes, widens=self.widens and is_valu)
        if not (self.expert and is_valu):
            return Effect(waits, (), use, demands)
        entries = self._alu_entries(instruction, reads, writes)
        # Only a result that the encoding names is certainly written.
        is_exact = entries[0][0].stream in ordering.INTERLOCKED_STREAMS and "meta" not in instruction.opcode.traits
        supersedes = instruction.results & VECTOR if is_exact and "MOVREL" not in instruction.opcode.name else 0
        return Effect(waits, (), use, demands, entries, None, supersedes)

    def _alu_entries(self, instruction: Instruction, reads: Units, writes: Units) -> list[Entry]:
        traits = instruction.opcode.traits
        stream = "alu"
        if not traits.isdisjoint(ordering.ALU_UNITS):
            stream = next(unit for trait, unit in ordering.ALU_UNITS.items() if trait in traits)
        orders_wide_matrix = self.target.has("wide-matrix-order")
        if stream == "alu-matrix" and orders_wide_matrix and writes.bit_count() >= 2 * ordering.WIDE_MATRIX_REGISTERS:
            stream = "alu-wide-matrix"
        # A scaled matrix instruction is two instructions to the hardware.
        steps = 2 if "scaled-matrix" in traits else 1
        results, sources = self.hardware.alu[stream]
        entries: list[Entry] = [(results, writes & VECTOR, steps), (sources, reads & VECTOR, steps)]
        if orders_wide_matrix:
            for other in ordering.ALSO_FINISHES_AFTER.get(stream, ()):
                entries += [(queue, None, steps if "matrix" in other else 1) for queue in self.hardware.alu[other]]
        return entries

    def _scalar(self, instruction: Instruction, demands: Sequence[Demand], roles: _ScalarRoles) -> Effect:
        reads, writes = operands(instruction)
        hardware, waits, use = self.hardware, roles.waits, _alu_use(reads, writes)
        if roles.is_call:
            stores = [(hardware.foreign[STORE], SHARED, 1)] if STORE in hardware.foreign else []
            completes = dict.fromkeys((*CONVENTION_COUNTERS, VA_VDST, VM_VSRC), 0)
            return Effect(waits, (), use, demands, stores, completes=completes)
        if roles.may_select_mode:
            expert = scheduling_mode(instruction)
            # Outside expert mode the hardware takes these checks over again.
            taken_over = {VA_VDST: 0, VM_VSRC: 0} if expert is False else None
            return Effect(waits, (), use, demands, completes=taken_over, expert=expert)
        drains = [hardware.scc(instruction.immediate)] if roles.waits_at_barrier else []
        entries: list[Entry] = []
        if "barrier" in roles.routes:
            entries = [(hardware.scc(instruction.immediate), SCC, 1)]
        elif roles.routes:
            entries = _entries(self._shape(instruction), writes, ())
        return Effect(waits, drains, use, demands, entries, mark=COHERENT if roles.arrives_at_barrier else 0)

    def _memory(self, instruction: Instruction, demands: Sequence[Demand], tokens: int) -> Effect:
        reads, writes = operands(instruction)
        if self._names_flat_scratch and may_use_scratch(instruction):
            reads |= registers.SPECIAL["flat_scratch"]
        shape = self._shape(instruction)
        streams = shape.source_streams
        sources = [_held_in(stream, instruction, reads) for stream in streams] if streams else ()
        entries = _entries(shape, writes | tokens | shape.tokens | _tokens(instruction), sources)

        used = reads | (registers.widened(writes) if self.widens else writes)
        masks: dict[Role, Units] = {"result": used, "source": writes}
        waits = shape.stalls
        if self.expert:
            masks["alu-result"], masks["alu-source"] = used, writes
            if used & VECTOR:
                demands = [_NO_UNKNOWN_INDEX, *demands]
            if instruction.opcode.family == "ldsdir":
                waits = waits | lds_direct_waits(instruction)
        replayed = sources[streams.index("vector-replay")] if shape.replays else None
        use = masks, partial(shape.register_demands, reads, writes)
        return Effect(waits, shape.drains, use, demands, entries, replayed)

    def _shape(self, instruction: Instruction) -> AccessShape:
        opcode = instruction.opcode
        reach: ordering.FlatReach = "memory"
        if opcode.family == "flat" and self.may_reach_lds(instruction):
            is_local = instruction.accesses and all(access.space == LOCAL for access in instruction.accesses)
            reach = "lds" if is_local else "either"
        gds, export_target = is_gds(instruction), instruction.fields.get("target", 0)
        key = opcode.name, gds, reach, export_target
        if (shape := self._shapes.get(key)) is None:
            shape = self._shapes[key] = AccessShape(opcode, Form(gds, reach, export_target), self.hardware, self.expert)
        return shape


def _with_unknown_index(effect: Effect, instruction: UnknownIndex) -> Effect:
    doubts = [
        Demand(UNKNOWN_INDEX, instruction.may_read | instruction.may_write, "result"),
        Demand(UNKNOWN_INDEX, instruction.may_write, "source"),
    ]
    entries = [(queue, None if held is None else held | INDEXED, steps) for queue, held, steps in effect.entries]
    return effect._replace(demands=[*doubts, *effect.demands], entries=entries)


def _entries(shape: AccessShape, result: int, sources: Sequence[int]) -> list[Entry]:
    held = (None, result, result | LDS_WRITE, GDS, *sources)  # in the order of the numbers in `access_shapes`
    return [(queue, held[number], steps) for queue, number, steps in shape.joins]


def _tokens(access: Instruction) -> int:
    """Return the tokens of an access that depend on its operands and modifiers."""
    traits = access.opcode.traits
    tokens = SHARED if is_shared(access) else 0
    if "cache" in traits:
        return (tokens | WRITE_BACK) if tokens else 0
    if "store" in traits and ordering.stores_registers(access.opcode):
        tokens |= store_tokens(access)
    if "writes-lds" in traits and not is_async(access):
        tokens |= LDS_DMA
    return tokens


def _held_in(stream: str, instruction: Instruction, reads: Units) -> int:
    """Return the registers and tokens that an instruction holds until it leaves one of its source streams."""
    if "PREFETCH" in instruction.opcode.name:
        return 0  # A prefetch from a wrong address does no harm.
    vectors = reads & VECTOR
    if stream.startswith("export"):
        return vectors | EXEC | SHARED
    if stream == "gds-read":
        return vectors | EXEC
    if stream == "store-read":
        return next((operand.units for operand in instruction.operands if operand.units & VECTOR), 0) & vectors
    if stream == "scalar-replay":
        return reads | SHARED
    if stream == "vector-replay":
        # The hardware knows nothing of `undef`, which a spill puts on the parts of a tuple that hold no value.
        has_undefined = any(operand.undef for operand in instruction.operands)
        fetched = operands(instruction, with_undefined=True)[0] if has_undefined else reads
        return fetched | EXEC | (ATOMIC if is_atomic(instruction) else SHARED)
    return vectors
