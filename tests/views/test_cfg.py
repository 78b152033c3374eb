import random
from itertools import combinations
from xml.etree import ElementTree

import pygraphviz
import pytest

import waitkit as wk
from tests.oracle.generate import random_module
from tests.views.kernels import AWKWARD, CARRIED, FENCES, LOOP, diamonds, program, renamed
from waitkit.cli.main import main
from waitkit.views import colours

SVG = "{http://www.w3.org/2000/svg}"


def texts(graph):
    found = ElementTree.fromstring(graph.svg).iter(f"{SVG}text")
    return [words for each in found if (words := each.text.replace("\xa0", " ").strip())]


def edges(graph, colour):
    root = pygraphviz.AGraph(string=graph.source)
    return [tuple(map(str, edge)) for edge in root.edges() if edge.attr["color"] == colour]


def test_waits_are_decoded_and_each_change_has_its_mark():
    words = texts(wk.plot.cfg(wk.insert(program(FENCES))))
    code = " ".join(words[words.index("bb.0") :])
    assert "3 \N{MINUS SIGN} vmcnt(0) 4" in code
    assert "5 ▽ lgkmcnt(0) was vmcnt(0) lgkmcnt(0)" in code
    assert "+ vmcnt(3) raw v2 ← 6" in code
    assert "11 = vmcnt(2) raw v6 ← 7" in code
    assert "3954" not in code
    assert {"inserted", "kept", "relaxed", "deleted"} <= set(words)


def test_an_arrow_runs_from_the_producers_row_to_the_waits():
    root = ElementTree.fromstring(wk.plot.cfg(program(LOOP)).svg)
    row = {each.text: float(each.get("y")) for each in root.iter(f"{SVG}text")}
    paths = [
        each.get("d") for each in root.iter(f"{SVG}path") if each.get("stroke") == colours.of_counter("vmcnt").lower()
    ]
    ends = [(float(path.split("C")[0].split(",")[1]), float(path.split(",")[-1])) for path in paths]
    wanted = row["global_load_dword v1, v0, s[0:1]"], row["vmcnt(1)"]
    assert len(ends) == 2
    assert wanted == pytest.approx(min(ends), abs=5)


def test_loops_nest_and_a_hazard_shows_its_path():
    graph = wk.plot.cfg(wk.check(program(CARRIED)), finding=0)
    root = pygraphviz.AGraph(string=graph.source)  # a subgraph does not keep it alive
    (outer,) = root.subgraphs()
    assert (sorted(outer.nodes()), outer.subgraphs()[0].nodes()) == (["b1", "b2", "b3"], ["b2"])
    # Two edges of the path, the second drawn backwards, and the arrow from the producer.
    assert sorted(edges(graph, colours.HAZARD)) == [("b1", "b3"), ("b2", "b1"), ("b2", "b3")]
    assert {"error; register-raw v1 ← 6", "vmcnt: 63"} <= set(texts(graph))


def test_unsafe_code_says_so_without_a_check():
    assert "unsafe: 1 error" in " ".join(texts(wk.plot.cfg(program(CARRIED))))


def test_stall_heat_is_the_models():
    cycles = wk.cycles(program(LOOP))
    words = texts(wk.plot.cfg(cycles))
    assert {f"{stall:,.0f}" for stall in cycles.waits["stall_cycles"]} <= set(words)
    assert "9 instructions · runs 8\N{MULTIPLICATION SIGN}" in words


def test_an_overlay_shows_what_one_policy_adds_and_the_other_removes():
    plain, drained = (
        wk.insert(program(FENCES), wk.policy("safe", barrier=how)) for how in (wk.policy().options.barrier, "drain")
    )
    added, removed = (" ".join(texts(wk.plot.cfg(a, baseline=b))) for a, b in ((drained, "safe"), (plain, drained)))
    assert "1 added" in added
    assert "+ vmcnt(0) barrier" in added
    assert "= vmcnt(3)" in added
    assert "1 removed" in removed
    assert "\N{MINUS SIGN} vmcnt(0) barrier" in removed
    assert "no wait differs" in " ".join(texts(wk.plot.cfg(plain, baseline=plain)))


