"""How many waves share a SIMD, how many of them belong to one workgroup, and whether a workgroup fits at all."""

from math import ceil
from typing import NamedTuple

from waitkit.isa import registers
from waitkit.isa.processors import Target
from waitkit.isa.sgprs import reserved_sgprs, waves_beyond_sgprs
from waitkit.program.instruction import Instruction
from waitkit.program.model import MAX_WORKGROUP_SIZE, Capture, Function
from waitkit.support.errors import WaitkitError
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.machine import Figures
from waitkit.timing.memory.caches import traced_compute_units

DEFAULT_WORKGROUP_SIZE = 256

# These take the LDS's route, but none of its bytes.
_NEEDS_NO_LDS = ("DS_BPERMUTE", "DS_PERMUTE", "DS_SWIZZLE", "DS_NOP")


class Occupancy(NamedTuple):
    waves_per_simd: float
    limit: str  # what settled it: set, measured, anchor, registers, SGPRs, LDS, the traced waves, workgroup or hardware
    workgroup_size: int
    workgroup_source: str  # set, code, LDS, anchor or default
    workgroup_waves: int  # on one SIMD


def occupancy(
    function: Function,
    figures: Figures,
    assumptions: Assumptions,
    is_staggered: bool,
    traced_waves: int | None,
    capture: Capture,
    lds_touched: int = 0,
) -> Occupancy:
    """`is_staggered` says that the two halves of a workgroup take turns, which needs two of its waves on a SIMD.

    `lds_touched` is how far the addresses in the code reach, which is the least that a launch can have given it.
    """
    target = function.target
    size, source = _workgroup_size(function, figures, assumptions, is_staggered)
    if source == "default" and lds_touched and (resident := assumptions.waves_per_simd or capture.waves_per_simd):
        # If LDS has room for few workgroups, the waves that are known to be there must belong to large ones.
        least = round(resident) // (figures.lds_bytes // lds_touched) * figures.simds * target.wave_size
        if size < least <= MAX_WORKGROUP_SIZE:
            size, source = int(least), "LDS"
    waves = ceil(size / target.wave_size)
    together = ceil(waves / figures.simds)
    if (per_simd := assumptions.waves_per_simd) is not None:
        if per_simd > figures.max_waves:
            raise WaitkitError(f"{target.mcpu} holds at most {figures.max_waves:g} waves per SIMD, not {per_simd:g}")
        return Occupancy(per_simd, "set", size, source, min(together, ceil(per_simd)))
    if capture.waves_per_simd:
        per_simd = min(capture.waves_per_simd, figures.max_waves)
        return Occupancy(per_simd, "measured", size, source, min(together, ceil(per_simd)))
    limits = {"hardware": figures.max_waves, "registers": max(1, _vgpr_limit(function, figures))}
    limits["SGPRs"] = _sgpr_limit(function, min(limits.values()))
    if lds_bytes := function.resources.lds_bytes or lds_touched:
        limits["LDS"] = max(1, figures.lds_bytes // lds_bytes) * waves / figures.simds
    if traced_waves:
        # RDNA traces one SIMD. Workgroups go round the compute units before any gets a second.
        traced_simds = (1 if target.has("simd32") else figures.simds) * traced_compute_units(capture)
        limits["the traced waves"] = together * ceil(traced_waves / traced_simds / together)
    limit = min(limits, key=limits.__getitem__)
    # Workgroups come whole.
    whole = max(1, limits[limit] * figures.simds // waves) * waves / figures.simds
    per_simd = max(1.0, min(whole, limits[limit]))
    limit = "workgroup" if per_simd < limits[limit] else limit
    return Occupancy(per_simd, limit, size, source, min(together, ceil(per_simd)))


def anchored_occupancy(own: Occupancy, traced: Occupancy, figures: Figures, function: Function) -> Occupancy:
    """Return the occupancy of a trace for another build, unless that is set or the build's resources allow less."""
    size, source = (
        (traced.workgroup_size, "anchor")
        if own.workgroup_source == "default"
        else (own.workgroup_size, own.workgroup_source)
    )
    is_own = own.limit == "set" or own.waves_per_simd < traced.waves_per_simd
    per_simd, limit = (own.waves_per_simd, own.limit) if is_own else (traced.waves_per_simd, "anchor")
    together = ceil(size / function.target.wave_size / figures.simds)
    return Occupancy(per_simd, limit, size, source, min(together, ceil(per_simd)))


def launch_failure(function: Function, figures: Figures, found: Occupancy) -> str | None:
    """Say why not even one workgroup of a kernel fits on the processor, if none does."""
    target, resources = function.target, function.resources
    if not function.is_kernel:
        return None
    if (resources.lds_bytes or 0) > (most := _workgroup_lds_bytes(target, figures)):
        return f"it needs {resources.lds_bytes:,} bytes of LDS, and {target.mcpu} gives a workgroup {most:,.0f}"
    # One wave always has room for the registers that its instructions can name.
    if resources.vgprs and not _vgpr_limit(function, figures):
        return f"a wave needs {resources.vgprs:,} VGPRs, which is more than {target.mcpu} has"
    waves = ceil(found.workgroup_size / target.wave_size / figures.simds)
    if waves > 1 and found.workgroup_source != "default" and (fitting := _vgpr_limit(function, figures)) < waves:
        room = f"{target.mcpu} has room for {fitting:g} with {_vgprs(function, figures)} VGPRs each"
        return f"a workgroup of {found.workgroup_size} puts {waves} waves on a SIMD, and {room}"
    return None


def has_unknown_lds(function: Function) -> bool:
    """Whether a kernel uses LDS and declares none, so that its launch says how much."""
    if not function.is_kernel or function.resources.lds_bytes:
        return False
    return any(_uses_lds(instruction) for block in function.blocks for instruction in block.instructions)


def _uses_lds(instruction: Instruction) -> bool:
    name, family, traits, _ = instruction.opcode
    if family != "ds":
        return "writes-lds" in traits
    return not (name.startswith(_NEEDS_NO_LDS) or "always-gds" in traits or instruction.fields.get("gds"))


def _workgroup_lds_bytes(target: Target, figures: Figures) -> float:
    """A workgroup processor joins two compute units, but one workgroup gets no more LDS than one of them has."""
    return figures.lds_bytes / 2 if target.has("workgroup-processors") else figures.lds_bytes


def _workgroup_size(
    function: Function, figures: Figures, assumptions: Assumptions, is_staggered: bool
) -> tuple[int, str]:
    if assumptions.workgroup_size:
        return assumptions.workgroup_size, "set"
    if declared := function.resources.workgroup_size:
        return declared, "code"
    if is_staggered:
        return 2 * int(figures.simds) * function.target.wave_size, "code"
    return DEFAULT_WORKGROUP_SIZE, "default"


def _vgpr_limit(function: Function, figures: Figures) -> float:
    target = function.target
    scale = 1.5 if target.has("large-vgpr-file") else 1
    if target.has("simd32") and target.wave_size == 64:
        scale /= 2
    granule = figures.vgpr_granule * scale
    allocated = ceil(max(1, _vgprs(function, figures)) / granule) * granule
    return figures.vgprs * scale // allocated


def _vgprs(function: Function, figures: Figures) -> int:
    if function.resources.vgprs:
        return function.resources.vgprs
    written = _registers_written(function)
    vgprs, agprs = (registers.highest(written, file) + 1 for file in "va")
    return ceil(vgprs / 4) * 4 + agprs if figures.agprs_share_file and agprs else max(vgprs, agprs)


def _sgpr_limit(function: Function, otherwise: float) -> float:
    """`otherwise` is the number of waves that there is room for apart from the SGPRs."""
    steps = waves_beyond_sgprs(function.target)
    if not steps or otherwise <= min(steps.values()):
        return otherwise
    sgprs = function.resources.sgprs
    if sgprs is None:
        sgprs = registers.highest(_registers_written(function), "s") + 1 + reserved_sgprs(function.target)
    return min([otherwise, *(waves for most, waves in steps.items() if sgprs > most)])


def _registers_written(function: Function) -> registers.Units:
    written = 0
    for block in function.blocks:
        for instruction in block.instructions:
            written |= instruction.writes
    return written
