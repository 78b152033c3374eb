"""The verdicts and exit statuses of `diff`, `compare` and `tune`."""

import re

import pytest
from matplotlib.text import Text

import waitkit as wk
from tests.conftest import DATA
from tests.insertion.tight.cases import GLOBAL_LOAD
from tests.oracle.cases import case
from waitkit.cli.main import main
from waitkit.formats.mir.reader import read_mir
from waitkit.program.model import Gap

FAULTS = DATA / "faults"

LOAD, WAIT, USE = "global_load_dword v1, v[2:3], off\n", "s_waitcnt vmcnt(0)\n", "v_mov_b32 v0, v1\n"
GOOD, BAD = LOAD + WAIT + USE, LOAD + USE
OTHER_LOAD, OTHER_USE = "global_load_dword v5, v[2:3], off offset:8\n", "v_add_f32 v6, v5, v5\n"
FILLER = "v_mov_b32 v9, 1\n"
UNKNOWN = "v_no_such_thing v9, v9\n"
STORE = "global_store_dword v[2:3], v9, off\n"


def kernel(body, name="k"):
    return f".text\n.globl {name}\n.type {name},@function\n{name}:\n{body}s_endpgm\n"


def code(body):
    return wk.loads(kernel(body), "gfx942", allow_unknown=True)


def status(tmp_path, before, after, *options):
    for side, files in (("before", before), ("after", after)):
        (tmp_path / side).mkdir()
        for name, text in files.items():
            (tmp_path / side / name).write_text(text)
    return main(["diff", str(tmp_path / "before"), str(tmp_path / "after"), "--mcpu", "gfx942", "-j1", *options])


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (GOOD, GOOD, 0),
        (GOOD, BAD, 1),
        (BAD, GOOD, 0),
        (BAD, FILLER * 3 + BAD, 0),  # it only moved
        (BAD, GOOD + BAD, 0),  # behind a sound copy of itself
        (BAD, BAD.replace("v1", "v7"), 0),
        (BAD, BAD + WAIT + BAD, 1),  # a second one like it
        (BAD + OTHER_LOAD + WAIT + OTHER_USE, LOAD + OTHER_LOAD + OTHER_USE, 1),  # one goes and another comes
        (GOOD, GOOD + UNKNOWN, 3),
        (GOOD + UNKNOWN, FILLER + GOOD + UNKNOWN, 0),
        (GOOD + UNKNOWN, GOOD + UNKNOWN * 2, 3),
        (BAD, BAD + WAIT + UNKNOWN, 3),
        (GOOD, BAD + WAIT + UNKNOWN, 1),
        (STORE + WAIT + STORE, STORE + STORE, 3),  # perhaps a fence
    ],
)
def test_only_what_is_new_sets_the_status(tmp_path, before, after, expected):
    assert status(tmp_path, {"k.s": kernel(before)}, {"k.s": kernel(after)}, "--allow-unknown") == expected


def test_an_unreadable_input_outranks_a_new_hazard(tmp_path):
    before, after = {"k.s": kernel(GOOD), "u.s": kernel(GOOD)}, {"k.s": kernel(BAD), "u.s": kernel(UNKNOWN)}
    assert status(tmp_path, before, after) == 2


def test_a_new_function_is_checked(capsys):
    sides = [FAULTS / "diff_before.s", FAULTS / "diff_after_new_unsafe_function.s"]
    result = wk.diff(*sides, "gfx942")
    assert result.hazards[["function", "line"]].values.tolist() == [["k2", 14]]
    assert result.unmatched[["function", "side", "verdict"]].values.tolist() == [["k2", "after", "unsafe"]]
    assert (result.verdict, result.safe) == ("unsafe", False)
    assert main(["diff", *map(str, sides), "--mcpu", "gfx942"]) == 1
    assert "line 14: new error in k2" in capsys.readouterr().err
    assert wk.diff(*sides[::-1], "gfx942").safe


@pytest.mark.parametrize(("body", "expected"), [(GOOD, 0), (BAD, 1), (GOOD + UNKNOWN, 3)])
def test_a_new_file_is_checked(tmp_path, body, expected):
    shared = {"k.s": kernel(GOOD)}
    assert status(tmp_path, shared, shared | {"new.s": kernel(body)}, "--allow-unknown") == expected


def test_a_new_file_from_before_the_pass_gets_the_pass(tmp_path):
    shared = {"k.s": kernel(GOOD)}
    assert status(tmp_path, shared, shared | {"new.mir": wk.sample("softmax", "gfx942").text}) == 0


@pytest.mark.parametrize(("names", "expected"), [(["renamed"], 0), (["renamed", "copy"], 1), (["old", "copy"], 1)])
def test_a_renamed_function_keeps_its_old_hazard_and_a_copy_does_not(tmp_path, names, expected):
    after = kernel(GOOD) + "".join(kernel(BAD, name) for name in names)
    assert status(tmp_path, {"k.s": kernel(GOOD) + kernel(BAD, "old")}, {"k.s": after}) == expected


def test_code_that_a_reader_newly_leaves_out_is_a_gap():
    whole = code(GOOD)
    partial = whole.replace(gaps=(Gap(None, "left-out", "a second code object"),))
    result = wk.diff(whole, partial)
    assert (result.verdict_of_change, result.gaps.kind.tolist()) == ("not proved", ["left-out"])
    assert wk.diff(partial, partial).verdict_of_change == "safe"


HUNK = """\
+++ b/t.ll
@@ -5,9 +5,9 @@ define void @f() {{
 ; GFX9-NEXT:    global_load_dword v1, v0, s[0:1]
{}
 ; GFX9-NEXT:    v_mov_b32 v2, v1
"""
CHECKED_WAIT = "; GFX9-NEXT:    s_waitcnt vmcnt(0)"


