"""What `compare` and `diff` share: the assumptions as keywords, and where the result goes."""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from waitkit.api.reproduce import command_line
from waitkit.cli.cycles import chosen_assumptions
from waitkit.cli.emit import PAGES, emit_table, ending, note, refuse_to_lose_an_input
from waitkit.cli.input_options import load_options, note_other_processors
from waitkit.cli.worker_options import chosen_workers, keep_output_if_interrupted, note_failures
from waitkit.support.errors import WaitkitError
from waitkit.support.verdicts import Verdict, exit_status

if TYPE_CHECKING:
    from waitkit.api.compare import Comparison
    from waitkit.api.diff import Diff

_REPORTS = (*PAGES, ".md")
_PLAIN = ("", ".txt")


def add_report_options(parser: argparse.ArgumentParser) -> None:
    purpose = "quote source lines and your rules in the report, from this file or folder and no other"
    parser.add_argument("--sources", action="append", metavar="PATH", help=purpose)


def study_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that both functions take."""
    assumed = chosen_assumptions(args)._asdict()
    assumed |= {name: dict(assumed[name]) for name in ("trips", "branches")}
    if _wants_report(args) and (args.table or args.format):
        raise WaitkitError("a report has every table; leave out --table and --format, or name another file")
    if args.sources and not _wants_report(args):
        raise WaitkitError("--sources is for a report: add -o FILE.html or -o FILE.md")
    if not args.format and ending(args) not in (*_REPORTS, *_PLAIN):
        cause = "a report's name ends in .html or .md, and a table's in .txt, .csv or .json, unless --format is given"
        raise WaitkitError(cause, args.output)
    return load_options(args) | assumed | {"executor": chosen_workers(args)}


def _wants_report(args: argparse.Namespace) -> bool:
    return ending(args) in _REPORTS


def finish(result: Comparison | Diff, table: str, notes: list[str], verdict: Verdict, args: argparse.Namespace) -> int:
    """Write the result, and return the exit status for `verdict`."""
    if sys.argv[1:2] == [args.command]:
        result.command = command_line(["waitkit", *sys.argv[1:]])
    keep_output_if_interrupted(result.unreadable, args)
    if _wants_report(args):
        refuse_to_lose_an_input(args)
        result.report(args.output, sources=args.sources)
    else:
        rows = result.plain_table(table)
        emit_table(rows.rounded(2) if args.format in (None, "text") else rows, args)
    if args.mcpu:
        processors: dict[str, list[str]] = defaultdict(list)
        functions = result.plain_table("functions")
        for path, mcpu in zip(functions["file"], functions["mcpu"], strict=True):
            processors[path] += [mcpu] if mcpu else []
        for path in sorted(processors):
            note_other_processors(path, processors[path], args)
    for line in notes:
        note(line)
    return note_failures(result.unreadable) or exit_status(verdict)
