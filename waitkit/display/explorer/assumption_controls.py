"""What the cycle model takes for granted."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from waitkit.api.cycles import SWEEP_SCALES
from waitkit.display.explorer.parts import menu, offer, row, styled
from waitkit.timing.anchor.source import Anchor
from waitkit.timing.assumptions import DEFAULT_TRIPS, Assumptions
from waitkit.timing.machine import machine
from waitkit.timing.memory.caches import LEVELS

_DERIVED = ("from the code", 0)


class AssumptionControls:
    def __init__(self, given: Assumptions, on_change: Callable[[Any], None]) -> None:
        self._model, self._anchor = given.model, given.anchor
        self._anchor_name = given.anchor.path if given.anchor else ""
        levels = [("derived", ""), *((level, level) for level in LEVELS)]
        scales = [(f"{scale:g} \N{MULTIPLICATION SIGN}", scale) for scale in SWEEP_SCALES]
        anchor = widgets.Text(
            self._anchor_name, description="Anchor", placeholder="the path of a thread trace", continuous_update=False
        )
        self.controls = {
            "waves_per_simd": menu("Waves per SIMD", [_DERIVED]),
            "memory": menu("Data in", levels, value=given.memory or ""),
            "latency_scale": menu("Memory latency", scales, value=1.0, tooltip="As a multiple of the machine model's"),
            "trips": widgets.IntText(DEFAULT_TRIPS, description="Trips", tooltip="Of loops whose code states no count"),
            "anchor": styled(anchor, "wide"),
        }
        for control in self.controls.values():
            control.observe(on_change, "value")
        self.row = row(*self.controls.values())

    def offer_occupancies(self, mcpu: str) -> None:
        control = self.controls["waves_per_simd"]
        counts = range(1, int((self._model or machine(mcpu)).figures.max_waves) + 1)
        kept = control.value if control.value in counts else 0
        offer(control, [_DERIVED, *((str(count), count) for count in counts)], kept)

    def settings(self) -> dict[str, Any]:
        """Return the assumptions that the user changed, as `cycles` takes them."""
        if (name := self.controls["anchor"].value.strip()) != self._anchor_name:
            self._anchor, self._anchor_name = Anchor(name) if name else None, name
        defaults = {"waves_per_simd": 0, "trips": DEFAULT_TRIPS, "latency_scale": 1.0, "memory": ""}
        changed = {name: value for name, default in defaults.items() if (value := self.controls[name].value) != default}
        return changed | {name: value for name, value in (("model", self._model), ("anchor", self._anchor)) if value}
