"""The canonical lowering, and the proof that a lowering kept the meaning."""
