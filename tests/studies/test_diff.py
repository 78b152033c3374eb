from random import Random

import pytest

import waitkit as wk
from tests.studies.edits import edited, found, renamed
from waitkit.cli.main import main
from waitkit.studies.diff import function_difference

LOADS = "global_load_dword v1, v0, s[0:1]\nglobal_load_dword v2, v0, s[0:1] offset:4\n"
USES = "v_add_f32 v3, v1, v1\ns_waitcnt vmcnt(0)\nv_mul_f32 v4, v2, v2\ns_endpgm\n"
FILLER = "v_mov_b32 v9, 1\n"


def code(text):
    return wk.loads(text, "gfx942")


def changes(old, new):
    return wk.diff(code(old), code(new)).changes[["change", "counter", "count_before", "count_after"]].values.tolist()


def test_a_tightened_wait_has_its_cause():
    result = wk.diff(*(code(f"{LOADS}s_waitcnt vmcnt({n})\n{USES}") for n in (1, 0)))
    (row,) = result.changes.itertuples()
    assert (row.change, row.rule, row.line_after, row.producer_line, row.consumer_line) == ("tightened", "raw", 3, 1, 4)
    assert result.functions.cycles_from_code[0] == 0


def test_a_wait_that_moves_past_other_code():
    wait = "s_waitcnt vmcnt(1)\n"
    assert changes(LOADS + FILLER + wait + USES, LOADS + wait + FILLER + USES) == [["moved", "vmcnt", 1, 1]]


def test_an_instruction_that_moves_past_waits_is_no_change():
    body = f"{LOADS}s_waitcnt vmcnt(1)\n{USES}"
    assert changes(FILLER + body, body.replace("s_endpgm", FILLER + "s_endpgm")) == []


def test_neighbours_that_trade_counts_have_not_moved():
    def waits(first, second):
        return f"{LOADS}s_waitcnt vmcnt({first})\n{FILLER}s_waitcnt vmcnt({second})\ns_endpgm\n"

    assert changes(waits(1, 0), waits(0, 1)) == [["tightened", "vmcnt", 1, 0], ["relaxed", "vmcnt", 0, 1]]


def test_an_unrolled_loop_with_assumed_trips_is_inconclusive():
    body = f"{LOADS}s_waitcnt vmcnt(0)\n"
    rolled, unrolled = (code(f".L:\n{times * body}s_cbranch_scc1 .L\ns_endpgm\n") for times in (1, 2))
    assert wk.diff(rolled, unrolled).functions.outcome.tolist() == ["inconclusive"]
    short, long = (code(f".L:\n{times * FILLER}s_cbranch_scc1 .L\ns_endpgm\n") for times in (1, 4))
    assert wk.diff(short, long).functions.outcome.tolist() == ["slower"]


def test_an_error_on_both_sides_is_not_blamed_on_the_change(tmp_path):
    result = wk.diff(code(LOADS + USES), code(FILLER + LOADS + USES))
    assert result.headline.endswith("unsafe in 1 function, as before")
    result.report(tmp_path / "r.md")
    assert "errors that the old side has too" in (tmp_path / "r.md").read_text()


def test_a_merged_wait_is_no_change():
    split, merged = "s_waitcnt vmcnt(1)\ns_waitcnt lgkmcnt(0)\n", "s_waitcnt vmcnt(1) lgkmcnt(0)\n"
    assert changes(LOADS + split + USES, LOADS + merged + USES) == []


def test_other_code_is_not_charged_to_waits():
    body = f"{LOADS}s_waitcnt vmcnt(1)\n{USES}"
    row = wk.diff(code(body), code(FILLER * 50 + body)).functions.iloc[0]
    assert row.cycles_from_waits == 0 < row.cycles_from_code


def test_only_new_hazards_are_listed():
    good, bad = code(f"{LOADS}s_waitcnt vmcnt(1)\n{USES}"), code(LOADS + USES)
    result = wk.diff(good, bad)
    assert result.hazards.line.tolist() == [3]
    assert result.functions.outcome.tolist() == ["unsafe"]
    assert wk.diff(bad, code(FILLER + LOADS + USES)).hazards.empty


def test_a_sign_that_depends_on_latency_is_inconclusive():
    slow_memory = f"{LOADS}s_waitcnt vmcnt(1)\n{USES}"
    target = wk.cycles(code(slow_memory), waves_per_simd=1).functions.cycles[0]
    none, many = (wk.cycles(code(FILLER * n + "s_endpgm"), waves_per_simd=1).functions.cycles[0] for n in (0, 1000))
    no_memory = FILLER * round(1000 * (target - none) / (many - none)) + "s_endpgm"
    assert wk.diff(code(slow_memory), code(no_memory), waves_per_simd=1).functions.outcome[0] == "inconclusive"


