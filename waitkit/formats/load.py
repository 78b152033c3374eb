"""Open a file of any format."""

import os

from waitkit import files
from waitkit.program.model import Program


def load(
    source: files.FilePath, mcpu: str | None = None, mattr: str | None = None, *, function: str | None = None
) -> Program:
    """Read a file, or standard input for `-`. `mcpu` and `mattr` apply where the file does not say."""
    path = "<stdin>" if source == "-" else os.fspath(source)
    if path.startswith("sample:"):
        from waitkit.formats.samples import sample

        program = sample(path.removeprefix("sample:"), mcpu, mattr)
    else:
        program = load_bytes(files.read_bytes(source), path, mcpu, mattr)
    return program.select(function) if function else program


def load_bytes(data: bytes, path: str, mcpu: str | None = None, mattr: str | None = None) -> Program:
    if b"\nbody:" in data:
        from waitkit.formats.mir.reader import read_mir

        return read_mir(files.decode(data), path, mcpu, mattr)
    from waitkit.formats.assembly.reader import read_assembly

    return read_assembly(files.decode(data), path, mcpu, mattr)
