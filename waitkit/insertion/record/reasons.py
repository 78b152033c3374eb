"""The reasons in the record, in a reviewer's words."""

from collections.abc import Sequence

from waitkit.analysis.wait_states.function import Unmet
from waitkit.analysis.wait_states.words import shortfall
from waitkit.insertion.waitcnt import event_types
from waitkit.insertion.waitcnt.brackets import PendingEvent, WaitcntBrackets
from waitkit.insertion.waitcnt.config import PassConfig
from waitkit.insertion.waitcnt.instr_info import InstrInfo
from waitkit.insertion.waitcnt.query import Demand
from waitkit.insertion.waitcnt.rules import REASONS, USER_REASON
from waitkit.isa.counters import DS, EXP, LOAD, VM_VSRC, Counter, Counts, X

_NO_BACK_OFF = "a wave that cannot back off a barrier must have nothing in flight at one"
NOT_ADDED = "the code is shown as it is, but `insert` would add this wait"


def of_rule(rule: str) -> str:
    return REASONS.get(rule, USER_REASON)


def of_hazard(unmet: Unmet) -> str:
    return f"it would follow its producer {shortfall(unmet)} ({unmet.hazard.name}: {unmet.hazard.source.text})"


def of_move(rule: str, passed: int) -> str:
    side = "ahead of" if rule == "hoist-load" else "behind"
    return f"{of_rule(rule)}; it now stands {side} {passed} {'instruction' if passed == 1 else 'instructions'}"


def operations(count: int) -> str:
    return f"{count} {'operation' if count == 1 else 'operations'}"


def of_demand(demand: Demand, brackets: WaitcntBrackets) -> str:
    """Return the rule's reason and, where one event is the cause, how the count follows from it."""
    if demand.rule == "barrier":
        barrier = brackets.config.options.barrier
        return _NO_BACK_OFF if barrier == "target" else f"the policy has barrier={barrier}"
    if not (demand.slots or demand.rule == "async-mark") or demand.rule.startswith(("exec-export", "preheader-flush")):
        return of_rule(demand.rule)
    return f"{of_rule(demand.rule)}; {of_count(demand.counter, demand.count, demand.distance, brackets)}"


def of_count(counter: Counter, count: int, distance: int, brackets: WaitcntBrackets) -> str:
    name = brackets.config.target.counter_name(counter)
    if not distance:
        return f"the count is 0 because the producer is the youngest operation on {name}"
    younger = f"{operations(distance)} on {name} {'is' if distance == 1 else 'are'} younger"
    if count == distance:
        return f"{younger}, and may stay in flight"
    if count:
        return f"{younger}, but {count} is the largest count that the field can wait for"
    return f"{younger}, but the count is 0 because {_disorder(counter, brackets)}"


def _disorder(counter: Counter, brackets: WaitcntBrackets) -> str:
    flagged = brackets.pending_events_on(counter) & ~event_types.INV
    if brackets.has_pending_flat(counter):
        return "a flat access is in flight, which may leave either of its two counters early"
    if flagged & (event_types.UNORDERED_LOAD | event_types.UNORDERED_LDS):
        return "your rule says that an operation in flight on it may return in any order"
    if flagged & event_types.NEVER_IN_ORDER:
        return "a scalar load may be in flight on it, and those return in any order"
    return f"it mixes kinds that return out of order with each other ({', '.join(event_types.names(flagged))})"


def of_unneeded(counter: Counter, count: int, brackets: WaitcntBrackets) -> str:
    name, pending = brackets.config.target.counter_name(counter), brackets.pending(counter)
    if count >= pending:
        return f"already met: {operations(pending) if pending else 'nothing'} in flight on {name}"
    if counter in (X, VM_VSRC):
        return REASONS["xcnt-implied" if counter == X else "vm-vsrc-implied"]
    if brackets.config.options.fence == "lds-only" and counter != DS:
        return "the policy keeps only a fence's LDS count"
    if counter == LOAD and brackets.pending_events_on(LOAD) == event_types.INV:
        return "only invalidates are in flight, and they write no register"
    return "the policy finds nothing in flight that the fence orders"


def of_dropped(demand: Demand, all_counts: Counts, asked: Counts, brackets: WaitcntBrackets) -> tuple[str, str]:
    """Return the rule by which a demand got no wait, and the reason."""
    counter = demand.counter
    if demand.dropped_by:
        return demand.dropped_by, f"your rule drops or weakens this demand ({demand.rule})"
    if demand.count >= brackets.pending(counter):
        return demand.rule, of_unneeded(counter, demand.count, brackets)
    if counter == EXP and EXP in asked:
        rule = "vinterp-fold"
    elif counter == X:
        rule = "xcnt-implied" if X in asked or len(all_counts) > 1 else "xcnt-vmem"
    else:
        rule = "vm-vsrc-implied" if counter == VM_VSRC else "force-zero"
    return rule, REASONS[rule]


def of_fence(retired: Sequence[PendingEvent]) -> str:
    if not retired:
        return "a fence asks for it, and it is kept as written"
    return f"a fence asks for it, and {', '.join(event_types.names(_event_types_of(retired)))} operations are in flight"


def of_unclaimed(retires_something: bool) -> str:
    if retires_something:
        return "no register needs it while the other waits stay, so it is a fence or it is redundant"
    return "nothing that it waits for is known to be in flight"


def of_existing(rule: str, counter: str, count: int, weakest: int, distance: int) -> str:
    younger = f"{operations(distance)} on {counter} {'is' if distance == 1 else 'are'} younger"
    if weakest > count:
        return f"{of_rule(rule)}; {younger}, so {counter}({weakest}) would do unless this is also a fence"
    if not weakest and distance:
        return f"{of_rule(rule)}; {younger}, but they may return out of order, so LLVM's rules ask for 0"
    if weakest < distance:
        return f"{of_rule(rule)}; {younger}, but {weakest} is the largest count that the field can wait for"
    return f"{of_rule(rule)}; {younger}, so no weaker count would do"


def _event_types_of(events: Sequence[PendingEvent]) -> event_types.EventTypes:
    return sum({event.event_type for event in events if event.event_type.bit_count() == 1}) or events[0].event_type


def idle_barrier(info: InstrInfo, config: PassConfig) -> str:
    if config.options.barrier == "never":
        return "the policy puts no wait before barriers"
    if info.instruction.opcode.name != "S_BARRIER" and not config.options.drain_before_signal:
        return "a split barrier's signal needs no wait of its own"
    return "this processor backs off a barrier or drains by itself, so the barrier needs no wait of its own"
