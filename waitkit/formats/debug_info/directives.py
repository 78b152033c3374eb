"""Source lines from the `.file` and `.loc` directives of assembly.

A `.loc` names only the innermost frame. Recent LLVM prints the calls that it was inlined through in a comment:
`standard.py:314:12 @[ kernel.py:85:10 ]`. For older LLVM they come from the listing's `.debug_info`.
"""

import codecs
import re
from collections.abc import Sequence

from waitkit.formats.debug_info.literals import literal
from waitkit.formats.debug_info.paths import source_path
from waitkit.formats.debug_info.printed_dwarf import printed_calls
from waitkit.formats.debug_info.scopes import CallStacks
from waitkit.program.model import Function
from waitkit.program.source_lines import Located, SourceLine, in_own_file
from waitkit.support import files

_STRING = r'"((?:[^"\\\n]|\\[0-3][0-7][0-7]|\\["\\bfnrt])*)"'
_LABELS = r"[ \t]*+(?:[\w.$]++:[ \t]*+)*+"
_GAP = r"(?:[ \t]|/\*.*?\*/)++"
_FILE = re.compile(rf"^{_LABELS}\.(?i:file){_GAP}(\w++){_GAP}(?:{_STRING}{_GAP})?{_STRING}", re.MULTILINE)
_LOC = re.compile(rf"{_LABELS}\.(?i:loc){_GAP}(\w++)(?:{_GAP}(\w++|'.'))?")
_CALL = re.compile(r"(.+?):(\d{1,9})(?::\d+)?[ \]\r]*")


def read_directives(text: str, functions: Sequence[Function]) -> Located:
    """Return the source of each instruction. A `.loc` holds until the next, or to the end of its function."""
    if not re.search(r"\.(?i:file)", text):  # far quicker than a search from the start of each line
        return {}
    declared = [
        (number, _unescaped(folder), _unescaped(name))
        for word, folder, name in _FILE.findall(text)
        if (number := literal(word)) is not None
    ]
    if not declared:
        return {}
    # From DWARF 5 on, file 0 gives the folder from which the others count.
    root = next((folder for number, folder, _ in declared if number == 0), "")
    paths = {number: source_path(root if number else "", folder, name) for number, folder, name in declared}
    by_name = {name: paths[number] for number, _, name in reversed(declared)}
    lines = text.split("\n")
    stacks = CallStacks(() if " @[ " in text else printed_calls(lines, paths))
    owners = {line: function for function in functions for block in function.blocks for line in block.lines}
    starts = {function.line for function in functions}

    located: dict[int, SourceLine | None] = {}
    frames: list[SourceLine] = []
    frames_before_label: list[SourceLine] = []
    for number, line in enumerate(lines, 1):
        if number in starts:
            frames = frames_before_label
        if number in owners:
            located[number] = in_own_file(frames and [*frames, *stacks.at(number)])
            frames_before_label = []
        elif loc := _LOC.match(line):
            file, row = literal(loc[1]), literal(loc[2] or "0")
            path = None if file is None else paths.get(file)
            frames = frames_before_label = [SourceLine(path, row or 0), *_calls(line, by_name)] if path else []
    return located


def _calls(line: str, by_name: dict[str, str]) -> list[SourceLine]:
    """Return the calls in the comment of a `.loc`, the innermost first. They name their files without the folder."""
    calls = filter(None, map(_CALL.fullmatch, line.split(" @[ ")[1:]))
    return [SourceLine(by_name.get(call[1]) or source_path(call[1]), int(call[2])) for call in calls]


def _unescaped(string: str) -> str:
    """LLVM writes each byte outside ASCII in octal."""
    return files.decode(codecs.decode(files.encode(string), "unicode_escape").encode("latin-1"))
