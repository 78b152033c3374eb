"""The options that choose a policy."""

import argparse
from collections.abc import Sequence

from waitkit.cli.emit import note
from waitkit.insertion.policy.options import parse_setting
from waitkit.insertion.policy.policy import Policy, policy
from waitkit.insertion.policy.presets import DEFAULT, PRESETS
from waitkit.insertion.policy.user_rule import UserRule


def add_policy_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("policy")
    choices = (
        f"{', '.join(PRESETS)}, one with patches added or removed (llvm-22+220357, safe-without-220357), or a YAML file"
    )
    group.add_argument("--policy", metavar="NAME|FILE", help=choices)
    group.add_argument(
        "--set", action="append", default=[], metavar="OPTION=VALUE", help="change an option; see `waitkit policies`"
    )
    add_rules_option(group, "add the rules of this Python file, which is run")


def add_rules_option(group: argparse._ArgumentGroup, meaning: str) -> None:
    group.add_argument("--rules", action="append", default=[], metavar="FILE.py", help=meaning)


def chosen_rules(args: argparse.Namespace) -> list[UserRule]:
    if not args.rules:
        return []
    from waitkit.insertion.policy.rule_file import read_rules

    return [rule for path in args.rules for rule in read_rules(path)]


def with_settings(name: str, settings: list[str], rules: Sequence[UserRule] = ()) -> Policy:
    chosen = policy(name, rules=rules).with_options(**dict(map(parse_setting, settings)))
    for remark in chosen.notes:
        note(f"note: {remark}")
    return chosen


def without_rules(chosen: Policy) -> Policy:
    return Policy(chosen.preset, chosen.options)


def chosen_policy(args: argparse.Namespace) -> Policy | None:
    """Return None if the command line says nothing about the policy."""
    if not (args.policy or args.set or args.rules):
        return None
    return with_settings(args.policy or DEFAULT, args.set, chosen_rules(args))
