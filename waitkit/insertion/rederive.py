"""Take out the waits that only registers need, so that the pass can derive them again.

Code does not say which of its waits are fences. One is taken for a register wait only if it retires nothing but plain
loads, and every path uses all their results before the next instruction that another wave could observe.
"""

import re
from collections.abc import Sequence

from waitkit.insertion.consumers import touched
from waitkit.insertion.draft import Draft, Edit, Vacancy, edited
from waitkit.insertion.recorder import Covered, Recorder
from waitkit.insertion.rewrite import Rewrite
from waitkit.insertion.spans import joined_lines
from waitkit.insertion.steps import ENDS, RETURNS, Steps
from waitkit.isa import registers, waits
from waitkit.isa.counters import BVH, COUNTERS, DS, KM, LOAD, SAMPLE, Counter
from waitkit.program.instruction import MARKS, Instruction
from waitkit.program.model import Function, Program

_RESULT_COUNTERS = (LOAD, SAMPLE, BVH, DS, KM)
_ORDERING = (
    "S_BARRIER",
    "S_SENDMSG",
    "S_MEMTIME",
    "S_MEMREALTIME",
    "S_DCACHE",
    "S_SETPC",
    "S_SLEEP",
    "UNKNOWN",
    "INLINEASM",
)
_COHERENT = re.compile(r"\b(glc|sc0|sc1|scope:)")

# A wait whose results go unused for longer than this is left alone, which keeps the search linear.
_HORIZON = 4096


def without_register_waits(explained: Rewrite) -> Program:
    """`explained` is a fresh Rewrite that adds nothing. Each wait that goes leaves a Vacancy."""
    for draft, recorder in zip(explained.drafts, explained.recorders, strict=True):
        joined = joined_lines(draft.function)
        for index, dirty in _dirty_at_entry(draft.function, recorder.steps).items():
            edits = [edit for edit in _edits(draft.function, index, dirty, recorder) if edit.tag not in joined]
            draft.blocks[index] = edited(draft.blocks[index], [_vacated(edit, draft, recorder.steps) for edit in edits])
    return explained.program


def _vacated(edit: Edit, draft: Draft, steps: Steps) -> Edit:
    if edit.instruction:
        return edit
    nop = steps.setup.build("S_NOP", 0)
    return edit._replace(instruction=Vacancy(nop.text, nop.opcode, nop.operands), tag=draft.new_tag())


def _edits(function: Function, index: int, dirty: frozenset[Counter], recorder: Recorder) -> list[Edit]:
    block, steps = function.blocks[index], recorder.steps
    edits = []
    for position, (instruction, line) in enumerate(zip(block.instructions, block.lines, strict=True)):
        covered = recorder.covered.get(line, {})
        left = {
            counter: count
            for counter, count in (instruction.wait or {}).items()
            if counter not in _RESULT_COUNTERS
            or counter in dirty
            or _may_end_hazard(instruction, steps)
            or not _is_used_in_time(function, index, position, counter, covered.get(counter, []), steps)
        }
        if instruction.wait and left != instruction.wait and instruction.opcode.name in waits.OPCODES:
            edits.append(Edit(position, True, steps.setup.wait(instruction.opcode.name, left) if left else None, line))
        dirty = _dirty_after(instruction, dirty, steps)
    return edits


def _may_end_hazard(wait: Instruction, steps: Steps) -> bool:
    return steps.setup.target.has("full-wait-ends-hazards") and wait.opcode.name == "S_WAITCNT" and wait.immediate == 0


def _may_rely_on_wait(instruction: Instruction, counter: Counter, steps: Steps) -> bool:
    name, family, _, _ = instruction.opcode
    overwrites = counter == DS and family == "valu" and bool(instruction.writes & registers.SCALAR)
    return steps.setup.target.has("wait-ends-hazards") and (overwrites or name == "S_DENORM_MODE")


def _orders(instruction: Instruction) -> bool:
    """Whether another wave, or a clock, could tell that a load had not finished before it."""
    opcode = instruction.opcode
    if opcode.name in MARKS:
        return True
    if "meta" in opcode.traits or opcode.name in ENDS or opcode.name in RETURNS:
        return False
    if opcode.name.startswith(_ORDERING) or not opcode.traits.isdisjoint(("store", "cache", "call")):
        return True
    is_coherent = any(access.volatile or access.atomic for access in instruction.accesses)
    return "load" in opcode.traits and (is_coherent or bool(_COHERENT.search(instruction.text)))


def _dirty_after(instruction: Instruction, dirty: frozenset[Counter], steps: Steps) -> frozenset[Counter]:
    if instruction.wait is not None:
        return dirty - {counter for counter, count in instruction.wait.items() if not count}
    if instruction.opcode.family == "flat" and steps.setup.target.has("flat-for-global"):
        dirty |= {DS}  # The pass takes it to stay out of LDS, and the author may know better.
    if not _orders(instruction):
        return dirty
    return dirty.union(event.counter for event in steps[instruction].events)


def _dirty_at_entry(function: Function, steps: Steps) -> dict[int, frozenset[Counter]]:
    """For each reachable block, the counters that may hold something other than plain loads."""
    entries = {0: frozenset(() if function.is_kernel else COUNTERS)}
    work = [0]
    while work:
        block = function.blocks[index := work.pop()]
        dirty = entries[index]
        for instruction in block.instructions:
            dirty = _dirty_after(instruction, dirty, steps)
        for successor in block.successors:
            if successor not in entries or not dirty <= entries[successor]:
                entries[successor] = dirty | entries.get(successor, frozenset())
                work.append(successor)
    return entries


def _is_used_in_time(
    function: Function, index: int, position: int, counter: Counter, covered: Sequence[Covered], steps: Steps
) -> bool:
    budget = _HORIZON
    seen = set()
    work = [(index, position + 1, tuple(covered))]
    while work:
        index, start, unused = work.pop()
        instructions = function.blocks[index].instructions
        for instruction in instructions[start : start + budget]:
            budget -= 1
            if instruction.wait is None and "meta" not in instruction.opcode.traits:
                unused = tuple(each for each in unused if not touched(steps[instruction], counter, each, steps))
                if not unused:
                    break
                if _orders(instruction) or _may_rely_on_wait(instruction, counter, steps):
                    return False
        if budget <= 0:
            return False
        for successor in function.blocks[index].successors if unused else ():
            if (successor, unused) not in seen:
                seen.add((successor, unused))
                work.append((successor, 0, unused))
    return bool(covered)
