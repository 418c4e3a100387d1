"""The two ways to run a kernel: as a proof for all inputs, or as a replay of one."""
