"""Which input is which file of a baseline, wherever the checkout lies.

A baseline names its files from one folder, its root, and says where that lies from the baseline itself. So the whole
library, one of its folders or one file can be checked against it, and a folder of like names beside it is other code.
Only if the root has moved, or version 1 did not record it, is it sought by the names of the files.
"""

from __future__ import annotations

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Set
from pathlib import Path
from typing import NamedTuple

from waitkit.studies.gate.baseline_file import Baseline, FileEntries
from waitkit.support.paths import absolute


def home_of(baseline: str) -> Path:
    """Return the folder from which a baseline's root counts. For one that comes through a pipe, that is the present."""
    path = absolute(baseline)
    return Path.cwd() if baseline == "-" or path.is_relative_to("/dev/fd") else path.parent.resolve()


class Scope(NamedTuple):
    """What a run is about."""

    home: Path  # the folder of the baseline
    folders: frozenset[Path]  # those that it checks whole
    is_narrowed: bool  # to one function
    is_other_checkout: bool  # than the one that the baseline was written from


class Layout:
    """Where the files of a baseline are now. `entries_of` gives the entries that an input would have in one."""

    def __init__(
        self, baseline: Baseline, scope: Scope, inputs: Set[Path], entries_of: Callable[[Path], FileEntries]
    ) -> None:
        self._files: dict[str, FileEntries] = defaultdict(dict)
        for owner, entries in baseline.entries.items():
            self._files[owner.file][owner.mcpu, owner.function] = entries
        self._inputs, self._scope = inputs, scope
        self.rival: Path | None = None  # another folder that may as well be the root
        self.root = self._recorded_root(baseline.root) or self._likeliest_root()
        self.path_of = {name: self.root / name for name in self._files}
        self._follow_renaming(entries_of)

    def is_missing(self, name: str) -> bool:
        return not self._exists(self.path_of[name])

    def is_gone(self, name: str) -> bool:
        """Whether a folder that the run checks whole lacks the file. Elsewhere it may just not be checked out."""
        return self.is_missing(name) and not self._scope.folders.isdisjoint(self.path_of[name].parents)

    def _exists(self, path: Path) -> bool:
        return path in self._inputs or os.path.exists(path)

    def _files_below(self, folder: Path) -> int:
        return sum(self._exists(folder / name) for name in self._files)

    def _recorded_root(self, recorded: str | None) -> Path | None:
        """Return the root where the baseline says that it is, by the name that the inputs use, if it is still there."""
        if recorded is None or self._scope.is_other_checkout:
            return None
        real = os.path.realpath(self._scope.home / recorded)
        folders = sorted({above for folder in self._folders() for above in (folder, *folder.parents)})
        root = next((folder for folder in folders if os.path.realpath(folder) == real), Path(real))
        return root if any(self._exists(root / name) for name in self._files) else None

    def _folders(self) -> set[Path]:
        return {path.parent for path in self._inputs} or {Path.cwd()}

    def _likeliest_root(self) -> Path:
        """Return the folder below which most files of the baseline stand, whether or not they are inputs.

        The inputs alone cannot tell: a new `lib/sub/k.s` has the name that the baseline has for `lib/k.s`.
        """
        votes = Counter(
            folder
            for path in self._inputs
            for folder in path.parents
            if path.relative_to(folder).as_posix() in self._files
        )
        by_inputs = sorted(votes, key=lambda folder: (-votes[folder], len(folder.parts), folder))[:1]
        common = Path(os.path.commonpath(list(self._folders())))
        root = max([*by_inputs, common, *common.parents], key=self._files_below)
        if self._scope.is_other_checkout or not self._files_below(root):
            return root
        holders = sorted(filter(self._files_below, [root, *self._beside(root)]), key=self._files_below, reverse=True)
        self.rival = holders[1] if len(holders) > 1 else None
        return holders[0]

    def _beside(self, root: Path) -> Iterator[Path]:
        """Yield the folders whose path differs from this one's in one name, below what it shares with the baseline."""
        for step in (root, *root.parents):
            if self._scope.home.is_relative_to(step.resolve()):
                return
            pattern = os.path.join(glob.escape(str(step.parent)), "*", glob.escape(str(root.relative_to(step))))
            found = map(Path, sorted(glob.glob(pattern)))
            yield from (folder for folder in found if folder.resolve() != root.resolve())

    def _follow_renaming(self, entries_of: Callable[[Path], FileEntries]) -> None:
        """A file that was renamed is known by its findings. Names alone would not do, as many kernels share theirs."""
        missing = sorted(filter(self.is_missing, self._files))
        unnamed = {path: entries_of(path) for path in sorted(self._inputs - set(self.path_of.values())) if missing}
        for traits_of in _LIKENESSES:
            holders: dict[Hashable, list[Path]] = defaultdict(list)
            for path in reversed(unnamed):
                for trait in traits_of(path.name, unnamed[path]):
                    holders[trait].append(path)
            for name in filter(self.is_missing, missing):
                candidates = [holders[trait] for trait in traits_of(Path(name).name, self._files[name])]
                for paths in candidates:
                    while paths and paths[-1] not in unnamed:
                        paths.pop()
                if heir := min((paths[-1] for paths in candidates if paths), default=None):
                    del unnamed[heir]
                    self.path_of[name] = heir


def _all_findings(_: str, entries: FileEntries) -> list[Hashable]:
    return [frozenset((function, kind, known) for function, own in entries.items() for kind, known in own.items())]


def _kinds(_: str, entries: FileEntries) -> list[Hashable]:
    return [(mcpu, function, kind) for (mcpu, function), own in entries.items() for kind in own if function]


def _kinds_and_name(name: str, entries: FileEntries) -> list[Hashable]:
    return [(name, kind) for kind in _kinds(name, entries)]


# Each gives the traits of a file, from its last name and its entries. The closest likeness comes first.
_LIKENESSES = (_all_findings, _kinds_and_name, _kinds)
