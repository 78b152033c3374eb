"""The choice of kernel, processor and function."""

import os
from collections.abc import Callable

from waitkit.display.explorer.front_end import Upload
from waitkit.display.explorer.kernels import Kernel, sample_builds
from waitkit.display.explorer.outcome import narrowed
from waitkit.display.explorer.parts import Reaction, menu, offer, styled
from waitkit.formats.load import SAMPLE_PREFIX
from waitkit.isa.processors import PROCESSORS
from waitkit.program.model import Function, Program
from waitkit.support.errors import WaitkitError
from waitkit.views.code.words import clipped

_NAME_WIDTH = 80
_ANY_PROCESSOR = [("as in the file", ""), *((name, name) for name in PROCESSORS)]


def _size(function: Function) -> tuple[bool, int]:
    return function.is_kernel, sum(len(block.instructions) for block in function.blocks)


class KernelControls:
    """`program` is the whole file and `part` what the chosen function needs of it. Both are None after an error."""

    def __init__(self, reaction: Reaction, on_open: Callable[[], None]) -> None:
        self._on_open = on_open
        self.program: Program | None = None
        self.part: Program | None = None
        self.is_function_named = False  # by the user, and not chosen for its size
        self.failure = WaitkitError("no kernel is open")  # why they are None
        self._kernels = {name: Kernel(SAMPLE_PREFIX + name) for name in sample_builds()}
        self.kernel = styled(menu("Kernel", list(self._kernels)), "wide")
        self.upload = Upload(lambda name, data: reaction(lambda: self.add(Kernel(name, data=data)))(None))
        self.processor = menu("Processor")
        self.function = styled(menu("Function"), "wide")
        self.kernel.observe(reaction(self._open), "value")
        self.processor.observe(reaction(self._retarget), "value")
        self.function.observe(reaction(self._narrow), "value")

    def add(self, kernel: Kernel, function: str | None = None) -> None:
        """Put a kernel in the list, and open it. One of the same name makes way, unless it is a sample."""
        if kernel.builds:
            label = kernel.path.removeprefix(SAMPLE_PREFIX)
            self._kernels[label] = kernel
        else:
            origin = "yours" if kernel.data is None else "uploaded"
            label = f"{clipped(os.path.basename(kernel.path), _NAME_WIDTH)} ({origin})"
            self._kernels = {label: kernel} | self._kernels | {label: kernel}
        offer(self.kernel, list(self._kernels), label)
        self._open(function)

    def choose_function(self, name: str) -> None:
        if name != self.function.value:
            self.function.value = name
            self._narrow()

    def _open(self, function: str | None = None) -> None:
        kernel = self._kernels[self.kernel.value]
        self._on_open()
        mcpu = kernel.mcpu
        if not mcpu and not kernel.program and self.processor.value in kernel.builds:
            mcpu = self.processor.value
        # These stay on offer if the file cannot be read, since it may be a processor that it lacks.
        offer(
            self.processor,
            kernel.builds or _ANY_PROCESSOR,
            None if kernel.builds else mcpu if mcpu in PROCESSORS else "",
        )
        self.processor.disabled = False
        program = self._load(mcpu, function)
        processors = kernel.processors(program) if kernel.builds or not mcpu else list(PROCESSORS)
        offer(self.processor, list(dict.fromkeys([*processors, program.mcpu])), program.mcpu)
        self.processor.disabled = len(self.processor.options) == 1

    def _retarget(self) -> None:
        function = self.function.value
        program = self._load(self.processor.value or None, None)
        if any(listed.name == function for listed in program.functions):
            self.choose_function(function)
            self.is_function_named = True

    def _load(self, mcpu: str | None, function: str | None) -> Program:
        self.program = self.part = None
        offer(self.function, (), None)
        try:
            program = self._kernels[self.kernel.value].load(mcpu)
            if not program.functions:
                raise WaitkitError("there is no function to show", program.path)
            chosen = max(program.functions, key=_size) if function is None else program.function(function)
        except WaitkitError as error:
            self.failure = error
            raise
        names = [(clipped(listed.name, _NAME_WIDTH), listed.name) for listed in program.functions]
        offer(self.function, names, chosen.name)
        self.program, self.is_function_named = program, function is not None
        self._narrow()
        return program

    def _narrow(self) -> None:
        self.part = self.program and narrowed(self.program, self.function.value)

    def notes(self) -> list[str]:
        """A function's own target wins over the menu's."""
        chosen = self.processor.value
        own = self.part and self.part.function(self.function.value).target.mcpu
        return [f"This function names its own processor, {own}."] if own and chosen and own not in chosen else []
