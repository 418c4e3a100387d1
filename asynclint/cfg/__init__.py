"""A kernel's control-flow graph, its loops, and the slice that matters."""
