"""Generated code that grows in one direction. `size` counts loads; the MIR is for gfx942, from before the pass."""

_HEAD = "---\nname: {}\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n  bb.0:\n"


def _kernel(body, name="k"):
    return f"{_HEAD.format(name)}{''.join(body)}    S_ENDPGM 0\n...\n"


def _register(n):
    return 8 + n % 100


def _load(n):
    access = "implicit $exec :: (load (s32), addrspace 1)"
    return f"    $vgpr{_register(n)} = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, {access}\n"


def _store(n):
    return f"    DS_WRITE_B32_gfx9 $vgpr0, $vgpr3, {n % 100 * 4}, 0, implicit $exec :: (store (s32), addrspace 3)\n"


def _use(n):
    return f"    $vgpr2 = V_ADD_U32_e32 $vgpr2, $vgpr{_register(n)}, implicit $exec\n"


def _step(n):
    """A load, its use, and work that could hide it. One line in four is like no other."""
    work = (f"    $vgpr{120 + n % 100} = V_MOV_B32_e32 {source}, implicit $exec\n" for source in ("$vgpr3", n))
    return "".join([_load(n), _use(n), *work])


def _skippable(n, code):
    return f"    S_CBRANCH_EXECZ %bb.{2 * n + 2}, implicit $exec\n  bb.{2 * n + 1}:\n{code}  bb.{2 * n + 2}:\n"


def functions(size, each=5):
    return "".join(_kernel(map(_step, range(n, n + each)), f"k{n}") for n in range(0, size, each))


def one_block(size):
    return _kernel(map(_step, range(size)))


def blocks(size):
    return _kernel(_skippable(n, _step(n)) for n in range(size))


def loop_depth(size):
    headers = (f"  bb.{n + 1}:\n{_load(n)}" for n in range(size))
    latches = (
        f"  bb.{2 * size - n}:\n{_use(n)}    S_CBRANCH_SCC1 %bb.{n + 1}, implicit $scc\n" for n in reversed(range(size))
    )
    return _kernel([*headers, *latches, f"  bb.{2 * size + 1}:\n"])


def pending(size):
    return _kernel([*(_load(n) + _store(n) for n in range(size)), *map(_use, range(size))])


def _rows(size, in_a_row):
    return (range(first, first + in_a_row) for first in range(0, size, in_a_row))


def conditional_loads(size, in_a_row=None):
    rows = _rows(size, in_a_row or size)
    return _kernel(line for row in rows for line in (*(_skippable(n, _load(n)) for n in row), *map(_use, row)))


def conditional_loads_in_assembly(size, in_a_row):
    """`conditional_loads` with its waits."""
    lines = []
    for row in _rows(size, in_a_row):
        lines += [f"s_cbranch_execz .L{n}\nglobal_load_dword v{_register(n)}, v[0:1], off\n.L{n}:" for n in row]
        lines += ["s_waitcnt vmcnt(0)", *(f"v_add_u32 v2, v2, v{_register(n)}" for n in row)]
    return "\n".join([*lines, "s_endpgm\n"])


# The rest is assembly for gfx942. Each lane owns four bytes of a buffer in LDS, and reads those of the next wave.

_LDS_ADDRESSES = """\
v_and_b32 v0, 0x3ff, v0
v_lshlrev_b32 v1, 2, v0
v_add_u32 v2, 256, v1
s_nop 0
"""
_MEET = "s_waitcnt lgkmcnt(0)\ns_barrier\n"
_BUFFER = 1280  # bytes, for four waves and what the last reads past them


def _write(n):
    return f"ds_write_b32 v1, v0 offset:{n % 40 * _BUFFER}\n"


def _read(n):
    return f"ds_read_b32 v{_register(n)}, v2 offset:{n % 40 * _BUFFER}\n"


def lds_accesses(size):
    return "".join([_LDS_ADDRESSES, *map(_write, range(size)), _MEET, *map(_read, range(size)), "s_endpgm\n"])


def barriers(size):
    return "".join([_LDS_ADDRESSES, *(_write(n) + _MEET + _read(n) + _MEET for n in range(size)), "s_endpgm\n"])


def waves(_):
    """The same code for any number of waves, whose buffers must not overlap."""
    return "".join([_LDS_ADDRESSES, *(_write(4 * n) + _MEET + _read(4 * n) + _MEET for n in range(100)), "s_endpgm\n"])


def ring(size):
    """An unrolled loop whose every step fills one of `size` buffers and reads the one before it."""
    trip = "".join(_write((n + 1) % size) + _read(n) + _MEET for n in range(size))
    latch = "s_sub_u32 s0, s0, 1\ns_cmp_lg_u32 s0, 0\ns_cbranch_scc1 .Ltrip\n"
    return f"{_LDS_ADDRESSES}.Ltrip:\n{trip}{latch}s_endpgm\n"


def missing_waits(size):
    """Each load is used at once, so each is a finding, and each has its own offset, so that no two are alike."""
    steps = (
        f"global_load_dword v{_register(n)}, v[0:1], off offset:{n % 4096}\nv_add_u32 v2, {n}, v{_register(n)}\n"
        "s_waitcnt vmcnt(0)\n"
        for n in range(size)
    )
    return "".join([*steps, "s_endpgm\n"])
