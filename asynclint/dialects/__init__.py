"""One module per dialect: each op's syntax, value and effect."""
