"""Marking the lines of a source and of its includes, so that each instruction can be traced to one.

llvm-mc copies `.ident` to its output, so one before each line says where the code after it came from. Macro bodies
get none: their instructions belong to the line that calls the macro.
"""

import os
import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from waitkit import files
from waitkit.errors import WaitkitError

MARKER = re.compile(r'\t\.ident\t"waitkit (\d+) (\d+)"')
TARGET_DIRECTIVE = re.compile(r'^[ \t]*\.(?:amdgcn_target|amd_amdgpu_isa)[ \t]+("[^"\n]*")', re.MULTILINE)

_COMMENTS = re.compile(r'"(?:\\.|[^"\\\n])*+"|(?:;|//)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)')
_INCLUDE = re.compile(r'\s*\.include\s+"([^"\\]*)"', re.IGNORECASE)
# Between these no other directive may stand, or should.
_OPENERS = frozenset(
    (".macro", ".amdhsa_kernel", ".amd_kernel_code_t", ".amdgpu_metadata", ".amd_amdgpu_hsa_metadata")
) | {".amdgpu_pal_metadata"}
_CLOSERS = frozenset((".endm", ".endmacro", *(f".end_{opener[1:]}" for opener in _OPENERS)))


def prepared(text: str) -> str:
    """As llvm-mc takes it, line for line. It would refuse a target ID that is spelled unlike its own options."""
    return TARGET_DIRECTIVE.sub("", text.removeprefix("\ufeff")) + "\n"


def _without_comments(text: str) -> str:
    return _COMMENTS.sub(lambda match: match[0] if match[0][0] == '"' else "\n" * match[0].count("\n") or " ", text)


class MarkedSources:
    """A source with markers. Marked copies of the files that it includes are written to `folder`."""

    def __init__(self, text: str, include_dirs: Sequence[str], folder: str) -> None:
        self._include_dirs = include_dirs
        self._folder = folder
        self._numbers: dict[str, int] = {}
        self._paths: list[str] = []
        self._sure_includes: TopologicalSorter[int] = TopologicalSorter()
        self.names = [""]  # of each file, by its number in a marker; 0 is the source itself
        self.main = self._marked(text, 0)
        # The list grows as includes are found, and holds each file once, so a cycle ends here.
        for number, path in enumerate(self._paths, 1):
            files.write(self._copy(number), self._marked(files.decode(files.read_bytes(path)), number))
        try:
            self._sure_includes.prepare()
        except CycleError as cycle:
            # llvm-mc would go round until it met a limit.
            raise WaitkitError(f"{self.names[cycle.args[1][0]]} includes itself without end") from None

    def _copy(self, number: int) -> str:
        return os.path.join(self._folder, f"{number}.inc")

    def _number(self, name: str) -> int | None:
        candidates = (os.path.join(folder, name) for folder in ("", *self._include_dirs))
        found = next(filter(os.path.isfile, candidates), None)
        if found is None:
            return None
        path = os.path.realpath(found)
        if path not in self._numbers:
            self._numbers[path] = len(self.names)
            self._paths.append(path)
            self.names.append(name)
        return self._numbers[path]

    def _marked(self, text: str, number: int) -> str:
        marked, depth, conditions = [], 0, 0
        for line, row in enumerate(_without_comments(prepared(text)).split("\n"), 1):
            if not (words := row.split(None, 1)):
                continue
            first = words[0].lower()
            if depth == 0:
                marked.append(f'.ident "waitkit {number} {line}"')
            if (include := _INCLUDE.match(row)) and (included := self._number(include[1])):
                row = f'.include "{self._copy(included)}"{row[include.end() :]}'
                if depth == conditions == 0:
                    self._sure_includes.add(number, included)
            conditions += first.startswith(".if") - (first == ".endif")
            marked.append(row)
            depth = max(0, depth + (first in _OPENERS) - (first in _CLOSERS))
        return "\n".join(marked) + "\n"
