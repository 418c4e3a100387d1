"""An independent judge: generated kernels, and a simulator that shares no code with the analysis."""
