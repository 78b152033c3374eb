"""Findings and gaps as SARIF 2.1.0, which code scanning reads."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from waitkit.checking.report import Report
from waitkit.checking.rules import RULES
from waitkit.support.errors import WaitkitError, legible
from waitkit.support.paths import absolute

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

Json = dict[str, Any]


def sarif(reports: Sequence[Report], unreadable: Sequence[WaitkitError], verdict: str, summary: str) -> str:
    """Return a log with a result for each finding and gap. An input that could not be read makes the run fail."""
    results = [result for report in reports for result in _results(report)]
    failures = [
        {"level": "error", "message": _message(str(error))}
        | ({"locations": [{"physicalLocation": _physical(error.path, error.line)}]} if error.path else {})
        for error in unreadable
    ]
    rules = [_rule(name) for name in sorted({result["ruleId"] for result in results})]
    run = {
        "tool": {"driver": {"name": "waitkit", "version": version("waitkit"), "rules": rules}},
        "invocations": [{"executionSuccessful": not failures, "toolExecutionNotifications": failures}],
        "results": results,
        "properties": {"verdict": verdict, "summary": summary},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(name: str) -> Json:
    meanings = dict.fromkeys(f"{rule.when}." for rule in RULES if rule.name == name)
    text = " ".join(meanings) or "A gap in the proof: this code is not checked."
    return {"id": name, "shortDescription": {"text": name}, "fullDescription": {"text": text}, "help": {"text": text}}


def _results(report: Report) -> Iterator[Json]:
    for finding in report.checked.findings:
        message = report.sentence(finding)
        result = _result(report, finding.rule, finding.severity, message, finding.function, finding.line)
        if finding.producer_line:
            producer = _location(report, None, finding.producer_line)
            result["relatedLocations"] = [producer | {"message": _message("issued here")}]
        if source := report.source_map.source(finding.line):
            origin = {
                "physicalLocation": _physical(source.file, source.line),
                "message": _message("compiled from here"),
            }
            result.setdefault("relatedLocations", []).append(origin)
        yield result | {"properties": {"counter": finding.counter, "distance": finding.distance, "uses": finding.uses}}
    for gap in report.checked.gaps:
        yield _result(report, gap.kind, "warning", f"not checked: {gap.message}", gap.function, gap.line)


def _result(report: Report, rule: str, level: str, message: str, function: str | None, line: int | None) -> Json:
    if line and report.source_map.generated:
        message = f"{report.place(line)}: {message}"
    locations = [_location(report, function, line)]
    return {"ruleId": rule, "level": level, "message": _message(message), "locations": locations}


def _location(report: Report, function: str | None, line: int | None) -> Json:
    """A line of a tool's text, such as a disassembly, is no line of the file."""
    own_line = report.source_map.reported_line(line) if line and not report.source_map.generated else None
    logical = {"logicalLocations": [{"name": legible(function), "kind": "function"}]} if function else {}
    return {"physicalLocation": _physical(report.path, own_line), **logical}


def _physical(path: str, line: int | None) -> Json:
    """Code scanning wants paths below the checkout, which is where CI runs."""
    file, here = absolute(path), Path.cwd()
    uri = quote(os.fsencode(file.relative_to(here).as_posix())) if file.is_relative_to(here) else file.as_uri()
    return {"artifactLocation": {"uri": uri}, **({"region": {"startLine": line}} if line else {})}


def _message(text: str) -> Json:
    """In SARIF's plain text `{0}` is a placeholder and `[a](b)` is a link. A user's name must become neither."""
    return {"text": legible(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}
