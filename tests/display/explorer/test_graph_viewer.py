"""A CFG's HTML in a real browser, with no kernel behind it."""

import pytest
from playwright.sync_api import expect

import waitkit as wk
from tests.display.explorer.lab import browser_page

VIEW = """() => {
    const { scale, viewport } = document.querySelector("wk-graph");
    return { scale, top: viewport.scrollTop, isWhole: viewport.scrollHeight <= viewport.clientHeight };
}"""


def test_a_graph_pans_zooms_and_searches(tool):
    html = wk.plot.cfg(wk.sample("matmul", "gfx942"))._repr_html_()
    with browser_page(tool("chromium"), 700, 500) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_content(html + html)
        page.wait_for_function("() => document.querySelector('wk-graph').scale")
        graph, start = page.locator("wk-graph").first, page.evaluate(VIEW)

        page.mouse.move(300, 350)
        page.mouse.down()
        page.mouse.move(300, 150, steps=4)
        page.mouse.up()
        assert (start["top"], page.evaluate(VIEW)["top"]) == (0, 200)

        page.keyboard.press("+")
        assert page.evaluate(VIEW)["scale"] == pytest.approx(1.25 * start["scale"])
        graph.get_by_role("button", name="Fit").click()
        assert page.evaluate(VIEW)["isWhole"]

        graph.get_by_role("searchbox").fill("s_barrier")
        page.keyboard.press("Shift+Enter")
        barriers = html.count(">S_BARRIER<")
        assert graph.locator("output").inner_text() == f"{barriers} of {barriers}"
        match, frame = graph.locator(".wk-match[style]").bounding_box(), graph.bounding_box()
        assert frame["y"] < match["y"] < frame["y"] + frame["height"]
        assert errors == []


def test_a_graph_opens_on_its_focus_or_else_on_its_first_change(tool):
    drained = wk.insert(wk.sample("matmul", "gfx942"), "safe,barrier=drain")
    last_wait = int(drained.waits.input_line.max())
    with browser_page(tool("chromium"), 700, 400) as page:
        for line, row in ((None, "[id^=a_stop-]"), (last_wait, "#a_stop-focus")):
            page.set_content(wk.plot.cfg(drained, baseline="safe", line=line)._repr_html_())
            expect(page.locator(f"{row} + .wk-match[style]")).to_be_attached()
            expect(page.locator(".wk-match[style]")).to_be_in_viewport()
            assert page.evaluate(VIEW)["top"] > 0
            assert line or page.locator("output").inner_text().startswith("1 of")
