"""Immutable integer terms, their arithmetic, path conditions and the solver."""
