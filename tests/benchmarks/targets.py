"""The speeds that waitkit promises, each beside the tool or the limit that it is held to."""

import os
import random
import re
from functools import partial

import waitkit as wk
from tests.benchmarks import shapes
from tests.benchmarks.inputs import MCPU, aiter, llc, mca, mcpu_of, run_pass, tool
from tests.benchmarks.measure import (
    WAITKIT,
    both,
    call,
    in_words,
    middle,
    on_every_core,
    process,
    run,
    side_by_side,
    timed,
    timed_until,
    with_peak,
)
from tests.notebooks.running import NOTEBOOKS, execute, install
from tests.oracle.llc import PASS
from waitkit.display.explorer.tabs import TITLES
from waitkit.formats.toolchain.llc_pass import readable

COLUMNS = ("Job", "waitkit", "Beside", "Its time", "Ratio", "Limit", "Met")

_LLC = "`llc -run-pass`"
_CHANGES = [("barrier", "drain"), ("fence", "keep"), ("force_zero_loads", True), ("preheader_flush", False)]


def _met(is_met):
    return "yes" if is_met else "**no**"


def _beside(job, ours, name, theirs, limit):
    ratio = f"{ours.wall / theirs.wall:.2f} ({ours.cpu / theirs.cpu:.2f})"
    return job, both(ours), name, both(theirs), ratio, f"{limit:g}", _met(ours.wall <= limit * theirs.wall)


def _within(job, ours, limit):
    return job, both(ours), "", "", "", in_words(limit), _met(ours.wall <= limit)


def library(inputs):
    mir, assembly = inputs.library
    insert = [WAITKIT, "insert", mir, "--mcpu", MCPU]
    theirs, safe, tight, check = side_by_side(
        process(*run_pass(mir)),
        process(*insert),
        process(*insert, "--policy", "tight"),
        process(WAITKIT, "check", assembly),
        runs=5,
    )
    yield _beside("`waitkit insert`, libclc", safe, _LLC, theirs, 0.5)
    if tool("time"):
        (_, peak), (_, its) = with_peak(*insert), with_peak(*run_pass(mir))
        yield "Its peak memory", f"{peak:.0f} MiB", _LLC, f"{its:.0f} MiB", f"{peak / its:.2f}", "1", _met(peak <= its)
    yield _beside("`waitkit insert --policy tight`, libclc", tight, _LLC, theirs, 2)
    yield _beside("`waitkit check`, libclc as assembly", check, _LLC, theirs, 0.6)


def one_core(inputs):
    mir, _ = inputs.library
    pinned = tool("taskset"), "--cpu-list", min(os.sched_getaffinity(0))
    trials = process(*pinned, WAITKIT, "insert", mir, "--mcpu", MCPU), process(*pinned, *run_pass(mir))
    ours, theirs = side_by_side(*trials, runs=5)
    yield _beside("`waitkit insert`, libclc, on one core", ours, _LLC, theirs, 0.5)


def two_policies(inputs):
    """`safe` changes 9 of libclc's 378 functions, and `tight` 43."""
    mir, _ = inputs.library
    diffs = {name: [WAITKIT, "diff", mir, "--policy", "llvm-22", "--policy", name] for name in ("safe", "tight")}
    for name, diff in diffs.items():
        report = process(*diff, "-o", inputs.folder / "review.html")
        theirs, table, page = side_by_side(process(*run_pass(mir)), process(*diff), report, runs=5)
        yield _beside(f"`waitkit diff`, libclc, `llvm-22` and `{name}`", table, _LLC, theirs, 1.5)
        yield _beside("With its report", page, _LLC, theirs, 2)
    if tool("time"):
        for name, diff in diffs.items():
            _, mebibytes = with_peak(*(inputs.larger_library if word is mir else word for word in diff))
            peak = mebibytes * 2**20 / 1e6
            job = f"Peak memory of the diff to `{name}`, 280,000 instructions"
            yield job, f"{peak:.0f} MB", "", "", "", "400 MB", _met(peak <= 400)


def one_kernel(inputs):
    ours, theirs = side_by_side(process(WAITKIT, "insert", inputs.kernel), process(*run_pass(inputs.kernel)), runs=21)
    yield _beside("`waitkit insert`, matmul", ours, _LLC, theirs, 2)
    listing = inputs.kernel_listing
    ours, theirs = side_by_side(process(WAITKIT, "cycles", listing), process(*mca(MCPU, listing)), runs=21)
    yield _beside("`waitkit cycles`, matmul as assembly", ours, "`llvm-mca`", theirs, 2.5)


def reordering(inputs):
    """libclc gives `tight` little to move. Here it has something to move at every fourth instruction."""
    mir = inputs.write("stalls.mir", shapes.one_block(20_000))
    command = process(WAITKIT, "insert", mir, "--mcpu", MCPU, "--policy", "tight")
    ours, theirs = side_by_side(command, process(*run_pass(mir)), runs=3)
    yield _beside("`waitkit insert --policy tight`, one generated block of 80,000 instructions", ours, _LLC, theirs, 3)


def other_policies(inputs):
    """Each round loads the program again and runs `safe` first, as a notebook would."""
    mir, _ = inputs.library
    policies = {name: name for name in ("llvm-22", "llvm-24git")}
    policies |= {f"{option}={value}": wk.policy(**{option: value}) for option, value in _CHANGES}
    loaded = {}

    def functions(policy):
        return wk.insert(loaded["program"], policy).functions

    def start_round():
        loaded["program"] = wk.load(mir, MCPU)
        functions("safe")
        return process(*run_pass(mir))()

    theirs, *ours = side_by_side(start_round, *(call(partial(functions, each)) for each in policies.values()), runs=5)
    for name, cost in zip(policies, ours, strict=True):
        yield _beside(f"`wk.insert(libclc, policy).functions`, `{name}`", cost, _LLC, theirs, 0.15)


