"""What tests need from outside the checkout, without which they skip.

CI installs every tool, so there a skip fails. The exception is a plain clone, which lacks the reference material that
may not be published: traces, upstream's patches and LLVM's opcode table. Of the corpus it has a slice.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

DATA = Path(__file__).resolve().parent / "data"
SHARED = Path(__file__).resolve().parents[2] / "shared"
HAS_WHOLE_CORPUS = SHARED.is_dir()
CORPUS = (SHARED if HAS_WHOLE_CORPUS else DATA) / "corpus"
_NO_SHARED = "needs the reference material in ../shared"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_figures_left():
    """pyplot keeps its figures for the whole process, where a later test would find them."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def shared():
    """The reference material beside the checkout: corpus, hazards, seeds and traces."""
    if not SHARED.is_dir():
        pytest.skip(_NO_SHARED)
    return SHARED


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A function from `llvm22`, `llvm24git`, `asm` or `ir` to the folder with those files."""
    root = tmp_path_factory.mktemp("corpus")

    def unpacked(name):
        if not (root / name).exists():
            shutil.unpack_archive(CORPUS / f"{name}.tar.xz", root)
        return root / name

    return unpacked


@pytest.fixture(scope="session")
def tool():
    """A function from a program's name, such as `llc-22`, to its path."""

    def find(name):
        return shutil.which(name) or pytest.skip(f"needs {name}")

    return find


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("WAITKIT_NO_SKIPS") and _NO_SHARED not in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def faults():
    """The folder of small inputs that each show one way to a wrong answer."""
    return DATA / "faults"
