"""A kernel's pipeline as plain data, for hovers, inlay hints and the timeline."""
