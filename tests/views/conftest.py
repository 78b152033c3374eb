import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def no_dot(monkeypatch):
    monkeypatch.setenv("PATH", "")
