"""llvm-mc's output as a listing: one instruction a line, each with its address, and raw words decoded."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from waitkit.errors import WaitkitError
from waitkit.formats.macros.markers import MARKER

_ENCODING = "; encoding: ["
_RAW_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_NUMBER = re.compile(r"-?(?:0x[0-9a-fA-F]+|\d+)")
_DISASSEMBLED = re.compile(r"^\t(.*?)\s*// ([0-9A-F]+):", re.MULTILINE)
_ADDRESS = re.compile(r" // [0-9A-F]{12}:(.*)")
_SECTIONS = (".text", ".section", ".data", ".bss", ".rodata")
_CODE_SECTION = re.compile(r'\.text|\.section\s+(?:"?\.text|.*,\s*"\w*x)')

MAX_RAW_BYTES = 16 << 20


class Origin(NamedTuple):
    line: int  # in the user's file
    included: str = ""  # `name.inc:12`, for code from an include


class _Row(NamedTuple):
    text: str
    origin: Origin
    address: int | None = None  # of an instruction


class _RawRun(NamedTuple):
    """Data directives in a row. One instruction may span several."""

    address: int
    data: bytearray
    origins: dict[int, Origin]  # by offset, for each word


def without_addresses(text: str) -> str:
    """A rendered listing, with only the places in includes left in its comments."""
    return _ADDRESS.sub(lambda match: f" ;{match[1]}" if match[1] else "", text)


class Listing:
    def __init__(self, output: str, file_names: Sequence[str]) -> None:
        self._items: list[_Row | _RawRun] = []
        self._origin = Origin(0)
        self._section = ".text"
        self._is_code = True
        self._sizes = {self._section: 0}
        self._variables: set[str] = set()
        self._in_variable = False
        for row in output.split("\n"):
            if marker := MARKER.match(row):
                number, line = int(marker[1]), int(marker[2])
                self._origin = Origin(self._origin.line, f"{file_names[number]}:{line}") if number else Origin(line)
            elif _ENCODING in row:
                text, _, encoding = row.partition(_ENCODING)
                self._in_variable = False
                self._items.append(_Row(text.strip(), self._origin, self._advance(encoding.count(",") + 1)))
            elif file_names and not self._origin.line and row.startswith(".set "):
                continue  # a --defsym, whose value is in the code by now, and which the user's build will give again
            elif row.strip() and not row.lstrip().startswith(";"):
                self._directive(row)

    def _advance(self, size: int) -> int:
        address = self._sizes[self._section]
        self._sizes[self._section] += size
        return address

    def _directive(self, row: str) -> None:
        name, *arguments = row.replace(",", " ").split() or [""]
        if name in _SECTIONS:
            self._section = arguments[0] if name == ".section" else name
            self._is_code = bool(_CODE_SECTION.match(row.strip()))
            self._sizes.setdefault(self._section, 0)
        elif name == ".type" and arguments[-1] == "@object":
            self._variables.add(arguments[0])
        elif name.endswith(":"):
            self._in_variable = name[:-1] in self._variables
        elif self._is_code and name.startswith(".p2align"):
            self._advance(-self._sizes[self._section] % (1 << int(arguments[0])))
        elif self._is_code and (data := self._bytes(name, arguments)) is not None:
            if not self._in_variable:
                self._add_raw(data)
                return
            self._advance(len(data))
        self._items.append(_Row(row, self._origin))

    def _bytes(self, name: str, arguments: list[str]) -> bytes | None:
        if name not in (*_RAW_SIZES, ".fill", ".zero"):
            return None
        if not all(map(_NUMBER.fullmatch, arguments)):
            raise WaitkitError(f"the value of this {name} depends on a later label or symbol", line=self._origin.line)
        numbers = [int(argument, 0) for argument in arguments]
        if name == ".fill":
            count, size, value = numbers
        elif name == ".zero":
            count, size, value = numbers[0], 1, sum(numbers[1:])
        else:
            count, size, value = 1, _RAW_SIZES[name], numbers[0]
        if self._sizes[self._section] + count * size > MAX_RAW_BYTES:
            raise WaitkitError(f"the code is past the limit of {MAX_RAW_BYTES >> 20} MiB", line=self._origin.line)
        return (value % (1 << 8 * size)).to_bytes(size, "little") * count

    def _add_raw(self, data: bytes) -> None:
        address = self._advance(len(data))
        run = self._items[-1] if self._items else None
        if not isinstance(run, _RawRun):
            self._items.append(run := _RawRun(address, bytearray(), {}))
        start = len(run.data)
        run.origins.update(dict.fromkeys(range(start + -start % 4, start + len(data), 4), self._origin))
        run.data.extend(data)

    def _decoded_rows(self, disassemble: Callable[[str], str]) -> list[_Row]:
        """All runs go through the disassembler at once. The label before each keeps it from running into the next."""
        runs = [item for item in self._items if isinstance(item, _RawRun) and item.data]
        source = "".join(f"raw{i}:\n.byte {','.join(map(str, run.data))}\n" for i, run in enumerate(runs))
        chunks = iter(re.split(r"<raw\d+>:\n", disassemble(source))[1:] if runs else ())
        rows = []
        for item in self._items:
            if isinstance(item, _Row):
                rows.append(item)
            elif item.data:
                decoded = _DISASSEMBLED.findall(next(chunks))
                if len(item.data) % 4 or not decoded:
                    raise WaitkitError("raw code must be whole words", line=item.origins[0].line)
                for text, address in decoded:
                    offset = int(address, 16) - int(decoded[0][1], 16)
                    rows.append(_Row(text, item.origins[offset - offset % 4], item.address + offset))
        return rows

    def render(self, disassemble: Callable[[str], str]) -> tuple[str, list[int]]:
        """The text, and for each of its lines the user's; index 0 is unused. `disassemble` takes assembly."""
        rows = self._decoded_rows(disassemble)
        lines = [
            text if address is None else f"\t{text} // {address:012X}: {origin.included}".rstrip()
            for text, origin, address in rows
        ]
        return "\n".join(lines) + "\n", [0, *(row.origin.line for row in rows), 0]
