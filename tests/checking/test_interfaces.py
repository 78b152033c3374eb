"""`wk.check` and `waitkit check`."""

import json
import re
import subprocess
import sys

import pytest

import waitkit as wk
from waitkit.cli.main import main

TARGET = '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n'
BAD = TARGET + "k:\n  global_load_dword v1, v[2:3], off\n  v_mov_b32 v0, v1\n  s_endpgm\n"
GOOD = BAD.replace("  v_mov", "  s_waitcnt vmcnt(0)\n  v_mov")
UNKNOWN = GOOD.replace("v_mov_b32", "v_frobnicate")
BEFORE_PASS = """bb.0:
  $vgpr3 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec
  $vgpr2 = V_MOV_B32_e32 $vgpr3, implicit $exec
  BUFFER_WBL2 16, implicit $exec
  S_WAITCNT_soft 3952
  GLOBAL_STORE_DWORD $vgpr0_vgpr1, $vgpr2, 0, 16, implicit $exec
  S_ENDPGM 0
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).write_text(text)
        return name

    return write


@pytest.fixture
def command(capfd):
    return lambda *arguments: (main(["check", *arguments]), *capfd.readouterr())


def test_a_finding_is_a_row(write):
    result = wk.check(write("bad.s", BAD))
    (row,) = result.findings.to_dict("records")
    assert row | {"message": ""} == {
        "function": "k",
        "block": "k",
        "line": 4,
        "severity": "error",
        "rule": "register-raw",
        "counter": "vmcnt",
        "register": "v1",
        "producer_line": 3,
        "needed": 0,
        "fix": "s_waitcnt vmcnt(0)",
        "fix_line": 4,
        "path": (3, 4),
        "message": "",
        "distance": 1,
        "uses": 1,
        **dict.fromkeys(("source_file", "source_line", "producer_source_file", "producer_source_line")),
    }
    assert result.functions[["function", "safe", "errors"]].values.tolist() == [["k", False, 1]]
    assert repr(result) == "<Check unsafe: 1 error and 0 warnings in 1 function>"


def test_a_clean_result_keeps_its_columns_and_states_its_limits(write):
    clean, flagged = wk.check(write("good.s", GOOD)), wk.check(write("bad.s", BAD))
    assert clean.safe
    assert clean.findings.empty
    assert list(clean.findings) == list(flagged.findings)
    assert list(clean.unchecked.kind) == ["other-passes"]


def test_a_run_counts_lines_in_its_output_and_its_input(write):
    run = wk.insert(wk.load(write("k.mir", BEFORE_PASS), "gfx942"), "llvm-22")
    assert wk.check(run).findings[["rule", "line", "input_line"]].values.tolist() == [["fence", 6, 6]]
    assert wk.check(run, policy="safe").safe


def test_assumptions_stand_beside_the_verdict(write):
    result = wk.check(wk.load(write("good.s", GOOD)).replace(assumptions=("quiet-barriers",)))
    assert result.summary.startswith("safe, assuming quiet-barriers")
    assert list(result.functions.assumptions) == ["quiet-barriers"]


def test_one_unreadable_file_does_not_lose_the_others(write, command):
    write("a.s", BAD), write("b.s", UNKNOWN), write("c.s", GOOD)
    result = wk.check(".")
    assert result.functions[["file", "mcpu", "safe"]].values.tolist() == [
        ["./a.s", "gfx942", False],
        ["./c.s", "gfx942", True],
    ]
    assert result.failures[["file", "line"]].values.tolist() == [["./b.s", 5]]
    assert not wk.check(["b.s", "c.s"]).safe
    status, out, err = command(".")
    assert (status, out.split(": ")[0]) == (2, "./a.s:4")
    assert "./b.s:5" in err


def test_text_reads_like_a_compilers(write, command):
    status, out, err = command(write("bad.s", BAD))
    assert status == 1
    assert out.splitlines() == [
        "bad.s:4: error: v_mov_b32 reads v1 while global_load_dword on line 3 may still write it;"
        " it needs `s_waitcnt vmcnt(0)` [register-raw]",
        "    v_mov_b32 v0, v1",
        "bad.s:3: note: issued here, used in k; path: 3 -> 4",
        "    global_load_dword v1, v[2:3], off",
    ]
    assert "not checked: " in err
    assert command(write("good.s", GOOD))[:2] == (0, "")


def test_a_finding_in_a_macro_names_the_users_line_and_shows_the_instruction(write, tool):
    tool("llvm-mc-22")
    macro = ".macro copy to, from\n  v_mov_b32 \\to, \\from\n.endm\n"
    first, excerpt, *_ = wk.check(write("k.s", macro + BAD.replace("v_mov_b32", "copy"))).text.splitlines()
    assert first.startswith("k.s:7: error: ")
    assert excerpt.split()[:3] == ["v_mov_b32_e32", "v0,", "v1"]


def test_a_warning_alone_is_not_proved(write, command):
    status, out, _ = command(write("k.s", TARGET + "ds_write_b32 v9, v1\ns_barrier\ns_endpgm\n"))
    assert (status, out.split(": ")[1]) == (3, "warning")


def test_an_unknown_instruction_is_never_a_clean_verdict(write, command):
    assert command(write("k.s", UNKNOWN))[0] == 2
    status, _, err = command("k.s", "--allow-unknown")
    assert (status, err.splitlines()[-1].split(":")[0]) == (3, "not proved")


def test_mir_from_before_the_pass_gets_a_hint(write, command):
    status, _, err = command(write("k.mir", BEFORE_PASS), "--mcpu=gfx942")
    assert status == 1
    assert "--policy" in err
    assert command("k.mir", "--mcpu=gfx942", "--policy=safe")[0] == 0


def test_with_a_policy_the_text_counts_lines_in_the_users_file(write, command):
    _, out, _ = command(write("k.mir", BEFORE_PASS), "--mcpu=gfx942", "--policy=llvm-22")
    assert out.startswith("k.mir:6: error: BUFFER_WBL2 on line 4 may still be in flight at the fence of input line 5")


def test_tables(write, command):
    status, out, _ = command(write("bad.s", BAD), "--format=json")
    assert (status, json.loads(out)[0]["path"]) == (1, [3, 4])
    assert command("bad.s", "--table=functions", "--format=csv")[1].splitlines()[1] == "k,unsafe,False,1,0,"


def test_the_command_needs_no_pandas(write):
    script = "import sys; from waitkit.cli.main import main; main(['check', 'bad.s']); print('pandas' in sys.modules)"
    write("bad.s", BAD)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=60)
    assert done.stdout.splitlines()[-1] == "False"


def test_a_line_of_generated_code_is_not_given_as_a_line_of_the_file(write, command, tool):
    tool("llc-22")
    body = 'call void asm sideeffect "ds_read_b32 v0, v1\\0Av_mov_b32 v2, v0", ""()\nret void'
    _, out, _ = command(write("k.ll", f"define amdgpu_kernel void @k() {{\n{body}\n}}\n"), "--mcpu=gfx942")
    assert re.findall(r"(?m)^k\.ll: at line \d+ of llc's output: (\w+): ", out) == ["error", "note"]


def test_a_check_of_assembly_loads_neither_the_gate_nor_the_mir_reader(tmp_path):
    (tmp_path / "bad.s").write_text("global_load_dword v0, v[2:3], off\nv_mov_b32 v1, v0\ns_endpgm\n")
    call = "main(['check', 'bad.s', '--mcpu', 'gfx942', '-o', 'findings.txt'])"
    script = f"import sys; from waitkit.cli.main import main; {call}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout.split()
    assert "waitkit.checking.solver" in loaded
    unneeded = ("studies.gate.judge", "studies.gate.baseline_file", "studies.diff", "formats.mir.syntax")
    assert not {f"waitkit.{name}" for name in unneeded} & set(loaded)
