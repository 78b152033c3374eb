"""How memory may behave, where the code cannot show it."""

from typing import NamedTuple

from waitkit.timing.machine import Figures
from waitkit.timing.memory.caches import Memory, nearness


class Scenario(NamedTuple):
    latency_scale: float = 1.0  # on vector and scalar memory, but not on LDS
    cached: float = 0.0  # where the data is when a workgroup first touches it, from 0 for DRAM to 1 for L2
    bandwidth_scale: float = 1.0
    factor: float = 1.0  # on the cycles, for what the model leaves out
    scattered: float = 0.0  # lanes at unknown addresses are adjacent at 0, and each in a line of its own at 1


class Span(NamedTuple):
    fast: Scenario
    nominal: Scenario
    slow: Scenario


def span(figures: Figures, latency_scale: float, memory: Memory) -> Span:
    """Return the scenarios of an estimate. Its ends have the data in the nearest and furthest possible levels."""
    near, likely, far = (nearness(level, figures) for level in (memory.nearest, memory.level, memory.furthest))
    spread, margin = figures.bandwidth_spread, figures.margin
    return Span(
        Scenario(latency_scale * figures.low_latency_scale, near, spread, 1 / margin),
        Scenario(latency_scale, likely),
        Scenario(latency_scale * figures.high_latency_scale, far, 1 / spread, margin, scattered=1.0),
    )
