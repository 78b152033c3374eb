"""`waitkit lab` and the explorer, as a user meets them."""

import ipaddress
import re
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

import waitkit as wk
from tests.display.explorer.lab import PATIENCE, browser_page, run_cells, running_lab, set_theme
from tests.views.kernels import diamonds

CONTRAST = Path(__file__).with_name("contrast.js").read_text()
LEAST_CONTRAST = 4.5  # what WCAG 2 asks of small text

SETUP = """\
import waitkit as wk
from IPython.display import HTML
program, broken = wk.sample("matmul-small"), wk.sample("wbl2-release.bad")
tight = wk.cycles(wk.sample("matmul-marks"), policy="tight")
comparison = wk.compare(program, ["llvm-22", "tight", "safe,barrier=drain"])
"""
GREY = "HTML('<p style=\"color: #888; background: #999\">The measure must find this.</p>')"
DISPLAYS = [
    GREY,
    "program",
    "wk.insert(program)",
    "wk.insert(program).waits",
    "wk.check(broken)",
    "wk.check([broken, wk.sample('lds-dma-then-read.bad')])",
    "tight",
    "wk.advise(program)",
    "comparison",
    "comparison.summary",
    "wk.say.change(comparison)",
    "wk.diff(wk.sample('wbl2-release.good'), broken)",
    "wk.tune(program, options='barrier')",
    "wk.reduce(broken)",
    "wk.plot.listing(tight, baseline='safe')",
    "wk.plot.cfg(tight, baseline='safe')",
    "wk.plot.cfg(wk.check(broken))",
    "wk.plot.density(program);",
]


def status(lab, path, **headers):
    connection = HTTPConnection("127.0.0.1", lab.port, timeout=PATIENCE)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as started:
        yield started


def test_the_token_is_required(lab):
    assert len(lab.token) >= 32
    assert status(lab, "/api/contents") == 403
    assert status(lab, "/api/contents", Authorization="token wrong") == 403
    assert status(lab, "/api/contents", Authorization=f"token {lab.token}") == 200


def test_it_opens_on_the_start_page(lab):
    with closing(HTTPConnection("127.0.0.1", lab.port, timeout=PATIENCE)) as connection:
        connection.request("GET", f"/?token={lab.token}")
        assert connection.getresponse().headers["Location"].startswith("/lab/tree/0-start.ipynb")


def test_it_listens_on_loopback_only(lab):
    sockets = [each.laddr for each in psutil.Process(lab.pid).net_connections() if each.status == psutil.CONN_LISTEN]
    assert lab.port in [address.port for address in sockets]
    assert all(ipaddress.ip_address(address.ip).is_loopback for address in sockets)


@pytest.fixture(scope="module")
def page(lab, tool):
    """A notebook with every rich display, and last the explorer."""
    expect.set_options(timeout=PATIENCE * 1000)
    with browser_page(tool("chromium")) as opened:
        errors, requests = [], []
        opened.on("pageerror", lambda error: errors.append(error))
        opened.on("request", lambda request: requests.append(request.url))
        run_cells(opened, lab, "displays.ipynb", [SETUP, *DISPLAYS, "wk.explore('matmul')"])
        opened.locator(".wkx-bench .wk-chosen").first.wait_for()
        yield opened
        assert [url for url in requests if not url.startswith((lab.url, "blob:", "data:"))] == []
        assert [error for error in errors if "blob:" in (error.stack or "")] == []  # as anywidget loads our modules


@pytest.fixture
def explorer(page):
    """On the matmul sample and its first policy, whatever the test before has left."""
    widget = page.locator(".wkx")
    widget.evaluate("element => element.scrollIntoView({ block: 'end' })")
    widget.get_by_label("Kernel").select_option("matmul")
    widget.get_by_role("button", name="Back to baseline").click()
    widget.get_by_role("tab", name="Listing").click()
    expect(widget.locator(".wkx-python")).to_have_text(re.compile(r'wk.policy\("safe"\)\s*baseline: safe'))
    expect(pane(widget, "explanation")).to_contain_text("sample:matmul")
    return widget


def pane(explorer, name):
    return explorer.locator(f'[data-pane="{name}"]')


def expect_chosen_in_view(explorer, name, text):
    row = pane(explorer, name).locator(".wk-chosen")
    expect(row).to_contain_text(text)
    expect(row).to_be_in_viewport(ratio=0.3)


