"""The folder that `rocprofv3 --att` writes, and what its other files say of a trace.

[HOST/]NAME_agent_info.csv                    the machine's processors
[HOST/]NAME_gfx950_code_object_id_7.out       each code object that the process loaded
stats_ui_output_agent_1_dispatch_3.csv        the rows of one dispatch
ui_output_agent_1_dispatch_3/code.json        the same rows
ui_output_agent_1_dispatch_3/filenames.json   where and when each traced wave ran
"""

import csv
import glob
import io
import json
import os
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from waitkit.program.model import Capture
from waitkit.support import files
from waitkit.support.errors import WaitkitError

_ROWS = "code.json"
_WAVES = "filenames.json"
_DISPATCH_PREFIX = "ui_output_"
_STATS = re.compile(r"stats_(.+)\.csv")
_CODE_OBJECT = re.compile(r"(?:.*_)?(gfx[0-9a-f]+)_code_object_id_([0-9]{1,20})\.out")
_NO_ROWS = re.compile(rb'"code"\s*:\s*(?:null|\[\s*\])')
_LARGEST_EMPTY_TRACE = 4096  # bytes


class Surroundings(NamedTuple):
    """What the files around a trace say. A trace that stands alone has the defaults."""

    processors: tuple[str, ...] = ()  # on one of which it ran
    capture: Capture = Capture()
    files_read: tuple[str, ...] = ()
    agent_files: tuple[str, ...] = ()


def surroundings(path: str, code_objects: Collection[int]) -> Surroundings:
    """Read the files that `rocprofv3` wrote with the trace in `path`, whose rows are of these code objects."""
    path = os.path.abspath(os.path.expanduser(path))
    dispatch = _dispatch_folder(path)
    if dispatch is None or not os.path.isfile(path):
        return Surroundings()
    waves = os.path.join(dispatch, _WAVES)
    wave_files = [waves] if os.path.isfile(waves) else []
    is_in_a_run = bool(wave_files) or os.path.basename(dispatch).startswith(_DISPATCH_PREFIX)
    folders = [dispatch, os.path.dirname(dispatch)] if is_in_a_run else [os.path.dirname(path)]
    # An agent file lists every GPU of the machine, while a code object's name has the one that it was loaded on.
    named = [(name, _CODE_OBJECT.fullmatch(os.path.basename(name))) for name in _find(folders, "*_id_*.out")]
    loaded = {name: match for name, match in named if match}
    traced = {name: match for name, match in loaded.items() if int(match[2]) in code_objects}
    agent_files = [] if traced else _find(folders, "*agent_info.csv")
    processors = [gpu for name in agent_files for gpu in _gpus(name)] or [m[1] for m in (traced or loaded).values()]
    capture = _capture(waves) if wave_files else Capture()
    return Surroundings(
        tuple(sorted(set(processors))), capture, (*wave_files, *agent_files, *traced), tuple(agent_files)
    )


def _dispatch_folder(path: str) -> str | None:
    folder, name = os.path.split(path)
    if stats := _STATS.fullmatch(name):
        return os.path.join(folder, stats[1])
    return folder if name == _ROWS else None


def _find(folders: Sequence[str], pattern: str) -> list[str]:
    """Return the nearest files of a name. Unless it is given a name, rocprofv3 puts them in a folder for the host."""
    places = [glob.escape(folder) for folder in folders]
    for place in (*places, *(os.path.join(run, "*") for run in places[1:])):
        if found := sorted(filter(os.path.isfile, glob.glob(os.path.join(place, pattern)))):
            return found
    return []


def _gpus(agent_file: str) -> list[str]:
    try:
        agents = list(csv.DictReader(io.StringIO(files.decode(files.read_bytes(agent_file)), newline=None)))
    except csv.Error as error:
        raise WaitkitError(f"not valid CSV: {error}", agent_file) from None
    return [agent["Name"] for agent in agents if (agent.get("Name") or "").startswith("gfx")]


def _capture(wave_file: str) -> Capture:
    """The waves are filed by shader engine, SIMD, slot and number. One compute unit of each engine is traced."""
    try:
        engines = json.loads(files.read_bytes(wave_file)).get("wave_filenames") or {}
        lives = [
            [
                [(int(begin), int(end)) for slot in simd.values() for _, begin, end, *_ in slot.values()]
                for simd in engine.values()
            ]
            for engine in engines.values()
        ]
    except (ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise WaitkitError(f"cannot read this as rocprofv3's list of waves: {error}", wave_file) from None
    return capture_of(lives)


def capture_of(lives: Sequence[Sequence[Iterable[tuple[int, int]]]]) -> Capture:
    """Summarise the first and last cycle of each wave, given by compute unit and SIMD.

    The occupancy is the mean that a wave sees over its life, so a stretch of time counts once for each wave in it.
    """
    wave_cycles = shared_cycles = 0
    for simd in (simd for unit in lives for simd in unit):
        changes = sorted(change for begin, end in simd if begin < end for change in ((begin, 1), (end, -1)))
        resident = 0
        for (time, step), (next_time, _) in pairwise(changes):
            resident += step
            wave_cycles += resident * (next_time - time)
            shared_cycles += resident * resident * (next_time - time)
    if not wave_cycles:
        return Capture()
    return Capture(round(shared_cycles / wave_cycles, 2), sum(1 for unit in lives if any(unit)))


def without_side_files(paths: Sequence[str]) -> list[str]:
    """Keep one file for each dispatch among a folder's inputs, and none that rocprofv3 only wrote beside it."""
    dispatches = {folder for path in paths if (folder := _dispatch_folder(path))}
    with_json = {os.path.dirname(path) for path in paths if os.path.basename(path) == _ROWS}
    generated = {folder for folder in with_json if os.path.basename(folder).startswith(_DISPATCH_PREFIX)}
    runs = {os.path.dirname(folder) for folder in dispatches} | with_json

    def is_side_file(path: str) -> bool:
        folder, name = os.path.split(path)
        if name == _ROWS:
            return False
        if is_loaded_code_object(path):
            return folder in runs or os.path.dirname(folder) in runs
        return folder in generated or _dispatch_folder(path) in with_json

    kept = [path for path in paths if not is_side_file(path)]
    return [path for path in kept if not _holds_no_rows(path)] or kept


def is_rows_of_a_dispatch(path: str) -> bool:
    """Whether a file stands where rocprofv3 writes a trace. It is then an input, however damaged."""
    folder, name = os.path.split(os.path.abspath(path))
    return name == _ROWS and os.path.basename(folder).startswith(_DISPATCH_PREFIX)


def is_loaded_code_object(path: str) -> bool:
    """Whether a file is named as the copies are that rocprofv3 saves of each code object that a process loads."""
    return _CODE_OBJECT.fullmatch(os.path.basename(path)) is not None


def _holds_no_rows(path: str) -> bool:
    """Whether this is a dispatch that sent no wave to a traced compute unit, as small ones often do."""
    if os.path.basename(path) != _ROWS or not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_EMPTY_TRACE:
        return False
    return _NO_ROWS.search(files.read_bytes(path)) is not None
