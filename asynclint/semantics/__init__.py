"""What each opcode means: its value and its effects."""
