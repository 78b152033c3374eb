"""Numbers and lists in English."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

_MAX_NAMED = 8


def counted(number: int, noun: str) -> str:
    """Return "1 wait" or "1,200 waits"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def and_more(names: Sequence[str], most: int) -> str:
    """Return "a, b and 3 more", with at most `most` of the names."""
    named, rest = ", ".join(names[:most]), len(names) - most
    return f"{named} and {rest:,} more" if rest > 0 else named


def listed(names: Iterable[str], most: int = _MAX_NAMED) -> str:
    """Return the distinct names in their order, cut short as by `and_more`."""
    return and_more(list(dict.fromkeys(names)), most)


def first_lines(lines: Sequence[str], most: int, noun: str) -> list[str]:
    """Return at most `most` of the lines, and then one such as "and 3 more notes" if there are others."""
    rest = len(lines) - most
    return [*lines[:most], f"and {counted(rest, f'more {noun}')}"] if rest > 0 else list(lines)


def shared_start(texts: Iterable[str]) -> str:
    return "".join(signs[0] for signs in takewhile(lambda signs: len(set(signs)) == 1, zip(*texts, strict=False)))


def carriage_return(line: str) -> str:
    """Return the carriage return that ends a line of a CRLF file, or nothing for any other line."""
    return "\r" if line.endswith("\r") else ""


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
