"""`wk.plot`: pictures of results.

A `subject` is a Run, the result of `check` or `cycles`, a Program or a file; the pass runs on MIR, and assembly is
shown as it is. Of several functions, the heading says which was chosen. A plot draws on `ax`, or on a new figure, and
returns the axes. matplotlib, pandas and Graphviz each load when first needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from waitkit.api.check import Check
from waitkit.api.cycles import SWEEP_SCALES, Cycles
from waitkit.api.run import run_of
from waitkit.display import annotate
from waitkit.display.selection import Subject, name_of
from waitkit.formats.debug_info.source_files import SourceFiles, SourcePaths
from waitkit.formats.inputs import Source, is_folder, is_list, resolve
from waitkit.insertion.policy.policy import policy as to_policy
from waitkit.isa.processors import PROCESSORS
from waitkit.support.errors import WaitkitError
from waitkit.support.progress import long_call
from waitkit.support.text import counted
from waitkit.views.code.scene import Heading

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from waitkit.views.code.cfg_graph import Graph
    from waitkit.views.code.listing import Listing

__all__ = [
    "before_after",
    "cfg",
    "corpus_density",
    "density",
    "in_flight",
    "lds",
    "listing",
    "policies",
    "stalls",
    "sweep",
    "timeline",
    "validation",
]


def _height(rows: int | None, default: int) -> int:
    if rows is not None and rows < 1:
        raise WaitkitError(f"rows must be at least 1, not {rows}")
    return rows or default


@long_call
def cfg(
    subject: Any,
    function: str | None = None,
    *,
    baseline: Any = None,
    line: int | None = None,
    loop: str | None = None,
    finding: int | None = None,
    rows: int | None = None,
) -> Graph:
    """The control-flow graph with its waits and hazards and, for the result of `cycles`, its stalls.

    `baseline`, a policy or a Run on the same input, shows what changed against it. The view centres on a `line` of the
    user's file, on the `loop` with that header, or on a `finding`, which is a row of a check's `findings`. The least
    interesting code folds until about `rows` rows are left.
    """
    from waitkit.views.code import cfg_graph as view

    return view.draw(*annotate.focused(subject, function, baseline, line, loop, finding), _height(rows, view.MAX_ROWS))


@long_call
def listing(
    subject: Any,
    function: str | None = None,
    *,
    baseline: Any = None,
    line: int | None = None,
    loop: str | None = None,
    finding: int | None = None,
    rows: int | None = None,
    sources: SourcePaths = None,
) -> Listing:
    """The annotated code in HTML. For the result of `cycles`, the stalls of each source line stand beside it.

    `sources` names the files or folders from which the text of those lines may be copied. The other arguments are
    those of `cfg`.
    """
    from waitkit.views.code import listing as view

    if sources and not isinstance(subject, Cycles | Check):
        subject = Subject(subject, function, line).modelled
    scene, focus = annotate.focused(subject, function, baseline, line, loop, finding)
    return view.draw(scene, focus, _height(rows, view.MAX_ROWS), source_text=SourceFiles(sources).lines_of)


@long_call
def density(subject: Any, function: str | None = None, *, weighted: bool | None = None, ax: Axes | None = None) -> Axes:
    """Waits along a function, by counter. `weighted` counts executions: the default for a result of `cycles`."""
    from waitkit.display.profiles import Profile
    from waitkit.views.plots import code_plots

    if (is_list(subject) or is_folder(subject)) and function is None and not weighted:
        return corpus_density(subject, ax=ax)
    shown = Subject(subject, function)
    weighted = shown.cycles is not None if weighted is None else weighted
    profile = Profile(shown)
    heading = shown.heading(shows="Waits that a wave executes along" if weighted else "Waits along")
    return code_plots.density(profile.density(weighted), profile.step, profile.landmarks(), heading, weighted, ax)


@long_call
def in_flight(subject: Any, function: str | None = None, *, loop: str | None = None, ax: Axes | None = None) -> Axes:
    """What may be in flight on each counter along a function or a `loop`, and the waits that drain them."""
    from waitkit.display.profiles import Profile
    from waitkit.views.plots import code_plots

    shown = Subject(subject, function)
    profile = Profile(shown)
    marks = profile.landmarks(None if loop is None else annotate.loop_blocks(shown, loop))
    heading = shown.heading(shows="Operations in flight " + (f"in loop {loop} of" if loop else "along"))
    return code_plots.in_flight(profile.levels(marks), profile.waits(marks), marks, heading, ax)


@long_call
def lds(
    subject: Any, function: str | None = None, *, waves: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """The bytes of LDS against time, with each wave's fills, reads and barriers, and the first race marked.

    `waves` chooses the waves; the default is at most four, those of the race first.
    """
    from waitkit.display.lds_data import LdsPicture
    from waitkit.views.plots import lds_plot

    shown = Subject(subject, function)
    picture = LdsPicture(shown, waves)
    heading = shown.heading(*picture.facts(), shows="LDS accesses of each wave in")
    return lds_plot.lds(picture.accesses(), picture.waves, picture.race(), heading, ax)


@long_call
def corpus_density(inputs: Any, policy: Any = None, *, mcpu: Any = None, ax: Axes | None = None) -> Axes:
    """Waits per 100 instructions over a folder, a list or rows of `samples()`, by processor and counter."""
    from waitkit.display import plot_data
    from waitkit.studies.executors import map_inputs
    from waitkit.views.plots import code_plots

    chosen = None if policy is None else to_policy(policy)

    def count(source: Source) -> tuple[str, Any]:
        run = run_of(source, chosen)
        return name_of(run), plot_data.wait_counts(run.program)

    results, failures, _ = map_inputs(count, resolve(inputs, mcpu, runs_pass=True if chosen else None))
    if failures and not results:
        raise failures[0]
    facts = list(dict.fromkeys(name for name, _ in results))
    if failures:
        facts.append(f"{len(failures):,} not read, such as {failures[0]}")
    table = plot_data.corpus_density(counts for _, counts in results)
    title = f"Wait density: mean over the code of {counted(len(results), 'program')}"
    return code_plots.corpus_density(table, Heading(title, " · ".join(facts)), ax)


@long_call
def timeline(
    subject: Any,
    function: str | None = None,
    *,
    start: float | None = None,
    end: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What each wave of one SIMD does from cycle `start` to `end`, with loops cut to the simulated iterations."""
    from waitkit.display import plot_data
    from waitkit.views.plots import cycle_plots

    shown = Subject(subject, function)
    cut, whole = (", with loops cut short", ", with every trip") if shown.function.flow.has_cycle else ("", "")
    lifetime = f"a wave lives {shown.estimate.cycles:,.0f} cycles on a full SIMD{whole}"
    heading = shown.heading(
        shown.model, f"the first waves on an idle SIMD{cut}", lifetime, shows="Timeline of the waves of"
    )
    return cycle_plots.timeline(*plot_data.events(shown, start, end), heading, ax)


