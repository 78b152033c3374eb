"""Assembly text, or the rows of a trace, as a Program."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from waitkit.formats.assembly import descriptors
from waitkit.formats.assembly.blocks import Extent, Layout
from waitkit.formats.assembly.branch_targets import RETURNS, Branches
from waitkit.formats.assembly.call_targets import Linker, Placed
from waitkit.formats.assembly.code_addresses import Directory, Spot
from waitkit.formats.assembly.complaints import refuse_complaints, with_raw_words
from waitkit.formats.assembly.decoder import Decoder
from waitkit.formats.assembly.jumps import follow_jumps
from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.formats.assembly.relabel import Distance, listing
from waitkit.formats.assembly.relocations import restore_symbols
from waitkit.formats.assembly.scanner import Code, Source, refuse_preprocessor_lines, scan
from waitkit.formats.assembly.stray_calls import mark_stray_calls
from waitkit.formats.assembly.syntax import AssemblySyntax
from waitkit.formats.assembly.vgpr_banks import Banks
from waitkit.isa.processors import Target, target
from waitkit.program.cfg import reverse_postorder
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function, Program
from waitkit.support.errors import WaitkitError, legible
from waitkit.support.progress import tracked

__all__ = ["NeedsAssembler", "read_assembly", "read_expansion", "read_rows"]

SNIPPET = "snippet"  # the name of code that has no label

# What is known of a jump's address depends on where the branches lead, and of a call's on the jumps too.
_RESOLVED_LATER = {"S_SETPC_B64": 1, "S_CALL_B64": 2, "S_SWAPPC_B64": 2}


def read_assembly(
    text: str, path: str, mcpu: str | None = None, mattr: str | None = "", *, allow_unknown: bool = False
) -> Program:
    """Read a listing. Raises NeedsAssembler for macros, symbols, expressions and raw words."""
    refuse_preprocessor_lines(text, path)
    if not allow_unknown:
        refuse_complaints(text, path)
    source = scan(with_raw_words(text) if allow_unknown else text, path)
    _require_code(source)
    target = descriptors.file_target(source, mcpu)
    _require_distinct_labels(source)
    gaps = restore_symbols(source) if source.relocations else ()
    program = _Reader(source, target, mattr or "", allow_unknown).program(text)
    _require_compilers_ending(source, text)
    return program.with_left_out(gaps, ()) if gaps else program


def read_rows(
    text: str, path: str, rows: Iterable[tuple[int, int | None, str]], target: Target, *, allow_unknown: bool = False
) -> Program:
    """Read rows of a line in `text`, an address, and an instruction or a function's label with its colon."""
    source = Source(path)
    source.is_disassembly = True
    for line, address, statement in rows:
        if statement.endswith(":"):
            source.add_label(statement[:-1], line)
        else:
            source.add_instruction(statement.strip(), line, address)
    _require_code(source)
    return _Reader(source, descriptors.file_target(source, target.mcpu), target.mattr, allow_unknown).program(text)


def read_expansion(text: str, path: str, target: Target, *, allow_unknown: bool = False) -> Program:
    """Read an assembler's output. It has addresses as a disassembly does, but its listing keeps the directives."""
    source = scan(text, path)
    source.is_disassembly = False
    # The values are in the code by now, so `v` or `off` there is the assembler's own word, which has no capitals.
    source.symbols = {name for name in source.symbols if not name.islower()}
    _require_code(source)
    return _Reader(source, target, target.mattr, allow_unknown).program(text)


def _require_code(source: Source) -> None:
    """Say that a text is no assembly at all before asking which processor it is for."""
    first = next((code for code in source.code if code.texts), None)
    if first is None:
        raise WaitkitError("there are no instructions in it", source.path, 1)
    word = first.texts[0].partition(" ")[0]
    if "_" not in word and not word.lower().startswith(("exp", ";", ".", "<")):
        raise WaitkitError(
            f"not an instruction, label or directive: {first.texts[0][:60]!r}", source.path, first.lines[0]
        )


