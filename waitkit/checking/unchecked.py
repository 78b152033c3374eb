"""What a verdict does not cover."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from waitkit.analysis.walks import Site
from waitkit.checking.block_effects import Steps
from waitkit.checking.context import FunctionContext
from waitkit.checking.findings import line_at
from waitkit.checking.interpretations import unknown_indices, wrong_if_flat_reaches_lds
from waitkit.checking.lds_verdict import LdsGapKind
from waitkit.program.instruction import SubroutineCall
from waitkit.program.model import Program


class Unchecked(NamedTuple):
    function: str | None  # None for what holds of every program
    line: int | None  # the first place
    kind: str
    places: int
    message: str

    @property
    def is_gap(self) -> bool:
        """Whether it makes the verdict `not proved`."""
        return self.kind not in _BASIS_OF_PROOF


OTHER_PASSES = Unchecked(
    None,
    None,
    "other-passes",
    1,
    "hazards that the table of wait states lacks, and memory order that the code does not state",
)

# What every proof rests on: the hardware model and the calling convention. All other kinds are gaps in the proof.
_BASIS_OF_PROOF = ("other-passes", "other-processors", "call", "uncalled", "lds-excerpt")

_MESSAGES = {
    "unknown": "an unknown instruction or undecoded word, which may touch any register or counter",
    "inline-assembly": "inline assembly with a directive, symbol, call or unknown word; check the final assembly",
    "indirect-branch": "what is in flight across an indirect branch whose targets are not all known",
    "runs-off": "what is in flight where the code runs on, past its end or into code that is not followed",
    "call": "the callee, which is taken to wait as the calling convention says and, if unseen, to need no padding",
    "subroutine": "a subroutine that is recursive, nested too deeply, at an unknown address or in other VGPR banks",
    "indexed": "whether an index that is not constant reaches a register that is in flight",
    "flat-to-lds": "whether flat accesses stay out of LDS: the waits are enough only if they do",
    "unreached": "what is in flight on entering code that only a call through a pointer can reach",
    "lds-pipeline": "whether the reads of a pipelined loop keep off the LDS buffers that DMA is still filling",
}
# With the kinds that other checks and the readers raise, these are the names that `ignore` takes.
_OTHER_KINDS = ("callee", "processor", "relocation", "unlisted-code", "unread", "vskip", "wait-state")
_LDS_KINDS = tuple(f"lds-{kind}" for kind in get_args(LdsGapKind))
GAP_KINDS = tuple(kind for kind in (*_MESSAGES, *_OTHER_KINDS, *_LDS_KINDS) if kind not in _BASIS_OF_PROOF)


def beyond_the_model(program: Program) -> Iterator[Unchecked]:
    """Yield the file's code for other processors, and each function for a processor whose guarantees are not known."""
    yield from (Unchecked(None, None, "other-processors", 1, note) for note in program.notes)
    for function in program.functions:
        if function.target.has("provisional"):
            message = f"what {function.target.mcpu} guarantees, which is not known; the rules of gfx12 stand in"
            yield Unchecked(function.name, function.line, "processor", 1, message)


def unread_code(program: Program) -> Iterator[Unchecked]:
    """Yield what the reader could not read or left out."""
    return (Unchecked(None, gap.line, gap.kind, 1, gap.message) for gap in program.gaps)


def unchecked_in(context: FunctionContext) -> Iterator[Unchecked]:
    """Yield each kind of place in a function that its proof does not cover."""
    function, survey, steps, proof = context.function, context.survey, context.steps, context.proof
    sites = {kind: survey.sites.get(kind, []) for kind in ("unknown", "inline-assembly")}
    for site in survey.sites.get("call", []):
        sites.setdefault("subroutine" if isinstance(survey.at(site), SubroutineCall) else "call", []).append(site)
    ends = [(block, len(function.blocks[block].lines)) for block in sorted(function.open_ends)]
    for kind, exits in (("indirect-branch", survey.jumps), ("runs-off", ends)):
        sites[kind] = [site for site in exits if survey.selects_banks or not proof.ends_quietly(site[0])]
    sites["indexed"] = unknown_indices(proof)
    sites["flat-to-lds"] = wrong_if_flat_reaches_lds(steps, proof)
    sites["unreached"] = _callable_unreached(steps)
    sites["lds-pipeline"] = [] if context.lds.is_decided else steps.regions.pipelined
    for kind, found in sites.items():
        if found:
            block, position = found[0]
            yield Unchecked(function.name, line_at(function.blocks[block], position), kind, len(found), _MESSAGES[kind])


def unproved_lds(context: FunctionContext) -> Iterator[Unchecked]:
    """Yield what the race proof left open or took for granted, each cause once."""
    lines: dict[tuple[str, str], list[int]] = {}
    for kind, line, message in context.lds.doubts:
        lines.setdefault((kind, message), []).append(line)
    for (kind, message), found in lines.items():
        yield Unchecked(context.function.name, min(found), kind, len(found), message)


def _callable_unreached(steps: Steps) -> list[Site]:
    """Return the unreached blocks that a call may enter, for which a start with nothing in flight is wrong."""
    survey, entry = steps.survey, steps.function.blocks[0].instructions
    is_preload_header = [instruction.opcode.name for instruction in entry] == ["S_ENDPGM"]
    if not survey.is_assembly or "call" not in survey.sites or is_preload_header:
        return []
    return [(block, 0) for block in survey.unreached]
