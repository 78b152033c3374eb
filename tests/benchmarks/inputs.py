"""The files that the benchmark works on, each made on first use."""

import os
import shutil
import tarfile
from functools import cached_property
from pathlib import Path

import waitkit as wk
from tests.benchmarks.measure import run
from tests.conftest import CORPUS, SHARED
from tests.oracle import libclc
from tests.oracle.llc import PASS, TRIPLE
from waitkit.formats.toolchain.llc_pass import readable

MCPU = "gfx942"


class MissingError(Exception):
    """Something from outside the checkout is needed. The rows that use it are skipped."""


def tool(name):
    if not shutil.which(name):
        raise MissingError(f"needs {name}")
    return name


def shared(path):
    if not SHARED.is_dir():
        raise MissingError("needs the reference material in ../shared")
    return SHARED / path


def aiter():
    folder = os.environ.get("WAITKIT_AITER")
    if not folder or not any(Path(folder).rglob("*.co")):
        raise MissingError("set WAITKIT_AITER to the folder `hsa` of ROCm/aiter")
    return Path(folder)


def llc(mcpu, *options):
    return [tool("llc-22"), f"-mtriple={TRIPLE}", f"-mcpu={mcpu}", *options, "-o", "-"]


def run_pass(path):
    return llc(MCPU, f"-run-pass={PASS}", path)


def mca(mcpu, *options):
    """One iteration is the least that it can do; its default is 100."""
    return [tool("llvm-mca-22"), f"-mtriple={TRIPLE}", f"-mcpu={mcpu}", "-iterations=1", *options]


def mcpu_of(path):
    return path.name.split(".")[1]


class Inputs:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    @cached_property
    def kernel(self):
        """A Triton matmul, as MIR."""
        return self.write("matmul.mir", readable(wk.sample("matmul", MCPU).text))

    @cached_property
    def kernel_listing(self):
        return self.compiled("matmul.s", self.kernel.read_text())

    def compiled(self, name, mir):
        """The assembly that llc makes of MIR from before the pass."""
        return self.write(name, run(llc(MCPU, "-x=mir", f"-start-before={PASS}"), mir.encode()).stdout.decode())

    @cached_property
    def library(self):
        """80,000 instructions of libclc, as MIR and as assembly."""
        if not libclc.BITCODE.exists() or not tool("llc-22"):
            raise MissingError("needs libclc-22")
        return libclc.write_slice(self.folder, MCPU)

    @cached_property
    def larger_library(self):
        """280,000 instructions of libclc, as MIR."""
        code = libclc.compiled(libclc.part(9), MCPU, f"-stop-before={PASS}")
        return self.write("libclc-9.mir", readable(code))

    def corpus(self, name, pattern):
        """A folder with the corpus files that match, as LLVM can read them back."""
        with tarfile.open(CORPUS / f"{name}.tar.xz") as archive:
            for member in archive:
                if member.isfile() and pattern.fullmatch(base := member.name.rpartition("/")[2]):
                    self.write(f"{name}/{base}", readable(archive.extractfile(member).read().decode()))
        return self.folder / name
