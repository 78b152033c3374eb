"""The waits and barriers that end a race, or the reason why there are none.

A fix is built an edit at a time, each for one path on which two accesses still clash. Where wave groups run a barrier
apart, a new barrier pairs the old ones otherwise and can leave other accesses unordered, so the fix mends those too.
"""

from collections.abc import Collection
from typing import NamedTuple

from waitkit.analysis.values.control import Unfollowed
from waitkit.analysis.values.domain import Site
from waitkit.checking.races.addresses import Token
from waitkit.checking.races.events import counter_of
from waitkit.checking.races.histories import Flight, History
from waitkit.checking.races.ordering import Clash, Ordering
from waitkit.checking.races.results import Change, Changes
from waitkit.checking.races.witness import Witness, any_path
from waitkit.isa.ordering import STREAMS

_MOST_EDITS = 32
_MOST_WORK = 50_000  # events, over the passes that one fix takes

_ONE_INSTRUCTION = "no wait or barrier can order the waves of one instruction, so each needs bytes of its own"
_NO_COMMON_CODE = "it needs a barrier, but not all waves run the code between the two, so the branches have to change"
_IN_A_SPLIT_BARRIER = "it needs a barrier, which cannot stand between the signal and the wait of another"
_BREAKS_THE_PAIRING = "the barrier that it needs would put the wave groups out of step at the other barriers"
_PAST_THE_BUDGET = "no fix was found within the budget"
_TOO_LONG = f"no fix of up to {_MOST_EDITS} waits and barriers was found"


class Fix(NamedTuple):
    ordering: Ordering  # the pass with the fix
    sites: list[Site]
    work: int
    obstacle: str = ""  # why there is none


def combined(changes: Changes, site: Site, change: Change) -> dict[Site, Change]:
    old = changes.get(site, Change())
    waits = old.waits | {c: min(count, old.waits.get(c, count)) for c, count in change.waits.items()}
    return {**changes, site: Change(waits, old.barriers + change.barriers, old.removes)}


def fix_for(racing: Ordering, clash: Clash, witness: Witness) -> Fix:
    """The result has neither this clash nor any new one, on any path."""
    ordering, work, obstacle = racing, 0, _TOO_LONG
    sites: dict[Site, None] = {}
    allowed, mended = racing.clashes - {clash}, clash
    only: Collection[Token] = {token for other in racing.clashes for token in (other.first, other.second)}
    try:
        for _ in range(_MOST_EDITS):
            if isinstance(edit := _edit(ordering, witness), str):
                obstacle = edit if mended == clash else _BREAKS_THE_PAIRING
                break
            sites[edit[0]] = None
            # Only a barrier between wave groups can make a new clash. Otherwise the rest need no second look.
            only = () if edit[1].barriers and len(racing.addresses.teams) > 1 else only
            ordering = Ordering(racing.addresses, racing.events, combined(ordering.changes, *edit), only)
            # A new barrier often takes a further edit, and following two accesses is much less work than following all.
            following = any_path(ordering, mended) if edit[1].barriers and _remains(ordering, mended) else None
            if following is None:
                left = ordering.solve() - allowed
                work += ordering.work
                if not left:
                    return Fix(ordering, list(sites), work)
                if work > _MOST_WORK:
                    obstacle = _PAST_THE_BUDGET
                    break
                mended = clash if clash in left else min(left)
                following = any_path(ordering, mended)
            assert following
            witness = following
    except Unfollowed as stop:
        obstacle = _PAST_THE_BUDGET if stop.is_budget else _BREAKS_THE_PAIRING
    return Fix(racing, [], work, obstacle)


def _remains(ordering: Ordering, clash: Clash) -> bool:
    """A pass joins states. The search for a path does not, so where there is none it may run out of budget."""
    return clash in Ordering(ordering.addresses, ordering.events, ordering.changes, (clash.first, clash.second)).solve()


def _edit(ordering: Ordering, witness: Witness) -> tuple[Site, Change] | str:
    """The fix belongs to the wave that issued first: it waits before the barrier that the other wave relies on."""
    first, second = witness.first, witness.second
    if witness.is_one_wave:
        return second.issue.site, Change(_wait(ordering, witness.histories[0], first, second.issue.time))
    sides = (first, second, witness.histories[0]), (second, first, witness.histories[1])
    for earlier, later, history in sides:
        for moment in history.moments:
            is_relied_on = moment.event.action == "signal" and moment.signalled + 1 == later.issue.passed
            if is_relied_on and moment.time > earlier.issue.time:
                return moment.site, Change(_wait(ordering, history, earlier, moment.time))
    if first.issue.time == second.issue.time:
        return _ONE_INSTRUCTION
    return _new_barrier(ordering, witness.route, *sides[first.issue.time > second.issue.time])


def _wait(ordering: Ordering, history: History, access: Flight, time: int) -> dict[int, int]:
    """The weakest wait that retires an access at some time, or none if it has retired by then."""
    if access.is_retired and access.end.time < time:
        return {}
    stream = access.issue.event.stream
    counter = counter_of(stream)
    younger = history.younger(access, time) if STREAMS[stream].in_order else 0
    return {counter: min(younger, ordering.events.target.limits[counter] - 1)}


def _new_barrier(
    ordering: Ordering, route: list[int], earlier: Flight, later: Flight, history: History
) -> tuple[Site, Change] | str:
    """It must stand where all waves come, as late as that is before the later access."""
    nodes, blocks = ordering.addresses.paths.nodes, ordering.events.function.blocks
    divided = {node.block for node in nodes if not node.is_whole}
    start = earlier.issue.step, earlier.issue.site.position
    places = [(later.issue.step, later.issue.site)]
    for step in range(later.issue.step - 1, earlier.issue.step - 1, -1):
        instructions = blocks[nodes[route[step]].block].instructions
        ends = [position for position, last in enumerate(instructions) if "terminator" in last.opcode.traits]
        places += [(step, Site(nodes[route[step]].block, min(ends, default=len(instructions) - 1)))] * bool(
            instructions
        )
    obstacle = _NO_COMMON_CODE
    for step, site in places:
        if site.block in divided or (step, site.position) <= start:
            continue
        before = [moment for moment in history.moments if (moment.step, moment.site.position) < (step, site.position)]
        halves = [moment for moment in before if moment.event.action in ("signal", "pass")]
        time = before[-1].time + 1
        if halves and halves[-1].event.action == "signal":
            site, time = halves[-1].site, halves[-1].time
            if time < earlier.issue.time or site.block in divided:
                obstacle = _IN_A_SPLIT_BARRIER
                continue
        return site, Change(_wait(ordering, history, earlier, time), barriers=1)
    return obstacle
