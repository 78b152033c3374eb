"""`waitkit insert`"""

import argparse

from waitkit.api.run import TABLES, insert
from waitkit.cli.inputs import add_input_options, load_input
from waitkit.cli.output import add_output_options, emit, emit_table, note
from waitkit.cli.policy_options import add_policy_options, chosen_policy
from waitkit.insertion.presets import DEFAULT


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="MIR, assembly, IR, OpenCL or a code object; - is standard input")
    parser.add_argument("--rederive", action="store_true", help="first take out the waits that only registers need")
    add_input_options(parser)
    add_policy_options(parser)
    add_output_options(parser, TABLES)


def run(args: argparse.Namespace) -> int:
    policy = chosen_policy(args) or DEFAULT
    args.result = result = insert(load_input(args.file, args), policy, rederive=args.rederive)
    if assumptions := result.rewrite.assumptions:
        note(f"note: assuming {' and '.join(assumptions)}")
    if args.table or args.format:
        emit_table(getattr(result, args.table or "waits"), args)
    else:
        emit(result.text, args)
    return 0
