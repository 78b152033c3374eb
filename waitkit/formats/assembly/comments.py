"""Comments as the assembler's lexer sees them: a sign inside a string or a character starts none."""

import re

from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.support.errors import WaitkitError

# Whatever may hold a comment's sign is matched too, so that the search steps over it.
_TOKEN = re.compile(
    r""""(?:\\.|[^"\\\n])*+(?P<closed>")?|'(?:\\.|[^\\\n])'|,[ \t]*+#(?:alloc|write|execinstr|function|object)\b"""
    r"|(?P<line>(?:[;#]|//)[^\n]*)|(?P<block> ?/\*(?s:.*?)(?:(?P<ended>\*/)|\Z))"
)
_SIGN = re.compile(r"(?:[^;#/]++|/(?!/))*+(.)")
_STATEMENT = re.compile(r"\s*+(?:[\w.$]++\s*+:\s*+)*+[^\s;#/]")
_MORE_ON_THE_LINE = re.compile(r"(?:[ \t]|/\*.*?\*/)*+(?![;#]|//)\S")


def comment_start(row: str) -> int:
    """Return where the comment of a line without block comments starts, or its length if it has none."""
    sign = _SIGN.match(row)
    if sign and sign.start(1) and (sign[1] == "#" or '"' in row or "'" in row):
        return next((token.start() for token in _TOKEN.finditer(row) if token["line"]), len(row))
    return sign.start(1) if sign else len(row)


def leaves_a_string_open(statement: str) -> bool:
    """Return whether a string is left open, so that the assembler would take the next lines for the rest of it."""
    return any(token[0][0] == '"' and not token["closed"] for token in _TOKEN.finditer(statement))


def without_block_comments(text: str, path: str) -> tuple[str, set[int]]:
    """Return the text without them, line for line, and the lines on which one of several lines starts or ends."""
    shared_lines: set[int] = set()
    line, counted = 1, 0

    def blanked(token: re.Match[str]) -> str:
        nonlocal line, counted
        if not token["block"]:
            return token[0]
        breaks = token[0].count("\n")
        if token["ended"] and not breaks:
            return "" if text[token.end() : token.end() + 1] in " ,|)." else " "
        line += text.count("\n", counted, token.start())
        counted = token.start()
        if not token["ended"]:
            raise WaitkitError("this /* comment never ends; is the file cut short?", path, line)
        before = _TOKEN.sub(" ", text[text.rfind("\n", 0, counted) + 1 : counted])
        if _STATEMENT.match(before) and _MORE_ON_THE_LINE.match(text, token.end()):
            raise NeedsAssembler("a statement that goes on after a comment's lines needs an assembler", path, line)
        shared_lines.update((line, line + breaks))
        return "\n" * breaks

    return _TOKEN.sub(blanked, text), shared_lines


def statements(text: str) -> list[str]:
    """Return, for each line, the statement that starts on it. A `#` stays, for the assembler to judge."""

    # A block comment is a space, whatever its lines. NUL, which no text has, counts them until the statement ends.
    def blanked(token: re.Match[str]) -> str:
        if token["block"]:
            return " " + "\0" * token[0].count("\n")
        return "" if token["line"] and token[0][0] != "#" else token[0]

    rows = []
    for row in _TOKEN.sub(blanked, text).split("\n"):
        indent = len(row) - len(row.lstrip(" \t\0"))
        rows += [*[""] * row.count("\0", 0, indent), row.replace("\0", ""), *[""] * row.count("\0", indent)]
    return rows
