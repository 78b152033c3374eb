"""Known findings pass, and anything more fails."""

import json
import re
import shutil
from pathlib import Path

import pytest

import waitkit as wk
from tests.campaigns.gate import deletion
from tests.conftest import DATA
from tests.gate.conftest import WAIT, check, code, load, text, use


def test_one_missing_wait_is_one_finding_whose_fix_is_enough():
    loads, uses = [load(n) for n in range(17)], [use(n) for n in range(16)]
    (row,) = wk.check(code(*loads, *uses)).findings.itertuples()
    assert (row.line, row.uses, row.distance, row.fix) == (19, 16, 17, "s_waitcnt vmcnt(1)")
    assert wk.check(code(*loads, row.fix, *uses)).safe
    assert not wk.check(code(*loads, "s_waitcnt vmcnt(2)", *uses)).safe


@pytest.mark.parametrize("between", [load(1), "s_waitcnt vmcnt(1)"])
def test_a_later_load_or_a_weak_wait_is_a_finding_of_its_own(between):
    assert wk.check(code(load(0), load(1), use(0), between, use(1))).findings.uses.tolist() == [1, 1]


def test_distance_follows_the_back_edge():
    result = wk.check(code("top:", use(0), load(0), "s_nop 0", "s_cbranch_scc1 top"))
    assert result.findings.distance.tolist() == [3]


def test_moved_and_renamed_is_not_new(gate):
    result = gate([load(0), use(0)], ["s_nop 0", load(7), "s_nop 0", use(7)])
    assert result.safe
    assert result.summary == (
        "safe, assuming what is accepted is harmless: 0 errors and 0 warnings in 1 function; "
        "1 finding accepted by baseline"
    )
    assert result.accepted.line.tolist() == [5]


@pytest.mark.parametrize("first_is_new", [True, False])
def test_a_second_one_like_it_is_new_and_is_the_one_shown(gate, first_is_new):
    def kernel(*waits):
        padding = ["s_nop 0"] * 15
        return [load(0), waits[0], use(0), *padding, load(1), "v_nop", waits[1], use(1)]

    result = gate(kernel(WAIT, "") if first_is_new else kernel("", WAIT), kernel("", ""))
    assert result.findings.line.tolist() == [4 if first_is_new else 23]


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([load(0), load(1), use(0), WAIT, use(1)], id="it would join the known finding"),
        pytest.param([load(0), load(1), use(1), WAIT, use(0)], id="the known finding's fix would cover it"),
        pytest.param([load(0), use(0), WAIT, use(0)], id="the same register"),
        pytest.param([load(0), WAIT, load(1), "v_add_u32 v99, v0, v1"], id="another operand"),
    ],
)
def test_a_known_finding_hides_no_deleted_wait(gate, lines):
    result = gate(lines, ["" if line == WAIT else line for line in lines])
    assert (result.verdict, result.findings.line.tolist()) == ("unsafe", [len(lines) + 1])


def test_a_diff_sees_a_use_that_joins_a_known_finding():
    lines = [load(0), load(1), use(0), WAIT, use(1)]
    assert wk.diff(code(*lines), code(*lines[:3], lines[4])).hazards.line.tolist() == [5]


def test_random_deletions_fail_the_gate(tmp_path):
    lines = wk.insert(
        code(*[step(n) for base in range(0, 24, 3) for step in (load, use) for n in range(base, base + 3)])
    )
    rows = lines.text.split("\n")
    waits = [index for index, row in enumerate(rows) if "s_waitcnt" in row]
    program = wk.loads("\n".join(row for index, row in enumerate(rows) if index not in waits[::4]))
    assert deletion([program], 15, tmp_path)["needed: unsafe"] == 15


def test_a_known_note_is_not_shown_again_and_is_no_assumption(gate):
    lines = ["s_mov_b32 m0, 0", "buffer_load_dword v0, s[4:7], 0 offen lds"]
    assert wk.check(code(*lines)).findings.severity.tolist() == ["note"]
    result = gate(lines, lines)
    assert result.summary == "safe: 0 errors and 0 warnings in 1 function; 1 finding accepted by baseline"
    assert result.findings.empty


