"""Finding the user's LLVM tools, and running them with no shell and within limits."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from glob import glob
from typing import IO, NamedTuple

from waitkit.isa.processors import PROCESSORS
from waitkit.support import files
from waitkit.support.errors import WaitkitError, legible

# What to install, as Debian and conda-forge name it.
_PACKAGES = {"clang": ("clang-22", "clang"), "clang-offload-bundler": ("clang-tools-22", "clang-tools")}
_LLVM_PACKAGES = ("llvm-22", "llvm-tools")
_ADVISED_VERSION = 22

_LIST_PROCESSORS = {
    "clang": ("--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"),
    "llc": ("-mtriple=amdgcn", "-mcpu=help"),
    "llvm-mc": ("-triple=amdgcn", "-mcpu=help"),
    "llvm-objdump": ("--triple=amdgcn", "--mcpu=help"),
}
_SAME_ENCODING = {name: processor.encoded_as for name, processor in PROCESSORS.items() if processor.encoded_as}

_SECONDS_BEFORE_PROGRESS = 2
_ERROR_LINES_SHOWN = 15
_KILLED = -9  # the status of a process that has used up its processor time


class Limits(NamedTuple):
    """What one run of a tool may use. Only Linux enforces the sizes and the processor time while it runs."""

    seconds: float
    memory_mib: int
    output_mib: int
    cpu_seconds: int | None = None  # can be tight, since a busy machine does not use it up


DEFAULT_LIMITS = Limits(seconds=900, memory_mib=32 << 10, output_mib=1 << 10)
_PROBE_LIMITS = DEFAULT_LIMITS._replace(seconds=20)


class ToolError(WaitkitError):
    """A tool refused its input. The cause holds the tool's own words."""


def _restrict(pid: int, limits: Limits) -> None:
    if sys.platform == "linux":
        import resource

        wanted = {
            resource.RLIMIT_AS: limits.memory_mib << 20,
            resource.RLIMIT_FSIZE: limits.output_mib << 20,
            resource.RLIMIT_CORE: 0,
        }
        if limits.cpu_seconds:
            wanted[resource.RLIMIT_CPU] = limits.cpu_seconds
        for kind, size in wanted.items():
            current = resource.getrlimit(kind)[0]
            if current == resource.RLIM_INFINITY or size < current:
                with suppress(ProcessLookupError):
                    resource.prlimit(pid, kind, (size, size))


def _wait(process: subprocess.Popen[bytes], name: str, path: str, seconds: float) -> int:
    from concurrent.futures import ThreadPoolExecutor, wait

    # Popen.wait with a timeout polls, which would add up to half again to a short run.
    with ThreadPoolExecutor(1) as waiter:
        try:
            deadline = time.monotonic() + seconds
            status = waiter.submit(process.wait)
            if wait([status], min(seconds, _SECONDS_BEFORE_PROGRESS)).not_done:
                print(f"{legible(path)}: running {name}...", file=sys.stderr, flush=True)
            return status.result(deadline - time.monotonic())
        except TimeoutError:
            raise WaitkitError(f"{name} ran past the limit of {seconds:g} seconds", path) from None
        finally:
            process.kill()


def _start(command: Sequence[str], streams: Sequence[IO[bytes]], path: str) -> subprocess.Popen[bytes]:
    # A crash would otherwise spend seconds on a symbolized stack trace.
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    try:
        return subprocess.Popen(command, stdin=streams[0], stdout=streams[1], stderr=streams[2], env=environment)
    except OSError as error:
        raise WaitkitError(f"cannot run {command[0]}: {error.strerror}", path) from None


def _execute(command: Sequence[str], data: bytes, path: str, limits: Limits) -> tuple[int, bytes, str]:
    """The exit status, standard output and the start of standard error."""
    name = os.path.basename(command[0])
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(data)
        stdin.seek(0)
        process = _start(command, (stdin, stdout, stderr), path)
        _restrict(process.pid, limits)
        status = _wait(process, name, path, limits.seconds)
        if os.fstat(stdout.fileno()).st_size >= limits.output_mib << 20:
            raise WaitkitError(f"{name}'s output is past the limit of {limits.output_mib} MiB", path)
        stdout.seek(0)
        stderr.seek(0)
        output, messages = stdout.read(), stderr.read(1 << 20).decode(errors="replace")
    if limits.cpu_seconds and status == _KILLED:
        raise WaitkitError(f"{name} ran past the limit of {limits.cpu_seconds} seconds of processor time", path)
    if status and re.search(r"^LLVM ERROR: out of memory|std::bad_alloc", messages, re.MULTILINE):
        raise WaitkitError(f"{name} needs more memory than the limit of {limits.memory_mib} MiB", path)
    return status, output, messages


