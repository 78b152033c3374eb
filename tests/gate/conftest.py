"""Short kernels, and a library of two files with a baseline."""

import pytest

import waitkit as wk
from waitkit.cli.main import main

HEAD = '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n'
WAIT = "s_waitcnt vmcnt(0)"


def load(number):
    return f"global_load_dword v{number}, v[100:101], off"


def use(number):
    return f"v_mov_b32 v99, v{number}"


def text(*lines):
    """The first of `lines` is line 2."""
    return HEAD + "".join(f"{line}\n" for line in lines) + "s_endpgm\n"


def code(*lines):
    return wk.loads(text(*lines))


@pytest.fixture
def gate(tmp_path):
    def judged(before, after):
        wk.check(code(*before), write_baseline=tmp_path / "b.json")
        return wk.check(code(*after), baseline=tmp_path / "b.json")

    return judged


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"a/k.s": [load(0), "s_nop 0", use(0)], "b/k.s": ["ds_read_b32 v0, v1", use(0)]}.items():
        (tmp_path / "lib" / name).parent.mkdir(parents=True)
        (tmp_path / "lib" / name).write_text(text(*lines))
    assert check("lib", "--write-baseline", "b.json") == 0
    return tmp_path


def check(*words):
    return main(["check", "-j", "1", *words])
