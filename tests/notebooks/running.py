"""Notebooks run as a user of the wheel runs them: far from the checkout, with no other program on the PATH."""

import os
import subprocess
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

_PATIENCE = 300  # seconds for one cell, on a machine that is busy with other tests


def install(uv, folder):
    """Build the wheel and unpack it under `folder`. Its dependencies stay those of this environment."""
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True, timeout=600)
    (wheel,) = folder.glob("*.whl")
    command = [uv, "pip", "install", "--quiet", "--no-deps", "--target", folder / "site", wheel]
    subprocess.run(command, check=True, timeout=600, cwd=ROOT)
    return folder / "site"


def execute(site, names, folder):
    """The installed notebooks of those names, run in `folder`. A last cell proves where they ran.

    They share a kernel, which is slow to start, but no variables. Each cell's `notebook` says whose it is.
    """
    notebook = nbformat.v4.new_notebook()
    for name in names:
        cells = nbformat.read(site / "waitkit/bundled/notebooks" / name, as_version=4).cells
        sources = ["%reset -f", *(cell.source for cell in cells if cell.cell_type == "code")]
        notebook.cells += [nbformat.v4.new_code_cell(source, metadata={"notebook": name}) for source in sources]
    proof = (
        "import shutil, waitkit\n"
        f"assert waitkit.__file__.startswith({str(site)!r}), waitkit.__file__\n"
        "assert not any(map(shutil.which, ('dot', 'llc', 'llc-22', 'llvm-mc-22', 'clang')))"
    )
    notebook.cells.append(nbformat.v4.new_code_cell(proof))
    environment = os.environ | {
        "PATH": str(folder),
        "PYTHONPATH": str(site),
        "IPYTHONDIR": str(site.parent / "ipython"),
    }
    environment.pop("MPLBACKEND", None)
    client = NotebookClient(notebook, timeout=_PATIENCE, startup_timeout=_PATIENCE)
    return client.execute(cwd=str(folder), env=environment)
