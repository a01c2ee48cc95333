"""The sharded table of cuts: its columns, the one runner that computes them, and the one join."""
