"""`waitkit diff`: a table or a report, and the headline and assumptions on standard error."""

import argparse

from waitkit.api.diff import Diff, diff
from waitkit.api.study import bounded
from waitkit.cli.cycles import add_assumption_options
from waitkit.cli.emit import add_output_options
from waitkit.cli.input_options import add_input_options
from waitkit.cli.policy_options import add_rules_option, chosen_rules, with_settings, without_rules
from waitkit.cli.study_options import add_report_options, finish, study_options
from waitkit.cli.worker_options import add_worker_options
from waitkit.insertion.policy.presets import DEFAULT


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="a file or a folder; or, alone, a patch")
    parser.add_argument(
        "after", nargs="?", metavar="AFTER", help="leave it out with two --llc, two --policy, or one of each"
    )
    group = parser.add_argument_group("sides", "Give --policy or --llc once for both sides, or once for each.")
    group.add_argument("--policy", action="append", metavar="NAME|FILE", help="run the pass first")
    group.add_argument("--set", action="append", default=[], metavar="OPTION=VALUE", help="change it on both sides")
    group.add_argument("--after-mattr", metavar="+A,-B", help="target features of the second side only")
    add_rules_option(group, "give the second side the rules of this Python file, which is run")
    add_input_options(parser)
    add_assumption_options(parser)
    add_worker_options(parser)
    add_report_options(parser)
    add_output_options(parser, Diff.TABLES)
    parser.epilog = "-o NAME.html or NAME.md writes a report. "
    parser.epilog += "The exit status is 1 for a new error, and 3 for a new warning or gap."


def run(args: argparse.Namespace) -> int:
    options = study_options(args)
    rules = chosen_rules(args)
    names = args.policy or ([DEFAULT] if args.set or rules else [])
    policies = [with_settings(name, args.set, rules) for name in names]
    if rules and not (args.llc and args.after is None):
        policies = [without_rules(policies[0]), *(policies[1:] or policies)]
    for name, values in (("policy", policies), ("llc", args.llc)):
        options[name] = values[0] if values and len(values) == 1 else values or None
    if args.after_mattr:
        options["mattr"] = args.mattr, ",".join(filter(None, (args.mattr, args.after_mattr)))
    result = diff(args.before, args.after, **options)
    is_patch = not any(row.outcome for row in result.found.functions) and args.after is None
    table = args.table or ("changes" if is_patch else "functions")
    notes = [*result.notes, *_new_findings(result), result.headline]
    return finish(result, table, notes, result.verdict_of_change, args)


def _new_findings(result: Diff) -> list[str]:
    """Name what sets the exit status, since the default table does not."""
    hazards = sorted(result.found.hazards, key=lambda row: row.severity != "error")
    findings = [(row, f"new {row.severity} in {row.function}") for row in hazards]
    gaps = [(row, f"new gap in {row.function or 'the file'}") for row in result.found.gaps]
    return bounded(
        [
            f"{row.file}{f', line {line}' if (line := row.input_line or row.line) else ''}: {what}: {row.message}"
            for row, what in findings + gaps
        ]
    )
