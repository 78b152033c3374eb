"""Machine models: the figures behind the cycles, each with its kind and source, read from small YAML files."""

import math
import os
import zlib
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import yaml

from waitkit.formats.pasted import unpasted_settings
from waitkit.isa.processors import ALIASES, PROCESSORS
from waitkit.support import files, yaml_nodes
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.yaml_nodes import Node, fault, mapping, text

FORMAT_VERSION = 3
KINDS = ("measured", "vendor", "fitted", "guessed")

_BUILT_IN = {processor.model for processor in PROCESSORS.values()}


class Figures(NamedTuple):
    """Times are in shader cycles, and bandwidths in bytes a cycle for one compute unit."""

    simds: float  # that share the LDS and the path to memory
    max_waves: float  # on one SIMD
    vgprs: float  # on one SIMD, for each lane of a wave of the usual size
    vgpr_granule: float
    agprs_share_file: float  # 1 if AGPRs come out of the same registers
    lds_bytes: float
    issue: float  # from one instruction of a wave to its next
    vector: float  # for which a plain vector instruction holds the ALU
    vector_gap: float  # that its wave then loses on average, while other waves may use the ALU
    vector_latency: float  # until the next instruction can read its result
    scalar_result_latency: float  # after a vector instruction that writes an SGPR, until any scalar one can issue
    transcendental: float
    integer_multiply: float
    double_vector: float
    untaken_branch: float
    taken_branch: float
    barrier: float  # from the last arrival to the release
    barrier_skew: float  # by which the loads of a workgroup's slowest wave return later
    launch: float  # before a kernel's first instruction issues
    fetch: float  # added to each instruction outside loops, which the instruction cache has not seen
    matrix_overlap: float  # 1 if the matrix pipe runs beside the vector ALU, 0 if it is that ALU
    matrix_rate_4bit: float  # multiply-adds a cycle on one SIMD, by the width of the inputs
    matrix_rate_8bit: float
    matrix_rate_16bit: float
    matrix_rate_32bit: float
    matrix_rate_64bit: float
    lds_latency: float
    lds_read_bandwidth: float
    lds_write_bandwidth: float
    lds_banks: float  # for reads of 8 and 16 bytes a lane
    lds_queue: float  # the backlog at which a wave can issue no more
    scalar_hit_latency: float
    scalar_miss_latency: float
    line_bytes: float
    first_level_bytes: float
    cache_bytes: float  # of L2, for one compute unit
    last_level_bytes: float  # for one compute unit; 0 if nothing lies between L2 and DRAM
    last_level_nearness: float  # where that cache's speed lies between that of DRAM, at 0, and of L2, at 1
    first_level_latency: float
    cache_latency: float  # of L2
    tile_latency: float  # of data that other workgroups load too, in a problem that fits in no cache
    load_latency: float  # of DRAM, in loops
    cold_load_latency: float  # of DRAM, outside loops
    scratch_latency: float
    store_latency: float
    cache_bandwidth: float  # of L2
    stream_bandwidth: float  # of DRAM, with every compute unit busy
    burst_bandwidth: float  # of DRAM, for one compute unit alone
    reuse_bandwidth: float  # for shared tiles and scratch, which mostly hit a cache
    line_interval: float  # for which each line of an access holds the path to memory
    memory_interval: float  # the least time that one vector memory instruction holds the path to memory
    stream_queue: float  # the backlog at which a wave can issue no more
    reuse_queue: float
    send_bandwidth: float  # at which one wave hands over a vector memory instruction or an LDS write
    source_latency: float  # until a memory instruction has done with its source registers
    export_latency: float
    low_latency_scale: float  # the ends of a result's range
    high_latency_scale: float
    bandwidth_spread: float  # the factor on bandwidth at those ends
    margin: float  # the factor on the cycles there, for all that the model leaves out


