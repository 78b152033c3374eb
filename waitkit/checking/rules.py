"""The rules that a finding can name, and how each one words it."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]


class Rule(NamedTuple):
    name: str
    severity: Severity
    message: str  # may use {consumer}, {register}, {producer} and {origin}


RULES = {
    "register-raw": Rule("register-raw", "error", "{consumer} reads {register} while {producer} may still write it"),
    "register-waw": Rule("register-waw", "error", "{consumer} writes {register} while {producer} may still write it"),
    "register-war": Rule("register-war", "error", "{consumer} writes {register} while {producer} may still read it"),
    "calling-convention": Rule("calling-convention", "error", "the function returns while {producer} is in flight"),
    "write-back": Rule("write-back", "error", "{consumer} may become visible before {producer} has finished"),
    "fence": Rule("fence", "error", "{producer} may still be in flight at the fence of input line {origin}"),
    "always-gds": Rule("always-gds", "error", "{consumer} always uses GDS, and {producer} may still be outstanding"),
    "always-gds-after": Rule("always-gds", "error", "{producer} always uses GDS, and must finish before {consumer}"),
    "async-mark": Rule("async-mark", "error", "{producer} may outlast the wait for its mark on line {origin}"),
    "async-mark-unsure": Rule(
        "async-mark", "warning", "{producer}, if it is async, may outlast the wait for its mark on line {origin}"
    ),
    "gds-order": Rule(
        "always-gds", "warning", "{consumer} always uses GDS, and the count before it lets other kinds pass {producer}"
    ),
    "barrier": Rule("barrier", "warning", "{producer} may still be writing LDS at {consumer}"),
    "gs-done": Rule("gs-done", "warning", "{producer} may still be in flight when {consumer} reports the shader done"),
    "lds-dma": Rule("lds-dma", "warning", "{consumer} may touch LDS that {producer} is still writing"),
}
