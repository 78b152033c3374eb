"""The inputs in a folder."""

import os

from waitkit import files
from waitkit.errors import WaitkitError
from waitkit.formats.detection import BUNDLE_MAGIC, COMPRESSED_BUNDLE_MAGIC, ELF_MAGIC
from waitkit.formats.triton import STAGE_SUFFIXES

_SUFFIXES = (".mir", ".s", ".asm", ".isa", ".co", ".hipfb", ".ll", ".bc", ".cl", *STAGE_SUFFIXES)
# Most files with these suffixes have nothing to do with a GPU, so their content decides.
_OBJECT_SUFFIXES = (".o", ".so", ".out")
_TRACE_SUFFIXES = (".json", ".csv")

_AMDGPU_MACHINE = (224).to_bytes(2, "little")


def _holds_device_code(data: bytes) -> bool:
    if data.startswith(ELF_MAGIC):
        return data[18:20] == _AMDGPU_MACHINE or b".hip_fatbin\0" in data
    return data.startswith((BUNDLE_MAGIC, COMPRESSED_BUNDLE_MAGIC))


def _is_trace(data: bytes) -> bool:
    from waitkit.formats.trace import is_trace

    return is_trace(files.decode(data))


def _is_input(path: str) -> bool:
    stem, suffix = os.path.splitext(path)
    if suffix in STAGE_SUFFIXES[1:] and os.path.exists(stem + STAGE_SUFFIXES[0]):
        return False  # another stage of a kernel in Triton's cache
    if "-host-" in os.path.basename(stem) and "-linux-" in os.path.basename(stem):
        return False  # the CPU's half of `hipcc --save-temps`
    if os.path.exists(path) and not os.path.isfile(path):
        return False  # a pipe or a device, where a read may never end
    try:
        if suffix in _OBJECT_SUFFIXES:
            return _holds_device_code(files.read_bytes(path))
        if suffix in _TRACE_SUFFIXES:
            return _is_trace(files.read_bytes(path))
    except WaitkitError:
        return True  # loading it will say what is wrong
    return suffix.lower() in _SUFFIXES


def _refuse(error: OSError) -> None:
    raise WaitkitError(f"cannot read: {error.strerror}", error.filename)


def list_inputs(folder: files.FilePath) -> list[str]:
    paths = []
    for parent, children, names in os.walk(os.path.expanduser(folder), onerror=_refuse):
        children[:] = [child for child in children if not child.startswith(".")]
        paths += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    inputs = sorted(filter(_is_input, paths))
    if not inputs:
        raise WaitkitError("this folder holds no MIR, assembly, code object, IR, OpenCL or trace", os.fspath(folder))
    return inputs
