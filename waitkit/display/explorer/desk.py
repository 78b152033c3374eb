"""What the linked panes show, and which row is chosen in all of them."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

from waitkit.api.check import Check
from waitkit.display.annotate import scene_against
from waitkit.display.explorer import panels, places, tabs
from waitkit.display.explorer.findings import Problem, problems
from waitkit.display.explorer.front_end import Workbench
from waitkit.display.explorer.outcome import Outcome
from waitkit.display.explorer.parts import Reaction
from waitkit.formats.debug_info.source_files import SourceFiles
from waitkit.support.errors import WaitkitError
from waitkit.support.text import counted
from waitkit.views.code import cfg_graph, listing, source_panel, words
from waitkit.views.code.scene import Focus, Site, key_of
from waitkit.views.html import fragment

_LISTING_ROWS = 300
_ROWS_PER_UNFOLDING = 60
_MOST_MATCHES_UNFOLDED = 40


class _Sheet:
    """One outcome against one baseline. A view is drawn again only to show a row that it has folded away."""

    def __init__(self, now: Outcome, overlaid: Outcome | None) -> None:
        self.now, self.overlaid = now, overlaid
        self.scene = scene_against(now.code, overlaid.code if overlaid else None)
        self.changes = self.scene.changes()
        self.waits = places.ranked_waits(self.scene)
        self.unfolded: list[Site] = []
        self._listing: listing.Listing | None = None
        self._graph: cfg_graph.Graph | None = None

    @cached_property
    def wait_list(self) -> str:
        return panels.wait_list(self.scene, self.waits)

    def listing_with(self, site: Site | None) -> str:
        wanted = [*filter(None, [site]), *self.unfolded]
        if self._listing is None or not all(own in self._listing.sites for own in wanted):
            rows = _LISTING_ROWS + len(self.unfolded) + self._rows_for_blocks
            self._listing = listing.draw(self.scene, Focus(wanted, is_linked=True), rows)
        return self._listing.html

    def graph_with(self, wanted: Sequence[Site]) -> str:
        if self._graph is None or not all(own in self._graph.sites for own in wanted):
            rows = cfg_graph.MAX_ROWS + self._rows_for_blocks
            self._graph = cfg_graph.draw(self.scene, Focus(wanted, is_linked=True), rows)
        return self._graph.svg

    @property
    def _rows_for_blocks(self) -> int:
        return cfg_graph.ROWS_PER_BLOCK * min(len(self.scene.rows), cfg_graph.MAX_BLOCKS)

    @cached_property
    def _missing(self) -> dict[tuple[int | None, str, str | None], Site]:
        subject = self.now.subject
        line_of = subject.program.source_map.reported_line
        pairs = zip(subject.findings, self.scene.hazards, strict=True)
        return {(line_of(finding.line), finding.rule, finding.counter): hazard.site for finding, hazard in pairs}

    def site_of(self, problem: Problem) -> Site | None:
        """Return a problem's missing wait, or else the row of its line."""
        missing = self._missing.get((problem.line, problem.rule, problem.counter))
        return missing or places.at_line(self.scene, problem.line or 0)


