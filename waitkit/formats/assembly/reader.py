"""Assembly text, or the rows of a trace, as a Program."""

from collections.abc import Iterable

from waitkit.errors import WaitkitError
from waitkit.formats.assembly import kernels
from waitkit.formats.assembly.branches import Branches
from waitkit.formats.assembly.decoder import Decoder
from waitkit.formats.assembly.layout import Extent, Layout, falls_through
from waitkit.formats.assembly.scanner import Code, Source, scan
from waitkit.formats.assembly.syntax import AssemblySyntax
from waitkit.isa.processors import Target, target
from waitkit.program.instruction import Instruction
from waitkit.program.model import Function, Program

SNIPPET = "snippet"  # the name of code that has no label


def read_assembly(
    text: str, path: str, mcpu: str | None = None, mattr: str | None = "", *, allow_unknown: bool = False
) -> Program:
    """Read a listing. Raises NeedsAssembler for macros, symbols, expressions and raw words."""
    source = scan(text, path)
    return _Reader(source, kernels.file_target(source, mcpu), mattr or "", allow_unknown).program(text)


def read_rows(
    text: str, path: str, rows: Iterable[tuple[int, int | None, str]], target: Target, *, allow_unknown: bool = False
) -> Program:
    """Read rows of a line in `text`, an address, and an instruction or a function's label with its colon."""
    source = Source(path)
    for line, address, statement in rows:
        if statement.endswith(":"):
            source.add_label(statement[:-1], line)
        else:
            source.add_instruction(statement.strip(), line, address)
    return _Reader(source, kernels.file_target(source, target.mcpu), target.mattr, allow_unknown).program(text)


class _Reader:
    def __init__(self, source: Source, base: Target, mattr: str, allow_unknown: bool) -> None:
        self._source = source
        self._base = base
        self._mattr = mattr
        self._allow_unknown = allow_unknown
        self._kernels = kernels.kernel_settings(source)
        self._labels = {label.name for code in source.code for label in code.labels}
        self._decoders: dict[Target, Decoder] = {}

    def program(self, text: str) -> Program:
        functions = [function for code in self._source.code if code.texts for function in self._functions(code)]
        if not functions:
            raise WaitkitError("there are no instructions in it", self._source.path)
        return Program(self._source.path, "asm", text, functions, AssemblySyntax())

    def _target(self, code: Code) -> Target:
        name = code.labels[0].name if code.labels else ""
        features = kernels.features(self._kernels.get(name, {}))
        if not self._base.has("wavefrontsize32"):
            features = [feature for feature in features if "wavefrontsize" not in feature]
        elif "wavefrontsize" not in "".join([*features, self._mattr]) and kernels.uses_wide_masks(code.texts):
            features.append("+wavefrontsize64")
        features = [feature for feature in features if feature[0] == "+"]
        return target(self._base.mcpu, ",".join(filter(None, [self._base.mattr, *features, self._mattr])))

    def _decoder(self, target: Target) -> Decoder:
        if target not in self._decoders:
            self._decoders[target] = Decoder(target, self._labels, self._source.symbols, self._allow_unknown)
        return self._decoders[target]

    def _functions(self, code: Code) -> list[Function]:
        decoder = self._decoder(self._target(code))
        instructions: list[Instruction] = []
        try:
            instructions.extend(map(decoder.__getitem__, code.texts))
        except WaitkitError as error:
            raise error.at(self._source.path, code.lines[len(instructions)]) from None
        control = [position for position, instruction in enumerate(instructions) if instruction in decoder.control]
        branches = Branches(code, instructions, self._source.functions)
        for position in control:
            try:
                branches.resolve(position)
            except WaitkitError as error:
                raise error.at(self._source.path, code.lines[position]) from None
        layout = Layout(code, instructions, control, branches.targets)
        return [self._function(code, layout, extent, decoder.target) for extent in layout.extents()]

    def _function(self, code: Code, layout: Layout, extent: Extent, target: Target) -> Function:
        blocks = layout.blocks(extent)
        name, line = (extent.label.name, extent.label.line) if extent.label else (SNIPPET, code.lines[extent.start])
        names = {instruction.opcode.name for block in blocks for instruction in block.instructions}
        returns = not names.isdisjoint(("S_SETPC_B64_return", "SI_TCRETURN"))
        return Function(
            name,
            line,
            target,
            blocks,
            is_kernel=name in self._kernels or not returns,
            has_calls="SI_CALL" in names,
            resources=kernels.resources(self._kernels.get(name, {})),
        )
