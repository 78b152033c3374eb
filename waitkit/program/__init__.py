"""Programs, functions, blocks and instructions, and the shape of their control flow."""