def test_it_fits_a_laptops_screen(explorer):
    explorer.get_by_role("button", name="More options").click()
    expect(explorer.get_by_label("force_zero", exact=True)).to_be_visible()
    expect(explorer).to_be_in_viewport(ratio=0.99)
    expect(pane(explorer, "explanation")).to_be_in_viewport(ratio=0.99)
    explorer.get_by_role("button", name="More options").click()
    expect(explorer.get_by_label("force_zero", exact=True)).to_be_hidden()
    assert pane(explorer, "listing").bounding_box()["height"] > 280


def test_changing_barrier_changes_waits_and_cycles_and_keys_step_through_the_changes(page, explorer):
    before, after = wk.compare("matmul", grid={"barrier": ["target", "drain"]}).functions.itertuples()
    assert (before.waits, round(before.cycles)) != (after.waits, round(after.cycles))
    for barrier, row in (("target", before), ("drain", after)):
        explorer.get_by_label("barrier", exact=True).select_option(barrier)
        expect(explorer.locator(".wkx-waits .wkx-value")).to_have_text(str(row.waits))
        expect(explorer.locator(".wkx-cycles .wkx-value")).to_have_text(f"{row.cycles:,.0f}")
    expect(explorer.locator(".wkx-python")).to_contain_text('wk.policy("safe", barrier="drain")')
    pane(explorer, "waits").locator("[data-row]", has_text="▲").first.click()
    expect(pane(explorer, "explanation")).to_contain_text("[barrier]")
    steps = explorer.locator("[data-steps=changes] output")
    expect(steps).to_contain_text(" of ")
    number, count = map(int, re.findall(r"\d+", steps.inner_text()))
    page.keyboard.press("c")
    expect(steps).to_have_text(f"change {number % count + 1} of {count}")
    page.keyboard.press("Shift+C")
    expect(steps).to_have_text(f"change {number} of {count}")
    expect_chosen_in_view(explorer, "listing", "vmcnt(0)")


def test_a_click_on_a_wait_in_the_cfg_is_followed_by_the_listing_and_the_explanation(page, explorer):
    waits = wk.insert(wk.sample("matmul")).waits
    wait = waits[(waits.origin == "inserted") & (waits.loop_depth > 0)].iloc[0]
    label = f"{wait.counter}({wait['count']})"
    explorer.get_by_role("tab", name="CFG").click()
    row = pane(explorer, "graph").locator("[id^=a_row-]", has_text=label).filter(has_text=f"{wait.register} ←")
    row.click()
    expect(pane(explorer, "explanation")).to_contain_text(f"sample:matmul:{wait.input_line}:")
    for name in ("graph", "listing", "waits"):
        expect_chosen_in_view(explorer, name, label)
    # And the other way: the CFG goes to the wait that stalls longest, elsewhere.
    longest = pane(explorer, "waits").locator("[data-row]").first
    longest.click()
    expect_chosen_in_view(explorer, "graph", longest.locator("span").last.inner_text().split()[0])


def test_keys_stay_in_the_explorer(page, explorer):
    cell = """() => {
        const notebook = jupyterapp.shell.currentWidget.content;
        return [notebook.activeCellIndex, notebook.activeCell.model.type];
    }"""
    waits = pane(explorer, "waits").locator("[data-row]")
    page.evaluate("() => { jupyterapp.shell.currentWidget.content.activeCellIndex = 0; document.activeElement.blur() }")
    waits.first.click()
    page.evaluate("() => new Promise((done) => setTimeout(() => requestAnimationFrame(done), 200))")
    active = page.evaluate(cell)
    page.keyboard.press("m")
    page.keyboard.press("ArrowDown")
    expect(waits.nth(1)).to_have_class(re.compile("wk-chosen"))
    explorer.get_by_label("fence", exact=True).press("m")
    explorer.get_by_label("fence", exact=True).press("ArrowDown")
    expect(explorer.locator(".wkx-python")).to_contain_text("fence=")
    assert page.evaluate(cell) == active == [len(DISPLAYS) + 1, "code"]


