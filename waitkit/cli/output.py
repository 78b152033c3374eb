"""Where results go: standard output holds only the code or table asked for, and notes go to standard error."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from waitkit import files

if TYPE_CHECKING:
    import pandas as pd


def add_output_options(parser: argparse.ArgumentParser, tables: Sequence[str] = ()) -> None:
    """`-o`, and `--table` and `--format` for a command whose result has `tables`. Both default to None."""
    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output", metavar="FILE", help="write here instead of to standard output")
    if tables:
        group.add_argument("--table", choices=tables, help="print this table")
        group.add_argument("--format", choices=("text", "csv", "json"), help="how to print it (default: text)")


def emit(content: str | bytes, args: argparse.Namespace) -> None:
    if args.output in (None, "-"):
        sys.stdout.flush()
        sys.stdout.buffer.write(files.encode(content))
    else:
        files.write(args.output, content)


def emit_table(frame: pd.DataFrame, args: argparse.Namespace) -> None:
    from waitkit.views.tables import render

    emit(render(frame, args.format or "text"), args)


def note(message: str) -> None:
    print(message, file=sys.stderr)
