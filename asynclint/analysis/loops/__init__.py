"""Closes loops, so that a result holds for every trip count."""
