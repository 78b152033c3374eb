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
