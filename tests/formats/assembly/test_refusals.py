"""Labels and registers that an assembler would refuse."""

import pytest

import waitkit as wk
from waitkit.formats.assembly.reader import NeedsAssembler, read_assembly


@pytest.mark.parametrize("label", [".La", "k", '"a b"'])
def test_a_label_that_is_defined_twice(label):
    with pytest.raises(wk.WaitkitError, match=r":4: the label .* is defined more than once, first on line 1"):
        wk.loads(f"{label}:\ns_endpgm\nj:\n{label}:\ns_endpgm\n", "gfx942")


@pytest.mark.parametrize("label", ["1", "0000000000000000 <k>", "k(int)"])
def test_numbers_and_the_names_that_tools_print_may_recur(label):
    assert wk.check(wk.loads(f"{label}:\ns_endpgm\n{label}:\ns_endpgm\n", "gfx942")).safe


@pytest.mark.parametrize(
    ("mcpu", "instruction", "last", "beyond"),
    [
        ("gfx700", "s_mov_b32 s0, {}", "s103", "s104"),
        ("gfx942", "s_mov_b32 {}, s0", "s101", "s102"),
        ("gfx1030", "s_mov_b32 s0, {}", "s105", "s106"),
        ("gfx803", "s_mov_b32 s0, {}", "ttmp11", "ttmp12"),
        ("gfx942", "v_mov_b32 v0, {}", "v255", "v256"),
        ("gfx1201", "global_load_b64 {}, v[0:1], off", "v[254:255]", "v[255:256]"),
        ("gfx900", "global_load_dword {}, v[0:1], off", "v0", "a0"),
    ],
)
def test_a_register_beyond_the_processors_file(mcpu, instruction, last, beyond):
    assert wk.check(wk.loads(f"{instruction.format(last)}\ns_endpgm\n", mcpu)).safe
    with pytest.raises(wk.WaitkitError, match=f":1: {mcpu} has no register"):
        wk.loads(f"{instruction.format(beyond)}\ns_endpgm\n", mcpu)


def test_an_indented_instruction_is_never_taken_for_a_demangled_label():
    with pytest.raises(NeedsAssembler, match="is no register, number or modifier"):
        read_assembly("s_nop 0\n\tglobal_load_dword v0, v[2:3], off(int):\ns_endpgm\n", "k.s", "gfx942")
    program = read_assembly("size_t f(int):\n\ts_endpgm\n", "k.s", "gfx942")
    assert [function.name for function in program.functions] == ["size_t f(int)"]
