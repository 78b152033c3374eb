"""How many waves share a SIMD, and how many of them belong to one workgroup."""

from math import ceil
from typing import NamedTuple

from waitkit.errors import WaitkitError
from waitkit.isa import registers
from waitkit.program.model import Function
from waitkit.timing.assumptions import Assumptions
from waitkit.timing.caches import TRACED_COMPUTE_UNITS
from waitkit.timing.machine import Figures

DEFAULT_WORKGROUP_SIZE = 256


class Occupancy(NamedTuple):
    waves_per_simd: float
    limit: str  # what settled it: set, registers, LDS, the traced waves, workgroup or hardware
    workgroup_size: int
    workgroup_source: str  # set, code or default
    workgroup_waves: int  # on one SIMD


def occupancy(
    function: Function, figures: Figures, assumptions: Assumptions, is_staggered: bool, traced_waves: int | None
) -> Occupancy:
    """`is_staggered` says that the two halves of a workgroup take turns, which needs two of its waves on a SIMD."""
    target = function.target
    size, source = _workgroup_size(function, figures, assumptions, is_staggered)
    waves = ceil(size / target.wave_size)
    together = ceil(waves / figures.simds)
    if (per_simd := assumptions.waves_per_simd) is not None:
        if per_simd > figures.max_waves:
            raise WaitkitError(f"{target.mcpu} holds at most {figures.max_waves:g} waves per SIMD, not {per_simd:g}")
        return Occupancy(per_simd, "set", size, source, min(together, ceil(per_simd)))
    limits = {"hardware": figures.max_waves, "registers": _register_limit(function, figures)}
    if lds_bytes := function.resources.lds_bytes:
        limits["LDS"] = max(1, figures.lds_bytes // lds_bytes) * waves / figures.simds
    if traced_waves:
        # RDNA traces one SIMD. Elsewhere, workgroups go round the compute units before any gets a second.
        traced_simds = 1 if target.has("wavefrontsize32") else figures.simds * TRACED_COMPUTE_UNITS
        limits["the traced waves"] = together * ceil(traced_waves / traced_simds / together)
    limit = min(limits, key=limits.__getitem__)
    # Workgroups come whole.
    whole = max(1, limits[limit] * figures.simds // waves) * waves / figures.simds
    per_simd = max(1.0, min(whole, limits[limit]))
    limit = "workgroup" if per_simd < limits[limit] else limit
    return Occupancy(per_simd, limit, size, source, min(together, ceil(per_simd)))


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


def _register_limit(function: Function, figures: Figures) -> float:
    target = function.target
    scale = 1.5 if target.has("large-vgpr-file") else 1
    if target.has("wavefrontsize32") and target.wave_size == 64:
        scale /= 2
    granule = figures.vgpr_granule * scale
    allocated = ceil(max(1, function.resources.vgprs or _vgprs_used(function, figures)) / granule) * granule
    return max(1, figures.vgprs * scale // allocated)


def _vgprs_used(function: Function, figures: Figures) -> int:
    used = 0
    for block in function.blocks:
        for instruction in block.instructions:
            used |= instruction.writes
    vgprs, agprs = (registers.highest(used, file) + 1 for file in "va")
    return ceil(vgprs / 4) * 4 + agprs if figures.agprs_share_file and agprs else max(vgprs, agprs)