class Desk:
    """Until the user chooses a row, it is the first problem, or else the first change, or else the longest stall."""

    def __init__(self, sources: SourceFiles, reaction: Reaction, open_function: Callable[[str], None]) -> None:
        self.widget = Workbench(layouts=tabs.LAYOUTS, tab=tabs.TITLES[0])
        self._sources = sources
        self._page = lru_cache(len(tabs.PAGES))(tabs.page)
        self._open_function = open_function
        self._sheet: _Sheet | None = None
        self._verdict: Check | None = None
        self._problems: list[Problem] = []
        self._site: Site | None = None
        self._is_users_choice = False
        self._problem: Problem | None = None  # the one that the chosen row stands for
        self._wanted: Problem | None = None  # one to go to, once its function is open
        self._matches: list[Site] = []
        self._explained: object = None
        self.widget.observe(reaction(lambda: None), "tab")
        self.widget.observe(reaction(self._follow_click), "chosen")

    @property
    def line(self) -> int | None:
        """The line of the row that the user chose."""
        if self._sheet and self._site and self._is_users_choice:
            return places.line_of(self._sheet.scene, self._site) or None
        return None

    def act(self, action: str, argument: str) -> None:
        """Do what a click or a key in the browser asks."""
        if (sheet := self._sheet) is None:
            return
        match action:
            case "changes" if sheet.changes:
                self._choose(places.next_after(sheet.changes, self._site, int(argument)))
            case "findings" if self._problems:
                step = int(argument)
                here = self._problems.index(self._problem) if self._problem in self._problems else min(-step, 0)
                self._go_to(self._problems[(here + step) % len(self._problems)])
            case "finding" if int(argument) < len(self._problems):
                self._go_to(self._problems[int(argument)])
            case "line":
                self._choose(places.at_line(sheet.scene, int(argument)))
            case "source" if sites := places.of_source(sheet.scene, argument):
                self._choose(sites[(sites.index(self._site) + 1) % len(sites)] if self._site in sites else sites[0])
            case "unfold" if site := places.with_key(sheet.scene, argument):
                end = min(site[1] + _ROWS_PER_UNFOLDING, len(sheet.scene.rows[site[0]]))
                sheet.unfolded += [(site[0], position) for position in range(site[1], end)]
            case "search":
                self._matches = places.matching(sheet.scene, argument)[:_MOST_MATCHES_UNFOLDED]

    def show_verdict(self, verdict: Check) -> None:
        """Open the Verdict tab on the first problem of a file."""
        self.widget.tab = "Verdict"
        if found := problems(verdict):
            self._go_to(found[0])

    def _follow_click(self) -> None:
        if self._sheet:
            self._choose(places.with_key(self._sheet.scene, self.widget.chosen))

    def _choose(self, site: Site | None) -> None:
        if site:
            self._site, self._is_users_choice, self._problem, self._matches = site, True, None, []

    def _go_to(self, problem: Problem) -> None:
        self._wanted = problem
        if problem.function:
            self._open_function(problem.function)

    def clear(self) -> None:
        """After an error nothing stays, since it would belong to other settings."""
        self._sheet = self._site = self._explained = None
        with self.widget.hold_sync():
            for name in ("listing", "source", "graph", "page", "waits", "explanation", "chosen"):
                setattr(self.widget, name, "")
            self.widget.steps = {}

    def show(self, now: Outcome, overlaid: Outcome | None, verdict: Check) -> None:
        """Draw the visible panes. `verdict` is the file's if that is known, and otherwise the function's."""
        if verdict is not self._verdict:
            self._verdict, self._problems = verdict, problems(verdict)
        tab, sheet = self.widget.tab, self._sheet
        if tab in tabs.PAGES:
            self.widget.page = self._page(tab, now)  # first, since it needs no sheet
        if sheet is None or (sheet.now, sheet.overlaid) != (now, overlaid):
            sheet = self._turn_to(_Sheet(now, overlaid))
        self._settle_problem(sheet)
        self._draw(sheet, verdict)
        if self._explained != (explained := (sheet, self._site, self._problem)):
            self._explained, self.widget.explanation = explained, panels.explanation(self._explanation(sheet))

    def _turn_to(self, sheet: _Sheet) -> _Sheet:
        """The user's choice stays on its line for as long as the function is the same."""
        old, line = self._sheet, self.line
        is_same_code = old and (old.now.run.source, old.now.function) == (sheet.now.run.source, sheet.now.function)
        if old and self._site and line and is_same_code:
            self._site = places.at_line(sheet.scene, line, prefers_wait=bool(old.scene.row(self._site).wait))
        else:
            own = (sheet.site_of(problem) for problem in self._problems if problem.function == sheet.now.function)
            self._site = next(own, None) or next(iter([*sheet.changes, *sheet.waits]), None)
            self._is_users_choice = False
        self._sheet, self._problem, self._matches = sheet, None, []
        return sheet

    def _settle_problem(self, sheet: _Sheet) -> None:
        if self._wanted:
            self._choose(sheet.site_of(self._wanted) if self._wanted.function else None)
            self._problem, self._wanted = self._wanted, None
        elif self._problem is None and self._site:
            own = (problem for problem in self._problems if problem.function == sheet.now.function)
            self._problem = next((problem for problem in own if sheet.site_of(problem) == self._site), None)

    def _draw(self, sheet: _Sheet, verdict: Check) -> None:
        widget, scene, site = self.widget, sheet.scene, self._site
        chosen = [site] if site else []
        producers = places.producers(scene, site) if site else []
        layout = tabs.LAYOUTS[widget.tab]
        with widget.hold_sync():
            widget.chosen, widget.producers = key_of(site) if site else "", list(map(key_of, producers))
            widget.waits = sheet.wait_list
            widget.steps = {
                "changes": _progress(sheet.changes, site, "change"),
                "findings": _progress(self._problems, self._problem, "finding"),
            }
            widget.listing = "" if layout == "plot" else sheet.listing_with(site)
            widget.graph = sheet.graph_with([*self._matches, *chosen]) if layout == "graph" else ""
            marked = list(filter(None, (scene.row(own).source for own in [*chosen, *producers])))
            source = source_panel.panel(scene.heat, self._sources.lines_of, marked)
            widget.source = fragment("listing.html", "sources", source, True) if source else ""
            if widget.tab == "Verdict":
                widget.page = panels.verdict(sheet.now, verdict, self._problems, self._problem)
            elif widget.tab not in tabs.PAGES:
                widget.page = ""

    def _explanation(self, sheet: _Sheet) -> str:
        if problem := self._problem:
            return f"{panels.place_of(problem)}: {problem.severity} [{problem.rule}]\n{problem.sentence}"
        if self._site is None:
            return "This function has no wait."
        row, line = sheet.scene.row(self._site), places.line_of(sheet.scene, self._site)
        if row.wait and places.is_missing(row):
            return f"{row.wait.severity} [{row.wait.counts[0].rule}]\n{row.wait.counts[0].reason}"
        try:
            if sheet.overlaid and not row.line:
                return f"Only the baseline has this wait.\n{sheet.overlaid.run.explain(line)}"
            move = f"Against the baseline, this instruction {words.move(row)[1]}.\n" if row.moved else ""
            return move + sheet.now.run.explain(line)
        except WaitkitError as error:
            return error.cause


def _progress(stops: Sequence[object], current: object, noun: str) -> dict[str, object]:
    label = f"{noun} {stops.index(current) + 1:,} of {len(stops):,}" if current in stops else counted(len(stops), noun)
    return {"label": label, "count": len(stops)}
