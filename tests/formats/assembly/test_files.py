"""Whole texts: functions, blocks, targets, and files as people save them."""

import random

import pytest

import waitkit as wk
from waitkit.formats.assembly.reader import NeedsAssembler, read_assembly, read_rows
from waitkit.isa import registers
from waitkit.isa.processors import target
from waitkit.program.model import Resources
from waitkit.support.errors import WaitkitError

KERNEL = """\
	.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"
	.text
	.globl	k                               ; -- Begin function k
	.type	k,@function
k:                                      ; @k
; %bb.0:
	s_load_dwordx2 s[0:1], s[4:5], 0x0
.LBB0_1:
	s_waitcnt lgkmcnt(0)
	global_load_dword v1, v0, s[0:1] glc
	s_cbranch_scc1 .LBB0_1
; %bb.2:
	s_endpgm
	.section	.rodata,"a",@progbits
	.amdhsa_kernel k
		.amdhsa_group_segment_fixed_size 512
		.amdhsa_wavefront_size32 0
		.amdhsa_workgroup_processor_mode 0
		.amdhsa_next_free_vgpr 24
	.end_amdhsa_kernel
	.long 7
	.text
.Lfunc_end0:
	.size	k, .Lfunc_end0-k
	.set k.num_vgpr, 2
	.p2alignl 6, 3214868480
	.fill 48, 4, 3214868480
	.amdgpu_metadata
---
amdhsa.kernels:
  - .args:
      - .name:           pointer
        .size:           8
    .max_flat_workgroup_size: 256
    .name:           k
    .reqd_workgroup_size:
      - 16
      - 4
      - 1
amdhsa.target:   amdgcn-amd-amdhsa--gfx1030
...
	.end_amdgpu_metadata
"""


def read(text, mcpu="gfx942", *arguments, **options):
    return read_assembly(text, "k.s", mcpu, *arguments, **options)


def successors(function):
    return [list(block.successors) for block in function.blocks]


def opcodes(function):
    return [instruction.opcode.name for _, _, instruction in function.walk()]


def summary(program):
    return [
        (
            f.is_kernel,
            f.resources,
            f.target,
            successors(f),
            [(i.opcode, i.reads, i.writes, i.wait) for *_, i in f.walk()],
        )
        for f in program.functions
    ]


def test_a_compiled_kernel():
    (kernel,) = read(KERNEL, None).functions
    assert [(block.name, block.line, list(block.lines)) for block in kernel.blocks] == [
        ("k", 5, [7]),
        (".LBB0_1", 8, [9, 10, 11]),
        ("bb.2", 12, [13]),
    ]
    assert successors(kernel) == [[1], [1, 2], []]
    assert kernel.resources == Resources(workgroup_size=64, lds_bytes=512, vgprs=24, workgroup_shape=(16, 4, 1))
    assert (kernel.is_kernel, kernel.target.mcpu, kernel.target.wave_size) == (True, "gfx1030", 64)
    assert kernel.target.has("cumode")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n\n" + text.rstrip(),
        lambda text: text.replace("glc", "glc // größer; /* não"),
        lambda text: text.replace(" glc", " /* ; */ glc # a = b:"),
        lambda text: text.replace("\ts_endpgm", "/* s_branch k\n */ s_endpgm"),
        lambda text: text.replace(".LBB0_1:\n", ".LBB0_1: "),
        lambda text: text.replace(".LBB0_1:", "1:").replace(".LBB0_1", "1b"),
        lambda text: text.replace(" .LBB0_1", " 65532"),
        lambda text: text.replace(" .LBB0_1", " -4"),
        lambda text: (
            text[: text.index("\t.amdgpu_m")].upper() + text[text.index("\t.amdgpu_m") :].replace(" k\n", " K\n")
        ),
        lambda text: f"```asm\n{text}```\n",
    ],
)
def test_files_as_people_save_them(save):
    program = read(save(KERNEL), None)
    assert summary(program) == summary(read(KERNEL, None))
    editable = program.listing or program
    assert summary(read(editable.text, None)) == summary(program)
    for _, line, instruction in editable.functions[0].walk():
        assert instruction.text.split()[0] in editable.lines[line - 1].lower().split()[0]


