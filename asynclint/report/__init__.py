"""Findings to text, for people and for CI."""
