"""Thread traces as `rocprofv3` writes them: `code.json` and `stats_*.csv`, with one row for each instruction.

The program's text is a listing with one row a line, in the file's order. Its blocks are in the order of the addresses.
"""

from collections.abc import Collection, Sequence

from waitkit.formats.assembly.reader import read_rows
from waitkit.formats.debug_info.lazy import locate_by_column
from waitkit.formats.traces.address_order import arrange, missing_rows
from waitkit.formats.traces.columns import MAX_COUNT, Row, is_trace, read_table
from waitkit.formats.traces.run_folders import Surroundings, surroundings
from waitkit.isa.processors import Target, target
from waitkit.program.model import Block, Function, Program
from waitkit.support.errors import WaitkitError

__all__ = ["is_trace", "read_trace"]


def read_trace(
    text: str, path: str, mcpu: str | None = None, mattr: str | None = None, *, allow_unknown: bool = False
) -> Program:
    try:
        return _read(text, path, mcpu, mattr or "", allow_unknown)
    except WaitkitError as error:
        raise error.at(path) from None


def _read(text: str, path: str, mcpu: str | None, mattr: str, allow_unknown: bool) -> Program:
    table = read_table(text)
    if not any(row.measurement.hits for row in table.rows if not row.is_label):
        raise WaitkitError("the trace has no hits: no wave ran on the compute unit that was traced")
    around = surroundings(path, {row.code_object for row in table.rows})
    rows, stand_ins, gaps = arrange(table.rows)
    chosen = _target(around, mcpu, mattr)
    program = read_rows(_text(table.rows), path, map(_statement, rows), chosen, allow_unknown=allow_unknown)
    by_line = {row.line: row for row in rows if not row.is_label}
    for function in program.functions:
        gaps += missing_rows(function, by_line, is_csv=table.is_csv)
        _require_an_end(function, by_line, stand_ins)
    functions = [
        function.replace(blocks=[_as_traced(block, by_line, stand_ins, function.line) for block in function.blocks])
        for function in program.functions
    ]
    measurements = {row.line: row.measurement for row in table.rows if not row.is_label}
    shared = {
        "gaps": (*program.gaps, *gaps),
        "files_read": around.files_read,
        "capture": around.capture._replace(has_idle=table.has_idle),
    }
    program = program.replace(functions=functions, measurements=measurements, **shared)
    program = program.replace(listing=program.listing and _measured_listing(program, program.listing, stand_ins))
    return locate_by_column(program, {row.line: row.source for row in table.rows if not row.is_label})


def _target(around: Surroundings, mcpu: str | None, mattr: str) -> Target:
    processors = around.processors
    if mcpu:
        if processors and target(mcpu).mcpu not in processors:
            named = " or ".join(processors)
            raise WaitkitError(f"the files beside this trace say {named}, which conflicts with --mcpu {mcpu}")
        return target(mcpu, mattr)
    if around.agent_files and not processors:
        cause = "no GPU is in its column Name; restore it as rocprofv3 wrote it, or give --mcpu (in Python, mcpu=)"
        raise WaitkitError(cause, around.agent_files[0])
    if len(processors) != 1:
        known = f"this trace ran on {' or '.join(processors)}" if processors else "a trace does not name its processor"
        raise WaitkitError(f"{known}; give one with --mcpu (in Python, mcpu=), or load rocprofv3's whole folder")
    return target(processors[0], mattr)


def _statement(row: Row) -> tuple[int, int | None, str]:
    """Each code object has addresses of its own, which are kept apart while branches are resolved."""
    return row.line, None if row.is_label else row.code_object * MAX_COUNT + row.address, row.statement


def _text(rows: Sequence[Row]) -> str:
    lines = [""] * rows[-1].line
    for row in rows:
        lines[row.line - 1] = row.statement if row.is_label else f"\t{row.text:58} // {row.address:012X}:"
    return "\n".join(lines) + "\n"


def _as_traced(block: Block, rows: dict[int, Row], stand_ins: Collection[int], function_line: int) -> Block:
    """Give a block its addresses. One that stands for unlisted code is left empty, since nothing is known of it."""
    if block.lines and block.lines[0] in stand_ins:
        name = f"unlisted_{rows[block.lines[0]].address:x}"
        return block.replace(name=name, line=function_line, instructions=[], lines=[], addresses=[])
    return block.replace(addresses=[rows[line].address for line in block.lines])


def _measured_listing(program: Program, listing: Program, stand_ins: Collection[int]) -> Program:
    """Carry what the trace says over to the listing that the pass edits, where a branch needs somewhere to lead."""
    own_lines, measurements = listing.source_map.origins or (), program.measurements or {}
    text = list(listing.lines)
    for line, own in enumerate(own_lines):
        if own in stand_ins:
            text[line - 1] += " ; in place of code that the trace does not list"
    return listing.replace(
        text="\n".join(text),
        source_map=listing.source_map.without(frozenset(stand_ins)),
        measurements={line: measurements[own] for line, own in enumerate(own_lines) if own in measurements},
        gaps=tuple(
            gap._replace(line=own_lines.index(gap.line) if gap.line in own_lines else None) for gap in program.gaps
        ),
        files_read=program.files_read,
        capture=program.capture,
    )


def _require_an_end(function: Function, rows: dict[int, Row], stand_ins: Collection[int]) -> None:
    """Waves that start must have somewhere to end, or rows are missing."""
    code = [(line, instruction) for _, line, instruction in function.walk() if line not in stand_ins]
    ran = [line for line, _ in code if rows[line].measurement.hits]
    if not ran:
        return
    has_end = any(
        "return" in instruction.opcode.traits or "SETPC" in instruction.opcode.name for _, instruction in code
    )
    last_line, last = code[-1]
    runs_off = last_line == ran[-1] and not last.opcode.traits & {"no-fallthrough", "branch", "call"}
    if not has_end or (runs_off and last.opcode.name != "S_TRAP"):
        cause = f"no row shows where waves go on to end {function.name}; is the trace filtered or cut short?"
        raise WaitkitError(cause, line=ran[-1])