def _require_distinct_labels(source: Source) -> None:
    """Refuse a label that is defined twice, as an assembler does. Numbers, and names that a tool printed, may recur."""
    if source.is_disassembly:
        return
    first_lines: dict[str, int] = {}
    for name, _, line in (label for code in source.code for label in code.labels):
        first, second = sorted((first_lines.setdefault(name, line), line))
        is_demangled = "(" in name
        if first != second and not (name.isdigit() or is_demangled or f"<{name}>:" in source.lines[line - 1]):
            raise WaitkitError(
                f"the label {name} is defined more than once, first on line {first}", source.path, second
            )


def _require_compilers_ending(source: Source, text: str) -> None:
    """Refuse a listing of LLVM's for HSA that lacks its closing metadata, since it may have lost functions."""
    is_whole_listing = "; -- Begin function" in text and any("amdhsa" in name for name, _ in source.processors)
    if is_whole_listing and not any("metadata" in passage.directive for passage in source.passages):
        line = len(source.lines) - (not source.lines[-1])
        raise WaitkitError("the listing ends before its .amdgpu_metadata; is the file cut short?", source.path, line)


class _Decoded(NamedTuple):
    branches: Branches
    decoder: Decoder
    control: list[int]  # the positions that branch, call or return


class _Reader:
    def __init__(self, source: Source, base: Target, mattr: str, allow_unknown: bool) -> None:
        self._source = source
        self._base = base
        self._mattr = mattr
        self._allow_unknown = allow_unknown
        self._kernels = descriptors.kernel_settings(source)
        self._common = descriptors.common(self._kernels)  # a function runs in the mode of the kernels that call it
        self._labels = {label.name for code in source.code for label in code.labels}
        self._directory = Directory(source)
        self._decoders: dict[Target, Decoder] = {}
        self._numeric: set[int] = set()  # these two are for the listing
        self._carries_banks = False
        self._distances: dict[int, Distance] = {}

    def program(self, text: str) -> Program:
        source = self._source
        decoded = [self._decoded(code) for code in tracked(source.code, "reading") if code.texts]
        self._require_last_function()
        entered = self._entered([stretch.branches for stretch in decoded])
        placed = [
            function for stretch in decoded for function in self._functions(stretch, entered[stretch.branches.code])
        ]
        functions = Linker(placed, source, self._directory, self._kernels).link(follows=not self._carries_banks)
        lines = source.lines if source.text is text else None
        program = Program(source.path, "asm", text, functions, AssemblySyntax(), lines=lines)
        if source.is_disassembly or source.crowded or self._numeric or self._distances:
            program.listing = listing(program, source, self._numeric, self._distances)
        return program

    def _decoder(self, code: Code) -> Decoder:
        settings = self._kernels.get(code.labels[0].name if code.labels else "", self._common)
        features = descriptors.features(settings)
        if self._base.has("wavefrontsize32") and "wavefrontsize" not in self._mattr:
            features += ["+wavefrontsize64"] if descriptors.wave_size(settings, code.texts) == 64 else []
        own = target(self._base.mcpu, ",".join(filter(None, [self._base.mattr, *features, self._mattr])))
        if own not in self._decoders:
            self._decoders[own] = Decoder(own, self._labels, self._source.symbols, self._allow_unknown)
        return self._decoders[own]

    def _require_last_function(self) -> None:
        code = self._source.code[-1]
        if not code.texts and code.declared and code.closed_at < 0:
            name, _, line = code.labels[0]
            raise WaitkitError(f"{name} has no instructions; is the file cut short?", self._source.path, line)

    def _decoded(self, code: Code) -> _Decoded:
        path = self._source.path
        decoder = self._decoder(code)
        instructions: list[Instruction] = []
        try:
            instructions.extend(map(decoder.__getitem__, code.texts))
        except WaitkitError as error:
            raise error.at(path, code.lines[len(instructions)]) from None
        control = [position for position, instruction in enumerate(instructions) if instruction in decoder.control]
        return _Decoded(self._branches(code, instructions, control, decoder.target), decoder, control)

    def _entered(self, everywhere: list[Branches]) -> dict[Code, set[int]]:
        """Return the positions at which calls, jumps through registers and the branches of other code arrive."""
        links = {branches.instructions[call].results for branches in everywhere for call in branches.calls}
        by_code = {branches.code: branches for branches in everywhere}
        if jumping := [branches for branches in everywhere if branches.indirect]:
            for origin, spot in self._arrivals(everywhere):
                if origin is not spot.code:
                    by_code[spot.code].side_entries.add(spot.position)
        for branches in jumping:
            exported = (label for label in branches.code.labels if label.name in self._source.exported)
            branches.side_entries.update(label.position for label in exported)
            follow_jumps(branches, self._directory, links)
        entered: dict[Code, set[int]] = defaultdict(set)
        for _, spot in self._arrivals(everywhere):
            entered[spot.code].add(spot.position)
        return entered

    def _arrivals(self, everywhere: list[Branches]) -> Iterator[tuple[Code, Spot]]:
        for branches in everywhere:
            for places in (*branches.calls.values(), *branches.conventional.values(), *branches.departures.values()):
                spots = (self._directory.find(place, branches.code) for place in places)
                yield from ((branches.code, spot) for spot in spots if spot)

    def _functions(self, decoded: _Decoded, entered: set[int]) -> list[Placed]:
        branches, decoder, control = decoded
        code = branches.code
        layout = Layout(code, branches.instructions, control, branches.targets, entered)
        has_subroutines = any(isinstance(place, Spot) for places in branches.calls.values() for place in places)
        spots = (
            (jump, self._directory.find(place, code))
            for jump, places in branches.departures.items()
            for place in places
        )
        jumps = [(jump, spot.position) for jump, spot in spots if spot and spot.code is code]
        placed = [
            Placed(self._function(code, layout, extent, decoder, has_subroutines), branches, extent.start, extent.stop)
            for extent in layout.extents(self._source.exported, jumps)
        ]
        self._require_end(code, placed[-1].function, layout)
        return placed

    def _branches(self, code: Code, instructions: list[Instruction], control: list[int], own: Target) -> Branches:
        branches = Branches(code, instructions, self._source.functions, own, self._directory)
        for position in sorted(
            control, key=lambda position: _RESOLVED_LATER.get(instructions[position].opcode.name, 0)
        ):
            try:
                branches.resolve(position)
            except WaitkitError as error:
                raise error.at(self._source.path, code.lines[position]) from None
        mark_stray_calls(branches, self._directory)
        lines = code.lines
        self._numeric.update(lines[position] for position in branches.numeric)
        for jump, (holder, origin) in branches.distances.items():
            self._distances[lines[jump]] = Distance(lines[holder], lines[origin])
        return branches

    def _function(
        self, code: Code, layout: Layout, extent: Extent, decoder: Decoder, has_subroutines: bool
    ) -> Function:
        blocks = layout.blocks(extent)
        name, line = (extent.label.name, extent.label.line) if extent.label else (SNIPPET, code.lines[extent.start])
        opcodes = {instruction.opcode.name for block in blocks for instruction in block.instructions}
        if "S_SET_VGPR_MSB" in opcodes:
            self._carries_banks |= Banks(decoder, self._source.path).resolve(blocks)
        own = opcodes
        if has_subroutines:  # their returns are not the function's
            reached = reverse_postorder([block.successors for block in blocks])
            own = {instruction.opcode.name for index in reached for instruction in blocks[index].instructions}
        returns = not own.isdisjoint(RETURNS)
        is_described_elsewhere = bool(self._kernels) and code.declared and "S_ENDPGM" not in opcodes
        return Function(
            legible(name),
            line,
            decoder.target,
            blocks,
            is_kernel=name in self._kernels or not (extent.label and (returns or is_described_elsewhere)),
            has_calls="SI_CALL" in opcodes,
            resources=descriptors.resources(self._kernels.get(name, {})),
        )

    def _require_end(self, code: Code, last: Function, layout: Layout) -> None:
        """Refuse a function that is cut short. A snippet may simply stop, and so may a function that is closed."""
        source = self._source
        if source.is_objdump:
            # Only its last function can be cut short, and not if padding follows that.
            is_whole = code is source.code[-1] and not code.texts[-1].startswith(("s_nop", "s_code_end"))
        else:
            is_whole = code.declared or last.name in source.exported
        if (
            is_whole
            and code.closed_at < len(code.texts)
            and layout.runs_off(last)
            and not self._directory.following(code)
        ):
            cause = f"{last.name} runs off its end, with no s_endpgm or return; is the file cut short?"
            raise WaitkitError(cause, source.path, code.lines[-1])
