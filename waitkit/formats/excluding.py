"""Leaving out the files of a library that its owner does not want checked, such as those that no longer assemble."""

from collections.abc import Sequence
from pathlib import Path

from waitkit.formats.inputs import Source
from waitkit.formats.load import LeftOut
from waitkit.support.errors import WaitkitError


def without_excluded(inputs: list[Source], patterns: Sequence[str]) -> tuple[list[Source], list[LeftOut]]:
    """Return the inputs that no pattern matches, and the others. A pattern matches the end of a path or a folder."""
    kept, excluded = [], []
    for source in inputs:
        if pattern := next((pattern for pattern in patterns if _matches(pattern, source)), None):
            excluded.append(LeftOut(source.name, f"excluded by {pattern}"))
        else:
            kept.append(source)
    if not kept:
        raise WaitkitError("there is no input: every one is excluded")
    return kept, excluded


def _matches(pattern: str, source: Source) -> bool:
    path = Path(source.name)
    return bool(Path(pattern).parts) and any(part.match(pattern) for part in (path, *path.parents))
