"""Work over many programs or policies: comparisons, diffs, sweeps and tuning."""
