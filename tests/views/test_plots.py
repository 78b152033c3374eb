"""Each test reads the numbers back from what was drawn."""

import io
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import waitkit as wk
from tests.views.kernels import AWKWARD, CARRIED, LOOP, program, renamed
from waitkit.studies.validation import published
from waitkit.views import colours

OF_ONE = ["density", "in_flight", "timeline", "stalls", "sweep"]


def boxes(ax, label):
    (found,) = (each for each in ax.collections if each.get_label() == label)
    return [path.get_extents() for path in found.get_paths()]


def heights(ax, counter):
    return {int(box.x0): box.height for box in boxes(ax, counter)}


def points(ax, label):
    return [tuple(point) for line in ax.lines if line.get_label() == label for point in line.get_xydata()]


def bars(ax):
    names = [label.get_text() for label in ax.get_yticklabels()]
    found = {(name, group.get_label()): bar for group in ax.containers for name, bar in zip(names, group, strict=True)}
    return {key: bar.get_width() for key, bar in found.items() if bar.get_width()}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_tidy(ax):
    """No text leaves the figure or lies on another."""
    ax.figure.canvas.draw()
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
    for axis in (ax.xaxis, ax.yaxis):
        low, high = sorted(axis.get_view_interval())
        texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    texts += ax.get_legend().get_texts() if ax.get_legend() else []
    extents = [(text.get_text(), text.get_window_extent().padded(-0.5)) for text in texts if text.get_text()]
    assert [words for words, box in extents if ax.figure.bbox.count_contains(box.corners()) < 4] == []
    assert [(a, b) for (a, one), (b, other) in combinations(extents, 2) if one.overlaps(other)] == []


def test_density_counts_each_counter_and_marks_the_loop_and_barrier():
    ax = wk.plot.density(program(LOOP))
    assert (heights(ax, "vmcnt"), heights(ax, "lgkmcnt")) == ({4: 1, 6: 1}, {1: 1, 6: 1})
    assert legend(ax) == ["vmcnt", "lgkmcnt", "loop", "barrier"]
    assert list(ax.lines[0].get_xdata()) == [7.5]
    assert {text.get_text(): text.get_position()[0] for text in ax.texts}[".Lloop"] == (2 + 11) / 2


def test_density_of_cycles_counts_executions():
    cycles = wk.cycles(program(LOOP), trips=5)
    assert heights(wk.plot.density(cycles), "lgkmcnt") == {1: 1, 6: 5}
    assert heights(wk.plot.density(cycles, weighted=False), "lgkmcnt") == {1: 1, 6: 1}


def test_bins_lose_no_wait():
    run = wk.insert(wk.sample("attention", "gfx1201"))
    ax = wk.plot.density(run)
    for counter, number in run.waits["counter"].value_counts().items():
        assert sum(heights(ax, counter).values()) == number


def test_corpus_density_is_per_100_instructions_and_names_failures(tmp_path):
    inputs = [program(LOOP), program(CARRIED), program(LOOP, "gfx900"), tmp_path / "absent.s"]
    ax = wk.plot.density(inputs)
    sizes = {"gfx900": 12, "gfx942": 12 + 6}
    wanted = {(mcpu, name): 100 * 2 / size for mcpu, size in sizes.items() for name in ("vmcnt", "lgkmcnt")}
    assert bars(ax) == pytest.approx(wanted)
    assert "1 not read" in ax.texts[-1].get_text()


def test_a_renamed_counter_keeps_its_colour():
    ax = wk.plot.corpus_density([wk.sample("sgemm", mcpu) for mcpu in ("gfx942", "gfx1201")])
    colour = {group.get_label(): to_hex(group[0].get_facecolor()) for group in ax.containers}
    assert colour["vmcnt"] == colour["loadcnt"] != colour["dscnt"] == colour["lgkmcnt"]
    assert len(set(colours.COUNTERS.values())) == 12


