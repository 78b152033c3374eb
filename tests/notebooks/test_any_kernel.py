"""Whatever the kernel, each computed sentence agrees with the tables."""

import re

import pytest

import waitkit as wk
from tests.notebooks.inputs import INPUTS
from tests.notebooks.running import NOTEBOOKS

pytestmark = pytest.mark.parametrize("given", [None, *INPUTS], ids=lambda given: given or "shipped")

WITH_AN_INPUT = [path.stem for path in NOTEBOOKS if path.stem != "0-start"]


def plain(reading):
    return re.sub(r"\*|(?<=\d),(?=\d{3})", "", reading.text)


def rows_of(frame, reading):
    """The rows of the function that a reading is about, which it must name."""
    assert f"`{reading.function}`" in reading.text
    return frame[frame.function == reading.function]


def assert_change(reading, comparison, policy):
    rows = rows_of(comparison.functions, reading).set_index("policy")
    old, new, text = rows.iloc[0], rows.loc[policy], plain(reading)
    assert f"{new.cycles:.0f} modelled cycles" in text
    if abs(new.change_percent) >= 1:
        assert f"from {old.cycles:.0f} to {new.cycles:.0f} modelled cycles ({new.change_percent:+.1f}%" in text
    for words, before, after in (("waits", old.waits, new.waits), ("output", old.verdict, new.verdict)):
        assert (f"{words} stays {after}" if before == after else f"{words} goes from {before} to {after}") in text


def assert_comparison(reading, comparison, policy=None):
    """A reading names just those policies that change something, and has the figures of the chief one."""
    summary = comparison.summary.set_index("policy").iloc[1:]
    changed = summary.changed > 0 if policy is None else summary.changed[[policy]] > 0
    assert set(re.findall(r"`([^`]+)` changes (?!nothing)", reading.text)) == set(changed.index[changed])
    assert (reading.instead is None) == changed.any()
    if changed.any():
        assert_change(reading, comparison, reading.policy)
    else:
        assert "modelled cycles" not in reading.text


def assert_verdict(reading, checked):
    faults = checked.findings.query("severity != 'note'")
    assert f"is {checked.verdict}" in plain(reading)
    assert (reading.instead is not None) == checked.safe
    for fault in faults.sort_values("severity", kind="stable").head(3).to_dict("records"):
        assert f"at line {fault.get('input_line', fault['line'])} of `{fault['function']}`" in reading.text


def assert_mended(reading, run):
    text, after = plain(reading), wk.check(run).verdict
    if run.source.format == "mir":
        assert "MIR has no waits to mend" in text
        assert f" is {after}." in text
        return
    before, added = wk.check(run.source).verdict, run.waits.query("origin != 'kept'")
    assert (f"stays {after}" if before == after else f"from {before} to {after}") in text
    assert ("adds nothing" in text) == (len(run.instructions) == len(wk.cycles(run.source).instructions))
    for wait in added.itertuples():
        assert f"`{wait.counter}({wait.count})` at line {wait.input_line}" in text


def test_waits(session, given):
    cells = session("1-waits", given)
    run = cells["run"]
    total, one, dense, loops = (cells.of(f"say.{name}(run)") for name in ("waits", "one_wait", "density", "loops"))
    (function,) = rows_of(run.functions, total).itertuples()
    waits, blocks = rows_of(run.waits, one), rows_of(run.blocks, dense)
    assert {total.function, one.function, dense.function, loops.function} == {function.function}
    assert {reading.instead is None for reading in (total, one, dense)} == {function.waits > 0}
    if function.waits:
        assert re.search(rf"has {function.waits} waits? among its {function.instructions} instr", plain(total))
        assert f"{function.zero_waits} for zero, and {function.waits_in_loops} in a loop" in plain(total)
        widest = waits.loc[waits["count"].idxmax()]
        assert f"`{widest.counter}({widest['count']})`, at line {widest.input_line}." in plain(one)
        assert " ".join(run.explain(widest.input_line).split()) in " ".join(one.text.split())
        assert f"more than `{blocks.block[blocks.waits.idxmax()]}`" in plain(dense)
        assert all(f"`{rule}` ({len(rows)})" in plain(dense) for rule, rows in waits.groupby("rule"))
    assert ("no natural loop" in loops.text) == (blocks.loop_depth.max() == 0)
    assert loops.instead or f"with {function.waits_in_loops} wait" in plain(loops)
    in_loops = waits.query("loop_depth > 0").input_line.tolist()
    assert loops.line in (in_loops or [None])


def test_barriers(session, given):
    cells = session("2-barriers", given)
    assert_comparison(cells.of("say.policies"), cells["comparison"])
    assert_comparison(cells["drain"], cells["comparison"], "barrier drains all")
    table = cells.said("judged(program)")
    for name, policy in cells["policies"].items():
        checked = wk.check(wk.insert(cells["program"], policy))
        assert f"| {name} | {checked.verdict} | {(checked.findings.rule == 'lds-race').sum()} |" in table


def test_patches(session, given):
    cells = session("3-patches", given)
    assert_verdict(cells.of("say.verdict"), wk.check(wk.insert(cells["program"], "llvm-22")))
    assert_comparison(cells["most"], cells["comparison"])
    if cells["program"].format == "asm":
        assert f"As written it is {wk.check(cells['program']).verdict}." in plain(cells.of("say.verdict"))


