"""What a notebook tells its reader to do, done on that notebook's kernel; and what its samples are there to show."""

import re
import shlex
import shutil

import pytest

import waitkit as wk
from tests.notebooks.in_process import cells
from tests.notebooks.inputs import write_trace
from waitkit.cli.main import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def told(notebook, start):
    """The code in a notebook's text that starts with these words."""
    return re.search(rf"`\n?({re.escape(start)}[^`]*)`", "\n".join(cells(notebook, "markdown")).replace("```sh", "`"))[
        1
    ]


@pytest.fixture
def follow(session):
    """A function that evaluates such code among the notebook's variables, and any others that it is given."""
    return lambda notebook, start, **names: eval(told(notebook, start), session(notebook).names | names)


def test_the_wait_that_the_start_page_asks_for_mends_its_snippet():
    magic, load, *rest = cells("0-start", "code")[-1].splitlines()
    assert magic == "%%waitkit check --mcpu gfx942"
    for added, verdict in (("", "unsafe"), (told("0-start", "s_waitcnt vm"), "safe")):
        assert wk.check(wk.loads("\n".join([load, added, *rest]), "gfx942")).verdict == verdict


def test_a_line_is_explained_and_drawn(session, follow):
    run = session("1-waits")["run"]
    line = int(run.waits.input_line.iloc[-1])
    assert f":{line}: in matmul" in follow("1-waits", "run.explain", line=line)
    graph = eval(told("1-waits", "wk.plot.cfg").replace("...", str(line)), session("1-waits").names)
    assert run.waits.block.iloc[-1] in graph._repr_html_()


@pytest.mark.parametrize(("notebook", "row"), [("1-waits", "soft-wait-relax"), ("3-patches", "178316")])
def test_the_command_lists_what_the_text_names(notebook, row, capsys):
    assert main(shlex.split(told(notebook, "waitkit policies"))[1:]) == 0
    assert row in capsys.readouterr().out


def test_the_samples_of_joins_and_loops(session):
    shown = session("1-waits")
    assert shown["joined"].edges.pending.max() == 3
    assert "`vmcnt(1)`**, at line 9" in shown.said("one_wait(joined)")
    assert wk.insert(shown["storing"]).functions.waits_in_loops.sum() == 0
    assert wk.insert(shown["storing"], shown["unflushed"]).functions.waits_in_loops.sum() == 1


def test_the_samples_of_barriers_and_the_report(session, follow, tmp_path):
    shown = session("2-barriers")
    assert "a race in LDS under **`fence waits for LDS only`**." in shown.said("swap")
    assert "from safe to **unsafe**" in shown.said("say.change(sgemms")
    never = shown["sgemms"].functions.query("mcpu == 'gfx900' and policy == 'barrier never waits'")
    assert never.verdict.tolist() == ["not proved"]
    for comparison in (shown["matmuls"], shown["sgemms"]):
        assert not comparison.functions.duplicated(["mcpu", "policy"]).any(), "a cell of the figure is one function"
    drawn = " ".join(label.get_text() for label in wk.plot.policies(shown["matmuls"]).texts)
    assert re.search(r"\(\*\*(.*?)\*\*", shown.said("say.change(matmuls"))[1] in drawn
    follow("2-barriers", "comparison.report")
    assert "barrier drains all" in (tmp_path / "review.html").read_text()


def test_what_each_patch_does(session):
    shown = session("3-patches")
    assert shown["most"].policy == "patch 178316"
    for patch in (131338, 212481, 189981):
        assert "the output goes from unsafe" in shown.said(f"before_and_after({patch})")
    assert "waits goes from 1 to **0**" in shown.said("before_and_after(154970)")
    assert "changes nothing" in shown.said("before_and_after(179358)")


def test_two_builds_of_llc_and_a_rule_against_one(session, follow, tool, tmp_path):
    for build in ("old", "new", "build"):
        (tmp_path / build / "bin").mkdir(parents=True)
        (tmp_path / build / "bin/llc").symlink_to(tool("llc-22"))
    (tmp_path / "kernel.ll").write_text("define amdgpu_kernel void @k(ptr %p) {\n  store i32 0, ptr %p\n  ret void\n}")
    assert follow("3-patches", "wk.diff").functions.function.tolist() == ["k"]
    assert follow("4-rules", "wk.diff").functions.changes.tolist() == [0]


def test_a_rule_reaches_a_comment_and_a_lit_test(session, follow, workspace, tmp_path):
    shown, reports = session("4-rules"), workspace("4-rules") / "reports"
    assert re.search(r"`trust_lds` .* from safe to \*\*unsafe", shown.said("program, ideas"))
    assert (shown["study"].summary.changed.iloc[1:] > 0).all(), "the samples show each of the five"
    assert "vccz_irreducible" in (reports / "comment.md").read_text()
    assert "CHECK" in (reports / "test.mir").read_text()
    assert "round_down" in follow("4-rules", "wk.explore").policy.name
    (tmp_path / "own.mir").write_text(wk.sample("irreducible").text)
    assert "changes `vccz_irreducible`" in shown.changed("kernels", tmp_path).said("say.change(review)")