@long_call
def stalls(subject: Any, function: str | None = None, *, by: str = "rule", ax: Axes | None = None) -> Axes:
    """The modelled cycles that a wave stalls in waits, by `rule`, by `producer` or by `wait`."""
    from waitkit.display import plot_data
    from waitkit.views.plots import cycle_plots

    shown = Subject(subject, function)
    heading = shown.heading(shown.model, shows=f"Stalls summed by {by} in")
    return cycle_plots.stalls(plot_data.stalls(shown, by), by, shown.estimate.cycles, heading, ax)


@long_call
def sweep(
    subjects: Any, function: str | None = None, *, scales: Sequence[float] = SWEEP_SCALES, ax: Axes | None = None
) -> Axes:
    """Modelled cycles against memory latency: of a comparison's policies, or of a subject or a list or dict of them."""
    from waitkit.display import plot_data
    from waitkit.views.plots import cycle_plots

    if hasattr(subjects, "sweep") and not isinstance(subjects, Cycles):
        return cycle_plots.sweep(*plot_data.policy_sweep(subjects.sweep(scales), function), ax)
    listed = list(subjects.values() if isinstance(subjects, dict) else subjects if is_list(subjects) else [subjects])
    lines, heading = plot_data.subject_sweep(subjects if isinstance(subjects, dict) else listed, function, scales)
    programs = (getattr(given, "program", given) for given in listed)
    if assumed := dict.fromkeys(name for program in programs for name in getattr(program, "assumptions", ())):
        heading = heading._replace(details=f"{heading.details} · safe only assuming {', '.join(assumed)}")
    return cycle_plots.sweep(lines, heading, ax)