_MAY_BE_ZERO = (
    "scalar_result_latency",
    "agprs_share_file",
    "matrix_overlap",
    "barrier",
    "barrier_skew",
    "launch",
    "fetch",
    "memory_interval",
    "line_interval",
    "last_level_bytes",
    "last_level_nearness",
    "vector_gap",
)
_ADDED_IN_VERSION = {
    2: (
        *("vector_gap", "lds_banks", "line_bytes", "first_level_bytes", "cache_bytes"),
        *("first_level_latency", "cache_latency", "cache_bandwidth", "line_interval", "bandwidth_spread", "margin"),
        *("last_level_bytes", "last_level_nearness", "tile_latency"),
    ),
    3: ("burst_bandwidth",),
}
_CALIBRATED_IN_VERSION_1 = {"gfx942": "crc32-a5050321", "gfx950": "crc32-694d24be"}  # it printed them with no checksum
_WHOLE = (
    "simds",
    "max_waves",
    "vgprs",
    "vgpr_granule",
    "agprs_share_file",
    "matrix_overlap",
    "lds_banks",
    "line_bytes",
)
_LARGEST = {
    "simds": 64,
    "max_waves": 64,
    "agprs_share_file": 1,
    "matrix_overlap": 1,
    "low_latency_scale": 1,
    "last_level_nearness": 1,
}
_SMALLEST = {"high_latency_scale": 1, "bandwidth_spread": 1, "margin": 1} | dict.fromkeys(_MAY_BE_ZERO, 0)


class Machine(NamedTuple):
    """A machine model. `origins` holds the kind and the source of each figure, in the order of `figures`."""

    name: str
    calibrated_for: tuple[str, ...]  # the processors whose traces it was fitted to and tested on
    figures: Figures
    origins: tuple[tuple[str, str], ...]
    calibrated_figures: str = ""  # the checksum of the figures that `calibrated_for` speaks of

    def is_calibrated(self, mcpu: str) -> bool:
        """Whether it was fitted for a processor, and no figure has been changed since."""
        return mcpu in self.calibrated_for and self.calibrated_figures == _checksum(self.figures)

    def calibrated(self, name: str, mcpu: str) -> "Machine":
        """Return a copy whose present figures count as fitted for a processor."""
        return self._replace(name=name, calibrated_for=(mcpu,), calibrated_figures=_checksum(self.figures))

    def with_figures(
        self, values: Mapping[str, float], kind: str = "guessed", source: str = "set by hand"
    ) -> "Machine":
        """A copy with other values for some figures."""
        checked = {name: _checked_value(name, value) for name, value in values.items()}
        pairs = zip(Figures._fields, self.origins, strict=True)
        origins = tuple((kind, source) if name in values else origin for name, origin in pairs)
        return self._replace(figures=self.figures._replace(**checked), origins=origins)

    def label(self, mcpu: str) -> str:
        """Its name as it is shown beside cycles for a processor."""
        if self.is_calibrated(mcpu):
            return self.name
        return f"{self.name} ({'edited, so uncalibrated' if mcpu in self.calibrated_for else 'uncalibrated'})"

    def to_yaml(self) -> str:
        figures = {
            name: {"value": int(value) if value == int(value) else value, "kind": kind, "source": source}
            for name, value, (kind, source) in zip(Figures._fields, self.figures, self.origins, strict=True)
        }
        head = {"version": FORMAT_VERSION, "name": self.name, "calibrated_for": list(self.calibrated_for)}
        head |= {"calibrated_figures": self.calibrated_figures} if self.calibrated_for else {}
        return yaml.safe_dump(head | {"figures": figures}, sort_keys=False, default_flow_style=None, width=1000)

    def save(self, path: files.FilePath) -> None:
        files.write(path, self.to_yaml())

    def __repr__(self) -> str:
        return f"<Machine {self.name}>"


@lru_cache(maxsize=64)
def _checksum(figures: tuple[float, ...]) -> str:
    return f"crc32-{zlib.crc32(repr([float(value) for value in figures]).encode()):08x}"


def machine(model: Machine | files.FilePath) -> Machine:
    """The built-in model for a processor's name, or the model in a file."""
    if isinstance(model, Machine):
        return model
    if not isinstance(model, str | os.PathLike):
        raise WaitkitError(f"a machine model is a processor's name or a file, not {model!r}")
    name = os.fspath(model)
    processor = ALIASES.get(name, name)
    if processor in PROCESSORS:
        return _built_in(PROCESSORS[processor].model)
    read = _read(name)
    if read.calibrated_for and not read.calibrated_figures:
        # With no checksum, a model is taken at its word, unless it is a built-in one under that one's name.
        claimed = _built_in(read.name) if read.name in _BUILT_IN else read
        return read._replace(calibrated_figures=_checksum(claimed.figures))
    return read


@cache
def _built_in(stem: str) -> Machine:
    model = _read(os.path.join(os.path.dirname(__file__), "models", f"{stem}.yaml"))
    return model._replace(calibrated_figures=_checksum(model.figures)) if model.calibrated_for else model


def _read(path: str) -> Machine:
    default_name = os.path.splitext(os.path.basename(path))[0]
    return yaml_nodes.read(path, "machine model", unpasted_settings, lambda root: _from_nodes(root, default_name))


