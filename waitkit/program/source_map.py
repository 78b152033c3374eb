"""Where each line of a program's text came from.

A Program's lines count in its own text, which may have been made from the user's input: by expanding macros, by moving
instructions or by adding waits. Every translation back to the input goes through the Program's `source_map`.

A line that was added has no input line, so `input_line` returns None for it. Where a message must point at the input
all the same, `reported_line` returns the line that it was put before.

An editor of text calls `derived`, which carries every other field over. So a fact that a reader keeps here by input
line reaches the output of every later step, and costs nothing until it is looked up.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from waitkit.program.source_lines import Locator, SourceLine


class SourceMap(NamedTuple):
    """The input line behind each line of a text. By default the text is the input."""

    origins: Sequence[int] | None = None  # for each line, its input line, or 0 if it was added; index 0 is unused
    generated: str | None = None  # the name of a tool's text that stands in for the file, such as "llc's output"
    locator: Locator | None = None  # by input line, the line of the user's kernel that it was compiled from

    def input_line(self, line: int | None) -> int | None:
        """Return the input line that `line` was made from, or None if it was added."""
        if not line:
            return None
        return line if self.origins is None else self.origins[line] or None

    def reported_line(self, line: int) -> int:
        """Return the input line under which `line` is reported: its own, or else that of the next line with one."""
        if self.origins is None:
            return line
        following = (self.origins[later] for later in range(line, len(self.origins)))
        return next(filter(None, following), line)

    def source(self, line: int | None) -> SourceLine | None:
        """Return the source line of `line`. One that was added has that of the instruction that it stands before."""
        return self.locator.get(self.reported_line(line)) if line and self.locator is not None else None

    def with_sources_of(self, lines: Iterable[int | None]) -> SourceMap:
        """Return the map that knows the source of these lines alone, and so keeps no text or code object alive."""
        sources = {self.reported_line(line): source for line in lines if line and (source := self.source(line))}
        return self._replace(locator=sources)

    def place(self, path: str, line: int) -> str:
        """Return `path:line` as a compiler prints it. A line of a tool's text is named as that."""
        number = self.reported_line(line)
        return f"{path}: at line {number} of {self.generated}" if self.generated else f"{path}:{number}"

    def derived(self, origins: Sequence[int]) -> SourceMap:
        """Return the map of a new text whose line `n` is line `origins[n]` of this one, or is added if that is 0."""
        own = self.origins
        return self._replace(origins=origins if own is None else array("i", map(own.__getitem__, origins)))

    def as_input(self) -> SourceMap:
        """Return the map under which this text is itself the input."""
        if self.origins is None or self.locator is None:
            return self._replace(origins=None)
        return self._replace(origins=None, locator=_Through(self))

    def without(self, input_lines: frozenset[int]) -> SourceMap:
        """Return the map in which the lines made from `input_lines` count as added."""
        return self._replace(origins=self.origins and [0 if line in input_lines else line for line in self.origins])

    def followed_by(self, other: SourceMap) -> SourceMap:
        """Return the map of this text with another appended, where both were made from one input."""
        if self.origins is None or other.origins is None:
            return self.as_input()
        return self._replace(origins=[*self.origins, *other.origins[1:]])


class _Through(NamedTuple):
    """The source lines of a text, for a map in which that text has become the input."""

    source_map: SourceMap

    def get(self, line: int, /) -> SourceLine | None:
        return self.source_map.source(line)
