"""`waitkit check`: findings on standard output, in a compiler's style; the verdict and its limits on standard error."""

import argparse
import sys
from collections import defaultdict
from itertools import chain

from waitkit.api.check import Check, check
from waitkit.checking.report import Report
from waitkit.checking.unchecked import Unchecked
from waitkit.cli.emit import add_output_options, emit, emit_table, note
from waitkit.cli.input_options import add_input_options, load_options
from waitkit.cli.policy_options import add_policy_options, chosen_policy
from waitkit.cli.worker_options import add_worker_options, chosen_workers, keep_output_if_interrupted, note_failures
from waitkit.support.errors import WaitkitError
from waitkit.support.files import is_same_destination
from waitkit.support.verdicts import exit_status

_MOST_FINDINGS_ON_SCREEN = 20
_MOST_LINES_OF_A_KIND = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a file or a folder; - is standard input")
    parser.add_argument(
        "--exclude",
        metavar="PATTERN",
        action="append",
        default=[],
        help="leave out these files or folders, as 'old/*.s'",
    )
    add_input_options(parser)
    parser.add_argument(
        "--workgroup-size", type=_workgroup, metavar="N|X,Y,Z", help="the work-items of a launch, for the proof of LDS"
    )
    add_policy_options(parser)
    add_worker_options(parser)
    group = parser.add_argument_group("known findings")
    group.add_argument("--baseline", metavar="FILE", help="accept the findings and gaps in this file")
    group.add_argument("--write-baseline", metavar="FILE", help="accept them all, and write them to this file")
    group.add_argument("--other-checkout", action="store_true", help="the inputs are a copy of the baseline's files")
    group.add_argument("--ignore", metavar="RULE", action="append", default=[], help="accept a rule or a kind of gap")
    add_output_options(parser, Check.TABLES, formats=["sarif"])


def _workgroup(text: str) -> int | tuple[int, ...]:
    try:
        return tuple(map(int, text.split(","))) if "," in text else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a size such as 256 or 16,16,1, not {text!r}") from None


def run(args: argparse.Namespace) -> int:
    source = args.inputs if len(args.inputs) > 1 else args.inputs[0]
    if args.table and args.format == "sarif":
        raise WaitkitError("SARIF holds the findings and gaps, and no other table; leave out --table")
    if args.output and args.write_baseline and is_same_destination(args.output, args.write_baseline):
        raise WaitkitError("the output would replace the baseline; name another file", args.output)
    result = check(
        source,
        policy=chosen_policy(args),
        workgroup_size=args.workgroup_size,
        baseline=args.baseline,
        write_baseline=args.write_baseline,
        other_checkout=args.other_checkout,
        ignore=args.ignore,
        exclude=args.exclude,
        executor=chosen_workers(args),
        **load_options(args),
    )
    args.result = result
    keep_output_if_interrupted(result.unreadable, args)
    if args.format == "sarif":
        emit(result.sarif, args)
    elif args.table == "groups" and args.format in (None, "text"):
        emit(result.overview, args)
    elif args.table or args.format not in (None, "text"):
        emit_table(result.plain_table(args.table or "findings"), args)
    else:
        emit(_text(result, is_on_screen=args.output in (None, "-") and bool(sys.stdout and sys.stdout.isatty())), args)

    status = note_failures(result.unreadable, by_cause=True)
    for remark in result.notes:
        note(f"note: {remark}")
    by_verdict = note_verdict(result)
    return status or by_verdict


def _text(result: Check, *, is_on_screen: bool) -> str:
    """A library's groups come first. On a terminal, thousands of findings would only scroll them away."""
    if len({report.path for report in result.reports if report.checked.findings}) < 2:
        return result.text
    findings = sum(len(report.checked.findings) for report in result.reports)
    if is_on_screen and findings > _MOST_FINDINGS_ON_SCREEN:
        return f"{result.overview}\nTo read the {findings:,} findings, check one file, or add -o FILE or a pipe.\n"
    return f"{result.overview}\n{result.text}"


def note_verdict(result: Check) -> int:
    """Print the verdict and what it does not cover, and return its exit status."""
    _note_unchecked(result)
    note(result.summary)
    return exit_status(result.verdict)


def _note_unchecked(result: Check) -> None:
    """A line for each message, with its first place. Of a kind with many messages, the first stands for all."""
    kinds: dict[str, dict[str, list[tuple[Report, Unchecked]]]] = defaultdict(lambda: defaultdict(list))
    for report in result.reports:
        for item in report.checked.unchecked:
            kinds[item.kind][item.message].append((report, item))
    for messages in kinds.values():
        is_few = len(messages) <= (_MOST_LINES_OF_A_KIND if len(result.reports) == 1 else 1)
        for alike in messages.values() if is_few else [list(chain(*messages.values()))]:
            report, first = alike[0]
            others = sum(item.places for _, item in alike) - 1
            more = f" and {others:,} more" if others else ""
            where = f" ({report.place(first.line)}{more})" if first.line else "" if is_few else f" ({more.strip()})"
            note(f"not checked: {first.message}{where}{f' [{first.kind}]' if first.is_gap else ''}")
