import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def no_dot_and_no_figures_left(monkeypatch):
    monkeypatch.setenv("PATH", "")
    yield
    pyplot.close("all")
