"""What the results of `compare` and `diff` share: failures, the report and the display."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, wraps
from os.path import basename
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from waitkit.formats.debug_info.source_files import SourceFiles, SourcePaths
from waitkit.studies.executors import FailureRow, failure_rows
from waitkit.support import files
from waitkit.support.errors import WaitkitError, unknown
from waitkit.support.frames import Table
from waitkit.support.progress import long_call
from waitkit.support.text import first_lines
from waitkit.support.verdicts import NOT_PROVED, SAFE, Verdict, worst

if TYPE_CHECKING:
    import pandas as pd

    from waitkit.api.reproduce import Call
    from waitkit.insertion.policy.policy import Policy
    from waitkit.insertion.policy.user_rule import UserRule
    from waitkit.views.report.document import Document, Limits

_MAX_NOTES = 12


class Study:
    TABLES: tuple[str, ...]
    unreadable: Sequence[WaitkitError]
    files_read: Iterable[str] = ()
    _call: Call | str

    @property
    def verdict(self) -> Verdict:
        """The worst verdict on any function. With an input that could not be read it is never `safe`."""
        return worst([*self._verdicts(), NOT_PROVED if self.unreadable else SAFE])

    @property
    def safe(self) -> bool:
        return self.verdict == SAFE

    @cached_property
    def command(self) -> str:
        """What repeats it: the command line, or the call in Python."""
        return str(self._call)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The inputs that are not in the results, and why."""
        return self.plain_table("failures").frame()

    def plain_table(self, name: str) -> Table:
        """Return one of `TABLES` without pandas."""
        if name != "failures":
            raise unknown("table", name, self.TABLES)
        return Table.of(FailureRow, failure_rows(self.unreadable))

    @long_call
    def report(self, path: files.FilePath, *, sources: SourcePaths = None) -> None:
        """Write one self-contained page (`.html`), or a comment for a pull request (`.md`).

        It quotes source lines, and the code of your own rules, only from the files and folders that `sources` names.
        """
        from waitkit.views.report import document, render

        is_comment, quoted = render.format_of(path) == "markdown", SourceFiles(sources)
        content = document.quoting(self._document(document.COMMENT if is_comment else document.PAGE), quoted.text_of)
        rule_files = {rule.file: "\n".join(quoted.lines_of(rule.file)) for rule in self._new_rules() if rule.file}
        content = content._replace(rules=[(basename(file), text.strip()) for file, text in rule_files.items() if text])
        files.refuse_to_replace(path, [*self.files_read, *quoted.files_read])
        files.write(path, render.markdown(content) if is_comment else render.html(content, is_page=True))

    @long_call
    def _repr_html_(self) -> str:
        from waitkit.views.report import document, render

        return render.html(self._document(document.CELL), is_page=False)

    def _verdicts(self) -> list[Verdict]:
        raise NotImplementedError

    def _new_rules(self) -> list[UserRule]:
        raise NotImplementedError

    def _document(self, limits: Limits) -> Document:
        raise NotImplementedError


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Study)


def guarding_inputs(make: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Have a study remember each file that was read for it, so that its report cannot replace one."""

    @wraps(make)
    def guarded(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        with files.recording_reads() as read:
            study = make(*arguments, **keywords)
        study.files_read = read
        return study

    return guarded


def new_rules(baseline: Policy | None, *others: Policy | None) -> list[UserRule]:
    """Return the user's rules that the baseline lacks, each once, whatever the values of its parameters."""
    known = [rule.function for rule in baseline.rules] if baseline else []
    rules = (rule for policy in others if policy for rule in policy.rules if rule.function not in known)
    return list({rule.name: rule for rule in rules}.values())


def bounded(notes: Sequence[str]) -> list[str]:
    """Return the distinct notes, cut short where there are many."""
    return first_lines(list(dict.fromkeys(notes)), _MAX_NOTES, "note")


def not_checked(messages: Iterable[str]) -> list[str]:
    return [f"not checked: {message}" for message in dict.fromkeys(messages)]
