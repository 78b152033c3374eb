"""The inputs in a folder."""

import os
import sys
from collections.abc import Iterator, Sequence

from waitkit.formats.load import LeftOut
from waitkit.formats.recognition import Content, content_of, included_names
from waitkit.formats.toolchain.triton import STAGE_SUFFIXES
from waitkit.formats.traces.run_folders import is_loaded_code_object, is_rows_of_a_dispatch, without_side_files
from waitkit.support import files
from waitkit.support.errors import WaitkitError, legible
from waitkit.support.text import and_more

# They keep old copies of the files beside them.
_HISTORY_FOLDERS = (".git", ".hg", ".svn", ".ipynb_checkpoints")
_MOST_NAMED = 3


def _refuse(error: OSError) -> None:
    raise WaitkitError(f"cannot read: {error.strerror}", error.filename)


def _leave_out(paths: Sequence[str], reason: str) -> list[LeftOut]:
    if paths:
        subject = f"{and_more(paths, _MOST_NAMED)} {'are' if len(paths) > 1 else 'is'}"
        print(legible(f"note: {subject} left out: {reason}"), file=sys.stderr)
    return [LeftOut(path, reason) for path in paths]


def _every_path(root: str, left_out: list[LeftOut]) -> Iterator[str]:
    """Linked folders come last, so that a file goes by its own path if it has one here."""
    visited: set[str] = set()
    pending = [root]
    while pending:
        for parent, children, names in os.walk(pending.pop(0), onerror=_refuse):
            if (real := os.path.realpath(parent)) in visited:
                children.clear()
                continue
            visited.add(real)
            children[:] = sorted(child for child in children if child not in _HISTORY_FOLDERS)
            for link in filter(os.path.islink, (os.path.join(parent, child) for child in children)):
                if os.path.realpath(root).startswith(os.path.join(os.path.realpath(link), "")):
                    left_out += _leave_out([link], "it leads to a folder above this one")
                else:
                    pending.append(link)
            yield from (os.path.join(parent, name) for name in sorted(names))


def _once_each(paths: list[str]) -> list[str]:
    """libfoo.so and libfoo.so.4 are links to libfoo.so.4.2."""
    distinct: dict[str, str] = {}
    for path in sorted(paths, key=os.path.islink):
        distinct.setdefault(os.path.realpath(path), path)
    return sorted(distinct.values())


def _is_other_stage(path: str) -> bool:
    """Triton's cache holds a kernel as IR, as assembly and as a code object, beside its metadata."""
    stem, suffix = os.path.splitext(path)
    return suffix in STAGE_SUFFIXES[1:] and all(os.path.isfile(stem + kept) for kept in (STAGE_SUFFIXES[0], ".json"))


def _included(includers: Sequence[str], paths: Sequence[str]) -> set[str]:
    """Those of `paths` whose names the includers include, at any depth."""
    found: set[str] = set()
    while includers:
        names = set().union(*map(included_names, includers))
        includers = [path for path in paths if os.path.basename(path) in names and path not in found]
        found.update(includers)
    return found


# A file that is only looked into, such as the table of an earlier run, is no input.
@files.recording_reads(is_private=True)
def list_inputs(folder: files.FilePath) -> tuple[list[str], list[LeftOut]]:
    """Return the files that hold GPU code, and those that may and are left out, which it names on standard error."""
    left_out: list[LeftOut] = []
    paths = list(_every_path(os.path.expanduser(folder), left_out))
    stages = set(filter(_is_other_stage, paths))
    contents = {path: content_of(path) for path in paths if path not in stages}
    code, fragments, quotations, archives = (
        {path for path, content in contents.items() if content is kind}
        for kind in (Content.CODE, Content.FRAGMENT, Content.QUOTATION, Content.ARCHIVE)
    )
    included = _included([*code, *fragments], paths) if fragments or quotations else set()
    left_out += _leave_out(sorted(stages), "of a Triton kernel's stages, only the assembly is read")
    left_out += _leave_out(sorted((fragments | quotations) & included), "an include counts only where it is included")
    left_out += _leave_out(sorted(quotations - included), "GPU instructions in prose, a script or unused macros")
    left_out += _leave_out(sorted(archives), "archives and compressed files are not unpacked")
    found = code | (fragments - included) | set(filter(is_rows_of_a_dispatch, paths))
    if not found:
        raise WaitkitError("this folder holds no MIR, assembly, code object, IR, OpenCL or trace", os.fspath(folder))
    inputs = without_side_files(sorted(found))
    loaded = sorted(filter(is_loaded_code_object, found.difference(inputs)))
    left_out += _leave_out(loaded, "to check a code object that rocprofv3 saved beside a trace, name it")
    return _once_each(inputs), left_out
