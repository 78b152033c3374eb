"""What a user's type checker and editor see, and how the package hangs together."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
from mypy import api

import waitkit as wk

SCRIPT = """
import waitkit as wk

run = wk.insert(wk.load("k.mir"))
reveal_type(run)
reveal_type(wk.check(run).safe)
reveal_type(wk.diff("a.s", "b.s"))
reveal_type(wk.cycles(run, trips=4))
reveal_type(wk.cycles([run]))
wk.compare(run, tirps=4)
wk.insret("k.mir")
wk.check(run, fnction="k")
"""


def test_a_type_checker_knows_the_results_and_refuses_misspellings(monkeypatch, tmp_path):
    monkeypatch.chdir(Path(wk.__file__).parents[1])
    (tmp_path / "script.py").write_text(SCRIPT)
    said = api.run([str(tmp_path / "script.py"), "waitkit"])[0]
    assert 'Revealed type is "waitkit.api.run.Run"' in said
    assert 'Revealed type is "waitkit.api.diff.Diff"' in said
    assert 'Revealed type is "waitkit.api.cycles.Cycles"' in said
    assert 'Revealed type is "waitkit.api.cycles.ManyCycles"' in said
    assert 'Unexpected keyword argument "tirps"' in said
    assert 'bool"' in said
    assert 'Module has no attribute "insret"' in said
    assert 'Unexpected keyword argument "fnction"' in said


def test_the_names_for_type_checkers_are_those_that_run():
    tree = ast.parse(Path(wk.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "waitkit" in node.module]
    declared = {name.name: node.module for node in imports for name in node.names}
    assert sorted(declared) == sorted(wk.__all__)
    assert all(getattr(wk, name).__module__ == home for name, home in declared.items() if name not in ("plot", "say"))


def test_no_modules_import_each_other_even_inside_a_function():
    graph = grimp.build_graph("waitkit", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100