@pytest.mark.parametrize("index", range(0, 457, 60))
def test_names_do_not_count_and_random_edits_are_found_exactly(corpus, index):
    paths = sorted(corpus("asm").iterdir())
    text = paths[index % len(paths)].read_text()
    assert found(wk.diff(wk.loads(text), wk.loads(renamed(text)))) == set()
    new_text, expected = edited(text, Random(index))
    assert found(wk.diff(wk.loads(text), wk.loads(new_text))) == expected


def test_precise_memory_costs_waits_and_cycles():
    result = wk.diff("matmul-small", mattr=(None, "+precise-memory"))
    row = result.functions.iloc[0]
    assert row.waits_after > row.waits_before > 0
    assert row.outcome == "slower"
    assert "ran on both" in result.notes[-1]


def test_a_run_against_its_input():
    run = wk.insert(code(LOADS + USES))
    assert found(wk.diff(run)) == {("added", "vmcnt", None, 3)}


def test_folders_match_by_path_and_survive_a_bad_file(tmp_path, capsys):
    kernel = "{}:\n" + LOADS + "s_waitcnt vmcnt({})\n" + USES
    texts = {"a/k.s": ("k", 1), "b/k.s": ("k", 0), "a/gone.s": ("gone", 1), "a/bad.s": ("f", 1)}
    for name, values in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(kernel.format(*values))
    (tmp_path / "b/bad.s").write_text("")
    result = wk.diff(tmp_path / "a", tmp_path / "b", "gfx942")
    assert result.changes[["file", "change"]].values.tolist() == [["k.s", "tightened"]]
    assert result.unmatched.values.tolist() == [["gone.s", "gone", "before", "safe"]]
    assert result.failures.file.tolist() == [str(tmp_path / "b/bad.s")]
    assert main(["diff", str(tmp_path / "a"), str(tmp_path / "b"), "--mcpu", "gfx942"]) == 2
    assert "bad.s" in capsys.readouterr().err


def test_two_compilers(tool, corpus):
    result = wk.diff(corpus("ir") / "opt_none.gfx803.ll", llc=(tool("llc-19"), tool("llc-22")))
    assert result.functions.waits_before.sum() > 0
    assert result.unmatched.empty


PATCH = """\
--- a/test/t.ll
+++ b/test/t.ll
@@ -5,7 +5,7 @@ define void @f() {
 ; GFX9-NEXT:    global_load_dword v1, v0, s[0:1]
-; GFX9-NEXT:    s_waitcnt vmcnt(0)
+; GFX9-NEXT:    s_waitcnt vmcnt(1)
 ; GFX9-NEXT:    v_mov_b32 v2, v1
+; GFX11-NEXT:    S_WAITCNT 64519
 ; GFX11-NEXT:    S_ENDPGM 0
-; GFX12-NEXT:    s_wait_storecnt 0x0
 ; GFX12-NEXT:    s_barrier_signal -1
   ret void
"""


@pytest.mark.parametrize("text", [PATCH, "\ufeff" + PATCH.replace("\n", "\r\n"), PATCH.replace("\n ", "\n").rstrip()])
def test_a_patch_by_test_and_prefix(tmp_path, text):
    (tmp_path / "p.txt").write_bytes(text.encode())
    result = wk.diff(tmp_path / "p.txt")
    assert result.changes[["function", "change", "counter"]].values.tolist() == [
        ["f [GFX9]", "relaxed", "vmcnt"],
        ["f [GFX11]", "added", "lgkmcnt"],
        ["f [GFX12]", "removed", "storecnt"],
    ]
    assert result.changes.cycles.isna().all()
    assert "not costed" in result.headline


def test_each_seed_patch(shared, tmp_path):
    counts = {}
    for path in (shared / "seeds").glob("*.txt"):
        result = wk.diff(path)
        result.report(tmp_path / "r.html")
        counts[path.name[:6]] = sum(row.rule != "in a new test" for row in result.found.changes)
    assert counts == {"131338": 8, "154970": 11, "179358": 0, "189981": 4, "212481": 1}


def test_one_build_is_not_a_patch(tmp_path):
    (tmp_path / "k.s").write_text(LOADS)
    with pytest.raises(wk.WaitkitError, match="not a patch"):
        wk.diff(tmp_path / "k.s")


def test_a_loop_of_unknown_trips_on_one_side_is_inconclusive():
    looping = f"again:\n{FILLER}s_cbranch_vccnz again\ns_endpgm\n"
    result = wk.diff(code(f"k:\n{FILLER}s_endpgm\n"), code(f"k:\n{FILLER}{looping}".replace("again", ".Lagain")))
    assert result.functions.outcome.tolist() == ["inconclusive"]


