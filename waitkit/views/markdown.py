"""Users' text in Markdown, where it must stay text."""

import re


def code(text: str) -> str:
    """Return a code span."""
    text = " ".join(text.split())
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str) -> str:
    """Return a code block."""
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
