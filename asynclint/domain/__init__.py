"""Terms, facts, footprints and effects: what ops evaluate to."""
