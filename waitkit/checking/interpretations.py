"""Code that must be read further before it is proved, or proved under more than one reading."""

from copy import copy

from waitkit.analysis.walks import Site
from waitkit.checking.block_effects import Effects, Steps
from waitkit.checking.function_scan import Survey
from waitkit.checking.inline_assembly import with_inline_text
from waitkit.checking.rules import UNKNOWN_INDEX
from waitkit.checking.solver import Proof
from waitkit.program.model import Function


def as_executed(function: Function, is_assembly: bool) -> tuple[Function, Survey]:
    """The function with its inline assembly written out and its register indices applied, and a survey of that."""
    survey = Survey(function, is_assembly)
    if statements := survey.sites.get("inline-assembly"):
        function = with_inline_text(function, statements)
        survey = Survey(function, is_assembly)
    if "indexed" in survey.sites:
        from waitkit.checking.indexing import with_real_registers

        function = with_real_registers(function)
        survey = Survey(function, is_assembly)
    return function, survey


def unknown_indices(proof: Proof) -> list[Site]:
    """The instructions that an index which is not known may make wrong."""
    return sorted({(found.node[0], found.position) for found in proof.violations if found.demand.rule is UNKNOWN_INDEX})


def wrong_if_flat_reaches_lds(steps: Steps, proof: Proof) -> list[Site]:
    """Where flat accesses were taken to be global, the instructions that would need another wait if they were not."""
    if steps.survey.flat_reaches_lds or not steps.survey.has_flat:
        return []
    survey = copy(steps.survey)
    survey.flat_reaches_lds = True
    stricter = Proof(Steps(steps.function, survey, Effects()), proof.roots, proof.from_caller, ignored=proof.ignored)
    found, known = ({(fault.node[0], fault.position) for fault in reading.violations} for reading in (stricter, proof))
    return sorted(found - known)
