"""Operands that assembly spells with names and MIR as one integer: waits, hwreg, sendmsg and s_delay_alu."""

import re

from waitkit.formats.assembly.needs_assembler import NeedsAssembler
from waitkit.formats.assembly.operands import integer
from waitkit.isa import counters, waits
from waitkit.isa.processors import Target
from waitkit.support.errors import WaitkitError, unknown


def _numbered(names: str) -> dict[str, int]:
    """Number names from 0. `name=7` sets the count, and `/` joins other names for one number."""
    table = {}
    number = 0
    for word in names.split():
        spellings, _, given = word.partition("=")
        number = int(given or number)
        table.update(dict.fromkeys(spellings.split("/"), number))
        number += 1
    return table


# Without the `HW_REG_` or `HW_REG_WAVE_` in front. A few have another number on one generation.
HARDWARE_REGISTERS = _numbered(
    "mode=1 status trapsts hw_id/state_priv=4 gpr_alloc lds_alloc ib_sts perf_snapshot_data=10 perf_snapshot_pc_lo "
    "perf_snapshot_pc_hi sh_mem_bases/perf_snapshot_data1=15 tba_lo/perf_snapshot_data2 tba_hi/excp_flag_priv "
    "tma_lo/excp_flag_user tma_hi/trap_ctrl flat_scr_lo/scratch_base_lo/xcc_id flat_scr_hi/scratch_base_hi "
    "xnack_mask hw_id1 hw_id2 pops_packer sched_mode ib_sts2=28 shader_cycles/shader_cycles_lo shader_cycles_hi "
    "dvgpr_alloc_lo dvgpr_alloc_hi xnack_state_priv sq_perf_snapshot_data=21 sq_perf_snapshot_data1 "
    "sq_perf_snapshot_pc_lo sq_perf_snapshot_pc_hi trapsts=3"
)
_RENUMBERED = {(11, "perf_snapshot_data"): 27, (11, "perf_snapshot_pc_lo"): 18, (11, "perf_snapshot_pc_hi"): 19}
_RENUMBERED |= {(10, "hw_id"): 23, (12, "xnack_mask"): 34}

# Without the `MSG_` in front.
MESSAGES = _numbered(
    "interrupt=1 gs/hs_tessfactor gs_done/dealloc_vgprs savewave stall_wave_gen halt_waves ordered_ps_done "
    "early_prim_dealloc gs_alloc_req get_doorbell get_ddid sysmsg=15 rtn_get_doorbell=128 rtn_get_ddid rtn_get_tma "
    "rtn_get_realtime rtn_save_wave rtn_get_tba rtn_get_tba_to_pc rtn_get_se_aid_id rtn_get_cluster_barrier_state "
    "rtn_save_wave_has_tdm=152"
)
_OPERATIONS = _numbered(
    "gs_op_nop gs_op_cut gs_op_emit gs_op_emit_cut "
    "sysmsg_op_ecc_err_interrupt=1 sysmsg_op_reg_rd sysmsg_op_host_trap_ack sysmsg_op_ttrace_pc"
)

_DEPENDENCIES = _numbered(
    "no_dep valu_dep_1 valu_dep_2 valu_dep_3 valu_dep_4 trans32_dep_1 trans32_dep_2 trans32_dep_3 fma_accum_cycle_1 "
    "salu_cycle_1 salu_cycle_2 salu_cycle_3"
)
_DELAY_FIELDS = {
    "instid0": (0, _DEPENDENCIES),
    "instskip": (4, _numbered("same next skip_1 skip_2 skip_3 skip_4")),
    "instid1": (7, _DEPENDENCIES),
}

_EXPORT_TARGETS = _numbered("mrt mrtz=8 null pos=12 prim=20 dual_src_blend param=32")

_FIELD = re.compile(r"\b(\w++)\s*+\(\s*+([^()\s]*+)\s*+\)")


def _needs_assembler(text: str) -> NeedsAssembler:
    return NeedsAssembler(f"cannot read {text.strip()!r}; a symbol or expression needs an assembler")


def number(text: str) -> int:
    value = integer(text.strip())
    if value is None:
        raise _needs_assembler(text) if text.strip() else WaitkitError("an operand is missing")
    return value


def _fields(text: str, separators: str = "&,") -> list[tuple[str, str]]:
    """Return `vmcnt(0) & lgkmcnt(1)` as pairs of a name and a value. A plain number has none."""
    pairs = _FIELD.findall(text)
    if pairs and not re.fullmatch(rf"\(\)(?:\s*+[{separators}]?\s*+\(\))*+", _FIELD.sub("()", text).strip()):
        raise _needs_assembler(text)
    return pairs


