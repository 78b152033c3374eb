"""The demands that follow from the brackets, and their simplification. Nothing in this module changes any state."""

from collections.abc import Iterable, Iterator

from waitkit.insertion.waitcnt import event_types
from waitkit.insertion.waitcnt.brackets import WaitcntBrackets
from waitkit.insertion.waitcnt.event_types import Slots
from waitkit.insertion.waitcnt.llvm_gaps import Gap
from waitkit.insertion.waitcnt.query import Demand
from waitkit.isa.counters import ASYNC, BVH, DS, KM, LOAD, SAMPLE, STORE, VM_VSRC, Counter, Counts, X


def tighten(counts: Counts, others: Counts) -> None:
    """Lower `counts` to `others` wherever those are stricter, as LLVM's `Waitcnt::combined` does."""
    for counter, count in others.items():
        if counter not in counts or count < counts[counter]:
            counts[counter] = count


def counts_of(demands: Iterable[Demand]) -> Counts:
    counts: Counts = {}
    for demand in demands:
        if demand.counter not in counts or demand.count < counts[demand.counter]:
            counts[demand.counter] = demand.count
    return counts


def demands_for(rule: str, counts: Counts) -> list[Demand]:
    return [Demand(rule, counter, count) for counter, count in counts.items()]


def on_slots(rule: str, counter: Counter, slots: Slots, brackets: WaitcntBrackets) -> Iterator[Demand]:
    """Yield a demand for the youngest pending event on each of `slots`."""
    for event, share in brackets.producers(counter, slots):
        yield Demand(
            rule,
            counter,
            brackets.determine_wait(counter, event.score),
            share,
            event.line,
            brackets.upper_bound[counter] - event.score,
        )


def only_invalidates(brackets: WaitcntBrackets) -> bool:
    """Whether the load counter holds nothing but invalidates, which write no register and so need no wait."""
    return brackets.pending_events_on(LOAD) == event_types.INV


def simplify_waitcnt(counts: Counts, brackets: WaitcntBrackets, beside: Counts | None = None) -> Counts:
    """Return `counts` less those that are already met, or that the other waits at the same place (`beside`) imply."""
    upper_bound, lower_bound = brackets.upper_bound, brackets.lower_bound
    left = {counter: count for counter, count in counts.items() if count < upper_bound[counter] - lower_bound[counter]}
    if X in left and _implies_xcnt(beside or left, brackets):
        del left[X]
    if VM_VSRC in left and _implies_vm_vsrc(beside or left, left[VM_VSRC], brackets):
        del left[VM_VSRC]
    return left


def _implies_xcnt(counts: Counts, brackets: WaitcntBrackets) -> bool:
    """Whether the other counts make the one on xcnt needless, as in LLVM's `simplifyXcnt`.

    An access that has returned cannot replay. Stores do not count on loadcnt, so a pending store spoils this.
    """
    if brackets.has_mixed_xcnt_events():
        return False
    if counts.get(KM) == 0 and brackets.pending_events & event_types.X_SMEM:
        return True
    return (
        LOAD in counts
        and counts[LOAD] <= counts[X]
        and bool(brackets.pending_events & event_types.X_VMEM)
        and not brackets.pending_events_on(STORE)
    )


def _implies_vm_vsrc(counts: Counts, vm_vsrc: int, brackets: WaitcntBrackets) -> bool:
    """Whether the other counts make the one on vm_vsrc needless.

    An access that has returned has read its sources. That says nothing of the accesses on other counters, which LLVM's
    `simplifyVmVsrc` overlooks without `strict_vm_vsrc`.
    """
    if Gap.PREFETCH_VSRC in brackets.config.closed_gaps and _counts_a_prefetch(vm_vsrc, brackets):
        return False
    options = brackets.config.options
    counters = [LOAD, STORE, SAMPLE, BVH, DS]
    if options.async_blocks_vm_vsrc:
        counters.append(ASYNC)
    if not options.strict_vm_vsrc:
        return any(counts[counter] <= counts[VM_VSRC] for counter in counters if counter in counts)
    busy = {counter for counter in counters if brackets.pending_events_on(counter)}
    return any(
        counts[counter] <= vm_vsrc
        and busy <= {counter}
        and not (counts[counter] and brackets.counter_out_of_order(counter))
        for counter in counters
        if counter in counts
    )


def _counts_a_prefetch(vm_vsrc: int, brackets: WaitcntBrackets) -> bool:
    """Whether an access that no other counter sees may be among the youngest `vm_vsrc`, which stay in flight."""
    return any(
        brackets.determine_wait(VM_VSRC, event.score) < vm_vsrc
        for event, _ in brackets.producers(VM_VSRC, event_types.UNCOUNTED)
    )
