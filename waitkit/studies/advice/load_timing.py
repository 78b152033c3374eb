"""The causes that lie in when a load is issued: after prefetches that it drains, or in the trip that uses it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from waitkit.analysis.outstanding import streams_of
from waitkit.analysis.walks import Site
from waitkit.isa.counters import BY_NAME, LOAD
from waitkit.program.cfg import Loop
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function
from waitkit.studies.advice.fences import role_of
from waitkit.studies.advice.kernel import Kernel, Proposal, Stalling
from waitkit.studies.advice.patches import Addition, Patch, patched
from waitkit.support.text import counted


def _awaited_load(kernel: Kernel, stalling: Stalling) -> Site | None:
    """Return the load whose result a wait is for, if the author chose its place. Nobody places a reload."""
    needed = kernel.site_of.get(stalling.row.producer_line or 0)
    if needed is None or kernel.first_user(stalling) is None or stalling.counter != LOAD:
        return None
    load = kernel.at(needed)
    is_reload = load.opcode.family == "scratch" or kernel.is_spill(kernel.line_at(needed), load)
    return needed if role_of(load) == "load" and not is_reload else None


def _loop_to_prefetch_in(kernel: Kernel, load: Site) -> Loop | None:
    """Return the loop of a load, unless its next address comes from its own result, as in a linked list."""
    function = kernel.function
    if not (loop := function.flow.loop_of.get(load[0])):
        return None
    order = sorted(loop.blocks(), key=function.flow.rank.__getitem__)
    sites = [(index, position) for index in order for position in range(len(function.blocks[index].lines))]
    start = sites.index(load)
    derived = kernel.at(load).results
    for instruction in map(kernel.at, sites[start + 1 :] + sites[:start]):
        written = instruction.writes | instruction.results
        derived = derived | written if instruction.sources & derived else derived & ~written
    return None if kernel.at(load).sources & derived else loop


def no_prefetch(kernel: Kernel) -> Iterator[Proposal]:
    """A loop that waits for loads of the same trip pays their latency in every trip. One more stage moves them all."""
    stalls: dict[Loop, list[tuple[Stalling, Site]]] = defaultdict(list)
    for stalling in kernel.stalling:
        needed = _awaited_load(kernel, stalling)
        if (
            needed
            and (loop := _loop_to_prefetch_in(kernel, needed))
            and _is_of_this_trip(kernel, loop, needed, stalling)
        ):
            stalls[loop].append((stalling, needed))
    for loop, own in stalls.items():
        alike = {site for _, needed in own for site in _alike(kernel, loop, needed)}
        late = sorted(site for site in alike if _loop_to_prefetch_in(kernel, site))
        (longest, needed), loads = own[0], "loads" if len(late) > 1 else "load"
        action = f"issue the {loads} of {kernel.named(late)} one trip ahead, as one more pipeline stage would"
        waits = kernel.named(stalling.site for stalling, _ in own)
        reason = (
            f"the loop waits for the {loads} in the same trip, on {waits}; "
            "the saving leaves out the registers that a prefetch takes"
        )
        saving = kernel.saving_of(_a_trip_earlier(kernel, loop, needed, late))
        yield Proposal("no-prefetch", longest.row.line, action, reason, saving, kernel.line_at(needed))


def _is_of_this_trip(kernel: Kernel, loop: Loop, needed: Site, stalling: Stalling) -> bool:
    flow, (block, position) = kernel.function.flow, stalling.site
    is_ahead = flow.loop_of.get(block) is loop and (flow.rank[needed[0]], needed[1]) < (flow.rank[block], position)
    return is_ahead and stalling.row.count < len(_loads_of_a_trip(kernel, loop, needed))


def load_order(kernel: Kernel, stalling: Stalling) -> Iterator[Proposal]:
    """Loads finish in order, so the wait for a late one drains every prefetch that was issued before it."""
    site, _, counter, row = stalling
    needed, user = _awaited_load(kernel, stalling), kernel.first_user(stalling)
    if needed is None or user is None:
        return
    executions, used = kernel.modelled.executions, _used_before_other_work(kernel, user)
    retired = kernel.outstanding.retired_by(site, counter)
    youngest = min((pending.younger for pending in retired if pending.site == needed), default=0)
    # Distances mix the paths, so a load in a later arm can seem older too.
    older = {pending.site for pending in kernel.outstanding.before(needed, counter)} - {needed}
    prefetches = sorted(
        {
            pending.site
            for pending in retired
            if pending.younger > youngest and pending.site in older
            if role_of(load := kernel.at(pending.site)) in ("load", "copy") and not load.results & used
            if executions.get(pending.site[0]) == executions.get(needed[0])
            if not load.results & kernel.at(needed).reads
        }
    )
    if not prefetches:
        return
    reason = (
        f"{kernel.spelled(counter, row.count)} is for {kernel.named([needed])}, and loads finish in order, so it also "
        f"drains {counted(len(prefetches), 'load')} issued before it and not yet needed: {kernel.named(prefetches)}"
    )
    if loop := _loop_to_prefetch_in(kernel, needed):
        action = f"issue the load of {kernel.named([needed])} one trip ahead, as a prefetch of its own"
        saving = kernel.saving_of(_a_trip_earlier(kernel, loop, needed, _alike(kernel, loop, needed) - set(prefetches)))
        yield Proposal("load-order", row.line, action, reason, saving, row.producer_line)
    lines = kernel.function.blocks[needed[0]].lines
    after = lines[needed[1] + 1] if needed[1] + 1 < len(lines) else None
    moved = [Addition(needed[0], after, kernel.at(load), kernel.line_at(load)) for load in prefetches]
    replaced: dict[int, Instruction | None] = dict.fromkeys(map(kernel.line_at, prefetches))
    replaced[row.line] = kernel.with_count(stalling.wait, counter, row.count + len(prefetches))
    action = f"issue the load of {kernel.named([needed])} before {kernel.named(prefetches)}"
    saving = kernel.saving_of(kernel.mended(Patch(replaced, moved)))
    yield Proposal("load-order", row.line, action, reason, saving, row.producer_line)


def _loads_of_a_trip(kernel: Kernel, loop: Loop, needed: Site) -> set[Site]:
    function, executions = kernel.function, kernel.modelled.executions
    return {
        (index, position)
        for index in loop.own_blocks
        for position, instruction in enumerate(function.blocks[index].instructions)
        if executions.get(index) == executions[needed[0]] and "load" in streams_of(instruction, function)
    }


def _alike(kernel: Kernel, loop: Loop, needed: Site) -> set[Site]:
    """Return a load with the others from its source line, which the author would move together."""

    def origin(site: Site) -> object:
        return site[0], kernel.at(site).opcode.name, kernel.program.source_map.source(kernel.line_at(site))

    return {site for site in _loads_of_a_trip(kernel, loop, needed) if origin(site) == origin(needed)}


def _a_trip_earlier(kernel: Kernel, loop: Loop, needed: Site, loads: Iterable[Site]) -> Function:
    """Return the function in which some loads, which run as often as `needed`, are used one trip later."""
    function, in_loop = kernel.function, _loads_of_a_trip(kernel, loop, needed)
    late = {kernel.line_at(site): site for site in loads}
    weaker = {
        row.line: kernel.with_count(kernel.at(kernel.site_of[row.line]), LOAD, row.count + len(in_loop))
        for row in kernel.wait_rows
        if row.producer_line in late and BY_NAME[row.counter] == LOAD
    }
    # Their results would go to other registers, so the checker must ask no wait for these.
    unnamed = {line: kernel.at(site).replace(operands=()) for line, site in late.items()}
    mending = kernel.mending(patched(function, Patch(weaker | unnamed)))
    return patched(patched(function, Patch(weaker)), mending)


def _used_before_other_work(kernel: Kernel, user: Site) -> int:
    """Return the registers that are used from an instruction on, up to the next product, load or barrier."""
    used = 0
    for instruction in kernel.function.blocks[user[0]].instructions[user[1] :]:
        if used and ("matrix" in instruction.opcode.traits or role_of(instruction) in ("barrier", "load", "copy")):
            break
        used |= instruction.reads | instruction.writes
    return used
