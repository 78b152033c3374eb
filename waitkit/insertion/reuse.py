"""Which functions a change of policy can affect, so that trying one policy after another reruns only those."""

from collections.abc import Callable, Iterable
from functools import cached_property

from waitkit.insertion.options import Options
from waitkit.program.model import Function


class Contents:
    """What one function holds, as far as any option cares."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.has = function.target.has

    @cached_property
    def _names(self) -> str:
        return " ".join(opcode.name for opcode in self.function.opcodes)

    def names(self, *parts: str) -> bool:
        return any(part in self._names for part in parts)

    def holds(self, *kinds: str) -> bool:
        """Whether an instruction has one of these families or traits."""
        return any(each.family in kinds or not each.traits.isdisjoint(kinds) for each in self.function.opcodes)


def _may_have_rare_gap(code: Contents) -> bool:
    rare = ("flat", "export", "ldsdir", "lds-dma", "always-gds", "scalar-store", "point-sample")
    is_dynamic = "amdgpu-dynamic-vgpr-block-size" in code.function.attributes
    uses_gds = code.holds("ds") and any(each.fields.get("gds") for _, _, each in code.function.walk())
    return code.has("split-counters") or code.has("store-data-lock") or is_dynamic or code.holds(*rare) or uses_gds


# An option that is not here is taken to bear on every function.
_CONDITIONS: dict[tuple[str, ...], Callable[[Contents], bool]] = {
    ("barrier", "drain_before_signal", "late_back_off", "split_back_off"): lambda code: code.names("S_BARRIER"),
    ("fence", "one_xcnt_per_series"): lambda code: code.names("_soft"),
    ("alias_analysis", "lds_dma_alias", "dma_skips_lgkm", "dma_reads_vgprs"): lambda code: code.holds("lds-dma", "ds"),
    ("async_marks", "async_counter", "marks_use_async_counter", "tensor_counter"): (
        lambda code: code.holds("lds-dma") or code.names("ASYNC", "TENSOR")
    ),
    ("writeback_counts", "invalidate_counts", "store_waits_for_writeback"): lambda code: code.holds("cache"),
    ("always_gds_waits",): lambda code: code.holds("always-gds"),
    (
        *("preheader_flush", "ds_write_stops_flush", "flush_ds_prefetch", "flush_names_idle_counters"),
        *("restart_visits", "defer_soft_deletion", "release_by_last_visit"),
    ): lambda code: code.function.flow.has_cycle,
    (
        *("expert_mode", "strict_vm_vsrc", "async_blocks_vm_vsrc", "scaled_wmma_twice", "guard_valu_sources"),
        *("f64_add_is_dp", "branches_drain_xcnt", "entry_prologue"),
    ): lambda code: code.has("split-counters"),
    ("narrow_d16",): lambda code: code.has("d16-write-vgpr32"),
    ("skip_naked_entry",): lambda code: "naked" in code.function.attributes,
    ("marks_are_meta",): lambda code: False,
    ("close_rare_gaps",): _may_have_rare_gap,
}
_CONDITION_OF = {name: condition for names, condition in _CONDITIONS.items() for name in names}


def unaffected(functions: Iterable[Function], before: Options, after: Options) -> list[bool]:
    """For each function, whether the pass is sure to do the same under both sets of options."""
    changed = [name for name, old, new in zip(Options._fields, before, after, strict=True) if old != new]
    conditions = {_CONDITION_OF.get(name, lambda code: True) for name in changed}
    return [not any(condition(code) for condition in conditions) for code in map(Contents, functions)]
