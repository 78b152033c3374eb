"""A user's rule as a rule of the pass: it is asked at its place, and its answer is checked and applied."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from operator import index
from typing import Any, TypeVar

from waitkit.insertion.policy.user_rule import UserRule
from waitkit.insertion.user_rules.code import Code, Operation
from waitkit.insertion.user_rules.counts import counter_named
from waitkit.insertion.user_rules.site import BlockEnd, Site
from waitkit.insertion.waitcnt import event_types
from waitkit.insertion.waitcnt.brackets import WaitcntBrackets
from waitkit.insertion.waitcnt.config import PassConfig
from waitkit.insertion.waitcnt.events import Event, Issue, scored_units
from waitkit.insertion.waitcnt.preheaders import preheaders_of
from waitkit.insertion.waitcnt.query import Demand, NeededWait, Query, Rule
from waitkit.insertion.waitcnt.rules import USER_REASON
from waitkit.isa.counters import Counter, Counts
from waitkit.program.instruction import Instruction
from waitkit.support.errors import WaitkitError, unknown

Checked = TypeVar("Checked")

DRAINS = "drains"


class OwnRules:
    """A policy's own rules for one Rewrite.

    The record comes from a second run of the pass, and a user's rule need not answer the same way twice. So the
    answers of the first run are kept, and after `rewind` they are given again in their order.
    """

    def __init__(self, user_rules: Sequence[UserRule]) -> None:
        self._askers = [_Asker(rule) for rule in user_rules]
        self.rules = [_as_rule(rule, asker) for rule, asker in zip(user_rules, self._askers, strict=True)]

    def rewind(self) -> None:
        for asker in self._askers:
            asker.rewind()


def _as_rule(user_rule: UserRule, asker: "_Asker") -> Rule:
    rule = Rule(user_rule.name, USER_REASON, concerns=user_rule.concerns)
    match user_rule.at:
        case "before":
            return rule._replace(adjust=asker.before)
        case "after":
            return rule._replace(after=asker.after)
        case "issue":
            return rule._replace(at_issue=asker.at_issue)
        case "block-end":
            return rule._replace(adjust_block_end=asker.at_block_end)
        case "preheader":
            return rule._replace(adjust_block_end=asker.at_block_end, blocks=preheaders_of)


class _Asker:
    """Each site has its own copy of the brackets, since a rule may keep it and read it later."""

    def __init__(self, rule: UserRule) -> None:
        self._rule = rule
        self._code = lru_cache(maxsize=1)(Code)  # the pass finishes one function before it starts the next
        self._answers: list[dict[Counter, int | None]] = []
        self._earlier: Iterator[dict[Counter, int | None]] = iter(())

    def rewind(self) -> None:
        self._earlier = iter(self._answers[:])

    def _counts(self, site: Site | BlockEnd, config: PassConfig) -> dict[Counter, int | None]:
        answer = next(self._earlier, None)
        if answer is None:
            self._answers.append(answer := self._ask(site, site.line, config, _count))
        return answer

    def _code_of(self, query: Query) -> Code:
        return self._code(query.function, query.config, query.events_of)

    def before(self, instruction: Instruction, query: Query, needed: NeededWait) -> None:
        if query.line <= 0:
            return
        brackets = query.brackets.copy()
        for counter, implied in needed.implied.items():
            brackets.apply_waitcnt(counter, implied)
        place = self._code_of(query), query.block, query.line
        self._revise(Site(*place, instruction, brackets, needed.demands, needed.counts), needed, brackets)

    def at_block_end(self, query: Query, needed: NeededWait) -> None:
        brackets = query.brackets.copy()
        end = BlockEnd(self._code_of(query), query.block, brackets, needed.demands, needed.counts)
        self._revise(end, needed, brackets)

    def after(self, instruction: Instruction, query: Query) -> Counts:
        if query.line <= 0:
            return {}
        site = Site(self._code_of(query), query.block, query.line, instruction, query.brackets.copy(), (), {})
        counts = self._counts(site, query.config)
        return {counter: count for counter, count in counts.items() if count is not None}

    def at_issue(self, instruction: Instruction, config: PassConfig, issue: Issue) -> Issue:
        operation = Operation(instruction, config, issue.events)
        changes = self._ask(operation, None, config, partial(_event_type, instruction))
        events = [event for event in issue.events if event.counter not in changes or changes[event.counter] == DRAINS]
        for counter, change in changes.items():
            if isinstance(change, int):
                slots = [event.slots for event in issue.events if event.counter == counter]
                events.append(Event(counter, change, slots[0] if slots else scored_units(instruction.results, config)))
        return Issue(events, (*issue.drains, *(counter for counter, change in changes.items() if change == DRAINS)))

    def _revise(self, site: Site | BlockEnd, needed: NeededWait, brackets: WaitcntBrackets) -> None:
        for counter, count in self._counts(site, brackets.config).items():
            if count != needed.counts.get(counter):
                _override(needed, self._rule.name, counter, count, brackets)

    def _ask(
        self,
        subject: object,
        line: int | None,
        config: PassConfig,
        check: Callable[[Counter, Any, PassConfig], Checked],
    ) -> dict[Counter, Checked]:
        """Return the rule's answer by counter, with each value as `check` makes it."""
        name = self._rule.name
        try:
            answer = self._rule(subject)
            if not isinstance(answer, Mapping | None):
                raise WaitkitError(f'it returned {answer!r}, and not None or counts such as {{"vmcnt": 0}}')
            values: dict[Counter, Checked] = {}
            for spelling, value in (answer or {}).items():
                counter = counter_named(spelling, config)
                checked = check(counter, value, config)
                if values.setdefault(counter, checked) != checked:
                    shared = f"{config.target.counter_name(counter)} on {config.target.mcpu}"
                    raise WaitkitError(f"it gives two answers for {shared}, of which {spelling} is another name")
            return values
        except WaitkitError as error:
            raise WaitkitError(f"the rule {name} failed: {error.cause}", line=line) from None
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[2:]  # past this method and UserRule's own
            where = f" on its line {frames[0].lineno}" if frames else ""
            raise WaitkitError(f"the rule {name} raised {type(error).__name__}{where}: {error}", line=line) from error


