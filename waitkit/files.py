"""Reading and writing users' files without losing any of them."""

import os
import sys

from waitkit.errors import WaitkitError

FilePath = str | os.PathLike[str]

MAX_INPUT_BYTES = 1 << 30


def read_bytes(path: FilePath) -> bytes:
    """The content of a file, or of standard input for `-`."""
    name = os.fspath(path)
    too_large = WaitkitError(f"larger than the limit of {MAX_INPUT_BYTES >> 30} GiB", name)
    try:
        with sys.stdin.buffer if name == "-" else open(os.path.expanduser(name), "rb") as file:
            if name != "-" and os.fstat(file.fileno()).st_size > MAX_INPUT_BYTES:
                raise too_large
            data = file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise WaitkitError(f"cannot read: {error.strerror}", name) from None
    if len(data) > MAX_INPUT_BYTES:
        raise too_large
    return data


def decode(data: bytes) -> str:
    """Text that `write` turns back into the same bytes: a byte-order mark and CRLF stay in it."""
    return data.decode("utf-8", "surrogateescape")


def encode(content: str | bytes) -> bytes:
    return content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content


def write(path: FilePath, content: str | bytes) -> None:
    """Replace a file in one step, so that a failed or interrupted write leaves the old one whole."""
    given = os.path.expanduser(path)
    try:
        if os.path.exists(given) and not os.path.isfile(given):
            # A device or a pipe, such as /dev/null, is written to and never replaced.
            with open(given, "wb") as file:
                file.write(encode(content))
        else:
            _replace(os.path.realpath(given), encode(content))
    except OSError as error:
        raise WaitkitError(f"cannot write: {error.strerror}", os.fspath(path)) from None


def _replace(path: str, data: bytes) -> None:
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
