"""What a change does to one function, in one word. A verdict that the old side had too is not held against it."""

from typing import Literal

from waitkit.support.verdicts import NOT_PROVED, UNSAFE, Verdict

# In the order in which a reviewer wants to hear of them.
Effect = Literal["newly unsafe", "newly unproved", "mended", "still unsafe", "slower", "faster", "inconclusive", "same"]
OF_VERDICTS: tuple[Effect, ...] = ("newly unsafe", "newly unproved", "mended")
BLAMED: tuple[Effect, ...] = ("newly unsafe", "newly unproved")

_OF_OUTCOME: dict[str | None, Effect] = {
    "unproved": "newly unproved",
    "slower": "slower",
    "faster": "faster",
    "inconclusive": "inconclusive",
}


def effect(before: Verdict, after: Verdict, outcome: str | None, new_errors: int) -> Effect:
    if after == UNSAFE:
        return "newly unsafe" if before != UNSAFE or new_errors > 0 else "still unsafe"
    if before == UNSAFE:
        return "mended"
    return "newly unproved" if before != after == NOT_PROVED else _OF_OUTCOME.get(outcome, "same")
