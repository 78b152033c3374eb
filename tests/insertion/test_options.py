"""Every value of every option changes some output, and options are all that the engine knows of versions."""

import ast
import re
from pathlib import Path

import pytest

import waitkit as wk
from tests.insertion.tight.cases import SPARING_CASES
from tests.oracle.cases import case
from waitkit.formats.mir.reader import read_mir
from waitkit.insertion.policy.options import all_options
from waitkit.insertion.policy.patches import PATCHES

_SCOPED_DMA = """gfx942
    dma :: (load %ir.g0, addrspace 1), (store %ir.l0, !alias.scope !14, !noalias !16, addrspace 3)
    ds_read v0 :: (load %ir.l1, !alias.scope !15, !noalias !17, addrspace 3)
"""

# For each option that no patch sets, code on which each two of its values differ in at least one case.
_CASES = {
    "barrier": ["gfx900\nload v0\nds_write v1\nS_BARRIER", "gfx942\nload v0\nds_write v1\nS_BARRIER"],
    "fence": ["gfx1030\nload v0\nS_WAITCNT_soft vmcnt(0) lgkmcnt(0)\nS_BARRIER"],
    "expert_mode": ["gfx1201\nwrite v0", 'gfx1201 "amdgpu-expert-scheduling-mode"="true"\nwrite v0'],
    "precise_memory": ["gfx900\nload v0", "gfx900 +precise-memory\nload v0"],
    "force_zero": ["gfx900\nwrite v0"],
    "force_zero_loads": ["gfx900\nload v0\nload v1\nread v0"],
    "preheader_flush": ["gfx900\nload v0\nbb.1:\nstore v0\nbranch %bb.1\nbb.2:"],
    "alias_analysis": [_SCOPED_DMA],
    "lds_dma_alias": [_SCOPED_DMA, _SCOPED_DMA.replace(", !alias.scope !14, !noalias !16", "")],
    "entry_wait": ["gfx900 function\nSI_RETURN"],
    "release_vgprs": ["gfx1100\nglobal_store v0", "gfx1100\nglobal_store v100"],
    "immediates": ["gfx900\nload v0\nread v0"],
    "restart_visits": ["gfx900\nbb.1:\nS_WAITCNT_soft lgkmcnt(0)\nds_write v0\nbranch %bb.1\nbb.2:"],
    "wide_matrices_mix": [
        'gfx1250 "amdgpu-expert-scheduling-mode"="true"\n'
        "v[8:15] = V_WMMA_F32_16X16X32_F16_w32_twoaddr v[40:47], v[48:55], 8, v[8:15], 0, 0, 0, 0, implicit $exec\n"
        "write v0\nds_write v8"
    ],
    "xcnt_needs_xnack": ["gfx1250 -xnack\nglobal_store v0\nwrite v0"],
    "store_waits_for_writeback": ["gfx1201\nGLOBAL_WB 16, implicit $exec\nglobal_store v0"],
    "flush_names_idle_counters": [
        "gfx900\nload v0\nS_WAITCNT lgkmcnt(0)\nS_BRANCH %bb.1\nbb.1:\nstore v0\nbranch %bb.1\nbb.2:"
    ],
    "close_rare_gaps": ["gfx900\nflat_load v0\nload v1\nS_WAITCNT vmcnt(1) lgkmcnt(0)\nS_NOP 0\nread v0"],
    **{option: [text] for option, text in SPARING_CASES.items()},
    "f64_add_is_dp": [
        """gfx1201 "amdgpu-expert-scheduling-mode"="true"
        write v0
        v[2:3] = V_ADD_F64_pseudo_e32 v[4:5], v[6:7], implicit $mode, implicit $exec
        ds_write v0
        """
    ],
}

# tests/insertion/test_patches.py shows this one in the instruction table.
_LEAVES_THE_TEXT = "marks_are_meta"
_PATCH_OF = {name: patch for patch in PATCHES.values() for name in patch.sets}


@pytest.mark.parametrize("option", [o for o in all_options() if o.name != _LEAVES_THE_TEXT], ids=lambda o: o.name)
def test_each_value_of_an_option_gives_its_own_output(option):
    if patch := _PATCH_OF.get(option.name):
        base = wk.policy("llvm-22").with_patch(patch.number)
        if patch.hidden_by:
            base = base.without_patch(patch.number)
        programs = [wk.sample(patch.sample)]
    elif option.name == "lds_waits":
        base, programs = wk.policy("llvm-22"), [wk.sample("double-buffer.bad")]
    else:
        base, programs = wk.policy("llvm-22"), [read_mir(case(text).mir, "case.mir") for text in _CASES[option.name]]
    policies = [base.with_options(**{option.name: value}) for value in option.values]
    outputs = {tuple(wk.insert(program, policy).text for program in programs) for policy in policies}
    assert len(outputs) == len(option.values)


def _names_of_chips_and_versions(source):
    """In the conditions of a module: chip names, preset names, patch numbers, and the attributes that hold them.

    Whether two inputs are for the same processor is no question about a chip.
    """
    source = re.sub(r"[\w.]*\bmcpu [!=]= [\w.]*\bmcpu\b", "is_same", source)
    conditions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Compare | ast.BoolOp)]
    conditions += [node.test for node in ast.walk(ast.parse(source)) if isinstance(node, ast.If | ast.IfExp)]
    telltale = re.compile(r"gfx\d\w*|llvm-\d\w*|\.(?:mcpu|generation|preset|has_patch)\b|\b[12]\d{5}\b")
    return {name for condition in conditions for name in telltale.findall(ast.unparse(condition))}


@pytest.mark.parametrize("engine", ["insertion", "checking", "timing"])
def test_no_engine_asks_about_a_chip_or_a_version(engine):
    about_policies = {"policy", "policy_file", "presets", "patches", "catalogue"}
    modules = [path for path in (Path(wk.__file__).parent / engine).rglob("*.py") if path.stem not in about_policies]
    assert len(modules) > 10
    assert {path.name: names for path in modules if (names := _names_of_chips_and_versions(path.read_text()))} == {}
    assert _names_of_chips_and_versions("if target.mcpu == 'gfx942': pass") == {".mcpu", "gfx942"}
    assert _names_of_chips_and_versions("if target.mcpu == CHIP: pass") == {".mcpu"}
    assert not _names_of_chips_and_versions("if old.target.mcpu != new.target.mcpu: pass")
