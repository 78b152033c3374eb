"""The baseline file: JSON with one line for each kind of finding or gap that a function is known to have.

Every later release must open it, so it holds only names that users see, and the hashes of `places`. A rule that a
release does not know is a stale entry there, and no error. Version 1 has no `root`, and `marks` in place of `at`. Its
entries are also valid in version 2, which keeps those about code that has not been checked since.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from waitkit.studies.gate.outcome import GAP
from waitkit.studies.gate.places import PLACE_PATTERN, Place
from waitkit.support import files
from waitkit.support.errors import WaitkitError

FORMAT = "waitkit-baseline"
VERSION = 2
MARK_LENGTH = 2
_SEVERITIES = ("error", "warning", "note", GAP)
_WEIGHED_PLACE = re.compile(rf"({PLACE_PATTERN})(?:\*([1-9][0-9]{{0,8}}))?")
_CONFLICT = re.compile(r"<{7}|={7}|>{7}")


class Owner(NamedTuple):
    """A function. A gap of a whole file has an empty `mcpu` and `function`."""

    file: str  # the end of its path, with forward slashes
    mcpu: str
    function: str


class Kind(NamedTuple):
    """What stays of a finding when lines move and registers are renamed. A gap has its kind as its `rule`."""

    rule: str
    severity: str
    counter: str = ""
    consumer: str = ""
    producer: str = ""


class Known(NamedTuple):
    total: int  # the weights of the findings, or the places of a gap
    at: tuple[tuple[Place, int], ...] = ()  # each instruction at fault, with its weight, in the order of the code
    marks: tuple[str, ...] = ()  # what version 1 has instead


Entries = dict[Owner, dict[Kind, Known]]
FileEntries = dict[tuple[str, str], dict[Kind, Known]]  # of one file, by processor and function


class Baseline(NamedTuple):
    entries: Entries
    root: str | None = None  # the folder from which files are named, as seen from the baseline's own


def text_of(baseline: Baseline) -> str:
    """Return the file's text, which is the same for the same findings."""
    functions = []
    for owner, entries in sorted(baseline.entries.items()):
        lines = [_line(kind, known) for kind, known in sorted(entries.items())]
        head = json.dumps(_stated(owner._asdict())).removesuffix("}")
        functions.append(f'\n {head}, "accepted": [\n  ' + ",\n  ".join(lines) + "\n ]}")
    head = json.dumps({"format": FORMAT, "version": VERSION, "root": baseline.root}).removesuffix("}")
    return f'{head}, "functions": [{",".join(functions)}\n]}}\n'


def _line(kind: Kind, known: Known) -> str:
    at = " ".join("".join(place) + (f"*{weight}" if weight > 1 else "") for place, weight in known.at)
    return json.dumps(_stated({**kind._asdict(), "count": known.total, "at": at, "marks": "".join(known.marks)}))


