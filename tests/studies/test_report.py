import pytest
from markdown_it import MarkdownIt

import waitkit as wk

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
