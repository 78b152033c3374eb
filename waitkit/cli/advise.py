"""`waitkit advise`: the changes on standard output, and each function's cycles on standard error."""

import argparse
from typing import cast

from waitkit.api.advise import TABLES, advise_under
from waitkit.cli.cycles import add_assumption_options, chosen_assumptions
from waitkit.cli.emit import add_output_options, emit, emit_table, note
from waitkit.cli.input_options import add_input_options, load_options
from waitkit.cli.policy_options import add_policy_options, chosen_policy
from waitkit.cli.worker_options import add_worker_options, chosen_workers, keep_output_if_interrupted, note_failures
from waitkit.formats.inputs import is_many
from waitkit.formats.load import Options
from waitkit.support import files
from waitkit.support.errors import WaitkitError
from waitkit.support.text import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a file or a folder; - is standard input")
    parser.add_argument("--write", metavar="FILE", help="write the assembly with the proved edits to this file")
    add_input_options(parser)
    add_policy_options(parser)
    add_assumption_options(parser)
    add_worker_options(parser)
    add_output_options(parser, TABLES)


def run(args: argparse.Namespace) -> int:
    options = load_options(args)
    mcpu, mattr = options.pop("mcpu"), options.pop("mattr")
    source = args.inputs if len(args.inputs) > 1 else args.inputs[0]
    assumptions, policy = chosen_assumptions(args), chosen_policy(args)
    if args.write is not None:
        _check_destination(args, source)
    result = advise_under(assumptions, source, mcpu, mattr, policy, cast(Options, options), chosen_workers(args))
    args.result = result
    keep_output_if_interrupted(result.unreadable, args)
    if args.write:
        files.refuse_to_replace(args.write, list(args.files_read), ())
        result.save(args.write)
        edits = counted(sum(result.plain_table("functions")["edits"]), "edit")
        note(f"wrote {args.write}, with {edits}")
        if not any(
            line.lstrip().startswith((".amdhsa_kernel", ".amd_kernel_code_t")) for line in result.run.program.lines
        ):
            note("note: that text has no kernel descriptor; to run it, make the same edits in the kernel's source")
    if args.table or args.format not in (None, "text"):
        table = result.plain_table(args.table or "advice")
        emit_table(table.rounded(1) if args.format in (None, "text") else table, args)
    else:
        emit("".join(f"{head}\n    {action}\n    {reason}\n" for head, action, reason in result.paragraphs), args)
    for line in (*result.assumptions, *result.notes):
        note(line)
    return note_failures(result.unreadable)


def _check_destination(args: argparse.Namespace, source: object) -> None:
    """Refuse before the search what would fail after it, or lose the edited text."""
    if is_many(source):
        raise WaitkitError("--write takes a single input; name one file, and no folder")
    if args.write in ("", "-"):
        raise WaitkitError("--write needs a file, since the advice goes to standard output")
    if args.output and files.is_same_destination(args.write, args.output):
        raise WaitkitError("the advice would replace the edited text; name another file", args.output)
