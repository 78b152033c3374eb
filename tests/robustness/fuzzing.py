"""One seeded mutation fuzzer for every reader. Any input must give a result or a WaitkitError, and soon."""

import json
import random
import re
import signal
import struct
import subprocess
import tempfile
import traceback
from collections.abc import Callable
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import waitkit as wk
from tests.robustness import originals
from waitkit.formats.load import load_bytes
from waitkit.formats.toolchain.llc_pass import readable
from waitkit.insertion.policy.presets import PRESETS
from waitkit.timing.machine import machine

HANG_SECONDS = 5  # of processor time, for inputs that take a hundredth of that

_WORD = re.compile(rb"[\w.$%]+|\S")
_NUMBER = re.compile(rb"\d+")
_NUMBERS = [b"0", b"1", b"-1", b"63", b"64", b"255", b"1024", b"65536", b"4294967296", b"9" * 30, b"9" * 5000, b"1e999"]
_NUMBERS += [b"0x", b"08", b"1.5", b"nan", "²".encode(), "٣".encode()]
_INSTRUCTION = re.compile(rb"(?i)^\s*(\S[^:;]* = )?(?!s_endpgm|s_branch)(\w+ )*(v|s|ds)_\w+")
_CONSTANT = re.compile(rb"(?<=[ :])-?(0x[0-9a-f]+|\d+)(?=,|$| )")
_REGISTER_NUMBER = re.compile(rb"(?:(?<= [vs])|(?<=\$[vs]gpr))\d+\b")
_CONSTANTS = [b"%d" % number for number in (0, 1, -1, 3, 31, 32, 63, 64, 255, 65535, 1 << 30, (1 << 31) - 1, -1 << 31)]
_SIGNS = [bytes([sign]) for sign in b"()[]{}<>\"'`,:;=$%@!#&*|\\/-. \t\r\n\0\x0c\x1b\xe9"]
_SIGNS += [b"::", b"/*", b"*/", b"---", b"...", b"```", b"\n> ", b"&a ", b"*a", b"!!python/name:os.system ", b"null"]
_SIGNS += ["\ufeff".encode(), "\xa0".encode(), "\u2028".encode(), "İ".encode(), b"\\ud800"]


class Case(NamedTuple):
    data: bytes
    mcpu: str | None = None


