"""Whether an LDS access may touch what an LDS DMA writes."""

from waitkit.program.instruction import CONSTANT, FLAT, GLOBAL, LOCAL, PRIVATE, REGION, Access, Instruction

# LLVM gives up on instructions with more pairs of memory operands than this.
_MAX_PAIRS = 16


def lds_store(instruction: Instruction) -> Access | None:
    return next((access for access in instruction.accesses if access.stores and access.space == LOCAL), None)


def metadata(access: Access) -> tuple[object, ...]:
    return access.tbaa, access.scopes, access.noalias


def _scopes_exclude(scopes: frozenset[str] | None, noalias: frozenset[str] | None) -> bool:
    """Whether, in some domain, `noalias` lists every one of `scopes`."""
    if not scopes or not noalias:
        return False
    domains = {scope.partition("/")[0] for scope in scopes}
    return bool(domains - {scope.partition("/")[0] for scope in scopes - noalias})


def scopes_separate(one: Access, other: Access) -> bool:
    return _scopes_exclude(one.scopes, other.noalias) or _scopes_exclude(other.scopes, one.noalias)


def _spaces_separate(one: int, other: int) -> bool:
    one, other = (GLOBAL if space == CONSTANT or space > PRIVATE else space for space in (one, other))
    return one != other and (REGION in (one, other) or FLAT not in (one, other))


def _accesses_may_alias(one: Access, other: Access, analysed: bool) -> bool:
    if not (one.stores or other.stores):
        return False
    if one.base is not None and one.base == other.base:
        first, second = sorted((one, other), key=lambda access: access.offset)
        return one.size is None or other.size is None or first.offset + (first.size or 0) > second.offset
    if one.base is None or other.base is None:
        return True
    if one.is_ir_value != other.is_ir_value:
        return False  # No IR pointer reaches a spill slot, the GOT or a hardware resource.
    if not (analysed and one.is_ir_value):
        return True
    is_poison = any(base.endswith((" poison`", " undef`")) for base in (one.base, other.base))
    return not (is_poison or scopes_separate(one, other) or _spaces_separate(one.space, other.space))


def may_alias(instruction: Instruction, writer: Instruction, analysed: bool) -> bool:
    """LLVM's answer for two instructions. `analysed` says whether it has alias analysis."""
    if instruction.opcode.traits.isdisjoint(("load", "store")):
        return False
    if len(instruction.accesses) * len(writer.accesses) > _MAX_PAIRS:
        return True
    return any(_accesses_may_alias(one, other, analysed) for one in instruction.accesses for other in writer.accesses)