def _from_nodes(root: Node, default_name: str) -> Machine:
    top = mapping(root, "key", ("version", "name", "base", "calibrated_for", "calibrated_figures", "figures"))
    if "version" not in top:
        raise WaitkitError(f"a machine model needs `version: {FORMAT_VERSION}`")
    if (version := text(top["version"])) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise fault(f"format version {version} is not known; this waitkit reads 1 to {FORMAT_VERSION}", top["version"])
    newer = [name for added, names in _ADDED_IN_VERSION.items() if added > int(version) for name in names]
    given = mapping(top["figures"], "figure", Figures._fields) if "figures" in top else {}
    own = {name: _entry(name, node) for name, node in given.items()}
    entries = (_inherited(top["base"]) if "base" in top else {}) | own
    if newer:
        entries = _from_nearest(newer, entries) | entries | (_split_in_version_2(own) if version == "1" else {}) | own
    if missing := [name for name in Figures._fields if name not in entries]:
        raise WaitkitError(f"missing {', '.join(missing)}: give each under `figures`, or name a processor as `base`")
    processors = yaml_nodes.items(top["calibrated_for"]) if "calibrated_for" in top else []
    model = Machine(
        text(top["name"]) if "name" in top else default_name,
        tuple(map(_processor, processors)),
        Figures(*(entries[name][0] for name in Figures._fields)),
        tuple(entries[name][1:] for name in Figures._fields),
        text(top["calibrated_figures"]) if "calibrated_figures" in top and processors else "",
    )
    if newer and processors:
        stated = model.calibrated_figures or _CALIBRATED_IN_VERSION_1.get(model.name)
        if stated == _checksum(tuple(entries[name][0] for name in Figures._fields if name not in newer)):
            return model._replace(calibrated_figures=_checksum(model.figures))
    return model


def _inherited(node: Node) -> dict[str, tuple[float, str, str]]:
    """What was measured on one processor is a guess about another."""
    base = machine(_processor(node))
    return {name: (value, "guessed", f"as {base.name}") for name, value in base.figures._asdict().items()}


def _from_nearest(names: list[str], entries: Mapping[str, tuple[float, str, str]]) -> dict[str, tuple[float, str, str]]:
    """Return figures that an older file lacks, from the built-in model whose other figures are most like its own."""
    models = [_built_in(stem) for stem in sorted(_BUILT_IN)]
    nearest = max(models, key=lambda model: sum(getattr(model.figures, n) == own[0] for n, own in entries.items()))
    return {name: (getattr(nearest.figures, name), "guessed", f"as {nearest.name}") for name in names}


def _split_in_version_2(own: Mapping[str, tuple[float, str, str]]) -> dict[str, tuple[float, str, str]]:
    """In version 1, `load_latency` is that of tiles too, and `vector` includes the gap after an instruction."""
    split = {"tile_latency": own["load_latency"]} if "load_latency" in own else {}
    return split | ({"vector_gap": (0.0, "guessed", "part of vector")} if "vector" in own else {})


def _entry(name: str, node: Node) -> tuple[float, str, str]:
    """A figure is a bare number, or has a value, a kind and a source."""
    parts = mapping(node, "key", ("value", "kind", "source")) if yaml_nodes.is_mapping(node) else {"value": node}
    if "value" not in parts:
        raise fault(f"{name} has no value", node)
    kind = text(parts["kind"]) if "kind" in parts else "guessed"
    if kind not in KINDS:
        raise fault(unknown("kind", kind, KINDS).cause, node)
    try:
        value = _checked_value(name, text(parts["value"]))
    except WaitkitError as error:
        raise fault(error.cause, parts["value"]) from None
    return value, kind, text(parts["source"]) if "source" in parts else "set by hand"


def _checked_value(name: str, given: str | float) -> float:
    if name not in Figures._fields:
        raise unknown("figure", name, Figures._fields)
    try:
        value = float(given)
    except (TypeError, ValueError):
        value = math.nan
    least, most = _SMALLEST.get(name, 0.001), _LARGEST.get(name, 10**9)
    if not least <= value <= most:
        raise WaitkitError(f"{name} must be a number from {least} to {most:,}, not {given}")
    if name in _WHOLE and not value.is_integer():
        raise WaitkitError(f"{name} must be a whole number, not {given}")
    return value


def _processor(node: Node) -> str:
    if (name := text(node).lower()) not in PROCESSORS:
        raise fault(unknown("processor", name, PROCESSORS).cause, node)
    return name
