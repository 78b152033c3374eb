"""The rows of the cycle model's tables. docs/cycles.md explains the columns."""

from typing import NamedTuple

from waitkit.support.verdicts import Verdict


class FunctionRow(NamedTuple):
    function: str
    cycles: float
    simd_cycles: float
    cycles_low: float
    cycles_high: float
    measured_cycles: float | None
    wait_cycles: float
    measured_wait_cycles: float | None
    barrier_cycles: float
    verdict: Verdict
    safe: bool
    assumptions: str
    waves_per_simd: float
    workgroup_size: int
    memory: str
    model: str
    not_costed: int
    caveat: str


class InstructionRow(NamedTuple):
    function: str
    block: str
    line: int
    address: int | None
    text: str
    executions: float
    cycles: float
    measured_cycles: float | None
    stall_cycles: float
    measured_stall_cycles: float | None
    stall_cause: str | None
    cache_lines: float | None
    bank_conflict_ways: float | None


class WaitRow(NamedTuple):
    function: str
    block: str
    line: int
    input_line: int | None
    address: int | None
    text: str
    executions: float
    stall_cycles: float
    measured_stall_cycles: float | None
    counter: str | None
    producer_line: int | None
    producer: str | None
    rule: str | None
    register: str | None
    consumer_line: int | None
    reason: str | None


class StallRow(NamedTuple):
    function: str
    block: str
    line: int
    input_line: int | None
    counter: str
    producer_line: int | None
    producer: str | None
    stall_cycles: float
    rule: str | None


class SavingRow(NamedTuple):
    function: str
    block: str
    line: int
    input_line: int | None
    text: str
    stall_cycles: float
    measured_stall_cycles: float | None
    saved_cycles: float
    rule: str | None


class LoopRow(NamedTuple):
    function: str
    block: str
    line: int
    depth: int
    trips: float
    trips_source: str
    iterations: float
    cycles: float
    cycles_per_iteration: float
    measured_cycles_per_iteration: float | None
    wait_cycles: float
    barrier_cycles: float
