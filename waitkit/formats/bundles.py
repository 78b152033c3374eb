"""Offload bundles, which hold one code object for each processor. A library has one for each source file."""

import os
import re
import struct
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from waitkit import files
from waitkit.errors import WaitkitError
from waitkit.formats import toolchain
from waitkit.formats.detection import BUNDLE_MAGIC, COMPRESSED_BUNDLE_MAGIC, TEXT_BUNDLE_MAGIC
from waitkit.isa.processors import target

# By version: the fields after magic, version and method. They are the whole size, the size unpacked and a hash.
_COMPRESSED_HEADERS = {2: struct.Struct("<IIQ"), 3: struct.Struct("<QQQ")}


class _Entry(NamedTuple):
    """One device's code, not yet unpacked if `compressed`."""

    name: str  # `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`
    data: bytes
    compressed: bool = False

    @property
    def target_id(self) -> str:
        return self.name[self.name.rfind("gfx") :]


def _plain_entries(data: bytes, start: int) -> tuple[list[_Entry], int]:
    """The entries of the bundle at `start`, and where it ends."""
    position = start + len(BUNDLE_MAGIC) + 8
    entries, end = [], position
    for _ in range(*struct.unpack_from("<Q", data, position - 8)):
        offset, size, name_size = struct.unpack_from("<QQQ", data, position)
        position += 24 + name_size
        end = max(end, position, start + offset + size)
        if end > len(data):
            raise struct.error
        name = files.decode(data[position - name_size : position])
        if "gfx" in name:
            entries.append(_Entry(name, data[start + offset : start + offset + size]))
    return entries, end


def _run_bundler(bundle: bytes, path: str, *options: str) -> bytes:
    # The bundler opens its input more than once, so standard input will not do.
    with tempfile.TemporaryDirectory() as folder:
        files.write(copy := os.path.join(folder, "bundle"), bundle)
        command = [toolchain.find_tool("clang-offload-bundler"), "--type=o", f"--input={copy}", *options]
        return toolchain.run(command, b"", path)


def _compressed_entries(data: bytes, start: int, path: str) -> tuple[list[_Entry], int]:
    (version,) = struct.unpack_from("<H", data, start + 4)
    if header := _COMPRESSED_HEADERS.get(version):
        size, unpacked_size, _ = header.unpack_from(data, start + 8)
        if not header.size < size <= len(data) - start:
            raise struct.error
    else:
        # Version 1 does not give its own size: it runs to the next bundle.
        (unpacked_size,) = struct.unpack_from("<I", data, start + 8)
        size = _next_bundle(data, start + 1) - start
    if unpacked_size > files.MAX_INPUT_BYTES:
        raise WaitkitError(f"unpacks to more than the limit of {files.MAX_INPUT_BYTES >> 30} GiB")
    bundle = data[start : start + size]
    names = files.decode(_run_bundler(bundle, path, "--list")).split()
    return [_Entry(name, bundle, compressed=True) for name in names if "gfx" in name], start + size


def _next_bundle(data: bytes, start: int) -> int:
    found = re.compile(BUNDLE_MAGIC + b"|" + COMPRESSED_BUNDLE_MAGIC).search(data, start)
    return found.start() if found else len(data)


def _entries(data: bytes, path: str) -> Iterator[_Entry]:
    position = 0
    while (position := _next_bundle(data, position)) < len(data):
        try:
            if data.startswith(BUNDLE_MAGIC, position):
                entries, position = _plain_entries(data, position)
            else:
                entries, position = _compressed_entries(data, position, path)
        except struct.error:
            raise WaitkitError("the offload bundle is cut short or damaged") from None
        yield from entries


def _suits(target_id: str, mcpu: str) -> bool:
    """Whether code for `gfx90a:xnack+` is what `gfx90a` or `gfx90a:xnack-` asks for."""
    processor, *settings = target_id.split(":")
    opposites = {setting.translate(str.maketrans("+-", "-+")) for setting in settings}
    return processor == target(mcpu).mcpu and opposites.isdisjoint(mcpu.split(":"))


def _unpacked(entry: _Entry, path: str) -> bytes:
    if not entry.compressed:
        return entry.data
    return _run_bundler(entry.data, path, "--unbundle", f"--targets={entry.name}", "--output=-")


def unbundle(data: bytes, path: str, mcpu: str | None) -> list[bytes]:
    """The code for `mcpu` from each bundle in `data`. It may be None where all code is for one processor."""
    return [_unpacked(entry, path) for entry in _chosen(list(_entries(data, path)), mcpu)]


def text_for(data: bytes, mcpu: str | None) -> tuple[bytes, str]:
    """One part of what `hipcc -S` writes, with blank lines in place of the parts before it; and its target ID."""
    entries, line = [], 0
    for index, part in enumerate(data.split(TEXT_BUNDLE_MAGIC)):
        name, _, rest = part.partition(b"\n")
        code, end, _ = rest.partition(BUNDLE_MAGIC + b"__END__")
        if index and not end:
            raise WaitkitError("this part of the bundle never ends; is the file cut short?", line=line + 1)
        if index and b"gfx" in name:
            entries.append((_Entry(files.decode(name).strip(), code), line + 1))
        line += part.count(b"\n")
    chosen, *others = _chosen([entry for entry, _ in entries], mcpu)
    if others:
        raise WaitkitError(f"holds code for {chosen.target_id} and {others[0].target_id}; choose one with --mcpu")
    return b"\n" * dict(entries)[chosen] + chosen.data, chosen.target_id


def _chosen(entries: list[_Entry], mcpu: str | None) -> list[_Entry]:
    if not entries:
        raise WaitkitError("the offload bundle holds no AMDGPU code")
    held = ", ".join(sorted({entry.target_id for entry in entries}))
    if mcpu is None and len({entry.target_id.partition(":")[0] for entry in entries}) > 1:
        raise WaitkitError(f"holds code for {held}; choose one with --mcpu")
    chosen = [entry for entry in entries if mcpu is None or _suits(entry.target_id, mcpu)]
    if not chosen:
        raise WaitkitError(f"holds no code for {mcpu}, only for {held}")
    return chosen
