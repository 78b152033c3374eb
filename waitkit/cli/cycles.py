"""`waitkit cycles`: a table on standard output, and the assumptions behind it on standard error."""

import argparse
from typing import cast

from waitkit.api.cycles import TABLES, Cycles, ManyCycles, cycles_under
from waitkit.cli.emit import add_output_options, emit, emit_table, note
from waitkit.cli.input_options import add_input_options, load_options, note_other_processors
from waitkit.cli.policy_options import add_policy_options, chosen_policy
from waitkit.cli.worker_options import add_worker_options, chosen_workers, keep_output_if_interrupted, note_failures
from waitkit.formats.load import Options
from waitkit.support.errors import WaitkitError
from waitkit.support.frames import Table
from waitkit.support.text import and_more
from waitkit.support.verdicts import NOT_PROVED, UNSAFE
from waitkit.timing.assumptions import OTHERS, Assumptions, assume
from waitkit.timing.machine import machine
from waitkit.timing.memory.caches import LEVELS
from waitkit.timing.notes import WHICH_TO_COMPARE

_ADVICE = {
    UNSAFE: "`waitkit check` names the missing waits, and `--policy safe` adds them",
    NOT_PROVED: "`waitkit check` names the warnings and the gaps",
}


def add_assumption_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("assumptions")
    group.add_argument("--model", metavar="FILE|GFX", help="a machine model's file, or a processor whose model to use")
    group.add_argument(
        "--waves-per-simd", type=float, metavar="N", help="may be a mean, such as 1.9 (default: from registers and LDS)"
    )
    group.add_argument("--workgroup-size", type=int, metavar="THREADS", help="(default: as declared, or 256)")
    group.add_argument(
        "--trips",
        action="append",
        metavar="[BLOCK=]N",
        help="the trip count of the loop with this header, or of all whose code states none (default: 8)",
    )
    group.add_argument(
        "--branch",
        action="append",
        metavar="[BLOCK=]P",
        help="the probability that this block's branch, or any, is taken (default: the way with the most work)",
    )
    group.add_argument("--latency-scale", type=float, default=1.0, metavar="X", help="multiply memory latency by this")
    group.add_argument(
        "--memory",
        choices=LEVELS,
        help="where the data is when it is first touched (default: dram, or as a trace shows)",
    )
    group.add_argument(
        "--anchor", metavar="TRACE", help="take the path, occupancy and memory behaviour from this trace"
    )


def chosen_assumptions(args: argparse.Namespace) -> Assumptions:
    return assume(
        model=args.model,
        waves_per_simd=args.waves_per_simd,
        workgroup_size=args.workgroup_size,
        trips=_by_block("--trips", args.trips or []),
        branches=_by_block("--branch", args.branch or []),
        latency_scale=args.latency_scale,
        memory=args.memory,
        anchor=args.anchor,
    )


def _by_block(option: str, settings: list[str]) -> dict[str, float]:
    numbers = {}
    for setting in settings:
        name, _, number = setting.rpartition("=")
        try:
            numbers[name.strip() or OTHERS] = float(number)
        except ValueError:
            raise WaitkitError(f"{option} takes a number or BLOCK=NUMBER, not {setting!r}") from None
    return numbers


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="a file or a folder; - is standard input")
    parser.add_argument("--line", type=int, action="append", metavar="N", help="what would this wait's stall save?")
    parser.add_argument("--print-model", metavar="GFX", help="print a processor's machine model, to copy and edit")
    add_input_options(parser)
    add_policy_options(parser)
    add_assumption_options(parser)
    add_worker_options(parser)
    add_output_options(parser, TABLES)


def run(args: argparse.Namespace) -> int:
    if args.print_model:
        emit(machine(args.print_model).to_yaml(), args)
        return 0
    if not args.inputs:
        raise WaitkitError("name a file or a folder to model")
    table = args.table or "functions"
    options = load_options(args)
    mcpu, mattr = options.pop("mcpu"), options.pop("mattr")
    source = args.inputs if len(args.inputs) > 1 else args.inputs[0]
    result = cycles_under(
        chosen_assumptions(args),
        source,
        mcpu,
        mattr,
        chosen_policy(args),
        cast(Options, options),
        chosen_workers(args),
        table,
    )
    args.result = result
    if isinstance(result, ManyCycles):
        keep_output_if_interrupted(result.unreadable, args)
    if args.line:
        if not isinstance(result, Cycles):
            raise WaitkitError("--line needs a single input")
        emit_table(result.savings_at(_output_lines(result, args.line)).round(1), args)
    elif table == "functions" and args.format in (None, "text"):
        emit(_functions_text(result.plain_table(table)), args)
    else:
        found = result.plain_table(table)
        emit_table(found.rounded(2) if args.format in (None, "text") else found, args)

    # The output of one run is often read beside that of another, whose occupancy this one cannot know.
    legend = [WHICH_TO_COMPARE] if table == "functions" and not args.line else []
    for line in dict.fromkeys(result.notes + legend):
        note(line)
    if isinstance(result, ManyCycles):
        return note_failures(result.unreadable)
    note_other_processors(result.program.path, result.program.mcpu.split(","), args)
    for verdict, advice in _ADVICE.items():
        if names := [name for name in result.checked.functions if result.checked.verdict_of(name) == verdict]:
            note(f"{verdict}: {and_more(names, 1)}; {advice}")
    return 0


def _output_lines(result: Cycles, lines: list[int]) -> list[int]:
    """`--line` counts in the user's file, where a wait that the pass adds belongs to the line that it precedes."""
    if not result.run:
        return lines
    waits = result.rows("waits")
    if without_wait := set(lines) - {row["input_line"] for row in waits}:
        raise WaitkitError("the policy puts no wait at this line", result.program.path, min(without_wait))
    return [row["line"] for row in waits if row["input_line"] in lines]


def _functions_text(table: Table) -> str:
    """Return the default table in its narrow form: whole cycles, and no column that is empty."""
    table = table.without("mcpu", "policy")
    columns = [name for name in table.columns if any(value not in (None, "") for value in table[name])]
    cells = [columns, *([_cell(name, row[name]) for name in columns] for row in table.records())]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(" ".join(map(str.rjust, row, widths)) + "\n" for row in cells)


def _cell(column: str, value: object) -> str:
    if value is None:
        return ""
    return f"{value:{'.0f' if 'cycles' in column else 'g'}}" if isinstance(value, float) else str(value)
