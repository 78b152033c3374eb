"""`waitkit compare`: a table or a report, and the verdicts and assumptions on standard error."""

import argparse

from waitkit.api.compare import Comparison, compare
from waitkit.cli.cycles import add_assumption_options
from waitkit.cli.emit import add_output_options
from waitkit.cli.input_options import add_input_options
from waitkit.cli.policy_options import add_rules_option, chosen_rules, without_rules
from waitkit.cli.study_options import add_report_options, finish, study_options
from waitkit.cli.worker_options import add_worker_options
from waitkit.insertion.policy.options import parse_setting
from waitkit.insertion.policy.policy import Policy, policy
from waitkit.insertion.policy.presets import DEFAULT
from waitkit.support.errors import WaitkitError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="a file, a folder or a sample; - is standard input")
    group = parser.add_argument_group("policies", "The first is the baseline. With none, every preset is compared.")
    group.add_argument("--policy", action="append", metavar="NAME|FILE", help="repeat it for each policy")
    group.add_argument("--set", action="append", default=[], metavar="OPTION=VALUE", help="change it in every policy")
    group.add_argument("--grid", action="append", default=[], metavar="OPTION[=A,B]", help="try these values, or all")
    group.add_argument("--patch", metavar="N", help="each policy without and with it; by default on its own kernel")
    add_rules_option(group, "each policy without and with the rules of this Python file, which is run")
    add_input_options(parser)
    add_assumption_options(parser)
    add_worker_options(parser)
    add_report_options(parser)
    add_output_options(parser, Comparison.TABLES)
    parser.epilog = "--mcpu takes several processors with commas. -o NAME.html or NAME.md writes a report. "
    parser.epilog += (
        "The exit status is 1 if the output of a policy after the first is unsafe, and 3 if one is not proved."
    )


def run(args: argparse.Namespace) -> int:
    settings, rules = dict(map(parse_setting, args.set)), chosen_rules(args)
    names = args.policy or ([DEFAULT] if settings or rules else [])
    policies = [policy(name, rules=rules).with_options(**settings) for name in names]
    grid = dict(_axis(text, policy(rules=rules)) for text in args.grid)
    if rules:
        policies = [side for chosen in policies for side in (without_rules(chosen), chosen)]
    elif settings and len(policies) == 1 and not grid and not args.patch:
        policies.insert(0, policy(names[0]))
    inputs = args.inputs[0] if len(args.inputs) == 1 else args.inputs or None
    result = compare(inputs, policies or None, grid=grid, patch=args.patch, **study_options(args))
    notes = [*result.notes, result.headline, *result.verdicts]
    return finish(result, args.table or "functions", notes, result.verdict_of_change, args)


def _axis(text: str, chosen: Policy) -> tuple[str, list[object]]:
    name, equals, values = text.partition("=")
    if equals and not values:
        raise WaitkitError(f"--grid {text} names no value")
    name = name.strip().replace("-", "_")
    return name, [*values.split(",")] if equals else list(chosen.describe(name).values)
