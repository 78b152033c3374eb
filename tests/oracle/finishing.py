"""A policy's output, finished by llc 22 and checked as assembly, which has only the operands that hardware sees."""

from itertools import pairwise
from typing import NamedTuple

import waitkit as wk
from tests.insertion.tight.corpus import finished
from tests.oracle.compare import bodies
from tests.oracle.llc import PASS, llc
from tests.oracle.spilling_kernels import spilling_kernels
from waitkit.checking.verify import verify
from waitkit.formats.mir.reader import read_mir
from waitkit.isa.processors import target
from waitkit.isa.registers import VECTOR


class Spilling(NamedTuple):
    mir: str
    kernels: int  # how many of its kernels store a spilled register to scratch


def spilling_mir(seed, count, mcpu):
    """Random kernels, compiled up to the pass."""
    mir = llc(22, spilling_kernels(seed, count, target(mcpu)), "ir", mcpu, f"-stop-before={PASS}")
    return Spilling(mir, sum(any("into %stack." in line for line in body) for body in bodies(mir).values()))


class Errors(NamedTuple):
    missing_waits: list
    miscompiled: list  # llc 22 can misplace an s_set_vgpr_msb, and a load then has other registers: no wait mends that
    own_races: list  # in kernels that race under every policy


def _vector_operands(instruction):
    return instruction.results & VECTOR, instruction.sources & VECTOR


def errors_when_finished(mir, mcpu, policy):
    """The errors on counters. Raises RefusedError if llc does not take the output."""
    run = wk.insert(read_mir(mir, "input.mir", mcpu, None), policy)
    assembly = finished(run.text, mcpu)
    found = Errors([], [], [])
    for error in verify(assembly).errors:
        if error.rule == "lds-race" and error.function in _racing_as_written(run):
            found.own_races.append(error)
        elif error.counter is not None:
            (found.miscompiled if _is_miscompiled(error, run.program, assembly) else found.missing_waits).append(error)
    return found


def _racing_as_written(run):
    findings = wk.check(run).findings
    return set(findings.function[findings.message.str.contains("the input allows this race")])


def _is_miscompiled(error, mir, assembly):
    """Whether the producer follows an s_set_vgpr_msb and has registers that no instruction of the MIR has."""
    before, after = (next(f for f in program.functions if f.name == error.function) for program in (mir, assembly))
    given = {_vector_operands(instruction) for _, _, instruction in before.walk()}
    return any(
        line == error.producer_line
        and previous.opcode.name == "S_SET_VGPR_MSB"
        and _vector_operands(producer) not in given
        for (_, _, previous), (_, line, producer) in pairwise(after.walk())
    )


def missing_waits(mir, mcpu, policy):
    return errors_when_finished(mir, mcpu, policy).missing_waits
