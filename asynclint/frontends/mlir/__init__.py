"""The MLIR front end."""
