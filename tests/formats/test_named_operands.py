"""Named operands and modifiers are the same whether an instruction was read from MIR or from assembly."""

import re
import subprocess

import pytest

import waitkit as wk
from tests.conftest import HAS_WHOLE_CORPUS
from waitkit.formats.assembly.decoder import Decoder
from waitkit.formats.assembly.reader import read_assembly
from waitkit.formats.mir.reader import read_mir
from waitkit.isa import registers
from waitkit.isa.processors import target


def names(instruction):
    """Registers are whole, since MIR narrows them only with true16. The two formats spell constants differently."""
    named = {
        name: registers.name(registers.widened(operand.units) & ~registers.NULL)
        for name, operand in instruction.named.items()
    }
    named.pop("regmask", None)
    return tuple(sorted(named.items())), tuple(sorted(instruction.modifiers.items()))


def named(text, mcpu):
    instruction = Decoder(target(mcpu))[text]
    return {name: operand.text for name, operand in instruction.named.items()}, instruction.modifiers


@pytest.mark.parametrize(
    ("mcpu", "text", "operands", "modifiers"),
    [
        (
            "gfx942",
            "global_load_dword v0, v1, s[2:3] offset:-8 sc1 nt",
            "vdst=v0 vaddr=v1 saddr=s[2:3]",
            {"offset": -8, "sc1": 1, "nt": 1},
        ),
        ("gfx1030", "BUFFER_STORE_DWORD v0, off, s[0:3], 0 GLC slc", "vdata=v0 srsrc=s[0:3]", {"glc": 1, "slc": 1}),
        (
            "gfx1201",
            "flat_store_b32 v[0:1], v2 th:TH_STORE_NT_HT scope:SCOPE_DEV",
            "vaddr=v[0:1] vdata=v2",
            {"th": 6, "scope": 2},
        ),
        ("gfx942", "ds_write2_b32 v0, v1, v2 offset1:010", "addr=v0 data0=v1 data1=v2", {"offset1": 8}),
        ("gfx942", "s_load_dword s0, s[2:3], 0x10", "sdst=s0 sbase=s[2:3]", {"offset": 16}),
        (
            "gfx942",
            "v_fmac_f32 v0, -v1, |v2| mul:4",
            "vdst=v0 src0=-v1 src1=|v2| src2=v0",
            {"neg": 1, "abs": 2, "omod": 2},
        ),
        ("gfx942", "v_mov_b32 v0, v1 row_shr:1", "vdst=v0 src0=v1", {"dpp": 1}),
        ("gfx942", "v_accvgpr_read_b32 v0, a16", "vdst=v0 src0=a16", {}),
    ],
)
def test_assembly_has_names(mcpu, text, operands, modifiers):
    assert named(text, mcpu) == (dict(pair.split("=") for pair in operands.split()), modifiers)


def test_a_replaced_instruction_has_its_own_names_and_registers():
    decoder = Decoder(target("gfx942"))
    first, second = decoder["ds_read_b32 v0, v1 offset:4"], decoder["ds_read_b32 v2, v3"]
    assert first.named["addr"].text == "v1"
    replaced = first.replace(operands=second.operands)
    assert (replaced.named["addr"].text, replaced.modifiers, replaced.writes) == ("v3", {"offset": 4}, second.writes)


# Later passes change the first two. For the others gfx90a's assembly leaves out cache bits or an unused register.
_DIFFERENT = re.compile(r"S_AND_B|L?DS_PARAM_LOAD|BUFFER_WBL2|DS_GWS")
_COMPILED_DIFFERENTLY = ("calls.", "opt_none.")


def test_mir_and_its_assembly_have_the_same_names(corpus):
    compared = 0
    for path in sorted(corpus("llvm22").glob("*.after.mir")):
        stem = path.name.removesuffix(".after.mir")
        if path.stat().st_size > 120_000 or stem.startswith(_COMPILED_DIFFERENTLY):
            continue
        assembly = read_assembly((corpus("asm") / f"{stem}.s").read_text(), stem)
        found = set(map(names, distinct_instructions(assembly)))
        for instruction in distinct_instructions(read_mir(path.read_text(), stem, assembly.mcpu, "")):
            name, family, traits, _ = instruction.opcode
            if family != "generic" and "meta" not in traits and not _DIFFERENT.match(name):
                compared += 1
                assert names(instruction) in found, f"{stem}: {instruction.text}"
    assert compared > (30_000 if HAS_WHOLE_CORPUS else 3_000)


def distinct_instructions(program):
    return {instruction for function in program.functions for _, _, instruction in function.walk()}


_CALLS = """.type callee,@function
callee:
s_waitcnt 0
s_setpc_b64 s[30:31]
.type caller,@function
caller:
s_getpc_b64 s[4:5]
s_add_u32 s4, s4, callee@rel32@lo+4
s_addc_u32 s5, s5, callee@rel32@hi+12
s_swappc_b64 s[30:31], s[4:5]
s_endpgm
"""


def test_a_call_keeps_its_target_in_a_listing_and_in_its_code_object(tool, tmp_path):
    listing, unlinked, linked = tmp_path / "k.s", tmp_path / "k.o", tmp_path / "k.hsaco"
    listing.write_text(_CALLS)
    assemble = [tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"]
    subprocess.run([*assemble, listing, "-o", unlinked], check=True, timeout=60)
    subprocess.run([tool("ld.lld-22"), "-shared", unlinked, "-o", linked], check=True, timeout=60)
    for path in (listing, linked):
        program = wk.load(path, mcpu="gfx942")
        assert program.function("caller").calls.popitem()[1] == "callee"
        assert not any(row["not_costed"] for row in wk.cycles(program).rows("functions"))
