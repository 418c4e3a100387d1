"""Edits that remove a race or tune a pipeline, and their validation."""
