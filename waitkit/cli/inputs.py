"""The options that say what to read, shared by every command."""

import argparse
from typing import Any

from waitkit.formats.load import load
from waitkit.program.model import Program


def add_input_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("input")
    group.add_argument("--mcpu", "-mcpu", metavar="GFX", help="the processor, where the file does not say")
    group.add_argument("--mattr", "-mattr", metavar="+A,-B", help="target features, as llc takes them")
    group.add_argument("--function", metavar="NAME", help="look at this function only")


def load_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `load`, for commands that read their files in worker processes."""
    return {"mcpu": args.mcpu, "mattr": args.mattr, "function": args.function}


def load_input(path: str, args: argparse.Namespace) -> Program:
    return load(path, **load_options(args))