def test_rules(session, given):
    cells = session("4-rules", given)
    for policies in ("ideas", "policies"):
        assert_comparison(cells.of(f"compare(program, {policies})"), wk.compare(cells["program"], cells[policies]))


def test_tight(session, given):
    cells = session("5-tight", given)
    moves = len(rows_of(cells["run"].decisions.query("action == 'moved'"), cells["moves"]))
    assert (f"makes {moves} move" if moves else "moves no instruction") in plain(cells["moves"])
    assert_comparison(cells.of("say.change"), wk.compare(cells["program"], ["safe", "tight"]))


def test_loop(session, given):
    cells = session("6-loop", given)
    cost, advice = cells["cost"], cells["advice"].advice
    total, timeline, wait, lines, best = (
        cells.of(f"say.{name}(") for name in ("cycles", "timeline", "costliest_wait", "source_lines", "advice")
    )
    (function,) = rows_of(cost.functions, total).itertuples()
    assert function.cycles == cost.functions.cycles.max()
    assert f"lives for {function.cycles:.0f} modelled cycles" in plain(total)
    assert f"in waits for {function.wait_cycles / function.cycles:.0%}" in total.text
    assert ("runs no loop" in total.text) == rows_of(cost.loops, total).empty
    assert ("verdict" in total.text) != function.safe
    span = rows_of(cost.events, timeline).end.max()
    assert f"spans {span:.0f} cycles" in plain(timeline)
    assert f"lifetime of {function.cycles:.0f}" in plain(timeline)
    assert ("loops are cut" in timeline.text) == (rows_of(cost.events, timeline).weight.max() > 1)
    savings = rows_of(cost.savings, wait).query("saved_cycles > 1")
    assert savings.empty == (wait.instead is not None)
    for top in savings.nlargest(1, "saved_cycles").to_dict("records"):
        assert f"at line {top.get('input_line', top['line'])}." in plain(wait)
        assert f"would end {top['saved_cycles']:.0f} sooner" in plain(wait)
    sources = rows_of(cost.sources, lines).dropna(subset="source_line")
    assert sources.empty == ("no line table" in lines.text)
    assert ("tl." in lines.text) == (given is None), "only the sample's own lines are quoted from the sample's source"
    assert advice.empty == ("finds no change" in best.text)
    assert advice.empty or f"save one wave {advice.saved_cycles.max():.0f} modelled" in plain(best)


def test_races(session, given):
    cells = session("7-races", given)
    checked, run, text = cells["checked"], cells["run"], plain(cells["races"])
    races = checked.findings.query("rule == 'lds-race'")
    assert (f"a race in LDS at {len(races)} place" in text) == (len(races) > 0)
    assert f"the verdict is {checked.verdict}." in text
    assert all(f"Error at line {line} " in text for line in races.line.head(3))
    assert_mended(cells.of("say.mended"), run)
    reading = cells.of("say.lds_needs")
    needs = rows_of(run.lds_needs, reading)
    assert (reading.instead is None) == (len(needs) > 0 and needs.is_decided.all())
    if reading.instead is None:
        for noun, rows in (("barrier", needs[needs.counter.isna()]), ("count", needs.dropna(subset="counter"))):
            assert f"{rows.is_needed.sum()} of {len(rows)} {noun}" in reading.text


def test_trust(session, given):
    cells = session("8-trust", given)
    program, measured, holds = cells["program"], cells.of("say.measured"), cells["holds"]
    cost = wk.cycles(wk.insert(program) if program.format == "mir" else program)
    (function,) = rows_of(cost.functions, measured).to_dict("records")
    assert f"{function['cycles']:.0f} modelled cycles" in plain(measured)
    assert ("a mean of 612 over its waves" in plain(measured)) == (given == "trace")
    if not cells["comparison"].summary.changed.any():
        assert "changes nothing" in holds.text
        return
    cycles = rows_of(cells["comparison"].sweep(), holds).pivot(index="latency_scale", columns="policy", values="cycles")
    changes = 100 * (cycles["barrier drains all"] / cycles["default"] - 1)
    stated = [float(number) for number in re.findall(r"([+-][\d.]+)%", holds.text)]
    assert stated == pytest.approx([changes.min(), changes.max()], abs=0.051)
    assert ("never faster" in holds.text) == (changes.min() > -0.005 and changes.max() > 0.005)


def test_library(session, given):
    cells = session("9-library", given)
    assert_verdict(cells.of("say.verdict"), cells["checked"])
    places = len(cells["checked"].findings.query("rule == 'wait-state' and severity != 'note'"))
    assert (f"missing at {places} place" if places else "No error or warning") in plain(cells.of("say.wait_states"))
    assert_mended(cells.of("say.mended"), cells["run"])


def test_explorer(session, given):
    cells = session("explorer", given)
    for step in ("step 1", "step 3"):
        assert_comparison(cells.of(f'steps, "{step}"'), cells["steps"], step)


@pytest.mark.parametrize("notebook", WITH_AN_INPUT)
def test_where_there_is_nothing_to_see_the_named_sample_has_something(session, notebook, given):
    for source, reading in session(notebook, given).readings.items():
        assert not re.search(r"\b(nan|None|inf)\b|<NA>|-0\.0+%", re.sub(r"`.*?\[.*?`", "", reading.text))
        if reading.instead:
            assert f'wk.sample("{reading.instead.split()[0]}"' in reading.text
            assert session(notebook, reading.instead).shown[source].instead is None
