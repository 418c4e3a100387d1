"""The chipset table, and finding a kernel's chipset and launch shape."""
