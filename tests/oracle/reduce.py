"""Shrinking a generated function while it still shows a fault."""

import re

from tests.oracle.llc import RefusedError

# Parts of a line, or of the IR definition, that a fault often does not need.
_OPTIONAL = re.compile(
    r",? debug-location !\d+| :: .*|, ![\w.]+ !\d+| \+ \d+|, implicit(?:-def)? \$[vs]gpr\w+"
    r'| "amdgpu-[\w-]+"(?:="\w+")?| noinline optnone|,?[+-](?!wavefront)[a-z-]+(?=[,"])(?<!-cpu)(?<!-features)'
)


def _without_lines(function, fails):
    """Delete runs of lines, long ones first."""
    size = max(1, len(function.body) // 2)
    while True:
        start = len(function.body) - size
        while start > 0:
            smaller = function._replace(body=function.body[:start] + function.body[start + size :])
            if smaller.body != function.body and fails(smaller):
                function = smaller
            start -= max(1, size // 2 if size <= 4 else size)
        if size == 1:
            return function
        size = size // 2 if size > 4 else size - 1


def _simplified(text, fails_with):
    for part in reversed(list(_OPTIONAL.finditer(text))):
        shorter = text[: part.start()] + text[part.end() :]
        if fails_with(shorter):
            text = shorter
    return text


def _without_parts(function, fails):
    definition = _simplified(function.definition, lambda text: fails(function._replace(definition=text)))
    body = _simplified(
        "\n".join(function.body),
        lambda text: fails(function._replace(definition=definition, body=tuple(text.split("\n")))),
    )
    return function._replace(definition=definition, body=tuple(body.split("\n")))


def _without_bundles(function):
    kept = (line for line in function.body if not re.match(r" *(BUNDLE|})", line))
    return function._replace(body=tuple(re.sub("^ {6}", "    ", line) for line in kept))


def _without_successors(function):
    return function._replace(body=tuple(line for line in function.body if "successors:" not in line))


def reduced(function, is_faulty):
    """A small function for which `is_faulty` still holds. One that llc refuses does not count."""

    def fails(candidate):
        try:
            return is_faulty(candidate)
        except RefusedError:
            return False

    while True:
        before = function
        for simplify in (_without_successors, _without_bundles):
            if simplify(function) != function and fails(simplify(function)):
                function = simplify(function)
        function = _without_parts(_without_lines(function, fails), fails)
        if function == before:
            return function
