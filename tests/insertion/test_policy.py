import pickle
import random
import re
import subprocess
import sys

import pytest

import waitkit as wk
from waitkit.insertion.policy.options import all_options
from waitkit.insertion.policy.patches import PATCHES
from waitkit.insertion.policy.presets import PRESETS

KERNEL = """\
$vgpr0 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 0, 0, implicit $exec
$vgpr1 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 4, 0, implicit $exec
$vgpr2 = GLOBAL_LOAD_DWORD $vgpr8_vgpr9, 8, 0, implicit $exec
$vgpr3 = V_MOV_B32_e32 $vgpr0, implicit $exec
S_BARRIER
S_ENDPGM 0
"""


def waits(*rules, mcpu="gfx942"):
    run = wk.insert(wk.loads(KERNEL, mcpu), wk.policy(rules=rules))
    return run.waits[["input_line", "count", "rule"]].values.tolist()


def test_a_policy_is_a_frozen_value():
    policy = wk.policy("llvm-22", barrier="drain")
    assert {policy, wk.policy("llvm-22").with_options(barrier="drain")} == {policy}
    assert (policy.barrier, policy.difference) == ("drain", {"barrier": "drain"})
    assert "barrier: target -> drain" in repr(policy)
    with pytest.raises(AttributeError):
        policy.barrier = "never"


def test_safe_is_the_default():
    assert wk.policy().name == wk.insert(wk.loads(KERNEL, "gfx942")).policy.name == "safe"


def test_a_patch_takes_what_would_hide_it_along_and_says_so():
    policy = wk.policy("llvm-24git").without_patch(154970)
    assert not any(map(policy.has_patch, (154970, 155370, 179818)))
    assert policy.name == "llvm-24git-without-154970"
    assert wk.policy("llvm-24git-154970") == wk.policy(policy.name) == policy
    assert "155370 would hide" in repr(policy) and "179818 would hide" in repr(policy)


@pytest.mark.parametrize("seed", range(20))
def test_name_python_and_file_give_the_policy_back(seed, tmp_path):
    rng = random.Random(seed)
    policy = wk.policy(rng.choice(list(PRESETS)))
    for number in rng.sample(list(PATCHES), 3):
        policy = policy.without_patch(number) if policy.has_patch(number) else policy.with_patch(number)
    policy = policy.with_options(**{option.name: rng.choice(option.values) for option in rng.sample(all_options(), 3)})
    policy.save(tmp_path / "p.yaml")
    assert wk.policy(policy.name) == eval(policy.python) == wk.policy(tmp_path / "p.yaml") == policy


@pytest.mark.parametrize(
    ("make", "nearest"),
    [
        (lambda: wk.policy("llvm22"), "llvm-22"),
        (lambda: wk.policy(barier="drain"), "barrier"),
        (lambda: wk.policy(barrier="drian"), "drain"),
    ],
)
def test_a_misspelling_gets_the_nearest_name(make, nearest):
    with pytest.raises(wk.WaitkitError, match=f"did you mean '{nearest}'"):
        make()


VERSION_1 = "version: 1\npreset: llvm-22\noptions:\n  barrier: drain\n  expert_mode: true\n"


