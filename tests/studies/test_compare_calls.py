"""A comparison judges each function alone, and must still come to the checker's verdict on the whole file."""

import pytest

import waitkit as wk

KERNEL_WHOSE_CALLEE_WRITES_LDS = """\
name: callee
body: |
  bb.0:
    DS_WRITE_B32_gfx9 $vgpr0, $vgpr1, 0, 0, implicit $exec
    S_SETPC_B64_return undef $sgpr30_sgpr31
...
---
name: kernel
machineFunctionInfo:
  isEntryFunction: true
body: |
  bb.0:
    $sgpr30_sgpr31 = SI_CALL undef $sgpr4_sgpr5, @callee, csr_amdgpu
    S_ENDPGM 0
"""


@pytest.mark.parametrize("policy", ["safe", "tight"])
@pytest.mark.parametrize(
    ("load", "verdict"),
    [
        (lambda: wk.sample("sgemm", "gfx942"), "safe"),  # no kernel calls its second function
        (lambda: wk.loads("---\n" + KERNEL_WHOSE_CALLEE_WRITES_LDS, "gfx942"), "not proved"),
    ],
)
def test_lds_across_calls(load, verdict, policy):
    program = load()
    compared, checked = wk.compare(program, [policy]), wk.check(program, policy=policy)
    assert compared.functions.verdict.tolist() == checked.functions.verdict.tolist() == [verdict] * 2
