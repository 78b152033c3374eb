"""The wait insertion pass: one engine, steered by a policy."""
