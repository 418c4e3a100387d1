"""What a program is told about a GPU that is not there, beyond the chip table.

Programs read these figures to size grids and buffers. They are those of a large part, whatever the chip.
"""

COMPUTE_UNITS = 256
MEMORY_BYTES = 256 << 30
L2_BYTES = 4 << 20
REGISTERS_PER_UNIT = 131072
THREADS_PER_UNIT = 2048
THREADS_PER_WORKGROUP = 1024
ELAPSED_MS = 1.0  # of anything that is timed; programs divide by it
