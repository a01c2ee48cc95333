"""Training any model: the loop, its checkpoints, and starting it on several devices."""
