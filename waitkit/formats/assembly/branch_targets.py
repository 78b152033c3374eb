"""Where each branch of a stretch of code leads."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import accumulate

from waitkit.formats.assembly.arithmetic import (
    REACH,
    address_source,
    constants,
    first_name,
    from_the_offset_table,
    offset_from_label,
    only_adder,
    signed,
)
from waitkit.formats.assembly.code_addresses import NAME, Directory, Place, Spot
from waitkit.formats.assembly.naming import relocated_symbol
from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.formats.assembly.operands import QUOTED, integer, is_local, number_in, unquoted
from waitkit.formats.assembly.scanner import Code
from waitkit.formats.assembly.sizes import size
from waitkit.isa import registers
from waitkit.isa.opcodes import opcode
from waitkit.isa.processors import Target
from waitkit.program.instruction import Instruction
from waitkit.support.errors import WaitkitError

RETURN_ADDRESS = registers.numbered("s", 30, 2)
RETURNS = ("S_SETPC_B64_return", "SI_TCRETURN")


class Branches:
    """Resolves the control instructions, and gives jumps, calls and returns in `instructions` their MIR opcodes."""

    def __init__(
        self,
        code: Code,
        instructions: list[Instruction],
        functions: Container[str],
        target: Target,
        directory: Directory,
    ) -> None:
        self._target = target
        self._directory = directory
        self.code = code
        self.instructions = instructions
        self._functions = functions
        self.targets: dict[int, int] = {}  # from a branch's position to its target's
        self.numeric: set[int] = set()  # the branches that count words instead of naming a label
        # For a long branch by a number: the instruction that holds it, and the one from whose end it counts.
        self.distances: dict[int, tuple[int, int]] = {}
        self.calls: dict[int, set[Place]] = {}  # where each call outside the calling convention may lead
        self.conventional: dict[int, set[Place]] = {}  # the same for the other calls, and for tail calls
        self.stray: set[int] = set()  # the calls to a worked-out address that is not known to start a function
        self.departures: dict[int, set[Place]] = {}  # where a jump leads, if not to one place in this code
        self.indirect: list[int] = []  # the jumps through a register that are no long branch, call or return
        self.side_entries: set[int] = set()  # where other code may enter, with anything in the registers
        self._held: dict[tuple[int, int], set[Place]] = {}  # the answers of `places_in`

    def resolve(self, position: int) -> None:
        instruction = self.instructions[position]
        name, _, traits, _ = instruction.opcode
        if name == "S_SETPC_B64":
            self._jump(position)
        elif name == "S_ADD_PC_I64":
            self._relative_jump(position)
        elif name.startswith("S_RFE"):
            self.rename(position, "S_SETPC_B64")
        elif name == "S_CBRANCH_I_FORK":
            self._branch(position, _last_word(instruction))
        elif "call" in traits:
            self._call(position)
        elif "branch" in traits:
            self._branch(position, _last_word(instruction))
        if self.instructions[position].opcode.name == "S_SETPC_B64":
            self.indirect.append(position)

    def depart(self, position: int, places: set[Place]) -> None:
        """Record where a jump leads, which gives the searches through registers new paths."""
        self.departures[position] = places
        self.forget_paths()

    def forget_paths(self) -> None:
        self._held.clear()
        vars(self).pop("_all_sources", None)

    def rename(self, position: int, name: str) -> None:
        old = self.instructions[position]
        self.instructions[position] = old.replace(opcode=opcode(name))

    def _lead(self, position: int, target: int) -> None:
        self.rename(position, "S_BRANCH")
        self.targets[position] = target

    def _branch(self, position: int, word: str) -> None:
        target = self._label(word, position)
        words = None if word.startswith(".") else integer(word)
        if words is None and position in self.code.addresses:
            # Of several symbols at one address, llvm-objdump shows one as the label and may name another here.
            words = self.code.counts.get(self.code.addresses[position])
        if target is None and words is not None:
            target = self._counted(position, _in_bytes(words))
            self.numeric.add(position)
        elsewhere = (
            self._elsewhere(position, word, None if words is None else _in_bytes(words)) if target is None else None
        )
        if target is not None:
            self.targets[position] = target
        elif elsewhere:
            self.depart(position, {elsewhere})
        elif words is not None and not self.code.addresses and self._directory.has_several_codes:
            raise NeedsAssembler("this branch counts words out of its function, which needs an assembler")
        elif word in self._functions and "no-fallthrough" in self.instructions[position].opcode.traits:
            self.rename(position, "SI_TCRETURN")
        elif NAME.fullmatch(word.removeprefix("-")):
            raise WaitkitError(f"the branch to {word} leads to no instruction of its function; is the file cut short?")
        else:
            raise NeedsAssembler(f"the branch target {word!r} is an expression, which needs an assembler")

    def _elsewhere(self, origin: int, word: str, distance: int | None) -> Spot | None:
        """Return the spot in other code that lies `distance` bytes on from a one-word instruction, or has the label
        `word`.
        """
        if distance is not None and origin in self.code.addresses:
            return self._directory.find(self.code.addresses[origin] + 4 + distance, self.code)
        return self._directory.find(unquoted(word), self.code) if distance is None else None

    @cached_property
    def _labels(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for label in self.code.labels:
            positions.setdefault(label.name, []).append(label.position)
        return positions

    @cached_property
    def _named(self) -> list[int]:
        return [label.position for label in self.code.labels if not is_local(label.name)]

    def _label(self, word: str, position: int) -> int | None:
        if word[:-1].isdigit() and word[-1] in "bf":
            places = self._labels.get(word[:-1], [])
            index = bisect_right(places, position) - (word[-1] == "b")
            return places[index] if 0 <= index < len(places) else None
        places = [] if word.isdigit() else self._labels.get(unquoted(word), [])
        if len(places) > 1:
            # llvm-objdump numbers its labels afresh under each symbol.
            index = bisect_right(self._named, position)
            first = bisect_left(places, self._named[index - 1]) if index else 0
            places = places[first : bisect_left(places, self._named[index]) if index < len(self._named) else None]
            if len(places) != 1 or not is_local(word):
                raise WaitkitError(f"the label {word} is defined more than once")
        return places[0] if places else None

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {address: position for position, address in self.code.addresses.items()}

    def _counted(self, position: int, distance: int) -> int | None:
        """Return the instruction that lies `distance` bytes on from the end of a one-word instruction."""
        if position in self.code.addresses:
            return self._positions.get(self.code.addresses[position] + 4 + distance)
        offsets, unsized = self._offsets
        goal = offsets[position + 1] + distance
        target = min(bisect_left(offsets, goal), len(offsets) - 1)
        index = bisect_left(unsized, min(position + 1, target))
        if index < len(unsized) and unsized[index] < max(position + 1, target):
            line = self.code.lines[unsized[index]]
            raise NeedsAssembler(f"this branch counts words across line {line}, whose size only an assembler knows")
        return target if offsets[target] == goal else None

    @cached_property
    def _offsets(self) -> tuple[list[int], list[int]]:
        """Return where each instruction would start, and the positions of those whose size is a guess."""
        by_instruction = {instruction: size(instruction, self._target) for instruction in set(self.instructions)}
        sizes = [by_instruction[instruction] for instruction in self.instructions]
        aligned = {position - 1 for position in self.code.aligned if position}
        unsized = [position for position, known in enumerate(sizes) if known is None or position in aligned]
        return list(accumulate((4 if known is None else known for known in sizes), initial=0)), unsized

    def _relative_jump(self, position: int) -> None:
        word = _last_word(self.instructions[position])
        offset, subtracted = offset_from_label([word]) or (0, None)
        is_exact = not offset and subtracted is not None and self._label(subtracted, position) == position + 1
        target = self._label_in(word, position) if is_exact else None
        if target is None and position in self.code.addresses and (distance := number_in(word)):
            origin = self.code.addresses.get(position + 1)
            target = None if origin is None else self._positions.get(origin + signed(distance))
            self.distances[position] = (position, position)
        if target is None and is_exact and (elsewhere := self._elsewhere(position, first_name(word), None)):
            self.rename(position, "S_BRANCH")
            self.depart(position, {elsewhere})
        elif target is None:
            self.distances.pop(position, None)
            self.rename(position, "S_SETPC_B64")
        else:
            self._lead(position, target)

    def _label_in(self, expression: str, position: int) -> int | None:
        name = first_name(expression)
        return self._label(name, position) if name else None

    def _jump(self, position: int) -> None:
        """Make an `s_setpc_b64` a long branch, a tail call or a return, if the code shows which it is."""
        address = self.instructions[position].reads
        start = address_source(self.instructions, position, address)
        source = self.instructions[start]
        if source.opcode.name.startswith("S_GETPC") and source.writes == address:
            crosses_call = any("call" in between.opcode.traits for between in self.instructions[start:position])
            if not crosses_call and (adder := self.adder(start, position, address)) is not None:
                self._jump_from(start, adder, position)
        elif source.opcode.name.startswith("S_LOAD") and (callee := from_the_offset_table(self.instructions, start)):
            if not any(later.writes & address for later in self.instructions[start + 1 : position]):
                self.rename(position, "SI_TCRETURN")
                self.conventional[position] = {callee}
        elif address == RETURN_ADDRESS:
            self.rename(position, "S_SETPC_B64_return")

    def adder(self, start: int, end: int, address: int) -> int | None:
        """Return what `only_adder` does, unless a branch can skip the last change of the address.

        `end` is the last position that belongs to the sequence: the jump, or the last addition.
        """
        adder = only_adder(self.instructions, start, end + 1, address)
        if adder is None:
            return None
        low_word = address & -address
        last = max(position for position in range(start, end + 1) if self.instructions[position].writes & low_word)
        is_skipped = any(source < last for later in range(last + 1, end + 1) for source in self._sources.get(later, ()))
        return None if is_skipped else adder

    def last_writer(self, units: int, position: int) -> int | None:
        """Return the instruction that sets some registers before `position`, if no other path joins in between."""
        earlier = self.straight_line_before(position)
        return next((writer for writer in earlier if self.instructions[writer].writes & units), None)

    def straight_line_before(self, position: int) -> Iterator[int]:
        """Yield the positions that every path to this one runs through, nearest first, back to the last join."""
        for earlier in range(position - 1, max(position - REACH, -1), -1):
            if earlier + 1 in self._all_sources or "no-fallthrough" in self.instructions[earlier].opcode.traits:
                return
            yield earlier

    def _jump_from(self, start: int, adder: int, position: int) -> None:
        terms, distance = constants(self.instructions[adder])
        if not terms or (distance is None and not self._is_at_label(start, adder, terms)):
            return
        if not (name := self._label_named_by(terms[0])):
            return
        if distance is None:
            target, may_be_call = self._label(name, position), "@" in terms[0]
        else:
            # Zero is left for the linker to fill in.
            target, may_be_call = self._counted(start, distance) if distance else None, len(terms) == 1
        place = self._elsewhere(start, name, distance) if target is None and distance != 0 else None
        if may_be_call and (target is None or self._is_function(target)):
            self.rename(position, "SI_TCRETURN")
            callee = place if target is None else Spot(self.code, target)
            self.conventional[position] = {callee or terms[0]} if callee or distance is None else set()
        elif place:
            self.rename(position, "S_BRANCH")
            self.depart(position, {place})
        elif target is None:
            raise WaitkitError("the long branch leads to no instruction of its function; is the file cut short?")
        elif all(start <= source < position for p in range(start, position) for source in self._sources.get(p + 1, ())):
            self._lead(position, target)
            if distance is not None:
                self.distances[position] = (adder, start)

    @cached_property
    def _sources(self) -> dict[int, list[int]]:
        """Return the ordinary branches to each position.

        A path that joins after `s_getpc_b64` may bring another address.
        """
        return _inverted(self.targets)

    @cached_property
    def _all_sources(self) -> dict[int, list[int]]:
        """Return `_sources` with the long branches and followed jumps. Use it only once those are resolved."""
        sources = _inverted(self.targets)
        for call in self.calls:
            link = self.instructions[call].results
            returns = [jump for jump in self.indirect if self.instructions[jump].sources == link]
            sources.setdefault(call + 1, []).extend(returns)
        for position, places in (*self.departures.items(), *self.calls.items()):
            for spot in (self._directory.find(place, self.code) for place in places):
                if spot and spot.code is self.code:
                    sources.setdefault(spot.position, []).append(position)
        return sources

    def _call(self, position: int) -> None:
        call = self.instructions[position]
        self.rename(position, "SI_CALL")
        is_direct = call.opcode.name == "S_CALL_B64"
        places = self._named_by(position) if is_direct else self.places_in(call.sources, position)
        # Compilers call a function through a register, and have it return through s[30:31].
        if call.results != RETURN_ADDRESS or (places and not any(self.is_callable(p, is_direct) for p in places)):
            self.calls[position] = places or set()
        else:
            self.conventional[position] = places or set()

    def predecessors(self, position: int) -> list[int]:
        """Return the positions from which control comes to this one."""
        sources = self._all_sources.get(position, [])
        is_fallen_into = position > 0 and "no-fallthrough" not in self.instructions[position - 1].opcode.traits
        return [*sources, position - 1] if is_fallen_into else sources

    def is_callable(self, place: Place, is_direct: bool) -> bool:
        """Whether a function of the calling convention may start there."""
        if isinstance(place, Spot):
            return place.position == 0 or (not is_direct and self._is_function(place.position))
        return not is_direct or place in self._functions

    def _named_by(self, call: int) -> set[Place] | None:
        word = _last_word(self.instructions[call])
        target, words = self._label(word, call), integer(word)
        if target is not None:
            return {Spot(self.code, target)}
        if words is None:
            if not (NAME.fullmatch(word) or QUOTED.fullmatch(word)):
                raise NeedsAssembler(f"the call's target {word!r} is an expression, which needs an assembler")
            return {unquoted(word)}
        self.numeric.add(call)
        return self._beyond(call, _in_bytes(words))

    def _beyond(self, origin: int, distance: int) -> set[Place] | None:
        if (target := self._counted(origin, distance)) is not None:
            return {Spot(self.code, target)}
        return {self.code.addresses[origin] + 4 + distance} if origin in self.code.addresses else None

    def places_in(self, address: int, use: int, *, is_lenient: bool = False) -> set[Place] | None:
        """Return what a register pair holds on each path to a call or jump, if the code shows it.

        Tensile picks among several. A lenient search passes over code that nothing is known to reach, which is dead if
        all jumps are followed.
        """
        places: set[Place] = set()
        work = [(use, address)]  # a position, and the registers that hold the address there
        seen = set(work)
        while work:
            position, holder = work.pop()
            before = self.predecessors(position)
            if not position or position in self.side_entries or not (before or is_lenient):
                return None
            for earlier in before:
                instruction = self.instructions[earlier]
                is_copy = instruction.opcode.name == "S_MOV_B64" and instruction.results == holder
                step = earlier, instruction.sources if is_copy else holder
                if instruction.writes & holder and not (is_copy and instruction.sources):
                    if not (found := self.computed(holder, earlier + 1)):
                        return None
                    places |= found
                elif step in self._held:
                    places |= self._held[step]
                elif step not in seen:
                    seen.add(step)
                    work.append(step)
        if not is_lenient:
            self._held[use, address] = places
        return places

    def _label_named_by(self, term: str) -> str | None:
        """Return the label in an offset. A demangled name may hold anything, but its relocation shows where it ends."""
        whole = relocated_symbol(term)
        is_label = "@" in term and self._directory.find(whole, self.code) is not None
        return self._directory.label_behind(whole if is_label else first_name(term))

    def computed(self, address: int, end: int) -> set[Place] | None:
        """Return the place whose address the instructions before `end` work out from the program counter."""
        start = address_source(self.instructions, end, address)
        is_load = start < end and self.instructions[start].opcode.name.startswith("S_LOAD")
        if is_load and start == end - 1 and (callee := from_the_offset_table(self.instructions, start)):
            return {callee}
        if start == end or not self.instructions[start].opcode.name.startswith("S_GETPC"):
            return None
        if start == end - 1:
            return {Spot(self.code, end)} if self.instructions[start].writes == address else None
        is_joined = any(not start <= p < end for inner in range(start + 1, end) for p in self._sources.get(inner, ()))
        if is_joined or self.instructions[start].writes != address:
            return None
        adder = self.adder(start, end - 1, address)
        terms, distance = ([], None) if adder is None else constants(self.instructions[adder])
        if distance is not None:
            # In a listing without addresses, a distance to another function may be out of date.
            return self._beyond(start, distance) if distance and self.code.addresses else None
        if adder is None or not terms or not self._is_at_label(start, adder, terms):
            return None
        if not (name := self._label_named_by(terms[0])):
            return None
        target = self._label(name, start)
        return {name if target is None else Spot(self.code, target)}

    def _is_at_label(self, start: int, adder: int, terms: list[str]) -> bool:
        """Whether adding these to the program counter gives the label that they name, and no place near it."""
        if not (found := offset_from_label(terms)):
            return False
        offset, origin = found
        if origin:
            return not offset and self._label(origin, adder) == start + 1
        # A relocation counts from the literal that holds it, which follows the first word of the addition.
        sizes = [size(instruction, self._target) for instruction in self.instructions[start + 1 : adder]]
        return None in sizes or offset == sum(filter(None, sizes)) + 4

    def _is_function(self, position: int) -> bool:
        index = bisect_left(self._named, position)
        return position == 0 or (not self.code.declared and self._named[index : index + 1] == [position])


def _last_word(instruction: Instruction) -> str:
    return [operand for operand in instruction.operands if not operand.implicit][-1].text


def _inverted(targets: dict[int, int]) -> dict[int, list[int]]:
    sources: dict[int, list[int]] = {}
    for position, target in targets.items():
        sources.setdefault(target, []).append(position)
    return sources


def _in_bytes(words: int) -> int:
    return 4 * ((words + 0x8000 & 0xFFFF) - 0x8000)
