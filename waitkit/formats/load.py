"""Open a file of any format."""

import os

from waitkit import files
from waitkit.formats.mir.reader import read_mir
from waitkit.program.model import Program


def load(
    source: files.FilePath, mcpu: str | None = None, mattr: str | None = None, *, function: str | None = None
) -> Program:
    """Read a file, or standard input for `-`. `mcpu` and `mattr` apply where the file does not say."""
    path = "<stdin>" if source == "-" else os.fspath(source)
    program = read_mir(files.decode(files.read_bytes(source)), path, mcpu, mattr)
    return program.select(function) if function else program
