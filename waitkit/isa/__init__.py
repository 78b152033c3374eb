"""Hardware facts: processors, counters, registers, opcodes and wait encodings."""
