"""Paths as objects. This stands apart from `files`, because few commands need pathlib and it is slow to import."""

import os
from pathlib import Path

from waitkit.support.files import FilePath


def absolute(path: FilePath) -> Path:
    """Return a path from the root, without `~` or `..`, and with its links as they are."""
    return Path(os.path.abspath(os.path.expanduser(path)))