def _mutate_text(data, rng, other):
    lines = data.split(b"\n")
    row = rng.randrange(len(lines))
    # Most lines of a compiler's output are not code, so choose again if this one is not.
    for _ in range(rng.choice((0, 8))):
        row = row if re.search(rb"\w_\w+ |bb\.|BB", lines[row]) else rng.randrange(len(lines))
    line, donor = lines[row], rng.choice(rng.choice((data, other)).split(b"\n"))
    word = rng.choice([*_WORD.finditer(line)] or [re.match(b"", line)])
    number = rng.choice([*_NUMBER.finditer(line)] or [word])

    def with_(match, new):
        return [line[: match.start()] + new + line[match.end() :]]

    changes = [
        lambda: [],
        lambda: [line, line],
        lambda: [donor],
        lambda: [donor, line],
        lambda: [donor, line],
        lambda: [line + donor],
        lambda: [line[: rng.randint(0, len(line))]],
        lambda: [rng.choice((line.upper(), line.lower(), line.strip(), b" " + line))],
        lambda: with_(word, b""),
        lambda: with_(word, rng.choice(_WORD.findall(donor) or [b""])),
        lambda: with_(word, rng.choice(_SIGNS) + word[0] * rng.randrange(2)),
        lambda: with_(number, rng.choice(_NUMBERS)),
        lambda: with_(number, b"%d" % rng.randrange(12)),
        lambda: with_(number, b"%d" % rng.randrange(12)),
    ]
    if rng.random() < 0.02:
        return data[: rng.randint(0, len(data))]
    if rng.random() < 0.02 and len(line) < 2000:  # long runs find patterns that take quadratic time
        run = rng.choice((word[0], rng.choice(_SIGNS), line[word.start() :][: rng.randint(1, 12)])) or b" "
        lines[row : row + 1] = with_(word, run * (100_000 // len(run)) + word[0])
    else:
        lines[row : row + 1] = rng.choice(changes)()
    return b"\n".join(lines)


def _mutate_bytes(data, rng, other):
    at = rng.choice((rng.randint(0, len(data)), rng.randrange(128), max(0, len(data) - rng.randrange(1024))))
    if rng.random() < 0.03:
        return data[:at]
    number = rng.choice((0, 1, 2, 64, len(data), 1 << 31, 1 << 40, (1 << 64) - 1))
    new = rng.choice((rng.randbytes(1), rng.randbytes(1), struct.pack("<Q", number), other[at : at + 4]))
    at -= at % max(len(new), 1)
    return data[:at] + new + data[at + len(new) :]


def _mutate_code(data, rng, _):
    """Change what the code computes and keep it legal, so that it gets past the reader."""
    lines = data.split(b"\n")
    rows = [row for row, line in enumerate(lines) if _INSTRUCTION.search(line) and b"{" not in line] or [0]
    row, donor = rng.choice(rows), lines[rng.choice(rows)]
    line = lines[row]
    changes = [[], [donor, line], [donor]]
    for pattern, new in ((_CONSTANT, rng.choice(_CONSTANTS)), (_REGISTER_NUMBER, b"%d" % rng.randrange(8))):
        if matches := [*pattern.finditer(line)]:
            match = rng.choice(matches)
            changes += [[line[: match.start()] + new + line[match.end() :]]] * 3
    lines[row : row + 1] = rng.choice(changes)
    return b"\n".join(lines)


class Reader(NamedTuple):
    originals: Callable[[], list[Case]]
    use: Callable[[Case], object]
    tools: tuple[str, ...] = ()
    mutate: Callable[[bytes, random.Random, bytes], bytes] = _mutate_text


def mutant(name, seed):
    reader, rng = READERS[name], random.Random(f"{name} {seed}")
    original, other = rng.choices(reader.originals(), k=2)
    data = original.data
    for _ in range(rng.choice((1, 1, 2, 3, 6))):
        data = reader.mutate(data, rng, other.data)
    return original._replace(data=data)


def _use_program(case):
    program = load_bytes(case.data, "input", case.mcpu)
    chance = random.Random(case.data)
    run = wk.insert(program, chance.choice(list(PRESETS)), rederive=chance.random() < 0.2)
    results = run.text, wk.check(program).text, wk.cycles(chance.choice((program, run))).rows("functions")
    if chance.random() < 0.1:
        json.loads(run.waits.to_json())
    return results


def _use_values(case):
    """All that follows the values of registers: the race proof, the waits that it places, and the addresses' cost."""
    program = load_bytes(case.data, "input", case.mcpu)
    chance = random.Random(case.data)
    results = wk.check(program, workgroup_size=chance.choice((None, 64, 128, (16, 16)))).text
    if chance.random() < 0.3:
        return results, wk.insert(program, "tight").plain_table("lds_needs"), wk.advise(program).text
    return results, wk.cycles(program).rows("instructions")


@contextmanager
def _saved(case):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "input.yaml").write_bytes(case.data)
        yield path


@cache
def _kernel():
    return wk.sample("nested-loops", "gfx942")


def _use_policy(case):
    with _saved(case) as path:
        return wk.check(wk.insert(_kernel(), wk.policy(path))).text


def _use_model(case):
    with _saved(case) as path:
        return wk.cycles(_kernel(), model=machine(path)).rows("functions")


def _use_patch(case):
    with _saved(case) as path:
        return wk.diff(path).headline


@contextmanager
def _library():
    with tempfile.TemporaryDirectory() as folder:
        (kernel := Path(folder) / "kernel.s").write_text(wk.sample("double-buffer.bad").text)
        yield kernel, Path(folder) / "baseline"


@cache
def _baselines():
    with _library() as (kernel, baseline):
        wk.check(kernel, write_baseline=baseline)
        return [Case(baseline.read_bytes())]


def _use_baseline(case):
    with _library() as (kernel, baseline):
        baseline.write_bytes(case.data)
        return wk.check(kernel, baseline=baseline).text


@cache
def _samples(format):
    rows = wk.samples().query("format == @format")
    programs = [wk.sample(name, mcpu) for name, mcpu in zip(rows["name"], rows["mcpu"], strict=True)]
    return [Case(each.text.encode(), each.mcpu) for each in programs if len(each.text) < 16_000]


@cache
def _with_lds():
    return [case for case in _samples("mir") + _samples("asm") if re.search(rb"(?i)\bds_(read|load)", case.data)]


def _texts(*texts):
    return lambda: [Case(text.encode(), "gfx942") for text in texts]


def _tool(*command, data):
    return subprocess.run(command, input=data, capture_output=True, check=True, timeout=60).stdout


@cache
def _compiled(*options):
    names = ("calls.gfx942", "nested-loops.gfx1100", "lds-dma.gfx950", "split-barrier.gfx1250", "atomics.gfx1201")
    cases = []
    for name, mcpu in (each.split(".") for each in names):
        mir = readable(wk.sample(name, mcpu).text).encode()
        command = ["llc-22", "-x", "mir", f"-mcpu={mcpu}", "-start-before=si-insert-waitcnts", *options]
        cases.append(Case(_tool(*command, data=mir), mcpu))
    return cases


@cache
def _disassemblies():
    return [Case(load_bytes(each.data, "k.o").text.encode(), each.mcpu) for each in _compiled("-filetype=obj")]


@cache
def _objects():
    objects = _compiled("-filetype=obj")
    return objects + [Case(originals.bundle({each.mcpu: each.data}), each.mcpu) for each in objects]


_LLVM = ("llc-22", "llvm-objdump-22", "llvm-mc-22")

READERS = {
    "mir": Reader(lambda: _samples("mir") + _texts(originals.MIR, originals.FRAGMENT)(), _use_program),
    "assembly": Reader(lambda: _samples("asm") + _compiled() * 5 + _texts(originals.MACROS)(), _use_program, _LLVM),
    "disassembly": Reader(_disassemblies, _use_program, _LLVM),
    "trace": Reader(_texts(originals.CSV_TRACE, originals.JSON_TRACE), _use_program),
    "values": Reader(_with_lds, _use_values, mutate=_mutate_code),
    "baseline": Reader(_baselines, _use_baseline),
    "policy": Reader(_texts(originals.POLICY, originals.every_option()), _use_policy),
    "model": Reader(_texts(originals.MODEL, machine("gfx942").to_yaml()), _use_model),
    "patch": Reader(_texts(originals.PATCH), _use_patch),
    "object": Reader(_objects, _use_program, _LLVM, mutate=_mutate_bytes),
}


class _Hang(BaseException):
    pass


def _interrupt(*_):
    raise _Hang


def outcome(name, case):
    """`read`, `refused`, or the kind and place of a failure."""
    previous = signal.signal(signal.SIGVTALRM, _interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        READERS[name].use(case)
    except wk.WaitkitError as error:
        return "refused" if str(error).encode() else "an error with no words"
    except (Exception, _Hang) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/waitkit/" in frame.filename]
        place = f"{frames[-1].filename.rpartition('/waitkit/')[2]}:{frames[-1].lineno}" if frames else ""
        return f"{type(error).__name__} at {place}"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    return "read"


def reduced(name, case, failure):
    """The input without the lines that the failure does not need."""
    lines = case.data.split(b"\n")
    size = 0 if READERS[name].mutate is _mutate_bytes or "Hang" in failure else len(lines) // 2
    while size:
        for start in reversed(range(0, len(lines), size)):
            fewer = lines[:start] + lines[start + size :]
            if outcome(name, case._replace(data=b"\n".join(fewer))) == failure:
                lines = fewer
        size //= 2
    return case._replace(data=b"\n".join(lines))
