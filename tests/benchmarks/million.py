"""A million instructions through `insert`, and its output through `check`."""

from tests.benchmarks import shapes
from tests.benchmarks.inputs import MCPU, tool
from tests.benchmarks.measure import WAITKIT, both, with_peak

COLUMNS = ("Command", "Time", "Peak memory", "Under 2 GiB")


def commands(inputs):
    tool("time")
    before, after = inputs.write("million.mir", shapes.functions(250_000, each=250)), inputs.folder / "with-waits.mir"
    for name, *arguments in (("insert", before, "-o", after), ("check", after)):
        cost, peak = with_peak(WAITKIT, name, *arguments, "--mcpu", MCPU)
        yield f"`waitkit {name}`", both(cost), f"{peak:,.0f} MiB", "yes" if peak < 2048 else "**no**"


JOBS = (commands,)
