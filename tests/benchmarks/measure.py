"""Timing, for calls in this process and for whole commands. Every figure of the benchmark comes from here."""

import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

WAITKIT = Path(sys.executable).with_name("waitkit")
CORES = len(os.sched_getaffinity(0))

# Users have their bytecode cached.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


class Cost(NamedTuple):
    """Seconds. CPU time is user and system, with that of child processes."""

    wall: float
    cpu: float

    def times(self, factor):
        return Cost(self.wall * factor, self.cpu * factor)


def _now():
    return time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(job, *arguments):
    gc.collect(1)  # what made the arguments pays for its own garbage
    before = _now()
    result = job(*arguments)
    after = _now()
    del result
    return Cost(*(end - start for start, end in zip(before, after, strict=True)))


def timed_until(signal, job, *arguments):
    """The cost until the job first calls the function that `signal` is given, or else until its end."""
    moments = []
    signal(lambda *_: moments.append(_now()))
    gc.collect(1)
    before = _now()
    job(*arguments)
    return Cost(*(end - start for start, end in zip(before, [*moments, _now()][0], strict=True)))


def middle(costs):
    return Cost(*map(median, zip(*costs, strict=True)))


def side_by_side(*trials, runs, seconds=float("inf")):
    """The median of each trial, which is a function that returns a Cost. They take turns, `runs` times at most."""
    start, rounds = time.perf_counter(), []
    while len(rounds) < runs and (not rounds or time.perf_counter() - start < seconds):
        rounds.append([trial() for trial in trials])
    return [middle(costs) for costs in zip(*rounds, strict=True)]


def call(job, prepare=tuple):
    """A trial of `job`. `prepare` makes its arguments anew for each run, off the clock."""
    return lambda: timed(job, *prepare())


def run(command, text=None, statuses=(0,)):
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, env=_ENVIRONMENT, timeout=600)
    if statuses and done.returncode not in statuses:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}: {done.stderr.decode()[-2000:]}")
    return done


def process(*command):
    """A trial of a whole process. `waitkit` ends with 1 or 3 when its verdict is not `safe`."""
    return call(lambda: run(command, statuses=(0, 1, 3) if command[0] == WAITKIT else (0,)))


def on_every_core(job, items):
    def work():
        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(job, items))

    return call(work)


def with_peak(*command):
    """One run's Cost, and its peak in MiB. GNU time starts it, as a child of this process inherits our own peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        cost = timed(run, ["time", "--format=%M", f"--output={report.name}", *command])
        return cost, int(report.read()) / 1024


def allocated(job, *arguments):
    """The most bytes that a call holds at once."""
    tracemalloc.start()
    try:
        job(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def in_words(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"


def both(cost):
    return f"{in_words(cost.wall)} ({in_words(cost.cpu)})"
