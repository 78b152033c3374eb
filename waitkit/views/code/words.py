"""Code and annotations as short text, the same in the listing and the CFG."""

from collections import Counter
from collections.abc import Iterable, Sequence
from textwrap import wrap

from waitkit.isa import registers
from waitkit.isa.barriers import waits_at_barrier
from waitkit.isa.waits import depctr_counts
from waitkit.program.instruction import Instruction, Operand, mnemonic
from waitkit.program.source_lines import SourceLine
from waitkit.support.text import counted
from waitkit.views.code.scene import Change, Row, Scene, Wait

MARKS: dict[Change, str] = {
    "inserted": "+",
    "tightened": "▲",
    "kept": "=",
    "relaxed": "▽",
    "moved": "↕",
    "deleted": "\N{MINUS SIGN}",
    "missing": "!",
}
STALL = "modelled stall at waits and barriers, in cycles per wave"
IN_OVERLAY = {"inserted": "added", "kept": "same", "deleted": "removed"}
_MEMORY = ("smem", "ds", "ldsdir", "flat", "global", "scratch", "buffer", "image", "export", "tensor")


def clipped(text: str, width: int) -> str:
    """Printable text of at most `width` characters."""
    text = text if len(text) <= width else text[: width - 1] + "…"
    return text if text.isprintable() else "".join(sign if sign.isprintable() else "?" for sign in text)


def wrapped(details: str, width: int) -> list[str]:
    """A heading's details in lines, broken between two facts where they fit."""
    lines: list[str] = []
    for fact in clipped(details, 500).split(" · "):
        if lines and len(lines[-1]) + len(fact) + 3 <= width:
            lines[-1] += f" · {fact}"
        else:
            lines += wrap(fact, width)
    return lines


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def signed(number: float, format: str = ",.0f") -> str:
    return f"{number:+{format}}".replace("-", "\N{MINUS SIGN}")


def stall_change(cycles: float) -> str:
    return signed(cycles) if abs(cycles) > 0.5 else ""


def move(row: Row) -> tuple[str, str]:
    """The mark and the words for an instruction that the baseline has elsewhere."""
    if not row.moved:
        return "", ""
    return ("↑", f"moved up {-row.moved:,}") if row.moved < 0 else ("↓", f"moved down {row.moved:,}")


def change_name(change: Change, scene: Scene) -> str:
    return IN_OVERLAY.get(change, change) if scene.baseline else change


def is_barrier(instruction: Instruction) -> bool:
    """Where a wave stops for the others: the whole barrier, or the second half of a split one."""
    return waits_at_barrier(instruction.opcode)


def is_memory(instruction: Instruction) -> bool:
    return instruction.opcode.family in _MEMORY


def code(instruction: Instruction, is_assembly: bool) -> str:
    """Assembly as it is written, and MIR without its flags, implicit operands and memory operands."""
    if instruction.wait is not None:
        return _idle_wait(instruction, is_assembly)
    if is_assembly:
        return " ".join(instruction.text.split())
    explicit = [operand for operand in instruction.operands if not operand.implicit]
    results = ", ".join(_operand(operand) for operand in explicit if operand.writes)
    sources = [_operand(operand) for operand in explicit if not operand.writes]
    while is_memory(instruction) and sources[-1:] == ["0"]:
        sources.pop()
    return f"{results}{' = ' if results else ''}{instruction.opcode.name} {', '.join(sources)}".rstrip()


def _operand(operand: Operand) -> str:
    return registers.name(operand.units) if operand.units else operand.text


def _idle_wait(instruction: Instruction, is_assembly: bool) -> str:
    """A wait on no memory counter, whose immediate is no more readable than another's."""
    name = mnemonic(instruction, True) if is_assembly else instruction.opcode.name
    immediate = instruction.immediate
    if not instruction.opcode.name.startswith("S_WAITCNT_DEPCTR"):
        return f"{name} (no counter)"
    if immediate is None:
        return instruction.text
    return " ".join([name, *(f"{field}({count})" for field, count in depctr_counts(immediate).items())])


def place(source: SourceLine | None, form: str = "{}") -> str:
    """A source line as `kernel.py:15`, or nothing. A long name is cut, and never its number."""
    if source is None:
        return ""
    name, _, line = source.brief.rpartition(":")
    return form.format(f"{clipped(name, 24)}:{line}")


def why(wait: Wait, scene: Scene, *, has_source: bool = True) -> str:
    """Each count's rule, register and producer with its source line, and what the wait was before."""
    causes = []
    for count in wait.counts:
        site = scene.producer_of(count)
        number = scene.row(site).number if site else 0
        source = scene.row(site).source if site and has_source else None
        cause = (count.rule, clipped(count.register or "", 16), f"← {number}" if number else "", place(source, "({})"))
        causes.append(" ".join(filter(None, cause)))
    parts = [wait.severity, f"was {wait.was}" if wait.was else "", *dict.fromkeys(causes)]
    return "; ".join(filter(None, parts))


def _kind(row: Row) -> str | None:
    if row.wait:
        return {"deleted": None, "missing": "missing wait"}.get(row.wait.change, "wait")
    assert row.instruction
    opcode = row.instruction.opcode
    if opcode.family in _MEMORY:
        return opcode.family
    return "barrier" if is_barrier(row.instruction) else "matrix" if "matrix" in opcode.traits else None


def notable(rows: Sequence[Row]) -> str:
    """The waits and barriers among some rows, and their commonest kinds of memory or matrix work."""
    kinds = Counter(filter(None, map(_kind, rows)))
    parts = [counted(kinds.pop(noun), noun) for noun in ("missing wait", "wait", "barrier") if noun in kinds]
    parts += [f"{moved:,} moved"] if (moved := sum(bool(row.moved) for row in rows)) else []
    return ", ".join(parts + [f"{number} {kind}" for kind, number in kinds.most_common(3)])


def folded(rows: Sequence[Row]) -> str:
    """What a run of hidden rows holds: `143 more: 12 waits, 32 matrix, 8 ds`. It counts as a block's heading does."""
    issued = _issued(row.instruction for row in rows if row.instruction)
    amount = f"{issued:,} more" if issued else f"{counted(len(rows), 'row')} with no code"
    return f"{amount}: {notable(rows)}".removesuffix(": ")


def _issued(instructions: Iterable[Instruction]) -> int:
    return sum(not instruction.is_meta(True) for instruction in instructions)


def block_facts(scene: Scene, index: int) -> str:
    facts = [counted(_issued(scene.function.blocks[index].instructions), "instruction")]
    if scene.executions is not None:
        runs = scene.executions.get(index, 0.0)
        facts.append(f"runs {amount(runs)}\N{MULTIPLICATION SIGN}" if runs else "not run")
    return " · ".join(facts)
