"""The inlined calls in the `.debug_info` of a listing, where LLVM names each attribute in a comment."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from waitkit.formats.debug_info.literals import literal
from waitkit.formats.debug_info.scopes import InlinedCall
from waitkit.program.source_lines import SourceLine

_LABEL = re.compile(r"(\.L\w+):")
_DATUM = re.compile(r"\s*\.(?:byte|short|long|quad|uleb128)\s+(\S+)\s*(?:;\s*(.*?)\s*)?")


def printed_calls(lines: Sequence[str], paths: Mapping[int, str]) -> Iterator[InlinedCall]:
    """Yield each range of each inlined call, from the line of one label to that of another."""
    entries = [number for number, line in enumerate(lines, 1) if line.rstrip().endswith("DW_TAG_inlined_subroutine")]
    listing = _Listing(lines if entries else ())
    for entry in entries:
        data = takewhile(lambda datum: datum[1].startswith("DW_AT_"), listing.data_after(entry))
        attributes = {name: value for value, name in data}
        path = paths.get(_number(attributes.get("DW_AT_call_file")))
        site = SourceLine(path or "", max(_number(attributes.get("DW_AT_call_line")), 0))
        for start, end in listing.ranges(attributes) if path else ():
            if start in listing.labels and end in listing.labels:
                yield InlinedCall(listing.labels[start], listing.labels[end], site)


def _number(word: str | None) -> int:
    number = literal(word or "")
    return -1 if number is None else number


class _Listing:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self.labels = {label[1]: number for number, line in enumerate(lines, 1) if (label := _LABEL.match(line))}
        # DWARF 5 gives a list of ranges by its index in this table.
        self._range_lists = self._labels_after(".Lrnglists_table_base0")

    def data_after(self, number: int) -> Iterator[tuple[str, str]]:
        """Yield the value and the comment of each data directive that directly follows a line."""
        for index in range(number, len(self._lines)):
            if not (datum := _DATUM.fullmatch(self._lines[index])):
                return
            yield datum[1], datum[2] or ""

    def _labels_after(self, label: str) -> list[str]:
        """Return the labels in the data after a label. Of a difference, it is the first."""
        data = self.data_after(self.labels.get(label, len(self._lines)))
        return [value.partition("-")[0] for value, _ in data if value.startswith(".L")]

    def ranges(self, attributes: Mapping[str, str]) -> list[tuple[str, str]]:
        """Return the labels at the start and end of each range of an entry."""
        if "DW_AT_ranges" not in attributes:
            end, _, start = attributes.get("DW_AT_high_pc", "").partition("-")
            return [(start, end)]
        name = attributes["DW_AT_ranges"]
        index = _number(name)
        labels = self._labels_after(self._range_lists[index] if 0 <= index < len(self._range_lists) else name)
        bounds = labels[len(labels) % 2 :]  # a list may open with the address from which it counts
        return list(zip(bounds[::2], bounds[1::2], strict=False))
