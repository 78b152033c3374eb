"""CPU time of each view after a change of policy: `python -m tests.benchmarks.views`."""

import io
import time
from statistics import median

from matplotlib.figure import Figure

import waitkit as wk
from tests.views.kernels import diamonds


def density(run):
    ax = wk.plot.density(run, ax=Figure(figsize=(9, 3.2), layout="constrained").subplots())
    ax.figure.savefig(io.BytesIO(), format="png")


VIEWS = {"listing": lambda run: wk.plot.listing(run).html, "cfg": lambda run: wk.plot.cfg(run).svg, "density": density}


def milliseconds(view, program):
    """A new Run each time, so that recording its decisions counts."""
    run = wk.insert(program)
    start = time.process_time()
    view(run)
    return 1000 * (time.process_time() - start)


if __name__ == "__main__":
    programs = {f"{n} {mcpu}": wk.sample(n, mcpu) for n in ("matmul", "attention") for mcpu in ("gfx942", "gfx1100")}
    programs |= {f"{2 * count:,} blocks": diamonds(count) for count in (500, 5000)}
    for name, program in programs.items():
        times = (
            f"{kind} {median(milliseconds(view, program) for _ in range(5)):4.0f} ms" for kind, view in VIEWS.items()
        )
        print(f"{name:18}", *times, sep="  ")
