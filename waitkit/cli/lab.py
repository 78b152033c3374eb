"""`waitkit lab`: open the notebooks in JupyterLab."""

import argparse
import os
import sys
from pathlib import Path

from waitkit.cli.emit import note
from waitkit.formats.samples import bundled
from waitkit.support import files
from waitkit.support.errors import WaitkitError

DEFAULT_FOLDER = "waitkit-notebooks"
START_PAGE = "0-start.ipynb"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Other options, such as --no-browser or --port 8899, go to JupyterLab."
    parser.allow_abbrev = False
    parser.add_argument(
        "--dir",
        metavar="FOLDER",
        help=f"keep your copy of the notebooks here (default: ./{DEFAULT_FOLDER}; in a checkout, its own notebooks/)",
    )


def copy_notebooks(originals: Path, folder: Path) -> None:
    """Copy each file that `folder` lacks. One that is there may hold the user's edits, and stays."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WaitkitError(f"cannot make this folder: {error.strerror}", str(folder)) from None
    for original in sorted(originals.iterdir()):
        if original.is_file() and not original.name.startswith(".") and not os.path.lexists(folder / original.name):
            files.write(folder / original.name, original.read_bytes())


def notebook_folder(chosen: str | None) -> Path:
    originals = Path(bundled("notebooks"))
    in_checkout = (originals.parent / "pyproject.toml").is_file()
    if in_checkout and chosen is None:
        return originals
    folder = Path(chosen or DEFAULT_FOLDER).expanduser().absolute()
    copy_notebooks(originals, folder)
    return folder


def jupyter_command(folder: Path, options: list[str]) -> list[str]:
    # Said outright, since a Jupyter configuration file may listen on every address. Jupyter refuses a repeated option.
    root = ("--notebook-dir", "--ServerApp.root_dir")
    defaults = {
        "--ip=127.0.0.1": ("--ip", "--ServerApp.ip"),
        f"--notebook-dir={folder}": root,
        "--allow-root": ("--allow-root", "--ServerApp.allow_root"),
        # Another root does not have the start page.
        f"--LabApp.default_url=/lab/tree/{START_PAGE}": ("--LabApp.default_url", "--ServerApp.default_url", *root),
    }
    given = {option.partition("=")[0] for option in options}
    kept = [default for default, spellings in defaults.items() if given.isdisjoint(spellings)]
    # -P: a file in the current folder must not stand in for a module.
    return [sys.executable, "-P", "-m", "jupyterlab", *kept, *options]


def run(args: argparse.Namespace) -> int:
    folder = notebook_folder(args.dir)
    note(f"notebooks are in {folder}")
    command = jupyter_command(folder, args.passed_on)
    if os.name == "posix":
        # Jupyter takes over this process, so that Ctrl-C and `kill` reach it.
        os.execv(command[0], command)
    import subprocess

    return subprocess.call(command)
