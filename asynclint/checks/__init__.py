"""Settled results to findings, one module per family of rules."""
