"""The line of Python that repeats a study. What no such line can make is named as that, and never guessed."""

from __future__ import annotations

import glob
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations, groupby
from typing import Any

from waitkit.api.run import Run
from waitkit.formats.inputs import Source, is_list, is_table, is_triton_kernel, load
from waitkit.insertion.policy.policy import Policy
from waitkit.isa.processors import PROCESSORS
from waitkit.program.model import Function, Program
from waitkit.support import files
from waitkit.support.errors import WaitkitError
from waitkit.support.text import shared_start
from waitkit.timing.anchor.source import Anchor
from waitkit.timing.machine import Machine, machine

_MAX_SPELT = 8  # more inputs than this would bury the command


class Call:
    """A call of a public function. It is spelt only on demand, because that reads each Program's file again."""

    def __init__(self, name: str, *arguments: object, **keywords: object) -> None:
        self._name = name
        self._arguments = [_snapshot(value) for value in arguments]
        self._keywords = {key: _snapshot(value) for key, value in keywords.items() if value is not None}
        self._is_complete = True

    def __str__(self) -> str:
        named = [f"{key}={self._python(value)}" for key, value in self._keywords.items()]
        text = f"wk.{self._name}({', '.join([*map(self._python, self._arguments), *named])})"
        return text if self._is_complete else f"# No command repeats this: supply what stands in <...>.\n{text}"

    def _python(self, value: Any) -> str:
        if isinstance(value, Policy):
            return value.python
        if isinstance(value, Anchor):
            return self._python(value.given)
        if isinstance(value, Program):
            return _loading(value) or self._missing(f"a Program made from {value.path}")
        if isinstance(value, Run):
            rederive = ", rederive=True" if is_rederived(value) else ""
            return f"wk.insert({self._python(value.source)}, {value.policy.python}{rederive})"
        if isinstance(value, Machine):
            is_built_in = value.name in PROCESSORS and machine(value.name) == value
            return repr(value.name) if is_built_in else self._missing(f"the machine model {value.name}")
        if is_table(value):
            return _selection(value) or self._missing(f"{len(value):,} rows of wk.samples()")
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{key!r}: {self._python(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list) and len(value) > _MAX_SPELT:
            pattern = pattern_for(value)
            return f"sorted(glob.glob({pattern!r}))" if pattern else self._missing(f"a list of {len(value):,}")
        if is_list(value):
            items = ", ".join(map(self._python, value))
            return f"({items},)" if items and isinstance(value, tuple) else f"[{items}]"
        if is_triton_kernel(value):
            return self._missing("a Triton kernel")
        return repr(os.fspath(value) if isinstance(value, os.PathLike) else value)

    def _missing(self, what: str) -> str:
        self._is_complete = False
        return f"<{what}>"


def command_line(words: Sequence[str]) -> str:
    """Return a command for a shell, with a pattern in place of a long run of files that one stands for."""
    parts: list[str] = []
    for are_files, group in groupby(words, os.path.isfile):
        run = list(group)
        pattern = pattern_for(run) if are_files and len(run) > _MAX_SPELT else None
        parts += (
            ["*".join(shlex.quote(end) if end else "" for end in pattern.split("*"))]
            if pattern
            else map(shlex.quote, run)
        )
    return " ".join(parts)


def pattern_for(inputs: Sequence[object]) -> str | None:
    """Return a pattern with one `*` that matches just these paths, if there is one."""
    paths = sorted(os.fspath(given) for given in inputs if isinstance(given, str | os.PathLike))
    start, end = shared_start(paths), shared_start([path[::-1] for path in paths])[::-1]
    pattern = f"{start}*{end}"
    is_exact = len(paths) == len(inputs) and not glob.has_magic(start + end) and sorted(glob.glob(pattern)) == paths
    return pattern if is_exact else None


def _selection(rows: Any) -> str | None:
    """Return a short expression for some rows of `samples()`, if there is one."""
    from waitkit.formats.samples import samples

    builds, every = list(zip(rows["name"], rows["mcpu"], strict=True)), samples()
    if len(builds) <= _MAX_SPELT:
        return f"wk.samples().set_index(['name', 'mcpu']).loc[{builds}].reset_index()"
    every["build"] = list(zip(every["name"], every["mcpu"], strict=True))
    chosen = every[every["build"].isin(builds)]
    values = {column: list(dict.fromkeys(chosen[column])) for column in ("collection", "mcpu", "name")}
    for columns in (columns for size in (1, 2, 3) for columns in combinations(values, size)):
        query = " and ".join(f"{column} in {values[column]}" for column in columns)
        if all(len(values[column]) <= _MAX_SPELT for column in columns) and len(every.query(query)) == len(builds):
            return f"wk.samples().query({query!r})"
    return None


def is_rederived(run: Run) -> bool:
    """Whether waits were taken out of a Run's input first. Nothing else changes assembly before the pass."""
    given = run.source.listing or run.source
    return given.format == "asm" and run.rewrite.source.text != given.text


def _snapshot(value: Any) -> Any:
    return value.copy() if isinstance(value, list | dict) or is_table(value) else value


def _loading(program: Program) -> str | None:
    """Return a call of `load` that gives this very program, or None if none does without running a compiler."""
    if not program.functions:
        return None
    path, first = program.path, program.functions[0]
    with suppress(WaitkitError):
        if Source(path).is_sample or (os.path.isfile(path) and files.decode(files.read_bytes(path)) == program.text):
            for mattr in dict.fromkeys([None, first.target.mattr or None]):
                again = load(path, first.target.mcpu, mattr)
                name = first.name if len(again.functions) > len(program.functions) else None
                if _content(again.select(name) if name else again) == _content(program):
                    named = [f"{key}={value!r}" for key, value in (("mattr", mattr), ("function", name)) if value]
                    return f"wk.load({', '.join([repr(path), repr(first.target.mcpu), *named])})"
    return None


def _content(program: Program) -> object:
    """Return all that a study's results depend on, to tell whether two programs are the same."""
    return program.text, program.assumptions, program.marks_are_meta, list(map(_function_content, program.functions))


def _function_content(function: Function) -> object:
    target, code = function.target, [instruction.text for _, _, instruction in function.walk()]
    declared = function.resources, function.attributes, list(function.fences)
    return function.name, target.mcpu, target.capabilities, target.wave_size, declared, code
