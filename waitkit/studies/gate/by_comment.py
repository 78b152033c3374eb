"""What the comments `; waitkit: accept RULE` accept."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from waitkit.checking.findings import Finding
from waitkit.studies.gate.evidence import Comment
from waitkit.studies.gate.uses import Use


def accepted_by_comments(comments: Sequence[Comment], uses: Sequence[Use]) -> tuple[set[int], list[Comment]]:
    """Return the indices of the uses that the comments accept, and the comments that have no finding.

    To accept a use is to say that its producer has finished, so the later uses of that result go with it.
    """
    on_line: dict[tuple[int, str], list[int]] = defaultdict(list)
    with_wait: dict[Hashable, list[int]] = defaultdict(list)
    repeats: dict[Hashable, list[int]] = defaultdict(list)
    for index, use in enumerate(uses if comments else ()):
        on_line[use.finding.line, use.finding.rule].append(index)
        if use.is_masked:
            repeats[_result(use.finding)].append(index)
        elif use.finding.shared_wait:
            with_wait[_wait(use.finding)].append(index)

    accepted: set[int] = set()
    idle = []
    for comment in comments:
        first = next((index for index in on_line[comment.line, comment.rule] if index not in accepted), None)
        if first is None:
            idle.append(comment)
            continue
        later = (index for index in with_wait[_wait(uses[first].finding)] if index > first and index not in accepted)
        for index in [first, *later][: comment.uses]:
            accepted.update([index, *repeats.pop(_result(uses[index].finding), ())])
    return accepted, idle


def _wait(finding: Finding) -> Hashable:
    return finding.function, finding.counter, finding.shared_wait and finding.shared_wait.before


def _result(finding: Finding) -> Hashable:
    return finding.function, finding.counter, finding.producer_line
