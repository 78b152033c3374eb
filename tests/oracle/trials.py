"""One trial holds a module of random functions against llc, under options drawn from the same seed."""

from random import Random
from typing import NamedTuple

from tests.oracle.compare import Setup, mismatches
from tests.oracle.generate import Module, random_module
from tests.oracle.llc import RefusedError
from tests.oracle.reduce import reduced


class Trial(NamedTuple):
    module: Module
    setup: Setup

    def of(self, *functions):
        return self._replace(module=self.module._replace(functions=functions))

    def outcomes(self):
        """For each function, its difference from llc: empty if there is none, and None if llc crashes on it."""
        functions = self.module.functions
        try:
            found = mismatches(self.module.text, self.setup)
        except RefusedError:
            if len(functions) == 1:
                return {functions[0]: None}
            half = len(functions) // 2
            return self.of(*functions[:half]).outcomes() | self.of(*functions[half:]).outcomes()
        return {function: found.get(function.name, "") for function in functions}

    def report(self, function):
        """The mismatch of one function, reduced."""
        small = reduced(function, lambda candidate: bool(mismatches(self.of(candidate).module.text, self.setup)))
        signature = small.definition.splitlines()[0]
        attributes = signature[signature.rindex(")") + 1 :].strip(" {")
        return f"{self.setup}\n{attributes}\n{' '.join(small.header.split())}\n{self.of(small).outcomes()[small]}"


def trial(seed, functions, version=22):
    random = Random(f"options {seed}")
    module = random_module(seed, functions, sound=random.random() < 0.25, version=version)
    setup = Setup(
        version,
        module.mcpu,
        alias_analysis=version == 22 and random.random() < 0.5,
        force_zero=random.random() < 0.1,
        force_zero_loads=random.random() < 0.15,
        expert_mode=random.random() < 0.2,
    )
    return Trial(module, setup)
