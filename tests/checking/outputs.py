"""The checker on what the pass makes of random functions."""

from tests.oracle.generate import Module, random_module
from tests.oracle.reduce import reduced
from waitkit.checking.rules import RACE_OF_THE_INPUT
from waitkit.checking.verify import verify
from waitkit.formats.mir.reader import read_mir
from waitkit.insertion.pipeline import rewrite
from waitkit.insertion.policy.policy import policy
from waitkit.support.errors import WaitkitError

FUNCTIONS = 20


def errors_after(preset, module):
    output = rewrite(read_mir(module.text, "random.mir", None, None), policy(preset)).program
    return verify(output).errors, output


def is_of_the_input(error):
    """No wait mends inline assembly that is too close to a neighbour, and no policy owes a wait that nothing asks."""
    is_inline = error.rule == "wait-state" and "of inline assembly" in error.message
    return is_inline or error.message.endswith(RACE_OF_THE_INPUT)


def module_for(seed):
    """Every other round of the twelve processors is in the dialect of LLVM 24git, which has async marks."""
    return random_module(seed, FUNCTIONS, sound=True, version=24 if seed // 12 % 2 else 22)


def smallest_case(preset, module, error):
    """A short output that still has an error of the same kind, as text."""

    def same_errors(function):
        try:
            errors, output = errors_after(preset, Module(module.mcpu, (function,)))
        except WaitkitError:
            return [], None  # the reduction took out a block that is still named
        return [e for e in errors if (e.rule, e.counter) == (error.rule, error.counter)], output

    function = next(function for function in module.functions if function.name == error.function)
    function = reduced(function, lambda candidate: bool(same_errors(candidate)[0]))
    (first, *_), output = same_errors(function)
    start = output.functions[0].blocks[0].line
    body = [f"{number:4} {line}" for number, line in enumerate(output.lines[start - 1 :], start) if line.strip(" .")]
    title = f"{module.mcpu} {output.functions[0].target.mattr}, line {first.line}: {first.message}; {first.fix}"
    return "\n".join([title, "input:", *function.body, "output:", *body])
