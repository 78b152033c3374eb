"""The trace that a user names as an anchor."""

import os
from contextlib import suppress

from waitkit.formats.inputs import resolve_one
from waitkit.formats.load import read_source
from waitkit.program.model import Program
from waitkit.support import files
from waitkit.support.errors import WaitkitError


class Anchor:
    """A trace. One that does not name its processor is read for that of the code which it anchors."""

    def __init__(self, given: Program | files.FilePath) -> None:
        if not isinstance(given, Program | str | os.PathLike):
            raise WaitkitError(f"an anchor is a thread trace or its path, not {given!r}")
        self.given = given
        source = resolve_one(given)
        self.path = source.name
        # It is read now, so that it can travel to a worker that shares no files with this process.
        self._source = source if source.program else source._replace(content=source.content or read_source(source.name))
        with suppress(WaitkitError):  # one that names no processor is read later, which also repeats any other error
            self._source = source._replace(program=self._source.load_whole())
        self._by_processor: dict[str, Program] = {}

    def trace(self, mcpu: str) -> Program:
        """Return the trace, which must be of this processor."""
        if mcpu not in self._by_processor:
            self._by_processor[mcpu] = self._checked(self._source._replace(mcpu=mcpu).load_whole(), mcpu)
        return self._by_processor[mcpu]

    def _checked(self, trace: Program, mcpu: str) -> Program:
        if trace.measurements is None:
            raise WaitkitError("an anchor must be a thread trace, and this has no measured times", self.path)
        for function in trace.functions:
            if function.target.mcpu != mcpu:
                cause = f"this anchor was traced on {function.target.mcpu}, and the code is for {mcpu}"
                raise WaitkitError(cause, self.path)
        return trace

    def __repr__(self) -> str:
        return f"Anchor({self.path!r})"
