"""`wk.say`: results in words, as `wk.plot` has them in pictures.

Each function reads a result and returns a `Reading`. A reading of one function names it, and chooses it as a picture of
the same result does. Lines count in the user's file.
"""

from waitkit.display.say.checks import groups, lds_needs, mended, races, races_by_policy, verdict, wait_states
from waitkit.display.say.costs import advice, costliest_wait, cycles, recompiled, source_lines, timeline
from waitkit.display.say.reading import Reading, written
from waitkit.display.say.runs import density, loops, moves, one_wait, waits
from waitkit.display.say.studies import change, gains, latency, options, policies
from waitkit.display.say.trust import goals, measured, pairs, sgemm

__all__ = [
    "Reading",
    "advice",
    "change",
    "costliest_wait",
    "cycles",
    "density",
    "gains",
    "goals",
    "groups",
    "latency",
    "lds_needs",
    "loops",
    "measured",
    "mended",
    "moves",
    "one_wait",
    "options",
    "pairs",
    "policies",
    "races",
    "races_by_policy",
    "recompiled",
    "sgemm",
    "source_lines",
    "timeline",
    "verdict",
    "wait_states",
    "waits",
    "written",
]
