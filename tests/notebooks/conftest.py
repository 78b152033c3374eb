"""Each notebook runs once as it is shipped, and once for each input. All tests of a process share those sessions."""

import contextlib
from functools import cache

import pytest

from tests.notebooks import in_process
from tests.notebooks.inputs import program_named


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """A function from a notebook's name to the folder in which it runs."""
    return cache(lambda notebook: tmp_path_factory.mktemp(notebook))


@pytest.fixture(scope="session")
def session(workspace):
    """A function from a notebook's name, and an input's if it is not the shipped one, to what the cells showed."""

    @cache
    def run(notebook, given):
        with contextlib.chdir(workspace(notebook)), pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", "")  # The notebooks need neither LLVM nor Graphviz.
            if given is None:
                return in_process.as_shipped(notebook)
            return run(notebook, None).changed("program", program_named(given))

    return lambda notebook, given=None: run(notebook, given)
