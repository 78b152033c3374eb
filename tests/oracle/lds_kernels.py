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
  %small = icmp ult i32 %n, 9
  %first = icmp eq i32 %wave, 0
  %either = select i1 %small, i32 0, i32 64
"""
_LOOP = """\
  br label %loop
loop:
  %turn = phi i32 [ 0, %entry ], [ %turned, %loop ]
  %front = phi ptr addrspace(3) [ {0}, %entry ], [ %back, %loop ]
  %back = phi ptr addrspace(3) [ {1}, %entry ], [ %front, %loop ]
  %cursor = phi ptr addrspace(3) [ {2}, %entry ], [ %advanced, %loop ]
  %late = phi ptr addrspace(3) [ {3}, %entry ], [ {4}, %loop ]
  %side = and i32 %turn, 1
  %flipped = xor i32 %side, 1
{5}  %advanced = getelementptr i8, ptr addrspace(3) %cursor, i32 %n
  %turned = add i32 %turn, 1
  %again = icmp ult i32 %turned, %n
  br i1 %again, label %loop, label %done
done:
"""
_INDICES = ("%tid", "%lane", "%wave", "%n", "%next", "%even", "%odd", "%swizzled", "0", "0", "1", "64")
_CHOSEN = ("%left", "%right", "%third")
_CARRIED = ("%front", "%back", "%cursor", "%late")


def _constant(random):
    offset = random.choice((0, 0, 4, 256, 1024, 4096))
    return f"getelementptr inbounds (i8, ptr addrspace(3) @{random.choice('aab')}, i32 {offset})"


def _step(random, number, bases, indices):
    buffer = random.choice([_constant(random), *bases])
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
    element = f"getelementptr {random.choice(('', 'inbounds '))}i32"
    address = f"%p{number} = {element}, ptr addrspace(3) {buffer}, i32 {random.choice(indices)}"
    return f"  {address}\n  {action}\n{use}  call void @llvm.amdgcn.sched.barrier(i32 0)\n"


def _body(random):
    """Straight code over constant addresses or over selected ones, or a loop that carries its addresses."""

    def steps(bases, indices):
        return "".join(_step(random, number, bases, indices) for number in range(random.randint(4, 10)))

    kind = random.randrange(3)
    if kind == 0:
        return steps((), _INDICES)
    if kind == 1:
        selects = (
            f"  {name} = select i1 {condition}, "
            + ", ".join(f"ptr addrspace(3) {_constant(random)}" for _ in "TF")
            + "\n"
            for name, condition in zip(_CHOSEN, ("%small", "%small", "%first"), strict=True)
        )
        return "".join(selects) + steps(_CHOSEN, ("0", "0", "%lane", "%either", "1"))
    bases = random.choice((_CARRIED, _CARRIED, ()))
    return _LOOP.format(*(_constant(random) for _ in range(5)), steps(bases, ("0", "0", "%lane", "%side", "%flipped")))


def lds_kernels(seed, count):
    """An IR module for gfx942. Each kernel has two LDS variables, so that LLVM gives its accesses scopes."""
    random = Random(seed)
    kernels = (
        f"define amdgpu_kernel void @k{kernel}(ptr addrspace(1) %in, i32 %n) {{\nentry:\n{_PROLOGUE}"
        f"{_body(random)}  ret void\n}}\n"
        for kernel in range(count)
    )
    variables = "".join(f"@{name} = internal addrspace(3) global [4096 x i32] poison\n" for name in "ab")
    types = "".join(line + "\n" for line in DECLARATIONS.splitlines() if line.startswith("  !2") and line[4] != " ")
    return variables + "".join(kernels) + types
