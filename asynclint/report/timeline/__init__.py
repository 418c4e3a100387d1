"""Draws pipelines on one self-contained page."""
