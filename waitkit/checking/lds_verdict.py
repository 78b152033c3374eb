"""What the race proof says of one function, in the terms of `check`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from waitkit.checking.findings import Finding

LdsGapKind = Literal[
    "address",  # an address or a mask is unknown
    "data",  # waves store to one place, and their values are not proved equal
    "path",  # two accesses clash on a path that may never run
    "workgroup",  # they clash in a workgroup of a size that nothing declares
    "synchronisation",  # the code orders its waves by a means that the proof does not follow
    "call",  # the accesses of a caller or a callee are not seen
    "unfollowed",  # an instruction or a branch that the value analysis cannot pass
    "budget",
]


class LdsDoubt(NamedTuple):
    kind: str  # as in the table `unchecked`
    line: int
    message: str


class LdsVerdict(NamedTuple):
    races: Sequence[Finding] = ()
    doubts: Sequence[LdsDoubt] = ()
    is_decided: bool = False  # whether each pair of accesses is either ordered or a race, so that no guess is needed