def test_in_flight_rises_with_loads_and_falls_to_each_count():
    ax = wk.plot.in_flight(program(LOOP), loop=".Lloop")
    assert ax.get_xlim() == (2, 11)
    assert points(ax, "vmcnt")[1:-1] == [(2, 1), (3, 2), (4, 1), (6, 0)]
    assert points(ax, "waits on vmcnt") == [(4, 1), (6, 0)]


def test_timeline_draws_every_stall_and_flight():
    cycles = wk.cycles(program(LOOP), waves_per_simd=2)
    ax, events = wk.plot.timeline(cycles), cycles.events.query("counter == 'vmcnt'")
    for kind, label in (("wait", "waiting on vmcnt"), ("flight", "in flight on vmcnt")):
        own = events[events["kind"] == kind]
        assert [box.width for box in boxes(ax, label)] == pytest.approx(list(own["end"] - own["start"]))
    assert len(ax.get_yticks()) == 2
    assert wk.plot.timeline(cycles, start=100, end=900).get_xlim() == (100, 900)


@pytest.mark.parametrize("by", ["rule", "producer", "wait"])
def test_stalls_sum_to_the_wait_cycles(by):
    cycles = wk.cycles(wk.insert(wk.sample("attention", "gfx942")))
    assert sum(bars(wk.plot.stalls(cycles, by=by)).values()) == pytest.approx(cycles.functions["wait_cycles"][0])


def test_stalls_name_their_producer():
    cycles = wk.cycles(program(LOOP))
    wanted = cycles.stalls.query("producer_line == 5")["stall_cycles"].sum()
    assert bars(wk.plot.stalls(cycles, by="producer"))["global_load_dword, line 5", "vmcnt"] == pytest.approx(wanted)


def test_sweep_has_a_line_for_each_subject_and_marks_the_unsafe():
    cycles = wk.cycles(program(LOOP.replace("ds_write_b32 v0, v1", "v_mov_b32 v4, v1")))
    ax = wk.plot.sweep({"_good": cycles, "bad": program(CARRIED)}, scales=[2, 1])
    assert list(ax.lines[0].get_ydata()) == pytest.approx(list(cycles.sweep([1, 2])["cycles"]))
    assert legend(ax)[:2] == ["_good", "bad (unsafe)"]


def test_validation_shows_the_published_figures():
    rows = published().query("use == 'fitted'")
    ax = wk.plot.validation(of="kernels")
    assert ax.lines[0].get_xydata().tolist() == rows[["measured", "modelled"]].dropna().to_numpy().tolist()
    assert_tidy(ax)
    assert_tidy(wk.plot.validation())


def test_validation_of_a_trace_pairs_each_wait(shared):
    cycles = wk.cycles(shared / "traces/gfx1100/add3.json", "gfx1100")
    ax = wk.plot.validation(cycles)
    drawn = {group.get_label(): max(bar.get_width() for bar in group) for group in ax.containers}
    assert drawn == pytest.approx(
        {"measured": cycles.waits["measured_stall_cycles"].max(), "modelled": cycles.waits["stall_cycles"].max()}
    )
    assert_tidy(ax)


def comparison():
    rows = [
        ("gfx942", "k", "safe", 100, True, "baseline"),
        ("gfx942", "k", "none", 50, False, "unsafe"),
        ("gfx942", "k", "drain", 125, True, "slower"),
        ("gfx942", "only-once", "safe", 900, True, "baseline"),
        ("gfx1201", "k", "safe", 200, True, "baseline"),
        ("gfx1201", "k", "none", 180, True, "faster"),
        ("gfx1201", "k", "drain", 202, True, "inconclusive"),
    ]
    table = pd.DataFrame(rows, columns=["mcpu", "function", "policy", "cycles", "safe", "outcome"])
    table["verdict"] = table["safe"].map({True: "safe", False: "unsafe"})
    return table.assign(file="k.mir", cycles_low=table["cycles"] * 0.8, cycles_high=table["cycles"] * 1.5)


