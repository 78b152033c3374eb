"""The instructions whose meaning may depend on a wait, though they use no register that it covers."""

from waitkit.insertion.waitcnt.opcode_classes import ENDS, RETURNS
from waitkit.program.instruction import MARKS, Instruction

# Opcodes whose meaning depends on what has finished before them, by the start of their names.
_ORDERING = (
    # They read a clock or the wave's own counters, or mark a point for a profiler.
    *("S_MEMTIME", "S_MEMREALTIME", "S_GETREG", "S_GET_SHADER_CYCLES", "S_TTRACEDATA", "S_INCPERF", "S_DECPERF"),
    # They signal or observe another wave, the host or a trap handler.
    *("S_BARRIER", "S_GET_BARRIER", "S_SENDMSG", "S_WAKEUP", "S_WAIT_EVENT", "S_TRAP", "S_SETHALT", "S_SETKILL"),
    # They decide when the wave runs, or change the state under which its loads complete.
    *("S_SLEEP", "S_MONITOR_SLEEP", "S_SETPRIO", "S_SETREG", "S_SETVSKIP", "S_ALLOC_VGPR"),
    *("S_DCACHE", "S_ICACHE", "S_GL1_INV"),
    # Their operands do not say which registers they, or the code after them, will touch.
    *("S_MOVREL", "V_MOVREL", "V_SWAPREL", "S_SET_GPR_IDX", "S_SETPC", "S_RFE", "UNKNOWN", "INLINEASM"),
)
_COHERENT = frozenset({"glc", "scc", "sc0", "sc1", "scope"})


def orders(instruction: Instruction) -> bool:
    """Whether it could matter, as to another wave or a clock, that a load had not finished before it."""
    opcode = instruction.opcode
    if opcode.name in MARKS:
        return True
    if "meta" in opcode.traits or opcode.name in ENDS or opcode.name in RETURNS:
        return False
    if opcode.family == "export":
        return True
    if opcode.name.startswith(_ORDERING) or not opcode.traits.isdisjoint(("store", "cache", "call")):
        return True
    return "load" in opcode.traits and is_coherent(instruction)


def is_coherent(access: Instruction) -> bool:
    """Whether an access is volatile or atomic, or has the cache bits of one."""
    if any(operand.volatile or operand.atomic for operand in access.accesses):
        return True
    return access.is_assembly and not _COHERENT.isdisjoint(access.modifiers)
