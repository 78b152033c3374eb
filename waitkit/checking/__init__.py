"""A proof that a program's waits are enough. It shares opcode facts with the pass, and no logic."""
