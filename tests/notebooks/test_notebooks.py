"""The notebooks as they are shipped."""

import re

import nbformat
import pytest

from tests.notebooks.in_process import cells
from tests.notebooks.running import NOTEBOOKS, execute, install
from waitkit.cli.lab import START_PAGE

LONGEST_NAME = 16  # what the lab's file browser shows whole, at its first width
LONGEST_LINE = 112  # what a cell shows whole beside it, on a screen 1366 pixels wide

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def links(text):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", text)


def test_they_run_from_the_installed_package(tool, tmp_path):
    site, folder = install(tool("uv"), tmp_path / "installed"), tmp_path / "lab"
    folder.mkdir()
    executed = execute(site, [path.name for path in NOTEBOOKS], folder).cells
    for path in NOTEBOOKS:
        outputs = [output for cell in executed if cell.metadata.get("notebook") == path.name for output in cell.outputs]
        shown = [output.get("data", {}) for output in outputs]
        readings = " ".join(data.get("text/markdown", "") for data in shown)
        pages = " ".join(data.get("text/html", "") for data in shown)
        assert "unsafe" in pages if path.name == START_PAGE else readings.strip(), path.name
        assert not re.search(r">(NaN|None|&lt;NA&gt;|\d+\.0)</td>", pages), path.name
        assert "Warning" not in "".join(output.get("text", "") for output in outputs), path.name
        assert all((folder / link).is_file() for link in links(readings)), path.name
    assert [entry.name for entry in folder.iterdir()] == ["reports"]


@each_notebook
def test_it_stores_no_output_and_its_links_lead_somewhere(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    for link in links("\n".join(cells(path.stem, "markdown"))):
        assert path.parent / link in NOTEBOOKS, "only the notebooks are beside it in a user's folder"


@each_notebook
def test_one_line_gives_it_the_users_file(path):
    lines = re.findall(r"^program = .*", "\n".join(cells(path.stem, "code")), re.MULTILINE)
    assert len(lines) == (path.name != START_PAGE)


@each_notebook
def test_no_line_of_code_is_cut_off(path):
    assert [line for line in "\n".join(cells(path.stem, "code")).splitlines() if len(line) > LONGEST_LINE] == []


def test_the_start_page_leads_to_every_notebook_and_no_name_is_cut_off():
    names = {path.name for path in NOTEBOOKS}
    assert {START_PAGE, *links(cells("0-start", "markdown")[0])} == names
    assert max(map(len, names)) <= LONGEST_NAME