def _stated(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def read(path: str) -> Baseline:
    """Return the entries of a file. Any damage is an error, since a part must not pass for the whole."""
    data = files.read_bytes(path)
    try:
        return _baseline(json.loads(data, object_pairs_hook=_without_repeats))
    except WaitkitError as error:
        raise error.at(path) from None
    except json.JSONDecodeError as error:
        raise WaitkitError(_cause(error), path, error.lineno) from None
    except (ValueError, RecursionError):
        raise WaitkitError("not a baseline, or a damaged one: it is not JSON", path) from None


def _cause(error: json.JSONDecodeError) -> str:
    if _CONFLICT.match(error.doc, error.pos):
        return "damaged baseline: it has a merge conflict; take either side, and write the baseline again"
    if not error.doc.strip():
        return "not a baseline: the file is empty"
    if not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return "not a baseline, or a damaged one: it ends too soon"
    return f"not a baseline, or a damaged one: {error.msg}"


def read_to_replace(path: str) -> Baseline:
    """Return the entries that a new baseline would replace, and refuse to replace anything but a baseline."""
    expanded = os.path.expanduser(path)
    if path in ("", "-") or (os.path.exists(expanded) and not os.path.isfile(expanded)):
        raise WaitkitError("a baseline is written to a regular file; name one", path)
    if not os.path.isdir(os.path.dirname(expanded) or "."):
        raise WaitkitError("cannot write: its folder does not exist", path)
    if not os.path.exists(expanded) or not os.path.getsize(expanded):
        return Baseline({})
    try:
        return read(path)
    except WaitkitError as error:
        raise WaitkitError(
            f"{error.cause} (it is left as it is; to start afresh, delete it)", path, error.line
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise WaitkitError(f"damaged baseline: a key is repeated among {', '.join(name for name, _ in pairs)[:200]}")
    return fields


def _baseline(document: object) -> Baseline:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise WaitkitError(f'not a baseline: it has no "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise WaitkitError(f"this baseline has version {version}, and this waitkit reads {VERSION}; upgrade waitkit")
    root = {"root": str} if version == VERSION else {}
    _check_fields(document, "the top level", {"format": str, "version": int, "functions": list, **root})
    if not _is_a_path(document.get("root", ".")):
        raise WaitkitError('damaged baseline: "root" is not a path')
    baseline: Entries = {}
    for number, function in enumerate(document["functions"], 1):
        _check_fields(function, f"function {number}", {"file": str, "accepted": list}, ("mcpu", "function"))
        owner = Owner(*(function.get(name, "") for name in Owner._fields))
        where = f"{owner.function} in {owner.file}" if owner.function else owner.file
        if not _is_a_path(owner.file) or {"", ".", ".."} & set(owner.file.split("/")):
            raise WaitkitError(f'damaged baseline: "file" of function {number} is not a relative path without dots')
        if bool(owner.mcpu) != bool(owner.function):
            raise WaitkitError(f'damaged baseline: function {number} needs both "mcpu" and "function", or neither')
        if owner in baseline:
            raise WaitkitError(f"damaged baseline: {where} is listed twice")
        entries = baseline[owner] = {}
        for position, entry in enumerate(function["accepted"], 1):
            kind, known = _entry(entry, f"entry {position} of {where}")
            if kind in entries:
                raise WaitkitError(f"damaged baseline: entry {position} of {where} repeats an earlier one")
            entries[kind] = known
    return Baseline(baseline, document.get("root"))


def _is_a_path(text: str) -> bool:
    """JSON can spell characters that no file name has."""
    return bool(text) and not re.search("[\0\ud800-\udc7f\udd00-\udfff]", text)


def _entry(entry: Any, where: str) -> tuple[Kind, Known]:
    _check_fields(entry, where, {"rule": str, "severity": str, "count": int}, (*Kind._field_defaults, "at", "marks"))
    if entry["severity"] not in _SEVERITIES:
        raise WaitkitError(f"damaged baseline: the severity of {where} is none of {', '.join(_SEVERITIES)}")
    kind = Kind(*(entry.get(name, "") for name in Kind._fields))
    words = [_WEIGHED_PLACE.fullmatch(word) for word in entry.get("at", "").split()]
    at = tuple((Place.parse(word[1]), int(word[2] or 1)) for word in words if word)
    if "at" in entry and (len(at) < len(words) or sum(weight for _, weight in at) != entry["count"]):
        raise WaitkitError(f'damaged baseline: "at" of {where} does not list the {entry["count"]:,} that it counts')
    text = entry.get("marks", "")
    marks = tuple(text[start : start + MARK_LENGTH] for start in range(0, len(text), MARK_LENGTH))
    return kind, Known(entry["count"], at, marks)


def _check_fields(fields: object, where: str, required: Mapping[str, type], optional: tuple[str, ...] = ()) -> None:
    """Raise an error unless `fields` has all of `required` and no unknown key. The `optional` ones are strings."""
    if not isinstance(fields, dict):
        raise WaitkitError(f"damaged baseline: {where} is not an object")
    for name in required:
        if name not in fields:
            raise WaitkitError(f'damaged baseline: {where} has no "{name}"')
    for name, value in fields.items():
        if name not in required and name not in optional:
            raise WaitkitError(f'damaged baseline: {where} has the unknown key "{name[:100]}"')
        expected = required.get(name, str)
        if type(value) is not expected or (type(value) is int and value < 1):
            wanted = {str: "a string", int: "a positive integer", list: "a list"}[expected]
            raise WaitkitError(f'damaged baseline: "{name}" of {where} is not {wanted}')