def test_a_fixed_finding_is_stale(gate):
    result = gate([load(0), use(0)], [load(0), WAIT, use(0)])
    assert result.summary == "safe: 0 errors and 0 warnings in 1 function; 1 stale entry"
    assert result.stale[["rule", "consumer", "unused"]].values.tolist() == [["register-raw", "v_mov_b32", 1]]


def test_gaps_are_accepted_and_one_more_is_new(tmp_path):
    def unknown(times):
        return wk.loads(text(*["v_frobnicate v0"] * times), allow_unknown=True)

    assert "2 gaps accepted" in wk.check(unknown(2), write_baseline=tmp_path / "b.json").summary
    assert wk.check(unknown(2), baseline=tmp_path / "b.json").safe
    assert wk.check(unknown(3), baseline=tmp_path / "b.json").verdict == "not proved"
    assert wk.check(unknown(3), ignore="unknown").safe


def test_an_ignored_rule_hides_no_other():
    program = code(load(0), load(1), "v_mov_b32 v1, 0", use(0))
    assert wk.check(program).findings.rule.tolist() == ["register-waw"]
    assert wk.check(program, ignore="register-waw").findings.rule.tolist() == ["register-raw"]
    assert wk.check(program, ignore=["register-waw", "register-raw"]).safe
    with pytest.raises(wk.WaitkitError, match="did you mean 'register-raw'"):
        wk.check(program, ignore="register-rav")


def test_an_accepted_finding_does_not_count_as_mended():
    run = wk.insert(
        wk.loads(text(load(0), use(0), "buffer_wbl2 sc1", "global_store_dword v[100:101], v1, off")), "llvm-22"
    )
    assert wk.check(run).findings.rule.tolist() == ["write-back"]
    assert wk.check(run, ignore="write-back").mended.rule.tolist() == ["register-raw"]


def test_every_kind_of_gap_in_the_manual_can_be_ignored():
    page = (DATA.parents[1] / "docs" / "checker.md").read_text()
    kinds = re.findall(r"(?m)^\| `([\w-]+)` \|", page.partition("| `kind` | Gap |")[2].partition("\n\n")[0])
    assert "unknown" in kinds
    assert wk.check(code(), ignore=set(kinds) - {"call", "other-passes", "other-processors"}).safe


def test_a_comment_accepts_one_finding():
    accept = "; waitkit: accept register-raw"
    assert wk.check(code(load(0), f"{use(0)} {accept}, it is old", use(0))).safe
    assert wk.check(code(load(0), accept, "", use(0), load(1), use(1))).findings.line.tolist() == [7]
    assert wk.check(code(load(0), load(1), f"{use(0)} {accept}", use(1))).findings.line.tolist() == [5]
    assert wk.check(code(load(0), load(1), f"{use(0)} {accept} uses=2", use(1))).safe
    assert wk.check(code(load(0), WAIT, f"{use(0)} {accept}")).stale.line.tolist() == [4]
    with pytest.raises(wk.WaitkitError, match=":2: in this comment: unknown rule 'raw'"):
        wk.check(code("; waitkit: accept raw"))


def test_the_checkout_may_move_and_a_part_may_be_checked(library):
    shutil.move("lib", "elsewhere/kernels")
    for given in ("elsewhere/kernels", "elsewhere/kernels/a", "elsewhere/kernels/b/k.s"):
        result = wk.check(given, baseline="b.json", executor=1)
        assert (result.safe, len(result.stale)) == (True, 0)


def test_a_copy_is_new_a_renamed_file_is_not_and_a_deleted_one_is_stale(library):
    shutil.copytree("lib/a", "lib/c/a")
    assert wk.check("lib", baseline="b.json", executor=1).findings.file.tolist() == ["lib/c/a/k.s"]
    shutil.rmtree("lib/a")
    assert wk.check("lib", baseline="b.json", executor=1).safe
    shutil.rmtree("lib/c")
    assert wk.check("lib", baseline="b.json", executor=1).stale.file.tolist() == ["a/k.s"]


