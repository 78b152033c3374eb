"""Delete or weaken each wait of a Run in turn. For each change that the checker lets pass, find out why."""

from collections import defaultdict
from typing import NamedTuple

from waitkit.checking.block_effects import Effects, Steps
from waitkit.checking.function_scan import Survey
from waitkit.checking.operand_queries import is_filler, operands
from waitkit.checking.solver import Proof
from waitkit.checking.verify import verify
from waitkit.insertion.record.rows import WaitRow, wait_rows
from waitkit.isa.registers import widened
from waitkit.program.instruction import Instruction

ERROR, WARNING, UNEXPLAINED = "caught as an error", "caught as a warning", "unexplained"

# The pass's rules that guard a register. A survivor of one of these needs a reason in the hardware.
_REGISTER_RULES = ("raw", "waw", "war-exp", "xcnt-war", "expert-checks", "exec-export", "point-sample", "d16-widen")


class Mutant(NamedTuple):
    wait: WaitRow
    change: str  # deleted or weakened
    outcome: str  # ERROR, WARNING, or why the wait was not needed


class _Subject:
    """One function with its waits intact."""

    def __init__(self, program, function, effects):
        self.program, self.function, self.effects = program, function, effects
        self.verdict = verify(program.replace(functions=[function]), effects)
        self.steps = Steps(function, Survey(function, program.format == "asm"), effects)
        self.by_line = {line: instruction for _, line, instruction in function.walk()}

    def changed(self, block, position, counter, count):
        function = self.function
        old = function.blocks[block].instructions[position]
        counts = {c: n for c, n in (old.wait | {counter: count}).items() if n < function.target.limits[c]}
        instructions = list(function.blocks[block].instructions)
        instructions[position] = Instruction(old.text, old.opcode, old.operands, wait=counts)
        blocks = list(function.blocks)
        blocks[block] = blocks[block].replace(instructions=instructions)
        return function.replace(blocks=blocks, flow=function.flow)

    def _proof(self, function):
        return Proof(Steps(function, self.steps.survey, self.effects), [0], not function.is_kernel)

    def held_after(self, function, block, position):
        """What each queue holds when the instruction after the run of waits at a position issues."""
        proof = self._proof(function)
        code = function.blocks[block].instructions
        end = next((n for n in range(position, len(code)) if code[n].wait is None), len(code))
        held = defaultdict(int)
        for node in [node for node in proof.exits if node[0] == block]:
            for queue, (bits, _) in proof.in_flight_at(node, end).items():
                held[queue] |= bits
        return held

    def outcome(self, row, block, position, counter, count):
        mutant = self.changed(block, position, counter, count)
        verdict = verify(self.program.replace(functions=[mutant]), self.effects)
        if verdict.findings != self.verdict.findings:
            return ERROR if verdict.errors else WARNING
        before, after = (self.held_after(function, block, position) for function in (self.function, mutant))
        extra = defaultdict(int)
        for queue, bits in after.items():
            extra[queue.role.removeprefix("alu-")] |= bits & ~before[queue]
        rest = self.function.blocks[block].instructions[position:]
        following = next((instruction for instruction in rest if not is_filler(instruction)), None)
        cause = self._cause(row, counter, following, extra["result"], extra["source"])
        if cause == UNEXPLAINED and self._errs_on_some_path(mutant) and not self._errs_on_some_path(self.function):
            return "only a path that cannot run needs it"
        return cause

    def _errs_on_some_path(self, function):
        return any(violation.demand.rule.name.startswith("register-") for violation in self._proof(function).violations)

    def _cause(self, row, counter, following, results, sources):
        """`results` and `sources` stay held without the wait, and did not with it."""
        producer, consumer = self.by_line.get(row.producer_line), self.by_line.get(row.consumer_line)
        if producer and "lds-dma" in producer.opcode.traits and self.steps.regions.pipelined:
            return "waits for DMA into a pipelined LDS buffer, and no race is reported without it"
        if not results | sources:
            return "retires nothing that holds a register or shared memory: other waits, stalls or drains already did"
        if row.rule not in _REGISTER_RULES:
            return "orders memory, or is early: no register needs it, and the code states no fence"
        if not results & consumer.reads | (results | sources) & consumer.writes:
            return "stronger than its consumer needs: the operations that finish in order say more"
        if consumer is not following:
            return "early: a later wait or drain covers its consumer"
        if results & widened(consumer.writes) and consumer.opcode.family not in ("valu", "salu"):
            return "a load overwrites a result that arrives first, in order"
        reads, writes = operands(consumer)
        if not results & reads | (results | sources) & writes:
            return "only a liveness note or an undefined operand names the register"
        stalls = self.steps.semantics[False].hardware.stalling
        if counter in stalls and row.count >= self.function.target.limits[counter] - 1:
            return "the counter is full, so the hardware stalls anyway"
        return UNEXPLAINED


def mutants(run):
    """Functions that are not `safe` to begin with are left out."""
    program, effects = run.program, Effects()
    rows = {(row.line, row.counter): row for row in wait_rows(run.rewrite)}
    for function in program.functions:
        subject = _Subject(program, function, effects)
        for block in function.flow.order if subject.verdict.safe else ():
            code = function.blocks[block]
            for position, instruction in enumerate(code.instructions):
                for counter, count in (instruction.wait or {}).items():
                    row = rows[code.lines[position], function.target.counter_name(counter)]
                    limit = function.target.limits[counter]
                    yield Mutant(row, "deleted", subject.outcome(row, block, position, counter, limit))
                    if count + 1 < limit:
                        yield Mutant(row, "weakened", subject.outcome(row, block, position, counter, count + 1))
