"""What `compare` and `diff` share: the assumptions as keywords, and where the result goes."""

import argparse
import os
import shlex
import sys
from typing import Any

from waitkit.api.study import Study
from waitkit.cli.cycles import chosen_assumptions
from waitkit.cli.inputs import load_options
from waitkit.cli.output import emit_table, note
from waitkit.cli.workers import chosen_workers, note_failures
from waitkit.errors import WaitkitError

_REPORTS = (".html", ".htm", ".md")
_TABLES = {"": None, ".txt": None, ".csv": "csv", ".json": "json"}


def study_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that both functions take."""
    assumed = chosen_assumptions(args)._asdict()
    assumed |= {name: dict(assumed[name]) for name in ("trips", "branches")}
    if _wants_report(args) and (args.table or args.format):
        raise WaitkitError("a report has every table; leave out --table and --format, or name another file")
    if not args.format and _ending(args) not in (*_REPORTS, *_TABLES):
        cause = "a report's name ends in .html or .md, and a table's in .txt, .csv or .json, unless --format is given"
        raise WaitkitError(cause, args.output)
    return load_options(args) | assumed | {"executor": chosen_workers(args)}


def _ending(args: argparse.Namespace) -> str:
    return str(os.path.splitext(args.output or "")[1].lower())


def _wants_report(args: argparse.Namespace) -> bool:
    return _ending(args) in _REPORTS


def finish(result: Study, table: str, notes: list[str], args: argparse.Namespace) -> int:
    if sys.argv[1:2] == [args.command]:
        result.command = shlex.join(["waitkit", *sys.argv[1:]])
    if _wants_report(args):
        result.report(args.output)
    else:
        frame = getattr(result, table)
        frame = frame() if callable(frame) else frame
        args.format = args.format or _TABLES[_ending(args)]
        emit_table(frame.round(2) if args.format in (None, "text") else frame, args)
    for line in notes:
        note(line)
    return note_failures(result.unreadable)
