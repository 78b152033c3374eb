"""The causes of stalls that only the source can mend.

Each saving is that of code which is made for the simulation alone: the cause is taken out, and the checker puts back
whatever waits the registers then need. A compiler would also schedule and allocate that code anew.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from waitkit.analysis.walks import Site
from waitkit.isa.counters import DS, LOAD
from waitkit.isa.opcodes import opcode
from waitkit.program.instruction import Instruction, mnemonic
from waitkit.program.model import Block
from waitkit.studies.advice.arms import can_pad, uneven_arms
from waitkit.studies.advice.fences import role_of
from waitkit.studies.advice.kernel import Kernel, Proposal, Stalling
from waitkit.studies.advice.load_timing import load_order, no_prefetch
from waitkit.studies.advice.patches import Patch
from waitkit.support.errors import WaitkitError
from waitkit.support.text import counted, listed
from waitkit.timing.what_if import bank_conflicts, without_bank_conflicts

_MOST_CONFLICT_GROUPS = 6


def causes(kernel: Kernel, shows_race: Callable[[Patch], bool]) -> Iterator[Proposal]:
    for stalling in kernel.stalling:
        for find in (load_order, _arms, _scalar_load, _flat_access):
            yield from find(kernel, stalling)
        yield from _dma_alias(kernel, stalling, shows_race)
    yield from no_prefetch(kernel)
    yield from _spills(kernel)
    yield from _bank_conflicts(kernel)


def _without_count(kernel: Kernel, stalling: Stalling) -> dict[int, Instruction | None]:
    return {stalling.row.line: kernel.with_count(stalling.wait, stalling.counter, None)}


def _arms(kernel: Kernel, stalling: Stalling) -> Iterator[Proposal]:
    if stalling.counter == DS or not (arms := uneven_arms(kernel, stalling)):
        return
    # The checker needs something to count on the short arm, and the model needs nothing there.
    filler = kernel.at(arms.loads[0]).replace(operands=())
    wait = kernel.with_count(stalling.wait, stalling.counter, stalling.row.count + arms.missing)
    function = kernel.mended(Patch({stalling.row.line: wait}, arms.padding(kernel, filler)))
    function = function.replace(blocks=[_without(block, filler) for block in function.blocks])
    action = f"issue {kernel.named(arms.loads)} on both arms, with a clamped address or as a masked buffer load"
    if can_pad(kernel, stalling):
        weaker = kernel.spelled(LOAD, stalling.row.count + arms.missing)
        action += f"; or put a `buffer_inv`, which only counts, in the other arm for each load, and wait for {weaker}"
    reason, cause = arms.reason(kernel, stalling), kernel.line_at(arms.loads[0])
    yield Proposal("uneven-arms", stalling.row.line, action, reason, kernel.saving_of(function), cause)


def _without(block: Block, unwanted: Instruction) -> Block:
    kept = [at for at, instruction in enumerate(block.instructions) if instruction is not unwanted]
    return block.replace(instructions=[block.instructions[at] for at in kept], lines=[block.lines[at] for at in kept])


def _scalar_load(kernel: Kernel, stalling: Stalling) -> Iterator[Proposal]:
    """Scalar loads finish in any order. Where they share a counter with LDS, only a count of 0 covers one."""
    site, _, counter, row = stalling
    retired = kernel.outstanding.retired_by(site, counter)
    scalars = sorted({pending.site for pending in retired if pending.stream == "scalar"})
    in_lds = {pending.site for pending in retired if pending.stream == "lds"}
    # A wait for a write to LDS is a fence, and stays at 0 in any case.
    are_reads = in_lds and all(kernel.at(access).results for access in in_lds)
    if not (scalars and are_reads and kernel.first_user(stalling)):
        return
    if not all("load" in kernel.at(scalar).opcode.traits and kernel.at(scalar).sources for scalar in scalars):
        return
    patch = Patch(dict.fromkeys(map(kernel.line_at, scalars)) | _without_count(kernel, stalling))
    action = f"move the scalar load of {kernel.named(scalars)} out of the loop, or ahead of the reads of LDS"
    reason = (
        f"a scalar load finishes in any order and shares its counter with LDS, so it forces "
        f"{kernel.spelled(counter, 0)}, which drains the reads of {kernel.named(in_lds)}"
    )
    saving = kernel.saving_of(kernel.mended(patch))
    yield Proposal("scalar-load", row.line, action, reason, saving, kernel.line_at(scalars[0]))


def _flat_access(kernel: Kernel, stalling: Stalling) -> Iterator[Proposal]:
    """A flat access may go to LDS, so it counts on both counters, and before gfx10 it finishes in any order."""
    site, wait, _, row = stalling
    if kernel.function.target.has("flat-for-global") or not kernel.first_user(stalling):
        return
    pending = kernel.outstanding.before(site, stalling.counter)
    flats = sorted({found.site for found in pending if kernel.at(found.site).opcode.family == "flat"})
    as_global = {kernel.line_at(flat): _as_global(kernel.at(flat)) for flat in flats}
    if not flats or not all(as_global.values()):
        return
    left = kernel.with_count(wait, LOAD, None)
    patch = Patch(as_global | {row.line: left and kernel.with_count(left, DS, None)})
    action = f"make the pointer of {kernel.named(flats)} global (address space 1), if it never points to LDS or scratch"
    reason = f"a flat access may go to LDS or to memory, so {kernel.quoted(wait)} has to wait for both"
    saving = kernel.saving_of(kernel.mended(patch))
    yield Proposal("flat-access", row.line, action, reason, saving, kernel.line_at(flats[0]))


def _as_global(flat: Instruction) -> Instruction | None:
    try:
        return flat.replace(opcode=opcode(flat.opcode.name.replace("FLAT_", "GLOBAL_", 1)))
    except WaitkitError:
        return None


def _dma_alias(kernel: Kernel, stalling: Stalling, shows_race: Callable[[Patch], bool]) -> Iterator[Proposal]:
    """A wait between a copy to LDS and a read, with no barrier on either side, is there in case the two overlap."""
    (index, position), wait, counter, row = stalling
    block = kernel.function.blocks[index]
    accesses = (at for at in range(position, len(block.lines)) if role_of(block.instructions[at]) in ("lds", "barrier"))
    access = next(accesses, None)
    if access is None or role_of(block.instructions[access]) != "lds" or kernel.first_user(stalling):
        return
    retired = kernel.outstanding.retired_by(stalling.site, counter)
    copies = [pending for pending in retired if role_of(kernel.at(pending.site)) == "copy"]
    if not copies:
        return
    sites = sorted({pending.site for pending in copies})
    patch = Patch({row.line: kernel.with_count(wait, counter, max(pending.younger for pending in copies) + 1)})
    saving = kernel.saving_of(kernel.mended(patch))
    if saving < kernel.least_saving or shows_race(patch):
        return
    read = kernel.named([(index, access)])
    action = f"if the copies of {kernel.named(sites)} fill another buffer than {read} uses, tell the compiler so"
    reason = (
        f"the access to LDS on {read} may alias these copies, so {kernel.spelled(counter, row.count)} drains them; "
        "separate LDS variables, alias scopes or async marks rule that out"
    )
    yield Proposal("dma-alias", row.line, action, reason, saving, kernel.line_at(copies[0].site))


def _spills(kernel: Kernel) -> Iterator[Proposal]:
    """Without comments, as in a code object, a spill looks like any other access to scratch memory."""
    code = [(line, instruction) for _, line, instruction in kernel.function.walk()]
    marked = [line for line, instruction in code if kernel.is_spill(line, instruction)]
    is_bare = not marked and kernel.program.format == "asm" and "-byte Folded" not in kernel.program.text
    lines = [line for line, instruction in code if instruction.opcode.family == "scratch"] if is_bare else marked
    reloads = {line for line in lines if kernel.at(kernel.site_of[line]).results}
    held = [stalling for stalling in kernel.stalling if stalling.row.producer_line in reloads]
    if not held:
        return
    replaced: dict[int, Instruction | None] = dict.fromkeys(lines)
    for row in kernel.wait_rows:
        if row.producer_line in reloads and row.rule in ("raw", "waw"):
            replaced[row.line] = kernel.with_count(kernel.at(kernel.site_of[row.line]), LOAD, None)
    reload = kernel.named([kernel.site_of[held[0].row.producer_line or 0]])
    what, action = (
        "is a spill",
        "keep fewer values live, as with smaller tiles or fewer stages, or allow more registers",
    )
    arrays = "index private arrays with constants and do not take their address, so that they stay in registers"
    if is_bare and "; %bb." in kernel.program.text:  # llc's comments are there, and would have marked a spill
        what, action = "is from a private array", arrays
    elif is_bare:
        what, action = "is a spill, or from a private array", f"{action}; or {arrays}"
    elif kernel.function.has_calls or not kernel.function.is_kernel:
        action = f"inline the calls, since registers are saved around each; or {action}"
    reason = (
        f"the reload of {reload} {what}: the function has {counted(len(lines) - len(reloads), 'store')} to scratch and "
        f"{counted(len(reloads), 'reload')}, and the wait for a reload drains every older load"
    )
    saving = kernel.saving_of(kernel.mended(Patch(replaced)))
    yield Proposal("spill", held[0].row.line, action, reason, saving, held[0].row.producer_line)


def _bank_conflicts(kernel: Kernel) -> Iterator[Proposal]:
    """The accesses of one source line share a layout, and are mended together. With no source, those of one opcode."""
    modelled, is_assembly = kernel.modelled, kernel.program.format == "asm"
    ways = bank_conflicts(modelled)
    groups: dict[object, list[Site]] = defaultdict(list)
    for site in sorted(ways):
        groups[kernel.program.source_map.source(kernel.line_at(site)) or kernel.at(site).opcode.name].append(site)

    def extra_passes(sites: list[Site]) -> float:
        return sum(modelled.executions.get(site[0], 0.0) * (ways[site] - 1) for site in sites)

    for sites in sorted(groups.values(), key=extra_passes, reverse=True)[:_MOST_CONFLICT_GROUPS]:
        line = kernel.line_at(max(sites, key=lambda site: extra_passes([site])))
        names = listed(mnemonic(kernel.at(site), is_assembly) for site in sites)
        action = f"pad or swizzle the layout in LDS that is used on {kernel.named(sites)}"
        reason = (
            f"lanes meet in the same banks, with conflicts of up to {max(map(ways.__getitem__, sites)):.3g} ways in "
            f"{counted(len(sites), 'instruction')} ({names})"
        )
        saving = modelled.cycles - without_bank_conflicts(modelled, sites).cycles
        yield Proposal("bank-conflict", line, action, reason, saving, line)