def _count(counter: Counter, count: Any, config: PassConfig) -> int | None:
    """Return a count, or None for one that asks nothing."""
    if count is not None and (isinstance(count, bool) or not hasattr(count, "__index__") or count < 0):
        name = config.target.counter_name(counter)
        raise WaitkitError(f"the count for {name} is {count!r}, and not None or a whole number from 0")
    return None if count is None or count >= config.limits[counter] else index(count)


def _event_type(instruction: Instruction, counter: Counter, kind: Any, config: PassConfig) -> int | str | None:
    """Return the event type that a word names on a counter. None and `drains` stay as they are."""
    if kind is None or kind == DRAINS:
        return kind and DRAINS
    mask = config.event_masks[counter]
    kinds = {name: bit for name, bit in event_types.BY_NAME.items() if bit & mask}
    unordered = mask & event_types.NEVER_IN_ORDER
    if ordered := mask & ~unordered:
        kinds["in-order"] = ordered & -ordered  # the first type on a counter is its commonest
    if unordered:
        kinds["out-of-order"] = 1 << (unordered.bit_length() - 1)  # the last one has no other meaning
    if not isinstance(kind, str) or kind not in kinds:
        what = f"way for {instruction.opcode.name} to count on {config.target.counter_name(counter)}:"
        raise unknown(what, kind, [*kinds, DRAINS])
    return kinds[kind]


def _override(needed: NeededWait, name: str, counter: Counter, count: int | None, brackets: WaitcntBrackets) -> None:
    needed.demands = [
        demand._replace(dropped_by=name)
        if demand.counter == counter and (count is None or demand.count < count)
        else demand
        for demand in needed.demands
    ]
    needed.counts.pop(counter, None)
    if count is not None:
        needed.demands.append(Demand(name, counter, count))
        if count < brackets.pending(counter):
            needed.counts[counter] = count
