"""Stage 1's further steps for long recordings: hear them with a model, and find their segments."""
