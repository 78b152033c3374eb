"""The published comparison of modelled with measured cycles, which needs no trace to read."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from waitkit.formats.samples import bundled

if TYPE_CHECKING:
    import pandas as pd

TOP_WAITS = 3
CLEAR_CHANGE = 0.05  # a pair that changed by less is within the noise of its traces


def published() -> pd.DataFrame:
    """Return a row for each traced kernel, with the credit for its trace.

    `use` is "fitted" for a family to which the built-in model is fitted, and "sanity" for RDNA. `modelled`, `low`,
    `high` and `loop_modelled` come from a fit that leaves the kernel's family out, and `shipped` from the built-in
    model. The mechanisms were chosen with every family in view. Loops have their cycles for one trip.
    """
    import pandas as pd

    return pd.read_csv(os.path.join(bundled("data"), "validation.csv"), dtype={"top_wait_rank": "Int64"})


def published_pairs() -> pd.DataFrame:
    """Return a row for each kernel that was traced before and after a change. A ratio is after over before."""
    import pandas as pd

    return pd.read_csv(os.path.join(bundled("data"), "validation-pairs.csv"))


def published_sgemm() -> pd.DataFrame:
    """Return the measured and modelled times of six versions of one matrix product on an RX 7900 XTX."""
    import pandas as pd

    return pd.read_csv(os.path.join(bundled("data"), "validation-sgemm.csv"))


def headline(table: pd.DataFrame, pairs: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the model's scores on tables like `published()` and `published_pairs()`, by default on the latter.

    Each family of kernels counts once, by its median error or by the share of its traces. Each pair counts once.
    """
    import pandas as pd

    pairs = published_pairs() if pairs is None else pairs
    scores = _kernel_scores(table[table["use"] == "fitted"]) | _pair_scores(pairs)
    return pd.DataFrame({"left_out_of_the_fit": scores}, dtype=float).rename_axis("measure").reset_index()


def _error(modelled: pd.Series, measured: pd.Series) -> pd.Series:
    return (modelled.astype(float) / measured.astype(float) - 1).abs()


def _kernel_scores(rows: pd.DataFrame) -> dict[str, float]:
    def median(values: pd.Series) -> float:
        return float(values.astype(float).groupby(rows["family"]).median().median())

    def share(holds: pd.Series) -> float:
        return float(holds.astype(float).groupby(rows["family"]).mean().mean())

    loops = rows[rows["loop_mca"].notna()]
    return {
        "families": rows["family"].nunique(),
        "traces": len(rows),
        "median error on whole kernels": median(_error(rows["modelled"], rows["measured"])),
        "worst error on whole kernels": _error(rows["modelled"], rows["measured"]).max(),
        "families with a hot loop that llvm-mca reads": loops["family"].nunique(),
        "median error on those loops": median(_error(loops["loop_modelled"], loops["loop_measured"])),
        "that of llvm-mca times waves per SIMD": median(_error(loops["loop_mca_times_waves"], loops["loop_measured"])),
        "share within the range": share(rows["measured"].between(rows["low"], rows["high"])),
        "median of high over low": median(rows["high"] / rows["low"]),
        "share with the costliest wait in the top three": share(rows["top_wait_rank"].dropna() <= TOP_WAITS),
    }


def _pair_scores(pairs: pd.DataFrame) -> dict[str, float]:
    changed = pairs[(pairs["measured_ratio"] - 1).abs() > CLEAR_CHANGE]
    measured, modelled = changed["measured_ratio"], changed["modelled_ratio"]
    gains = pairs[pairs["modelled_ratio"] < 1]
    return {
        "pairs": len(pairs),
        "pairs that changed by over 5%": len(changed),
        "those with the right sign": ((measured - 1) * (modelled - 1) > 0).sum(),
        "median error of their ratio": _error(modelled, measured).median(),
        "largest gain that did not come": max(
            [0.0, *(gains["measured_ratio"].clip(upper=1) - gains["modelled_ratio"])]
        ),
        "median error of an anchored total": _error(pairs["anchored_after"], pairs["measured_after"]).median(),
        "worst error of an anchored total": _error(pairs["anchored_after"], pairs["measured_after"]).max(),
    }
