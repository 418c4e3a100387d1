"""MLIR text to statements, and a statement's text to operands, attributes and types."""