def test_policies_never_show_an_unsafe_cell_as_a_gain():
    ax = wk.plot.policies(comparison())
    assert {text.get_position(): text.get_text() for text in ax.texts[:-1]} == {
        (0, 0): "100\nbaseline",
        (0, 1): "50\nunsafe",
        (0, 2): "125\n+25.0%",
        (1, 0): "200\nbaseline",
        (1, 1): "180\n\N{MINUS SIGN}10.0%",
        (1, 2): "202\n+1.0% ?",
    }
    assert [bool(tile.get_hatch()) for tile in ax.patches] == [False, True, False, False, False, False]
    assert_tidy(ax)


def test_one_processor_gets_bars_as_long_as_the_changes():
    ax = wk.plot.policies(comparison().query("mcpu == 'gfx942'"))
    assert [bar.get_width() for bar in ax.patches] == [0, -0.5, 0.25]
    assert_tidy(ax)


def test_the_baselines_own_bugs_are_not_blamed_on_the_change():
    rows = [
        ("old bug", 100, 100, "unsafe", "unsafe", "same"),
        ("untouched", 100, 100, "safe", "safe", "same"),
        ("old bug, changed", 100, 101, "unsafe", "unsafe", "unsafe"),
        ("slower", 100, 150, "safe", "safe", "slower"),
        ("mended", 100, 102, "unsafe", "safe", "slower"),
    ]
    sides = [(name, "old", old, verdict, "baseline") for name, old, _, verdict, _, _ in rows]
    sides += [(name, "new", new, verdict, outcome) for name, _, new, _, verdict, outcome in rows]
    table = pd.DataFrame(sides, columns=["function", "policy", "cycles", "verdict", "outcome"])
    table = table.assign(file="k.mir", mcpu="gfx942", cycles_low=table["cycles"], cycles_high=table["cycles"])
    ax = wk.plot.before_after(table)
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "mended\n100 → 102 (+2.0%, mended)",
        "slower\n100 → 150 (+50.0%)",
        "old bug, changed\n100 → 101 (+1.0%, still unsafe)",
    ]
    assert ax.get_title() == "Cycles before and after: 3 of 5 functions changed"
    assert colours.HAZARD not in [line.get_color() for line in ax.lines]
    ax = wk.plot.policies(table)
    assert ax.get_title() == "Modelled cycles by policy: sum over 5 functions"
    assert ax.texts[1].get_text() == "553\n+10.6%, still unsafe"


def test_each_title_says_what_is_shown_and_of_which_function():
    titles = [getattr(wk.plot, name)(renamed(LOOP, "saxpy")).get_title() for name in [*OF_ONE, "lds"]]
    assert len(set(titles)) == len(titles)
    assert all(title.endswith(" saxpy") for title in titles)


def test_lines_of_a_sweep_that_coincide_say_so_and_all_show():
    ax = wk.plot.sweep({"first": program(LOOP), "second": program(LOOP)}, scales=[1, 2])
    assert "the same as first" in legend(ax)[1]
    assert ax.lines[0].get_markersize() > 2 * ax.lines[1].get_markersize()


def test_before_and_after_are_shares_of_before_with_the_unsafe_first():
    ax = wk.plot.before_after(comparison(), "none")
    assert [x for x, _ in points(ax, "after")] == [0.5, 0.9]
    assert [x for x, _ in points(ax, "range")] == pytest.approx([0.25, 0.6, 0.85, 0.92])
    assert ax.get_yticklabels()[0].get_text() == "k gfx942\n100 → 50 (unsafe)"
    assert_tidy(ax)


