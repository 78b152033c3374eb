"""A control for each preset, option and patch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from waitkit.display.explorer.parts import menu, row, show, styled
from waitkit.insertion.policy.options import Option, all_options, spell
from waitkit.insertion.policy.patches import PATCHES, Patch
from waitkit.insertion.policy.policy import Policy, policy
from waitkit.insertion.policy.presets import PRESETS

IN_PLAIN_VIEW = ("barrier", "fence")


def _option_control(option: Option) -> Any:
    meaning = option.meaning.replace("`", "")
    if option.values == (False, True) and isinstance(option.values[0], bool):
        return widgets.Checkbox(description=option.name, tooltip=meaning, indent=False)
    return menu(option.name, [(spell(value), value) for value in option.values], tooltip=meaning)


def _patch_control(patch: Patch) -> Any:
    sets = ", ".join(f"{name}={spell(value)}" for name, value in patch.sets.items())
    description = f"{patch.number} {patch.title}"
    return widgets.Checkbox(description=description, tooltip=sets, indent=False, disabled=patch.is_refactoring)


class PolicyControls:
    """`value` is the one truth. A control changes it by one step, and then all controls are set from it."""

    def __init__(self, value: Policy, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._is_setting = False
        self.preset = menu("Preset", list(PRESETS))
        self.options = {option.name: _option_control(option) for option in all_options()}
        self.patches = {number: _patch_control(patch) for number, patch in PATCHES.items()}
        self.parameters: dict[str, Any] = {}
        self._described: dict[str, Option] = {}
        self.parameter_row = row()
        self.set(value)
        self._watch(self.preset, lambda now, name: policy(name, rules=now.rules))
        for name, control in self.options.items():
            self._watch(control, partial(_with_option, name))
        for number, control in self.patches.items():
            self._watch(control, partial(_with_patch, number))
        rare = [control for name, control in self.options.items() if name not in IN_PLAIN_VIEW]
        rare.sort(key=lambda control: isinstance(control, widgets.Checkbox))
        self.in_plain_view = [self.preset, *(self.options[name] for name in IN_PLAIN_VIEW)]
        self.panels = {
            "More options": styled(widgets.Box(rare), "options"),
            "Patches": styled(widgets.Box([*self.patches.values()]), "patches"),
        }

    def set(self, value: Policy) -> None:
        self.value = value
        self._is_setting = True
        try:
            self.preset.value, self.preset.tooltip = value.preset, PRESETS[value.preset].meaning
            for name, control in self.options.items():
                control.value = getattr(value.options, name)
            self._show_parameters(value)
            for number, control in self.patches.items():
                control.value = value.has_patch(number)
        finally:
            self._is_setting = False

    def _show_parameters(self, value: Policy) -> None:
        """Keep a control for each parameter of the policy's rules. A value outside its choices joins them."""
        for name, now in value.parameters.items():
            option = value.describe(name)
            if now not in option.values:
                option = option._replace(values=(*option.values, now))
            if option != self._described.get(name):
                self._described[name], self.parameters[name] = option, _option_control(option)
                self._watch(self.parameters[name], partial(_with_option, name))
            self.parameters[name].value = now
        self.parameter_row.children = [self.parameters[name] for name in value.parameters]
        show(self.parameter_row, bool(value.parameters))

    def _watch(self, control: Any, step: Callable[[Policy, Any], Policy]) -> None:
        def changed(change: Any) -> None:
            if not self._is_setting:
                without_old_notes = Policy(self.value.preset, self.value.options, self.value.rules)
                self.set(step(without_old_notes, change.new))
                self._on_change()

        control.observe(changed, "value")


def _with_option(name: str, now: Policy, value: object) -> Policy:
    return now.with_options(**{name: value})


def _with_patch(number: int, now: Policy, is_wanted: bool) -> Policy:
    return now.with_patch(number) if is_wanted else now.without_patch(number)
