"""`tight` on real kernels, as MIR and as the assembly that llc makes of it."""

from zlib import crc32

from tests.oracle.llc import PASS, llc
from waitkit.formats.assembly.reader import read_assembly
from waitkit.formats.toolchain.llc_pass import readable

PROCESSORS = ("gfx942", "gfx950", "gfx1100")


def half_of(path):
    """By the kernel's name, fixed before any tuning."""
    return ("tuning", "reporting")[crc32(path.name.split(".")[0].encode()) % 2]


def finished(text, mcpu):
    """The program after llc's remaining passes, with its verifier on. Raises RefusedError."""
    assembly = llc(22, readable(text), "mir", mcpu, f"-start-after={PASS}", "-verify-machineinstrs")
    return read_assembly(assembly, "finished.s", mcpu, None)
