"""Counts the algebra that is done, since one step of the analysis may take very much of it."""


class Work:
    """A running total. Budgets read its growth."""

    PER_STEP = 10
    done = 0
