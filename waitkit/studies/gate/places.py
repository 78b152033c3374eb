"""Which instruction of today's code is the one that a baseline knows, when lines have moved and names have changed.

A function's *outline* is its mnemonics, without the waits, barriers and padding that come and go as findings are
fixed. A `Place` describes one instruction of it. Baselines store places, so to compute them in another way takes a new
version of the format.
"""

from __future__ import annotations

import re
from base64 import urlsafe_b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from waitkit.checking.findings import Finding
from waitkit.program.instruction import Instruction, mnemonic
from waitkit.program.model import Function

_MNEMONIC = re.compile(r"\w+_\w+|^\w+$")
_FIXES = ("S_WAIT", "S_BARRIER", "S_NOP", "V_NOP", "S_DELAY_ALU")
_NEIGHBOURS = 6
_WIDTH = 2  # the bytes that stand for one mnemonic in an outline


class Place(NamedTuple):
    """Each part is a short hash."""

    before: str  # of the instruction and those just before it
    after: str  # of the instruction and those just after it
    copy: str  # which one it is, of how many with the same `before` and `after`, as in an unrolled loop
    rank: str  # which one it is, of how many with its mnemonic

    @classmethod
    def parse(cls, text: str) -> Place:
        return cls(text[:3], text[3:6], text[6:8], text[8:])


PLACE_PATTERN = r"[A-Za-z0-9_-]{10}"

# Each of these singles out one instruction of a function.
_IDENTITIES = (attrgetter("before", "after", "copy"), attrgetter("before", "rank"), attrgetter("after", "rank"))


def plain_mnemonic(words: str) -> str:
    """Return the mnemonic in a part of a message. Disassemblers differ on whether they print the encoding's suffix."""
    found = _MNEMONIC.search(words)
    return found[0].lower().removesuffix("_e32").removesuffix("_e64") if found else ""


def short_hash(data: bytes, length: int) -> str:
    return urlsafe_b64encode(crc32(data).to_bytes(4)).decode()[:length]


def outline_of(function: Function, findings: Iterable[Finding], is_assembly: bool) -> tuple[bytes, list[int]]:
    """Return a function's outline, and the index in it of each finding. One at a wait counts at what follows."""
    codes: list[bytes] = []
    by_line: dict[int, int] = {}
    by_site: dict[tuple[int, int, int], int] = {}  # A line of a macro holds many instructions.
    for index, block in enumerate(function.blocks):
        by_line.setdefault(block.line, len(codes))
        for position, (line, instruction) in enumerate(zip(block.lines, block.instructions, strict=True)):
            by_line.setdefault(line, len(codes))
            by_site[line, index, position] = len(codes)
            if not _comes_and_goes(instruction):
                codes.append(_code(mnemonic(instruction, is_assembly)))

    def index_of(finding: Finding) -> int:
        first, at = by_line.get(finding.line, len(codes)), finding.consumer_at
        return by_site.get((finding.line, at.block, at.position), first) if at else first

    return b"".join([*codes, _code("")]), list(map(index_of, findings))


def _comes_and_goes(instruction: Instruction) -> bool:
    return instruction.opcode.name.startswith(_FIXES) or "meta" in instruction.opcode.traits


@lru_cache(1 << 12)
def _code(name: str) -> bytes:
    return crc32(ascii(plain_mnemonic(name)).encode()).to_bytes(4)[:_WIDTH]


class Places:
    """The place of each instruction of an outline."""

    def __init__(self, outline: bytes) -> None:
        starts, reach = range(0, len(outline), _WIDTH), _NEIGHBOURS * _WIDTH
        self._sides = [(outline[max(at - reach, 0) : at + _WIDTH], outline[at : at + reach + _WIDTH]) for at in starts]
        self._copies = _ranks(self._sides)
        self._ranks = _ranks([outline[at : at + _WIDTH] for at in starts])

    def __getitem__(self, index: int) -> Place:
        before, after = self._sides[index]
        copy, rank = (short_hash(b"%d/%d" % ranks[index], 2) for ranks in (self._copies, self._ranks))
        return Place(short_hash(before, 3), short_hash(after, 3), copy, rank)

    def paired(self, known: Sequence[Place], at_fault: Collection[int]) -> dict[int, int]:
        """Return, for each instruction at fault that is one of the `known`, its index among those.

        The closest likeness goes first. A known instruction that is still there, and is no longer at fault, was fixed
        and stands for no other.
        """
        places = {index: self[index] for index in at_fault}
        partners: dict[int, int] = {}
        free = dict(enumerate(known))

        def pair(key: Callable[[Place], Hashable], left_out: Collection[int] = ()) -> None:
            waiting = defaultdict(list)
            for number in reversed(free):
                if number not in left_out:
                    waiting[key(free[number])].append(number)
            for index, place in places.items():
                if index not in partners and (alike := waiting[key(place)]):
                    partners[index] = alike.pop()
                    del free[partners[index]]

        for identity in _IDENTITIES:
            pair(identity)
            if not free or len(partners) == len(places):
                return partners
            sound = [place for index, place in enumerate(self._all) if index not in places]
            fixed = set(map(identity, sound))
            free = {number: place for number, place in free.items() if identity(place) not in fixed}
        fixed_before = _with_one_side(free, sound, attrgetter("before", "after"))
        fixed_after = _with_one_side(free, sound, attrgetter("after", "before"))
        pair(attrgetter("before", "after"))
        pair(attrgetter("before"), fixed_after)
        pair(attrgetter("after"), fixed_before)
        pair(attrgetter("rank"), fixed_before | fixed_after)
        return partners

    @cached_property
    def _all(self) -> list[Place]:
        return [self[index] for index in range(len(self._sides))]


def _with_one_side(
    known: Mapping[int, Place], sound: Iterable[Place], sides: Callable[[Place], tuple[str, str]]
) -> set[int]:
    """Return the known places whose first side a sound instruction has. One with both sides is just another copy."""
    others = defaultdict(set)
    for side, other in map(sides, sound):
        others[side].add(other)
    return {number for number, place in known.items() if not others[sides(place)[0]] <= {sides(place)[1]}}


def _ranks(keys: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Return for each key how many equal ones come before it, and how many there are."""
    totals, seen, ranks = Counter(keys), Counter[Hashable](), []
    for key in keys:
        ranks.append((seen[key], totals[key]))
        seen[key] += 1
    return ranks
