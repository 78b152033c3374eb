"""Draw the manual's pictures: `python docs/images/make.py [FOLDER]`."""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

import waitkit as wk

PROCESSORS = ("gfx90a", "gfx942", "gfx1100", "gfx1201", "gfx1250")
BARRIERS = ({"barrier": "drain"}, {"barrier": "lds"}, {"barrier": "lds", "fence": "lds-only"})


def pictures():
    attention = wk.cycles(wk.insert(wk.sample("attention", "gfx942")))
    matmul = wk.cycles(wk.insert(wk.sample("matmul", "gfx942")))
    yield "cfg", wk.plot.cfg(attention, loop="bb.3", rows=30)
    yield "hazard", wk.plot.cfg(wk.check(wk.sample("loop-carried-lds-fence.bad")))
    yield "density", wk.plot.density(attention, weighted=False)
    yield "in-flight", wk.plot.in_flight(attention, loop="bb.3")
    yield "timeline", wk.plot.timeline(matmul, end=16_000)
    yield "stalls", wk.plot.stalls(attention, by="producer")
    yield "lds", wk.plot.lds(wk.sample("double-buffer.bad"))
    yield "validation", wk.plot.validation()
    policies = ["safe", *(wk.policy("safe", **options) for options in BARRIERS)]
    yield "policies", wk.plot.policies(wk.compare([wk.sample("matmul", mcpu) for mcpu in PROCESSORS], policies))
    if chromium := shutil.which("chromium"):
        yield "report", first_screen(chromium)


def first_screen(chromium):
    from playwright.sync_api import sync_playwright

    kernels = ["attention", "matmul", "matmul-pipelined", "matmul-small", "reduce", "sgemm", "softmax"]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        wk.compare(kernels, ["llvm-22", "tight"], mcpu="gfx942").report(path := Path(folder) / "review.html")
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1200, "height": 768})
        page.goto(path.as_uri())
        figure = page.locator("svg.strips").bounding_box()
        return page.screenshot(clip={"x": 0, "y": 0, "width": 1200, "height": figure["y"] + figure["height"] + 8})


def as_png(picture):
    if isinstance(picture, bytes):
        return io.BytesIO(picture)
    if hasattr(picture, "render"):
        return io.BytesIO(picture.render("png"))
    picture.figure.savefig(png := io.BytesIO(), dpi=144)
    return png


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for name, picture in pictures():
        # A palette makes the files a third of the size.
        image = Image.open(as_png(picture)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        image.save(folder / f"{name}.png", optimize=True)