def test_writing_from_a_part_keeps_the_rest(library):
    whole = (library / "b.json").read_text()
    assert check("lib/b", "--write-baseline", "b.json") == 0
    assert (library / "b.json").read_text() == whole


def test_writing_loses_nothing(library):
    (library / "other.s").write_text(text("other:", load(0), use(0)))
    (library / "later.json").write_text('{"format": "waitkit-baseline", "version": 3}')
    (library / "lib/a/broken.s").write_text(text("v_frobnicate v0"))
    before = {path: path.read_bytes() for path in library.rglob("*") if path.is_file()}
    for words in (
        ["lib/b", "--write-baseline", "lib/a/k.s"],
        ["lib/b", "--write-baseline", "later.json"],
        ["lib/b", "--write-baseline", "new.json", "-o", "./new.json"],
        ["lib/b", "--baseline", "b.json", "-o", "b.json"],
        ["lib", "--write-baseline", "b.json"],
        ["lib", "--write-baseline", "new.json"],
        ["lib", "--write-baseline", "b.json", "--other-checkout"],
    ):
        assert check(*words) == 2, words
    assert {path: path.read_bytes() for path in library.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 2', '"version": 3', "has version 3"),
        ('"root": "lib", ', "", 'no "root"'),
        ('"root": "lib"', '"root": "\\ud800"', "not a path"),
        ('"at": "', '"at": "x', "does not list the 1 that it counts"),
        ('"count": 1', '"count": 2', "does not list the 2 that it counts"),
        ('"version": 2', '"version": true', "not a positive integer"),
        ("\n]}\n", "\n", "ends too soon"),
        ("\n {", "\n<<<<<<< HEAD\n {", "b.json:2: damaged baseline: it has a merge conflict"),
        ('"count": 1', '"count": -1', "not a positive integer"),
        ('"count": 1', '"count": 1, "count": 9', "repeated"),
        ('"counter"', '"countre"', "unknown key"),
        ('"b/k.s"', '"a/k.s"', "listed twice"),
        ('"a/k.s"', '"a\\u0000/k.s"', "not a relative path"),
        ('"mcpu": "gfx942", ', "", "needs both"),
        ("waitkit-baseline", "other", "not a baseline"),
    ],
)
def test_a_damaged_baseline_is_unusable(library, capsys, old, new, cause):
    path = library / "b.json"
    path.write_text(path.read_text().replace(old, new))
    assert check("lib", "--baseline", "b.json") == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n")])
def test_a_baseline_opens_as_windows_saves_it(library, encoding, ending):
    Path("b.json").write_text(Path("b.json").read_text(), encoding, newline=ending)
    assert check("lib", "--baseline", "b.json") == 0


def test_a_library_leads_with_its_groups_shortest_first(library, capsys):
    capsys.readouterr()
    assert check("lib") == 1
    assert [line.split() for line in capsys.readouterr().out.split("\n")[:4]] == [
        ["severity", "rule", "counter", "producer", "count", "files", "distance", "example"],
        ["error", "register-raw", "lgkmcnt", "ds", "1", "1", "1", "lib/b/k.s:3"],
        ["error", "register-raw", "vmcnt", "global", "1", "1", "2", "lib/a/k.s:4"],
        [],
    ]
    assert "1 error in 1 file [register-raw]" in wk.check("lib", executor=1)._repr_html_()


def test_the_groups_fit_on_a_screen_however_many_there_are(library, monkeypatch):
    Path("lib/c.s").write_text(text("buffer_load_dword v0, off, s[4:7], 0", use(0)))
    result = wk.check("lib", executor=1)
    monkeypatch.setattr("waitkit.studies.groups.MOST_ROWS", 2)
    assert [line.split()[2:5] for line in result.overview.splitlines()[1:]] == [
        ["vmcnt", "buffer,global", "2"],
        ["lgkmcnt", "ds", "1"],
    ]
    monkeypatch.setattr("waitkit.studies.groups.MOST_ROWS", 1)
    assert result.overview.splitlines()[2].startswith("and 1 more group, with 1 finding;")
    assert len(result.groups) == 3


