"""Counters and marks, barriers, the fixpoint, and witnesses."""