PUBLISH = "global_store_dword v0, v1, s[0:1]\n{}global_store_dword v0, v2, s[2:3]\ns_endpgm\n"


@pytest.mark.parametrize(
    ("text", "old", "new", "rules"),
    [
        ("ds_write_b32 v9, v1\n{}s_barrier\ns_endpgm\n", "s_waitcnt lgkmcnt(0)\n", "", ["barrier"]),
        (PUBLISH, "s_waitcnt vmcnt(0)\n", "", ["possible-fence"]),
        (PUBLISH, "s_waitcnt vmcnt(0)\n", "s_waitcnt vmcnt(1)\n", ["possible-fence"]),
        (PUBLISH, "s_waitcnt vmcnt(0) lgkmcnt(0)\n", "s_waitcnt vmcnt(0)\n", []),
        (PUBLISH, f"s_waitcnt vmcnt(0)\n{FILLER}", f"{FILLER}s_waitcnt vmcnt(0)\n", []),
        (LOADS + "{}" + USES, "s_waitcnt vmcnt(0)\n", "s_waitcnt vmcnt(1)\n", []),
    ],
)
def test_a_wait_that_may_be_a_fence_is_never_a_plain_win(text, old, new, rules):
    result = wk.diff(code(text.format(old)), code(text.format(new)))
    assert result.hazards.rule.tolist() == rules
    assert (result.functions.outcome[0] == "unproved") == bool(rules) == ("after: safe" not in result.headline)
    assert any(note.startswith("not checked") for note in result.notes)


def test_fences_are_known_in_a_run_and_guessed_in_its_text():
    runs = [wk.insert(wk.sample("lock", "gfx1201"), policy) for policy in ("safe", wk.policy(fence="lds-only"))]
    assert wk.diff(*runs).functions.outcome.tolist() == ["unsafe"]
    assert wk.diff(*(wk.loads(run.text, "gfx1201") for run in runs)).functions.outcome.tolist() == ["unproved"]
    assert wk.diff(runs[0]).hazards.empty


@pytest.mark.parametrize("passed", ["s_barrier\n", "v_mul_f32 v8, v7, v7\n"])
@pytest.mark.parametrize("edit", [FILLER, FILLER.replace("1", "2"), ""])
def test_another_edit_does_not_hide_a_moved_wait(passed, edit):
    text, wait = "ds_read_b32 v1, v0\n{}v_add_f32 v4, v1, v1\n{}s_endpgm\n", "s_waitcnt lgkmcnt(0)\n"
    assert changes(text.format(wait + passed, FILLER), text.format(passed + wait, edit)) == [["moved", "lgkmcnt", 0, 0]]


@pytest.mark.parametrize("llc", ["llc-19", ("llc-19", "llc-22")])
def test_llc_is_refused_for_compiled_code(tmp_path, llc):
    (tmp_path / "k.s").write_text(LOADS)
    with pytest.raises(wk.WaitkitError, match="compiled already"):
        wk.diff(tmp_path / "k.s", tmp_path / "k.s", "gfx942", llc=llc)
    with pytest.raises(wk.WaitkitError, match="compiled already"):
        wk.compare("softmax", llc="llc-19")