def test_a_listing_gives_labels_their_own_lines():
    listing = read("top: s_nop 0 ; first\ns_cbranch_scc0 1\ns_nop 1\ns_branch top\n").listing
    assert listing.text == "top:\n\ts_nop 0 ; first\n\ts_cbranch_scc0 .Lblock0_2\ns_nop 1\n.Lblock0_2:\ns_branch top\n"
    assert list(listing.source_map.origins) == [0, 0, 1, 2, 3, 0, 4, 5]


def test_compiler_explorer():
    text = """\
scale(float*, int):                     # @scale(float*, int)
        s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
        s_setpc_b64 s[30:31]
void run<float, 2>(float*):
        s_getpc_b64 s[4:5]
        s_add_u32 s4, s4, scale(float*, int)@rel32@lo+4
        s_addc_u32 s5, s5, scale(float*, int)@rel32@hi+12
        s_swappc_b64 s[30:31], s[4:5]
        s_endpgm
__hip_cuid_1f:
        .byte   0
"""
    functions = [(f.name, f.is_kernel, f.has_calls) for f in read(text).functions]
    assert functions == [("scale(float*, int)", False, False), ("void run<float, 2>(float*)", True, True)]


def test_a_name_that_a_branch_crosses_starts_no_function():
    (function,) = read("k:\ns_branch last\nunused:\ns_nop 0\nlast:\ns_endpgm\n").functions
    assert successors(function) == [[2], [2], []]


@pytest.mark.parametrize(
    ("ending", "opcode"),
    [
        ("s_setpc_b64 s[30:31]", "S_SETPC_B64_return"),
        ("s_setpc_b64 s[4:5]", "S_SETPC_B64"),
        (
            "s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, g@rel32@lo+4\ns_addc_u32 s5, s5, g@rel32@hi+12\ns_setpc_b64 s[4:5]",
            "SI_TCRETURN",
        ),
        (
            "s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, g@gotpcrel32@lo+4\ns_addc_u32 s5, s5, g@gotpcrel32@hi+12\n"
            "s_load_dwordx2 s[16:17], s[4:5], 0x0\ns_waitcnt lgkmcnt(0)\ns_setpc_b64 s[16:17]",
            "SI_TCRETURN",
        ),
        ("s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, s6\ns_addc_u32 s5, s5, 0\ns_setpc_b64 s[4:5]", "S_SETPC_B64"),
        (
            ".La: s_getpc_b64 s[4:5]\n.Lb: s_add_u32 s4, s4, .La-.Lb\ns_add_u32 s4, s4, s6\ns_setpc_b64 s[4:5]",
            "S_SETPC_B64",
        ),
        ("s_call_b64 s[30:31], f", "SI_CALL"),
    ],
)
def test_jumps(ending, opcode):
    assert opcodes(read(f"f:\ns_nop 0\n{ending}\n").functions[0])[-1] == opcode


def test_tensiles_long_branch_in_either_direction():
    text = """k:
    s_getpc_b64 s[4:5]
    s_add_i32 s6, 0x28, 4
    s_cmp_ge_i32 s6, 0
    s_cbranch_scc1 positive
    s_abs_i32 s6, s6
    s_sub_u32 s4, s4, s6
    s_subb_u32 s5, s5, 0
    s_setpc_b64 s[4:5]
    positive:
    s_add_u32 s4, s4, s6
    s_addc_u32 s5, s5, 0
    s_setpc_b64 s[4:5]
    s_nop 0
    s_endpgm"""
    assert successors(read(text).functions[0]) == [[2, 1], [4], [4], [4], []]


