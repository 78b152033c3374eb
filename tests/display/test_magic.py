"""`waitkit lab` and `%%waitkit`."""

import os
import subprocess
import sys

from waitkit.cli import lab
from waitkit.cli.main import main


def test_lab_copies_the_notebooks_and_keeps_edits(tmp_path, monkeypatch):
    originals = tmp_path / "bundled"
    originals.mkdir()
    (originals / "a.ipynb").write_text("a")
    commands = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "bundled", lambda _: str(originals))
    monkeypatch.setattr(os, "execv", lambda _, command: commands.append(command))
    monkeypatch.setattr(subprocess, "call", lambda _: 0)
    main(["lab", "--no-browser", "--port", "8899"])
    copy = tmp_path / "waitkit-notebooks"
    assert commands[0][4:] == [
        "--ip=127.0.0.1",
        f"--notebook-dir={copy}",
        "--allow-root",
        "--LabApp.default_url=/lab/tree/0-start.ipynb",
        "--no-browser",
        "--port",
        "8899",
    ]

    (copy / "a.ipynb").write_text("edited")
    (originals / "b.ipynb").write_text("b")
    main(["lab"])
    assert {file.name: file.read_text() for file in copy.iterdir()} == {"a.ipynb": "edited", "b.ipynb": "b"}


def test_lab_names_no_start_page_in_a_root_that_lacks_it(tmp_path):
    assert "start" not in " ".join(lab.jupyter_command(tmp_path, ["--notebook-dir=/elsewhere"])[4:])


SESSION = """
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("import waitkit")
cell = "global_load_dword v2, v[0:1], off\\nv_mov_b32 v3, v2\\ns_endpgm\\n"
run = shell.run_cell_magic("waitkit", "--mcpu gfx942 --to kept", cell)
assert "s_waitcnt vmcnt(0)" in run.text and shell.user_ns["kept"] is run
assert shell.run_cell_magic("waitkit", "check -mcpu=gfx942", cell).findings.line.tolist() == [2]
shell.run_line_magic("load_ext", "waitkit")
try:
    shell.run_cell_magic("waitkit", "", cell)
except UsageError as error:
    print(error)
"""


def test_importing_in_ipython_adds_the_magic(tmp_path):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", SESSION], capture_output=True, text=True, env=environment)
    assert "names no processor" in done.stdout, done.stderr
