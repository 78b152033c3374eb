"""What a reader of the cycles has to know: the assumptions, and what was left out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import log
from typing import NamedTuple

from waitkit.support.text import listed
from waitkit.timing.assumptions import DEFAULT_TRIPS, OTHERS, Assumptions
from waitkit.timing.estimate import Estimate
from waitkit.timing.occupancy import has_unknown_lds, launch_failure
from waitkit.timing.paths.trace_counts import ended_waves
from waitkit.timing.scenarios import Scenario

WHICH_TO_COMPARE = (
    "where waves per SIMD differ, compare simd_cycles, which a SIMD takes for each wave, and not cycles: "
    "a wave with fewer neighbours ends sooner, although the kernel may take longer"
)
_MAX_NAMED = 5
_POOR_FIT, _POOR_BANDWIDTH_FIT = 1.5, 2.5
_OPAQUE = {
    "INLINEASM": "inline assembly",
    "INLINEASM_BR": "inline assembly",
    "UNKNOWN": "unknown instruction",
    "S_SETPC_B64": "indirect branch",
}


class Uncosted(NamedTuple):
    """Something on the path that is charged one issue slot, whatever it does."""

    function: str
    line: int
    what: str


class Caveat(NamedTuple):
    """A reason not to take a function's cycles at face value."""

    brief: str  # for the `functions` table
    function: str
    detail: str


class Summary(NamedTuple):
    """The assumptions that were derived for one function, small enough to send between processes."""

    model: str
    waves_per_simd: float
    occupancy: str
    workgroup: str
    memory: str
    anchor: str  # how the model was fitted to one; empty if it was not
    trips: tuple[str, ...]  # the source of each loop's count
    traced_waves: int | None
    has_calls: bool
    uncosted: tuple[Uncosted, ...]
    caveats: tuple[Caveat, ...]


def summary(estimate: Estimate) -> Summary:
    found = estimate.occupancy
    source = {
        "set": "as set",
        "code": "from the code",
        "LDS": "from its LDS",
        "anchor": "as in the anchor",
        "default": "by default",
    }[found.workgroup_source]
    given = {"set": "as set", "anchor": "as in the anchor", "measured": "measured, from rocprofv3's filenames.json"}
    limit = given.get(found.limit, f"limited by {found.limit}")
    if estimate.hits and found.limit not in given:
        limit += "; this file does not record it, so set it or load rocprofv3's whole folder"
    return Summary(
        estimate.machine.label(estimate.function.target.mcpu),
        found.waves_per_simd,
        f"{found.waves_per_simd:g} ({limit})",
        f"{found.workgroup_size} ({source})",
        f"{estimate.memory.level} ({estimate.memory.reason})",
        _anchor_note(estimate),
        tuple(source for loop, (_, source) in estimate.routing.trips.items() if loop.header in estimate.executions),
        estimate.traced_waves or None,
        bool(estimate.callees),
        tuple(uncosted(estimate)),
        tuple(caveats(estimate)),
    )


def _anchor_note(estimate: Estimate) -> str:
    if not estimate.anchoring:
        return ""
    traced, fitted = estimate.anchoring.traced, estimate.scenario
    measured = f"{traced.measured_cycles:,.0f} measured cycles"
    if traced.function.name != estimate.function.name:
        measured += f" of {traced.function.name}"
    if traced.occupancy.limit != "measured":
        source = "as set" if traced.occupancy.limit == "set" else "a guess"
        measured += f" at {traced.occupancy.waves_per_simd:g} waves per SIMD, {source}, since the trace records none"
    factors = f"bandwidth times {fitted.bandwidth_scale:.2f} and cycles times {fitted.factor:.2f}"
    return f"{measured}, met with {factors}"


def _fits_poorly(fitted: Scenario) -> bool:
    return abs(log(fitted.factor)) > log(_POOR_FIT) or abs(log(fitted.bandwidth_scale)) > log(_POOR_BANDWIDTH_FIT)


def caveats(estimate: Estimate) -> Iterator[Caveat]:
    function, program, found = estimate.function, estimate.program, estimate.occupancy
    if cause := launch_failure(function, estimate.machine.figures, found):
        yield Caveat("cannot launch", function.name, cause)
    if estimate.assumptions.anchor and not estimate.anchoring and function.is_kernel:
        yield Caveat("not anchored", function.name, "the anchor has no trace of it")
    if estimate.anchoring and _fits_poorly(estimate.scenario):
        yield Caveat(
            "anchor fits poorly", function.name, "the model does not explain the trace, so mistrust its changes too"
        )
    if found.limit not in ("set", "anchor") and not estimate.hits and has_unknown_lds(function):
        detail = (
            "it uses LDS that its launch sizes, which may lower its occupancy; set the waves per SIMD, or for Triton "
            "keep the kernel's .json beside its listing"
        )
        yield Caveat("LDS size unknown", function.name, detail)
    if not (program.measurements and (started := estimate.traced_waves)):
        return
    if function.is_kernel and (ended := ended_waves(function, program.measurements)) < started:
        detail = (
            f"only {ended:,} of {started:,} traced waves ended, as when the trace buffer fills, so the cycles are "
            "those of the part that was traced"
        )
        yield Caveat("trace cut short", function.name, detail)
    if not program.capture.has_idle:
        detail = "the trace lacks the Stall or Idle column, so its measured cycles may omit time between instructions"
        yield Caveat("no idle times", function.name, detail)


