"""A baseline accepts the findings that it was written from, wherever they move, and no others of their kind."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import waitkit as wk
from tests.campaigns.gate import exchange
from tests.conftest import DATA
from tests.gate.conftest import WAIT, check, code, load, text, use

OTHER = ["v_add_u32 v90, v91, v92", "s_mov_b32 s9, 0", "v_xor_b32 v90, v91, v92"]


def unrolled(faulty, copies=12):
    """Equal copies of a load and its use. The use of copy N is on line 3N + 4."""
    return [line for number in range(copies) for line in (load(number), "" if number in faulty else WAIT, use(number))]


@pytest.mark.parametrize(("before", "after"), [([], []), (OTHER, []), ([], OTHER)])
@pytest.mark.parametrize(("old", "new"), [(5, 6), (6, 5), (0, 11)])
def test_a_finding_that_replaces_another_of_its_kind_is_new(gate, old, new, before, after):
    frame = ["s_mov_b32 s8, 0"] * 7
    result = gate([*frame, *unrolled({old}), *frame], [*before, *frame, *unrolled({new}), *frame, *after])
    assert result.findings.line.tolist() == [len(before) + len(frame) + 3 * new + 4]
    assert result.stale.unused.tolist() == [1]


def test_random_exchanges_fail_the_gate(tmp_path):
    assert exchange([code(*unrolled({3}))], 8, tmp_path)["unsafe"] == 8


def test_new_code_does_not_inherit_the_entry_of_a_fixed_finding(gate):
    assert gate([load(0), use(0)], [load(0), WAIT, use(0), load(1), use(1)]).findings.line.tolist() == [6]
    elsewhere = [*OTHER, WAIT, use(5), *OTHER, load(1), *OTHER, use(1), *OTHER]
    assert gate([load(0), use(0)], elsewhere).verdict == "unsafe"


def test_a_finding_stays_known_when_both_of_its_neighbours_change(gate):
    result = gate([load(0), use(0)], [load(0), *OTHER, use(0), *OTHER])
    assert (result.safe, len(result.stale)) == (True, 0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sets(st.integers(0, 11), min_size=1, max_size=4), st.integers(0, 36), st.sampled_from(OTHER))
def test_an_instruction_added_anywhere_makes_nothing_new(tmp_path_factory, faulty, position, added):
    baseline, lines = tmp_path_factory.mktemp("gate") / "b.json", unrolled(faulty)
    wk.check(code(*lines), write_baseline=baseline)
    assert wk.check(code(*lines[:position], added, *lines[position:]), baseline=baseline).safe


def test_padding_that_is_made_shorter_still_is_new(gate):
    def kernel(padding):
        return ["v_readfirstlane_b32 s0, v0", padding, "global_store_dword v0, v3, s[0:1]"]

    assert gate(kernel("s_nop 2"), kernel("s_nop 1")).findings.rule.tolist() == ["wait-state"]
    assert gate(kernel("s_nop 2"), kernel("")).verdict == "unsafe"
    better = gate(kernel("s_nop 1"), kernel("s_nop 2"))
    assert (better.safe, better.stale.unused.tolist()) == (True, [1])


def files_of(baseline):
    document = json.loads(Path(baseline).read_text())
    return sorted(f"{document['root']}/{function['file']}" for function in document["functions"])


def test_a_sibling_folder_with_the_same_names_is_other_code(library):
    shutil.copytree("lib/a", "twin/a")
    result = wk.check("twin", baseline="b.json", executor=1)
    assert (result.verdict, len(result.stale)) == ("unsafe", 0)
    assert result.notes == [
        "b.json is about other files, such as lib/a/k.s; if these are copies of those, add --other-checkout"
    ]
    assert check("twin", "--baseline", "b.json", "--other-checkout") == 0
    assert check("twin", "--write-baseline", "b.json") == 0
    assert files_of("b.json") == ["./lib/a/k.s", "./lib/b/k.s", "./twin/a/k.s"]
    assert check("lib", "twin", "--baseline", "b.json") == 0


def test_a_baseline_moves_with_its_checkout_and_links_lead_to_it(library):
    shutil.copytree("lib", "copy/lib")
    shutil.copy("b.json", "copy")
    Path("link").symlink_to("copy")
    for inputs, baseline in [("copy/lib", "copy/b.json"), ("link/lib/a", "copy/b.json"), ("copy/lib", "link/b.json")]:
        assert check(inputs, "--baseline", baseline) == 0


def test_only_a_folder_that_was_checked_loses_entries(library):
    shutil.rmtree("lib/a")
    for inputs in ("lib/b", "lib/b/k.s"):
        assert check(inputs, "--write-baseline", "b.json") == 0
        assert files_of("b.json") == ["lib/a/k.s", "lib/b/k.s"]
    assert check("lib", "--write-baseline", "b.json") == 0
    assert files_of("b.json") == ["lib/b/k.s"]


def test_a_baseline_none_of_whose_files_exist_is_not_replaced(library):
    shutil.rmtree("lib")
    Path("other.s").write_text(text("other:", load(0), use(0)))
    assert check("other.s", "--write-baseline", "b.json") == 2


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(DATA / "stored" / "baseline-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_baseline_accepts_all_that_it_did(version):
    folder = DATA / "stored" / f"baseline-{version}"
    result = wk.check(folder / "kernels", baseline=folder / "baseline.json", allow_unknown=True, executor=1)
    assert (result.safe, len(result.stale), len(result.notes)) == (True, 0, 2 - version)
    assert {"register-raw", "register-waw", "unknown"} <= set(result.accepted.rule)


def test_version_1_still_shows_the_one_that_is_new(stored):
    late = Path("kernels/gfx942/late.s")
    head, _, rest = late.read_text().partition("\n")
    late.write_text("\n".join([head, load(7), use(7), WAIT, *["s_nop 0"] * 12, rest]))
    assert wk.check(late, baseline="baseline.json").findings.uses.sum() == 1


def test_writing_a_part_of_version_1_keeps_the_other_entries(stored):
    (entries, _) = (function["accepted"] for function in json.loads(Path("baseline.json").read_text())["functions"])
    assert check("kernels/unknown.s", "--allow-unknown", "--write-baseline", "baseline.json") == 0
    written = json.loads(Path("baseline.json").read_text())
    assert (written["version"], written["root"], written["functions"][0]["accepted"]) == (2, "kernels", entries)
    assert check("kernels", "--allow-unknown", "--baseline", "baseline.json") == 0
    assert check("kernels", "--allow-unknown", "--write-baseline", "baseline.json") == 0
    assert "marks" not in Path("baseline.json").read_text()


def test_version_1_tells_its_folder_from_a_sibling_that_lacks_some_files(stored):
    shutil.copytree("kernels/gfx942", "twin/gfx942")
    assert check("twin", "--baseline", "baseline.json") == 1
    assert check("twin", "--write-baseline", "baseline.json") == 0
    assert files_of("baseline.json") == ["./kernels/gfx942/late.s", "./kernels/unknown.s", "./twin/gfx942/late.s"]


def test_version_1_loses_nothing_to_a_sibling_that_it_cannot_tell_apart(stored):
    shutil.copytree("kernels", "twin")
    Path("twin/gfx942/late.s").write_text(text())
    before = Path("baseline.json").read_text()
    assert check("twin", "--allow-unknown", "--write-baseline", "baseline.json") == 2
    assert Path("baseline.json").read_text() == before