def test_wave_size_of_a_snippet():
    assert read("v_cmp_eq_u32 vcc, v0, v1", "gfx1100").functions[0].target.wave_size == 64
    assert read("s_and_saveexec_b64 s[0:1], s[2:3]", "gfx1100").functions[0].target.wave_size == 64
    assert read("v_cmp_eq_u64 vcc_lo, s[0:1], v[2:3]", "gfx1100").functions[0].target.wave_size == 32
    assert read("s_nop 0", "gfx1100", "+wavefrontsize64").functions[0].target.wave_size == 64


def test_a_function_has_the_wave_size_of_the_kernels():
    function = read(".type f,@function\nf:\ns_setpc_b64 s[30:31]\n" + KERNEL, None).function("f")
    assert (function.is_kernel, function.target.wave_size) == (False, 64)


def test_vgpr_banks_follow_the_paths():
    text = "s_set_vgpr_msb 0x40\ns_cbranch_scc0 1f\n{}\n1: v_mov_b32 v1, v2\n"
    *_, (_, _, move) = read(text.format("s_set_vgpr_msb 0x44"), "gfx1250").functions[0].walk()
    assert (registers.name(move.results), registers.name(move.sources)) == ("v257", "v2")
    with pytest.raises(WaitkitError, match=r"k\.s:4: paths with different s_set_vgpr_msb"):
        read(text.format("s_set_vgpr_msb 0"), "gfx1250")


def test_rows_of_a_trace():
    rows = [(1, None, "k:"), (2, 0x100, "s_nop 0"), (3, 0x104, "s_cbranch_scc1 65534"), (4, 0x108, "s_endpgm")]
    (function,) = read_rows("", "code.json", [*rows, (5, 0x10C, "s_nop 0")], target("gfx942")).functions
    assert [(block.addresses, block.successors) for block in function.blocks] == [
        ([0x100, 0x104], [0, 1]),
        ([0x108], []),
    ]


def test_each_section_of_a_disassembly_has_its_own_addresses():
    section = "Disassembly of section .text.{0}:\n<{0}>:\ns_branch 0 // 00000000: 0\ns_endpgm // 00000004: 0\n"
    functions = read(section.format("f") + section.format("g")).functions
    assert [(f.name, successors(f)) for f in functions] == [("f", [[1], []]), ("g", [[1], []])]


def test_a_branch_to_a_symbol_that_the_disassembly_does_not_show():
    text = "s_cbranch_scc1 hidden // 00009000: BF850001\ns_nop 0 // 00009004: BF800000\n"
    assert successors(read(text + "<shown>:\ns_endpgm // 00009008: BF810000\n").functions[0]) == [[2, 1], [2], []]


def test_an_undecoded_word(tool):
    tool("llvm-mc-22")
    text = "\t.long 0xdeadbeef // 000000001000: DEADBEEF\n\ts_endpgm // 000000001004: BF810000\n"
    with pytest.raises(WaitkitError, match=r"k\.s:1: the disassembler could not decode"):
        read(text)
    assert opcodes(read(text, allow_unknown=True).functions[0]) == ["UNKNOWN", "S_ENDPGM"]


