"""What the stages' scripts plan with, and what their tasks run: all between the engine and the subjects."""
