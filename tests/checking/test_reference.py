"""The checker on the reference material: the reported hazards, the seed patches and real compiler output."""

import csv
import subprocess

import pytest

import waitkit as wk
from tests.conftest import DATA
from waitkit.checking.verify import verify

RELEASE = """define amdgpu_kernel void @release(ptr addrspace(1) %flag) {
  store atomic i32 1, ptr addrspace(1) %flag syncscope("agent") release, align 4
  ret void
}
"""


@pytest.fixture(scope="module")
def hazards():
    with open(DATA / "hazards" / "index.csv") as file:
        return [(DATA / "hazards" / row["slug"], row) for row in csv.DictReader(file)]


# The listings that race in LDS.
RACING = ("lds_dma_scoped.", "tt_mm_desc_s3.gfx1250.")


def load_named(path):
    return wk.load(path, path.name.split(".")[1])


def test_each_bad_case_is_flagged_on_its_line(hazards):
    for stem, row in hazards:
        findings = verify(wk.load(f"{stem}.bad.s")).findings
        assert {finding.line for finding in findings} == {int(row["fault_line"])}, stem
        assert "+".join(finding.counter for finding in findings) == row["counter"], stem
        if row["kind"].startswith(("register", "expert")):
            assert {finding.severity for finding in findings} == {"error"}, stem


def test_no_good_case_has_a_finding(hazards):
    assert [stem for stem, _ in hazards if verify(wk.load(f"{stem}.good.s")).findings] == []


def test_llvm_22_is_caught_on_just_the_hazards_that_it_has(hazards):
    for stem, row in hazards:
        if row["llc22_bug"] != "no .mir":
            program = wk.load(f"{stem}.mir", row["gfx"])
            size = 64 if stem.name == "loop-carried-lds-fence" else None  # with more waves, its addresses may clash
            llvm_22, safe = (wk.check(program, policy=name, workgroup_size=size) for name in ("llvm-22", "safe"))
            assert llvm_22.safe != row["llc22_bug"].startswith("PRESENT"), stem
            assert safe.safe, stem


@pytest.mark.parametrize(
    ("patch", "test", "mcpu", "options", "rule"),
    [
        (131338, "force-wait-after-always-gds.mir", "gfx1100", {}, "always-gds"),
        (212481, "soft-waitcnt-deletion.mir", "gfx1250", {"expert_mode": "on"}, "expert-mode-war"),
    ],
)
def test_a_seed_patch_taken_out_is_caught(shared, patch, test, mcpu, options, rule):
    program, policy = wk.load(shared / "seeds" / test, mcpu), wk.policy("safe", **options)
    assert not verify(wk.insert(program, policy).program).errors
    assert {error.rule for error in verify(wk.insert(program, policy.without_patch(patch)).program).errors} == {rule}


def test_the_listings_have_only_the_errors_of_known_bugs(corpus):
    found = set()
    for path in corpus("asm").iterdir():
        for error in verify(wk.load(path)).errors:
            is_llvm_22_in_expert_mode = path.name.endswith("gfx1250.s") and error.rule.startswith("expert-mode")
            # LLVM 22 pads neither a VOPD pair nor a transcendental after a WMMA.
            is_missed_consumer = error.rule == "wait-state" and error.sentence.consumer.startswith(("v_dual", "v_exp"))
            is_known = is_llvm_22_in_expert_mode or (is_missed_consumer and "v_wmma" in error.sentence.producer)
            is_known = is_known or (error.rule == "lds-race" and path.name.startswith(RACING))
            found |= set() if is_known else {(path.name, error.rule)}
    assert found == {
        ("tt_reduce.gfx942.s", "write-back"),
        ("tt_reduce.gfx950.s", "write-back"),
        ("lds_dma_scoped.gfx1010.s", "register-raw"),
        ("lds_dma_scoped.gfx1030.s", "register-raw"),
        ("tt_mm_256x256x64_s2.gfx1250.s", "register-raw"),
    }


def test_two_upstream_fixes_remove_every_expert_mode_error_of_llvm_22(corpus):
    fixed = wk.policy("llvm-22").with_patch(201619).with_patch(203292)
    for path in corpus("llvm22").glob("*.gfx1250.before.mir"):
        errors = verify(wk.insert(load_named(path), fixed).program).errors
        assert [error for error in errors if error.rule.startswith("expert-mode")] == [], path


@pytest.mark.parametrize("name", ["llvm22", "llvm24git"])
def test_safe_output_of_the_corpus_has_no_error(corpus, name):
    paths = sorted(corpus(name).glob("*.before.mir"))
    assert paths
    results = [verify(wk.insert(load_named(path), "safe").program) for path in paths]
    errors = [(path.name, error.rule) for path, result in zip(paths, results, strict=True) for error in result.errors]
    racing = ("lds_dma_scoped.", "asyncmark_cfg.")  # their sources race, whatever the policy
    assert [(name, rule) for name, rule in errors if rule != "lds-race" or not name.startswith(racing)] == []
    assert all(gap.kind.startswith("lds-") for result in results for gap in result.gaps)


@pytest.mark.parametrize("mcpu", ["gfx942", "gfx950"])
def test_llc_22_loses_the_wait_of_a_release_store(tool, mcpu):
    command = [tool("llc-22"), "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}"]
    listing = subprocess.run(command, input=RELEASE, capture_output=True, text=True, check=True, timeout=60).stdout
    assert [error.rule for error in verify(wk.loads(listing)).errors] == ["write-back"]
