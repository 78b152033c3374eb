"""A notebook's cells, run in this process. For another input, only the cells that depend on it run again."""

import ast
import contextlib
import io
import re
from typing import NamedTuple

import matplotlib
import nbformat
from matplotlib import pyplot

from tests.notebooks.running import ROOT
from waitkit.display.say import Reading


def cells(name, kind):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


def _names(source, context):
    nodes = ast.walk(ast.parse(source))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _shown(source, names):
    """Run a cell, and return what Jupyter would show of its last line."""
    code = ast.parse(source)
    last = code.body.pop() if isinstance(code.body[-1], ast.Expr) and not source.endswith(";") else None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, "<cell>", "exec"), names)
        value = last and eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)
    if hasattr(value, "_repr_html_"):
        assert value._repr_html_()
    return printed.getvalue() if value is None else value


class Session(NamedTuple):
    names: dict  # the notebook's variables
    shown: dict  # by each cell's source

    def __getitem__(self, name):
        return self.names[name]

    def of(self, words):
        """What the first cell with these words showed."""
        return next(value for source, value in self.shown.items() if words in source)

    def said(self, words):
        return self.of(words).text

    @property
    def readings(self):
        return {source: value for source, value in self.shown.items() if isinstance(value, Reading)}

    def changed(self, name, value):
        """The session after a reader gives `name` another value, and runs the cells below that depend on it."""
        names, stale, sources = self.names | {name: value}, {name}, []
        for shipped in self.shown:
            source = re.sub(rf"^{name} = .*", "", shipped, flags=re.MULTILINE)
            if stale & _names(source, ast.Load):
                sources.append(source)
                stale |= _names(source, ast.Store)
        return _run(sources, names)


def _run(sources, names):
    matplotlib.use("agg")
    try:
        return Session(names, {source: _shown(source, names) for source in sources})
    finally:
        pyplot.close("all")


def as_shipped(name):
    return _run(cells(name, "code"), {})
