"""Reading and writing users' files without losing any of them."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import BinaryIO

from waitkit.support.errors import WaitkitError

FilePath = str | os.PathLike[str]

MAX_INPUT_BYTES = 1 << 30
_CHUNK = 1 << 20
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/")


_records: ContextVar[tuple[set[str], ...]] = ContextVar("records of files read", default=())


@contextmanager
def recording_reads(*, is_private: bool = False) -> Iterator[set[str]]:
    """Collect the absolute path of each file that is read meanwhile. A private record hides them from outer ones."""
    record: set[str] = set()
    token = _records.set((record,) if is_private else (*_records.get(), record))
    try:
        yield record
    finally:
        _records.reset(token)


def note_read(*paths: str) -> None:
    """Add files to the open records. This serves for what a tool or another process has read."""
    for record in _records.get():
        record.update(os.path.abspath(os.path.expanduser(path)) for path in paths)


def read_bytes(path: FilePath) -> bytes:
    """The content of a file, or of standard input for `-`."""
    name = os.fspath(path)
    note_read("/dev/stdin" if name == "-" else name)
    try:
        if name == "-":
            if sys.stdin is None:
                raise WaitkitError("cannot read: standard input is closed")
            return _read_within_limit(sys.stdin.buffer, 0, "<stdin>")
        with open(os.path.expanduser(name), "rb") as file:
            return _read_within_limit(file, os.fstat(file.fileno()).st_size, name)
    except OSError as error:
        raise WaitkitError(f"cannot read: {error.strerror}", name) from None


def _read_within_limit(file: BinaryIO, stated_size: int, name: str) -> bytes:
    """A pipe states no size. Asking it for the limit at once would reserve that much memory."""
    chunks, size = [], 0
    while max(size, stated_size) <= MAX_INPUT_BYTES:
        wanted = max(stated_size - size + 1, _CHUNK)
        chunks.append(file.read(wanted))
        size += len(chunks[-1])
        if len(chunks[-1]) < wanted and size <= MAX_INPUT_BYTES:
            return b"".join(chunks)
    raise WaitkitError(f"larger than the limit of {MAX_INPUT_BYTES >> 30} GiB", name)


def decode(data: bytes) -> str:
    """Text that `write` turns back into the same bytes: a byte-order mark and CRLF stay in it."""
    return data.decode("utf-8", "surrogateescape")


def encode(content: str | bytes) -> bytes:
    return content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content


def is_same_file(one: FilePath, other: FilePath) -> bool:
    paths = [os.path.expanduser(path) for path in (one, other)]
    return all(map(os.path.isfile, paths)) and os.path.samefile(*paths)


def is_same_destination(one: FilePath, other: FilePath) -> bool:
    """Whether two outputs, which need not exist yet, would be one file."""
    return os.path.realpath(os.path.expanduser(one)) == os.path.realpath(os.path.expanduser(other))


def refuse_to_replace(path: FilePath, inputs: Iterable[str], harmless: Iterable[str] = ()) -> None:
    """Refuse to write over one of `inputs`, unless it holds one of the `harmless` texts, which the output keeps."""
    if not os.path.isfile(os.path.expanduser(path)) or not any(is_same_file(path, given) for given in inputs):
        return
    with recording_reads(is_private=True):
        content = read_bytes(path)
    if content not in map(encode, harmless):
        raise WaitkitError(
            "this is an input, and the output would not hold all of it; name another file", os.fspath(path)
        )


def write(path: FilePath, content: str | bytes) -> None:
    """Replace a file in one step, so that a failed or interrupted write leaves the old one whole."""
    given = os.path.expanduser(path)
    try:
        if (
            given.startswith(_STREAMS)
            or given.endswith(os.sep)
            or (os.path.exists(given) and not os.path.isfile(given))
        ):
            # A device or a pipe is written to and never replaced, nor is a file that the shell has open.
            with open(given, "ab") as file:
                file.write(encode(content))
        else:
            _replace(os.path.realpath(given), encode(content))
    except OSError as error:
        raise WaitkitError(f"cannot write: {error.strerror}", os.fspath(path)) from None


def _replace(path: str, data: bytes) -> None:
    if os.path.lexists(path):
        # Renaming asks only the folder, so it would replace a read-only file, or a link that leads nowhere but round.
        os.close(os.open(path, os.O_WRONLY))
    draft = os.path.join(os.path.dirname(path), f".waitkit-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(path):
                os.chmod(draft, os.stat(path).st_mode)
            file.write(data)
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