def test_folders_match_by_stem_or_are_refused(tmp_path):
    for name in ("a/k.s", "b/k.asm", "c/other.s"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(f"k:\n{FILLER}s_endpgm\n")
    assert wk.diff(tmp_path / "a", tmp_path / "b", "gfx942").functions.file.tolist() == ["k.asm"]
    with pytest.raises(wk.WaitkitError, match=r"no file in .* matches"):
        wk.diff(tmp_path / "a", tmp_path / "c", "gfx942")
    with pytest.raises(wk.WaitkitError, match="'nope'"):
        wk.diff(tmp_path / "a", tmp_path / "b", "gfx942", trips={"nope": 3})


def test_a_new_test_is_not_in_the_totals(tmp_path):
    new_test = "--- /dev/null\n+++ b/n.ll\n@@ -0,0 +1,2 @@\n+; GFX9: s_waitcnt vmcnt(0)\n+; GFX9: s_endpgm\n"
    (tmp_path / "old.patch").write_text(PATCH)
    (tmp_path / "new.patch").write_text(PATCH + new_test)
    old, new = (wk.diff(tmp_path / name) for name in ("old.patch", "new.patch"))
    assert len(new.changes) == len(old.changes) + 1
    assert new.metrics.equals(old.metrics)


def test_a_run_that_derived_its_waits_again_is_compared_as_it_is():
    result = wk.diff(wk.insert(code(f"{LOADS}s_waitcnt vmcnt(0)\n{USES}"), rederive=True))
    assert result.changes.change.tolist() == ["relaxed"]
    assert "rederive=True" in result.command


@pytest.mark.parametrize("command", ["compare", "diff"])
def test_a_processor_that_the_file_overrides_is_noted(command, tmp_path, capfd):
    (tmp_path / "k.mir").write_text(wk.sample("softmax", "gfx942").text)
    main([command, str(tmp_path / "k.mir"), "--policy", "safe", "--policy", "llvm-22", "--mcpu", "gfx90a"])
    assert "has target-cpu gfx942, which wins over --mcpu gfx90a" in capfd.readouterr().err


def patch_changes(tmp_path, text, **options):
    (tmp_path / "t.patch").write_text(text)
    return wk.diff(tmp_path / "t.patch", **options)


RELAXED = "-; A: s_waitcnt vmcnt(0)\n+; A: {{^\\s*}}s_waitcnt vmcnt(1)\n"


def test_checks_above_a_definition_are_its_own(tmp_path):
    text = f'+++ "b/\\303\\251.ll"\n\x1b[36m@@ -5,2 +5,2 @@\x1b[m define void @a() {{\n{RELAXED} define void @b() {{\n'
    rows = patch_changes(tmp_path, text).changes[["file", "function", "change"]]
    assert rows.values.tolist() == [["é.ll", "b [A]", "relaxed"]]


def test_a_new_function_does_not_claim_the_lines_that_it_displaces(tmp_path):
    text = f"+++ b/k.mir\n@@ -1,0 +1,3 @@\n+name: new\n+body: |\n+  bb.0:\n@@ -2 +5 @@\n{RELAXED}"
    assert patch_changes(tmp_path, text).changes.function.tolist() == ["line 5 [A]"]
    assert "1 of the hunks" in patch_changes(tmp_path, text, function="old").notes[0]


def test_a_part_that_only_one_side_costs_is_no_gain():
    result = wk.diff(code(50 * FILLER + "s_endpgm\n"), code("s_swappc_b64 s[30:31], s[4:5]\ns_endpgm\n"))
    assert result.functions.outcome.tolist() == ["inconclusive"]
    assert any("not costed: indirect call" in note for note in result.notes)


def test_files_in_differently_named_folders_match_by_name(tmp_path):
    for path in (tmp_path / "old/A1/k.s", tmp_path / "new/B2/k.s"):
        path.parent.mkdir(parents=True)
        path.write_text(LOADS + USES)
    assert len(wk.diff(tmp_path / "old", tmp_path / "new", mcpu="gfx942").functions) == 1


def test_an_unchanged_function_is_modelled_once_and_never_aligned(monkeypatch):
    text = "same:\n{0}s_endpgm\nedited:\n{0}{1}s_endpgm\n"
    body = "global_load_dword v1, v0, s[0:1]\ns_waitcnt vmcnt(0)\nv_mov_b32 v2, v1\n"
    aligned, code_of = [], function_difference.code_of
    monkeypatch.setattr(
        function_difference, "code_of", lambda function: aligned.append(function.name) or code_of(function)
    )
    result = wk.diff(*(wk.loads(text.format(body, extra), "gfx942") for extra in ("", "s_waitcnt lgkmcnt(0)\n")))
    assert aligned == ["edited", "edited"]
    assert result.functions.changes.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("sample:calls", "llvm-22"), ("sample:calls", "llvm-24git")),
        (("sample:patch-189981", "safe-without-189981"), ("sample:patch-189981", "safe")),
        (("sample:loop-carried-lds-fence.bad", None), ("sample:loop-carried-lds-fence.bad", None)),
    ],
)
def test_unchanged_functions_get_the_rows_that_aligning_them_gives(monkeypatch, before, after):
    def tables():
        result = wk.diff(before[0], after[0], policy=(before[1], after[1]))
        return [getattr(result, name).to_csv() for name in result.TABLES]

    expected = tables()
    monkeypatch.setattr(function_difference, "is_unchanged", lambda before, after: False)
    assert tables() == expected


def test_equal_text_with_another_value_of_a_symbol_is_a_change(tool):
    tool("llvm-mc-22")
    text = ".set N, {}\nk:\ns_mov_b32 s0, N\n.Lloop:\n"
    text += "s_add_u32 s0, s0, -1\ns_cmp_lg_u32 s0, 0\ns_cbranch_scc1 .Lloop\ns_endpgm\n"
    (row,) = wk.diff(*(wk.loads(text.format(trips), "gfx942") for trips in (4, 400))).functions.itertuples()
    assert row.cycles_after > 2 * row.cycles_before
