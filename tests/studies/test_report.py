import re
from pathlib import Path
from textwrap import dedent

import pytest
from markdown_it import MarkdownIt

import waitkit as wk
from tests.display.explorer.lab import browser_page
from waitkit.cli.main import main
from waitkit.views.code.scene import Heading
from waitkit.views.report import graphs
from waitkit.views.report.document import title_of_sides

NAME = "<img src=x onerror=alert(1)>|`*$a^$ @b"
BODY = "global_load_dword v1, v0, s[0:1]\n{}v_add_f32 v3, v1, v1\ns_endpgm\n"


@pytest.fixture(scope="module")
def result():
    programs = [wk.loads(BODY.format(wait), "gfx942") for wait in ("s_waitcnt vmcnt(0)\n", "")]
    return wk.diff(*(each.replace(path=NAME, functions=[each.functions[0].replace(name=NAME)]) for each in programs))


def test_the_page_in_a_browser(result, tool, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = tool("chromium")
    result.report(tmp_path / "review.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "review.html").as_uri())
        assert requests == [page.url]
        assert page.locator("img").count() == 0 and page.locator("script").count() == 1
        assert page.locator("h3").first.inner_text() == "New hazards"
        assert NAME in page.locator("td").first.inner_text()
        assert page.locator("svg.strips").is_visible()
        graph = page.locator("wk-graph > svg")
        width = graph.bounding_box()["width"]
        page.get_by_label("Zoom in").click()
        assert graph.bounding_box()["width"] > 1.2 * width
        assert page.locator("td.old").inner_text() == "s_waitcnt vmcnt(0)"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def library(**bodies):
    return wk.loads("".join(f"{name}:\n{body}" for name, body in bodies.items()), "gfx942")


@pytest.fixture(scope="module")
def mixed():
    """One function of each effect."""
    good, bad = BODY.format("s_waitcnt vmcnt(0)\n"), BODY.format("")
    twice = "global_load_dword v1, v0, s[0:1]\n{}global_load_dword v2, v0, s[2:3]\ns_waitcnt vmcnt(0)\ns_endpgm\n"
    apart, together = twice.format("s_waitcnt vmcnt(0)\n"), twice.format("")
    before = library(broken=good, healed=bad, old_bug=bad, untouched=good, gainer=apart, loser=together)
    after = library(broken=bad, healed=good, old_bug=bad, untouched=good, gainer=together, loser=apart)
    return wk.diff(before, after)


def answers(result):
    """Each answer's tone and text."""
    found = re.findall(r'(?s)<div class="answer (\w+)">(.*?)\n</div>', result._repr_html_())
    return [(tone, " ".join(re.sub(r"<[^>]*>", "", text).split())) for tone, text in found]


def test_the_first_screen_answers_three_questions(mixed):
    (_, changed), (tone, safety), (_, cycles) = answers(mixed)
    assert "4 waits in 4 of 6 functions" in changed and "2 removed" in changed and "2 added" in changed
    assert tone == "alarm"
    assert "Newly unsafe: broken." in safety and "Mended: healed." in safety and "too: old_bug." in safety
    change = mixed.functions.set_index("function").change_percent
    assert change["broken"] < 0 and "broken" not in cycles and "with newly unsafe code" in cycles
    assert f"Loses most: loser {change['loser']:+.2f}%." in cycles
    assert f"The price of mending: healed {change['healed']:+.2f}%." in cycles


def test_the_figure_has_a_mark_for_each_function_in_the_order_of_their_changes(mixed):
    pattern = r'<svg x="([\d.]+)%" y="\d+"><title>(\w+) .*?</title><path class="mark ([\w-]+)"'
    marks = {name: (float(x), look) for x, name, look in re.findall(pattern, mixed._repr_html_())}
    looks = {"broken": "newly-unsafe", "healed": "mended", "old_bug": "still-unsafe", "untouched": "same"}
    assert {name: marks[name][1] for name in looks} == looks and marks["loser"][1] == "slower"
    places = [marks[name][0] for name in mixed.functions.sort_values("change_percent").function]
    assert places == sorted(places) and places[0] < marks["untouched"][0] < places[-1]


def test_the_cfg_has_the_changes_of_the_table_and_the_missing_wait(mixed):
    drawn = {}
    for row, sketch in mixed.found.sketches:
        rows = graphs.scene(sketch, Heading("", "")).walk()
        drawn[row.function] = [own.wait.change for _, own in rows if own.wait]
    assert drawn["broken"] == ["deleted", "missing"] and drawn["healed"] == ["inserted"]


def test_a_report_on_many_files_draws_its_cfgs_and_outlives_the_files(tmp_path):
    for name in ("reduce", "softmax"):
        (tmp_path / f"{name}.mir").write_text(wk.sample(name, "gfx942").text)
    result = wk.diff(tmp_path, policy=("llvm-22", "safe"), executor=1)
    result.report(tmp_path / "review.html")
    assert (tmp_path / "review.html").read_text().count("</summary><wk-graph><svg") == 1
    (tmp_path / "reduce.mir").unlink()
    result.report(tmp_path / "review.html")
    page = (tmp_path / "review.html").read_text()
    assert "1 function mended" in page and "<wk-graph>" not in page


def test_several_policies_are_answered_for_each_with_sums_and_means_told_apart():
    result = wk.compare(["reduce", "patch-220357"], ["llvm-22", "llvm-22+220357", "safe"], executor=1)
    _, (tone, safety), _ = answers(result)
    assert tone == "good" and "llvm-22+220357: Mended: patch_220357." in safety
    sums = result.summary.cycles
    assert f">{100 * (sums[2] / sums[0] - 1):+.2f}%<" in result._repr_html_()
    assert "The sum weighs each function by its cycles" in result._repr_html_()


def test_lines_count_in_the_users_file_though_the_pass_has_added_some():
    program = wk.sample("reduce", "gfx942")
    found = wk.diff(program, policy=("safe", "llvm-22")).found
    (hazard,), (excerpt,) = found.hazards, found.excerpts
    assert "BUFFER_WBL2" in program.lines[int(re.search(r"on line (\d+)", hazard.message)[1]) - 1]
    assert hazard.input_line != hazard.line
    for _, _, number, text in excerpt.rows:
        assert not number or re.search(r"[A-Z]\w+", text)[0] in program.lines[number - 1]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_first_screen_of_a_laptop_holds_the_answers_and_the_figure(mixed, tool, tmp_path, scheme):
    mixed.report(tmp_path / "review.html")
    with browser_page(tool("chromium"), 1366, 768) as page:
        page.emulate_media(color_scheme=scheme)
        page.goto((tmp_path / "review.html").as_uri())
        figure = page.locator("svg.strips").bounding_box()
        assert figure["y"] + figure["height"] < 768
        colour = page.locator(".lead").first.evaluate("lead => getComputedStyle(lead).color")
        assert colour == {"light": "rgb(0, 0, 0)", "dark": "rgb(255, 255, 255)"}[scheme]


def test_the_manuals_review_has_its_title_and_quotes_the_rule_only_if_asked(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/upstream.md").read_text()
    rule = dedent(re.search(r"(?s)```py\n(.*?)```", page)[1]).strip()
    monkeypatch.chdir(tmp_path)
    Path("idea.py").write_text(rule)
    Path("k.s").write_text("k:\ns_load_dword s0, s[2:3], 0\nglobal_store_dword v[0:1], v2, off\ns_endpgm\n")
    for command in ("compare", "diff"):
        arguments = [command, "k.s", "--mcpu", "gfx942", "--policy", "llvm-22", "--rules", "idea.py", "-o", "review.md"]
        assert main(arguments) == 0
        text = Path("review.md").read_text()
        assert text.startswith("## PR 206569: a vector store waits") and "may_alias" not in text
        assert "1 added on `lgkmcnt`, by the rule `smem_war_by_alias`" in text.split("\n\n")[1]
        assert "in assembly the pass only adds waits" in text.split("\n\n")[1]
        assert main([*arguments, "--sources", "idea.py"]) == 0
        assert f"```python\n{rule}\n```" in Path("review.md").read_text()


def test_a_rules_failure_on_compiled_code_does_not_name_a_line_of_the_source():
    program = wk.sample("reduce", "gfx942").as_generated("llc's output")
    with pytest.raises(wk.WaitkitError, match=r"^sample:reduce: at line \d+ of llc's output: the rule"):
        wk.insert(program, wk.policy(rules=lambda site: 1 / 0))


def test_names_stay_text_in_a_comment(result, tmp_path):
    result.report(tmp_path / "review.md")
    page = MarkdownIt("commonmark").enable("table").render((tmp_path / "review.md").read_text())
    assert "<img" not in page
    assert "<td><code>&lt;img src=x onerror=alert(1)&gt;|`*$a^$ @b" in page


def test_a_cell_is_small_and_names_assumptions():
    result = wk.compare("matmul", ["safe", wk.policy(force_zero=True)], mcpu="gfx90a")
    assert len(result._repr_html_()) < 30_000
    assert "uncalibrated" in result._repr_html_()
    declared = wk.sample("softmax").replace(assumptions=("a promise",))
    assert "safe, assuming a promise" in wk.compare(declared)._repr_html_()
    assert "safe, assuming a promise" in wk.diff(declared, declared).headline


def test_a_report_needs_a_known_ending(result, tmp_path):
    with pytest.raises(wk.WaitkitError, match=r"\.html or \.md"):
        result.report(tmp_path / "review.pdf")
    assert main(["diff", "sample:softmax", "sample:softmax", "-o", str(tmp_path / "review.pdf")]) == 2
    assert not list(tmp_path.iterdir())


def test_the_report_on_a_patch_names_it_and_what_it_fixes(tmp_path):
    result = wk.compare(patch=189981)
    result.report(tmp_path / "review.md")
    text = (tmp_path / "review.md").read_text()
    assert "Async marks are meta instructions" in text
    assert "<https://github.com/llvm/llvm-project/pull/189981>" in text
    assert result.diff().fixed.message[0] in text.replace("`", "")
    assert result.functions.outcome.tolist() == ["baseline", "same"]


def test_a_cause_has_the_net_beside_its_own_stall(result):
    row = result.functions.iloc[0]
    assert result.causes.net_cycles.tolist() == [row.cycles_after - row.cycles_before]
    assert "own stall" in result._repr_html_()


def test_the_command_gives_the_same_numbers_or_says_that_it_cannot(tmp_path):
    calls = wk.sample("calls", "gfx942")
    (tmp_path / "k.mir").write_text(calls.text)
    narrowed = wk.load(tmp_path / "k.mir", "gfx942", "+precise-memory", function=calls.functions[0].name)
    for inputs in (narrowed, wk.samples().query("name == 'patch-189981'").reset_index()):
        result = wk.compare(inputs, "safe")
        assert eval(result.command).functions.equals(result.functions)
    assert wk.compare(wk.insert(calls).program, "safe").command.startswith("# No command repeats this")


def test_a_block_does_not_count_meta_instructions():
    run = wk.insert(wk.sample("patch-189981"))
    counts = re.findall(r"(\d+) instructions?", wk.plot.listing(run)._repr_html_())
    assert sum(map(int, counts[1:])) == int(counts[0]) == run.functions.instructions[0]


def test_a_title_leaves_out_the_folder_that_both_sides_share():
    assert title_of_sides(["/cache/old/k.s", "/cache/older/k.s"]) == "old/k.s → older/k.s"
    assert title_of_sides(["/cache/k.s", "k.s"]) == "/cache/k.s → k.s"
