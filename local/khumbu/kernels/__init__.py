"""The inner loops, compiled by numba for the processor at hand. They check no bounds; their callers do."""