@pytest.mark.parametrize("name", OF_ONE)
def test_plots_use_the_given_axes_keep_names_as_text_and_change_no_setting(name):
    before, ax = dict(matplotlib.rcParams), Figure().subplots()
    assert getattr(wk.plot, name)(renamed(LOOP, AWKWARD), ax=ax) is ax
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (before, [])
    assert all((ax.get_xlabel(), ax.get_ylabel(), legend(ax)))
    ax.figure.savefig(io.BytesIO(), format="pdf")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert 'a&lt;b&gt;&amp;"c"$x$' in svg.getvalue().replace("&quot;", '"')


@pytest.mark.parametrize("name", OF_ONE)
def test_no_text_overlaps_or_is_clipped(name):
    subjects = (program("k:\n  s_endpgm\n"), renamed(LOOP, "_ZN4WIDE" * 40), wk.sample("attention-async", "gfx1250"))
    for subject in subjects:
        assert_tidy(getattr(wk.plot, name)(subject))


def test_comparisons_and_diffs_draw_their_own_figures():
    code = renamed(LOOP, AWKWARD)
    kernels = [wk.sample("matmul-small", mcpu) for mcpu in ("gfx942", "gfx1201")]
    compared = wk.compare(kernels, ["safe", wk.policy("safe", barrier="drain")])
    cycles = compared.functions["cycles"]
    cells = wk.plot.policies(compared).texts[:-1]
    assert sorted(cell.get_text().split()[0] for cell in cells) == sorted(f"{each:,.0f}" for each in cycles)
    assert wk.plot.sweep(compared, scales=[1]).lines[1].get_ydata()[0] == pytest.approx(cycles[1] + cycles[3])

    diff = wk.diff(code, renamed(LOOP.replace("vmcnt(1)", "vmcnt(0)"), AWKWARD))
    ax, (row,) = wk.plot.before_after(diff), diff.functions.itertuples()
    assert points(ax, "after") == [(pytest.approx(row.cycles_after / row.cycles_before), 0)]
    assert ax.get_yticklabels()[0].get_text().startswith(AWKWARD)
    assert not ax.get_yticklabels()[0].get_parse_math()


def test_the_command_makes_every_picture_in_the_docs(tmp_path):
    images = Path(__file__).parents[2] / "docs/images"
    subprocess.run([sys.executable, images / "make.py", tmp_path], check=True, timeout=120)
    others = {"explorer.png"} if shutil.which("chromium") else {"explorer.png", "report.png"}
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in images.glob("*.png")} - others


def test_results_of_the_wrong_kind_are_refused():
    with pytest.raises(wk.WaitkitError, match="one program"):
        wk.plot.timeline([program(LOOP)] * 2)
    with pytest.raises(wk.WaitkitError, match="needs the result of"):
        wk.plot.policies(wk.insert(program(LOOP)))
    with pytest.raises(wk.WaitkitError, match="no measured cycles"):
        wk.plot.validation(program(LOOP))


def test_long_names_with_one_start_get_labels_of_their_own():
    text = "".join(f"{'k' * 60}{end}:\ns_endpgm\n" for end in "ab")
    axes = wk.plot.before_after(wk.diff(wk.loads(text, "gfx942"), wk.loads(text.replace(":", ":\ns_nop 0"), "gfx942")))
    assert sorted(label.get_text().split()[0][-2:] for label in axes.get_yticklabels()) == ["ka", "kb"]


def test_long_names_that_differ_in_two_places_get_labels_of_their_own():
    text = "".join(f"atomic_{op}_{'k' * 60}{end}:\ns_endpgm\n" for op in ("add", "max") for end in "ab")
    ax = wk.plot.before_after(wk.diff(wk.loads(text, "gfx942"), wk.loads(text.replace(":", ":\ns_nop 0"), "gfx942")))
    assert len({label.get_text() for label in ax.get_yticklabels()}) == 4


def test_a_timeline_says_how_long_the_model_has_a_wave_live():
    cycles = wk.cycles(program(LOOP), trips=100)
    assert f"a wave lives {cycles.functions.cycles[0]:,.0f} cycles" in wk.plot.timeline(cycles).texts[-1].get_text()
