"""Holding waitkit's pass against llc's, function by function."""

import difflib
import re
from typing import NamedTuple

import waitkit as wk
from tests.oracle.llc import PASS, llc, run_pass
from waitkit.formats.mir.reader import read_mir

_FUNCTION = re.compile(r"^name: +(\S+)\n(?:.*\n)*?body:.*\n((?: .*\n|\n)*)", re.MULTILINE)


class Setup(NamedTuple):
    """How both passes are run."""

    version: int
    mcpu: str
    alias_analysis: bool = False
    force_zero: bool = False
    force_zero_loads: bool = False
    expert_mode: bool = False

    def options(self):
        flags = {
            "-amdgpu-waitcnt-forcezero": self.force_zero,
            "-amdgpu-waitcnt-load-forcezero": self.force_zero_loads,
            "-amdgpu-expert-scheduling-mode": self.expert_mode,
        }
        return [flag for flag, given in flags.items() if given]

    def policy(self):
        switches = {name: True for name in ("force_zero", "force_zero_loads", "expert_mode") if getattr(self, name)}
        preset = "llvm-22" if self.version == 22 else "llvm-24git"
        return wk.policy(preset, alias_analysis=self.alias_analysis, **switches)

    def by_waitkit(self, mir):
        return wk.insert(read_mir(mir, "input.mir", self.mcpu, None), self.policy()).text

    def by_llc(self, mir):
        return run_pass(self.version, mir, self.mcpu, *self.options(), alias_analysis=self.alias_analysis)

    def reprinted(self, mir):
        """The input as llc prints it, which differs from llc's output by the pass's edits alone."""
        stop = ["-run-pass=none"] if self.version < 24 else [f"-start-before={PASS}", f"-stop-before={PASS}"]
        return llc(self.version, mir, "mir", self.mcpu, *stop)


def bodies(mir):
    """The lines of each function's body, by its name."""
    empty = ("", "successors:")  # llc adds the latter where its pass has put an instruction after a tail call
    found = _FUNCTION.findall(mir)
    return {name: [line for line in body.splitlines() if line.strip() not in empty] for name, body in found}


def differences(expected, actual):
    """For each function that differs, a diff from llc's lines to waitkit's."""
    assert expected and expected.keys() == actual.keys()
    return {
        name: "\n".join(difflib.unified_diff(lines, actual[name], "llc", "waitkit", n=12, lineterm=""))
        for name, lines in expected.items()
        if lines != actual[name]
    }


def _opcodes(functions):
    opcode = re.compile(r"^    +(?:[^=\"]* = )?(?:[a-z-]+ )*([A-Z]\w+)")
    return {name: [found[1] for line in lines if (found := opcode.match(line))] for name, lines in functions.items()}


def mismatches(mir, setup):
    """The functions on which the two passes disagree.

    On llc's reprint of the input, waitkit must give llc's lines exactly. On the input as written, the same opcodes.
    """
    expected = bodies(setup.by_llc(mir))
    as_written = differences(_opcodes(expected), _opcodes(bodies(setup.by_waitkit(mir))))
    return as_written | differences(expected, bodies(setup.by_waitkit(setup.reprinted(mir))))


def compile_mismatches(ir, version, mcpu, *options):
    """For each function of an IR module, how waitkit differs from a full compile; empty where it does not."""
    before, after = (llc(version, ir, "ir", mcpu, *options, f"-stop-{when}={PASS}") for when in ("before", "after"))
    expected = bodies(after)
    setup = Setup(version, mcpu, alias_analysis=True, expert_mode="-amdgpu-expert-scheduling-mode" in options)
    found = differences(expected, bodies(setup.by_waitkit(before)))
    return dict.fromkeys(expected, "") | found