def validation(measured: Any = None, function: str | None = None, *, of: str = "loops", ax: Axes | None = None) -> Axes:
    """Modelled against measured cycles, `of` the published traces' hot `loops` or whole `kernels`.

    Given a trace or its cycles, it compares the stall of each wait instead.
    """
    import pandas as pd

    from waitkit.display import plot_data
    from waitkit.studies.validation import published
    from waitkit.views.plots import cycle_plots

    if measured is not None and not isinstance(measured, pd.DataFrame):
        shown = Subject(measured, function)
        heading = shown.heading(shown.model, shows="Measured and modelled stalls of a mean wave of")
        return cycle_plots.traced_stalls(plot_data.traced_stalls(shown), heading, ax)
    points = plot_data.validation_points(published() if measured is None else measured, of)
    heading = Heading(f"Modelled against measured {of}", "public thread traces · each family left out of the fit")
    unit = "cycles per wave" if of == "kernels" else "cycles per iteration"
    return cycle_plots.validation(points, unit, heading, ax)


def policies(comparison: Any, metric: str = "cycles", *, ax: Axes | None = None) -> Axes:
    """Each policy of a comparison on each processor, against the first, with the cells that are not safe marked."""
    from waitkit.display import plot_data
    from waitkit.views.plots import study_plots

    table = plot_data.functions_of(comparison, ["policy", "mcpu", "outcome"], "wk.compare")
    ages = {mcpu: age for age, mcpu in enumerate(PROCESSORS)}
    cells = plot_data.policy_cells(table, metric).sort_values("mcpu", key=lambda names: names.map(ages), kind="stable")
    summed, unit = plot_data.in_every_policy(table, metric), plot_data.METRICS[metric]
    title = f"{unit.removesuffix(' per wave').capitalize()} by policy: {plot_data.scope(summed)}"
    facts = ["percentages are against the first policy", *plot_data.caveats(summed, "cycles" in metric)]
    if cells["mcpu"].nunique() == 1:
        return study_plots.policy_bars(cells, unit, Heading(title, " · ".join([cells["mcpu"].iloc[0], *facts])), ax)
    return study_plots.policies(cells, unit, Heading(title, " · ".join(facts)), ax)


def before_after(result: Any, policy: Any = None, *, ax: Axes | None = None) -> Axes:
    """The change in each kernel's cycles, with its range: across a diff, or from a comparison's first policy.

    The other is `policy`, by default its last. Only kernels that change are shown: those with another verdict
    first, and then those that change most.
    """
    from waitkit.display import plot_data
    from waitkit.views.plots import study_plots

    table = plot_data.functions_of(result, ["function", "outcome"], "wk.compare or wk.diff")
    facts = []
    if "cycles_before" not in table:
        names = list(table["policy"].unique())
        if not names:
            raise WaitkitError("the comparison has no functions")
        after = names[-1] if policy is None else getattr(policy, "name", policy)
        facts = [f"before: {names[0]}", f"after: {after}"]
        table = plot_data.policy_pairs(table, after)
    elif (unequal := table["change_percent"].isna() & table["outcome"].notna()).any():
        facts.append(f"not shown: {counted(int(unequal.sum()), 'function')} of unequal work")
        table = table[~unequal]
    pairs = plot_data.kernel_pairs(table)
    changed = pairs[pairs["is_changed"]]
    shown = changed.head(plot_data.MAX_PAIRS)
    if table["mcpu"].nunique() == 1:
        facts.append(table["mcpu"].iloc[0])
    facts += plot_data.caveats(table, True)
    if len(shown) < len(changed):
        facts.append(f"{len(shown)} are shown: new verdicts first, then the largest changes")
    scope = f"{len(changed):,} of {counted(len(pairs), 'function')} changed"
    title = f"Cycles before and after: {pairs['name'].iloc[0] if len(pairs) == 1 else scope}"
    return study_plots.before_after(shown, Heading(title, " · ".join(facts)), ax)
