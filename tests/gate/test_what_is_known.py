"""What must not pass for a known finding, a renamed file or an excluded one."""

import shutil
from pathlib import Path

import pytest

import waitkit as wk
from tests.gate.conftest import check, code, load, text, use

ADDRESSES = ["v_lshlrev_b32 v1, 2, v0", "v_xor_b32 v3, 0x100, v1"]
WRITES = ["ds_write_b32 v1, v0", "ds_write_b32 v1, v0 offset:1024", "s_waitcnt lgkmcnt(0)"]
FIRST_READ, SECOND_READ = "ds_read_b32 v4, v3", "ds_read_b32 v5, v3 offset:1024"


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([*WRITES, FIRST_READ, "s_barrier", SECOND_READ], id="the fix of the known race would cover it"),
        pytest.param(
            [*WRITES[1:], "s_barrier", *WRITES[::2], "ds_read2st64_b32 v[4:5], v3 offset1:4"], id="the same read"
        ),
    ],
)
def test_a_barrier_deleted_beside_a_known_race_is_new(tmp_path, lines):
    def checked(kept, **options):
        return wk.check(code(*ADDRESSES, *kept), workgroup_size=128, **options)

    baseline = tmp_path / "b.json"
    assert checked(lines, write_baseline=baseline).accepted.rule.tolist() == ["lds-race"]
    assert checked(["s_nop 0", *lines], baseline=baseline).safe
    assert checked([line for line in lines if line != "s_barrier"], baseline=baseline).verdict == "unsafe"


def test_a_renamed_file_is_told_from_others_whose_function_has_its_name(library):
    Path("lib/a/clean.s").write_text(text("s_nop 0"))
    Path("lib/a/l.s").write_text(text(load(0), "v_not_b32 v5, v6", use(0), use(0)))
    assert check("lib", "--write-baseline", "b.json") == 0
    shutil.move("lib/a", "lib/z")
    shutil.move("lib/z/k.s", "lib/z/m.s")
    result = wk.check("lib", baseline="b.json", executor=1)
    assert (result.safe, len(result.stale)) == (True, 0)


@pytest.mark.parametrize(
    "new", [text("ds_read_b64 v[0:1], v2", use(0)), text(load(0), use(0)).replace("gfx942", "gfx950")]
)
def test_a_file_that_is_not_checked_out_keeps_its_entries_beside_a_new_one(library, new):
    shutil.move("lib/a", "away")
    Path("lib/b/new.s").write_text(new)
    assert check("lib/b", "--write-baseline", "b.json") == 0
    shutil.move("away", "lib/a")
    assert check("lib", "--baseline", "b.json") == 0


def test_where_a_library_lies_excludes_nothing(library, monkeypatch):
    def left_out(inputs, pattern):
        return [Path(file).parent.name for file in wk.check(inputs, exclude=pattern, executor=1).left_out.file]

    assert left_out(["lib/a", "lib/b"], "lib") == []
    assert left_out([library / "lib/a/k.s", "lib/b"], library.name) == []
    assert left_out("lib", str(library / "lib/a")) == left_out(library / "lib", "lib/a") == ["a"]
    monkeypatch.chdir("lib/a")
    assert left_out("..", ".*") == []


@pytest.mark.parametrize("between", ["next:", ".loc 1 7"])
def test_a_comment_passes_over_what_is_no_code(between):
    assert wk.check(code('.file 1 "k.py"', load(0), "; waitkit: accept register-raw", between, use(0))).safe
