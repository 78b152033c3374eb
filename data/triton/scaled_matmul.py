"""A matmul that rescales its sum at each block of K, in two forms. Run it with Triton to build both samples."""
import lzma
import pathlib

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def scaled_matmul(A, B, S, C, K, lda, ldb, ldc, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    pa = A + rows[:, None] * lda + ks[None, :]
    pb = B + ks[:, None] * ldb + cols[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        a = tl.load(pa)
        b = tl.load(pb)
        scale = tl.load(S + k * ldc + rows)
        acc = tl.dot(a, b, acc * scale[:, None])
        pa += BK
        pb += BK * ldb
    tl.store(C + rows[:, None] * ldc + cols[None, :], acc.to(tl.float16))


@triton.jit
def scaled_matmul_ahead(A, B, S, C, K, lda, ldb, ldc, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    pa = A + rows[:, None] * lda + ks[None, :]
    pb = B + ks[:, None] * ldb + cols[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    next_scale = tl.load(S + rows)
    for k in range(0, K, BK):
        scale = next_scale
        next_scale = tl.load(S + min(k + BK, K - BK) * ldc + rows)
        a = tl.load(pa)
        b = tl.load(pb)
        acc = tl.dot(a, b, acc * scale[:, None])
        pa += BK
        pb += BK * ldb
    tl.store(C + rows[:, None] * ldc + cols[None, :], acc.to(tl.float16))


if __name__ == "__main__":
    folder = pathlib.Path(__file__).parent
    for kernel in (scaled_matmul, scaled_matmul_ahead):
        types = "*fp16 *fp16 *fp32 *fp16 i32 i32 i32 i32 constexpr constexpr constexpr".split()
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(8)}
        aligned |= {(index,): [*aligned[index,], ["tt.pointer_range", 32]] for index in range(4)}
        source = ASTSource(kernel, dict(zip(kernel.arg_names, types)), dict(BM=128, BN=128, BK=64), aligned)
        text = triton.compile(source, GPUTarget("hip", "gfx942", 64), dict(num_stages=3)).asm["amdgcn"]
        text = text.replace(str(folder.resolve()), ".").replace(str(pathlib.Path(triton.__file__).parents[1]), ".")
        name = kernel.__name__.replace("_", "-")
        (folder / f"{name}.gfx942.s.xz").write_bytes(lzma.compress(text.encode()))
