import re

import pytest
from markdown_it import MarkdownIt

import waitkit as wk
from waitkit.cli.main import main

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
        assert page.locator("img, script").count() == 0
        assert page.locator("h3").first.inner_text() == "New hazards"
        assert NAME in page.locator("td").first.inner_text()
        assert page.locator("svg").is_visible()
        assert page.locator("td.old").inner_text() == "s_waitcnt vmcnt(0)"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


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
    assert result.diff().fixed.message[0] in text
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
