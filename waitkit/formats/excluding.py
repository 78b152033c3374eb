"""Leaving out the files of a library that its owner does not want checked, such as those that no longer assemble."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from waitkit.formats.inputs import Source
from waitkit.formats.load import LeftOut
from waitkit.support.errors import WaitkitError
from waitkit.support.files import FilePath
from waitkit.support.paths import absolute


def without_excluded(
    inputs: list[Source], patterns: Sequence[str], folders: Iterable[FilePath]
) -> tuple[list[Source], list[LeftOut]]:
    """Return the inputs that no pattern matches, and the others. A pattern matches the end of a path or a folder.

    Where the library lies must not matter, so no folder above the `folders` that the user named can match.
    """
    patterns = [pattern for pattern in patterns if Path(pattern).parts]
    outside = {above for folder in folders for above in absolute(folder).parents} | {Path.cwd(), *Path.cwd().parents}
    kept, excluded = [], []
    for source in inputs:
        spellings = list(_spellings(absolute(source.name), outside))
        if pattern := next((pattern for pattern in patterns if _matches(pattern, spellings)), None):
            excluded.append(LeftOut(source.name, f"excluded by {pattern}"))
        else:
            kept.append(source)
    if not kept:
        raise WaitkitError("there is no input: every one is excluded")
    return kept, excluded


def _spellings(file: Path, outside: Collection[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield a file and each of its folders inside the library, from the root and from the working directory."""
    for path in (file, *file.parents):
        if path in outside:
            return
        yield path, Path(os.path.relpath(path))


def _matches(pattern: str, spellings: list[tuple[Path, Path]]) -> bool:
    return any((whole if os.path.isabs(pattern) else relative).match(pattern) for whole, relative in spellings)
