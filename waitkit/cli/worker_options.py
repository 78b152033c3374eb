"""The options that say where the work on many inputs runs, and what is said of those that fail."""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from waitkit.cli.emit import note
from waitkit.studies.executors import INTERRUPTED
from waitkit.support.errors import WaitkitError
from waitkit.support.text import counted

_MOST_FAILURES = 8
_MOST_LINES_OF_ONE = 4


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("many inputs").add_mutually_exclusive_group()
    group.add_argument("-j", "--jobs", type=int, metavar="N", help="local processes (default: one for each core)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster, which needs no shared files")


def chosen_workers(args: argparse.Namespace) -> int | str | None:
    workers: int | str | None = args.scheduler or args.jobs
    return workers


def keep_output_if_interrupted(failures: Sequence[WaitkitError], args: argparse.Namespace) -> None:
    """After Ctrl-C the part that is finished may go to standard output, but never into a file that passes for whole."""
    if args.output not in (None, "-") and any(error.cause == INTERRUPTED for error in failures):
        note(f"waitkit: interrupted; {args.output} is left as it was")
        raise KeyboardInterrupt


def _by_cause(errors: Sequence[WaitkitError]) -> Iterator[str]:
    """A tool's complaint names the file and quotes the line, so only the words of its first error count."""
    alike: dict[str, list[WaitkitError]] = defaultdict(list)
    for error in errors:
        complaint = re.search(r"\berror: (.*)", error.cause)
        alike[complaint[1] if complaint else error.cause].append(error)
    for first, *others in sorted(alike.values(), key=len, reverse=True)[:_MOST_FAILURES]:
        lines = str(first).splitlines()[:_MOST_LINES_OF_ONE]
        yield "\n".join([*lines, *([f"    and the same in {counted(len(others), 'more file')}"] if others else [])])
    yield f"{counted(len(errors), 'input')} could not be read, for {counted(len(alike), 'cause')}; see --table failures"


def note_failures(failures: Sequence[WaitkitError], *, by_cause: bool = False) -> int:
    """Print each, or with `by_cause`, for a command that has the table `failures`, the first of many alike.

    Returns the exit status: 0 with none, 130 after Ctrl-C, and otherwise 2.
    """
    errors = [error for error in failures if error.cause != INTERRUPTED]
    for message in _by_cause(errors) if by_cause and len(errors) > _MOST_FAILURES else map(str, errors):
        note(f"waitkit: error: {message}")
    if unfinished := len(failures) - len(errors):
        note(f"waitkit: interrupted; the results lack {unfinished:,} of the inputs")
    return 130 if unfinished else 2 if errors else 0
