"""The record of a Rewrite as rows. `line`, `producer_line` and `consumer_line` count in the output's text."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from waitkit.analysis.inlining import pieces
from waitkit.insertion.edits import Code, Tag
from waitkit.insertion.pipeline import Rewrite
from waitkit.insertion.record import reasons
from waitkit.insertion.record.consumers import strictest_need
from waitkit.insertion.record.recorder import Decision, Recorder
from waitkit.insertion.waitcnt import event_types
from waitkit.isa import registers
from waitkit.isa.counters import Counter, Counts
from waitkit.program.model import Function
from waitkit.support.progress import long_call, tracked


class WaitRow(NamedTuple):
    function: str
    block: str
    line: int
    input_line: int | None  # its own, or that of the instruction that it was put before
    counter: str
    count: int  # type: ignore[assignment]
    rule: str
    register: str | None
    producer_line: int | None
    consumer_line: int | None
    loop_depth: int
    origin: str  # inserted, kept, relaxed or tightened
    weakest: int | None  # the largest count that its consumers allow; None if no instruction is known to need it
    reason: str


class DecisionRow(NamedTuple):
    function: str
    block: str
    visit: int
    line: int | None  # of the wait if it is in the output, or else of the instruction that it concerned
    input_line: int | None
    rule: str
    counter: str | None
    count: int | None  # type: ignore[assignment]
    action: str
    register: str | None
    producer_line: int | None
    consumer_line: int | None
    reason: str


class InFlightRow(NamedTuple):
    function: str
    block: str
    line: int  # the level holds from this line on
    counter: str
    pending: int


class EdgeRow(NamedTuple):
    function: str
    block: str
    successor: str
    counter: str
    pending: int
    register: str | None


class _Site(NamedTuple):
    """Where the pass met a wait of the input."""

    function: Function
    recorder: Recorder
    block: int
    position: int


def _register(places: event_types.Slots) -> str | None:
    return registers.name(event_types.registers_in(places)) or ("lds" if places >= event_types.ALL_LDS else None)


def _origin(old: Counts | None, counter: Counter, count: int) -> str:
    if old is None:
        return "inserted"
    before = old.get(counter, count + 1)
    return "kept" if count == before else "tightened" if count < before else "relaxed"


class FunctionRows:
    """The rows of one function."""

    def __init__(self, rewrite: Rewrite, index: int) -> None:
        self._rewrite = rewrite
        self._source_map = rewrite.source.source_map
        self._index = index
        self._function: Function = rewrite.source.functions[index]
        self._recorder: Recorder = rewrite.recorder(index)
        self._name_of = self._function.target.counter_name

    def _line(self, tag: Tag) -> int | None:
        return self._rewrite.output_line(self._index, tag) or None

    def _input_line(self, *tags: Tag) -> int | None:
        """Return the input line of the first of these instructions that has one."""
        return next(filter(None, (self._source_map.input_line(tag) for tag in tags if tag > 0)), None)

    def waits(self) -> Iterator[WaitRow]:
        function = self._function
        for index, code in enumerate(self._rewrite.drafts[self._index].blocks):
            block, depth = function.blocks[index], function.flow.depth(index)
            positions = {line: position for position, line in enumerate(block.lines)}
            for position, wait in enumerate(code.instructions):
                if not wait.wait:
                    continue
                tag = code.tags[position]
                old = block.instructions[positions[tag]].wait or {} if tag > 0 else None
                input_line = self._input_line(tag) or self._input_line_near(code, position)
                for counter, count in sorted(wait.wait.items()):
                    cause, weakest = self._cause(index, positions.get(tag, 0), tag, counter, count)
                    yield WaitRow(
                        function.name,
                        block.name,
                        self._line(tag) or 0,
                        input_line,
                        self._name_of(counter),
                        count,
                        cause.rule,
                        _register(cause.slots),
                        self._line(cause.producer),
                        self._line(cause.consumer),
                        depth,
                        _origin(old, counter, count),
                        weakest,
                        cause.reason,
                    )

    def _input_line_near(self, code: Code, position: int) -> int | None:
        for positions in (range(position, len(code.tags)), range(position, -1, -1)):
            for nearby in positions:
                if line := self._input_line(code.tags[nearby]):
                    return line
        return None

    def _cause(self, block: int, position: int, tag: Tag, counter: Counter, count: int) -> tuple[Decision, int | None]:
        """Return the decision that set a count, and the weakest count that would do."""
        cause = self._recorder.causes.get(tag, {}).get(counter)
        if cause is None:
            reason = "the pass does not look at this wait" if block in self._recorder.visits else "no path reaches it"
            return Decision(block, 0, "hard-wait", "kept", reason), None
        if cause.rule != "hard-wait":
            return cause, count
        if block == 0 and self._owes_entry_wait() and self._opens_function(position):
            return cause._replace(rule="function-entry", reason=reasons.of_rule("function-entry"), consumer=0), count
        needs, covered = [], []
        for function, recorder, index, at in self._copies.get(tag) or [
            _Site(self._function, self._recorder, block, position)
        ]:
            retired = recorder.covered.get((index, tag), {}).get(counter, [])
            needs.append(strictest_need(function, index, at, counter, retired, recorder.infos))
            covered += retired
        need = min(filter(None, needs), default=None)
        marked = self._recorder.marked.get((tag, counter))
        if marked and (need is None or need.weakest > (marked.count or 0)):
            return marked, marked.count
        if need is None:
            producer = covered[-1].event.line if covered else 0
            return cause._replace(producer=producer, consumer=0, reason=reasons.of_unclaimed(bool(covered))), None
        reason = reasons.of_existing(need.rule, self._name_of(counter), count, need.weakest, need.covered.distance)
        found = Decision(block, 0, need.rule, "kept", reason, counter, count, tag, need.consumer)
        return found._replace(producer=need.covered.event.line, slots=need.slots), need.weakest

    @cached_property
    def _copies(self) -> dict[Tag, list[_Site]]:
        """Return the sites of each wait of an inlined function, which has one for each call that reaches it."""
        copies: dict[Tag, list[_Site]] = {}
        for function, recorder in self._recorder.inlined:
            blocks = pieces(function)
            for index, tag in recorder.covered:
                if blocks[index].start.function == self._index:
                    copies.setdefault(tag, []).append(_Site(function, recorder, index, blocks[index].lines.index(tag)))
        return copies

    def _owes_entry_wait(self) -> bool:
        members, inlined = self._rewrite.linked
        return not self._function.is_kernel and (self._index in inlined or self._index not in members)

    def _opens_function(self, position: int) -> bool:
        before = self._function.blocks[0].instructions[:position]
        return all(
            instruction.wait is not None
            or instruction.opcode.name.startswith("S_SETREG")
            or "meta" in instruction.opcode.traits
            for instruction in before
        )

    def decisions(self) -> Iterator[DecisionRow]:
        function = self._function
        yield from self._moves()
        for decision in self._recorder.decisions:
            if decision.action == "inserted" and not self._rewrite.adds:
                decision = decision._replace(action="elided", reason=f"{reasons.NOT_ADDED}: {decision.reason}")
            is_met_earlier = decision.action == "elided" and decision.subject
            subject = 0 if is_met_earlier else decision.subject
            concerns_wait = decision.rule in ("soft-wait-relax", "hard-wait", "in-place", "lds-direct", "atomic-series")
            yield DecisionRow(
                function.name,
                function.blocks[decision.block].name,
                decision.visit,
                self._line(subject) or self._line(decision.consumer),
                self._input_line(subject if concerns_wait else 0, decision.consumer, subject, decision.producer),
                decision.rule,
                None if decision.counter is None else self._name_of(decision.counter),
                decision.count,
                decision.action,
                _register(decision.slots),
                self._line(decision.producer),
                self._line(decision.consumer),
                decision.reason,
            )

    def _moves(self) -> Iterator[DecisionRow]:
        """Yield a row for each instruction that was moved, which happens before the first visit."""
        function, schedule = self._function, self._rewrite.schedule
        if schedule is None:
            return
        for index, order in schedule.orders[self._index].items():
            block = function.blocks[index]
            tags = dict(zip(order.positions, block.lines, strict=True))
            for rule, position, passed in order.moves:
                line, input_line = self._line(tags[position]), self._input_line(tags[position])
                producer, consumer = (line, None) if rule == "hoist-load" else (None, line)
                what = rule, None, None, "moved", None, producer, consumer, reasons.of_move(rule, passed)
                yield DecisionRow(function.name, block.name, 0, line, input_line, *what)

    def in_flight(self) -> Iterator[InFlightRow]:
        """Yield a row wherever a counter's level changes along the text."""
        shown: dict[Counter, int] = {}
        for index, block in enumerate(self._rewrite.program.functions[self._index].blocks):
            for tag, pending in self._recorder.levels.get(index, ()):
                if tag not in self._recorder.passed and (line := self._line(tag) if tag else block.line):
                    for counter in sorted(shown.keys() | pending.keys()):
                        if shown.get(counter, 0) != pending.get(counter, 0):
                            yield InFlightRow(
                                self._function.name, block.name, line, self._name_of(counter), pending.get(counter, 0)
                            )
                    shown = pending

    def edges(self) -> Iterator[EdgeRow]:
        function = self._function
        for index, block in enumerate(function.blocks):
            for successor in dict.fromkeys(block.successors):
                names = function.name, block.name, function.blocks[successor].name
                for counter, (pending, places) in sorted(self._recorder.exits.get(index, {}).items()):
                    yield EdgeRow(
                        *names,
                        self._name_of(counter),
                        pending,
                        registers.name(event_types.registers_in(places)) or None,
                    )


def all_functions(rewrite: Rewrite) -> list[FunctionRows]:
    return [FunctionRows(rewrite, index) for index in range(len(rewrite.recorders))]


@long_call
def wait_rows(rewrite: Rewrite) -> list[WaitRow]:
    return [row for function in tracked(all_functions(rewrite), "tabulating") for row in function.waits()]
