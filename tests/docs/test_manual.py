"""The manual stays true: its examples run, its links lead somewhere, and its tables are the code's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.derive import manual_tables as tables
from waitkit.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FINDS_ERRORS = "waitkit.check"


def script(page):
    """A page's `python` and `sh` blocks, in order, as one program. Some show a real error, and exit with 1."""
    steps = []
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        shell = f"trap '[ $? = 1 ] && [[ $BASH_COMMAND =~ {FINDS_ERRORS} ]] || exit 2' ERR\n{code}\ntrue"
        steps.append(
            code if language == "python" else f"__import__('subprocess').run(['bash', '-c', {shell!r}], check=True)"
        )
    return "\n".join(steps)


@pytest.mark.parametrize("page", [page for page in PAGES if script(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, tool):
    tool("bash")
    (tmp_path / "examples.py").write_text(script(page))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    done = subprocess.run(
        [sys.executable, "examples.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_answer_in_the_readme_is_what_waitkit_prints(capsys):
    command, *answer = re.search(r"```console\n\$ (.*?)\n```", PAGES[0].read_text(), re.DOTALL)[1].split("\n")
    assert main(command.split()[1:]) == 0
    assert [line for line in capsys.readouterr().out.splitlines() if line in answer] == answer


def test_the_policy_tables_are_current():
    page = tables.PAGE.read_text()
    assert tables.filled(page) == page, "run python -m tests.derive.manual_tables"