def test_the_study_of_tight(session, workspace):
    shown = session("5-tight")
    own = shown["study"].kernels.query("measure == 'alone' and occupancy == 'own'")
    tight = own.query("change == 'tight'")
    mean = 100 * (1 - (tight.cycles_after / tight.cycles_before).prod() ** (1 / len(tight)))
    assert f"over {len(tight)} kernels, `tight` saves **{mean:.2f}%**" in shown.said("say.gains")
    gains = own[own.change.isin(shown["PROVED"])].groupby("change").gain_percent
    paying = {option for option, gain in gains if gain.max() >= 0.5 and gain.min() > -0.5}
    assert set(re.findall(r"`(\w+)` \*\*pays", shown.said("say.options"))) == paying != set()
    assert {path.stem for path in (workspace("5-tight") / "reports").iterdir()} == paying
    assert "over 1 kernel," in shown.changed("kernels", [wk.sample("patch-155370")]).said("say.gains")


def test_a_slow_loop_leads_to_a_line_and_a_change(session, follow, tmp_path):
    shown = session("6-loop")
    late = "scale = tl.load(S + k * ldc + rows)"
    assert f"**`scaled_matmul.py:22`**: `{late}`" in shown.said("say.advice")
    assert f"-        {late}" in shown.of("difflib.unified_diff")
    before, after = (shown[side].functions.cycles[0] for side in ("before", "after"))
    assert after < 0.9 * before
    assert f"from {before:,.0f} modelled cycles in `scaled_matmul` to **{after:,.0f}**" in shown.said("say.recompiled")
    follow("6-loop", "advice.save")
    assert wk.check(tmp_path / "edited.s").safe


@pytest.mark.parametrize("notebook", ["7-races", "9-library"])
def test_the_saved_code_is_mended(notebook, session, follow):
    assert "from unsafe to **safe**" in session(notebook).said("say.mended")
    follow(notebook, "run.save")
    assert wk.check("mended.s").safe


def test_a_workgroup_can_be_given(session):
    names = dict(session("7-races").names)
    exec(told("7-races", "program ="), names)
    assert "a race in LDS" in wk.say.races(wk.check(names["program"])).text


def test_the_scores_are_the_published_ones_and_misses_show(session):
    from waitkit.studies.validation import headline

    shown = session("8-trust")
    traces, pairs = shown["traces"], shown["pairs"]
    scores = headline(traces, pairs).set_index("measure").left_out_of_the_fit
    assert f"the median error is **{scores['median error on whole kernels']:.0%}**" in shown.said("say.goals")
    assert all(f"| {measure} |" in shown.said("say.goals") for measure in scores.index)
    assert len(shown["worst"]) == ((traces.modelled / traces.measured - 1).abs() > 0.25).sum()


def test_a_trace_anchors_a_kernel_and_is_plotted(follow, tmp_path):
    trace = write_trace(tmp_path / "code.json")
    traced = wk.load(trace, "gfx942")
    assert follow("8-trust", "wk.plot.validation", program=traced).has_data()
    (tmp_path / "att_output").mkdir()
    shutil.move(trace, tmp_path / "att_output")
    anchored = follow("8-trust", "wk.cycles(program", program=wk.loads(wk.insert(traced).text))
    assert "anchor" in " ".join(anchored.notes)


def test_the_groups_of_a_library_and_of_a_folder(session, workspace):
    shown = session("9-library")
    faults = shown["audit"].findings.query("severity != 'note'")
    assert f"Summed over {len(shown['library'])} files, errors and warnings number {len(faults)}," in shown.said(
        "groups"
    )
    own = shown.changed("library", workspace("9-library") / "reports/gate/kernels")
    assert "number 2, in **2 groups**" in own.said("say.groups")


def test_the_gate_fails_on_the_new_finding_alone_until_a_comment_accepts_it(session, workspace, tmp_path):
    shown = session("9-library")
    assert shown.of("write_baseline").safe
    assert shown.of("known.read_text").findings.rule.tolist() == ["write-back"]
    shutil.copytree(workspace("9-library") / "reports", tmp_path / "reports")
    command = shlex.split(told("9-library", "waitkit check"))[1:]
    assert main(command) == 1
    sound, comment = tmp_path / shown["sound"], told("9-library", "; waitkit")
    sound.write_text(sound.read_text().replace("off sc1", f"off sc1 {comment}"))
    assert main(command) == 0


@pytest.mark.parametrize("given", [None, "sgemm gfx1201"])
def test_the_explorers_steps_show_what_the_notebook_says(session, given):
    shown = session("explorer", given)
    explorer, rows = shown["explorer"], shown["steps"].summary.set_index("policy")
    steps = re.findall(r"^(\d)\. (Set .*)", cells("explorer", "markdown")[0], re.MULTILINE)
    assert len(steps) == 2
    for number, step in steps:
        for option, value in re.findall(r"`(\w+)` (?:back )?to `([\w-]+)`", step):
            explorer.controls[option].value = value
        assert explorer.run.functions.waits.sum() == rows.waits[f"step {number}"]
        assert wk.check(explorer.run).verdict == rows.verdict[f"step {number}"]
    assert rows.verdict["step 3"] == ("unsafe" if given else "safe")
