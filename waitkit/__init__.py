"""Run, explain, check and cost the wait counts of AMDGPU code."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from waitkit.api.advise import advise
    from waitkit.api.calibrate import calibrate
    from waitkit.api.check import check
    from waitkit.api.compare import compare
    from waitkit.api.cycles import cycles
    from waitkit.api.diff import diff
    from waitkit.api.llc import patches_in
    from waitkit.api.reduce import reduce
    from waitkit.api.run import Run, insert
    from waitkit.api.tune import tune
    from waitkit.display import plot, say
    from waitkit.display.explore import explore
    from waitkit.formats.inputs import load, loads, sample
    from waitkit.formats.samples import samples
    from waitkit.insertion.policy.policy import Policy, policy
    from waitkit.insertion.policy.user_rule import rule
    from waitkit.insertion.user_rules.code import Operation, Registers
    from waitkit.insertion.user_rules.site import BlockEnd, Site
    from waitkit.program.model import Program
    from waitkit.support.errors import WaitkitError

# Each name is imported on first use, so that `waitkit insert` never pays for pandas or matplotlib.
_HOMES = {
    "WaitkitError": "support.errors",
    "Program": "program.model",
    "load": "formats.inputs",
    "loads": "formats.inputs",
    "sample": "formats.inputs",
    "samples": "formats.samples",
    "Policy": "insertion.policy.policy",
    "policy": "insertion.policy.policy",
    "rule": "insertion.policy.user_rule",
    "Registers": "insertion.user_rules.code",
    "Site": "insertion.user_rules.site",
    "BlockEnd": "insertion.user_rules.site",
    "Operation": "insertion.user_rules.code",
    "Run": "api.run",
    "insert": "api.run",
    "check": "api.check",
    "cycles": "api.cycles",
    "advise": "api.advise",
    "calibrate": "api.calibrate",
    "compare": "api.compare",
    "diff": "api.diff",
    "tune": "api.tune",
    "reduce": "api.reduce",
    "patches_in": "api.llc",
    "explore": "display.explore",
}

# Type checkers read only a literal list.
__all__ = [
    "BlockEnd",
    "Operation",
    "Policy",
    "Program",
    "Registers",
    "Run",
    "Site",
    "WaitkitError",
    "advise",
    "calibrate",
    "check",
    "compare",
    "cycles",
    "diff",
    "explore",
    "insert",
    "load",
    "loads",
    "patches_in",
    "plot",
    "policy",
    "reduce",
    "rule",
    "sample",
    "samples",
    "say",
    "tune",
]

if not TYPE_CHECKING:  # A type checker that saw this function would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name in ("plot", "say"):
            return import_module(f"waitkit.display.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'waitkit' has no attribute {name!r}")
        return getattr(import_module(f"waitkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext waitkit` adds the `%%waitkit` cell magic. Importing waitkit in IPython does the same."""
    import_module("waitkit.display.magic").register(shell)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)
