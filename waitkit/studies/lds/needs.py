"""What a wait or a barrier does for LDS, and whether it may do more."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from waitkit.analysis.inlining import inlined
from waitkit.analysis.values.domain import Site
from waitkit.checking.races.cache import proof_of
from waitkit.checking.races.results import Change, Judgement, Race
from waitkit.insertion.assembly.beyond_lds import WaitPurpose, barrier_beyond_lds
from waitkit.insertion.pipeline import Rewrite
from waitkit.insertion.policy.policy import policy
from waitkit.isa.counters import Counter
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function, Program

_HALVES = ("S_BARRIER_SIGNAL", "S_BARRIER_WAIT")


class Need(NamedTuple):
    """The answer for one count of a wait, or for a barrier. It holds while all other waits and barriers stay.

    Registers are no part of it: a count that LDS does not need may still be a register's.
    """

    function: Function  # with its subroutines inlined
    counter: Counter | None  # None for a barrier
    count: int  # type: ignore[assignment]
    is_decided: bool  # whether LDS is proved free of races as the code is; otherwise the rest says nothing
    is_needed: bool  # by LDS
    weakest: int  # the highest count that LDS allows, which is the counter's limit if it needs none
    race: Race | None  # the first race with a higher count or without the barrier, if one has a witness
    beyond_lds: int  # the line of an instruction outside LDS that it may order too, or 0

    @property
    def is_needless(self) -> bool:
        """Whether no access to LDS or to other memory needs it."""
        return self.is_decided and not self.is_needed and not self.beyond_lds


class LdsNeeds:
    """Answers for the lines of one program. The addresses of each kernel are followed once."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._infos = Rewrite(program, policy(), adds=False).infos
        self._proof_of = cache(proof_of)

    @cached_property
    def _sites(self) -> dict[int, dict[Function, list[Site]]]:
        """Where the wait or barrier of each line stands. One in a subroutine has a site for each call."""
        sites: dict[int, dict[Function, list[Site]]] = defaultdict(lambda: defaultdict(list))
        for function in inlined(self._program):
            for index, block in enumerate(function.blocks):
                for position, instruction in enumerate(block.instructions):
                    if instruction.wait or _is_barrier(instruction):
                        sites[block.lines[position]][function].append(Site(index, position))
        return sites

    def at(self, line: int) -> list[Need]:
        """Return the answers for a line of the program's own text.

        There is one for each count that may retire an LDS access, or one for a barrier, in each kernel that runs it.
        """
        return [need for found in self._sites.get(line, {}).items() for need in self._in_function(*found)]

    def _in_function(self, function: Function, sites: list[Site]) -> Iterator[Need]:
        if not self._proof_of(function).uses:
            return
        instruction = function.blocks[sites[0].block].instructions[sites[0].position]
        if _is_barrier(instruction):
            yield self._of_barrier(function, sites)
        for counter in instruction.wait or {}:
            purposes = [WaitPurpose(function, site, counter, self._infos(function)) for site in sites]
            if any(purpose.may_retire_lds for purpose in purposes):
                yield self._of_count(function, sites, counter, max(purpose.beyond_lds() for purpose in purposes))

    def _of_count(self, function: Function, sites: list[Site], counter: Counter, beyond_lds: int) -> Need:
        proof, limit = self._proof_of(function), function.target.limits[counter]
        counts = function.blocks[sites[0].block].instructions[sites[0].position].wait or {}
        count = counts[counter]

        def raised_to(trial: int) -> dict[Site, Change]:
            others = {other: kept for other, kept in counts.items() if other != counter}
            return dict.fromkeys(sites, Change(others | ({counter: trial} if trial < limit else {}), removes=True))

        alone = [proof.weakest_count(site, counter, function) for site in sites]
        if None in alone:
            return Need(function, counter, count, False, True, count, None, beyond_lds)
        weakest = min(found for found in alone if found is not None)
        if len(sites) > 1 and not proof.is_proved(function, raised_to(weakest)):
            weakest = count  # The copies of a subroutine's wait stand in for each other.
        race = _first(proof.judge(function, raised_to(weakest + 1))) if weakest < limit else None
        return Need(function, counter, count, True, weakest < limit, weakest, race, beyond_lds)

    def _of_barrier(self, function: Function, sites: list[Site]) -> Need:
        proof = self._proof_of(function)
        halves = [half for site in sites for half in _with_other_half(function, site)]
        beyond_lds = max(barrier_beyond_lds(function, half) for half in halves)
        if not proof.is_proved(function):
            return Need(function, None, 0, False, True, 0, None, beyond_lds)
        without = proof.judge(function, dict.fromkeys(halves, Change(removes=True)))
        return Need(function, None, 0, True, not without.is_proved, 0, _first(without), beyond_lds)


def _is_barrier(instruction: Instruction) -> bool:
    return instruction.opcode.name == "S_BARRIER" or instruction.opcode.name.startswith(_HALVES)


def _first(judgement: Judgement) -> Race | None:
    return next(iter(judgement.races), None)


def _with_other_half(function: Function, site: Site) -> list[Site]:
    """A signal goes with the next wait in the layout. If that pairs them wrongly, the proof fails and both stay."""
    names = {
        Site(index, position): instruction.opcode.name
        for index, block in enumerate(function.blocks)
        for position, instruction in enumerate(block.instructions)
        if instruction.opcode.name.startswith(_HALVES)
    }
    if site not in names:
        return [site]
    halves = list(names)
    first = halves.index(site) - (not names[site].startswith(_HALVES[0]))
    return halves[max(first, 0) : first + 2]
