"""LDS across calls. A race needs a launch, so it is the kernels of a file that answer for the functions they call."""

from collections.abc import Iterator
from functools import lru_cache

from waitkit.analysis.call_graph import callees_of
from waitkit.analysis.walks import reachable
from waitkit.checking.lds_verdict import LdsDoubt
from waitkit.checking.races.accesses import Use, exposes_lds, lds_uses
from waitkit.program.model import Function, Program

_OF_A_CALLEE = "races in the LDS accesses of a function that is no kernel, which depend on its caller"
_UNCALLED = "races in LDS under a kernel of another file; no kernel of this one calls the function"


class _Calls:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._by_name = {function.name: function for function in (*program.functions, *program.left_out)}
        self.kernels = [function for function in self._by_name.values() if function.is_kernel]
        self.called = {function.name for function in self.reached_from(self.kernels)}

    def reached_from(self, callers: list[Function]) -> set[Function]:
        return reachable([callee for caller in callers for callee in self._callees(caller)], self._callees)

    def leaves_the_file(self, function: Function) -> bool:
        return not self._by_name.keys() >= set(function.calls.values())

    def _callees(self, function: Function) -> list[Function]:
        targets = function.calls.values()
        if None in targets:
            return [other for other in self._by_name.values() if not other.is_kernel]
        names = callees_of(function, self._program) if targets or function.callees else ()
        return [self._by_name[name] for name in names if name in self._by_name]


@lru_cache(maxsize=1)
def _calls(program: Program) -> _Calls:
    return _Calls(program)


def doubts_of_a_callee(function: Function, uses: list[Use], program: Program) -> Iterator[LdsDoubt]:
    """Reads alone, or atomics alone, cannot race with each other. A race with the caller's accesses is the caller's."""
    if {use.kind for use in uses} in (set(), {"read"}, {"atomic"}):
        return
    calls = _calls(program)
    if calls.kernels and function.name not in calls.called:
        yield LdsDoubt("uncalled", function.line, _UNCALLED)
    else:
        yield LdsDoubt("lds-call", function.line, _OF_A_CALLEE)


def doubts_in_callees(kernel: Function, program: Program) -> Iterator[LdsDoubt]:
    """A kernel with no LDS access of its own may call a function that has some."""
    if not (lines := kernel.calls):
        return
    calls = _calls(program)
    callees = calls.reached_from([kernel])
    # One callee may make a flat address in LDS that another, or the kernel, stores through.
    if users := sorted(callee.name for callee in callees if lds_uses(callee) or exposes_lds(callee)):
        yield LdsDoubt("lds-call", min(lines), f"the LDS accesses and barriers of the callee {users[0]}")
    elif kernel.resources.lds_bytes and any(map(calls.leaves_the_file, (kernel, *callees))):
        yield LdsDoubt("lds-call", min(lines), "what a callee outside this file does with the kernel's LDS")
