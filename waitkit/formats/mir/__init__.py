"""LLVM's machine IR, as llc writes it and as lit tests are typed."""
