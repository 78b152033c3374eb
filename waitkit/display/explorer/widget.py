"""The explorer: its controls, and what a change of one redraws."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, get_args

import ipywidgets as widgets

from waitkit.api.check import Check
from waitkit.api.compare import compare
from waitkit.api.diff import diff
from waitkit.api.run import Run
from waitkit.display.explorer import panels, tabs
from waitkit.display.explorer.assumption_controls import AssumptionControls
from waitkit.display.explorer.desk import Desk
from waitkit.display.explorer.export_controls import ExportControls
from waitkit.display.explorer.findings import FileChecks
from waitkit.display.explorer.kernel_controls import KernelControls
from waitkit.display.explorer.kernels import Kernel
from waitkit.display.explorer.outcome import Mode, Outcome, Treated, Treatment
from waitkit.display.explorer.parts import drawers, menu, noting, row, show, styled
from waitkit.display.explorer.policy_controls import PolicyControls
from waitkit.formats.debug_info.source_files import SourceFiles
from waitkit.insertion.policy.policy import Policy
from waitkit.insertion.policy.policy import policy as to_policy
from waitkit.program.model import Program
from waitkit.support.files import FilePath
from waitkit.support.text import listed
from waitkit.timing.assumptions import Assumptions, assume

_KEPT_OUTCOMES = 4  # the baseline's, and enough to flip an option back


class Explorer(widgets.VBox):  # type: ignore[misc]
    """`policy` and `run` give back what it shows, and `controls` holds each control by name."""

    def __init__(
        self, kernel: Kernel, policy: Policy | None, function: str | None, given: Assumptions, sources: SourceFiles
    ) -> None:
        super().__init__()
        self._sources = sources.roots
        self._is_busy = False
        self._treated = lru_cache(_KEPT_OUTCOMES)(Treated)
        self._outcome = lru_cache(_KEPT_OUTCOMES)(Outcome)
        self._file_checks: FileChecks | None = None
        self._kernels = KernelControls(self._reaction, self._start_as_written)
        self._policies = PolicyControls(policy or to_policy(), self._policy_changed)
        self._assumptions = AssumptionControls(given, self._reaction(lambda: None))
        self._desk = Desk(sources, self._reaction, self._kernels.choose_function)
        self.workbench = self._desk.widget
        writers = {"figure": self._save_figure, "report": self._save_report, "code": self._save_code}
        self._exports = ExportControls(writers | {"policy": lambda path: self.policy.save(path)})
        self._make_controls()
        self._baseline = self._treatment
        self._lay_out()
        self._connect()

        def start() -> None:
            self._kernels.add(kernel, function)
            if policy:
                self._mode.value = "add missing waits"
                self._pin_baseline()

        self._react(start)

    @property
    def policy(self) -> Policy:
        """The policy that the controls spell; its `python` is the line that makes it. Assign one to set them."""
        return self._policies.value

    @policy.setter
    def policy(self, value: Policy | FilePath) -> None:
        self._policies.set(to_policy(value))
        self._policy_changed()

    @property
    def baseline(self) -> Policy:
        return self._baseline.policy

    @property
    def run(self) -> Run:
        """The current policy's Run, on every function of the file."""
        return self._treatment.applying_to(self._program).run(self._program)

    def __repr__(self) -> str:
        return f"<Explorer of {self._kernels.kernel.value} under {self.policy.name}: it needs a running Jupyter kernel>"

    def _make_controls(self) -> None:
        self._mode = menu("Assembly", get_args(Mode))
        self._pin = widgets.Button(description="Pin as baseline", icon="thumb-tack")
        self._revert = widgets.Button(description="Back to baseline", icon="undo")
        self._overlay = widgets.Checkbox(True, description="Mark changes", indent=False)
        self.panels = {name: styled(widgets.HTML(), name) for name in ("message", "scoreboard", "python")}
        kernels, policies, exports = self._kernels, self._policies, self._exports
        self.controls: dict[str | int, Any] = {
            **{name: getattr(kernels, name) for name in ("kernel", "upload", "processor", "function")},
            **{"preset": policies.preset, "assembly": self._mode},
            **dict[str | int, Any]((policies.options | self._assumptions.controls).items()),
            **{"pin": self._pin, "revert": self._revert, "overlay": self._overlay},
            **{"export": exports.what, "path": exports.path, "save": exports.button, "overwrite": exports.overwrite},
        }
        self.controls.update(policies.patches.items())
        self.controls.update(
            {name: control for name, control in policies.parameters.items() if name not in self.controls}
        )

    def _lay_out(self) -> None:
        kernels, policies = self._kernels, self._policies
        folded = policies.panels | {"Assumptions": self._assumptions.row, "Export": self._exports.row}
        self.children = [
            row(kernels.kernel, kernels.upload, kernels.processor, kernels.function, self._mode),
            row(*policies.in_plain_view, *drawers(folded).values()),
            policies.parameter_row,
            *folded.values(),
            row(self.panels["python"], self._overlay, self._pin, self._revert),
            self.panels["message"],
            self.panels["scoreboard"],
            self.workbench,
        ]
        self.add_class("wkx")

    def _connect(self) -> None:
        for control in (self._mode, self._overlay):
            control.observe(self._reaction(lambda: None), "value")
        self._exports.what.observe(lambda _: self._suggest_file(), "value")
        self._pin.on_click(self._reaction(self._pin_baseline))
        self._revert.on_click(self._reaction(self._revert_to_baseline))
        self.workbench.on_msg(lambda _, request, buffers: self._react(lambda: self._act(**request)))

    def _reaction(self, action: Callable[[], None]) -> Callable[[Any], None]:
        return lambda _: self._react(action)

    def _react(self, action: Callable[[], None]) -> None:
        """Do what a control asks, and redraw. Controls that change on the way ask for nothing."""
        if self._is_busy:
            return
        self._is_busy = True
        self.add_class("wkx-busy")
        errors: list[str] = []
        notes: list[str] = []
        try:
            self._exports.forget()
            with noting(errors):
                action()
            with noting(errors), _collector_paused():
                notes += self._assembly_notes(self._redraw())
            notes = [*self.policy.notes, *self._kernels.notes(), *notes]
            message = panels.lines(dict.fromkeys(errors), "wkx-error") + panels.lines(notes, "wkx-note")
            self.panels["message"].value = message
        finally:
            self._is_busy = False
            self.remove_class("wkx-busy")

    def _act(self, action: str, argument: str) -> None:
        if action == "verdict":
            self._desk.show_verdict(self._whole_check(self._outcomes()[0].treatment))
        else:
            self._desk.act(action, argument)

    def _assembly_notes(self, now: Outcome) -> Iterator[str]:
        if not self._is_assembly:
            return
        if not now.run.rewrite.adds:
            yield "This assembly is shown as it is written. A change of policy runs the pass on it."
        elif now.run.rewrite.text == now.run.rewrite.source.text and now.treatment.mode == "add missing waits":
            yield "The pass adds nothing to this function" + (
                ", which lacks no wait."
                if now.measure.safe
                else f", which stays {now.measure.verdict}: see the Verdict tab."
            )
        if missing := now.run.missing_barriers:
            yield f"A barrier is missing before line {listed(map(str, missing))}. The pass adds waits, and no barriers."

    def _policy_changed(self) -> None:
        def apply_to_assembly() -> None:
            if self._mode.value == "as written" and self._is_assembly:
                self._mode.value = "add missing waits"

        self._react(apply_to_assembly)

    def _start_as_written(self) -> None:
        """The pass would mend newly opened assembly, and the verdict would then not be that of the user's file."""
        self._mode.value = "as written"
        self._baseline = self._baseline._replace(mode="as written")

    def _pin_baseline(self) -> None:
        self._baseline = self._treatment

    def _revert_to_baseline(self) -> None:
        self._policies.set(self._baseline.policy)
        self._mode.value = self._baseline.mode

    @property
    def _program(self) -> Program:
        if self._kernels.program is None:
            raise self._kernels.failure
        return self._kernels.program

    @property
    def _is_assembly(self) -> bool:
        return self._kernels.program is not None and self._kernels.program.format == "asm"

    @property
    def _treatment(self) -> Treatment:
        return Treatment(self.policy, self._mode.value)

    def _outcomes(self) -> tuple[Outcome, Outcome]:
        """The current one and the baseline's. Both have the same code and assumptions, so only the policy differs."""
        program, function = self._kernels.part or self._program, self._kernels.function.value
        assumptions = assume(**self._assumptions.settings())
        baseline, now = (
            self._outcome(self._treated(program, treatment.applying_to(program)), function, assumptions)
            for treatment in (self._baseline, self._treatment)
        )
        return now, baseline

    def _overlaid(self, now: Outcome, baseline: Outcome) -> Outcome | None:
        return baseline if self._overlay.value and baseline is not now else None

    @property
    def _checks(self) -> FileChecks:
        if self._file_checks is None or self._file_checks.program is not self._program:
            self._file_checks = FileChecks(self._program)
        return self._file_checks

    def _whole_check(self, treatment: Treatment) -> Check:
        if self._kernels.part is self._program:
            return self._checks.known.setdefault(treatment, self._treated(self._program, treatment).check)
        return self._checks.of(treatment)

    def _look_for_errors(self) -> None:
        """Check a file that was just opened, however large, and turn to its first unsafe function."""
        errors = self._whole_check(self._treatment.applying_to(self._program)).reports[0].checked.errors
        if errors and not self._kernels.is_function_named:
            self._kernels.choose_function(errors[0].function)

    def _redraw(self) -> Outcome:
        """After an error no figure stays, since it would belong to other settings."""
        show(self._mode, self._is_assembly)
        self._suggest_file()
        baseline_name = self._baseline.applying_to(self._program).name if self._kernels.program else self.baseline.name
        python = panels.lines([self.policy.python], "wkx-code wkx-copy")
        self.panels["python"].value = python + panels.lines([f"baseline: {baseline_name}"], "wkx-dim")
        try:
            if self._file_checks is not self._checks:
                self._look_for_errors()
            self._assumptions.offer_occupancies(self._program.function(self._kernels.function.value).target.mcpu)
            now, baseline = self._outcomes()
            checks, sides = self._checks, (now.treatment, baseline.treatment)
            checks.keep_only(sides)
            is_whole = self._kernels.part is self._program
            if not is_whole and checks.is_quick and now.treatment not in checks.known:
                self._show(now, baseline)  # the function need not wait for the rest of its file
            for treatment in sides if is_whole or checks.is_quick else ():
                self._whole_check(treatment)
            self._show(now, baseline)
        except Exception:
            self.panels["scoreboard"].value = ""
            self._desk.clear()
            raise
        return now

    def _show(self, now: Outcome, baseline: Outcome) -> None:
        file, baseline_file = (self._checks.known.get(side.treatment) for side in (now, baseline))
        self.panels["scoreboard"].value = panels.scoreboard(now, baseline, file, baseline_file)
        self._desk.show(now, self._overlaid(now, baseline), file or now.check)

    def _suggest_file(self) -> None:
        names = {
            "figure": tabs.file_name(self.workbench.tab),
            "report": "review.html",
            "code": "with-waits.s" if self._is_assembly else "with-waits.mir",
            "policy": "policy.yaml",
        }
        self._exports.suggest(names[self._exports.what.value])

    def _save_figure(self, path: str) -> None:
        now, baseline = self._outcomes()
        verdict = self._checks.known.get(now.treatment, now.check)
        tabs.View(self.workbench.tab, now, self._overlaid(now, baseline), self._desk.line, verdict, self._sources).save(
            path
        )

    def _save_code(self, path: str) -> None:
        self.run.save(path)

    def _save_report(self, path: str) -> None:
        program, sides, settings = self._program, (self._baseline, self._treatment), self._assumptions.settings()
        if self._is_assembly:
            before, after = (side.run(program).program for side in sides)
            diff(before, after, **settings).report(path, sources=self._sources)
        else:
            compare(program, [side.policy for side in sides], **settings).report(path, sources=self._sources)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A redraw makes enough objects to set off a sweep of the notebook's whole heap, which can take longer than it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
