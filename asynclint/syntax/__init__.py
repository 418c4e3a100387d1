"""Text to statements: grammar, spans, split files and pass dumps."""
