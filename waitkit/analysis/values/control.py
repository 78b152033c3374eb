"""How each block ends, and the order in which blocks run so that waves which part come together again."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from waitkit.analysis.values import operands
from waitkit.analysis.values.domain import Site
from waitkit.analysis.values.formulas import EXEC, SCC, VCC, Formula, nonzero, read, registers_in
from waitkit.analysis.walks import reachable
from waitkit.program.instruction import OPEN_JUMPS, Instruction
from waitkit.program.model import Block, Function

# After these, which register an operand names depends on an index that the analysis does not follow.
_INDEXED = ("S_SET_GPR_IDX", "V_MOVRELD", "V_MOVRELSD", "S_MOVRELD", "S_MOVRELSD", "V_SWAPREL")
_UNFOLLOWED = (*_INDEXED, "UNKNOWN", "S_SUBVECTOR", "S_CBRANCH_I_FORK", "S_CBRANCH_G_FORK", "S_RFE")
_TESTS = {
    "SCC1": (SCC, 0),
    "SCC0": (SCC, 1),
    "VCCNZ": (VCC, 0),
    "VCCZ": (VCC, 1),
    "EXECNZ": (EXEC, 0),
    "EXECZ": (EXEC, 1),
}


class Unfollowed(Exception):
    """The analysis cannot go on, and says nothing of the function."""

    def __init__(self, site: Site, cause: str, is_budget: bool = False) -> None:
        super().__init__(cause)
        self.site = site
        self.cause = cause
        self.is_budget = is_budget


class Branch(NamedTuple):
    site: Site
    condition: Formula  # one if the branch is taken
    taken: int
    otherwise: int


# Where waves wait to run: a rank in the order of blocks, and the block that they will run. Waves on a back edge wait
# after the loop's last block, so that none starts a trip before all have finished the one before.
class Place(NamedTuple):
    after: int
    inner_first: int
    block: int
    is_back_edge: bool


def _is_unfollowed(opcode: str) -> bool:
    return opcode.startswith(_UNFOLLOWED) or "MOV_B32_indirect" in opcode


def maybe_skipped(instructions: Sequence[Instruction]) -> set[int]:
    """The positions in a block at which `s_setvskip` may have switched vector instructions off, and its end if so."""
    positions, is_skipping = set(), False
    for position, instruction in enumerate(instructions):
        if instruction.opcode.name == "S_SETVSKIP":
            is_skipping = not operands.clears_skipping(instruction)
        elif is_skipping and instruction.opcode.family not in ("salu", "smem"):
            positions.add(position)
    return positions | {len(instructions)} if is_skipping else positions


def leading_to(function: Function, wanted: Iterable[int]) -> set[int]:
    """The blocks from which a wave may come to some others, which it may after any jump that is not followed."""
    jumping = (
        index
        for index, block in enumerate(function.blocks)
        if block.instructions and block.instructions[-1].opcode.name in OPEN_JUMPS and function.is_kernel
    )
    return reachable(
        {*wanted, *jumping, *function.open_ends, *function.crossings}, function.flow.predecessors.__getitem__
    )


def cut_after(function: Function, kept: Container[int]) -> Function:
    """The function in which a wave ends as it enters any other block."""
    blocks = function.blocks
    return function.replace(
        blocks=[block if index in kept else Block(block.name, block.line, [], []) for index, block in enumerate(blocks)]
    )


class Control:
    def __init__(self, function: Function) -> None:
        self.function = function
        flow = function.flow
        self.order = sorted(flow.order, key=self._nesting)  # topological, with the blocks of each loop together
        self.rank = {block: rank for rank, block in enumerate(self.order)}
        self._last_latch: dict[int, int] = {}
        for block in self.order:
            for successor in flow.successors[block]:
                if self.rank[successor] <= self.rank[block]:
                    self._last_latch[successor] = self.rank[block]
        if any(_is_unfollowed(opcode.name) or opcode.name == "S_SETVSKIP" for opcode in function.opcodes):
            self._refuse_unfollowed()
        if leaving := self.rank.keys() & {*function.open_ends, *function.crossings}:
            last = len(function.blocks[min(leaving)].instructions) - 1
            raise Unfollowed(Site(min(leaving), max(last, 0)), "the code runs on outside this function")
        # The blocks that end in a jump to one of several targets, each with the registers that hold the address.
        self.jumps: dict[int, range] = {}
        self.branches = {block: branch for block in self.order if (branch := self._branch(block))}

    def _nesting(self, block: int) -> list[int]:
        flow = self.function.flow
        ranks, loop = [flow.rank[block]], flow.loop_of.get(block)
        while loop:
            ranks.append(flow.rank[loop.header])
            loop = loop.parent
        return ranks[::-1]

    def _refuse_unfollowed(self) -> None:
        for block in self.order:
            instructions = self.function.blocks[block].instructions
            skipped = maybe_skipped(instructions)
            for position, instruction in enumerate(instructions):
                # Only a skipped store to memory leaves registers and LDS as they would be without it.
                name, family, traits, _ = instruction.opcode
                is_store = family in ("global", "buffer") and not instruction.writes and "lds-dma" not in traits
                if _is_unfollowed(name) or (position in skipped and not is_store) or len(instructions) in skipped:
                    raise Unfollowed(Site(block, position), "values are not followed past this instruction")

    def _branch(self, index: int) -> Branch | None:
        block = self.function.blocks[index]
        successors = list(dict.fromkeys(block.successors))
        if block.instructions and block.instructions[-1].opcode.name in OPEN_JUMPS and self.function.is_kernel:
            raise Unfollowed(Site(index, len(block.instructions) - 1), "the target of this jump is not known")
        if len(successors) < 2:
            return None
        if self._is_jump(block):
            address = block.instructions[-1].sources if block.instructions else 0
            self.jumps[index] = registers_in(address) if address else range(0)
            return None
        position = len(block.instructions) - 1
        falls_through = position < 0 or block.instructions[position].opcode.name != "S_BRANCH"
        position -= not falls_through
        site = Site(index, max(position, 0))
        name = block.instructions[position].opcode.name if position >= 0 else ""
        if len(successors) > 2 or name.removeprefix("S_CBRANCH_") not in _TESTS:
            raise Unfollowed(site, "the analysis cannot tell which way this branch goes")
        label = operands.branch_label(block.instructions[position])
        taken = [target for target in successors if self.function.blocks[target].name == label]
        if len(taken) != 1 and falls_through:
            taken = [target for target in successors if target != index + 1]
        if len(taken) != 1:
            raise Unfollowed(site, "the analysis cannot tell which way this branch goes")
        register, is_negated = _TESTS[name.removeprefix("S_CBRANCH_")]
        count = 1 if register == SCC else self.function.target.wave_size // 32
        condition = nonzero(*(read(register + half) for half in range(count))) ^ is_negated
        successors.remove(taken[0])
        return Branch(site, condition, taken[0], successors[0])

    @staticmethod
    def _is_jump(block: Block) -> bool:
        last = [instruction.opcode.name for instruction in block.instructions[-2:]]
        return last[-1:] in ([], ["S_BRANCH"]) and not any(name.startswith("S_CBRANCH") for name in last)

    def place(self, block: int, coming_from: int | None = None) -> Place:
        rank = self.rank[block]
        if coming_from is not None and rank <= self.rank[coming_from]:
            return Place(self._last_latch[block], len(self.order) - rank, block, True)
        return Place(rank, 0, block, False)

    def loops_left_by(self, block: int) -> list[int]:
        """The headers of the loops that a block's branch can leave."""
        flow = self.function.flow
        headers, loop = [], flow.loop_of.get(block)
        while loop and not set(flow.successors[block]).issubset(loop.blocks()):
            headers.append(loop.header)
            loop = loop.parent
        return headers

    def is_in_cycle(self, block: int) -> bool:
        return any(self.rank[header] <= self.rank[block] <= latch for header, latch in self._last_latch.items())

    @cached_property
    def barrier_blocks(self) -> set[int]:
        blocks = self.function.blocks
        return {b for b in self.order if any(i.opcode.name.startswith("S_BARRIER") for i in blocks[b].instructions)}

    @cached_property
    def loops_with_barriers(self) -> set[int]:
        """Their headers."""
        ranks = [self.rank[block] for block in self.barrier_blocks]
        return {h for h, latch in self._last_latch.items() if any(self.rank[h] <= rank <= latch for rank in ranks)}

    @cached_property
    def tails(self) -> set[int]:
        """The blocks from which a wave runs to its end with no loop and no barrier."""
        found: set[int] = set()
        for block in reversed(self.order):
            if block not in self.barrier_blocks and found.issuperset(self.function.flow.successors[block]):
                found.add(block)
        return found

    def region(self, start: int) -> tuple[set[int], int | None]:
        """The blocks between a block's branch and the first that all paths from it pass, and that block."""
        flow = self.function.flow
        inside: set[int] = set()
        ahead = set(flow.successors[start])
        while len(ahead) > 1:
            block = min(ahead, key=self.rank.__getitem__)
            inside.add(block)
            ahead = (ahead | set(flow.successors[block])) - inside
            if not flow.successors[block]:
                return set(self.order), None
        return inside, next(iter(ahead), None)