@pytest.mark.parametrize(
    ("middle", "verdicts", "expected"),
    [
        (f"-{CHECKED_WAIT}", ["not proved", "unsafe"], 1),
        (f"+{CHECKED_WAIT}", ["unsafe", "not proved"], 0),
        ("+; GFX9-NEXT:    s_nop 0", ["unsafe", "unsafe"], 0),
        (f"-{CHECKED_WAIT}\n ; GFX9:    s_nop 0", ["not proved"] * 2, 0),  # a wait may stand between
        (f"-{CHECKED_WAIT}\n ; GFX9-NEXT:    s_branch .LBB0_2", ["not proved"] * 2, 0),
    ],
)
def test_a_hunk_is_checked(tmp_path, middle, verdicts, expected):
    (tmp_path / "t.patch").write_text(HUNK.format(middle))
    result = wk.diff(tmp_path / "t.patch")
    assert result.functions[["verdict_before", "verdict_after"]].values.tolist() == [verdicts]
    assert result.hazards.line.tolist() == [6] * expected
    assert main(["diff", str(tmp_path / "t.patch")]) == expected


def test_a_new_test_in_a_patch_is_checked(tmp_path):
    lines = "".join(f"+; GFX942-NEXT: {line}\n" for line in BAD.splitlines())
    (tmp_path / "t.patch").write_text(f"--- /dev/null\n+++ b/new.ll\n@@ -0,0 +1,2 @@\n{lines}")
    assert wk.diff(tmp_path / "t.patch").verdict_of_change == "unsafe"


def texts(ax):
    return " ".join(text.get_text() for text in ax.figure.findobj(Text))


def test_what_is_not_proved_is_called_neither_safe_nor_unsafe(tmp_path):
    program, policies = code(GOOD + UNKNOWN), {"first": "llvm-22", "second": wk.policy(force_zero=True)}
    compared, changed = wk.compare(program, policies), wk.diff(code(STORE + WAIT + STORE), code(2 * STORE))
    for table in (compared.functions, compared.summary, compared.sweep([1])):
        assert set(table.verdict) == {"not proved"}
    assert not compared.functions.safe.any() and not compared.summary.unsafe.any()
    row = changed.functions.iloc[0]
    assert (row.verdict_before, row.verdict_after, row.safe_after, row.outcome) == (
        "safe",
        "not proved",
        False,
        "unproved",
    )
    plots = wk.plot.policies(compared), wk.plot.before_after(changed), wk.plot.sweep(compared), wk.plot.sweep(program)
    shown = [*map(texts, plots), wk.check(code(GOOD + UNKNOWN))._repr_html_()]
    for result in (compared, changed):
        result.report(tmp_path / "review.md")
        shown += [repr(result), (tmp_path / "review.md").read_text(), result._repr_html_()]
    for page in shown:
        text = re.sub(r"(?s)<style>.*?</style>|Is anything newly unsafe", "", page)
        assert "not proved" in text and "unsafe" not in text.lower() and ": safe" not in text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sample:softmax"], 0),
        (["--patch", "220357"], 0),
        (["patch-220357", "--policy", "safe", "--policy", "llvm-22"], 1),
        (["gap.s", "--mcpu", "gfx942", "--allow-unknown"], 3),
    ],
)
def test_the_status_of_a_comparison(tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gap.s").write_text(kernel(GOOD + UNKNOWN))
    assert main(["compare", *arguments]) == expected


def test_a_verdict_after_a_policy_says_so_and_what_was_wrong():
    changed, compared = wk.diff(code(GOOD), code(BAD), policy="safe"), wk.compare(code(BAD), "safe")
    assert changed.headline.endswith("after, as the output of policy safe: safe")
    assert compared.verdicts[0].endswith("its output is safe")
    for result in (changed, compared):
        assert any("as given is unsafe, with an error on line 6" in note for note in result.notes)
    for result in (
        changed,
        wk.compare(code(BAD), ["safe", "tight"]),
        wk.compare(code(BAD), ["safe", "tight", "llvm-22"]),
    ):
        assert "Before the pass, 1 input is unsafe as given." in result._repr_html_()


def test_a_policy_over_two_compilers_is_said_to_replace_their_pass(tool, corpus):
    result = wk.diff(corpus("ir") / "opt_none.gfx803.ll", llc=(tool("llc-19"), tool("llc-22")), policy="llvm-22")
    assert any("replaces the wait pass of both compilers" in note for note in result.notes)
    assert "output of policy llvm-22" in result.headline


def with_gap(text):
    program = read_mir(case(text).mir, "case.mir")
    return program.replace(gaps=(Gap(None, "left-out", "a second code object"),))


def test_tune_gains_on_a_kernel_that_is_only_not_proved():
    result = wk.tune(with_gap(f"gfx942\nglobal_load v0 {GLOBAL_LOAD}\nread v0\n40 * write v1"), waves_per_simd=1)
    assert result.policy == wk.policy("safe", sink_consumers=True)
    assert set(result.tried.verdict) == set(result.functions.verdict) == {"not proved"}
    assert "its output is not proved" in repr(result)


def test_tune_drops_no_guarantee_behind_a_gap():
    program = with_gap("gfx942\nglobal_store v0\nS_BARRIER\n40 * write v1")
    start = wk.policy("safe", barrier="drain")
    result = wk.tune(program, policy=start, options=["barrier"], waves_per_simd=1)
    assert result.policy == start
    assert set(result.tried.query("gain_percent > 1").outcome) == {"unproved"}
