"""Make docs/images/explorer.png: `python -m tests.display.explorer.screenshot`."""

import shutil
import tempfile
from pathlib import Path

from tests.display.explorer.lab import browser_page, run_cells, running_lab

PICTURE = Path(__file__).parents[3] / "docs/images/explorer.png"

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as home,
        running_lab(Path(home)) as lab,
        browser_page(shutil.which("chromium")) as page,
    ):
        run_cells(page, lab, "explorer.ipynb", ["import waitkit as wk\nwk.explore('matmul', 'llvm-22')"])
        page.get_by_label("barrier", exact=True).select_option("drain")
        page.locator(".wkx-slower").wait_for()
        page.get_by_role("tab", name="CFG").click()
        page.locator("svg .wk-chosen").wait_for()
        page.mouse.move(0, 0)
        page.wait_for_timeout(1000)
        page.locator(".wkx").screenshot(path=PICTURE)
