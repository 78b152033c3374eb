"""The check of the counters: each demand that the proof leaves unmet becomes a finding, with a witness."""

from __future__ import annotations

from collections.abc import Iterator

from waitkit.checking import rules, witness
from waitkit.checking.assumptions import answered_rules
from waitkit.checking.context import FunctionContext
from waitkit.checking.findings import Finding, Sentence, SharedWait, line_at, location, wait_instruction
from waitkit.checking.shared_waits import earliest_waits
from waitkit.checking.solver import Proof, Violation
from waitkit.checking.state import REGISTERS
from waitkit.isa import registers
from waitkit.isa.counters import VA_VDST, VM_VSRC
from waitkit.program.instruction import mnemonic


def unmet_demands(context: FunctionContext) -> Iterator[Finding]:
    """Yield the violations of the proof, apart from those that are gaps or that the user's declarations answer."""
    proof, function = context.narrowed, context.narrowed.function
    skipped = (rules.UNKNOWN_INDEX, *answered_rules(context.program.assumptions))
    violations = [violation for violation in proof.violations if violation.demand.rule not in skipped]
    if not violations:
        return
    witnesses = witness.Witnesses(proof)
    for violation, earliest in zip(violations, earliest_waits(proof, violations), strict=True):
        finding = _finding(proof, violation, witnesses.find(violation), context)
        if earliest:
            site, count = earliest
            fix = wait_instruction(violation.queue.counter, count, function.target)
            finding = finding._replace(
                shared_wait=SharedWait(location(context.function, (context.originals[site[0]], site[1])), count, fix)
            )
        yield finding


def lds_races(context: FunctionContext) -> Iterator[Finding]:
    """Yield the races. Their proof knows no async marks, so where a policy leaves one unmet the input is not blamed."""
    races = context.lds.races
    is_unmet = bool(races) and any(found.demand.rule is rules.ASYNC_MARK for found in context.proof.violations)
    for race in races:
        template = race.sentence.template.removesuffix(rules.RACE_OF_THE_INPUT if is_unmet else "")
        yield race._replace(sentence=race.sentence._replace(template=template))


def _registers_at_fault(violation: Violation) -> int:
    """Return how many of the instruction's registers are in flight on the counter. A register has two bits."""
    bits = 0
    for queue, (held, _) in violation.in_flight.items():
        if (queue.counter, queue.role) == (violation.queue.counter, violation.queue.role):
            bits |= held & violation.demand.bits & REGISTERS
    return max((bits.bit_count() + 1) // 2, 1)


def _finding(proof: Proof, violation: Violation, found: witness.Witness, context: FunctionContext) -> Finding:
    function, is_assembly, originals = proof.function, context.survey.is_assembly, context.originals
    block = function.blocks[violation.node[0]]
    line = line_at(block, violation.position)
    at_end = violation.position == len(block.instructions)
    consumer = "the end of the block" if at_end else mnemonic(block.instructions[violation.position], is_assembly)

    is_foreign = violation.queue.stream == "foreign"
    producer, producer_line = "an operation of the caller" if is_foreign else "an earlier operation", None
    if found.producer:
        producer_block, position = function.blocks[found.producer[0]], found.producer[1]
        producer, producer_line = (
            mnemonic(producer_block.instructions[position], is_assembly),
            producer_block.lines[position],
        )
        if is_foreign:
            producer = f"a store of the function called by {producer}"

    rule, counter = violation.demand.rule, violation.queue.counter
    register = registers.name(violation.bits & REGISTERS) if "{register}" in rule.sentence else None
    if counter in (VA_VDST, VM_VSRC):
        rule = rules.IN_EXPERT_MODE.get(rule.name, rule)
    elif register == "scc":
        rule = rules.ON_SCC.get(rule.name, rule)
    counter_name = function.target.counter_name(counter)
    template = rule.sentence
    if found.passes_count and violation.queue.depth == 1:
        template += f"; it can finish out of order, so only {counter_name}(0) covers it"

    entered = found.lines if found.lines[-1:] == (line,) else (*found.lines, line)
    needed = violation.place - 1
    return Finding(
        function.name,
        block.name,
        line,
        rule.severity,
        rule.name,
        counter_name,
        register,
        producer_line,
        needed,
        fix=wait_instruction(counter, needed, function.target),
        path=(producer_line or function.line, *entered),
        sentence=Sentence(template, consumer, producer, violation.demand.origin),
        consumer_at=location(context.function, (originals[violation.node[0]], violation.position))
        if block.lines
        else None,
        producer_at=location(context.function, (originals[found.producer[0]], found.producer[1]))
        if found.producer
        else None,
        distance=found.distance,
        registers_at_fault=_registers_at_fault(violation) if register else 1,
    )
