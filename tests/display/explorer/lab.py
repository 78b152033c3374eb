"""A real `waitkit lab` on a port and in a folder of its own, and a Chromium to drive it."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

PATIENCE = 180  # seconds, for a machine that is busy with other tests

_QUIET_LAB = (
    "--no-browser",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)
_QUIET_CHROMIUM = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_KERNEL = {"name": "python3", "display_name": "Python 3"}
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


class Lab(NamedTuple):
    url: str
    token: str
    port: int
    pid: int
    folder: Path


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _environment(home, theme):
    """Nothing of the user's own Jupyter is read or written."""
    for name, settings in {**_SETTINGS, "apputils-extension/themes": {"theme": theme}}.items():
        file = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    own = {f"JUPYTER_{name.upper()}_DIR": str(home / name) for name in ("config", "data", "runtime")}
    kept = {name: value for name, value in os.environ.items() if not name.startswith("JUPYTER")}
    return kept | own | {"IPYTHONDIR": str(home / "ipython")}


def _started(server, home):
    """The server writes its address and token to a file, and then starts to listen."""
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        try:
            info = json.loads((home / "runtime" / f"jpserver-{server.pid}.json").read_text())
            socket.create_connection(("127.0.0.1", info["port"])).close()
            return Lab(info["url"], info["token"], info["port"], server.pid, home / "notebooks")
        except (OSError, ValueError):
            time.sleep(0.2)
    raise AssertionError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


@contextmanager
def running_lab(home, theme="JupyterLab Light"):
    """Its notebooks are in `home / "notebooks"`. Neither its address nor its token is given: they are under test."""
    command = [sys.executable, "-m", "waitkit", "lab", "--dir", home / "notebooks", f"--port={_free_port()}"]
    environment = _environment(home, theme)
    with open(home / "log", "w") as log:
        server = subprocess.Popen(
            [*command, *_QUIET_LAB], cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield _started(server, home)
    finally:
        server.terminate()  # It shuts its kernels down; if it is killed, they notice and leave.
        try:
            server.wait(60)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


@contextmanager
def browser_page(chromium, width=1366, height=768):
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=list(_QUIET_CHROMIUM)) as browser,
    ):
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE * 1000)
        yield page


def run_all(page, lab, notebook):
    page.goto(f"{lab.url}lab/tree/{notebook}?token={lab.token}")
    # A cell that is run before its kernel has answered is silently skipped.
    page.wait_for_function(
        """path => {
            const panel = window.jupyterapp?.shell.currentWidget, session = panel?.sessionContext;
            return panel?.context?.path === path && panel.context.isReady
                && session.isReady && session.kernelDisplayStatus === 'idle';
        }""",
        arg=notebook,
    )
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")


def run_cells(page, lab, name, cells):
    """Write a notebook of these cells, run it, and wait until the last one has finished."""
    nbformat.write(
        new_notebook(cells=list(map(new_code_cell, cells)), metadata={"kernelspec": _KERNEL}), lab.folder / name
    )
    run_all(page, lab, name)
    page.wait_for_function("() => jupyterapp.shell.currentWidget.content.widgets.at(-1).model.executionCount")


def set_theme(page, theme):
    """`theme` is Light or Dark."""
    name = f"JupyterLab {theme}"
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', { theme })", name)
    page.locator(f'body[data-jp-theme-name="{name}"]').wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
