"""Slices of the campaigns, and the engine's answers checked against each other."""

import re
from pathlib import Path

import pytest

import waitkit as wk
from tests.analysis.wait_states import against_llc
from tests.analysis.wait_states.deletion import edited, trials
from tests.analysis.wait_states.differences import DIFFERENCES
from waitkit.analysis.wait_states import classes, operands, priming
from waitkit.analysis.wait_states.function import WaitStates, wait_states
from waitkit.isa import opcodes
from waitkit.isa.hazards import kinds, table
from waitkit.isa.hazards.rows import NOTHING
from waitkit.isa.processors import PROCESSORS, target

NAMES = [f"{dialect.mcpu}-wave{dialect.wave_size}" for dialect in against_llc.DIALECTS]


@pytest.mark.parametrize("dialect", against_llc.DIALECTS, ids=NAMES)
def test_the_same_padding_as_llc(dialect, tool):
    tool("llc-22")
    outcomes = list(against_llc.outcomes(dialect, seed=0, count=30))
    assert [outcome for outcome in outcomes if outcome.verdict not in ("same", *DIFFERENCES)] == []
    assert sum(outcome.verdict == "same" for outcome in outcomes) >= 24


def _padded(analysis):
    function = analysis.function
    for piece in reversed(analysis.padding()):
        consumer = function.blocks[piece.before.block].instructions[piece.before.position]
        function = edited(function, piece.before, [*piece.instructions, consumer])
    return function


@pytest.mark.parametrize("dialect", against_llc.DIALECTS, ids=NAMES)
def test_padding_mends_all_and_needs_agrees_with_a_fresh_analysis(dialect):
    program = wk.loads(
        against_llc.sequences(dialect, seed=1, count=40)[0], dialect.mcpu, f"+wavefrontsize{dialect.wave_size}"
    )
    padded = program.replace(functions=[_padded(analysis) for analysis in wait_states(program.functions)])
    assert [unmet for analysis in wait_states(padded.functions) for unmet in analysis.unmet()] == []
    for analysis, site, instead in trials(padded):
        afresh = WaitStates(edited(analysis.function, site, [instead] if instead else []))
        assert bool(analysis.needs(site, instead)) == bool(afresh.unmet())


def test_every_kind_in_the_table_is_one_that_something_gives():
    """A misspelt kind would switch its row off in silence."""
    givers = "".join(Path(module.__file__).read_text() for module in (kinds, opcodes, operands, classes, priming))
    given = {NOTHING, *re.findall(r'"([\w-]+)"', givers)}
    for mcpu in PROCESSORS:
        for row in table.hazards(target(mcpu, "+wavefrontsize64")):
            selectors = row.producer, row.consumer, row.counts, row.ended_by, row.via, row.superseded_by, row.outrun_by
            used = set(re.findall(r"[\w-]+", " ".join(selectors))) - given
            assert all(re.fullmatch(r"(passes|v[am]_\w+|sa_sdst)-\d+", kind) for kind in used), (mcpu, row.name, used)
