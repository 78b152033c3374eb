import gzip
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

import waitkit as wk
from waitkit.formats.detection import kind_of_text
from waitkit.formats.load import load_bytes

KERNEL = wk.sample("wbl2-release.good").text


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("---\nname: k\nbody: |\n  bb.0:\n    S_ENDPGM 0\n", "mir"),
        ("$vgpr0 = V_MOV_B32_e32 0, implicit $exec", "mir"),
        ("S_WAITCNT 0\n$vgpr0 = V_MOV_B32_e32 0, implicit $exec\nS_ENDPGM 0", "mir"),
        ("GLOBAL_STORE_DWORD $vgpr2_vgpr3, $vgpr6, 0, 0, implicit $exec\nS_ENDPGM 0", "mir"),
        ("bb.0:\n  S_ENDPGM 0", "mir"),
        ("S_ENDPGM", "assembly"),
        ("$vgpr0 = DS_READ_B32 $vgpr1, 0, 0\nS_BARRIER", "mir"),
        ("; kill: def $vgpr0 killed $exec\ns_barrier", "assembly"),
        ("; the kernel is a void function\ns_endpgm", "assembly"),
        ('.include "all.inc"', "assembly"),
        ("define amdgpu_kernel void @k() {\n  ret void\n}", "ir"),
        ('kernel void k(global int *p) {\n  __asm("s_nop 0");\n}', "opencl"),
        ("kernel void k(global int *p) {\n  int s_sum = 0;\n  s_sum += 1;\n}", "opencl"),
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_content_decides(text, kind, saved):
    assert kind_of_text(saved(text).encode(), "input.txt") == kind


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"Dear reader,\nthis is prose.\n", "not MIR, AMDGPU assembly"),
        (bytes(range(256)), "binary file"),
        (gzip.compress(b"s_endpgm", mtime=0), "unpack it"),
        ("s_endpgm".encode("utf-16"), "UTF-16"),
        (b"__global__ void k() {}", "hipcc"),
        (b"\x7fELF\x02\x01", "cut short"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + b"\xff" * 8, "cut short"),
        (b'target triple = "x86_64-linux"\ndefine void @f() { ret void }', "not for an AMD GPU"),
    ],
)
def test_other_files_get_a_cause(data, cause):
    with pytest.raises(wk.WaitkitError, match=f"^input.*{cause}"):
        load_bytes(data, "input", "gfx942")


def test_mistaken_arguments():
    with pytest.raises(wk.WaitkitError, match="loads"):
        wk.load(KERNEL)
    with pytest.raises(wk.WaitkitError, match="did you mean 'defsyms'"):
        wk.loads(KERNEL, defsym={"N": 1})


def test_mir_imports_nothing_heavy():
    script = "import sys; m = sys.modules; old = {*m}; import waitkit; waitkit.sample('reduce'); print(*{*m} - old)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "waitkit.formats.mir.reader" in loaded
    assert not {"subprocess", "pandas", "elftools", "IPython", "waitkit.formats.assembly"}.intersection(loaded)


def test_triton_gives_the_launch(tmp_path):
    metadata = {"name": "k", "shared": 4096, "num_warps": 8, "warp_size": 64}
    (tmp_path / "k.amdgcn").write_text(KERNEL)
    (tmp_path / "k.json").write_text(json.dumps(metadata))
    kernel = SimpleNamespace(asm={"amdgcn": KERNEL}, metadata=SimpleNamespace(**metadata))
    for source in (kernel, tmp_path, tmp_path / "k.amdgcn"):
        assert wk.load(source).functions[0].resources[:2] == (512, 4096)
    with pytest.raises(wk.WaitkitError, match="not compiled for an AMD GPU"):
        wk.load(SimpleNamespace(asm={"ptx": ""}))


def test_a_text_bundle_gives_one_processor_and_keeps_the_rest():
    use = "\tglobal_load_ubyte v0, v[0:1], off\n\tv_mov_b32 v1, v0\n\ts_endpgm\n"
    parts = {f"hip-amdgcn-amd-amdhsa--{mcpu}": use for mcpu in ("gfx900", "gfx942")} | {"host-x86_64-": "\tretq\n"}
    mark = "# __CLANG_OFFLOAD_BUNDLE__"
    text = "".join(f"\n{mark}__START__ {name}\n{code}\n{mark}__END__ {name}\n" for name, code in parts.items())
    lines = wk.insert(wk.loads(text, "gfx942")).text.split("\n")
    assert lines.pop(10) == "\ts_waitcnt vmcnt(0)"
    assert lines == text.split("\n")
    with pytest.raises(wk.WaitkitError, match="gfx900, gfx942; choose one"):
        wk.loads(text)
