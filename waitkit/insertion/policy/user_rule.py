"""A user's rule as a value: a function, the instructions that it concerns, where it acts, and its parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from inspect import isfunction
from typing import Any, Literal, NamedTuple, get_args, overload

from waitkit.insertion.policy.options import Option, Options, as_boolean, spell
from waitkit.isa.barriers import signals_barrier
from waitkit.isa.opcodes import Family, Opcode, Trait
from waitkit.support.errors import WaitkitError, unknown

RuleFunction = Callable[..., Mapping[str, int | str | None] | None]
Point = Literal["before", "after", "issue", "block-end", "preheader"]
Selector = str | Callable[[Opcode], object]

_CLASSES = (*get_args(Family), *get_args(Trait), "barrier")
_AT_BLOCKS = ("block-end", "preheader")


class Parameter(NamedTuple):
    name: str
    default: Any
    value: Any
    choices: tuple[Any, ...]  # those that a grid, a search or the explorer tries


class UserRule:
    """Make one with `rule`. Calling it calls the function with the present values of its parameters."""

    def __init__(
        self,
        function: RuleFunction,
        on: tuple[Selector, ...] = (),
        at: Point = "before",
        parameters: tuple[Parameter, ...] = (),
    ) -> None:
        self.function = function
        self.on = on
        self.at = at
        self.parameters = parameters

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserRule) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.function, self.parameters))

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    @property
    def purpose(self) -> str:
        """The first line of its docstring, if it is a function with one."""
        text = self.function.__doc__ if isfunction(self.function) else None
        return (text or "").strip().partition("\n")[0].removesuffix(".")

    @property
    def file(self) -> str | None:
        return self.function.__code__.co_filename if isfunction(self.function) else None

    @property
    def options(self) -> list[Option]:
        meaning = f"A parameter of the rule {self.name}."
        return [Option(parameter.name, parameter.choices, meaning) for parameter in self.parameters]

    def __call__(self, subject: Any) -> Mapping[str, int | str | None] | None:
        return self.function(subject, **{parameter.name: parameter.value for parameter in self.parameters})

    def concerns(self, opcode: Opcode) -> bool:
        return not self.on or any(_selects(selector, opcode) for selector in self.on)

    def with_values(self, values: Mapping[str, object]) -> UserRule:
        """Return the rule with those of `values` that name its parameters."""
        parameters = tuple(
            parameter._replace(value=_converted(parameter, values[parameter.name]))
            if parameter.name in values
            else parameter
            for parameter in self.parameters
        )
        return UserRule(self.function, self.on, self.at, parameters)

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"


@overload
def rule(function: RuleFunction, /) -> UserRule: ...
@overload
def rule(
    *, on: Selector | Iterable[Selector] = (), at: Point = "before", choices: Mapping[str, Iterable[Any]] | None = None
) -> Callable[[RuleFunction], UserRule]: ...
def rule(
    function: RuleFunction | None = None,
    /,
    *,
    on: Selector | Iterable[Selector] = (),
    at: Point = "before",
    choices: Mapping[str, Iterable[Any]] | None = None,
) -> UserRule | Callable[[RuleFunction], UserRule]:
    """Make a rule of a function, as a decorator.

    `on` names the instructions that it concerns: opcodes such as `"S_BARRIER*"`, families such as `"ds"`, traits such
    as `"store"`, `"barrier"`, or a test of the Opcode. `at` says where it acts. The function's further arguments are
    parameters, which a policy sets like options; `choices` has the values to try for each.
    """
    if at not in get_args(Point):
        raise unknown("place for a rule:", at, get_args(Point))
    selectors = (on,) if isinstance(on, str) or callable(on) else tuple(on)
    if selectors and at in _AT_BLOCKS:
        raise WaitkitError(f"a rule at {at!r} concerns blocks, so it takes no `on`")
    for selector in selectors:
        if isinstance(selector, str) and selector.islower() and selector not in _CLASSES:
            error = unknown("family or trait", selector, _CLASSES)
            raise WaitkitError(f"{error.cause} (opcodes have their MIR names, in capitals)")

    def decorate(function: RuleFunction) -> UserRule:
        if not callable(function):
            raise WaitkitError(f"a rule is a function, not {function!r}; give `on` and `at` by name")
        return UserRule(function, selectors, at, _parameters(function, choices or {}))

    return decorate if function is None else decorate(function)


def _selects(selector: Selector, opcode: Opcode) -> bool:
    if callable(selector):
        return bool(selector(opcode))
    if selector == "barrier":
        return signals_barrier(opcode)
    return selector == opcode.family or selector in opcode.traits or fnmatchcase(opcode.name, selector)


def _parameters(function: RuleFunction, choices: Mapping[str, Iterable[Any]]) -> tuple[Parameter, ...]:
    from inspect import signature

    defaults = {name: declared.default for name, declared in list(signature(function).parameters.items())[1:]}
    for name in choices.keys() - defaults.keys():
        raise unknown("parameter", name, defaults)
    parameters = []
    for name, default in defaults.items():
        if not isinstance(default, bool | int | float | str):
            raise WaitkitError(f"the parameter {name} needs a default that is a number, a string, True or False")
        if name in Options._fields:
            raise WaitkitError(f"the parameter {name} has the name of an option; give it another")
        parameter = Parameter(name, default, default, ())
        listed = choices.get(name, (False, True) if isinstance(default, bool) else ())
        tried = [_converted(parameter, value) for value in listed]
        parameters.append(parameter._replace(choices=tuple(tried if default in tried else [default, *tried])))
    return tuple(parameters)


def _converted(parameter: Parameter, value: object) -> Any:
    """Return a value, which may be text from a command line, with the type of the parameter's default."""
    kind = type(parameter.default)
    try:
        return as_boolean(value) if kind is bool else kind(spell(value))
    except ValueError:
        raise WaitkitError(f"{parameter.name} takes a value like {parameter.default!r}, not {value!r}") from None
