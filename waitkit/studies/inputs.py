"""What users name as input, turned into a list of sources that any worker can load."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Unpack

from waitkit.errors import WaitkitError
from waitkit.formats.detection import binary_kind, kind_of_text
from waitkit.formats.load import SAMPLE_PREFIX, Options, find_inputs, load, load_bytes, read_source
from waitkit.program.model import Program, Resources


class Source(NamedTuple):
    """One input: a file that is not read yet, its content, or a Program."""

    name: str
    mcpu: str | None = None
    program: Program | None = None
    content: tuple[bytes, Resources | None] | None = None
    identity: int = 0  # of a Program, since several may have one name

    def load(self, mattr: str | None = None, **options: Unpack[Options]) -> Program:
        if self.program:
            return self.program.select(name) if (name := options.get("function")) else self.program
        if self.content:
            return load_bytes(self.content[0], self.name, self.mcpu, mattr, launch=self.content[1], **options)
        return load(self.name, self.mcpu, mattr, **options)

    def packed(self) -> Source:
        """The same input for a worker that shares no files with this process."""
        if self.program or self.content or self.is_sample:
            return self
        return self._replace(content=read_source(self.name))

    @property
    def key(self) -> Hashable:
        """What tells it from other inputs, in any process."""
        return self.name, self.mcpu, self.identity

    @property
    def is_sample(self) -> bool:
        return self.name.startswith(SAMPLE_PREFIX) and not os.path.exists(self.name)

    @property
    def is_compiled(self) -> bool:
        """Whether it is past `llc` already. Of a file that cannot be read, loading it will say why."""
        if self.program or self.is_sample:
            return True
        try:
            data, _ = self.content or read_source(self.name)
            return (binary_kind(data, self.name) or kind_of_text(data, self.name)) not in ("ir", "opencl")
        except WaitkitError:
            return False

    @property
    def size(self) -> int:
        """In bytes, as a guess at the work."""
        if self.program or self.content:
            return len(self.program.text if self.program else self.content[0] if self.content else "")
        return os.path.getsize(self.name) if os.path.isfile(self.name) else 0


def refuse_idle_llc(inputs: Sequence[Source]) -> None:
    """For inputs that the user named an `llc` for."""
    if inputs and all(source.is_compiled for source in inputs):
        raise WaitkitError("llc applies only to LLVM IR and OpenCL, and this is compiled already", inputs[0].name)


def refuse_unused_names(unused: Sequence[set[str]]) -> None:
    """`unused` has, for each input, the blocks that the assumptions name and it has no use for."""
    if unused and (nowhere := set.intersection(*unused)):
        raise WaitkitError(f"no input has a loop or a branch at a block named {min(nowhere)!r}")


def is_folder(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and os.path.isdir(os.path.expanduser(given))


def is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes)


def sources(given: Any, mcpu: str | None = None) -> list[Source]:
    """From a Program, a path, a folder, a sample's name, a Triton kernel, rows of `samples()` or a list of these."""
    if hasattr(given, "columns") and {"name", "mcpu"} <= set(given.columns):
        builds = zip(given["name"], given["mcpu"], strict=True)
        return [Source(SAMPLE_PREFIX + name, own) for name, own in builds if mcpu in (None, own)]
    return [source for one in (given if is_list(given) else [given]) for source in _sources(one, mcpu)]


def _sources(given: Any, mcpu: str | None) -> Iterator[Source]:
    if is_folder(given):
        yield from (Source(path, mcpu) for path in find_inputs(given))
    elif given == "-":
        yield Source("<stdin>", mcpu, content=read_source("-"))
    elif isinstance(given, str | os.PathLike):
        path = os.fspath(given)
        yield Source(SAMPLE_PREFIX + path if _names_sample(path) else path, mcpu)
    elif isinstance(given, Program) or hasattr(given, "asm"):
        program = given if isinstance(given, Program) else load(given, mcpu)
        yield Source(program.path, program=program, identity=id(program))
    else:
        raise WaitkitError(f"expected a Program, a path or a sample's name, not a {type(given).__name__}")


def _names_sample(path: str) -> bool:
    if os.path.exists(path) or os.sep in path:
        return False
    from waitkit.formats.samples import read_sample

    try:
        read_sample(path, None)
    except WaitkitError:
        return False
    return True
