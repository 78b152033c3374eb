"""The one exception for unusable input or arguments."""

from collections.abc import Iterable


class WaitkitError(ValueError):
    """Input that waitkit cannot use. It prints as `file:line: cause`, and the command line exits with 2."""

    def __init__(self, cause: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)
        self.cause = cause
        self.path = path
        self.line = line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return f"{place}: {self.cause}" if place else self.cause

    def at(self, path: str, line: int | None = None) -> "WaitkitError":
        """The same error, with whichever of file and line it did not know yet."""
        return WaitkitError(self.cause, self.path or path, self.line or line)


def unknown(kind: str, name: object, known: Iterable[str]) -> WaitkitError:
    """An error for a name that is not among `known`, with the nearest valid one."""
    from difflib import get_close_matches

    names = list(known)
    cause = f"unknown {kind} {name!r}"
    if nearest := get_close_matches(str(name), names, n=1):
        return WaitkitError(f"{cause}; did you mean {nearest[0]!r}?")
    if 0 < len(names) <= 30:
        return WaitkitError(f"{cause}; choose from {', '.join(names)}")
    return WaitkitError(cause)
