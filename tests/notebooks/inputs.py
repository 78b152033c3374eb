"""Small and unlike kernels, for a notebook's line `program =`."""

import json
import tempfile
from pathlib import Path

import waitkit as wk

NO_WAIT = "bb.0:\n  $vgpr0 = V_MOV_B32_e32 0, implicit $exec\n  S_ENDPGM 0\n"

# The second function is the unsafe one, and Markdown would make its name bold. The comments part lines from indices.
SNIPPET = """\
.type sound,@function
sound:
  s_endpgm
.type __late__,@function
__late__:
  global_load_dword v1, v[8:9], off
.Lloop:
  ; the load is for the next trip
  global_load_dword v0, v[8:9], off offset:4
  s_barrier
  v_add_f32 v2, v1, v2
  s_cbranch_scc1 .Lloop
  v_add_f32 v2, v0, v2
  s_endpgm
"""

TRACED = [  # the instruction, its address and its cycles, summed over eight waves
    ("global_load_dword v1, v0, s[0:1]", 0, 32),
    ("s_waitcnt vmcnt(0)", 8, 4800),
    ("v_mov_b32_e32 v2, v1", 12, 32),
    ("s_endpgm", 16, 32),
]


def write_trace(path):
    rows = [[text, 0, row, "", 1, address, 8, cycles, 0, 0] for row, (text, address, cycles) in enumerate(TRACED)]
    header = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle"
    path.write_text(json.dumps({"code": rows, "header": header, "version": "3.0.0"}))
    return path


def _trace():
    with tempfile.TemporaryDirectory() as folder:
        return wk.load(write_trace(Path(folder, "code.json")), "gfx942")


INPUTS = {
    "safe": lambda: wk.sample("matmul-small", "gfx942"),
    "register-hazard": lambda: wk.sample("flat-partial-count.bad"),
    "lds-race": lambda: wk.sample("lds-dma-then-read.bad"),
    "no-wait": lambda: wk.loads(NO_WAIT, "gfx1201"),
    "snippet": lambda: wk.loads(SNIPPET, "gfx90a", "+tgsplit"),
    "trace": _trace,
}


def program_named(name):
    """One of `INPUTS`, or a sample as `NAME` or `NAME GFX`."""
    return INPUTS[name]() if name in INPUTS else wk.sample(*name.split())
