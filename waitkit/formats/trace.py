"""Thread traces as `rocprofv3` writes them: `code.json` and `stats_*.csv`, with one row for each instruction.

The program's text is a listing with one row a line. A line's number is that of the CSV file, or the row's in the JSON.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from waitkit.errors import WaitkitError, legible
from waitkit.formats.assembly.reader import read_rows
from waitkit.isa.processors import target
from waitkit.program.model import Function, Measurement, Program

# Each field of a Row after its line, under the names that the two formats give it.
_COLUMNS = (("Instruction", "ISA"), ("CodeObj",), ("Vaddr",), ("Hitcount", "Hit"), ("Latency",), ("Stall",), ("Idle",))
_JSON_HEADER = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle"
_CSV_HEADER = re.compile(r"(?im)^[^\n]*\bvaddr\b[^\n]*\bhitcount\b[^\n]*$|^[^\n]*\bhitcount\b[^\n]*\bvaddr\b[^\n]*$")
_MAX_COUNT = 1 << 64
_BOM = "\ufeff"


class Row(NamedTuple):
    line: int
    text: str
    code_object: int
    address: int
    measurement: Measurement

    @property
    def is_label(self) -> bool:
        """A comment row names the function that follows."""
        return self.text.startswith(";")

    @property
    def statement(self) -> str:
        return f"{self.text[1:].strip()}:" if self.is_label else self.text


def is_trace(text: str) -> bool:
    opening = text[:4096].lstrip(_BOM).lstrip()
    return bool(re.search(r'"(code|header)"\s*:', opening) if opening.startswith("{") else _CSV_HEADER.search(opening))


def read_trace(
    text: str, path: str, mcpu: str | None = None, mattr: str | None = None, *, allow_unknown: bool = False
) -> Program:
    text = text.lstrip(_BOM)
    try:
        rows = list(_json_rows(text) if text.lstrip().startswith("{") else _csv_rows(text))
    except WaitkitError as error:
        raise error.at(path) from None
    if not any(row.measurement.hits for row in rows if not row.is_label):
        raise WaitkitError("the trace has no hits: no wave ran on the compute unit that was traced", path)
    if not mcpu:
        raise WaitkitError("a trace does not name its processor; give one with --mcpu (in Python, mcpu=)", path)
    chosen = target(mcpu, mattr or "")
    program = read_rows(_listing(rows), path, map(_statement, rows), chosen, allow_unknown=allow_unknown)
    addresses = {row.line: row.address for row in rows}
    measurements = {row.line: row.measurement for row in rows if not row.is_label}
    functions = []
    for function in program.functions:
        _require_an_end(function, measurements, path)
        blocks = [block.replace(addresses=[addresses[line] for line in block.lines]) for block in function.blocks]
        functions.append(function.replace(blocks=blocks))
    if (listing := program.listing) and listing.input_lines:
        by_line = {line: measurements[own] for line, own in enumerate(listing.input_lines) if own in measurements}
        listing = listing.replace(measurements=by_line)
    return program.replace(functions=functions, measurements=measurements, listing=listing)


def _statement(row: Row) -> tuple[int, int | None, str]:
    """Each code object has addresses of its own, which are kept apart while branches are resolved."""
    return row.line, None if row.is_label else row.code_object * _MAX_COUNT + row.address, row.statement


def _listing(rows: Sequence[Row]) -> str:
    lines = [""] * rows[-1].line
    for row in rows:
        lines[row.line - 1] = row.statement if row.is_label else f"\t{row.text:58} // {row.address:012X}:"
    return "\n".join(lines) + "\n"


def _require_an_end(function: Function, measurements: dict[int, Measurement], path: str) -> None:
    """Waves that start must end somewhere, or rows are missing."""
    ran = [(line, instruction) for _, line, instruction in function.walk() if measurements[line].hits]
    if ran and not any("return" in each.opcode.traits or "SETPC" in each.opcode.name for _, each in ran):
        raise WaitkitError(f"no wave reaches the end of {function.name}; is the trace cut short?", path, ran[-1][0])


def _json_rows(text: str) -> Iterator[Row]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno}: {error.msg}; is the trace cut short?"
        raise WaitkitError(cause, line=error.lineno) from None
    except (RecursionError, ValueError):
        raise WaitkitError("not a thread trace: the JSON is nested too deeply or has too long a number") from None
    code = document.get("code") or []
    if not isinstance(code, list):
        raise WaitkitError('not a thread trace: "code" is not a list of rows')
    names = str(document.get("header", _JSON_HEADER)).split(",")
    columns = _columns(names, 1)
    for number, cells in enumerate(code, 1):
        if not isinstance(cells, list) or len(cells) <= max(columns):
            raise WaitkitError(f"this row of the trace does not have its {len(names)} fields", line=number)
        if row := _row(number, cells, columns, names):
            yield row


def _csv_rows(text: str) -> Iterator[Row]:
    header = _CSV_HEADER.search(text, 0, 8192)
    if not header:
        raise WaitkitError("not a thread trace: no header names the columns Vaddr and Hitcount", line=1)
    above = text.count("\n", 0, header.start())
    delimiter = max(",;\t", key=header[0].count)
    table = csv.reader(io.StringIO(text[header.start() :], newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        names = next(table)
        while not names[-1].strip():
            names.pop()
        columns = _columns(names, above + 1)
        for cells in table:
            if not "".join(cells).strip():
                continue
            if len(cells) <= max(columns):
                cause = f"this row has {len(cells)} of {len(names)} fields; is the trace cut short?"
                raise WaitkitError(cause, line=above + table.line_num)
            if row := _row(above + table.line_num, cells, columns, names):
                yield row
    except csv.Error as error:
        raise WaitkitError(f"not valid CSV: {error}", line=above + table.line_num) from None


def _columns(names: Sequence[str], line: int) -> list[int]:
    """Where each field of a Row stands."""
    places = {name.strip().lower(): place for place, name in enumerate(names)}
    columns = []
    for spellings in _COLUMNS:
        found = [places[name.lower()] for name in spellings if name.lower() in places]
        if not found:
            raise WaitkitError(f"the trace has no column {spellings[0]}", line=line)
        columns.append(found[0])
    return columns


def _row(line: int, cells: Sequence[object], columns: Sequence[int], names: Sequence[str]) -> Row | None:
    text = legible(" ".join(str(cells[columns[0]]).split()))
    if not text.lstrip(";"):
        return None
    code_object, address, *counts = (_count(cells[column], names[column].strip(), line) for column in columns[1:])
    return Row(line, text, code_object, address, Measurement(*counts))


def _count(cell: object, column: str, line: int) -> int:
    if type(cell) is int and 0 <= cell < _MAX_COUNT:
        return cell
    word = str(cell).strip().lower().removesuffix(".0")
    if not re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", word):
        raise WaitkitError(f"{column} must be a whole number that is not negative, not {str(cell)[:40]!r}", line=line)
    return int(word, 16 if word.startswith("0x") else 10)