def test_a_long_kernel_folds_and_says_so():
    run = wk.insert(wk.sample("attention", "gfx1100"))
    graph = wk.plot.cfg(run)
    assert float(ElementTree.fromstring(graph.svg).get("height").removesuffix("pt")) < 2800
    assert f"of {run.functions['waits'][0]} waits" in " ".join(texts(graph))
    assert " waits" not in " ".join(texts(wk.plot.cfg(run, rows=2000))).partition("showing")[2][:20]


def test_a_thousand_blocks_get_a_view_around_the_line():
    graph = wk.plot.cfg(diamonds(500), line=1200)
    assert "showing 27 of 1,002 blocks" in " ".join(texts(graph))
    assert {"1200", "the line asked for"} <= set(texts(graph))
    assert "10" not in texts(graph)


def test_a_tangle_is_bounded_however_many_rows_are_asked_for():
    rng = random.Random(1)
    blocks = [
        f"bb.{n}:\n  successors: {', '.join(f'%bb.{m}' for m in rng.sample(range(200), 12))}\n  S_NOP 0\n"
        for n in range(200)
    ]
    graph = pygraphviz.AGraph(string=wk.plot.cfg(program("".join(blocks)), rows=10**6).source)
    assert len(graph.nodes()) <= 3 * 200  # each block with the stubs of its undrawn edges
    assert len(graph.edges()) <= 500 + 2 * 200


@pytest.mark.parametrize("seed", range(12))
def test_random_functions_draw_in_silence_with_no_block_on_another(seed, capfd):
    run = wk.insert(wk.loads(random_module(seed, functions=3).text))
    for function in run.program.functions:
        boxes = []
        root = pygraphviz.AGraph(string=wk.plot.cfg(run, function.name, baseline="llvm-22").source)
        for node in root.nodes():
            boxes.append(
                (*map(float, node.attr["pos"].split(",")), *(36 * float(node.attr[n]) for n in ("width", "height")))
            )
        assert all(
            abs(a[0] - b[0]) >= a[2] + b[2] or abs(a[1] - b[1]) >= a[3] + b[3] for a, b in combinations(boxes, 2)
        )
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", [AWKWARD, r"a\N\G\n", "&amp;&#65;", "<b>x</b>]]>", "核"])
def test_names_stay_text(name):
    assert name in texts(wk.plot.cfg(renamed(LOOP, name)))


@pytest.mark.parametrize(
    ("ending", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_the_command_writes_each_format(ending, start, tmp_path):
    assert main(["cfg", "sample:sgemm", "--mcpu=gfx942", "--cycles", "-o", str(tmp_path / f"k.{ending}")]) == 0
    assert (tmp_path / f"k.{ending}").read_bytes().startswith(start)


def test_the_command_prints_only_the_graph(capfd):
    assert main(["cfg", "sample:wbl2-release.bad", "--finding", "0", "--format", "dot"]) == 0
    root = pygraphviz.AGraph(string=capfd.readouterr().out)
    assert "missing" in root.graph_attr["label"]


def test_an_unknown_format_leaves_the_file_alone(tmp_path):
    (path := tmp_path / "k.s").write_text(LOOP)
    assert main(["cfg", str(path), "--mcpu=gfx942", "-o", str(path)]) == 2
    assert path.read_text() == LOOP


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"function": "kk"}, "did you mean 'k'"),
        ({"line": 99}, "99: this line is in no function"),
        ({"line": 99, "function": "k"}, "99: this line is not in k"),
        ({"loop": ".Llop"}, "did you mean '.Lloop'"),
        ({"finding": 0}, "pass the result of wk.check"),
        ({"rows": 0}, "at least 1"),
        ({"baseline": wk.insert(program(LOOP.replace("v3", "v4")))}, "two runs on one input"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(wk.WaitkitError, match=cause):
        wk.plot.cfg(program(LOOP), **arguments)


def test_a_graph_says_how_many_findings_it_folds():
    hazard = "global_load_dword v0, v[8:9], off\n" + "s_nop 0\n" * 30 + "v_mov_b32 v1, v0\ns_waitcnt vmcnt(0)\n"
    graph = wk.plot.cfg(wk.check(wk.loads(hazard * 20 + "s_endpgm\n", "gfx942")))
    assert "showing 4 of 20 findings" in " ".join(texts(graph))
