"""`lower`, and the proof that a lowering agrees with its source."""
