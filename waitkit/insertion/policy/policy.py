"""A policy: a preset, changed options and the user's own rules, as one frozen value."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from waitkit.insertion.policy.options import Option, Options, checked, describe, parse_setting, spell
from waitkit.insertion.policy.patches import PATCHES, Patch, patch
from waitkit.insertion.policy.presets import DEFAULT, PRESETS
from waitkit.insertion.policy.user_rule import RuleFunction, UserRule
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.files import FilePath, write

_NAME = re.compile(rf"({'|'.join(map(re.escape, PRESETS))})((?:\+\d+|(?:-without)?-\d+)*)((?:,[^,]*)*)")


class Policy:
    """Equal policies give equal results. Make one with `policy()`; each method returns a new one."""

    __slots__ = ("notes", "options", "preset", "rules")

    preset: str
    options: Options
    rules: tuple[UserRule, ...]
    notes: tuple[str, ...]  # what `with_patch` and `without_patch` did beyond what was asked

    def __init__(
        self, preset: str, options: Options, rules: tuple[UserRule, ...] = (), notes: tuple[str, ...] = ()
    ) -> None:
        for name, value in (("preset", preset), ("options", options), ("rules", rules), ("notes", notes)):
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a policy is frozen; use policy.with_options({name}=...)")

    def __getattr__(self, name: str) -> Any:
        if name not in Options._fields:
            raise AttributeError(f"a policy has no attribute or option {name!r}")
        return getattr(self.options, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and (self.options, self.rules) == (other.options, other.rules)

    def __hash__(self) -> int:
        return hash((self.options, self.rules))

    def __reduce__(self) -> tuple[Callable[..., Policy], tuple[object, ...]]:
        import cloudpickle  # Plain pickle cannot carry a function that was defined in a notebook cell.

        return _unpickled, (self.preset, self.options, cloudpickle.dumps(self.rules), self.notes)

    def with_options(self, **options: object) -> Policy:
        """Change options, and parameters of its rules."""
        parameters = self.parameters
        values = {
            name: checked(self.describe(name).name, value) for name, value in options.items() if name not in parameters
        }
        rules = tuple(rule.with_values(options) for rule in self.rules)
        return Policy(self.preset, self.options._replace(**values), rules, self.notes)

    def with_rule(self, rule: RuleFunction) -> Policy:
        """Add a rule: one made by `wk.rule`, or a plain function that sees the `Site` before each instruction."""
        if not callable(rule):
            raise WaitkitError(f"a rule is a function of one argument, not {rule!r}")
        added = rule if isinstance(rule, UserRule) else UserRule(rule)
        for name in self.parameters.keys() & {parameter.name for parameter in added.parameters}:
            raise WaitkitError(f"two rules have a parameter named {name}; give one of them another name")
        return Policy(self.preset, self.options, (*self.rules, added), self.notes)

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each parameter of its rules."""
        return {parameter.name: parameter.value for rule in self.rules for parameter in rule.parameters}

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each option and parameter."""
        return self.options._asdict() | self.parameters

    def changes_from(self, other: Policy) -> dict[str, Any]:
        """Return the options and parameters that are not as in another policy."""
        theirs = other.settings
        return {name: value for name, value in self.settings.items() if value != theirs.get(name)}

    def describe(self, name: str) -> Option:
        """Return the values and the meaning of an option or a parameter."""
        if name not in self.settings:
            raise unknown("option", name, self.settings)
        of_rules = (option for rule in self.rules for option in rule.options if option.name == name)
        return next(of_rules, None) or describe(name)

    @property
    def _changed_parameters(self) -> dict[str, Any]:
        parameters = (parameter for rule in self.rules for parameter in rule.parameters)
        return {parameter.name: parameter.value for parameter in parameters if parameter.value != parameter.default}

    def with_patch(self, number: int | str) -> Policy:
        """Apply an upstream patch, and those without which it would do nothing."""
        chosen = patch(number)
        needed = [PATCHES[other] for other in chosen.needs if not self.has_patch(other)]
        settings = {name: value for upstream in (*needed, chosen) for name, value in upstream.sets.items()}
        return self._noting(
            settings, [f"{chosen.number} needs {upstream.number}, so that is added too" for upstream in needed]
        )

    def without_patch(self, number: int | str) -> Policy:
        """Take a patch out, and with it whatever later change would hide its absence."""
        chosen = patch(number)
        hiding = [PATCHES[other] for other in chosen.hidden_by if self.has_patch(other)]
        hiding_options = [name for name in chosen.hidden_by_options if getattr(self.options, name)]
        settings = {name: value for upstream in (*hiding, chosen) for name, value in upstream.unsets.items()}
        names = [*(upstream.number for upstream in hiding), *hiding_options]
        notes = [f"{name} would hide the absence of {chosen.number}, so it is removed too" for name in names]
        return self._noting(settings | dict.fromkeys(hiding_options, False), notes)

    def _noting(self, settings: dict[str, Any], notes: list[str]) -> Policy:
        return Policy(self.preset, self.options._replace(**settings), self.rules, (*self.notes, *notes))

    def has_patch(self, number: int | str) -> bool:
        return patch(number).is_in(self.options)

    @property
    def patches(self) -> list[Patch]:
        return [upstream for upstream in PATCHES.values() if upstream.is_in(self.options)]

    def _differences(self, other: Options) -> dict[str, Any]:
        return {name: mine for name, mine, its in zip(Options._fields, self.options, other, strict=True) if mine != its}

    @property
    def difference(self) -> dict[str, Any]:
        """The options that are not as in its preset."""
        return self._differences(PRESETS[self.preset].options)

    def _recipe(self) -> tuple[list[int], dict[str, Any]]:
        """Return the patches to add (positive) or remove (negative), and options, that lead here from the preset."""
        built = Policy(self.preset, PRESETS[self.preset].options)
        steps = []
        # Additions come before removals. Those that bring others along come first, so that they speak for them.
        leaders_first = sorted(PATCHES.values(), key=lambda upstream: not (upstream.needs or upstream.hidden_by))
        for upstream in sorted(leaders_first, key=lambda upstream: not upstream.is_in(self.options)):
            wanted = upstream.is_in(self.options)
            if wanted != upstream.is_in(built.options):
                step = built.with_patch(upstream.number) if wanted else built.without_patch(upstream.number)
                if self._differences(step.options).keys() < self._differences(built.options).keys():
                    built = step
                    steps.append(upstream.number if wanted else -upstream.number)
        return steps, self._differences(built.options)

    @property
    def name(self) -> str:
        """A short name such as `llvm-22+220357,barrier=drain` or `safe-without-155370-179818`.

        Without rules, `policy(name)` gives the policy back.
        """
        steps, settings = self._recipe()
        words = [f"{name}={spell(value)}" for name, value in settings.items()]
        rules = [f"rule={rule.name}" for rule in self.rules]
        rules += [f"{name}={spell(value)}" for name, value in self._changed_parameters.items()]
        added = "".join(f"+{step}" for step in steps if step > 0)
        removed = "".join(str(step) for step in steps if step < 0)
        return ",".join([f"{self.preset}{added}{removed and '-without'}{removed}", *words, *rules])

    @property
    def python(self) -> str:
        """The line of Python that makes it."""
        steps, settings = self._recipe()
        arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items()).replace("'", '"')
        calls = [f".with_patch({step})" if step > 0 else f".without_patch({-step})" for step in steps]
        if steps and settings:
            calls, arguments = [*calls, f".with_options({arguments})"], ""
        calls += [f".with_rule({rule.name})" for rule in self.rules]
        calls += [f".with_options({name}={value!r})" for name, value in self._changed_parameters.items()]
        return f'wk.policy("{self.preset}"{arguments and ", " + arguments}){"".join(calls)}'

    def save(self, path: FilePath) -> None:
        """Write a YAML file that `policy(path)` and `--policy` read."""
        from waitkit.insertion.policy.policy_file import policy_text

        if self.rules:
            raise WaitkitError("a policy file holds no code, so a policy with rules cannot be saved", os.fspath(path))
        write(path, policy_text(self.preset, self.difference))

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        base = PRESETS[self.preset].options
        changes = [f"{name}: {spell(getattr(base, name))} -> {spell(new)}" for name, new in self.difference.items()]
        return "\n  ".join([f"Policy {self.name}", *changes, *(f"note: {note}" for note in self.notes)])


def _unpickled(preset: str, options: Options, rules: bytes, notes: tuple[str, ...]) -> Policy:
    import cloudpickle

    return Policy(preset, options, cloudpickle.loads(rules), notes)


def policy(
    preset: Policy | FilePath = DEFAULT, *, rules: Iterable[RuleFunction] | RuleFunction = (), **options: object
) -> Policy:
    """Return the policy of a preset, short name, YAML file or Policy, with `options` changed and `rules` added."""
    result = preset if isinstance(preset, Policy) else _named(preset)
    for rule in [rules] if callable(rules) or not isinstance(rules, Iterable) else rules:
        result = result.with_rule(rule)
    return result.with_options(**options)


def _named(name: FilePath) -> Policy:
    if not isinstance(name, str | os.PathLike):
        raise WaitkitError(f"expected a policy, its name or its file, not {name!r}")
    if isinstance(name, str) and (match := _NAME.fullmatch(name)):
        result = Policy(match[1], PRESETS[match[1]].options)
        for sign, number in re.findall(r"([+-])(\d+)", match[2]):
            result = result.with_patch(number) if sign == "+" else result.without_patch(number)
        return result.with_options(**dict(map(parse_setting, match[3].split(",")[1:])))
    path = os.fspath(name)
    if not (path.endswith((".yaml", ".yml")) or os.sep in path or os.path.exists(path) or path == "-"):
        raise unknown("preset", path, PRESETS)
    from waitkit.insertion.policy.policy_file import read_policy

    preset, options = read_policy(path)
    return Policy(preset, PRESETS[preset].options._replace(**options))