def test_a_large_upload_arrives_and_so_does_the_same_file_again(explorer, tmp_path):
    path = tmp_path / "large.s"
    path.write_text(f"; {'x' * 1000}\n" * 11_000 + wk.sample("wbl2-release.bad").text)
    assert path.stat().st_size > 10 * 2**20
    verdict = explorer.locator(".wkx-verdict .wkx-value")
    for _ in range(2):
        explorer.get_by_label("Kernel").select_option("matmul-small")
        expect(verdict).to_have_text("safe")
        explorer.locator("input[type=file]").set_input_files(path)
        expect(verdict).to_have_text("unsafe")
        expect(explorer.get_by_role("button", name="Upload")).to_be_enabled()
    verdict.click()
    expect_chosen_in_view(explorer, "page", "error")
    expect_chosen_in_view(explorer, "listing", "vmcnt(0)")


def test_a_cfg_of_200_blocks_pans_with_no_message_to_the_kernel(page, explorer):
    text = '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n' + diamonds(100).text
    explorer.locator("input[type=file]").set_input_files({"name": "k.s", "mimeType": "", "buffer": text.encode()})
    explorer.get_by_role("tab", name="CFG").click()
    graph = pane(explorer, "graph")
    expect(graph.locator(".node")).to_have_count(202)
    expect(explorer.get_by_role("button", name="Upload")).to_be_enabled()
    page.evaluate("""() => {
        window.sent = 0;
        const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
        kernel.anyMessage.connect((_, { direction }) => (window.sent += direction === "send"));
    }""")
    graph.evaluate("graph => graph.viewport.scrollTo(0, 5000)")
    top = "graph => graph.viewport.scrollTop"
    graph.hover(position={"x": 200, "y": 50})
    before, box = graph.evaluate(top), graph.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 250, steps=5)
    page.mouse.up()
    assert graph.evaluate(top) == pytest.approx(before - 200, abs=1)
    graph.get_by_role("button", name="Zoom out").click()
    assert page.evaluate("window.sent") == 0
    explorer.get_by_role("tab", name="Listing").click()
    page.wait_for_function("window.sent > 0")


def test_code_and_words_stand_to_the_left_and_numbers_to_the_right(page):
    def alignment(selector):
        return page.locator(selector).first.evaluate("cell => getComputedStyle(cell).textAlign")

    assert [alignment(".wk-report td.old"), alignment(".wk-report td.n")] == ["left", "right"]
    assert [alignment(".wk-frame td"), alignment(".wk-frame td:nth-of-type(3)")] == ["left", "right"]


def test_an_overlay_in_a_cell_steps_through_its_changes(page):
    listing, graph = (
        page.locator(".jp-CodeCell").nth(1 + DISPLAYS.index(f"wk.plot.{view}(tight, baseline='safe')"))
        for view in ("listing", "cfg")
    )
    expect(listing.locator("wk-steps")).to_contain_text("1 of")
    listing.get_by_role("button", name="Previous", exact=True).click()
    expect(listing.locator(".wk-stop").last).to_have_class(re.compile("wk-chosen"))
    graph.get_by_role("button", name="Previous match").click()
    expect(graph.locator("output")).to_have_text(re.compile(r"^(\d+) of \1$"))


@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_every_rich_display_can_be_read(page, explorer, theme):
    set_theme(page, theme)
    page.evaluate("() => document.querySelectorAll('.jp-OutputArea details').forEach((fold) => (fold.open = true))")
    outputs = page.locator(".jp-CodeCell .jp-OutputArea")
    assert outputs.locator("[data-mime-type$=stderr], [data-mime-type$=error]").all_inner_texts() == []
    measured = {code: outputs.nth(number).evaluate(CONTRAST) for number, code in enumerate(DISPLAYS, 1)}
    explorer.get_by_label("Kernel").select_option("matmul-marks")
    explorer.get_by_label("Preset").select_option("tight")
    for tab, sign in (
        ("CFG", "svg .wk-chosen"),
        ("Stalls", "img"),
        ("Advice", ".wkx-item:text('modelled cycles')"),
        ("Verdict", "h4:text('assume')"),
    ):
        explorer.get_by_role("tab", name=tab).click()
        expect(explorer.locator(sign).first).to_be_attached()
        measured[f"explorer, {tab}"] = explorer.evaluate(CONTRAST)
    explorer.get_by_label("Kernel").select_option("wbl2-release.bad")
    expect(explorer.locator(".wkx-failed")).to_be_visible()
    measured["explorer, unsafe"] = explorer.evaluate(CONTRAST)
    assert all(measured.values())
    faint = {
        code: {look: ratio for look, ratio in ratios.items() if ratio < LEAST_CONTRAST}
        for code, ratios in measured.items()
    }
    assert {code: looks for code, looks in faint.items() if looks} == {GREY: faint[GREY]}