@pytest.mark.parametrize(
    ("text", "mcpu", "message"),
    [
        ("", None, "k.s:1: there are no instructions"),
        ("; only a remark\n", "gfx942", "no instructions"),
        ("Dear maintainers, it hangs.\n", None, "k.s:1: not an instruction"),
        ("s_nop 0\n", None, "names no processor"),
        (KERNEL, "gfx942", "k.s:1: the text is for gfx1030, which conflicts with --mcpu gfx942"),
        (KERNEL.replace("gfx1030", "gfx1039"), None, "k.s:1: unknown processor"),
        (KERNEL.replace("scc1 .LBB0_1", "scc1 .LBB0_9"), None, "k.s:11: the branch to .LBB0_9 leads to no instruction"),
        ("s_branch 7\ns_endpgm\n", "gfx942", "k.s:1: the branch to 7 leads to no instruction"),
        ("a:\na:\ns_nop 0\na:\ns_branch a", "gfx942", "k.s:2: the label a is defined more than once"),
        ("s_nop 0\n...\ns_endpgm\n", "gfx942", "k.s:2: '...' stands for code that was left out"),
        ("s_nop 0\n/* s_endpgm\n", "gfx942", r"k.s:2: this /\* comment never ends"),
        (".type k,@function\nk:\ns_nop 0\n", "gfx942", "k.s:3: k runs off its end"),
        (".globl k\n.text\nk:\ns_nop 0\n", "gfx942", "k.s:4: k runs off its end"),
    ],
)
def test_unusable_texts(text, mcpu, message):
    with pytest.raises(WaitkitError, match=message) as error:
        read(text, mcpu)
    assert not isinstance(error.value, NeedsAssembler)


def test_no_cut_of_a_compiled_file_is_read():
    for length in range(len(KERNEL) - 1):
        with pytest.raises(WaitkitError):
            read(KERNEL[:length], "gfx1030")


@pytest.mark.parametrize(
    "line",
    [
        ".macro load x",
        '.include "common.inc"',
        ".rept 4",
        ".if 1",
        ".long 0xbf8c0000",
        "v_mov_b32 v[4+1], 0",
        "v_mov_b32 v[base], 0",
        "v_mov_b32 v0, base",
        "v_mov_b32 v0, 4 * 2",
        "ds_read_b32 v0, v1 offset:base",
        "s_waitcnt vmcnt(base-1)",
        "s_branch .+8",
        "s_branch 1\nv_add_f32 v0, v1, v2\ns_nop 0",
    ],
)
def test_what_only_an_assembler_can_read(line):
    with pytest.raises(NeedsAssembler, match=r"k\.s:3: "):
        read(f".set base, 4\ns_nop 0\n{line}\ns_endpgm\n")


def test_damaged_text_is_read_or_refused():
    generator = random.Random(0)
    pieces = [*'[](),:;"@.-|\n\r\t 0', "::", "/*", "9" * 5000, "s_branch 0\n", "k:", "s_setpc_b64 ", "²"]
    for _ in range(1000):
        at = generator.randrange(len(KERNEL) // 2)
        try:
            program = read(KERNEL[:at] + generator.choice(pieces) + KERNEL[at + generator.randrange(9) :], None)
        except WaitkitError as error:
            assert error.path == "k.s"
        else:
            assert program.functions


def test_a_name_with_quotes_in_it():
    name, quoted = 'a<b>&"c"$x$', r'"a<b>&\"c\"$x$"'
    text = KERNEL.replace("\nk:", f"\n{quoted}:").replace("\tk,", f"\t{quoted},")
    (function,) = read(text.replace("_kernel k", f"_kernel {name}"), None).functions
    assert (function.name, function.resources.lds_bytes) == (name, 512)
    disassembly = read(f"<{name}>:\ns_endpgm // 00000000: BF810000\n")
    assert read(disassembly.listing.text).functions[0].name == name


def test_a_linkers_zeroes_end_a_function():
    text = "a:\ns_endpgm\nv_cndmask_b32_e32 v0, s0, v0, vcc\nb:\ns_endpgm\n"
    assert [function.name for function in wk.loads(text, "gfx942").functions] == ["a", "b"]


def test_a_paste_with_a_variable_and_demangled_names():
    call = "s_getpc_b64 s[2:3]\ns_add_u32 s2, s2, f(float*, int)@rel32@lo+4\ns_swappc_b64 s[30:31], s[2:3]\n"
    text = f"f(float*, int):\ns_setpc_b64 s[30:31]\nk():\n{call}s_endpgm\ncounter:\n.long 0 ; 0x0\n"
    result = wk.cycles(wk.loads(text, "gfx942"))
    assert list(result.functions.function) == ["f(float*, int)", "k()"]
    assert result.not_costed.empty
