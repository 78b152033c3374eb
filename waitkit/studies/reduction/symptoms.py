"""What a reduction preserves: one error of the checker, or one difference between two outputs of the pass."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from waitkit.checking.findings import Finding
from waitkit.checking.rules import LDS_RACE, RACE_OF_THE_INPUT, RACE_OF_THE_POLICY
from waitkit.checking.verify import verify
from waitkit.program.model import Program
from waitkit.studies.placement import differences, placement

Pass = Callable[[Program], Program]
# From a line of the text in hand to what tells its instruction from all others, in every smaller text too.
Identity = Callable[[int], int | None]


class Symptom(NamedTuple):
    key: Hashable  # equal for the same thing in a smaller function
    function: str
    line: int | None  # in the text in hand
    description: str
    finding: Finding | None = None


Observer = Callable[[Program, Identity], list[Symptom]]


def is_beyond_the_pass(error: Finding | None) -> bool:
    """Whether an error is a race of the kernel's own, which is any that no policy made."""
    if error is None:
        return False
    template = error.sentence.template
    return template.endswith(RACE_OF_THE_INPUT) or (
        error.rule == LDS_RACE.name and not template.endswith(RACE_OF_THE_POLICY)
    )


def errors_after(run: Pass | None) -> Observer:
    """Observe the checker's errors in the output of a pass, or with None in the code as it is."""

    def observe(program: Program, identity: Identity) -> list[Symptom]:
        output = run(_as_input(program)) if run else program

        def own(line: int | None) -> int | None:
            return output.source_map.input_line(line) if run else line

        found = []
        for error in verify(output).errors:
            if run and is_beyond_the_pass(error):
                continue
            producer, consumer = own(error.producer_line), own(error.line)
            # Without a register, the error is at a fence or an end, and which instruction follows does not matter.
            ends = producer and identity(producer), consumer and error.register and identity(consumer)
            what = f"{error.sentence.producer} and {'a fence' if error.rule == 'fence' else error.sentence.consumer}"
            description = f"{error.rule}{f' on {error.counter}' if error.counter else ''}, between {what}"
            found.append(Symptom((error.rule, error.counter, *ends), error.function, consumer, description, error))
        return found

    return observe


def differences_between(left: Pass, right: Pass) -> Observer:
    def observe(program: Program, identity: Identity) -> list[Symptom]:
        program = _as_input(program)
        old, new = placement(left(program)), placement(right(program))
        found = []
        for place in differences(old, new):
            counts = old.get(place), new.get(place)
            is_stricter = counts[0] is None or (counts[1] is not None and counts[1] < counts[0])
            key = place.before and identity(place.before), place.what, None in counts, is_stricter
            description = " against ".join(_spelled(place.what, count) for count in counts)
            found.append(Symptom(key, place.function, place.before, description))
        return found

    return observe


def _as_input(program: Program) -> Program:
    return program.replace(source_map=program.source_map.as_input(), listing=None)


def _spelled(what: str, count: int | None) -> str:
    return f"no {what}" if count is None else what if what[0].isupper() else f"{what}({count})"
