"""Each reader of debug information, and the line tables of what waitkit compiles."""

import json
import pickle
import subprocess

import pytest

import waitkit as wk
from tests.campaigns import source_lines as campaign
from waitkit.formats.debug_info import lazy
from waitkit.program.source_lines import SourceLine

KERNEL = """\
#include "library.h"
static float twice(global float *p, int i) {
  return fetch(p, i) * 2;
}
kernel void k(global float *p, global float *out) {
  int i = __builtin_amdgcn_workitem_id_x();
  float x = twice(p, i);
  if (x > 0) x += fetch(out, i + 64);
  out[i] = x;
}
"""

IR = """\
define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %n) { ; a "comment"
  %x = load volatile i32,
         ptr addrspace(1) %p ; on two lines
  switch i32 %x, label %"the.end" [
    i32 1, label %one
  ]
one:
  store volatile i32 %n, ptr addrspace(1) %p
  br label %"the.end"
"the.end":
  ret void
}
"""


def lines(program, families=None):
    (sources,) = campaign.located(program, families).values()
    return [source and source.brief for source in sources]


@pytest.fixture
def opencl(tmp_path):
    (tmp_path / "library.h").write_text("static float fetch(global float *p, int i) { return p[i]; }\n")
    (tmp_path / "ké.cl").write_text(KERNEL)
    return tmp_path / "ké.cl"


def test_loc_is_followed_out_to_the_innermost_frame_in_the_kernels_file():
    program = wk.loads(
        """\
        .file 1 "/src" "k.py"
        .file 2 "/lib" "standard.py"
        .loc 1 5 0
        v_mov_b32 v0, 0
        v_mov_b32 v1, 0
        .loc 2 300 1 ; standard.py:300:1 @[ k.py:2:1 @[ k.py:7:3 ] ]
        v_mov_b32 v2, 0
        .loc 2 0 1
        v_mov_b32 v3, 0
        .loc 9 4 1
        s_endpgm
        """,
        "gfx942",
    )
    assert lines(program) == ["k.py:5", "k.py:5", "k.py:2", None, None]
    assert pickle.loads(pickle.dumps(program)).source_map.source(4) == SourceLine("/src/k.py", 5)


def test_a_loc_ends_with_its_function():
    body = ".globl {0}\n.type {0},@function\n{0}:\n{1}s_endpgm\n"
    program = wk.loads('.file 1 "k.c"\n' + body.format("a", ".loc 1 3\n") + body.format("b", ""), "gfx942")
    assert campaign.located(program) == {"a": [SourceLine("k.c", 3)], "b": [None]}


def test_insert_and_a_clean_check_read_no_debug_information(corpus, monkeypatch):
    monkeypatch.setattr(lazy, "_read_text", lambda *_: pytest.fail("it was read"))
    assert wk.insert(next(corpus("llvm24git").glob("tt_*.before.mir"))).text
    assert wk.check(wk.loads('.file 1 "k.c"\n.loc 1 3\ns_endpgm\n', "gfx942")).findings.empty


def test_the_waits_of_a_triton_listing_name_the_line_of_their_producer(corpus):
    counts = campaign.listing_against_text(min(corpus("asm").glob("tt_*.triton.s")))
    assert counts["right"] and not counts["wrong"]


@pytest.mark.parametrize("dwarf", [4, 5])
def test_listing_object_and_mir_agree(tool, opencl, tmp_path, dwarf):
    options = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-O2", "-g", f"-gdwarf-{dwarf}"]
    subprocess.run([tool("clang-22"), *options, "-S", "-emit-llvm", opencl, "-o", tmp_path / "k.ll"], check=True)
    for program in campaign.forms(tmp_path / "k.ll", "gfx942", tmp_path, tool("llc-22")):
        sources = campaign.located(program, ["global"])["k"]
        assert sources == [SourceLine(str(opencl), line) for line in (3, 8, 9)], program.path


def test_damaged_dwarf_gives_no_lines_and_the_same_verdict(tool, tmp_path):
    text = ".text\nk:\ns_endpgm\n.section .debug_line\n.long 99, 5\n.section .debug_info\n.long 99, 7, 7\n"
    command = [tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", "-o", tmp_path / "k.o"]
    subprocess.run(command, input=text, text=True, check=True)
    assert lines(wk.load(tmp_path / "k.o")) == [None]
    assert wk.check(tmp_path / "k.o").safe


def test_opencl_has_line_tables_and_the_same_code(tool, opencl):
    tool("clang-22")
    program = wk.load(opencl, "gfx942")
    assert campaign.located(program, ["global"])["k"] == [SourceLine(str(opencl), line) for line in (3, 8, 9)]
    located, plain = (campaign.code(opencl, "gfx942", has_line_tables=choice) for choice in (True, False))
    assert located == (plain[0], True)


def test_ir_is_located_at_its_own_lines(tool, tmp_path):
    tool("llc-22")
    (path := tmp_path / "k.ll").write_text(IR)
    assert lines(wk.load(path, "gfx942"), ["global"]) == ["k.ll:2", "k.ll:8"]
    located, plain = (campaign.code(path, "gfx942", has_line_tables=choice) for choice in (True, False))
    assert (located, plain[1]) == ((plain[0], True), False)


def test_a_trace_has_its_source_column(tmp_path):
    rows = [
        ("global_load_dword v0, v[2:3], off", "/lib/a.h:9 -> /src/k.hip:4 -> /src/k.hip:20", 0, 4),
        ("s_waitcnt vmcnt(0)", "/src/k.hip:21", 8, 500),
        ("v_mov_b32_e32 v1, v0", "/src/k.hip:?", 12, 4),
        ("s_endpgm", "", 16, 4),
    ]
    code = [[text, 0, 0, source, 1, address, 1, latency, 0, 0] for text, source, address, latency in rows]
    (path := tmp_path / "code.json").write_text(json.dumps({"code": code}))
    assert lines(wk.load(path, "gfx942")) == ["k.hip:4", "k.hip:21", None, None]
    result = wk.cycles(path, "gfx942")
    assert result.sources.loc[0, ["source_line", "measured_stall_cycles"]].tolist() == [21, 500]
    assert result.waits["producer_source_line"].tolist() == [4]


@pytest.mark.parametrize(
    ("file", "loc", "expected"),
    [
        ("1", ".loc 1 0x10", "a.py:16"),
        ("0x1", ".loc 0b1 010 3", "a.py:8"),
        ("010", ".loc 8 12UL", "a.py:12"),
        ("1", ".Ltmp0: .LOC 1 /* line */ 'a'", "a.py:97"),
        ("1", ".loc 1", None),
        ("1", ".loc 1 0x" + "f" * 20, None),
    ],
)
def test_numbers_in_directives_are_read_as_the_assembler_reads_them(file, loc, expected):
    text = f'.file {file} "a.py"\n.loc {file} 5\nv_mov_b32 v0, 0\n{loc}\ns_endpgm\n'
    assert lines(wk.loads(text, "gfx942")) == ["a.py:5", expected]
