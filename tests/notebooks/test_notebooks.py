import re

import matplotlib
import nbformat
import pytest
from IPython.display import Markdown
from matplotlib import pyplot

from tests.notebooks.running import NOTEBOOKS, execute, install

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:2])

INPUT = re.compile(r"^program = .*", re.MULTILINE)

# None has a loop or a barrier.
OWN_FILES = {
    "no-wait.mir": "bb.0:\n  $vgpr0 = V_MOV_B32_e32 0, implicit $exec\n  S_ENDPGM 0\n",
    "unsafe.s": "global_load_dword v0, v[8:9], off\nv_add_f32 v1, v0, v0\ns_endpgm\n",
}


def cells(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


@pytest.fixture(scope="module")
def site(tool, tmp_path_factory):
    return install(tool("uv"), tmp_path_factory.mktemp("installed"))


@each_notebook
def test_it_runs_from_the_installed_package(path, site, tmp_path):
    outputs = [output for cell in execute(site, path.name, tmp_path).cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert any("image/png" in data or "image/svg+xml" in data for data in shown)
    readings = [data["text/markdown"] for data in shown if "text/markdown" in data]
    assert readings
    assert not re.search(r"\bnan\b|<NA>", " ".join(readings))
    assert "Warning" not in "".join(output.get("text", "") for output in outputs)
    assert not list(tmp_path.iterdir())


@each_notebook
@pytest.mark.parametrize("name", OWN_FILES)
def test_one_line_gives_it_the_users_file(path, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    (tmp_path / name).write_text(OWN_FILES[name])
    code, changed = INPUT.subn(
        f"program = wk.load({name!r}, 'gfx942')", "\n".join(cell.source for cell in cells(path, "code"))
    )
    assert changed == 1
    readings = []
    monkeypatch.setattr(Markdown, "__init__", lambda _, text: readings.append(text))
    try:
        exec(code, {})
    finally:
        pyplot.close("all")
    assert readings
    assert not re.search(r"\bnan\b|<NA>", " ".join(readings))


@each_notebook
def test_it_stores_no_output_and_its_links_lead_somewhere(path):
    nbformat.validate(nbformat.read(path, as_version=4))
    assert not any(cell.outputs or cell.execution_count for cell in cells(path, "code"))
    for cell in cells(path, "markdown"):
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", cell.source):
            assert path.parent / link in NOTEBOOKS, "only the notebooks are beside it in a user's folder"
