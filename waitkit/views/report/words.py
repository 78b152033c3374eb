"""Numbers and names as every part of a report spells them."""

import re
from collections.abc import Callable

from waitkit.studies.diff.changes import ChangeRow
from waitkit.studies.diff.results import Found, FunctionRow, GapRow, HazardRow
from waitkit.views.code.words import clipped

Placed = ChangeRow | FunctionRow | GapRow | HazardRow

_MIR_TUPLE = re.compile(r"\$([vsa])gpr(\d+)(?:_\1gpr(\d+))*\b")


def percent(value: float | None) -> str:
    return "" if value is None else f"{value:+.2f}%" if round(value, 2) else "0%"


def number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign},.0f}" if round(value) else "0"


def cycles_change(row: FunctionRow) -> str:
    cycles = f"{number(row.cycles_before)} to {number(row.cycles_after)} cycles"
    return cycles if row.change_percent is None else f"{percent(row.change_percent)} ({cycles})"


def with_short_registers(text: str) -> str:
    """Return MIR with `v[4:7]` for `$vgpr4_vgpr5_vgpr6_vgpr7`, as the CFG has it."""
    return _MIR_TUPLE.sub(lambda found: found.expand(r"\1[\2:\3]" if found[3] else r"\1\2"), text)


def key_of(row: Placed) -> tuple[str, str | None, str | None]:
    return row.file, row.mcpu, row.function


def file_of(row: Placed) -> str:
    """Return the name of a row's file, with the processor unless that name holds it."""
    name = str(row.file).rpartition("/")[2]
    return clipped(f"{name}, {row.mcpu}" if row.mcpu and row.mcpu not in name else name, 80)


def naming(found: Found) -> Callable[[Placed], str]:
    """Return how a report names the function of a row: with its file, unless there is but one."""
    has_one_file = (
        len({(row.file, row.mcpu) for row in found.functions}) == 1 and found.summaries and not found.unmatched
    )
    return lambda row: clipped(row.function, 80) if has_one_file and row.function else whereabouts(row)


def whereabouts(row: Placed) -> str:
    return f"{clipped(row.function, 80)} ({file_of(row)})" if row.function else file_of(row)
