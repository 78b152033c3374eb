"""Which instruction of one build is which of another, whatever their registers and labels are called.

As in a patience diff, instructions whose key occurs equally often on both sides of a gap are paired, the longest
run of pairs that keeps its order is fixed, and the gaps between are treated alike, with ever coarser keys.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

Keys = Sequence[Sequence[Hashable]]  # for each level of detail, finest first, the key of each instruction

_NAMES = re.compile(
    r"\b(?:killed|renamable|dead|undef|internal) |[$%@][\w.]+|\b(?:[vsa]|ttmp)(?:\d+\b|\[[^\]]*\])"
    r"|\.[lL]\w+|\[\[[^\]]*\]\]|\s+"
)
_MAX_ROUNDS = 40  # so that no input takes quadratic time


class Alignment(NamedTuple):
    in_order: list[tuple[int, int]]
    partner: dict[int, int]  # those in order, and those that moved
    is_identical: bool


def without_names(text: str) -> str:
    """Few lines repeat, but most operands do."""
    operands = text.partition("::")[0].partition(", debug-")[0].split(", ")
    return ",".join(map(_operand_without_names, operands))


@lru_cache(1 << 13)
def _operand_without_names(text: str) -> str:
    return _NAMES.sub("", text)


def align(before: Keys, after: Keys) -> Alignment:
    if before[0] == after[0]:
        same = [(index, index) for index in range(len(before[0]))]
        return Alignment(same, dict(same), True)
    fixed: list[tuple[int, int]] = []
    gaps = [(range(len(before[0])), range(len(after[0])), 0)]
    while gaps:
        old, new, rounds = gaps.pop()
        if old and new and rounds < _MAX_ROUNDS and (anchors := _anchors(before, after, old, new)):
            fixed += anchors
            starts = [(old.start - 1, new.start - 1), *anchors]
            for (a, b), (c, d) in zip(starts, [*anchors, (old.stop, new.stop)], strict=True):
                gaps.append((range(a + 1, c), range(b + 1, d), rounds + 1))
    fixed.sort()
    partner = dict(fixed)
    for ours, theirs in zip(before[:-1], after[:-1], strict=True):
        taken = set(partner.values())
        free = (index for index in range(len(ours)) if index not in partner)
        partner.update(_pairs(ours, theirs, free, (i for i in range(len(theirs)) if i not in taken), False))
    return Alignment(fixed, partner, False)


def _anchors(before: Keys, after: Keys, old: range, new: range) -> list[tuple[int, int]]:
    for equally_often in (True, False):
        for ours, theirs in zip(before, after, strict=True):
            if pairs := _pairs(ours, theirs, old, new, equally_often):
                return _longest_in_order(sorted(pairs))
    return []


def _pairs(
    ours: Sequence[Hashable], theirs: Sequence[Hashable], old: Iterable[int], new: Iterable[int], equally_often: bool
) -> list[tuple[int, int]]:
    """Pair the first occurrence of each key with the first on the other side, the second with the second, and so on."""
    places: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index in old:
        places[ours[index]][0].append(index)
    for index in new:
        places[theirs[index]][1].append(index)
    shared = (both for both in places.values() if not equally_often or len(both[0]) == len(both[1]))
    return [pair for left, right in shared for pair in zip(left, right, strict=False)]


def _longest_in_order(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    ends: list[int] = []
    lengths = []
    for _, index in pairs:
        length = bisect_left(ends, index)
        ends[length : length + 1] = [index]
        lengths.append(length)
    chosen: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]
