"""A slice of `python -m tests.campaigns.fuzz`, and the failures that longer runs have found, reduced."""

from collections import defaultdict

import pytest

from tests.robustness.fuzzing import READERS, Case, mutant, outcome
from tests.robustness.originals import MIR

LONG = 200_000
HUNK = "+++ b/k.ll\n@@ -1,9 +1,9 @@\n"

FOUND = {
    "a counter that the processor lacks": ("mir", "GLOBAL_LOAD_ASYNC_TO_LDS_B32 $vgpr0, $vgpr2_vgpr3, 0, 0"),
    "a negative count": ("mir", "$vgpr5 = V_INTERP_P2_F32_inreg 0, $vgpr3, 0, $vgpr1, 0, $vgpr5, 0, -1"),
    "a large count": ("mir", "$vgpr5 = V_INTERP_P2_F32_inreg 0, $vgpr3, 0, $vgpr1, 0, $vgpr5, 0, 999"),
    "many halves": ("mir", "$vgpr0" + "_lo16" * 5000 + " = IMPLICIT_DEF"),
    "a long count": ("mir", "bb.0:\nS_WAITCNT .Vmcnt_" + "9" * 5000),
    "many open comments": ("mir", MIR.replace("ENDPGM 0", "ENDPGM 0" + "/* " * LONG)),
    "many open nodes": ("mir", MIR.replace("%ir.p", "%ir.p, !noalias !0") + "# " + "!0 = !{" * LONG),
    "many parameters": ("mir", MIR.replace("%p)", "()" * LONG + ")")),
    "many definitions": ("mir", MIR.replace("  attributes", "define " * LONG + "\n  attributes")),
    "a long word": ("assembly", "S_CBRANCH_SCC1 " + "!" * LONG),
    "many brackets": ("assembly", "v_mov_b32 v0, " + ")" * LONG + "x"),
    "many counts before a slip": ("assembly", "s_waitcnt " + "vmcnt(0) " * 60 + "!"),
    "only a wait": ("patch", HUNK + "-; GFX9-NEXT: s_waitcnt vmcnt(0)"),
    "many open patterns": ("patch", f"{HUNK}-; A-LABEL: {'{{' * LONG}\n-; A-NEXT: s_nop {'[[' * LONG}"),
    "a long number in a wait": ("patch", f"{HUNK}-; GFX9-NEXT: s_waitcnt vmcnt({'9' * 5000})"),
    "a long number in a heading": ("patch", HUNK.replace("9", "9" * 5000)),
}


@pytest.mark.parametrize("name", READERS)
def test_mutants_are_read_or_refused(name, tool):
    for needed in READERS[name].tools:
        tool(needed)
    seeds = defaultdict(list)
    for seed in range(40 if READERS[name].tools or name == "values" else 150):
        seeds[outcome(name, mutant(name, seed))].append(seed)
    assert seeds.keys() == {"read", "refused"}


@pytest.mark.parametrize("found", FOUND)
def test_past_failures(found):
    name, text = FOUND[found]
    assert outcome(name, Case(text.encode(), "gfx942")) in ("read", "refused")
