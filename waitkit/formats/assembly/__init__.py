"""Assembly as compilers, disassemblers and people write it, read without LLVM."""