def _failure(name: str, status: int, messages: str, path: str) -> ToolError:
    first_error = re.search(r"^.*\berror\b", messages, re.MULTILINE | re.IGNORECASE)
    messages = messages[first_error.start() if first_error else 0 :].partition("PLEASE submit a bug report")[0]
    place = re.search(r"<stdin>:(\d{1,9}):", messages)
    lines = [line[:300] for line in messages.replace("<stdin>", path).rstrip().splitlines()]
    shown = [*lines[:_ERROR_LINES_SHOWN], "..."] if len(lines) > _ERROR_LINES_SHOWN else lines
    cause = "\n".join([f"{name} failed:", *shown]) if shown else f"{name} failed with status {status}"
    return ToolError(cause, path, int(place[1]) if place else None)


def run(command: Sequence[str], data: bytes, path: str, limits: Limits = DEFAULT_LIMITS) -> bytes:
    """A tool's output for `data` on its standard input. `path` is for messages only, so it can never be an option."""
    status, output, messages = _execute(command, data, path, limits)
    if status:
        raise _failure(os.path.basename(command[0]), status, messages, path)
    return output


@cache
def _answer(tool: str, *options: str) -> str:
    try:
        _, output, messages = _execute([tool, *options], b"", tool, _PROBE_LIMITS)
    except WaitkitError:
        return ""
    return files.decode(output) + messages


def _version(tool: str) -> int:
    number = re.search(r"-(\d+)$", tool) or re.search(r"version (\d+)", _answer(tool, "--version"))
    return int(number[1]) if number else 0


def _knows(tool: str, name: str, mcpu: str) -> bool:
    return mcpu in _answer(tool, *_LIST_PROCESSORS[name]).split()


def _installed(name: str) -> Iterator[str]:
    """Each `name` and `name-NN` on the PATH, then ROCm's."""
    rocm = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm", "bin")
    for folder in filter(os.path.isdir, [*os.get_exec_path(), rocm]):
        for candidate in [name, *_versioned(name, folder, os.stat(folder).st_mtime_ns)]:
            if tool := shutil.which(os.path.join(folder, candidate)):
                yield tool


@cache
def _versioned(name: str, folder: str, modified: int) -> list[str]:
    """Listing /usr/bin takes a tenth as long as disassembling a kernel, so it is done again only after a change."""
    return glob(f"{name}-[0-9][0-9]", root_dir=folder)


def _newest_first(name: str) -> list[str]:
    distinct: dict[str, str] = {}
    for tool in _installed(name):
        distinct.setdefault(os.path.realpath(tool), tool)
    return sorted(distinct.values(), key=_version, reverse=True)


def find_tool(name: str, mcpu: str | None = None) -> str:
    """The newest installed `name` that knows the processor; among equals, the first on the PATH."""
    tools = _newest_first(name)
    for tool in tools:
        if mcpu is None or _knows(tool, name, mcpu):
            return tool
    problem = f"no {name} here knows {mcpu} (tried {', '.join(tools)})" if tools else f"{name} is not on the PATH"
    if tools and _version(tools[0]) >= _ADVISED_VERSION:
        raise WaitkitError(f"{problem}; put one that does on the PATH, or set ROCM_PATH")
    debian, conda = _PACKAGES.get(name, _LLVM_PACKAGES)
    raise WaitkitError(f"{problem}; install it with `apt install {debian}` or `conda install -c conda-forge {conda}`")


def is_known(name: str, mcpu: str) -> bool:
    """Whether any installed `name` knows the processor."""
    return any(_knows(tool, name, mcpu) for tool in _newest_first(name))


def find_encoder(name: str, mcpu: str) -> list[str]:
    """The start of a command that assembles or disassembles for a processor, which may have left LLVM since."""
    successor = _SAME_ENCODING.get(mcpu, mcpu)
    return [find_tool(name, successor), f"--mcpu={successor}"]


def encoders(name: str, mcpu: str) -> Iterator[list[str]]:
    """As `find_encoder`, and then each older tool that knows the processor."""
    newest, option = find_encoder(name, mcpu)
    yield [newest, option]
    for tool in _newest_first(name):
        if _version(tool) < _version(newest) and _knows(tool, name, option.removeprefix("--mcpu=")):
            yield [tool, option]


def named_llc(llc: files.FilePath, mcpu: str) -> str:
    """The llc that the user named. One that does not know the processor would warn and compile for another."""
    tool = shutil.which(os.path.expanduser(llc))
    if tool is None:
        raise WaitkitError(f"cannot run {os.fspath(llc)}: no such program")
    if not _knows(tool, "llc", mcpu):
        raise WaitkitError(f"{tool} does not know {mcpu}")
    return tool