def _fitting(name: str, text: str, limit: int) -> int:
    value = number(text)
    if name.endswith("_sat") and value > limit:
        return limit
    if not 0 <= value <= limit:
        raise WaitkitError(f"{name}({text}) is out of range; the largest is {limit}")
    return value


def simm16(text: str) -> int:
    value = number(text)
    if not -0x8000 <= value <= 0xFFFF:
        raise WaitkitError(f"{text.strip()} does not fit in 16 bits")
    return value & 0xFFFF


def waitcnt(text: str, target: Target) -> int:
    pairs = _fields(text)
    if not pairs:
        return simm16(text)
    names = {counters.LEGACY_NAMES[counter]: counter for counter in waits.layout("S_WAITCNT", target)}
    limits = waits.fields("S_WAITCNT", 0xFFFF, target)
    counts = {}
    for name, value in pairs:
        counter = names.get(name.removesuffix("_sat"))
        if counter is None:
            raise unknown("counter", name, names)
        counts[counter] = _fitting(name, value, limits[counter])
    return waits.encode("S_WAITCNT", counts, target)


def depctr(text: str) -> int:
    pairs = _fields(text)
    immediate = waits.DEPCTR_IDLE if pairs else simm16(text)
    if len(dict(pairs)) < len(pairs):
        raise WaitkitError(f"a counter is named twice in {text.strip()}")
    for name, value in pairs:
        bits = waits.DEPCTR_FIELDS.get(name.removeprefix("depctr_"))
        if bits is None:
            raise unknown("counter", name, (f"depctr_{field}" for field in waits.DEPCTR_FIELDS))
        immediate = immediate & ~(bits.ones << bits.shift) | _fitting(name, value, bits.ones) << bits.shift
    return immediate


def delay(text: str) -> int:
    pairs = _fields(text, "|")
    immediate = 0 if pairs else simm16(text)
    for name, value in pairs:
        if name not in _DELAY_FIELDS:
            raise unknown("field", name, _DELAY_FIELDS)
        shift, names = _DELAY_FIELDS[name]
        immediate |= _named(value, names) << shift
    return immediate


def _named(text: str, names: dict[str, int]) -> int:
    return names[text] if text in names else number(text)


def _without_prefix(text: str, prefix: str) -> str:
    """Take the prefix off a name. A name that lacks it is the user's symbol, whatever it resembles."""
    return text.removeprefix(prefix) if text.startswith(prefix) else str(number(text))


def _arguments(text: str, function: str, counts: tuple[int, ...]) -> list[str]:
    """Return what stands between the brackets of `function(...)`, or nothing for a plain number."""
    match = re.fullmatch(rf"{function}\s*\((.*)\)", text.strip())
    arguments = [argument.strip() for argument in match[1].split(",")] if match else []
    if match and len(arguments) not in counts:
        raise WaitkitError(f"wrong number of arguments in {text.strip()}")
    return arguments


def hwreg(text: str, target: Target) -> int:
    arguments = _arguments(text, "hwreg", (1, 3))
    if not arguments:
        return simm16(text)
    name = _without_prefix(arguments[0], "hw_reg_").removeprefix("wave_")
    register = _RENUMBERED.get((target.generation, name)) or _named(name, HARDWARE_REGISTERS)
    offset, width = (number(argument) for argument in arguments[1:] or ("0", "32"))
    if not (0 <= register < 64 and 0 <= offset < 32 and 0 < width <= 32):
        raise WaitkitError(f"{text.strip()} is out of range")
    return register | offset << 6 | width - 1 << 11


def sendmsg(text: str) -> int:
    arguments = _arguments(text, "sendmsg", (1, 2, 3))
    if not arguments:
        return simm16(text)
    message, operation, stream = [*arguments, "0", "0"][:3]
    number_of_message = _named(_without_prefix(message, "msg_"), MESSAGES)
    return number_of_message | _named(operation, _OPERATIONS) << 4 | number(stream) << 8


def export_target(text: str) -> int:
    name = text.rstrip("0123456789")
    if name not in _EXPORT_TARGETS:
        raise unknown("export target", text, _EXPORT_TARGETS)
    return _EXPORT_TARGETS[name] + number(text[len(name) :] or "0")
