"""What a user asks of the gate. Its files and names are checked first, so that a mistake costs no long run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from waitkit.studies.gate import baseline_file
from waitkit.studies.gate.evidence import Evidence
from waitkit.studies.gate.judge import Gate, ignored_names
from waitkit.studies.gate.outcome import Outcome
from waitkit.studies.gate.paths import Scope, home_of
from waitkit.support import files
from waitkit.support.errors import WaitkitError
from waitkit.support.paths import absolute
from waitkit.support.text import counted


class Request:
    def __init__(
        self,
        baseline: files.FilePath | None,
        write_to: files.FilePath | None,
        ignore: str | Iterable[str] | None,
        *,
        folders: Iterable[files.FilePath],
        is_narrowed: bool,
        is_other_checkout: bool,
    ) -> None:
        """The keywords are the fields of `Scope`."""
        if baseline is not None and write_to is not None:
            raise WaitkitError("a run either reads a baseline or writes one; give only one of the two")
        if is_other_checkout and baseline is None:
            raise WaitkitError("--other-checkout says how to read a baseline; give one with --baseline")
        self._ignored = ignored_names(ignore or ())
        self._write_to = None if write_to is None else os.fspath(write_to)
        self._path = "-" if baseline is None else os.fspath(baseline)
        self._known = baseline_file.Baseline({})
        if self._write_to is not None:
            self._path, self._known = self._write_to, baseline_file.read_to_replace(self._write_to)
        elif baseline is not None:
            self._known = baseline_file.read(self._path)
        whole = frozenset(map(absolute, folders))
        self._scope = Scope(home_of(self._path), whole, is_narrowed, is_other_checkout)
        self.accepts_any = bool(self._ignored or self._known.entries or self._write_to)
        self.has_marks = any(known.marks for entries in self._known.entries.values() for known in entries.values())

    def outcome(self, evidence: Sequence[Evidence], unreadable: Sequence[WaitkitError] = ()) -> Outcome:
        """Judge the inputs, and write the baseline if that was asked for and every input was read."""
        gate = Gate(evidence, self._known, self._scope, self._ignored)
        if self._write_to is None:
            outcome = gate.judge()
            return outcome._replace(remarks=list(self._doubts(gate, outcome)))
        if unreadable:
            remark = f"{self._write_to} is not written, because it would lack {counted(len(unreadable), 'input')}"
            remark += "; mend them, or leave them out with --exclude"
            return gate.judge()._replace(remarks=[remark])
        self._refuse_to_lose_entries(gate)
        baseline = gate.accept_all()
        files.write(self._write_to, baseline_file.text_of(baseline))
        named = {owner.file for owner in baseline.entries}
        return gate.judge()._replace(
            remarks=[f"wrote {self._write_to}, with entries for {counted(len(named), 'file')}"]
        )

    def _doubts(self, gate: Gate, outcome: Outcome) -> Iterator[str]:
        if self.has_marks:
            yield (
                f"{self._path} has entries of version 1, which pass a finding that replaces another of its kind; "
                "--write-baseline brings them up to date"
            )
        if gate.has_no_input and any(report.checked.findings or report.checked.gaps for report in outcome.reports):
            example = os.path.relpath(gate.layout.path_of[min(self._known.entries).file])
            hint = "" if self._scope.is_other_checkout else "; if these are copies of those, add --other-checkout"
            yield f"{self._path} is about other files, such as {example}{hint}"

    def _refuse_to_lose_entries(self, gate: Gate) -> None:
        if gate.is_about_other_files:
            cause = f"this baseline is about other files, such as {min(self._known.entries).file}"
            raise WaitkitError(f"{cause}; check them too, or delete it, or name another file", self._path)
        if gate.layout.rival and any(row.by == "baseline" for row in gate.judge().stale):
            root, rival = map(os.path.relpath, (gate.layout.root, gate.layout.rival))
            cause = f"this baseline may be about {root} or about {rival}, and writing it would drop entries"
            raise WaitkitError(f"{cause}; delete it, or name another file", self._path)
