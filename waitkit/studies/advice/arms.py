"""Branches whose arms issue different numbers of loads. A count after the join must suit the arm with the fewest."""

from collections.abc import Iterator
from typing import NamedTuple

from waitkit.analysis.walks import Site, reachable
from waitkit.isa.counters import LOAD
from waitkit.program.instruction import Instruction
from waitkit.studies.advice.kernel import Kernel, Stalling
from waitkit.studies.advice.patches import Addition
from waitkit.support.text import counted


class Arms(NamedTuple):
    """The uneven branches between an operation and the wait for it."""

    producer: Site
    lacking: dict[int, int]  # how many loads each short arm lacks, by its last block or else the block that branches
    loads: list[Site]  # those that only the other arms issue

    @property
    def missing(self) -> int:
        return sum(self.lacking.values())

    def padding(self, kernel: Kernel, instruction: Instruction) -> list[Addition]:
        """Before a branch both arms run it. That does no harm, since it is then older than the other arm's loads."""
        additions = []
        for index, missing in self.lacking.items():
            block = kernel.function.blocks[index]
            code = zip(block.lines, block.instructions, strict=True)
            end = next((line for line, own in code if "terminator" in own.opcode.traits), None)
            additions += [Addition(index, end, instruction)] * missing
        return additions

    def reason(self, kernel: Kernel, stalling: Stalling) -> str:
        index = min(self.lacking)
        block = kernel.function.blocks[index]
        is_empty = not block.lines or len(set(block.successors)) > 1
        last = index if block.lines else kernel.function.flow.predecessors[index][0]
        end = kernel.named([(last, len(kernel.function.blocks[last].lines) - 1)])
        arm = f"the empty arm of the branch on {end}" if is_empty else f"the arm that ends on {end}"
        alike = f", with {counted(len(self.lacking) - 1, 'more arm')} like it" if len(self.lacking) > 1 else ""
        return (
            f"{arm} issues {counted(self.lacking[index], 'load')} fewer than the other{alike}; so the wait for "
            f"{kernel.named([self.producer])} must be {kernel.spelled(stalling.counter, stalling.row.count)}, "
            f"which also drains {kernel.named(self.loads)}"
        )


def can_pad(kernel: Kernel, stalling: Stalling) -> bool:
    """Whether a `buffer_inv` with no scope, which does nothing but count, can stand in for a load."""
    return kernel.function.target.has("scope-bits") and stalling.counter == LOAD


def uneven_arms(kernel: Kernel, stalling: Stalling) -> Arms | None:
    """Return the joins before a wait at which the operation that it is for has unequal numbers of younger ones."""
    producer = kernel.site_of.get(stalling.row.producer_line or 0)
    if producer is None or not kernel.first_user(stalling):
        return None
    if producer[0] == stalling.site[0] and producer < stalling.site:
        return None
    lacking: dict[int, int] = {}
    loads: set[Site] = set()
    for join in _joins_between(kernel, producer[0], stalling.site[0]):
        fewest: dict[int, int] = {}
        younger: dict[int, set[Site]] = {}
        for arm in kernel.function.flow.predecessors[join]:
            pending = kernel.outstanding.before((arm, len(kernel.function.blocks[arm].lines)), stalling.counter)
            if own := next((found for found in pending if found.site == producer), None):
                fewest[arm] = own.younger
                younger[arm] = {found.site for found in pending if found.younger < own.younger}
        if len(set(fewest.values())) > 1:
            long = max(fewest, key=fewest.__getitem__)
            lacking |= {arm: fewest[long] - fewest[arm] for arm in fewest if fewest[arm] < fewest[long]}
            loads |= {site for site in younger[long] if site[0] == long} or younger[long]
    return Arms(producer, lacking, sorted(loads)) if lacking else None


def _joins_between(kernel: Kernel, first: int, last: int) -> Iterator[int]:
    """Yield the blocks where arms meet on the way from one block to another. The header of a loop is not one."""
    flow = kernel.function.flow
    between = reachable([last], lambda block: set(flow.predecessors[block]) - {first})
    between -= {loop.header for loop in flow.loop_of.values()}
    return (block for block in flow.order if block in between and len(flow.predecessors[block]) > 1)
