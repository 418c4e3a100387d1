"""The command line. A command's module imports what it needs inside `run`, so that `--help` stays quick."""
