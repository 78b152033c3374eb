"""Run, explain, check and cost the wait counts of AMDGPU code."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that `waitkit insert` never pays for pandas or matplotlib.
_HOMES = {
    "WaitkitError": "errors",
    "Program": "program.model",
    "load": "formats.load",
    "sample": "formats.samples",
    "samples": "formats.samples",
    "Policy": "insertion.policy",
    "policy": "insertion.policy",
    "Run": "api.run",
    "insert": "api.run",
    "check": "api.check",
    "cycles": "api.cycles",
    "calibrate": "api.calibrate",
    "compare": "api.compare",
    "diff": "api.diff",
    "tune": "api.tune",
    "explore": "api.explore",
}

__all__ = [*_HOMES, "plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("waitkit.api.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'waitkit' has no attribute {name!r}")
    return getattr(import_module(f"waitkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
