"""The control-flow graph, its loops, and the slice that matters."""