def conditional_loads(inputs):
    size = 64 * 417  # three instructions each make as many as libclc has
    mir = inputs.write("conditional.mir", shapes.conditional_loads(size, 64))
    assembly = inputs.write("conditional.s", shapes.conditional_loads_in_assembly(size, 64))
    ours, same_code, on_library = side_by_side(
        process(WAITKIT, "check", assembly, "--mcpu", MCPU),
        process(*run_pass(mir)),
        process(*run_pass(inputs.library[0])),
        runs=5,
    )
    job = "`waitkit check`, 80,000 instructions with 64 conditional loads in a row"
    yield _beside(job, ours, f"{_LLC}, libclc", on_library, 1)
    yield _beside("The same", ours, f"{_LLC}, the same code", same_code, 1)


def cycles_of_matmul(inputs):
    program = wk.sample("matmul-async-large", MCPU)
    trial = call(lambda result: wk.cycles(result).functions, lambda: [wk.insert(program)])
    yield _within("`wk.cycles(run).functions`, matmul of 2,365 instructions", *side_by_side(trial, runs=9), 0.1)


def advice(inputs):
    listing = inputs.compiled("advised.s", readable(wk.sample("matmul-async-large", MCPU).text))
    trial = call(lambda program: wk.advise(program).advice, lambda: [wk.load(listing)])
    yield _within("`wk.advise`, the same matmul as assembly", *side_by_side(trial, runs=3), 2)


def listings_of_corpus(inputs):
    folder = inputs.corpus("asm", re.compile(r"[^.]+\.gfx\w+\.s"))  # llvm-mca rejects the listings that Triton wrote
    paths = sorted(folder.iterdir())
    script = on_every_core(lambda path: run(mca(mcpu_of(path), path), statuses=None), paths)
    commands = "check", "cycles"
    theirs, *ours = side_by_side(script, *(process(WAITKIT, name, folder) for name in commands), runs=3, seconds=20)
    for command, cost in zip(commands, ours, strict=True):
        yield _beside(f"`waitkit {command}`, {len(paths)} listings", cost, "`llvm-mca` on each", theirs, 1)


def shipping_kernels(inputs, count=100, seed=0):
    """A sample, since all of aiter takes minutes. The limit is 32,000 instructions a second on one core."""
    everything = sorted(aiter().rglob("*.co"))
    paths = random.Random(seed).sample(everything, min(count, len(everything)))
    functions = (function for path in paths for function in wk.load(path).functions)
    size = sum(len(block.instructions) for function in functions for block in function.blocks)
    (cost,) = side_by_side(process(WAITKIT, "check", "--jobs", 1, *paths), runs=3, seconds=20)
    job = f"`waitkit check` on one core, {len(paths)} code objects of aiter with {size:,} instructions"
    yield _within(f"{job}: {size / cost.wall:,.0f} ({size / cost.cpu:,.0f}) a second", cost, size / 32_000)


def _compile_and_model(path):
    code = run(llc(mcpu_of(path), f"-start-before={PASS}", path), statuses=None).stdout
    run(mca(mcpu_of(path), "-all-views=false", "-summary-view"), code, statuses=None)


def barrier_policies(inputs):
    """llc has no such option, so the script's one pass over the files counts four times."""
    folder = inputs.corpus("llvm22", re.compile(r".*\.before\.mir"))
    paths = sorted(folder.iterdir())
    command = process(WAITKIT, "compare", folder, "--policy", "llvm-22", "--grid", "barrier", "--table", "summary")
    ours, theirs = side_by_side(command, on_every_core(_compile_and_model, paths), runs=3, seconds=20)
    job = f"`waitkit compare`, four barrier policies, {len(paths)} files"
    yield _beside(job, ours, "`llc` then `llvm-mca` on each", theirs.times(4), 0.5)


def _updates(explorer, tab):
    """From the change of a control until the tab has its new content. No policy repeats, so none is cached."""
    explorer.workbench.tab = tab
    explorer.controls["revert"].click()
    pane = {"Listing": "listing", "CFG": "graph"}.get(tab, "page")
    drawn = partial(explorer.workbench.observe, names=pane)
    costs = [timed_until(drawn, setattr, explorer.controls[name], "value", value) for name, value in _CHANGES]
    assert not explorer.panels["message"].value
    return middle(costs)


def explorer(inputs):
    """The Advice tab is left out: it runs the search of `wk.advise`."""
    for name in ("matmul", "attention"):
        for mcpu in (MCPU, "gfx1100"):
            program = wk.sample(name, mcpu)
            cost, title = max((_updates(wk.explore(program), tab), tab) for tab in TITLES if tab != "Advice")
            yield _within(f"Explorer update, {name} on {mcpu}, slowest tab ({title})", cost, 0.3)


def notebooks(inputs):
    site = install(tool("uv"), inputs.folder)
    cost, name = max((timed(execute, site, [path.name], inputs.folder), path.stem) for path in NOTEBOOKS)
    yield _within(f"Slowest notebook ({name}), one run", cost, 30)


JOBS = (
    library,
    two_policies,
    one_core,
    one_kernel,
    reordering,
    other_policies,
    conditional_loads,
    cycles_of_matmul,
    advice,
    listings_of_corpus,
    shipping_kernels,
    barrier_policies,
    explorer,
    notebooks,
)