def test_a_terminal_gets_the_groups_of_many_findings_and_a_line_for_each_kind_of_gap(library, capsys, monkeypatch):
    for number in range(30):
        Path(f"lib/{number}.s").write_text(text(load(0), use(0), f"v_frobnicate{number} v0"))
    capsys.readouterr()
    check("lib", "--allow-unknown")
    assert capsys.readouterr().out.count(": error: ") == 32
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    check("lib", "--allow-unknown")
    out, err = capsys.readouterr()
    assert (len(out.splitlines()), err.count("and 29 more) [unknown]")) == (5, 1)


def test_files_that_cannot_be_read_are_told_by_cause_and_can_be_excluded(library, capsys):
    Path("lib/old").mkdir()
    for number in range(12):
        Path(f"lib/old/{number}.s").write_text("s_endpgm\n")
    capsys.readouterr()
    assert check("lib", "--write-baseline", "b.json") == 2
    message = capsys.readouterr().err
    assert (message.count("names no processor"), message.count("the same in 11 more files")) == (1, 1)
    assert check("lib", "--baseline", "b.json", "--exclude", "old") == 0
    assert "12 files left out" in capsys.readouterr().err
    result = wk.check("lib", exclude=["old/*.s", "a/k.s"], write_baseline="b.json", executor=1)
    assert ([report.path for report in result.reports], len(result.left_out)) == (["lib/b/k.s"], 13)
    assert "a/k.s" in Path("b.json").read_text()
    assert [check("lib/a", "--exclude", pattern) for pattern in ("", "a")] == [1, 2]


def test_sarif_has_what_is_new_and_what_was_not_read(library):
    (library / "lib/new #1.s").write_text(text("new:", load(0), use(0)))
    (library / "lib/[{0}](x).s").write_text(text("v_frobnicate v0"))
    assert check("lib", "--baseline", "b.json", "-o", "out.sarif") == 2
    (run,) = json.loads((library / "out.sarif").read_text())["runs"]
    (result,) = run["results"]
    assert (result["ruleId"], result["level"]) == ("register-raw", "error")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "lib/new%20%231.s"},
        "region": {"startLine": 4},
    }
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert invocation["toolExecutionNotifications"][0]["message"]["text"].startswith("lib/[{{0}}] (x).s:2")


def test_padding_that_a_known_finding_lacks_covers_for_no_other(gate):
    def kernel(padding, remark=""):
        known = ["v_add_u32 v1, v0, v0", f"v_mov_b32_dpp v2, v1 row_shl:1 {remark}"]
        return ["v_readfirstlane_b32 s0, v0", *known, padding, "global_store_dword v0, v3, s[0:1]"]

    assert gate(kernel("s_nop 0"), kernel("s_nop 0")).safe
    assert gate(kernel("s_nop 2"), kernel("s_nop 0")).findings.line.tolist() == [6]
    assert wk.check(code(*kernel("s_nop 0", "; waitkit: accept wait-state"))).findings.line.tolist() == [6]


@pytest.mark.parametrize(("known", "new"), [(["k.s"], "other.s"), (["k.s", "z.s"], "new/k.s")])
def test_a_new_file_checked_alone_takes_no_entries_from_one_that_is_still_there(tmp_path, known, new):
    (tmp_path / "new").mkdir()
    for name in (*known, new):
        (tmp_path / name).write_text(text(load(0), use(0)))
    baseline = tmp_path / "b.json"
    wk.check([tmp_path / name for name in known], write_baseline=baseline, executor=1)
    assert wk.check(tmp_path / new, baseline=baseline).verdict == "unsafe"
    wk.check(tmp_path / new, write_baseline=baseline)
    assert {entry["file"] for entry in json.loads(baseline.read_text())["functions"]} == {*known, new}