def uncosted(estimate: Estimate) -> Iterator[Uncosted]:
    function, flow = estimate.function, estimate.routing.flow
    callees = function.calls
    for index in sorted(estimate.executions):
        block = function.blocks[index]
        for line, instruction in zip(block.lines, block.instructions, strict=True):
            if instruction.opcode.family not in ("salu", "generic"):
                continue
            if line in callees and line not in estimate.callees:
                yield Uncosted(function.name, line, f"call to {callees[line]}" if callees[line] else "indirect call")
            elif what := _OPAQUE.get(instruction.opcode.name):
                yield Uncosted(function.name, line, what)
        back = [to for to in flow.successors[index] if flow.rank[to] <= flow.rank[index]]
        if not estimate.hits and any(not flow.dominators.dominates(to, index) for to in back):
            yield Uncosted(function.name, block.line, "repeats of a cycle with two entries")


def describe_summaries(summaries: list[Summary], assumptions: Assumptions) -> list[str]:
    """The notes for functions that share their assumptions, a line each."""
    scale = assumptions.latency_scale
    notes = [
        *_caveat_notes([caveat for function in summaries for caveat in function.caveats]),
        f"modelled cycles of one wave; machine model: {_listed(function.model for function in summaries)}"
        + (f", memory latency times {scale:g}" if scale != 1 else ""),
        f"waves per SIMD: {_listed(function.occupancy for function in summaries)}",
        f"workgroup size: {_listed(function.workgroup for function in summaries)}",
        f"memory: {_listed(function.memory for function in summaries)}",
    ]
    if assumptions.anchor and (fits := [function.anchor for function in summaries if function.anchor]):
        notes.append(f"anchor: {assumptions.anchor.path} ({_listed(fits)})")
    if waves := sum(function.traced_waves or 0 for function in summaries):
        notes.append(f"path: the hit counts of {waves:,} traced waves")
    if not all(function.traced_waves for function in summaries):
        notes += _path_notes(Counter(source for function in summaries for source in function.trips), assumptions)
    if any(function.has_calls for function in summaries):
        notes.append("a caller's cycles include those of its callees, whose stalls stand in their own rows")
    if left_out := [item for function in summaries for item in function.uncosted]:
        notes.append(f"not costed: {_listed(f'{what} ({name}, line {line})' for name, line, what in left_out)}")
    return notes


def occupancy_notes(summaries: list[Summary]) -> list[str]:
    """Warn against comparing lifetimes, if the functions do not all share a SIMD with as many waves."""
    return [WHICH_TO_COMPARE] if len({function.waves_per_simd for function in summaries}) > 1 else []


def _caveat_notes(found: list[Caveat]) -> Iterator[str]:
    functions: dict[tuple[str, str], list[str]] = {}
    for brief, function, detail in found:
        functions.setdefault((brief, detail), []).append(function)
    return (f"{brief} ({_listed(names)}): {detail}" for (brief, detail), names in functions.items())


def _path_notes(loops: Counter[str], assumptions: Assumptions) -> Iterator[str]:
    set_trips = _listed(f"{n:g}" if name == OTHERS else f"{name}={n:g}" for name, n in assumptions.trips)
    sources = {
        "anchor": "taken from the anchor",
        "code": "read from the code",
        "set": f"set ({set_trips})",
        "default": f"assumed to be {DEFAULT_TRIPS}",
    }
    if parts := [
        f"{words} in {loops[s]:,} loop{'s' if loops[s] > 1 else ''}" for s, words in sources.items() if loops[s]
    ]:
        yield f"trip counts: {', '.join(parts)}"
    chances = dict(assumptions.branches)
    usual = f"taken with probability {chances.pop(OTHERS):g}" if OTHERS in chances else "the way with the most work"
    if assumptions.anchor:
        usual = f"as in the anchor, and otherwise {usual}"
    yield f"branches: {usual}" + (f", except {_listed(f'{n}={p:g}' for n, p in chances.items())}" if chances else "")


def _listed(items: Iterable[str]) -> str:
    return listed(items, _MAX_NAMED)
