"""Time waitkit, and print Markdown tables. docs/benchmarks.md gives the method."""

import argparse
import gc
import os
import platform
import re
import tempfile
from importlib import import_module
from pathlib import Path

from tests.benchmarks.inputs import Inputs, MissingError
from tests.benchmarks.measure import CORES, WAITKIT, run

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
PARTS = {"targets": ["targets"], "features": ["features"], "scaling": ["scaling", "proof_scaling", "million"]}


def _row(cells):
    return f"| {' | '.join(cells)} |"


def _table(name, inputs):
    module = import_module(f"tests.benchmarks.{name}")
    yield _row(module.COLUMNS)
    yield _row(["---"] * len(module.COLUMNS))
    for job in module.JOBS:
        gc.collect()
        gc.freeze()  # no job pays for sweeping what earlier ones left
        try:
            yield from map(_row, job(inputs))
        except MissingError as reason:
            yield _row([f"{job.__name__.replace('_', ' ').capitalize()}: skipped, {reason}"])


def _machine():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = named[1] if named else platform.machine()
    yield f"Measured on {CORES} cores of {processor} with {memory:.0f} GiB, under Python {platform.python_version()}."


def _publish(name, lines, write):
    """Print the lines as they come, and with `write` put them between the page's markers."""
    shown = []
    for line in lines:
        print(line, flush=True)
        shown.append(line)
    print()
    if write:
        head, marker, rest = PAGE.read_text().partition(f"<!-- table: {name} -->\n")
        PAGE.write_text(head + marker + "\n".join(shown) + "\n" + rest[rest.index("<!-- end -->") :])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--write", action="store_true", help="also rewrite the tables in docs/benchmarks.md")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    run([WAITKIT, "check", "sample:matmul", "--policy", "tight"])  # compiles the bytecode
    _publish("machine", _machine(), args.write)
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder))
        for name in (name for part in args.parts or PARTS for name in PARTS[part]):
            _publish(name, _table(name, inputs), args.write)


if __name__ == "__main__":
    main()