@pytest.mark.parametrize(
    "data",
    [
        VERSION_1.encode(),
        VERSION_1.replace("\n", " \r\n").encode("utf-8-sig"),
        VERSION_1.encode("utf-16"),
        ("```yaml\n" + VERSION_1.replace("  ", "\t").replace(": ", ":\u00a0") + "```\n").encode(),
        ("\n# café\n" + VERSION_1.replace("true", "Yes").replace("expert_", "expert-")).rstrip().encode(),
    ],
)
def test_version_1_files_open(data, tmp_path):
    (tmp_path / "é p.yaml").write_bytes(data)
    assert wk.policy(tmp_path / "é p.yaml") == wk.policy("llvm-22", barrier="drain", expert_mode=True)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "key: value"),
        (VERSION_1.replace("1", "2", 1), 1, "reads version 1, not 2"),
        (VERSION_1.replace("drain", "drian"), 4, "did you mean 'drain'"),
        (VERSION_1.replace("options", "optoins"), 3, "did you mean 'options'"),
        (VERSION_1 + "  barrier: lds\n", 6, "given twice"),
        (VERSION_1.replace("drain", "drain: x"), 4, "not valid YAML"),
        (VERSION_1.replace("drain", "!!python/object/apply:print [x]"), 4, "a single value"),
    ],
)
def test_bad_policy_files(text, line, cause, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(wk.WaitkitError, match=f"p.yaml:{line}: .*{re.escape(cause)}"):
        wk.policy(tmp_path / "p.yaml")


def test_a_rule_adds_weakens_or_drops_a_demand():
    def drain(site):
        return {"vmcnt": 0} if site.is_barrier and site.pending["vmcnt"] else None

    def weaken(site):
        return {"vmcnt": 1} if site.demands.get("vmcnt") == 0 else None

    def drop(site):
        return {"vmcnt": None}

    assert waits() == [[4, 2, "raw"]]
    assert waits(drain) == waits(drain, mcpu="gfx1201") == [[4, 2, "raw"], [5, 0, "drain"]]
    assert waits(drain, weaken) == [[4, 2, "raw"], [5, 1, "weaken"]]
    assert waits(drop) == []
    decisions = wk.insert(wk.loads(KERNEL, "gfx942"), wk.policy(rules=[drop])).decisions
    assert [4, "drop", "elided"] in decisions[["input_line", "rule", "action"]].values.tolist()


def test_a_rule_sees_what_is_in_flight_and_cannot_change_it():
    seen = []

    def meddle(site):
        seen.append(site.in_flight("vmcnt"))
        with pytest.raises(TypeError):
            site.pending["vmcnt"] = 0

    assert waits(meddle) == waits()
    assert [(each.line, each.registers, each.younger) for each in seen[2]] == [(1, ("v0",), 1), (2, ("v1",), 0)]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError on its line"),
        (lambda: {"vmcount": 0}, "did you mean 'vmcnt'"),
        (lambda: {"vmcnt": -1}, "whole number"),
        (lambda: 0, "returned 0"),
    ],
)
def test_a_failing_rule_is_named_with_the_line(answer, cause):
    def faulty(site):
        return answer() if site.is_barrier else None

    with pytest.raises(wk.WaitkitError, match=f"<string>:5: the rule faulty .*{cause}"):
        waits(faulty)


def test_a_rule_travels_to_another_process_but_not_into_a_file(tmp_path):
    count = 1
    policy = wk.policy(rules=[lambda site: {"vmcnt": count}])
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).rules[0](None))"
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(policy), capture_output=True, check=True)
    assert done.stdout.strip() == b"{'vmcnt': 1}"
    with pytest.raises(wk.WaitkitError, match="holds no code"):
        policy.save(tmp_path / "p.yaml")


def test_a_site_can_be_kept_and_read_under_either_name():
    sites = []
    wk.insert(wk.loads(KERNEL, "gfx942"), wk.policy(rules=sites.append))
    assert [site.pending.get("loadcnt") for site in sites[:4]] == [0, 1, 2, 3]
    assert "loadcnt" in sites[3].demands
    assert dict(sites[3].demands) == {"vmcnt": 2}


def test_a_dropped_demand_is_not_credited_with_a_fences_wait():
    def drop(site):
        return {"vmcnt": None} if site.is_barrier else None

    program = wk.loads(KERNEL.replace("S_BARRIER", "S_WAITCNT_soft 3952\nS_BARRIER"), "gfx900")
    run = wk.insert(program, wk.policy(rules=[drop]))
    assert list(run.waits.rule) == ["raw", "soft-wait-relax"]
    assert "drop" in set(run.decisions.rule)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_option_value_runs_on_every_preset(preset):
    program = wk.sample("flat", "gfx942")
    for option in all_options():
        for value in option.values:
            assert wk.insert(program, wk.policy(preset, **{option.name: value})).functions.instructions.sum() > 0
