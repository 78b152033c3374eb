"""Numbers in the directives of debug information, which take a literal and no expression."""

import re

from waitkit.formats.assembly.operands import integer

_SUFFIX = re.compile(r"[uU]?[lL]{0,2}$")  # as in C; the assembler ignores it
_LIMIT = 1 << 32


def literal(word: str) -> int | None:
    """Return a file's or a line's number in decimal, hex, octal or binary, or as a character."""
    number = ord(word[1]) if re.fullmatch("'.'", word) else integer(_SUFFIX.sub("", word))
    return number if number is not None and 0 <= number < _LIMIT else None
