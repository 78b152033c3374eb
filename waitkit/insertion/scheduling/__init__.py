"""Reordering the instructions of a block before the pass, so that its waits fall later."""
