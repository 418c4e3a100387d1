"""The text of LLVM IR: its statements, their grammar, and metadata."""
