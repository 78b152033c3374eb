"""Random kernels in which only alias analysis of the IR can tell LDS accesses from the DMA in flight."""

from random import Random

from tests.oracle.lines import DECLARATIONS

_PROLOGUE = """\
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %lane = and i32 %tid, 63
  %wave = and i32 %n, 192
  %next = add i32 %n, 64
  %even = shl i32 %n, 1
  %odd = or disjoint i32 %even, 1
  %swizzled = xor i32 %lane, 5
"""
_INDICES = ("%tid", "%lane", "%wave", "%n", "%next", "%even", "%odd", "%swizzled", "0", "0", "1", "64")


def _step(random, number):
    offset = random.choice((0, 0, 4, 256, 1024, 4096))
    buffer = f"getelementptr inbounds (i8, ptr addrspace(3) @{random.choice('aab')}, i32 {offset})"
    pointer = f"ptr addrspace(3) %p{number}"
    action = random.choice(
        (
            f"call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %in, {pointer}, i32 4, i32 0, i32 0)",
            f"call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %in, {pointer}, i32 4, i32 0, i32 0)",
            f"store i32 %tid, {pointer}",
            *[f"%v{number} = load i32, {pointer}{random.choice(('', '', ', !tbaa !23', ', !tbaa !24'))}"] * 3,
        )
    )
    use = f'  call void asm sideeffect "", "v"(i32 %v{number})\n' * action.startswith("%v")
    address = f"%p{number} = getelementptr i32, ptr addrspace(3) {buffer}, i32 {random.choice(_INDICES)}"
    return f"  {address}\n  {action}\n{use}  call void @llvm.amdgcn.sched.barrier(i32 0)\n"


def lds_kernels(seed, count):
    """An IR module for gfx942. Each kernel has two LDS variables, so that LLVM gives its accesses scopes."""
    random = Random(seed)
    kernels = (
        f"define amdgpu_kernel void @k{kernel}(ptr addrspace(1) %in, i32 %n) {{\n{_PROLOGUE}"
        + "".join(_step(random, number) for number in range(random.randint(4, 10)))
        + "  ret void\n}\n"
        for kernel in range(count)
    )
    variables = "".join(f"@{name} = internal addrspace(3) global [4096 x i32] poison\n" for name in "ab")
    types = "".join(line + "\n" for line in DECLARATIONS.splitlines() if line.startswith("  !2") and line[4] != " ")
    return variables + "".join(kernels) + types
