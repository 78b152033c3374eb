"""`wk.explore`: change a policy in Jupyter, and see what moves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from waitkit.api.run import Run
from waitkit.display.explorer.kernels import given_kernel
from waitkit.display.explorer.widget import Explorer
from waitkit.formats.debug_info.source_files import SourceFiles, SourcePaths
from waitkit.formats.load import SAMPLE_PREFIX, Options
from waitkit.insertion.policy.policy import Policy
from waitkit.insertion.policy.policy import policy as to_policy
from waitkit.support.files import FilePath
from waitkit.timing.assumptions import assume

if TYPE_CHECKING:
    from waitkit.program.model import Program
    from waitkit.timing.machine import Machine
    from waitkit.timing.memory.caches import Level

DEFAULT_KERNEL = SAMPLE_PREFIX + "matmul"


def explore(
    program: Any = None,
    policy: Policy | FilePath | None = None,
    *,
    mcpu: str | None = None,
    mattr: str | None = None,
    model: Machine | FilePath | None = None,
    memory: Level | None = None,
    anchor: Program | FilePath | None = None,
    sources: SourcePaths = None,
    **options: Unpack[Options],
) -> Explorer:
    """A widget for a Program, a Run, a sample's name or whatever `load` reads; with none, for the matmul sample.

    It starts from `policy`, which is also its first baseline. Without one, MIR gets `safe` and assembly is shown as it
    is written. `model`, `memory` and `anchor` are as for `cycles`, `sources` as for `plot.listing`, and the other
    arguments are those of `load`.
    """
    if isinstance(program, Run):
        policy = policy or program.policy
    function = options.pop("function", None)
    return Explorer(
        given_kernel(DEFAULT_KERNEL if program is None else program, mcpu, mattr, options),
        None if policy is None else to_policy(policy),
        function,
        assume(model=model, memory=memory, anchor=anchor),
        SourceFiles(sources),
    )
